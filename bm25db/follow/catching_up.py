"""Keeping the index in step with a table in the same database.

ORM events miss bulk updates, cascades and raw SQL, so triggers put the key of every changed row in a queue,
which is processed before the next read. A row that cannot be indexed is set aside, so that the rest goes on.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

from bm25db.document.records import Encoded, encode
from bm25db.errors import DocumentError, OptionError, StorageError
from bm25db.follow.rows import documents_of_rows, id_of_row
from bm25db.store import MAX_FIELDS, ROWID, Cause, Followed, Tables, Vector, Writer, source_of_table

Embed: TypeAlias = Callable[[Tables, Sequence[Encoded]], dict[str, Vector]]  # Gives the vectors of records, by id.

# A step that a person who is typing hardly notices.
_STEP_ROWS, _STEP_ROWS_WITH_VECTORS, _STEP_BYTES = 100, 2, 64 << 10


def refuse_deleting(writer: Writer, ids: Sequence[str]) -> None:
    """Raises DocumentError for the id of a followed row: the row would stay, and not be indexed again."""
    sources = set(map(source_of_table, writer.settings.follows))
    for id, (source, _) in writer.claims.owners(ids).items() if sources else ():
        if source in sources:
            raise DocumentError(f"the id {id!r} belongs to the followed {source}; delete its row there")


def is_behind(tables: Tables) -> bool:
    follows = tables.settings.follows
    return bool(follows) and (
        tables.application.has_queued()
        or any(tables.application.triggers(name).missing() or _worth_trying(tables, name) for name in follows)
    )


def catch_up(writer: Writer, embed: Embed, retry: Sequence[Cause] = (), briefly: bool = False) -> None:
    """Rows that were set aside get another try if their cause has gone, or is among `retry`.

    `briefly` takes only the oldest few rows, and leaves the others in the queue.
    """
    writer.flush()  # So that the fields of documents that were just added count.
    for name, followed in writer.settings.follows.items():
        if writer.application.triggers(name).missing():
            _watch(writer, name, followed)
    if _work_off(writer, embed, briefly):
        retry = [*retry, "embedder"]
    writer.publish()  # This frees the ids and fields of the documents that have left.
    if writer.application.has_queued():
        return
    for name in writer.settings.follows:
        writer.application.enqueue(name, _worth_trying(writer, name, retry))
    _work_off(writer, embed, briefly)


def _worth_trying(tables: Tables, name: str, causes: Sequence[Cause] = ()) -> list[Any]:
    causes = [*causes, "fields"] if _has_room(tables, [name]) else causes
    return tables.set_aside.worth_trying(source_of_table(name), causes)


def _has_room(tables: Tables, names: Iterable[str]) -> bool:
    """Whether all keys of these followed tables can become searched fields."""
    keys = set(tables.fields)
    for followed in map(tables.settings.follows.__getitem__, names):
        keys.update(followed.related, (followed.names.get(column, column) for column in followed.columns))
    return tables.settings.weights is not None or len(keys) <= MAX_FIELDS


def _work_off(writer: Writer, embed: Embed, briefly: bool) -> bool:
    """Empty the queue, or take a step. Returns whether a row got a vector, which shows that the embedder works."""
    application, follows, embedded = writer.application, writer.settings.follows, False
    most_rows = _STEP_ROWS_WITH_VECTORS if writer.settings.embedding else _STEP_ROWS
    while rows := application.oldest_queued(most_rows, _STEP_BYTES) if briefly else application.oldest_queued():
        last = rows[-1].id
        for name, followed in follows.items():
            if keys := [row.key for row in rows if row.table == name and row.key is not None]:
                embedded |= _refresh(writer, embed, name, {id_of_row(followed, key) for key in keys}, last)
        application.dequeue(last)
        if briefly:
            break
    return embedded


def _watch(writer: Writer, name: str, followed: Followed) -> None:
    for table, selection in (name, followed), *((route[-1].table, route[-1]) for route in followed.routes()):
        present = writer.application.declarations.columns(table)
        if missing := [column for column in selection.used_columns() if column not in (*present, ROWID)]:
            trouble = f"has lost {missing[0]!r}" if present else "is gone"
            raise OptionError(f"the followed table {table!r} {trouble}; `follow` {name!r} anew or `unfollow` it")
    writer.application.triggers(name).install()
    drop_all_but(writer, name, {id_of_row(followed, key) for key in writer.application.keys(name)})


def drop_all_but(writer: Writer, name: str, kept: set[str]) -> None:
    source = source_of_table(name)
    writer.delete([id for id in writer.claims.all_ids(source) if id not in kept])
    writer.claims.unmark(source, [id for id in writer.claims.marks_of(source) if id not in kept])


def _refresh(writer: Writer, embed: Embed, name: str, ids: set[str], last: int) -> bool:
    """Index the table's rows in the queue up to `last`, which have these ids. Returns whether any got a vector."""
    source, followed = source_of_table(name), writer.settings.follows[name]
    keys, records = {}, {}
    troubles: dict[str, tuple[Cause, str]] = {}
    writer.application.note_joins(name, last)
    for key, document in documents_of_rows(writer.application, name, followed, last):
        id = id_of_row(followed, key)
        keys[id] = key
        try:
            _, records[id] = encode(document)
        except DocumentError as error:
            troubles[id] = "values", f"not indexed: {error}"
    ids = ids | keys.keys()  # Under a collation such as NOCASE, the key "a" also finds the row "A".
    ours = {id for id, (owner, _) in writer.claims.owners(list(ids)).items() if owner == source}
    for id in writer.records([id for id in records if id not in ours]):
        troubles[id] = "id", f"not indexed: the id is another document's; follow {name!r} with a `prefix`"
    if not _has_room(writer, writer.settings.follows):
        for id, reason in writer.unfit([(id, record) for id, record in records.items() if id not in troubles]).items():
            troubles[id] = "fields", f"not indexed: {reason}"
    fit = {id: record for id, record in records.items() if id not in troubles}
    vectors, failures = _embed(writer, embed, list(fit.items()))
    for id, failure in failures.items():
        troubles[id] = "embedder", f"found only by keywords until `embed` succeeds: {failure}"
    writer.delete([id for id in ours if id not in fit])
    writer.put(list(fit.items()), vectors)
    writer.claims.claim([(id, source, "") for id in fit if id not in ours])
    writer.set_aside.replace(source, list(ids), {id: (*trouble, keys[id]) for id, trouble in troubles.items()})
    return bool(vectors)


def _embed(writer: Writer, embed: Embed, records: list[Encoded]) -> tuple[dict[str, Vector], dict[str, str]]:
    """The vectors that could be made, and why the others could not."""
    try:
        return embed(writer, records), {}
    except StorageError:
        raise
    except Exception as error:  # The embedder is the application's code, and may raise anything.
        if len(records) == 1:
            id, _ = records[0]
            return {}, {id: f"{type(error).__name__}: {error}".encode(errors="replace").decode()}
    vectors: dict[str, Vector] = {}
    failures: dict[str, str] = {}
    for record in records:
        made, failed = _embed(writer, embed, [record])
        vectors |= made
        failures |= failed
    return vectors, failures
