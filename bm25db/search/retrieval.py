"""The first half of the pipeline: parse, expand, filter, match and score, and fuse."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from msgspec.structs import replace

from bm25db.arrays import Mask
from bm25db.errors import QueryError
from bm25db.query import filters, tree
from bm25db.query.options import Options
from bm25db.query.syntax import parse
from bm25db.query.text import Interpreter, near_pairs, synonym_table
from bm25db.search import columns, policy
from bm25db.search.matchers import Rescored, bind
from bm25db.search.matches import Matcher
from bm25db.search.scoring import BM25, TFIDF
from bm25db.search.terms import Scope
from bm25db.store.reader import Reader
from bm25db.vectors.cosine import Cosine
from bm25db.vectors.embedder import Embeddings
from bm25db.vectors.fusion import Fused

NEAR = 3  # Two query words with up to this many words between them earn the proximity bonus.


def interpreter(reader: Reader, options: Options) -> Interpreter:
    table = None
    if options.synonyms and "synonyms" in reader.state.resources:
        table = reader.resource("synonyms", lambda rules: synonym_table(reader.analyzer, rules))
    return Interpreter(reader.analyzer, options.match == "all", options.fuzzy, table)


def searched_fields(reader: Reader, chosen: dict[str, float | None] | None) -> dict[str, float]:
    weights = reader.snapshot.weights
    if chosen is None:
        return weights
    # An index that searches every text learns its fields from its documents, so while it is empty any name will do.
    unknown = [name for name in chosen if name not in weights and not is_blank_field(reader, name)]
    if unknown and (reader.state.weights or reader.state.documents):
        raise QueryError(f"{min(unknown)!r} is not a searched field; those are {', '.join(weights)}")
    return {name: weight or weights[name] for name, weight in chosen.items() if weight != 0 and name in weights}


def is_blank_field(reader: Reader, name: str) -> bool:
    """Whether the key would be searched, but the documents that have it leave it empty."""
    blank = filters.condition(name, "")
    return reader.state.weights is None and bool((columns.passing(reader, blank) & reader.snapshot.live).any())


class Retrieval:
    """`matcher` gives the first-stage scores; only the slots that `allowed` marks may be hits.

    `node` stands in for the text's own tree.
    """

    def __init__(
        self, reader: Reader, text: str, options: Options, embeddings: Embeddings, node: tree.Node | None = None
    ) -> None:
        self.reader, self.text, self.options = reader, text, options
        scorer = BM25(options.k1, options.b) if options.scorer == "bm25" else TFIDF()
        self.scope = Scope(reader, scorer, searched_fields(reader, options.fields))
        self.node = self._parse() if node is None else node
        self.allowed: Mask | None = None
        self.pinned: list[int] = []
        self._filter(policy.rule_for(reader, text) if node is None else {})
        self.matcher = self.keyword = bind(self._with_scoring(self.node), self.scope)
        self.cosine: Matcher | None = None
        if options.mode != "keyword" and (options.vector is not None or text.strip()):
            self._add_meaning(embeddings.of_query(reader.state, text, options.vector))
        if options.functions:
            self.matcher = Rescored(reader, self.matcher, options.functions, options.now)

    def _parse(self) -> tree.Node:
        options = self.options
        if not self.text.strip():
            lists = (options.where is not None or options.sort) and options.vector is None
            return tree.ALL if lists else tree.NOTHING
        reading = interpreter(self.reader, options)
        if options.syntax:
            return parse(self.text, reading, self.scope.weights, options.prefix)
        return reading.node(self.text, options.prefix)

    def _filter(self, rule: Mapping[str, list[str]]) -> None:
        reader, options = self.reader, self.options
        if options.where is not None:
            self.allowed = columns.passing(reader, options.where)
        if hidden := [*options.hide, *rule.get("hide", ())]:
            self.allowed = np.ones(reader.snapshot.size, np.bool_) if self.allowed is None else self.allowed
            self.allowed[[slot for slots in policy.slots_of(reader, hidden) for slot in slots]] = False
        if pins := [*options.pin, *rule.get("pin", ())]:
            wanted = dict.fromkeys(min(slots) for slots in policy.slots_of(reader, pins))
            self.pinned = [slot for slot in wanted if self.allowed is None or self.allowed[slot]]

    def _with_scoring(self, node: tree.Node) -> tree.Node:
        """`combine` and `proximity` change scores, never which documents match."""
        options = self.options
        if options.combine != "bm25f":
            fields = tuple(tree.boosted(self.in_field(name), weight) for name, weight in self.scope.weights.items())
            best = tree.Best(fields, options.tie_breaker if options.combine == "best_fields" else 1)
            node = tree.Bool(must=(tree.Boost(node, 0),), bonus=(best,))
        if options.proximity:
            node = node if isinstance(node, tree.Bool) else tree.Bool(must=(node,))
            pairs = near_pairs(self.text, NEAR, self.reader.analyzer)
            node = replace(node, bonus=(*node.bonus, *(tree.Boost(pair, options.proximity / 2) for pair in pairs)))
        return node

    def in_field(self, name: str) -> tree.Node:
        """The query's words, scored by one field's own frequencies and lengths."""
        return tree.Fields(self.words, ((name, 1.0),), alone=True)

    @cached_property
    def words(self) -> tree.Node:
        return tree.Bool(should=tuple(tree.leaves(self.node)))

    def _add_meaning(self, vector: Any) -> None:
        options, snapshot = self.options, self.reader.snapshot
        allowed = snapshot.live if self.allowed is None else snapshot.live & self.allowed
        if demands := tree.demands(self.node):  # AND, NOT, + and - still hold.
            slots = bind(tree.Bool(must=demands), self.scope).matches().within(allowed).slots
            allowed = np.zeros(snapshot.size, np.bool_)
            allowed[slots] = True
        self.matcher = self.cosine = Cosine(self.reader, vector, allowed)
        if options.mode == "hybrid":
            keyword = self.keyword, self.keyword.matches().within(allowed), 1 - options.semantic_weight
            self.matcher = Fused(
                [keyword, (self.cosine, self.cosine.matches(), options.semantic_weight)], options.fusion
            )
