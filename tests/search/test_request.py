import math
from datetime import date

import pytest

from bm25db import OptionError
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
    with pytest.raises(OptionError, match=named):
        animals.request(body)
