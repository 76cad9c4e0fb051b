"""Turning documents and queries into unit vectors, with the model that an index names."""

import threading
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Any, TypeAlias

import numpy as np
import regex
from numpy.typing import NDArray

from bm25db.documents import as_id
from bm25db.errors import ModelError, OptionError
from bm25db.query.filters import check_key
from bm25db.records import Encoded, Record, decode
from bm25db.store import Settings, Store, Tables, Vector, VectorModel
from bm25db.vectors import reuse

Embedder: TypeAlias = Callable[[list[str]], Any]
Model: TypeAlias = Embedder | str | PathLike[str]

BATCH = 64
# For an embedder without a `passages` method: about 200 words, which every common model reads whole.
_PASSAGE = regex.compile(r"(?s).{1,1000}(?:\s+|$)|.{1000}")


def unit_rows(given: Any, dimension: int | None, source: str) -> NDArray[np.float32]:
    try:
        rows = np.atleast_2d(np.asarray(given if hasattr(given, "__len__") else list(given), np.float64))
    except (TypeError, ValueError) as error:
        raise ModelError(f"{source} is not a vector of numbers, or rows of equal length: {error}") from None
    if rows.ndim != 2 or not rows.size or not np.isfinite(rows).all():
        raise ModelError(f"{source} is empty, nested too deep or not finite")
    if dimension and rows.shape[1] != dimension:
        raise ModelError(f"{source} has {rows.shape[1]} dimensions, but the index's vectors have {dimension}")
    unit: NDArray[np.float32] = (rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1e-300)).astype("<f4")
    return unit


def text_of(record: Record, settings: Settings) -> str:
    """What a model reads of a document."""
    named = settings.embedding.fields if settings.embedding else None
    texts = record.texts(named) if named else reuse.own_texts(record, record.texts(settings.weights))
    return "\n".join(text for _, text in texts if text.strip())


def _name(embedder: Embedder) -> str:
    return str(getattr(embedder, "name", None) or getattr(embedder, "__name__", type(embedder).__name__))


