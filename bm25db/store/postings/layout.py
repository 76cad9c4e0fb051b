"""The bytes of the lengths table, which says what each window of a segment is. All numbers are little-endian.

numbers   for each document an i64: its number less that of the one before
windows   for each window a u32 field length, u16 field id and u16 document
openings  for each window a bit, highest first: whether it is the first of its text
lines     for each line a u32: the place of its last word, less that of the line before
starts    for each window a u32: the offset in its text, in characters, where it begins

Each is compressed by itself.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import bindparam, select

from bm25db.arrays import Integers, Mask, find, ranges
from bm25db.store.postings.inversion import MAX_WINDOWS, Windows
from bm25db.store.postings.segments import Segment, Segments
from bm25db.store.sqlite.compression import compress, decompress
from bm25db.store.sqlite.schema import lengths
from bm25db.store.sqlite.sql import Connection, Insert, Statement, damaged

# Across segments, a place is `segment id << 33 | window << 8 | position`. The spare bit keeps segments apart.
SEGMENT_SHIFT = 33
_WINDOW_ROW = np.dtype([("length", "<u4"), ("field", "<u2"), ("document", "<u2")])

_of_segment = lengths.c.segment == bindparam("segment")
_READ = Statement(lambda: select(*lengths.c[1:]).where(_of_segment))
_WRITE = Insert(lengths)
_DROP = Statement(lambda: lengths.delete().where(_of_segment))


class Counts(NamedTuple):
    """Parallel arrays, in order of slot. A document has an item for each of its windows that holds a word."""

    slots: Integers
    fields: Integers
    counts: Integers
    lengths: Integers  # Of the whole field.


class Layout:
    """A segment's row of the lengths table, decoded as far as it is needed. It never changes."""

    def __init__(self, *columns: bytes) -> None:
        self._numbers, self._windows, self._openings, self._lines, self._starts = columns

    @cached_property
    def numbers(self) -> Integers:
        """The number of each document."""
        return np.frombuffer(decompress(self._numbers), "<i8").cumsum()

    @cached_property
    def rows(self) -> NDArray[np.uint64]:
        """The windows' rows as plain integers, which NumPy gathers faster."""
        return np.frombuffer(decompress(self._windows), "<u8")

    @cached_property
    def windows(self) -> Windows:
        rows, bits = self.rows.view(_WINDOW_ROW), np.frombuffer(decompress(self._openings), np.uint8)
        openings = np.unpackbits(bits, count=len(rows)).view(np.bool_)
        return Windows(
            rows["document"], rows["field"], rows["length"], openings, np.frombuffer(decompress(self._starts), "<u4")
        )

    @cached_property
    def bounds(self) -> NDArray[np.uint32]:
        """Document d has the windows from `bounds[d]` up to `bounds[d + 1]`."""
        counts = np.bincount(self.windows.documents, minlength=len(self.numbers))
        return np.append([0], counts).cumsum(dtype=np.uint32)

    @cached_property
    def texts(self) -> Integers:
        """For each window, which text it is in, from 1."""
        return self.windows.openings.cumsum(dtype=np.int32)

    @cached_property
    def text_starts(self) -> Integers:
        """For each window, the place at which its text begins."""
        return self.windows.openings.nonzero()[0].astype(np.uint32).take(self.texts - 1) << 8

    @cached_property
    def documents(self) -> NDArray[np.uint16]:
        """Of each window, side by side in memory."""
        return np.ascontiguousarray(self.windows.documents, np.uint16)

    @cached_property
    def line_ends(self) -> NDArray[np.uint32]:
        """The place of the last word of each line."""
        return np.frombuffer(decompress(self._lines), "<u4").cumsum(dtype=np.uint32)


