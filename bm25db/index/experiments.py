"""The methods of `Index` that run judged queries and logged clicks through the pipeline, to measure and learn."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias, Unpack

from bm25db import evaluation
from bm25db.document.records import Record
from bm25db.errors import ModelError, OptionError
from bm25db.pipeline import learning
from bm25db.pipeline.catalog import ReaderCatalog
from bm25db.pipeline.log import FeatureLog, plain
from bm25db.pipeline.ranking import Ranking
from bm25db.query.options import SCORING, Options, SearchOptions
from bm25db.query.plan import plan_search, searched_fields, with_defaults
from bm25db.search.values import policy
from bm25db.store import Choice, Reader
from bm25db.write.live import LiveStore

if TYPE_CHECKING:
    from bm25db.evaluation.collection import Collection, Dataset
    from bm25db.evaluation.compare import Comparison
    from bm25db.evaluation.metrics import Evaluation, Searcher
    from bm25db.evaluation.tuning import Tuning
    from bm25db.pipeline.learning.ranker import Example, Training

ProgressCallback: TypeAlias = Callable[[int, int], object]  # Called with how much is done, and the total.


class Experiments:
    """Judged queries are plain words unless `syntax=True` is given, and are never logged."""

    _live: LiveStore
    log: FeatureLog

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
        with self._live.read() as reader:
            collection = _judged(reader, dataset, split)
            return evaluation.metrics.evaluate(
                self._searcher(reader, collection, options), collection, k=k, depth=depth
            )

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
        k = evaluation.metrics.cutoff(metric)
        with self._live.read() as reader:
            collection = _judged(reader, dataset, split)
            before, after = (
                evaluation.metrics.evaluate(
                    self._searcher(reader, collection, side or {}), collection, k=k or 10, depth=k or 1000
                )
                for side in (baseline, candidate)
            )
        return evaluation.compare.compare(before, after, metric)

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
        with self._live.read() as reader:
            given = {**options, "rerank": False}
            start = Options(with_defaults(ReaderCatalog(reader), given))
            collection = _judged(reader, dataset, split)
            return evaluation.tuning.tune(
                lambda tried: self._searcher(reader, collection, given | tried),
                collection,
                baseline={"k1": start.k1, "b": start.b},
                fields=searched_fields(ReaderCatalog(reader), start.fields),
                metric=metric,
                progress=progress,
            )

    def train(
        self,
        dataset: Dataset | None = None,
        *,
        split: str = "train",
        progress: ProgressCallback | None = None,
        **options: Unpack[SearchOptions],
    ) -> Training:
        """Learn a ranker for `rerank="learned"`. It is installed only if it gains on held-out queries.

        It learns from a dataset as for `evaluate` or, without one, from the feedback in the log. A dataset's
        queries stay in the index with their relevant documents, until `log.erase` or the log's retention removes them.

        Raises:
            ModelError: Too few queries have a relevant or clicked hit.
        """
        if dataset is None:
            return self._train_from_log(options)
        with self._live.read() as reader:
            collection, examples = _judged(reader, dataset, split), []
            given = {name: value for name, value in options.items() if value is not None}
            given = with_defaults(
                ReaderCatalog(reader),
                {"mode": "hybrid" if reader.settings.embedding else None, **given, "rerank": False},
            )
            values, name = given.pop("values", None), _namer(collection)
            judged = _choices(reader, collection, given)
            for done, (id, text) in enumerate(collection.queries.items(), 1):
                extra = {"values": values(text) if callable(values) else values}
                search = self._ranking(reader, text, extra | given)
                slots, grades = search.first(search.options.candidates).slots, collection.judgments[id]
                unseen = dict(grades)  # Only its first passage earns a document's grade.
                found = [unseen.pop(name(record), 0) for record in reader.records(slots.tolist())]
                others = [choice for choice in judged if choice.words != search.plan.words]  # Its own give it away.
                rows = learning.features.as_rows(learning.features.features(search.found, slots, others), len(slots))
                examples.append(learning.ranker.Example(text, rows, found, list(grades.values())))
                if progress:
                    progress(done, len(collection.queries))
            about = _about(reader) | {
                "options": plain({key: given[key] for key in (*SCORING, "candidates") if key in given})
            }
        return self._install(examples, about, judged)

    def _train_from_log(self, options: Mapping[str, Any]) -> Training:
        """Uses the requests with feedback that were scored as the latest one was, under today's definitions."""
        if any(value is not None for value in options.values()):
            raise OptionError("training from the log takes no search options: it uses those that were logged")
        with self._live.read() as reader:
            about = _about(reader)
        scoring, examples, skipped = {}, [], 0
        for entry in self.log:
            if entry["versions"] != about["versions"]:
                skipped += 1
            elif example := _from_feedback(entry):
                scoring = {name: entry["options"][name] for name in SCORING if name in entry["options"]}
                examples.append((scoring, example))
        if skipped and not examples:
            raise ModelError(
                f"the log's {skipped:,} searches were scored under other definitions, as before an upgrade"
            )
        return self._install([example for used, example in examples if used == scoring], about | {"options": scoring})

    def _install(self, examples: list[Example], about: dict[str, Any], judged: list[Choice] | None = None) -> Training:
        model, training = learning.ranker.train(examples)
        if training.installed:
            with self._live.write() as writer:
                writer.resources.write("ranker", model | about)
                if judged is not None:
                    live = writer.blocks.numbers_of([choice.document for choice in judged])  # Training takes a while.
                    writer.log.replace_judged([choice for choice in judged if choice.document in live])
        return training

    def _ranking(self, reader: Reader, text: str, options: Mapping[str, Any]) -> Ranking:
        plan = plan_search(ReaderCatalog(reader), text, {"syntax": False, **options})
        return Ranking(plan, reader, self._live.embeddings)

    def _searcher(self, reader: Reader, collection: Collection, options: Mapping[str, Any]) -> Searcher:
        ids: dict[int, str] = {}
        name = _namer(collection)

        def search(text: str, limit: int) -> list[tuple[str, float]]:
            slots, scores = self._ranking(reader, text, options).first(limit)
            unknown = sorted(set(slots.tolist()) - ids.keys())
            ids.update(zip(unknown, map(name, reader.records(unknown)), strict=True))
            hits: dict[str, float] = {}
            for slot, score in zip(slots.tolist(), scores.tolist(), strict=True):
                hits.setdefault(ids[slot], score)
            return list(hits.items())

        return search


