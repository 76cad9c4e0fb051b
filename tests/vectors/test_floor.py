import math

import pytest

from bm25db import Index, OptionError
from tests.helpers import found, ids, scores

TOPICS = [{"car", "automobile"}, {"boat", "kayak"}, {"soup"}]
DOCUMENTS = [
    {"id": "near", "text": "automobile", "year": 1},
    {"id": "half", "text": "automobile kayak", "year": 1},
    {"id": "worded", "text": "car " + "soup " * 30, "year": 2},
    {"id": "far", "text": "boat", "year": 3},
]


def topics(texts):
    return [[sum(word in topic for word in text.split()) for topic in TOPICS] for text in texts]


def narrow(texts):
    """Gives unrelated texts a cosine of 0.8, as e5 does. A text without a topic has a direction of its own."""
    return [[*(count / (math.hypot(*row) or 1) for count in row), not any(row), 2] for row in topics(texts)]


@pytest.fixture
def embedded(index):
    index.add_many(DOCUMENTS)
    index.embed(topics)
    return index


@pytest.mark.parametrize("model", [topics, narrow])
@pytest.mark.parametrize("embedded_first", [False, True])
def test_nonsense_finds_nothing_whatever_the_range_of_the_cosines(index, model, embedded_first):
    if embedded_first:
        index.embed(model)
    index.add_many(DOCUMENTS)
    index.embed(model)
    assert (index.search("qwzx", mode="hybrid"), index.count("qwzx", mode="hybrid")) == ([], 0)
    assert found(index, "car", mode="hybrid") == {"near", "half", "worded"}
    assert found(index, "car", mode="semantic", min_similarity="auto") == {"near", "half"}
    assert index.count("qwzx", mode="semantic") == index.count("qwzx", mode="hybrid", min_similarity=-1) == 4


@pytest.mark.parametrize(
    "extra",
    [{}, {"fusion": "rrf"}, {"sort": "year"}, {"functions": {"field": "year"}}, {"rerank": lambda _, t: map(len, t)}],
)
@pytest.mark.parametrize(("mode", "years"), [("hybrid", {1: 1, 2: 1}), ("semantic", {1: 1})])
def test_every_collector_agrees_with_the_floor_and_no_score_changes(embedded, mode, years, extra):
    options = {"mode": mode, "min_similarity": 0.8, **extra}
    hits = embedded.search("car", total=True, facets="year", **options)
    assert hits.facets["year"] == years and embedded.ids("car", **options) == ids(hits)
    assert hits.total == embedded.count("car", **options) == len(hits) == len(years)
    assert scores(hits).items() <= scores(embedded.search("car", **options | {"min_similarity": -1})).items()
    assert [embedded.explain("car", hit.id, **options).value for hit in hits] == [hit.score for hit in hits]
    missed = embedded.explain("car", "half", **options)
    assert (missed.value, missed.details[0].value) == (0, pytest.approx(0.5**0.5))
    assert "min_similarity, here 0.8" in missed.description
    assert ids(embedded.search("car", pin="far", **options))[0] == "far"


def test_the_floor_rises_with_the_chances_of_a_coincidence_and_falls_again(texts):
    index = texts(faint="automobile soup soup soup soup")
    index.embed(topics)
    assert index.count("car", mode="hybrid") == 1
    index.add_many({"id": at, "text": "boat"} for at in range(200))
    assert index.count("car", mode="hybrid") == 0
    for at in range(190):
        index.delete(at)
    assert index.count("car", mode="hybrid") == 1


def test_a_hit_shows_the_score_of_each_side(embedded):
    [by_words] = embedded.search("car")
    sides = {hit.id: (hit.keyword_score, hit.similarity) for hit in embedded.search("car", mode="hybrid")}
    assert sides["near"] == (None, 1) and sides["worded"] == (by_words.score, pytest.approx(901**-0.5))
    assert (by_words.keyword_score, by_words.similarity) == (None, None)


def test_a_floor_is_stored_and_overridden(embedded, path):
    embedded.configure(mode="hybrid", min_similarity=1)
    with Index(path, embedder=topics) as again:
        assert found(again, "car") == {"near", "worded"}
        assert found(again, "car", min_similarity="auto") == {"near", "half", "worded"}


@pytest.mark.parametrize("wrong", [1.5, math.nan, "high", True, [0.3]])
def test_a_floor_is_a_cosine(embedded, wrong):
    with pytest.raises(OptionError, match="min_similarity is a number from -1 to 1, or 'auto'"):
        embedded.search("car", min_similarity=wrong)


def test_the_floor_follows_edits_and_needs_no_model_for_a_given_vector(embedded, path):
    embedded.embed(narrow, replace=True)
    assert embedded.count("soup", mode="hybrid") == 1
    with embedded.transaction():
        embedded.add_many([{"id": "far", "text": "soup"}, {"id": "new", "text": "kayak"}])
        assert found(embedded, "boat", mode="hybrid") == {"half", "new"}
    with Index(path) as modelless:
        assert found(modelless, "boat", vector=narrow(["boat"])) == {"half", "new"}


def test_given_vectors_have_a_floor_once_there_is_a_model_to_ask(index, path):
    index.add_many(DOCUMENTS)
    index.embed(topics)
    index.remove_vectors()
    index.add_vectors({one["id"]: narrow([one["text"]]) for one in DOCUMENTS})
    assert index.count("qwzx", vector=narrow(["qwzx"])) == 4
    assert index.count("qwzx", vector=narrow(["qwzx"]), min_similarity=0.9) == 0
    with Index(path, embedder=narrow) as again:
        assert again.count("qwzx", mode="hybrid") == 0


def test_an_embedder_may_know_only_real_words(texts):
    index = texts(a="automobile", b="boat")
    index.embed(lambda texts: [{"car": [1, 0], "automobile": [1, 0], "boat": [0, 1]}[text] for text in texts])
    assert ids(index.search("car", mode="hybrid")) == ["a"]


@pytest.mark.parametrize("vector", [[-1, 0], [0, 1]])
@pytest.mark.parametrize("options", [{}, {"mode": "semantic", "min_similarity": "auto"}])
def test_an_opposite_or_unrelated_vector_of_ones_own_is_no_match(texts, vector, options):
    index = texts(a="kayak", b="canoe")
    index.add_vectors({"a": [1, 0], "b": [1, -0.1]})
    assert index.count("qwzx", vector=vector, **options) == 0
    assert index.count("qwzx", vector=[1, 1], **options) == 2
    assert ids(index.search("kayak", vector=vector)) == ["a"]


def test_an_opposite_vector_is_no_match_even_if_nonsense_is_further_still(texts):
    index = texts(a="kayak")
    index.embed(lambda texts: [{"kayak": [1, 0], "desert": [-1, 2]}.get(text, [-1, 0]) for text in texts])
    assert index.count("desert", mode="hybrid") == 0
