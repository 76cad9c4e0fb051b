"""Print how often bm25db and its peers put the right page first, in the mean over manuals from make_manual.py.

    python scripts/benchmarks/known_pages.py FOLDER...

Needs the `benchmark` and `test` extras. Meilisearch takes part if `meilisearch` is on the PATH.
"""

import sys
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from engines import ENGINES, Bm25db, id_of
from quality import loaded

from bm25db import load_collection

SPLITS = {"titles": "its title", "headings": "a heading", "index": "an index entry"}
CONTENDERS = {"bm25db": Bm25db, "bm25db, `bonuses=False`": partial(Bm25db, bonuses=False)} | ENGINES


def share_first(engine: Any, folder: Path, split: str) -> float:
    collection = load_collection(folder, split=split)
    return fmean(
        any(id_of(hit) in collection.judgments[id] for hit in engine.search(text, "plain")[:1])
        for id, text in collection.queries.items()
    )


def main(folders: list[Path]) -> None:
    print("| |", " | ".join(SPLITS.values()), "|\n|" + " --- |" * (len(SPLITS) + 1))
    for name, make in CONTENDERS.items():
        shares = []
        for folder in folders:
            with loaded(make, folder) as engine:
                shares.append([share_first(engine, folder, split) for split in SPLITS])
        print(f"| {name} |", " | ".join(f"{fmean(column):.1%}" for column in zip(*shares, strict=True)), "|")
        if make is Bm25db:
            for folder, own in zip(folders, shares, strict=True):
                print(f"| in {folder.name} |", " | ".join(f"{share:.1%}" for share in own), "|")


if __name__ == "__main__":
    main(list(map(Path, sys.argv[1:]))) if sys.argv[1:] else sys.exit(__doc__)
