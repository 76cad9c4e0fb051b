"""Print nDCG@10 of keyword, semantic, hybrid and learned ranking on a BEIR collection with train and test splits.

    python scripts/hybrid.py DB FOLDER [MODEL]

The ranker learns from the train split alone. DB keeps the vectors, so a second run is quick.
"""

import sys
from pathlib import Path

from bm25db import Index, RecordFile

RANKINGS = {
    "keyword": {},
    "semantic": {"mode": "semantic"},
    "hybrid, reciprocal rank fusion": {"mode": "hybrid", "fusion": "rrf"},
    "hybrid, sum of scores (the default)": {"mode": "hybrid"},
}


def main(db: str, folder: str, model: str = "Xenova/all-MiniLM-L6-v2") -> None:
    with Index(db) as index:
        index.add_many(RecordFile(next(Path(folder).glob("corpus.jsonl*"))))
        index.embed(model)

        def ndcg(split: str, **options: str) -> float:
            return index.evaluate(folder, split=split, depth=10, **options).means["ndcg@10"]

        print("| | train | test |\n| --- | --- | --- |")
        for name, options in RANKINGS.items():
            print(f"| {name} | {ndcg('train', **options):.3f} | {ndcg('test', **options):.3f} |")
        held_out = index.train(folder).comparison.candidate
        print(f"| learned (on train, held-out queries) | {held_out:.3f} | {ndcg('test', rerank='learned'):.3f} |")


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) in (3, 4) else sys.exit(__doc__)
