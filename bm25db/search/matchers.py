"""Binding a query tree to a snapshot, and the matchers that only reshape the scores of others."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from bm25db.arrays import Floats, Integers, Mask
from bm25db.query import tree
from bm25db.query.functions import MODES, Function
from bm25db.search.bonuses import BonusMatcher, TypedMatcher
from bm25db.search.boolean import BoolMatcher
from bm25db.search.explanation import Explanation
from bm25db.search.matches import Highlight, Matcher, Matches, summed
from bm25db.search.phrases import PhraseMatcher
from bm25db.search.scope import Scope
from bm25db.search.terms import match_word
from bm25db.search.values import columns
from bm25db.search.words.lexicon import forms_of
from bm25db.search.words.loose import LooseMatcher, looser_readings
from bm25db.store import Reader

SYNONYM_SHARE = 0.9
MAX_SCORE = 1e100  # Boosts and functions multiply, and must not overflow.


def bind(node: tree.Node, scope: Scope) -> Matcher:
    match node:
        case tree.Word():
            return match_word(scope, node)
        case tree.Loose():
            if not scope.loose:
                return bind(node.written, scope)
            forms_of(scope.reader, _spellings(node))  # In one look-up.
            written = bind(node.written, scope)
            looser = looser_readings(scope, node, written) + [bind(other, scope) for other in node.nodes]
            return (
                LooseMatcher(written, looser[0] if len(looser) == 1 else BestMatcher(looser, 0)) if looser else written
            )
        case tree.Typed():
            return TypedMatcher(scope, node)
        case tree.Bonuses():
            fields = scope.reader.fields
            titled = replace(scope, titles=tuple(fields[name].id for name in node.titles if name in fields))
            return BonusMatcher(titled, node, bind(node.node, titled), [bind(typed, scope) for typed in node.typed])
        case tree.Bool():
            if len(node.must) + len(node.should) == 1 and not (node.bonus or node.must_not):
                return bind((node.must or node.should)[0], scope)
            if len(node.must) + len(node.should) + len(node.bonus) > 1:
                forms_of(scope.reader, _spellings(node))  # In one look-up.
            scope = _for_matches_of(node, scope) if node.has_functions else scope
            must, should, bonus = (
                [bind(child, scope) for child in group] for group in (node.must, node.should, node.bonus)
            )
            # A looser reading is a guess, which must not hide a document.
            excluded = [bind(child, replace(scope, loose=False)) for child in node.must_not]
            return BoolMatcher(must, should, bonus, excluded)
        case tree.Boost():
            return Boosted(bind(node.node, scope), node.factor)
        case tree.Phrase():
            return PhraseMatcher(scope, node)
        case tree.Best():
            return BestMatcher([bind(option, scope) for option in node.options], node.tie_breaker)
        case tree.Synonyms():  # A rare synonym must not outscore the word that was typed.
            original, *others = (bind(option, scope) for option in (node.original, *node.others))
            shares = (SYNONYM_SHARE * min(1, original.weight / (other.weight or 1)) for other in others)
            return BestMatcher([original, *map(Boosted, others, shares)], 0)
        case tree.Fields():
            if scope.alone:  # Within one field's own score, naming a field can only rule a word out.
                weights = {name: weight for name, weight in scope.weights.items() if name in dict(node.weights)}
                return bind(node.node, scope) if weights else BoolMatcher()
            return bind(node.node, replace(scope, weights=dict(node.weights), alone=node.alone))
        case tree.Where():
            return Constant(columns.passing(scope.reader, node.filter, scope.zone) & scope.reader.live, node.score)
        case tree.Spans():
            return Constant(columns.passing(scope.reader, node) & scope.reader.live, 1)
        case tree.Scored():
            return Rescored(scope.reader, bind(node.node, scope), node.functions, needed=scope.needed)


def _for_matches_of(node: tree.Node, scope: Scope) -> Scope:
    """The scope in which only the scores of the node's matches are needed."""
    if scope.needed is not None and not scope.needed.any():
        return scope
    matching = np.zeros(scope.reader.segments.slots, np.bool_)
    bind(node, replace(scope, needed=matching.copy())).mark(matching)
    return replace(scope, needed=matching if scope.needed is None else matching & scope.needed)


def _spellings(node: tree.Node) -> list[str]:
    match node:
        case tree.Word():
            return [] if node.exact else [node.spelling]
        case tree.Loose():
            return [node.spelling, *node.others] if node.spelling else list(node.others)
        case tree.Boost():
            return _spellings(node.node)
        case tree.Bool():
            return [spelling for child in node.must + node.should + node.bonus for spelling in _spellings(child)]
    return []


