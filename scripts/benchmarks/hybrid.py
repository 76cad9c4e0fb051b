"""Print nDCG@10 of keyword, semantic, hybrid and learned ranking on a BEIR collection with train and test splits.

    python scripts/benchmarks/hybrid.py DB FOLDER [MODEL [CROSS_ENCODER]]

The ranker learns from the train split alone. DB keeps the vectors, so a second run is quick. A cross-encoder is slow,
so it runs on the test split alone. The last line counts the queries of random letters that find something. With `none`
as the model, nothing is embedded, and only keyword search and its ranker are measured.
"""

import random
import re
import string
import sys
from pathlib import Path
from statistics import fmean

from bm25db import Index, RecordFile
from bm25db.evaluation.collection import as_collection

RANKINGS = {
    "keyword": {},
    "semantic": {"mode": "semantic"},
    "hybrid, reciprocal rank fusion": {"mode": "hybrid", "fusion": "rrf"},
    "hybrid, sum of scores (the default)": {"mode": "hybrid"},
    "the same with `min_similarity=-1`": {"mode": "hybrid", "min_similarity": -1},
}
CANDIDATES = 20


def nonsense(index: Index, count: int = 300) -> list[str]:
    """Queries of one to three words of random letters, none of which matches by its words."""
    chance, queries = random.Random(1), []
    while len(queries) < count:
        lengths = [chance.randint(4, 9) for _ in range(chance.randint(1, 3))]
        query = " ".join("".join(chance.choices(string.ascii_lowercase, k=length)) for length in lengths)
        if not index.count(query, mode="keyword"):
            queries.append(query)
    return queries


def groups(folder: str) -> dict[str, list[str]]:
    """The test queries' ids. Two queries resemble each other if they share a third of all their words."""
    train, test = as_collection(folder, "train"), as_collection(folder, "test")

    def words(text: str) -> set[str]:
        return set(re.findall(r"\w+", text.lower()))

    earlier = [words(text) for text in train.queries.values()]
    chosen = {id for grades in train.judgments.values() for id, grade in grades.items() if grade > 0}
    asked = {id: words(text) for id, text in test.queries.items()}
    alike = [id for id, own in asked.items() if any(3 * len(own & other) >= len(own | other) for other in earlier)]
    return {
        "all": list(asked),
        "resemble a train query": alike,
        "resemble none": [id for id in asked if id not in alike],
        "no train query has their answer": [
            id for id in asked if not any(test.judgments[id][one] > 0 for one in chosen & test.judgments[id].keys())
        ],
    }


def print_learned(index: Index, folder: str, mode: str) -> None:
    training = index.train(folder, mode=mode)
    print(f"\n| Queries | Count | {mode} | learned |\n| --- | --- | --- | --- |")
    held_out = training.comparison
    print(f"| train, cross-validated | {training.queries} | {held_out.baseline:.3f} | {held_out.candidate:.3f} |")
    if not training.installed:
        print("The ranker gains nothing, so it is not installed.")
        return
    runs = [index.evaluate(folder, depth=10, mode=mode, rerank=one).values("ndcg@10") for one in (False, "learned")]
    for name, ids in groups(folder).items():
        means = (f"{fmean(run[id] for id in ids):.3f}" if ids else "" for run in runs)
        print(f"| test, {name} | {len(ids)} | {' | '.join(means)} |")


def main(db: str, folder: str, model: str = "Xenova/all-MiniLM-L6-v2", cross_encoder: str = "") -> None:
    with Index(db) as index:
        index.add_many(RecordFile(next(Path(folder).glob("corpus.jsonl*"))))
        if model == "none":
            print_learned(index, folder, "keyword")
            return
        index.embed(model)

        def ndcg(split: str, **options: object) -> float:
            return index.evaluate(folder, split=split, depth=10, **options).means["ndcg@10"]

        print("| | train | test |\n| --- | --- | --- |")
        for name, options in RANKINGS.items():
            print(f"| {name} | {ndcg('train', **options):.3f} | {ndcg('test', **options):.3f} |")
        if cross_encoder:
            reranked = ndcg("test", rerank=cross_encoder, candidates=CANDIDATES)
            print(f"| keyword, its best {CANDIDATES} reranked | | {reranked:.3f} |")
        print_learned(index, folder, "hybrid")
        counts = [index.count(query, mode="hybrid") for query in nonsense(index)]
        print(f"{sum(map(bool, counts))} of {len(counts)} nonsense queries have hits, at most {max(counts)}")


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) in (3, 4, 5) else sys.exit(__doc__)
