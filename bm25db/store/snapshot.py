"""Reading one commit of an index.

A snapshot numbers its documents with slots: a segment's base plus the offset in it. Slots rise in the
order that documents were added, and they index every array that a search makes.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple, TypeVar

import numpy as np
from msgspec import Raw
from numpy.typing import NDArray

from bm25db.analysis.analyzer import Analyzer
from bm25db.arrays import Floats, Integers, Mask, ranges
from bm25db.documents import Document, decode
from bm25db.errors import DocumentError
from bm25db.store import blocks, columns, resources
from bm25db.store.cache import Cache
from bm25db.store.inversion import WINDOW
from bm25db.store.segments import Layout, Layouts, Segment, read_postings, read_segments
from bm25db.store.sql import Connection, damaged
from bm25db.store.state import read_state

TERM_CACHE_BYTES = 80 << 20
COLUMN_CACHE_BYTES = 256 << 20

SLOT_SHIFT = 36  # A place is `slot << SLOT_SHIFT` plus a position.
TEXT_GAP = 1024  # Places of two texts are further apart than this.

T = TypeVar("T")


class Postings(NamedTuple):
    """Parallel arrays, in order of slot. A document has an item for each window that holds a term."""

    slots: Integers
    fields: Integers
    counts: Integers
    lengths: Integers  # Of the whole field.


@dataclass
class Memory:
    """What outlives a commit. All of it is keyed by the random token of a segment or a digest."""

    layouts: Layouts = field(default_factory=Layouts)
    columns: Cache = field(default_factory=lambda: Cache(COLUMN_CACHE_BYTES))
    latest: dict[Hashable, tuple[Hashable, Any]] = field(default_factory=dict)

    def keep(self, name: Hashable, version: Hashable, compute: Callable[[], T]) -> T:
        """The value under a name, computed again whenever its version changes."""
        found = self.latest.get(name)
        if found is None or found[0] != version:
            self.latest.pop(name, None)
            self.latest[name] = found = version, compute()
        value: T = found[1]
        return value


class Snapshot:
    """What all readers of one commit share."""

    def __init__(self, db: Connection, token: int, memory: Memory, analyzers: Callable[[str | None], Analyzer]) -> None:
        self.token = token
        self.memory = memory
        self.state = read_state(db)
        self.analyzer = analyzers(self.state.language)
        self.stale = self.state.analysis != self.analyzer.fingerprint
        self.segments = read_segments(db)
        *self.bases, self.size = accumulate((segment.size for segment in self.segments), initial=0)
        self.by_id = {segment.id: (segment, base) for segment, base in zip(self.segments, self.bases, strict=True)}
        self.has_deletions = any(segment.dead for segment in self.segments)
        self.terms = Cache(TERM_CACHE_BYTES)
        memory.layouts.keep(self.segments)

    @cached_property
    def live(self) -> Mask:
        return np.concatenate([np.zeros(0, np.bool_), *(segment.live() for segment in self.segments)])

    @cached_property
    def weights(self) -> dict[str, float]:
        """Every searched field, with its weight."""
        names = self.state.fields if self.state.weights is None else self.state.weights
        return {name: self.state.weight(name) for name in names}

    def by_segment(self, slots: Integers) -> Iterator[tuple[Segment, slice, Integers]]:
        """Splits sorted slots: each segment that has some, their range in `slots`, and their offsets."""
        cuts = slots.searchsorted([*self.bases, self.size]).tolist()
        for segment, base, start, end in zip(self.segments, self.bases, cuts, cuts[1:], strict=False):
            if start < end:
                yield segment, slice(start, end), slots[start:end] - base


class Reader:
    """A snapshot with the connection that sees it."""

    def __init__(self, db: Connection, snapshot: Snapshot) -> None:
        self.db = db
        self.snapshot = snapshot
        self.state = snapshot.state
        self.analyzer = snapshot.analyzer

    def layout(self, segment: Segment) -> Layout:
        return self.snapshot.memory.layouts.of(self.db, segment)

    def postings(self, terms: Sequence[int]) -> Postings:
        """The postings of some terms, as if they were one. Those of deleted documents are still among them."""
        rows = read_postings(self.db, terms, positions=False)
        entries, parts = self._entries(rows)
        if len(terms) > 1:
            entries = np.concatenate([entries[:0], *(np.sort(entries[part]) for _, _, part in parts)])
        windows, slots = self._windows(entries, parts)
        records = windows.view(WINDOW)
        return Postings(slots, records["field"], (entries & 0xFF) + 1, records["length"])

    def places(self, terms: Sequence[int], fields: Mask) -> NDArray[np.int64]:
        """Every occurrence of some terms in the marked fields, sorted. Adjacent words' places differ by one."""
        rows = read_postings(self.db, terms, positions=True)
        entries, parts = self._entries(rows)
        windows, slots = self._windows(entries, parts)
        starts = slots << SLOT_SHIFT | entries & 0xFFFFFF00
        for segment, _, part in parts:
            starts[part] += self.layout(segment).texts.take(entries[part] >> 8) * np.int64(TEXT_GAP)
        counts = (entries & 0xFF) + 1
        places: NDArray[np.int64] = starts.repeat(counts)
        positions = np.frombuffer(b"".join([row[2] for row in rows]), np.uint8)
        if len(positions) != len(places):
            raise damaged("a term's positions do not fit its postings")
        places += positions
        if not fields.all():
            places = places[fields.take(windows.view(WINDOW)["field"]).repeat(counts)]
        return np.sort(places) if len(terms) > 1 else places

    def _entries(self, rows: list[Any]) -> tuple[NDArray[np.uint32], list[tuple[Segment, int, slice]]]:
        try:
            entries = np.frombuffer(b"".join([row[1] for row in rows]), "<u4")
        except (TypeError, ValueError) as error:
            raise damaged("a term's postings cannot be read") from error
        ends, end = {}, 0
        for row in rows:
            ends[row[0]] = end = end + (len(row[1]) >> 2)
        parts, start = [], 0
        for id, end in ends.items():
            parts.append((*self.snapshot.by_id[id], slice(start, end)))
            start = end
        return entries, parts

    def _windows(
        self, entries: NDArray[np.uint32], parts: list[tuple[Segment, int, slice]]
    ) -> tuple[NDArray[np.uint64], NDArray[np.int64]]:
        indices = (entries >> 8).astype(np.intp)
        windows, slots = np.empty(len(entries), "<u8"), np.empty(len(entries), np.int64)
        try:
            for segment, base, part in parts:
                windows[part] = self.layout(segment).windows.take(indices[part])
                slots[part] = base
        except IndexError as error:
            raise damaged("a term's postings point outside their segment") from error
        slots += windows.view(WINDOW)["document"]
        return windows, slots

    def slots_of(self, ids: Sequence[str]) -> dict[str, int]:
        """The slot of each id that is in the index."""
        snapshot, slots = self.snapshot, {}
        firsts = [segment.first for segment in snapshot.segments]
        for id, number in blocks.numbers_of(self.db, ids).items():
            at = bisect_right(firsts, number) - 1
            slots[id] = snapshot.bases[at] + int(self.layout(snapshot.segments[at]).numbers.searchsorted(number))
        return slots

    def slot_of(self, id: str) -> int:
        slot = self.slots_of([id]).get(id)
        if slot is None:
            raise DocumentError(f"there is no document {id!r}")
        return slot

    def lengths(self, slots: Integers) -> dict[str, Floats]:
        """For each field, its length in each of these documents."""
        names = list(self.state.fields)
        found: dict[str, Floats] = defaultdict(lambda: np.zeros(len(slots)))
        for segment, part, offsets in self.snapshot.by_segment(slots):
            windows = self.layout(segment).windows  # The document is a window's highest bits.
            first = windows.searchsorted(offsets.astype(np.uint64) << 48)
            counts = windows.searchsorted(offsets.astype(np.uint64) << 48 | (1 << 48) - 1) - first
            rows = np.arange(part.start, part.stop).repeat(counts).tolist()
            for row, (length, id, _) in zip(rows, windows[ranges(first, counts)].view(WINDOW).tolist(), strict=True):
                found[names[id]][row] = length
        return dict(found)

    def resource(self, name: str, prepare: Callable[[Any], Any] | None = None) -> Any:
        """A stored resource, or what `prepare` makes of it; None if there is none. Callers share the value."""
        if name not in self.state.resources:
            return None

        def load() -> Any:
            value = resources.read(self.db, self.state, name)
            return prepare(value) if prepare else value

        return self.snapshot.memory.keep((name, not prepare), (self.state.resources[name], self.state.language), load)

    def numbers(self, slots: Sequence[int]) -> list[int]:
        bases, segments, numbers = self.snapshot.bases, self.snapshot.segments, []
        for slot in slots:
            at = bisect_right(bases, slot) - 1
            numbers.append(self.layout(segments[at]).numbers.item(slot - bases[at]))
        return numbers

    def records(self, slots: Sequence[int]) -> list[Raw]:
        return blocks.read(self.db, self.numbers(slots))

    def documents(self, slots: Sequence[int]) -> list[Document]:
        return list(map(decode, self.records(slots)))

    def column(self, segment: Segment, key: str) -> columns.Values:
        stored = columns.read_column(self.db, segment, key)
        if stored is not None:
            return stored
        offsets = np.flatnonzero(segment.live())
        records = blocks.read(self.db, self.layout(segment).numbers[offsets].tolist())
        return offsets.tolist(), [decode(record).get(key) for record in records]
