"""Opening an index, creating or upgrading it on the way, and handing out its readers and writers."""

import copy
import os
import re
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
import sqlalchemy

from bm25db import forks
from bm25db.contexts import Finally, contextmanager
from bm25db.errors import BusyError, DamagedError, OptionError, StorageError
from bm25db.store.cache import DEFAULT_MEGABYTES, Memory
from bm25db.store.reader import Reader
from bm25db.store.recent.rows import SMALL_COMMIT
from bm25db.store.sqlite import migrate, schema
from bm25db.store.sqlite.database import Database, OwnFile, ReplacedError
from bm25db.store.sqlite.guest import Guest, begun, impatient, is_host, run_on_its_thread
from bm25db.store.sqlite.in_memory import InMemory
from bm25db.store.sqlite.inherited import unfinished
from bm25db.store.sqlite.sql import UnusableFileError, connect, execute
from bm25db.store.tables.columns import Columns
from bm25db.store.tables.state import Settings, State, read_state, verify_state
from bm25db.store.upkeep.reanalysis import Reporter, reanalyse
from bm25db.store.upkeep.upgrading import UpgradedCopy, upgrade
from bm25db.store.writer import Writer

T = TypeVar("T")
_OLDEST_SQLITE = (3, 37)


class _Current(threading.local):
    writer: Writer | None = None
    bind: Any = None

    def clear(self) -> None:
        self.writer = self.bind = None


class _Usage:
    """Shared by a store and its copies. An interrupt can leave a `threading.Event` locked, so this is none."""

    wrote = False


class Store:
    def __init__(self, database: Database, megabytes: float = DEFAULT_MEGABYTES) -> None:
        self._database = database
        self._memory = Memory(megabytes)
        self._current = _Current()
        self._usage = _Usage()
        self._closed = False
        forks.in_child(self, Store._forget_writes)

    def _forget_writes(self) -> None:
        self._current.clear()
        self._usage.wrote = False

    def using(self, bind: Any) -> "Store":
        """The same store inside the transaction of an application's connection or session."""
        if isinstance(self._database, UpgradedCopy) and isinstance(self._database.original, Guest):
            return self  # Nobody can have written to an index of an older format, in any transaction.
        if not isinstance(self._database, Guest):
            raise OptionError("`using` needs an index that was opened on the application's engine or connection")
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

    def is_awaited(self) -> bool:
        """Whether another writer waits. Only an index in a file of its own can tell."""
        return isinstance(self._database, OwnFile) and self._database.is_awaited()

    @property
    def has_written(self) -> bool:
        return self._usage.wrote

    @property
    def needs_tidying(self) -> bool:
        """Whether `close` has yet to remove the traces of deleted documents."""
        return not (self._closed or self.readonly or isinstance(self._database, InMemory) or self.path in unfinished)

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
        another writer in the way is a BusyError at once. `repairing` skips verifying the state and bringing the
        analysis up to date.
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
            if not repairing:
                verify_state(db)
            self._current.writer = writer = Writer(db, self._memory)
            if writer.settings.analysis != writer.analyzer.fingerprint and not repairing:
                reanalyse(writer)
            yield writer
            writer.publish()

    def scrub(self, wait: bool = True) -> None:
        """Remove the last traces of deleted documents, and what has expired from the log."""
        with self.read() as reader:
            needed = any(segment.scrubbed < segment.dead for segment in reader.segments) or bool(reader.log.expired())
            needed = needed or bool(Columns(reader._db).corrected_keys())
            needed = needed or (self.has_written and len(reader._state.recent) > SMALL_COMMIT)
            needed = needed or (self.has_written and bool(reader.vectors.uncoded()))
        if needed:
            with self.write(join=False, wait=wait, repairing=True) as writer:
                verify_state(writer._db)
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
            self._memory = Memory(self._memory.megabytes)


def is_url(target: object) -> bool:
    """Also one with a login whose scheme is mistyped or missing. A `Path` made from a URL has lost a slash."""
    start = r"(?is)\s*(https?:[/\\]|\w{2,}:[/\\].*:.*@|[^/\\:]+:[^/\\]+@[^/\\]+/)"
    return isinstance(target, str | os.PathLike) and re.match(start, str(target)) is not None


