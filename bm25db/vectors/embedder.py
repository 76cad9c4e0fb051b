"""Turning documents and queries into unit vectors, with the model that an index names."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from hashlib import blake2b
from os import PathLike
from typing import Any, TypeAlias

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from bm25db import forks
from bm25db.document.checks import Count, check_of
from bm25db.document.documents import as_id
from bm25db.document.passages.joining import OWN_HEADING_KEY
from bm25db.document.records import Encoded, Record, decode
from bm25db.errors import ModelError, OptionError, censored
from bm25db.query.filters import check_key
from bm25db.query.options import Reranker
from bm25db.store import Prompts, Reader, Settings, Store, Tables, Vector, VectorModel
from bm25db.vectors.encoder import Embedder, Encoder, QueryEmbedder, as_onnx, name_of, unit_rows
from bm25db.vectors.floor import nonsense_vector

Model: TypeAlias = Embedder | str | PathLike[str]

BATCH = 64


def text_of(record: Record, settings: Settings) -> str:
    """What a model reads of a document."""
    named = settings.embedding.fields if settings.embedding else None
    texts = record.texts(named or settings.default_fields(), settings.html)
    return "\n".join(text for _, text in (texts if named else _own_texts(record, texts)) if text.strip())


class Embeddings:
    """Holds an index's embedder. One that was given by name, now or when the vectors were made, loads on first use."""

    def __init__(self, model: Model | None) -> None:
        if not (model is None or callable(model) or isinstance(model, str | PathLike | QueryEmbedder)):
            raise OptionError(
                "an embedder is a model's name, a function of a list of texts, or an object with `embed_query` and "
                f"`embed_documents`, not {model!r:.60}"
            )
        self._model = model
        self._loaded: dict[tuple[str, str | None], Embedder] = {}  # By name and revision.
        self._rerankers: dict[str, Reranker] = {}
        self._nonsense: dict[str, list[float]] = {}
        self._threads: int | None = None
        self._lock = forks.lock()

    def use_threads(self, threads: int) -> None:
        """For the models that are given by name. Those that are loaded already load again."""
        threads = check_of(Count)("threads", threads)
        with self._lock:
            if threads != self._threads:
                self._threads, self._loaded, self._rerankers = threads, {}, {}

    def _load(self, model: Model, revision: str | None, *, anew: bool = False) -> Embedder:
        if not isinstance(model, str | PathLike):
            return model
        from bm25db.vectors.onnx import OnnxEmbedder

        with self._lock:
            if anew or (str(model), revision) not in self._loaded:
                embedder = OnnxEmbedder(model, revision=revision, threads=self._threads)
                self._loaded[str(model), revision] = self._loaded[embedder.name, embedder.revision] = embedder
            return self._loaded[str(model), revision]

    def _encoder_of(self, model: Model | None, stored: VectorModel, revision: str | None) -> Encoder:
        """Raises ModelError unless `model`, or else the one that the index names, made the stored vectors."""
        if model is None and not stored.loadable:
            raise ModelError(
                f"the index's vectors come from {stored.name or 'the caller'!r}, which it cannot load by itself; "
                "open it with `embedder`, or pass the query's `vector`"
            )
        model = stored.name if model is None else model
        embedder = self._load(model, revision if str(model) == stored.name else None)
        if stored.name not in ("", name_of(embedder)):
            raise ModelError(
                f"the index's vectors come from {stored.name!r}, not {name_of(embedder)!r}; "
                "to change the model, embed again with `replace`"
            )
        if (onnx := as_onnx(embedder)) and revision not in (None, onnx.revision):
            raise ModelError(
                f"the index's vectors come from revision {revision} of {stored.name!r}, not {onnx.revision}; "
                "use that revision, or embed again with `replace`"
            )
        return _encoder(embedder, stored.prompts, stored.pooling)

    def of_query(self, reader: Reader, text: str, given: Any) -> NDArray[np.float32]:
        if (stored := reader.settings.embedding) is None:
            raise ModelError("the index has no vectors; `embed` it first")
        if given is None:
            encoder = self._encoder_of(self._model, stored, reader.resource("revision"))
            return encoder.embed([text], stored.dimension, queries=True)[0]
        return unit_rows(given, stored.dimension, "the query's vector")

    def of_nonsense(self, reader: Reader, may_embed: bool) -> NDArray[np.float32] | None:
        """What the model makes of nonsense. `embed` stores it; for other vectors, each opening asks the model once."""
        vector, stored = reader.resource("nonsense"), reader.settings.embedding
        if not vector and may_embed and stored:
            if (key := str(stored.definition())) not in self._nonsense:
                encoder = self._encoder_of(self._model, stored, reader.resource("revision"))
                self._nonsense[key] = nonsense_vector(encoder, stored.dimension)
            vector = self._nonsense[key]
        return np.array(vector, np.float32) if vector else None

    def reranker(self, given: Reranker | str) -> Reranker:
        """The function itself, or the cross-encoder of that name or folder, which is loaded once."""
        if callable(given):
            return given
        from bm25db.vectors.onnx import CrossEncoder

        with self._lock:
            if given not in self._rerankers:
                self._rerankers[given] = CrossEncoder(given, threads=self._threads)
            return self._rerankers[given]

    def of_records(self, tables: Tables, records: Sequence[Encoded]) -> dict[str, Vector]:
        """As `of_accepted`, but a refused text raises ModelError."""
        found, refused = self.of_accepted(tables, records)
        if refused:
            raise ModelError(f"the embedder refuses the text ({next(iter(refused.values()))})")
        return found

    def of_accepted(self, tables: Tables, records: Sequence[Encoded]) -> tuple[dict[str, Vector], dict[str, str]]:
        """The vectors for documents that are about to be written, and why the embedder refuses any others.

        Only texts that are new to the index are embedded.
        """
        settings = tables.settings
        if settings.embedding is None:
            return {}, {}
        texts = {id: text for id, record in dict(records).items() if (text := text_of(decode(record), settings))}
        numbers = tables.blocks.numbers_of(list(texts))
        stored = tables.vectors.read(numbers.values())
        digests = {id: _digest(text, settings.embedding) for id, text in texts.items()}
        known = tables.vectors.with_digests(list(digests.values()))
        found = {id: known[digest] for id, digest in digests.items() if digest in known} | {
            id: stored[number]
            for id, number in numbers.items()
            if number in stored and text_of(tables.blocks.read([number])[0], settings) == texts[id]
        }
        new = [id for id in texts if id not in found]
        refused: dict[str, str] = {}
        if new and not (settings.embedding.given and self._model is None):
            encoder = self._encoder_of(self._model, settings.embedding, tables.resources.read("revision"))
            for ids in (new[start : start + BATCH] for start in range(0, len(new), BATCH)):
                made, reasons = encoder.embed_each({id: texts[id] for id in ids}, settings.embedding.dimension)
                found |= {id: Vector(rows.tobytes(), digests[id]) for id, rows in made.items()}
                refused |= reasons
        return found, refused

    def adopt(
        self,
        store: Store,
        model: Model | None,
        fields: Sequence[str] | None,
        replace: bool,
        prompts: Mapping[str, str | None],
        pooling: str | None,
    ) -> None:
        """Make this the index's model. Its first vector settles the dimension. A prompt of None was not given."""
        given = {side: prompt for side, prompt in prompts.items() if prompt is not None}
        if wrong := [side for side, prompt in given.items() if not isinstance(prompt, str)]:
            raise OptionError(f"{wrong[0]}_prompt is a text, not {given[wrong[0]]!r:.60}")
        fields = None if fields is None else list(map(check_key, [fields] if isinstance(fields, str) else fields))
        chosen = Embeddings(self._model if model is None else model)._model
        with store.read() as reader:
            stored = reader.settings.embedding
            records = (decode(one) for _, one in reader.blocks.scan())
            if fields and reader.document_count and not any(any(one.texts(fields)) for one in records):
                raise OptionError(f"no document has text under {', '.join(map(repr, fields))}")
            number, record = next(reader.blocks.scan(), (-1, None))
            sample = (record and text_of(decode(record), reader.settings)) or "sample"
            known, has_nonsense = reader.vectors.read([number]).get(number), bool(reader.resource("nonsense"))
            revision, origin = reader.resource("revision"), origin_of(reader)
        if chosen is None and stored and stored.loadable:
            chosen = stored.name
        if chosen is None:
            raise ModelError("name a model to embed with, such as Xenova/all-MiniLM-L6-v2, or pass a function")
        if stored and not replace:
            embedder = self._load(chosen, revision if str(chosen) == stored.name else None)
        else:
            embedder = self._load(chosen, None, anew=True)
        onnx = as_onnx(embedder)
        if pooling is not None and not onnx:
            raise OptionError("`pooling` is for an ONNX model; a function gives its vectors ready")
        if stored and not replace:
            encoder, kept = self._encoder_of(embedder, stored, revision), stored.prompts or Prompts()
            # Functions can share a name, as all lambdas do, and so can the revisions of a model.
            if stored.loadable:
                is_in_doubt = revision is None and bool(known and known.digest)
            else:
                is_in_doubt = embedder is not self._model and not stored.given
            if known and is_in_doubt:
                again = encoder.embed([sample], stored.dimension)[0][0]
                if np.linalg.norm(again - np.frombuffer(known.data, "<f4", stored.dimension)) > 0.2:
                    raise ModelError("this model gives other vectors than the index has; embed again with `replace`")
            for what, differs in (
                ("are of other fields", fields not in (None, stored.fields)),
                ("were made with other prompts", structs.replace(kept, **given) != kept),
                ("have another pooling", onnx and pooling not in (None, onnx._with_pooling(stored.pooling).pooling)),
            ):
                if differs:
                    raise ModelError(f"the index's vectors {what}; to change that, embed again with `replace`")
            lacking: dict[str, Any] = {}  # What an earlier release did not store.
            if not has_nonsense and (nonsense := nonsense_vector(encoder, stored.dimension)):
                lacking["nonsense"] = nonsense
            if onnx and revision is None:
                lacking["revision"] = onnx.revision
            if lacking:
                with store.write() as writer:
                    if origin_of(writer) == origin:
                        for name, value in lacking.items():
                            writer.resources.write(name, value)
        else:
            is_same = stored and stored.name == name_of(embedder) and (stored.loadable or model is None)
            if stored and stored.prompts and is_same:  # What was once said about a model still holds.
                made_with = structs.replace(stored.prompts, **given)
                pooling = pooling or (None if embedder is model else stored.pooling)
            else:
                made_with = Prompts(**(onnx.prompts if onnx and len(given) < 2 else {}) | given)
            pooling = pooling or (onnx.pooling if onnx else None)
            encoder = _encoder(embedder, made_with, pooling)
            dimension = getattr(embedder, "dimension", None) or _dimension(encoder, sample)
            nonsense = nonsense_vector(encoder, dimension)
            with store.write() as writer:
                writer.resources.write("nonsense", nonsense)
                writer.resources.write("revision", onnx and onnx.revision)
                writer.vectors.reset(
                    VectorModel(name_of(embedder), dimension, bool(onnx), fields, prompts=made_with, pooling=pooling)
                )
        self._model = name_of(embedder) if isinstance(chosen, str | PathLike) else embedder

    def fill(self, store: Store, progress: Callable[[int, int], object] | None) -> int:
        """Embed the documents that have no vector, committing each batch. Returns how many got one."""
        with store.read() as reader:
            total = reader.document_count - reader.vectors.count()
        after, done, embedded = "", 0, 0
        while True:
            with store.read() as reader:
                numbers, settings = reader.vectors.lacking(after, BATCH), reader.settings
                revision, origin = reader.resource("revision"), origin_of(reader)
                records = reader.blocks.read(numbers.values())
                texts = {id: text_of(record, settings) for id, record in zip(numbers, records, strict=True)}
            if not numbers or settings.embedding is None:
                return embedded
            after, done = next(reversed(numbers)), done + len(numbers)
            if texts := {id: text for id, text in texts.items() if text}:
                encoder = self._encoder_of(self._model, settings.embedding, revision)
                accepted, refused = encoder.embed_each(texts, settings.embedding.dimension)
                with store.write() as writer:
                    if origin_of(writer) != origin:
                        raise ModelError("another writer changed the index's model meanwhile")
                    current = set(writer.blocks.numbers_of(list(texts)).values())
                    made = {
                        numbers[id]: Vector(row.tobytes(), _digest(texts[id], settings.embedding))
                        for id, row in accepted.items()
                        if numbers[id] in current
                    }
                    writer.vectors.update(made)
                embedded += len(made)
                warn_of(refused)
            if progress and progress(done, max(done, total)) is False:
                return embedded


