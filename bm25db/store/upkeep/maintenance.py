"""Looking after an index that may be in use: upkeep on opening, checking, optimizing and backing up."""

import secrets
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from bm25db.errors import BusyError, DamagedError, StorageError
from bm25db.store.cache import Memory
from bm25db.store.sqlite import stamps
from bm25db.store.sqlite.database import OwnFile, transaction
from bm25db.store.sqlite.files import create_private, move_into_place
from bm25db.store.sqlite.guest import Guest
from bm25db.store.sqlite.schema import APPLICATION_ID
from bm25db.store.sqlite.sql import Connection, connect, execute, reason
from bm25db.store.store import Store
from bm25db.store.upkeep.check import check as audit
from bm25db.store.upkeep.upgrading import UpgradedCopy, upgrade
from bm25db.store.writer import Writer


def bring_up_to_date(store: Store, journal: str | None) -> None:
    """Follow a new stemmer or journal mode, and drop what has expired from the log."""
    database = store._database
    if database.readonly:
        return
    with store.read() as reader:
        settings, stale, expired = reader.settings, reader.is_stale, reader.log.expired()
    if isinstance(database, OwnFile) and journal not in (None, settings.journal):
        database.journal = str(journal)
        with store.write() as writer:
            writer.settings.journal = database.journal
    if stale or expired:
        # Until this succeeds, searches stem in memory. Any write tries again, and `rebuild` must stay in reach.
        with suppress(BusyError, DamagedError), store.write(wait=False) as writer:
            writer.log.expire()


def check(store: Store) -> list[str]:
    try:
        with store.read() as reader:
            return audit(reader)
    except DamagedError as error:
        return [str(error)]


def optimize(store: Store, vacuum: bool | None) -> None:
    """It commits again and again, so other writers get their turn."""
    if store.in_transaction:
        raise StorageError("`optimize` cannot run inside a transaction")
    more = True
    while more:
        with store.write() as writer:
            more = writer.merge_further()
    store.scrub()
    database = store._database
    if not isinstance(database, Guest) if vacuum is None else vacuum:
        with database.outside_transaction() as db:
            execute(db, "VACUUM")
    if isinstance(database, OwnFile):
        database.empty_log()


def backup(store: Store, path: Path, overwrite: bool, finish: Callable[[Writer], None]) -> None:
    """Copying the file itself would miss what is still in the write-ahead log. `finish` may write to the copy."""
    database = store._database.original if isinstance(store._database, UpgradedCopy) else store._database
    partial = path.with_name(f"{path.name}.{secrets.token_hex(4)}.partial")
    try:
        if path.exists() and database.path and database.path.exists() and path.samefile(database.path):
            raise StorageError(f"{path} is the index itself")
        if path.exists() and not overwrite:
            raise StorageError(f"{path} exists; choose another name, or allow replacing it with `overwrite`")
        if Path(f"{path}-wal").exists() or Path(f"{path}-journal").exists():
            raise StorageError(f"{path} is a database that is in use, or whose log is left over; choose another name")
        create_private(partial)
        # A connection of its own takes no writer lock, so writes go on meanwhile.
        source = database.read_alone() if isinstance(database, OwnFile) else database.outside_transaction()
        with source as db:
            execute(db, "VACUUM INTO ?", [str(partial.absolute())])
        with closing(connect(partial.absolute(), "mode=rw", 0, ("secure_delete=ON", "journal_mode=MEMORY"))) as db:
            _scrub_copy(db, finish)
            if not isinstance(database, Guest) and stamps.header(db).application_id == APPLICATION_ID:
                stamps.stamp(db, after=None)
        move_into_place(partial, path, replaces=path)
    except OSError as error:
        raise StorageError(f"cannot write the backup {path}: {reason(error)}") from error
    finally:
        if partial.exists():
            partial.unlink()


def _scrub_copy(db: Connection, finish: Callable[[Writer], None]) -> None:
    with transaction(db, "BEGIN IMMEDIATE"):
        upgrade(db, None)
        writer = Writer(db, Memory())
        if writer.settings.analysis == writer.analyzer.fingerprint:
            finish(writer)
        writer.publish()
        writer.scrub()
        writer.publish()
