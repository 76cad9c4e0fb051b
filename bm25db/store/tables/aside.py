"""The followed rows that could not be indexed, or not embedded. Each has a mark, under its id, that says why."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias

import msgspec
from sqlalchemy import bindparam, exists, func, select

from bm25db.documents import pack, unpack
from bm25db.store.sqlite.schema import documents, marks, queue, vectors
from bm25db.store.sqlite.sql import Connection, Insert, Statement, among, listed
from bm25db.store.tables import claims

# The row's own values, an id that is another document's, the limit of fields, or the embedder.
Cause: TypeAlias = Literal["values", "id", "fields", "embedder"]


class _Mark(msgspec.Struct):
    cause: Cause
    reason: str
    key: bytes  # The row's key as MessagePack, which keeps its type.


_decode = msgspec.json.Decoder(_Mark).decode
_cause = func.json_extract(marks.c.mark, "$.cause")
_of_source = marks.c.source == bindparam("source")
_has_document = exists().where(documents.c.id == marks.c.key)
_has_vector = exists().where(documents.c.id == marks.c.key, vectors.c.number == documents.c.number)

_UNSOLVED = Statement(
    lambda: select(marks.c.key, marks.c.mark).where(_of_source, (_cause != "embedder") | ~_has_vector)
)
_WORTH_TRYING = Statement(
    lambda: select(marks.c.mark).where(_of_source, among(_cause, "causes") | ((_cause == "id") & ~_has_document))
)
_ENQUEUE = Insert(queue)


def replace(db: Connection, source: str, ids: Sequence[str], rows: Mapping[str, tuple[Cause, str, Any]]) -> None:
    """Drop the marks of these ids, and mark the rows, each with its cause, reason and key."""
    claims.unmark(db, source, ids)
    claims.mark(
        db,
        (
            (source, id, msgspec.json.encode(_Mark(cause, reason, pack(key))).decode())
            for id, (cause, reason, key) in rows.items()
        ),
    )


def reasons(db: Connection, source: str, embedding: bool) -> dict[str, str]:
    """A row lacks no vector once `embed` has given it one, or if the index has no `embedding` any more."""
    found = {id: _decode(mark) for id, mark in _UNSOLVED(db, source=source)}
    return {id: mark.reason for id, mark in found.items() if embedding or mark.cause != "embedder"}


def worth_trying(db: Connection, source: str, causes: Sequence[Cause]) -> list[Any]:
    """The keys of the rows with one of these causes, and of those whose id has become free."""
    return [unpack(_decode(mark).key) for (mark,) in _WORTH_TRYING(db, source=source, causes=listed(causes))]


def enqueue(db: Connection, table: str, keys: Sequence[Any]) -> None:
    _ENQUEUE(db, ((None, table, key) for key in keys))
