"""The query tree -> one query for the server, with the scores that search/matchers.py gives on a file."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from bm25db.cluster import bonuses, loose
from bm25db.cluster.holdings import record_in
from bm25db.cluster.phrases import before_completion, in_a_row
from bm25db.cluster.schema import all_of, any_of
from bm25db.cluster.server import Json
from bm25db.cluster.snapshot import Statistics, with_field
from bm25db.cluster.values import may_quote
from bm25db.cluster.words import MAX_BOOST, NO_MATCH, Scope, Translated, best_of, constant
from bm25db.errors import UnsupportedError
from bm25db.query import tree
from bm25db.query.plan import Plan
from bm25db.search.matchers import SYNONYM_SHARE
from bm25db.search.phrases import quotes
from bm25db.search.scoring import scorer_of
from bm25db.search.words.loose import SHARE


def scope_of(plan: Plan, snapshot: Statistics) -> Scope:
    return Scope(snapshot, scorer_of(plan.options), plan.weights)


def words_by_rarity(plan: Plan, snapshot: Statistics, node: tree.Node) -> list[tree.Word]:
    """The words that some document has. It also fetches most counts that translating needs, all together."""
    nodes = list(_walk(node, whole := scope_of(plan, snapshot)))
    whole.forms([one.spelling for one, _ in nodes if isinstance(one, tree.Word)])
    snapshot.counts(query for one, scope in nodes for query in _statistics(one, scope))
    documents: Counter[tree.Word] = Counter()
    for one, scope in nodes:
        if isinstance(one, tree.Word):
            documents[one] = max(documents[one], sum(snapshot.counts(_statistics(one, scope))))
    return sorted((word for word in documents if documents[word] or word.edits), key=documents.__getitem__)


def _walk(node: tree.Node, scope: Scope) -> Iterator[tuple[tree.Node, Scope]]:
    yield node, scope
    children: Sequence[tree.Node] = ()
    match node:
        case tree.Loose():
            children = node.written, *node.nodes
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
        case tree.Boost():
            children = [node.node]
        case tree.Fields():
            children, scope = [node.node], _narrowed(scope, node)
    for child in children:
        yield from _walk(child, scope)


def _statistics(node: tree.Node, scope: Scope) -> Iterable[Json]:
    match node:
        case tree.Word():
            return scope.only_in_each(scope.closest(node))
        case tree.Loose():
            others = list(map(scope.counting, loose.other_words(scope, node)))
            return [*others, any_of(*others)]
        case tree.Typed():
            return (scope.counting(bonuses.typed_form(scope, one)) for one in node.spellings)
        case tree.Fields() if node.alone:
            return [with_field(name) for name, _ in node.weights]
    return ()


def _narrowed(scope: Scope, node: tree.Fields) -> Scope:
    return scope if scope.alone else replace(scope, weights=dict(node.weights), alone=node.alone)


def _unscored(query: Json) -> Json | None:
    """What a query matches, if it is one that scores nothing."""
    wrapped: Json = query.get("constant_score", {})
    return wrapped["filter"] if wrapped.get("boost") == 0 else None


def _merged(queries: Sequence[Json]) -> list[Json]:
    """Of some alternatives, those that score nothing become one."""
    matching = list(filter(None, map(_unscored, queries)))
    return [*(one for one in queries if not _unscored(one)), *([constant(any_of(*matching), 0)] if matching else [])]


def _boosted(clause: Translated, factor: float) -> Translated:
    query = clause.query if _unscored(clause.query) else {"bool": {"must": clause.query, "boost": factor}}
    return Translated(query, clause.cost, clause.weight * factor)


def _best(options: Sequence[Translated], tie_breaker: float = 0.0) -> Translated:
    queries = _merged([one.query for one in options if one.cost])
    weight = max((one.weight for one in options), default=0.0)
    return Translated(best_of(queries, tie_breaker), sum(one.cost for one in options), weight)


@dataclass
class Translator:
    plan: Plan
    unscored: set[tree.Word]
    is_loose: bool = True
    idfs: dict[Hashable, float] = field(default_factory=dict)  # It fills them in, as search/scope.py takes them.

    def bind(self, node: tree.Node, scope: Scope) -> Translated:
        match node:
            case tree.Word():
                return self._word(node, scope)
            case tree.Loose():
                return self._loose(node, scope) if self.is_loose else self.bind(node.written, scope)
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
                factor = min(node.factor, MAX_BOOST / scope.boost)
                return _boosted(self.bind(node.node, replace(scope, boost=scope.boost * max(1, factor))), factor)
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
                return self.bind(node.node, _narrowed(scope, node))
            case tree.Where():
                passing = scope.snapshot.passing(node.filter, self.plan.options.timezone)
                return Translated(constant(passing, node.score), scope.snapshot.documents)
        raise UnsupportedError("a cluster cannot run a `request`")

    def _word(self, word: tree.Word, scope: Scope) -> Translated:
        tiers = scope.tiers(word)
        if not scope.alone:
            self.idfs[word] = scope.idf(sum(n for tier, n in tiers if tier.edits == tiers[0][0].edits))
        if word not in self.unscored:
            return scope.scored(tiers)
        return Translated(constant(any_of(*(scope.finding(tier) for tier, _ in tiers)), 0), sum(n for _, n in tiers))

    def _bool(self, node: tree.Bool, scope: Scope) -> Translated:
        must, should, bonus = (
            [self.bind(one, scope) for one in group] for group in (node.must, node.should, node.bonus)
        )
        cost = min(one.cost for one in must) if must else sum(one.cost for one in should)
        weight = sum(one.weight for one in must + should)
        if not cost:
            return NO_MATCH._replace(weight=weight)
        strict = replace(self, is_loose=False)  # A looser reading is a guess, which must not hide a document.
        excluded = [strict.bind(one, scope) for one in node.must_not]
        required, optional, adding, without = (
            [one.query for one in group if one.cost] for group in (must, should, bonus, excluded)
        )
        optional, without = _merged(optional), _merged(without)
        adding = [one for one in adding if not _unscored(one)]
        if not required:
            required, optional = [any_of(*optional)], []
        if len(required) == 1 and not (optional or adding or without):
            return Translated(required[0], cost, weight)
        return Translated({"bool": {"must": required, "should": optional + adding, "must_not": without}}, cost, weight)

    def _loose(self, node: tree.Loose, scope: Scope) -> Translated:
        """The written matches keep their scores. Those of the other matches are scaled to lie below them all."""
        written, snapshot = self.bind(node.written, scope), scope.snapshot
        readings = loose.looser_readings(scope, node, written, self.idfs, numbers=not self.plan.names_fields)
        looser = _best(readings + [self.bind(other, scope) for other in node.nodes])
        if looser.cost and _unscored(written.query):
            return _best([written, looser._replace(query=constant(looser.query, 0))])
        if not looser.cost or not (highest := snapshot.extreme_score(looser.query, "desc")):
            return written
        lowest = (written.cost and snapshot.extreme_score(written.query, "asc")) or written.weight
        return _best([written, _boosted(looser, min(1, SHARE * lowest / highest))])._replace(weight=written.weight)

    def _phrase(self, node: tree.Phrase, scope: Scope) -> Translated:
        words = [self._word(word, scope) for word in node.words]
        cost, weight = min(one.cost for one in words), sum(one.weight for one in words)
        if not cost:
            return NO_MATCH._replace(weight=weight)
        placed = [
            (scope.closest(word)[0].tokens, offset) for word, offset in zip(node.words, node.offsets, strict=True)
        ]
        row, scored = in_a_row(scope, placed, node.slop), [one.query for one in words if not _unscored(one.query)]
        if (last := node.words[-1]).prefix:
            completed = before_completion(scope, placed[:-1], last.spelling, node.offsets[-1], node.slop)
            row = all_of(any_of(row, completed), words[-1].query)
        if node.literal is not None:  # Only the stored text tells, so the documents that have the words are read.
            hits = scope.snapshot.server.hits({"query": all_of(row, *may_quote(node.literal)), "sort": "id"}, 100)
            fields = scope.snapshot.settings.weights
            ids = [hit["_id"] for hit in hits if quotes(record_in(hit), fields, node.literal)]
            row, cost = {"terms": {"_id": ids}}, len(ids)
        return Translated({"bool": {"must": scored, "filter": row}} if scored else constant(row, 0), cost, weight)
