"""Filters, facets, orders and completions on keys with many values, or with long ones."""

import random
from collections import Counter

import pytest

from bm25db import Index, QueryError
from bm25db.document.values import order_key
from tests.helpers import found, ids

FILLER = " and so on" * 30


@pytest.fixture(scope="module", params=["", FILLER], ids=["short", "long"])
def invoices(request):
    codes = ["INV-2024-0042", "inv-2024-0043", ["x", "Große Bergstraße"], "The invoice of the year 2024, part 1", None]
    with Index(":memory:", fields=["text"]) as index:
        index.add_many(
            {"id": at, "text": "paid", "code": code and [code, request.param * 2]} for at, code in enumerate(codes)
        )
        index.add({"id": "gone", "text": "paid", "code": "INV-2024-0042" + request.param})
        index.delete("gone")
        yield index


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("code:*024-0042*", "0"),
        ("code:*NV-2*", "01"),
        ("code:*043", "1"),
        ("code:*004", ""),
        ("paid -code:*024-0042*", "1234"),
        ("code:=inv-2024-0042", "0"),
        ("code:=inv-2024-004", ""),
        ("code:=inv*", "01"),
        ('code:="the invoice of the year 2024, part 1"', "3"),
        ('code:="the invoice of the year 2024, part 2"', ""),
        ('code:="the invoice of the year 2024, p"*', "3"),
        ("code:2024", "013"),
        ("code:berg*", "2"),
        ("code:berg", ""),
    ],
)
def test_typed_texts(invoices, query, expected):
    assert found(invoices, query, operators={"code": "code"}) == set(expected)


def test_contains(invoices):
    assert found(invoices, "paid", where={"code": {"contains": "ERGSTRASS"}}) == {"2"}
    assert found(invoices, "paid", where={"code": {"contains": "v-2", "not": {"contains": "42"}}}) == {"1"}
    assert found(invoices, "paid", where={"code": {"contains": ""}}) == set("0123")
    assert found(invoices, "paid", where={"code": {"contains": "%"}}) == set()
    assert found(invoices, "paid has:24-00", operators={"has": {"code": {"contains": "$"}}}) == {"0", "1"}
    with pytest.raises(QueryError, match="'contains' on 'code' takes text"):
        invoices.search("paid", where={"code": {"contains": 42}})


@pytest.fixture(scope="module")
def documents():
    draw = random.Random(1)
    return [
        {
            "id": str(at),
            "text": "common" + " rare" * (at % 40 == 0),
            "name": f"n{draw.randrange(3000)}",
            "number": draw.choice([-1, -2] if at % 200 == 0 else range(3000)),
            "kind": "odd" if at == 700 else draw.choice("ab"),
            "long": draw.choice(["", "Élan ", "the same start of many texts "]) + f"{at * 7 % 1200}{FILLER}",
        }
        for at in range(1200)
    ]


@pytest.fixture(scope="module")
def many(documents):
    with Index(":memory:") as index:
        for start in range(0, 1200, 400):
            index.add_many(documents[start : start + 400])
        yield index


@pytest.mark.parametrize("key", ["id", "name", "number", "long"])
@pytest.mark.parametrize("most", [1, 10, 400])
def test_the_commonest_of_many_values(many, documents, key, most):
    counts = Counter(one[key] for one in documents)
    expected = sorted(counts.items(), key=lambda item: (-item[1], order_key(item[0])))[:most]
    assert list(many.search("common", facets={key: most}).facets[key].items()) == expected


@pytest.mark.parametrize("word", ["rare", "common"])
@pytest.mark.parametrize("keys", [["long"], ["-long"], ["kind", "-long"], ["-kind", "name", "id"]])
def test_sorting_by_long_values_and_by_several_keys(many, documents, word, keys):
    expected = [one for one in documents if word in one["text"]]
    for key in reversed(keys):
        expected.sort(key=lambda one, key=key: order_key(one[key.lstrip("-")]), reverse=key.startswith("-"))
    assert ids(many.search(word, sort=keys)) == [one["id"] for one in expected[:10]]


def test_sorting_under_a_quota_reaches_a_late_value(many, documents):
    first = [[one["id"] for one in documents if one["kind"] == kind][:2] for kind in ("a", "b", "odd")]
    expected = sorted((id for own in first for id in own), key=int)
    assert ids(many.search("common", sort="id", diversify={"kind": 2})) == expected


def test_completions_are_the_commonest_of_many_values(many, documents):
    counts = Counter(one["name"] for one in documents)
    names = sorted(counts, key=lambda name: (-counts[name], order_key(name)))
    assert many.suggest("name:") == [f"name:{name}" for name in names[:10]]
    assert many.suggest("name:N2", 3) == [f"name:{name}" for name in names if name.startswith("n2")][:3]


def test_within_takes_passages_and_no_other_document_with_that_parent():
    with Index(":memory:") as index:
        index.add_many([{"id": id, "text": "Water runs. " * 40} for id in (7, "other")], passages=30)
        index.add({"id": "reply", "parent": "7", "text": "water"})
        passages = set(index.ids("water", where={"parent": "7"})) - {"reply"}
        assert len(passages) > 1
        assert set(index.ids("water", within=[7])) == passages
        assert set(index.ids("water", within=[7, "reply"])) == passages | {"reply"}


@pytest.mark.parametrize("wordless", [[], ["", "..."]])
def test_the_snippet_of_a_long_list_is_from_its_best_item(wordless):
    items = [f"Message {at} is about a kayak" for at in range(300)]
    items[5], items[200] = "Nothing here. " * 300, "Long ago. " * 400 + "A red kayak sank."
    with Index(":memory:") as index:
        index.add_many({"id": at, "title": "Log", "messages": [*wordless, *items[at:]]} for at in range(3))
        for query, marked in ("red kayak", ["red", "kayak"]), ("message 250", ["Message", "250"]):
            snippets = [hit.snippet for hit in index.search(query, snippets=True)]
            assert [[part for part, is_match in one.parts() if is_match] for one in snippets] == [marked] * 3