class Layouts:
    """What the windows and places of some segments stand for. `layouts` is a cache, by segment token."""

    def __init__(self, db: Connection, segments: Segments, layouts: dict[int, Layout]) -> None:
        self._db, self._segments, self._layouts = db, segments, layouts

    def layout(self, segment: Segment) -> Layout:
        layout = self._layouts.get(segment.token)
        if layout is None:
            rows = _READ(self._db, segment=segment.id)
            if not rows:
                raise damaged(f"the lengths of segment {segment.id} are missing")
            self._layouts[segment.token] = layout = Layout(*rows[0])
        return layout

    def locate(self, numbers: Sequence[int]) -> Iterator[tuple[int, list[int], Integers]]:
        """For ascending numbers: the list index of each segment that has some, those numbers, and their offsets."""
        firsts = [segment.first for segment in self._segments]
        for at, group in groupby(numbers, lambda number: bisect_right(firsts, number) - 1):
            own = list(group)
            offsets, present = find(
                self.layout(self._segments[at]).numbers if at >= 0 else np.zeros(0, int), np.array(own)
            )
            if not present.all():
                raise damaged("a document is in no segment")
            yield at, own, offsets

    def _decoded(self, rows: list[Any]) -> Counts:
        entries = entries_of(rows)
        indices, by_id = (entries >> 8).astype(np.intp), self._segments.by_id
        windows, slots, end = np.empty(len(entries), "<u8"), np.empty(len(entries), np.int32), 0
        for id, data in rows:
            (segment, base), start, end = by_id[id], end, end + len(data) // 4
            windows[start:end], slots[start:end] = self.layout(segment).rows.take(indices[start:end]), base
        found = windows.view(_WINDOW_ROW)
        slots += found["document"]
        return Counts(slots, found["field"], (entries & 0xFF) + 1, found["length"])

    def slots_of_spans(self, first: Integers, last: Integers, fields: Mask) -> tuple[Integers, Mask]:
        """The slot of each ascending span of places, and whether it lies within one text of the marked fields."""
        opening, closing = first >> 8 & MAX_WINDOWS - 1, last >> 8 & MAX_WINDOWS - 1
        windows, slots, whole = np.empty(len(first), "<u8"), np.empty(len(first), np.int32), opening == closing
        crosses = not whole.all()
        try:
            for segment, base, part in self.by_segment(first):
                layout = self.layout(segment)
                windows[part], slots[part] = layout.rows.take(opening[part]), base
                if crosses:
                    whole[part] = layout.texts.take(opening[part]) == layout.texts.take(closing[part])
        except IndexError as error:
            raise damaged("a word's postings point outside their segment") from error
        found = windows.view(_WINDOW_ROW)
        slots += found["document"]
        return slots, whole & fields.take(found["field"], mode="clip")

    def counts_at(self, places: Integers) -> Counts:
        """Ascending places, as if one word stood in them all."""
        entries = (places & 0xFFFFFF00).astype("<u4")
        return self._decoded([(segment.id, entries[part].tobytes()) for segment, _, part in self.by_segment(places)])

    def line_lengths(self, first: Integers, last: Integers) -> Integers:
        """For each ascending span of places, the number of words in its line; 0 if it is not within one line."""
        found = np.zeros(len(first), np.int64)
        for segment, _, part in self.by_segment(first):
            layout, start, end = self.layout(segment), first[part].astype(np.uint32), last[part].astype(np.uint32)
            ends, lines = layout.line_ends, layout.line_ends.searchsorted(start)
            opening = layout.text_starts.take(start >> 8)
            line_start = np.maximum(opening, np.where(lines > 0, ends.take(lines - 1) + 1, 0))
            found[part] = np.where(end <= ends.take(lines), ends.take(lines) + 1 - line_start, 0)
        return found

    def windows_of(self, slots: Integers) -> Integers:
        """All windows of the documents with these ascending slots, each as `place >> 8`."""
        found = [np.zeros(0, np.int64)]
        for segment, _, offsets in self._segments.split(slots):
            bounds = self.layout(segment).bounds
            first = bounds.take(offsets).astype(np.int64)
            found.append(ranges(first, bounds.take(offsets + 1) - first) | segment.id << SEGMENT_SHIFT - 8)
        return np.concatenate(found)

    def describe_windows(self, windows: Integers) -> Iterator[tuple[int, int, int, int | None]]:
        """For each ascending window its slot, its field's id, and where in its text it starts and the next one does."""
        for segment, base, part in self.by_segment(windows << 8):
            documents, fields, _, openings, starts = self.layout(segment).windows
            for at in (windows[part] & MAX_WINDOWS - 1).tolist():
                end = None if at + 1 == len(starts) or openings[at + 1] else starts.item(at + 1)
                yield base + documents.item(at), fields.item(at), starts.item(at), end

    def by_segment(self, places: Integers) -> Iterator[tuple[Segment, int, slice]]:
        by_id = self._segments.by_id
        cuts = [*places.searchsorted([id << SEGMENT_SHIFT for id in by_id]).tolist(), len(places)]
        for (segment, base), start, end in zip(by_id.values(), cuts, cuts[1:], strict=False):
            if start < end:
                yield segment, base, slice(start, end)

    def write_layout(
        self, segment: int, numbers: Sequence[int] | Integers, windows: Windows, line_ends: Integers
    ) -> None:
        rows = np.empty(len(windows.documents), _WINDOW_ROW)
        rows["document"], rows["field"], rows["length"] = windows.documents, windows.fields, windows.lengths
        steps, lines = _steps(np.array(numbers, "<i8")), _steps(line_ends.astype("<u4"))
        arrays = steps, rows, np.packbits(windows.openings), lines, windows.starts.astype("<u4")
        _WRITE(self._db, [(segment, *(compress(array.tobytes()) for array in arrays))])

    def drop_layout(self, segment: int) -> None:
        _DROP(self._db, segment=segment)


def entries_of(rows: list[Any]) -> NDArray[np.uint32]:
    """The entries in rows of the postings table that have them as their second item."""
    return np.frombuffer(b"".join([row[1] for row in rows]), "<u4")


def _steps(values: Integers) -> Integers:
    steps = values.copy()
    steps[1:] -= values[:-1]
    return steps
