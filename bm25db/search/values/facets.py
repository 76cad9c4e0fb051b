"""How many matches have each value under a key, or fall in each period or range."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from bm25db.arrays import Integers, Mask, as_bits, is_first
from bm25db.document.values import DATE, MAPPING, composed
from bm25db.document.zones import Zone
from bm25db.query.facets import Facet
from bm25db.search.values.columns import Comparable
from bm25db.search.values.counts import commonest, typed
from bm25db.store import Reader, SortedValues

_FEW_VALUES = 32
_NUMPY_UNITS = {"year": "Y", "month": "M", "day": "D"}


def count_facet(reader: Reader, facet: Facet, matching: Mask, zone: Zone) -> Mapping[Any, int]:
    """Values come commonest first, and periods and ranges in their own order."""
    counts: Counter[Any] = Counter()
    for segment, base in reader.segments.by_id.values():
        chosen = matching[base : base + segment.size]
        if not chosen.any():
            continue
        column = Comparable(reader, segment, facet.key, zone)
        if facet.period or facet.edges:
            labels, buckets = _periods(column, facet.period) if facet.period else _ranges(column, facet.edges)
            totals = _count(column.values, chosen, buckets)
            counts.update({labels[at]: totals.item(at) for at in totals.nonzero()[0].tolist()})
        else:
            totals = _count(column.values, chosen, None)[: column.values.of_kind(MAPPING).start]
            for code in totals.nonzero()[0].tolist():
                value = column.values.value(code)
                counts[typed(composed(value) if type(value) is str else value)] += totals.item(code)
    if facet.period:
        return dict(sorted(counts.items()))
    if facet.edges:
        return {edge: counts[edge] for edge in facet.edges}
    return commonest(counts, facet.most)


def _count(values: SortedValues, chosen: Mask, buckets: Integers | None) -> Integers:
    """The chosen documents for each code or, given the bucket of each code or -1, for each bucket."""
    if buckets is None and values.count <= _FEW_VALUES:
        totals: Integers = np.bitwise_count(values.bits & as_bits(chosen)).sum(axis=1, dtype=np.int64)
        return totals
    occurrences = chosen if values.one_each else chosen.take(values.offsets)
    codes = values.codes.compress(occurrences)
    if buckets is None:
        return np.bincount(codes)
    found = buckets.take(codes)
    if not values.one_each:  # A document counts once in a bucket.
        pairs = np.sort((values.offsets.compress(occurrences).astype(np.int64) << 32 | found)[found >= 0])
        found = pairs[is_first(pairs)] & 0xFFFFFFFF
    return np.bincount(found[found >= 0])


def _periods(column: Comparable, period: str) -> tuple[list[Any], Integers]:
    starts, inverse = np.unique(
        column.clock().view("M8[us]").astype(f"M8[{_NUMPY_UNITS[period]}]"), return_inverse=True
    )
    buckets, dates = np.full(column.values.count, -1), column.values.of_kind(DATE)
    buckets[dates.start : dates.stop] = inverse
    return np.datetime_as_string(starts).tolist(), buckets


def _ranges(column: Comparable, edges: tuple[Any, ...]) -> tuple[list[Any], Integers]:
    buckets = np.full(column.values.count, -1)
    for edge in edges:
        buckets += column.compared("gte", edge)
    return list(edges), buckets
