"""The primitive nodes -> one query for the server, with the scores that search/engine.py gives on a file."""

import math
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from bm25db.cluster import scores
from bm25db.cluster.lexicon import ClusterLexicon
from bm25db.cluster.schema import NOTHING, all_of, any_of
from bm25db.cluster.scores import MAX_BOOST, best_of, constant
from bm25db.cluster.server import Json
from bm25db.errors import UnsupportedError
from bm25db.search.primitives import (
    PATTERN,
    TIER_SHARE,
    BestOf,
    Filter,
    InOrder,
    Node,
    Pieces,
    Scaled,
    Sum,
    Term,
    Tiers,
)
from bm25db.search.words.rewriting import is_initials


def _unscored(query: Json) -> Json | None:
    """What a query matches, if it is one that scores nothing."""
    wrapped: Json = query.get("constant_score", {})
    return wrapped["filter"] if wrapped.get("boost") == 0 else None


def _merged(queries: Sequence[Json]) -> list[Json]:
    """Of some alternatives, those that score nothing become one."""
    matching = list(filter(None, map(_unscored, queries)))
    return [*(one for one in queries if not _unscored(one)), *([constant(any_of(*matching), 0)] if matching else [])]


def _boosted(query: Json, factor: float) -> Json:
    return query if factor == 1 or query == NOTHING or _unscored(query) else {"bool": {"must": query, "boost": factor}}


@dataclass
class Translator:
    """Like its lexicon, it is used within `Statistics.settled`."""

    lexicon: ClusterLexicon
    unscored: Container[str] | None = None  # The texts that match, but add nothing to a score. None is all of them.
    boost: float = 1.0  # At most what the boosts round the node multiply a score by.

    def query(self, node: Node) -> Json:
        """It is NOTHING where the counts tell that no document matches."""
        match node:
            case Term() if not node.n:
                return NOTHING
            case Term() if self.unscored is None or node.words[0][1] in self.unscored:
                return constant(self.lexicon.finding(node.words, node.scope), 0)
            case Term():
                return scores.term(self.lexicon, node)
            case Pieces() | Filter():  # Pieces have no count of occurrences.
                score = node.score if isinstance(node, Filter) else node.weight
                return constant(self.lexicon.matching(node), 0 if self.unscored is None else score)
            case InOrder():
                return self._phrase(node)
            case Sum():
                return self._sum(node)
            case BestOf():
                return best_of(_merged(self._queries(node.options)), node.tie_breaker)
            case Tiers():
                return self._tiers(node)
            case Scaled() if not node.factor:
                return Translator(self.lexicon).query(node.node)
            case Scaled():
                factor = min(node.factor, MAX_BOOST / self.boost)
                return _boosted(replace(self, boost=self.boost * max(1, factor)).query(node.node), factor)
        raise UnsupportedError("a cluster cannot run a `request`")

    def _queries(self, nodes: Iterable[Node]) -> list[Json]:
        return [query for query in map(self.query, nodes) if query != NOTHING]

    def _phrase(self, node: InOrder) -> Json:
        if len(terms := self._queries(node.terms)) < len(node.terms):
            return NOTHING
        lexicon, words, scope = self.lexicon, [term.words for term in node.terms], node.terms[0].scope
        if any(own[0][0] == PATTERN for own in words):  # The server limits how many words fit one in a phrase.
            row = lexicon.snapshot.with_phrase(all_of(*(lexicon.finding(own, scope) for own in words)), node)
        else:
            row = lexicon.phrase(words, node.offsets, scope, node.slop)
        if node.literal is not None:
            row = lexicon.snapshot.quoting(row, node.literal)
        scored = [one for one in terms if not _unscored(one)]
        return {"bool": {"must": scored, "filter": row}} if scored else constant(row, 0)

    def _sum(self, node: Sum) -> Json:
        must, should = self._queries(node.must), _merged(self._queries(node.should))
        if len(must) < len(node.must) or not (must or should):
            return NOTHING
        if not must:
            must, should = [any_of(*should)], []
        if self.unscored is not None:
            should += self._queries(node.extra + node.typed) + [scores.gain(self.lexicon, one) for one in node.gains]
        should = [one for one in should if not _unscored(one)]
        without = _merged(Translator(self.lexicon)._queries(node.must_not))
        if not should and all(matching := [_unscored(one) or {} for one in must]):
            return constant(all_of(*matching, but=without), 0)
        return {"bool": {"must": must, "should": should, "must_not": without}}

    def _tiers(self, node: Tiers) -> Json:
        """Once they are scaled, a document's first tier is also its best."""
        snapshot, guesses = self.lexicon.snapshot, self.lexicon.snapshot.guesses
        tiers = [(tier, query) for tier in node.tiers if (query := self.query(tier)) != NOTHING]
        if len(tiers) < 2 or snapshot.guesses > guesses:  # The scores within a tier are not final yet.
            return best_of([query for _, query in tiers])
        if _unscored(tiers[0][1]):
            return constant(any_of(*(_unscored(query) or query for _, query in tiers)), 0)
        scaled, floor, factor = [tiers[0][1]], math.inf, 1.0
        for (_, above), (tier, query) in pairwise(tiers):
            if (lowest := snapshot.extreme_score(above, "asc")) is not None:
                floor = lowest * factor
            factor = min(1.0, TIER_SHARE * floor / (self._ceiling(tier) or 1))
            scaled.append(_boosted(query, factor))
        return best_of(scaled)

    def _ceiling(self, node: Node) -> float:
        """As a file's matchers have it. Where there is no bound, it is the best score."""
        highest = self.lexicon.snapshot.extreme_score
        match node:
            case Term() if not node.n:
                return 0.0
            case Term() if not is_initials(node.words):
                most = node.scope.scorer.ceiling(node.weight)
                return most if most < math.inf else highest(self.query(node), "desc") or 0.0
            case Filter():
                return node.score
            case InOrder():
                return sum(map(self._ceiling, node.terms))
            case Sum():
                gains = sum(highest(scores.gain(self.lexicon, one), "desc") or 0.0 for one in node.gains)
                return gains + sum(map(self._ceiling, node.must + node.should + node.extra + node.typed))
            case BestOf():
                return (sum if node.tie_breaker else max)([0.0, *map(self._ceiling, node.options)])
            case Tiers():
                return max(map(self._ceiling, node.tiers))
            case Scaled():
                return node.factor and min(node.factor, MAX_BOOST) * self._ceiling(node.node)
        return node.weight
