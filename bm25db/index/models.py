"""The methods of `Index` that measure its ranking, learn a better one, and give documents vectors."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from bm25db.evaluation.compare import Comparison
from bm25db.evaluation.metrics import Evaluation
from bm25db.evaluation.tuning import Tuning
from bm25db.index.base import IndexBase
from bm25db.index.experiments import Dataset, Experiments, ProgressCallback
from bm25db.pipeline.learning.ranker import Training
from bm25db.query.options import SearchOptions
from bm25db.vectors.embedder import Model, remove_vectors, store_given


class Models(IndexBase):
    def evaluate(
        self, dataset: Dataset, *, split: str = "test", k: int = 10, depth: int = 1000, **options: Unpack[SearchOptions]
    ) -> Evaluation:
        """Measure the ranking that `options` give, on judged queries. Returns the metrics of each, and their means.

        Args:
            dataset: The path of a BEIR folder, or a `Collection`.
            split: Which judgments of a BEIR folder to use.
            k: The cut-off of nDCG, precision and recall.
            depth: How many hits each query gets.
            options: Any of `SearchOptions`. Queries are plain words unless `syntax=True` is among them.

        Raises:
            SourceError: The dataset cannot be read.
            OptionError: The index holds none of the judged documents.
        """
        return Experiments(self._live).evaluate(dataset, split, k, depth, options)

    def compare(
        self,
        dataset: Dataset,
        baseline: Mapping[str, Any],
        candidate: Mapping[str, Any],
        *,
        split: str = "test",
        metric: str = "ndcg@10",
    ) -> Comparison:
        """Test whether the search options `candidate` rank better than `baseline`, query by query.

        `metric` is ndcg@K, precision@K, recall@K, map or mrr. The rest, errors too, is as for `evaluate`.
        """
        return Experiments(self._live).compare(dataset, (baseline, candidate), split, metric)

    def tune(
        self,
        dataset: Dataset,
        *,
        split: str = "train",
        metric: str = "ndcg@10",
        progress: ProgressCallback | None = None,
        **options: Unpack[SearchOptions],
    ) -> Tuning:
        """Search for better k1, b and field weights, with cross-validation. `configure(**tuning.best)` stores them.

        `progress` is called with how much is done and the total. The rest, errors too, is as for `compare`.
        """
        return Experiments(self._live).tune(dataset, split, metric, progress, options)

    def train(
        self,
        dataset: Dataset | None = None,
        *,
        split: str = "train",
        progress: ProgressCallback | None = None,
        **options: Unpack[SearchOptions],
    ) -> Training:
        """Learn a ranker for `rerank="learned"`. It is installed only if it gains on held-out queries.

        It learns from a dataset as for `evaluate` or, without one, from the feedback in the log.

        Raises:
            ModelError: Too few queries have a relevant or clicked hit.
        """
        if dataset is None:
            return Experiments(self._live).train_from_log(self.log, options)
        return Experiments(self._live).train(dataset, split, progress, options)

    def embed(
        self,
        model: Model | None = None,
        *,
        fields: Sequence[str] | None = None,
        query_prompt: str | None = None,
        document_prompt: str | None = None,
        pooling: str | None = None,
        replace: bool = False,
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
            progress: Called with how much is done and the total. Returning False stops; the next call resumes.

        Raises:
            ModelError: The model cannot be loaded, needs `pooling`, or is not the one that made the index's vectors.
        """
        live = self._live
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
