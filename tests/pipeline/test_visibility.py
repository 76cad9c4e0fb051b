import pytest

from bm25db import DocumentError

HIDING = [{"where": {"owner": "ann"}}, {"within": ["mine", "also"]}]


@pytest.fixture
def shared(index):
    index.add_many(
        [
            {"id": "mine", "owner": "ann", "title": "Kayak", "notes": "salary of the otter"},
            {"id": "also", "owner": "ann", "title": "Canoe", "notes": "kayak salary of the otter"},
            {"id": "theirs", "owner": "bob", "title": "Kayak", "notes": "otter"},
        ]
    )
    return index


@pytest.mark.parametrize("hiding", HIDING)
def test_a_hidden_document_is_like_a_missing_one(shared, hiding):
    assert shared.get("theirs", **hiding) is None
    assert shared.get("mine", **hiding) == shared.get("mine")
    for id in "theirs", "nobody":
        for call in lambda id: shared.explain("kayak", id, **hiding), lambda id: shared.similar(id, **hiding):
            with pytest.raises(DocumentError, match=f"there is no document '{id}'"):
                call(id)
    assert [hit.id for hit in shared.similar("mine", **hiding)] == ["also"]


def test_nothing_comes_from_a_key_outside_the_fields(shared):
    hits = shared.search("title:*", fields=["title"], snippets=True)
    assert [hit.snippet.text for hit in hits] == ["Kayak", "Canoe", "Kayak"]
    shared.add({"id": "pet", "title": "Otter"})
    assert [hit.id for hit in shared.similar("mine", fields=["title"])] == ["theirs"]
    assert [hit.id for hit in shared.request({"query": {"multi_match": {"query": "otter"}}}, fields=["title"])] == [
        "pet"
    ]


def test_a_heading_is_not_cited_from_a_text_outside_the_fields(index):
    index.add_many([{"id": "a", "title": "Plan", "text": "# Layoffs\n\n" + "Some words here. " * 9}], passages=10)
    assert index.search("plan", snippets=True)[0].location.heading == "Layoffs"
    assert index.search("plan", snippets=True, fields=["title"])[0].location.heading is None


LONG = "Legal hold because " * 70


@pytest.mark.parametrize(
    ("value", "where"),
    [
        (LONG, {"hold": {"exists": True}}),
        (LONG, {"hold": {"prefix": "Legal"}}),
        (["short", LONG[:300]], {"hold": LONG[:300]}),
        ({"reason": LONG, "year": 2024}, {"hold.reason": {"exists": True}}),
    ],
)
def test_a_filter_on_a_long_value_holds_for_every_passage(index, value, where):
    text = "Secret words here. " * 20
    index.add_many([{"id": "held", "text": text, "hold": value}, {"id": "free", "text": text}], passages=15)
    held, free = index.ids(where={"parent": "held"}), index.ids(where={"parent": "free"})
    assert len(held) > 3
    assert (index.ids("secret", where=where), index.ids("secret", where={"not": where})) == (held, free)
    assert index.get("held", where={"not": where}) is index.get("held#2", where={"not": where}) is None
    assert index.get("held", where=where)["hold"] == value


def test_a_passage_keeps_its_own_text_and_values(index):
    index.add_many([{"id": "a", "text": "First " + "long-winded " * 500}], passages=200)
    assert index.ids(where={"text": {"prefix": "First"}}) == ["a#1"]
    assert index.get("a", within=["a#1"]) is None
    assert index.get("a#1", within=["a"])["id"] == "a#1"


def test_a_pinned_parent_shows_its_first_passage_after_any_edit(index):
    rest = "".join(f"\n\nParagraph {at} has some words in it." for at in range(12))
    for word in "old", "new":
        index.add_many([{"id": "g", "text": f"The {word} start is here.{rest}"}], passages=8)
        assert index.ids("zzz", pin=["g"]) == ["g#1"]
    assert index.ids("zzz", pin=["g"], within=["g#10", "g#3"]) == ["g#3"]


@pytest.mark.parametrize("quotas", ["thread", {"thread": 2}, {"thread": 2, "day": 1}])
@pytest.mark.parametrize("pin", [(), (4, "loose")])
def test_the_total_is_the_number_of_hits_on_all_pages(index, quotas, pin):
    index.add_many({"id": n, "text": "kayak " * n, "thread": n % 3, "day": n % 5} for n in range(1, 20))
    index.add({"id": "loose", "text": "kayak"})
    hits = index.ids("kayak", diversify=quotas, pin=pin)
    assert index.search("kayak", diversify=quotas, pin=pin, limit=1, total=True).total == len(hits) < 20


def test_not_alone_lists_the_others_after_what_says_just_that(texts):
    index = texts(paid="invoice paid", draft="invoice draft", letter="letter", said="this is NOT draft work")
    assert index.ids("NOT draft") == ["said", "paid", "letter"]
    assert index.ids("NOT (draft OR letter)") == ["paid"]
    assert index.ids("NOT paid NOT letter") == ["draft", "said"]
