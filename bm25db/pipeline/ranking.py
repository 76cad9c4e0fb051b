"""The final order of hits: the best of the first stage, reranked or sorted, grouped, and below the pinned ones."""

from copy import copy
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from bm25db.arrays import Floats, Integers, Mask, sorted_with_order, union
from bm25db.errors import ModelError, OptionError
from bm25db.pipeline import learning
from bm25db.pipeline.retrieval import Retrieval
from bm25db.query.filters import parse_filter
from bm25db.query.plan import Plan
from bm25db.search.explanation import Explanation
from bm25db.search.matches import NO_MATCHES, Matches, joined
from bm25db.search.values import policy, sorting
from bm25db.store import Reader
from bm25db.vectors.embedder import Embeddings, text_of


class Ranking:
    """A plan that runs on a reader. The collectors take from it what they need."""

    def __init__(self, plan: Plan, reader: Reader, embeddings: Embeddings) -> None:
        self.plan, self.reader, self.options = plan, reader, plan.options
        self.found, self._embeddings = Retrieval(plan, reader, embeddings), embeddings
        self.pinned, self._quotas = self.found.pinned, self.options.diversify
        if key := self.options.group:  # A group is shown as its first hit, and `diversify` chooses among those.
            self._quotas = {key: 1} | {other: most for other, most in self._quotas.items() if other != key}
            self.pinned = policy.diversified(reader, self._pins, {key: 1}).slots.tolist()
        elif self.options.inner:
            raise OptionError("`inner` needs `group`, the key whose values make the groups")

    def without_filter_on(self, key: str) -> "Ranking":
        """The same search without `where[key]`. What is nested stays: applications put access filters there."""
        where = self.plan.given.get("where") or {}
        if key not in where or key in ("and", "or", "not"):
            return self
        options = copy(self.options)  # They cannot be checked anew: `within` may have been an iterator.
        vars(options)["where"] = parse_filter({other: where[other] for other in where if other != key})
        return Ranking(replace(self.plan, options=options), self.reader, self._embeddings)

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

    @cached_property
    def groups(self) -> Integers:
        """For each slot that is `matching`, the number of its group, from 0."""
        slots, numbers = self.matching.nonzero()[0], np.zeros(len(self.matching), np.int64)
        numbers[slots] = np.unique(policy.groups_of(self.reader, self.options.group, slots), return_inverse=True)[1]
        return numbers

    def count(self) -> int:
        """How many documents match, or how many groups do."""
        return len(union(self.groups[self.matching])) if self.options.group else int(np.count_nonzero(self.matching))

    def inner(self, groups: Integers) -> list[Matches]:
        """The first hits of each of these groups, in the order that they would have without `group`."""
        options, k = self.options, self.options.inner
        reranked, shift = self._reranked if options.rerank and not options.sort else (NO_MATCHES, 0.0)
        ahead = joined(self._pins, reranked.where(~np.isin(reranked.slots, self.found.pinned)))
        rest = self._matches.where(np.isin(self.groups.take(self._matches.slots), groups))
        rest = rest.where(~np.isin(rest.slots, ahead.slots))
        numbers, order = sorted_with_order(self.groups.take(rest.slots))
        found = []
        for group in groups.tolist():
            at = order[numbers.searchsorted(group) : numbers.searchsorted(group, "right")]
            own = Matches(rest.slots.take(at), rest.scores.take(at))
            own = sorting.first_by(self.reader, own, options.sort, k, options.timezone) if options.sort else own.top(k)
            first = ahead.where(self.groups.take(ahead.slots) == group)
            slots, scores = joined(first, Matches(own.slots, own.scores + shift))
            found.append(Matches(slots[:k], scores[:k]))
        return found

    @cached_property
    def _pins(self) -> Matches:
        pinned = self.found.pinned
        return Matches(np.array(pinned, np.int64), np.array([self._explain_score(slot).value for slot in pinned]))

    def total(self) -> int:
        """How many hits all pages have together."""
        pinned, quotas = self.pinned, self._quotas
        if not self.options.diversify:
            return self.count()
        # Under one quota, the order decides which hits stay but not how many.
        ranked = self._matches if len(quotas) == 1 else self._by_score(self.reader.segments.slots)
        return len(pinned) + len(self._diversified(ranked).slots)

    def _diversified(self, ranked: Matches) -> Matches:
        unpinned = ranked.where(~np.isin(ranked.slots, self.found.pinned))
        if self.options.group and self.pinned:
            unpinned = unpinned.where(~np.isin(self.groups.take(unpinned.slots), self.groups.take(self.pinned)))
        return policy.diversified(self.reader, unpinned, self._quotas)

    def first(self, k: int) -> Matches:
        """The first k hits in their final order."""
        if not k:
            return NO_MATCHES
        pinned, quotas = self.pinned, self._quotas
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
        if slot in self.pinned:
            return Explanation(score.value, f"pinned at position {self.pinned.index(slot) + 1}", (score,))
        if self._quotas and slot in self._matches.slots and slot not in self.first(self.reader.segments.slots).slots:
            return Explanation(score.value, f"not shown: better hits use up {self._quotas}", (score,))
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
