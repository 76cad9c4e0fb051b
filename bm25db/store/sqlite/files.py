"""Making and removing files. A new one is its owner's alone, and a side file is shared as its index is.

Windows has no such modes: there a file takes the permissions of its folder.
"""

import os
import stat
import sys
from contextlib import suppress
from pathlib import Path


def create_private(path: Path) -> None:
    """An empty file, which SQLite takes for a new database. Its logs get the same mode from SQLite."""
    path.touch(0o600, exist_ok=False)


def copy_access(model: Path, descriptor: int) -> None:
    """Give an open file or folder the owner, group and mode of `model`, if that exists, as far as we may."""
    if sys.platform != "win32":
        with suppress(OSError):  # If the group cannot be set, the mode stays too: it would admit another group.
            wanted, own = model.stat(), os.fstat(descriptor)
            mode = wanted.st_mode & 0o666
            os.fchown(descriptor, wanted.st_uid if os.geteuid() == 0 else -1, wanted.st_gid)
            os.fchmod(descriptor, mode | (mode & 0o444) >> 2 if stat.S_ISDIR(own.st_mode) else mode)


def create_side_folder(folder: Path, database: Path) -> None:
    folder.mkdir(0o700)
    if sys.platform != "win32":
        descriptor = os.open(folder, os.O_RDONLY | os.O_NOFOLLOW)
        try:
            copy_access(database, descriptor)
        finally:
            os.close(descriptor)


def move_into_place(finished: Path, path: Path, replaces: Path) -> None:
    """Durably, and shared as the file that it `replaces` is. Nobody may have `finished` open."""
    with finished.open("r+b") as file:
        copy_access(replaces, file.fileno())
        os.fsync(file.fileno())
    finished.replace(path)
    if sys.platform != "win32":
        descriptor = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def remove_scratch_folder(folder: Path) -> None:
    """Not by `shutil.rmtree`, which can close a descriptor twice and so turn Ctrl-C into an OSError."""
    with suppress(OSError):
        for file in folder.iterdir():
            file.unlink()
        folder.rmdir()
