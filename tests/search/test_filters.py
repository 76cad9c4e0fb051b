from datetime import UTC, date, datetime, timedelta, timezone

import pytest

from bm25db import QueryError
from tests.helpers import found, ids

DOCUMENTS = [
    {"id": "a", "text": "kayak", "tags": ["sea", "sport", "sea"], "size": 9, "day": date(2024, 3, 1), "path": "docs/a"},
    {"id": "b", "text": "kayak kayak", "tags": "sea", "size": 10.5, "day": "2024-03-31T23:00:00", "path": "docs2/b"},
    {"id": "c", "text": "canoe", "tags": [], "size": "10", "day": datetime(2023, 1, 1, tzinfo=UTC), "done": True},
    {"id": 4, "text": "kayak " * 99, "size": None, "done": 1, "by": {"name": "Ann"}, "path": "docs/x/100%_d"},
]


@pytest.fixture
def boats(index):
    index.add_many(DOCUMENTS)
    return index


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({}, "abc4"),
        ({"tags": "sea"}, "ab"),
        ({"tags": "Sea"}, ""),
        ({"tags": ["sport", "x"]}, "a"),
        ({"tags": {"in": []}}, ""),
        ({"tags": {"ne": "sport"}}, "bc4"),
        ({"tags": {"exists": False}}, "c4"),
        ({"size": None}, "4"),
        ({"size": 9.0}, "a"),
        ({"size": {"gt": 9}}, "b"),
        ({"size": "10"}, "c"),
        ({"done": True}, "c"),
        ({"done": 1}, "4"),
        ({"day": "2024-03-01"}, "a"),
        ({"day": "2024-03"}, "ab"),
        ({"day": {"lte": date(2024, 3, 31), "gt": "2023"}}, "ab"),
        ({"day": datetime(2023, 1, 1, 2, tzinfo=timezone(timedelta(hours=2)))}, "c"),
        ({"path": {"prefix": "docs"}}, "ab4"),
        ({"path": {"under": "docs"}}, "a4"),
        ({"path": {"prefix": "d%"}}, ""),
        ({"by.name": "Ann"}, "4"),
        ({"id": ["4", "a"]}, "a4"),
        ({"text": "kayak " * 99}, "4"),
        ({"x'; DROP TABLE bm25db_terms; --": 1}, ""),
        ({"or": [{"size": 9}, {"not": {"day": {"exists": True}}}], "path": {"exists": True}}, "a4"),
    ],
)
def test_where(boats, where, expected):
    assert found(boats, where=where) == set(expected)
    assert boats.count(where=where) == len(expected)


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ("tags=sea", "a filter is a mapping"),
        ({"size": {"above": 3}}, "unknown operator 'above'"),
        ({"size": {"in": 3}}, "takes a list"),
        ({"size": {"gt": 1, "lt": "z"}}, "different kinds"),
        ({"size": float("nan")}, "nan"),
        ({"or": {"size": 1}}, "list of filters"),
    ],
)
def test_a_bad_filter_is_named(boats, where, cause):
    with pytest.raises(QueryError, match=cause):
        boats.search("kayak", where=where)


def test_a_filter_applies_before_top_k_and_leaves_scores_alone(boats):
    (hit,) = boats.search("kayak", where={"size": 9}, limit=1, bonuses=False)
    assert hit == boats.search("kayak", bonuses=False)[-1]


def test_facets_count_all_matches_once_each(boats):
    results = boats.search("kayak", limit=1, facets=["tags", "absent"])
    assert results.facets == {"tags": {"sea": 2, "sport": 1}, "absent": {}}
    boats.delete("a")
    assert boats.search(where={}, facets="tags").facets == {"tags": {"sea": 1}}


@pytest.mark.parametrize(
    ("query", "sort", "expected"),
    [("", "day", "cab4"), ("", "-day", "bac4"), ("kayak", "-size", "ba4"), ("kayak", ["tags", "-size"], "ba4")],
)
def test_sorting_puts_missing_values_last(boats, query, sort, expected):
    assert ids(boats.search(query, sort=sort)) == list(expected)


def test_sorting_across_segments(index, tiny):
    names = [f"{letter}{number}" for number in range(9) for letter in "bAc"]
    index.add_many({"id": name, "name": name} for name in names)
    assert ids(index.search(sort="-name", limit=5, offset=7)) == sorted(names, key=str.lower, reverse=True)[7:12]
