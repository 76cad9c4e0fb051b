"""Which tokens a typed word stands for, and how they score."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

from rapidfuzz.distance import OSA

from bm25db.analysis.folding import fold
from bm25db.cluster.schema import NOTHING, all_of, any_of
from bm25db.cluster.server import Json
from bm25db.cluster.snapshot import Statistics, with_field
from bm25db.cluster.tokens import COMPLETED, FOLDED, LENGTH_BITS, LOOSE, STEM, field_id, field_number
from bm25db.query.tree import Word
from bm25db.search.scoring import BM25, Scorer
from bm25db.search.words.expansion import BROAD, prefixes
from bm25db.store import has_stored_set

MAX_BOOST = 1e9  # The server's scores have 32 bits, and must not overflow.
MOST_COUNTED = 8  # A tier of more tokens scores as one occurrence, since the script would look each of them up.
_FEW_FIELDS = 8
# By default the server has no suggestions for a common word, and leaves out those that differ in half their letters.
_EVERY_NEAR_WORD = {
    "suggest_mode": "always",
    "size": 1_000_000,
    "min_word_length": 1,
    "max_term_freq": 2e9,
    "accuracy": 0,
}
_LONGEST_MISSPELT_START = 40
_SCORE = f"""
double tf = 0;
for (long packed : doc['lengths']) {{
    def field = params.fields[Long.toString(packed >> {LENGTH_BITS})];
    if (field == null) continue;
    int count = params.tokens.isEmpty() ? 1 : 0;
    for (String token : params.tokens) count = (int) Math.max(count, termFreq('counts', (String) field[0] + token));
    double mean = field[2], length = packed & {(1 << LENGTH_BITS) - 1}, b = params.b;
    double own = (double) field[1] * count / (mean == 0 ? 1 : 1 - b + b * length / mean);
    tf = params.tokens.isEmpty() ? Math.max(tf, own) : tf + own;
}}
double k1 = params.k1;
return (double) params.floor + (double) params.idf * (k1 < 0 ? tf : tf == 0 ? 0 : tf * (k1 + 1) / (tf + k1));
"""


class Translated(NamedTuple):
    query: Json
    cost: int = 0  # At most how many documents match.
    weight: float = 0.0  # The sum of its words' idf.


NO_MATCH = Translated(NOTHING)


class Tokens(NamedTuple):
    """Indexed words that are equally close to what was typed: some tokens, or those that fit a regular expression."""

    tokens: tuple[str, ...] = ()
    pattern: str = ""
    edits: int = 0
    is_short: bool = False  # Whether it has the completions of one or two letters.

    def is_broad(self, documents: int) -> bool:
        return self.is_short and documents > BROAD


def escaped(text: str) -> str:
    return "".join(letter if letter.isalnum() else "\\" + letter for letter in text)


def one_of(patterns: Iterable[str]) -> str:
    return f"({'|'.join(sorted(patterns))})"


def best_of(queries: Sequence[Json], tie_breaker: float = 0.0) -> Json:
    return {"dis_max": {"queries": queries, "tie_breaker": tie_breaker}} if len(queries) > 1 else any_of(*queries)


def constant(query: Json, score: float) -> Json:
    return {"constant_score": {"filter": query, "boost": score}}


def _regexp(field: str, pattern: str) -> Json:
    return {"regexp": {field: {"value": pattern, "max_determinized_states": 1_000_000}}}


def anywhere(tier: Tokens) -> Json:
    if tier.pattern:
        return _regexp("words", tier.pattern)
    return {"term": {"words": tier.tokens[0]}} if len(tier.tokens) == 1 else {"terms": {"words": tier.tokens}}


def in_fields(tier: Tokens, fields: Iterable[str]) -> Json:
    ids = list(map(field_id, fields))
    if tier.pattern and ids:
        return _regexp("counts", one_of(ids) + tier.pattern)
    return {"terms": {"counts": [id + token for id in ids for token in tier.tokens]}}


@dataclass
class Scope:
    """The fields that are searched, and how they score. With `alone`, N and n are those of the one field."""

    snapshot: Statistics
    scorer: Scorer
    weights: dict[str, float]
    alone: bool = False
    boost: float = 1.0  # At most what the boosts round it multiply a score by.
    lists_ids: bool = False  # Whether a word in pieces is given as its documents' ids, which saves clauses.

    @property
    def is_partial(self) -> bool:
        return self.weights.keys() != self.snapshot.weights.keys()

    def idf(self, n: int) -> float:
        snapshot = self.snapshot
        documents = sum(snapshot.counts(map(with_field, self.weights))) if self.alone else snapshot.documents
        return self.scorer.idf(min(n, documents), documents)  # Others may have written between the two counts.

    def finding(self, tier: Tokens) -> Json:
        return in_fields(tier, self.weights) if self.is_partial else anywhere(tier)

    def counting(self, tier: Tokens) -> Json:
        return self.finding(tier) if self.alone else anywhere(tier)

    def written(self, spelling: str) -> tuple[str, ...]:
        """A word in any inflection, and with any accents."""
        analyzer = self.snapshot.analyzer
        stems = tuple(STEM + term for term in analyzer.terms([spelling])[0])
        return (*stems, FOLDED + fold(spelling)) if analyzer.stem_depends_on_marks(spelling) else stems

    def forms(self, spellings: Sequence[str]) -> list[tuple[str, ...]]:
        """As `written`, and the inflections of the indexed words that differ from each only in their accents."""
        snapshot, analyzer = self.snapshot, self.snapshot.analyzer
        found = {one: self.written(one) for one in spellings}
        doubted = [one for one in found if analyzer.language and analyzer.stem_depends_on_marks(one)]
        accented = [{"prefix": {"accented": fold(one) + " "}} for one in doubted]
        for one, query in compress(zip(doubted, accented, strict=True), snapshot.counts(accented)):
            listed = snapshot.groups(query, {"field": "accented"}, fold(one) + " ")
            found[one] += tuple(STEM + stem for stem, _ in listed)
        bare = {one: stems for one in doubted if (stems := set(self.written(fold(one))) - {*found[one]})}
        having = (
            all_of(anywhere(Tokens((FOLDED + fold(one),))), anywhere(Tokens(tuple(sorted(bare[one]))))) for one in bare
        )
        for one in compress(bare, snapshot.counts(having)):
            found[one] += tuple(sorted(bare[one]))
        return [tuple(dict.fromkeys(found[one])) for one in spellings]

    def loose(self, spelling: str) -> tuple[str, ...]:
        return tuple(LOOSE + term for term in self.snapshot.analyzer.terms([spelling])[0])

    def closest(self, word: Word) -> list[Tokens]:
        """The tiers that need no edit."""
        typed = fold(word.spelling)
        if "*" in typed:
            found = [Tokens(pattern=FOLDED + ".*".join(map(escaped, typed.split("*"))))]
        elif word.exact:
            found = [Tokens((FOLDED + typed,))]
        else:
            found = [
                Tokens(self.forms([word.spelling])[0]),
                *([Tokens(self.loose(word.spelling))] if word.edits else []),
            ]
        if word.prefix:
            starts = one_of(map(escaped, prefixes(word.spelling)))
            found.append(Tokens(pattern=f"[{COMPLETED}]{starts}.*", is_short=has_stored_set(typed)))
        return found

    def only_in_each(self, tiers: Sequence[Tokens]) -> list[Json]:
        """For each tier, the documents that have it and no closer one."""
        queries = list(map(self.counting, tiers))
        return [all_of(query, but=queries[:at]) if at else query for at, query in enumerate(queries)]

    def tiers(self, word: Word) -> list[tuple[Tokens, int]]:
        """Those that find a document, closest first, each with how many documents only it finds."""
        found = self.closest(word)
        if word.edits:
            is_unknown = not any(self.snapshot.counts(self.only_in_each(found)))
            found += self._misspelt(fold(word.spelling), word.edits)
            if word.prefix and is_unknown and len(word.spelling) <= _LONGEST_MISSPELT_START:
                found.append(_misspelt_starts(fold(word.spelling)))
        return [(tier, n) for tier, n in zip(found, self.snapshot.counts(self.only_in_each(found)), strict=True) if n]

    def _misspelt(self, typed: str, edits: int) -> list[Tokens]:
        """The server also suggests the words of deleted documents, whose other forms must not match."""
        suggester = {"field": "words", "analyzer": "keyword", "max_edits": edits, **_EVERY_NEAR_WORD}
        (answer,) = self.snapshot.answers([{"suggest": {"near": {"text": FOLDED + typed, "term": suggester}}}])
        near = [option["text"] for entry in answer.get("suggest", {}).get("near", ()) for option in entry["options"]]
        by_edits: dict[int, set[str]] = defaultdict(set)
        counts = self.snapshot.counts(anywhere(Tokens((token,))) for token in near)
        words = [token.removeprefix(FOLDED) for token in compress(near, counts)]
        for word, tokens in zip(words, self.forms(words), strict=True):
            by_edits[OSA.distance(typed, word)].update(tokens)
        return [Tokens(tuple(sorted(by_edits[away])), edits=away) for away in sorted(by_edits)]

    def word(self, word: Word) -> Translated:
        return self.scored(self.tiers(word))

    def scored(self, tiers: Sequence[tuple[Tokens, int]]) -> Translated:
        """Each tier scores as one term, plus the most that the tiers below it can score."""
        queries: list[Json] = []
        n, floor = 0, 0.0
        for tier, own in reversed(tiers):
            floor = floor if floor < math.inf else self.snapshot.extreme_score(queries[-1], "desc")  # TF-IDF.
            n = sum(count for other, count in tiers if other.edits <= tier.edits)
            idf = self.idf(n) / len(tiers)
            if tier.is_broad(own):  # As on a file, they all count the same.
                queries.append(constant(self.finding(tier), floor := floor + idf))
            else:
                queries.append(self._scored(tier, idf, floor))
                floor += self.scorer.ceiling(idf)
        return Translated(best_of(queries), sum(count for _, count in tiers), self.idf(n))

    def _scored(self, tier: Tokens, idf: float, floor: float) -> Json:
        def script(query: Json, names: Iterable[str], tokens: Sequence[str]) -> Json:
            fields = {
                str(field_number(name)): [field_id(name), self.weights[name], self.snapshot.mean_length(name)]
                for name in names
            }
            k1, b = self.scorer if isinstance(self.scorer, BM25) else (-1, 0)  # TF-IDF has neither.
            params = {"fields": fields, "tokens": tokens, "idf": idf, "floor": floor, "k1": k1, "b": b}
            return {"script_score": {"query": query, "script": {"source": _SCORE, "params": params}}}

        if not tier.pattern and len(tier.tokens) <= MOST_COUNTED:
            return script(self.finding(tier), self.weights, tier.tokens)
        # One occurrence in the best field. Of many fields, those of one weight, or of the lowest ones, go together.
        groups: dict[object, list[str]] = defaultdict(list)
        least = min(sorted(set(self.weights.values()))[-_FEW_FIELDS:], default=0)
        for name, weight in self.weights.items():
            groups[name if len(self.weights) <= _FEW_FIELDS else max(weight, least)].append(name)
        return best_of([script(in_fields(tier, names), names, ()) for names in groups.values()])


def _misspelt_starts(typed: str) -> Tokens:
    starts = []
    for at in range(len(typed)):
        head, tail = typed[:at], typed[at + 1 :]
        starts += [f"{escaped(head)}.{escaped(tail)}", escaped(head + tail[:1] + typed[at] + tail[1:])]
    return Tokens(pattern=f"[{COMPLETED}]{one_of(starts)}.*", edits=1)
