"""The bytes of postings. No other module packs or unpacks them. All numbers are little-endian.

postings.key        segment << 32 | word id
postings.entries    for each window with the word, ascending, a u32: window << 8 | (count - 1)
postings.positions  for each entry, `count` ascending bytes: the word's positions in that window
"""

from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import bindparam, func, literal_column, select

from bm25db.arrays import Integers, Mask, find, is_first, ranges
from bm25db.store.cache import Cache
from bm25db.store.postings.inversion import SortedTokens
from bm25db.store.postings.layout import SEGMENT_SHIFT, Counts, Layout, Layouts, entries_of
from bm25db.store.postings.segments import Segments
from bm25db.store.sqlite.schema import postings, segments
from bm25db.store.sqlite.sql import Connection, Insert, Statement, among, damaged, each, listed

_BATCH_BYTES = 32_000
_FEW_WORDS = 16
_ROWS_AT_ONCE = 4096
ALL_WORDS = range(1 << 32)
_MANY_PLACES = 20_000  # So many are kept from one commit to the next.


def _reading(*selected: Any) -> tuple[Statement, Statement]:
    """For a list of keys; and for runs of words in every segment, each given as `first id << 32 | last id`."""

    def by_keys() -> Any:
        return select(postings.c.key.bitwise_rshift(literal_column("32")), *selected).where(
            postings.c.key == each("keys")
        )

    def by_runs() -> Any:
        base, run = segments.c.id.bitwise_lshift(literal_column("32")), each("runs")
        in_run = postings.c.key.between(base + run.bitwise_rshift(32), base + run.bitwise_and(0xFFFFFFFF))
        return (
            select(segments.c.id, *selected).where(segments.c.id >= bindparam("since"), in_run).order_by(segments.c.id)
        )

    return Statement(by_keys), Statement(by_runs)


_in_range = postings.c.key.between(bindparam("low"), bindparam("high"))
_READ_ENTRIES = _reading(postings.c.entries)
_READ_POSITIONS = _reading(postings.c.entries, postings.c.positions)
_READ_KEYED = _reading(postings.c.entries, postings.c.key)
_READ_RANGE = Statement(lambda: select(postings).where(_in_range).order_by(postings.c.key).limit(bindparam("limit")))
_NTH_KEY = Statement(
    lambda: select(postings.c.key).where(_in_range).order_by(postings.c.key).limit(1).offset(bindparam("skipped"))
)
_COUNT_STRAYS = Statement(
    lambda: select(func.count()).select_from(postings).where(~among(postings.c.key.bitwise_rshift(32), "segments"))
)
_WRITE = Insert(postings)
_DROP = Statement(lambda: postings.delete().where(_in_range))


class Places:
    """Every occurrence of some words, ascending: first those in the large segments, then those in the rest."""

    def __init__(self, *parts: Integers) -> None:
        self._parts = parts
        self.nbytes = parts[-1].nbytes

    def __len__(self) -> int:
        return sum(map(len, self._parts))

    def all(self) -> Integers:
        return self._parts[0] if len(self._parts) == 1 else np.concatenate(self._parts)

    def contain(self, places: Integers) -> Mask:
        found = find(self._parts[0], places)[1]
        return found if len(self._parts) == 1 else found | find(self._parts[1], places)[1]


class _Rows(list[Any]):
    @property
    def nbytes(self) -> int:
        return sum([len(entries) for _, entries in self])


