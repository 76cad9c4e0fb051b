"""Ordering matches by stored values."""

from collections.abc import Sequence

import numpy as np

from bm25db.arrays import Floats, Integers
from bm25db.document.values import DATE, Key
from bm25db.document.zones import Zone
from bm25db.search.matches import Matches
from bm25db.search.values.columns import Comparable
from bm25db.store import Reader


def first_by(reader: Reader, found: Matches, keys: Sequence[tuple[str, bool]], k: int, zone: Zone) -> Matches:
    """The first k in the order of some keys, each with whether it descends; then by score."""
    path, descending = keys[0]
    keep = np.ones(len(found.slots), np.bool_)
    for segment, part, offsets in () if _mixes_dates(reader, path) else reader.segments.split(found.slots):
        if len(offsets) > k > 0:  # Within a segment, codes are in order, so most documents need no comparing of values.
            values = reader.values(segment, path)
            codes = values.extremes[descending].take(offsets)
            order = np.where(codes < 0, values.count, -codes if descending else codes)
            last = abs(bound := np.partition(order, k - 1)[k - 1])
            if last < values.count:  # Equal values, such as 1 and 1.0, have codes of their own.
                equal = values.equal_to(values.key(last))
                bound = -equal.start if descending else equal.stop - 1
            keep[part] = order <= bound
    slots, scores = found.where(keep)
    order = np.lexsort([-scores, *(ranks(reader, *key, slots, zone) for key in reversed(keys))])[:k]
    return Matches(slots.take(order), scores.take(order))


def ranks(reader: Reader, path: str, descending: bool, slots: Integers, zone: Zone = None) -> Floats:
    """Numbers that sort the documents by their lowest or highest value. A document without one gets infinity."""
    parts, by_clock = [], _mixes_dates(reader, path)
    for segment, part, offsets in reader.segments.split(slots):
        column = Comparable(reader, segment, path, zone)
        codes, inverse = np.unique(column.values.extremes[descending].take(offsets), return_inverse=True)
        dates, moments = column.values.of_kind(DATE), column.clock() if by_clock else column.values.dates[0]
        keys: list[Key] = [
            () if code < 0 else (DATE, moments.item(code - dates.start)) if code in dates else column.values.key(code)
            for code in codes.tolist()
        ]
        parts.append((part, inverse, keys))
    order = sorted({key for _, _, keys in parts for key in keys if key}, reverse=descending)
    rank_of = {key: float(rank) for rank, key in enumerate(order)}
    found = np.empty(len(slots))
    for part, inverse, keys in parts:
        found[part] = np.array([rank_of.get(key, np.inf) for key in keys]).take(inverse)
    return found


def _mixes_dates(reader: Reader, path: str) -> bool:
    """Whether some dates have a zone and others none. They then compare by the user's clock."""
    zoned = [reader.values(segment, path).dates[1] for segment in reader.segments]
    return any(part.any() for part in zoned) and not all(part.all() for part in zoned)
