"""Connections and transactions for an index in a file of its own."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple, Protocol

from bm25db import forks
from bm25db.contexts import Finally, contextmanager
from bm25db.errors import BusyError, StorageError
from bm25db.store.sqlite import stamps
from bm25db.store.sqlite.files import create_private
from bm25db.store.sqlite.inherited import OwnConnection, close_without_checkpoint, unfinished
from bm25db.store.sqlite.lock import WriterLock
from bm25db.store.sqlite.sql import Connection, UnusableFileError, connect, execute, reason

_LOG_BYTES = 8 << 20
# Builds of SQLite differ in their defaults, so everything that we rely on is set.
_READER_PRAGMAS = ("query_only=ON", "mmap_size=0", "cache_size=-8000", "temp_store=MEMORY")
_WRITER_PRAGMAS = (
    "mmap_size=0",
    "cache_size=-8000",
    "synchronous=FULL",
    "fullfsync=ON",
    "checkpoint_fullfsync=ON",
    "secure_delete=ON",
    "foreign_keys=OFF",
    f"journal_size_limit={_LOG_BYTES}",
)
PAGE_SIZE = 4096
_IDLE_READERS = 4


class ReplacedError(StorageError):
    """The file was replaced or deleted while it was open."""


class Database(Protocol):
    """Where an index lives: its own file, an application's database, or memory."""

    path: Path | None
    readonly: bool

    def read(self) -> AbstractContextManager[Connection]:
        """A connection that sees one commit throughout."""

    def write(self, join: bool = True, wait: bool = True) -> AbstractContextManager[Connection]:
        """A connection in a write transaction. Without `join`, it never opens one for the application to end."""

    def outside_transaction(self) -> AbstractContextManager[Connection]:
        """A connection for VACUUM."""

    def close(self) -> None: ...


@contextmanager
def transaction(db: Connection, begin: str) -> Iterator[Connection]:
    with Finally(partial(_roll_back, db)):
        execute(db, begin)
        yield db
        execute(db, "COMMIT")


def _roll_back(db: Connection) -> None:
    if db.in_transaction:
        execute(db, "ROLLBACK")


def _starts_log(db: Connection, journal: str) -> bool:
    """Whether a file that has contents is about to switch to a write-ahead log."""
    (mode,), (pages,) = execute(db, "PRAGMA journal_mode")[0], execute(db, "PRAGMA page_count")[0]
    return journal == "wal" and mode != "wal" and bool(pages)


class _Status(NamedTuple):
    """Changes whenever the file does."""

    identity: tuple[int, int]
    size: int
    modified: int
    changed: int


def _status(path: Path) -> _Status | None:
    try:
        found = path.stat()
    except OSError:
        return None
    return _Status((found.st_dev, found.st_ino), found.st_size, found.st_mtime_ns, found.st_ctime_ns)


@dataclass
class _Link:
    """A connection, and the file's status when it was last known to be the file that the connection has cached."""

    db: OwnConnection
    verified: _Status | None = None


