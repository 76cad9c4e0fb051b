"""The gains for a query in a title, as a phrase, as a line and as a defined name. words/rewriting.py sets them."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import partial
from operator import attrgetter

import numpy as np

from bm25db.arrays import Floats, Integers, Mask, find, is_first, sorted_with_order
from bm25db.document.passages.joining import OWN_HEADING_KEY, SPLIT_KEY
from bm25db.query.filters import Exists, Not, Or
from bm25db.search.explanation import Explanation
from bm25db.search.matches import NO_MATCHES, Highlight, Listed, Matcher, Matches, summed
from bm25db.search.phrases import Word, spans, starts_in
from bm25db.search.primitives import Line, Term, Title
from bm25db.search.terms import InitialsMatcher, weighing_of
from bm25db.search.values.columns import passing
from bm25db.search.words.lexicon import IndexedWords
from bm25db.store import InField, Reader, Strip

_HAS_OWN_TITLE = Or((Not(Exists(OWN_HEADING_KEY)), Exists(SPLIT_KEY)))  # A later passage only repeats it.


class Gain(Matcher):
    """Adds to the scores of other matches. It is worked out for all documents at once, when it is first needed."""

    size = 0
    _found: Matches | None = None

    def __init__(self, reader: Reader) -> None:
        self._reader = reader

    def matches(self, allowed: Mask | None = None) -> Matches:
        if self._found is None:
            self._found = self._gains().within(self._reader.live if self._reader.has_deletions else None)
        return self._found.within(allowed)

    @abstractmethod
    def _gains(self) -> Matches: ...

    @abstractmethod
    def parts(self) -> dict[str, Matcher]:
        """The bonuses that it is the sum of, by name."""

    def describe(self, slot: int) -> tuple[str, Sequence[Explanation | None]]:
        return "sum of", [part.explain(slot) for part in self.parts().values()]


def _has_passages(reader: Reader) -> bool:
    return reader.claims.exist() and OWN_HEADING_KEY in reader.stored_keys()  # The first is much quicker to tell.


class TitleGain(Gain):
    """BM25F saturates a word once over all fields, so a title needs a score of its own."""

    def __init__(self, reader: Reader, node: Title, terms: dict[Term, Word]) -> None:
        self._reader, self._node, self._terms = reader, node, terms

    def _gains(self) -> Matches:
        reader, found = self._reader, []
        for name in self._node.fields:
            for strip in reader.strips if name in reader.fields else ():
                gains = self._in_field(strip, reader.fields[name].id)
                if (
                    gains.slots.size
                    and name != OWN_HEADING_KEY
                    and reader.once("passages", partial(_has_passages, reader))
                ):
                    gains = gains.within(reader.once("own titles", partial(passing, reader, _HAS_OWN_TITLE)))
                found.append(gains)
        return summed(found)

    def _in_field(self, strip: Strip, field: int) -> Matches:
        counted = [self._terms[term] for term, _ in self._node.counted]
        lists = dict(zip(counted, strip.in_field(self._reader.db, [term.ids for term in counted], field), strict=True))
        some = self._with_some(lists)
        if not (whole := self._with_all(strip, field, lists)).slots.size:
            return some
        return summed([whole, some.where(~find(whole.slots, some.slots)[1])]) if some.slots.size else whole

    def _with_some(self, lists: dict[Word, InField]) -> Matches:
        found = [
            (own, amount) for own, (_, amount) in zip(lists.values(), self._node.counted, strict=True) if own.slots.size
        ]
        if len(found) < 2:
            return Matches(found[0][0].slots, found[0][1] / found[0][0].lengths) if found else NO_MATCHES
        slots, order = sorted_with_order(np.concatenate([own.slots for own, _ in found]))
        alone = np.concatenate([amount / own.lengths for own, amount in found]).take(order)
        first = is_first(slots)
        if first.all():
            return Matches(slots, alone)
        documents = first.cumsum() - 1
        lengths = np.concatenate([own.lengths for own, _ in found]).take(order[first])
        return Matches(slots[first], np.minimum(np.bincount(documents), lengths) * np.bincount(documents, alone))

    def _with_all(self, strip: Strip, field: int, lists: dict[Word, InField]) -> Matches:
        node, had = self._node, list[tuple[int, InField]]()
        slots = lengths = NO_MATCHES.slots
        for term in sorted(self._terms.values(), key=_rarity):
            if isinstance(term, InitialsMatcher):
                own = term.in_field(strip, field, slots)
            else:
                own = lists.get(term) or strip.in_field(self._reader.db, [term.ids], field)[0]
            if had:
                here = find(own.slots, slots)[1].nonzero()[0]
                slots, lengths = slots.take(here), lengths.take(here)
            else:
                slots, _, lengths = own
            if not slots.size:
                return NO_MATCHES
            had.append((node.terms.count(term.node), own))
        covered = sum([np.minimum(own.counts.take(own.slots.searchsorted(slots)), times) for times, own in had])
        return Matches(slots, node.whole * (covered + node.length - len(node.terms)) / np.maximum(lengths, node.length))

    def parts(self) -> dict[str, Matcher]:
        amounts = ", ".join(f"{amount:.7g} for {term.words[0][1]!r}" for term, amount in self._node.counted)
        otherwise = f", or else * the sum for its words: {amounts}" if amounts else ""
        description = (
            f"title bonus: the share of a title that is the query * {self._node.whole:.7g} if it has every word"
        )
        return {"title": Listed(self.matches(), description + otherwise)}


class LineGain(Gain):
    """Positions are read only if some document has every word."""

    def __init__(self, reader: Reader, words: IndexedWords, node: Line, terms: dict[Term, Word]) -> None:
        self._reader, self._words, self._node, self._terms = reader, words, node, terms
        self._starts: dict[Strip, Integers] = {}
        self._definitions: dict[Strip, Integers] = {}
        self._shares = self._defining = NO_MATCHES
        self._is_possible = False  # Whether some document is known to have every word.

    def at(self, slots: Integers, missing: float = 0.0) -> Floats:
        if self._found is None and len(self._terms) > 1:
            if not self._with_all_words(slots).size:
                return np.full(slots.size, missing)
            self._is_possible = True
        return super().at(slots, missing)

    def _with_all_words(self, slots: Integers | None) -> Integers:
        terms = sorted(self._terms.values(), key=_rarity)
        slots = terms.pop(0).matches().slots if slots is None else slots
        for term in terms:
            if slots.size:
                slots = slots[term.has(slots)]
        return slots

    def _gains(self) -> Matches:
        if len(self._terms) > 1 and not (self._is_possible or self._with_all_words(None).size):
            return NO_MATCHES
        self._shares = slots, shares = summed([self._in_strip(strip) for strip in self._reader.strips])
        gains = Matches(slots, self._node.phrase + self._node.line * shares**2)
        if not self._definitions:
            return gains
        defining = np.unique(np.concatenate([strip.slots(first) for strip, first in self._definitions.items()]))
        self._defining = Matches(defining, np.full(defining.size, self._node.definition))
        return summed([gains, self._defining])

    def _in_strip(self, strip: Strip) -> Matches:
        """The documents that have the phrase, and for each the largest share of a line that it fills."""
        node, last = self._node, self._terms[self._node.terms[-1]]
        placed = [(self._terms[term], offset) for term, offset in zip(node.terms, node.offsets, strict=True)]
        if isinstance(last, InitialsMatcher):
            placed.pop()
        placed.sort(key=lambda word: word[0].size)
        first, end = spans(placed, None, lambda term: term.places(strip))
        if isinstance(last, InitialsMatcher):
            first = first[last.is_near(strip, end)]
        first = starts_in(strip, weighing_of(self._reader, last.node.scope), first, first + (node.length - 1))
        if not len(first):
            return NO_MATCHES
        lengths = strip.line_lengths(first, first + (node.length - 1))
        if node.definition and (signs := self._words.find(node.sign).ids):
            is_defined = find(strip.places(self._reader.db, signs), first)[1]
            self._definitions[strip], lengths = first[is_defined], np.where(is_defined, node.length, lengths)
        if isinstance(last, InitialsMatcher) or len(node.terms) == 1:
            kept = lengths == node.length if len(node.terms) == 1 else lengths > 0
            first, lengths = first[kept], lengths[kept]
        self._starts[strip], slots = first, strip.slots(first)
        shares: Floats = np.where(lengths > 0, node.length / np.maximum(lengths, 1), 0.0)
        starts = is_first(slots).nonzero()[0]
        return Matches(slots.take(starts), np.maximum.reduceat(shares, starts) if len(starts) else shares)

    def parts(self) -> dict[str, Matcher]:
        node, _ = self._node, self.matches()
        slots, shares = self._shares
        phrase = Matches(slots, np.full(len(slots), node.phrase)) if node.phrase else NO_MATCHES
        lines = Matches(slots, node.line * shares**2).where(shares > 0)
        return {
            "phrase": Listed(phrase, "phrase bonus: the words stand in a row"),
            "line": Listed(lines, f"line bonus: {node.line:.7g} * (the share of a line that is the query) ** 2"),
            "definition": Listed(self._defining, "definition bonus: the query is a name that is defined here"),
        }

    def highlights(self) -> Iterator[Highlight]:
        if len(self.matches().slots):
            terms = [self._terms[term] for term in self._node.terms]
            words, fields = tuple(term.wanted() for term in terms), weighing_of(self._reader, terms[0].node.scope).names
            weight = sum(term.weight for term in terms)
            yield Highlight(words, self._node.offsets, None, fields, weight, self._best_places, marks=False)

    def _best_places(self, strip: Strip, slots: Integers) -> Integers:
        """In each field of these documents, where the phrase fills most of a line."""
        if strip not in self._starts:
            return NO_MATCHES.slots
        first = strip.of_slots(self._starts[strip], slots)[0]
        lengths, counts = strip.line_lengths(first, first + (self._node.length - 1)), strip.counts(first)
        texts = counts.slots << 16 | counts.fields
        order = np.lexsort([np.where(lengths > 0, lengths, np.inf), texts])
        return np.sort(first.take(order[is_first(texts.take(order))]))


_rarity = attrgetter("is_vague", "size")
