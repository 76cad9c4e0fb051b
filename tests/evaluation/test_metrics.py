from random import Random

import pytest
import pytrec_eval

from bm25db.errors import Error, OptionError
from bm25db.evaluation.collection import Collection, load_collection
from bm25db.evaluation.metrics import evaluate

ONE_QUERY = Collection({"q 1": "tides"}, {"q 1": {"my notes.txt": 1}})


def random_search(collection, random):
    """Some of a query's judged documents among unjudged ones, with scores that tie and contradict the order."""

    judged = {collection.queries[query]: list(grades) for query, grades in collection.judgments.items()}

    def search(text, limit):
        pool = judged[text] + [f"unjudged{n}" for n in range(random.choice([3, 20, 130]))]
        return [(id, random.randrange(3)) for id in random.sample(pool, random.randint(0, len(pool)))]

    return search


def assert_agrees_with_trec_eval(collection, random, k, path):
    evaluation = evaluate(random_search(collection, random), collection, k=k)
    evaluation.write_run(path)
    names = {f"ndcg@{k}": f"ndcg_cut_{k}", "map": "map", "mrr": "recip_rank", f"precision@{k}": f"P_{k}"}
    names |= {f"recall@{k}": f"recall_{k}", "recall@100": "recall_100"}
    run = pytrec_eval.parse_run(path.read_text().splitlines())
    reference = pytrec_eval.RelevanceEvaluator(collection.judgments, set(names.values())).evaluate(run)
    assert list(evaluation.means) == list(names)
    for ours, theirs in names.items():
        expected = {query: reference[query][theirs] if query in run else 0 for query in collection.queries}
        assert evaluation.values(ours) == pytest.approx(expected)
        assert evaluation.means[ours] == pytest.approx(sum(expected.values()) / len(expected))


@pytest.mark.parametrize("k", [1, 3, 10, 100])
def test_random_judgments_agree_with_trec_eval(k, tmp_path):
    random = Random(k)
    judgments = {
        f"q{query}": {f"d{n}": random.randint(-1 if n else 0, 3) for n in range(random.choice([1, 4, 150]))}
        for query in range(60)
    }
    assert_agrees_with_trec_eval(Collection({id: id for id in judgments}, judgments), random, k, tmp_path / "run")


@pytest.mark.parametrize(("name", "size"), [("scifact", 300), ("cranfield", 225), ("vaswani", 93), ("xquad-th", 1190)])
def test_real_judgments_agree_with_trec_eval(collections, name, size, tmp_path):
    collection = load_collection(collections / name)
    assert len(collection.queries) == size
    assert_agrees_with_trec_eval(collection, Random(0), 10, tmp_path / "run")


def test_a_query_without_hits_counts_zero():
    collection = Collection({"1": "found", "2": "lost"}, {"1": {"7": 1}, "2": {"7": 1}})
    evaluation = evaluate(lambda text, limit: [(7, 2.5)] if text == "found" else [], collection, k=1)
    assert set(evaluation.means.values()) == {0.5}
    assert evaluation.run == {"1": [("7", 2.5)], "2": []}


def test_nothing_is_measured_past_the_depth():
    evaluation = evaluate(lambda text, limit: [("other", 2), ("my notes.txt", 1)], ONE_QUERY, k=1, depth=1)
    assert evaluation.means == {"ndcg@1": 0, "map": 0, "mrr": 0, "precision@1": 0, "recall@1": 0}


def test_a_run_file_keeps_its_columns_and_order(tmp_path):
    evaluation = evaluate(lambda text, limit: [("my notes.txt", 0.1), ("a\nb", 9.0)], ONE_QUERY)
    evaluation.write_run(tmp_path / "run")
    assert (tmp_path / "run").read_text() == "q%201 Q0 my%20notes.txt 1 2 bm25db\nq%201 Q0 a%0Ab 2 1 bm25db\n"
    with pytest.raises(Error, match="cannot write the run"):
        evaluation.write_run(tmp_path / "absent/run")


def test_bad_arguments():
    with pytest.raises(OptionError, match="1 <= k <= depth"):
        evaluate(lambda text, limit: [], ONE_QUERY, k=0)
    with pytest.raises(OptionError, match="twice for query 'q 1'"):
        evaluate(lambda text, limit: [("a", 2), ("a", 1)], ONE_QUERY)
    with pytest.raises(OptionError, match="one of ndcg@10, map"):
        evaluate(lambda text, limit: [], ONE_QUERY).values("ndcg@5")
