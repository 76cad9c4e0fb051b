"""The bonuses of search/bonuses.py as queries. A line earns one only if it has few words besides the query's."""

from msgspec.structs import replace

from bm25db.analysis.words import is_unspaced
from bm25db.cluster.phrases import before_completion, in_a_row
from bm25db.cluster.schema import all_of, any_of
from bm25db.cluster.server import Json
from bm25db.cluster.tokens import LENGTH_BITS, SHORT_LINE, as_typed, field_number
from bm25db.cluster.words import (
    MAX_BOOST,
    MOST_COUNTED,
    NO_MATCH,
    Scope,
    Tokens,
    Translated,
    best_of,
    constant,
    in_fields,
)
from bm25db.query import tree
from bm25db.search.bonuses import LINE, LONE_WORD, PHRASE
from bm25db.search.titles import FACTORS

_MORE_WORDS = 4
_SHARE_OF_TITLE = f"""
for (long packed : doc['lengths']) {{
    if (packed >> {LENGTH_BITS} == (long) params.field) {{
        double length = params.length;
        return length / Math.max(length, packed & {(1 << LENGTH_BITS) - 1});
    }}
}}
return 0;
"""


def typed_form(scope: Scope, spelling: str) -> Tokens:
    return Tokens(scope.loose(spelling) if spelling.startswith("#") else (as_typed(spelling),))


def as_they_were_typed(scope: Scope, node: tree.Typed) -> Translated:
    clauses = []
    for spelling in node.spellings:
        tiers = typed_form(scope, spelling), Tokens(scope.written(spelling))
        typed, any_form = scope.snapshot.counts(map(scope.counting, tiers))
        if typed != any_form or spelling.startswith("#"):
            clauses.append(scope.scored([(tiers[0], typed)]) if typed else NO_MATCH)
    if not clauses or NO_MATCH in clauses:
        return NO_MATCH
    return Translated({"bool": {"must": [one.query for one in clauses]}}, min(one.cost for one in clauses))


def gains(scope: Scope, node: tree.Bonuses, inner: Translated) -> list[Json]:
    wording, last = node.wording, node.wording.words[-1]
    words = [_closest(scope, word, len(wording.words) == 1) for word in wording.words]
    is_broad = any(tier.is_broad(n) for tier, n in words[-1])
    if is_broad and 1 not in node.shares[:-1]:
        return []
    boost = min(node.boost, MAX_BOOST)
    idfs = [boost * scope.idf(sum(n for tier, n in tiers if tier.edits == tiers[0][0].edits)) for tiers in words]
    total = sum(idf * share for idf, share in zip(idfs, node.shares, strict=True))
    # The last character of an unspaced text has no pair of its own.
    length = wording.offsets[-1] + (2 if is_unspaced(last.spelling) and len(last.spelling) > 1 else 1)
    tiers = [[tier for tier, _ in own] for own in words]
    main = {word: at for at, word in enumerate(wording.words) if node.shares[at] == 1}
    factor = FACTORS.get(len(main), 0.0)
    counted = [
        (tiers[at], factor * idfs[at])
        for at in main.values()
        if factor and words[at] and not any(tier.is_broad(n) for tier, n in words[at])
    ]
    titles = [_title(field, tiers, counted, (factor + 1) * total, length) for field in node.titles]
    if not all(words):
        return titles
    found = titles + _phrase_and_line(scope, wording, tiers, total, length, is_broad)
    if len(words) > 1 and node.stop_words_lead:
        having_all = all_of(*(any_of(*map(scope.finding, own)) for own in tiers))
        best = sum(scope.snapshot.extreme_score(query, "desc") for query in (inner.query, any_of(*titles)))
        found.append(constant(having_all, best))
    return found


def _closest(scope: Scope, word: tree.Word, is_alone: bool) -> list[tuple[Tokens, int]]:
    """Slips count only for an unknown word, and so do completions if it is the whole query."""
    readings = [*([tree.Word(word.spelling)] if is_alone else []), replace(word, edits=0), word]
    return next(filter(None, map(scope.tiers, dict.fromkeys(readings))), [])


def _title(
    field: str, words: list[list[Tokens]], counted: list[tuple[list[Tokens], float]], total: float, length: int
) -> Json:
    """As search/titles.py: the share of `total` for every word, or else of the amounts of the `counted` ones."""

    def having(tiers: list[Tokens]) -> Json:
        return any_of(*(in_fields(tier, [field]) for tier in tiers))

    def share(length: int) -> Json:
        return {"script": {"source": _SHARE_OF_TITLE, "params": {"field": field_number(field), "length": length}}}

    having_all = all_of(*map(having, words))
    whole = {"script_score": {"query": having_all, "boost": total, **share(length)}}
    if not counted:
        return whole
    amounts = [constant(having(tiers), amount) for tiers, amount in counted]
    some = {
        "query": {"bool": {"should": amounts, "must_not": having_all}},
        "functions": [{"filter": having(tiers), "script_score": share(1)} for tiers, _ in counted],
        "score_mode": "sum",
        "max_boost": 1,
    }
    return any_of(whole, {"function_score": some})


def _phrase_and_line(
    scope: Scope, wording: tree.Phrase, words: list[list[Tokens]], total: float, length: int, is_broad: bool
) -> list[Json]:
    stacks = [[token for tier in tiers for token in tier.tokens][:MOST_COUNTED] for tiers in words]
    placed, last = list(zip(stacks, wording.offsets, strict=True)), wording.words[-1]
    if completions := [tier for tier in words[-1] if tier.pattern]:
        whole, placed = [in_a_row(scope, placed)] if stacks[-1] else [], placed[:-1]
        if not placed:
            return []
        if is_broad or completions[0].edits:  # It stands for any word, in a document that has a completion.
            phrase = all_of(in_a_row(scope, placed), scope.finding(completions[0]))
        else:
            phrase = any_of(before_completion(scope, placed, last.spelling, wording.offsets[-1]), *whole)
    else:
        phrase = in_a_row(scope, placed)
    if len(words) == 1:
        return [constant(in_a_row(scope, placed, line=length), LONE_WORD * total)]
    lines = [
        constant(in_a_row(scope, placed, line=size), LINE * total * (length / size) ** 2)
        for size in range(length, min(length + _MORE_WORDS, SHORT_LINE) + 1)
    ]
    return [{"bool": {"must": constant(phrase, PHRASE * total), "should": best_of(lines)}}]
