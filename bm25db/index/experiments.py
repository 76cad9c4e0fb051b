"""Judged queries and logged clicks, run through the pipeline: evaluating, tuning and training."""

from collections.abc import Callable, Iterable, Mapping
from os import PathLike
from typing import Any, TypeAlias

from bm25db.document.records import Record
from bm25db.errors import ModelError, OptionError
from bm25db.evaluation import metrics, tuning
from bm25db.evaluation.collection import Collection, load_collection
from bm25db.evaluation.compare import Comparison, compare
from bm25db.pipeline.catalog import ReaderCatalog
from bm25db.pipeline.learning import features
from bm25db.pipeline.learning import ranker as learning
from bm25db.pipeline.learning.log import plain
from bm25db.pipeline.learning.ranker import Example, Training
from bm25db.pipeline.ranking import Ranking
from bm25db.query.options import SCORING, Options
from bm25db.query.plan import plan_search, searched_fields, with_defaults
from bm25db.search.values import policy
from bm25db.store import Reader
from bm25db.write.live import LiveStore

Dataset: TypeAlias = Collection | str | PathLike[str]
ProgressCallback: TypeAlias = Callable[[int, int], object]  # Called with how much is done, and the total.


class Experiments:
    """Judged queries are plain words unless `syntax=True` is given, and are never logged."""

    def __init__(self, store: LiveStore) -> None:
        self._store = store

    def _ranking(self, reader: Reader, text: str, options: Mapping[str, Any]) -> Ranking:
        plan = plan_search(ReaderCatalog(reader), text, {"syntax": False, **options})
        return Ranking(plan, reader, self._store.embeddings)

    def _searcher(self, reader: Reader, collection: Collection, options: Mapping[str, Any]) -> metrics.Searcher:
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

    def evaluate(
        self, dataset: Dataset, split: str, k: int, depth: int, options: Mapping[str, Any]
    ) -> metrics.Evaluation:
        with self._store.read() as reader:
            collection = _judged(reader, dataset, split)
            return metrics.evaluate(self._searcher(reader, collection, options), collection, k=k, depth=depth)

    def compare(self, dataset: Dataset, sides: Iterable[Mapping[str, Any]], split: str, metric: str) -> Comparison:
        k = metrics.cutoff(metric)
        baseline, candidate = (self.evaluate(dataset, split, k or 10, k or 1000, side or {}) for side in sides)
        return compare(baseline, candidate, metric)

    def tune(
        self, dataset: Dataset, split: str, metric: str, progress: ProgressCallback | None, options: Mapping[str, Any]
    ) -> tuning.Tuning:
        with self._store.read() as reader:
            options = {**options, "rerank": False}
            start = Options(with_defaults(ReaderCatalog(reader), options))
            collection = _judged(reader, dataset, split)
            return tuning.tune(
                lambda tried: self._searcher(reader, collection, options | tried),
                collection,
                baseline={"k1": start.k1, "b": start.b},
                fields=searched_fields(ReaderCatalog(reader), start.fields),
                metric=metric,
                progress=progress,
            )

    def train(
        self, dataset: Dataset, split: str, progress: ProgressCallback | None, options: Mapping[str, Any]
    ) -> Training:
        with self._store.read() as reader:
            collection, examples = _judged(reader, dataset, split), []
            given = {name: value for name, value in options.items() if value is not None}
            given = with_defaults(
                ReaderCatalog(reader),
                {"mode": "hybrid" if reader.settings.embedding else None, **given, "rerank": False},
            )
            values, name = given.pop("values", None), _namer(collection)
            for done, (id, text) in enumerate(collection.queries.items(), 1):
                extra = {"values": values(text) if callable(values) else values}
                search = self._ranking(reader, text, extra | given)
                slots, grades = search.first(search.options.candidates).slots, collection.judgments[id]
                unseen = dict(grades)  # Only its first passage earns a document's grade.
                found = [unseen.pop(name(record), 0) for record in reader.records(slots.tolist())]
                examples.append(Example(text, search.feature_rows(slots), found, list(grades.values())))
                if progress:
                    progress(done, len(collection.queries))
            about = _about(reader) | {
                "options": plain({key: given[key] for key in (*SCORING, "candidates") if key in given})
            }
        return self._install(examples, about)

    def train_from_log(self, entries: Iterable[dict[str, Any]], options: Mapping[str, Any]) -> Training:
        """Uses the requests with feedback that were scored as the latest one was, under today's definitions."""
        if any(value is not None for value in options.values()):
            raise OptionError("training from the log takes no search options: it uses those that were logged")
        with self._store.read() as reader:
            about = _about(reader)
        scoring, examples, skipped = {}, [], 0
        for entry in entries:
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

    def _install(self, examples: list[Example], about: dict[str, Any]) -> Training:
        model, training = learning.train(examples)
        if training.installed:
            with self._store.write() as writer:
                writer.resources.write("ranker", model | about)
        return training


def _about(reader: Reader) -> dict[str, Any]:
    return {"versions": features.versions(reader), "corpus": features.corpus_state(reader)}


def _judged(reader: Reader, dataset: Dataset, split: str) -> Collection:
    if not isinstance(dataset, Collection | str | PathLike):
        raise OptionError(f"a dataset is a BEIR folder's path or a Collection, not {type(dataset).__name__}")
    collection = dataset if isinstance(dataset, Collection) else load_collection(dataset, split=split)
    if not policy.slots_of(reader, list({id for grades in collection.judgments.values() for id in grades})):
        raise OptionError("the index holds none of the judged documents; add the collection's corpus first")
    return collection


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
    return Example(entry["query"], [hit["features"] for hit in hits], grades, grades, positions) if positions else None
