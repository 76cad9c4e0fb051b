"""Vectors by document number. vectors.data holds one unit vector per passage, as little-endian f32.

vectors.digest stands for the model and the text that it read. It is NULL where the caller brought the vector.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import bindparam, exists, func, select

from bm25db.arrays import Integers
from bm25db.store.cache import Cache
from bm25db.store.sqlite.schema import documents, vectors
from bm25db.store.sqlite.sql import Connection, Insert, Statement, among, clear, damaged, listed, replacing
from bm25db.store.tables.state import State, VectorModel, new_token

_READ_AT_ONCE = 1024  # Documents.

_in_range = vectors.c.number.between(bindparam("low"), bindparam("high"))

_READ = Statement(lambda: select(vectors).where(among(vectors.c.number, "numbers")))
_one_of_each = select(func.min(vectors.c.number)).where(among(vectors.c.digest, "digests")).group_by(vectors.c.digest)
_WITH_DIGESTS = Statement(lambda: select(vectors).where(vectors.c.number.in_(_one_of_each.correlate(None))))
_READ_RANGE = Statement(lambda: select(vectors.c.data).where(_in_range).order_by(vectors.c.number))
_SIZES = Statement(
    lambda: select(vectors.c.number, func.length(vectors.c.data)).where(_in_range).order_by(vectors.c.number)
)
_COUNT = Statement(lambda: select(func.count()).select_from(vectors))
_ERASE = Statement(lambda: vectors.delete().where(among(vectors.c.number, "numbers")).returning(vectors))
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
_WRITE = Insert(vectors, replacing)


class Vector(NamedTuple):
    data: bytes
    digest: str | None = None

    @property
    def nbytes(self) -> int:
        return len(self.data)


class Matrix(NamedTuple):
    offsets: Integers  # Of each row's document.
    rows: NDArray[np.float32]


class Vectors:
    """The stored vectors. Changing those of indexed documents gives the model a new token, which caches go by."""

    def __init__(self, db: Connection, state: State, erased: Cache) -> None:
        self._db = db
        self._state = state
        self._erased = erased

    def read(self, numbers: Iterable[int]) -> dict[int, Vector]:
        return {number: Vector(data, digest) for number, data, digest in _READ(self._db, numbers=listed(list(numbers)))}

    def with_digests(self, digests: Sequence[str]) -> dict[str, Vector]:
        """Those that are stored, or that were erased a short while ago."""
        erased = {digest: vector for digest in digests if (vector := self._erased.peek(digest))}
        stored = _WITH_DIGESTS(self._db, digests=listed(digests))
        return erased | {digest: Vector(data, digest) for _, data, digest in stored}

    def sizes(self, low: int, high: int) -> list[tuple[int, int]]:
        return _SIZES(self._db, low=low, high=high)

    def count(self) -> int:
        return int(_COUNT(self._db)[0][0])

    def update(self, given: Mapping[int, Vector]) -> None:
        """Set the vectors of documents that are already in a segment."""
        stored = self.read(given)
        rows = [(number, *vector) for number, vector in given.items() if stored.get(number) != vector]
        if rows and self._state.embedding:
            _WRITE(self._db, rows)
            self._state.embedding.token = new_token()

    def erase(self, numbers: Sequence[int]) -> None:
        for start in range(0, len(numbers), _READ_AT_ONCE):
            for _, data, digest in _ERASE(self._db, numbers=listed(numbers[start : start + _READ_AT_ONCE])):
                if digest:
                    self._erased.get(digest, partial(Vector, data, digest))

    def drop_unfit(self) -> None:
        """Those of the wrong size, or without a document."""
        _DROP_UNFIT(self._db, width=4 * self._state.embedding.dimension if self._state.embedding else 0)

    def lacking(self, after: str, limit: int) -> dict[str, int]:
        """The ids and numbers of the next documents without a vector."""
        return dict(_LACKING(self._db, after=after, limit=limit))

    def reset(self, model: VectorModel | None) -> None:
        clear(self._db, vectors)
        self._state.embedding = model

    def write(self, rows: Iterable[tuple[int, Vector]]) -> None:
        """Store the vectors of documents that are in no segment yet."""
        _WRITE(self._db, ((number, *vector) for number, vector in rows))

    def matrix(self, numbers: Integers, dimension: int) -> Matrix:
        """All vectors of the documents with these ascending numbers."""
        width = 4 * dimension
        owners, sizes = np.array(self.sizes(numbers.item(0), numbers.item(-1)), np.int64).reshape(-1, 2).T
        if (sizes % width).any():
            raise damaged("a vector has the wrong size")
        rows = np.empty((sizes.sum() // width, dimension), "<f4")
        buffer, filled = rows.reshape(-1).view(np.uint8), 0
        for start in range(0, len(owners), _READ_AT_ONCE):
            part = owners[start : start + _READ_AT_ONCE]
            data = b"".join(data for (data,) in _READ_RANGE(self._db, low=part.item(0), high=part.item(-1)))
            buffer[filled : filled + len(data)] = np.frombuffer(data, np.uint8)
            filled += len(data)
        return Matrix(numbers.searchsorted(owners).repeat(sizes // width), rows)
