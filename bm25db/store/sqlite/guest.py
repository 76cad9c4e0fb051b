"""Connections and transactions inside an application's database.

The application owns the journal mode, durability and checkpoints, and only it ends its transactions.
"""

import asyncio
import copy
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import sqlalchemy
from sqlalchemy.exc import DBAPIError
from sqlalchemy.pool import NullPool, QueuePool, SingletonThreadPool, StaticPool

from bm25db import forks
from bm25db.contexts import contextmanager
from bm25db.errors import BusyError, OptionError, StorageError
from bm25db.store.sqlite.database import transaction
from bm25db.store.sqlite.inherited import ParentsConnection, close_without_checkpoint, keep_forever
from bm25db.store.sqlite.internals import is_flushing, is_unused, run_in_aiosqlite
from bm25db.store.sqlite.plain import is_connection, plain
from bm25db.store.sqlite.sql import Connection, execute

T = TypeVar("T")

_COMMIT_MILLISECONDS = 100
_SECONDS_ON_LOOP = 1

# A StaticPool gives every thread the same connection.
_SHARED_CONNECTION = threading.RLock()
_borrowed: list[object] = []  # The shared connections that the thread with that lock is using.
_carried_over: list[object] = []  # The engines and connections that had a file open when this process was forked.


class Lent(NamedTuple):
    """The ordinary connection inside aiosqlite's. It may be used only on that one's thread."""

    db: Connection


class Lender(ABC):
    """Gives the application's own connection in place of an engine's, so that all work joins its transaction."""

    @abstractmethod
    def lend(self) -> AbstractContextManager[Any]:
        """The driver's connection, for this thread alone until the block ends."""


class _OneConnection(Lender):
    def __init__(self, driver: Any) -> None:
        self.driver, self._turn = driver, threading.RLock()

    @contextmanager
    def lend(self) -> Iterator[Any]:
        with self._turn:
            yield self.driver


def is_host(target: object) -> bool:
    """Whether a `Guest` can live in it."""
    return isinstance(target, sqlalchemy.Engine | Lender) or is_connection(target)


