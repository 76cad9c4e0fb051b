"""Print nDCG@10 of keyword, semantic, hybrid and learned ranking on a BEIR collection with train and test splits.

    python scripts/benchmarks/hybrid.py DB FOLDER [MODEL [CROSS_ENCODER]]

The ranker learns from the train split alone. DB keeps the vectors, so a second run is quick. A cross-encoder is slow,
so it runs on the test split alone. The last line counts the queries of random letters that find something.
"""

import random
import string
import sys
from pathlib import Path

from bm25db import Index, RecordFile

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


def main(db: str, folder: str, model: str = "Xenova/all-MiniLM-L6-v2", cross_encoder: str = "") -> None:
    with Index(db) as index:
        index.add_many(RecordFile(next(Path(folder).glob("corpus.jsonl*"))))
        index.embed(model)

        def ndcg(split: str, **options: object) -> float:
            return index.evaluate(folder, split=split, depth=10, **options).means["ndcg@10"]

        print("| | train | test |\n| --- | --- | --- |")
        for name, options in RANKINGS.items():
            print(f"| {name} | {ndcg('train', **options):.3f} | {ndcg('test', **options):.3f} |")
        training = index.train(folder)
        learned = f"{ndcg('test', rerank='learned'):.3f}" if training.installed else "no gain, so not installed"
        print(f"| learned (on train, held-out queries) | {training.comparison.candidate:.3f} | {learned} |")
        if cross_encoder:
            reranked = ndcg("test", rerank=cross_encoder, candidates=CANDIDATES)
            print(f"| keyword, its best {CANDIDATES} reranked | | {reranked:.3f} |")
        counts = [index.count(query, mode="hybrid") for query in nonsense(index)]
        print(f"{sum(map(bool, counts))} of {len(counts)} nonsense queries have hits, at most {max(counts)}")


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) in (3, 4, 5) else sys.exit(__doc__)
