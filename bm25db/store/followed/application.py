"""The application's own tables, and the queue in which triggers note their changed rows."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from sqlalchemy import bindparam, select

from bm25db.store.followed.declarations import Declarations
from bm25db.store.followed.triggers import DELETED, Triggers, join_value
from bm25db.store.sqlite import migrate
from bm25db.store.sqlite.guest import decoding
from bm25db.store.sqlite.plain import plain
from bm25db.store.sqlite.schema import joins, queue
from bm25db.store.sqlite.sql import Connection, Insert, Statement, execute, quote
from bm25db.store.tables.state import Followed, Related, read_state

Row: TypeAlias = dict[str, Any]  # The cells by their column.
Route: TypeAlias = Sequence[Related]

_BATCH = 500
_QUEUED = f"SELECT +key FROM {queue.name} WHERE source = ?1 AND id <= ?2"

_PEEK = Statement(lambda: select(queue.c.id).limit(1))
_DONE = Statement(lambda: queue.delete().where(queue.c.id <= bindparam("last")))
_ENQUEUE = Insert(queue)


class Queued(NamedTuple):
    id: int
    table: str
    key: Any


class Application:
    def __init__(self, db: Connection, follows: Mapping[str, Followed]) -> None:
        self._db, self._follows, self.declarations = db, follows, Declarations(db)

    def triggers(self, table: str) -> Triggers:
        return Triggers(self._db, table, self._follows[table])

    def has_queued(self) -> bool:
        return bool(_PEEK(self._db))

    def oldest_queued(self, most_rows: int = _BATCH, most_bytes: int | None = None) -> list[Queued]:
        """As many as are within both limits; one, if even that is too large."""
        query = f"SELECT id, source, key FROM {queue.name} ORDER BY id LIMIT ?"
        oldest = list(map(Queued._make, read_cells(self._db, query, [most_rows])))
        if most_bytes is not None:
            sizes = {table: self._size_query(table) for table in self._follows.keys() & {one.table for one in oldest}}
            for count, (id, table, _) in enumerate(oldest):
                most_bytes -= execute(self._db, sizes[table], [id])[0][0] if table in sizes else 0
                if most_bytes < 0:
                    return oldest[: max(count, 1)]
        return oldest

    def enqueue(self, table: str, keys: Sequence[Any]) -> None:
        _ENQUEUE(self._db, ((None, table, key) for key in keys))

    def dequeue(self, last: int) -> None:
        _DONE(self._db, last=last)

    def count_queued(self, table: str) -> int:
        """How many of the table's rows are queued."""
        count: int = execute(self._db, f"SELECT count(DISTINCT key) FROM {queue.name} WHERE source = ?", [table])[0][0]
        return count

    def deleted_keys(self, table: str) -> list[Any]:
        """The queued keys that no row has, or that another row has taken.

        The first comparison uses the key's index, whatever its collation.
        """
        key = f"own.{quote(self._follows[table].key)}"
        row = f"SELECT 1 FROM {quote(table)} AS own WHERE {key} = +queued.key AND {key} = +queued.key COLLATE BINARY"
        query = f"SELECT +key FROM {queue.name} AS queued WHERE source = ?1 AND key NOT NULL AND NOT EXISTS ({row})"
        query += f" UNION SELECT +key FROM {joins.name} WHERE source = ?1 AND route = {DELETED}"
        return [key for (key,) in read_cells(self._db, query, [table])]

    def keys(self, table: str) -> list[Any]:
        return [
            key for (key,) in read_cells(self._db, f"SELECT +{quote(self._follows[table].key)} FROM {quote(table)}")
        ]

    def queued_rows(self, table: str, last: int) -> list[Row]:
        """The used columns of the rows that are in the queue up to `last`."""
        columns = self._follows[table].used_columns()
        query = f"SELECT {_cells(0, columns)} {self._joined(table, ())}"
        return [dict(zip(columns, row, strict=True)) for row in read_cells(self._db, query, [table, last])]

    def related_rows(self, table: str, route: Route, last: int) -> dict[tuple[Any, ...], list[Row]]:
        """The rows that a route leads to from those, in order, by the values of its last `near` columns."""
        at, related = len(route), route[-1]
        columns, near = related.used_columns(), len(related.near)
        query = (
            f"SELECT {_cells(at - 1, related.near)}, {_cells(at, columns)} {self._joined(table, route)} "
            f"ORDER BY {_cells(at, [*related.order, *related.far])}"
        )
        found: dict[tuple[Any, ...], list[Row]] = {}
        for row in dict.fromkeys(read_cells(self._db, query, [table, last])):
            found.setdefault(row[:near], []).append(dict(zip(columns, row[near:], strict=True)))
        return found

    def note_joins(self, table: str, last: int) -> None:
        """Note which values lead on from the queued rows, also where no row has them yet. Triggers go by this."""
        execute(self._db, f"DELETE FROM {joins.name} WHERE source = ?1 AND key IN ({_QUEUED})", [table, last])
        followed = self._follows[table]
        for number, (*before, related) in enumerate(followed.routes()):
            value = join_value(f"t{len(before)}", related.near)
            noted = f"SELECT ?1, {number}, {value}, t0.{quote(followed.key)} {self._joined(table, before)}"
            execute(self._db, f"INSERT OR IGNORE INTO {joins.name} {noted}", [table, last])  # This skips NULL too.

    def _joined(self, table: str, route: Route) -> str:
        """The queued rows as t0, joined with the tables of a route as t1, t2 and so on."""
        sql = f"FROM {quote(table)} AS t0"
        for at, related in enumerate(route, 1):
            pairs = zip(map(quote, related.near), map(quote, related.far), strict=True)
            sql += f" JOIN {quote(related.table)} AS t{at} ON "
            sql += " AND ".join(f"t{at}.{far} = t{at - 1}.{near}" for near, far in pairs)
        return f"{sql} WHERE t0.{quote(self._follows[table].key)} IN ({_QUEUED})"

    def _size_query(self, table: str) -> str:
        followed = self._follows[table]
        own = self.declarations.columns(table).keys() & {followed.key, *followed.columns}
        size = " + ".join(f"total(length(CAST({quote(column)} AS BLOB)))" for column in own)
        key = f"SELECT +key FROM {queue.name} WHERE id = ?"
        return f"SELECT {size} FROM {quote(table)} WHERE {quote(followed.key)} = ({key})"


def stored_follows(driver: Any) -> dict[str, Followed] | None:
    """What the index in a connection's database follows, or None if it holds no index."""
    db = plain(driver)
    return read_state(db).follows if migrate.revision(db) else None


def _cells(at: int, columns: Sequence[str]) -> str:
    """A plus sign keeps the application's converters away."""
    return ", ".join(f"+t{at}.{quote(column)}" for column in columns)


def read_cells(db: Connection, query: str, parameters: Sequence[Any] = ()) -> list[Any]:
    """The rows of a query of the application's data. Bad bytes in one cell must not stop every search."""
    with decoding(db, lambda data: data.decode(errors="replace")):
        return execute(db, query, parameters)
