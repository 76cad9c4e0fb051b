"""The triggers that put the key of every changed row of a followed table in the queue."""

import re
from typing import NamedTuple

from bm25db.store.sqlite.schema import PREFIX, queue
from bm25db.store.sqlite.sql import Connection, execute, quote
from bm25db.store.tables.state import Followed

# A comment, something in quotes, a word, or any other character.
_TOKEN = re.compile(r"""--[^\n]*|/\*.*?(?:\*/|\Z)|'[^']*'|"[^"]*"|`[^`]*`|\[[^]]*]|[\w$]+|.""", re.DOTALL)


class Unique(NamedTuple):
    columns: list[tuple[str, str]]  # With their collations. An expression has the name "".
    condition: str = ""  # Of a partial index.
    primary: bool = False

    @property
    def has_expression(self) -> bool:
        return not all(column for column, _ in self.columns)


def missing(db: Connection, name: str, followed: Followed) -> bool:
    """A migration that rebuilds the table drops its triggers, and a new unique index outdates them."""
    found = execute(db, "SELECT sql FROM sqlite_master WHERE type = 'trigger' AND tbl_name = ? COLLATE NOCASE", [name])
    return not {sql for (sql,) in found}.issuperset(_triggers(db, name, followed))


def install(db: Connection, name: str, followed: Followed) -> None:
    """Every row is queued too, since any may have changed unseen."""
    drop(db, name)
    for sql in _triggers(db, name, followed):
        execute(db, sql)
    execute(db, f"{_enqueue(name)} {quote(followed.key)} FROM {quote(name)}")


def _enqueue(name: str) -> str:
    literal = name.replace("'", "''")
    return f"INSERT INTO {queue.name} (source, key) SELECT '{literal}',"


def unique_indexes(db: Connection, name: str) -> list[Unique]:
    found = []
    indexes = sorted(row[1:] for row in execute(db, f"PRAGMA index_list({quote(name)})"))
    for index, unique, origin, partial in indexes:
        if unique:
            parts = execute(db, f"PRAGMA index_xinfo({quote(index)})")
            columns = [(column or "", collation) for _, _, column, _, collation, is_key in parts if is_key]
            found.append(Unique(columns, _condition(db, index) if partial else "", origin == "pk"))
    return found


def _condition(db: Connection, index: str) -> str:
    """SQLite tells it only as part of the statement that made the index."""
    [(sql,)] = execute(db, "SELECT sql FROM sqlite_master WHERE type = 'index' AND name = ?", [index])
    tokens = [" " if token.startswith(("--", "/*")) else token for token in _TOKEN.findall(sql)]
    start = [token.upper() for token in tokens].index("WHERE") + 1
    return "".join(tokens[start:]).strip()


def _rival(index: Unique) -> str:
    """Finds the row that the new one collides with. SQLite uses a partial index only if its condition is repeated."""
    same = [f"{quote(part)} = NEW.{quote(part)} COLLATE {quote(collation)}" for part, collation in index.columns]
    return " AND ".join([*same, f"({index.condition})"] if index.condition else same)


def _triggers(db: Connection, name: str, followed: Followed) -> list[str]:
    table, key, enqueue = quote(name), quote(followed.key), _enqueue(name)
    changed = " OR ".join(
        f"OLD.{column} IS NOT NEW.{column} COLLATE BINARY" for column in map(quote, (followed.key, *followed.columns))
    )
    indexes = unique_indexes(db, name)
    if any(index.has_expression for index in indexes):
        changed = "TRUE"  # Any update may have replaced a row, which catching up then looks for.
    bodies = {
        "AFTER INSERT": f"{enqueue} NEW.{key};",
        "AFTER DELETE": f"{enqueue} OLD.{key};",
        "AFTER UPDATE": f"{enqueue} OLD.{key} WHERE {changed}; "
        f"{enqueue} NEW.{key} WHERE OLD.{key} IS NOT NEW.{key} COLLATE BINARY;",
    }
    # OR REPLACE deletes the rows in its way without firing their triggers, so those are queued beforehand.
    # An integer primary key is not among the indexes, and one with a collation cannot be searched without it.
    if all(collation == "BINARY" for index in indexes if index.primary for _, collation in index.columns):
        columns = execute(db, f"PRAGMA table_info({table})")
        primary = [(column, "BINARY") for _, column, *_, is_primary in columns if is_primary]
        indexes.insert(0, Unique(primary))
    rivals = [
        _rival(index)
        for index in indexes
        if index.columns not in ([], [(followed.key, "BINARY")]) and not index.has_expression
    ]
    if rivals:
        for event, others in ("BEFORE INSERT", ""), ("BEFORE UPDATE", f" AND {key} IS NOT OLD.{key}"):
            bodies[event] = " ".join(f"{enqueue} {key} FROM {table} WHERE {rival}{others};" for rival in rivals)
    return [
        f"CREATE TRIGGER {_trigger_name(name, event)} {event} ON {table} BEGIN {body} END"
        for event, body in bodies.items()
    ]


def _trigger_name(name: str, event: str) -> str:
    return quote(f"{PREFIX}{event.lower().replace(' ', '_')}_{name}")


def drop(db: Connection, name: str) -> None:
    for event in ("AFTER INSERT", "AFTER DELETE", "AFTER UPDATE", "BEFORE INSERT", "BEFORE UPDATE"):
        execute(db, f"DROP TRIGGER IF EXISTS {_trigger_name(name, event)}")
