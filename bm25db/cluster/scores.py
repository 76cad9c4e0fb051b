"""The queries that score a term, a title, a line and a definition."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from bm25db.cluster import values
from bm25db.cluster.lexicon import ClusterLexicon
from bm25db.cluster.phrases import finished_row, in_a_row
from bm25db.cluster.schema import NOTHING, all_of, any_of
from bm25db.cluster.server import Json
from bm25db.cluster.tokens import LENGTH_BITS, SHORT_LINE, field_id, field_number
from bm25db.document.passages.joining import OWN_HEADING_KEY, SPLIT_KEY
from bm25db.document.values import KINDS
from bm25db.search.primitives import SLIPS, Line, Term, Title
from bm25db.search.scoring import BM25
from bm25db.search.words.rewriting import is_initials

MAX_BOOST = 1e9  # The server's scores have 32 bits, and must not overflow.
_MOST_COUNTED = 8  # A term of more tokens scores as one occurrence, since the script would look each of them up.
_FEW_FIELDS = 8
_MORE_WORDS = 4  # A line with more besides the query's earns nothing.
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
return (double) params.idf * (k1 < 0 ? tf : tf == 0 ? 0 : tf * (k1 + 1) / (tf + k1));
"""
_SHARE_OF_TITLE = f"""
for (long packed : doc['lengths']) {{
    if (packed >> {LENGTH_BITS} == (long) params.field) {{
        double length = params.length;
        return length / Math.max(length, packed & {(1 << LENGTH_BITS) - 1});
    }}
}}
return 0;
"""


def best_of(queries: Sequence[Json], tie_breaker: float = 0.0) -> Json:
    return {"dis_max": {"queries": queries, "tie_breaker": tie_breaker}} if len(queries) > 1 else any_of(*queries)


def constant(query: Json, score: float) -> Json:
    return {"constant_score": {"filter": query, "boost": min(score, MAX_BOOST)}}


def term(lexicon: ClusterLexicon, node: Term) -> Json:
    scope, weights, found = node.scope, dict(node.scope.weights), lexicon.find(node.words)

    def script(query: Json, names: Iterable[str], tokens: Sequence[str]) -> Json:
        fields = {
            str(field_number(name)): [field_id(name), weights[name], lexicon.snapshot.mean_length(name)]
            for name in names
        }
        k1, b = scope.scorer if isinstance(scope.scorer, BM25) else (-1, 0)  # TF-IDF has neither.
        params = {"fields": fields, "tokens": tokens, "idf": node.weight, "k1": k1, "b": b}
        return {"script_score": {"query": query, "script": {"source": _SCORE, "params": params}}}

    if is_initials(node.words):
        return constant(lexicon.finding(node.words, scope), node.weight)
    # How many tokens a slip has depends on deleted documents, which a score must not.
    if not found.patterns and len(found.tokens) <= _MOST_COUNTED and node.words[0][0] not in SLIPS:
        return script(lexicon.finding(node.words, scope), weights, found.tokens)
    # One occurrence in the best field. Of many fields, those of one weight, or of the lowest ones, go together.
    groups: dict[object, list[str]] = defaultdict(list)
    least = min(sorted(set(weights.values()))[-_FEW_FIELDS:], default=0)
    for name, weight in weights.items():
        groups[name if len(weights) <= _FEW_FIELDS else max(weight, least)].append(name)
    return best_of([script(found.query(names), names, ()) for names in groups.values()])


def gain(lexicon: ClusterLexicon, node: Title | Line) -> Json:
    if isinstance(node, Line):
        return best_of([one for one in (_line(lexicon, node), _definition(lexicon, node)) if one != NOTHING])
    # Later passages only repeat their parent's title.
    later_passages = all_of(values.having(OWN_HEADING_KEY, *KINDS), but=[values.having(SPLIT_KEY, *KINDS)])
    titles = {field: _title(lexicon, node, field) for field in node.fields}
    heading = [titles.pop(OWN_HEADING_KEY)] if OWN_HEADING_KEY in titles else []
    return any_of(*heading, {"bool": {"must": any_of(*titles.values()), "must_not": later_passages}})


def _title(lexicon: ClusterLexicon, node: Title, field: str) -> Json:
    def having(term: Term) -> Json:
        return lexicon.find(term.words).query([field])

    def share(length: int) -> Json:
        return {"script": {"source": _SHARE_OF_TITLE, "params": {"field": field_number(field), "length": length}}}

    having_all = all_of(*map(having, node.terms))
    whole = {"script_score": {"query": having_all, "boost": min(node.whole, MAX_BOOST), **share(node.length)}}
    if not node.counted:
        return whole
    amounts = [constant(having(term), amount) for term, amount in node.counted]
    some = {
        "query": {"bool": {"should": amounts, "must_not": having_all}},
        "functions": [{"filter": having(term), "script_score": share(1)} for term, _ in node.counted],
        "score_mode": "sum",
        "max_boost": 1,
    }
    return any_of(whole, {"function_score": some})


def _line(lexicon: ClusterLexicon, node: Line) -> Json:
    """Only finished words can be tied to a line."""
    snapshot, last, scope = lexicon.snapshot, node.terms[-1].words, node.terms[-1].scope
    placed = [(lexicon.stack(one.words, _MOST_COUNTED), at) for one, at in zip(node.terms, node.offsets, strict=True)]
    finished = placed[:-1] if lexicon.find(last).patterns else placed
    if not finished:
        return NOTHING
    if len(placed) == 1:
        return constant(finished_row(snapshot, scope, placed, line=node.length), node.line)
    if finished is placed or (placed[-1][0].starts and not is_initials(last)):
        phrase = in_a_row(snapshot, scope, placed)
    else:  # The last stands for any word, in a document that has it.
        phrase = all_of(finished_row(snapshot, scope, finished), lexicon.finding(last, scope))
    lines = [
        constant(finished_row(snapshot, scope, finished, line=size), node.line * (node.length / size) ** 2)
        for size in range(node.length, min(node.length + _MORE_WORDS, SHORT_LINE) + 1)
    ]
    return {"bool": {"must": constant(phrase, node.phrase), "should": best_of(lines)}}


def _definition(lexicon: ClusterLexicon, node: Line) -> Json:
    """All that a defined name gains. An unfinished word counts as it stands."""
    if not node.definition:
        return NOTHING
    placed = [(lexicon.stack(one.words, _MOST_COUNTED), at) for one, at in zip(node.terms, node.offsets, strict=True)]
    row = finished_row(lexicon.snapshot, node.terms[-1].scope, placed, sign=lexicon.stack(node.sign))
    return constant(row, node.phrase + node.line + node.definition)
