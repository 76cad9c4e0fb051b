"""The bytes of postings and lengths. No other module packs or unpacks them. All numbers are little-endian.

postings.key        segment << 32 | word id
postings.entries    for each window with the word, ascending, a u32: window << 8 | (count - 1)
postings.positions  for each entry, `count` ascending bytes: the word's positions in that window
lengths.numbers     compressed; for each document an i64: its number less that of the one before
lengths.windows     compressed; for each window a u32 field length, u16 field id and u16 document
lengths.openings    compressed; for each window a bit, highest first: whether it is the first of its text
lengths.lines       compressed; for each line a u32: the place of its last word, less that of the line before
lengths.starts      compressed; for each window a u32: the offset in its text, in characters, where it begins
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import bindparam, func, literal_column, select

from bm25db.arrays import Integers, Mask, find, is_first, ranges
from bm25db.store.postings.inversion import MAX_WINDOWS, Inverted, Windows
from bm25db.store.postings.segments import Segment, Segments
from bm25db.store.sqlite.compression import compress, decompress
from bm25db.store.sqlite.schema import lengths, postings, segments
from bm25db.store.sqlite.sql import Connection, Insert, Statement, damaged, each, listed

_WINDOW_ROW = np.dtype([("length", "<u4"), ("field", "<u2"), ("document", "<u2")])
_BATCH_BYTES = 32_000
_FEW_WORDS = 16
# Across segments, a place is `segment id << 33 | window << 8 | position`. The spare bit keeps segments apart.
_SEGMENT_SHIFT = 33


def _reading(*selected: Any) -> tuple[Statement, Statement]:
    """For one word, and for runs of words, each given as `first id << 32 | last id`."""

    def where(condition: Callable[[Any], Any]) -> Any:
        base = segments.c.id.bitwise_lshift(literal_column("32"))
        return select(segments.c.id, *selected).where(condition(base)).order_by(segments.c.id)

    def of_one(base: Any) -> Any:
        return postings.c.key == base + bindparam("word")

    def in_runs(base: Any) -> Any:
        run = each("runs")
        return postings.c.key.between(base + run.bitwise_rshift(32), base + run.bitwise_and(0xFFFFFFFF))

    return Statement(lambda: where(of_one)), Statement(lambda: where(in_runs))


_in_range = postings.c.key.between(bindparam("low"), bindparam("high"))
_of_segment = lengths.c.segment == bindparam("segment")

_READ_ENTRIES = _reading(postings.c.entries)
_READ_POSITIONS = _reading(postings.c.entries, postings.c.positions)
_READ_KEYED = _reading(postings.c.entries, postings.c.key)
_READ_ALL = Statement(lambda: select(postings).where(_in_range))
_READ_LAYOUT = Statement(
    lambda: select(lengths.c.numbers, lengths.c.windows, lengths.c.openings, lengths.c.lines, lengths.c.starts).where(
        _of_segment
    )
)
_COUNT_STRAYS = Statement(
    lambda: select(func.count()).where(postings.c.key.bitwise_rshift(32).not_in(select(segments.c.id)))
)
_WRITE = Insert(postings)
_WRITE_LAYOUT = Insert(lengths)
_DROP = Statement(lambda: postings.delete().where(_in_range))
_DROP_LAYOUT = Statement(lambda: lengths.delete().where(_of_segment))


class Counts(NamedTuple):
    """Parallel arrays, in order of slot. A document has an item for each of its windows that holds a word."""

    slots: Integers
    fields: Integers
    counts: Integers
    lengths: Integers  # Of the whole field.


class Layout:
    """A segment's row of the lengths table, decoded as far as it is needed. It never changes."""

    def __init__(self, numbers: bytes, windows: bytes, openings: bytes, lines: bytes, starts: bytes) -> None:
        self._numbers, self._windows, self._openings, self._lines, self._starts = (
            numbers,
            windows,
            openings,
            lines,
            starts,
        )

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
        return np.append(0, counts).cumsum(dtype=np.uint32)

    @cached_property
    def texts(self) -> Integers:
        """For each window, which text it is in, from 1."""
        return self.windows.openings.cumsum(dtype=np.int32)

    @cached_property
    def line_ends(self) -> NDArray[np.uint32]:
        """The place of the last word of each line."""
        return np.frombuffer(decompress(self._lines), "<u4").cumsum(dtype=np.uint32)


