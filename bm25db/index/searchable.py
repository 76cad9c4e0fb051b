"""What `Index` and `Cluster` have in common."""

import os
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self, TextIO, Unpack

from bm25db.document.checks import WorkerCount, worker_count
from bm25db.document.documents import Document
from bm25db.document.passages.splitting import Passages, as_passages
from bm25db.document.records import decode
from bm25db.index import settings
from bm25db.pipeline.results import Results
from bm25db.query.box.syntax import check_query
from bm25db.query.built import Q
from bm25db.query.options import Options, SearchOptions, StoredOptions, Within
from bm25db.query.plan import rule_key
from bm25db.search.snippets.snippet import Snippet
from bm25db.store import Changes

if TYPE_CHECKING:
    from bm25db.ingest.options import SyncOptions, WatchOptions
    from bm25db.ingest.source import Source
    from bm25db.ingest.summary import Summary
    from bm25db.write.writing import WriteTarget


class Searchable(ABC):
    """The base of `Index` and `Cluster`, and the type for a program that runs on either. `Index` describes the methods.

    They are `add`, `add_many`, `update`, `update_many`, `delete`, `delete_many`, `get`, `export`, `search`, `count`,
    `ids`, `highlight`, `sync`, `watch`, `remove_source`, `configure`, `set_synonyms`, `synonyms`, `set_rule`, `rules`,
    `stats` and `close`, with `in`, `len`, iteration and `with`.
    """

    def __deepcopy__(self, memo: object) -> Self:
        """It is a handle on stored documents, so a copy of an object that holds it shares it."""
        return self

    def add(self, document: Mapping[str, Any]) -> None:
        """Insert a document, or replace the one that has its id. It is on disk when the call returns.

        Args:
            document: A mapping with an "id" or "_id", and text, numbers, dates, lists or mappings under its other keys.

        Raises:
            DocumentError: It has no id, a value cannot be stored, or the id belongs to a source.
        """
        self._target().add([document])

    def add_many(
        self,
        documents: Iterable[Mapping[str, Any]],
        *,
        passages: Passages | int | None = None,
        workers: WorkerCount = 1,
    ) -> Changes:
        """Add all the documents in one commit or, if one fails, none. Returns how many were new, changed or the same.

        Args:
            documents: Any iterable. It is read in batches, so it need not fit in memory.
            passages: Split long texts: a number of words, or a `Passages`.
            workers: How many processes analyse a large load, or "auto" for every core. By default only this one.

        Raises:
            DocumentError: As for `add`.
        """
        return self._target().add(documents, as_passages(passages), worker_count("workers", workers))

    def update(self, id: str | int, values: Mapping[str, Any]) -> None:
        """Give some keys of a document new values, and keep the others.

        If no searched text changes, nothing is analysed or embedded again. A parent's id stands for its passages.

        Raises:
            DocumentError: There is no such document, it belongs to a source, or a value cannot be stored.
        """
        self._target().update([(id, values)])

    def update_many(
        self,
        changes: Mapping[Any, Mapping[str, Any]] | Iterable[tuple[str | int, Mapping[str, Any]] | Mapping[str, Any]],
    ) -> int:
        """Like `update` for many documents in one commit or, if one fails, none. Returns how many there were.

        `changes` maps ids to new values. It may also list pairs of those, or new values that have the id among them.
        """
        return self._target().update(changes)

    def delete(self, id: str | int) -> bool:
        """Delete the document with this id, or all its passages. Returns whether there was one.

        Raises:
            DocumentError: The id is a row's in a followed table.
        """
        return bool(self._target().delete([id]))

    def delete_many(self, ids: Iterable[str | int]) -> int:
        """Like `delete` for each of the ids, in one commit. Returns how many documents there were."""
        return self._target().delete(ids)

    def __iter__(self) -> Iterator[Document]:
        """Every document in order of id. The loop may write to the index."""
        return (decode(entry.record).marked() for entry in self._target(writes=False).entries())

    def sync(
        self,
        source: "str | os.PathLike[str] | Source | Iterable[Mapping[str, Any]] | None" = None,
        **options: "Unpack[SyncOptions]",
    ) -> "Summary":
        """Make the index hold what a source holds, reading only what has changed. Returns what was done.

        Args:
            source: The path of a folder or record file; a `Folder`, `RecordFile` or `SqlTable`; or any iterable of
                documents, which needs a `name`. By default every stored source is synced, with its stored options.
            options: Any of `SyncOptions`. Those that decide what is indexed are stored for the next sync.

        Raises:
            SourceError: The source cannot be read. A bad file, or one of all sources, only appears in the summary.
            OptionError: An option is wrong, or the source's name is another source's.
        """
        from bm25db.ingest.sync.sources import sync_source  # Programs that only search need not wait for this import.

        return sync_source(self._target(writes=not options.get("dry_run")), source, options)

    def watch(
        self, source: "str | os.PathLike[str] | Source | None" = None, **options: "Unpack[WatchOptions]"
    ) -> "Generator[Summary, None, None]":
        """Like `sync`, now and after every change, until the event `stop` is set. Yields each summary that has news."""
        from bm25db.ingest.sync.watch import watch_source

        return watch_source(self._target(), source, options)

    def remove_source(self, name: str) -> int:
        """Delete all the documents of a source that `stats` lists, and its options. Returns how many there were.

        Raises:
            OptionError: There is no source of that name.
        """
        return self._target().remove_source(name)

    def set_synonyms(self, synonyms: Iterable[Iterable[str]] | Mapping[str, Iterable[str]]) -> None:
        """Replace all synonyms: by groups that mean the same, or by a mapping from a text to what it also finds.

        Raises:
            OptionError: A group has fewer than two texts, or a text has no word.
        """
        rules = settings.synonym_rules(synonyms)
        self._target().change_resource("synonyms", lambda _: rules)

    def synonyms(self) -> dict[str, list[str]]:
        """The stored synonyms: for each text, what it also finds."""
        return self._target(writes=False).resource("synonyms")

    def set_rule(self, query: str, *, pin: Iterable[str | int] = (), hide: Iterable[str | int] = ()) -> None:
        """From now on, put the ids in `pin` first for this query and leave out those in `hide`.

        With neither, the query's rule is removed. Case, accents and extra spaces in the query do not matter.
        """
        ids = Options({"pin": pin, "hide": hide})
        new = {rule_key(check_query(query)): {"pin": ids.pin, "hide": ids.hide}}
        self._target().change_resource(
            "rules", lambda stored: {key: rule for key, rule in (stored | new).items() if rule["pin"] or rule["hide"]}
        )

    def rules(self) -> dict[str, dict[str, list[str]]]:
        """The stored rules: for each query, its ids under "pin" and "hide"."""
        return self._target(writes=False).resource("rules")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @abstractmethod
    def _target(self, writes: bool = True) -> "WriteTarget": ...

    @abstractmethod
    def get(
        self, id: str | int, *, where: Mapping[str, Any] | None = None, within: Within = None
    ) -> Document | None: ...

    @abstractmethod
    def __contains__(self, id: object) -> bool: ...

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def export(self, file: TextIO) -> None: ...

    @abstractmethod
    def search(self, query: str | Q = "", **options: Unpack[SearchOptions]) -> Results: ...

    @abstractmethod
    def count(self, query: str | Q | None = None, **options: Unpack[SearchOptions]) -> int: ...

    @abstractmethod
    def ids(self, query: str | Q = "", **options: Unpack[SearchOptions]) -> list[str]: ...

    @abstractmethod
    def highlight(
        self, query: str | Q, text: str, *, field: str | None = None, **options: Unpack[SearchOptions]
    ) -> Snippet: ...

    @abstractmethod
    def configure(self, **options: Unpack[StoredOptions]) -> None: ...

    @abstractmethod
    def stats(self) -> dict[str, Any]: ...

    @abstractmethod
    def close(self) -> None: ...