class Boosted(Matcher):
    def __init__(self, inner: Matcher, factor: float) -> None:
        self._inner, self._factor = inner, factor
        self.cost, self.weight = inner.cost, min(inner.weight * factor, MAX_SCORE)

    def ceiling(self) -> float:
        return self._factor and self._inner.ceiling() * self._factor

    def matches(self) -> Matches:
        return self._scaled(self._inner.matches())

    def probe(self, slots: Integers) -> Matches:
        return self._scaled(self._inner.probe(slots))

    def mark(self, mask: Mask) -> None:
        self._inner.mark(mask)

    def _scaled(self, found: Matches) -> Matches:
        scores = found.scores * self._factor
        return Matches(found.slots, np.minimum(scores, MAX_SCORE) if self._factor > 1 else scores)

    def highlights(self) -> Iterator[Highlight]:
        return self._inner.highlights()

    def describe(self, slot: int) -> tuple[str, list[Explanation | None]]:
        return (f"{self._factor:g} times", [self._inner.explain(slot)]) if self._factor else ("matches, unscored", [])


class BestMatcher(Matcher):
    def __init__(self, options: Sequence[Matcher], tie_breaker: float) -> None:
        self._options, self._tie_breaker = options, tie_breaker
        self.cost = sum(option.cost for option in options)
        self.weight = max((option.weight for option in options), default=0)

    def ceiling(self) -> float:
        return (sum if self._tie_breaker else max)([0.0, *(option.ceiling() for option in self._options)])

    def matches(self) -> Matches:
        return self._combined([option.matches() for option in self._options])

    def probe(self, slots: Integers) -> Matches:
        return self._combined([option.probe(slots) for option in self._options])

    def _combined(self, parts: list[Matches]) -> Matches:
        slots, total = summed(parts)
        best = np.zeros(len(slots))
        for part in parts:
            np.maximum.at(best, slots.searchsorted(part.slots), part.scores)
        return Matches(slots, best + self._tie_breaker * (total - best))

    def highlights(self) -> Iterator[Highlight]:
        for option in self._options:
            yield from option.highlights()

    def describe(self, slot: int) -> tuple[str, list[Explanation | None]]:
        others = f", plus {self._tie_breaker:g} times the others," if self._tie_breaker else ""
        return f"the best{others} of", [option.explain(slot) for option in self._options]


class Constant(Matcher):
    def __init__(self, mask: Mask, score: float) -> None:
        self._mask, self._score = mask, float(score)
        self.cost = int(np.count_nonzero(mask))

    def ceiling(self) -> float:
        return self._score

    def matches(self) -> Matches:
        return Matches(self._mask.nonzero()[0], np.full(self.cost, self._score))

    def probe(self, slots: Integers) -> Matches:
        at = self._mask.take(slots).nonzero()[0]
        return Matches(at, np.full(len(at), self._score))

    def describe(self, slot: int) -> tuple[str, list[Explanation]]:
        return "passes the filter", []


class Rescored(Matcher):
    """Applies function scores, in order, to every match, or to those that are `needed`."""

    def __init__(
        self, reader: Reader, inner: Matcher, functions: Sequence[Function], now: int = 0, needed: Mask | None = None
    ) -> None:
        self._reader, self._inner, self._needed = reader, inner, needed
        self._functions = [function.at(now) for function in functions]
        self.cost = inner.cost

    def matches(self) -> Matches:
        return self.allowed_matches(None)

    def allowed_matches(self, allowed: Mask | None) -> Matches:
        slots, scores = self._inner.matches().within(allowed)
        return Matches(slots, self._apply(slots, scores))

    def probe(self, slots: Integers) -> Matches:
        at, scores = self._inner.probe(slots)
        return Matches(at, self._apply(slots.take(at), scores))

    def mark(self, mask: Mask) -> None:
        self._inner.mark(mask)

    def _apply(self, slots: Integers, scores: Floats) -> Floats:
        at, scores = slice(None) if self._needed is None else self._needed.take(slots), scores.copy()
        for function in self._functions:
            scores[at] = np.minimum(MODES[function.mode](scores[at], self._values(function, slots[at])), MAX_SCORE)
        return scores

    def _values(self, function: Function, slots: Integers) -> Floats:
        with np.errstate(over="ignore"):
            return np.minimum(function(columns.numbers(self._reader, function.field, function.kind, slots)), MAX_SCORE)

    def highlights(self) -> Iterator[Highlight]:
        return self._inner.highlights()

    def describe(self, slot: int) -> tuple[str, list[Explanation | None]]:
        values = [Explanation(self._values(one, np.array([slot])).item(), str(one)) for one in self._functions]
        return f"{', then '.join(one.mode for one in self._functions)}, of", [self._inner.explain(slot), *values]
