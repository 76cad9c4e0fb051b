"""The scores of a word's tiers: the word itself, its completions, and the words one and two edits away.

Each tier scores as one term, plus the best score of the tiers below it, so the word beats any completion or typo.
A tier's n counts the documents with any word that is as close, so a rare expansion gets no high idf.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bm25db.arrays import Floats, Integers, Mask, is_first
from bm25db.search.matches import NO_MATCHES, Matches, by_slot
from bm25db.search.scope import Scope
from bm25db.search.words.expansion import Tier
from bm25db.store import Counts


class _Flat(NamedTuple):
    """The matches of a broad tier. They are too many to list, and all count as having one such word."""

    mask: Mask
    score: float

    def probe(self, slots: Integers) -> Matches:
        at = self.mask.take(slots).nonzero()[0]
        return Matches(at, np.full(len(at), self.score))


class InField(NamedTuple):
    """The ascending slots that have a word in a field, how often they have it there, and the field's lengths."""

    slots: Integers
    counts: Floats
    lengths: Integers

    @staticmethod
    def of(batches: Sequence[Counts], field: int) -> "InField":
        slots, fields, counts, lengths = (
            batches[0] if len(batches) == 1 else map(np.concatenate, zip(*batches, strict=True))
        )
        here = (fields == field).nonzero()[0]
        here = here.take(slots.take(here).argsort(kind="stable"))
        slots = slots.take(here)
        return InField(*by_slot(slots, counts.take(here).astype(np.float64)), lengths.take(here[is_first(slots)]))


class ScoredTier(NamedTuple):
    found: Matches | _Flat
    n: int
    floor: float  # The best score of the tiers below.
    best: float


class Scored:
    """What a snapshot keeps of a word. The tiers stay apart, since a page rarely needs the lower ones in full."""

    def __init__(self, scope: Scope, tiers: Sequence[Tier]) -> None:
        self._of_titles: list[Counts] = []
        self._by_title: dict[int, InField] = {}
        counted = [NO_MATCHES if tier.broad else scope.frequencies_in(self._read(scope, tier)) for tier in tiers]
        n_by_edits = _closer_documents(scope, tiers, counted)
        self.tiers: list[ScoredTier] = []
        self.ceiling, self.nbytes = 0.0, sum(30 * len(batch.slots) for batch in self._of_titles)
        self.cost = max(n_by_edits.values(), default=0)
        for tier, frequencies in zip(reversed(tiers), reversed(counted), strict=True):
            n, floor = n_by_edits[tier.edits], self.ceiling
            found: Matches | _Flat
            if tier.broad:
                score = scope.scorer.score(scope.scorer.idf(n, scope.documents), np.ones(1)).item()
                found = _Flat(scope.having(tier), floor + score / len(tiers))
                self.ceiling, self.nbytes = found.score, self.nbytes + 8 * len(found.mask)
            else:
                found = scope.scores(n, frequencies)
                if len(tiers) > 1:
                    found = Matches(found.slots, floor + found.scores / len(tiers))
                self.ceiling = found.scores.item(found.scores.argmax()) if len(found.scores) else floor
                self.nbytes += 12 * len(found.slots) * min(len(tiers), 2)
            self.tiers.insert(0, ScoredTier(found, n, floor, self.ceiling))

    def _read(self, scope: Scope, tier: Tier) -> Iterator[Counts]:
        """A tier's postings. Those in titles are set aside on the way, so that none is read twice."""
        for batch in scope.reader.postings.counts(tier.ids):
            for field in scope.titles:
                here = (batch.fields == field).nonzero()[0]
                self._of_titles.append(Counts(*(column[here] for column in batch)))
            yield batch

    def in_title(self, field: int) -> InField:
        if field not in self._by_title:
            self._by_title[field] = InField.of(self._of_titles, field)
        return self._by_title[field]

    @cached_property
    def matches(self) -> Matches:
        return self.reaching(0)

    def reaching(self, least: float) -> Matches:
        """The matches of the tiers that have a score of at least `least`."""
        matches = NO_MATCHES
        for found, _, _, best in reversed(self.tiers):
            if best >= least:
                matches = matches.updated(found if isinstance(found, Matches) else _listed(found))
        return matches

    def contenders(self, k: int, allowed: Mask | None) -> Matches:
        matches = NO_MATCHES
        for found, _, _, best in self.tiers:
            if matches.kth_score(k) > best:
                break
            if isinstance(found, _Flat):  # Among equals, the first ones lead.
                slots, scores = _listed(found if allowed is None else found._replace(mask=found.mask & allowed))
                found = Matches(slots[: k + len(matches.slots)], scores[: k + len(matches.slots)])
            matches = found.within(allowed).updated(matches)
        return matches

    def probe(self, slots: Integers) -> Matches:
        if len(self.tiers) == 1:
            return self.tiers[0].found.probe(slots)
        present, scores = np.zeros(len(slots), np.bool_), np.empty(len(slots))
        for tier in reversed(self.tiers):
            at, own = tier.found.probe(slots)
            present[at], scores[at] = True, own
        at = present.nonzero()[0]
        return Matches(at, scores.take(at))

    def lowest(self) -> float | None:
        for found, _, _, _ in reversed(self.tiers):
            if isinstance(found, _Flat) and found.mask.any():
                return found.score
            if isinstance(found, Matches) and len(found.scores):
                return float(found.scores.min())
        return None

    def mark(self, mask: Mask) -> None:
        for found, _, _, _ in self.tiers:
            if isinstance(found, _Flat):
                mask |= found.mask
            else:
                mask[found.slots] = True


def _listed(flat: _Flat) -> Matches:
    slots = flat.mask.nonzero()[0]
    return Matches(slots, np.full(len(slots), flat.score))


def _closer_documents(scope: Scope, tiers: Sequence[Tier], counted: list[Matches]) -> dict[int, int]:
    """For each number of edits, how many documents have a word that is at most so far from what was typed."""
    if len(tiers) == 1 and not tiers[0].broad:
        return {tiers[0].edits: len(counted[0].slots)}
    seen, found = np.zeros(scope.reader.segments.slots, np.bool_), {}
    for tier, frequencies in zip(tiers, counted, strict=True):
        if tier.broad:
            seen |= scope.having(tier, anywhere=not scope.alone)
        seen[frequencies.slots] = True
        found[tier.edits] = int(np.count_nonzero(seen))
    return found
