"""Connections and transactions inside an application's database.

The application owns the journal mode, durability and checkpoints, and only it ends its transactions.
"""

import copy
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, cast

import sqlalchemy
from sqlalchemy.exc import DBAPIError
from sqlalchemy.pool import StaticPool

from bm25db.contexts import contextmanager
from bm25db.errors import BusyError, OptionError, StorageError
from bm25db.store.sqlite.database import transaction
from bm25db.store.sqlite.sql import Connection, execute

_COMMIT_MILLISECONDS = 100

# A StaticPool gives every thread the same connection.
_SHARED_CONNECTION = threading.RLock()
_borrowed: list[Connection] = []  # The shared connections that the thread with that lock is using.


class Guest:
    """`bind` is a connection or session of the application, whose transaction all work then joins."""

    def __init__(self, engine: sqlalchemy.Engine, readonly: bool, timeout: float) -> None:
        if (engine.name, engine.driver) != ("sqlite", "pysqlite"):
            raise OptionError(f"an index needs a sqlite+pysqlite engine, not {engine.name}+{engine.driver}")
        self.engine = engine
        self.readonly = readonly
        self._timeout = timeout
        self.bind: Any = None
        self._closed = False
        self._process = os.getpid()
        # The engine's URL does not tell: it may be a URI, or a `creator` may ignore it.
        with self._lease() as db, decoding(db, os.fsdecode):
            _, _, file = execute(db, "PRAGMA database_list")[0]
        self.path = Path(file) if Path(file).is_file() else None

    def using(self, bind: Any) -> "Guest":
        if not isinstance(bind, sqlalchemy.Connection) and not hasattr(bind, "get_bind"):
            raise OptionError(f"`using` takes a SQLAlchemy Connection or Session, not {type(bind).__name__}")
        joined = copy.copy(self)
        joined.bind = bind
        return joined

    @contextmanager
    def read(self) -> Iterator[Connection]:
        with self._lease() as db:
            if db.in_transaction:
                yield db
            else:
                with transaction(db, "BEGIN"):
                    yield db

    @contextmanager
    def write(self, join: bool = True, wait: bool = True) -> Iterator[Connection]:
        if self.readonly:
            raise StorageError("the index is open read-only")
        with self._lease() as db, _pragmas(db, secure_delete=1, busy_timeout=int(self._timeout * 1000 * wait)):
            # The driver begins the application's transaction only at its first write, which this may be.
            if join and self.bind is not None and not db.in_transaction and not _autocommits(db):
                execute(db, "BEGIN IMMEDIATE")
            with _savepoint(db) if db.in_transaction else transaction(db, "BEGIN IMMEDIATE"):
                yield db

    @contextmanager
    def outside_transaction(self) -> Iterator[Connection]:
        with self._lease() as db:
            yield db

    def close(self) -> None:
        self._closed = True

    @contextmanager
    def _lease(self) -> Iterator[Connection]:
        if self._closed:
            raise StorageError("the index is closed")
        if self._process != os.getpid():
            raise StorageError("the index was open when this process forked; start workers with the 'spawn' method")
        with ExitStack() as stack:
            try:
                db = self._borrow(stack) if self.bind is None else self._join()
            except DBAPIError as error:
                if self.bind is not None:
                    raise  # From flushing the application's own changes.
                raise StorageError(f"cannot open the database: {error.orig}") from error
            except sqlalchemy.exc.TimeoutError as error:
                raise BusyError("the engine's pool has no free connection; pass yours with `using`") from error
            yield db

    def _join(self) -> Connection:
        connection = self.bind
        if not isinstance(connection, sqlalchemy.Connection):
            if not getattr(self.bind, "_flushing", False):  # The application may call from a flush event.
                self.bind.flush()
            connection = self.bind.connection(bind_arguments=None if self.bind.bind else {"bind": self.engine})
        if connection.engine.url != self.engine.url:
            raise OptionError("`using` needs a connection or session of the database that holds the index")
        if not connection.in_transaction():
            connection.begin()
        return cast(Connection, connection.connection.driver_connection)

    def _borrow(self, stack: ExitStack) -> Connection:
        """Take a pooled connection. With `autocommit=False` an idle one is in a transaction, which is ended first.

        Where the pool shares a connection that is in use, our work becomes part of its user's transaction.
        """
        pool = self.engine.pool
        if isinstance(pool, StaticPool):  # Handing its one connection back would roll back the application's work.
            stack.enter_context(_SHARED_CONNECTION)
            db = cast(Connection, pool.connection.dbapi_connection)
            idle = getattr(db, "autocommit", None) is False and not pool.connection.in_use and db not in _borrowed
            _borrowed.append(db)
            stack.callback(_borrowed.remove, db)
        else:
            pooled = stack.enter_context(self.engine.connect()).connection
            db = cast(Connection, pooled.driver_connection)
            idle = cast(Any, pooled)._counter == 1  # A SingletonThreadPool counts the thread's users here.
        if idle and db.in_transaction:
            # A StaticPool loses track of overlapping users, whose rows must not be lost.
            execute(db, "COMMIT" if isinstance(pool, StaticPool) else "ROLLBACK")
            if not _autocommits(db):
                stack.callback(execute, db, "BEGIN")
        return db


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
        for name, value in before.items():
            execute(db, f"PRAGMA {name}={'FAST' if (name, value) == ('secure_delete', 2) else value}")
