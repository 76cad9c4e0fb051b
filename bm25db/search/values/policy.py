"""What overrides scores: pinned and hidden documents, and at most so many hits for each value of a key."""

import sys
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from bm25db.arrays import Integers, Mask, is_first
from bm25db.query.filters import OneOf
from bm25db.search.matches import Matches
from bm25db.search.values import columns, sorting
from bm25db.store import Reader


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


def diversified(reader: Reader, ranked: Matches, quotas: Mapping[str, int]) -> Matches:
    """A document without the key is always kept, and one with a list counts under its lowest value."""
    for key, most in quotas.items():
        by_slot = ranked.slots.argsort()
        groups = np.empty(len(by_slot))
        groups[by_slot] = sorting.ranks(reader, key, False, ranked.slots.take(by_slot))
        by_group = groups.argsort(kind="stable")
        places = np.arange(len(groups))
        earlier = np.empty_like(places)
        earlier[by_group] = places - np.maximum.accumulate(places * is_first(groups.take(by_group)))
        ranked = ranked.where((earlier < most) | np.isinf(groups))
    return ranked


def with_room(reader: Reader, matches: Matches, first: Integers, quotas: Mapping[str, int]) -> Matches:
    """The matches without those that come too late, because the `first` ones use up the first quota."""
    key, most = next(iter(quotas.items()))
    groups, is_early = sorting.ranks(reader, key, False, matches.slots), np.isin(matches.slots, first)
    used, counts = np.unique(groups[is_early], return_counts=True)
    return matches.where(is_early | ~np.isin(groups, used[(counts >= most) & np.isfinite(used)]))
