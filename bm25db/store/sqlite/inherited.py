"""The connections that a forked child inherits.

SQLite notes once per process which locks it holds on a file. A child has the note but not the locks, so even a new
connection there can lose commits. The note goes with the last inherited connection, so the child closes them all.

Closing one that is writing rolls back, in files that the parent shares. With a write-ahead log that only clears what
lies past the latest commit, which is harmless under the writer lock. With a rollback journal it is never harmless.
"""

import os
import sqlite3
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any, NoReturn
from urllib.parse import quote_from_bytes

from bm25db import forks
from bm25db.errors import StorageError

unfinished: dict[Path, list["OwnConnection"]] = {}  # By file, those that were writing at the fork.


class OwnConnection(sqlite3.Connection):
    """A connection that we opened. No fork happens in the middle of its work."""

    path: Path
    may_write = is_open = True
    is_logged = False  # Whether it writes to a write-ahead log, and only under the writer lock.

    def rollback(self) -> None:
        with forks.this_thread.in_sqlite:
            super().rollback()

    def close(self) -> None:
        with forks.this_thread.in_sqlite:
            self.is_open = False
            super().close()

    def leave_to_parent(self) -> None:
        if not self.is_open:
            return
        if self.may_write and self.in_transaction:
            unfinished.setdefault(self.path, []).append(self)
            keep_forever(self)
        else:
            close_without_checkpoint(self.path, self.close)
        self.__class__ = ParentsConnection


class ParentsConnection(OwnConnection):
    """What the child has instead, if it returns to the call that forked."""

    in_transaction, is_parents = False, True

    def execute(self, *_: Any) -> NoReturn:
        raise StorageError("this transaction or search began before the fork, so only the parent can go on with it")

    def cursor(self, *_: Any, **__: Any) -> NoReturn:
        self.execute()

    def rollback(self) -> None: ...

    def close(self) -> None: ...

    def leave_to_parent(self) -> None: ...


def uri_of(path: Path, mode: str) -> str:
    # With its separators escaped too, no part of a Windows network path is taken for the URI's host.
    return f"file:{quote_from_bytes(os.fsencode(path), safe='')}?{mode}"


def keep_forever(thing: object) -> None:
    """Not even the interpreter's exit frees it, which would roll back."""
    import ctypes

    ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))


def close_without_checkpoint(path: Path, *closers: Callable[[], object]) -> None:
    """Only the last connection to close checkpoints, and a read-only one cannot."""
    with forks.this_thread.in_sqlite, ExitStack() as stack:
        with suppress(sqlite3.Error):
            last = stack.enter_context(closing(sqlite3.connect(uri_of(path, "mode=ro"), timeout=0, uri=True)))
            last.execute("PRAGMA user_version").fetchall()
        for close in closers:
            close()
