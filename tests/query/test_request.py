import math
from datetime import date, datetime
from decimal import Decimal
from uuid import UUID

import pytest

from bm25db import Index, QueryError
from tests.helpers import bm25f, ids, scores

DOCUMENTS = [
    {"id": "a", "title": "cat", "text": "dog dog elk", "votes": 99, "kinds": [1, 2], "day": date(2024, 3, 1)},
    {"id": "b", "title": "dog cat", "text": "cat", "votes": 9, "kinds": 2},
    {"id": "c", "text": "elk ant bat dog"},
]
TITLE, TEXT = (
    bm25f([{"id": one["id"], field: one[field]} for one in DOCUMENTS if field in one], "cat dog", {field: 1})
    for field in ("title", "text")
)
MATCH = {"match": {"text": "cat dog"}}
BOTH = {"query": "cat dog", "fields": ["title^3", "text"]}
VOTES = {"field": "votes", "modifier": "log1p", "factor": 2, "missing": 1}


def each(score):
    return {
        id: score(3 * TITLE.get(id, 0), TEXT[id], math.log10(1 + 2 * votes))
        for id, votes in zip("abc", (99, 9, 1), strict=True)
    }


@pytest.fixture
def animals(index):
    index.add_many(DOCUMENTS)
    return index


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        (MATCH, TEXT),
        ({"match": {"title": {"query": "cat dog", "operator": "and", "boost": 2}}}, {"b": 2 * TITLE["b"]}),
        ({"multi_match": BOTH}, each(lambda title, text, _: max(title, text))),
        ({"multi_match": BOTH | {"type": "most_fields"}}, each(lambda title, text, _: title + text)),
        (
            {"multi_match": BOTH | {"tie_breaker": 0.5}},
            each(lambda title, text, _: (title + text + max(title, text)) / 2),
        ),
        ({"multi_match": BOTH | {"fields": ["title^2", "title^3", "t?x*"]}}, {id: 3 * TITLE[id] for id in TITLE}),
        ({"bool": {"minimum_should_match": 1}}, dict.fromkeys("abc", 1)),
        ({"terms": {"kinds": [1, 7]}}, {"a": 1}),
        ({"range": {"votes": {"gte": 9, "lt": 99}}}, {"b": 1}),
        ({"range": {"votes": {"gte": "10"}}}, {"a": 1}),
        ({"term": {"votes": "9"}}, {"b": 1}),
        ({"range": {"day": {"gte": 1709251200000}}}, {"a": 1}),
        (
            {"bool": {"must": MATCH, "filter": {"term": {"kinds": 2}}, "must_not": {"term": {"_id": "a"}}}},
            {"b": TEXT["b"]},
        ),
        ({"bool": {"filter": {"term": {"kinds": 2}}, "should": {"range": {"votes": {"gt": 50}}}}}, {"a": 1, "b": 0}),
        ({"bool": {"must_not": {"term": {"kinds": 2}}}}, {"c": 0}),
        ({"function_score": {"query": MATCH, "field_value_factor": VOTES}}, each(lambda _, text, votes: text * votes)),
        (
            {"function_score": {"query": MATCH, "field_value_factor": VOTES, "boost_mode": "sum"}},
            each(lambda _, text, votes: text + votes),
        ),
    ],
)
def test_scores(animals, query, expected):
    assert scores(animals.request({"query": query})) == pytest.approx(expected)
    assert {id: animals.explain({"query": query}, id).value for id in expected} == pytest.approx(expected)


def scored(field="votes", **settings):
    return {"function_score": {"field_value_factor": {"field": field}, **settings}}


POPULAR = {"range": {"votes": {"gt": 0}}}


@pytest.mark.parametrize(
    ("mode", "expected"), [("multiply", 108), ("sum", 21), ("replace", 9), ("avg", 10.5), ("max", 12), ("min", 9)]
)
def test_boosts_multiply_the_query_before_the_function_meets_it(animals, mode, expected):
    query = {"bool": {"must": scored(query={"term": {"_id": "b"}}, boost_mode=mode, boost=3), "boost": 4}}
    assert scores(animals.request({"query": query})) == {"b": expected}


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({"bool": {"must": scored(), "filter": POPULAR}}, {"a": 99, "b": 9}),
        (
            {"bool": {"must": scored(query=MATCH, boost_mode="replace"), "must_not": {"term": {"_id": "c"}}}},
            {"a": 99, "b": 9},
        ),
        (
            {"bool": {"should": [{"bool": {"must": scored(), "filter": POPULAR}}, {"match_all": {}}]}},
            {"a": 100, "b": 10, "c": 1},
        ),
        ({"bool": {"filter": scored()}}, {"a": 0, "b": 0, "c": 0}),
        ({"bool": {"must_not": scored()}}, {}),
    ],
)
def test_a_function_needs_a_value_only_where_its_score_counts(animals, query, expected):
    assert scores(animals.request({"query": query})) == expected
    assert {id: animals.explain({"query": query}, id).value for id in expected} == expected


def test_a_function_is_not_applied_to_what_the_options_exclude(animals):
    query = {"bool": {"should": [scored(), {"match_all": {}}]}}
    assert scores(animals.request({"query": query}, where={"kinds": 2}, hide=["a"])) == {"b": 10}


