"""How many matches have each value under a key, or fall in each period or range."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from bm25db.arrays import Integers, Mask, as_bits, is_first, union
from bm25db.document.values import DATE, MAPPING
from bm25db.document.zones import Zone
from bm25db.query.facets import Facet
from bm25db.query.filters import Exists
from bm25db.search.values.columns import Comparable, passing
from bm25db.search.values.counts import Typed, as_mapping, commonest, typed
from bm25db.store import Reader, Segment, SortedValues

_FEW_VALUES = 32
_MANY_VALUES = 500  # Of more, only those that can be among the commonest become Python objects.
_NUMPY_UNITS = {"year": "Y", "month": "M", "day": "D"}


class _Counted(NamedTuple):
    """The values that the matches have in one segment."""

    segment: Segment
    values: SortedValues
    codes: Integers
    totals: Integers


def count_facet(
    reader: Reader, facet: Facet, matching: Mask, zone: Zone, groups: Integers | None = None
) -> Mapping[Any, int]:
    """Values come commonest first, and periods and ranges in their own order.

    With `groups`, which has the group of each matching slot as a number below 2**32, those are counted.
    """
    counts: Mapping[Any, int]
    if facet.period or facet.edges:
        found = (
            _by_bucket(reader, facet, matching, zone)
            if groups is None
            else _groups(reader, facet, matching, zone, groups)
        )
        counts = dict(sorted(found.items())) if facet.period else {edge: found[edge] for edge in facet.edges}
    elif groups is None:
        counts = count_values(reader, facet.key, matching, facet.most)
    else:
        counts = commonest(_groups(reader, facet, matching, zone, groups), facet.most)
    if facet.missing and (lacking := matching & ~passing(reader, Exists(facet.key))).any():
        missing = int(lacking.sum()) if groups is None else len(union(groups[lacking]))
        return as_mapping([(typed(value), count) for value, count in (*counts.items(), (None, missing))])
    return counts


def _by_bucket(reader: Reader, facet: Facet, matching: Mask, zone: Zone) -> Counter[Any]:
    counts: Counter[Any] = Counter()
    for segment, base in reader.segments.by_id.values():
        if (chosen := matching[base : base + segment.size]).any():
            column = Comparable(reader, segment, facet.key, zone)
            labels, buckets = _periods(column, facet.period) if facet.period else _ranges(column, facet.edges)
            totals = _count(column.values, chosen, buckets)
            counts.update({labels[at]: totals.item(at) for at in totals.nonzero()[0].tolist()})
    return counts


def _groups(reader: Reader, facet: Facet, matching: Mask, zone: Zone, groups: Integers) -> Counter[Any]:
    """For each value, period or range, how many groups have a match with it. A group may span segments."""
    numbers: dict[Any, int] = {}
    pairs = [np.zeros(0, np.int64)]
    for segment, base in reader.segments.by_id.values():
        if not (chosen := matching[base : base + segment.size]).any():
            continue
        column = Comparable(reader, segment, facet.key, zone)
        values, occurrences = column.values, chosen.take(column.values.offsets)
        codes, owners = values.codes[occurrences], groups[base:].take(values.offsets[occurrences])
        if facet.period or facet.edges:
            labels, buckets = _periods(column, facet.period) if facet.period else _ranges(column, facet.edges)
            found = buckets.take(codes)
            counted = found >= 0
        else:
            counted = codes < values.of_kind(MAPPING).start
            used = np.bincount(codes[counted], minlength=values.count) > 0
            labels = [typed(values.value(code)) for code in used.nonzero()[0].tolist()]
            found = (used.cumsum() - 1).take(codes)
        own = np.array([numbers.setdefault(label, len(numbers)) for label in labels], np.int64)
        pairs.append(own.take(found[counted]) << 32 | owners[counted])
    totals = np.bincount(union(*pairs) >> 32, minlength=len(numbers)).tolist()
    return Counter({label: total for label, total in zip(numbers, totals, strict=True) if total})


def count_values(
    reader: Reader, key: str, matching: Mask, most: int | None, wanted: Callable[[Segment], Mask] | None = None
) -> Mapping[Any, int]:
    """The commonest values of the matches. `wanted` tells for each code of a segment whether it may be one."""
    parts = []
    for segment, base in reader.segments.by_id.values():
        if (chosen := matching[base : base + segment.size]).any():
            is_long = not wanted and reader.has_long_values(segment, key)
            values = reader.values(segment, key, chosen.nonzero()[0] if is_long else None)
            totals = _count(values, chosen, None)[: values.of_kind(MAPPING).start]
            codes = (totals * wanted(segment)[: len(totals)] if wanted else totals).nonzero()[0]
            parts.append(_Counted(segment, values, codes, totals.take(codes)))
    if most and sum(len(part.codes) for part in parts) > _MANY_VALUES:
        likely, expected = _likely(reader, key, parts, most)
        if len(counts := _added(likely)) == expected:  # Or else two values have one hash, as -1 and -2 do.
            return commonest(counts, most)
    return commonest(_added(parts), most)


def _added(parts: list[_Counted]) -> Counter[Typed]:
    counts: Counter[Typed] = Counter()
    for _, values, codes, totals in parts:
        for code, total in zip(codes.tolist(), totals.tolist(), strict=True):
            counts[typed(values.value(code))] += total
    return counts


def _likely(reader: Reader, key: str, parts: list[_Counted], most: int) -> tuple[list[_Counted], int]:
    """Only the values that can be among the commonest, told apart by their hashes; and how many those are."""

    def hashes(part: _Counted) -> Integers:
        def compute() -> Integers:
            values = map(part.values.value, range(part.values.of_kind(MAPPING).start))
            return np.fromiter(map(hash, map(typed, values)), np.int64)

        is_long = reader.has_long_values(part.segment, key)  # Its codes then depend on the matches.
        return (compute() if is_long else reader.derived(part.segment, key, "hashes", compute)).take(part.codes)

    _, numbers = np.unique(np.concatenate(list(map(hashes, parts))), return_inverse=True)
    totals = np.bincount(numbers, np.concatenate([part.totals for part in parts]))
    least = np.sort(totals)[-most:][0]
    kept, by_part = totals > least, np.split(numbers, np.cumsum([len(part.codes) for part in parts[:-1]], dtype=int))
    for own in by_part:  # Of values that are equally common the lowest win, and codes are in their order.
        tied = own[totals.take(own) == least]
        kept[tied[: most + len(tied) - np.count_nonzero(np.bincount(tied))]] = True
    likely = zip(parts, map(kept.take, by_part), strict=True)
    return [one._replace(codes=one.codes[own], totals=one.totals[own]) for one, own in likely], int(kept.sum())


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
