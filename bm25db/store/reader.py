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
from typing import Any, TypeVar

import numpy as np
from msgspec import Raw

from bm25db.analysis.analyzer import Analyzer
from bm25db.arrays import Floats, Integers, Mask, ranges
from bm25db.documents import Document, decode
from bm25db.errors import DocumentError
from bm25db.store.cache import Cache
from bm25db.store.postings.inversion import WINDOW
from bm25db.store.postings.segments import Layout, Layouts, Segment, read_segments
from bm25db.store.sqlite.sql import Connection, damaged
from bm25db.store.tables import blocks, columns, resources
from bm25db.store.tables.state import read_state

TERM_CACHE_BYTES = 84 << 20
COLUMN_CACHE_BYTES = 256 << 20

T = TypeVar("T")

# Once glibc has seen a block this large freed, it keeps freed memory, which every search would otherwise fault in anew.
np.empty(16 << 20, np.uint8)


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
        layouts = self.snapshot.memory.layouts
        return layouts.get(segment.token) or layouts.of(self.db, segment)

    def slots_of(self, ids: Sequence[str]) -> dict[str, int]:
        """The slot of each id that is in the index."""
        snapshot, slots = self.snapshot, {}
        firsts = [segment.first for segment in snapshot.segments]
        for id, number in blocks.numbers_of(self.db, ids).items():
            if (at := bisect_right(firsts, number) - 1) < 0:
                raise damaged("a document is in no segment")
            slots[id] = snapshot.bases[at] + int(self.layout(snapshot.segments[at]).numbers.searchsorted(number))
        return slots

    def slot_of(self, id: str) -> int:
        slot = self.slots_of([id]).get(id)
        if slot is None:
            raise DocumentError(f"there is no document {id!r}")
        return slot

    def lengths(self, slots: Integers) -> dict[str, Floats]:
        """For each field, its length in each of these documents."""
        names = {field.id: name for name, field in self.state.fields.items()}
        found: dict[str, Floats] = defaultdict(lambda: np.zeros(len(slots)))
        for segment, part, offsets in self.snapshot.by_segment(slots):
            layout = self.layout(segment)
            first = layout.bounds.take(offsets).astype(np.intp)
            windows, counts = layout.windows, layout.bounds.take(offsets + 1) - first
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
