"""The one door to an index. It opens transactions and delegates."""

import copy
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TextIO

from sqlalchemy import Engine

from bm25db import settings, writing
from bm25db.contexts import contextmanager
from bm25db.documents import Document, as_id, decode, decode_marked
from bm25db.errors import StorageError
from bm25db.evaluation.compare import Comparison
from bm25db.evaluation.metrics import Evaluation
from bm25db.evaluation.tuning import Tuning
from bm25db.experiments import Dataset, Experiments, Progress
from bm25db.follow import catching_up as follow
from bm25db.ingest.passages import Passages, as_passages
from bm25db.learning.log import FeatureLog
from bm25db.learning.ranker import Training
from bm25db.pipeline.ranking import Search, request_search, similar_search
from bm25db.query.options import number, whole
from bm25db.query.syntax import check_query
from bm25db.results import Results
from bm25db.search import suggestions
from bm25db.search.explanation import Explanation
from bm25db.settings import UNSET
from bm25db.store.opening import open_store
from bm25db.store.tables import blocks, resources
from bm25db.store.upkeep import inspection, maintenance, restoring
from bm25db.store.writer import Changes
from bm25db.syncing import SyncTarget
from bm25db.vectors.embedder import Embeddings, Model, remove_vectors, store_given

if TYPE_CHECKING:
    from bm25db.ingest.source import Source
    from bm25db.ingest.sync import Summary


