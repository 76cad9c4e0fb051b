"""Phrases and nearness, on sorted arrays of places."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from bm25db.analysis.folding import normalize
from bm25db.arrays import Integers, find, ranges
from bm25db.query import tree
from bm25db.search.boolean import Clauses
from bm25db.search.explanation import Explanation
from bm25db.search.matches import Highlight, Matcher, Matches
from bm25db.search.terms import Scope, Term
from bm25db.store.inversion import texts_of
from bm25db.store.snapshot import SLOT_SHIFT, TEXT_GAP


def span(offsets: Sequence[int], slop: int | None) -> int:
    """How far a match's last word may be from its first."""
    return offsets[-1] if slop is None else min(offsets[-1] + slop, TEXT_GAP)


def starts(places: Sequence[Integers], words: Sequence[Hashable], offsets: Sequence[int], slop: int | None) -> Integers:
    """Where the matches of a phrase begin, given the places of each of its words."""
    if slop is None:
        (first, offset), *others = sorted(zip(places, offsets, strict=True), key=lambda pair: len(pair[0]))
        found = first - offset
        for other, offset in others:
            found = found[find(other, found + offset)[1]]
        return found
    distinct, reach = dict(zip(words, places, strict=True)), span(offsets, slop)
    found = np.sort(np.concatenate(list(distinct.values())))
    for word, needed in Counter(words).items():
        found = found[distinct[word].searchsorted(found + reach + 1) - distinct[word].searchsorted(found) >= needed]
    return found


class Phrase(Matcher):
    """Positions are read only if some document has all the words."""

    def __init__(self, scope: Scope, node: tree.Phrase) -> None:
        self._scope, self._node = scope, node
        self._terms = [Term(scope, word) for word in node.words]
        self._words = Clauses(must=self._terms)
        self.cost, self.ceiling = self._words.cost, self._words.ceiling

    @property
    def weight(self) -> float:  # type: ignore[override]
        return self._words.weight

    def matches(self) -> Matches:
        found = self._words.matches()
        return self._verified(found, found.slots)

    def probe(self, slots: Integers) -> Matches:
        found = self._words.probe(slots)
        return self._verified(found, slots.take(found.slots))

    def _verified(self, found: Matches, slots: Integers) -> Matches:
        if not len(slots):
            return found
        node, rarest = self._node, self._words.must[0]
        places = [
            _in_documents(term.places(), slots) if term is rarest or node.slop is not None else term.places()
            for term in self._terms
        ]
        keep = find(starts(places, [term.key for term in self._terms], node.offsets, node.slop) >> SLOT_SHIFT, slots)[1]
        if node.literal is not None:
            reader, literal = self._scope.reader, _plain(node.literal)
            keep[keep] = [
                any(literal in _plain(" " + text) for _, text in texts_of(record, reader.state.weights))
                for record in reader.records(slots[keep].tolist())
            ]
        return found.where(keep)

    def highlights(self) -> Iterator[Highlight]:
        words = tuple(term.terms() for term in self._terms)
        yield Highlight(words, self._node.offsets, self._node.slop, frozenset(self._scope.weights), self.weight)

    def describe(self, slot: int) -> tuple[str, list[Explanation | None]]:
        node = self._node
        written = " ".join(word.spelling for word in node.words)
        return f'phrase "{written}"{f"~{node.slop}" if node.slop else ""}, sum of', self._words.describe(slot)[1]


def _in_documents(places: Integers, slots: Integers) -> Integers:
    first = places.searchsorted(slots << SLOT_SHIFT)
    return places.take(ranges(first, places.searchsorted((slots + 1) << SLOT_SHIFT) - first))


def _plain(text: str) -> str:
    return " " * text[:1].isspace() + " ".join(normalize(text).casefold().split())
