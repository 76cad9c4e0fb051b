"""Random queries against naive matchers, on an index with several segments and deleted documents."""

import operator
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bm25db import Index
from bm25db.search import sums, terms
from bm25db.store.postings import segments
from tests.helpers import found, scores

WORDS = ["ant", "bat", "cat", "cow", "dog", "elk", "fox"]
ODD = ["hens", "hen", "Hén", "#hen", "wi-fi", "wifi", "wi fi", "henwifi", "2,750", "2750", "x2750"]


@pytest.fixture(scope="module")
def zoo():
    chance = random.Random(1)

    def text(most):
        return " ".join(
            chance.choices(
                [*WORDS, "the", "catalog", "\n"], [1, 2, 4, 6, 10, 20, 30, 30, 2, 9], k=chance.randrange(most)
            )
        )

    def document(id):
        values = {"title": text(4), "text": text(chance.choice([8, 8, 8, 600])), "tags": [text(3), text(3)]}
        values |= {"year": chance.randrange(5), "sizes": chance.sample(range(5), chance.randrange(3))}
        others = {"day": ["2024-03-09", "soon", 7][id % 3], "meta": {"kind": f"k{id % 7}"}, "read": id % 2 == 0}
        return {"id": str(id)} | {key: value for key, value in values.items() if chance.random() < 0.8} | others

    with pytest.MonkeyPatch.context() as patch, Index(":memory:") as index:
        patch.setattr(segments, "MAX_DOCUMENTS", 64)
        patch.setattr(terms, "LOOKUP_COST", 10)
        patch.setattr(sums, "FEW", 30)
        index.add_many(map(document, range(200)))
        index.add_many(map(document, chance.sample(range(200), 25)))
        index.add_many(
            {"id": f"odd{at}", "title": chance.choice(ODD), "text": " ".join(chance.sample(ODD, 3))} for at in range(20)
        )
        index.set_synonyms({"hen": ["ant", "fox bat"]})
        operators = {"is:old": {"year": 0}, "after": {"day": {"gt": "$"}}, "in": {"tags": {"under": "$"}}}
        index.configure(operators=operators | {"to": "meta.kind"})
        yield index


def runs(document, fields=("title", "text", "tags")):
    values = [document.get(field, []) for field in fields]
    return [text.split() for value in values for text in (value if isinstance(value, list) else [value])]


def has_phrase(words, fields=("title", "text", "tags")):
    return lambda one: any(run[at : at + len(words)] == words for run in runs(one, fields) for at in range(len(run)))


def has_near(words, slop):
    def fits(window):
        return all(window.count(word) >= words.count(word) for word in words)

    return lambda one: any(fits(run[at : at + len(words) + slop]) for run in runs(one) for at in range(len(run)))


word = st.sampled_from(WORDS[1:])
several = st.lists(st.sampled_from([*WORDS, "the"]), min_size=2, max_size=4)
leaves = st.one_of(
    word.map(lambda word: (word, has_phrase([word]))),
    word.map(lambda word: (f"title:{word}", has_phrase([word], ["title"]))),
    st.integers(0, 4).map(lambda year: (f"year:{year}", lambda one: one.get("year") == year)),
    st.integers(0, 4).map(lambda size: (f"sizes:>{size}", lambda one: max(one.get("sizes") or [0]) > size)),
    several.map(lambda words: (f'"{" ".join(words)}"', has_phrase(words))),
    several.map(lambda words: (f'tags:"{" ".join(words)}"', has_phrase(words, ["tags"]))),
    st.builds(lambda words, slop: (f'"{" ".join(words)}"~{slop}', has_near(words, slop)), several, st.integers(1, 5)),
    st.just(("c*", lambda one: any(word[0] == "c" for run in runs(one) for word in run))),
)
OPERATORS = {
    "( {} AND {} )": operator.and_,
    "( {} OR {} )": operator.or_,
    "( {} {} )^2": operator.or_,
    "( {} NOT {} )": operator.gt,
    "( {} -{} )": operator.gt,
    "( +{} {} )": lambda one, _: one,
}


def joined(form, one, other):
    """A query is its text, its test, and whether it is required, as one made of `key:value` is."""
    join = OPERATORS[form]
    if form in ("( {} {} )^2", "( +{} {} )") and (one[2] or other[2]):
        join = operator.and_
    required = (one[2] and other[2]) or (join is operator.gt and one[2])
    return form.format(one[0], other[0]), lambda document: join(one[1](document), other[1](document)), required


queries = st.recursive(
    leaves.map(lambda leaf: (*leaf, ":" in leaf[0])),
    lambda inner: st.builds(joined, st.sampled_from(list(OPERATORS)), inner, inner),
    max_leaves=5,
)

