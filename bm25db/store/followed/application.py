"""The application's own tables, and the queue in which triggers note their changed rows."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from sqlalchemy import bindparam, select

from bm25db.store.followed import declarations, triggers
from bm25db.store.sqlite.guest import decoding
from bm25db.store.sqlite.schema import joins, queue
from bm25db.store.sqlite.sql import Connection, Insert, Statement, execute, quote
from bm25db.store.tables.state import Followed, Related

Row: TypeAlias = dict[str, Any]  # The cells by their column.
Route: TypeAlias = Sequence[Related]

_BATCH = 500
_QUEUED = f"SELECT +key FROM {queue.name} WHERE source = ?1 AND id <= ?2"

_PEEK = Statement(lambda: select(queue.c.id).limit(1))
_OLDEST = Statement(lambda: select(queue).order_by(queue.c.id).limit(_BATCH))
_DONE = Statement(lambda: queue.delete().where(queue.c.id <= bindparam("last")))
_ENQUEUE = Insert(queue)


class Queued(NamedTuple):
    id: int
    table: str
    key: Any


class Application:
    def __init__(self, db: Connection) -> None:
        self._db = db

    def columns(self, table: str) -> dict[str, declarations.Declared]:
        """Nothing, if the application has no such table."""
        return declarations.columns(self._db, table)

    def primary_key(self, table: str) -> list[str]:
        return declarations.primary_key(self._db, table)

    def checked_as_json(self, table: str) -> list[str]:
        return declarations.checked_as_json(self._db, table)

    def foreign_keys(self) -> list[declarations.Join]:
        return declarations.foreign_keys(self._db)

    def unique_indexes(self, table: str) -> list[declarations.Unique]:
        return declarations.unique_indexes(self._db, table)

    def lacks_triggers(self, table: str, followed: Followed) -> bool:
        return triggers.missing(self._db, table, followed)

    def install_triggers(self, table: str, followed: Followed) -> None:
        triggers.install(self._db, table, followed)

    def upgrade_triggers(self, table: str, followed: Followed) -> None:
        triggers.upgrade(self._db, table, followed)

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

    def queued_rows(self, table: str, followed: Followed, last: int) -> list[Row]:
        """The used columns of the rows that are in the queue up to `last`."""
        columns = followed.used_columns()
        query = f"SELECT {_cells(0, columns)} {_joined(table, followed, ())}"
        with decoding(self._db, _leniently):
            return [dict(zip(columns, row, strict=True)) for row in execute(self._db, query, [table, last])]

    def related_rows(self, table: str, followed: Followed, route: Route, last: int) -> dict[tuple[Any, ...], list[Row]]:
        """The rows that a route leads to from those, in order, by the values of its last `near` columns."""
        at, related = len(route), route[-1]
        columns, near = related.used_columns(), len(related.near)
        query = (
            f"SELECT {_cells(at - 1, related.near)}, {_cells(at, columns)} {_joined(table, followed, route)} "
            f"ORDER BY {_cells(at, [*related.order, *related.far])}"
        )
        found: dict[tuple[Any, ...], list[Row]] = {}
        with decoding(self._db, _leniently):
            for row in dict.fromkeys(execute(self._db, query, [table, last])):
                found.setdefault(row[:near], []).append(dict(zip(columns, row[near:], strict=True)))
        return found

    def note_joins(self, table: str, followed: Followed, last: int) -> None:
        """Note which values lead on from the queued rows, also where no row has them yet. Triggers go by this."""
        execute(self._db, f"DELETE FROM {joins.name} WHERE source = ?1 AND key IN ({_QUEUED})", [table, last])
        for number, (*before, related) in enumerate(followed.routes()):
            value = triggers.join_value(f"t{len(before)}", related.near)
            noted = f"SELECT ?1, {number}, {value}, t0.{quote(followed.key)} {_joined(table, followed, before)}"
            execute(self._db, f"INSERT OR IGNORE INTO {joins.name} {noted}", [table, last])  # This skips NULL too.


def _cells(at: int, columns: Sequence[str]) -> str:
    """A plus sign keeps the application's converters away."""
    return ", ".join(f"+t{at}.{quote(column)}" for column in columns)


def _joined(table: str, followed: Followed, route: Route) -> str:
    """The queued rows as t0, joined with the tables of a route as t1, t2 and so on."""
    sql = f"FROM {quote(table)} AS t0"
    for at, related in enumerate(route, 1):
        pairs = zip(map(quote, related.near), map(quote, related.far), strict=True)
        sql += f" JOIN {quote(related.table)} AS t{at} ON "
        sql += " AND ".join(f"t{at}.{far} = t{at - 1}.{near}" for near, far in pairs)
    return f"{sql} WHERE t0.{quote(followed.key)} IN ({_QUEUED})"


def _leniently(data: bytes) -> str:
    """Bad bytes in one cell must not stop every search."""
    return data.decode(errors="replace")
