"""One segment's values under one key, in the form that filters, facets and sorting work on."""

import sys
from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from bm25db.arrays import Floats, Integers, Mask, is_first
from bm25db.documents import values_at
from bm25db.store.postings.segments import Segment
from bm25db.values import DATE, Interval, Key, order_key


class SortedValues:
    """The distinct values in order. Each occurrence has its document's offset and a code: its place in that order."""

    def __init__(self, segment: Segment, offsets: Sequence[int], values: list[Any]) -> None:
        self.size, self.deletions = segment.size, segment.deletions
        owners = np.array(offsets, np.int32)
        if not {list, dict, type(None)}.isdisjoint(map(type, values)):
            lists = [values_at(value, "") for value in values]
            owners = owners.repeat(list(map(len, lists)))
            values = [() if type(value) is dict else value for found in lists for value in found]
        items = list(zip(map(type, values), values, strict=True))  # To Python, True is 1.
        keys = {item: order_key(item[1]) for item in dict.fromkeys(items)}
        distinct = sorted(keys, key=keys.__getitem__)
        self.keys: list[Key] = [keys[item] for item in distinct]
        self.values = [value for _, value in distinct]
        code_of = dict(zip(distinct, range(len(distinct)), strict=True))
        pairs = np.sort(owners.astype(np.int64) << 32 | np.fromiter(map(code_of.__getitem__, items), np.int64))
        pairs = pairs[is_first(pairs)]
        self.offsets, self.codes = (pairs >> 32).astype(np.int32), pairs.astype(np.min_scalar_type(len(distinct)))
        self.one_each = np.array_equal(self.offsets, np.arange(self.size))
        self.nbytes = 16 * self.size + 8 * len(pairs) + sum(100 + 2 * sys.getsizeof(value) for value in self.values)

    def within(self, intervals: Sequence[Interval]) -> Mask:
        """Which documents have a value in one of the intervals."""
        if len(intervals) == 1:
            low, high = (bisect_left(self.keys, end) for end in intervals[0])
            return self._owners((self.codes >= low) & (self.codes < high))
        wanted = np.zeros(len(self.keys), np.bool_)
        for start, end in intervals:
            wanted[bisect_left(self.keys, start) : bisect_left(self.keys, end)] = True
        return self._owners(wanted.take(self.codes))

    def starting(self, prefix: str) -> Mask:
        wanted = np.array([type(value) is str and value.startswith(prefix) for value in self.values], np.bool_)
        return self._owners(wanted.take(self.codes))

    def existing(self) -> Mask:
        return self._owners(np.ones(len(self.codes), np.bool_))

    def _owners(self, occurrences: Mask) -> Mask:
        if self.one_each:
            return occurrences
        mask = np.zeros(self.size, np.bool_)
        mask[self.offsets[occurrences]] = True
        return mask

    @cached_property
    def extremes(self) -> tuple[Integers, Integers]:
        """Each document's lowest and highest code, or -1."""
        lowest, highest = np.full((2, self.size), -1, np.int32)
        first = is_first(self.offsets)
        last = np.roll(first, -1)
        lowest[self.offsets[first]], highest[self.offsets[last]] = self.codes[first], self.codes[last]
        return lowest, highest

    @cached_property
    def numbers(self) -> tuple[Integers, Floats]:
        """The kind of each value, and the value of numbers and dates. One more item stands for no value."""
        limit = sys.float_info.max
        values = [max(-limit, min(key[1], limit)) if key[0] <= DATE else 0 for key in self.keys]
        return np.array([*(key[0] for key in self.keys), -1]), np.array([*values, 0], np.float64)
