"""The writer lock, across threads and processes, granted in order of arrival.

SQLite's own lock is not enough. It lets back-to-back transactions starve a waiting writer, and before
3.51.3 a checkpoint that overlaps another connection's write can corrupt the file.

`DB-lock` is the lock. A writer that must wait leaves a ticket in the folder `DB-queue`, and holds a lock on
the ticket so that others can tell it from that of a dead process. Tickets only decide whose turn it is:
losing one costs a place in the queue, never safety. So errors in the queue are ignored, such as the sharing
violation that Windows reports while another writer removes the folder.
"""

import os
import secrets
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from io import FileIO
from pathlib import Path

from bm25db.contexts import Finally, contextmanager
from bm25db.errors import BusyError, StorageError
from bm25db.store.sqlite.sql import reason

_POLL_SECONDS = 0.002

if sys.platform == "win32":
    import msvcrt

    def _set_lock(file: FileIO, locked: bool) -> None:
        msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK if locked else msvcrt.LK_UNLCK, 1)
else:
    import fcntl

    def _set_lock(file: FileIO, locked: bool) -> None:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB if locked else fcntl.LOCK_UN)


class _FileLock:
    """A lock on a file. The open file is kept before it is locked, so `release` works after Ctrl-C at any point.

    The `filelock` package can lose a locked descriptor to an interrupt.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file: FileIO | None = None

    def acquire(self) -> bool:
        self._file = self._file or FileIO(self.path, "a")
        try:
            _set_lock(self._file, True)
        except (BlockingIOError, PermissionError):
            return False
        return True

    def release(self) -> None:
        if self._file and not self._file.closed:
            with suppress(OSError):  # Windows objects if it was not locked.
                _set_lock(self._file, False)
            self._file.close()

    def discard(self) -> None:
        self.release()
        with suppress(OSError):
            self.path.unlink(missing_ok=True)
            self.path.parent.rmdir()


class WriterLock:
    def __init__(self, database: Path) -> None:
        self._path = Path(f"{database}-lock")
        self._queue = Path(f"{database}-queue")

    @contextmanager
    def held(self, timeout: float) -> Iterator[None]:
        lock = _FileLock(self._path)
        with Finally(lock.release):
            try:
                acquired = (not self._tickets() and lock.acquire()) or self._wait(lock, timeout)
            except OSError as error:
                raise StorageError(f"cannot lock {self._path} for writing: {reason(error)}") from error
            if not acquired:
                raise BusyError(f"another writer held the index for over {timeout:g} s; raise `timeout` to wait")
            yield

    def _wait(self, lock: _FileLock, timeout: float) -> bool:
        deadline = time.monotonic() + timeout
        name = f"{time.time_ns():020}-{secrets.token_hex(4)}"
        ticket, queued = _FileLock(self._queue / name), False
        with Finally(ticket.discard):
            while True:
                if not queued:
                    with suppress(OSError):
                        self._queue.mkdir(exist_ok=True)
                        queued = ticket.acquire()
                if not any(self._is_alive(other) for other in self._tickets() if other < name) and lock.acquire():
                    return True
                if time.monotonic() >= deadline:
                    return False
                time.sleep(_POLL_SECONDS)

    def _tickets(self) -> list[str]:
        try:
            return os.listdir(self._queue)  # noqa: PTH208
        except OSError:
            return []

    def _is_alive(self, name: str) -> bool:
        ticket = _FileLock(self._queue / name)
        with Finally(ticket.release), suppress(OSError):
            if not ticket.acquire():
                return True
        ticket.discard()
        return False
