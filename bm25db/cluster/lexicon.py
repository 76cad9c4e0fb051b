"""Which tokens and documents a `Words` stands for on the server."""

from collections.abc import Iterable, Sequence
from itertools import product
from typing import NamedTuple

from rapidfuzz.distance import OSA

from bm25db.analysis.folding import fold
from bm25db.cluster import tokens
from bm25db.cluster.patterns import escaped, one_of, pattern_of
from bm25db.cluster.phrases import Stack, in_a_row
from bm25db.cluster.schema import NOTHING, all_of, any_of
from bm25db.cluster.server import Json
from bm25db.cluster.snapshot import Statistics, counting, with_field
from bm25db.errors import UnsupportedError
from bm25db.query import tree
from bm25db.search.primitives import FORMS, LOOSE, SLIPS, START, TYPED, WRITTEN, Filter, Pieces, Scope, Words
from bm25db.search.words.rewriting import RARE

# By default the server has no suggestions for a common word, and leaves out those that differ in half their letters.
_EVERY_NEAR_WORD = {
    "suggest_mode": "always",
    "size": 1_000_000,
    "min_word_length": 1,
    "max_term_freq": 2e9,
    "accuracy": 0,
}


class TokenSet(NamedTuple):
    """Some tokens, and those that fit some regular expressions."""

    tokens: tuple[str, ...]
    patterns: tuple[str, ...] = ()

    def query(self, fields: Iterable[str] | None = None) -> Json:
        """For the documents that have one, in any field or in these."""
        field, ids = ("words", [""]) if fields is None else ("counts", list(map(tokens.field_id, fields)))
        if self.patterns and ids:
            pattern = ("" if fields is None else one_of(ids)) + one_of([*self.patterns, *map(escaped, self.tokens)])
            return {"regexp": {field: {"value": pattern, "max_determinized_states": 1_000_000}}}
        listed = [id + token for id in ids for token in self.tokens]
        return {"term": {field: listed[0]}} if len(listed) == 1 else {"terms": {field: listed}} if listed else NOTHING


class ClusterLexicon:
    """The `Lexicon` of a cluster. It is used within `Statistics.settled`, so that its questions travel together.

    Until the answer is there, a word is taken to be common, which leads to the fewest further questions.
    """

    def __init__(self, snapshot: Statistics) -> None:
        self.snapshot, self.analyzer = snapshot, snapshot.analyzer
        self.counted: dict[str, int] = {}  # The documents of each text that the query asks for.
        self.lists_ids = False  # Whether a word in pieces is given as its documents' ids, which saves clauses.

    def look_up(self, way: str, texts: Iterable[str]) -> None:
        """It needs no hint."""

    def size(self, fields: Iterable[str] | None = None) -> int:
        return self.snapshot.documents if fields is None else sum(self._count(with_field(one)) for one in fields)

    def present(self, words: Words) -> Words:
        return tuple(way for way in words if self._count(self.find((way,)).query()))

    def count(self, words: Words, scope: Scope) -> int:
        n = self._count(self.finding(words, scope) if scope.alone else self.find(words).query())
        self.counted[words[0][1]] = max(n, self.counted.get(words[0][1], 0))
        return n

    def count_matches(self, node: Pieces | Filter) -> int:
        return self._count(self.matching(node))

    def has_other_forms(self, spelling: str) -> bool:
        """Counts tell only whether some document has it in other forms alone."""
        typed, any_form = (self._count(self.find(((way, spelling),)).query()) for way in (TYPED, FORMS))
        return typed != any_form

    def _count(self, query: Json, guess: int = RARE) -> int:
        if query == NOTHING:
            return 0
        answer = self.snapshot.ask(counting(query))
        return guess if answer is None else int(answer["hits"]["total"]["value"])

    def find(self, words: Words) -> TokenSet:
        found, patterns = set[str](), []
        for way, text in words:
            if way in (FORMS, LOOSE):
                kind = tokens.STEM if way == FORMS else tokens.LOOSE
                found.update(kind + term for term in self.analyzer.terms([text])[0])
            elif way in (WRITTEN, TYPED):
                found.add(tokens.as_typed(fold(text) if way == WRITTEN else text))
            elif way in SLIPS:
                edits = SLIPS.index(way) + 1
                found.update(*(self._near(kind + text, edits) for kind in (tokens.FOLDED, tokens.STEM)))
            elif pattern := pattern_of(self.analyzer, way, text):
                patterns.append(pattern)
        return TokenSet(tuple(sorted(found)), tuple(patterns))

    def _near(self, token: str, edits: int) -> list[str]:
        """The tokens of its kind that are just so many edits away. Some may be those of deleted documents."""
        suggester = {"field": "words", "analyzer": "keyword", "max_edits": edits, **_EVERY_NEAR_WORD}
        answer = self.snapshot.ask({"size": 0, "suggest": {"near": {"text": token, "term": suggester}}}) or {}
        near = [option["text"] for entry in answer.get("suggest", {}).get("near", ()) for option in entry["options"]]
        return [one for one in near if OSA.distance(token, one) == edits]

    def finding(self, words: Words, scope: Scope) -> Json:
        fields = dict(scope.weights)
        return self.find(words).query(None if fields.keys() == self.snapshot.weights.keys() else fields)

    def stack(self, words: Words, most: int | None = None) -> Stack:
        """What may stand at one position of a phrase. Of more than `most` tokens, that many which are in use."""
        found = self.find(words).tokens
        if most and len(found) > most:
            found = tuple(one for one in found if self._count(TokenSet((one,)).query()))[:most]
        return Stack(found, tuple(text for way, text in words if way == START))

    def matching(self, node: Pieces | Filter) -> Json:
        if isinstance(node, Pieces):
            phrases = self._groupings(node)
            return any_of(*(map(self.snapshot.by_ids, phrases) if self.lists_ids else phrases))
        if isinstance(node.condition, tree.Spans):
            raise UnsupportedError("a cluster cannot run a `request`")
        return self.snapshot.passing(node.condition, node.zone)

    def _groupings(self, node: Pieces) -> list[Json]:
        """A phrase for each way in which some document writes the word as several. They grow by a piece a request."""
        growing: list[tuple[int, list[Words]]] = [(end, [words]) for start, end, words in node.pieces if not start]
        found = []
        while growing:
            shorter, growing = growing, []
            for (reached, before), (start, end, words) in product(shorter, node.pieces):
                if start != reached:
                    continue
                grouping = [*before, words]
                if not self._count(phrase := self.phrase(grouping, range(len(grouping)), node.scope), guess=0):
                    continue
                if end == len(node.spelling):
                    found.append(phrase)
                else:
                    growing.append((end, grouping))
        return found

    def phrase(self, words: Sequence[Words], offsets: Sequence[int], scope: Scope, slop: int | None = None) -> Json:
        stacks = list(map(self.stack, words))
        row = in_a_row(self.snapshot, scope, list(zip(stacks, offsets, strict=True)), slop)
        return all_of(row, self.finding(words[-1], scope)) if stacks[-1].starts else row