class Guest:
    """`bind` is a connection or session of the application, whose transaction all work then joins."""

    def __init__(self, host: Any, readonly: bool, timeout: float) -> None:
        engine = host if isinstance(host, sqlalchemy.Engine) else None
        if engine and (engine.name != "sqlite" or engine.driver not in ("pysqlite", "aiosqlite", "pysqlcipher")):
            raise OptionError(
                "an index needs a sqlite+pysqlite, sqlite+aiosqlite or sqlite+pysqlcipher engine, "
                f"not {engine.name}+{engine.driver}"
            )
        self._lender = _OneConnection(host) if is_connection(host) else host  # Used where there is no engine.
        self.given = self.engine = engine
        if engine and engine.dialect.is_async:  # Calls that are not made through a session need an ordinary engine.
            self.engine = sqlalchemy.create_engine(engine.url.set(drivername="sqlite+pysqlite"))
        self.readonly = readonly
        self._timeout = timeout
        self.bind: Any = None
        self._closed = False
        self._leases: dict[ExitStack, Any] = {}  # The connections that calls are using, by what gives each back.
        self._host = host
        # The engine's URL does not tell: it may be a URI, or a `creator` may ignore it.
        with self._lease() as db:
            self.path = _file_of(db)
        forks.in_child(self, Guest._leave_connections_to_parent)
        if self.path is None and self.engine is not self.given:
            self.close()
            raise OptionError(
                "an index needs an async engine's URL to name a file, since it opens connections of its own"
            )

    def using(self, bind: Any) -> "Guest":
        if not (isinstance(bind, sqlalchemy.Connection | Lent) or hasattr(bind, "get_bind") or is_connection(bind)):
            raise OptionError(
                f"`using` takes a SQLAlchemy Connection or Session, or a sqlite3 connection, not {type(bind).__name__}"
            )
        joined = copy.copy(self)
        joined.bind = bind
        return joined

    @contextmanager
    def read(self) -> Iterator[Connection]:
        with self._lease() as db, impatient(db) if self._blocks_loop else nullcontext():
            if db.in_transaction:
                yield db
            else:
                with transaction(db, "BEGIN"):
                    yield db

    @contextmanager
    def write(self, join: bool = True, wait: bool = True) -> Iterator[Connection]:
        if self.readonly:
            raise StorageError("the index is open read-only")
        seconds = min(self._timeout, _SECONDS_ON_LOOP) if self._blocks_loop else self._timeout
        with self._lease() as db, _pragmas(db, secure_delete=1, busy_timeout=int(seconds * 1000 * wait)):
            # The driver begins the application's transaction only at its first write, which this may be.
            if join and (self.bind is not None or not self.engine) and not db.in_transaction and not _autocommits(db):
                execute(db, "BEGIN IMMEDIATE")
            with _savepoint(db) if db.in_transaction else transaction(db, "BEGIN IMMEDIATE"):
                yield db

    @contextmanager
    def outside_transaction(self) -> Iterator[Connection]:
        with self._lease() as db:
            if db.in_transaction:
                raise StorageError(
                    "SQLite cannot copy or VACUUM a database from within a transaction; commit first, "
                    "or open the index on a connection that is in none"
                )
            yield db

    @property
    def is_encrypted(self) -> bool:
        with self._lease() as db:
            return bool(execute(db, "PRAGMA cipher_provider"))

    def close(self) -> None:
        self._closed = True
        if self.engine and self.engine is not self.given:
            self.engine.dispose()

    def _leave_connections_to_parent(self) -> None:
        global _SHARED_CONNECTION
        _SHARED_CONNECTION = threading.RLock()
        if isinstance(self._lender, _OneConnection):
            self._lender = _OneConnection(self._lender.driver)
        if self.path is None:  # The child has a copy of a database in memory.
            return
        for stack, db in self._leases.items():
            keep_forever((stack.pop_all(), db.driver))
            db.driver = ParentsConnection(":memory:")
        pool = self.engine and self.engine.pool
        if isinstance(pool, QueuePool) and is_unused(pool) and not self._leases:
            close_without_checkpoint(self.path, pool.dispose)
        elif self._leases or is_connection(self._host) or (pool and not isinstance(pool, NullPool)):
            _carried_over.append(self._host)
        self._leases.clear()

    @property
    def _blocks_loop(self) -> bool:
        """Whoever holds the lock may then be a task that cannot go on until we give up."""
        return self.engine is not self.given and _on_event_loop()

    @contextmanager
    def _lease(self) -> Iterator[Connection]:
        if self._closed:
            raise StorageError("the index is closed")
        if self._host in _carried_over:
            raise StorageError(
                "a connection to the database was in use when this process forked, so SQLite could lose commits "
                "here; close the application's connections and sessions before forking"
            )
        with forks.call(), ExitStack() as stack:
            try:
                if self.bind is not None:
                    db = self._join()
                else:
                    db = _borrow(self.engine, stack) if self.engine else plain(stack.enter_context(self._lender.lend()))
            except DBAPIError as error:
                if self.bind is not None:
                    raise  # From flushing the application's own changes.
                raise StorageError(f"cannot open the database: {error.orig}") from error
            except sqlalchemy.exc.TimeoutError as error:
                raise BusyError("the engine's pool has no free connection; pass yours with `using`") from error
            stack.callback(self._leases.pop, stack, None)
            self._leases[stack] = db
            try:
                yield db
            except BusyError as error:
                if not self._blocks_loop:
                    raise
                raise BusyError(
                    "the database is locked, and waiting would stop the event loop; "
                    "await the methods of `index.using(session)`, or call through `asyncio.to_thread`"
                ) from error

    def _join(self) -> Connection:
        driver, url = self.bind.db if isinstance(self.bind, Lent) else self.bind, None
        if not is_connection(driver):
            connection = begun(self.bind, self.given)
            if connection.dialect.is_async:
                raise OptionError("`using` needs the AsyncSession itself, or inside `run_sync` its `connection()`")
            driver, url = connection.connection.driver_connection, connection.engine.url
        if url and self.engine:
            fits = url == self.engine.url
        elif self.path:
            fits = _file_of(plain(driver)) == self.path
        else:  # A database in memory has no name to compare.
            fits = getattr(self._lender, "driver", None) is driver
        if not fits:
            raise OptionError("`using` needs a connection or session of the database that holds the index")
        return plain(driver)


