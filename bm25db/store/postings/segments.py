"""Segments: the postings and lengths of up to 65,536 documents, written once and masked on delete.

All numbers are little-endian.

postings.key        segment << 32 | term id
postings.entries    for each window with the term, ascending, a u32: window << 8 | (count - 1)
postings.positions  for each entry, `count` ascending bytes: the term's positions in that window
lengths.numbers     compressed; for each document an i64: its number less that of the one before
lengths.windows     compressed; for each window a u32 field length, u16 field id and u16 document
lengths.openings    compressed; for each window a bit: whether it is the first of its text
segments.deletions  for each document a bit: whether it is deleted

Bits are packed highest first. Segments in order of id hold ascending ranges of document numbers.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import bindparam, func, literal_column, select

from bm25db.arrays import Integers, Mask, is_first
from bm25db.store.postings.inversion import WINDOW, Inverted, Packed
from bm25db.store.sqlite.compression import compress, decompress
from bm25db.store.sqlite.schema import columns, lengths, postings, segments
from bm25db.store.sqlite.sql import Connection, Insert, Statement, damaged, each, listed, replacing
from bm25db.store.tables.state import new_token

MAX_DOCUMENTS = 1 << 16
MAX_BYTES = 24 << 20  # Of records. With MAX_DOCUMENTS it bounds a load's memory and a merge's pause.


@dataclass(frozen=True)
class Segment:
    id: int
    token: int  # Random, because a merge or a rollback hands an id on to other contents.
    first: int  # The lowest document number.
    size: int
    live_bytes: int
    dead_bytes: int = 0
    dead: int = 0
    scrubbed: int = 0  # How many of the dead are gone from the columns too.
    deletions: bytes | None = None

    def live(self) -> Mask:
        bits = np.frombuffer(self.deletions or b"\0", np.uint8)
        return ~np.unpackbits(bits, count=self.size).view(np.bool_)

    def lacks_all(self, deletions: bytes | None) -> bool:
        """Whether what was read while those documents were deleted is still complete. A rollback brings them back."""
        return not deletions or not int.from_bytes(deletions) & ~int.from_bytes(self.deletions or b"")

    def without(self, offsets: Integers, record_bytes: int) -> "Segment":
        deleted = ~self.live()
        deleted[offsets] = True
        return replace(
            self,
            live_bytes=self.live_bytes - record_bytes,
            dead_bytes=self.dead_bytes + record_bytes,
            dead=self.dead + len(offsets),
            deletions=np.packbits(deleted).tobytes(),
        )

    def save(self, db: Connection) -> None:
        _WRITE_SEGMENT(db, [astuple(self)])


class Layout:
    """A segment's row of the lengths table, decoded as far as it is needed."""

    def __init__(self, numbers: bytes, windows: bytes, openings: bytes) -> None:
        self._numbers, self._windows, self._openings = numbers, windows, openings
        self.vectors: Any = None  # Kept here by semantic search, so that they go when the segment does.

    @cached_property
    def numbers(self) -> Integers:
        return np.frombuffer(decompress(self._numbers), "<i8").cumsum()

    @cached_property
    def windows(self) -> NDArray[np.uint64]:
        """`inversion.WINDOW` records as plain integers, which NumPy gathers faster."""
        return np.frombuffer(decompress(self._windows), "<u8")

    @cached_property
    def bounds(self) -> NDArray[np.uint32]:
        """Document d has the windows from `bounds[d]` up to `bounds[d + 1]`."""
        counts = np.bincount(self.windows.view(WINDOW)["document"], minlength=len(self.numbers))
        return np.append(0, counts).cumsum(dtype=np.uint32)

    @cached_property
    def texts(self) -> Integers:
        """For each window, which text it is in, from 1."""
        bits = np.frombuffer(decompress(self._openings), np.uint8)
        return np.unpackbits(bits, count=len(self.windows)).cumsum(dtype=np.int32)


class Layouts(dict[int, Layout]):
    """Layouts by segment token. They never change, so they outlive commits."""

    def of(self, db: Connection, segment: Segment) -> Layout:
        layout = self.get(segment.token)
        if layout is None:
            rows = _READ_LAYOUT(db, segment=segment.id)
            if not rows:
                raise damaged(f"the lengths of segment {segment.id} are missing")
            self[segment.token] = layout = Layout(*rows[0][1:])
        return layout

    def keep(self, current: Sequence[Segment]) -> None:
        for token in set(self) - {segment.token for segment in current}:
            self.pop(token, None)


