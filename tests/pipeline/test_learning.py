import random
import time

import lightgbm
import pytest

from bm25db import Collection, Index, ModelError, OptionError
from bm25db.pipeline.learning import ranker as learning
from bm25db.query import tree
from tests.helpers import ids, open_transaction, sql

TOPICS = [f"topic{number}" for number in range(40)]


@pytest.fixture
def shop(index):
    """People want the well-rated documents of a topic, which its words do not tell."""
    chance = random.Random(0)
    index.add_many(
        {"id": f"{topic}/{at}", "text": f"{topic} " + "x " * chance.randrange(9), "stars": chance.random()}
        for topic in TOPICS
        for at in range(10)
    )
    return index


def judged(index, topics, relevant=lambda document: document["stars"] > 0.7):
    grades = {
        topic: {hit.id: int(relevant(hit.document)) for hit in index.search(topic, log=False)} for topic in topics
    }
    return Collection({topic: topic for topic in topics}, grades)


def test_a_ranker_learns_from_judgments(shop, path):
    with pytest.raises(ModelError, match="`train` one first"):
        shop.search("topic1", rerank="learned")
    training = shop.train(judged(shop, TOPICS[:30]))
    assert training.installed and training.comparison.significant
    assert next(iter(training.importances)) == "number:stars"
    with Index(path) as index:
        assert index.compare(judged(index, TOPICS[30:]), {}, {"rerank": "learned"}).difference > 0.2
        hit = index.search("topic35", rerank="learned")[0]
        explanation = index.explain("topic35", hit.id, rerank="learned")
        assert explanation.value == hit.score == pytest.approx(sum(detail.value for detail in explanation.details))


def test_a_ranker_that_gains_nothing_is_not_installed(shop):
    best = {shop.search(topic)[0].id for topic in TOPICS}
    assert not shop.train(judged(shop, TOPICS, lambda document: document["id"] in best)).installed
    assert shop.stats()["ranker"] is None


def test_a_ranker_refuses_other_definitions(shop, monkeypatch):
    shop.train(judged(shop, TOPICS))
    with pytest.raises(ModelError, match="another 'k1'"):
        shop.search("topic1", rerank="learned", k1=2)
    with pytest.raises(ModelError, match="another 'b'"):
        shop.configure(rerank="learned", b=0)
    with monkeypatch.context() as patch, pytest.raises(ModelError, match="query interpretation"):
        patch.setattr(tree, "INTERPRETATION", 99)
        shop.search("topic1", rerank="learned")
    shop.rebuild(language=None)
    with pytest.raises(ModelError, match="analyzer"):
        shop.search("topic1", rerank="learned")


def test_clicks_with_position_bias_train_a_better_ranker(shop):
    chance = random.Random(1)
    shop.log.enable()
    with shop.transaction():
        for topic in TOPICS[:30] * 8:
            results = shop.search(topic)
            for position, hit in enumerate(results, 1):
                if chance.random() < position**-0.7 * (0.9 if hit.document["stars"] > 0.7 else 0.1):
                    shop.log.feedback(results.request_id, hit.id)
    assert shop.train().installed
    assert shop.compare(judged(shop, TOPICS[30:]), {}, {"rerank": "learned"}).difference > 0.1


def test_results_that_nobody_reached_are_no_negatives(shop, monkeypatch):
    given, dataset = [], lightgbm.Dataset
    monkeypatch.setattr(lightgbm, "Dataset", lambda *a, **k: given.append((a[1], k["position"])) or dataset(*a, **k))
    shop.log.enable()
    for topic in TOPICS[:5]:
        results = shop.search(topic)
        shop.log.feedback(results.request_id, results[1].id)
    shop.search(TOPICS[6])
    shop.train()
    assert [column.tolist() for column in given[-1]] == [[0, 1, 0] * 5, [0, 1, 2] * 5]


