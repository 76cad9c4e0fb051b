"""Filters, facets and sorting, on each segment's values under a key."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from operator import methodcaller
from typing import Any

import numpy as np

from bm25db.arrays import Floats, Integers, Mask
from bm25db.query import filters
from bm25db.search.counts import as_counts, typed
from bm25db.search.matches import Matches
from bm25db.store import Reader, SortedValues
from bm25db.values import DATE, MAPPING, between, intervals, order_key


def passing(reader: Reader, condition: filters.Filter) -> Mask:
    """For each slot, whether it passes the filter. Those of deleted documents may."""
    if isinstance(condition, filters.Not):
        return ~passing(reader, condition.part)
    if isinstance(condition, filters.And | filters.Or):
        every = isinstance(condition, filters.And)
        mask = np.full(reader.segments.slots, every)
        for part in condition.parts:
            (np.logical_and if every else np.logical_or)(mask, passing(reader, part), out=mask)
        return mask
    test = _test(condition)
    masks = [test(reader.values(segment, condition.key)) for segment in reader.segments]
    return np.concatenate(masks) if masks else np.zeros(0, np.bool_)


def _test(
    condition: filters.OneOf | filters.Between | filters.Prefix | filters.Exists,
) -> Callable[[SortedValues], Mask]:
    match condition:
        case filters.OneOf():
            return methodcaller("within", [part for value in condition.values for part in intervals(value)])
        case filters.Between():
            return methodcaller("within", between(dict(condition.bounds)))
        case filters.Prefix():
            return methodcaller("starting", condition.prefix)
    return SortedValues.existing


def facet(reader: Reader, path: str, slots: Integers) -> Mapping[Any, int]:
    """How many of the documents have each value, commonest first."""
    counts: Counter[Any] = Counter()
    for segment, _, offsets in reader.segments.split(slots):
        values = reader.values(segment, path)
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
    for segment, part, offsets in reader.segments.split(slots):
        values = reader.values(segment, path)
        codes = values.extremes[kind == DATE].take(offsets)
        kinds, table = values.numbers
        found[part] = np.where(kinds.take(codes) == kind, table.take(codes), np.nan)
    return found


def ranks(reader: Reader, path: str, descending: bool, slots: Integers) -> Floats:
    """Numbers that sort the documents by their lowest or highest value. A document without one gets infinity."""
    parts = []
    for segment, part, offsets in reader.segments.split(slots):
        values = reader.values(segment, path)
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
    for segment, part, offsets in reader.segments.split(found.slots):
        if len(offsets) > k > 0:  # Within a segment, codes are in order, so most documents need no comparing of values.
            values = reader.values(segment, path)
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
