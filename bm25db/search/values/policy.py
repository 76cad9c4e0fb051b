"""What overrides scores: pinned and hidden documents, and at most so many hits for each value of a key."""

import math
import sys
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from bm25db.arrays import Integers, Mask, is_first, sorted_with_order
from bm25db.document.values import MAPPING, NUMBER
from bm25db.query.filters import OneOf
from bm25db.search.matches import Matches
from bm25db.search.values import columns
from bm25db.store import Reader, SortedValues

_NO_VALUE = -1  # No hash is.


def slots_of(reader: Reader, ids: Sequence[str]) -> list[list[int]]:
    """For each id that is in the index, its slot or those of its passages in the order of the text."""
    found = {id: [slot] for id, slot in reader.slots_of(ids).items()}
    if absent := [id for id in ids if id not in found]:
        numbered = reader.slots_of(reader.claims.numbered(absent))
        slots = [numbered[id] for id in sorted(numbered, key=lambda id: (len(id), id))]
        for slot, record in zip(slots, reader.records(slots), strict=True):
            found.setdefault(record.whole_id, []).append(slot)
    return [found[id] for id in ids if id in found]


def with_passages(reader: Reader, ids: Sequence[str]) -> Mask:
    """The documents with these ids, and the passages of those that were split."""
    mask, wanted = columns.with_ids(reader, ids), set(ids)
    if "parent" not in reader.stored_keys():
        return mask
    likely = (columns.passing(reader, OneOf("parent", tuple(wanted))) & reader.live).nonzero()[0]
    for segment, part, offsets in reader.segments.split(likely):
        # Any document may have a key `parent`. Only its record tells a passage, so what that says is kept.
        parents = reader.derived(segment, "parent", "whole ids", partial(np.full, segment.size, None))
        slots, unread = likely[part], np.equal(parents.take(offsets), np.array(None))
        records = reader.records(slots[unread].tolist(), ())
        parents[offsets[unread]] = [sys.intern(record.whole_id) for record in records]
        mask[slots] |= np.fromiter(map(wanted.__contains__, parents.take(offsets)), np.bool_)
    return mask


def groups_of(reader: Reader, key: str, slots: Integers) -> Integers:
    """A number for each slot, which those share whose lowest value is the same. One without a value is alone.

    It is a 64-bit hash, since each segment has its own codes. It is kept, so a value is read only at its first match.
    """
    ascending, order = sorted_with_order(slots.astype(np.int64))
    found = np.empty(len(slots), np.int64)
    for segment, part, offsets in reader.segments.split(ascending):
        known = reader.derived(segment, key, "groups", partial(np.zeros, segment.size, np.int64))
        if len(unread := offsets[known.take(offsets) == 0]):
            values = reader.values(segment, key, unread)
            codes, inverse = np.unique(values.extremes[0].take(unread), return_inverse=True)
            known[unread] = np.array([_hash(values, code) for code in codes.tolist()], np.int64).take(inverse)
        found[order[part]] = known.take(offsets)
    return np.where(found == _NO_VALUE, slots, found)


def _hash(values: SortedValues, code: int) -> int:
    """Always that of a text, since Python's hashes of numbers collide, as for -1 and -2."""
    if code < 0 or (key := values.key(code))[0] == MAPPING:
        return _NO_VALUE
    is_finite_number = key[0] == NUMBER and abs(key[1]) != math.inf
    return hash(repr((NUMBER, key[1].as_integer_ratio()) if is_finite_number else key))


def diversified(reader: Reader, ranked: Matches, quotas: Mapping[str, int]) -> Matches:
    """A document without the key is always kept, and one with a list counts under its lowest value."""
    for key, most in quotas.items():
        groups = groups_of(reader, key, ranked.slots)
        by_group = groups.argsort(kind="stable")
        places = np.arange(len(groups))
        earlier = np.empty_like(places)
        earlier[by_group] = places - np.maximum.accumulate(places * is_first(groups.take(by_group)))
        ranked = ranked.where(earlier < most)
    return ranked


def with_room(reader: Reader, matches: Matches, first: Integers, quotas: Mapping[str, int]) -> Matches:
    """The matches without those that come too late, because the `first` ones use up the first quota."""
    key, most = next(iter(quotas.items()))
    groups, is_early = groups_of(reader, key, matches.slots), np.isin(matches.slots, first)
    used, counts = np.unique(groups[is_early], return_counts=True)
    return matches.where(is_early | ~np.isin(groups, used[counts >= most]))
