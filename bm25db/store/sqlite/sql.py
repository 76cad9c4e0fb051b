"""SQLAlchemy statements, compiled once and run on the driver's cursor: ten times as fast for small ones."""

import errno
import sqlite3
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import chain, islice
from operator import methodcaller
from pathlib import Path
from typing import Any, TypeAlias

import msgspec
from sqlalchemy import ClauseElement, ColumnElement, Table, bindparam, func, literal_column, select
from sqlalchemy.dialects import sqlite
from sqlalchemy.sql.compiler import SQLCompiler

from bm25db import forks
from bm25db.errors import BusyError, DamagedError, StorageError
from bm25db.store.sqlite.giving_way import give_way
from bm25db.store.sqlite.inherited import OwnConnection, uri_of

Connection: TypeAlias = sqlite3.Connection

_DIALECT = sqlite.dialect(paramstyle="qmark")
_NAMED = sqlite.dialect(paramstyle="named")
_ROWS_PER_INSERT = 100
# SQLite says "full" only when a plain write finds no space, and does not pass on the system's error for the rest.
_CANNOT_GROW = (
    sqlite3.SQLITE_IOERR_WRITE,
    sqlite3.SQLITE_IOERR_FSYNC,
    sqlite3.SQLITE_IOERR_TRUNCATE,
    sqlite3.SQLITE_IOERR_SHMOPEN,
    sqlite3.SQLITE_IOERR_SHMSIZE,
)

quote = _DIALECT.identifier_preparer.quote_identifier


class UnusableFileError(StorageError):
    """The file is no database, or has another file's log beside it."""


def busy() -> BusyError:
    return BusyError("another connection kept the database locked; try again, or raise `timeout`")


def reason(error: OSError) -> str:
    full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    return f"the disk is full ({error.strerror})" if full else error.strerror or str(error)


def damaged(cause: object) -> DamagedError:
    return DamagedError(
        f"the index is damaged ({cause}). `check` names the damage and `rebuild` repairs it from the stored "
        "documents; if those are damaged too, restore a backup, or keep the rest with `rebuild` and `salvage`"
    )


def explained(error: sqlite3.Error) -> StorageError:
    code = getattr(error, "sqlite_errorcode", 0)
    if code == sqlite3.SQLITE_BUSY_SNAPSHOT:
        return BusyError("the index must write, but this transaction began before the last commit; end it and retry")
    if code in _CANNOT_GROW:
        return StorageError(f"the disk is full, at a quota or file size limit, or failing (SQLite reported: {error})")
    match code & 0xFF:
        case sqlite3.SQLITE_BUSY | sqlite3.SQLITE_LOCKED:
            return busy()
        case sqlite3.SQLITE_CORRUPT:
            return damaged(error)
        case sqlite3.SQLITE_NOTADB:
            return UnusableFileError("the file is not a bm25db index, or its header is damaged and it needs restoring")
        case sqlite3.SQLITE_FULL:
            return StorageError("the disk is full; nothing was written")
        case sqlite3.SQLITE_READONLY:
            return StorageError("the index, or its folder, is read-only")
    if str(error).startswith(("no such table: bm25db_", "Could not decode", "integer overflow")):
        return damaged(error)
    return StorageError(f"SQLite reported: {error}")


def execute(db: Connection, sql: str, parameters: Sequence[Any] | dict[str, Any] = ()) -> list[Any]:
    """Run a statement to its end, so that no cursor outlives the call."""
    try:
        with forks.this_thread.in_sqlite:
            return db.execute(sql, parameters).fetchall()
    except sqlite3.Error as error:
        raise explained(error) from error
    except UnicodeDecodeError as error:  # SQLite's message quotes the damage.
        raise damaged("its schema cannot be read") from error


def connect(path: Path, mode: str, timeout: float, pragmas: tuple[str, ...] = ()) -> OwnConnection:
    uri = uri_of(path, mode)
    try:
        with forks.this_thread.in_sqlite:
            db = sqlite3.connect(
                uri, timeout=timeout, uri=True, isolation_level=None, check_same_thread=False, factory=OwnConnection
            )
            if mode != "mode=memory":  # Of that, a child has a copy of its own.
                db.path, db.may_write = path, mode == "mode=rw" and "query_only=ON" not in pragmas
                forks.in_child(db, methodcaller("leave_to_parent"))
    except sqlite3.Error as error:
        raise StorageError(f"cannot open {path}: {explained(error)}") from error
    try:
        for pragma in pragmas:
            execute(db, f"PRAGMA {pragma}")
    except BaseException:
        db.close()
        raise
    return db


def copy_pages(source: Connection, target: Connection) -> None:
    """Replace all of one database by another, in one commit."""
    try:
        with forks.this_thread.in_sqlite:
            source.backup(target, progress=_refuse_busy)
    except sqlite3.Error as error:
        raise explained(error) from error


def _refuse_busy(status: int, remaining: int, total: int) -> None:
    """SQLite has waited for the timeout already, and the driver would try again for ever."""
    if status in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
        raise busy()


class Statement:
    """A statement that is compiled on first use, since most programs need only a few."""

    def __init__(self, build: Callable[[], ClauseElement]) -> None:
        self._build = build

    @cached_property
    def _compiled(self) -> tuple[str, dict[str, Any]]:
        compiled = self._build().compile(dialect=_NAMED)
        assert isinstance(compiled, SQLCompiler)
        return str(compiled), {name: bind.value for bind, name in compiled.bind_names.items() if not bind.required}

    def __call__(self, db: Connection, **values: Any) -> list[Any]:
        give_way()
        sql, constants = self._compiled
        return execute(db, sql, constants | values if constants else values)


class Insert:
    """Inserts tuples in the table's column order, many to a statement. `clause` adds to the INSERT."""

    def __init__(self, table: Table, clause: Callable[[sqlite.Insert], ClauseElement] = lambda insert: insert) -> None:
        self._table = table
        self._clause = clause

    @cached_property
    def _parts(self) -> tuple[str, str, str]:
        sql = str(self._clause(sqlite.insert(self._table)).compile(dialect=_DIALECT))
        return sql.partition(f"({', '.join('?' * len(self._table.c))})")

    def __call__(self, db: Connection, rows: Iterable[Sequence[Any]]) -> None:
        head, row, tail = self._parts
        rows = iter(rows)
        while batch := list(islice(rows, _ROWS_PER_INSERT)):
            give_way()
            execute(db, head + ",".join([row] * len(batch)) + tail, list(chain.from_iterable(batch)))


def replacing(insert: sqlite.Insert) -> sqlite.Insert:
    return insert.prefix_with("OR REPLACE")


def ignoring(insert: sqlite.Insert) -> sqlite.Insert:
    return insert.prefix_with("OR IGNORE")


def among(column: ColumnElement[Any], name: str) -> ColumnElement[bool]:
    """`column IN` a list of any length, passed as one parameter through `listed`."""
    return column.in_(select(literal_column("value")).select_from(func.json_each(bindparam(name))))


def each(name: str) -> ColumnElement[Any]:
    """A list parameter as a column to join on. This is faster than `among`, but a repeated item repeats its row."""
    return func.json_each(bindparam(name)).table_valued("value").c.value


def listed(values: Sequence[str] | Sequence[int]) -> str:
    return msgspec.json.encode(values).decode()


def clear(db: Connection, *tables: Table) -> None:
    for table in tables:
        Statement(table.delete)(db)
