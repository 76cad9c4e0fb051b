"""Running a query tree on a file: it is rewritten to primitive nodes, and each of those gets its matcher."""

from collections.abc import Iterable

import numpy as np

from bm25db.document.zones import Zone
from bm25db.query import tree
from bm25db.search.bonuses import Gain, LineGain, TitleGain
from bm25db.search.matches import NO_MATCHES, Flat, Listed, Matcher
from bm25db.search.phrases import PhraseMatcher, PiecesMatcher, Word
from bm25db.search.primitives import (
    BestOf,
    Filter,
    Functions,
    InOrder,
    Line,
    Node,
    Pieces,
    Scaled,
    Scope,
    Sum,
    Term,
    Tiers,
    Title,
    Words,
)
from bm25db.search.sums import SumMatcher
from bm25db.search.terms import InitialsMatcher, TermMatcher, count_term, score_rare
from bm25db.search.tiers import BestMatcher, Boosted, Later, Rescored, TiersMatcher
from bm25db.search.values import columns
from bm25db.search.words.lexicon import IndexedWords
from bm25db.search.words.rewriting import Rewriter, is_initials
from bm25db.store import Reader

_NOTHING = Listed(NO_MATCHES, "")


class SearchEngine(IndexedWords):
    """One search's access to one commit. It is the `Lexicon` of its own rewriting."""

    def __init__(self, reader: Reader, zone: Zone = None) -> None:
        super().__init__(reader)
        self._zone = zone
        self._terms: dict[Term, Word] = {}
        self._outside_phrases: list[Word] = []

    def run(self, node: tree.Node, scope: Scope, numbers: bool = False) -> tuple[Node, Matcher]:
        """The node rewritten, and its matcher. With `numbers`, a typed number also finds stored ones."""
        rewriter = Rewriter(self, self._zone, scope if numbers else None, self._reader.remembered("in pieces"))
        rewritten = rewriter.rewrite(node, scope)

        def thorough() -> Matcher:
            return self.bind(again) if (again := rewriter.thorough(node, scope)) else _NOTHING

        matcher = self.bind(rewritten)
        score_rare(self._reader, self._outside_phrases)
        return rewritten, TiersMatcher([matcher, Later(thorough)])

    def matcher(self, node: tree.Node, scope: Scope, numbers: bool = False) -> Matcher:
        return self.run(node, scope, numbers)[1]

    def bind(self, node: Node) -> Matcher:
        reader, bind = self._reader, self.bind
        match node:
            case Term():
                self._outside_phrases.append(term := self._term(node))
                return term
            case Scaled():
                return Boosted(bind(node.node), node.factor)
            case Tiers():
                return TiersMatcher(list(map(bind, node.tiers)))
            case Sum():
                must, should, must_not = [list(map(bind, group)) for group in (node.must, node.should, node.must_not)]
                extra, gains = list(map(bind, node.extra + node.typed)), list(map(self.gain, node.gains))
                return SumMatcher(reader, must, should, extra, must_not, gains, node.gains_match)
            case InOrder():
                return PhraseMatcher(reader, node, list(map(self._term, node.terms)))
            case Pieces():
                return PiecesMatcher(reader, self, node)
            case BestOf():
                return BestMatcher(list(map(bind, node.options)), node.tie_breaker)
            case Filter():
                passing = columns.passing(reader, node.condition, node.zone) & reader.live
                found = Flat(passing, node.score, "the idf of a stored number" if node.weight else "passes the filter")
                found.weight = node.weight
                return found
            case Functions():
                return Rescored(reader, bind(node.node), node.functions)

    def gain(self, node: Title | Line) -> Gain:
        terms = {term: self._terms.get(term) or self._term(term) for term in node.terms}
        if isinstance(node, Title):
            return TitleGain(self._reader, node, terms)
        return LineGain(self._reader, self, node, terms)

    def _term(self, node: Term) -> Word:
        if (found := self._terms.get(node)) is None:
            if is_initials(node.words):
                found = InitialsMatcher(self._reader, self, node)
            else:
                found = TermMatcher(self._reader, self.find(node.words), node)
            self._terms[node] = found
        return found

    def size(self, fields: Iterable[str] | None = None) -> int:
        known = self._reader.fields
        return (
            self._reader.document_count
            if fields is None
            else sum(known[one].documents for one in fields if one in known)
        )

    def count(self, words: Words, scope: Scope) -> int:
        found = (len(words) == 1 and self._known.get(words[0])) or self.find(words)
        if found.documents is not None and not (scope.alone and found.ids):
            return found.documents
        if is_initials(words):
            return InitialsMatcher(self._reader, self, scope.term(words, 0)).count()
        return int(self._reader.cache.get((words, scope), lambda: np.int64(count_term(self._reader, found.ids, scope))))

    def count_matches(self, node: Pieces | Filter) -> int:
        return self.bind(node).size
