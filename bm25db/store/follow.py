"""Keeping the index in step with a table in the same database.

ORM events miss bulk updates, cascades and raw SQL, so triggers put the key of every changed row in a queue,
which is worked off before the next read.
"""

import json
from collections.abc import Callable, Sequence
from datetime import date, datetime, time
from typing import Any

import sqlalchemy
from sqlalchemy import bindparam, select

from bm25db.documents import encode, storable
from bm25db.errors import DocumentError, OptionError
from bm25db.store import claims, triggers
from bm25db.store.schema import PREFIX, queue
from bm25db.store.sql import Connection, Statement, execute, quote
from bm25db.store.state import Followed, State
from bm25db.store.writer import Writer

_BATCH = 500
_READERS: dict[str, Callable[[Any], Any]] = {
    "datetime": datetime.fromisoformat,
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "boolean": bool,
    "json": json.loads,
}

_PEEK = Statement(lambda: select(queue.c.id).limit(1))
_OLDEST = Statement(lambda: select(queue).order_by(queue.c.id).limit(_BATCH))
_DONE = Statement(lambda: queue.delete().where(queue.c.id <= bindparam("last")))


def follow(writer: Writer, target: Any, columns: Sequence[str], key: str | None, prefix: str) -> None:
    """`target` is a table's name, a Table or a mapped class."""
    name = table_name(target)
    described = {row[1]: row for row in execute(writer.db, f"PRAGMA table_xinfo({quote(name)})")}
    if not described or name.startswith(PREFIX):
        raise OptionError(f"the database has no table {name!r} to follow")
    if isinstance(columns, str) or not columns:
        raise OptionError(f"name the columns to index in a list; {name!r} has {', '.join(described)}")
    if not isinstance(prefix, str):
        raise OptionError(f"prefix is text, not {prefix!r:.60}")
    if rivals := [other for other, one in writer.state.follows.items() if other != name and one.prefix == prefix]:
        raise OptionError(f"the ids of {name!r} could collide with those of {rivals[0]!r}; give it a `prefix`")
    columns, key = [_column_name(target, column) for column in columns], key and _column_name(target, key)
    primary = [column for column, row in described.items() if row[5]]
    if key is None and len(primary) != 1:
        raise OptionError(f"{name!r} has no primary key of one column; name a unique column with `key`")
    key = key or primary[0]
    if unknown := [column for column in (key, *columns) if column not in described]:
        raise OptionError(f"{name!r} has no column {unknown[0]!r}; it has {', '.join(described)}")
    if [key] != primary and [key] not in (
        [part for part, _ in index] for index in triggers.unique_indexes(writer.db, name)
    ):
        raise OptionError(f"the key {key!r} needs a unique index, so that each row has an id of its own")
    if "id" in columns and key != "id":
        raise OptionError("the column 'id' cannot be indexed beside another key, which takes that name")
    kinds = {column: kind for column in columns if (kind := described[column][2].lower()) in _READERS}
    kinds |= {column: "datetime" for column in columns if described[column][2].lower() == "timestamp"}
    followed = Followed(key, [column for column in columns if column != "id"], prefix, kinds)
    if writer.state.follows.get(name) != followed:
        unfollow(writer, name)
        writer.state.follows[name] = followed
        writer.dirty = True
    catch_up(writer)


def unfollow(writer: Writer, target: Any) -> None:
    name = table_name(target)
    if writer.state.follows.pop(name, None):
        triggers.drop(writer.db, name)
        writer.delete(claims.all_ids(writer.db, _source(name)))
        writer.dirty = True


def table_name(target: Any) -> str:
    table = getattr(target, "__table__", target)
    if not isinstance(table, str | sqlalchemy.Table):
        raise OptionError(f"follow a table's name, a Table or a mapped class, not {target!r}")
    return table if isinstance(table, str) else str(table.name)


def _column_name(target: Any, column: Any) -> str:
    """A mapped class may have another name for it."""
    name, mapper = getattr(column, "key", column), getattr(target, "__mapper__", None)
    return str(mapper.columns[name].name if mapper and name in mapper.columns else name)


