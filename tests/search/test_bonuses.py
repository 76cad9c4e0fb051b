"""The page that a query names comes first. tests/test_model.py compares the amounts with a naive scorer."""

import pytest

from bm25db import Index
from tests.helpers import ids, scores

MENTIONS = "A starter of sourdough. Feed the starter, and the sourdough rises. " * 20


@pytest.fixture
def baking(index):
    index.add_many(
        [
            {"id": "mentions", "title": "Baking", "text": MENTIONS},
            {"id": "phrase", "title": "Diary", "text": "Today my sourdough starter went flat. " + "So it goes. " * 60},
            {"id": "heading", "title": "Bread", "text": "Flour.\nSourdough starter\n" + "Mix and wait. " * 60},
            {"id": "title", "title": "Sourdough starter", "text": "Mix and wait. " * 60},
            *({"id": at, "title": "Other", "text": "Nothing to see. " * 60} for at in range(9)),
        ]
    )
    return index


@pytest.mark.parametrize(
    ("query", "options"),
    [
        ("sourdough starter", {}),
        ("Sourdough starters", {}),
        ("sourdough s", {"prefix": True}),
        ("sourdough star*", {}),
        ("sourdogh starter", {"fuzzy": True}),
        ("+sourdough starter -rye", {}),
    ],
)
def test_a_title_leads_a_heading_which_leads_the_rest(baking, query, options):
    assert ids(baking.search(query, **options))[:2] == ["title", "heading"]


def test_each_bonus_is_explained(baking):
    explanation = baking.explain("sourdough starter", "title")
    assert [detail.description.partition(" bonus")[0] for detail in explanation.details[1:]] == [
        "title",
        "phrase",
        "line",
    ]
    assert explanation.details[0].value == baking.explain("sourdough starter", "title", bonuses=False).value


def test_requests_and_textbook_scores_have_none(baking):
    assert ids(baking.search("sourdough starter", bonuses=False))[0] == "mentions"
    request = baking.request({"query": {"match": {"text": "sourdough starter"}}})
    assert scores(request) == scores(
        baking.search("sourdough starter", fields="text", combine="most_fields", bonuses=False)
    )


@pytest.mark.parametrize(
    ("fields", "key"), [(None, "Subject"), (None, "name"), ({"headline": 3, "text": 1}, "headline")]
)
def test_a_title_may_go_by_another_name(path, fields, key):
    with Index(path, fields) as index:
        index.add({"id": 1, key: "tax return", "text": "later"})
        assert "title bonus" in str(index.explain("return tax", 1))


@pytest.mark.parametrize(
    ("typed", "other"),
    [
        ("marketing", "market"),
        ("market", "marketing"),
        ("resume", "résumé"),
        ("ラーメン", "らーめん"),
        ("#todo", "todo"),
    ],
)
@pytest.mark.parametrize("rest", ["", "blue green red yellow"])
def test_the_typed_form_leads(texts, typed, other, rest):
    index = texts(other=f"{rest} x {other} x", typed=f"{rest} x {typed} x")
    hits = scores(index.search(f"{typed} {rest}"))
    assert hits["typed"] > hits["other"]


def test_a_document_with_the_stop_words_too_leads_when_all_must_match(texts):
    index = texts(without="Smith Smith", apart="Smith, said the one called Will, " + "and so on " * 99, other="will")
    assert ids(index.search("will smith", match="all")) == ["apart", "without"]
