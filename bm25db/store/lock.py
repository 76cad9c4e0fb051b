"""The writer lock, across threads and processes, granted in order of arrival.

SQLite's own lock is not enough. It lets back-to-back transactions starve a waiting writer, and before
3.51.3 a checkpoint that overlaps another connection's write can corrupt the file.

`DB-lock` is the lock. A writer that must wait leaves a ticket in the folder `DB-queue`, and holds a lock on
the ticket so that others can tell it from that of a dead process. Tickets only decide whose turn it is:
losing one costs a place in the queue, never safety.
"""

import os
import secrets
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from bm25db.errors import BusyError, StorageError

if TYPE_CHECKING:
    from filelock import BaseFileLock

_POLL_SECONDS = 0.002


class WriterLock:
    def __init__(self, database: Path) -> None:
        self._path = Path(f"{database}-lock")
        self._queue = Path(f"{database}-queue")

    @contextmanager
    def held(self, timeout: float) -> Iterator[None]:
        lock = _file_lock(self._path)
        try:
            try:
                if self._tickets() or not _try(lock):
                    self._wait(lock, timeout)
            except OSError as error:
                if isinstance(error, BusyError):
                    raise
                raise StorageError(f"cannot lock the index for writing: {error}") from error
            yield
        finally:
            lock.release()

    def _wait(self, lock: "BaseFileLock", timeout: float) -> None:
        deadline = time.monotonic() + timeout
        name = f"{time.time_ns():020}-{secrets.token_hex(4)}"
        ticket = _file_lock(self._queue / name)
        with ExitStack() as cleanup:
            cleanup.callback(self._discard, ticket)
            while True:
                with suppress(OSError):  # The last one out may be removing the folder just now.
                    if not ticket.is_locked:
                        _try(ticket)
                if not any(self._is_alive(other) for other in self._tickets() if other < name) and _try(lock):
                    return
                if time.monotonic() >= deadline:
                    raise BusyError(f"another writer held the index for over {timeout:g} s; raise `timeout` to wait")
                time.sleep(_POLL_SECONDS)

    def _tickets(self) -> list[str]:
        try:
            return os.listdir(self._queue)  # noqa: PTH208
        except FileNotFoundError:
            return []

    def _is_alive(self, name: str) -> bool:
        ticket = _file_lock(self._queue / name)
        with suppress(OSError):
            if not _try(ticket):
                return True
        self._discard(ticket)
        return False

    def _discard(self, ticket: "BaseFileLock") -> None:
        ticket.release()
        with suppress(OSError):
            Path(ticket.lock_file).unlink(missing_ok=True)
            self._queue.rmdir()


def _file_lock(path: Path) -> "BaseFileLock":
    from filelock import FileLock  # Slow to import, and a search needs none.

    return FileLock(path)


def _try(lock: "BaseFileLock") -> bool:
    try:
        lock.acquire(blocking=False)
    except TimeoutError:
        return False
    return True
