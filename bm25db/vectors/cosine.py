"""Exact cosine search. Codes give every cosine to within a known error, and only those that matter are worked out."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from bm25db.arrays import Floats, Integers, Mask, is_first, ranges
from bm25db.search.explanation import Explanation
from bm25db.search.matches import Matcher, Matches, kth
from bm25db.store import Reader

# A search that needs the cosines of more documents than this keeps the exact vectors of each span with 64 of them.
_MANY, _MANY_IN_SPAN = 2000, 64


def stored_vectors(reader: Reader, slots: Sequence[int]) -> NDArray[np.float32] | None:
    rows = reader.vectors.rows(reader.numbers(slots))[1] if reader.settings.embedding else ()
    return np.asarray(rows) if len(rows) else None


def _closest(slots: Integers, scores: NDArray[np.float32]) -> Matches:
    """Each document's best score, given those of its passages."""
    if not (first := is_first(slots)).all():
        slots, scores = slots[first], np.maximum.reduceat(scores, first.nonzero()[0])
    return Matches(slots, scores.astype(np.float64))


def estimates(reader: Reader, query: NDArray[np.float32], allowed: Mask) -> tuple[Matches, float]:
    """The cosines of the allowed documents that have a vector, and by how much one may be wrong."""
    slots, spans = reader.codes()
    wanted = allowed.take(slots)
    parts = [np.zeros(0, np.float32), *(codes.estimates(query, wanted[own]) for own, codes in spans)]
    rounding = 2 * len(query) * float(np.finfo(np.float32).eps)
    error = max((codes.error for _, codes in spans), default=0) + rounding
    return _closest(slots if wanted.all() else slots[wanted], np.concatenate(parts)), error


def cosines(reader: Reader, query: NDArray[np.float32], wanted: Integers) -> Matches:
    """The exact cosines of those of these ascending slots that have a vector."""
    slots, spans = reader.codes()
    starts = slots.searchsorted(wanted)
    places = ranges(starts, slots.searchsorted(wanted, "right") - starts)
    scores, cuts = np.empty(len(places), np.float32), places.searchsorted([0, *(own.stop for own, _ in spans)])
    for at in np.diff(cuts).nonzero()[0].tolist():
        (own, codes), part = spans[at], slice(cuts[at], cuts[at + 1])
        chosen = places[part] - own.start
        rows = reader.vectors.exact(codes, chosen, keep=len(wanted) > _MANY and len(chosen) >= _MANY_IN_SPAN)
        scores[part] = np.einsum("ij,j->i", rows, query)  # Unlike `@`, it rounds a row alike among any others.
    return _closest(slots.take(places), scores)


class Cosine(Matcher):
    """Matches the allowed documents that have a vector, each by its passage that is closest to the query."""

    DESCRIPTION = "cosine of the query and the closest passage"

    def __init__(self, reader: Reader, query: NDArray[np.float32], allowed: Mask) -> None:
        mean = query.mean(axis=0)  # Of the passages of a long query.
        self._reader, self._query, self._allowed = reader, mean / (np.linalg.norm(mean) or 1), allowed
        self.estimates, self.error = estimates(reader, self._query, allowed)
        self.size = len(self.estimates.slots)

    def among(self, slots: Integers) -> Matches:
        return cosines(self._reader, self._query, slots[self._allowed.take(slots)])

    def matches(self, allowed: Mask | None = None) -> Matches:
        return self.among(self.estimates.within(allowed).slots)

    def at(self, slots: Integers, missing: float = 0.0) -> Floats:
        return self.among(slots).at(slots, missing)

    def best(self, k: int, allowed: Mask | None) -> Matches:
        slots, scores = self.estimates.within(allowed)
        return self.among(slots[scores >= kth(scores, k) - 2 * self.error] if len(slots) > k else slots).top(k)

    def extremes(self) -> Matches:
        """Some matches, with the lowest and the highest among them."""
        slots, scores = self.estimates
        low, high = scores.min(initial=np.inf) + 2 * self.error, scores.max(initial=-np.inf) - 2 * self.error
        return self.among(slots[(scores <= low) | (scores >= high)])

    def describe(self, slot: int) -> tuple[str, list[Explanation]]:
        return self.DESCRIPTION, []
