"""The triggers that put the key of every changed row of a followed table in the queue.

A trigger on a related table finds those keys in `joins`, which says for each indexed row and each route with which
values it was joined. So no trigger names a second table of the application, which would stop a migration from
rebuilding that table, and none depends on the order in which a cascade removes rows.

A deleted row is noted in `joins` too, until its key is indexed anew. The queue alone could not tell it from a changed
row once SQLite has given its key to another.
"""

import re
from collections.abc import Iterator, Sequence

from bm25db.store.followed.declarations import ROWID, Declarations, IndexedTerm, Unique
from bm25db.store.sqlite.schema import PREFIX, joins, queue
from bm25db.store.sqlite.sql import Connection, execute, quote
from bm25db.store.tables.state import Followed, Related

DELETED = -1  # The route under which deleted rows are noted.


class Triggers:
    """Those for one followed table: on it, and on its related tables."""

    def __init__(self, db: Connection, name: str, followed: Followed) -> None:
        self._db, self._name, self._followed, self._declarations = db, name, followed, Declarations(db)
        self._enqueue = f"INSERT INTO {queue.name} (source, key) SELECT {_literal(name)},"

    def missing(self) -> set[str]:
        """A migration that rebuilds a table drops its triggers, and a new unique index outdates them."""
        return set(self._wanted()).difference(self._installed().values())

    def install(self) -> None:
        """Every row is queued too, since any may have changed unseen."""
        self.drop()
        for sql in self._wanted():
            execute(self._db, sql)
        execute(self._db, f"{self._enqueue} {quote(self._followed.key)} FROM {quote(self._name)}")

    def upgrade(self) -> None:
        """Format 1 did not note deleted rows. If only that trigger is missing, no row has changed unseen."""
        if self.missing() == {sql := self._trigger("", self._name, "BEFORE DELETE", self._note_deleted())}:
            execute(self._db, sql)

    def drop(self) -> None:
        for trigger in self._installed():
            execute(self._db, f"DROP TRIGGER {quote(trigger)}")
        execute(self._db, f"DELETE FROM {joins.name} WHERE source = ?", [self._name])

    def _installed(self) -> dict[str, str]:
        ours = re.compile(rf"{PREFIX}(\d+_)?(before|after)_[a-z]+_{re.escape(self._name)}", re.IGNORECASE)
        query = "SELECT name, sql FROM sqlite_master WHERE type = 'trigger' AND name GLOB ?"
        return {trigger: sql for trigger, sql in execute(self._db, query, [PREFIX + "*"]) if ours.fullmatch(trigger)}

    def _wanted(self) -> Iterator[str]:
        watched = [("", self._name, self._on_followed())]
        for number, (*_, related) in enumerate(self._followed.routes()):
            watched.append((f"{number}_", related.table, self._on_related(number, related)))
        for label, table, bodies in watched:
            yield from (self._trigger(label, table, event, body) for event, body in bodies.items())

    def _trigger(self, label: str, table: str, event: str, body: str) -> str:
        trigger = quote(f"{PREFIX}{label}{event.lower().replace(' ', '_')}_{self._name}")
        return f"CREATE TRIGGER {trigger} {event} ON {quote(table)} BEGIN {body} END"

    def _note_deleted(self) -> str:
        """The outer statement could override an OR IGNORE, so this looks for an earlier note itself."""
        source, key = _literal(self._name), f"+OLD.{quote(self._followed.key)}"
        noted = f"FROM {joins.name} WHERE source = {source} AND route = {DELETED} AND value = 0 AND key = {key}"
        is_new = f"{key} NOT NULL AND NOT EXISTS (SELECT 1 {noted})"
        return f"INSERT INTO {joins.name} SELECT {source}, {DELETED}, 0, {key} WHERE {is_new};"

    def _on_followed(self) -> dict[str, str]:
        table, key, enqueue = quote(self._name), quote(self._followed.key), self._enqueue
        bodies = {
            "AFTER INSERT": f"{enqueue} NEW.{key};",
            "BEFORE DELETE": self._note_deleted(),
            "AFTER DELETE": f"{enqueue} OLD.{key};",
            "AFTER UPDATE": f"{enqueue} OLD.{key} WHERE {_changed(self._followed.used_columns())}; "
            f"{enqueue} NEW.{key} WHERE {_changed([self._followed.key])};",
        }
        by_key = [IndexedTerm([self._followed.key])]
        if rivals := [_rival(index) for index in self._unique(self._name) if index.parts != by_key]:
            for event, others in ("BEFORE INSERT", ""), ("BEFORE UPDATE", f" AND {key} IS NOT OLD.{key}"):
                bodies[event] = " ".join(f"{enqueue} {key} FROM {table} WHERE {rival}{others};" for rival in rivals)
        return bodies

    def _on_related(self, route: int, related: Related) -> dict[str, str]:
        def enqueue(row: str, clauses: str = "") -> str:
            """A queued row's joins are noted anew when it is indexed. Until then, it need not be queued again."""
            values = f"SELECT {join_value(row, related.far)} {clauses}"
            source = _literal(self._name)
            joined = f"FROM {joins.name} WHERE source = {source} AND route = {route} AND value IN ({values})"
            return f"{self._enqueue} key {joined}; DELETE {joined};"

        table = quote(related.table)
        bodies = {
            "AFTER INSERT": enqueue("NEW"),
            "AFTER DELETE": enqueue("OLD"),
            "AFTER UPDATE": enqueue("OLD", f"WHERE {_changed(related.used_columns())}")
            + enqueue("NEW", f"WHERE {_changed(related.far)}"),
        }
        if rivals := list(map(_rival, self._unique(related.table))):
            primary = self._declarations.primary_key(related.table) or [ROWID]
            same = " AND ".join(f"{part} IS OLD.{part}" for part in map(quote, primary))
            for event, others in ("BEFORE INSERT", ""), ("BEFORE UPDATE", f" AND NOT ({same})"):
                bodies[event] = " ".join(enqueue(table, f"FROM {table} WHERE {rival}{others}") for rival in rivals)
        return bodies

    def _unique(self, table: str) -> list[Unique]:
        """OR REPLACE deletes the rows in its way and fires no trigger, so these indexes find them beforehand."""
        indexes = self._declarations.unique_indexes(table)
        # An integer primary key is not among the indexes.
        primary = [] if any(index.primary for index in indexes) else self._declarations.primary_key(table)
        return [Unique([IndexedTerm([column])]) for column in primary] + indexes


def join_value(row: str, columns: Sequence[str]) -> str:
    """The SQL for `joins.value`. Values that are equal by any built-in collation or affinity share one."""
    return "lower(" + " || ',' || ".join(f"rtrim({row}.{quote(column)})" for column in columns) + ")"


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _changed(columns: Sequence[str]) -> str:
    return " OR ".join(f"OLD.{column} IS NOT NEW.{column} COLLATE BINARY" for column in map(quote, columns))


def _rival(index: Unique) -> str:
    """Finds the row that the new one collides with. SQLite uses a partial index only if its condition is repeated."""
    same = [f"{_same_as_new(part)} COLLATE {quote(part.collation)}" for part in index.parts]
    return " AND ".join([*same, f"({index.condition})"] if index.condition else same)


def _same_as_new(part: IndexedTerm) -> str:
    columns = list(map(quote, part.columns))
    if not part.expression:
        return f"{columns[0]} = NEW.{columns[0]}"
    new = ", ".join(f"NEW.{column} AS {column}" for column in columns) or "NULL"
    return f"({part.expression}) = (SELECT {part.expression} FROM (SELECT {new}))"
