"""Scoring a set of words as one term, from its postings."""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

import numpy as np

from bm25db.arrays import Floats, Integers, Mask, find, first_of_runs, is_first
from bm25db.search.explanation import Explanation
from bm25db.search.matches import NO_MATCHES, Flat, Highlight, Matcher, Matches, Wanted, by_slot, joined
from bm25db.search.primitives import Scope, Term
from bm25db.search.words.lexicon import Indexed, IndexedWords
from bm25db.store import Counts, InField, Reader, Strip, damaged

# Scoring this many postings takes about as long as looking a term up for a few documents. So a common term is only
# looked up, until that has cost as much as scoring it all, which is then kept until the next commit.
LOOKUP_COST = 2000
_RARE = 6000  # A term of more documents is scored only if a page needs that.
_WORD_SIZE = 50  # A guess at the documents of a word, where no count is stored.
_MISSING = "a word's postings do not have as many documents as the dictionary says"


class Weighing:
    """A scope on one commit: turns postings into term frequencies."""

    def __init__(self, reader: Reader, scope: Scope) -> None:
        self._scorer, fields = scope.scorer, reader.fields
        known = {fields[name].id: (weight, fields[name]) for name, weight in scope.weights if name in fields}
        # By field id, from `first` on. The items at the ends stand for every id beyond.
        self.first = max(0, min(known, default=0) - 1)
        size = max(known, default=0) + 2 - self.first
        self.weights, self.mean_lengths = np.zeros(size), np.ones(size)
        for id, (weight, field) in known.items():
            self.weights[id - self.first], self.mean_lengths[id - self.first] = weight, field.words / field.documents
        self.searched = None if len(known) == len(fields) else self.weights > 0  # None for every field.
        self.names = frozenset(dict(scope.weights))
        self.spent: dict[tuple[int, ...], int] = {}  # On looking up each common term, in postings.
        self.nbytes = 20 * len(self.weights)

    def tf(self, postings: Counts) -> Floats:
        fields = postings.fields - self.first if self.first else postings.fields
        weights, mean_lengths = self.weights.take(fields, mode="clip"), self.mean_lengths.take(fields, mode="clip")
        return self._scorer.tf(weights, postings.counts, postings.lengths, mean_lengths)

    def frequencies(self, reader: Reader, strip: Strip, entries: list[Integers]) -> list[Matches]:
        """For the entries of each of some terms, the tf of each live document; 0 if they are only in other fields."""
        cuts = np.array(list(accumulate([own.size for own in entries], initial=0)))
        postings = strip.counts(np.concatenate(entries))
        first = first_of_runs(postings.slots, cuts)
        found = by_slot(postings.slots, self.tf(postings), first)
        cuts -= (~first).nonzero()[0].searchsorted(cuts)
        if reader.has_deletions:
            live = reader.live.take(found.slots)
            found, cuts = found.where(live), cuts - (~live).nonzero()[0].searchsorted(cuts)
        return [Matches(found.slots[start:end], found.scores[start:end]) for start, end in pairwise(cuts.tolist())]

    def scores(self, idf: float, frequencies: Matches) -> Matches:
        slots, tf = frequencies if self.searched is None else frequencies.where(frequencies.scores > 0)
        return Matches(slots, self._scorer.score(idf, tf))

    def in_scope(self, strip: Strip, places: Integers) -> Mask | bool:
        if self.searched is None:
            return True
        return self.searched.take(strip.fields.take(places >> 8).astype(np.intp) - self.first, mode="clip")


def weighing_of(reader: Reader, scope: Scope) -> Weighing:
    found: Weighing | None = reader.cache.peek(scope)
    if found is None:
        reader.cache.put(scope, found := Weighing(reader, scope))
    return found


def score_together(reader: Reader, terms: Sequence["TermMatcher"]) -> None:
    """Read and score some terms of one scope. Each NumPy call has a fixed cost, which they thus share."""
    weighing = weighing_of(reader, terms[0].node.scope)
    for term, frequencies in zip(terms, _frequencies(reader, weighing, [term.ids for term in terms]), strict=True):
        if term.documents not in (None, frequencies.slots.size):
            raise damaged(_MISSING)
        term.scored = weighing.scores(term.weight, frequencies)
        reader.cache.put(term.key, term.scored)


def score_rare(reader: Reader, terms: Sequence["TermMatcher | InitialsMatcher"]) -> None:
    """Score those that will be needed whole or cost little, as far as they have the scope of the first."""
    rare = [term for term in terms if isinstance(term, TermMatcher) and term.scored is None and term.size <= _RARE]
    if rare:
        score_together(reader, [term for term in rare if term.node.scope is rare[0].node.scope])


