"""Time exact cosine search over random vectors beside sqlite-vec, and print a table.

    python scripts/benchmarks/benchmark_vectors.py [SIZE...]

Needs the `benchmark` extra.
"""

import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from benchmark import isolated, megabytes, milliseconds, peak_megabytes

DIMENSION, BATCH, QUERIES = 384, 50_000, 15


def batches(size: int) -> Iterator[dict[int, Any]]:
    chance = np.random.default_rng(0)
    for start in range(0, size, BATCH):
        yield dict(enumerate(chance.standard_normal((min(BATCH, size - start), DIMENSION), np.float32), start))


def ours(folder: Path, size: int) -> Callable[[Any, bool], Any]:
    from bm25db import Index

    index = Index(folder / "index.db")
    for batch in batches(size):
        index.add_many({"id": id, "shelf": id % 100} for id in batch)
        index.add_vectors(batch)
    return lambda vector, few: index.search(mode="semantic", vector=vector, where={"shelf": 7} if few else None)


def theirs(folder: Path, size: int) -> Callable[[Any, bool], Any]:
    import apsw  # Many builds of sqlite3 cannot load extensions.
    import sqlite_vec

    db = apsw.Connection(str(folder / "index.db"))
    db.enable_load_extension(True)
    sqlite_vec.load(db)
    db.execute(
        f"CREATE VIRTUAL TABLE IF NOT EXISTS v USING vec0(e float[{DIMENSION}] distance_metric=cosine, shelf int)"
    )
    with db:
        for batch in batches(size):
            rows = ((id, row.tobytes(), id % 100) for id, row in batch.items())
            db.executemany("INSERT INTO v (rowid, e, shelf) VALUES (?, ?, ?)", rows)
    nearest = "SELECT rowid, distance FROM v WHERE e MATCH ? AND k = 10"
    return lambda vector, few: db.execute(nearest + " AND shelf = 7" * few, [vector.tobytes()]).fetchall()


def load(engine: Any, folder: Path, size: int) -> None:
    engine(folder, size)


def measure(engine: Any, folder: Path) -> list[float]:
    search = engine(folder, 0)
    queries = np.random.default_rng(1).standard_normal((QUERIES, DIMENSION), np.float32)
    first = milliseconds(search, queries[0], False)
    later = [median(milliseconds(search, query, few) for query in queries) for few in (False, True)]
    return [first, *later, peak_megabytes(), megabytes(folder)]


def main(sizes: list[int]) -> None:
    print(
        "| vectors | | first query, ms | later, ms | 1% pass a filter, ms | memory, MB | file, MB |\n|" + " --- |" * 7
    )
    for size in sizes:
        for name, engine in ("bm25db", ours), ("sqlite-vec", theirs):
            with tempfile.TemporaryDirectory(dir=".") as folder:
                isolated(load, engine, Path(folder), size)
                cells = (f"{value:,.{int(value < 100)}f}" for value in isolated(measure, engine, Path(folder)))
                print(f"| {size:,} | {name} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main(list(map(int, sys.argv[1:])) or [100_000, 1_000_000])