def _postings_statements(*selected: Any) -> tuple[Statement, Statement]:
    """For one term, and for runs of terms, each given as `first id << 32 | last id`."""

    def where(condition: Callable[[Any], Any]) -> Any:
        base = segments.c.id.bitwise_lshift(literal_column("32"))
        return select(segments.c.id, *selected).where(condition(base)).order_by(segments.c.id)

    def in_runs(base: Any) -> Any:
        run = each("runs")
        return postings.c.key.between(base + run.bitwise_rshift(32), base + run.bitwise_and(0xFFFFFFFF))

    return Statement(lambda: where(lambda base: postings.c.key == base + bindparam("term"))), Statement(
        lambda: where(in_runs)
    )


def _key_range() -> Any:
    return postings.c.key.between(bindparam("low"), bindparam("high"))


_READ_SEGMENTS = Statement(lambda: select(segments).order_by(segments.c.id))
_READ_LAYOUT = Statement(lambda: select(lengths).where(lengths.c.segment == bindparam("segment")))
_READ_ENTRIES = _postings_statements(postings.c.entries)
_READ_POSITIONS = _postings_statements(postings.c.entries, postings.c.positions)
_READ_ALL_POSTINGS = Statement(lambda: select(postings).where(_key_range()))
_COUNT_STRAYS = Statement(
    lambda: select(func.count()).where(postings.c.key.bitwise_rshift(32).not_in(select(segments.c.id)))
)
_WRITE_SEGMENT = Insert(segments, replacing)
_WRITE_LAYOUT = Insert(lengths)
_WRITE_POSTINGS = Insert(postings)
_DROP = [
    Statement(lambda: postings.delete().where(_key_range())),
    Statement(lambda: lengths.delete().where(lengths.c.segment == bindparam("segment"))),
    Statement(lambda: columns.delete().where(columns.c.segment == bindparam("segment"))),
    Statement(lambda: segments.delete().where(segments.c.id == bindparam("segment"))),
]


def read_segments(db: Connection) -> list[Segment]:
    return [Segment(*row) for row in _READ_SEGMENTS(db)]


def read_postings(db: Connection, terms: Sequence[int], positions: bool) -> list[Any]:
    """The segment id, entries and, if asked, positions of these terms and no others, in order of segment."""
    of_one, of_many = _READ_POSITIONS if positions else _READ_ENTRIES
    if len(terms) == 1:
        return of_one(db, term=terms[0])
    ids = np.sort(np.array(terms, np.int64))  # Terms are numbered alphabetically, so completions come in runs.
    starts = is_first(ids - np.arange(len(ids)))
    return of_many(db, runs=listed((ids[starts] << 32 | ids[np.roll(starts, -1)]).tolist()))


def read_tokens(db: Connection, segment: Segment) -> NDArray[np.int64]:
    """All of a segment's postings, as `term id << 32 | place`."""
    rows = _READ_ALL_POSTINGS(db, **_keys_of(segment))
    entries = np.frombuffer(b"".join(row[1] for row in rows), "<u4").astype(np.int64)
    terms = np.array([row[0] & 0xFFFFFFFF for row in rows], np.int64).repeat([len(row[1]) // 4 for row in rows])
    positions = np.frombuffer(b"".join(row[2] for row in rows), np.uint8)
    return (terms << 32 | entries & ~0xFF).repeat((entries & 0xFF) + 1) | positions


def count_strays(db: Connection) -> int:
    strays: int = _COUNT_STRAYS(db)[0][0]
    return strays


def write_segment(
    db: Connection, id: int, numbers: Sequence[int], record_bytes: int, inverted: Inverted, term_ids: Integers
) -> Segment:
    _WRITE_POSTINGS(db, _posting_rows(id, inverted.packed, term_ids))
    arrays = np.diff(numbers, prepend=0).astype("<i8"), inverted.windows, np.packbits(inverted.openings)
    _WRITE_LAYOUT(db, [(id, *(compress(array.tobytes()) for array in arrays))])
    segment = Segment(id, new_token(), numbers[0], len(numbers), record_bytes)
    segment.save(db)
    return segment


def drop_segment(db: Connection, segment: Segment) -> None:
    for drop in _DROP:
        drop(db, segment=segment.id, **_keys_of(segment))


def _keys_of(segment: Segment) -> dict[str, int]:
    return {"low": segment.id << 32, "high": segment.id << 32 | 0xFFFFFFFF}


def _posting_rows(segment: int, packed: Packed, term_ids: Integers) -> Iterator[tuple[int, Any, Any]]:
    # The driver binds a bytearray at once, while for bytes it first looks for an adapter.
    entries, positions = bytearray(packed.entries.astype("<u4", copy=False).data), bytearray(packed.positions.data)
    keys = segment << 32 | term_ids[packed.terms]
    order, entry_bounds, bounds = keys.argsort(), packed.entry_bounds * 4, packed.position_bounds
    table = (keys[order], entry_bounds[order], entry_bounds[order + 1], bounds[order], bounds[order + 1])
    for key, a, b, c, d in zip(*(column.tolist() for column in table), strict=True):
        yield key, entries[a:b], positions[c:d]