class Embeddings:
    """Holds an index's embedder. One that was given by name, now or when the vectors were made, loads on first use."""

    def __init__(self, model: Model | None) -> None:
        if not (model is None or callable(model) or isinstance(model, str | PathLike)):
            raise OptionError(f"an embedder is a function of a list of texts, or a model's name, not {model!r:.60}")
        self._model = model
        self._loaded: dict[str, Embedder] = {}
        self._lock = threading.Lock()

    def _load(self, model: Model) -> Embedder:
        if callable(model):
            return model
        from bm25db.vectors.onnx import OnnxEmbedder

        with self._lock:
            if str(model) not in self._loaded:
                embedder = OnnxEmbedder(model)
                self._loaded[str(model)] = self._loaded[embedder.name] = embedder
            return self._loaded[str(model)]

    def _embedder(self, stored: VectorModel) -> Embedder:
        if self._model is None and not stored.loadable:
            raise ModelError(
                f"the index's vectors come from {stored.name or 'the caller'!r}, which it cannot load by itself; "
                "open it with `embedder`, or pass the query's `vector`"
            )
        embedder = self._load(stored.name if self._model is None else self._model)
        if stored.name not in ("", _name(embedder)):
            raise ModelError(
                f"the index's vectors come from {stored.name!r}, not {_name(embedder)!r}; "
                "to change the model, embed again with `replace`"
            )
        return embedder

    def of_query(self, settings: Settings, text: str, given: Any) -> NDArray[np.float32]:
        if settings.embedding is None:
            raise ModelError("the index has no vectors; `embed` it first")
        if given is None:
            return self._embed(self._embedder(settings.embedding), [text], settings.embedding.dimension)[0]
        return unit_rows(given, settings.embedding.dimension, "the query's vector")

    def of_records(self, tables: Tables, records: Sequence[Encoded]) -> dict[str, Vector]:
        """The vectors for documents that are about to be written. Only texts that are new to the index are embedded."""
        settings = tables.settings
        if settings.embedding is None:
            return {}
        texts = {id: text for id, record in dict(records).items() if (text := text_of(decode(record), settings))}
        numbers = tables.blocks.numbers_of(list(texts))
        stored = tables.vectors.read(numbers.values())
        found = reuse.by_text(tables, settings.embedding, texts) | {
            id: stored[number]
            for id, number in numbers.items()
            if number in stored and text_of(tables.blocks.read([number])[0], settings) == texts[id]
        }
        new = [id for id in texts if id not in found]
        if new and not (settings.embedding.given and self._model is None):
            embedder = self._embedder(settings.embedding)
            for ids in (new[start : start + BATCH] for start in range(0, len(new), BATCH)):
                rows = self._embed(embedder, [texts[id] for id in ids], settings.embedding.dimension)
                found |= {id: _vector(row, texts[id], settings.embedding) for id, row in zip(ids, rows, strict=True)}
        return found

    def _embed(self, embedder: Embedder, texts: list[str], dimension: int | None) -> list[NDArray[np.float32]]:
        """For each text, a row for each of its passages."""
        passages = list(map(getattr(embedder, "passages", _PASSAGE.findall), texts))
        flat = [passage for parts in passages for passage in parts]
        rows = unit_rows(embedder(flat), dimension, f"the output of {_name(embedder)!r}")
        if len(rows) != len(flat):
            raise ModelError(f"{_name(embedder)!r} gave {len(rows)} vectors for {len(flat)} texts")
        return np.split(rows, np.cumsum(list(map(len, passages)))[:-1])

    def adopt(self, store: Store, model: Model | None, fields: Sequence[str] | None, replace: bool) -> None:
        """Make this the index's model. Its first vector settles the dimension."""
        fields = None if fields is None else list(map(check_key, [fields] if isinstance(fields, str) else fields))
        chosen = Embeddings(self._model if model is None else model)._model
        with store.read() as reader:
            stored = reader.settings.embedding
            if (
                fields
                and reader.document_count
                and not any(any(decode(one).texts(fields)) for _, one in reader.blocks.scan())
            ):
                raise OptionError(f"no document has text under {', '.join(map(repr, fields))}")
            number, record = next(reader.blocks.scan(), (-1, None))
            sample = (record and text_of(decode(record), reader.settings)) or "sample"
            known = reader.vectors.read([number]).get(number)
        if chosen is None and stored and stored.loadable:
            chosen = stored.name
        if chosen is None:
            raise ModelError("name a model to embed with, such as Xenova/all-MiniLM-L6-v2, or pass a function")
        embedder = self._load(chosen)
        if stored and not replace:
            Embeddings(embedder)._embedder(stored)
            if (
                known and embedder is not self._model and not (stored.loadable or stored.given)
            ):  # Functions can share a name, as all lambdas do.
                again = self._embed(embedder, [sample], stored.dimension)[0][0]
                if np.linalg.norm(again - np.frombuffer(known.data, "<f4", stored.dimension)) > 0.2:
                    raise ModelError("this function gives other vectors than the index has; embed again with `replace`")
            if fields not in (None, stored.fields):
                raise ModelError("the index's vectors are of other fields; to change them, embed again with `replace`")
        else:
            from bm25db.vectors.onnx import OnnxEmbedder

            dimension = getattr(embedder, "dimension", None) or self._embed(embedder, [sample], None)[0].shape[1]
            with store.write() as writer:
                embedding = VectorModel(_name(embedder), dimension, isinstance(embedder, OnnxEmbedder), fields)
                writer.vectors.reset(embedding)
        self._model = embedder

    def fill(self, store: Store, progress: Callable[[int, int], object] | None) -> int:
        """Embed the documents that have no vector, committing each batch. Returns how many got one."""
        with store.read() as reader:
            total = reader.document_count - reader.vectors.count()
        after, done, embedded = "", 0, 0
        while True:
            with store.read() as reader:
                numbers, settings = reader.vectors.lacking(after, BATCH), reader.settings
                texts = dict(
                    zip(numbers, (text_of(r, settings) for r in reader.blocks.read(numbers.values())), strict=True)
                )
            if not numbers or settings.embedding is None:
                return embedded
            after, done = next(reversed(numbers)), done + len(numbers)
            if texts := {id: text for id, text in texts.items() if text}:
                rows = self._embed(
                    self._embedder(settings.embedding), list(texts.values()), settings.embedding.dimension
                )
                with store.write() as writer:
                    if not same_model(writer.settings, settings):
                        raise ModelError("another writer changed the index's model meanwhile")
                    current = set(writer.blocks.numbers_of(list(texts)).values())
                    made = {
                        numbers[id]: _vector(row, texts[id], settings.embedding)
                        for id, row in zip(texts, rows, strict=True)
                        if numbers[id] in current
                    }
                    writer.vectors.update(made)
                embedded += len(made)
            if progress and progress(done, max(done, total)) is False:
                return embedded


def _vector(rows: NDArray[np.float32], text: str, model: VectorModel) -> Vector:
    return Vector(rows.tobytes(), reuse.digest(text, model))


def same_model(one: Settings, other: Settings) -> bool:
    """Whether a vector that was made under one settings is right under the other."""
    models = [settings.embedding and settings.embedding.definition() for settings in (one, other)]
    return models[0] == models[1] and one.weights == other.weights


def store_given(store: Store, by_id: Mapping[Any, Any], model: str | None) -> None:
    if not hasattr(by_id, "items"):
        raise OptionError(f"vectors come as a mapping from id to vector, not {type(by_id).__name__}")
    given = {as_id(id): vector for id, vector in by_id.items()}
    with store.write() as writer:
        settings, numbers = writer.settings, writer.blocks.numbers_of(list(given))
        if settings.embedding and model not in (None, settings.embedding.name):
            raise ModelError(
                f"the index's vectors come from {settings.embedding.name or 'an unnamed model'!r}, not {model!r}"
            )
        made = {}
        for id, vector in given.items():
            if id not in numbers:
                raise OptionError(f"there is no document {id!r} to give a vector to")
            rows = unit_rows(
                vector, settings.embedding.dimension if settings.embedding else None, f"the vector of {id!r}"
            )
            settings.embedding = settings.embedding or VectorModel(model or "", rows.shape[1], False, None, given=True)
            made[numbers[id]] = Vector(rows.tobytes())
        writer.vectors.update(made)


def remove_vectors(store: Store) -> None:
    with store.write() as writer:
        writer.vectors.reset(None)
        writer.settings.defaults.pop("mode", None)
