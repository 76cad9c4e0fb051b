"""The bytes of postings. No other module packs or unpacks them. All numbers are little-endian.

postings.key        segment << 32 | word id
postings.checksum   15 * ((key + the sum of the entries) % 17) + (the sum of the positions) % 15 - 128: one signed byte
postings.entries    for each window with the word, ascending, a u32: window << 8 | (count - 1)
postings.positions  for each entry, `count` ascending bytes: the word's positions in that window
"""

from collections.abc import Iterator, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Integer, bindparam, func, literal_column, select

from bm25db.arrays import Integers, is_first
from bm25db.store.postings.inversion import SortedTokens
from bm25db.store.postings.layout import Layouts
from bm25db.store.sqlite.schema import postings
from bm25db.store.sqlite.sql import Connection, Insert, Statement, among, damaged, each, listed

FEW_WORDS = 16
_ROWS_AT_ONCE = 4096
ALL_WORDS = range(1 << 32)
# What a row's entries and positions must add up to, modulo 17 and 15. Such sums verify all rows of a statement at once.
_ENTRY_SUM = literal_column(f"(checksum + 128) / 15 - {postings.name}.key % 17", Integer)
_POSITION_SUM = literal_column("(checksum + 128) % 15", Integer)


class _Reading:
    """Gives the rows of some words in some neighbouring segments. Each is a number, and then the selected columns.

    Divided by the number of segments, that number leaves the segment's index.
    """

    def __init__(self, *selected: Any) -> None:
        def by_keys() -> Any:
            keys = func.json_each(bindparam("keys")).table_valued("key", "value")
            return select(keys.c.key, *selected).where(postings.c.key == keys.c.value)

        def by_runs() -> Any:
            """A run is `first id << 32 | last id`."""
            ids, run = func.json_each(bindparam("segments")).table_valued("key", "value"), each("runs")
            base = ids.c.value.bitwise_lshift(literal_column("32"))
            in_run = postings.c.key.between(base + run.bitwise_rshift(32), base + run.bitwise_and(0xFFFFFFFF))
            return select(ids.c.key, *selected).where(in_run)

        self._by_keys, self._by_runs = Statement(by_keys), Statement(by_runs)

    def few(self, db: Connection, segments: list[int], words: Sequence[int]) -> list[Any]:
        """Here the quotient is the word's index, and the rows are in order. A word may repeat."""
        bases = [id << 32 for id in segments]
        rows = self._by_keys(db, keys=listed([base | word for word in words for base in bases]))
        rows.sort(key=itemgetter(0))
        return rows

    def __call__(self, db: Connection, segments: list[int], words: Sequence[int]) -> list[Any]:
        if len(words) <= FEW_WORDS:
            return self.few(db, segments, words)
        ids = np.sort(np.array(words, np.int64))  # Words are numbered alphabetically, so completions come in runs.
        starts = is_first(ids - np.arange(len(ids)))
        runs = ids[starts] << 32 | ids[np.roll(starts, -1)]
        return self._by_runs(db, segments=listed(segments), runs=listed(runs.tolist()))


_WHOLE = postings.c.entries, _ENTRY_SUM, postings.c.positions, _POSITION_SUM
read_entries = _Reading(*_WHOLE[:2])
read_positions = _Reading(*_WHOLE)
read_keyed = _Reading(*_WHOLE[:2], postings.c.key)

_in_range = postings.c.key.between(bindparam("low"), bindparam("high"))
_READ_RANGE = Statement(
    lambda: select(postings.c.key, *_WHOLE).where(_in_range).order_by(postings.c.key).limit(bindparam("limit"))
)
_NTH_KEY = Statement(
    lambda: select(postings.c.key).where(_in_range).order_by(postings.c.key).limit(1).offset(bindparam("skipped"))
)
_COUNT_STRAYS = Statement(
    lambda: select(func.count()).select_from(postings).where(~among(postings.c.key.bitwise_rshift(32), "segments"))
)
_WRITE = Insert(postings)
_DROP = Statement(lambda: postings.delete().where(_in_range))


class Postings(Layouts):
    """Whole segments' postings, for those who write, merge or check them. A search reads through strip.py."""

    def tokens(self, segment: int, words: range = ALL_WORDS) -> Integers:
        """A segment's postings of the words with these ids, each occurrence as `id << 32 | place`."""
        rows = _READ_RANGE(self._db, **_keys_of(segment, words), limit=-1)
        entries = entries_of(rows)
        bases = np.array([(row[0] & 0xFFFFFFFF) << 32 for row in rows], np.int64)
        return places_of(bases.repeat([len(row[1]) >> 2 for row in rows]) + entries, rows)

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
        _WRITE(self._db, posting_rows(segment, tokens, word_ids))

    def drop(self, segment: int, words: range = ALL_WORDS) -> None:
        _DROP(self._db, **_keys_of(segment, words))


def places_of(entries: Integers, rows: list[Any]) -> Integers:
    """Each entry's window with each of its positions. Those are the rows' fourth item."""
    places, positions = (entries & -256).repeat((entries & 255) + 1), _verified(3, "u1", 15, rows)
    if len(places) != len(positions):
        raise damaged("a word's positions do not fit its postings")
    places += positions
    return places


def _verified(item: int, kind: str, modulus: int, rows: list[Any]) -> NDArray[Any]:
    """The numbers in one item of the rows. The next item has their sum."""
    try:
        values = np.frombuffer(b"".join(map(itemgetter(item), rows)), kind)
        difference = int(np.add.reduce(values, dtype=np.int64)) - sum(map(itemgetter(item + 1), rows))
    except (TypeError, ValueError) as error:
        raise damaged("a word's postings cannot be read") from error
    if difference % modulus:
        raise damaged("a word's postings do not match their checksum")
    return values


entries_of = partial(_verified, 1, "<u4", 17)


def as_read(key: int, checksum: int, entries: bytes, positions: bytes) -> tuple[bytes, int, bytes, int]:
    """What `read_positions` selects of a row."""
    return entries, (checksum + 128) // 15 - key, positions, (checksum + 128) % 15


def _keys_of(segment: int, words: range) -> dict[str, int]:
    return {"low": segment << 32 | words.start, "high": (segment << 32) + words.stop - 1}


def posting_rows(segment: int, tokens: SortedTokens, word_ids: Integers | None) -> Iterator[tuple[int, int, Any, Any]]:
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
    entry_sums = np.add.reduceat(packed, entry_bounds[:-1] >> 2, dtype=np.int64)
    position_sums = np.add.reduceat(np.frombuffer(positions, np.uint8), word_bounds[:-1], dtype=np.uint32)
    checksums = (15 * ((keys + entry_sums) % 17) + position_sums % 15 - 128)[order]
    for start in range(0, len(keys), _ROWS_AT_ONCE):
        part = (column[start : start + _ROWS_AT_ONCE].tolist() for column in (checksums, *table))
        for checksum, key, entry, last_entry, position, last_position in zip(*part, strict=True):
            yield key, checksum, entries[entry:last_entry], positions[position:last_position]
