"""Scored documents as two arrays, and what every kind of matcher can do."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bm25db.arrays import Floats, Integers, Mask, find, is_first, sorted_with_order
from bm25db.search.explanation import Explanation
from bm25db.store import Strip


class Matches(NamedTuple):
    """Slots with their scores. The slots ascend, except in what `top` gives."""

    slots: Integers
    scores: Floats

    @property
    def nbytes(self) -> int:
        return 2 * self.scores.nbytes

    def where(self, keep: Mask) -> "Matches":
        at = keep.nonzero()[0]
        return Matches(self.slots.take(at), self.scores.take(at))

    def within(self, allowed: Mask | None) -> "Matches":
        return self if allowed is None else self.where(allowed.take(self.slots))

    def at(self, slots: Integers, missing: float = 0.0) -> Floats:
        if not self.slots.size:
            return np.full(slots.size, missing)
        places, found = find(self.slots, slots)
        return np.where(found, self.scores.take(places), missing)

    def top(self, k: int) -> "Matches":
        """The best k in order of rank. Among equals, the document that was added first leads."""
        slots, scores = self.where(self.scores >= kth(self.scores, k)) if len(self.slots) > 16 * k > 0 else self
        order = (-scores).argsort(kind="stable")[:k]
        return Matches(slots.take(order), scores.take(order))


NO_MATCHES = Matches(np.zeros(0, np.intp), np.zeros(0))


def kth(scores: Floats, k: int) -> float:
    """The score that the best k reach; 0 if there are fewer."""
    if len(scores) < k:
        return 0.0
    # A sample's kth score rules out most, and comparing is faster than selecting.
    scores = scores[scores >= kth(scores[::16], k)] if len(scores) > 256 * k else scores.copy()
    scores.partition(-k)
    return scores.item(-k)


def summed(parts: Sequence[Matches]) -> Matches:
    """The union. A document's scores are added in the order of the parts."""
    parts = [part for part in parts if part.slots.size]
    if len(parts) < 2:
        return parts[0] if parts else NO_MATCHES
    slots, scores = map(np.concatenate, zip(*parts, strict=True))
    slots, order = sorted_with_order(slots)
    return by_slot(slots, scores.take(order))


def joined(one: Matches, later: Matches) -> Matches:
    if not (one.slots.size and later.slots.size):
        return one if one.slots.size else later
    return Matches(np.concatenate([one.slots, later.slots]), np.concatenate([one.scores, later.scores]))


def by_slot(slots: Integers, scores: Floats, first: Mask | None = None) -> Matches:
    """Add up the scores of each run of one slot, in order. Runs are few, so this beats `np.add.reduceat`."""
    first = is_first(slots) if first is None else first
    repeats = (~first).nonzero()[0]
    if not repeats.size:
        return Matches(slots, scores)
    starts = first.nonzero()[0]
    totals = scores.take(starts)
    np.add.at(totals, repeats - np.arange(1, repeats.size + 1), scores.take(repeats))
    return Matches(slots.take(starts), totals)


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
    places: Callable[[Strip, Integers], Integers]  # One or more in each window of some slots that it occurs in.
    marks: bool = True  # If not, it only draws the snippet to itself.
    literal: str | None = None  # The characters of an operator, which a document may quote.


class Matcher:
    """A primitive node, bound to a commit. However it is asked, a document gets the very same score."""

    size: int  # About how many matches it has. That decides only how the best are found.
    weight: float = 0.0  # The sum of its words' idf.

    @abstractmethod
    def matches(self, allowed: Mask | None = None) -> Matches:
        """All that are allowed. Callers must not change the arrays."""

    def lists(self, least: float = 0.0) -> Sequence[Matches]:
        """At least the matches that score `least`, in some lists that share no slot."""
        return (self.matches(),)

    def at(self, slots: Integers, missing: float = 0.0) -> Floats:
        """The score of each of these ascending live slots, or `missing`."""
        return self.matches().at(slots, missing)

    def has(self, slots: Integers) -> Mask:
        scores = self.at(slots, math.nan)
        matching: Mask = scores == scores
        return matching

    def mark(self, mask: Mask) -> None:
        """Set the slots of all matches, for those who need no scores."""
        mask[self.matches().slots] = True

    def best(self, k: int, allowed: Mask | None) -> Matches:
        """The best k that are allowed, in order of rank."""
        return self.matches(allowed).top(k)

    def ceiling(self) -> float:
        """At least the best score. No score is below 0."""
        return float(self.matches().scores.max(initial=0))

    def lowest(self) -> float | None:
        """The lowest score; None if nothing matches."""
        scores = self.matches().scores
        return float(scores.min()) if len(scores) else None

    def highlights(self) -> Iterator[Highlight]:
        yield from ()

    def explain(self, slot: int) -> Explanation | None:
        score = self.at(np.array([slot], np.intp), math.nan).item()
        if math.isnan(score):
            return None
        description, details = self.describe(slot)
        return Explanation(score, description, tuple(filter(None, details)))

    @abstractmethod
    def describe(self, slot: int) -> tuple[str, Sequence[Explanation | None]]:
        """How a matching document's score came about."""


class Listed(Matcher):
    """Matches that are all worked out already."""

    def __init__(self, found: Matches, description: str) -> None:
        self._found, self._description = found, description
        self.size = len(found.slots)

    def matches(self, allowed: Mask | None = None) -> Matches:
        return self._found.within(allowed)

    def describe(self, slot: int) -> tuple[str, Sequence[Explanation | None]]:
        return self._description, []


class Flat(Matcher):
    """Matches that are too many to list, and all score the same."""

    def __init__(self, mask: Mask, score: float, description: str) -> None:
        self._mask, self._score, self._description = mask, float(score), description
        self.size = int(np.count_nonzero(mask))

    def matches(self, allowed: Mask | None = None) -> Matches:
        return self.best(self.size, allowed)

    def best(self, k: int, allowed: Mask | None) -> Matches:
        slots = (self._mask if allowed is None else self._mask & allowed).nonzero()[0][:k]
        return Matches(slots, np.full(len(slots), self._score))

    def at(self, slots: Integers, missing: float = 0.0) -> Floats:
        return np.where(self._mask.take(slots), self._score, missing)

    def has(self, slots: Integers) -> Mask:
        return self._mask.take(slots)

    def mark(self, mask: Mask) -> None:
        mask |= self._mask

    def ceiling(self) -> float:
        return self._score

    def lowest(self) -> float | None:
        return self._score if self.size else None

    def describe(self, slot: int) -> tuple[str, Sequence[Explanation | None]]:
        return self._description, []
