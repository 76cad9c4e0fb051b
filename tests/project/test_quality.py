import pytest
import pytrec_eval

from bm25db import Index, RecordFile, load_collection

LEAST_NDCG = {
    "scifact": 0.69,
    "cranfield": 0.375,
    "vaswani": 0.43,
    "xquad-de": 0.93,
    "xquad-zh": 0.95,
    "xquad-th": 0.95,
}


@pytest.mark.parametrize("name", LEAST_NDCG)
def test_default_ranking(collections, path, name):
    collection = load_collection(collections / name)
    with Index(path, language="german" if name == "xquad-de" else "english") as index:
        index.add_many(RecordFile(collections / name / "corpus.jsonl.gz"))
        evaluation = index.evaluate(collections / name, depth=10)
    evaluation.write_run(path.with_name("run"))
    run, ours = pytrec_eval.parse_run(path.with_name("run").read_text().splitlines()), evaluation.means["ndcg@10"]
    results = pytrec_eval.RelevanceEvaluator(collection.judgments, {"ndcg_cut.10"}).evaluate(run)
    ndcg = sum(result["ndcg_cut_10"] for result in results.values()) / len(collection.queries)
    assert ndcg >= LEAST_NDCG[name]
    assert ours == pytest.approx(ndcg, abs=0.002)  # trec_eval breaks ties by id.
