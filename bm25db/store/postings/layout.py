"""The bytes of the lengths table, which says what each window of a segment is. All numbers are little-endian.

numbers   for each document an i64: its number less that of the one before
windows   for each window a u32 field length, u16 field id and u16 document
openings  for each window a bit, highest first: whether it is the first of its text
lines     for each line a u32: the place of its last word, less that of the line before
starts    for each window a u32: the offset in its text, in characters, where it begins

Each is compressed by itself.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import groupby

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import bindparam, select

from bm25db.arrays import Integers, Mask, find
from bm25db.store.postings.inversion import Windows
from bm25db.store.postings.segments import Segment
from bm25db.store.sqlite.compression import compress, decompress
from bm25db.store.sqlite.schema import lengths
from bm25db.store.sqlite.sql import Connection, Insert, Statement, damaged

_WINDOW_ROW = np.dtype([("length", "<u4"), ("field", "<u2"), ("document", "<u2")])

_of_segment = lengths.c.segment == bindparam("segment")
_READ = Statement(lambda: select(*lengths.c[1:]).where(_of_segment))
_WRITE = Insert(lengths)
_DROP = Statement(lambda: lengths.delete().where(_of_segment))


class Layout:
    """A segment's row of the lengths table, decoded as far as it is needed. It never changes."""

    def __init__(self, *columns: bytes) -> None:
        self._numbers, self._windows, self._openings, self._lines, self._starts = columns

    @cached_property
    def numbers(self) -> Integers:
        """The number of each document."""
        return np.frombuffer(decompress(self._numbers), "<i8").cumsum()

    @cached_property
    def windows(self) -> Windows:
        rows = self.read_windows()
        return Windows(
            rows["document"], rows["field"], rows["length"], self.read_openings(len(rows)), self.read_starts()
        )

    def read_windows(self) -> NDArray[np.void]:
        return np.frombuffer(decompress(self._windows), _WINDOW_ROW)

    def read_openings(self, windows: int) -> Mask:
        return np.unpackbits(np.frombuffer(decompress(self._openings), np.uint8), count=windows).view(np.bool_)

    def read_starts(self) -> Integers:
        return np.frombuffer(decompress(self._starts), "<u4")

    def read_line_ends(self) -> Integers:
        """The place of the last word of each line."""
        return np.frombuffer(decompress(self._lines), "<u4").cumsum(dtype=np.uint32)


class Layouts:
    """`layouts` is a cache, by segment token."""

    def __init__(self, db: Connection, layouts: dict[int, Layout]) -> None:
        self._db, self._layouts = db, layouts

    def layout(self, segment: Segment) -> Layout:
        layout = self._layouts.get(segment.token)
        if layout is None:
            rows = _READ(self._db, segment=segment.id)
            if not rows:
                raise damaged(f"the lengths of segment {segment.id} are missing")
            self._layouts[segment.token] = layout = Layout(*rows[0])
        return layout

    def write_layout(
        self, segment: int, numbers: Sequence[int] | Integers, windows: Windows, line_ends: Integers
    ) -> None:
        _WRITE(self._db, [(segment, *packed_layout(numbers, windows, line_ends))])

    def drop_layout(self, segment: int) -> None:
        _DROP(self._db, segment=segment)


def locate(
    segments: Sequence[Segment], layout: Callable[[Segment], Layout], numbers: Sequence[int]
) -> Iterator[tuple[int, list[int], Integers]]:
    """For ascending numbers: the list index of each segment that has some, those numbers, and their offsets."""
    firsts = [segment.first for segment in segments]
    for at, group in groupby(numbers, lambda number: bisect_right(firsts, number) - 1):
        own = list(group)
        offsets, present = find(layout(segments[at]).numbers if at >= 0 else np.zeros(0, int), np.array(own))
        if not present.all():
            raise damaged("a document is in no segment")
        yield at, own, offsets


def packed_layout(numbers: Sequence[int] | Integers, windows: Windows, line_ends: Integers) -> list[bytes]:
    rows = np.empty(len(windows.documents), _WINDOW_ROW)
    rows["document"], rows["field"], rows["length"] = windows.documents, windows.fields, windows.lengths
    steps, lines = _steps(np.array(numbers, "<i8")), _steps(line_ends.astype("<u4"))
    arrays = steps, rows, np.packbits(windows.openings), lines, windows.starts.astype("<u4")
    return [compress(array.tobytes()) for array in arrays]


def _steps(values: Integers) -> Integers:
    steps = values.copy()
    steps[1:] -= values[:-1]
    return steps
