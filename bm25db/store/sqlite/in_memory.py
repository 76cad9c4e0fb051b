"""A throwaway index that never touches the disk.

SQLite's ":memory:" belongs to one connection, so threads take turns on it, in order of arrival. Its `memdb` would
keep readers out during a write just the same, and holds only 1 GB.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bm25db import forks
from bm25db.contexts import Finally, contextmanager
from bm25db.errors import BusyError, StorageError
from bm25db.store.sqlite.database import PAGE_SIZE, transaction
from bm25db.store.sqlite.schema import APPLICATION_ID
from bm25db.store.sqlite.sql import Connection, connect, copy_pages

_PRAGMAS = ("temp_store=MEMORY", "secure_delete=ON", f"page_size={PAGE_SIZE}", f"application_id={APPLICATION_ID}")
_POLL_SECONDS = 0.0002
_LEAST_READER_SECONDS = 5


@dataclass(eq=False)
class _Turn:
    thread: int
    db: Connection | None = None


class InMemory:
    path: Path | None = None

    def __init__(self, readonly: bool, timeout: float) -> None:
        self.readonly, self._timeout = readonly, timeout
        self._db = _connect()
        self._turns: list[_Turn] = []  # Unlike a lock, a list can be put right after Ctrl-C at any point.
        self._closed = False
        forks.in_child(self, InMemory._return_to_last_commit)

    def _return_to_last_commit(self) -> None:
        self._turns.clear()
        if not self._closed:
            self._db.rollback()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        with self._turn(max(self._timeout, _LEAST_READER_SECONDS)) as turn:
            turn.db = self._db
            yield turn.db

    @contextmanager
    def write(self, join: bool = True, wait: bool = True) -> Iterator[Connection]:
        with self.outside_transaction(wait) as db, transaction(db, "BEGIN"):
            yield db

    @contextmanager
    def outside_transaction(self, wait: bool = True) -> Iterator[Connection]:
        with self._turn(self._timeout if wait else 0) as turn:
            if self._is_in_use(self._db):  # A callback writes in the middle of a read, which keeps its commit.
                copy_pages(self._db, copy := _connect())
                self._db = copy
            turn.db = self._db
            yield turn.db

    def close(self) -> None:
        self._closed = True
        if not self._turns:
            self._db.close()

    @contextmanager
    def _turn(self, timeout: float) -> Iterator[_Turn]:
        turn, deadline = _Turn(threading.get_ident()), time.monotonic() + timeout
        with Finally(partial(self._end, turn)):
            self._turns.append(turn)
            while self._turns[0].thread != turn.thread:
                if time.monotonic() >= deadline:
                    raise BusyError(f"another thread held the index for over {timeout:g} s; raise `timeout` to wait")
                time.sleep(_POLL_SECONDS)
            if self._closed:
                raise StorageError("the index is closed")
            yield turn

    def _end(self, turn: _Turn) -> None:
        with suppress(ValueError):
            self._turns.remove(turn)
        if turn.db and (self._closed or turn.db is not self._db) and not self._is_in_use(turn.db):
            turn.db.close()

    def _is_in_use(self, db: Connection) -> bool:
        return any(turn.db is db for turn in self._turns.copy())


def _connect() -> Connection:
    return connect(Path(":memory:"), "mode=memory", 0, _PRAGMAS)
