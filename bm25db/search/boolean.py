"""Combining clauses, and finding their best k documents without scoring all of them."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from operator import attrgetter

import numpy as np

from bm25db.arrays import Integers, Mask, find
from bm25db.search.explanation import Explanation
from bm25db.search.matches import Highlight, Matcher, Matches, summed

# Pruning passes over the contenders once for each clause. With more clauses than this, adding up everything is faster.
MAX_PRUNED_CLAUSES = 24
_ROUNDING = 1 - 1e-9

_ceiling, _cost = attrgetter("ceiling"), attrgetter("cost")


class Clauses(Matcher):
    """Scores are always added in one order, so that they do not depend on the page that was asked for."""

    def __init__(
        self,
        must: Sequence[Matcher] = (),
        should: Sequence[Matcher] = (),
        bonus: Sequence[Matcher] = (),
        must_not: Sequence[Matcher] = (),
    ) -> None:
        self.must = sorted(must, key=_cost)
        self.should = sorted(should, key=_ceiling, reverse=True)
        self.bonus = sorted(bonus, key=_ceiling, reverse=True)
        self.must_not = must_not
        self.cost = self.must[0].cost if must else sum(map(_cost, should))
        self.ceiling = sum(map(_ceiling, (*must, *should, *bonus)))

    @property
    def weight(self) -> float:  # type: ignore[override]
        return sum(clause.weight for clause in self.must + self.should)

    def matches(self) -> Matches:
        found = self._required(None) if self.must else self._admit(summed([one.matches() for one in self.should]), None)
        return _plus(found, self.should + self.bonus if self.must else self.bonus)

    def probe(self, slots: Integers) -> Matches:
        found = Matches(slots, np.zeros(len(slots)))
        if self.must:
            found = _plus(_and(found, self.must), self.should)
        else:
            at, scores = summed([clause.probe(slots) for clause in self.should])
            found = Matches(slots.take(at), scores)
        found = _plus(self._admit(found, None), self.bonus)
        return Matches(slots.searchsorted(found.slots), found.scores)

    def contenders(self, k: int, allowed: Mask | None) -> Matches:
        """MaxScore (Turtle and Flood, 1995), a clause at a time, from the one that can add most.

        `bar` is a score that k documents already have. A document that cannot reach it, even with all that the
        remaining clauses could add, is dropped or never let in.
        """
        if not self.must and not 0 < len(self.should) <= MAX_PRUNED_CLAUSES:
            return super().contenders(k, allowed)
        found = self._required(allowed) if self.must else self._admit(self.should[0].matches(), allowed)
        should = self.should if self.must else self.should[1:]
        clauses = should + self.bonus
        remaining = [*accumulate(map(_ceiling, reversed(clauses)), initial=0.0)]
        for at, clause in enumerate(clauses):
            bar, reach = found.kth_score(k) * _ROUNDING, remaining.pop()
            if reach < bar:
                found = _plus(found.where(found.scores >= bar - reach), [clause])
            elif self.must or at >= len(should):
                found = _plus(found, [clause])
            else:
                found = self._merge(found, clause.matches(), k, bar, remaining[-1], allowed)
        return found

    def _merge(self, found: Matches, new: Matches, k: int, bar: float, reach: float, allowed: Mask | None) -> Matches:
        """Add a clause's scores, and those of its other documents that can still reach the bar."""
        at, scores = new.probe(found.slots)
        found = Matches(found.slots, found.scores.copy())
        found.scores[at] += scores
        bar = max(bar, found.kth_score(k) * _ROUNDING)
        if reach < bar:
            found, new = found.where(found.scores >= bar - reach), new.where(new.scores >= bar - reach)
        if not len(new.slots):
            return found
        return summed([found, self._admit(new.where(~find(found.slots, new.slots)[1]), allowed)])

    def _required(self, allowed: Mask | None) -> Matches:
        return self._admit(_and(self.must[0].matches().within(allowed), self.must[1:]), None)

    def _admit(self, found: Matches, allowed: Mask | None) -> Matches:
        found = found.within(allowed)
        for clause in self.must_not:
            keep = np.ones(len(found.slots), np.bool_)
            keep[clause.probe(found.slots).slots] = False
            found = found.where(keep)
        return found

    def highlights(self) -> Iterator[Highlight]:
        for clause in self.must + self.should:
            yield from clause.highlights()

    def describe(self, slot: int) -> tuple[str, list[Explanation | None]]:
        return "sum of", [clause.explain(slot) for clause in self.must + self.should + self.bonus]


def _and(found: Matches, clauses: Sequence[Matcher]) -> Matches:
    for clause in clauses:
        at, scores = clause.probe(found.slots)
        found = Matches(found.slots.take(at), found.scores.take(at) + scores)
    return found


def _plus(found: Matches, clauses: Sequence[Matcher]) -> Matches:
    if not clauses:
        return found
    total = found.scores.copy()  # The array may be one that the snapshot keeps.
    for clause in clauses:
        at, scores = clause.probe(found.slots)
        total[at] += scores
    return Matches(found.slots, total)
