"""Working with an application that reaches its database through aiosqlite.

That driver wraps an ordinary connection, and has a thread that runs the calls on it one after another. Work that is
queued there sees the session's transaction, cannot overlap its statements even if the task is cancelled, and leaves the
event loop free.
"""

import asyncio
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import sqlalchemy
from sqlalchemy.util import await_only

from bm25db.errors import OptionError
from bm25db.store.sqlite.sql import Connection

T = TypeVar("T")


class Lent(NamedTuple):
    """The ordinary connection inside aiosqlite's. It may be used only on that one's thread."""

    db: Connection


def on_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def ordinary_twin(engine: sqlalchemy.Engine) -> sqlalchemy.Engine:
    """An engine for the same file, for calls that are not made through a session."""
    return sqlalchemy.create_engine(engine.url.set(drivername="sqlite+pysqlite"))


def run_on_its_thread(connection: sqlalchemy.Connection, work: Callable[[Lent], T]) -> T:
    """Waits as SQLAlchemy's own statements do, by letting the loop run."""
    if connection.engine.driver != "aiosqlite":
        raise OptionError(f"with asyncio, `using` needs sqlite+aiosqlite, not {connection.engine.url.drivername}")
    driver: Any = connection.connection.driver_connection
    result: T = await_only(driver._execute(work, Lent(driver._conn)))
    return result
