"""The query tree -> one query for the server, with the scores that search/matchers.py gives on a file."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from bm25db.cluster import bonuses, loose
from bm25db.cluster.holdings import record_in
from bm25db.cluster.phrases import before_completion, in_a_row
from bm25db.cluster.schema import DOCUMENTS, all_of, any_of
from bm25db.cluster.server import Json
from bm25db.cluster.snapshot import Snapshot
from bm25db.cluster.values import query_of
from bm25db.cluster.words import NO_MATCH, Clause, Scope, best_of, constant
from bm25db.errors import UnsupportedError
from bm25db.query import tree
from bm25db.query.plan import Plan
from bm25db.search.loose import SHARE
from bm25db.search.matchers import SYNONYM_SHARE
from bm25db.search.phrases import quotes
from bm25db.search.scoring import scorer_of

_MAX_BOOST = 1e9  # The server's scores have 32 bits, and must not overflow.


def translated(plan: Plan, snapshot: Snapshot, node: tree.Node) -> Json:
    scope = Scope(snapshot, scorer_of(plan.options), plan.weights)
    snapshot.counts(_statistics(node, scope))  # In one request, in place of one for each word.
    return _Translator(plan).bind(node, scope).query


def _statistics(node: tree.Node, scope: Scope) -> Iterator[Json]:
    """Most of the counts that translating will ask for."""
    children: Sequence[tree.Node] = ()
    match node:
        case tree.Word():
            yield from scope.only_in_each(scope.closest(node))
        case tree.Loose():
            yield from map(scope.counting, loose.other_words(scope, node))
            children = node.written, *node.nodes
        case tree.Typed():
            yield from (scope.counting(bonuses.typed_form(scope, one)) for one in node.spellings)
        case tree.Bonuses():
            children = node.node, node.wording, *node.typed
        case tree.Bool():
            children = node.must + node.should + node.bonus + node.must_not
        case tree.Phrase():
            children = node.words
        case tree.Best():
            children = node.options
        case tree.Synonyms():
            children = node.original, *node.others
        case tree.Boost() | tree.Fields():
            children = [node.node]
    for child in children:
        yield from _statistics(child, scope)


def _boosted(clause: Clause, factor: float) -> Clause:
    query = {"bool": {"must": clause.query, "boost": min(factor, _MAX_BOOST)}}
    return Clause(query, clause.cost, clause.weight * factor)


def _best(options: Sequence[Clause], tie_breaker: float = 0.0) -> Clause:
    queries = [one.query for one in options if one.cost]
    weight = max((one.weight for one in options), default=0.0)
    return Clause(best_of(queries, tie_breaker), sum(one.cost for one in options), weight)


class _Translator:
    def __init__(self, plan: Plan, is_loose: bool = True) -> None:
        self._plan, self._is_loose = plan, is_loose

    def bind(self, node: tree.Node, scope: Scope) -> Clause:
        match node:
            case tree.Word():
                return scope.word(node)
            case tree.Loose():
                return self._loose(node, scope) if self._is_loose else self.bind(node.written, scope)
            case tree.Typed():
                return bonuses.as_they_were_typed(scope, node)
            case tree.Bonuses():
                if not (inner := self.bind(node.node, scope)).cost:
                    return inner
                typed = [one.query for one in (self.bind(one, scope) for one in node.typed) if one.cost]
                inner = inner._replace(query={"bool": {"must": inner.query, "should": typed}})
                return inner._replace(
                    query={"bool": {"must": inner.query, "should": bonuses.gains(scope, node, inner)}}
                )
            case tree.Bool():
                return self._bool(node, scope)
            case tree.Boost():
                return _boosted(self.bind(node.node, scope), node.factor)
            case tree.Phrase():
                return self._phrase(node, scope)
            case tree.Best():
                return _best([self.bind(option, scope) for option in node.options], node.tie_breaker)
            case tree.Synonyms():  # A rare synonym must not outscore the word that was typed.
                original, *others = (self.bind(option, scope) for option in (node.original, *node.others))
                shares = (SYNONYM_SHARE * min(1, original.weight / (other.weight or 1)) for other in others)
                return _best([original, *map(_boosted, others, shares)])
            case tree.Fields() if scope.alone:  # Within one field's own score, naming a field can only rule a word out.
                return self.bind(node.node, scope) if scope.weights.keys() & dict(node.weights) else NO_MATCH
            case tree.Fields():
                return self.bind(node.node, replace(scope, weights=dict(node.weights), alone=node.alone))
            case tree.Where():
                passing = all_of(DOCUMENTS, query_of(node.filter, self._plan.options.timezone))
                return Clause(constant(passing, node.score), scope.snapshot.documents)
        raise UnsupportedError("a cluster cannot run a `request`")

    def _bool(self, node: tree.Bool, scope: Scope) -> Clause:
        must, should, bonus = (
            [self.bind(one, scope) for one in group] for group in (node.must, node.should, node.bonus)
        )
        cost = min(one.cost for one in must) if must else sum(one.cost for one in should)
        weight = sum(one.weight for one in must + should)
        if not cost:
            return NO_MATCH._replace(weight=weight)
        strict = _Translator(self._plan, is_loose=False)  # A looser reading is a guess, which must not hide a document.
        excluded = [strict.bind(one, scope) for one in node.must_not]
        required, optional, adding, without = (
            [one.query for one in group if one.cost] for group in (must, should, bonus, excluded)
        )
        if not required:
            required, optional = [any_of(*optional)], []
        if len(required) == 1 and not (optional or adding or without):
            return Clause(required[0], cost, weight)
        return Clause({"bool": {"must": required, "should": optional + adding, "must_not": without}}, cost, weight)

    def _loose(self, node: tree.Loose, scope: Scope) -> Clause:
        """The written matches keep their scores. Those of the other matches are scaled to lie below them all."""
        written, snapshot = self.bind(node.written, scope), scope.snapshot
        readings = loose.looser_readings(scope, node, written, numbers=not self._plan.names_fields)
        looser = _best(readings + [self.bind(other, scope) for other in node.nodes])
        if not looser.cost or not (highest := snapshot.extreme_score(looser.query, "desc")):
            return written
        lowest = (written.cost and snapshot.extreme_score(written.query, "asc")) or written.weight
        return _best([written, _boosted(looser, min(1, SHARE * lowest / highest))])._replace(weight=written.weight)

    def _phrase(self, node: tree.Phrase, scope: Scope) -> Clause:
        words = [scope.word(word) for word in node.words]
        cost, weight = min(one.cost for one in words), sum(one.weight for one in words)
        if not cost:
            return NO_MATCH._replace(weight=weight)
        placed = [
            (scope.closest(word)[0].tokens, offset) for word, offset in zip(node.words, node.offsets, strict=True)
        ]
        row, scored = in_a_row(scope, placed, node.slop), [one.query for one in words]
        if (last := node.words[-1]).prefix:
            row = any_of(row, before_completion(scope, placed[:-1], last.spelling, node.offsets[-1], node.slop))
        if node.literal is not None:  # Only the stored text tells, so the documents that have the words are read.
            hits = scope.snapshot.server.hits({"query": all_of(row, *scored), "sort": "id"})
            fields = scope.snapshot.settings.weights
            ids = [hit["_id"] for hit in hits if quotes(record_in(hit), fields, node.literal)]
            row = {"terms": {"_id": ids}}
        return Clause({"bool": {"must": scored, "filter": row}}, cost, weight)
