"""An open index: hands out readers and writers, each with its transaction."""

import copy
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import Any, TypeVar

from bm25db.contexts import Finally, contextmanager
from bm25db.errors import BusyError, DamagedError, OptionError, StorageError
from bm25db.store.cache import Memory
from bm25db.store.reader import Reader
from bm25db.store.sqlite.asynchronous import run_on_its_thread
from bm25db.store.sqlite.database import Database, OwnFile, ReplacedError
from bm25db.store.sqlite.guest import Guest, begun, impatient
from bm25db.store.sqlite.in_memory import InMemory
from bm25db.store.upkeep.reanalysis import reanalyse
from bm25db.store.upkeep.upgrading import UpgradedCopy
from bm25db.store.writer import Writer

T = TypeVar("T")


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
        self._database = database
        self._memory = Memory()
        self._current = _Current()
        self._usage = _Usage()
        self._closed = False

    def using(self, bind: Any) -> "Store":
        """The same store inside the transaction of an application's connection or session."""
        if isinstance(self._database, UpgradedCopy) and isinstance(self._database.original, Guest):
            return self  # Nobody can have written to an index of an older format, in any transaction.
        if not isinstance(self._database, Guest):
            raise OptionError("`using` needs an index that was opened on the application's engine")
        joined = copy.copy(self)
        joined._database = self._database.using(bind)
        return joined

    def lend(self, bind: Any, work: Callable[[Any], T]) -> T:
        """Run `work` on the thread of an asyncio program's connection or session. It gets what `using` takes there."""
        return run_on_its_thread(begun(bind, getattr(self._database, "given", None)), work)

    @property
    def path(self) -> Path | None:
        return self._database.path

    @property
    def readonly(self) -> bool:
        return self._database.readonly

    @property
    def in_transaction(self) -> bool:
        return self._current.writer is not None

    @property
    def has_written(self) -> bool:
        return self._usage.wrote

    @property
    def needs_tidying(self) -> bool:
        """Whether `close` has yet to remove the traces of deleted documents."""
        return not (self._closed or self.readonly or isinstance(self._database, InMemory))

    @property
    def may_have_vectors(self) -> bool:
        """As of the last read, which spares an index without any a read before each write."""
        snapshot = self._memory.last("snapshot")
        return snapshot is None or snapshot.state.embedding is not None

    @contextmanager
    def read(self, wait: bool = True) -> Iterator[Reader]:
        """A reader of the last commit or, in a thread that is writing, of its transaction.

        Without `wait`, a writer that keeps readers out of an application's database is soon a BusyError.
        """
        if self._current.writer is None:
            with self._database.read() as db, nullcontext() if wait else impatient(db):
                yield Reader(db, self._memory)
        else:
            with self.write(alone=False) as writer:
                yield writer.reader()

    @contextmanager
    def write(
        self, alone: bool = True, join: bool = True, wait: bool = True, repairing: bool = False
    ) -> Iterator[Writer]:
        """A writer whose work is all or nothing.

        Inside another write that takes a savepoint, which a caller that fails only before it changes anything can
        spare with `alone=False`. Without `join`, it opens no transaction for the application to end. Without `wait`,
        another writer in the way is a BusyError at once. `repairing` skips bringing the analysis up to date.
        """
        bind = getattr(self._database, "bind", None)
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
        with self._database.write(join, wait) as db, Finally(self._current.clear):
            self._usage.wrote = True
            self._current.bind = bind
            self._current.writer = writer = Writer(db, self._memory)
            if writer.settings.analysis != writer.analyzer.fingerprint and not repairing:
                reanalyse(writer)
            yield writer
            writer.publish()

    def scrub(self, wait: bool = True) -> None:
        """Remove the last traces of deleted documents, and what has expired from the log."""
        with self.read() as reader:
            needed = any(segment.scrubbed < segment.dead for segment in reader.segments) or reader.log.expired()
        if needed:
            with self.write(wait=wait, repairing=True) as writer:
                writer.scrub()

    def tidying(self) -> AbstractContextManager[None]:
        """For the work before closing. A writer in the way does the same when it closes; damage has been reported."""
        return suppress(BusyError, ReplacedError, DamagedError if self.has_written else StorageError)

    def close(self, tidy: bool = True, wait: bool = True) -> None:
        if self.in_transaction:
            raise StorageError("the index cannot be closed inside its own transaction")
        try:
            if tidy and self.needs_tidying:
                self._closed = True
                with self.tidying():
                    self.scrub(wait and self.has_written)  # Even a reader does: the last writer may have been killed.
                    if self.has_written and isinstance(self._database, OwnFile):
                        self._database.empty_log(wait)
        finally:
            self._database.close()
            self._memory = Memory()
