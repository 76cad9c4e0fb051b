"""For each first letter and first two letters, the windows of a segment in which a word starts so.

Without these, one typed letter would read the postings of tens of thousands of words. A row has some prefixes in
order, with a blank between them in `names`. `data` is compressed, and has for each of them a bit for each window,
highest first, filled up to whole bytes.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import bindparam, select

from bm25db.arrays import Integers, Mask, ranges
from bm25db.store.postings.inversion import Inverted
from bm25db.store.sqlite.compression import compress, decompress
from bm25db.store.sqlite.schema import prefixes
from bm25db.store.sqlite.sql import Connection, Insert, Statement, damaged

AFTER_ALL = "\u0e00"  # From Thai on come the scripts in which two characters are a word already.
_ROW_BYTES = 64 << 10

_of_segment = prefixes.c.segment == bindparam("segment")
_READ = Statement(
    lambda: (
        select(prefixes.c.names, prefixes.c.data)
        .where(_of_segment, prefixes.c.last >= bindparam("low"))
        .order_by(prefixes.c.last)
        .limit(bindparam("limit"))
    )
)
_NTH = Statement(
    lambda: (
        select(prefixes.c.last)
        .where(_of_segment, prefixes.c.last >= bindparam("low"))
        .order_by(prefixes.c.last)
        .limit(1)
        .offset(bindparam("skipped"))
    )
)
_WRITE = Insert(prefixes)
_DROP = Statement(lambda: prefixes.delete().where(_of_segment))


class PrefixWindows(NamedTuple):
    """Parallel lists of prefixes and of how many windows have each; and those windows. A prefix may repeat."""

    names: list[str]
    counts: Integers
    windows: Integers


def has_stored_set(prefix: str) -> bool:
    return len(prefix) <= 2 and prefix < AFTER_ALL


def prefix_windows(inverted: Inverted, folded: Sequence[str]) -> PrefixWindows:
    """`folded` has the folded spelling of each word of the vocabulary."""
    words, bounds, starts = inverted.runs
    names = [folded[word][:2] for word in words.tolist()]
    return PrefixWindows(names, np.diff(starts.searchsorted(bounds.astype(np.int32))), inverted.entry_windows)


class Prefixes:
    def __init__(self, db: Connection) -> None:
        self._db = db

    def windows(self, segment: int, size: int, prefix: str) -> NDArray[np.uint8]:
        """For each of a segment's `size` windows, a bit that says whether it has the prefix."""
        for names, bits in self._rows(segment, size, prefix, 1):
            if prefix in names:
                return np.array(bits[names.index(prefix)])
        return np.zeros((size + 7) // 8, np.uint8)

    def end_of_rows(self, segment: int, low: str, rows: int) -> str:
        """A letter before which a segment has about so many rows, from `low` on."""
        found = _NTH(self._db, segment=segment, low=low, skipped=rows)
        return chr(ord(found[0][0][0]) + 1) if found else AFTER_ALL

    def read(self, segment: int, size: int, low: str, high: str) -> Iterator[PrefixWindows]:
        """The prefixes from `low` up to but without `high`."""
        for names, bits in self._rows(segment, size, low, -1):
            if names[0] >= high:
                return
            wanted = [at for at, name in enumerate(names) if low <= name < high]
            found = np.unpackbits(bits[wanted]).view(np.bool_).nonzero()[0]
            width = 8 * bits.shape[1]
            counts = np.diff(found.searchsorted(np.arange(len(wanted) + 1) * width))
            yield PrefixWindows(
                [names[at] for at in wanted], counts, found - (np.arange(len(wanted)) * width).repeat(counts)
            )

    def _rows(self, segment: int, size: int, low: str, limit: int) -> Iterator[tuple[list[str], NDArray[np.uint8]]]:
        for text, data in _READ(self._db, segment=segment, low=low, limit=limit):
            names, bits = text.split(" "), np.frombuffer(decompress(data), np.uint8)
            if len(bits) != len(names) * ((size + 7) // 8):
                raise damaged("the windows of a prefix cannot be read")
            yield names, bits.reshape(len(names), -1)

    def write(self, segment: int, size: int, found: PrefixWindows) -> None:
        _WRITE(self._db, ((segment, names[-1], " ".join(names), compress(bits)) for names, bits in packed(size, found)))

    def drop(self, segment: int) -> None:
        _DROP(self._db, segment=segment)


def packed(size: int, found: PrefixWindows) -> Iterator[tuple[list[str], bytes]]:
    """The names and bits of each row. A letter has the windows of all its pairs too."""
    present = {
        name for name, count in zip(found.names, found.counts.tolist(), strict=True) if count and "" < name < AFTER_ALL
    }
    names = sorted(present | {name[0] for name in present})
    if not names:
        return
    number_of, width = {name: at for at, name in enumerate(names)}, (size + 7) // 8
    numbers = np.array([number_of.get(name, len(names)) for name in found.names], np.int64)
    order = numbers.argsort()
    numbers, counts, starts = (
        numbers.take(order),
        found.counts.take(order),
        (found.counts.cumsum() - found.counts).take(order),
    )
    bits, step = np.zeros((len(names), width), np.uint8), max(1, _ROW_BYTES // width)
    for first in range(0, len(names), step):
        part = slice(*numbers.searchsorted([first, min(first + step, len(names))]))
        matrix = np.zeros(8 * bits[first : first + step].size, np.bool_)
        rows = ((numbers[part] - first) * 8 * width).repeat(counts[part])
        matrix[rows + found.windows.take(ranges(starts[part], counts[part]))] = True
        bits[first : first + step] = np.packbits(matrix).reshape(-1, width)
    letters = [at for at, name in enumerate(names) if len(name) == 1]
    bits[letters] = np.bitwise_or.reduceat(bits, letters)
    for first in range(0, len(names), step):
        yield names[first : first + step], bits[first : first + step].tobytes()


def joined(parts: Sequence[PrefixWindows]) -> PrefixWindows:
    nothing = np.zeros(0, np.int64)
    counts, windows = [nothing, *(part.counts for part in parts)], [nothing, *(part.windows for part in parts)]
    return PrefixWindows(
        [name for part in parts for name in part.names], np.concatenate(counts), np.concatenate(windows)
    )


def among_kept(found: PrefixWindows, kept: Mask, first: int = 0) -> PrefixWindows:
    """Only the kept windows, numbered from `first`."""
    stays = kept.take(found.windows)
    counts = np.diff(np.append([0], stays.cumsum()).take(np.append([0], found.counts.cumsum())))
    return PrefixWindows(found.names, counts, (kept.cumsum() + (first - 1)).take(found.windows[stays]))
