"""Vectors by document number. vectors.data holds one unit vector per passage, as little-endian f32.

vectors.digest stands for the model and the text that it read. It is NULL where the caller brought the vector.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import bindparam, exists, func, select

from bm25db.arrays import Integers, Mask
from bm25db.errors import DamagedError
from bm25db.store.cache import Cache
from bm25db.store.sqlite.schema import codes, documents, vectors
from bm25db.store.sqlite.sql import Connection, Insert, Statement, among, clear, damaged, listed, replacing
from bm25db.store.tables.codes import SPAN, Codes, encode, sums_of
from bm25db.store.tables.state import State, VectorModel, new_token

_READ_AT_ONCE = 1024  # Documents.

_in_range = vectors.c.number.between(bindparam("low"), bindparam("high"))

_READ = Statement(lambda: select(vectors).where(among(vectors.c.number, "numbers")))
_one_of_each = select(func.min(vectors.c.number)).where(among(vectors.c.digest, "digests")).group_by(vectors.c.digest)
_WITH_DIGESTS = Statement(lambda: select(vectors).where(vectors.c.number.in_(_one_of_each.correlate(None))))
_ROWS = Statement(
    lambda: (
        select(vectors.c.number, vectors.c.data).where(among(vectors.c.number, "numbers")).order_by(vectors.c.number)
    )
)
_SPANS = Statement(lambda: select(vectors.c.number - vectors.c.number % SPAN).distinct())
_SIZES = Statement(
    lambda: select(vectors.c.number, func.length(vectors.c.data)).where(_in_range).order_by(vectors.c.number)
)
_COUNT = Statement(lambda: select(func.count()).select_from(vectors))
_ERASE = Statement(lambda: vectors.delete().where(among(vectors.c.number, "numbers")).returning(vectors))
_LACKING = Statement(
    lambda: (
        select(documents.c.id, documents.c.number)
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
_TOKENS = Statement(lambda: select(codes.c.first, codes.c.token))
_UNCODED = Statement(lambda: select(codes.c.first).where(func.length(codes.c.data) == 0))
_READ_CODES = Statement(lambda: select(codes.c.data).where(codes.c.first == bindparam("first")))
_SET_CODES = Statement(lambda: codes.update().where(codes.c.first == bindparam("at")).values(data=bindparam("data")))
_WRITE_CODES = Insert(codes, replacing)


class Vector(NamedTuple):
    data: bytes
    digest: str | None = None

    @property
    def nbytes(self) -> int:
        return len(self.data)


def _is_sound(rows: NDArray[np.float32]) -> Mask:
    """Every vector was stored with a length of 1 or 0."""
    squares = np.einsum("ij,ij->i", rows, rows)
    sound: Mask = (abs(squares - 1) < 1e-4) | (squares == 0)
    return sound


class Vectors:
    """The stored vectors and their codes. An update gives the model a new token, so that readers see a new commit."""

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
            self._code_large([number for number, _, _ in rows])

    def erase(self, numbers: Sequence[int]) -> None:
        for start in range(0, len(numbers), _READ_AT_ONCE):
            erased = _ERASE(self._db, numbers=listed(numbers[start : start + _READ_AT_ONCE]))
            self._drop_codes({number - number % SPAN for number, _, _ in erased})
            for _, data, digest in erased:
                if digest:
                    self._erased.get(digest, partial(Vector, data, digest))

    def rebuild(self) -> None:
        """Drop those that are damaged or without a document, and write all codes anew."""
        _DROP_UNFIT(self._db, width=4 * self._dimension)
        spans = [first for (first,) in _SPANS(self._db)]
        for first in spans:
            numbers, rows = self._unchecked(range(first, first + SPAN))
            sound = _is_sound(rows)
            with suppress(DamagedError):  # Then the codes are at fault.
                if (stored := self._stored_codes(first)) and np.array_equal(stored.numbers, numbers):
                    sound &= stored.sums == sums_of(rows)
            _ERASE(self._db, numbers=listed(numbers[~sound].tolist()))
        clear(self._db, codes)
        self._drop_codes(spans)
        self.write_codes(spans)

    def lacking(self, after: str, limit: int) -> dict[str, int]:
        """The ids and numbers of the next documents without a vector."""
        return dict(_LACKING(self._db, after=after, limit=limit))

    def reset(self, model: VectorModel | None) -> None:
        clear(self._db, vectors, codes)
        self._state.embedding = model

    def write(self, rows: Iterable[tuple[int, Vector]]) -> None:
        """Store the vectors of documents that are in no segment yet."""
        if written := [(number, *vector) for number, vector in rows]:
            _WRITE(self._db, written)
            self._code_large([number for number, _, _ in written])

    @property
    def _dimension(self) -> int:
        return self._state.embedding.dimension if self._state.embedding else 0

    def _unchecked(self, numbers: Iterable[int]) -> tuple[Integers, NDArray[np.float32]]:
        found, width = _ROWS(self._db, numbers=listed(list(numbers))), 4 * self._dimension
        if not width or any(not isinstance(data, bytes) or len(data) % width for _, data in found):
            raise damaged("a vector has the wrong size")
        owners = np.array([number for number, _ in found], np.int64).repeat([len(data) // width for _, data in found])
        return owners, np.frombuffer(b"".join([data for _, data in found]), "<f4").reshape(-1, self._dimension)

    def rows(self, numbers: Iterable[int]) -> tuple[Integers, NDArray[np.float32]]:
        """The vectors of these documents, after the ascending numbers of their documents."""
        owners, rows = self._unchecked(numbers)
        if not _is_sound(rows).all():
            raise damaged("a vector has changed since it was stored")
        return owners, rows

    def exact(self, span: Codes, chosen: Integers, keep: bool = False) -> NDArray[np.float32]:
        """The vectors at these places of a span, which are all those of some documents. `keep` reads it whole, once."""
        if span.exact is None and keep:
            span.exact = self.exact(span, np.arange(len(span.sums)))
        if span.exact is not None:
            return span.exact if len(chosen) == len(span.exact) else span.exact.take(chosen, axis=0)
        _, rows = self._unchecked(span.numbers.take(chosen).tolist())
        if not np.array_equal(sums_of(rows), span.sums.take(chosen)):
            raise damaged("a vector is missing, or has changed since it was stored")
        return rows

    def versions(self, firsts: Sequence[int]) -> list[tuple[int, int | None, int]]:
        """For each span, its first number and what tells its present vectors from all others."""
        tokens, model = dict(_TOKENS(self._db)), self._state.embedding
        return [(first, tokens.get(first), model.salt) for first in firsts] if model else []

    def codes(self, first: int) -> Codes:
        return self._stored_codes(first) or Codes(first, self._encoded(first), self._dimension)

    def _stored_codes(self, first: int) -> Codes | None:
        found = _READ_CODES(self._db, first=first)
        return Codes(first, found[0][0], self._dimension) if found and found[0][0] else None

    def _encoded(self, first: int) -> bytes:
        return encode(first, *self.rows(range(first, first + SPAN)))

    def _drop_codes(self, firsts: Iterable[int]) -> None:
        _WRITE_CODES(self._db, [(first, new_token(), b"") for first in firsts])

    def _code_large(self, changed: Sequence[int]) -> None:
        """Code the spans that a write changes much of, or brings to an end. The others can wait until closing."""
        counts = Counter(number - number % SPAN for number in changed)
        self._drop_codes(counts)
        ended = {number + 1 - SPAN for number in changed}
        self.write_codes([first for first, count in counts.items() if count >= SPAN // 4 or first in ended])

    def uncoded(self) -> list[int]:
        return [first for (first,) in _UNCODED(self._db)]

    def write_codes(self, firsts: Iterable[int]) -> None:
        for first in firsts:
            with suppress(DamagedError):  # A search reports a damaged vector, which need not stop a write.
                _SET_CODES(self._db, at=first, data=self._encoded(first))

    def problems(self) -> Iterator[str]:
        for first in sorted({row[0] for row in (*_TOKENS(self._db), *_SPANS(self._db))}):
            numbers, rows = self.rows(range(first, first + SPAN))
            stored = self._stored_codes(first)
            if stored and not (np.array_equal(stored.numbers, numbers) and np.array_equal(stored.sums, sums_of(rows))):
                yield f"those from document {first} on differ from their codes"
