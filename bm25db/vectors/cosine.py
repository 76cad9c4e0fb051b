"""Exact cosine search. Codes give every cosine to within a known error, and only those that matter are worked out."""

import os
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bm25db.arrays import Floats, Integers, Mask, is_first, ranges
from bm25db.search.explanation import Explanation
from bm25db.search.matches import Matcher, Matches, kth
from bm25db.store import Codes, Reader

# A search that needs the cosines of more documents than this keeps the exact vectors of each span with 64 of them.
_MANY, _MANY_IN_SPAN = 2000, 64
_PER_THREAD, _MOST_THREADS = 16_000, 4  # Vectors. Each thread needs the interpreter between two products.


def stored_vectors(reader: Reader, slots: Sequence[int]) -> NDArray[np.float32] | None:
    rows = reader.vectors.rows(reader.numbers(slots))[1] if reader.settings.embedding else ()
    return np.asarray(rows) if len(rows) else None


def _closest(slots: Integers, scores: NDArray[Any]) -> Matches:
    """Each document's best score, given those of its passages."""
    if not (first := is_first(slots)).all():
        slots, scores = slots[first], np.maximum.reduceat(scores, first.nonzero()[0])
    return Matches(slots, scores)


def _by_span(spans: list[tuple[slice, Codes]], places: Integers) -> Iterator[tuple[Codes, Integers, slice]]:
    """Each span that has some of these ascending places: where they are in it, and where among `places`."""
    cuts = places.searchsorted([0, *(own.stop for own, _ in spans)]).tolist()
    for (own, codes), (start, stop) in zip(spans, pairwise(cuts), strict=True):
        if start < stop:
            yield codes, places[start:stop] - own.start, slice(start, stop)


def estimates(reader: Reader, query: NDArray[np.float32], allowed: Mask) -> tuple[Matches, float]:
    """The cosines of the allowed documents that have a vector, in 32 bits, and by how much one may be wrong."""
    slots, spans = reader.codes()
    wanted = allowed.take(slots)
    places = None if wanted.all() else wanted.nonzero()[0]
    scores = np.empty(len(slots if places is None else places), np.float32)
    parts = [(codes, None, own) for own, codes in spans] if places is None else list(_by_span(spans, places))

    def scan(share: int, shares: int) -> None:
        for codes, chosen, part in parts[share::shares]:
            codes.estimate(query, chosen, scores[part])

    if (threads := min(len(scores) // _PER_THREAD, os.cpu_count() or 1, _MOST_THREADS)) > 1:
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(scan, range(threads), [threads] * threads))
    else:
        scan(0, 1)
    rounding = (2 * len(query) + 8) * float(np.finfo(np.float32).eps)
    error = max((codes.error for _, codes in spans), default=0) + rounding
    return _closest(slots if places is None else slots.take(places), scores), error


def cosines(reader: Reader, query: NDArray[np.float32], wanted: Integers) -> Matches:
    """The exact cosines of those of these ascending slots that have a vector."""
    slots, spans = reader.codes()
    starts = slots.searchsorted(wanted)
    places = ranges(starts, slots.searchsorted(wanted, "right") - starts)
    scores = np.empty(len(places))
    for codes, chosen, part in _by_span(spans, places):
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
