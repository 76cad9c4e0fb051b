"""The final order of hits: the best of the first stage, reranked or sorted, diversified, and below the pinned ones."""

from functools import cached_property

import numpy as np

from bm25db.arrays import Floats, Integers, Mask
from bm25db.errors import ModelError
from bm25db.pipeline import learning
from bm25db.pipeline.retrieval import Retrieval
from bm25db.query.plan import Plan
from bm25db.search.explanation import Explanation
from bm25db.search.matches import NO_MATCHES, Matches
from bm25db.search.values import policy, sorting
from bm25db.store import Reader
from bm25db.vectors.embedder import Embeddings, text_of


class Ranking:
    """A plan that runs on a reader. The collectors take from it what they need."""

    def __init__(self, plan: Plan, reader: Reader, embeddings: Embeddings) -> None:
        self.plan, self.reader, self.options = plan, reader, plan.options
        self.found, self._embeddings = Retrieval(plan, reader, embeddings), embeddings

    @cached_property
    def matching(self) -> Mask:
        """For each slot, whether it is a match or pinned."""
        mask = np.zeros(self.reader.segments.slots, np.bool_)
        if self.options.sort or self.options.functions:
            mask[self._matches.slots] = True
        else:
            self.found.matcher.mark(mask)
            if self.found.allowed is not None:
                mask &= self.found.allowed
        mask[self.found.pinned] = True
        return mask

    def total(self) -> int:
        """How many hits all pages have together."""
        pinned, quotas = self.found.pinned, self.options.diversify
        if not quotas:
            return int(np.count_nonzero(self.matching))
        # Under one quota, the order decides which hits stay but not how many.
        ranked = self._matches if len(quotas) == 1 else self._by_score(self.reader.segments.slots)
        return len(pinned) + len(self._diversified(ranked).slots)

    def _diversified(self, ranked: Matches) -> Matches:
        unpinned = ranked.where(~np.isin(ranked.slots, self.found.pinned))
        return policy.diversified(self.reader, unpinned, self.options.diversify)

    def first(self, k: int) -> Matches:
        """The first k hits in their final order."""
        if not k:
            return NO_MATCHES
        pinned, quotas = self.found.pinned, self.options.diversify
        if not (pinned or quotas):
            return self._by_score(k)
        depth, sort = k + len(pinned), self.options.sort
        ranked = self._by_score(depth)
        while len((kept := self._diversified(ranked)).slots) < k and len(ranked.slots) == depth:
            depth *= 8
            if sort and quotas:  # Sorting is dear, so it is spared the matches that no longer have a chance.
                rest = policy.with_room(self.reader, self._matches, np.setdiff1d(ranked.slots, pinned), quotas)
                ranked = sorting.first_by(self.reader, rest, sort, depth, self.options.timezone)
            else:
                ranked = self._by_score(depth)
        scores = [self._explain_score(slot).value for slot in pinned]
        return Matches(np.append(np.array(pinned, np.int64), kept.slots)[:k], np.append(scores, kept.scores)[:k])

    def _by_score(self, k: int) -> Matches:
        if self.options.sort:
            return sorting.first_by(self.reader, self._matches, self.options.sort, k, self.options.timezone)
        if not self.options.rerank:
            return self._first_stage(k)
        (slots, scores), shift = self._reranked
        if k > len(slots) == self.options.candidates:
            more = self._first_stage(k)
            slots, scores = (
                np.append(slots, more.slots[len(slots) :]),
                np.append(scores, more.scores[len(slots) :] + shift),
            )
        return Matches(slots[:k], scores[:k])

    def _first_stage(self, k: int) -> Matches:
        return self.found.matcher.best(k, self.found.allowed)

    @cached_property
    def _matches(self) -> Matches:
        return self.found.matcher.matches(self.found.allowed)

    @cached_property
    def _reranked(self) -> tuple[Matches, float]:
        """The candidates in their new order, and what puts the first-stage score of any other match below them."""
        slots, before = self._first_stage(self.options.candidates)
        if not len(slots):
            return NO_MATCHES, 0.0
        scores = self._second_stage(slots)
        return Matches(slots, scores).top(len(slots)), float(scores.min() - before.min() - 1)

    def _second_stage(self, slots: Integers) -> Floats:
        if self.options.rerank == "learned":
            return learning.ranker.installed(self.reader).scores(self.feature_rows(slots))
        texts = [text_of(record, self.reader.settings) for record in self.reader.records(slots.tolist())]
        given = self._embeddings.reranker(self.options.rerank)(self.plan.question, texts)
        try:
            scores = np.fromiter(given, np.float64)
        except (TypeError, ValueError) as error:
            raise ModelError(f"the reranker must give a number for each text: {error}") from None
        if len(scores) != len(texts) or not np.isfinite(scores).all():
            raise ModelError(
                f"the reranker must give a finite number for each of {len(texts)} texts, not {given!r:.60}"
            )
        return scores

    def feature_rows(self, slots: Integers) -> list[dict[str, float]]:
        return learning.features.as_rows(learning.features.features(self.found, slots), len(slots))

    def best_of(self, slots: list[int]) -> int:
        """The first of these among the hits. If none is shown, one that matches, or else any."""
        if len(slots) == 1:
            return slots[0]
        shown = self.first(self.reader.segments.slots).slots
        return int([*shown[np.isin(shown, slots)], *(slot for slot in slots if self.matching[slot]), *slots][0])

    def explain(self, slot: int) -> Explanation:
        found = self.found
        if found.allowed is not None and not found.allowed[slot]:
            return Explanation(0.0, "no hit: the option `hide` or a rule hides it")
        score = self._explain_score(slot)
        if slot in found.pinned:
            return Explanation(score.value, f"pinned at position {found.pinned.index(slot) + 1}", (score,))
        if (
            self.options.diversify
            and slot in self._matches.slots
            and slot not in self.first(len(self._matches.slots)).slots
        ):
            return Explanation(score.value, f"not shown: better hits use up {self.options.diversify}", (score,))
        return score

    def _explain_score(self, slot: int) -> Explanation:
        first = self.found.matcher.explain(slot)
        if first is None:
            return self.found.explain_miss(slot)
        if not self.options.rerank or self.options.sort:
            return first
        (slots, scores), shift = self._reranked
        if slot not in slots:
            return Explanation(first.value + shift, "sum of", (first, Explanation(shift, "below the reranked hits")))
        value = scores[slots == slot].item()
        if self.options.rerank != "learned":
            return Explanation(value, "the reranker's score, in place of", (first,))
        row = self.feature_rows(np.array([slot]))[0]
        return Explanation(
            value, "learned ranker, the sum of", learning.ranker.installed(self.reader).explain(row, first)
        )
