"""Time bm25db beside FTS5, tantivy-py and bm25s in one run, and print a table.

    python scripts/benchmarks/benchmark.py LOG... [--corpus FILE.jsonl] [--manual FOLDER] [--scale 0.1] [--plot PNG]

A log has one query a line. One whose queries all start with + or " is run as all-words or phrase queries.
Each measurement has a process of its own, which warms up on the even lines of a log and times each odd line once.
Everything has default options, unless its row says otherwise. Needs the `benchmark` extra, and
Linux or macOS. Meilisearch joins the pages if it is on the PATH.
"""

import argparse
import compileall
import json
import multiprocessing
import os
import random
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median
from typing import Any

import pages
from engines import ENGINES, Document, read, words
from pages import milliseconds, spread

import bm25db

Table = dict[
    str, dict[str, Any]
]  # By measure and engine: a number, or for queries the mean, median and 99th percentile.

EDITS = 300
ADDS = 3000
SMALL_COMMIT = 20
SAMPLED_SECONDS = 12  # A peer that needs longer to warm up is timed on a sample.
SLOW_SECONDS = 12  # A measurement that takes longer is not repeated.


def isolated(task: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(task, *arguments).result()


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def megabytes(folder: Path) -> float:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()) / 1e6


def load(name: str, folder: Path, corpus: Path, *options: Any) -> tuple[float, float]:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    engine = ENGINES[name](folder)
    return (milliseconds(engine.load, corpus, *options) + milliseconds(engine.close)) / 1000, peak_megabytes()


def search(
    name: str, folder: Path, warming: list[str], timed: list[str], kind: str, bonuses: bool = True
) -> tuple[Any, float]:
    with closing(ENGINES[name](folder, **({"bonuses": bonuses} if name == "bm25db" else {}))) as engine:
        engine.search(warming[0], kind)
        deadline, warmed = time.monotonic() + SAMPLED_SECONDS, 0
        while warmed < len(warming) and (name == "bm25db" or time.monotonic() < deadline):
            engine.search(warming[warmed], kind)
            warmed += 1
        sample = timed if warmed == len(warming) else random.Random(0).sample(timed, min(2 * warmed, len(timed)))
        return spread([milliseconds(engine.search, query, kind) for query in sample]), peak_megabytes()


def edited(corpus: Path, share: float, most: int | None = None) -> Iterator[Document]:
    chance = random.Random(most)
    chosen = list(islice((document for document in read(corpus) if chance.random() < share), most))
    chance.shuffle(chosen)
    mark = os.getpid()  # Each round must really change them.
    return (document | {"text": f"{document.get('text', '')} revised {mark}"} for document in chosen)


def edit_and_search(name: str, folder: Path, corpus: Path, share: float, queries: list[str]) -> Any:
    with closing(ENGINES[name](folder)) as engine:
        pairs = zip(edited(corpus, share, EDITS), queries * EDITS, strict=False)
        return spread(
            [milliseconds(engine.replace, [one]) + milliseconds(engine.search, query) for one, query in pairs][10:]
        )