def count_term(reader: Reader, ids: tuple[int, ...], scope: Scope) -> int:
    """The documents that have some words, as `Lexicon.count` counts them. They are scored on the way."""
    weighing = weighing_of(reader, scope)
    (frequencies,) = _frequencies(reader, weighing, [ids])
    n = int(np.count_nonzero(frequencies.scores)) if scope.alone else frequencies.slots.size
    reader.cache.put((ids, scope, n), weighing.scores(scope.idf(n), frequencies))
    return n


def _frequencies(reader: Reader, weighing: Weighing, terms: list[tuple[int, ...]]) -> list[Matches]:
    found = [NO_MATCHES] * len(terms)
    for strip in reader.strips:
        entries = strip.entries(reader.db, terms)
        if any(own.size for own in entries):
            found = list(map(joined, found, weighing.frequencies(reader, strip, entries)))
    return found


class TermMatcher(Matcher):
    is_vague = False

    def __init__(self, reader: Reader, found: Indexed, node: Term) -> None:
        self._reader, self._found, self.node, self.weight, self.ids = reader, found, node, node.weight, found.ids
        self.size = found.documents or _WORD_SIZE * len(found.ids)
        self.documents = found.documents
        self.key = found.ids, node.scope, node.n
        self.scored: Matches | None = reader.cache.peek(self.key) if found.ids else NO_MATCHES
        if self.scored is not None:
            self.size = self.scored.slots.size

    def matches(self, allowed: Mask | None = None) -> Matches:
        if self.scored is None:
            score_together(self._reader, [self])
        assert self.scored is not None
        return self.scored if allowed is None else self.scored.within(allowed)

    def has(self, slots: Integers) -> Mask:
        return super().has(slots) if self.scored is None else find(self.scored.slots, slots)[1]

    def entries(self, strip: Strip) -> Integers:
        return self._complete(strip.entries(self._reader.db, [self.ids])[0])

    def _complete(self, found: Integers) -> Integers:
        """No checksum shows that a row is missing. But an only strip has an entry for each document and each word."""
        if found.size < (self.documents or len(self.ids)) and len(self._reader.strips) == 1:
            raise damaged(_MISSING)
        return found

    def at(self, slots: Integers, missing: float = 0.0) -> Floats:
        if self.scored is not None:
            return self.scored.at(slots, missing)
        if self.size <= LOOKUP_COST:
            return self.matches().at(slots, missing)
        reader, tf = self._reader, np.zeros(len(slots))
        weighing = weighing_of(reader, self.node.scope)
        weighing.spent[self.ids] = spent = weighing.spent.get(self.ids, 0) + LOOKUP_COST + 8 * len(slots)
        if spent > self.size:
            return self.matches().at(slots, missing)
        for strip in reader.strips:
            if len(slots) and slots.item(0) < strip.end_slot and slots.item(-1) >= strip.first_slot:
                entries, sizes = strip.of_slots(self.entries(strip), slots)
                tf += np.bincount(np.arange(len(slots)).repeat(sizes), weighing.tf(strip.counts(entries)), len(slots))
        here, scores = tf.nonzero()[0], np.full(len(slots), missing)
        scores[here] = self.node.scope.scorer.score(self.weight, tf.take(here))
        return scores

    def mark(self, mask: Mask) -> None:
        reader = self._reader
        if self.scored is not None or weighing_of(reader, self.node.scope).searched is not None:
            return super().mark(mask)
        for strip in reader.strips:
            slots = strip.slots(self.entries(strip))
            mask[slots[reader.live.take(slots)] if reader.has_deletions else slots] = True
        return None

    def ceiling(self) -> float:
        most = self.node.scope.scorer.ceiling(self.weight) if self.ids else 0.0
        return most if most < math.inf else super().ceiling()

    def places(self, strip: Strip) -> Integers:
        return self._complete(strip.places(self._reader.db, self.ids))

    def wanted(self) -> Wanted:
        return Wanted(frozenset(self._found.spellings), self._found.prefixes)

    def highlights(self) -> Iterator[Highlight]:
        def places(strip: Strip, slots: Integers) -> Integers:
            return strip.of_slots(self.entries(strip), slots)[0]

        fields = weighing_of(self._reader, self.node.scope).names
        yield Highlight((self.wanted(),), (0,), None, fields, self.weight, places)

    def describe(self, slot: int) -> tuple[str, Sequence[Explanation]]:
        scope, fields = self.node.scope, tuple(self._in_fields(slot))
        formula, idf_formula, _ = scope.scorer.formulas()
        counts = Explanation(self.node.n, "n, documents with it"), Explanation(scope.documents, "N, documents")
        idf = Explanation(self.weight, f"idf: {idf_formula}", counts)
        tf = Explanation(sum(field.value for field in fields), "tf, the sum over fields", fields)
        return f"{label_of(self.node.words)}: {formula}", (idf, tf)

    def _in_fields(self, slot: int) -> Iterator[Explanation]:
        reader, weighing = self._reader, weighing_of(self._reader, self.node.scope)
        strip = next(strip for strip in reader.strips if slot < strip.end_slot)
        read = strip.counts(strip.of_slots(self.entries(strip), np.array([slot]))[0])
        tf, formula = weighing.tf(read), self.node.scope.scorer.formulas()[2]
        for name, field in reader.fields.items():
            if name in weighing.names and (here := read.fields == field.id).any():
                inputs = {
                    "weight": weighing.weights[field.id - weighing.first],
                    "count": read.counts[here].sum(),
                    "length": read.lengths[here][0],
                    "mean length": weighing.mean_lengths[field.id - weighing.first],
                }
                details = tuple(Explanation(value.item(), key) for key, value in inputs.items() if key in formula)
                yield Explanation(tf[here].sum().item(), f"in {name}: {formula}", details)


