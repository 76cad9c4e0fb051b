"""Print nDCG@10 of bm25db and its peers, with default settings, on every BEIR collection in a folder.

    python scripts/benchmarks/quality.py FOLDER

A collection whose name ends in -de is read as German. Needs the `benchmark` and `test` extras.
"""

import gzip
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import pytrec_eval
from engines import ENGINES, id_of

from bm25db import load_collection


@contextmanager
def loaded(make: Callable[[Path, str], Any], folder: Path) -> Iterator[Any]:
    """An engine that holds the collection's documents."""
    source = next(folder.glob("corpus.jsonl*"))
    with tempfile.TemporaryDirectory() as work:
        corpus, home = Path(work, "corpus.jsonl"), Path(work, "index")
        corpus.write_bytes(gzip.decompress(source.read_bytes()) if source.suffix == ".gz" else source.read_bytes())
        home.mkdir()
        with closing(make(home, "german" if folder.name.endswith("-de") else "english")) as engine:
            engine.load(corpus)
            yield engine


def ndcg(name: str, folder: Path) -> float:
    collection = load_collection(folder)
    with loaded(ENGINES[name], folder) as engine:
        run = {
            id: {id_of(document): -float(rank) for rank, document in enumerate(engine.search(text, "plain"))}
            for id, text in collection.queries.items()
        }
    results = pytrec_eval.RelevanceEvaluator(collection.judgments, {"ndcg_cut.10"}).evaluate(run)
    return sum(result["ndcg_cut_10"] for result in results.values()) / len(collection.queries)


def main(root: Path) -> None:
    folders = sorted(folder for folder in root.iterdir() if (folder / "qrels").is_dir())
    print("| |", " | ".join(folder.name for folder in folders), "|\n|" + " --- |" * (len(folders) + 1))
    for name in ENGINES:
        print(f"| {name} |", " | ".join(f"{ndcg(name, folder):.3f}" for folder in folders), "|")


if __name__ == "__main__":
    main(Path(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)