def edit_and_find(name: str, folder: Path, corpus: Path, share: float) -> Any:
    """The times to give a document a word that no other has, and to search for that word."""
    edits, searches = [], []
    with closing(ENGINES[name](folder)) as engine:
        for number, document in enumerate(edited(corpus, share, EDITS // 2)):
            edits.append(milliseconds(engine.replace, [document | {"title": f"unique{number}"}]))
            searches.append(milliseconds(engine.search, f"unique{number}"))
    return spread(edits[10:]), spread(searches[10:])


def add_loop(name: str, folder: Path, corpus: Path) -> tuple[float, float]:
    """The mean time of a durable add, closing included, and the longest. It works on a copy."""
    copy = shutil.copytree(folder, folder.with_name("added"))
    os.sync()
    engine, documents = ENGINES[name](copy), islice(read(corpus), ADDS)
    times = [milliseconds(engine.replace, [one | {"_id": f"new {one['_id']}"}]) for one in documents]
    times.append(milliseconds(engine.close))
    shutil.rmtree(copy)
    return sum(times) / (len(times) - 1), max(times)


def after_commits(folder: Path, warming: list[str], timed: list[str]) -> float:
    with closing(ENGINES["bm25db"](folder)) as engine:
        for query in warming:
            engine.search(query)
        warm, after = sum(milliseconds(engine.search, query) for query in timed[: 2 * EDITS : 2]), 0.0
        for number, query in enumerate(timed[1 : 2 * EDITS : 2]):
            engine.replace([{"id": f"note{number}", "title": "Note", "text": warming[number]}])
            after += milliseconds(engine.search, query)
    return after / warm


def churn(name: str, folder: Path, corpus: Path) -> float:
    """Replace a fifth of the documents in small commits. Returns the longest commit, in milliseconds."""
    documents, longest = edited(corpus, 0.2), 0.0
    with closing(ENGINES[name](folder)) as engine:
        while batch := list(islice(documents, SMALL_COMMIT)):
            longest = max(longest, milliseconds(engine.replace, batch))
    return longest


def cold_start(folder: Path, queries: list[str]) -> list[float]:
    """The times of a search, of one with a flag, and of the imports alone. An install compiles bytecode too."""
    compileall.compile_dir(Path(bm25db.__file__).parent, quiet=1)
    runs = []
    for query in queries:
        plain = ["-m", "bm25db", "search", str(folder / "index.db"), " ".join(words(query))]
        commands = plain, [*plain, "--limit=10"], ["-c", "import sqlalchemy, numpy, typer"]
        runs.append([milliseconds(subprocess.check_output, [sys.executable, *command]) for command in commands])
    return [median(times) for times in zip(*runs, strict=True)]


def scaled(corpus: Path, scale: float, out: Path) -> Path:
    """A smaller corpus is the first part. A larger one joins half of each text to half of another's."""
    documents, chance = list(read(corpus)), random.Random(0)
    with out.open("w", encoding="utf-8") as file:
        for number in range(round(len(documents) * scale)):
            document = documents[number % len(documents)]
            if number >= len(documents):
                one, other = document["text"].split(), chance.choice(documents)["text"].split()
                document = document | {
                    "_id": f"r{number}",
                    "text": " ".join(one[: len(one) // 2] + other[len(other) // 2 :]),
                }
            file.write(json.dumps(document, ensure_ascii=False) + "\n")
    return out


def workloads(logs: list[Path]) -> Iterator[tuple[str, list[str], list[str], str]]:
    """The name, warming queries, timed queries and kind of each."""
    for log in logs:
        lines = [line for line in log.read_text("utf-8").splitlines() if words(line)]
        yield (
            log.stem,
            lines[::2],
            lines[1::2],
            {"+": "all", '"': "phrase"}.get("".join({line[0] for line in lines}), "any"),
        )
    lines = [" ".join(words(line)) for line in logs[0].read_text("utf-8").splitlines() if words(line)]
    yield "filtered", lines[::2], lines[1::2], "filtered"


def measure(arguments: argparse.Namespace, corpus: Path, work: Path) -> Table:
    table: Table = {}
    folders = {name: work / name for name in arguments.engines}
    libraries = [name for name in folders if name != "Meilisearch"]  # A server's memory is not its client's.

    def typical(task: Callable[..., Any], names: list[str], *rest: Any) -> Iterator[tuple[str, Any]]:
        """The engines take turns, so that a busy spell of the machine hits all, and each keeps its median round."""
        rounds: dict[str, list[Any]] = {name: [] for name in names}
        for _ in range(arguments.rounds):
            for name in list(names):
                start = time.monotonic()
                rounds[name].append(isolated(task, name.replace("worn", "bm25db"), folders[name], *rest))
                if time.monotonic() - start > SLOW_SECONDS * (2 if task is load else 1):
                    names.remove(name)
        return ((name, sorted(results)[len(results) // 2]) for name, results in rounds.items())

    def put(measure: str, name: str, value: Any) -> None:
        table.setdefault(measure, {})[name] = value
        print(measure, name, value, file=sys.stderr)

    for name, (seconds, memory) in typical(load, list(folders), corpus):
        put("load, s", name, seconds)
        put("memory loading, MB", name, memory if name in libraries else None)
        put("size, MB", name, megabytes(folders[name]))
    for name, (seconds, _) in typical(load, [name for name in folders if name == "bm25db"], corpus, 2):
        put("load with `workers=2`, s", name, seconds)
        if fts5 := table["load, s"].get("FTS5"):
            put("load, times FTS5's", name, table["load, s"][name] / fts5)
            put("load with `workers=2`, times FTS5's", name, seconds / fts5)
    searches = list(workloads(arguments.logs))
    for label, warming, timed, kind in searches:
        able = [name for name in libraries if kind in ENGINES[name].kinds]
        for name, (times, memory) in typical(search, able, warming, timed, kind):
            put(f"{label}, ms", name, times)
            put("memory searching, MB", name, max(memory, table.get("memory searching, MB", {}).get(name, 0)))
        for name, (times, _) in typical(
            search, [name for name in able if name == "bm25db"], warming, timed, kind, False
        ):
            put(f"{label} with `bonuses=False`, ms", name, times)
    _, warming, timed, kind = searches[0]
    if "bm25db" in folders:
        copy = shutil.copytree(folders["bm25db"], work / "copy")
        put("a query after a commit, times a warm one", "bm25db", isolated(after_commits, copy, warming, timed))
        for label, options in pages.first_times(corpus):
            put(f"{label}, ms", "bm25db", isolated(partial(pages.first_time, **options), folders["bm25db"], timed[0]))
        command, with_flag, imports = cold_start(folders["bm25db"], timed[:15])
        put("cold command, ms", "bm25db", command)
        put("importing sqlalchemy, numpy and typer, ms", "bm25db", imports)
        put("cold command, times those imports", "bm25db", command / imports)
        put("cold command with a flag, times those imports", "bm25db", with_flag / imports)
    if "bm25db" in folders and arguments.scale <= 1:
        folders["worn"] = shutil.copytree(folders["bm25db"], work / "worn")
        put("longest commit while replacing a fifth, ms", "bm25db", isolated(churn, "bm25db", folders["worn"], corpus))
        put("size after that, times fresh", "bm25db", megabytes(folders["worn"]) / megabytes(folders["bm25db"]))
        for label, *workload in searches[:2]:
            means = {name: times[0] for name, (times, _) in typical(search, ["bm25db", "worn"], *workload)}
            put(f"{label} after that, times fresh", "bm25db", means["worn"] / means["bm25db"])
    share = 2 * EDITS / sum(1 for _ in read(corpus))
    editable = [name for name in libraries if hasattr(ENGINES[name], "replace")]
    for name, (mean, longest) in typical(add_loop, [name for name in editable if name != "tantivy-py"], corpus):
        put("an add in a loop, closing included, ms", name, mean)
        put("the longest of those, ms", name, longest)
    for name, times in typical(edit_and_search, list(editable), corpus, share, searches[0][2]):
        put("replace one and search, ms", name, times)
    for name, (edits, searches_after) in typical(edit_and_find, editable, corpus, share):
        put("replace one, ms", name, edits)
        put("then find its unique word, ms", name, searches_after)
    typists = [name for name in arguments.engines if hasattr(ENGINES[name], "page")]
    halves = [[" ".join(words(line)) for line in half] for half in (warming, timed)]
    for name, times in typical(pages.typing, list(typists), *halves, False):
        put("a page, ms", name, times)
    if "bm25db" in folders:
        for name, times in typical(pages.typing, ["bm25db"], *halves, True):
            put("a page with fuzzy, ms", name, times)
        put(
            "snippets of ten 1 MB hits, times the search",
            "bm25db",
            isolated(pages.book_snippets, work / "books", corpus, timed),
        )
        repeated, pasted = isolated(pages.cliffs, folders["bm25db"], corpus)
        put("a filter on long texts, repeated, ms", "bm25db", repeated)
        put("3,000 pasted characters with fuzzy, ms", "bm25db", pasted)
    if arguments.manual:
        queries = pages.manual(arguments.manual, work / "manual.jsonl")
        for name in typists:
            isolated(load, name, folders[name], work / "manual.jsonl")
        for name, times in typical(pages.typing, typists, queries[::2], queries[1::2], False):
            put("a page on a manual, ms", name, times)
    return dict(sorted(table.items(), key=lambda row: not row[0].startswith("a page")))


def markdown(table: Table, names: list[str]) -> str:
    def cell(value: Any) -> str:
        if isinstance(value, tuple):
            return "{} ({}, {})".format(*map(cell, value))
        return "" if value is None else f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"

    rows = [["mean (median, 99th percentile)", *names], ["---"] * (len(names) + 1)]
    rows += [[measure, *(cell(values.get(name)) for name in names)] for measure, values in table.items()]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def plot(table: Table, names: list[str], path: Path) -> None:
    from matplotlib.figure import Figure

    timed = {key[:-4]: row for key, row in table.items() if len(row) > 1 and isinstance(row.get("bm25db"), tuple)}
    figure = Figure((8, 0.45 * len(timed) + 1.3), layout="constrained")
    axes = figure.subplots()
    for name, marker in zip(names, "osD^v", strict=False):
        points = [(row[name][0], at) for at, row in enumerate(timed.values()) if isinstance(row.get(name), tuple)]
        if points:
            axes.scatter(*zip(*points, strict=True), label=name, marker=marker, s=55, zorder=3 + (name == "bm25db"))
    axes.set(xscale="log", xlabel="mean time in milliseconds; further left is faster", ylim=(len(timed) - 0.5, -0.5))
    axes.set_yticks(range(len(timed)), list(timed))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.grid(color="0.9")
    figure.legend(loc="outside upper center", ncols=len(names), frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("logs", type=Path, nargs="+", help="the first also gives the filtered queries and the pages'")
    parser.add_argument("--corpus", type=Path, help="JSON Lines with an id, title and text; built unless given")
    parser.add_argument("--manual", type=Path, help="a folder from make_manual.py, for pages on long documents")
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=list(ENGINES))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=".") as folder:  # The system's temporary folder may be in memory.
        work = Path(folder).resolve()
        corpus = arguments.corpus or work / "corpus.jsonl"
        if not arguments.corpus:
            subprocess.run([sys.executable, Path(__file__).with_name("make_corpus.py"), corpus], check=True, stdout=2)
        if arguments.scale != 1:
            corpus = isolated(scaled, corpus, arguments.scale, work / "scaled.jsonl")
        table = measure(arguments, corpus, work)
    print(markdown(table, arguments.engines))
    if arguments.plot:
        plot(table, arguments.engines, arguments.plot)


if __name__ == "__main__":
    main()
