"""Neighbouring segments, read as one. Their windows lie end to end, so a word takes one statement and one pass.

Here an entry is `window << 8 | (count - 1)` and a place is `window << 8 | position`, with the windows counted through
the whole strip. Deleted documents are among all answers. Nothing else that a commit changes is, so a strip and what
it has read outlast the commits that only add segments behind it.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from operator import itemgetter
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from bm25db.arrays import Integers, Mask, first_of_runs, is_first, ranges
from bm25db.store.cache import Cache
from bm25db.store.postings import codec
from bm25db.store.postings.layout import Layout
from bm25db.store.postings.prefixes import Prefixes
from bm25db.store.postings.segments import Segment
from bm25db.store.recent.segment import Recent
from bm25db.store.sqlite.sql import Connection, damaged

Ids: TypeAlias = tuple[int, ...]  # Of some words.

# A window's slot, field length and field id share one number, since fetching it from memory is what takes time.
_FIELD_BITS, _LENGTH_BITS = 12, 25
_SLOT_SHIFT = _FIELD_BITS + _LENGTH_BITS


class Counts(NamedTuple):
    """Parallel arrays, with an item for each window that holds a word."""

    slots: Integers
    fields: Integers
    counts: Integers
    lengths: Integers  # Of the whole field.


class InField(NamedTuple):
    """The ascending slots that have a word in one field, how often they have it there, and the field's lengths."""

    slots: Integers
    counts: Integers
    lengths: Integers

    @property
    def nbytes(self) -> int:
        return 3 * self.slots.nbytes


