"""The few array operations that indexing and searching are made of."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Integers: TypeAlias = NDArray[np.integer[Any]]
Floats: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]


def ranges(starts: Integers, counts: Integers) -> Integers:
    """`range(start, start + count)` for each pair, joined."""
    ends = counts.cumsum(dtype=np.intp)
    joined: Integers = (starts - (ends - counts)).repeat(counts)
    joined += np.arange(len(joined))
    return joined


def is_first(values: NDArray[Any]) -> Mask:
    """Marks the first of each run of equal values."""
    first = np.empty(len(values), np.bool_)
    first[:1] = True
    np.not_equal(values[1:], values[:-1], out=first[1:])
    return first


def first_of_runs(values: Integers, cuts: Integers) -> Mask:
    """Like `is_first` for several arrays end to end. `cuts` has where each starts, and where the last one ends."""
    first = np.empty(len(values) + 1, np.bool_)
    np.not_equal(values[1:], values[:-1], out=first[1:-1])
    first[cuts] = True
    return first[:-1]


def sorted_with_order(values: Integers) -> tuple[Integers, Integers]:
    """Values from 0 to 2**31 in order, and where each was. Equal ones keep their order. This beats `argsort`."""
    packed = values << 32
    packed |= np.arange(values.size)
    packed.sort()
    return packed >> 32, packed & 0xFFFFFFFF


def union(*arrays: Integers) -> Integers:
    """Their distinct values in order. `np.unique` is slower, and takes long to import what it needs."""
    return without_repeats(np.sort(np.concatenate(arrays)))


def without_repeats(values: Integers) -> Integers:
    """Reuses the memory of the sorted values."""
    first, size, step = is_first(values), 0, 1 << 16
    for start in range(0, len(values), step):
        kept = values[start : start + step][first[start : start + step]]
        values[size : (size := size + len(kept))] = kept
    return values[:size]


def find(haystack: Integers, needles: Integers) -> tuple[Integers, Mask]:
    """For each needle, whether it is in the sorted haystack and, if so, a place where."""
    if not haystack.size:
        return np.zeros(needles.size, np.intp), np.zeros(needles.size, np.bool_)
    if needles.dtype != haystack.dtype:  # Or NumPy would convert the haystack.
        needles = needles.astype(haystack.dtype)
    if needles.size > 2000 and haystack[0] >= 0 and int(haystack[-1]) + haystack.size < 60 * needles.size:
        table = np.zeros(int(haystack[-1]) + 1, np.int32)  # For many needles, this is faster than searching.
        table[haystack] = np.arange(haystack.size, dtype=np.int32)
        places: Integers = table.take(needles, mode="clip")
    else:
        places = haystack[:-1].searchsorted(needles)
    return places, haystack.take(places) == needles


def common(one: Integers, other: Integers) -> Integers:
    """The values that are in both of two sorted arrays."""
    needles, haystack = (one, other) if len(one) <= len(other) else (other, one)
    return needles[find(haystack, needles)[1]]


def as_bits(mask: Mask) -> NDArray[np.uint64]:
    """64 items to a number."""
    bits = np.zeros((len(mask) + 63) // 64, np.uint64)
    bits.view(np.uint8)[: (len(mask) + 7) // 8] = np.packbits(mask)
    return bits