def refuse_deleting(writer: Writer, ids: Sequence[str]) -> None:
    """Nothing would bring the document of a row back."""
    sources = set(map(_source, writer.state.follows))
    for id, (source, _) in claims.owners(writer.db, ids).items() if sources else ():
        if source in sources:
            raise DocumentError(f"the id {id!r} belongs to the followed {source}; delete its row there")


def is_behind(db: Connection, state: State) -> bool:
    return bool(_PEEK(db)) or any(triggers.missing(db, name, followed) for name, followed in state.follows.items())


def catch_up(writer: Writer) -> None:
    db = writer.db
    for name, followed in writer.state.follows.items():
        if triggers.missing(db, name, followed):
            _watch(writer, name, followed)
    changed = set()
    while rows := _OLDEST(db):
        changed |= {table for _, table, _ in rows}
        for name, followed in writer.state.follows.items():
            _refresh(writer, name, followed, list({key for _, table, key in rows if table == name} - {None}))
        _DONE(db, last=rows[-1][0])
    for name in changed & writer.state.follows.keys():
        # No trigger can tell which rows OR REPLACE removes for a unique index on an expression.
        if any(part is None for index in triggers.unique_indexes(db, name) for part, _ in index):
            _drop_orphans(writer, name, writer.state.follows[name])


def _watch(writer: Writer, name: str, followed: Followed) -> None:
    db = writer.db
    present = {row[1] for row in execute(db, f"PRAGMA table_xinfo({quote(name)})")}
    if missing := [column for column in (followed.key, *followed.columns) if column not in present]:
        trouble = f"has lost {missing[0]!r}" if present else "is gone"
        raise OptionError(f"the followed table {name!r} {trouble}; `follow` it anew or `unfollow` it")
    triggers.install(db, name, followed)
    _drop_orphans(writer, name, followed)


def _drop_orphans(writer: Writer, name: str, followed: Followed) -> None:
    db = writer.db
    current = {_id(followed, key) for (key,) in execute(db, f"SELECT {quote(followed.key)} FROM {quote(name)}")}
    writer.delete([id for id in claims.all_ids(db, _source(name)) if id not in current])


def _refresh(writer: Writer, name: str, followed: Followed, keys: list[Any]) -> None:
    table, source = quote(name), _source(name)
    key, *columns = (f"{table}.{quote(column)}" for column in (followed.key, *followed.columns))
    # A plus sign keeps the application's converters away, and bad bytes in one cell must not stop every search.
    select = f"SELECT +{', +'.join([key, *columns])} FROM {table} WHERE {key} IN ({','.join('?' * len(keys))})"
    factory, writer.db.text_factory = writer.db.text_factory, lambda data: data.decode(errors="replace")
    try:
        rows = execute(writer.db, select, keys)
    finally:
        writer.db.text_factory = factory
    records = {}
    for value, *cells in rows:
        document = {"id": value if type(value) is int and not followed.prefix else _id(followed, value)}
        for column, cell in zip(followed.columns, cells, strict=True):
            document[column] = _value(cell, followed.kinds.get(column))
        id, records[id] = encode(document)
    ids = [_id(followed, key) for key in keys]
    ours = {id for id, (owner, _) in claims.owners(writer.db, ids).items() if owner == source}
    if taken := writer.records([id for id in records if id not in ours]):
        raise DocumentError(f"the id {min(taken)!r} of {name!r} is another document's; follow it with a `prefix`")
    writer.delete([id for id in ours if id not in records])
    writer.put(list(records.items()), writer.embed(list(records.items())))
    claims.claim(writer.db, [(id, source, "") for id in records if id not in ours])


def _value(cell: Any, kind: str | None) -> Any:
    """One odd cell must not stop every search, so what cannot be a document's value is left as text or out."""
    try:
        value = cell if kind is None or cell is None else _READERS[kind](cell)
        storable(value)
    except (TypeError, ValueError, RecursionError):
        return cell if isinstance(cell, str) else None
    return value


def _id(followed: Followed, key: Any) -> str:
    return followed.prefix + (key.hex() if isinstance(key, bytes) else str(key)) or '""'


def _source(name: str) -> str:
    return f"table {name}"
