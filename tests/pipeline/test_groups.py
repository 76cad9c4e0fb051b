"""Grouped hits, and facets for multi-select filters. The reference is the search without them."""

import json
import random
from collections import Counter
from decimal import Decimal

import pytest

from bm25db import OptionError
from bm25db.integrations.mcp.view import View
from tests.helpers import ids

OWN = {"color": {"exclude_own": True, "missing": True}}


@pytest.fixture
def mail(tiny, index):
    chance = random.Random(1)
    for start in range(0, 60, 12):
        index.add_many(
            {
                "id": at,
                "text": " ".join(chance.choices(["kayak", "tide", "moon", "soup"], k=chance.randint(1, 6))),
                "thread": chance.choice([None, -1, -2, "a", "A", "b", "c", "long " * 300]),
                "color": chance.sample(["red", "green", "blue"], chance.randint(0, 2)),
                "size": chance.randrange(20),
                "sent": f"202{chance.randrange(3)}-01-05",
                "team": at % 2,
            }
            for at in range(start, start + 12)
        )
    index.delete_many([3, 20])
    index.update(5, {"thread": "b"})
    return index


def grouped(hits):
    groups = {}
    for hit in hits:
        groups.setdefault(hit.document["thread"] or (hit.id,), []).append(hit)
    return list(groups.values())


def assert_groups_agree(index, options):
    options = {"snippets": True, "select": ["thread"], **options}
    expected = grouped(index.search("kayak tide", limit=None, **options))
    options |= {"group": "thread", "inner": 3}
    pages = [index.search("kayak tide", offset=at, limit=4, total=True, **options) for at in range(0, 24, 4)]
    hits = [hit for page in pages for hit in page]
    assert [(hit.id, hit.pinned, hit.count) for hit in hits] == [
        (one[0].id, one[0].pinned, len(one)) for one in expected
    ]
    assert [hit.inner for hit in hits] == [one[:3] for one in expected]
    assert {page.total for page in pages} == {len(expected)} == {index.count("kayak tide", **options)}
    assert index.ids("kayak tide", **options) == ids(hits)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"sort": "-size"},
        {"where": {"team": 1}, "hide": [7]},
        {"pin": list(range(30, 42))},
        {"pin": [9, 5], "sort": ["sent", "size"]},
        {"rerank": lambda query, texts: [len(text) % 3 for text in texts], "candidates": 15, "pin": [9]},
    ],
)
def test_groups_are_those_of_the_whole_ranking(mail, options):
    assert_groups_agree(mail, options)


def test_a_hybrid_search_is_grouped_and_lifts_its_filter(mail):
    mail.embed(lambda texts: [[text.count(word) + 0.1 for word in ("kayak", "tide", "moon")] for text in texts])
    options = {"mode": "hybrid", "min_similarity": 0.3}
    assert_groups_agree(mail, options)
    lifted = mail.search("kayak", where={"color": "red"}, facets=OWN, **options)
    assert lifted.facets == mail.search("kayak", facets=OWN, **options).facets


def test_facets_count_groups(mail):
    groups = [[hit.document for hit in one] for one in grouped(mail.search("kayak", limit=None))]

    def counted(labels):
        return Counter(label for one in groups for label in {label for document in one for label in labels(document)})

    facets = {**OWN, "sent": "year", "size": [5, 10]}
    assert mail.search("kayak", group="thread", facets=facets).facets == {
        "color": counted(lambda one: one["color"] or [None]),
        "sent": counted(lambda one: [one["sent"][:4]]),
        "size": counted(lambda one: [edge for edge in (5, 10) if edge <= one["size"]][-1:]),
    }
    narrow = mail.search("kayak", group="thread", where={"color": "red"}, facets=OWN, total=True)
    assert narrow.facets["color"] == counted(lambda one: one["color"] or [None])
    assert narrow.total == narrow.facets["color"]["red"]
    assert mail.search("zeppelin", group="thread", inner=2, facets=OWN).facets == {"color": {}}


def test_which_values_share_a_group(index):
    values = [1, 1.0, Decimal(1), True, "1", ["z", "1"], {"a": 1}, {"a": 2}, None, [], "é", "e\u0301"]
    index.add_many({"id": at, "text": "x", "key": value} for at, value in enumerate(values))
    hits = index.search("x", fields="text", group="key", inner=5)
    assert ["+".join(ids(hit.inner)) for hit in hits] == ["0+1+2", "3", "4+5", "6", "7", "8", "9", "10+11"]
    index.update(0, {"key": True})
    assert [hit.count for hit in index.search("x", fields="text", group="key", limit=2)] == [2, 2]


def test_diversify_chooses_among_the_groups(mail):
    first = {}
    for hit in mail.search("kayak", group="thread", limit=None):
        first.setdefault(hit.document["team"], hit)
    hits = mail.search("kayak", group="thread", diversify="team", total=True)
    assert (hits, hits.total) == (list(first.values()), 2)


def test_a_facet_lifts_its_own_filter_and_no_other(mail):
    found = mail.search("kayak", where={"color": "red", "team": 1}, facets={**OWN, "team": None})
    others = mail.search("kayak", where={"team": 1}, limit=None)
    assert found.facets["color"] == Counter(color for hit in others for color in hit.document["color"] or [None])
    assert found.facets["team"] == {1: mail.count("kayak", where={"color": "red", "team": 1})}
    assert list(mail.search(where={}, facets={"color": {"by": 1, "missing": True}}).facets["color"])[1:] == [None]


def test_a_filter_for_access_is_never_lifted(mail):
    facets, expected = {"team": {"exclude_own": True}}, {"team": {1: 29}}
    for access in {"and": [{"team": 1}]}, {"or": [{"team": 1}]}, {"not": {"team": 0}}:
        assert mail.search(where=access, facets=facets).facets == expected
        assert mail.search(where={"team": 0, **access}, facets=facets).facets == expected
        (word,) = access
        assert mail.search(where=access, facets={word: OWN["color"]}).facets == {word: {None: 29}}
    assert mail.search(where={"team": 0}, within=iter(range(1, 60, 2)), facets=facets).facets == expected
    assert mail.search("team:1", where={"team": 0}, facets=facets).facets == expected
    assert View(mail, {"where": {"team": 1}}).search(facets=facets).facets == expected


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"group": ["a", "b"]}, "one stored key"),
        ({"inner": 2}, "needs `group`"),
        ({"group": "a", "inner": -1}, "inner"),
        ({"facets": {"a": {"exclude": True}}}, "not 'exclude'"),
        ({"facets": {"a": {"missing": "yes"}}}, "'missing' of the facet 'a'"),
        ({"facets": {"a": {"by": "week"}}}, "week"),
    ],
)
def test_bad_arguments_are_named(index, options, cause):
    with pytest.raises(OptionError, match=cause):
        index.search("x", **options)


def test_the_command_line_shows_groups(run):
    run("add", "db", stdin="".join(json.dumps({"id": id, "text": "x", "t": id < "c"}) + "\n" for id in "abc").encode())
    command = ["search", "db", "x", "--group", "t", "--inner", "2"]
    found = run(*command, "--json", "--facets", '{"u": {"missing": true}}').json
    assert [(hit["count"], [one["id"] for one in hit["inner"]]) for hit in found["hits"]] == [
        (2, ["a", "b"]),
        (1, ["c"]),
    ]
    assert found["facets"] == {"u": [[None, 2]]}
    assert "2 in its group)\n   x\n1.2. b" in run(*command).out
