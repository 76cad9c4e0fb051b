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
_FEW = 1500  # Adding up this many scores takes less than finding out which of them matter.
_MANY = 20_000
_ROUNDING = 1 - 1e-9

_weight, _cost = attrgetter("weight"), attrgetter("cost")


class BoolMatcher(Matcher):
    """Scores are always added in one order, so that they do not depend on the page that was asked for."""

    def __init__(
        self,
        must: Sequence[Matcher] = (),
        should: Sequence[Matcher] = (),
        bonus: Sequence[Matcher] = (),
        must_not: Sequence[Matcher] = (),
    ) -> None:
        self.must = sorted(must, key=_cost)
        self.should = sorted(should, key=_weight, reverse=True)
        self.bonus = sorted(bonus, key=_weight, reverse=True)
        self.must_not = must_not
        self.cost = self.must[0].cost if must else sum(map(_cost, should))
        self.weight = sum(map(_weight, self.must + self.should))

    def ceiling(self) -> float:
        return sum(clause.ceiling() for clause in self.must + self.should + self.bonus)

    def matches(self) -> Matches:
        found = self._required(None) if self.must else self._admit(summed([one.matches() for one in self.should]), None)
        return _plus(found, self.should + self.bonus if self.must else self.bonus)

    def mark(self, mask: Mask) -> None:
        if self.must:
            mask[self._required(None).slots] = True
        elif self.must_not:
            super().mark(mask)
        else:
            for clause in self.should:
                clause.mark(mask)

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
        found = self._required(allowed) if self.must else self._admit(self._first_of_should(k, allowed), allowed)
        should = self.should if self.must else self.should[1:]
        clauses = should + self.bonus
        # What the last 0, 1, 2... clauses can add. A ceiling can cost a read, so they wait until they are needed.
        reaches: list[float] = []
        for at, clause in enumerate(clauses):
            admits = at < len(should) and not self.must
            if admits and len(found.slots) + clause.cost < _FEW:
                found = summed([found, self._admit(clause.matches(), allowed)])
                continue
            if not admits and len(found.slots) <= 10 * k:
                return _plus(found, clauses[at:])
            reaches = reaches or [*accumulate((other.ceiling() for other in reversed(clauses[at:])), initial=0.0)]
            bar, left = found.kth_score(k) * _ROUNDING, len(clauses) - at
            reach, later = reaches[left], reaches[left - 1]
            if reach < bar:
                found = _plus(found.where(found.scores >= bar - reach), [clause])
            elif admits:
                found = self._merge(found, clause, k, bar, later, allowed)
            else:
                found = _plus(found, [clause])
        return found

    def _first_of_should(self, k: int, allowed: Mask | None) -> Matches:
        """Its matches, but not those that the other clauses could not lift to its own best k."""
        first, *others = self.should
        if first.cost < _MANY or self.must_not:
            return first.matches()
        least = first.contenders(k, allowed).kth_score(k) * _ROUNDING - sum(
            other.ceiling() for other in (*others, *self.bonus)
        )
        found = first.reaching(least)
        return found.where(found.scores >= least) if least > 0 else found

    def _merge(
        self, found: Matches, clause: Matcher, k: int, bar: float, reach: float, allowed: Mask | None
    ) -> Matches:
        """Add a clause's scores, and those of its other documents that can still reach the bar."""
        at, scores = clause.probe(found.slots)
        found = Matches(found.slots, found.scores.copy())
        found.scores[at] += scores
        bar = max(bar, found.kth_score(k) * _ROUNDING)
        if clause.ceiling() + reach < bar:
            return found
        new = clause.reaching(bar - reach)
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
        for excluded in self.must_not:  # What an exclusion spares is wanted: the "-rf" of "rm -rf".
            for spared in excluded.must_not if isinstance(excluded, BoolMatcher) else ():
                if spared.ceiling():
                    yield from spared.highlights()

    def describe(self, slot: int) -> tuple[str, list[Explanation | None]]:
        return "sum of", [clause.explain(slot) for clause in self.must + self.should + self.bonus]


def _and(found: Matches, clauses: Sequence[Matcher]) -> Matches:
    for clause in clauses:
        if not len(found.slots):
            break
        at, scores = clause.probe(found.slots)
        found = Matches(found.slots.take(at), found.scores.take(at) + scores)
    return found


def _plus(found: Matches, clauses: Sequence[Matcher]) -> Matches:
    if not (clauses and len(found.slots)):
        return found
    total = found.scores.copy()  # The array may be one that the snapshot keeps.
    for clause in clauses:
        at, scores = clause.probe(found.slots)
        total[at] += scores
    return Matches(found.slots, total)
