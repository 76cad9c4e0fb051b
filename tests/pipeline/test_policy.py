import pytest

from bm25db import Collection
from tests.helpers import ids


@pytest.fixture
def posts(index):
    index.add_many({"id": at, "text": "kayak " + "x " * at, "thread": at // 100} for at in range(300))
    index.add_many([{"id": "ad", "text": "sale", "thread": 0}, {"id": "loose", "text": "kayak " + "x " * 400}])
    return index


def test_diversity_looks_as_deep_as_it_must(posts):
    assert ids(posts.search("kayak", diversify="thread")) == ["0", "100", "200", "loose"]
    assert ids(posts.search("kayak", diversify={"thread": 2}, offset=3, limit=2)) == ["101", "200"]
    assert "not shown" in posts.explain("kayak", 1, diversify="thread").description


def test_pins_lead_and_pages_stay_whole(posts):
    options = {"pin": ["ad", 2, "absent"], "hide": [0]}
    assert [(hit.id, hit.pinned) for hit in posts.search("kayak", limit=3, **options)] == [
        ("ad", True),
        ("2", True),
        ("1", False),
    ]
    assert ids(posts.search("kayak", offset=3, limit=2, **options)) == ["3", "4"]
    assert posts.count("kayak", **options) == 301
    assert "pinned at position 1" in posts.explain("kayak", "ad", **options).description
    assert "hides" in posts.explain("kayak", 0, **options).description


def test_a_filter_beats_a_pin(posts):
    assert ids(posts.search("kayak", pin="ad", where={"thread": 1}, limit=1)) == ["100"]


def test_a_stored_rule_holds_for_its_query_however_typed(posts):
    posts.set_rule("Kayak", pin=["ad"], hide=[0])
    assert ids(posts.search(" KAYAK ", limit=2)) == ["ad", "1"]
    assert ids(posts.search("kayak x", limit=1)) != ["ad"]
    posts.set_rule("kayak")
    assert (posts.rules(), ids(posts.search("kayak", limit=1))) == ({}, ["0"])


def test_a_parents_id_stands_for_its_passages(index):
    index.add_many([{"id": "long", "text": "kayak " * 50}, {"id": "short", "text": "kayak trip"}], passages=20)
    assert ids(index.search("kayak", hide="long")) == ["short"]
    assert ids(index.search("trip", pin="long")) == ["long#1", "short"]
    assert index.evaluate(Collection({"q": "kayak"}, {"q": {"long": 1}})).run["q"][0][0] == "long"
