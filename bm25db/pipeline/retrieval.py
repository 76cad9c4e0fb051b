"""The first stage of running a plan: filter, match and score by words, and fuse with the scores by meaning."""

import math
from typing import Any

import numpy as np

from bm25db.arrays import Integers, Mask
from bm25db.pipeline.visibility import among, visible
from bm25db.query import tree
from bm25db.query.plan import Plan
from bm25db.search.engine import SearchEngine
from bm25db.search.explanation import Explanation
from bm25db.search.matches import NO_MATCHES, Listed, Matcher, Matches
from bm25db.search.scoring import scorer_of
from bm25db.search.tiers import Rescored
from bm25db.search.values import policy
from bm25db.search.words.rewriting import scope_of
from bm25db.store import Reader
from bm25db.vectors.cosine import Cosine
from bm25db.vectors.embedder import Embeddings
from bm25db.vectors.floor import Floor
from bm25db.vectors.fusion import CosineOrWords, Fused, Side
from bm25db.vectors.meaning import ByMeaning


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
        self.cosine: Cosine | None = None
        self._by_words = NO_MATCHES
        self._floor: Floor | None = None
        if options.mode != "keyword" and (options.vector is not None or plan.words.strip()):
            self._add_meaning(embeddings.of_query(reader, plan.words, options.vector), self._floor_of(embeddings))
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

    def _add_meaning(self, vector: Any, floor: Floor) -> None:
        options, live = self.plan.options, self.reader.live
        allowed = live if self.allowed is None else live & self.allowed
        if demands := tree.demands(self.plan.asked):  # AND, NOT, + and - still hold.
            demanded = np.zeros(len(live), np.bool_)
            self.engine.matcher(tree.Bool(must=demands), self.scope, self.plan.finds_numbers).mark(demanded)
            allowed = allowed & demanded
        self.cosine, self._floor = (cosine := Cosine(self.reader, vector, allowed)), floor
        vectorless = allowed.copy()
        vectorless[cosine.estimates.slots] = False
        needs_words = bool(self.plan.question.strip() and vectorless.any())
        only_filters = self.plan.text.strip() and not self.plan.words.strip()
        is_fused = options.mode == "hybrid" and not only_filters
        keyword, weight = self.keyword, options.semantic_weight
        by_words = keyword.matches(allowed) if is_fused or needs_words else NO_MATCHES
        self._by_words = by_words if is_fused else by_words.within(vectorless)

        def combine(cosines: Matches) -> Matcher:
            listed = Listed(cosines, Cosine.DESCRIPTION)
            if not is_fused:
                return CosineOrWords(listed, keyword, by_words, vectorless) if needs_words else listed
            sides = [Side(keyword, by_words, 1 - weight), Side(listed, cosines, weight)]
            if needs_words:
                sides.append(Side(keyword, by_words, weight, only=vectorless))
            return Fused(sides, options.fusion)

        found = np.zeros(len(live), np.bool_)
        found[self._by_words.slots] = True
        self.matcher = ByMeaning(cosine, floor, found, combine, options.fusion if is_fused else None)

    def _floor_of(self, embeddings: Embeddings) -> Floor:
        """The lowest cosine by which meaning alone makes a hit."""
        options, least = self.plan.options, self.plan.options.min_similarity
        if least is None and options.mode == "semantic":
            least = 0.0
        if isinstance(least, float):  # Vectors have 32 bits, so a text's cosine with itself may fall just short of 1.
            return Floor(self.reader, least - 1e-6)
        return Floor(self.reader, None, embeddings.of_nonsense(self.reader, may_embed=options.vector is None))

    def sides(self, slots: Integers) -> tuple[dict[int, float], dict[int, float]]:
        """By slot, the scores by words and the cosines that some hits had before the fusion."""
        slots = np.sort(slots)

        def by_slot(side: Matches) -> dict[int, float]:
            scores = zip(slots.tolist(), side.at(slots, math.nan).tolist(), strict=True)
            return {slot: score for slot, score in scores if not math.isnan(score)}

        return by_slot(self._by_words), by_slot(self.cosine.among(slots) if self.cosine else NO_MATCHES)

    def explain_miss(self, slot: int) -> Explanation:
        if self.cosine and self._floor and (cosine := self.cosine.explain(slot)):
            least = self._floor.at(np.array([slot])).item()
            return Explanation(0.0, f"does not match: below min_similarity, here {least:.4f}", (cosine,))
        return Explanation(0.0, "does not match")
