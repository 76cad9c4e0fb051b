"""Print how a file and a cluster of three shards rank the same collections.

    python scripts/tools/opensearch_nodes.py PREFIX python scripts/benchmarks/cluster_quality.py FOLDER...

A folder has BEIR's layout. For a manual from make_manual.py, the figure is how often a title finds its page first.
"""

import os
import sys
import tempfile
from pathlib import Path
from statistics import fmean

from bm25db import Cluster, Index, RecordFile, Searchable, load_collection
from bm25db.evaluation.metrics import evaluate


def figure(index: Searchable, folder: Path) -> str:
    index.add_many(RecordFile(next(folder.glob("corpus.jsonl*"))))
    if (folder / "qrels/titles.tsv").exists():
        titles = load_collection(folder, split="titles")
        found = {id: index.ids(text, syntax=False, limit=1) for id, text in titles.queries.items()}
        return f"{fmean(not titles.judgments[id].keys().isdisjoint(ids) for id, ids in found.items()):.1%}"

    def search(text: str, depth: int) -> list[tuple[str, float]]:
        return [(hit.id, hit.score) for hit in index.search(text, syntax=False, limit=depth)]

    return f"{evaluate(search, load_collection(folder), depth=10).means['ndcg@10']:.3f}"


def main(folders: list[Path]) -> None:
    print("| | File | Cluster |\n| --- | --- | --- |")
    for folder in folders:
        language, url = "german" if folder.name.endswith("-de") else "english", os.environ["BM25DB_TEST_OPENSEARCH"]
        with (
            tempfile.TemporaryDirectory() as work,
            Index(Path(work, "index.db"), language=language) as index,
            Cluster(f"{url}/quality-{folder.name}", language=language, shards=3) as cluster,
        ):
            print(f"| {folder.name} | {figure(index, folder)} | {figure(cluster, folder)} |", flush=True)


if __name__ == "__main__":
    main(list(map(Path, sys.argv[1:]))) if sys.argv[1:] else sys.exit(__doc__)
