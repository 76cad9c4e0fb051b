"""The fields that a search looks in, and how a word's postings in them become scores."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bm25db.arrays import Floats, Integers, Mask
from bm25db.document.zones import Zone
from bm25db.search.matches import Matches, by_slot
from bm25db.search.scoring import Scorer
from bm25db.search.words.expansion import Tier
from bm25db.store import Counts, Reader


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
    titles: tuple[int, ...] = ()  # The ids of the fields whose counts are kept beside the scores, for the title bonus.
    needed: Mask | None = None  # The slots whose scores count. A function is not applied to others, where it may fail.
    idfs: Mapping[Hashable, float] | None = (
        None  # By matcher's key, if the reader has only some of an index's documents.
    )

    def weight(self, key: Hashable, n: int) -> float:
        """The idf of a word that n of the reader's documents have."""
        return self.idfs[key] if self.idfs and key in self.idfs else self.scorer.idf(n, self.documents)

    @cached_property
    def key(self) -> Hashable:
        return self.scorer, self.alone, self.titles, *self.weights.items()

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

    def having(self, tier: Tier, anywhere: bool = False) -> Mask:
        """For a broad tier: which slots are live, and have it in a searched field or anywhere."""
        fields = self.searched if self.is_partial and not anywhere else None
        found = self.reader.with_prefix(tier.prefixes[0], fields)
        return found & self.reader.live if self.reader.has_deletions else found

    def frequencies_in(self, batches: Iterable[Counts]) -> Matches:
        parts = [by_slot(read.slots, self.tf(read)) for read in batches]
        found = parts[0] if len(parts) == 1 else Matches(*map(np.concatenate, zip(*parts, strict=True)))
        if self.reader.has_deletions:
            found = found.within(self.reader.live)
        return found.where(found.scores > 0) if self.alone else found

    def scores(self, n: int, frequencies: Matches) -> Matches:
        slots, tf = frequencies.where(frequencies.scores > 0) if self.is_partial else frequencies
        return Matches(slots, self.scorer.score(self.scorer.idf(n, self.documents), tf))
