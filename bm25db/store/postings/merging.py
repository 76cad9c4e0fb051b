"""Which segments to merge. Only neighbours merge, so documents stay in the order they were added."""

import math
from collections.abc import Container, Sequence

from bm25db.store.postings import segments as limits
from bm25db.store.postings.segments import Segment

# A merge must make its largest part this many times larger, so a document is rewritten only a few times.
GROWTH = 4
MAX_DEAD_SHARE = 1 / 3


def fill(segment: Segment) -> float:
    """The share of a full segment that the live documents take."""
    return max((segment.size - segment.dead) / limits.MAX_DOCUMENTS, segment.live_bytes / limits.MAX_BYTES)


def bulk(segment: Segment) -> float:
    """The same with the deleted ones, whose postings a merge must read too."""
    return max(segment.size / limits.MAX_DOCUMENTS, (segment.live_bytes + segment.dead_bytes) / limits.MAX_BYTES)


def next_merge(
    segments: Sequence[Segment], thorough: bool = False, busy: Container[int] = (), most: float = math.inf
) -> slice | None:
    """The segments to rewrite as one, if any. `thorough` leaves no deleted document and no neighbours that fit.

    Those with the ids in `busy` are left alone, and the `bulk` of the chosen ones is at most `most`.
    """
    fills = [math.inf if segment.id in busy else fill(segment) for segment in segments]
    for start, segment in enumerate(segments):
        if segment.id in busy or (work := bulk(segment)) > most:
            continue
        end, total, largest = None, fills[start], fills[start]
        for at in range(start + 1, len(segments)):
            total, largest = total + fills[at], max(largest, fills[at])
            work += bulk(segments[at])
            if total > 1 or work > most:
                break
            # Past half full there is no room left to grow fourfold.
            if thorough or total >= largest * (GROWTH if total < 0.5 else 2) * 0.99:
                end = at + 1
        dead_share = max(segment.dead / segment.size, segment.dead_bytes / (segment.dead_bytes + segment.live_bytes))
        if end or dead_share > (0 if thorough else MAX_DEAD_SHARE):
            return slice(start, end or start + 1)
    return None
