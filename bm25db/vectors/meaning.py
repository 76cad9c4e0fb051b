"""The hits of a hybrid or semantic search. Estimates only rule documents in or out: every score is exact."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np

from bm25db.arrays import Floats, Integers, Mask, union
from bm25db.search.explanation import Explanation
from bm25db.search.matches import NO_MATCHES, Highlight, Matcher, Matches
from bm25db.vectors.cosine import Cosine
from bm25db.vectors.floor import Floor


class ByMeaning(Matcher):
    """Matches the documents that reach the floor, and those that `by_words` marks. The floor changes no score.

    `combine` makes scores of cosines, and never a lower one of a higher. By `fusion`, a score also depends on the
    lowest and highest cosine ("sum"), on all the others ("rrf"), or on none (None).
    """

    def __init__(
        self, cosine: Cosine, floor: Floor, by_words: Mask, combine: Callable[[Matches], Matcher], fusion: str | None
    ) -> None:
        self._cosine, self._floor, self._combine, self._fusion = cosine, floor, combine, fusion
        self._extremes = cosine.extremes() if fusion == "sum" else NO_MATCHES
        slots, scores = cosine.estimates
        gaps, error = scores - floor.estimates(slots), cosine.error + floor.error
        self._sure, self._possible = by_words.copy(), by_words.copy()
        for mask, least in (self._sure, error), (self._possible, -error):
            mask[slots] |= gaps >= least
        self.size = int(np.count_nonzero(self._possible))

    @cached_property
    def _whole(self) -> Matcher:
        return self._combine(self._cosine.matches())

    def _exact(self, slots: Integers) -> Matcher:
        """A matcher whose scores are right for these slots."""
        if self._fusion == "rrf":
            return self._whole
        return self._combine(self._cosine.among(union(slots, self._extremes.slots)))

    def _ceilings(self) -> Matcher:
        """A matcher whose scores are never too low."""
        if self._fusion == "rrf":
            return self._whole
        slots, scores = self._cosine.estimates
        scores = scores + self._cosine.error
        if len(self._extremes.slots):
            scores = scores.astype(np.float64).clip(max=self._extremes.scores.max())
            scores[slots.searchsorted(self._extremes.slots)] = self._extremes.scores
        return self._combine(Matches(slots, scores))

    def has(self, slots: Integers) -> Mask:
        found = self._sure.take(slots)
        if len(unsure := (self._possible.take(slots) & ~found).nonzero()[0]):
            found[unsure] = self._cosine.at(slots[unsure]) >= self._floor.at(slots[unsure])
        return found

    def mark(self, mask: Mask) -> None:
        slots = self._possible.nonzero()[0]
        mask[slots[self.has(slots)]] = True

    def _among(self, slots: Integers) -> Matches:
        slots = slots[self.has(slots)]
        return Matches(slots, self._exact(slots).at(slots))

    def at(self, slots: Integers, missing: float = 0.0) -> Floats:
        return self._among(slots).at(slots, missing)

    def matches(self, allowed: Mask | None = None) -> Matches:
        return self._among((self._possible if allowed is None else self._possible & allowed).nonzero()[0])

    def best(self, k: int, allowed: Mask | None) -> Matches:
        ceilings = self._ceilings().matches(self._possible if allowed is None else self._possible & allowed)
        depth = 4 * k + 16
        while True:
            likely = ceilings.top(depth)
            found = self._among(np.sort(likely.slots)).top(k)
            if len(likely.slots) < depth or np.count_nonzero(found.scores > likely.scores[-1]) == k:
                return found
            depth *= 4

    def highlights(self) -> Iterator[Highlight]:
        return self._combine(NO_MATCHES).highlights()

    def describe(self, slot: int) -> tuple[str, Sequence[Explanation | None]]:
        return self._exact(np.array([slot])).describe(slot)
