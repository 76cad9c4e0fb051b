"""Vectors by document number. vectors.data holds one unit vector per passage, as little-endian f32."""

from collections.abc import Iterable, Mapping, Sequence

from sqlalchemy import bindparam, exists, func, select

from bm25db.store.sqlite.schema import documents, vectors
from bm25db.store.sqlite.sql import Connection, Insert, Statement, among, clear, listed, replacing
from bm25db.store.tables.state import Embedding, State, new_token

_in_range = vectors.c.number.between(bindparam("low"), bindparam("high"))

_READ = Statement(lambda: select(vectors).where(among(vectors.c.number, "numbers")))
_READ_RANGE = Statement(lambda: select(vectors).where(_in_range).order_by(vectors.c.number))
_SIZES = Statement(
    lambda: select(vectors.c.number, func.length(vectors.c.data)).where(_in_range).order_by(vectors.c.number)
)
_COUNT = Statement(lambda: select(func.count()).select_from(vectors))
_ERASE = Statement(lambda: vectors.delete().where(among(vectors.c.number, "numbers")))
_LACKING = Statement(
    lambda: (
        select(documents)
        .where(documents.c.id > bindparam("after"), ~exists().where(vectors.c.number == documents.c.number))
        .order_by(documents.c.id)
        .limit(bindparam("limit"))
    )
)
_DROP_UNFIT = Statement(
    lambda: vectors.delete().where(
        vectors.c.number.not_in(select(documents.c.number))
        | (func.length(vectors.c.data) == 0)
        | (func.coalesce(func.length(vectors.c.data) % bindparam("width"), 1) != 0)
    )
)
write = Insert(vectors, replacing)


def read(db: Connection, numbers: Iterable[int]) -> dict[int, bytes]:
    return dict(_READ(db, numbers=listed(list(numbers))))


def read_range(db: Connection, low: int, high: int) -> list[tuple[int, bytes]]:
    return _READ_RANGE(db, low=low, high=high)


def sizes(db: Connection, low: int, high: int) -> list[tuple[int, int]]:
    return _SIZES(db, low=low, high=high)


def count(db: Connection) -> int:
    total: int = _COUNT(db)[0][0]
    return total


def update(db: Connection, state: State, given: Mapping[int, bytes]) -> bool:
    """Set the vectors of documents that are already in a segment. Returns whether any differed."""
    stored = read(db, given)
    rows = [(number, data) for number, data in given.items() if stored.get(number) != data]
    if rows and state.embedding:
        write(db, rows)
        state.embedding.token = new_token()
    return bool(rows)


def erase(db: Connection, numbers: Sequence[int]) -> None:
    _ERASE(db, numbers=listed(numbers))


def drop_unfit(db: Connection, state: State) -> None:
    """Those of the wrong size, or without a document."""
    _DROP_UNFIT(db, width=4 * state.embedding.dimension if state.embedding else 0)


def lacking(db: Connection, after: str, limit: int) -> dict[str, int]:
    """The ids and numbers of the next documents without a vector."""
    return dict(_LACKING(db, after=after, limit=limit))


def reset(db: Connection, state: State, embedding: Embedding | None) -> None:
    clear(db, vectors)
    state.embedding = embedding
