"""The first stage of running a plan: filter, match and score by words, and fuse with the scores by meaning."""

import math
from typing import Any

import numpy as np

from bm25db.arrays import Floats, Integers, Mask
from bm25db.pipeline.visibility import among, visible
from bm25db.query import tree
from bm25db.query.plan import Plan
from bm25db.search.engine import SearchEngine
from bm25db.search.explanation import Explanation
from bm25db.search.matches import NO_MATCHES, Matcher, Matches
from bm25db.search.scoring import scorer_of
from bm25db.search.tiers import Rescored
from bm25db.search.values import policy
from bm25db.search.words.rewriting import scope_of
from bm25db.store import Reader
from bm25db.vectors.cosine import Cosine
from bm25db.vectors.embedder import Embeddings
from bm25db.vectors.floor import Kept, floors
from bm25db.vectors.fusion import CosineOrWords, Fused, Side


class Retrieval:
    """A plan bound to a reader. `matcher` gives the first scores; only the slots that `allowed` marks may be hits."""

    def __init__(self, plan: Plan, reader: Reader, embeddings: Embeddings) -> None:
        self.plan, self.reader, options = plan, reader, plan.options
        self.engine = SearchEngine(reader, options.timezone)
        self.scope = scope_of(self.engine, scorer_of(options), plan.weights)
        self.allowed = self._allowed()
        self.pinned = self._pinned()
        self.rewritten, self.keyword = self.engine.run(plan.scored, self.scope, plan.finds_numbers)
        self.matcher = self.keyword
        self.cosine: Matcher | None = None
        self._by_words = NO_MATCHES
        self._floors: Floats | None = None
        if options.mode != "keyword" and (options.vector is not None or plan.words.strip()):
            self._add_meaning(embeddings.of_query(reader, plan.words, options.vector))
            self._drop_distant(self._floors_of(embeddings))
        if options.functions:
            self.matcher = Rescored(reader, self.matcher, options.functions, options.now)

    def _allowed(self) -> Mask | None:
        reader, allowed = self.reader, visible(self.reader, self.plan.options)
        if self.plan.hide:
            allowed = np.ones(reader.segments.slots, np.bool_) if allowed is None else allowed
            allowed[[slot for slots in policy.slots_of(reader, self.plan.hide) for slot in slots]] = False
        return allowed

    def _pinned(self) -> list[int]:
        if not self.plan.pin:
            return []
        allowed = (among(slots, self.allowed) for slots in policy.slots_of(self.reader, self.plan.pin))
        return list(dict.fromkeys(slots[0] for slots in allowed if slots))

    def _add_meaning(self, vector: Any) -> None:
        options, live = self.plan.options, self.reader.live
        allowed = live if self.allowed is None else live & self.allowed
        if demands := tree.demands(self.plan.asked):  # AND, NOT, + and - still hold.
            demanded = np.zeros(len(live), np.bool_)
            self.engine.matcher(tree.Bool(must=demands), self.scope, self.plan.finds_numbers).mark(demanded)
            allowed = allowed & demanded
        self.matcher = self.cosine = Cosine(self.reader, vector, allowed)
        vectorless = allowed.copy()
        vectorless[self.cosine.matches().slots] = False
        needs_words = bool(self.plan.question.strip() and vectorless.any())
        only_filters = self.plan.text.strip() and not self.plan.words.strip()
        if options.mode == "hybrid" and not only_filters:
            self._by_words = self.keyword.matches(allowed)
            sides = [
                Side(self.keyword, self._by_words, 1 - options.semantic_weight),
                Side(self.cosine, self.cosine.matches(), options.semantic_weight),
            ]
            if needs_words:
                sides.append(Side(self.keyword, self._by_words, options.semantic_weight, only=vectorless))
            self.matcher = Fused(sides, options.fusion)
        elif needs_words:
            by_words = self.keyword.matches(allowed)
            self._by_words = by_words.within(vectorless)
            self.matcher = CosineOrWords(self.cosine, self.keyword, by_words, vectorless)

    def _floors_of(self, embeddings: Embeddings) -> Floats:
        """For each slot, the lowest cosine by which meaning alone makes it a hit."""
        options, least = self.plan.options, self.plan.options.min_similarity
        if least is None and options.mode == "semantic":
            least = 0.0
        if isinstance(least, float):  # Vectors have 32 bits, so a text's cosine with itself may fall just short of 1.
            return np.full(self.reader.segments.slots, least - 1e-6)
        return floors(self.reader, embeddings.of_nonsense(self.reader, may_embed=options.vector is None))

    def _drop_distant(self, by_slot: Floats) -> None:
        """This comes after the fusion, so the floor changes no score."""
        if self.cosine is None:
            return
        kept, (slots, scores) = np.zeros(len(by_slot), np.bool_), self.cosine.matches()
        kept[slots] = scores >= by_slot.take(slots)
        kept[self._by_words.slots] = True
        self._floors, self.matcher = by_slot, Kept(self.matcher, kept)

    def sides(self, slots: Integers) -> tuple[dict[int, float], dict[int, float]]:
        """By slot, the scores by words and the cosines that some hits had before the fusion."""
        slots = np.sort(slots)

        def by_slot(side: Matches) -> dict[int, float]:
            scores = zip(slots.tolist(), side.at(slots, math.nan).tolist(), strict=True)
            return {slot: score for slot, score in scores if not math.isnan(score)}

        return by_slot(self._by_words), by_slot(self.cosine.matches() if self.cosine else NO_MATCHES)

    def explain_miss(self, slot: int) -> Explanation:
        if self.cosine and self._floors is not None and (cosine := self.cosine.explain(slot)):
            return Explanation(0.0, f"does not match: below min_similarity, here {self._floors[slot]:.4f}", (cosine,))
        return Explanation(0.0, "does not match")
