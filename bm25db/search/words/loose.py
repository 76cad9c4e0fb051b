"""The looser readings of a word, which match below the documents that have it as it was written."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from bm25db.analysis.folding import fold
from bm25db.arrays import Integers, Mask, find, union
from bm25db.query import filters, tree
from bm25db.query.box import spacing
from bm25db.search.explanation import Explanation
from bm25db.search.matches import NO_MATCHES, Highlight, Listed, Matcher, Matches, Wanted
from bm25db.search.phrases import places_in
from bm25db.search.scope import Scope
from bm25db.search.terms import WordMatcher
from bm25db.search.values import columns
from bm25db.search.words.expansion import Tier, compounds, tier_of
from bm25db.search.words.lexicon import forms_of
from bm25db.store import WHOLE_NUMBERS, Reader

SHARE = 0.9  # Of the lowest written score, which is the most that a looser reading gets.
_MARKED_GROUPINGS = 8


def looser_readings(scope: Scope, node: tree.Loose, written: Matcher) -> list[Matcher]:
    """Those that match some document."""
    reader, spelling = scope.reader, node.spelling
    found: list[Matcher] = []
    if reader.analyzer.makes_compounds or _other_words(reader, node):  # Most words have none, which is known already.
        key = node if node.unfinished and reader.analyzer.makes_compounds else (spelling, node.others)
        found.append(WordMatcher(scope, key, lambda: _other_words(reader, node)))
    spread = [other for other in node.others if spacing.is_code(other) or spacing.POINT in other]
    if spelling and (written.cost < node.rare or not spelling.isalpha()):
        spread.append(spelling)
    found += [PiecesMatcher(scope, one, node.unfinished and one == spelling and spacing.is_code(one)) for one in spread]
    if reader.settings.weights is None and scope.numbers and not (scope.is_partial or scope.alone):
        digits = [one for one in (spelling, *node.others) if one.isdecimal() and len(one) <= spacing.MAX_LENGTH]
        found += [_as_number(scope, int(one)) for one in digits]
    return [matcher for matcher in found if matcher.cost]


def _other_words(reader: Reader, node: tree.Loose) -> list[Tier]:
    words: dict[str, int] = {}
    for forms in forms_of(reader, node.others):
        words |= forms.written | forms.loose
    if node.spelling:
        words |= forms_of(reader, [node.spelling])[0].loose
        if reader.analyzer.makes_compounds:
            words |= compounds(reader, node.spelling, node.unfinished)
    return [tier_of(", ".join(map(repr, filter(None, (node.spelling, *node.others)))), words)] if words else []


def _as_number(scope: Scope, number: int) -> Matcher:
    slots = (columns.passing(scope.reader, filters.OneOf(WHOLE_NUMBERS, (number,))) & scope.reader.live).nonzero()[0]
    scores = np.full(len(slots), scope.scorer.idf(len(slots), scope.documents))
    return Listed(Matches(slots, scores), f"idf of the stored number {number}")


class _Spread:
    """Where a word stands as several in a row. Each grouping has the spellings that can be each of its pieces."""

    def __init__(self, reader: Reader, spelling: str, unfinished: bool) -> None:
        self.first = self.last = NO_MATCHES.slots
        self.groupings: list[tuple[Wanted, ...]] = []
        # By the characters that are covered and the pieces that took, the places where the next piece would stand.
        reached: dict[int, dict[int, Integers]] = defaultdict(dict)
        groupings: dict[int, list[tuple[Wanted, ...]]] = defaultdict(list, {0: [()]})
        for start, end, words in _known_pieces(reader, spelling, unfinished):
            if start and not reached[start]:
                continue
            if unfinished and end == len(spelling):
                rows = reader.dictionary.words_starting(fold(spelling[start:]))
                words |= {row.spelling: row.id for row in rows if not row.is_loose}
            places = reader.postings.places(list(words.values()))
            steps = (
                {count: next[places.contain(next)] for count, next in reached[start].items()}
                if start
                else {0: places.all()}
            )
            for count, here in steps.items():
                if len(here):
                    before = reached[end].get(count + 1)
                    reached[end][count + 1] = here + 1 if before is None else union(before, here + 1)
                    groupings[end] += [(*one, Wanted(frozenset(words))) for one in groupings[start][:_MARKED_GROUPINGS]]
        if complete := reached[len(spelling)]:
            first = np.concatenate([after - count for count, after in complete.items()])
            order = first.argsort()
            self.first, self.last = first.take(order), np.concatenate(list(complete.values())).take(order) - 1
            self.groupings = groupings[len(spelling)]
        self.nbytes = 2 * self.first.nbytes


def _known_pieces(reader: Reader, spelling: str, unfinished: bool) -> list[tuple[int, int, dict[str, int]]]:
    """The indexed pieces from which the rest of the word can be made too. Only the last may be inflected.

    A number may also begin or end in a loose spelling: 1.2 is in v1.2, and 2.5 in 2.5kg.
    """
    spans = spacing.pieces(spelling, reader.analyzer)
    wanted = [piece for _, _, pieces in spans for piece in pieces]
    known = dict(zip(wanted, forms_of(reader, wanted), strict=True))
    found, leads_to_end = [], {len(spelling)}
    for start, end, pieces in reversed(spans):
        if end not in leads_to_end:
            continue
        is_last = end == len(spelling)
        words: dict[str, int] = {}
        for piece in pieces:
            words |= {one: id for one, id in known[piece].written.items() if is_last or fold(one) == fold(piece)}
            if (is_last or not start) and not spelling.isalpha():
                words |= known[piece].loose
        if words or (is_last and unfinished):
            found.append((start, end, words))
            leads_to_end.add(start)
    return found[::-1]


class PiecesMatcher(Listed):
    """A word that is written as several, such as a phone number. It scores as one term."""

    def __init__(self, scope: Scope, spelling: str, unfinished: bool) -> None:
        reader, found = scope.reader, NO_MATCHES
        spread = reader.cache.get((spelling, unfinished, "spread"), lambda: _Spread(reader, spelling, unfinished))
        if len(spread.first):
            _, valid = reader.postings.slots_of_spans(spread.first, spread.last, scope.searched)
            frequencies = scope.frequencies_in([reader.postings.counts_at(spread.first[valid])])
            found = scope.scores(len(frequencies.slots), frequencies)
        super().__init__(found, f"{spelling!r} in pieces, scored as one term")
        self._scope, self._spread, self._spelling = scope, spread, spelling

    def _windows(self, slots: Integers) -> Integers:
        return places_in(self._scope, self._spread.first, self._spread.last, slots) >> 8

    def highlights(self) -> Iterator[Highlight]:
        weight = self._scope.weight(self._spelling, self.cost)
        for words in self._spread.groupings:
            yield Highlight(
                words, tuple(range(len(words))), None, frozenset(self._scope.weights), weight, self._windows
            )


class LooseMatcher(Matcher):
    """The written matches keep their scores. Those of the other matches are scaled to lie below them all."""

    def __init__(self, written: Matcher, looser: Matcher) -> None:
        self._written, self._looser = written, looser
        self.cost, self.weight = written.cost + looser.cost, written.weight

    @cached_property
    def _lowest(self) -> float:
        lowest = self._written.lowest()
        return self.weight if lowest is None else lowest

    @cached_property
    def _factor(self) -> float:
        most, looser = SHARE * self._lowest, self._looser.matches().scores
        return min(1.0, float(most / looser.max())) if looser.any() else 1.0

    def ceiling(self) -> float:
        return max(self._written.ceiling(), self.weight)

    def matches(self) -> Matches:
        return self._written.matches().updated(self._only_looser)

    def probe(self, slots: Integers) -> Matches:
        written, looser = self._written.probe(slots), self._looser.probe(slots)
        looser = looser.where(~find(written.slots, looser.slots)[1]) if len(looser.slots) else looser
        return written.updated(Matches(looser.slots, looser.scores * self._factor)) if len(looser.slots) else written

    def reaching(self, least: float) -> Matches:
        written = self._written.reaching(least)
        return written if least > 0 and least > SHARE * self._lowest else written.updated(self._only_looser)

    def contenders(self, k: int, allowed: Mask | None) -> Matches:
        written = self._written.contenders(k, allowed)
        return written if written.kth_score(k) > 0 else written.updated(self._only_looser.within(allowed))

    @cached_property
    def _only_looser(self) -> Matches:
        slots, scores = self._looser.matches()
        others = np.ones(len(slots), np.bool_)
        others[self._written.probe(slots).slots] = False
        return Matches(slots[others], scores[others] * self._factor) if others.any() else NO_MATCHES

    def mark(self, mask: Mask) -> None:
        self._written.mark(mask)
        self._looser.mark(mask)

    def highlights(self) -> Iterator[Highlight]:
        yield from self._written.highlights()
        yield from self._looser.highlights()

    def describe(self, slot: int) -> tuple[str, Sequence[Explanation | None]]:
        if len(self._written.probe(np.array([slot])).slots):
            return self._written.describe(slot)
        return f"written in another way, so {self._factor:g} times", [self._looser.explain(slot)]
