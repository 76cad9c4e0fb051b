"""Writing, merging and dropping segments. A large merge takes many commits, so that none of them is held up for long.

Until a merge is whole, searches use its sources. Its target has the id of the first source with the lowest bit turned
over, which keeps the order of ids.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from bm25db.arrays import Integers, Mask, find
from bm25db.document.records import decode_for_indexing
from bm25db.store.cache import Memory
from bm25db.store.postings.codec import ALL_WORDS, Postings
from bm25db.store.postings.inversion import Inverted, SortedTokens, Windows, among_windows
from bm25db.store.postings.layout import Layout, locate
from bm25db.store.postings.merging import bulk, next_merge
from bm25db.store.postings.prefixes import AFTER_ALL, Prefixes, among_kept, joined, prefix_windows
from bm25db.store.postings.segments import Segment, read_segments
from bm25db.store.sqlite.sql import Connection
from bm25db.store.tables.blocks import Blocks
from bm25db.store.tables.columns import Columns, are_long
from bm25db.store.tables.state import Merge, State, new_token

AT_ONCE = 1 / 24  # A merge of up to this share of a full segment is done in one commit.
STEP_ROWS = 8000  # Of postings, in a step of a larger one.
_STEP_PREFIX_ROWS = 30
_SAMPLE = 16  # So many values tell whether those of a long column may have become short.


class SegmentWriter:
    """`segments` are those of the transaction. `changed` tells whether it has touched any."""

    def __init__(self, db: Connection, state: State, memory: Memory) -> None:
        self._db, self._state, self._memory = db, state, memory
        self.segments, self.changed = read_segments(db), False
        self._columns, self._prefixes = Columns(db), Prefixes(db)
        self.postings = Postings(db, memory.layouts)

    def locate(self, numbers: Sequence[int]) -> Iterator[tuple[int, list[int], Integers]]:
        return locate(self.segments, self.postings.layout, numbers)

    def append(
        self, numbers: Sequence[int], size: int, inverted: Inverted, ids: Integers, folded: Sequence[str]
    ) -> None:
        """`size` is that of the records. `ids` and `folded` have each word of the vocabulary."""
        used = [*(segment.id for segment in self.segments[-1:]), *self._state.discarded]
        segment = Segment((max(used, default=-1) | 1) + 1, new_token(), numbers[0], len(numbers), size)
        postings = self.postings
        postings.write_layout(segment.id, numbers, inverted.windows, inverted.line_ends)
        postings.write(segment.id, inverted, ids)
        self._prefixes.write(segment.id, len(inverted.windows.documents), prefix_windows(inverted, folded))
        self._columns.write(segment, inverted.records, self._state.weights is None)
        self.segments.append(segment)
        self.put(len(self.segments) - 1, segment)

    def put(self, at: int, segment: Segment) -> None:
        self.segments[at], self.changed = segment, True
        segment.save(self._db)

    def change_column(self, segment: Segment, key: str, new: Mapping[int, Any], rewrite: bool = False) -> None:
        """Give documents new values, by offset. If a merge has taken the key over already, they change there too."""
        if self._columns.change(segment, key, new, rewrite):
            self._shorten_column(segment, key)
        self.changed = True
        if (merge := self._state.merge) and segment.id in merge.sources and key in merge.columns:
            numbers = self._target_layout(merge).numbers
            offsets, present = find(numbers, self.postings.layout(segment).numbers.take(list(new)))
            moved = dict(compress(zip(offsets.tolist(), new.values(), strict=True), present.tolist()))
            is_gone = not any(self._columns.header(one, key) for one in self.segments if one.id in merge.sources)
            self._columns.change(Segment(merge.target, merge.token, 0, len(numbers), 0), key, moved, rewrite or is_gone)
            if is_gone:
                merge.columns.remove(key)  # Its name must not stay in the state.

    def _shorten_column(self, segment: Segment, key: str) -> None:
        """Put values that are long no more into their column, so that a filter need not read the documents."""
        if (header := self._columns.header(segment, key)) and header.long:
            offsets = self._columns.read(segment, key).offsets
            offsets = offsets[segment.live().take(offsets)]
            sample = self._stored_values(segment, key, offsets[:: len(offsets) // _SAMPLE + 1])
            if sample and not are_long(key, sample):
                values = self._stored_values(segment, key, offsets)
                self._columns.write_key(segment.id, segment.size, key, offsets.tolist(), values)

    def _stored_values(self, segment: Segment, key: str, offsets: Integers) -> list[Any]:
        records = Blocks(self._db).read_bytes(self.postings.layout(segment).numbers.take(offsets).tolist())
        return [decode_for_indexing(record).document[key] for record in records]

    def scrub(self) -> None:
        """Remove deleted and replaced values. This rewrites whole columns, so it waits until the index is closed."""
        corrected = self._columns.corrected_keys()
        for at, segment in enumerate(self.segments):
            dead = dict.fromkeys((~segment.live()).nonzero()[0].tolist() if segment.scrubbed < segment.dead else ())
            for key in self._columns.keys(segment):
                if dead or key in corrected:
                    self.change_column(segment, key, dead, rewrite=True)
            if dead:
                self.put(at, replace(segment, scrubbed=segment.dead))

    def _target_layout(self, merge: Merge) -> Layout:
        return self.postings.layout(Segment(merge.target, merge.token, 0, 0, 0))

    def merge(self, steps: int, thorough: bool = False) -> bool:
        """Do the small merges that are due, and so many steps of a large one. Returns whether more is due."""
        state = self._state
        self._remove_empty()
        while chosen := next_merge(self.segments, thorough, self._busy(), AT_ONCE if steps else AT_ONCE / 4):
            small = self._begin(self.segments[chosen])
            while not self._advance(small, at_once=True):
                pass
        for _ in range(steps):
            if state.discarded:
                self._drop_some_postings()
            elif state.merge:
                state.merge = None if self._advance(state.merge, at_once=False) else state.merge
                self._remove_empty()
            elif chosen := next_merge(self.segments, thorough):
                state.merge = self._begin(self.segments[chosen])
            else:
                return False
        return True

    def _remove_empty(self) -> None:
        """The sources of a merge stay until it is done."""
        sources = self._state.merge.sources if self._state.merge else ()
        for segment in [one for one in self.segments if one.dead == one.size and one.id not in sources]:
            self._remove(segment, at_once=bulk(segment) <= AT_ONCE)

    def _busy(self) -> set[int]:
        """The sources of the large merge, and any segment whose other id still has postings."""
        return {*(self._state.merge.sources if self._state.merge else ()), *(id ^ 1 for id in self._state.discarded)}

    def _begin(self, sources: list[Segment]) -> Merge:
        """Write the target's layout, which settles the documents that it takes over."""
        merge, postings = Merge([source.id for source in sources], sources[0].id ^ 1), self.postings
        numbers, parts, line_ends, documents, windows = [], [], [], 0, 0
        for source in sources:
            layout, live = postings.layout(source), source.live()
            kept = live.take(layout.windows.documents)
            own = Windows._make(column[kept] for column in layout.windows)
            parts.append(own._replace(documents=(live.cumsum() + (documents - 1)).take(own.documents)))
            numbers.append(layout.numbers[live])
            line_ends.append(among_windows(layout.read_line_ends().astype(np.int64), kept) + (windows << 8))
            documents, windows = documents + len(numbers[-1]), windows + len(own.documents)
        described = Windows(*map(np.concatenate, zip(*parts, strict=True)))
        postings.write_layout(merge.target, np.concatenate(numbers), described, np.concatenate(line_ends))
        self.changed = True
        return merge

    def _advance(self, merge: Merge, at_once: bool) -> bool:
        """Do the next step. Returns whether that was the last."""
        postings, sources = self.postings, [segment for segment in self.segments if segment.id in merge.sources]
        layout = self._target_layout(merge)
        layouts = list(map(postings.layout, sources))
        taken = [find(layout.numbers, own.numbers)[1] for own in layouts]
        kept = [documents.take(own.windows.documents) for documents, own in zip(taken, layouts, strict=True)]
        firsts = np.cumsum([0, *map(np.count_nonzero, kept)]).tolist()
        if merge.next_prefix < AFTER_ALL:
            self._merge_prefixes(merge, kept, firsts)
            if not at_once:
                return False
        if merge.next_word < ALL_WORDS.stop:
            rows = STEP_ROWS // len(sources) + 1
            words = range(merge.next_word, min(postings.end_of_rows(id, merge.next_word, rows) for id in merge.sources))
            parts = zip(merge.sources, kept, firsts, strict=False)
            tokens = [among_windows(postings.tokens(id, words), windows) + (first << 8) for id, windows, first in parts]
            postings.write(merge.target, SortedTokens(np.sort(np.concatenate(tokens))))
            merge.next_word = words.stop
            if not at_once:
                return False
        if merge.next_prefix < AFTER_ALL or merge.next_word < ALL_WORDS.stop:
            return False
        keys = dict.fromkeys(
            key for source in sources for key in self._columns.keys(source) if key not in merge.columns
        )
        values = 0
        for key in keys:
            if values > 2 * STEP_ROWS and not at_once:
                return False
            values += 20 + self._merge_column(merge, key, sources, taken)
            merge.columns.append(key)
        self._finish(merge, sources, taken, layout.numbers.item(0), at_once)
        return True

    def _merge_prefixes(self, merge: Merge, kept: list[Mask], firsts: list[int]) -> None:
        low, rows = merge.next_prefix, _STEP_PREFIX_ROWS // len(kept) + 1
        merge.next_prefix = high = min(self._prefixes.end_of_rows(id, low, rows) for id in merge.sources)
        parts = [
            among_kept(joined(list(self._prefixes.read(id, len(windows), low, high))), windows, first)
            for id, windows, first in zip(merge.sources, kept, firsts, strict=False)
        ]
        self._prefixes.write(merge.target, firsts[-1], joined(parts))

    def _merge_column(self, merge: Merge, key: str, sources: list[Segment], taken: list[Mask]) -> int:
        """Returns how many values there were. Long ones stay in the documents, unless they are the exception."""
        stored = [self._columns.read(source, key) for source in sources]
        long_ones = [bool((header := self._columns.header(source, key)) and header.long) for source in sources]
        sizes = [len(values.codes) for values in stored]
        long = 2 * sum(size for size, is_long in zip(sizes, long_ones, strict=True) if is_long) > sum(sizes)
        offsets: list[int] = []
        values: list[Any] = []
        size = 0
        for source, documents, column, is_long in zip(sources, taken, stored, long_ones, strict=True):
            wanted = source.live().take(column.offsets)
            own = column.offsets[wanted]
            offsets += (documents.cumsum() + (size - 1)).take(own).tolist()
            size += int(documents.sum())
            if is_long and not long:
                values += self._stored_values(source, key, own)
            else:
                values += map(column.packed_values.__getitem__, column.codes[wanted].tolist())
        if values:
            self._columns.write_key(merge.target, size, key, offsets, values, long)
        return len(values)

    def _finish(self, merge: Merge, sources: list[Segment], taken: list[Mask], first: int, at_once: bool) -> None:
        live = np.concatenate([source.live()[documents] for source, documents in zip(sources, taken, strict=True)])
        target = Segment(merge.target, merge.token, first, len(live), sum(source.live_bytes for source in sources))
        at = self.segments.index(sources[0])
        for source in sources:
            self._remove(source, at_once)
        self.segments.insert(at, target)
        self.put(at, target if live.all() else target.without((~live).nonzero()[0], 0))

    def _remove(self, segment: Segment, at_once: bool) -> None:
        self._discard(segment.id, at_once)
        segment.drop(self._db)
        self.segments.remove(segment)
        self._memory.layouts.pop(segment.token, None)

    def _discard(self, id: int, at_once: bool) -> None:
        """Postings hold nothing but numbers, so they can wait."""
        postings = self.postings
        postings.drop_layout(id)
        self._prefixes.drop(id)
        self._columns.drop(id)
        if at_once:
            postings.drop(id)
        else:
            self._state.discarded.append(id)
        self.changed = True

    def _drop_some_postings(self) -> None:
        postings, id = self.postings, self._state.discarded[-1]
        end = postings.end_of_rows(id, 0, 3 * STEP_ROWS)
        postings.drop(id, range(end))
        if end == ALL_WORDS.stop:
            self._state.discarded.pop()