class InitialsMatcher(Flat):
    """The completions of one or two letters. The windows that have any are stored, so no postings are read."""

    ids: tuple[int, ...] = ()
    is_vague = True  # It cannot list its places or titles, so it is asked last.

    def __init__(self, reader: Reader, words: IndexedWords, node: Term) -> None:
        self._reader, self._words, self.node, self.weight = reader, words, node, node.weight
        self._prefix = node.words[-1][1]
        self._weighing = weighing_of(reader, node.scope)
        score = node.scope.scorer.score(self.weight, np.ones(1)).item()
        searched = self._weighing.searched
        by_id = None if searched is None else np.pad(searched, (self._weighing.first, 0))
        super().__init__(self._having(by_id), score, f"some word that starts with {self._prefix!r}")

    def _having(self, fields: Mask | None) -> Mask:
        reader = self._reader
        parts = [strip.documents_starting(reader.db, self._prefix, fields) for strip in reader.strips]
        found = parts[0] if len(parts) == 1 else np.concatenate([np.zeros(0, np.bool_), *parts])
        return found & reader.live if reader.has_deletions else found

    def count(self) -> int:
        is_all = self.node.scope.alone or self._weighing.searched is None
        return self.size if is_all else int(np.count_nonzero(self._having(None)))

    def places(self, strip: Strip) -> Integers:
        """This is slow, and only a quoted phrase needs it."""
        return strip.places(self._reader.db, self._words.every_id(self._words.find(self.node.words)))

    def is_near(self, strip: Strip, places: Integers) -> Mask:
        """Whether a completion is in the window of each place."""
        return strip.windows_starting(self._reader.db, self._prefix).take(places >> 8, mode="clip")

    def in_field(self, strip: Strip, field: int, among: Integers) -> InField:
        slots, fields, counts, lengths = strip.counts(self._windows(strip, among))
        here = (fields == field).nonzero()[0]
        here = here[is_first(slots.take(here))]
        return InField(slots.take(here), counts.take(here), lengths.take(here))

    def _windows(self, strip: Strip, slots: Integers) -> Integers:
        places = strip.windows_of(slots)
        return places[self.is_near(strip, places)]

    def wanted(self) -> Wanted:
        return Wanted(frozenset(), (self._prefix,))

    def highlights(self) -> Iterator[Highlight]:
        yield Highlight((self.wanted(),), (0,), None, self._weighing.names, self.weight, self._windows)


_LABELS = {
    "forms": "{!r}",
    "loose": "{!r} in another spelling",
    "written": "{!r} as written",
    "typed": "{!r} as it was typed",
    "start": "completions of {!r}",
    "pattern": "words like {!r}",
    "slip": "words 1 edit from {!r}",
    "two slips": "words 2 edits from {!r}",
    "slipped start": "completions of a misspelt {!r}",
    "compound": "compounds with {!r}",
    "compound start": "compounds with {!r}",
}


def label_of(words: Sequence[tuple[str, str]]) -> str:
    return ", ".join(_LABELS[way].format(text) for way, text in words)