def _borrow(engine: sqlalchemy.Engine, stack: ExitStack) -> Connection:
    """Take a pooled connection. With `autocommit=False` an idle one is in a transaction, which is ended first.

    Where the pool shares a connection that is in use, our work becomes part of its user's transaction.
    """
    pool = engine.pool
    if isinstance(pool, StaticPool):  # Handing its one connection back would roll back the application's work.
        stack.enter_context(_SHARED_CONNECTION)
        db = plain(driver := pool.connection.dbapi_connection)
        idle = getattr(db, "autocommit", None) is False and not pool.connection.in_use and driver not in _borrowed
        _borrowed.append(driver)
        stack.callback(_borrowed.remove, driver)
    else:
        idle = not (isinstance(pool, SingletonThreadPool) and _is_in_use(pool))
        db = plain(stack.enter_context(engine.connect()).connection.driver_connection)
    if idle and db.in_transaction:
        # A StaticPool loses track of overlapping users, whose rows must not be lost.
        execute(db, "COMMIT" if isinstance(pool, StaticPool) else "ROLLBACK")
        if not _autocommits(db):
            stack.callback(execute, db, "BEGIN")
    return db


def begun(bind: Any, engine: sqlalchemy.Engine | None) -> sqlalchemy.Connection:
    """The connection of a connection or session, in a transaction. `engine` is for a session that is bound to none."""
    connection: sqlalchemy.Connection = bind
    if not isinstance(bind, sqlalchemy.Connection):
        if not is_flushing(bind):  # The application may call from a flush event.
            bind.flush()
        connection = bind.connection(bind_arguments=None if bind.bind else {"bind": engine})
    if not connection.in_transaction():
        connection.begin()
    return connection


def run_on_its_thread(connection: sqlalchemy.Connection, work: Callable[[Lent], T]) -> T:
    """aiosqlite has a thread that runs a connection's calls one after another.

    Work there sees the session's transaction, and cannot overlap its statements even if the task is cancelled.
    """
    if connection.engine.driver != "aiosqlite":
        raise OptionError(f"with asyncio, `using` needs sqlite+aiosqlite, not {connection.engine.url.drivername}")
    return run_in_aiosqlite(connection.connection.driver_connection, lambda db: work(Lent(db)))


def _on_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def _is_in_use(pool: SingletonThreadPool) -> bool:
    """All users in a thread share one handle, which stays valid until the last of them has closed it."""
    handle = pool.connect()
    handle.close()
    return handle.is_valid


def _file_of(db: Connection) -> Path | None:
    with decoding(db, os.fsdecode):
        _, _, file = execute(db, "PRAGMA database_list")[0]
    return Path(file) if Path(file).is_file() else None


def _autocommits(db: Connection) -> bool:
    """Whether the application expects each statement to commit, and so would never end a transaction of ours."""
    mode = getattr(db, "autocommit", None)  # Since Python 3.12, True or False overrules `isolation_level`.
    return mode if isinstance(mode, bool) else db.isolation_level is None


@contextmanager
def decoding(db: Connection, decode: Callable[[bytes], str]) -> Iterator[None]:
    """Set the connection's `text_factory` for a while, then put back the application's."""
    before, db.text_factory = db.text_factory, decode
    try:
        yield
    finally:
        db.text_factory = before


@contextmanager
def impatient(db: Connection) -> Iterator[None]:
    """For a read. Without a write-ahead log, every commit keeps readers out for a moment, which is worth waiting."""
    try:
        with _pragmas(db, busy_timeout=_COMMIT_MILLISECONDS):
            yield
    except BusyError as error:
        raise BusyError(
            "a writer keeps readers out of the database; try again, or use `PRAGMA journal_mode=WAL`, where none can"
        ) from error


@contextmanager
def _savepoint(db: Connection) -> Iterator[None]:
    execute(db, "SAVEPOINT bm25db")
    try:
        yield
    except BaseException:
        if db.in_transaction:
            execute(db, "ROLLBACK TO bm25db")
        raise
    finally:
        if db.in_transaction:
            execute(db, "RELEASE bm25db")


@contextmanager
def _pragmas(db: Connection, **values: int) -> Iterator[None]:
    before = {name: execute(db, f"PRAGMA {name}")[0][0] for name in values}
    try:
        for name, value in values.items():
            execute(db, f"PRAGMA {name}={value}")
        yield
    finally:
        if getattr(db, "is_parents", False):  # A forked child leaves the call that forked.
            before.clear()
        for name, value in before.items():
            execute(db, f"PRAGMA {name}={'FAST' if (name, value) == ('secure_delete', 2) else value}")
