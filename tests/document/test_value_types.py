"""Decimals, UUIDs and the members of an Enum, in documents and filters."""

import enum
import json
from decimal import Decimal
from uuid import UUID

import numpy as np
import pytest

from bm25db import Index, Q, QueryError, RecordFile
from bm25db.document.documents import to_json
from tests.helpers import found, ids

LOW, HIGH = UUID(int=0x10 << 120), UUID(int=0x9A << 120)
EXACT = Decimal("9.99000000000000000001")


class Level(enum.Enum):
    LOW = 2
    HIGH = 10


@pytest.fixture
def index(index):
    index.add({"id": "a", "owner": HIGH, "price": Decimal("9.99"), "level": Level.HIGH})
    index.add({"id": "b", "owner": LOW, "price": EXACT, "level": Level.LOW})
    index.add({"id": "c", "owner": str(LOW), "price": 9.5})
    index.add({"id": LOW, "price": Decimal("10.00"), "odd": {"$uuid": str(LOW)}})
    return index


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({"owner": LOW}, {"b", "c"}),
        ({"owner": HIGH.hex}, {"a"}),
        ({"owner": [str(HIGH), *map(str, range(100))]}, {"a"}),
        ({"owner": {"ne": HIGH, "exists": True}}, {"b", "c"}),
        ({"id": LOW}, {LOW.hex}),
        ({"price": 9.99}, {"a"}),
        ({"price": [Decimal("9.50"), 10]}, {"c", LOW.hex}),
        ({"price": {"gt": Decimal("9.5"), "lt": 10}}, {"a", "b"}),
        ({"price": EXACT}, {"b"}),
        ({"level": {"gt": Level.LOW}}, {"a"}),
    ],
)
def test_filters(index, where, expected):
    for _ in range(2):
        assert found(index, where=where) == set(index.ids("", where=where)) == expected
        index.optimize()


def test_order_facets_and_updates(index):
    assert ids(index.search("", sort="owner"))[:2] == ["b", "a"]
    index.update_many([{"id": LOW, "price": Decimal("1.0")}])
    assert ids(index.search("", sort="price", limit=2)) == [LOW.hex, "c"]
    facets = index.search("", where={"id": ["a", "b"]}, facets={"owner": None, "price": [1, Decimal(10)]}).facets
    assert facets == {"owner": {LOW: 1, HIGH: 1}, "price": {1: 2, 10: 0}}
    assert index.check() == []


def test_values_come_back_exactly_also_from_an_export(index, tmp_path):
    assert repr(index.get("a")) == repr({"id": "a", "owner": HIGH, "price": Decimal("9.99"), "level": 10})
    assert json.loads(to_json(index.get("a"))) == {"id": "a", "owner": str(HIGH), "price": 9.99, "level": 10}
    with (tmp_path / "all.jsonl").open("w") as file:
        index.export(file)
    with Index(":memory:") as copy:
        copy.sync(RecordFile(tmp_path / "all.jsonl"))
        assert repr(list(copy)) == repr(list(index))


def test_a_named_field_searches_them(index):
    index.rebuild(fields=["owner", "price"])
    assert (found(index, HIGH.hex), found(index, '"10.00"'), index.check()) == ({"a"}, {LOW.hex}, [])


@pytest.mark.parametrize("text", ["NaN", "sNaN"])
def test_what_is_not_a_number_is_missing_and_no_operand(index, text):
    index.add({"id": 1, "price": Decimal(text)})
    assert index.get(1) == {"id": 1, "price": None}
    with pytest.raises(QueryError):
        index.search("", where={"price": Decimal(text)})


def test_an_empty_cell_is_a_missing_value(index):
    index.add({"id": 1, "note": float("nan"), "sizes": [np.float32("nan"), 2], "day": np.datetime64("NaT"), "price": 3})
    index.update(1, {"price": float("nan")})
    assert index.get(1) == {"id": 1, "note": None, "sizes": [None, 2], "day": None, "price": None}


def test_the_empty_cells_of_a_data_frame(index):
    pandas = pytest.importorskip("pandas")
    index.add({"id": 1, "day": pandas.NaT, "count": pandas.NA, "note": "bent"})
    index.update(1, {"note": pandas.NA})
    assert index.get(1) == {"id": 1, "day": None, "count": None, "note": None}
    assert index.ids(Q.where({"day": {"lt": pandas.Timestamp("2024-01-01")}})) == []
