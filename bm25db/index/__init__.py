"""The one door to an index. It opens transactions and delegates. Each module here has one group of its methods."""

import copy
import os
import sqlite3
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Literal, Self, overload

from sqlalchemy import Connection, Engine

from bm25db.analysis.analyzer import Language
from bm25db.document.checks import weight
from bm25db.errors import StorageError
from bm25db.index import settings
from bm25db.index.admin import Administration
from bm25db.index.documents import Documents
from bm25db.index.embedding import Embedding
from bm25db.index.experiments import Experiments, ProgressCallback
from bm25db.index.searchable import Searchable
from bm25db.index.searching import Searching
from bm25db.index.settings import UNSET, Fields
from bm25db.pipeline.log import FeatureLog
from bm25db.store import DEFAULT_MEGABYTES, bring_up_to_date, open_store
from bm25db.vectors.embedder import Embeddings, Model
from bm25db.write.live import LiveStore

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine, AsyncSession, async_scoped_session
    from sqlalchemy.orm import Session, scoped_session

    from bm25db.index.asynchronous import AsyncIndex
    from bm25db.write.file_target import FileTarget


class Index(Documents, Searching, Experiments, Embedding, Administration, Searchable):
    """A search index in an SQLite file, or inside an application's SQLite database. Threads may share it.

    Any method may raise `StorageError` if the file cannot be read or written, and one that writes raises `BusyError`
    if another writer holds the index for longer than `timeout`. Its attribute `log` is the index's `FeatureLog`.

    Args:
        path: A file, ":memory:" for a throwaway index, a SQLAlchemy engine, or a `sqlite3` connection, whose
            transaction it joins. Only its owner can read a new file.
        fields: The keys to search, as a list, or each with its weight or a `Field`. By default all text. It is stored.
        language: A Snowball language or a list of them, by default English, or None for no stemming. It is stored.
        stop_words: The words that count less in a query, in place of the language's. It is stored.
        protected: Words that are neither stemmed nor split, such as "iPhone" or "wi-fi". It is stored.
        create: Whether to create an index where there is none.
        readonly: Never write to the file.
        timeout: How many seconds a write waits for other writers.
        journal: "wal", or "delete" for a network share. It is stored.
        embedder: The model or function that made the index's vectors, if the index cannot load it by name.
        memory: Megabytes for all caches and write buffers together. They take only what they need of it.
        progress: Called with the documents done and their total while a file of an older release is upgraded.

    Raises:
        OptionError: `fields`, `language` or a list of words differs from the stored one; `rebuild` changes it.
        StorageError: The path holds something else, or an index of a newer release.
    """

    def __init__(
        self,
        path: "str | os.PathLike[str] | Engine | AsyncEngine | sqlite3.Connection",
        fields: Fields = None,
        language: Language = UNSET,
        *,
        stop_words: Iterable[str] | None = UNSET,
        protected: Iterable[str] | None = UNSET,
        create: bool = True,
        readonly: bool = False,
        timeout: float = 30,
        journal: Literal["wal", "delete"] | None = None,
        embedder: Model | None = None,
        memory: float = DEFAULT_MEGABYTES,
        progress: ProgressCallback | None = None,
    ) -> None:
        given = settings.chosen(UNSET if fields is None else fields, language, stop_words, protected)
        embeddings, initial = Embeddings(embedder), settings.initial_settings(given, journal)
        timeout, memory = weight("timeout", timeout), weight("memory", memory)
        store = open_store(path, initial if create else None, readonly, timeout, progress, memory)
        try:
            with store.read() as reader:
                settings.refuse_contradiction(reader.settings, given)
            bring_up_to_date(store, journal)
        except BaseException:
            store.close(tidy=False)
            raise
        self._live = LiveStore(store, embeddings)
        self._live.close_when_dropped()
        self.log = FeatureLog(self._live)

    def close(self) -> None:
        """Release the file, after wiping the last traces of deleted documents from it. `with` does this too."""
        try:
            with suppress(StorageError):  # What waits to be logged is not worth failing for.
                self.log.flush()
        finally:
            self._live.close()

    @overload
    def using(self, bind: "Connection | Session | scoped_session[Any] | sqlite3.Connection") -> Self: ...

    @overload
    def using(self, bind: "AsyncConnection | AsyncSession | async_scoped_session[Any]") -> "AsyncIndex": ...

    def using(self, bind: Any) -> Any:
        """This index inside the transaction of `bind`, a SQLAlchemy connection or session, or a `sqlite3` connection.

        What it writes is committed or rolled back with the application's own changes, and its searches see those.
        For an `AsyncSession` or `AsyncConnection` it gives an `AsyncIndex`, whose methods are awaited.

        Raises:
            OptionError: The index was not opened on an engine or connection of that database.
        """
        from bm25db.index.asynchronous import for_asyncio

        return for_asyncio(self, bind) or self._joining(bind)

    def _target(self, writes: bool = True) -> "FileTarget":
        from bm25db.write.file_target import FileTarget  # Programs that only search need not wait for this import.

        return FileTarget(self._live)

    def _joining(self, bind: Any) -> Self:
        joined = copy.copy(self)
        joined._live = self._live.using(bind)
        joined.log = self.log._using(joined._live)
        return joined
