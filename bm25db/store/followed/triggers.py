"""The triggers that put the key of every changed row of a followed table in the queue.

A trigger on a related table finds those keys in `joins`, which says for each indexed row and each route with which
values it was joined. So no trigger names a second table of the application, which would stop a migration from
rebuilding that table, and none depends on the order in which a cascade removes rows.

A deleted row is noted in `joins` too, until its key is indexed anew. The queue alone could not tell it from a changed
row once SQLite has given its key to another.
"""

import re
from collections.abc import Iterator, Sequence

from bm25db.store.followed.declarations import ROWID, IndexedTerm, Unique, primary_key, unique_indexes
from bm25db.store.sqlite.schema import PREFIX, joins, queue
from bm25db.store.sqlite.sql import Connection, execute, quote
from bm25db.store.tables.state import Followed, Related

DELETED = -1  # The route under which deleted rows are noted.


def missing(db: Connection, name: str, followed: Followed) -> bool:
    """A migration that rebuilds a table drops its triggers, and a new unique index outdates them."""
    return not set(_installed(db, name).values()).issuperset(_triggers(db, name, followed))


def install(db: Connection, name: str, followed: Followed) -> None:
    """Every row is queued too, since any may have changed unseen."""
    drop(db, name)
    for sql in _triggers(db, name, followed):
        execute(db, sql)
    execute(db, f"{_enqueue(name)} {quote(followed.key)} FROM {quote(name)}")


def upgrade(db: Connection, name: str, followed: Followed) -> None:
    """Format 1 did not note deleted rows. If only that trigger is missing, no row has changed unseen."""
    lacking = set(_triggers(db, name, followed)).difference(_installed(db, name).values())
    if lacking == {_trigger("", name, name, "BEFORE DELETE", _note_deleted(name, followed))}:
        execute(db, *lacking)


def drop(db: Connection, name: str) -> None:
    for trigger in _installed(db, name):
        execute(db, f"DROP TRIGGER {quote(trigger)}")
    execute(db, f"DELETE FROM {joins.name} WHERE source = ?", [name])


def join_value(row: str, columns: Sequence[str]) -> str:
    """The SQL for `joins.value`. Values that are equal by any built-in collation or affinity share one."""
    return "lower(" + " || ',' || ".join(f"rtrim({row}.{quote(column)})" for column in columns) + ")"


def _installed(db: Connection, name: str) -> dict[str, str]:
    ours = re.compile(rf"{PREFIX}(\d+_)?(before|after)_[a-z]+_{re.escape(name)}", re.IGNORECASE)
    found = execute(db, "SELECT name, sql FROM sqlite_master WHERE type = 'trigger' AND name GLOB ?", [PREFIX + "*"])
    return {trigger: sql for trigger, sql in found if ours.fullmatch(trigger)}


def _triggers(db: Connection, name: str, followed: Followed) -> Iterator[str]:
    watched = [("", name, _on_followed(db, name, followed))]
    for number, (*_, related) in enumerate(followed.routes()):
        watched.append((f"{number}_", related.table, _on_related(db, name, number, related)))
    for label, table, bodies in watched:
        yield from (_trigger(label, name, table, event, body) for event, body in bodies.items())


def _trigger(label: str, name: str, table: str, event: str, body: str) -> str:
    trigger = quote(f"{PREFIX}{label}{event.lower().replace(' ', '_')}_{name}")
    return f"CREATE TRIGGER {trigger} {event} ON {quote(table)} BEGIN {body} END"


def _note_deleted(name: str, followed: Followed) -> str:
    """The outer statement could override an OR IGNORE, so this looks for an earlier note itself."""
    source, key = _literal(name), f"+OLD.{quote(followed.key)}"
    noted = f"SELECT 1 FROM {joins.name} WHERE source = {source} AND route = {DELETED} AND value = 0 AND key = {key}"
    return (
        f"INSERT INTO {joins.name} SELECT {source}, {DELETED}, 0, {key} WHERE {key} NOT NULL AND NOT EXISTS ({noted});"
    )


def _on_followed(db: Connection, name: str, followed: Followed) -> dict[str, str]:
    key, enqueue = quote(followed.key), _enqueue(name)
    bodies = {
        "AFTER INSERT": f"{enqueue} NEW.{key};",
        "BEFORE DELETE": _note_deleted(name, followed),
        "AFTER DELETE": f"{enqueue} OLD.{key};",
        "AFTER UPDATE": f"{enqueue} OLD.{key} WHERE {_changed(followed.used_columns())}; "
        f"{enqueue} NEW.{key} WHERE {_changed([followed.key])};",
    }
    if rivals := [_rival(index) for index in _unique(db, name) if index.parts != [IndexedTerm([followed.key])]]:
        for event, others in ("BEFORE INSERT", ""), ("BEFORE UPDATE", f" AND {key} IS NOT OLD.{key}"):
            bodies[event] = " ".join(f"{enqueue} {key} FROM {quote(name)} WHERE {rival}{others};" for rival in rivals)
    return bodies


def _on_related(db: Connection, name: str, route: int, related: Related) -> dict[str, str]:
    def enqueue(row: str, clauses: str = "") -> str:
        """A queued row's joins are noted anew when it is indexed. Until then, more changes need not queue it again."""
        values = f"SELECT {join_value(row, related.far)} {clauses}"
        joined = f"FROM {joins.name} WHERE source = {_literal(name)} AND route = {route} AND value IN ({values})"
        return f"{_enqueue(name)} key {joined}; DELETE {joined};"

    table = quote(related.table)
    bodies = {
        "AFTER INSERT": enqueue("NEW"),
        "AFTER DELETE": enqueue("OLD"),
        "AFTER UPDATE": enqueue("OLD", f"WHERE {_changed(related.used_columns())}")
        + enqueue("NEW", f"WHERE {_changed(related.far)}"),
    }
    if rivals := list(map(_rival, _unique(db, related.table))):
        same = " AND ".join(f"{part} IS OLD.{part}" for part in map(quote, primary_key(db, related.table) or [ROWID]))
        for event, others in ("BEFORE INSERT", ""), ("BEFORE UPDATE", f" AND NOT ({same})"):
            bodies[event] = " ".join(enqueue(table, f"FROM {table} WHERE {rival}{others}") for rival in rivals)
    return bodies


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _enqueue(name: str) -> str:
    return f"INSERT INTO {queue.name} (source, key) SELECT {_literal(name)},"


def _changed(columns: Sequence[str]) -> str:
    return " OR ".join(f"OLD.{column} IS NOT NEW.{column} COLLATE BINARY" for column in map(quote, columns))


def _unique(db: Connection, table: str) -> list[Unique]:
    """OR REPLACE deletes the rows in its way without firing their triggers, so these indexes find them beforehand."""
    indexes = unique_indexes(db, table)
    # An integer primary key is not among the indexes.
    primary = [] if any(index.primary for index in indexes) else primary_key(db, table)
    return [Unique([IndexedTerm([column])]) for column in primary] + indexes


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
