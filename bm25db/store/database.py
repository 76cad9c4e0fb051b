"""Connections and transactions for an index in a file of its own."""

import os
import sqlite3
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import ClassVar, Protocol

from bm25db.errors import StorageError
from bm25db.store.lock import WriterLock
from bm25db.store.schema import APPLICATION_ID
from bm25db.store.sql import Connection, execute, explained

# Builds of SQLite differ in their defaults, so everything that we rely on is set.
_READER_PRAGMAS = ("query_only=ON", "mmap_size=0", "cache_size=-2000", "temp_store=MEMORY")
_WRITER_PRAGMAS = (
    "mmap_size=0",
    "cache_size=-8000",
    "synchronous=FULL",
    "fullfsync=ON",
    "checkpoint_fullfsync=ON",
    "secure_delete=ON",
    "foreign_keys=OFF",
    "journal_size_limit=8388608",
)
PAGE_SIZE = 4096
_IDLE_READERS = 4


class Database(Protocol):
    """Where an index lives: its own file, or an application's database."""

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
    try:
        execute(db, begin)
        yield db
        execute(db, "COMMIT")
    finally:
        if db.in_transaction:
            execute(db, "ROLLBACK")


def connect(path: Path, mode: str, timeout: float, pragmas: tuple[str, ...] = ()) -> Connection:
    try:
        db = sqlite3.connect(
            f"{path.as_uri()}?{mode}", timeout, uri=True, isolation_level=None, check_same_thread=False
        )
    except sqlite3.Error as error:
        raise StorageError(f"cannot open {path}: {explained(error)}") from error
    try:
        for pragma in pragmas:
            execute(db, f"PRAGMA {pragma}")
    except BaseException:
        db.close()
        raise
    return db


class OwnFile:
    _open: ClassVar["weakref.WeakSet[OwnFile]"] = weakref.WeakSet()

    def __init__(self, path: Path, readonly: bool, timeout: float) -> None:
        self.path: Path | None = path
        self.readonly = readonly
        self.journal = "wal"
        self._file = path
        self._timeout = timeout
        self._lock = WriterLock(path)
        self._readers: list[Connection] = []
        self._writer: Connection | None = None
        self._journal_in_use = ""
        self._closed = False
        self._process = os.getpid()
        # SQLite cannot read a WAL file without creating files beside it, unless it may take it for immutable.
        self._sealed = readonly and not os.access(path.parent, os.W_OK)
        for other in list(self._open):
            if other.path == path:
                other._check_process()
        self._open.add(self)

    @contextmanager
    def read(self) -> Iterator[Connection]:
        self._check_usable()
        try:
            db = self._readers.pop()
        except IndexError:
            db = self.connect_reader(_READER_PRAGMAS)
        try:
            execute(db, "BEGIN")
            yield db
        finally:
            db.rollback()
            # An immutable connection would not notice that the file's owner has written since.
            if self._closed or self._sealed or len(self._readers) >= _IDLE_READERS:
                db.close()
            else:
                self._readers.append(db)

    def connect_reader(self, pragmas: tuple[str, ...]) -> Connection:
        mode = "mode=ro" if self.readonly else "mode=rw"
        if self._sealed and not any(Path(f"{self._file}-{log}").exists() for log in ("wal", "journal")):
            mode = "immutable=1"
        return connect(self._file, mode, max(self._timeout, 5), pragmas)

    @contextmanager
    def write(self, join: bool = True, wait: bool = True) -> Iterator[Connection]:
        with self.outside_transaction(wait) as db, transaction(db, "BEGIN IMMEDIATE"):
            yield db

    @contextmanager
    def outside_transaction(self, wait: bool = True) -> Iterator[Connection]:
        self._check_usable()
        if self.readonly:
            raise StorageError(f"{self.path} is open read-only")
        with self._lock.held(self._timeout if wait else 0):
            self._check_usable()
            if self._writer is None:
                self._writer = connect(self._file, "mode=rwc", self._timeout, _WRITER_PRAGMAS)
            db = self._writer
            db.rollback()  # An interrupt can strike between the last transaction's end and its rollback.
            if self._journal_in_use != self.journal:
                execute(db, f"PRAGMA page_size={PAGE_SIZE}")  # Has an effect only on a new file.
                execute(db, f"PRAGMA journal_mode={self.journal}")
                self._journal_in_use = self.journal
            try:
                yield db
            finally:
                if self._closed:
                    db.close()

    def claim(self, db: Connection) -> None:
        execute(db, f"PRAGMA application_id={APPLICATION_ID}")

    def empty_log(self) -> None:
        """Deleted text stays in the write-ahead log until that is truncated.

        A reader in another process can prevent it. Then SQLite removes the log when the last of them closes.
        """
        with self.outside_transaction() as db:
            execute(db, f"PRAGMA busy_timeout={int(min(self._timeout, 2) * 1000)}")
            execute(db, "PRAGMA wal_checkpoint(TRUNCATE)")
            execute(db, f"PRAGMA busy_timeout={int(self._timeout * 1000)}")

    def drop_readers(self) -> None:
        while self._readers:
            self._readers.pop().close()

    def close(self) -> None:
        if self._process == os.getpid():
            self._closed = True
            self.drop_readers()
            if self._writer is not None and not self._writer.in_transaction:
                self._writer.close()
            self._writer = None
            self._open.discard(self)

    def _check_usable(self) -> None:
        if self._closed:
            raise StorageError("the index is closed")
        self._check_process()

    def _check_process(self) -> None:
        if self._process != os.getpid():
            raise StorageError(
                f"{self.path} was open when this process forked, and using it here could lose commits; "
                "close it before forking, or start workers with the 'spawn' method"
            )
