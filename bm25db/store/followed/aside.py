"""The followed rows that could not be indexed, or not embedded. Each has a mark, under its id, that says why."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias

import msgspec
from sqlalchemy import bindparam, exists, func, select

from bm25db.document.documents import pack, unpack
from bm25db.store.sqlite.schema import documents, marks, vectors
from bm25db.store.sqlite.sql import Connection, Statement, among, listed
from bm25db.store.tables.claims import Claims
from bm25db.store.tables.state import State, source_of_table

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
_NOT_INDEXED = Statement(lambda: select(func.count()).where(among(marks.c.source, "sources"), _cause != "embedder"))
_WORTH_TRYING = Statement(
    lambda: select(marks.c.mark).where(_of_source, among(_cause, "causes") | ((_cause == "id") & ~_has_document))
)


class SetAside:
    """Rows that wait for their cause to go, so that all other rows can be searched meanwhile."""

    def __init__(self, db: Connection, state: State) -> None:
        self._db = db
        self._state = state

    def replace(self, source: str, ids: Sequence[str], rows: Mapping[str, tuple[Cause, str, Any]]) -> None:
        """Drop the marks of these ids, and mark the rows, each with its cause, reason and key."""
        Claims(self._db).unmark(source, ids)
        Claims(self._db).mark(
            (
                (source, id, msgspec.json.encode(_Mark(cause, reason, pack(key))).decode())
                for id, (cause, reason, key) in rows.items()
            ),
        )

    def reasons(self) -> dict[str, str]:
        """Each row's id, with the reason. A missing vector does not count in an index that has given up vectors."""
        rows = [row for table in self._state.follows for row in _UNSOLVED(self._db, source=source_of_table(table))]
        found = {id: _decode(mark) for id, mark in rows}
        return {id: mark.reason for id, mark in found.items() if self._state.embedding or mark.cause != "embedder"}

    def count(self) -> int:
        """How many rows no search can find. One that lacks only its vector is found by its words."""
        count: int = _NOT_INDEXED(self._db, sources=listed(list(map(source_of_table, self._state.follows))))[0][0]
        return count

    def worth_trying(self, source: str, causes: Sequence[Cause]) -> list[Any]:
        """The keys of the rows with one of these causes, and of those whose id has become free."""
        return [unpack(_decode(mark).key) for (mark,) in _WORTH_TRYING(self._db, source=source, causes=listed(causes))]
