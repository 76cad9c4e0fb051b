"""Every use of a private name of SQLAlchemy or aiosqlite. None has a public way, and each has a test."""

from collections.abc import Callable
from typing import Any, TypeVar

from sqlalchemy.util import await_only

from bm25db.store.sqlite.sql import Connection

T = TypeVar("T")


def is_flushing(session: Any) -> bool:
    return bool(getattr(session, "_flushing", False))  # A `scoped_session` hands on only public names.


def is_unused(pool: Any) -> bool:
    """For a forked child, where asking a `QueuePool` that another thread had locked would never return."""
    if not pool._pool.mutex.acquire(blocking=False):
        return False
    pool._pool.mutex.release()
    return not pool.checkedout()


def all_mappers() -> list[Any]:
    """Those of every mapped class that the program has imported."""
    from sqlalchemy.orm.mapper import _all_registries  # Programs without the ORM need not wait for its import.

    return [mapper for registry in _all_registries() for mapper in registry.mappers]


def run_in_aiosqlite(driver: Any, work: Callable[[Connection], T]) -> T:
    """Call `work` with the ordinary connection that aiosqlite's wraps, on its thread. The event loop runs meanwhile."""
    result: T = await_only(driver._execute(work, driver._conn))
    return result