class Strip:
    def __init__(
        self,
        segments: Sequence[Segment],
        layouts: Sequence[Layout],
        first_slot: int,
        cache: Cache,
        recent: Recent | None,
    ) -> None:
        """`recent` holds the last of the segments, if that is not stored."""
        self.tokens = [segment.token for segment in segments]
        self._layouts, self._cache, self._recent = layouts, cache, recent
        *self._bases, self.end_slot = accumulate((segment.size for segment in segments), initial=first_slot)
        self.first_slot = first_slot
        windows = [layout.read_windows() for layout in layouts]
        *firsts, size = accumulate(map(len, windows), initial=0)
        self._ids = [segment.id for segment in segments]
        self._sizes = list(map(len, windows))
        self._type = np.dtype(np.int32 if size < (1 << 23) - 8 else np.int64)  # Room for a phrase's reach.
        self._unsigned = np.dtype(f"u{self._type.itemsize}")
        self._first_places = np.array(firsts, self._type) << 8
        self._table, self.fields = np.empty(size, np.uint64), np.empty(size, np.uint16)
        for own, first, base in zip(windows, firsts, self._bases, strict=True):
            part = self._table[first : first + len(own)]
            part[:] = own["document"]
            part += base
            part <<= _LENGTH_BITS
            part |= own["length"]
            part <<= _FIELD_BITS
            part |= own["field"]
            self.fields[first : first + len(own)] = own["field"]

    def entries(self, db: Connection, terms: Sequence[Ids]) -> list[Integers]:
        """For each of some sets of words, their entries, ascending. The small sets take one statement together."""
        found = dict(zip(terms, map(self._cache.peek, terms), strict=True))
        unread = [words for words, entries in found.items() if entries is None]
        if small := [words for words in unread if len(words) <= codec.FEW_WORDS]:
            rows = self._rows(codec.read_entries.few, db, [word for words in small for word in words])
            numbers, entries, ends = self._joined(rows)
            cuts = numbers.searchsorted(list(accumulate([len(words) * len(self._ids) for words in small], initial=0)))
            for words, (start, end) in zip(small, pairwise(ends.take(cuts).tolist()), strict=True):
                found[words] = entries[start:end].copy()
        for words in unread:
            if found[words] is None:
                found[words] = self._joined(self._rows(codec.read_entries, db, words))[1]
            if len(words) > 1:
                found[words].sort()
            self._cache.put(words, found[words])
        return [found[words] for words in terms]

    def places(self, db: Connection, words: Ids) -> Integers:
        """Every occurrence of some words, ascending. The places of neighbouring words differ by one."""
        found: Integers | None = self._cache.peek((words, "places"))
        if found is None:
            rows = self._rows(codec.read_positions, db, words)
            entries = self._joined(rows)[1]
            found = codec.places_of(entries, rows)
            if len(words) > 1:
                found.sort()
            else:
                self._cache.put(words, entries)
            self._cache.put((words, "places"), found)
        return found

    def _rows(self, read: Callable[..., list[Any]], db: Connection, words: Sequence[int]) -> list[Any]:
        segments = len(self._ids)
        rows = [] if self._recent and segments == 1 else read(db, self._ids, words)
        if self._recent:
            rows += [((at + 1) * segments - 1, *rest) for at, *rest in self._recent.postings(words)]
            rows.sort(key=itemgetter(0))
        return rows

    def _joined(self, rows: list[Any]) -> tuple[Integers, Integers, Integers]:
        """The rows' numbers, all their entries, and where among those each row starts and the last one ends."""
        local = codec.entries_of(rows)
        numbers, sizes = np.array([row[0] for row in rows], np.intp), np.array([0] + [len(row[1]) for row in rows]) >> 2
        entries: Integers = self._first_places.take(numbers, mode="wrap").repeat(sizes[1:])
        entries += local.view("<i4") if self._type.itemsize == 4 else local
        if len(entries) and entries.view(self._unsigned).max() >> 8 >= len(self._table):
            raise damaged("a word's postings point outside their segment")
        return numbers, entries, sizes.cumsum()

    def counts(self, entries: Integers) -> Counts:
        found = self._table.take(entries >> 8)
        slots, found = (found >> _SLOT_SHIFT).view(np.int64), found.view(np.int64)
        lengths = found >> _FIELD_BITS & (1 << _LENGTH_BITS) - 1
        return Counts(slots, found & (1 << _FIELD_BITS) - 1, (entries & 255) + 1, lengths)

    def slots(self, places: Integers) -> Integers:
        return (self._table.take(places >> 8) >> _SLOT_SHIFT).view(np.int64)

    def of_slots(self, places: Integers, slots: Integers) -> tuple[Integers, Integers]:
        """Those of some ascending places or entries that belong to some slots, and how many each slot has."""
        offsets = slots - self.first_slot  # Those of another strip are clipped to an empty range.
        first = places.searchsorted(self._bounds.take(offsets, mode="clip"))
        counts = places.searchsorted(self._bounds.take(offsets + 1, mode="clip")) - first
        return places.take(ranges(first, counts)), counts

    def in_field(self, db: Connection, terms: Sequence[Ids], field: int) -> list[InField]:
        found = [self._cache.peek((words, field)) for words in terms]
        if unread := [at for at, own in enumerate(found) if own is None]:
            parts = self.entries(db, [terms[at] for at in unread])
            entries = np.concatenate(parts)
            here = (self.fields.take(entries >> 8) == field).nonzero()[0]
            cuts = here.searchsorted(list(accumulate(map(len, parts), initial=0)))
            slots, _, counts, lengths = self.counts(entries.take(here))
            if len(slots):
                starts = first_of_runs(slots, cuts).nonzero()[0]
                slots, counts, lengths = slots.take(starts), np.add.reduceat(counts, starts), lengths.take(starts)
                cuts = starts.searchsorted(cuts)
            for at, (start, end) in zip(unread, pairwise(cuts.tolist()), strict=True):
                found[at] = InField(slots[start:end], counts[start:end], lengths[start:end])
                self._cache.put((terms[at], field), found[at])
        return found

    def documents_with_each(self, db: Connection, words: Sequence[int], allowed: Mask) -> Integers:
        """The id of a word for each allowed document that has it."""
        rows = self._rows(codec.read_keyed, db, words)
        slots = self.slots(self._joined(rows)[1])
        ids = np.array([row[-1] & 0xFFFFFFFF for row in rows], np.int64).repeat([len(row[1]) >> 2 for row in rows])
        found: Integers = ids[(is_first(slots) | is_first(ids)) & allowed.take(slots)]
        return found

    def windows_starting(self, db: Connection, prefix: str) -> Mask:
        """For each window, whether a word in it starts so. The prefix must have a stored set."""

        def read() -> NDArray[np.uint8]:
            stored = zip(self._ids, self._sizes, strict=True)
            parts = [np.unpackbits(Prefixes(db).windows(id, size, prefix), count=size) for id, size in stored]
            if self._recent:
                parts[-1] = self._recent.windows_starting(prefix).view(np.uint8)
            return np.packbits(np.concatenate(parts))

        return np.unpackbits(self._cache.get(prefix, read), count=len(self._table)).view(np.bool_)

    def documents_starting(self, db: Connection, prefix: str, fields: Mask | None) -> Mask:
        """The same for each of the strip's documents, in the fields that are marked by id."""

        def compute() -> NDArray[np.uint8]:
            windows = self.windows_starting(db, prefix).nonzero()[0]
            if fields is not None:
                windows = windows[fields.take(self.fields.take(windows), mode="clip")]
            found = np.zeros(self.end_slot, np.bool_)
            found[self.slots(windows << 8)] = True
            return np.packbits(found[self.first_slot :])

        bits = self._cache.get((prefix, None if fields is None else fields.tobytes()), compute)
        return np.unpackbits(bits, count=self.end_slot - self.first_slot).view(np.bool_)

    def windows_of(self, slots: Integers) -> Integers:
        """The first place of each window of some slots."""
        offsets = slots - self.first_slot
        first, end = (self._bounds.take(at, mode="clip") >> 8 for at in (offsets, offsets + 1))
        return ranges(first, end - first) << 8

    def within_one_text(self, first: Integers, last: Integers) -> Mask:
        return self._text_starts.take(last >> 8, mode="clip") <= first

    def line_lengths(self, first: Integers, last: Integers) -> Integers:
        """For each span of places, the number of words in its line; 0 if it is not within one line."""
        lines = self._line_ends.searchsorted(first)
        ends = self._line_ends.take(lines, mode="clip")
        before = np.maximum(self._line_ends.take(lines - 1), self._text_starts.take(first >> 8) - 1)
        lengths: Integers = (ends - before) * (last <= ends)
        return lengths

    def positions(self, places: Integers) -> Iterator[tuple[int, int, list[int]]]:
        """For each text with some of these ascending places: its slot, its field's id, and their positions in it."""
        openings = self._text_starts.take(places >> 8)
        starts = is_first(openings).nonzero()[0]
        texts = self.counts(places.take(starts))
        for slot, field, own in zip(texts.slots, texts.fields, np.split(places - openings, starts[1:]), strict=False):
            yield int(slot), int(field), own.tolist()

    def characters(self, window: int) -> tuple[int, int | None]:
        """Where a window starts in its text, and where the next one does."""
        is_last = window + 1 == len(self._table) or self._text_starts.item(window + 1) >> 8 > window
        return self._characters.item(window), None if is_last else self._characters.item(window + 1)

    @cached_property
    def numbers(self) -> Integers:
        """The number of each document."""
        return np.concatenate([layout.numbers for layout in self._layouts])

    @cached_property
    def _bounds(self) -> Integers:
        """The first place of each document, and the end of the last."""
        sizes = np.bincount(
            (self._table >> _SLOT_SHIFT).view(np.int64) - self.first_slot, minlength=self.end_slot - self.first_slot
        )
        return np.append([0], sizes.cumsum()).astype(self._type) << 8

    @cached_property
    def _text_starts(self) -> Integers:
        """For each window, the place at which its text begins."""
        openings = np.concatenate(list(map(Layout.read_openings, self._layouts, self._sizes)))
        starts: Integers = np.maximum.accumulate(np.arange(len(openings), dtype=self._type) * openings) << 8
        return starts

    @cached_property
    def _line_ends(self) -> Integers:
        """The place of the last word of each line, after that of an empty one."""
        own = zip(self._layouts, self._first_places, strict=True)
        return np.concatenate(
            [[-1], *(one.read_line_ends().astype(self._type) + first for one, first in own)], dtype=self._type
        )

    @cached_property
    def _characters(self) -> Integers:
        return np.concatenate([layout.read_starts() for layout in self._layouts])
