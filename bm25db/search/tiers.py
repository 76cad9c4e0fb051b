"""The matchers that choose among or reshape the scores of others: tiers, a best-of, a boost and functions."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np

from bm25db.arrays import Floats, Integers, Mask, union
from bm25db.query.functions import MODES, Function
from bm25db.search.explanation import Explanation
from bm25db.search.matches import NO_MATCHES, Highlight, Matcher, Matches, summed
from bm25db.search.primitives import TIER_SHARE
from bm25db.search.values import columns
from bm25db.store import Reader

MAX_SCORE = 1e100  # Boosts and functions multiply, and must not overflow.


class _Combined(Matcher):
    """Matches what any of its parts does."""

    def __init__(self, parts: Sequence[Matcher]) -> None:
        self._parts = parts
        self.size = sum([part.size for part in parts])

    def mark(self, mask: Mask) -> None:
        for part in self._parts:
            part.mark(mask)

    def has(self, slots: Integers) -> Mask:
        found = np.zeros(len(slots), np.bool_)
        for part in self._parts:
            if len(rest := (~found).nonzero()[0]):
                found[rest] = part.has(slots.take(rest))
        return found

    def highlights(self) -> Iterator[Highlight]:
        for part in self._parts:
            yield from part.highlights()


class TiersMatcher(_Combined):
    """A lower tier is read only for the documents that the higher ones lack."""

    def __init__(self, tiers: Sequence[Matcher]) -> None:
        super().__init__(tiers)
        self.weight = tiers[0].weight
        self._floors = [math.inf]

    def _floor(self, tier: int) -> float:
        """The lowest score of the tiers before this one."""
        while len(self._floors) <= tier:
            above = len(self._floors) - 1
            lowest = self._parts[above].lowest()
            self._floors.append(self._floors[above] if lowest is None else lowest * self._factor(above))
        return self._floors[tier]

    def _factor(self, tier: int) -> float:
        return min(1.0, TIER_SHARE * self._floor(tier) / (self._parts[tier].ceiling() or 1)) if tier else 1.0

    def _only_in(self, tier: int, allowed: Mask | None) -> Matches:
        found = self._parts[tier].matches(allowed)
        for higher in self._parts[:tier]:
            if len(found.slots):
                found = found.where(~higher.has(found.slots))
        return Matches(found.slots, found.scores * self._factor(tier)) if tier and len(found.slots) else found

    def lists(self, least: float = 0.0) -> Sequence[Matches]:
        found = [self._parts[0].matches()]
        for tier in range(1, len(self._parts)):
            if least > 0 and self._floor(tier) < least:
                break
            found.append(self._only_in(tier, None))
        return found

    def matches(self, allowed: Mask | None = None) -> Matches:
        return summed([self._only_in(tier, allowed) for tier in range(len(self._parts))])

    def best(self, k: int, allowed: Mask | None) -> Matches:
        found = self._parts[0].best(k, allowed)
        for tier in range(1, len(self._parts)):
            if len(found.slots) == k and found.scores.item(-1) > 0:
                break
            if len(found.slots) == k:  # Documents that score 0 are in the order of their slots, whatever their tier.
                return super().best(k, allowed)
            if len((more := self._only_in(tier, allowed)).slots):
                found = summed([found, more]).top(k)
        return found

    def at(self, slots: Integers, missing: float = 0.0) -> Floats:
        scores = self._parts[0].at(slots, math.nan)
        rest = (scores != scores).nonzero()[0]
        for tier in range(1, len(self._parts)):
            if not len(rest):
                return scores
            own = self._parts[tier].at(slots.take(rest), math.nan)
            if (here := own == own).any():
                scores[rest[here]] = own[here] * self._factor(tier)
                rest = rest[~here]
        scores[rest] = missing
        return scores

    def ceiling(self) -> float:
        return max([tier.ceiling() for tier in self._parts])

    def describe(self, slot: int) -> tuple[str, Sequence[Explanation | None]]:
        tier = next(at for at, part in enumerate(self._parts) if part.has(np.array([slot])).item())
        if self._factor(tier) == 1:
            return self._parts[tier].describe(slot)
        return f"ranks below closer matches, so {self._factor(tier):g} times", [self._parts[tier].explain(slot)]


class BestMatcher(_Combined):
    def __init__(self, options: Sequence[Matcher], tie_breaker: float) -> None:
        super().__init__([option for option in options if option.size])
        self._tie_breaker = tie_breaker
        self.weight = max([option.weight for option in options], default=0)

    def matches(self, allowed: Mask | None = None) -> Matches:
        slots = union(NO_MATCHES.slots, *(option.matches(allowed).slots for option in self._parts))
        return Matches(slots, self.at(slots))

    def at(self, slots: Integers, missing: float = 0.0) -> Floats:
        best, total = np.full(len(slots), math.nan), np.zeros(len(slots))
        for option in self._parts:
            own = option.at(slots, math.nan)
            best, total = np.fmax(best, own), total + np.fmax(own, 0)
        return np.where(best == best, best + self._tie_breaker * (total - best), missing)

    def ceiling(self) -> float:
        return (sum if self._tie_breaker else max)([0.0, *(option.ceiling() for option in self._parts)])

    def describe(self, slot: int) -> tuple[str, Sequence[Explanation | None]]:
        others = f", plus {self._tie_breaker:g} times the others," if self._tie_breaker else ""
        return f"the best{others} of", [option.explain(slot) for option in self._parts]


class Boosted(_Combined):
    def __init__(self, inner: Matcher, factor: float) -> None:
        self._parts, self._inner, self._factor = (inner,), inner, factor
        self.size, self.weight = inner.size, min(inner.weight * factor, MAX_SCORE)

    def matches(self, allowed: Mask | None = None) -> Matches:
        slots, scores = self._inner.matches(allowed)
        return Matches(slots, self._scaled(scores))

    def at(self, slots: Integers, missing: float = 0.0) -> Floats:
        return self._scaled(self._inner.at(slots, missing))

    def _scaled(self, scores: Floats) -> Floats:
        return np.minimum(scores * self._factor, MAX_SCORE) if self._factor > 1 else scores * self._factor

    def ceiling(self) -> float:
        return self._factor and min(self._inner.ceiling() * self._factor, MAX_SCORE)

    def describe(self, slot: int) -> tuple[str, Sequence[Explanation | None]]:
        return (f"{self._factor:g} times", [self._inner.explain(slot)]) if self._factor else ("matches, unscored", [])


class Rescored(_Combined):
    """Applies function scores, in order."""

    def __init__(self, reader: Reader, inner: Matcher, functions: Sequence[Function], now: int = 0) -> None:
        super().__init__((inner,))
        self._reader, self._inner, self._functions = reader, inner, [function.at(now) for function in functions]

    def matches(self, allowed: Mask | None = None) -> Matches:
        slots, scores = self._inner.matches(allowed)
        return Matches(slots, self._apply(slots, scores))

    def at(self, slots: Integers, missing: float = 0.0) -> Floats:
        scores = self._inner.at(slots, math.nan)
        found, here = np.full(len(slots), missing), scores == scores
        found[here] = self._apply(slots[here], scores[here])
        return found

    def _apply(self, slots: Integers, scores: Floats) -> Floats:
        for function in self._functions:
            scores = np.minimum(MODES[function.mode](scores, self._values(function, slots)), MAX_SCORE)
        return scores

    def _values(self, function: Function, slots: Integers) -> Floats:
        with np.errstate(over="ignore"):
            return np.minimum(function(columns.numbers(self._reader, function.field, function.kind, slots)), MAX_SCORE)

    def ceiling(self) -> float:
        return math.inf

    def describe(self, slot: int) -> tuple[str, Sequence[Explanation | None]]:
        values = [Explanation(self._values(one, np.array([slot])).item(), str(one)) for one in self._functions]
        return f"{', then '.join(one.mode for one in self._functions)}, of", [self._inner.explain(slot), *values]


class Later(Matcher):
    """A matcher that is made only if it is asked anything."""

    size = 0

    def __init__(self, make: Callable[[], Matcher]) -> None:
        self._make = make

    @cached_property
    def _inner(self) -> Matcher:
        return self._make()

    def matches(self, allowed: Mask | None = None) -> Matches:
        return self._inner.matches(allowed)

    def at(self, slots: Integers, missing: float = 0.0) -> Floats:
        return self._inner.at(slots, missing)

    def mark(self, mask: Mask) -> None:
        self._inner.mark(mask)

    def highlights(self) -> Iterator[Highlight]:
        return self._inner.highlights()

    def describe(self, slot: int) -> tuple[str, Sequence[Explanation | None]]:
        return self._inner.describe(slot)
