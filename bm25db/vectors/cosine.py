"""Exact cosine search. A segment's vectors are read once, into one matrix."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from bm25db.arrays import Mask, is_first
from bm25db.search.explanation import Explanation
from bm25db.search.matches import NO_MATCHES, Matcher, Matches
from bm25db.store import Reader


def stored_vectors(reader: Reader, slots: Sequence[int]) -> NDArray[np.float32] | None:
    data = b"".join(vector.data for vector in reader.vectors.read(reader.numbers(slots)).values())
    if not data or reader.settings.embedding is None:
        return None
    return np.frombuffer(data, "<f4").reshape(-1, reader.settings.embedding.dimension)


class Cosine(Matcher):
    """Matches the allowed documents that have a vector, each by its passage that is closest to the query."""

    def __init__(self, reader: Reader, query: NDArray[np.float32], allowed: Mask) -> None:
        mean = query.mean(axis=0)  # Of the passages of a long query.
        self._matches = cosines(reader, mean / (np.linalg.norm(mean) or 1), allowed)
        self.size = len(self._matches.slots)

    def matches(self, allowed: Mask | None = None) -> Matches:
        return self._matches.within(allowed)

    def describe(self, slot: int) -> tuple[str, list[Explanation]]:
        return "cosine of the query and the closest passage", []


def cosines(reader: Reader, query: NDArray[np.float32], allowed: Mask) -> Matches:
    return Matches(*map(np.concatenate, zip(NO_MATCHES, *_by_segment(reader, query, allowed), strict=True)))


def _by_segment(reader: Reader, query: NDArray[np.float32], allowed: Mask) -> Iterator[Matches]:
    for segment, base in reader.segments.by_id.values():
        if not (wanted := allowed[base : base + segment.size]).any():
            continue
        offsets, rows = reader.matrix(segment)
        chosen = wanted.take(offsets).nonzero()[0]
        # Copying rows costs more than multiplying them, unless the filter leaves few.
        scores = rows.take(chosen, axis=0) @ query if len(chosen) < len(rows) // 8 else (rows @ query).take(chosen)
        offsets = offsets.take(chosen)
        starts = is_first(offsets).nonzero()[0]
        if len(starts) < len(offsets):
            offsets, scores = offsets.take(starts), np.maximum.reduceat(scores, starts)
        yield Matches(base + offsets, scores.astype(np.float64))