class Index:
    """A search index in an SQLite file, or inside the database of a SQLAlchemy engine. Threads may share it.

    `fields` maps the searched keys to their weights; by default every top-level text is searched. `language` is a
    Snowball language, by default English, or None. Both are stored, so reopening needs neither. `timeout` is how many
    seconds a write waits for other writers. `journal="delete"` suits a network share.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | Engine,
        fields: Mapping[str, float] | Sequence[str] | None = None,
        language: str | None = UNSET,
        *,
        create: bool = True,
        readonly: bool = False,
        timeout: float = 30,
        journal: str | None = None,
        embedder: Model | None = None,
    ) -> None:
        self._embeddings = Embeddings(embedder)
        initial = settings.initial_state(fields, language, journal)
        self._store = open_store(path, initial if create else None, readonly, number("timeout", timeout, 1e6))
        self._store.embed = self._embeddings.of_records
        self.log = FeatureLog(self._store)
        try:
            with self._store.read(catch_up=False) as reader:
                settings.refuse_contradiction(reader.state, fields, language)
            maintenance.bring_up_to_date(self._store, journal)
        except BaseException:
            self._store.close(tidy=False)
            raise
        self._store.close_when_dropped()

    def close(self) -> None:
        """Release the file, after wiping the last traces of deleted documents from it."""
        try:
            with suppress(StorageError):  # What waits to be logged is not worth failing for.
                self.log.flush()
        finally:
            self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # Documents

    def add(self, document: Mapping[str, Any]) -> None:
        """Insert a document, or replace the one that has its id."""
        writing.add(self._store, [document])

    def add_many(self, documents: Iterable[Mapping[str, Any]], *, passages: Passages | int | None = None) -> Changes:
        """Add all the documents of any iterable or, if one fails, none. `passages` splits long ones."""
        return writing.add(self._store, documents, as_passages(passages))

    def delete(self, id: str | int) -> bool:
        """Returns whether there was such a document."""
        return bool(writing.delete(self._store, [id]))

    def delete_many(self, ids: Iterable[str | int]) -> int:
        """Returns how many documents there were."""
        return writing.delete(self._store, ids)

    @contextmanager
    def transaction(self) -> Iterator[Self]:
        """Make this thread's writes in the block one commit. Its own searches see them at once."""
        with self._store.write():
            yield self

    def get(self, id: str | int) -> Document | None:
        with self._store.read() as reader:
            return next(map(decode, blocks.read(reader.db, blocks.numbers_of(reader.db, [as_id(id)]).values())), None)

    def __contains__(self, id: object) -> bool:
        with self._store.read() as reader:
            return bool(blocks.numbers_of(reader.db, [as_id(id)]))

    def __len__(self) -> int:
        with self._store.read() as reader:
            return reader.state.documents

    def __iter__(self) -> Iterator[Document]:
        """Every document in order of id. The loop may write to the index."""
        after = ""
        while True:
            with self._store.read() as reader:
                numbers = blocks.numbers_after(reader.db, after, 100)
                records = blocks.read(reader.db, numbers.values())
            if not records:
                return
            after = next(reversed(numbers))
            yield from map(decode_marked, records)

    def export(self, file: TextIO) -> None:
        """Write the documents of one commit as JSON Lines, which `RecordFile` reads back unchanged."""
        with self._store.read() as reader:
            inspection.export(reader, file)

    # Searching

    def search(self, query: str = "", **options: Any) -> Results:
        """The best hits for whatever a person typed. docs/searching.md lists the options."""
        with self._store.read() as reader:
            search = Search(reader, self._embeddings, query, options)
            results = search.results()
            logs = reader.state.logging and search.options.log and not self._store.database.readonly
            entry = search.log_entry(results) if logs else None
        if entry:
            results.request_id = self.log.record(*entry)
        return results

    def count(self, query: str | None = None, **options: Any) -> int:
        """How many documents match. Without a query, how many pass `where`, or are in the index."""
        if query is None and options.get("where") is None:
            options["where"] = {}
        with self._store.read() as reader:
            return len(Search(reader, self._embeddings, "" if query is None else query, options).all_slots())

    def explain(self, query: str | Mapping[str, Any], id: str | int, **options: Any) -> Explanation:
        """How a document gets its score for a query, or for the body of a `request`."""
        with self._store.read() as reader:
            if isinstance(query, Mapping):
                return request_search(reader, self._embeddings, query, options).explain(reader.slot_of(as_id(id)))
            return Search(reader, self._embeddings, query, options).explain(reader.slot_of(as_id(id)))

    def similar(self, id: str | int, **options: Any) -> Results:
        """The documents that are most like this one."""
        with self._store.read() as reader:
            return similar_search(reader, self._embeddings, as_id(id), options).results()

    def request(self, body: Mapping[str, Any], **options: Any) -> Results:
        """The hits for a request in a subset of Elasticsearch's query language."""
        with self._store.read() as reader:
            return request_search(reader, self._embeddings, body, options).results()

    def suggest(self, text: str, limit: int = 10, *, where: Mapping[str, Any] | None = None) -> list[str]:
        """The text with its last word completed, likeliest first. `where` limits the documents that offer words."""
        with self._store.read() as reader:
            return suggestions.suggest(reader, check_query(text), whole("limit", limit), where)

    def correct(self, text: str, *, where: Mapping[str, Any] | None = None) -> str | None:
        """Did you mean: the text with its unknown words respelt, or None. `where` is as in `suggest`."""
        with self._store.read() as reader:
            return suggestions.correct(reader, check_query(text), where)

    # Stored settings

    def configure(self, **options: Any) -> None:
        """Store defaults for search options. None removes one."""
        settings.configure(self._store, options)

    def set_synonyms(self, synonyms: Iterable[Iterable[str]] | Mapping[str, Iterable[str]]) -> None:
        """Replace all synonyms: by groups that mean the same, or by a mapping from a text to what it also finds."""
        settings.set_synonyms(self._store, synonyms)

    def synonyms(self) -> dict[str, list[str]]:
        with self._store.read() as reader:
            return resources.read(reader.db, reader.state, "synonyms") or {}

    def set_rule(self, query: str, *, pin: Iterable[str | int] = (), hide: Iterable[str | int] = ()) -> None:
        """Pin and hide documents for a query from now on. With neither, its rule is removed."""
        settings.set_rule(self._store, query, pin, hide)

    def rules(self) -> dict[str, dict[str, list[str]]]:
        with self._store.read() as reader:
            return resources.read(reader.db, reader.state, "rules") or {}

    # Sources

    def sync(self, source: "str | os.PathLike[str] | Source", **options: Any) -> "Summary":
        """Make the index hold what a folder, record file or SQL table holds. docs/ingestion.md lists the options."""
        from bm25db.ingest.sources import sync_source

        return sync_source(SyncTarget(self._store), source, options)

    def watch(self, source: "str | os.PathLike[str] | Source", **options: Any) -> "Generator[Summary, None, None]":
        """Sync now and after every change, until the event `stop` is set. Yields each summary with news."""
        from bm25db.ingest.sources import watch_source

        return watch_source(SyncTarget(self._store), source, options)

    def remove_source(self, name: str) -> int:
        """Delete all the documents of a source that `stats` lists. Returns how many there were."""
        return SyncTarget(self._store).remove(name)

    def using(self, bind: Any) -> Self:
        """This index inside the transaction of an application's SQLAlchemy connection or session."""
        joined = copy.copy(self)
        joined._store = self._store.using(bind)
        joined.log = self.log.using(joined._store)
        return joined

    def follow(self, table: Any, columns: Sequence[str], *, key: str | None = None, prefix: str = "") -> None:
        """Keep these columns of a table or mapped class indexed. A row's id is `prefix` and its key."""
        with self._store.write() as writer:
            follow.follow(writer, table, columns, key, prefix)

    def unfollow(self, table: Any) -> None:
        """Remove a followed table's triggers and documents."""
        with self._store.write() as writer:
            follow.unfollow(writer, table)

    # Measuring and learning

    @property
    def _experiments(self) -> Experiments:
        return Experiments(self._store, self._embeddings)

    def evaluate(
        self, dataset: Dataset, *, split: str = "test", k: int = 10, depth: int = 1000, **options: Any
    ) -> Evaluation:
        """Measure the ranking that `options` give, on a BEIR folder or TREC qrels."""
        return self._experiments.evaluate(dataset, split, k, depth, options)

    def compare(
        self,
        dataset: Dataset,
        baseline: Mapping[str, Any],
        candidate: Mapping[str, Any],
        *,
        split: str = "test",
        metric: str = "ndcg@10",
    ) -> Comparison:
        """Test whether one set of search options ranks better than another."""
        return self._experiments.compare(dataset, (baseline, candidate), split, metric)

    def tune(
        self,
        dataset: Dataset,
        *,
        split: str = "train",
        metric: str = "ndcg@10",
        progress: Progress = None,
        **options: Any,
    ) -> Tuning:
        """Search for better k1, b and field weights. `configure(**tuning.best)` stores them."""
        return self._experiments.tune(dataset, split, metric, progress, options)

    def train(
        self, dataset: Dataset | None = None, *, split: str = "train", progress: Progress = None, **options: Any
    ) -> Training:
        """Learn a ranker from judgments or, without any, from the log. It is installed only if it gains."""
        if dataset is None:
            return self._experiments.train_from_log(self.log, options)
        return self._experiments.train(dataset, split, progress, options)

    def embed(
        self,
        model: Model | None = None,
        *,
        fields: Sequence[str] | None = None,
        replace: bool = False,
        progress: Callable[[int, int], object] | None = None,
    ) -> int:
        """Give a vector to each document that lacks one, and to all later ones. Returns how many got one now."""
        self._embeddings.adopt(self._store, model, fields, replace)
        return self._embeddings.fill(self._store, progress)

    def add_vectors(self, vectors: Mapping[Any, Any], *, model: str | None = None) -> None:
        """Give documents vectors of your own, by id: one vector each, or a row for each passage."""
        store_given(self._store, vectors, model)

    def remove_vectors(self) -> None:
        remove_vectors(self._store)

    # Administration

    def stats(self) -> dict[str, Any]:
        with self._store.read() as reader:
            return inspection.stats(reader)

    def analyze(self, text: str) -> list[dict[str, Any]]:
        """The terms that a text gives, each with its word, position and span."""
        with self._store.read() as reader:
            return inspection.analyze(reader, check_query(text))

    def terms(self, text: str | None = None, limit: int = 20) -> list[dict[str, Any]]:
        """The commonest terms with their document frequencies, or those of a text with their first postings too."""
        with self._store.read() as reader:
            return inspection.terms(reader, text and check_query(text), whole("limit", limit))

    def check(self) -> list[str]:
        """Recompute everything from the stored documents. Returns what differs: nothing, if the index is sound."""
        return maintenance.check(self._store)

    def optimize(self, *, vacuum: bool | None = None) -> None:
        """Merge segments and shrink the file. An application's database is shrunk only with `vacuum=True`."""
        maintenance.optimize(self._store, vacuum)

    def rebuild(
        self,
        fields: Mapping[str, float] | Sequence[str] | None = UNSET,
        language: str | None = UNSET,
        *,
        salvage: bool = False,
    ) -> list[str]:
        """Index the stored documents again in one transaction. `salvage` drops damaged ones, and returns their ids."""
        return settings.rebuild(self._store, fields, language, salvage)

    def backup(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Copy the last commit to a new file, while others go on reading and writing."""
        maintenance.backup(self._store, Path(path).expanduser(), overwrite)

    def restore(self, path: str | os.PathLike[str]) -> None:
        """Check a backup, then replace the whole index by it in one commit. Others may have the index open."""
        restoring.restore(self._store, Path(path).expanduser())
