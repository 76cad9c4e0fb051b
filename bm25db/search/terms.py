"""Matching and scoring one word, with its expansions."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bm25db.arrays import Floats, Integers, Mask, is_first
from bm25db.query.tree import Word
from bm25db.search.expansion import Tier, expand, own_terms
from bm25db.search.explanation import Explanation
from bm25db.search.matches import NO_MATCHES, Highlight, Matcher, Matches, summed
from bm25db.search.scoring import Scorer
from bm25db.store.snapshot import Postings, Reader


class Scope:
    """The fields that are searched, and how they score. With `alone`, N and n are those of the one field."""

    def __init__(self, reader: Reader, scorer: Scorer, weights: dict[str, float], alone: bool = False) -> None:
        self.reader, self.scorer, self.alone = reader, scorer, alone
        self.weights = weights
        self.key = (scorer, alone, *weights.items())

    @cached_property
    def by_field(self) -> tuple[Floats, Floats]:
        """The weight and mean length of each field, by id."""
        fields = self.reader.state.fields
        return (
            np.array([self.weights.get(name, 0.0) for name in fields], np.float64),
            np.array(
                [field.words / field.documents if field.documents else 1 for field in fields.values()], np.float64
            ),
        )

    @cached_property
    def searched(self) -> Mask:
        return self.by_field[0] > 0

    @cached_property
    def is_partial(self) -> bool:
        return not all(map(self.weights.get, self.reader.state.fields))

    @property
    def documents(self) -> int:
        state = self.reader.state
        if self.alone:
            return sum(state.fields[name].documents for name in self.weights if name in state.fields)
        return state.documents

    def tf(self, postings: Postings) -> Floats:
        weights, mean_lengths = self.by_field
        fields = postings.fields.astype(np.intp)
        return self.scorer.tf(weights.take(fields), postings.counts, postings.lengths, mean_lengths.take(fields))

    def frequencies(self, tier: Tier) -> Matches:
        """The tf of each live document that has one of the terms; 0 if it has them only in other fields."""
        postings = self.reader.postings(list(tier.terms.values()))
        found = Matches(postings.slots, self.tf(postings))
        starts = is_first(found.slots).nonzero()[0]
        if len(starts) < len(found.slots):
            found = Matches(found.slots.take(starts), np.add.reduceat(found.scores, starts))
        if self.reader.snapshot.has_deletions:
            found = found.within(self.reader.snapshot.live)
        return found.where(found.scores > 0) if self.alone else found


class _Scored(NamedTuple):
    """What a snapshot keeps of a word. Each tier comes with its n and with the floor that its scores stand on."""

    matches: Matches
    ceiling: float
    tiers: list[tuple[Tier, int, float]]

    @property
    def nbytes(self) -> int:
        return 16 * len(self.matches.slots) + sum(150 * len(tier.terms) for tier, _, _ in self.tiers)


class _Places(NamedTuple):
    places: Integers

    @property
    def nbytes(self) -> int:
        return self.places.nbytes


def _score(scope: Scope, tiers: list[Tier]) -> _Scored:
    """Each tier scores as one term, and stands on the best score of those below: the word beats any completion or typo.

    A tier's n counts the documents with any word that is as close, so a rare expansion gets no high idf.
    """
    frequencies = [scope.frequencies(tier) for tier in tiers]
    matches, floor, notes = NO_MATCHES, 0.0, []
    for tier, found in zip(reversed(tiers), reversed(frequencies), strict=True):
        n = len(found.slots)
        if len(tiers) > 1:
            n = len(summed([f for other, f in zip(tiers, frequencies, strict=True) if other.edits <= tier.edits]).slots)
        if scope.is_partial:
            found = found.where(found.scores > 0)
        scores = scope.scorer.score(scope.scorer.idf(n, scope.documents), found.scores)
        if len(tiers) > 1:
            lower = np.ones(len(matches.slots), np.bool_)
            lower[found.probe(matches.slots).slots] = False
            scores = floor + scores / len(tiers)
            matches = summed([matches.where(lower), Matches(found.slots, scores)])
        else:
            matches = Matches(found.slots, scores)
        notes.append((tier, n, floor))
        if len(scores):
            floor = scores.item(scores.argmax())
    return _Scored(matches, floor, notes[::-1])


class Term(Matcher):
    def __init__(self, scope: Scope, word: Word) -> None:
        self.scope, self.word = scope, word
        reader = scope.reader
        own = own_terms(reader, word.spelling)
        self.key = word if word.prefix or word.edits else own
        self._scored = reader.snapshot.terms.get(
            (self.key, scope.key), lambda: _score(scope, expand(reader, word, own))
        )
        self.cost, self.ceiling = len(self._scored.matches.slots), self._scored.ceiling

    @property
    def weight(self) -> float:  # type: ignore[override]
        return self.scope.scorer.idf(self._scored.tiers[0][1] if self._scored.tiers else 0, self.scope.documents)

    def matches(self) -> Matches:
        return self._scored.matches

    def probe(self, slots: Integers) -> Matches:
        return self._scored.matches.probe(slots)

    def places(self) -> Integers:
        reader, fields = self.scope.reader, self.scope.searched
        ids = [id for tier, _, _ in self._scored.tiers for id in tier.terms.values()]
        return reader.snapshot.terms.get(
            (self.key, fields.tobytes()), lambda: _Places(reader.places(ids, fields))
        ).places

    def terms(self) -> frozenset[str]:
        """Those of an index that another stemmer wrote are not this stemmer's, so its own is added."""
        own = self.scope.reader.analyzer.term(self.word.spelling)
        return frozenset([own]).union(*(tier.terms for tier, _, _ in self._scored.tiers))

    def highlights(self) -> Iterator[Highlight]:
        yield Highlight((self.terms(),), (0,), None, frozenset(self.scope.weights), self.weight)

    def describe(self, slot: int) -> tuple[str, Sequence[Explanation]]:
        scope, tiers = self.scope, self._scored.tiers
        tier, n, floor, fields = next((*tier, fields) for tier in tiers if (fields := self._fields(tier[0], slot)))
        formula, idf_formula, _ = scope.scorer.formulas()
        counts = Explanation(n, "n, documents with it"), Explanation(scope.documents, "N, documents")
        idf = Explanation(scope.scorer.idf(n, scope.documents), f"idf: {idf_formula}", counts)
        tf = Explanation(sum(field.value for field in fields), "tf, the sum over fields", fields)
        if len(tiers) == 1:
            return f"{tier.label if self.key is self.word else repr(self.word.spelling)}: {formula}", (idf, tf)
        score = Explanation(scope.scorer.score(idf.value, np.array([tf.value])).item(), formula, (idf, tf))
        return f"{tier.label}: floor + score / {len(tiers)}", (Explanation(floor, "floor: further words' best"), score)

    def _fields(self, tier: Tier, slot: int) -> tuple[Explanation, ...]:
        everywhere = self.scope.reader.postings(list(tier.terms.values()))
        postings = Postings(*(column[everywhere.slots == slot] for column in everywhere))
        tf, (weights, mean_lengths) = self.scope.tf(postings), self.scope.by_field
        found = []
        for id, name in enumerate(self.scope.reader.state.fields):
            if weights[id] and (here := postings.fields == id).any():
                inputs = {
                    "weight": weights[id],
                    "count": postings.counts[here].sum(),
                    "length": postings.lengths[here][0],
                    "mean length": mean_lengths[id],
                }
                formula = self.scope.scorer.formulas()[2]
                details = tuple(Explanation(value.item(), key) for key, value in inputs.items() if key in formula)
                found.append(Explanation(tf[here].sum().item(), f"in {name}: {formula}", details))
        return tuple(found)
