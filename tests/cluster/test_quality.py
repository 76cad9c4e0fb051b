"""On judged collections and on titles, a cluster ranks as a file does."""

import random

import pytest

from bm25db import Cluster, Index, RecordFile, load_collection
from bm25db.evaluation.metrics import evaluate

QUERIES = 100  # Of each collection. scripts/benchmarks/cluster_quality.py runs them all.


@pytest.mark.parametrize("name", ["scifact", "cranfield", "vaswani", "xquad-de", "xquad-zh", "xquad-th"])
def test_ndcg_is_that_of_a_file(collections, path, url, name):
    whole, language = load_collection(collections / name), "german" if name == "xquad-de" else "english"
    chosen = list(whole.queries)[:QUERIES]
    collection = type(whole)(whole.queries, {id: whole.judgments[id] for id in chosen})
    with Index(path, language=language) as index, Cluster(url, language=language, shards=3) as cluster:
        means = []
        for one in index, cluster:
            one.add_many(RecordFile(collections / name / "corpus.jsonl.gz"))
            means.append(evaluate(searcher(one), collection, depth=10).means["ndcg@10"])
        assert means[1] == pytest.approx(means[0], abs=0.01)
        if name == "scifact":
            documents = random.Random(0).sample(list(index), QUERIES)
            first = [cluster.ids(one["title"], syntax=False, limit=1) == [str(one["_id"])] for one in documents]
            assert sum(first) >= 0.95 * QUERIES


def searcher(index):
    return lambda text, depth: [(hit.id, hit.score) for hit in index.search(text, syntax=False, limit=depth)]
