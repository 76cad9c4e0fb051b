"""Getting ready for `os.fork`, whose child has all of the parent's objects but only one of its threads."""

import concurrent.futures.thread  # noqa: F401
import logging  # noqa: F401  # Imported first, these two take their locks for a fork after we have stopped waiting.
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cached_property
from typing import Any, TypeVar
from weakref import WeakKeyDictionary, WeakSet

T = TypeVar("T")
_CALL_SECONDS = 5

_listing = threading.RLock()
_locks: "WeakSet[threading.RLock]" = WeakSet()
_door = threading.RLock()  # A fork holds it, so that no new call begins.
_callers: list[int] = []  # The threads that are in a call.
_repairs: WeakKeyDictionary[Any, Callable[[Any], object]] = WeakKeyDictionary()


def lock() -> "threading.RLock":
    """A lock that a fork waits for, so that no child finds it taken or its work half done."""
    with _listing:
        _locks.add(new := threading.RLock())
    return new


@contextmanager
def call() -> Iterator[None]:
    """Work that a fork waits for, but only a while: it may itself be waiting for the fork."""
    thread = threading.get_ident()
    with nullcontext() if thread in _callers else _door:
        _callers.append(thread)
    try:
        yield
    finally:
        _callers.remove(thread)


def in_child(owner: T, repair: Callable[[T], object]) -> None:
    """For as long as `owner` lives, every child starts with `repair(owner)`."""
    _repairs[owner] = repair


class _ThisThread(threading.local):
    def __init__(self) -> None:
        self.in_sqlite = lock()  # SQLite has locks of its own, which a child could never get.
        self.held = ExitStack()


this_thread = _ThisThread()


def _stop_other_threads() -> None:
    held, deadline = this_thread.held, time.monotonic() + _CALL_SECONDS
    held.enter_context(_door)
    while set(_callers) - {threading.get_ident()} and time.monotonic() < deadline:
        time.sleep(0.001)
    first = _listing
    while True:  # A thread that holds one lock may need another, so only the first is waited for without limit.
        with ExitStack() as attempt:
            attempt.enter_context(first)
            for first in _every_lock():
                if not first.acquire(timeout=0.05):
                    break
                attempt.callback(first.release)
            else:
                held.push(attempt.pop_all())
                return


def _every_lock() -> "Iterator[threading.RLock]":
    yield _listing
    yield from list(_locks)  # Now that no more can be added.


def _repair_child() -> None:
    this_thread.held.close()
    _callers[:] = [thread for thread in _callers if thread == threading.get_ident()]
    if sys.version_info < (3, 12):  # There each `cached_property` has a lock, which another thread may have held.
        modules = [module for name, module in list(sys.modules.items()) if name.startswith("bm25db.")]
        for cls in {value for module in modules for value in vars(module).values() if isinstance(value, type)}:
            for member in vars(cls).values():
                if isinstance(member, cached_property):
                    vars(member)["lock"] = threading.RLock()
    for owner, repair in list(_repairs.items()):
        repair(owner)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_stop_other_threads, after_in_parent=lambda: this_thread.held.close(), after_in_child=_repair_child
    )
