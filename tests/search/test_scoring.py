import math
from datetime import date

import pytest

from bm25db import Index, OptionError
from tests.helpers import bm25f, found, ids, scores

DOCUMENTS = [
    {"id": "a", "title": "cat", "text": "dog dog elk", "votes": 99, "day": date(2024, 1, 31)},
    {"id": "b", "title": "dog cat", "text": "cat", "votes": 9, "day": "2024-01-21"},
    {"id": "c", "text": "elk ant bat dog"},
    {"id": "d", "title": "ant", "text": "bat bat", "votes": 0},
]
TEXTS = [{key: one[key] for key in ("id", "title", "text") if key in one} for one in DOCUMENTS]


@pytest.fixture
def animals(path):
    with Index(path, fields={"title": 2, "text": 1}) as index:
        index.configure(bonuses=False)
        index.add_many(DOCUMENTS)
        yield index


def per_field(query, field):
    return bm25f([{"id": one["id"], field: one[field]} for one in TEXTS if field in one], query, {field: 1})


def test_the_worked_example(texts):
    mentions = [2, 10, 1, 1, 1] + [0] * 95
    index = texts(**{f"d{at}": "tide " * count + "sand " * (10 - count) for at, count in enumerate(mentions)})
    hits = scores(index.search("tide"))
    assert (round(hits["d0"], 2), round(hits["d1"], 2)) == (4.00, 5.72)
    assert round(index.explain("tide", "d0").details[0].value, 2) == 2.91


def test_a_word_repeated_70_000_times(index):
    documents = [
        {"id": "a", "text": "cat " * 70_000 + "dog elk"},
        {"id": "b", "text": "cat dog"},
        {"id": "c", "text": "elk"},
    ]
    index.add_many(documents)
    assert scores(index.search("cat", k1=1e5)) == pytest.approx(bm25f(documents, "cat", {"text": 1}, k1=1e5), rel=1e-12)
    assert scores(index.search("cat", scorer="tfidf"))["a"] == pytest.approx(70_000 * math.log(3 / 2))
    assert found(index, '"cat dog elk"') == {"a"}


@pytest.mark.parametrize(("k1", "b"), [(0, 0.75), (1.2, 0), (2, 1), (1e9, 0.3)])
@pytest.mark.parametrize("fields", [{"title": 2, "text": 1}, {"title": 0.5, "text": 3}, {"title": 1}])
def test_parameters_apply_to_one_query(animals, k1, b, fields):
    hits = animals.search("cat dog dog", k1=k1, b=b, fields=fields)
    assert scores(hits) == pytest.approx(bm25f(TEXTS, "cat dog dog", fields, k1, b))


def test_tfidf(animals):
    cat, dog = math.log(4 / 2), math.log(4 / 3)
    expected = {"a": 2 * cat + 2 * dog, "b": 3 * cat + 2 * dog, "c": dog}
    assert scores(animals.search("cat dog", scorer="tfidf")) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("options", "share"),
    [
        ({"combine": "best_fields"}, 0),
        ({"combine": "best_fields", "tie_breaker": 0.3}, 0.3),
        ({"combine": "most_fields"}, 1),
    ],
)
def test_fields_scored_apart(animals, options, share):
    title, text = per_field("cat dog", "title"), per_field("cat dog", "text")
    pairs = {id: sorted([2 * title.get(id, 0), text.get(id, 0)]) for id in "abc"}
    expected = {id: best + share * other for id, (other, best) in pairs.items()}
    assert scores(animals.search("cat dog", **options)) == pytest.approx(expected)


def test_stop_words_add_a_quarter_and_match_only_alone(texts):
    index = texts(a="the kayak", b="the canoe", c="red kayak")
    index.configure(bonuses=False)
    the, kayak = scores(index.search("the")), scores(index.search("kayak"))
    assert the.keys() == {"a", "b"}
    assert scores(index.search("the kayak")) == pytest.approx({"a": kayak["a"] + the["a"] / 4, "c": kayak["c"]})
    assert scores(index.search('"the kayak"')) == pytest.approx({"a": kayak["a"] + the["a"]})


def test_an_intact_hyphenated_word_adds_a_quarter(texts):
    index = texts(a="well known", b="known well", c="known")
    index.configure(bonuses=False)
    plain = scores(index.search("well known"))
    assert scores(index.search("well-known")) == pytest.approx(plain | {"a": plain["a"] * 1.25})


