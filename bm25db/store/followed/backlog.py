"""What the queue tells a search that does not wait for it to be worked off."""

from collections.abc import Mapping
from typing import Any

from bm25db.store.followed.application import Application
from bm25db.store.followed.triggers import DELETED
from bm25db.store.sqlite.guest import decoding
from bm25db.store.sqlite.schema import joins, queue
from bm25db.store.sqlite.sql import Connection, execute, quote
from bm25db.store.tables.state import Followed


class Backlog:
    def __init__(self, db: Connection, follows: Mapping[str, Followed]) -> None:
        self._db, self._follows = db, follows

    def count(self, table: str) -> int:
        """How many of the table's rows are queued."""
        count: int = execute(self._db, f"SELECT count(DISTINCT key) FROM {queue.name} WHERE source = ?", [table])[0][0]
        return count

    def deleted(self, table: str) -> list[Any]:
        """The queued keys that no row has, or that another row has taken.

        The first comparison uses the key's index, whatever its collation.
        """
        key = f"own.{quote(self._follows[table].key)}"
        row = f"SELECT 1 FROM {quote(table)} AS own WHERE {key} = +queued.key AND {key} = +queued.key COLLATE BINARY"
        query = f"SELECT +key FROM {queue.name} AS queued WHERE source = ?1 AND key NOT NULL AND NOT EXISTS ({row})"
        query += f" UNION SELECT +key FROM {joins.name} WHERE source = ?1 AND route = {DELETED}"
        with decoding(self._db, lambda data: data.decode(errors="replace")):
            return [key for (key,) in execute(self._db, query, [table])]

    def fitting(self, most_rows: int, most_bytes: int) -> int:
        """How many of the oldest entries are within both limits; one, if even that is too large."""
        oldest = execute(self._db, f"SELECT id, source FROM {queue.name} ORDER BY id LIMIT ?", [most_rows])
        sizes = {table: self._size_query(table) for table in self._follows.keys() & {table for _, table in oldest}}
        for count, (id, table) in enumerate(oldest):
            most_bytes -= execute(self._db, sizes[table], [id])[0][0] if table in sizes else 0
            if most_bytes < 0:
                return max(count, 1)
        return most_rows

    def _size_query(self, table: str) -> str:
        followed = self._follows[table]
        own = Application(self._db).columns(table).keys() & {followed.key, *followed.columns}
        size = " + ".join(f"total(length(CAST({quote(column)} AS BLOB)))" for column in own)
        key = f"SELECT +key FROM {queue.name} WHERE id = ?"
        return f"SELECT {size} FROM {quote(table)} WHERE {quote(followed.key)} = ({key})"