class Postings:
    """Where words occur in some segments, deleted documents included. `layouts` is a cache, by segment token."""

    def __init__(self, db: Connection, segments: Segments, layouts: dict[int, Layout]) -> None:
        self._db, self._segments, self._layouts = db, segments, layouts

    def layout(self, segment: Segment) -> Layout:
        layout = self._layouts.get(segment.token)
        if layout is None:
            rows = _READ_LAYOUT(self._db, segment=segment.id)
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

    def counts(self, words: Sequence[int], slots: Integers | None = None) -> Iterator[Counts]:
        """How often some words occur, as if they were one, in all documents or in those with these ascending slots.

        Many come in batches of whole segments, so that the arrays made from them fit the processor's cache.
        """
        try:
            rows = self._merged(words)
            if slots is not None:
                rows = self._only(dict(rows), slots)
            start = size = 0
            for end, (_, data) in enumerate(rows):
                if size > _BATCH_BYTES:
                    yield self._decoded(rows[start:end])
                    start, size = end, 0
                size += len(data)
            yield self._decoded(rows[start:])
        except (TypeError, ValueError, IndexError) as error:
            raise damaged("a word's postings cannot be read") from error

    def _decoded(self, rows: list[Any]) -> Counts:
        entries = _entries(rows)
        indices, by_id = (entries >> 8).astype(np.intp), self._segments.by_id
        windows, slots, end = np.empty(len(entries), "<u8"), np.empty(len(entries), np.int32), 0
        for id, data in rows:
            (segment, base), start, end = by_id[id], end, end + len(data) // 4
            windows[start:end], slots[start:end] = self.layout(segment).rows.take(indices[start:end]), base
        found = windows.view(_WINDOW_ROW)
        slots += found["document"]
        return Counts(slots, found["field"], (entries & 0xFF) + 1, found["length"])

    def _only(self, rows: dict[int, bytes], slots: Integers) -> list[tuple[int, bytes]]:
        kept = []
        for segment, _, offsets in self._segments.split(slots):
            if segment.id in rows:
                entries, bounds = np.frombuffer(rows[segment.id], "<u4"), self.layout(segment).bounds
                first = entries.searchsorted(bounds.take(offsets) << 8)
                counts = entries.searchsorted(bounds[1:].take(offsets) << 8) - first
                kept.append((segment.id, entries.take(ranges(first, counts)).tobytes()))
        return kept

    def places(self, words: Sequence[int]) -> NDArray[np.int64]:
        """Every occurrence of some words, sorted. Adjacent words' places differ by one."""
        rows = self._read(words, _READ_POSITIONS)
        try:
            found = _places(rows, [id << _SEGMENT_SHIFT for id, _, _ in rows])
        except (TypeError, ValueError) as error:
            raise damaged("a word's positions cannot be read") from error
        if len(words) > 1:
            found.sort()
        return found

    def slots_of_spans(self, first: Integers, last: Integers, fields: Mask) -> tuple[Integers, Mask]:
        """The slot of each ascending span of places, and whether it lies within one text of the marked fields."""
        opening, closing = first >> 8 & MAX_WINDOWS - 1, last >> 8 & MAX_WINDOWS - 1
        windows, slots, whole = np.empty(len(first), "<u8"), np.empty(len(first), np.int32), opening == closing
        crosses = not whole.all()
        try:
            for segment, base, part in self._by_segment(first):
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
        return self._decoded([(segment.id, entries[part].tobytes()) for segment, _, part in self._by_segment(places)])

    def line_lengths(self, first: Integers, last: Integers) -> Integers:
        """For each ascending span of places, the number of words in its line; 0 if it is not within one line."""
        found = np.zeros(len(first), np.int64)
        for segment, _, part in self._by_segment(first):
            layout, start, end = self.layout(segment), first[part].astype(np.uint32), last[part].astype(np.uint32)
            ends, lines = layout.line_ends, layout.line_ends.searchsorted(start)
            opening = layout.texts.searchsorted(layout.texts.take(start >> 8)) << 8  # Of the span's text.
            line_start = np.maximum(opening, np.where(lines > 0, ends.take(lines - 1) + 1, 0))
            found[part] = np.where(end <= ends.take(lines), ends.take(lines) + 1 - line_start, 0)
        return found

    def windows_with(self, words: Sequence[int], slots: Integers) -> Integers:
        """The windows of these ascending slots that have one of the words, each as `place >> 8`."""
        found = [np.zeros(0, np.int64)]
        for id, entries in self._only(dict(self._merged(words)), slots):
            found.append(np.frombuffer(entries, "<u4").astype(np.int64) >> 8 | id << _SEGMENT_SHIFT - 8)
        return np.concatenate(found)

    def describe_windows(self, windows: Integers) -> Iterator[tuple[int, int, int, int | None]]:
        """For each ascending window its slot, its field's id, and where in its text it starts and the next one does."""
        for segment, base, part in self._by_segment(windows << 8):
            documents, fields, _, openings, starts = self.layout(segment).windows
            for at in (windows[part] & MAX_WINDOWS - 1).tolist():
                end = None if at + 1 == len(starts) or openings[at + 1] else starts.item(at + 1)
                yield base + documents.item(at), fields.item(at), starts.item(at), end

    def _merged(self, words: Sequence[int]) -> list[Any]:
        """For each segment, its id and the entries of all the words, in order."""
        rows = self._read(words, _READ_ENTRIES)
        if len(words) == 1:
            return rows
        return [(id, np.sort(_entries(list(group))).tobytes()) for id, group in groupby(rows, itemgetter(0))]

    def documents_with_each(self, words: Sequence[int], allowed: Mask) -> dict[int, int]:
        """For each word that is in some of the allowed slots, in how many."""
        rows = self._read(words, _READ_KEYED)
        slots = self._decoded([(segment, entries) for segment, entries, _ in rows]).slots
        ids = np.array([key & 0xFFFFFFFF for _, _, key in rows], np.int64).repeat(
            [len(entries) // 4 for _, entries, _ in rows]
        )
        found, counts = np.unique(ids[(is_first(slots) | is_first(ids)) & allowed.take(slots)], return_counts=True)
        return dict(zip(found.tolist(), counts.tolist(), strict=True))

    def positions(self, words: Sequence[int]) -> Iterator[tuple[int, int, list[int]]]:
        """For each text that has the words: its document's slot, its field's id, and their positions in the text."""
        places = self.places(words)
        for segment, base, part in self._by_segment(places):
            layout, local = self.layout(segment), places[part] & 0xFFFFFFFF
            openings = layout.texts.searchsorted(layout.texts[local >> 8])
            starts = is_first(openings).nonzero()[0]
            for opening, own in zip(openings[starts], np.split(local, starts[1:]), strict=True):
                document, field = layout.windows.documents.item(opening), layout.windows.fields.item(opening)
                yield base + document, field, (own - (opening << 8)).tolist()

    def _by_segment(self, places: Integers) -> Iterator[tuple[Segment, int, slice]]:
        by_id = self._segments.by_id
        cuts = [*places.searchsorted([id << _SEGMENT_SHIFT for id in by_id]).tolist(), len(places)]
        for (segment, base), start, end in zip(by_id.values(), cuts, cuts[1:], strict=False):
            if start < end:
                yield segment, base, slice(start, end)

    def _read(self, words: Sequence[int], statements: tuple[Statement, Statement]) -> list[Any]:
        of_one, of_runs = statements
        if len(words) == 1:
            return of_one(self._db, word=words[0])
        if len(words) <= _FEW_WORDS:
            return of_runs(self._db, runs=listed([id << 32 | id for id in words]))
        ids = np.sort(np.array(words, np.int64))  # Words are numbered alphabetically, so completions come in runs.
        starts = is_first(ids - np.arange(len(ids)))
        return of_runs(self._db, runs=listed((ids[starts] << 32 | ids[np.roll(starts, -1)]).tolist()))

    def tokens(self, segment: Segment) -> NDArray[np.int64]:
        """All of a segment's postings, in the form of `Inverted.tokens` but with stored ids."""
        rows = _READ_ALL(self._db, **_keys_of(segment))
        return _places(rows, [(key & 0xFFFFFFFF) << 32 for key, _, _ in rows])

    def count_strays(self) -> int:
        """The rows that belong to no segment."""
        strays: int = _COUNT_STRAYS(self._db)[0][0]
        return strays

    def write(self, segment: Segment, numbers: Sequence[int], inverted: Inverted, word_ids: Integers) -> None:
        _WRITE(self._db, _posting_rows(segment.id, inverted, word_ids))
        windows = inverted.windows
        rows = np.empty(len(windows.documents), _WINDOW_ROW)
        rows["document"], rows["field"], rows["length"] = windows.documents, windows.fields, windows.lengths
        lines = np.diff(inverted.line_ends, prepend=0).astype("<u4")
        arrays = (
            np.diff(numbers, prepend=0).astype("<i8"),
            rows,
            np.packbits(windows.openings),
            lines,
            windows.starts.astype("<u4"),
        )
        _WRITE_LAYOUT(self._db, [(segment.id, *(compress(array.tobytes()) for array in arrays))])

    def drop(self, segment: Segment) -> None:
        _DROP(self._db, **_keys_of(segment))
        _DROP_LAYOUT(self._db, segment=segment.id)


def _entries(rows: list[Any]) -> NDArray[np.uint32]:
    return np.frombuffer(b"".join([row[1] for row in rows]), "<u4")


def _places(rows: list[Any], bases: list[int]) -> NDArray[np.int64]:
    """The places in rows of entries and positions, with each row's base added."""
    entries = _entries(rows)
    starts = np.array(bases, np.int64).repeat([len(data) // 4 for _, data, _ in rows])
    starts += entries & 0xFFFFFF00
    found = starts.repeat((entries & 0xFF) + 1)
    found += np.frombuffer(b"".join([positions for _, _, positions in rows]), np.uint8)
    return found


def _keys_of(segment: Segment) -> dict[str, int]:
    return {"low": segment.id << 32, "high": segment.id << 32 | 0xFFFFFFFF}


def _posting_rows(segment: int, inverted: Inverted, word_ids: Integers) -> Iterator[tuple[int, Any, Any]]:
    words, word_bounds, runs = inverted.runs
    places = inverted.places
    packed = places[runs] & 0xFFFFFF00
    counts = np.diff(runs.astype(np.uint32), append=np.uint32(len(places)))
    packed |= counts.astype(np.uint32, copy=False) - 1
    # The driver binds a bytearray at once, while for bytes it first looks for an adapter.
    entries, positions = bytearray(packed.astype("<u4", copy=False).data), bytearray(places.astype(np.uint8).data)
    keys = segment << 32 | word_ids[words]
    order, entry_bounds = keys.argsort(), runs.searchsorted(word_bounds) * 4
    table = (keys[order], entry_bounds[order], entry_bounds[order + 1], word_bounds[order], word_bounds[order + 1])
    for key, entry, last_entry, position, last_position in zip(*(column.tolist() for column in table), strict=True):
        yield key, entries[entry:last_entry], positions[position:last_position]