def test_proximity_lifts_words_that_stand_together(texts):
    index = texts(far="cat x x x x x dog", near="x x dog x cat x x")
    plain = scores(index.search("cat dog"))
    assert scores(index.search("cat dog", proximity=1)) == pytest.approx(plain | {"near": plain["near"] * 1.5})


@pytest.mark.parametrize(
    ("function", "change"),
    [
        ({"field": "votes", "modifier": "log1p"}, lambda a, b, c: (a + 2, b + 1, c)),
        ({"field": "votes", "factor": 2, "missing": 3, "mode": "multiply"}, lambda a, b, c: (a * 198, b * 18, c * 6)),
        ({"field": "votes", "modifier": "saturation", "weight": 2}, lambda a, b, c: (a + 1.98, b + 1.8, c)),
        ({"field": "votes", "modifier": "sqrt", "missing": 4, "mode": "replace"}, lambda a, b, c: (99**0.5, 3, 2)),
        ({"decay": "day", "half_life": 10}, lambda a, b, c: (a + 0.5, b + 0.25, c)),
        (
            {"decay": "day", "half_life": 10, "floor": 0.2, "mode": "multiply"},
            lambda a, b, c: (a * 0.6, b * 0.4, c * 0.2),
        ),
    ],
)
def test_function_scores(animals, function, change):
    plain = bm25f(TEXTS, "dog", {"title": 2, "text": 1})
    expected = dict(zip("abc", change(*map(plain.get, "abc")), strict=True))
    options = {"functions": [function], "now": "2024-02-10"}
    assert scores(animals.search("dog", **options)) == pytest.approx(expected)
    assert {id: animals.explain("dog", id, **options).value for id in expected} == pytest.approx(expected)


def test_a_function_applies_before_top_k(index):
    index.add_many({"id": at, "text": "cat " + "x " * at, "votes": 100 * (at == 299)} for at in range(300))
    assert ids(index.search("cat", limit=1, functions={"field": "votes"})) == ["299"]


def test_nothing_pads_the_hits(index):
    assert index.search("kayak") == index.search("kayak", fields=["title"], facets="tags", sort="year") == []
    index.add({"id": 1, "text": "kayak"})
    assert [index.search(query) for query in ("", "  ", "?!", "canoe")] == [[]] * 4
    assert index.search("kayak", limit=0) == index.search("kayak", offset=1) == []


def test_pages_of_equal_scores_never_repeat_or_skip(index, tiny):
    index.add_many({"id": at, "text": "kayak", "year": at % 2} for at in range(50))
    for options in ({}, {"sort": "year"}):
        pages = [
            id for offset in range(0, 50, 7) for id in ids(index.search("kayak", limit=7, offset=offset, **options))
        ]
        assert pages == ids(index.search("kayak", limit=50, **options))
        assert len(set(pages)) == 50


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"k1": -1}, "k1 is a finite number from 0"),
        ({"k1": math.inf}, "k1"),
        ({"k1": 10**400}, "k1"),
        ({"b": math.nan}, "b is a finite number from 0 to 1"),
        ({"b": 1.1}, "b is"),
        ({"limit": -1}, "limit"),
        ({"limit": 2.5}, "limit"),
        ({"offset": "3"}, "offset"),
        ({"fields": ["titel"]}, "'titel' is not a searched field; those are title, text"),
        ({"scorer": "bm26"}, "'bm25', 'tfidf'"),
        ({"limt": 3}, "use limit"),
        ({"functions": {"field": "votes", "modifier": "cube"}}, "cube"),
        ({"functions": {"decay": "day", "half_life": 0}}, "half_life"),
        ({"diversify": {"votes": 0}}, "most hits"),
        ({"query": None}, "a query is text"),
    ],
)
def test_a_bad_option_is_named(animals, options, cause):
    with pytest.raises(OptionError, match=cause):
        animals.search(**{"query": "cat"} | options)


def test_stored_defaults_apply_until_overridden_or_removed(animals, path):
    before = scores(animals.search("dog"))
    animals.configure(k1=2, fields={"title": 5, "text": 1})
    with Index(path) as reopened:
        assert scores(reopened.search("dog", b=0)) == pytest.approx(bm25f(TEXTS, "dog", {"title": 5, "text": 1}, 2, 0))
    animals.configure(k1=None, fields=None)
    assert scores(animals.search("dog")) == before
