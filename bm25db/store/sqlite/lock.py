"""The writer lock, across threads and processes, granted in order of arrival.

SQLite's own lock is not enough. It lets back-to-back transactions starve a waiting writer, and before
3.51.3 a checkpoint that overlaps another connection's write can corrupt the file.

`DB-lock` is the lock. A writer that must wait leaves a ticket in the folder `DB-queue`, and holds a lock on
the ticket so that others can tell it from that of a dead process. Tickets only decide whose turn it is:
losing one costs a place in the queue, never safety. So errors in the queue are ignored, such as the sharing
violation that Windows reports while another writer removes the folder.

Like SQLite's own side files, these are made with the database's permissions and are gone once it is closed, so they
follow a change of those.
"""

import os
import secrets
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from io import FileIO
from pathlib import Path

from bm25db import forks
from bm25db.contexts import Finally, contextmanager
from bm25db.errors import BusyError, StorageError
from bm25db.store.sqlite.files import copy_access, create_side_folder
from bm25db.store.sqlite.sql import reason

_POLL_SECONDS = 0.002
_SHARING_SECONDS = 0.1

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

    def __init__(self, path: Path, database: Path) -> None:
        self.path, self._database = path, database
        self._file: FileIO | None = None
        forks.in_child(self, _FileLock._leave_to_parent)

    def _leave_to_parent(self) -> None:
        if self._file:
            self._file.close()  # Unlocking it would unlock the parent's too.

    def acquire(self) -> bool:
        while True:
            if self._file is None or self._file.closed:
                self._open()
            assert self._file
            try:
                _set_lock(self._file, True)
            except (BlockingIOError, PermissionError):
                return False
            with suppress(FileNotFoundError):
                if sys.platform == "win32" or os.path.samestat(os.fstat(self._file.fileno()), self.path.stat()):
                    return True
            self.release()  # Its last holder has removed it, which Windows allows for no open file.

    def _open(self) -> None:
        while True:
            with suppress(FileNotFoundError):
                self._file = FileIO(self.path, "r+")
                return
            with suppress(FileExistsError):
                self._file = FileIO(self.path, "x", opener=partial(os.open, mode=0o600))
                copy_access(self._database, self._file.fileno())
                return
            if self.path.is_symlink():
                raise OSError("it is a link that leads nowhere")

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
        self._database = database
        self._path = Path(f"{database}-lock")
        self._queue = Path(f"{database}-queue")
        self._used = False

    @contextmanager
    def held(self, timeout: float) -> Iterator[None]:
        self._used = True
        lock = _FileLock(self._path, self._database)
        with Finally(lock.release):
            try:
                acquired = self._take(lock, timeout)
            except OSError as error:
                raise StorageError(f"cannot lock {self._path} for writing: {reason(error)}") from error
            if not acquired:
                raise BusyError(f"another writer held the index for over {timeout:g} s; raise `timeout` to wait")
            yield

    def is_awaited(self) -> bool:
        return any(map(self._is_alive, self._tickets()))

    def remove(self) -> None:
        """Remove the lock's file, unless another writer has it or waits for it."""
        if self._used and not self._tickets():
            lock = _FileLock(self._path, self._database)
            with Finally(lock.release), suppress(OSError):
                if lock.acquire():
                    if sys.platform == "win32":
                        lock.release()
                    self._path.unlink()

    def _take(self, lock: _FileLock, timeout: float) -> bool:
        try:
            return (not self._tickets() and lock.acquire()) or self._wait(lock, timeout)
        except PermissionError:  # Another user has just made the file and not yet shared it, or Windows is removing it.
            time.sleep(_SHARING_SECONDS)
            return self._wait(lock, timeout)

    def _wait(self, lock: _FileLock, timeout: float) -> bool:
        deadline = time.monotonic() + timeout
        name = f"{time.time_ns():020}-{secrets.token_hex(4)}"
        ticket, queued = _FileLock(self._queue / name, self._database), False
        with Finally(ticket.discard):
            while True:
                if not queued:
                    with suppress(OSError):
                        create_side_folder(self._queue, self._database)
                    with suppress(OSError):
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
        ticket = _FileLock(self._queue / name, self._database)
        with Finally(ticket.release), suppress(OSError):
            if not ticket.acquire():
                return True
        ticket.discard()
        return False