def _about(reader: Reader) -> dict[str, Any]:
    return {"versions": learning.features.versions(reader), "corpus": learning.features.corpus_state(reader)}


def _judged(reader: Reader, dataset: Dataset, split: str) -> Collection:
    collection = evaluation.collection.as_collection(dataset, split)
    if not policy.slots_of(reader, list({id for grades in collection.judgments.values() for id in grades})):
        raise OptionError("the index holds none of the judged documents; add the collection's corpus first")
    return collection


def _choices(reader: Reader, collection: Collection, options: Mapping[str, Any]) -> list[Choice]:
    """The relevant documents of each query. One that was split is chosen in all its passages."""
    found = []
    for id, text in collection.queries.items():
        words = plan_search(ReaderCatalog(reader), text, {"syntax": False, **options}).words
        for slots in policy.slots_of(reader, [one for one, grade in collection.judgments[id].items() if grade > 0]):
            found += [Choice(record.id, words) for record in reader.records(slots, ())]
    return list(dict.fromkeys(found))


def _namer(collection: Collection) -> Callable[[Record], str]:
    """A passage stands for its parent, unless passages are what was judged."""
    judged = {id for grades in collection.judgments.values() for id in grades}

    def name(record: Record) -> str:
        return record.id if record.id in judged else record.whole_id

    return name


def _from_feedback(entry: dict[str, Any]) -> Example | None:
    """A user is taken to have seen the hits down to the last graded one, and to one past the last click."""
    hits = entry["hits"]
    reached = max(
        (hit["position"] + hit["clicked"] for hit in hits if hit["clicked"] or hit["grade"] is not None), default=0
    )
    grades = [int(hit["clicked"]) if hit["grade"] is None else hit["grade"] for hit in hits]
    positions = [hit["position"] for hit in hits if hit["position"] <= reached]
    return (
        learning.ranker.Example(str(entry["query"]), [hit["features"] for hit in hits], grades, grades, positions)
        if positions
        else None
    )
