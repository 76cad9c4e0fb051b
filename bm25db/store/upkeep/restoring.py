"""Putting a backup back. It is first copied, upgraded and checked in a scratch folder beside the index."""

import secrets
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from tempfile import mkdtemp

from bm25db.contexts import Finally, contextmanager
from bm25db.errors import DamagedError, StorageError
from bm25db.store.opening import open_store
from bm25db.store.sqlite import schema, stamps
from bm25db.store.sqlite.database import OwnFile
from bm25db.store.sqlite.files import create_private, move_into_place, remove_scratch_folder
from bm25db.store.sqlite.in_memory import InMemory
from bm25db.store.sqlite.lock import WriterLock
from bm25db.store.sqlite.sql import Connection, UnusableFileError, connect, copy_pages, execute, reason
from bm25db.store.store import Store
from bm25db.store.upkeep import maintenance
from bm25db.store.upkeep.upgrading import upgrade

_APPLICATION = (
    "is an application's database, and `restore` is for an index in a file of its own. Stop the application, delete "
    "its database's -wal, -shm and -journal files, and copy the backup over the database"
)


def restore(store: Store, copy: Path) -> None:
    """One commit replaces every page, so other connections see it as they see any other."""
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
    if problems := maintenance.check(staged):
        raise StorageError(f"it is damaged: {problems[0]}")
    maintenance.bring_up_to_date(staged, journal)


@contextmanager
def _opened(path: Path, timeout: float) -> Iterator[Store]:
    store = open_store(path, None, readonly=False, timeout=timeout)
    try:
        yield store
    finally:
        store.close(tidy=False)