def open_store(
    target: object,
    initial: Settings | None,
    readonly: bool,
    timeout: float,
    progress: Reporter = None,
    megabytes: float = DEFAULT_MEGABYTES,
) -> Store:
    """`initial` are the settings of an index that turns out to be new. Without it, the index must exist."""
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        needed, found = (".".join(map(str, version)) for version in (_OLDEST_SQLITE, sqlite3.sqlite_version_info))
        raise StorageError(f"bm25db needs SQLite {needed} or newer, and this Python has {found}; use a newer build")
    target = getattr(target, "sync_engine", target)  # An AsyncEngine wraps an Engine.
    if is_host(target):
        database: Database = Guest(target, readonly, timeout)
    elif is_url(target):  # It may hold a password, so it is not repeated.
        raise OptionError("`Index` opens a file; for the URL of a cluster, use `Cluster`")
    elif target == ":memory:":
        database = InMemory(readonly, timeout)
    elif isinstance(target, str | os.PathLike) and os.fspath(target):
        database = _database_at(Path(target), initial is not None and not readonly, readonly, timeout)
    else:
        raise OptionError(
            f"an index opens from a path, a SQLAlchemy engine or a sqlite3 connection, not {target!r:.60}"
        )
    _keep_freed_memory()
    try:
        database = _prepared(database, initial, progress, megabytes)
    except BaseException:
        Store(database).close(tidy=False)
        raise
    return Store(database, megabytes)


@cache
def _keep_freed_memory() -> None:
    """glibc hands large freed blocks back to the system, so each search would fault its arrays' pages in anew.

    It raises its limit to the largest block that it has seen freed. So allocate one of 16 MB, untouched, and free it.
    """
    np.empty(16 << 20, np.uint8)


def _database_at(given: Path, create: bool, readonly: bool, timeout: float) -> Database:
    try:
        path = given.expanduser().resolve()  # So that every spelling of the path takes the same lock.
        if path.is_dir():
            raise StorageError(f"{given} is a folder, not an index file")
        if not path.exists() and not create:
            raise StorageError(f"there is no index at {given}: no such file")
        if not path.parent.is_dir():
            raise StorageError(f"cannot create {given}: there is no folder {path.parent}")
        if _is_blank(path):
            return OwnFile(path, readonly, timeout)
        if path.stat().st_size == 1:  # SQLite would take it for empty, and overwrite it.
            raise StorageError(f"{given} is not a bm25db index")
    except (OSError, ValueError) as error:
        raise StorageError(f"cannot open {given}: {error}") from error

    readonly = readonly or not (os.access(path, os.W_OK) and os.access(path.parent, os.W_OK))
    own = OwnFile(path, readonly, timeout)
    try:
        with own.read() as db:
            owner, tables = execute(db, "PRAGMA application_id")[0][0], migrate.table_names(db)
        if owner == schema.APPLICATION_ID or not (tables or owner):
            return own
        if schema.version.name not in tables:
            raise StorageError("it is another program's database. To keep an index inside it, pass its engine")
        if readonly:
            return own
    except BaseException as error:
        own.close()
        if type(error) in (StorageError, UnusableFileError):
            raise type(error)(f"cannot open {given} as a bm25db index: {error}") from error
        raise
    own.close()
    url = sqlalchemy.URL.create("sqlite", database=str(path))
    engine = sqlalchemy.create_engine(
        url, creator=lambda: connect(path, "mode=rw", timeout), poolclass=sqlalchemy.NullPool
    )
    return Guest(engine, readonly, timeout)


def _is_blank(path: Path) -> bool:
    """Such a file is read only under the writer lock: a reader could make its creator's switch to WAL fail."""
    return not path.exists() or path.stat().st_size == 0


def _prepared(database: Database, initial: Settings | None, progress: Reporter, megabytes: float) -> Database:
    own = database if isinstance(database, OwnFile) else None
    found = None
    if not (own and own.path and _is_blank(own.path)):
        with database.read() as db:
            found = migrate.revision(db)
            if own and found:
                own.journal = (
                    execute(db, "PRAGMA journal_mode")[0][0] if found != schema.REVISION else read_state(db).journal
                )
    if found == schema.REVISION:
        return database
    if found is None and (database.readonly or initial is None):
        raise StorageError(f"{database.path or 'the database'} holds no bm25db index")
    if database.readonly:
        return UpgradedCopy(database, progress, megabytes)
    if own and initial and found is None:
        own.journal = initial.journal
    with database.write(join=False) as db:
        found = migrate.revision(db)  # Another process may have come first.
        if found is not None:
            upgrade(db, progress, megabytes)
        elif initial:
            migrate.upgrade(db)
            State(**msgspec.structs.asdict(initial)).save(db)
            if own:
                execute(db, f"PRAGMA application_id={schema.APPLICATION_ID}")
    return database
