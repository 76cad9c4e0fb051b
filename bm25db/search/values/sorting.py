"""Ordering matches by stored values."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from bm25db.arrays import Floats, Integers, Mask
from bm25db.document.values import DATE, ORDER_START_BYTES, Key, order_start
from bm25db.document.zones import Zone, wall_clock
from bm25db.search.matches import Matches
from bm25db.store import Reader, Segment, SortedValues


def first_by(reader: Reader, found: Matches, keys: Sequence[tuple[str, bool]], k: int, zone: Zone) -> Matches:
    """The first k in the order of some keys, each with whether it descends; then by score."""
    mixed = (at for at, (path, _) in enumerate(keys) if _mixes_dates(_stored(reader, path)))
    by_codes, keep = keys[: next(mixed, None)], np.ones(len(found.slots), np.bool_)
    for segment, part, offsets in reader.segments.split(found.slots):
        keep[part] = _likely(reader, segment, offsets, by_codes, k)
    slots, scores = found.where(keep)
    order = np.lexsort([-scores, *(ranks(reader, *key, slots, zone) for key in reversed(keys))])[:k]
    return Matches(slots.take(order), scores.take(order))


def _likely(reader: Reader, segment: Segment, offsets: Integers, keys: Sequence[tuple[str, bool]], k: int) -> Mask:
    """Which documents may be among the first k. Codes are in order, so most need no comparing of values."""
    if not keys or not len(offsets) > k > 0:
        return np.ones(len(offsets), np.bool_)
    path, descending = keys[0]
    if reader.has_long_values(segment, path):
        starts = _starts(reader, segment, path, descending, offsets)
        return starts >= np.sort(starts)[-k] if descending else starts <= np.sort(starts)[k - 1]  # type: ignore[no-any-return]
    values = reader.values(segment, path)
    codes = values.extremes[descending].take(offsets)
    order = np.where(codes < 0, values.count, -codes if descending else codes)
    first = last = np.partition(order, k - 1)[k - 1]
    if last < values.count:  # Equal values, such as 1 and 1.0, have codes of their own.
        equal = values.equal_to(values.key(abs(last)))
        first, last = (-equal[-1], -equal[0]) if descending else (equal[0], equal[-1])
    keep: Mask = order < first
    tied = ~keep & (order <= last)
    keep[tied] = _likely(reader, segment, offsets[tied], keys[1:], k - int(np.count_nonzero(keep)))
    return keep


def _starts(reader: Reader, segment: Segment, path: str, descending: bool, offsets: Integers) -> NDArray[np.bytes_]:
    """The `order_start` of each document's lowest or highest value. One without a value comes last."""

    def read(among: Integers | None) -> NDArray[np.bytes_]:
        owners, values = reader.unsorted(segment, path, among)
        found = np.full(segment.size, b"" if descending else b"~", f"S{ORDER_START_BYTES + 1}")
        starts = np.array(list(map(order_start, values)), found.dtype)
        order = starts.argsort()[:: -1 if descending else 1]
        owners, firsts = np.unique(owners.take(order), return_index=True)
        found[owners] = starts.take(order.take(firsts))
        return found

    if len(offsets) < reader.FEW * segment.size:
        return read(offsets).take(offsets)
    return reader.derived(segment, path, ("order", descending), lambda: read(None)).take(offsets)


def ranks(reader: Reader, path: str, descending: bool, slots: Integers, zone: Zone = None) -> Floats:
    """Numbers that sort the documents by their lowest or highest value. A document without one gets infinity."""
    columns = [(reader.values(one, path, own), part, own) for one, part, own in reader.segments.split(slots)]
    parts, by_clock = [], _mixes_dates([*_stored(reader, path), *(values for values, _, _ in columns)])
    for values, part, offsets in columns:
        codes, inverse = np.unique(values.extremes[descending].take(offsets), return_inverse=True)
        dates, (moments, zoned) = values.of_kind(DATE), values.dates
        moments = np.where(zoned, wall_clock(moments, zone), moments) if by_clock and zoned.any() else moments
        keys: list[Key] = [
            () if code < 0 else (DATE, moments.item(code - dates.start)) if code in dates else values.key(code)
            for code in codes.tolist()
        ]
        parts.append((part, inverse, keys))
    order = sorted({key for _, _, keys in parts for key in keys if key}, reverse=descending)
    rank_of = {key: float(rank) for rank, key in enumerate(order)}
    found = np.empty(len(slots))
    for part, inverse, keys in parts:
        found[part] = np.array([rank_of.get(key, np.inf) for key in keys]).take(inverse)
    return found


def _stored(reader: Reader, path: str) -> list[SortedValues]:
    return [reader.values(one, path) for one in reader.segments if not reader.has_long_values(one, path)]


def _mixes_dates(columns: Iterable[SortedValues]) -> bool:
    """Whether some dates have a zone and others none. They then compare by the user's clock."""
    zoned = [values.dates[1] for values in columns]
    return any(part.any() for part in zoned) and not all(part.all() for part in zoned)
