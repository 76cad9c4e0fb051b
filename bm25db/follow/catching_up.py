"""Keeping the index in step with a table in the same database.

ORM events miss bulk updates, cascades and raw SQL, so triggers put the key of every changed row in a queue,
which is worked off before the next read. A row that cannot be indexed is set aside, so that the rest goes on.
"""

import json
from collections.abc import Callable, Sequence
from datetime import date, datetime, time
from typing import Any

import sqlalchemy
from sqlalchemy import bindparam, select

from bm25db.documents import encode, storable
from bm25db.errors import DocumentError, OptionError, StorageError
from bm25db.store.sqlite.guest import decoding
from bm25db.store.sqlite.schema import PREFIX, queue
from bm25db.store.sqlite.sql import Connection, Statement, execute, quote
from bm25db.store.tables import aside, claims, triggers
from bm25db.store.tables.state import MAX_FIELDS, Followed, State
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
    given = {_column_name(target, column): str(getattr(column, "key", column)) for column in columns}
    columns, key = list(given), None if key is None else _column_name(target, key)
    primary = [column for column, row in described.items() if row[5]]
    if key is None and len(primary) != 1:
        raise OptionError(f"{name!r} has no primary key of one column; name a unique column with `key`")
    key = key or primary[0]
    if unknown := [column for column in (key, *columns) if column not in described]:
        raise OptionError(f"{name!r} has no column {unknown[0]!r}; it has {', '.join(described)}")
    unique = [[column for column, _ in index.columns] for index in triggers.unique_indexes(writer.db, name)]
    if [key] not in (primary, *unique):
        raise OptionError(f"the key {key!r} needs a unique index, so that each row has an id of its own")
    if "id" in columns and key != "id":
        raise OptionError("the column 'id' cannot be indexed beside another key, which takes that name")
    kinds = {column: kind for column in columns if (kind := described[column][2].lower()) in _READERS}
    kinds |= {column: "datetime" for column in columns if described[column][2].lower() == "timestamp"}
    followed = Followed(
        key, [column for column in columns if column != "id"], prefix, kinds, _names(writer.state, name, given)
    )
    if writer.state.follows.get(name) != followed:
        unfollow(writer, name)
        writer.state.follows[name] = followed
        writer.dirty = True
    catch_up(writer, retry=["values", "fields", "embedder"])


def _names(state: State, table: str, given: dict[str, str]) -> dict[str, str]:
    """Documents get the caller's name for a column, unless the index knows the column only by its own."""
    searched, before = state.weights or {}, state.follows.get(table)
    known = set(searched) | (set(before.columns) - set(before.names) if before else set())
    return {
        column: name
        for column, name in given.items()
        if name != column and "id" not in (name, column) and (name in searched or column not in known)
    }


def unfollow(writer: Writer, target: Any) -> None:
    name = table_name(target)
    if writer.state.follows.pop(name, None):
        triggers.drop(writer.db, name)
        _drop_all_but(writer, name, set())
        writer.dirty = True


def table_name(target: Any) -> str:
    table = getattr(target, "__table__", target)
    if not isinstance(table, str | sqlalchemy.Table):
        raise OptionError(f"follow a table's name, a Table or a mapped class, not {target!r}")
    return table if isinstance(table, str) else str(table.name)


def _column_name(target: Any, column: Any) -> str:
    """A mapped class or a Table may have another name for it."""
    name = getattr(column, "key", column)
    known = getattr(getattr(target, "__mapper__", target), "columns", {})
    return str(known[name].name if name in known else name)


def refuse_deleting(writer: Writer, ids: Sequence[str]) -> None:
    """Nothing would bring the document of a row back."""
    sources = set(map(_source, writer.state.follows))
    for id, (source, _) in claims.owners(writer.db, ids).items() if sources else ():
        if source in sources:
            raise DocumentError(f"the id {id!r} belongs to the followed {source}; delete its row there")


def set_aside(db: Connection, state: State) -> dict[str, str]:
    """The id of each row that is not indexed, or has no vector, with the reason."""
    return {
        id: reason
        for name in state.follows
        for id, reason in aside.reasons(db, _source(name), state.embedding is not None).items()
    }


def is_behind(db: Connection, state: State) -> bool:
    return bool(_PEEK(db)) or any(
        triggers.missing(db, name, followed) or _worth_trying(db, state, name)
        for name, followed in state.follows.items()
    )


def catch_up(writer: Writer, retry: Sequence[aside.Cause] = ()) -> None:
    """Rows that were set aside get another try if their cause has gone, or is among `retry`."""
    db = writer.db
    for name, followed in writer.state.follows.items():
        if triggers.missing(db, name, followed):
            _watch(writer, name, followed)
    if _work_off(writer):
        retry = [*retry, "embedder"]
    writer.publish()  # This frees the ids and fields of the documents that have left.
    for name in writer.state.follows:
        aside.enqueue(db, name, _worth_trying(db, writer.state, name, retry))
    _work_off(writer)


def _worth_trying(db: Connection, state: State, name: str, causes: Sequence[aside.Cause] = ()) -> list[Any]:
    followed = state.follows[name]
    new = {followed.names.get(column, column) for column in followed.columns} - state.fields.keys()
    if state.weights is not None or len(state.fields) + len(new) <= MAX_FIELDS:
        causes = [*causes, "fields"]
    return aside.worth_trying(db, _source(name), causes)


