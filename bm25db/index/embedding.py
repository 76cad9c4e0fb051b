"""The methods of `Index` that give documents vectors."""

from collections.abc import Mapping, Sequence
from typing import Any

from bm25db.index.experiments import ProgressCallback
from bm25db.vectors.embedder import Model, remove_vectors, store_given
from bm25db.write.live import LiveStore


class Embedding:
    _live: LiveStore

    def embed(
        self,
        model: Model | None = None,
        *,
        fields: Sequence[str] | None = None,
        query_prompt: str | None = None,
        document_prompt: str | None = None,
        pooling: str | None = None,
        replace: bool = False,
        threads: int | None = None,
        progress: ProgressCallback | None = None,
    ) -> int:
        """Give a vector to each document that lacks one, and to all later ones. Returns how many got one now.

        A document that the model refuses is named in a warning, and found by its words. The next call tries again.

        Args:
            model: An ONNX model's name or folder, a function from a list of texts to their vectors, or an object with
                `embed_query` and `embed_documents`.
            fields: The keys whose text is embedded, if not all searched ones.
            query_prompt: What is put before each query, such as "query: ", if not what the model declares.
            document_prompt: The same for each passage of a document. The index stores both.
            pooling: For an ONNX model that declares none: "mean", "cls", "max" or "lasttoken".
            replace: Discard the vectors of another model or revision, or of other fields, prompts or pooling.
            threads: How many threads run the models that this `Index` loads by name, from now until it is closed.
            progress: Called with how much is done and the total. Returning False stops; the next call resumes.

        Raises:
            ModelError: The model cannot be loaded, needs `pooling`, or is not the one that made the index's vectors.
        """
        live = self._live
        if threads is not None:
            live.embeddings.use_threads(threads)
        live.catch_up()
        prompts = {"query": query_prompt, "document": document_prompt}
        live.embeddings.adopt(live.store, model, fields, replace, prompts, pooling)
        return live.embeddings.fill(live.store, progress)

    def add_vectors(self, vectors: Mapping[Any, Any], *, model: str | None = None) -> None:
        """Give documents vectors of your own, by id: one vector each, or a row for each passage.

        `model` is a name for what made them, so that vectors of another model are refused later.

        Raises:
            OptionError: There is no document with one of the ids.
            ModelError: A vector is malformed, or does not fit those of the index.
        """
        store_given(self._live.store, vectors, model)

    def remove_vectors(self) -> None:
        """Delete all vectors, and stop making new ones."""
        remove_vectors(self._live.store)