COMPARISONS = {"eq": operator.eq, "gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}


def values(document, key):
    value = document.get(key, [])
    return value if isinstance(value, list) else [value]


def compared(key, bounds):
    def passes(value):
        return all(COMPARISONS[name](value, bound) for name, bound in bounds.items())

    return {key: bounds}, lambda one: any(map(passes, values(one, key)))


key, number = st.sampled_from(["year", "sizes", "absent"]), st.integers(-1, 5)
filters = st.recursive(
    st.one_of(
        st.builds(compared, key, st.dictionaries(st.sampled_from(["gt", "gte", "lt", "lte"]), number, min_size=1)),
        st.builds(compared, key, st.fixed_dictionaries({"eq": number})),
        st.builds(
            lambda key, some: ({key: {"in": some}}, lambda one: bool({*some} & {*values(one, key)})),
            key,
            st.lists(number),
        ),
        st.builds(
            lambda key, yes: ({key: {"exists": yes}}, lambda one: bool(values(one, key)) == yes), key, st.booleans()
        ),
    ),
    lambda inner: st.one_of(
        inner.map(lambda part: ({"not": part[0]}, lambda one: not part[1](one))),
        st.builds(
            lambda join, parts: (
                {join: [part for part, _ in parts]},
                lambda one: {"and": all, "or": any}[join](test(one) for _, test in parts),
            ),
            st.sampled_from(["and", "or"]),
            st.lists(inner, max_size=3),
        ),
    ),
    max_leaves=5,
)

PIECES = [
    *WORDS,
    "the",
    "AND",
    "OR",
    "NOT",
    *[
        "title:",
        "year:",
        "Tags:=",
        "sizes:>=",
        "day:",
        "day:2024-0",
        "meta.kind:",
        "meta.",
        "read:",
        "id:",
        "is:",
        "to:",
    ],
    *["after:", "in:", "old", "today", "..", "3", "9999", "0000", "1.5", "10:30", "true", "=", "<"],
    "ca",
    "dgo",
    *"\"“()*~^:+-.@_\\' \n",
    "^2",
    "~1",
    "猫",
    "🔥",
    "\0",
    "\ud800",
]
typed = st.lists(st.one_of(st.sampled_from(PIECES), st.just(" "), st.text(max_size=3)), max_size=14).map("".join)
loose = st.lists(
    st.sampled_from([*WORDS, "the", *ODD, "+elk", "-ant", "ca*", "cow^3", "fox-elk"]), min_size=1, max_size=7
).map(" ".join)
options = st.fixed_dictionaries(
    {},
    optional={
        "prefix": st.booleans(),
        "fuzzy": st.booleans(),
        "match": st.sampled_from(["any", "all"]),
        "k1": st.sampled_from([0, 0.5, 30]),
        "b": st.sampled_from([0, 1]),
        "fields": st.sampled_from([["title"], {"text": 3, "tags": 1}]),
        "scorer": st.sampled_from(["bm25", "tfidf"]),
        "combine": st.sampled_from(["bm25f", "best_fields", "most_fields"]),
        "bonuses": st.booleans(),
        "spellings": st.booleans(),
        "proximity": st.sampled_from([0, 1]),
        "functions": st.just({"field": "year"}),
        "where": filters.map(operator.itemgetter(0)),
    },
)
anything = st.one_of(loose, queries.map(operator.itemgetter(0)), typed)


@given(queries)
def test_boolean_and_phrase_queries_match_what_they_should(zoo, query):
    text, matches, _ = query
    expected = {document["id"] for document in zoo if matches(document)}
    assert found(zoo, text) == expected
    assert zoo.count(text) == len(expected)


@given(filters)
def test_filters_pass_what_they_should(zoo, condition):
    where, passes = condition
    assert found(zoo, where=where) == {document["id"] for document in zoo if passes(document)}


@given(typed, options)
def test_typed_text_never_raises(zoo, text, options):
    for hit in zoo.search(text, snippets=True, limit=3, **options):
        assert all(0 <= start < end <= len(hit.snippet.text) for start, end in hit.snippet.spans)
    assert isinstance(zoo.suggest(text), list)
    assert zoo.correct(text) != text


@given(anything, options, st.integers(1, 12))
def test_a_page_is_the_start_of_the_exhaustive_ranking(zoo, text, options, limit):
    zoo.add({"id": "fresh", "turn": random.random()})  # A commit makes the index forget what it has scored.
    page = zoo.search(text, limit=limit, **options)
    everything = zoo.search(text, limit=None, **options)
    assert zoo.count(text, **options) == len(everything)
    zoo.delete("fresh")
    assert page == everything[:limit]
    assert [hit.score for hit in everything] == sorted(scores(everything).values(), reverse=True)


@settings(max_examples=20)
@given(st.lists(st.tuples(anything, options), min_size=8, max_size=8))
def test_threads_get_the_pages_that_one_would(zoo, tmp_path_factory, searches):
    zoo.backup(path := tmp_path_factory.mktemp("threads") / "zoo.db")
    with Index(path) as index, ThreadPoolExecutor(4) as pool:
        pages = list(pool.map(lambda search: index.search(search[0], limit=5, **search[1]), searches * 2))
        assert pages == [index.search(text, limit=None, **options)[:5] for text, options in searches] * 2


@given(anything, options)
def test_an_explanation_has_the_score(zoo, text, options):
    for hit in zoo.search(text, limit=2, **options):
        explanation = zoo.explain(text, hit.id, **options)
        assert explanation.value == hit.score
        assert_adds_up(explanation)


def assert_adds_up(explanation):
    if "sum of" in explanation.description or "the sum over" in explanation.description:
        assert explanation.value == pytest.approx(sum(detail.value for detail in explanation.details))
    for detail in explanation.details:
        assert_adds_up(detail)
