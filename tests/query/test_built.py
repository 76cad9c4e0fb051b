import json
import operator
from datetime import date, time
from functools import reduce

import numpy as np
import pytest

from bm25db import Index, OptionError, Q, QueryError
from tests.helpers import found, scores

NOTES = [
    {"id": "a", "title": "Spring tides", "text": "The sea rises with the moon", "year": 2019, "at": time(9)},
    {"id": "b", "title": "Moon", "text": "Tides follow it. Wi-Fi does not", "year": 2024},
    {"id": "c", "title": "Garden", "text": "Sow beans in spring", "year": 2021, "sent": date(2024, 3, 5)},
]
QUERIES = [
    (Q("moon -tides"), "ab"),
    (Q('title:moon "'), "ab"),
    (Q("spring moon", match="all"), "a"),
    (Q("moon", field="title", boost=3), "b"),
    (Q.phrase("spring tides"), "a"),
    (Q.phrase("spring tide"), ""),
    (Q.phrase("spring tide", inflected=True), "a"),
    (Q.phrase("beans sow", slop=1), "c"),
    (Q.prefix("gar"), "c"),
    (Q.fuzzy("gadren"), "c"),
    (Q.fuzzy("gardxx", edits=1), ""),
    (Q.where({"sent": date(2024, 3, 5)}) | Q.where({"at": time(9)}), "ac"),
    (Q.where({"year": np.array([2019, 2024])}), "ab"),
    (Q.where({"year": {2021: 0}.keys(), "field": None, "match": None}), "c"),
    (Q.all(), "abc"),
    (~Q.all(), ""),
    (Q("moon") & Q("spring"), "a"),
    (Q("moon") & ~Q.where({"year": 2019}), "b"),
    (~Q("moon") | Q("sea"), "ac"),
    (~Q("sea") & ~Q("beans"), "b"),
    (~(Q("moon") & ~Q("sea")), "ac"),
    (~~Q("sea"), "a"),
    (Q("") | Q.phrase("?") | Q("sea"), "a"),
    (Q("") & Q("sea"), ""),
    (~Q(""), "abc"),
]


@pytest.fixture(scope="module")
def notes():
    with Index(":memory:") as index:
        index.add_many(NOTES)
        index.log.enable()
        yield index


@pytest.mark.parametrize(("query", "expected"), QUERIES, ids=repr)
def test_what_it_finds_explains_and_logs(notes, query, expected):
    notes.log.erase()
    hits = scores(notes.search(query, snippets=True))
    assert (set(hits), set(notes.ids(query)), notes.count(query)) == (set(expected), set(expected), len(expected))
    (entry,) = json.loads(json.dumps(list(notes.log)))
    assert scores(notes.search(entry["query"], **entry["options"])) == hits
    assert [one["query"] for one in notes.log] == [entry["query"]] * 2
    for asked in (query, entry["query"]):
        assert {id: notes.explain(asked, id).value for id in hits} == pytest.approx(hits)


@pytest.mark.parametrize("options", [{}, {"match": "all"}, {"prefix": True}, {"fuzzy": True}, {"proximity": 1}])
@pytest.mark.parametrize("text", ["spring tides", "the moon", "wifi OR -sea", "sow bea"])
def test_plain_words_score_as_their_text(notes, text, options):
    expected = scores(notes.search(text, syntax=False, **options))
    assert scores(notes.search(Q(text), **options)) == expected
    assert scores(notes.search(Q(text) & Q.all(), **options)) == pytest.approx(expected)


def test_boosts_and_marks(notes):
    assert notes.search(Q("sea", boost=2))[0].score == pytest.approx(2 * notes.search("sea")[0].score)
    assert notes.highlight(Q.prefix("ti") & ~Q("low"), "Low tide").html == "Low <mark>tide</mark>"


def test_it_obeys_the_options(notes):
    assert found(notes, Q("moon"), fields=["title"]) == {"b"}
    assert found(notes, ~Q("gar") & ~Q("mooon"), prefix=True, fuzzy=True) == {"a", "b", "c"}
    with pytest.raises(QueryError, match="'text' is not a searched field"):
        notes.search(Q("moon", field="text"), fields=["title"])


def test_an_empty_index_has_any_field(index):
    assert index.ids(Q("moon", field="title")) == []


def test_a_rule_holds_for_plain_words_and_passes_no_filter(index):
    index.add_many(NOTES)
    index.set_rule("sea", pin=["c"])
    assert (index.ids(Q("Sea")), index.ids(Q("sea") & Q.where({"year": 2019}))) == (["c", "a"], ["a"])


def test_filters_hold_in_a_search_by_meaning(index):
    index.add_many(NOTES)
    index.embed(lambda texts: [[1.0, 0.0] for _ in texts])
    recent = Q.where({"year": {"gt": 2020}})
    assert found(index, Q("zebra") & recent, mode="semantic") == found(index, recent, vector=[1, 0]) == {"b", "c"}
    assert found(index, (Q("moon") & recent) | (Q("sea") & recent), mode="semantic") == {"b"}


def test_long_chains_and_deep_nesting(notes):
    assert found(notes, reduce(operator.or_, [Q(f"w{n}") for n in range(1500)], Q("sea"))) == {"a"}
    deep = Q.where(reduce(lambda where, _: {"and": [where]}, range(50), {"year": 2019}))
    for _ in range(25):
        deep = (deep | Q("beans")) & Q("spring")
    assert found(notes, deep) == found(notes, list(notes.log)[-1]["query"]) == {"a", "c"}
    with pytest.raises(QueryError, match="more than 50 deep"):
        _ = ~deep
    with pytest.raises(QueryError, match="the limit is 100,000"):
        reduce(lambda query, _: query | query, range(40), Q("sea"))


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: Q(None), "text, not NoneType"),
        (lambda: Q("a", field=3), "named by text"),
        (lambda: Q("a", match="most"), "match is one of"),
        (lambda: Q("a", boost=-1), "boost is"),
        (lambda: Q.phrase("a", slop=-1), "slop is"),
        (lambda: Q.fuzzy("a", edits=3), "edits is"),
        (lambda: Q.where({"year": {"over": 1}}), "unknown operator"),
        (lambda: Q("a") | "b", "another Q"),
    ],
)
def test_bad_arguments(build, cause):
    with pytest.raises(OptionError, match=cause):
        build()


@pytest.mark.parametrize("logged", [None, ["or"], ["words", "a", {"size": 1}], ["not", "a"]])
def test_a_bad_logged_query(notes, logged):
    with pytest.raises(QueryError, match="logged Q"):
        notes.search({"Q": logged})
