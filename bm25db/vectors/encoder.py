"""Calling an embedder of any kind, for queries or for documents, and checking what it gives."""

import secrets
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, cast, runtime_checkable

import numpy as np
import regex
from numpy.typing import NDArray

from bm25db.errors import ModelError
from bm25db.store import Prompts

if TYPE_CHECKING:
    from bm25db.vectors.onnx import OnnxEmbedder

# For an embedder without a `passages` method: about 200 words, which every common model reads whole.
_PASSAGE = regex.compile(r"(?s).{1,1000}(?:\s+|$)|.{1000}")


@runtime_checkable
class QueryEmbedder(Protocol):
    """An embedder that tells queries from documents, as LangChain's embeddings do."""

    def embed_query(self, text: str, /) -> Any:
        """The vector of one query."""

    def embed_documents(self, texts: list[str], /) -> Any:
        """A vector for each text."""


Embedder: TypeAlias = Callable[[list[str]], Any] | QueryEmbedder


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


def name_of(embedder: Embedder) -> str:
    """One class of a framework serves many models, so such an object's name has the model's too."""
    name = getattr(embedder, "name", None) or getattr(embedder, "__name__", None)
    model = getattr(embedder, "model_name", None) or getattr(embedder, "model", None)
    suffix = f"({model})" if isinstance(model, str) and not callable(embedder) else ""
    return str(name or type(embedder).__name__ + suffix)


def as_onnx(embedder: Embedder) -> "OnnxEmbedder | None":
    from bm25db.vectors.onnx import OnnxEmbedder

    return embedder if isinstance(embedder, OnnxEmbedder) else None


class Encoder:
    """An embedder with an index's prompts. Without `prompts`, as in release 0.1, a callable reads all texts alike."""

    def __init__(self, embedder: Embedder, prompts: Prompts | None) -> None:
        self.name = name_of(embedder)
        self._embedder, self._onnx, self._prompts = embedder, as_onnx(embedder), prompts or Prompts()
        self._tells_apart = isinstance(embedder, QueryEmbedder) and not (prompts is None and callable(embedder))

    def embed(self, texts: list[str], dimension: int | None, *, queries: bool = False) -> list[NDArray[np.float32]]:
        """For each text, a row for each of its passages."""
        prompt = self._prompts.query if queries else self._prompts.document
        passages = [self._passages(text, prompt) for text in texts]
        flat = [passage for parts in passages for passage in parts]
        rows = unit_rows(self._call(flat, prompt, queries), dimension, f"the output of {self.name!r}")
        if len(rows) != len(flat):
            raise ModelError(f"{self.name!r} gave {len(rows)} vectors for {len(flat)} texts")
        return np.split(rows, np.cumsum(list(map(len, passages)))[:-1])

    def embed_each(
        self, texts: Mapping[str, str], dimension: int | None
    ) -> tuple[dict[str, NDArray[np.float32]], dict[str, str]]:
        """By id, the rows of the documents' texts that the embedder takes, and its reason for each that it refuses."""
        try:
            return dict(zip(texts, self.embed(list(texts.values()), dimension), strict=True)), {}
        except Exception:  # The embedder is the application's code, and may raise anything.
            self.embed_sample(dimension)
        made, refused = {}, {}
        for id, text in texts.items():
            try:
                [made[id]] = self.embed([text], dimension)
            except Exception as error:
                self.embed_sample(dimension)
                refused[id] = f"{type(error).__name__}: {error}"
        return made, refused

    def embed_sample(self, dimension: int | None) -> NDArray[np.float32]:
        """If this raises, the embedder is at fault and not a text. It is new each time, so no cache can answer."""
        return self.embed([f"sample {secrets.randbelow(10**9)}"], dimension)[0]

    def _passages(self, text: str, prompt: str) -> list[str]:
        if self._onnx and prompt:
            return self._onnx.passages(text, prompt)
        return getattr(self._embedder, "passages", _PASSAGE.findall)(text)

    def _call(self, texts: list[str], prompt: str, queries: bool) -> Any:
        if self._onnx and prompt:
            return self._onnx(texts, prompt)
        embedder, texts = cast(Any, self._embedder), [prompt + text for text in texts]
        if not self._tells_apart:
            return embedder(texts)
        return list(map(embedder.embed_query, texts)) if queries else embedder.embed_documents(texts)
