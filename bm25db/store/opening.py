"""Finding out what a path or an engine holds, and creating or upgrading the index in it."""

import os
import re
import sqlite3
from functools import cache
from pathlib import Path

import msgspec
import numpy as np
import sqlalchemy

from bm25db.errors import OptionError, StorageError
from bm25db.store.sqlite import migrate, schema
from bm25db.store.sqlite.database import Database, OwnFile
from bm25db.store.sqlite.guest import Guest
from bm25db.store.sqlite.in_memory import InMemory
from bm25db.store.sqlite.sql import UnusableFileError, connect, execute
from bm25db.store.store import Store
from bm25db.store.tables.state import Settings, State, read_state
from bm25db.store.upkeep.reanalysis import Reporter
from bm25db.store.upkeep.upgrading import UpgradedCopy, upgrade

_OLDEST_SQLITE = (3, 37)


def is_url(target: object) -> bool:
    """Also one with a login whose scheme is mistyped or missing. A `Path` made from a URL has lost a slash."""
    start = r"(?is)\s*(https?:[/\\]|\w{2,}:[/\\].*:.*@|[^/\\:]+:[^/\\]+@[^/\\]+/)"
    return isinstance(target, str | os.PathLike) and re.match(start, str(target)) is not None


def open_store(
    target: object, initial: Settings | None, readonly: bool, timeout: float, progress: Reporter = None
) -> Store:
    """`initial` are the settings of an index that turns out to be new. Without it, the index must exist."""
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        needed, found = (".".join(map(str, version)) for version in (_OLDEST_SQLITE, sqlite3.sqlite_version_info))
        raise StorageError(f"bm25db needs SQLite {needed} or newer, and this Python has {found}; use a newer build")
    target = getattr(target, "sync_engine", target)  # An AsyncEngine wraps an Engine.
    if isinstance(target, sqlalchemy.Engine):
        database: Database = Guest(target, readonly, timeout)
    elif is_url(target):  # It may hold a password, so it is not repeated.
        raise OptionError("`Index` opens a file; for the URL of a cluster, use `Cluster`")
    elif target == ":memory:":
        database = InMemory(readonly, timeout)
    elif isinstance(target, str | os.PathLike) and os.fspath(target):
        database = _database_at(Path(target), initial is not None and not readonly, readonly, timeout)
    else:
        raise OptionError(f"an index opens from a path or a SQLAlchemy engine, not {target!r:.60}")
    _keep_freed_memory()
    try:
        database = _prepared(database, initial, progress)
    except BaseException:
        Store(database).close(tidy=False)
        raise
    return Store(database)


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


def _prepared(database: Database, initial: Settings | None, progress: Reporter) -> Database:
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
        return UpgradedCopy(database, progress)
    if own and initial and found is None:
        own.journal = initial.journal
    with database.write() as db:
        found = migrate.revision(db)  # Another process may have come first.
        if found is not None:
            upgrade(db, progress)
        elif initial:
            migrate.upgrade(db)
            State(**msgspec.structs.asdict(initial)).save(db)
            if own:
                own.claim(db)
    return database
