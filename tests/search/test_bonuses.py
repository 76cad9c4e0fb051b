"""The page that a query names comes first. tests/index/test_model.py compares the amounts with a naive scorer."""

from random import Random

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


@pytest.mark.parametrize("options", [{}, {"prefix": True}, {"fuzzy": True}])
@pytest.mark.parametrize("key", ["title", "name"])
def test_a_title_or_name_with_some_of_the_words_leads_a_text_with_all(index, key, options):
    plain = {"title": "Other things", "name": "other things", "text": "Nothing to see. " * 9}
    index.add(plain | {"id": "short", key: "Kayak repair"})
    index.add(plain | {"id": "contents", "text": "Repair, paddles, guide, kayak, and much else besides. " * 4})
    index.add_many(plain | {"id": at} for at in range(9))
    assert ids(index.search("kayak repair guide", bonuses=False, **options)) == ["contents", "short"]
    assert ids(index.search("kayak repair guide", **options)) == ["short", "contents"]


def test_a_long_question_gains_nothing_from_a_part_of_a_title(baking):
    question = "sourdough starter flat cold kitchen winter"
    assert "title bonus" in str(baking.explain(question, "title"))
    assert "title bonus" not in str(baking.explain(question + " morning", "title"))


def test_stop_words_count_only_in_a_title_with_every_word(index):
    index.add({"id": "part", "title": "Cook rice", "text": "How to cook rice"})
    index.add({"id": "whole", "title": "How to cook rice", "text": "Boil the water"})
    index.add({"id": "stop words", "title": "How to", "text": "Ask a cook"})
    assert ids(index.search("how to cook rice")) == ["whole", "part", "stop words"]
    assert "title bonus" not in str(index.explain("how to cook rice", "stop words"))


def test_a_page_is_the_start_of_the_ranking_when_many_titles_gain(index):
    random = Random(0)

    def text(most):
        return " ".join(random.choices(["ant", "bat", "cat", "dog", "elk"], [9, 7, 5, 3, 1], k=random.randint(1, most)))

    index.add_many({"id": at, "title": text(5), "text": text(30), "odd": at % 2} for at in range(3000))
    for query in "ant", "bat ant", "elk cat fox", "dog elk ant bat cat":
        for where in None, {"odd": 1}:
            ranking = index.ids(query, where=where)
            for limit in 1, 10, 100:
                assert ids(index.search(query, where=where, limit=limit)) == ranking[:limit]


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


def test_the_stop_words_lead_a_title_without_them(index):
    index.add({"id": "titled", "title": "Smith films", "name": "Smith films", "text": "Smith films"})
    index.add({"id": "apart", "text": "Smith, said the one called Will, of films " + "and so on " * 99})
    index.add_many({"id": at, "text": "will"} for at in range(9))
    assert ids(index.search("will smith films", match="all")) == ["apart", "titled"]