def _work_off(writer: Writer) -> bool:
    """Empty the queue. Returns whether a row got a vector, which shows that the embedder works."""
    db, follows, changed, embedded = writer.db, writer.state.follows, set(), False
    while rows := _read(db, _OLDEST):
        last = rows[-1][0]
        for name, followed in follows.items():
            if keys := [key for _, table, key in rows if table == name and key is not None]:
                embedded |= _refresh(writer, name, {_id(followed, key) for key in keys}, last)
        changed |= {table for _, table, _ in rows}
        _DONE(db, last=last)
    for name in changed & follows.keys():
        # No trigger can tell which rows OR REPLACE removes for a unique index on an expression.
        if any(index.has_expression for index in triggers.unique_indexes(db, name)):
            _drop_orphans(writer, name, follows[name])
    return embedded


def _read(db: Connection, query: Callable[..., list[Any]], *arguments: Any) -> list[Any]:
    """Bad bytes in one cell must not stop every search."""
    with decoding(db, lambda data: data.decode(errors="replace")):
        return query(db, *arguments)


def _watch(writer: Writer, name: str, followed: Followed) -> None:
    db = writer.db
    present = {row[1] for row in execute(db, f"PRAGMA table_xinfo({quote(name)})")}
    if missing := [column for column in (followed.key, *followed.columns) if column not in present]:
        trouble = f"has lost {missing[0]!r}" if present else "is gone"
        raise OptionError(f"the followed table {name!r} {trouble}; `follow` it anew or `unfollow` it")
    triggers.install(db, name, followed)
    _drop_orphans(writer, name, followed)


def _drop_orphans(writer: Writer, name: str, followed: Followed) -> None:
    keys = _read(writer.db, execute, f"SELECT +{quote(followed.key)} FROM {quote(name)}")
    _drop_all_but(writer, name, {_id(followed, key) for (key,) in keys})


def _drop_all_but(writer: Writer, name: str, kept: set[str]) -> None:
    db, source = writer.db, _source(name)
    writer.delete([id for id in claims.all_ids(db, source) if id not in kept])
    claims.unmark(db, source, [id for id in claims.marks_of(db, source) if id not in kept])


def _refresh(writer: Writer, name: str, ids: set[str], last: int) -> bool:
    """Index the table's rows in the queue up to `last`, which have these ids. Returns whether any got a vector."""
    db, source, followed = writer.db, _source(name), writer.state.follows[name]
    keys, records = {}, {}
    troubles: dict[str, tuple[aside.Cause, str]] = {}
    for key, *cells in _queued_rows(db, name, followed, last):
        id = _id(followed, key)
        keys[id] = key
        try:
            _, records[id] = encode(_document(followed, key, cells))
        except DocumentError as error:
            troubles[id] = "values", f"not indexed: {error}"
    ids = ids | keys.keys()  # Under a collation, a queued key also finds its other spellings.
    ours = {id for id, (owner, _) in claims.owners(db, list(ids)).items() if owner == source}
    for id in writer.records([id for id in records if id not in ours]):
        troubles[id] = "id", f"not indexed: the id is another document's; follow {name!r} with a `prefix`"
    for id, reason in writer.unfit([item for item in records.items() if item[0] not in troubles]).items():
        troubles[id] = "fields", f"not indexed: {reason}"
    fit = {id: record for id, record in records.items() if id not in troubles}
    vectors, failures = _embed(writer, list(fit.items()))
    for id, failure in failures.items():
        troubles[id] = "embedder", f"found only by keywords until `embed` succeeds: {failure}"

    writer.delete([id for id in ours if id not in fit])
    writer.put(list(fit.items()), vectors)
    claims.claim(db, [(id, source, "") for id in fit if id not in ours])
    aside.replace(db, source, list(ids), {id: (*trouble, keys[id]) for id, trouble in troubles.items()})
    return bool(vectors)


def _queued_rows(db: Connection, name: str, followed: Followed, last: int) -> list[Any]:
    table = quote(name)
    key, *columns = (f"{table}.{quote(column)}" for column in (followed.key, *followed.columns))
    queued = f"SELECT +key FROM {queue.name} WHERE source = ? AND id <= ?"
    # A plus sign keeps the application's converters away.
    query = f"SELECT +{', +'.join([key, *columns])} FROM {table} WHERE {key} IN ({queued})"
    return _read(db, execute, query, [name, last])


def _document(followed: Followed, key: Any, cells: Sequence[Any]) -> dict[str, Any]:
    document = {"id": key if type(key) is int and not followed.prefix else _id(followed, key)}
    for column, cell in zip(followed.columns, cells, strict=True):
        document[followed.names.get(column, column)] = _value(cell, followed.kinds.get(column))
    return document


def _embed(writer: Writer, records: list[tuple[str, bytes]]) -> tuple[dict[str, bytes], dict[str, str]]:
    """The vectors that could be made, and why the others could not."""
    try:
        return writer.embed(records), {}
    except StorageError:
        raise
    except Exception as error:  # The embedder is the application's code, and may raise anything.
        if len(records) == 1:
            return {}, {records[0][0]: f"{type(error).__name__}: {error}".encode(errors="replace").decode()}
    vectors: dict[str, bytes] = {}
    failures: dict[str, str] = {}
    for record in records:
        made, failed = _embed(writer, [record])
        vectors |= made
        failures |= failed
    return vectors, failures


def _value(cell: Any, kind: str | None) -> Any:
    """One odd cell must not stop every search, so what cannot be a document's value is left as text or out."""
    try:
        value = cell if kind is None or cell is None else _READERS[kind](cell)
        storable(value)
    except (TypeError, ValueError, RecursionError):
        return cell if isinstance(cell, str) else None
    return value


def _id(followed: Followed, key: Any) -> str:
    """An id is never empty, and holds no NUL."""
    text = key.hex() if isinstance(key, bytes) else str(key).replace("\0", "\N{SYMBOL FOR NULL}")
    return followed.prefix + text or '""'


def _source(name: str) -> str:
    return f"table {name}"