@pytest.fixture
def typed(index):
    index.add_many(
        [
            {"id": "a", "tag": "red", "code": "9", "at": "2024-03-01T10:30:45.123456", "open": True, "title": "cat"},
            {"id": "b", "tag": "Red", "code": "10", "at": "2024-03-01T23:30:00-05:00", "open": True, "mixed": 7},
            {"id": "c", "tag": "\u00e9", "at": date(2024, 1, 1), "open": False, "mixed": "7", "title": "dog cat"},
            {"id": "d", "tag": "e\u0301", "at": datetime(2024, 3, 1, 23), "price": Decimal("0.1"), "key": UUID(int=1)},
        ]
    )
    return index


@pytest.mark.parametrize(
    ("kind", "condition", "expected"),
    [
        ("range", {"tag": {"gte": "a", "lt": "z"}}, "ad"),
        ("range", {"tag": {"lte": "Red"}}, "b"),
        ("range", {"code": {"lt": 9}}, "b"),
        ("term", {"tag": "\u00e9"}, "c"),
        ("term", {"mixed": 7}, "bc"),
        ("term", {"title.keyword": "cat"}, "a"),
        ("term", {"price": "1e-1"}, "d"),
        ("term", {"key": UUID(int=1)}, "d"),
        ("term", {"at": "2024"}, "c"),
        ("term", {"at": 2024}, "c"),
        ("term", {"at": "2024-03"}, "ad"),
        ("term", {"at": date(2024, 3, 2)}, "b"),
        ("term", {"at": "2024-03-01T10"}, "a"),
        ("term", {"at": "2024-03-01T12:30+02:00"}, "a"),
        ("term", {"at": "1709289045123"}, "a"),
        ("range", {"at": {"gt": "2024-03"}}, "b"),
        ("range", {"at": {"lte": "2024-03-01T10:30:45"}}, "ac"),
        ("range", {"at": {"gt": 1709289045123}}, "bd"),
        ("range", {"at": {"gt": "2030", "gte": "2024-03-02"}}, "b"),
    ],
)
def test_values_are_read_as_the_server_reads_them(typed, kind, condition, expected):
    found = typed.request({"query": {kind: condition}}, timezone="+09:00")
    assert scores(found) == dict.fromkeys(expected, 1)


def test_one_boolean_scores_as_a_word_does(typed):
    assert scores(typed.request({"query": {"term": {"open": "false"}}})) == pytest.approx(
        {"c": math.log(1 + 2.5 / 1.5)}
    )
    assert scores(typed.request({"query": {"terms": {"open": [True, False]}}})) == dict.fromkeys("abc", 1)


@pytest.mark.parametrize(
    ("query", "named"),
    [
        ({"term": {"title": "cat"}}, "text field 'title'.*'title.keyword'"),
        ({"range": {"mixed": {"gt": 1}}}, "mixed types"),
        ({"term": {"price": "cheap"}}, "holds numbers"),
        ({"term": {"open": 1}}, "holds booleans"),
        ({"term": {"at": "2024-02-30"}}, "holds dates"),
        ({"match": {"at": "2024-03-01"}}, "holds dates"),
        ({"term": {"at": -1}}, "before 1970"),
        (scored("at"), "only on numbers"),
        ({"bool": {"should": [scored(boost_mode="sum"), scored(boost_mode="sum", boost=2)]}}, "twice"),
    ],
)
def test_what_the_server_would_answer_otherwise_is_refused(typed, query, named):
    with pytest.raises(QueryError, match=named):
        typed.request({"query": query})


def test_a_long_list_of_numbers_is_compared_as_numbers(index):
    index.add_many(
        [{"id": "a", "groups": list(range(1000))}, {"id": "b", "groups": [2000]}, {"id": "c", "groups": "x"}]
    )
    index.delete("c")
    assert ids(index.request({"query": {"term": {"groups": 5}}})) == ["a"]
    assert ids(index.request({"query": {"range": {"groups": {"gt": 999, "lt": 1e300}}}})) == ["b"]


def test_named_fields_are_the_text_fields(path):
    with Index(path, fields=["body"]) as index:
        index.add({"id": "a", "body": "cat", "title": "cat"})
        assert ids(index.request({"query": {"term": {"title": "cat"}}})) == ["a"]
        with pytest.raises(QueryError, match="text field 'body'"):
            index.request({"query": {"terms": {"body": ["cat"]}}})


def test_size_and_from(animals):
    assert ids(animals.request({"query": MATCH, "size": 1, "from": 1})) == sorted(TEXT, key=TEXT.get, reverse=True)[1:2]


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ({"aggs": {}}, "'aggs'"),
        ({"query": {"wildcard": {"text": "c*"}}}, "'wildcard'"),
        ({"query": {"match": {"text": {"query": "cat", "fuzziness": 1}}}}, "'fuzziness'"),
        ({"query": {"match": {"txet": "cat"}}}, "'txet'"),
        ({"query": {"multi_match": BOTH | {"type": "cross_fields"}}}, "'cross_fields'"),
        ({"query": {"range": {"day": {"gte": "now-1d"}}}}, "date math"),
        ({"query": {"function_score": {"field_value_factor": {"field": "votes"}}}}, "missing"),
        ({"size": -1}, "-1"),
    ],
)
def test_anything_else_is_refused_by_name(animals, body, named):
    with pytest.raises(QueryError, match=named):
        animals.request(body)
