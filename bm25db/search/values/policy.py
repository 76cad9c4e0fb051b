"""What overrides scores: pinned and hidden documents, and at most so many hits for each value of a key."""

from collections.abc import Mapping, Sequence

import numpy as np

from bm25db.arrays import is_first
from bm25db.search.matches import Matches
from bm25db.search.values import sorting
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