def test_logged_and_served_features_are_identical(shop, monkeypatch):
    shop.embed(lambda texts: [[len(text), 9] for text in texts])
    shop.add({"id": "new", "title": "topic1 x", "text": "topic1 x x x", "day": "2024-01-01"})
    shop.train(
        judged(shop, TOPICS, lambda document: document.get("stars", 0) > 0.7), candidates=20, semantic_weight=0.1
    )
    shop.log.enable()
    shop.log.feedback(shop.search("topic1").request_id, "topic1/3")
    served, scores = [], learning.Ranker.scores
    monkeypatch.setattr(learning.Ranker, "scores", lambda self, rows: served.extend(rows) or scores(self, rows))
    shop.search("topic1 x", rerank="learned", limit=20, values={"hour": 9, "owned": {"new": 1}})
    logged = [hit["features"] for hit in list(shop.log)[-1]["hits"]]
    assert sorted(map(repr, logged)) == sorted(map(repr, served))
    expected = {"bm25", "bm25:title", "tfidf", "coverage", "proximity", "length:text", "cosine", "age:day"}
    assert {name for row in logged for name in row} >= {*expected, "number:stars", "click rate", "value:owned"}


def test_a_logged_request_reproduces_its_ranking(shop):
    assert shop.search("topic1").request_id is None and list(shop.log) == []
    shop.log.enable()
    shop.configure(k1=2)
    results = shop.search("topic1 topic2", offset=2, limit=3, where={"stars": {"gt": 0.2}}, context={"cohort": "b"})
    shop.log.feedback(results.request_id, results[1].id, grade=2)
    shop.configure(k1=None, b=0)
    (entry,) = shop.log
    assert (entry["request_id"], entry["context"]) == (results.request_id, {"cohort": "b"})
    assert [(hit["position"], hit["grade"]) for hit in entry["hits"]] == [(3, None), (4, 2), (5, None)]
    assert shop.search(entry["query"], **entry["options"]) == results
    with pytest.raises(OptionError, match="no request"):
        shop.log.feedback(results.request_id, "topic9/1")


def test_the_log_forgets(shop, path, monkeypatch):
    shop.log.enable(days=1, requests=3)
    shown = [ids(shop.search(topic)) for topic in TOPICS[:5]]
    shop.delete(shown[4][0])
    assert [[hit["id"] for hit in entry["hits"]] for entry in shop.log] == [shown[2], shown[3], shown[4][1:]]
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda now=time.time(): now + 86_401)  # noqa: B008
        assert list(shop.log) == []
        Index(path).close()
    assert sql(path, "SELECT count(*) FROM bm25db_impressions") == [(0,)]
    shop.search("embarrassing")
    shop.log.erase()
    shop.close()
    assert b"embarrassing" not in path.read_bytes()


def test_a_logged_search_does_not_wait_for_a_writer(shop):
    shop.log.enable()
    with open_transaction(shop):
        request = shop.search("topic1").request_id
    assert request in [entry["request_id"] for entry in shop.log]


def click(index, query, id, **feedback):
    request = index.search(query).request_id
    index.log.feedback(request, id, **feedback)
    return request


def favourites(index):
    """Each topic is asked about twice, and its answer is a document that nothing else marks."""
    queries = {f"{topic} {more}": f"{topic}/{at % 10}" for at, topic in enumerate(TOPICS) for more in ("x", "")}
    return Collection({query: query for query in queries}, {query: {id: 1} for query, id in queries.items()})


def first(index, query, **options):
    return index.search(query, rerank="learned", log=False, **options)[0].id


@pytest.mark.parametrize("trained", [False, True])
def test_a_click_raises_its_hit_for_such_queries_without_training(shop, trained):
    shop.log.enable()
    if trained:
        assert shop.train(favourites(shop)).installed
    shop.add_many({"id": str(length), "text": "red kayak " + "x " * length} for length in range(5))
    *_, last = before = ids(shop.search("red kayak", rerank="learned"))
    unrelated = shop.search("x", rerank="learned", limit=50)
    request = click(shop, "red kayak", last)
    assert first(shop, "Kayaks, red") == last
    assert ids(shop.search("x", rerank="learned", limit=50)) == ids(unrelated)
    explanation = shop.explain("kayak", last, rerank="learned")
    assert explanation.value == pytest.approx(sum(detail.value for detail in explanation.details))
    shop.log.feedback(request, last, grade=0)
    assert first(shop, "red kayak") == before[0]


