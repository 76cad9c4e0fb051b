"""An open index: hands out readers and writers, each with its transaction."""

import copy
import threading
import weakref
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from functools import cache
from tempfile import TemporaryDirectory
from typing import Any

from bm25db.analysis.analyzer import Analyzer
from bm25db.contexts import Finally, contextmanager
from bm25db.errors import BusyError, DamagedError, Error, OptionError, StorageError
from bm25db.follow import catching_up as follow
from bm25db.store.postings.segments import Layouts, read_segments
from bm25db.store.reader import Memory, Reader, Snapshot
from bm25db.store.sqlite.database import Database, OwnFile, ReplacedError, transaction
from bm25db.store.sqlite.guest import Guest
from bm25db.store.sqlite.sql import Connection
from bm25db.store.tables import log
from bm25db.store.tables.state import read_state, read_token
from bm25db.store.upkeep.reanalysis import reanalyse
from bm25db.store.writer import Embed, Writer


class _Current(threading.local):
    writer: Writer | None = None
    bind: Any = None

    def clear(self) -> None:
        self.writer = self.bind = None


class _Usage:
    """Shared by a store and its copies. An interrupt can leave a `threading.Event` locked, so this is none."""

    wrote = False


class Store:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.embed: Embed = lambda db, state, records: {}
        self.scratch: TemporaryDirectory[str] | None = None  # The folder of a throwaway index.
        self._memory = Memory()
        self._analyzers = cache(Analyzer)
        self._current = _Current()
        self._usage = _Usage()
        self._closed = False
        self._origin: Store | None = None
        self._finalizer: weakref.finalize[[], Store] | None = None

    def close_when_dropped(self) -> None:
        """Also at exit. A finalizer may not refer to its object, so it closes a twin that shares the database."""
        self._finalizer = weakref.finalize(self, copy.copy(self)._close_unattended)

    def _close_unattended(self) -> None:
        """This can run in the middle of any code, so it waits for no lock, and it has nobody to report to."""
        with suppress(Error):
            self.close(tidy=self._usage.wrote, wait=False)

    def using(self, bind: Any) -> "Store":
        if not isinstance(self.database, Guest):
            raise OptionError("`using` needs an index that was opened on the application's engine")
        joined = copy.copy(self)
        joined.database = self.database.using(bind)
        joined._origin = self  # Keeps the index open.
        return joined

    @property
    def in_transaction(self) -> bool:
        return self._current.writer is not None

    @property
    def may_have_vectors(self) -> bool:
        """As of the last read, which spares an index without any a read before each write."""
        _, snapshot = self._memory.latest.get("snapshot", (0, None))
        return snapshot is None or snapshot.state.embedding is not None

    @contextmanager
    def read(self, catch_up: bool = True) -> Iterator[Reader]:
        """A reader of the last commit or, in a thread that is writing, of its transaction."""
        if self._current.writer is None:
            with self.database.read() as db:
                reader = self._reader(db)
                if not (catch_up and reader.state.follows and follow.is_behind(db, reader.state)):
                    yield reader
                    return
            if self.database.readonly:
                raise StorageError("a followed table has changes that the index lacks; open it writable to catch up")
            with self.write(join=False) as writer:
                follow.catch_up(writer)
            with self.database.read() as db:
                yield self._reader(db)
        else:
            with self.write(alone=False) as writer:
                if catch_up and writer.state.follows:
                    with writer.guarded():
                        follow.catch_up(writer)
                writer.publish()
                yield self._reader(writer.db)

    def _reader(self, db: Connection) -> Reader:
        token = read_token(db)
        return Reader(
            db, self._memory.keep("snapshot", token, lambda: Snapshot(db, token, self._memory, self._analyzers))
        )

    @contextmanager
    def write(
        self, alone: bool = True, join: bool = True, wait: bool = True, repairing: bool = False
    ) -> Iterator[Writer]:
        """A writer whose work is all or nothing.

        Inside another write that takes a savepoint, which a caller that fails only before it changes
        anything can spare with `alone=False`.
        """
        bind = getattr(self.database, "bind", None)
        if writer := self._current.writer:
            if bind is not None and bind is not self._current.bind:
                raise OptionError("`using` cannot join another transaction; write `index.using(...).transaction()`")
            try:
                with writer.savepoint() if alone else nullcontext():
                    yield writer
            except StorageError as error:
                writer.failure = error
                raise
            return
        with self.database.write(join, wait) as db, Finally(self._current.clear):
            self._usage.wrote = True
            self._current.bind = bind
            self._current.writer = writer = Writer(db, self._memory.layouts, self._analyzers, self.embed)
            if writer.state.analysis != writer.analyzer.fingerprint and not repairing:
                reanalyse(writer)
            yield writer
            writer.publish()
            self._memory.layouts.keep(writer.segments)

    def catch_up(self, wait: bool = True) -> None:
        """Take in the followed tables' changes. If a table or column is gone, the next search tells."""
        with self.database.read() as db:
            state = read_state(db)
            behind = state.follows and follow.is_behind(db, state)
        if behind:
            with suppress(OptionError), self.write(wait=wait) as writer:
                follow.catch_up(writer)

    def scrub(self, wait: bool = True) -> None:
        """Remove the last traces of deleted documents and rows, and what has expired from the log."""
        self.catch_up(wait)
        with self.database.read() as db:
            needed = any(segment.scrubbed < segment.dead for segment in read_segments(db))
            retention = read_state(db).log
            needed = needed or bool(retention and log.expired(db, retention))
        if needed:
            with self.write(wait=wait, repairing=True) as writer:
                writer.scrub()

    def scrub_copy(self, db: Connection) -> None:
        """The same for a backup, which nobody else has open."""
        with transaction(db, "BEGIN IMMEDIATE"):
            writer = Writer(db, Layouts(), self._analyzers, self.embed)
            if writer.state.analysis == writer.analyzer.fingerprint:
                with suppress(OptionError), writer.savepoint():
                    follow.catch_up(writer)
            writer.publish()
            writer.scrub()
            writer.publish()

    def close(self, tidy: bool = True, wait: bool = True) -> None:
        if self.in_transaction:
            raise StorageError("the index cannot be closed inside its own transaction")
        try:
            if tidy and not (self._closed or self.scratch or self.database.readonly):
                self._closed, wrote = True, self._usage.wrote
                # A writer that is in the way does the same when it closes, and damage has been reported.
                with suppress(BusyError, ReplacedError, DamagedError if wrote else StorageError):
                    self.scrub(wait and wrote)  # Even a reader does: the last writer may have been killed.
                    if self._usage.wrote and isinstance(self.database, OwnFile):
                        self.database.empty_log(wait)
        finally:
            if self._finalizer and self._origin is None:
                self._finalizer.detach()
            self.database.close()
            self._memory = Memory()
            if self.scratch:
                self.scratch.cleanup()
