"""Looking after an index that may be in use: upkeep on opening, checking, optimizing, backing up and restoring."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from tempfile import mkdtemp

from bm25db.contexts import Finally, contextmanager
from bm25db.errors import BusyError, DamagedError, StorageError
from bm25db.store.cache import Memory
from bm25db.store.sqlite import schema, stamps
from bm25db.store.sqlite.database import OwnFile, transaction
from bm25db.store.sqlite.files import create_private, move_into_place, remove_scratch_folder
from bm25db.store.sqlite.guest import Guest
from bm25db.store.sqlite.in_memory import InMemory
from bm25db.store.sqlite.lock import WriterLock
from bm25db.store.sqlite.sql import Connection, UnusableFileError, connect, copy_pages, execute, reason
from bm25db.store.store import Store, open_store
from bm25db.store.upkeep.check import check as audit
from bm25db.store.upkeep.upgrading import UpgradedCopy, upgrade
from bm25db.store.writer import Writer

_APPLICATION = (
    "is an application's database, and `restore` is for an index in a file of its own. Stop the application, delete "
    "its database's -wal, -shm and -journal files, and copy the backup over the database"
)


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
        with suppress(BusyError, DamagedError), store.write(join=False, wait=False) as writer:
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
        with store.write(join=False) as writer:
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
    if isinstance(database, Guest) and database.is_encrypted:
        raise StorageError(
            "`backup` lacks the key to open the copy of an encrypted database and wipe deleted text from it; "
            "close the index, and copy the database with `VACUUM INTO` on a connection of yours"
        )
    unfinished = path.with_name(f"{path.name}.{secrets.token_hex(4)}.partial")
    try:
        if path.exists() and database.path and database.path.exists() and path.samefile(database.path):
            raise StorageError(f"{path} is the index itself")
        if path.exists() and not overwrite:
            raise StorageError(f"{path} exists; choose another name, or allow replacing it with `overwrite`")
        if Path(f"{path}-wal").exists() or Path(f"{path}-journal").exists():
            raise StorageError(f"{path} is a database that is in use, or whose log is left over; choose another name")
        create_private(unfinished)
        # A connection of its own takes no writer lock, so writes go on meanwhile.
        source = database.read_alone() if isinstance(database, OwnFile) else database.outside_transaction()
        with source as db:
            execute(db, "VACUUM INTO ?", [str(unfinished.absolute())])
        with closing(connect(unfinished.absolute(), "mode=rw", 0, ("secure_delete=ON", "journal_mode=MEMORY"))) as db:
            _scrub_copy(db, finish)
            if not isinstance(database, Guest) and stamps.header(db).application_id == schema.APPLICATION_ID:
                stamps.stamp(db, after=None)
        move_into_place(unfinished, path, replaces=path)
    except OSError as error:
        raise StorageError(f"cannot write the backup {path}: {reason(error)}") from error
    finally:
        if unfinished.exists():
            unfinished.unlink()


def _scrub_copy(db: Connection, finish: Callable[[Writer], None]) -> None:
    with transaction(db, "BEGIN IMMEDIATE"):
        upgrade(db, None)
        writer = Writer(db, Memory())
        if writer.settings.analysis == writer.analyzer.fingerprint:
            finish(writer)
        writer.publish()
        writer.scrub()
        writer.publish()


def restore(store: Store, copy: Path) -> None:
    """The backup is first copied, upgraded and checked in a scratch folder beside the index.

    One commit then replaces every page, so other connections see it as they see any other.
    """
    database = store._database
    if not isinstance(database, OwnFile | InMemory):
        raise StorageError(f"{database.path or 'this'} {_APPLICATION}")
    if store.in_transaction:
        raise StorageError("`restore` cannot run inside a transaction")
    if database.readonly:
        raise StorageError(f"{database.path} is open read-only")
    if isinstance(database, InMemory):
        _restore_in_memory(database, copy)
        return
    with (
        _staged(copy, database.file, database.journal) as staged,
        closing(connect(staged, "mode=rw", 0)) as source,
        database.outside_transaction() as db,
    ):
        stamps.stamp(source, after=db)
        copy_pages(source, db)
    with suppress(StorageError):  # The restore has happened, and the last connection to close empties the log too.
        database.empty_log()


def _restore_in_memory(database: InMemory, copy: Path) -> None:
    with closing(InMemory(readonly=False, timeout=0)) as staged:
        with _backup(copy) as source, staged.outside_transaction() as db:
            copy_pages(source, db)
        with _blaming(copy):
            with staged.write() as db:
                upgrade(db, None)
            _make_ready(Store(staged), None)
        with staged.read() as source, database.outside_transaction() as db:
            copy_pages(source, db)


def restore_file(path: Path, copy: Path, timeout: float) -> Path | None:
    """Restore an index that may be missing or fail to open. A file that is no database is set aside, and returned."""
    path = path.expanduser().resolve()
    if path.exists() and path.stat().st_size > 1:
        with suppress(DamagedError, UnusableFileError), _opened(path, timeout) as store:
            restore(store, copy)
            return None
    found, aside = stamps.stored_header(path), None
    if found and found.application_id != schema.APPLICATION_ID:
        raise StorageError(f"{path} {_APPLICATION}")
    lock = WriterLock(path)
    with Finally(lock.remove), _staged(copy, path, None) as staged, lock.held(timeout):
        if not found and path.exists() and path.stat().st_size:
            aside = path.rename(f"{path}.{secrets.token_hex(4)}.damaged")
        for end in "-wal", "-shm", "-journal":
            Path(f"{path}{end}").unlink(missing_ok=True)
        move_into_place(staged, path, replaces=aside or path)
    return aside


@contextmanager
def _staged(copy: Path, target: Path, journal: str | None) -> Iterator[Path]:
    """A sound copy of the backup, in this release's format. The backup itself stays as it is."""
    try:
        if target.exists() and copy.exists() and copy.samefile(target):
            raise StorageError(f"{copy} is the index itself")
        folder = Path(mkdtemp(".partial", f"{target.name}.", target.parent))
        with Finally(partial(remove_scratch_folder, folder)):
            create_private(staged := folder / "index.db")
            with _backup(copy) as source:
                execute(source, "VACUUM INTO ?", [str(staged)])
            with _blaming(copy), _opened(staged, 0) as store:
                _make_ready(store, journal)
            yield staged
    except OSError as error:
        if isinstance(error, StorageError):
            raise
        raise StorageError(f"cannot restore {target}: {reason(error)}") from error


@contextmanager
def _backup(copy: Path) -> Iterator[Connection]:
    if not copy.is_file():
        raise StorageError(f"there is no backup at {copy}: no such file")
    with _blaming(copy), closing(OwnFile(copy.resolve(), readonly=True, timeout=30)) as file, file.read_alone() as db:
        if stamps.header(db).application_id != schema.APPLICATION_ID:
            raise StorageError(f"it holds no index, or it {_APPLICATION}")
        yield db


@contextmanager
def _blaming(copy: Path) -> Iterator[None]:
    try:
        yield
    except StorageError as error:
        raise StorageError(f"cannot restore from {copy}, so nothing was changed: {error}") from error


def _make_ready(staged: Store, journal: str | None) -> None:
    if problems := check(staged):
        raise StorageError(f"it is damaged: {problems[0]}")
    bring_up_to_date(staged, journal)


@contextmanager
def _opened(path: Path, timeout: float) -> Iterator[Store]:
    store = open_store(path, None, readonly=False, timeout=timeout)
    try:
        yield store
    finally:
        store.close(tidy=False)