class OwnFile:
    def __init__(self, path: Path, readonly: bool, timeout: float) -> None:
        self.path: Path | None = path
        self.file = path
        self.readonly = readonly
        self.journal = "wal"
        self._wal = Path(f"{path}-wal")
        self._timeout = timeout
        self._lock = WriterLock(path)
        self._readers: list[_Link] = []
        self._writer: _Link | None = None
        self._journal_in_use = ""
        self._log_limit = _LOG_BYTES
        self._closed = self._replaced = False
        self._opened = _status(path)
        # SQLite cannot read a WAL file without creating files beside it, unless it may take it for immutable.
        self._sealed = readonly and not os.access(path.parent, os.W_OK)
        self._check_usable()
        if log := stamps.foreign_log(path):
            raise UnusableFileError(
                f"{log} is left from another file that had this name, and would damage this one. Run `bm25db restore "
                f"DB COPY`, or stop every program that uses the index and delete {log.name} and any {path.name}-shm"
            )
        forks.in_child(self, OwnFile._forget_connections)

    @contextmanager
    def read(self) -> Iterator[Connection]:
        if self._sealed:
            with self.read_alone(_READER_PRAGMAS) as db:
                execute(db, "BEGIN")
                yield db
            return
        self._check_usable()
        readers = self._readers  # A forked child has another list, which this link must not join.
        try:
            link = readers.pop()
        except IndexError:
            link = _Link(self._connect_reader(_READER_PRAGMAS))
        try:
            with Finally(link.db.rollback):
                execute(link.db, "BEGIN")
                self._verify(link)
                yield link.db
        finally:
            readers.append(link)
            if self._closed or len(self._readers) > _IDLE_READERS:
                self._drop_readers(keep=0 if self._closed else _IDLE_READERS)

    @contextmanager
    def read_alone(self, pragmas: tuple[str, ...] = ()) -> Iterator[Connection]:
        """A new connection, outside any transaction."""
        self._check_usable()
        before = _status(self.file)
        if not self._sealed or self._wal.exists() or Path(f"{self.file}-journal").exists():
            with closing(self._connect_reader(pragmas)) as db:
                yield db
            return

        def has_changed() -> bool:
            return _status(self.file) != before

        # An immutable connection takes no locks, so the file's owner may write under it.
        try:
            with closing(connect(self.file, "mode=ro&immutable=1", 0, pragmas)) as db:
                db.set_progress_handler(has_changed, 1000)  # A scan of a torn file might never end.
                yield db
        except Exception:
            if not has_changed():
                raise
        if has_changed():
            raise BusyError(
                f"{self.file} changed while it was read; try again. A reader that may write its folder is not disturbed"
            )

    def _connect_reader(self, pragmas: tuple[str, ...]) -> OwnConnection:
        self._check_identity()
        if stamps.foreign_log(self.file):
            raise self._lost()
        return connect(self.file, "mode=ro" if self.readonly else "mode=rw", max(self._timeout, 5), pragmas)

    @contextmanager
    def write(self, join: bool = True, wait: bool = True) -> Iterator[Connection]:
        with self._writing(wait) as link:
            db, changes = link.db, link.db.total_changes
            with transaction(db, "BEGIN IMMEDIATE"):
                if self.journal != "wal":  # A journal must hold the header before any other page is overwritten.
                    stamps.stamp(db, after=db)
                yield db
                if self.journal == "wal" and db.total_changes != changes:
                    self._verify(link)
                    stamps.stamp(db, after=db)
            self._check_identity()
            self._bound_log(db, seconds=1 if wait else 0.05)

    @contextmanager
    def outside_transaction(self, wait: bool = True) -> Iterator[Connection]:
        with self._writing(wait) as link:
            yield link.db

    @contextmanager
    def _writing(self, wait: bool) -> Iterator[_Link]:
        self._check_usable()
        if self.readonly:
            raise StorageError(f"{self.path} is open read-only")
        with self._lock.held(self._timeout if wait else 0):
            self._check_usable()
            if self._writer is None:
                if self._opened and self._opened.size:
                    with self.read():  # Only a connection that was already open can notice that the file was replaced.
                        pass
                else:
                    self._create()
                self._writer = _Link(connect(self.file, "mode=rw", self._timeout, _WRITER_PRAGMAS))
                self._opened = self._opened or _status(self.file)
            link = self._writer
            self._verify(link)
            if self._journal_in_use != self.journal:
                self._drop_readers()  # They would keep the mode from changing.
                execute(link.db, f"PRAGMA page_size={PAGE_SIZE}")  # Has an effect only on a new file.
                if _starts_log(link.db, self.journal):  # A new stamp, so that the log fits no other copy of this file.
                    stamps.stamp(link.db, after=link.db)
                execute(link.db, f"PRAGMA journal_mode={self.journal}")
                self._journal_in_use = self.journal
            link.db.is_logged = self.journal == "wal"
            try:
                yield link
            finally:
                if self._closed:
                    link.db.close()

    def is_awaited(self) -> bool:
        """Whether another writer waits for its turn."""
        return self._lock.is_awaited()

    def _create(self) -> None:
        try:
            with suppress(FileExistsError):
                create_private(self.file)
        except OSError as error:
            raise StorageError(f"cannot create {self.file}: {reason(error)}") from error

    def empty_log(self, wait: bool = True) -> None:
        """Deleted text stays in the write-ahead log until that is truncated.

        A reader in another process can prevent it. Then SQLite removes the log when the last of them closes.
        """
        with self.outside_transaction(wait) as db:
            self._checkpoint(db, "TRUNCATE", min(self._timeout, 2))

    def _bound_log(self, db: Connection, seconds: float) -> None:
        """Restart a large log. SQLite does so only when no reader uses it, which overlapping searches prevent."""
        log = _status(self._wal)
        if log is None or log.size <= _LOG_BYTES:
            self._log_limit = _LOG_BYTES
        elif log.size > self._log_limit:
            self._log_limit = 2 * log.size  # So that one long read does not hold up every commit.
            with suppress(StorageError):  # The commit has happened.
                self._checkpoint(db, "RESTART", seconds)

    def _checkpoint(self, db: Connection, mode: str, seconds: float) -> None:
        """Try in short attempts: in one long wait, SQLite also waits for readers that began after it."""
        deadline = time.monotonic() + seconds
        with Finally(partial(execute, db, f"PRAGMA busy_timeout={int(self._timeout * 1000)}")):
            execute(db, "PRAGMA busy_timeout=10")
            while execute(db, f"PRAGMA wal_checkpoint({mode})")[0][0] and time.monotonic() < deadline:
                pass

    def _drop_readers(self, keep: int = 0) -> None:
        with suppress(IndexError):  # Another thread took the last one.
            while len(self._readers) > keep:
                self._readers.pop().db.close()

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        if self._writer is not None and not self._writer.db.in_transaction:  # If it is, its own thread closes it.
            self._readers.append(self._writer)
        self._writer = None
        links = []
        with suppress(IndexError):
            while True:
                links.append(self._readers.pop())
        for link in links:
            with suppress(StorageError), transaction(link.db, "BEGIN"):
                self._verify(link)
        if self._replaced and links:
            with suppress(StorageError, OSError):
                self._leave_replacement([link.db for link in links])
        for link in links:
            link.db.close()
        self._lock.remove()

    def _leave_replacement(self, connections: list[Connection]) -> None:
        """Close after the file was replaced, so that our write-ahead log is never applied to the new file."""
        now = _status(self.file)
        if now is None:
            return  # SQLite leaves the log of a file that has moved, which may yet come back.
        overwritten = self._opened is not None and now.identity == self._opened.identity
        if overwritten:
            close_without_checkpoint(self.file, *(db.close for db in connections))
        if not self.readonly:
            with self._lock.held(self._timeout):
                if stamps.foreign_log(self.file) == self._wal:
                    if not overwritten:  # The old file may live on under another name.
                        with suppress(StorageError):
                            execute(connections[0], "PRAGMA wal_checkpoint")
                    self._wal.unlink()
                    Path(f"{self.file}-shm").unlink(missing_ok=True)

    def _verify(self, link: _Link) -> None:
        """Check that the file was not replaced. A new size or time is no proof: checkpoints change those too."""
        now = self._check_identity()
        if now and now != link.verified and (now.size or link.verified):
            if stamps.foreign_log(self.file) or not stamps.has_commit(self.file, stamps.header(link.db)):
                raise self._lost()
            link.verified = now

    def _check_identity(self) -> _Status | None:
        now = _status(self.file)
        if self._opened and (now is None or now.identity != self._opened.identity):
            raise self._lost()
        return now

    def _lost(self) -> ReplacedError:
        self._replaced = True
        return ReplacedError(
            f"{self.file} was replaced, moved or deleted while it was open; close the index and open it again. "
            "`restore` puts a backup back safely"
        )

    def _check_usable(self) -> None:
        if self._closed:
            raise StorageError("the index is closed")
        if self._replaced:
            raise self._lost()
        if self.file in unfinished:
            self._close_unfinished()

    def _forget_connections(self) -> None:
        self._readers, self._writer = [], None

    def _close_unfinished(self) -> None:
        """Wait for the end of the write that the parent was in when it forked."""
        if not all(db.is_logged for db in unfinished.get(self.file, ())):
            raise StorageError(
                f"this process was forked in the middle of a write to {self.file}, and using it here could lose "
                "commits; fork between writes, or keep the index in its own file with journal='wal'"
            )
        with self._lock.held(self._timeout):
            for db in unfinished.get(self.file, ()):
                close_without_checkpoint(self.file, partial(sqlite3.Connection.close, db))
            unfinished.pop(self.file, None)
