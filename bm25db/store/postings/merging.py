"""Which segments to merge. Only neighbours merge, so documents stay in the order they were added."""

from collections.abc import Sequence

from bm25db.store.postings import segments as limits
from bm25db.store.postings.segments import Segment

# A merge must make its largest part this many times larger, so a document is rewritten only a few times.
GROWTH = 4
MAX_DEAD_SHARE = 1 / 3


def fill(segment: Segment) -> float:
    """The share of a full segment that the live documents take."""
    return max((segment.size - segment.dead) / limits.MAX_DOCUMENTS, segment.live_bytes / limits.MAX_BYTES)


def next_merge(segments: Sequence[Segment], thorough: bool = False, most: float = 1) -> slice | None:
    """The segments to rewrite as one, if any. `thorough` leaves no deleted document and no neighbours that fit.

    Together they fill no more than the share `most` of a segment, if that is below 1.
    """
    fills = [fill(segment) for segment in segments]
    for start, segment in enumerate(segments):
        end, total, largest = None, fills[start], fills[start]
        for at in range(start + 1, len(segments)):
            total, largest = total + fills[at], max(largest, fills[at])
            if total > most:
                break
            # Past half full there is no room left to grow fourfold.
            if thorough or total >= largest * (GROWTH if total < 0.5 else 2) * 0.99:
                end = at + 1
        dead_share = max(segment.dead / segment.size, segment.dead_bytes / (segment.dead_bytes + segment.live_bytes))
        if end or (dead_share > (0 if thorough else MAX_DEAD_SHARE) and min(fills[start], 1) <= most):
            return slice(start, end or start + 1)
    return None
