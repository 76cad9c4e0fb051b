"""Matching and scoring one word, with its expansions."""

from collections.abc import Callable, Hashable, Iterator, Sequence

import numpy as np

from bm25db.arrays import Integers, Mask, find
from bm25db.query.tree import Word
from bm25db.search.explanation import Explanation
from bm25db.search.matches import Highlight, Matcher, Matches, Wanted
from bm25db.search.scope import Scope
from bm25db.search.tiers import InField, Scored
from bm25db.search.words.expansion import Tier, expand
from bm25db.store import Places

# Scoring this many postings takes about as long as looking a term up for a few documents. So a common term is only
# looked up, until that has cost as much as scoring it all, which is then kept.
LOOKUP_COST = 4000


class _Expansion:
    def __init__(self, tiers: list[Tier]) -> None:
        self.tiers, self.spent = tiers, 0
        self.ids = tiers[0].ids if len(tiers) == 1 else [id for tier in tiers for id in tier.ids]
        self.broad = next((tier.prefixes[0] for tier in tiers if tier.broad), None)
        self.nbytes = 50 * len(self.ids)


def match_word(scope: Scope, word: Word) -> "WordMatcher":
    return WordMatcher(scope, word, lambda: expand(scope.reader, word))


class WordMatcher(Matcher):
    """The indexed words that `expand` gives. What is found out about them is kept under `key` until the next commit."""

    def __init__(self, scope: Scope, key: Hashable, expand: Callable[[], list[Tier]]) -> None:
        self.scope, self.key = scope, key
        self._expansion = scope.reader.cache.get(key, lambda: _Expansion(expand()))
        self._tiers = tiers = self._expansion.tiers
        self.ids, self.broad = self._expansion.ids, self._expansion.broad
        self._kept: Scored | None = None
        if len(tiers) == 1 and tiers[0].documents and not scope.alone:
            self.cost = n = tiers[0].documents
        else:
            self.cost, n = (self._scored().cost, self._scored().tiers[0].n) if tiers else (0, 0)
        self.weight = scope.weight(key, n)

    def _scored(self) -> Scored:
        if self._kept is None:
            scope = self.scope
            self._kept = scope.reader.cache.get((self.key, scope.key), lambda: Scored(scope, self._tiers))
            self._expansion.spent += self._kept.cost
        return self._kept

    def _is_sparing(self, documents: int = 0) -> bool:
        return self._kept is None and self._expansion.spent + LOOKUP_COST + 8 * documents < self.cost

    def ceiling(self) -> float:
        return self.scope.scorer.ceiling(self.weight) if self._is_sparing() else self._scored().ceiling

    def matches(self) -> Matches:
        return self._scored().matches

    def reaching(self, least: float) -> Matches:
        return self._scored().reaching(least) if least > 0 else self.matches()

    def contenders(self, k: int, allowed: Mask | None) -> Matches:
        return self._scored().contenders(k, allowed)

    def lowest(self) -> float | None:
        return self._scored().lowest()

    def mark(self, mask: Mask) -> None:
        self._scored().mark(mask)

    def probe(self, slots: Integers) -> Matches:
        if self._is_sparing(len(slots)):
            self._expansion.spent += LOOKUP_COST + 8 * len(slots) + self.cost // 10
            found = self.scope.scores(self.cost, self.scope.frequencies(self._tiers[0], slots))
            return Matches(slots.searchsorted(found.slots), found.scores)
        return self._scored().probe(slots)

    def in_title(self, field: int, slots: Integers | None = None) -> InField:
        """In one of the scope's titles: all documents, deleted ones too, or those with these ascending slots."""
        if slots is None:
            return self._scored().in_title(field)
        postings = self.scope.reader.postings
        if self.broad:
            return InField.of([postings.counts_at(self.windows(slots) << 8)], field)
        if self._is_sparing(len(slots)):
            return InField.of(list(postings.counts(self.ids, slots)), field)
        found = self._scored().in_title(field)
        places, present = find(found.slots, slots)
        at = places[present]
        return InField(found.slots.take(at), found.counts.take(at), found.lengths.take(at))

    def places(self) -> Places:
        """All of them, which is slow for a broad prefix."""
        reader = self.scope.reader
        return reader.postings.places(
            self.ids if self.broad is None else sorted({*self.ids, *reader.dictionary.ids_starting(self.broad)})
        )

    def windows(self, slots: Integers) -> Integers:
        reader = self.scope.reader
        if self.broad is None:
            return reader.postings.windows_with(self.ids, slots)
        windows = reader.postings.windows_of(slots)
        return windows[reader.prefix_in_windows(self.broad, windows << 8)]

    def wanted(self) -> Wanted:
        spellings = frozenset(spelling for tier in self._tiers for spelling in tier.spellings)
        return Wanted(spellings, tuple(prefix for tier in self._tiers for prefix in tier.prefixes))

    def highlights(self) -> Iterator[Highlight]:
        yield Highlight((self.wanted(),), (0,), None, frozenset(self.scope.weights), self.weight, self.windows)

    def describe(self, slot: int) -> tuple[str, Sequence[Explanation]]:
        scope, tiers = self.scope, self._tiers
        at, fields = next((at, fields) for at, tier in enumerate(tiers) if (fields := self._fields(tier, slot)))
        tier, (_, n, floor, _) = tiers[at], self._scored().tiers[at]
        formula, idf_formula, _ = scope.scorer.formulas()
        counts = Explanation(n, "n, documents with it"), Explanation(scope.documents, "N, documents")
        idf = Explanation(scope.scorer.idf(n, scope.documents), f"idf: {idf_formula}", counts)
        tf = Explanation(sum(field.value for field in fields), "tf, the sum over fields", fields)
        if len(tiers) == 1:
            return f"{tier.label}: {formula}", (idf, tf)
        score = Explanation(scope.scorer.score(idf.value, np.array([tf.value])).item(), formula, (idf, tf))
        return f"{tier.label}: floor + score / {len(tiers)}", (Explanation(floor, "floor: further words' best"), score)

    def _fields(self, tier: Tier, slot: int) -> tuple[Explanation, ...]:
        if tier.broad:
            return (Explanation(1.0, "for any number of words that start so"),) if self.scope.having(tier)[slot] else ()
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
