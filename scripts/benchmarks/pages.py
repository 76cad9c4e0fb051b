"""What an application asks of its search: a whole results page at every keystroke, just after a commit."""

import gzip
import json
import random
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from statistics import fmean, median
from typing import Any

from engines import ENGINES, id_of, read

MANUAL_QUERIES = 300
PEER_SECONDS = 40  # A peer whose commits are slow is timed on the queries that fit.
BOOK_BYTES = 1_000_000


def milliseconds(action: Callable[..., Any], *arguments: Any, **options: Any) -> float:
    start = time.perf_counter()
    action(*arguments, **options)
    return (time.perf_counter() - start) * 1000


def spread(times: list[float]) -> tuple[float, float, float]:
    return fmean(times), median(times), sorted(times)[len(times) * 99 // 100]


def keystrokes(query: str) -> list[str]:
    return [query[:end] for end in range(1, len(query) + 1) if query[end - 1] != " "]


def typing(name: str, folder: Path, warming: list[str], timed: list[str], fuzzy: bool) -> tuple[float, float, float]:
    """It warms up on whole queries only, so no prefix has been seen."""
    times = []
    with closing(ENGINES[name](folder)) as engine:
        for query in warming:
            engine.page(query + " ", fuzzy)
        deadline = time.monotonic() + PEER_SECONDS
        for number, query in enumerate(timed):
            if name != "bm25db" and time.monotonic() > deadline:
                break
            engine.replace(
                [{"id": f"note{number}", "title": "Note", "text": f"Noted at {time.time()}", "source": "new"}]
            )
            times += [milliseconds(engine.page, typed, fuzzy) for typed in keystrokes(query)]
    return spread(times)


def manual(folder: Path, out: Path) -> list[str]:
    """Writes the pages of a collection from make_manual.py, with their chapter as `source`. Returns some queries."""
    with gzip.open(folder / "corpus.jsonl.gz") as pages, out.open("w", encoding="utf-8") as file:
        for page in map(json.loads, pages):
            file.write(json.dumps(page | {"source": page["_id"].partition("/")[0][:12]}) + "\n")
    return random.Random(0).sample([query["text"] for query in read(folder / "queries.jsonl")], MANUAL_QUERIES)


def first_time(folder: Path, query: str, **options: Any) -> float:
    """In a fresh process, after one plain search."""
    with closing(ENGINES["bm25db"](folder)) as engine:
        engine.index.search(query)
        return milliseconds(engine.index.search, query if "where" in options else "", **{"where": {}} | options)


def first_times(corpus: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    ids = random.Random(0).sample([id_of(document) for document in read(corpus)], 5000)
    yield "first sort by title", {"sort": "title"}
    yield "first facets", {"facets": ["source", "year"]}
    yield "first filter of 5,000 ids", {"where": {"_id": ids}}


def cliffs(folder: Path, corpus: Path) -> tuple[float, float]:
    """The repeat of a filter on the long texts, and 3,000 pasted characters with `fuzzy`."""
    pasted = " ".join(document["text"] for document in islice(read(corpus), 100))[:3000]
    with closing(ENGINES["bm25db"](folder)) as engine:
        repeats = [milliseconds(engine.index.count, where={"text": {"prefix": "A"}}) for _ in range(2)]
        return repeats[1], milliseconds(engine.index.search, pasted, fuzzy=True)


def book_snippets(folder: Path, corpus: Path, queries: list[str]) -> float:
    """How many times as long a search for ten books takes with snippets."""
    documents, books = read(corpus), []
    for number in range(10):
        parts, size = [], 0
        while size < BOOK_BYTES and (document := next(documents, None)):
            parts.append(document["text"])
            size += len(parts[-1])
        books.append({"id": number, "title": f"Book {number}", "text": "\n".join(parts)})
    folder.mkdir()
    with closing(ENGINES["bm25db"](folder)) as engine:
        engine.replace(books)
        full = [query for query in queries if len(engine.index.search(query)) == len(books)]
        alone, marked = (
            sum(milliseconds(engine.index.search, one, snippets=on) for one in full) for on in (False, True)
        )
    return marked / alone
