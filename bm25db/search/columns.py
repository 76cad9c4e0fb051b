"""Filters, facets and sorting, on each segment's values under a key."""

import sys
from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from bm25db.arrays import Floats, Integers, Mask, is_first
from bm25db.documents import values_at
from bm25db.query import filters
from bm25db.search.counts import as_counts, typed
from bm25db.search.matches import Matches
from bm25db.store.postings.segments import Segment
from bm25db.store.reader import Reader
from bm25db.values import DATE, MAPPING, Key, order_key


class Column:
    """The distinct values in order. Each occurrence has its document's offset and a code: its place in that order."""

    def __init__(self, reader: Reader, segment: Segment, path: str) -> None:
        self.size, self.deletions = segment.size, segment.deletions
        offsets, values = reader.column(segment, path)
        if "." in path:  # Some documents may have a key with a dot in it, and others a mapping.
            key, _, rest = path.partition(".")
            outer_offsets, outer_values = reader.column(segment, key)
            offsets, values = [*offsets, *outer_offsets], values + [values_at(value, rest) for value in outer_values]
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

    def having(self, condition: filters.Within | filters.Prefix | filters.Exists) -> Mask:
        if isinstance(condition, filters.Within) and len(condition.intervals) == 1:
            low, high = (bisect_left(self.keys, end) for end in condition.intervals[0])
            found = (self.codes >= low) & (self.codes < high)
        else:
            wanted = np.full(len(self.keys), isinstance(condition, filters.Exists))
            if isinstance(condition, filters.Prefix):
                wanted[:] = [type(value) is str and value.startswith(condition.prefix) for value in self.values]
            elif isinstance(condition, filters.Within):
                for start, end in condition.intervals:
                    wanted[bisect_left(self.keys, start) : bisect_left(self.keys, end)] = True
            found = wanted.take(self.codes)
        if self.one_each:
            return found
        mask = np.zeros(self.size, np.bool_)
        mask[self.offsets[found]] = True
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


def column(reader: Reader, segment: Segment, path: str) -> Column:
    found = reader.snapshot.memory.columns.get((segment.token, path), lambda: Column(reader, segment, path))
    if not segment.lacks_all(found.deletions):
        reader.snapshot.memory.columns.drop((segment.token, path))
        return Column(reader, segment, path)
    return found


def passing(reader: Reader, condition: filters.Filter) -> Mask:
    """For each slot, whether it passes the filter. Those of deleted documents may."""
    if isinstance(condition, filters.Not):
        return ~passing(reader, condition.part)
    if isinstance(condition, filters.And | filters.Or):
        every = isinstance(condition, filters.And)
        mask = np.full(reader.snapshot.size, every)
        for part in condition.parts:
            (np.logical_and if every else np.logical_or)(mask, passing(reader, part), out=mask)
        return mask
    masks = [column(reader, segment, condition.key).having(condition) for segment in reader.snapshot.segments]
    return np.concatenate(masks) if masks else np.zeros(0, np.bool_)


def facet(reader: Reader, path: str, slots: Integers) -> Mapping[Any, int]:
    """How many of the documents have each value, commonest first."""
    counts: Counter[Any] = Counter()
    for segment, _, offsets in reader.snapshot.by_segment(slots):
        values = column(reader, segment, path)
        chosen = np.zeros(segment.size, np.bool_)
        chosen[offsets] = True
        totals = np.bincount(values.codes[chosen.take(values.offsets)])
        for code in totals.nonzero()[0].tolist():
            if values.keys[code][0] != MAPPING:
                counts[typed(values.values[code])] += totals.item(code)
    return as_counts(sorted(counts.items(), key=lambda item: (-item[1], order_key(item[0][1]))))


def numbers(reader: Reader, path: str, kind: int, slots: Integers) -> Floats:
    """Each document's lowest number or latest date, or NaN."""
    found = np.full(len(slots), np.nan)
    for segment, part, offsets in reader.snapshot.by_segment(slots):
        values = column(reader, segment, path)
        codes = values.extremes[kind == DATE].take(offsets)
        kinds, table = values.numbers
        found[part] = np.where(kinds.take(codes) == kind, table.take(codes), np.nan)
    return found


def ranks(reader: Reader, path: str, descending: bool, slots: Integers) -> Floats:
    """Numbers that sort the documents by their lowest or highest value. A document without one gets infinity."""
    parts = []
    for segment, part, offsets in reader.snapshot.by_segment(slots):
        values = column(reader, segment, path)
        codes, inverse = np.unique(values.extremes[descending].take(offsets), return_inverse=True)
        parts.append((part, inverse, [values.keys[code] if code >= 0 else () for code in codes.tolist()]))
    order = sorted({key for _, _, keys in parts for key in keys if key}, reverse=descending)
    rank_of = {key: float(rank) for rank, key in enumerate(order)}
    found = np.empty(len(slots))
    for part, inverse, keys in parts:
        found[part] = np.array([rank_of.get(key, np.inf) for key in keys]).take(inverse)
    return found


def first_by(reader: Reader, found: Matches, keys: Sequence[tuple[str, bool]], k: int) -> Matches:
    """The first k in the order of some keys, each with whether it descends; then by score."""
    path, descending = keys[0]
    keep = np.ones(len(found.slots), np.bool_)
    for segment, part, offsets in reader.snapshot.by_segment(found.slots):
        if len(offsets) > k > 0:  # Within a segment, codes are in order, so most documents need no comparing of values.
            values = column(reader, segment, path)
            codes = values.extremes[descending].take(offsets)
            order = np.where(codes < 0, len(values.keys), -codes if descending else codes)
            last = abs(bound := np.partition(order, k - 1)[k - 1])
            if last < len(values.keys):  # Equal values of different types, such as 1 and 1.0, have codes of their own.
                key = values.keys[last]
                bound = -bisect_left(values.keys, key) if descending else bisect_left(values.keys, (*key, 0)) - 1
            keep[part] = order <= bound
    slots, scores = found.where(keep)
    order = np.lexsort([-scores, *(ranks(reader, *key, slots) for key in reversed(keys))])[:k]
    return Matches(slots.take(order), scores.take(order))
