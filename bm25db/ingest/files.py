"""Reading files that are in use: by a program that writes them, or as this process's own SQLite databases.

On POSIX, closing any descriptor of a file drops every lock that the process holds on it, and SQLite then loses commits.
Opening and reading do no harm, so a descriptor that may be a database's is kept for as long as closing it is unsafe.
"""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from glob import iglob
from pathlib import Path
from stat import S_ISREG, S_IWUSR
from typing import BinaryIO, NamedTuple, TypeAlias

from bm25db import forks

SQLITE_HEADER = b"SQLite format 3\0"
MAX_IDLE_DATABASES = 32

Identity: TypeAlias = tuple[int, int]


class _Kept(NamedTuple):
    identity: Identity | None
    is_database: bool


_kept: dict[int, _Kept] = {}  # By descriptor, oldest first.
_lock = forks.lock()  # Re-entrant: the garbage collector may close an abandoned reader while this thread holds it.


def identity(status: os.stat_result) -> Identity | None:
    """A file's device and inode. Windows and some network drives report zero, which identifies nothing."""
    return (status.st_ino, status.st_dev) if status.st_ino else None


@contextmanager
def reading(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Use this in place of `open(path, "rb")`."""
    if os.name == "nt":  # On Windows a lock belongs to one handle, so closing another does no harm.
        with Path(path).open("rb") as file:
            yield file
        return
    descriptor = _open(path)
    try:
        with open(descriptor, "rb", closefd=False) as file:
            yield file
    finally:
        _release(descriptor)


def _open(path: str | os.PathLike[str]) -> int:
    """A kept descriptor is used again, so that syncing a busy database's folder does not pile them up."""
    if _kept and (wanted := identity(Path(path).stat())):
        with _lock:
            for descriptor, kept in list(_kept.items()):
                if kept.identity == wanted and _kept.pop(descriptor, None) is not None:
                    os.lseek(descriptor, 0, os.SEEK_SET)
                    return descriptor
    return os.open(path, os.O_RDONLY)


def _release(descriptor: int) -> None:
    try:
        head = os.pread(descriptor, 4096, 0)
    except OSError:  # A pipe or a folder.
        os.close(descriptor)
        return
    # A database, encrypted or not, and its -shm file have a NUL near the start, unless they are just being made.
    if (len(head) > 3 and b"\0" not in head) or not S_ISREG((status := os.fstat(descriptor)).st_mode):
        os.close(descriptor)
        return
    with _lock:
        _kept[descriptor] = _Kept(identity(status), head.startswith(SQLITE_HEADER))
        _close_unused()


def _close_unused() -> None:
    """Close the kept descriptors of files that nothing else in the process has open.

    Those of the newest databases stay, since another thread may open one between the check and the `close`.
    """
    in_use = _open_elsewhere()
    idle = [(descriptor, kept) for descriptor, kept in list(_kept.items()) if kept.identity not in in_use]
    databases = [descriptor for descriptor, kept in idle if kept.is_database and _has_a_name(descriptor)]
    for descriptor, _ in idle:
        if descriptor not in databases[-MAX_IDLE_DATABASES:] and _kept.pop(descriptor, None) is not None:
            os.close(descriptor)


def _has_a_name(descriptor: int) -> bool:
    try:
        return os.fstat(descriptor).st_nlink > 0
    except OSError:
        return False


def _open_elsewhere() -> set[Identity]:
    """The files that the rest of the process has open."""
    found = set()
    with suppress(OSError):
        for descriptor in map(int, os.listdir("/dev/fd")):  # noqa: PTH208 (a Path costs more than the `fstat`)
            with suppress(OSError):  # Closed by now.
                if descriptor not in _kept and (file := identity(os.fstat(descriptor))):
                    found.add(file)
    return found


def outwait_tick(status: os.stat_result) -> None:
    """Wait until another edit would give the file a new time. File times move in steps, of 2 seconds on FAT."""
    tick = 0.02 if status.st_ctime_ns % 10**7 or status.st_mtime_ns % 10**9 else 2.0
    for stamp in (status.st_mtime, status.st_ctime):
        if -tick < (age := time.time() - stamp) < tick:
            time.sleep(tick - age)


def was_written(before: os.stat_result, after: os.stat_result) -> bool:
    """Whether an open file was changed in place. Replacing it by a rename changes only its change time and links."""
    if (before.st_size, before.st_mtime_ns) != (after.st_size, after.st_mtime_ns):
        return True
    return before.st_ctime_ns != after.st_ctime_ns and before.st_nlink == after.st_nlink


# Whether a program has a file open for writing, as far as the system tells.
if sys.platform == "win32":
    import _winapi

    _SHARE_READ_AND_DELETE, _SHARING_VIOLATION = 5, 32

    def has_writer(path: Path) -> bool:
        try:
            mode = (_winapi.GENERIC_READ, _SHARE_READ_AND_DELETE, _winapi.NULL, _winapi.OPEN_EXISTING, 0, _winapi.NULL)
            _winapi.CloseHandle(_winapi.CreateFile(str(path), *mode))
        except OSError as error:
            return error.winerror == _SHARING_VIOLATION
        return False

elif sys.platform == "darwin":

    def has_writer(path: Path) -> bool:
        modes = subprocess.run(["/usr/sbin/lsof", "-Fa", "--", path], capture_output=True, check=False).stdout.split()
        return b"aw" in modes or b"au" in modes

else:

    def has_writer(path: Path) -> bool:
        for descriptor in iglob("/proc/[0-9]*/fd/*"):  # noqa: PTH207 (Path.glob raises if a process ends meanwhile)
            with suppress(OSError):
                if Path(descriptor).readlink() == path and os.lstat(descriptor).st_mode & S_IWUSR:
                    return True
        return False
