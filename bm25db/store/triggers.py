"""The triggers that put the key of every changed row of a followed table in the queue."""

from bm25db.store.schema import PREFIX, queue
from bm25db.store.sql import Connection, execute, quote
from bm25db.store.state import Followed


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


def unique_indexes(db: Connection, name: str) -> list[list[tuple[str | None, str]]]:
    """The columns and collations of each. An expression has no name."""
    return [
        [(row[2], row[4]) for row in execute(db, f"PRAGMA index_xinfo({quote(index[1])})") if row[5]]
        for index in sorted(execute(db, f"PRAGMA index_list({quote(name)})"), key=lambda index: index[1])
        if index[2]
    ]


def _triggers(db: Connection, name: str, followed: Followed) -> list[str]:
    table, key, enqueue = quote(name), quote(followed.key), _enqueue(name)
    changed = " OR ".join(
        f"OLD.{column} IS NOT NEW.{column} COLLATE BINARY" for column in map(quote, (followed.key, *followed.columns))
    )
    bodies = {
        "AFTER INSERT": f"{enqueue} NEW.{key};",
        "AFTER DELETE": f"{enqueue} OLD.{key};",
        "AFTER UPDATE": f"{enqueue} OLD.{key} WHERE {changed}; "
        f"{enqueue} NEW.{key} WHERE OLD.{key} IS NOT NEW.{key} COLLATE BINARY;",
    }
    # OR REPLACE deletes the rows in its way without firing their triggers, so those are queued beforehand.
    primary = [(row[1], "BINARY") for row in execute(db, f"PRAGMA table_info({table})") if row[5]]
    rivals = [
        " AND ".join(f"{quote(part)} = NEW.{quote(part)} COLLATE {quote(order)}" for part, order in index if part)
        for index in (primary, *unique_indexes(db, name))
        if index and index != [(followed.key, "BINARY")]
    ]
    if rivals := [rival for rival in rivals if rival]:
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
