"""Reading one commit of an index.

A reader numbers its documents with slots: a segment's base plus the offset in it. Slots rise in the order that
documents were added, and they index every array that a search makes.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from bm25db.analysis.loose import MARK
from bm25db.arrays import Floats, Integers, Mask, find, is_first, without_repeats
from bm25db.document.documents import values_at
from bm25db.document.records import LONG_TEXT, Record, decode, decode_for_indexing
from bm25db.store.cache import Cache, Memory, Sized
from bm25db.store.postings.codec import Postings
from bm25db.store.postings.layout import Layout, locate
from bm25db.store.postings.segments import RECENT, Segment, Segments, read_segments
from bm25db.store.postings.strip import Strip
from bm25db.store.recent.segment import Recent
from bm25db.store.recent.tables import DictionaryWithRecent, RecentColumns
from bm25db.store.sqlite.sql import Connection, damaged
from bm25db.store.tables.access import Tables
from bm25db.store.tables.codes import SPAN, Codes
from bm25db.store.tables.columns import WHOLE_NUMBERS, Columns, Header
from bm25db.store.tables.dictionary import Dictionary, TermRow, by_term
from bm25db.store.tables.sorted_values import SortedValues, flattened, unpacked
from bm25db.store.tables.state import read_state, read_token, verify_state
from bm25db.store.word_list import WordList

_REMEMBERED = 30_000

T = TypeVar("T")
S = TypeVar("S", bound=Sized)


class _Derived(NamedTuple):
    value: Any
    deletions: bytes | None  # Those of its segment when it was computed.

    @property
    def nbytes(self) -> int:
        return int(self.value.nbytes)


class Snapshot:
    """What all readers of one commit share."""

    def __init__(self, db: Connection, commit: int, memory: Memory) -> None:
        self.state = state = read_state(db)
        self.analyzer = memory.analyzer(state.language, state.stop_words, state.protected)
        self.is_stale = state.analysis != self.analyzer.fingerprint
        self.stored = Segments(read_segments(db))
        recent = (
            [Segment(RECENT, commit, state.recent[0], len(state.recent), state.recent_bytes)] if state.recent else []
        )
        self.segments = Segments([*self.stored, *recent])
        self.computed: dict[Hashable, Any] = {}
        self.has_deletions = any(segment.dead for segment in self.segments)
        self.weights = {name: state.weight(name) for name in (state.fields if state.weights is None else state.weights)}
        self.cache = Cache(memory.for_terms)
        self.headers: dict[tuple[int, str], Header] = {}  # Of the columns, by segment and key.
        self.remembered: dict[str, dict[Any, Any]] = {}
        self.strips: list[Strip] | None = None
        memory.forget_all_but(self.segments)

    @cached_property
    def live(self) -> Mask:
        return np.concatenate([np.zeros(0, np.bool_), *(segment.live() for segment in self.segments)])


class Reader(Tables):
    """One commit, through a connection that sees it. A reader never writes."""

    FEW = 0.1  # Of a segment. For more documents, all its long values under a key are read, and kept.

    def __init__(self, db: Connection, memory: Memory) -> None:
        self.commit = read_token(db)  # A random number that no other commit has.
        self._snapshot = snapshot = memory.keep("snapshot", self.commit, lambda: Snapshot(db, self.commit, memory))
        self._db, self._state, self._memory = db, snapshot.state, memory
        self.db = db  # For the strips, which outlast any connection.
        self.analyzer = snapshot.analyzer
        self.is_stale = snapshot.is_stale  # Whether another stemmer or Unicode version wrote the index.
        self.weights = snapshot.weights  # Every searched field, with its weight.
        self.segments = snapshot.segments
        self.has_deletions = snapshot.has_deletions
        self.cache = snapshot.cache  # For what is computed from terms. It is dropped at the next commit.
        self.postings = Postings(db, memory.layouts)

    @property
    def dictionary(self) -> Dictionary:
        return DictionaryWithRecent(self._db, self._recent()) if self._state.recent else Dictionary(self._db)

    @property
    def live(self) -> Mask:
        """For each slot, whether its document is still there."""
        return self._snapshot.live

    @property
    def strips(self) -> list[Strip]:
        """All segments: first those that an earlier commit had too, with what was read of them, then the others."""
        if self._snapshot.strips is None:
            verify_state(self._db)
            segments, kept = self._snapshot.stored, self._memory.settled
            if not (
                kept
                and len(kept.tokens) >= segments.settled()
                and kept.tokens == [one.token for one in segments[: len(kept.tokens)]]
            ):
                kept = self._memory.settled = self._strip(segments[: segments.settled() if kept else None], 0, None)
            rest = self.segments[len(kept.tokens) :]
            later = [self._strip(rest, kept.end_slot, self._recent() if self._state.recent else None)] if rest else []
            self._snapshot.strips = [kept, *later] if segments else later
        return self._snapshot.strips

    def _strip(self, segments: list[Segment], first_slot: int, recent: Recent | None) -> Strip:
        cache = Cache(self._memory.for_postings * (1 if first_slot else 7) // 8)
        return Strip(segments, list(map(self.layout, segments)), first_slot, cache, recent)

    def remembered(self, name: str) -> dict[Any, Any]:
        """A place for small things that hold until the next commit. When it is full, later searches get a new one."""
        known = self._snapshot.remembered
        if name not in known or len(known[name]) > _REMEMBERED:
            known[name] = {}
        return known[name]

    def once(self, name: Hashable, compute: Callable[[], T]) -> T:
        """A value that is computed once for this commit, however large it is."""
        known = self._snapshot.computed
        value: T = known[name] if name in known else known.setdefault(name, compute())  # All threads get the same.
        return value

    def _recent(self) -> Recent:
        recent = self.once("recent", lambda: Recent(self._db, self._state, self.analyzer, self._memory.recent))
        self._memory.recent = recent
        return recent

    def layout(self, segment: Segment) -> Layout:
        return self._recent().layout if segment.id == RECENT else self.postings.layout(segment)

    def find_terms(self, terms: Iterable[str]) -> list[TermRow]:
        """Where another stemmer wrote the terms table, the words are grouped in memory, and their documents counted."""
        if not self.is_stale:
            return self.dictionary.find_terms(terms)
        groups = self.once("terms", lambda: by_term(self.dictionary.words_starting(""), self.analyzer))
        return [
            TermRow(term, self.count_with(groups[term]), groups[term])
            for term in dict.fromkeys(terms)
            if term in groups
        ]

    def count_with(self, spellings: Mapping[str, int]) -> int:
        """How many live documents have one of these words, given with their ids. Loose ones do not count."""
        ids = tuple(id for spelling, id in spellings.items() if not spelling.startswith(MARK))
        found = (strip.slots(*strip.entries(self._db, [ids])) for strip in self.strips)
        return sum(int(self.live.take(slots[is_first(slots)]).sum()) for slots in found)

    def word_list(self) -> WordList:
        dictionary = self.dictionary
        stored = self._memory.keep("words", self._state.words_token, lambda: WordList(dictionary.all_words()))
        if isinstance(dictionary, DictionaryWithRecent):
            return self.once("words", lambda: stored.plus(dictionary.recent_words()))
        return stored

    def resource(self, name: str, prepare: Callable[[Any], Any] | None = None) -> Any:
        """A stored resource, or what `prepare` makes of it; None if there is none. Callers share the value."""
        if name not in self._state.resources:
            return None

        def load() -> Any:
            value = self.resources.read(name)
            return prepare(value) if prepare else value

        version = self._state.resources[name], self.analyzer
        return self._memory.keep((name, "prepared" if prepare else "plain"), version, load)

    def slots_of(self, ids: Sequence[str]) -> dict[str, int]:
        """The slot of each id that is in the index."""
        numbers = self.blocks.numbers_of(ids)
        slots = {
            number: self.segments.bases[at] + offset
            for at, own, offsets in locate(self.segments, self.layout, sorted(numbers.values()))
            for number, offset in zip(own, offsets.tolist(), strict=True)
        }
        return {id: slots[number] for id, number in numbers.items()}

    def numbers(self, slots: Sequence[int]) -> list[int]:
        strips = self.strips
        owners = [strips[0] if slot < strips[0].end_slot else strips[1] for slot in slots]
        return [strip.numbers.item(slot - strip.first_slot) for slot, strip in zip(slots, owners, strict=True)]

    def records(self, slots: Sequence[int], keys: Collection[str] | None = None) -> list[Record]:
        """With `keys`, long texts under other keys may be left out."""
        numbers = self.numbers(slots)
        if keys is None:
            return self.blocks.read(numbers)
        records = []
        for number, head in zip(numbers, map(decode_for_indexing, self.blocks.read_heads(numbers)), strict=True):
            long = {key for key, value in head.document.items() if value == LONG_TEXT}
            head.document = {key: value for key, value in head.document.items() if key not in long}
            records.append(decode(head.packed()) if long.isdisjoint(keys) else self.blocks.read([number])[0])
        return records

    def lengths(self, slots: Integers) -> dict[str, Floats]:
        """For each field, its length in each of the documents with these ascending slots."""
        names = {field.id: name for name, field in self.fields.items()}
        found: dict[str, Floats] = defaultdict(lambda: np.zeros(len(slots)))
        for strip in self.strips:
            texts = strip.counts(strip.windows_of(slots))
            table = slots.searchsorted(texts.slots), texts.fields, texts.lengths
            for row, field, length in zip(*(column.tolist() for column in table), strict=True):
                found[names[field]][row] = length
        return dict(found)

    def values(self, segment: Segment, path: str, offsets: Integers | None = None) -> SortedValues:
        """A segment's values under a key, or under a dotted path. Deleted documents may or may not be among them.

        With a few `offsets`, so may any other documents than those, which saves reading their long values.
        """
        is_few = offsets is not None and len(offsets) < self.FEW * segment.size
        is_unread = not (is_few and self._memory.columns.peek(self._derived_key(segment, path, "values")))
        if is_few and is_unread and self.has_long_values(segment, path):
            return SortedValues.of(segment.size, *self._packed(segment, path, offsets))
        key, _, rest = path.partition(".")
        own, outer = self._header(segment, path), self._header(segment, key) if rest else None
        if not (outer or (own and own.long)):
            return self._stored_values(segment, path)
        return self.derived(
            segment, path, "values", lambda: SortedValues.of(segment.size, *self._packed(segment, path, None))
        )

    def presence(self, segment: Segment, path: str) -> SortedValues:
        """Like `values`, but long ones are not read: only which documents have any is right."""
        return self.values(segment, path) if "." in path else self._stored_values(segment, path)

    def has_long_values(self, segment: Segment, path: str) -> bool:
        return any(header and header.long for header in self._headers(segment, path))

    def derived(
        self, segment: Segment, path: str, name: Hashable, compute: Callable[[], S], is_mask: bool = False
    ) -> S:
        """What is computed from a segment's values under a path, kept until those change."""
        cache, key = self._memory.masks if is_mask else self._memory.columns, self._derived_key(segment, path, name)
        found = cache.get(key, lambda: _Derived(compute(), segment.deletions))
        if not segment.lacks_all(found.deletions):
            cache.drop(key)
            return compute()
        value: S = found.value
        return value

    def _derived_key(self, segment: Segment, path: str, name: Hashable) -> Hashable:
        return segment.token, path, name, *self._headers(segment, path)

    def _headers(self, segment: Segment, path: str) -> list[Header | None]:
        return [self._header(segment, key) for key in dict.fromkeys((path, path.partition(".")[0]))]

    def _columns(self, segment: Segment) -> Columns | RecentColumns:
        if segment.id == RECENT:
            return self.once("columns", lambda: RecentColumns(self._db, self._recent(), self._state.weights is None))
        return Columns(self._db)

    def _header(self, segment: Segment, key: str) -> Header | None:
        known = self._snapshot.headers
        if (segment.id, key) not in known:
            if (header := self._columns(segment).header(segment, key)) is None:
                return None
            known[segment.id, key] = header
        return known[segment.id, key]

    def _stored_values(self, segment: Segment, key: str) -> SortedValues:
        version = self._header(segment, key) or segment.size
        return self._memory.columns.get(version, lambda: self._columns(segment).read(segment, key))

    def unsorted(self, segment: Segment, path: str, among: Integers | None = None) -> tuple[Integers, list[Any]]:
        """Each single value, with its document's offset. For long ones that is far faster than `values`."""
        offsets, values = flattened(*self._packed(segment, path, among))
        return np.array(offsets, np.intp), list(map(unpacked, values))

    def _packed(self, segment: Segment, path: str, among: Integers | None) -> tuple[list[int], list[Any]]:
        key, _, rest = path.partition(".")
        offsets, values = self._occurrences(segment, path, among)
        if rest:  # Some documents may have a key with a dot in it, and others a mapping.
            outer_offsets, outer_values = self._occurrences(segment, key, among)
            offsets, values = offsets + outer_offsets, values + [values_at(value, rest) for value in outer_values]
        return offsets, values

    def _occurrences(self, segment: Segment, key: str, among: Integers | None) -> tuple[list[int], list[Any]]:
        stored, header = self._stored_values(segment, key), self._header(segment, key)
        if not (header and header.long):
            return stored.occurrences()
        offsets = stored.offsets[segment.live().take(stored.offsets)] if among is None else np.sort(among)
        records = self.blocks.read_bytes(self.layout(segment).numbers.take(offsets).tolist())
        return offsets.tolist(), [decode_for_indexing(record).document.get(key) for record in records]

    def stored_keys(self) -> set[str]:
        """The top-level keys of the documents, and perhaps some that only deleted ones had."""
        return self.once(
            "keys", lambda: {key for one in self.segments for key in self._columns(one).keys(one)} - {WHOLE_NUMBERS}
        )

    def codes(self) -> tuple[Integers, list[tuple[slice, Codes]]]:
        """The slot of each vector's document, and the codes of each span with their place among those."""
        return self.once("codes", self._read_codes)

    def _read_codes(self) -> tuple[Integers, list[tuple[slice, Codes]]]:
        """Only spans whose vectors have changed are read again."""
        numbers = np.concatenate([np.zeros(0, np.int64), *(strip.numbers for strip in self.strips)])
        versions = self.vectors.versions((without_repeats(numbers // SPAN) * SPAN).tolist())
        known = self._memory.codes
        self._memory.codes = known = {version: known[version] for version in versions if version in known}
        slots, spans, end = [np.zeros(0, np.intp)], [], 0
        for version in versions:
            codes = known[version] = known.get(version) or self.vectors.codes(version[0])
            low, high = numbers.searchsorted([codes.first, codes.first + SPAN])
            places, found = find(numbers[low:high], codes.numbers)
            if not found.all():
                raise damaged("a vector has no document")
            slots.append(places + low)
            spans.append((slice(end, end := end + len(places)), codes))
        return np.concatenate(slots), spans