class Postings(Layouts):
    """Where words occur in some segments, deleted documents included.

    `recent` keeps what was read until the next commit, and `lasting` what only a merge would change.
    """

    def __init__(
        self,
        db: Connection,
        segments: Segments,
        layouts: dict[int, Layout],
        recent: Cache | None = None,
        lasting: Cache | None = None,
    ) -> None:
        super().__init__(db, segments, layouts)
        self._recent, self._lasting = recent or Cache(1), lasting or Cache(1)

    def counts(self, words: Sequence[int], slots: Integers | None = None) -> Iterator[Counts]:
        """How often some words occur, as if they were one, in all documents or in those with these ascending slots.

        Many come in batches of whole segments, so that the arrays made from them fit the processor's cache.
        """
        try:
            rows = self._merged(words, keep=slots is not None)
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

    def _only(self, rows: dict[int, bytes], slots: Integers) -> list[tuple[int, bytes]]:
        kept = []
        for segment, _, offsets in self._segments.split(slots):
            if segment.id in rows:
                entries, bounds = np.frombuffer(rows[segment.id], "<u4"), self.layout(segment).bounds
                first = entries.searchsorted(bounds.take(offsets) << 8)
                counts = entries.searchsorted(bounds[1:].take(offsets) << 8) - first
                kept.append((segment.id, entries.take(ranges(first, counts)).tobytes()))
        return kept

    def places(self, words: Sequence[int]) -> Places:
        """Adjacent words' places differ by one."""
        key = tuple(words)
        return self._recent.get((key, "places"), lambda: self._read_places(key))

    def _read_places(self, words: tuple[int, ...]) -> Places:
        tokens, after = self._segments.settled
        settled: Integers | None = self._lasting.peek((words, tokens))
        rows = self._read(words, _READ_POSITIONS, since=0 if settled is None else after)
        try:
            found = _places(rows, [id << SEGMENT_SHIFT for id, _, _ in rows])
        except (TypeError, ValueError) as error:
            raise damaged("a word's positions cannot be read") from error
        if len(words) > 1:
            found.sort(kind="stable" if len(words) <= _FEW_WORDS else None)
        if settled is None and len(found) > _MANY_PLACES:
            cut = found.searchsorted(after << SEGMENT_SHIFT)
            settled, found = self._lasting.get((words, tokens), found[:cut].copy), found[cut:].copy()
        return Places(found) if settled is None else Places(settled, found)

    def windows_with(self, words: Sequence[int], slots: Integers) -> Integers:
        """The windows of these ascending slots that have one of the words, each as `place >> 8`."""
        found = [np.zeros(0, np.int64)]
        for id, entries in self._only(dict(self._merged(words, keep=True)), slots):
            found.append(np.frombuffer(entries, "<u4").astype(np.int64) >> 8 | id << SEGMENT_SHIFT - 8)
        return np.concatenate(found)

    def _merged(self, words: Sequence[int], keep: bool) -> list[Any]:
        """For each segment, its id and the entries of all the words, in order. Look-ups repeat, so they `keep` it."""

        def read() -> _Rows:
            rows = self._read(words, _READ_ENTRIES)
            if len(words) == 1:
                return _Rows(rows)
            return _Rows((id, _in_order(list(group))) for id, group in groupby(rows, itemgetter(0)))

        key = tuple(words), "entries"
        return self._recent.get(key, read) if keep or len(words) > _FEW_WORDS else self._recent.peek(key) or read()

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
        places = self.places(words).all()
        for segment, base, part in self.by_segment(places):
            layout, local = self.layout(segment), places[part] & 0xFFFFFFFF
            openings = layout.texts.searchsorted(layout.texts[local >> 8])
            starts = is_first(openings).nonzero()[0]
            for opening, own in zip(openings[starts], np.split(local, starts[1:]), strict=True):
                document, field = layout.windows.documents.item(opening), layout.windows.fields.item(opening)
                yield base + document, field, (own - (opening << 8)).tolist()

    def _read(self, words: Sequence[int], statements: tuple[Statement, Statement], since: int = 0) -> list[Any]:
        """The rows of some words in the segments from the id `since` on, each with its segment's id, in that order."""
        by_keys, of_runs = statements
        if len(words) <= _FEW_WORDS:
            keys = [id << 32 | word for id in self._segments.by_id if id >= since for word in words]
            return sorted(by_keys(self._db, keys=listed(keys)), key=itemgetter(0))
        ids = np.sort(np.array(words, np.int64))  # Words are numbered alphabetically, so completions come in runs.
        starts = is_first(ids - np.arange(len(ids)))
        return of_runs(self._db, since=since, runs=listed((ids[starts] << 32 | ids[np.roll(starts, -1)]).tolist()))

    def tokens(self, segment: int, words: range = ALL_WORDS) -> NDArray[np.int64]:
        """A segment's postings of the words with these ids, each occurrence as `id << 32 | place`."""
        rows = _READ_RANGE(self._db, **_keys_of(segment, words), limit=-1)
        return _places(rows, [(key & 0xFFFFFFFF) << 32 for key, _, _ in rows])

    def end_of_rows(self, segment: int, first_word: int, rows: int) -> int:
        """The word id up to which a segment has so many rows, from `first_word` on."""
        found = _NTH_KEY(self._db, **_keys_of(segment, ALL_WORDS[first_word:]), skipped=rows)
        return found[0][0] & 0xFFFFFFFF if found else ALL_WORDS.stop

    def count_strays(self, segments: Sequence[int]) -> int:
        """The rows that belong to none of the segments with these ids."""
        strays: int = _COUNT_STRAYS(self._db, segments=listed(segments))[0][0]
        return strays

    def write(self, segment: int, tokens: SortedTokens, word_ids: Integers | None = None) -> None:
        """`word_ids` has the stored id for each number that the tokens use, unless those are the ids."""
        _WRITE(self._db, _posting_rows(segment, tokens, word_ids))

    def drop(self, segment: int, words: range = ALL_WORDS) -> None:
        _DROP(self._db, **_keys_of(segment, words))


def _in_order(rows: list[Any]) -> bytes:
    return bytes(rows[0][1]) if len(rows) == 1 else np.sort(entries_of(rows)).tobytes()


def _places(rows: list[Any], bases: list[int]) -> NDArray[np.int64]:
    """The places in rows of entries and positions, with each row's base added."""
    entries = entries_of(rows)
    starts = np.array(bases, np.int64).repeat([len(data) // 4 for _, data, _ in rows])
    starts += entries & 0xFFFFFF00
    found = starts.repeat((entries & 0xFF) + 1)
    found += np.frombuffer(b"".join([positions for _, _, positions in rows]), np.uint8)
    return found


def _keys_of(segment: int, words: range) -> dict[str, int]:
    return {"low": segment << 32 | words.start, "high": (segment << 32) + words.stop - 1}


def _posting_rows(segment: int, tokens: SortedTokens, word_ids: Integers | None) -> Iterator[tuple[int, Any, Any]]:
    words, word_bounds, runs = tokens.runs
    places = tokens.places
    packed = places[runs] & 0xFFFFFF00
    packed[:-1] |= (runs[1:] - runs[:-1] - 1).view(np.uint32)
    packed[-1:] |= (len(places) - 1 - runs[-1:]).view(np.uint32)
    # The driver binds a bytearray at once, while for bytes it first looks for an adapter.
    entries, positions = bytearray(packed.astype("<u4", copy=False).data), bytearray(places.astype(np.uint8).data)
    keys = segment << 32 | (words.astype(np.int64) if word_ids is None else word_ids[words])
    order, entry_bounds = keys.argsort(), runs.searchsorted(word_bounds.astype(np.int32)) * 4
    table = (keys[order], entry_bounds[order], entry_bounds[order + 1], word_bounds[order], word_bounds[order + 1])
    for start in range(0, len(keys), _ROWS_AT_ONCE):
        part = (column[start : start + _ROWS_AT_ONCE].tolist() for column in table)
        for key, entry, last_entry, position, last_position in zip(*part, strict=True):
            yield key, entries[entry:last_entry], positions[position:last_position]
