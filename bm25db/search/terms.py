"""Matching and scoring one word, with its expansions."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bm25db.arrays import Floats, Integers, Mask, union
from bm25db.query.tree import Word
from bm25db.search.expansion import Tier, expand
from bm25db.search.explanation import Explanation
from bm25db.search.matches import NO_MATCHES, Highlight, Matcher, Matches, Wanted, by_slot
from bm25db.search.scoring import Scorer
from bm25db.store import Counts, Reader
from bm25db.zones import Zone

# Scoring this many postings takes about as long as looking a term up for a few documents. So a common term is only
# looked up, until its third search shows that its scores are worth keeping.
LOOKUP_COST = 4000


@dataclass
class Scope:
    """The fields that are searched, and how they score. With `alone`, N and n are those of the one field.

    Without `loose`, only what was written matches.
    """

    reader: Reader
    scorer: Scorer
    weights: dict[str, float]
    alone: bool = False
    loose: bool = True
    zone: Zone = None
    numbers: bool = True  # Whether a typed number also finds stored ones, which are in no field.

    @cached_property
    def key(self) -> Hashable:
        return self.scorer, self.alone, *self.weights.items()

    @cached_property
    def by_field(self) -> tuple[Floats, Floats]:
        """The weight and mean length of each field, by id. The last item stands for every id beyond."""
        fields = self.reader.fields
        size = max((field.id for field in fields.values()), default=0) + 2
        weights, mean_lengths = np.zeros(size), np.ones(size)
        for name, field in fields.items():
            weights[field.id], mean_lengths[field.id] = self.weights.get(name, 0), field.words / field.documents
        return weights, mean_lengths

    @cached_property
    def searched(self) -> Mask:
        return self.by_field[0] > 0

    @cached_property
    def is_partial(self) -> bool:
        return not all(map(self.weights.get, self.reader.fields))

    @property
    def documents(self) -> int:
        fields = self.reader.fields
        if self.alone:
            return sum(fields[name].documents for name in self.weights if name in fields)
        return self.reader.document_count

    def tf(self, postings: Counts) -> Floats:
        weights, mean_lengths = self.by_field
        fields = postings.fields.astype(np.intp)
        weights, mean_lengths = weights.take(fields, mode="clip"), mean_lengths.take(fields, mode="clip")
        return self.scorer.tf(weights, postings.counts, postings.lengths, mean_lengths)

    def frequencies(self, tier: Tier, slots: Integers | None = None) -> Matches:
        """The tf of each live document that has one of the words; 0 if it has them only in other fields."""
        return self.frequencies_in(self.reader.postings.counts(tier.ids, slots))

    def frequencies_in(self, batches: Iterable[Counts]) -> Matches:
        parts = [by_slot(read.slots, self.tf(read)) for read in batches]
        found = parts[0] if len(parts) == 1 else Matches(*map(np.concatenate, zip(*parts, strict=True)))
        if self.reader.has_deletions:
            found = found.within(self.reader.live)
        return found.where(found.scores > 0) if self.alone else found

    def scores(self, n: int, frequencies: Matches) -> Matches:
        slots, tf = frequencies.where(frequencies.scores > 0) if self.is_partial else frequencies
        return Matches(slots, self.scorer.score(self.scorer.idf(n, self.documents), tf))


class _Expansion:
    def __init__(self, tiers: list[Tier]) -> None:
        self.tiers, self.spent = tiers, 0
        self.ids = tiers[0].ids if len(tiers) == 1 else [id for tier in tiers for id in tier.ids]
        self.nbytes = 50 * len(self.ids)


class _Scored(NamedTuple):
    """What a snapshot keeps of a word. For each tier, its n and the best score of the tiers below it."""

    matches: Matches
    ceiling: float
    notes: list[tuple[int, float]]

    @property
    def nbytes(self) -> int:
        return self.matches.slots.nbytes + self.matches.scores.nbytes


def _score(scope: Scope, tiers: list[Tier]) -> _Scored:
    """Each tier scores as one term, plus the best score of the tiers below: the word beats any completion or typo.

    A tier's n counts the documents with any word that is as close, so a rare expansion gets no high idf.
    """
    frequencies = [scope.frequencies(tier) for tier in tiers]
    matches, floor, notes = NO_MATCHES, 0.0, []
    for tier, found in zip(reversed(tiers), reversed(frequencies), strict=True):
        n = len(found.slots)
        if len(tiers) == 1:
            matches = found = scope.scores(n, found)
        else:
            closer = [f.slots for other, f in zip(tiers, frequencies, strict=True) if other.edits <= tier.edits]
            n = len(union(*closer))
            slots, scores = scope.scores(n, found)
            found = Matches(slots, floor + scores / len(tiers))
            matches = matches.updated(found)
        notes.append((n, floor))
        if len(found.scores):
            floor = found.scores.item(found.scores.argmax())
    return _Scored(matches, floor, notes[::-1])


def match_word(scope: Scope, word: Word) -> "WordMatcher":
    return WordMatcher(scope, word, lambda: expand(scope.reader, word))


class WordMatcher(Matcher):
    """The indexed words that `expand` gives. What is found out about them is kept under `key` until the next commit."""

    def __init__(self, scope: Scope, key: Hashable, expand: Callable[[], list[Tier]]) -> None:
        self.scope, self.key = scope, key
        self._expansion = scope.reader.cache.get(key, lambda: _Expansion(expand()))
        self._tiers = tiers = self._expansion.tiers
        self.ids = self._expansion.ids
        self._kept: _Scored | None = None
        if not tiers:
            self._kept, self.cost, n = _Scored(NO_MATCHES, 0.0, []), 0, 0
        elif len(tiers) == 1 and tiers[0].documents and not scope.alone:
            self.cost = n = tiers[0].documents
        else:
            self.cost, n = len(self.matches().slots), self._scored().notes[0][0]
        self.weight = scope.scorer.idf(n, scope.documents)

    def _scored(self) -> _Scored:
        if self._kept is None:
            scope = self.scope
            self._kept = scope.reader.cache.get((self.key, scope.key), lambda: _score(scope, self._tiers))
            self._expansion.spent += len(self._kept.matches.slots)
        return self._kept

    def _is_sparing(self, documents: int = 0) -> bool:
        return self._kept is None and self._expansion.spent + LOOKUP_COST + 8 * documents < self.cost

    def ceiling(self) -> float:
        return self.scope.scorer.ceiling(self.weight) if self._is_sparing() else self._scored().ceiling

    def matches(self) -> Matches:
        return self._scored().matches

    def probe(self, slots: Integers) -> Matches:
        if self._is_sparing(len(slots)):
            self._expansion.spent += LOOKUP_COST + self.cost // 3
            found = self.scope.scores(self.cost, self.scope.frequencies(self._tiers[0], slots))
            return Matches(slots.searchsorted(found.slots), found.scores)
        return self.matches().probe(slots)

    def places(self) -> Integers:
        reader = self.scope.reader
        return reader.cache.get((self.key, "places"), lambda: reader.postings.places(self.ids))

    def windows(self, slots: Integers) -> Integers:
        return self.scope.reader.postings.windows_with(self.ids, slots)

    def wanted(self) -> Wanted:
        spellings = frozenset(spelling for tier in self._tiers for spelling in tier.spellings)
        return Wanted(spellings, tuple(prefix for tier in self._tiers for prefix in tier.prefixes))

    def highlights(self) -> Iterator[Highlight]:
        yield Highlight((self.wanted(),), (0,), None, frozenset(self.scope.weights), self.weight, self.windows)

    def describe(self, slot: int) -> tuple[str, Sequence[Explanation]]:
        scope, tiers = self.scope, self._tiers
        at, fields = next((at, fields) for at, tier in enumerate(tiers) if (fields := self._fields(tier, slot)))
        tier, (n, floor) = tiers[at], self._scored().notes[at]
        formula, idf_formula, _ = scope.scorer.formulas()
        counts = Explanation(n, "n, documents with it"), Explanation(scope.documents, "N, documents")
        idf = Explanation(scope.scorer.idf(n, scope.documents), f"idf: {idf_formula}", counts)
        tf = Explanation(sum(field.value for field in fields), "tf, the sum over fields", fields)
        if len(tiers) == 1:
            return f"{tier.label}: {formula}", (idf, tf)
        score = Explanation(scope.scorer.score(idf.value, np.array([tf.value])).item(), formula, (idf, tf))
        return f"{tier.label}: floor + score / {len(tiers)}", (Explanation(floor, "floor: further words' best"), score)

    def _fields(self, tier: Tier, slot: int) -> tuple[Explanation, ...]:
        (read,) = self.scope.reader.postings.counts(tier.ids, np.array([slot]))
        tf, (weights, mean_lengths) = self.scope.tf(read), self.scope.by_field
        found = []
        for name, field in self.scope.reader.fields.items():
            id = field.id
            if weights[id] and (here := read.fields == id).any():
                inputs = {
                    "weight": weights[id],
                    "count": read.counts[here].sum(),
                    "length": read.lengths[here][0],
                    "mean length": mean_lengths[id],
                }
                formula = self.scope.scorer.formulas()[2]
                details = tuple(Explanation(value.item(), key) for key, value in inputs.items() if key in formula)
                found.append(Explanation(tf[here].sum().item(), f"in {name}: {formula}", details))
        return tuple(found)
