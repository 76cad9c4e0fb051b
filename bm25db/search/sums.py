"""Adding up clauses, and finding their best k documents without scoring all of them."""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate
from operator import attrgetter

import numpy as np

from bm25db.arrays import Floats, Integers, Mask, find
from bm25db.search.bonuses import Gain
from bm25db.search.explanation import Explanation
from bm25db.search.matches import Highlight, Matcher, Matches, kth, summed
from bm25db.store import Reader

FEW = 2000  # Adding up this many scores takes less than finding out which of them matter.
_ROUNDING = 1 - 1e-9

_weight = attrgetter("weight")


class SumMatcher(Matcher):
    """Scores are always added in one order, so that they do not depend on the page that was asked for.

    That is the required clauses, the gains, the optional clauses and the extra ones; in each group the rarest first.
    """

    def __init__(
        self,
        reader: Reader,
        must: Sequence[Matcher] = (),
        should: Sequence[Matcher] = (),
        extra: Sequence[Matcher] = (),
        must_not: Sequence[Matcher] = (),
        gains: Sequence[Gain] = (),
        gains_match: bool = False,
    ) -> None:
        self._reader, self._gains, self.must_not = reader, gains, must_not
        self._gains_match = gains_match
        self._must = sorted(must, key=_weight, reverse=True)
        self._should = sorted(should, key=_weight, reverse=True)
        self._extra = sorted(extra, key=_weight, reverse=True)
        self.size = min([clause.size for clause in must]) if must else sum([clause.size for clause in should])
        self.weight = sum(map(_weight, self._must + self._should))

    def best(self, k: int, allowed: Mask | None) -> Matches:
        return self._contenders(k, allowed).top(k)

    def matches(self, allowed: Mask | None = None) -> Matches:
        return self._contenders(self._reader.segments.slots + 1, allowed)

    def _contenders(self, k: int, allowed: Mask | None) -> Matches:
        """Some matches, among which are the best k. This is MaxScore (Turtle and Flood, 1995), a clause at a time.

        The bar is a score that k documents already have, and the reach is the most that the remaining clauses could
        add. A document that they cannot lift to the bar is dropped, or never let in.
        """
        clauses = self._should + self._extra
        reaches = list(accumulate([clause.ceiling() for clause in reversed(clauses)], initial=0.0))[::-1]
        if reaches[0] + sum([clause.ceiling() for clause in self._must]) == math.inf:
            return self._exhaustive(allowed)
        if self.must_not and not self._must:
            allowed = ~self._excluded() if allowed is None else allowed & ~self._excluded()
        found, done = (self._required(allowed), 0) if self._must else self._of_rare_clauses(allowed)
        for at in range(done, len(clauses)):
            admits = at < len(self._should) and not self._must
            bar = kth(found.scores, k) * _ROUNDING if admits or found.slots.size > 4 * k else 0.0
            if reaches[at] < bar:
                found = found.where(found.scores >= bar - reaches[at])
            if admits and reaches[at] >= bar:
                found = _merged(found, clauses[at], allowed, k, reaches[at + 1])
            elif found.slots.size:
                found = Matches(found.slots, found.scores + clauses[at].at(found.slots))
        return found

    def _required(self, allowed: Mask | None) -> Matches:
        """The matches, with the scores of the required clauses and the gains."""
        found = self._must[0].matches(allowed)
        for clause in self._must[1:]:
            if len(found.slots):
                scores = found.scores + clause.at(found.slots, math.nan)
                found = Matches(found.slots, scores).where(scores == scores)
        for clause in self.must_not:
            found = found.where(~clause.has(found.slots))
        for gain in self._gains if len(found.slots) else ():
            found = Matches(found.slots, found.scores + gain.at(found.slots))
        return found

    def _of_rare_clauses(self, allowed: Mask | None) -> tuple[Matches, int]:
        """The sum of the gains and of the first so many optional clauses, whose lists are short."""
        lists = [gain.matches() for gain in self._gains]
        if not self._gains_match:
            lists = [found.where(self.has(found.slots)) for found in lists]
        done = 0
        for clause in self._should:
            if clause.size > FEW:
                break
            lists += clause.lists()
            done += 1
        return summed(lists).within(allowed), done

    def _excluded(self) -> Mask:
        mask = np.zeros(self._reader.segments.slots, np.bool_)
        for clause in self.must_not:
            clause.mark(mask)
        return mask

    def _exhaustive(self, allowed: Mask | None) -> Matches:
        """A function has no ceiling, and may fail for a document that is no match."""
        mask = np.zeros(self._reader.segments.slots, np.bool_)
        self.mark(mask)
        slots = (mask if allowed is None else mask & allowed).nonzero()[0]
        return Matches(slots, self._total(slots))

    def _total(self, slots: Integers) -> Floats:
        total = np.zeros(len(slots))
        for clause in (*self._must, *self._gains, *self._should, *self._extra) if len(slots) else ():
            total += clause.at(slots)
        return total

    def at(self, slots: Integers, missing: float = 0.0) -> Floats:
        scores, here = np.full(slots.size, missing), self.has(slots).nonzero()[0]
        if here.size:
            scores[here] = self._total(slots.take(here))
        return scores

    def has(self, slots: Integers) -> Mask:
        found = np.zeros(slots.size, np.bool_)
        for clause in () if self._must else self._should:
            found |= clause.has(slots)
        here = np.arange(slots.size) if self._must else found.nonzero()[0]
        for clause, wanted in [(clause, True) for clause in self._must] + [(clause, False) for clause in self.must_not]:
            if here.size:
                here = here[clause.has(slots.take(here)) == wanted]
        found[:] = False
        found[here] = True
        return found

    def mark(self, mask: Mask) -> None:
        own = np.zeros_like(mask) if self._must or self.must_not else mask
        for clause in self._must[:1] or self._should:
            clause.mark(own)
        if own is not mask:
            slots = own.nonzero()[0]
            mask[slots[self.has(slots)]] = True

    def ceiling(self) -> float:
        return sum([clause.ceiling() for clause in (*self._must, *self._gains, *self._should, *self._extra)])

    def highlights(self) -> Iterator[Highlight]:
        for clause in (*self._must, *self._should, *self._gains):
            yield from clause.highlights()
        for excluded in self.must_not:  # What an exclusion spares is wanted: the "-rf" of "rm -rf".
            for spared in excluded.must_not if isinstance(excluded, SumMatcher) else ():
                yield from spared.highlights()

    def describe(self, slot: int) -> tuple[str, Sequence[Explanation | None]]:
        clauses = tuple(filter(None, (one.explain(slot) for one in (*self._must, *self._should, *self._extra))))
        gains = [one for gain in self._gains for part in gain.parts().values() if (one := part.explain(slot))]
        if len(clauses) == 1 and not gains:
            return clauses[0].description, clauses[0].details
        if len(clauses) > 1 and gains:
            clauses = (Explanation(sum(clause.value for clause in clauses), "sum of", clauses),)
        return "sum of", [*clauses, *gains]


def _merged(found: Matches, clause: Matcher, allowed: Mask | None, k: int, reach: float) -> Matches:
    """With a clause's scores added, and those of its other documents that the later clauses could lift to the bar."""
    if found.slots.size < k or 2 * found.slots.size > clause.size:
        return summed([found, *[own.within(allowed) for own in clause.lists()]])
    found = Matches(found.slots, found.scores + clause.at(found.slots))
    least = kth(found.scores, k) * _ROUNDING - reach
    new = summed([own.where(own.scores >= least) for own in clause.lists(least)]).within(allowed)
    found = found.where(found.scores >= least)
    return summed([found, new.where(~find(found.slots, new.slots)[1])]) if new.slots.size else found
