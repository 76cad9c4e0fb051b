"""The first stage of running a plan: filter, match and score by words, and fuse with the scores by meaning."""

from typing import Any

import numpy as np

from bm25db.arrays import Mask
from bm25db.query import tree
from bm25db.query.plan import Plan
from bm25db.search import policy
from bm25db.search.matchers import Rescored, bind
from bm25db.search.matches import Matcher
from bm25db.search.scope import Scope
from bm25db.search.scoring import BM25, TFIDF
from bm25db.store import Reader
from bm25db.vectors.cosine import Cosine
from bm25db.vectors.embedder import Embeddings
from bm25db.vectors.fusion import Fused
from bm25db.visibility import visible


class Retrieval:
    """A plan bound to a reader. `matcher` gives the first scores; only the slots that `allowed` marks may be hits."""

    def __init__(self, plan: Plan, reader: Reader, embeddings: Embeddings) -> None:
        self.plan, self.reader, options = plan, reader, plan.options
        scorer = BM25(options.k1, options.b) if options.scorer == "bm25" else TFIDF()
        self.scope = Scope(reader, scorer, plan.weights, zone=options.timezone, numbers=not plan.names_fields)
        self.allowed = self._allowed()
        self.pinned = self._pinned()
        self.matcher = self.keyword = bind(plan.scored, self.scope)
        self.cosine: Matcher | None = None
        if options.mode != "keyword" and (options.vector is not None or plan.words.strip()):
            self._add_meaning(embeddings.of_query(reader.settings, plan.words, options.vector))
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
        wanted = dict.fromkeys(min(slots) for slots in policy.slots_of(self.reader, self.plan.pin))
        return [slot for slot in wanted if self.allowed is None or self.allowed[slot]]

    def _add_meaning(self, vector: Any) -> None:
        options, live = self.plan.options, self.reader.live
        allowed = live if self.allowed is None else live & self.allowed
        if demands := tree.demands(self.plan.asked):  # AND, NOT, + and - still hold.
            slots = bind(tree.Bool(must=demands), self.scope).matches().within(allowed).slots
            allowed = np.zeros(len(live), np.bool_)
            allowed[slots] = True
        self.matcher = self.cosine = Cosine(self.reader, vector, allowed)
        only_filters = self.plan.text.strip() and not self.plan.words.strip()
        if options.mode == "hybrid" and not only_filters:
            by_words = self.keyword, self.keyword.matches().within(allowed), 1 - options.semantic_weight
            by_meaning = self.cosine, self.cosine.matches(), options.semantic_weight
            self.matcher = Fused([by_words, by_meaning], options.fusion)
