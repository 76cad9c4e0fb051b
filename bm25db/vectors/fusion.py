"""Merging rankings whose scores are on different scales."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from bm25db.arrays import Floats, Mask
from bm25db.document.checks import amount, choice
from bm25db.errors import OptionError
from bm25db.search.explanation import Explanation
from bm25db.search.matches import Highlight, Matcher, Matches, summed

RRF_K = 60


def _shares(scores: Floats, method: str) -> Floats:
    """What each item of one ranking brings to the fusion."""
    if not len(scores):
        return scores
    if method == "rrf":  # Cormack, Clarke and Büttcher (2009).
        shares = np.empty(len(scores))
        shares[(-scores).argsort(kind="stable")] = 1 / (RRF_K + np.arange(1, len(scores) + 1))
        return shares
    low, high = scores.min(), scores.max()
    return (scores - low) / (high - low) if high > low else np.ones(len(scores))


def fuse(
    rankings: Iterable[Iterable[Any]], method: str = "rrf", weights: Sequence[float] | None = None
) -> list[tuple[Any, float]]:
    """Merge ranked lists of hits, of (id, score) pairs or of ids into one list of (id, score), best first.

    Args:
        rankings: The lists, each best first.
        method: "rrf" adds weight / (60 + rank). "sum" adds weight times the score, scaled from 0 to 1 in its list.
        weights: One for each list; 1 by default.

    Raises:
        OptionError: The method is unknown, the weights do not fit, or "sum" is given a list without scores.
    """
    choice("method", method, "rrf", "sum")
    lists = [list(ranking) for ranking in rankings]
    if weights is not None and len(weights) != len(lists):
        raise OptionError(f"there are {len(weights)} weights for {len(lists)} rankings")
    totals: dict[Hashable, float] = defaultdict(float)
    for ranking, weight in zip(lists, [1] * len(lists) if weights is None else weights, strict=True):
        scores: dict[Hashable, Any] = {}
        for item in ranking:
            pair = (item.id, item.score) if hasattr(item, "score") else item
            try:
                scores.setdefault(*(pair if isinstance(pair, tuple | list) else (pair, None)))
            except TypeError:
                raise OptionError(f"a ranking holds hits, ids or (id, score) pairs, not {item!r:.60}") from None
        values = np.array(list(scores.values()) if method == "sum" else range(0, -len(scores), -1), np.float64)
        if not np.isfinite(values).all():
            raise OptionError("fusing by 'sum' needs a finite score for each item; 'rrf' needs only their order")
        for id, share in zip(scores, _shares(values, method).tolist(), strict=True):
            totals[id] += amount("a weight", weight) * share
    return sorted(totals.items(), key=lambda item: -item[1])


class Side(NamedTuple):
    matcher: Matcher
    found: Matches
    weight: float
    only: Mask | None = None  # The slots that it adds to, if not all that it found.


class Fused(Matcher):
    """Fuses all matches of each side, not only the first few, so a score never depends on the page."""

    def __init__(self, sides: Sequence[Side], method: str) -> None:
        self._sides, self._method = sides, method
        self._parts = [
            Matches(found.slots, weight * _shares(found.scores, method)).within(only)
            for _, found, weight, only in sides
        ]
        self._matches = summed(self._parts)
        self.size = len(self._matches.slots)

    def matches(self, allowed: Mask | None = None) -> Matches:
        return self._matches.within(allowed)

    def highlights(self) -> Iterator[Highlight]:
        for matcher in dict.fromkeys(side.matcher for side in self._sides):
            yield from matcher.highlights()

    def describe(self, slot: int) -> tuple[str, list[Explanation]]:
        details = []
        for (side, found, weight, _), part in zip(self._sides, self._parts, strict=True):
            if not np.isnan(share := part.at(np.array([slot]), np.nan)).item() and (inner := side.explain(slot)):
                if self._method == "rrf":
                    ahead = (found.scores > inner.value) | (found.scores == inner.value) & (found.slots < slot)
                    formula = f"/ ({RRF_K} + rank {ahead.sum() + 1})"
                else:
                    formula = f"* the score, scaled from {found.scores.min():.7g} = 0 to {found.scores.max():.7g} = 1"
                details.append(Explanation(share.item(), f"{weight:g} {formula}", (inner,)))
        return "fusion, the sum of", details


class CosineOrWords(Matcher):
    """The cosines. A document that has no vector scores its share of the best score by words instead."""

    def __init__(self, cosine: Matcher, keyword: Matcher, by_words: Matches, vectorless: Mask) -> None:
        self._cosine, self._keyword, self._vectorless = cosine, keyword, vectorless
        self._best = float(by_words.scores.max(initial=0)) or 1.0
        shares = Matches(by_words.slots, by_words.scores / self._best)
        self._matches = summed([cosine.matches(), shares.within(vectorless)])
        self.size = len(self._matches.slots)

    def matches(self, allowed: Mask | None = None) -> Matches:
        return self._matches.within(allowed)

    def describe(self, slot: int) -> tuple[str, Sequence[Explanation | None]]:
        if not self._vectorless[slot]:
            return self._cosine.describe(slot)
        return f"no vector, so its score by words / the best, {self._best:.7g}", [self._keyword.explain(slot)]
