"""The application's own tables, and the queue in which triggers note their changed rows."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import bindparam, select

from bm25db.store.sqlite.guest import decoding
from bm25db.store.sqlite.schema import PREFIX, queue
from bm25db.store.sqlite.sql import Connection, Insert, Statement, execute, quote
from bm25db.store.tables import triggers
from bm25db.store.tables.state import Followed

_BATCH = 500

_PEEK = Statement(lambda: select(queue.c.id).limit(1))
_OLDEST = Statement(lambda: select(queue).order_by(queue.c.id).limit(_BATCH))
_DONE = Statement(lambda: queue.delete().where(queue.c.id <= bindparam("last")))
_ENQUEUE = Insert(queue)


class Declared(NamedTuple):
    """A column as its table declares it."""

    type: str  # In lower case.
    is_primary: bool


class Queued(NamedTuple):
    id: int
    table: str
    key: Any


class Application:
    def __init__(self, db: Connection) -> None:
        self._db = db

    def columns(self, table: str) -> dict[str, Declared]:
        """Nothing, if the application has no such table."""
        rows = [] if table.startswith(PREFIX) else execute(self._db, f"PRAGMA table_xinfo({quote(table)})")
        return {name: Declared(kind.lower(), bool(primary)) for _, name, kind, _, _, primary, _ in rows}

    def unique_indexes(self, table: str) -> list[triggers.Unique]:
        return triggers.unique_indexes(self._db, table)

    def lacks_triggers(self, table: str, followed: Followed) -> bool:
        return triggers.missing(self._db, table, followed)

    def install_triggers(self, table: str, followed: Followed) -> None:
        triggers.install(self._db, table, followed)

    def drop_triggers(self, table: str) -> None:
        triggers.drop(self._db, table)

    def has_queued(self) -> bool:
        return bool(_PEEK(self._db))

    def oldest_queued(self) -> list[Queued]:
        with decoding(self._db, _leniently):
            return list(map(Queued._make, _OLDEST(self._db)))

    def enqueue(self, table: str, keys: Sequence[Any]) -> None:
        _ENQUEUE(self._db, ((None, table, key) for key in keys))

    def dequeue(self, last: int) -> None:
        _DONE(self._db, last=last)

    def keys(self, table: str, followed: Followed) -> list[Any]:
        with decoding(self._db, _leniently):
            return [key for (key,) in execute(self._db, f"SELECT +{quote(followed.key)} FROM {quote(table)}")]

    def queued_rows(self, table: str, followed: Followed, last: int) -> list[Any]:
        """The key and followed columns of the rows that are in the queue up to `last`."""
        key, *columns = (f"{quote(table)}.{quote(column)}" for column in (followed.key, *followed.columns))
        queued = f"SELECT +key FROM {queue.name} WHERE source = ? AND id <= ?"
        # A plus sign keeps the application's converters away.
        query = f"SELECT +{', +'.join([key, *columns])} FROM {quote(table)} WHERE {key} IN ({queued})"
        with decoding(self._db, _leniently):
            return execute(self._db, query, [table, last])


def _leniently(data: bytes) -> str:
    """Bad bytes in one cell must not stop every search."""
    return data.decode(errors="replace")