def test_an_untrained_ranker_keeps_the_stored_scoring(shop):
    shop.log.enable()
    shop.configure(rerank="learned", b=0.1)
    assert shop.search("topic1", k1=2) == shop.search("topic1", k1=2, rerank=False)
    click(shop, "topic1", last := shop.search("topic1")[-1].id)
    assert shop.search("topic1")[0].id == last


def test_judged_queries_raise_their_documents(shop, path):
    assert shop.train(favourites(shop)).comparison.candidate > 0.9
    with Index(path) as index:
        assert [first(index, f"x topic{number}") for number in (3, 17)] == ["topic3/3", "topic17/7"]


def test_a_query_does_not_learn_from_its_own_judgments(shop):
    shop.train(favourites(shop))
    once = Collection(
        {topic: topic for topic in TOPICS}, {one: {f"{one}/{at % 10}": 1} for at, one in enumerate(TOPICS)}
    )
    assert shop.train(once).comparison.candidate < 0.7


def test_the_passages_of_a_judged_document_are_chosen(shop, path):
    shop.add_many([{"id": "long", "text": "Paddle the kayak. " * 100}], passages=100)
    dataset = favourites(shop)
    shop.train(Collection(dataset.queries | {"q": "kayak"}, dataset.judgments | {"q": {"long": 1}}))
    chosen = "SELECT document FROM bm25db_choices WHERE words = 'kayak'"
    assert {id for (id,) in sql(path, chosen)} == set(ids(shop.search("kayak"))) > {"long#1"}
    shop.delete("long")
    assert sql(path, chosen) == []


def is_raised(index):
    parts = index.explain("kayak embarrassing", "unlikely", rerank="learned").details
    return any(part.value > 0 for part in parts if "chosen" in part.description)


@pytest.fixture(params=["judged", "clicked"])
def chosen(request, shop):
    """An index in which the document `unlikely` was chosen for `kayak embarrassing`, which no document says."""
    shop.add_many([{"id": "likely", "text": "kayak"}, {"id": "unlikely", "text": "kayak x x", "owner": "ann"}])
    shop.log.enable(days=1)
    if request.param == "clicked":
        click(shop, "kayak embarrassing", "unlikely")
    else:
        dataset = favourites(shop)
        shop.train(
            Collection(dataset.queries | {"q": "kayak embarrassing"}, dataset.judgments | {"q": {"unlikely": 1}})
        )
    assert is_raised(shop)
    return shop


def test_choices_are_erased(chosen, path):
    chosen.log.erase()
    assert not is_raised(chosen)
    chosen.close()
    assert b"embarrassing" not in path.read_bytes()


def test_choices_expire(chosen, path, monkeypatch):
    monkeypatch.setattr(time, "time", lambda now=time.time(): now + 86_401)  # noqa: B008
    assert not is_raised(chosen)
    chosen.close()
    assert b"embarrassing" not in path.read_bytes()


def test_choices_go_with_the_requests_that_no_longer_fit(shop):
    shop.log.enable(requests=2)
    click(shop, "topic1", last := shop.search("topic1")[-1].id)
    shop.search("topic2")
    assert first(shop, "topic1") == last
    shop.search("topic3")
    assert first(shop, "topic1") != last


def test_choices_go_with_their_document(chosen, path):
    chosen.delete("unlikely")
    chosen.close()
    assert b"unlikely" not in path.read_bytes()


def test_choices_show_no_hidden_document_and_no_query(chosen):
    for hiding in {"where": {"not": {"owner": "ann"}}}, {"within": ["likely"]}, {"hide": ["unlikely"]}:
        assert ids(chosen.search("kayak embarrassing", rerank="learned", **hiding)) == ["likely"]
    assert "embarrass" not in repr(chosen.explain("kayak", "unlikely", rerank="learned")) + repr(chosen.stats())


def test_choices_outlast_an_edit(chosen):
    chosen.add({"id": "unlikely", "text": "kayak for sale"})
    assert is_raised(chosen)