def warn_of(refused: Mapping[str, str]) -> None:
    for id, reason in refused.items():
        message = f"the embedder refuses {id!r}, so it is found only by its words until `embed` succeeds: {reason}"
        warnings.warn(censored(message), stacklevel=2)


def _dimension(encoder: Encoder, text: str) -> int:
    made, _ = encoder.embed_each({"": text}, None)
    return int((made[""] if made else encoder.embed_sample(None)).shape[1])


def _encoder(embedder: Embedder, prompts: Prompts | None, pooling: str | None) -> Encoder:
    onnx = as_onnx(embedder)
    return Encoder(onnx._with_pooling(pooling) if onnx else embedder, prompts)


def origin_of(tables: Tables) -> list[Any]:
    """All that a vector depends on besides its document. One that was made earlier is right while this is equal."""
    model = tables.settings.embedding
    return [model.definition(), tables.settings.weights, tables.resources.read("revision")] if model else []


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
            dimension = settings.embedding.dimension if settings.embedding else None
            rows = unit_rows(vector, dimension, f"the vector of {id!r}")
            settings.embedding = settings.embedding or VectorModel(model or "", rows.shape[1], False, None, given=True)
            made[numbers[id]] = Vector(rows.tobytes())
        writer.vectors.update(made)


def remove_vectors(store: Store) -> None:
    with store.write() as writer:
        writer.vectors.reset(None)
        writer.resources.write("nonsense", None)
        writer.resources.write("revision", None)
        writer.settings.defaults.pop("mode", None)


def _digest(text: str, model: VectorModel) -> str:
    """A text is embedded once, whichever document has it: its vector is found again by this."""
    return blake2b(text.encode(), digest_size=12, salt=model.salt.to_bytes(8, signed=True)).hexdigest()


def _own_texts(record: Record, texts: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """Of the fields and texts of a file's passage, those that stay when the file is renamed, or edited elsewhere.

    The first passage keeps what the file says about itself, such as a title or a subject, but not its name or folder.
    """
    texts, document = [one for one in texts if one[0] != OWN_HEADING_KEY], record.document  # The text has it too.
    if not (record.parent and "path" in record.unsearched):
        return texts
    own = {record.split_key}
    if record.id in (record.parent, f"{record.parent}#1"):
        own |= {field for field, _ in texts} - {"name", "folder_names"}
        if str(document.get("name")).startswith(f"{document.get('title')}."):
            own.discard("title")
    return [(field, text) for field, text in texts if field in own and text.strip()] or texts
