"""Scored documents as two arrays, and what every kind of matcher can do."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bm25db.arrays import Floats, Integers, Mask, find, is_first
from bm25db.search.explanation import Explanation


class Matches(NamedTuple):
    """Ascending slots with their scores. A probe returns indices into the slots that it was given instead."""

    slots: Integers
    scores: Floats

    def where(self, keep: Mask) -> "Matches":
        at = keep.nonzero()[0]
        return Matches(self.slots.take(at), self.scores.take(at))

    def within(self, allowed: Mask | None) -> "Matches":
        return self if allowed is None else self.where(allowed.take(self.slots))

    def probe(self, slots: Integers) -> "Matches":
        if len(slots) <= len(self.slots):
            places, found = find(self.slots, slots)
            at = found.nonzero()[0]
            return Matches(at, self.scores.take(places.take(at)))
        places, found = find(slots, self.slots)
        return Matches(places, self.scores).where(found)

    def updated(self, other: "Matches") -> "Matches":
        """The union, with the other's score where both have one."""
        if not len(self.slots):
            return other
        if not len(other.slots):
            return self
        if 20 * (len(self.slots) + len(other.slots)) > (size := int(max(self.slots[-1], other.slots[-1])) + 1):
            present, by_slot = np.zeros(size, np.bool_), np.empty(size)
            for slots, own in self, other:
                present[slots], by_slot[slots] = True, own
            slots = present.nonzero()[0]
            return Matches(slots, by_slot.take(slots))
        places, found = find(self.slots, other.slots)
        scores, new = self.scores.copy(), other.where(~found)
        scores[places[found]] = other.scores[found]
        slots = np.concatenate([self.slots, new.slots])
        order = slots.argsort(kind="stable")  # It merges two sorted runs.
        return Matches(slots.take(order), np.concatenate([scores, new.scores]).take(order))

    def kth_score(self, k: int) -> float:
        """The score that the best k reach; 0 if there are fewer."""
        if len(self.scores) < k:
            return 0.0
        if len(self.scores) > 256 * k:  # A sample's kth score rules out most, and comparing is faster than selecting.
            scores = self.scores[self.scores >= Matches(self.slots[::16], self.scores[::16]).kth_score(k)]
        else:
            scores = self.scores.copy()
        scores.partition(-k)
        return scores.item(-k)

    def top(self, k: int) -> "Matches":
        """The best k in order of rank. Among equals, the document that was added first leads."""
        slots, scores = self.where(self.scores >= self.kth_score(k)) if len(self.slots) > 8 * k > 0 else self
        order = (-scores).argsort(kind="stable")[:k]
        return Matches(slots.take(order), scores.take(order))


NO_MATCHES = Matches(np.zeros(0, np.int64), np.zeros(0))


def summed(parts: Sequence[Matches]) -> Matches:
    """The union. A document's scores are added in the order of the parts."""
    parts = [part for part in parts if len(part.slots)]
    if len(parts) < 2:
        return parts[0] if parts else NO_MATCHES
    size = max(part.slots.item(-1) for part in parts) + 1
    if sum(len(part.slots) for part in parts) > size // 8:
        found, totals = np.zeros(size, np.bool_), np.zeros(size)
        for slots, scores in parts:
            found[slots] = True
            totals[slots] += scores
        return Matches(found.nonzero()[0], totals[found])
    slots = np.concatenate([part.slots for part in parts])
    order = slots.argsort(kind="stable")
    return by_slot(slots.take(order), np.concatenate([part.scores for part in parts]).take(order))


def by_slot(slots: Integers, scores: Floats) -> Matches:
    """Add up the scores of each run of one slot, in order. Runs are few, so this beats `np.add.reduceat`."""
    first = is_first(slots)
    repeats = (~first).nonzero()[0]
    if not len(repeats):
        return Matches(slots, scores)
    totals = scores[first]
    np.add.at(totals, repeats - np.arange(1, len(repeats) + 1), scores.take(repeats))
    return Matches(slots[first], totals)


class Wanted(NamedTuple):
    """The indexed spellings that stand for a word of the query: these, and those that start with a folded prefix."""

    spellings: frozenset[str]
    prefixes: tuple[str, ...] = ()


class Highlight(NamedTuple):
    """A word or phrase to mark in a snippet."""

    words: tuple[Wanted, ...]
    offsets: tuple[int, ...]
    slop: int | None
    fields: frozenset[str]
    weight: float
    windows: Callable[[Integers], Integers]  # Those of the index in which it occurs, at least for some slots.
    marks: bool = True  # If not, it only draws the snippet to itself.
    literal: str | None = None  # The characters of an operator, which a document may quote.


class Matcher(ABC):
    """A node of the query tree, bound to a snapshot. However it is asked, a document gets the very same score."""

    cost: int  # At least the number of matches.
    weight: float = 0.0  # The sum of its words' idf.

    def ceiling(self) -> float:
        """At least the best score. No score is below 0."""
        return math.inf

    @abstractmethod
    def matches(self) -> Matches: ...

    def probe(self, slots: Integers) -> Matches:
        """Which of these ascending slots match."""
        return self.matches().probe(slots)

    def reaching(self, least: float) -> Matches:
        """Some matches, among which are all that score at least `least`."""
        return self.matches()

    def lowest(self) -> float | None:
        """At most the lowest score; None if nothing matches."""
        scores = self.matches().scores
        return float(scores.min()) if len(scores) else None

    def allowed_matches(self, allowed: Mask | None) -> Matches:
        return self.matches().within(allowed)

    def contenders(self, k: int, allowed: Mask | None) -> Matches:
        """Some allowed matches, among which are the best k."""
        return self.allowed_matches(allowed)

    def mark(self, mask: Mask) -> None:
        """Set the slots of all matches, for those who need no scores."""
        mask[self.matches().slots] = True

    def highlights(self) -> Iterator[Highlight]:
        yield from ()

    def explain(self, slot: int) -> Explanation | None:
        scores = self.probe(np.array([slot], np.int64)).scores
        if not len(scores):
            return None
        description, details = self.describe(slot)
        return Explanation(scores.item(), description, tuple(filter(None, details)))

    @abstractmethod
    def describe(self, slot: int) -> tuple[str, Sequence[Explanation | None]]:
        """How a matching document's score came about."""


class Listed(Matcher):
    """Matches that are all worked out already."""

    def __init__(self, found: Matches, description: str) -> None:
        self._found, self._description = found, description
        self.cost = len(found.slots)

    def ceiling(self) -> float:
        return float(self._found.scores.max(initial=0))

    def matches(self) -> Matches:
        return self._found

    def describe(self, slot: int) -> tuple[str, list[Explanation]]:
        return self._description, []
