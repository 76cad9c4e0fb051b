"""Print nDCG@10 by keywords for whole documents, for passages and for cuts of fixed length.

    python scripts/benchmarks/passage_quality.py COLLECTION

The BEIR collection is measured as it is, and with every ten of its documents joined into a long one, in which each
stands under its title as a heading. A long one is relevant if one of its parts is. A document ranks as its best piece.
"""

import gzip
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytrec_eval

from bm25db import Index, load_collection

WORDS = 100
OVERLAP = WORDS // 5  # The most that passages have.
JOINED = 10

Documents = list[dict[str, Any]]
Judgments = dict[str, dict[str, int]]


def joined(documents: Documents, judgments: Judgments) -> tuple[Documents, Judgments]:
    groups = [documents[start : start + JOINED] for start in range(0, len(documents), JOINED)]
    owners = {part["id"]: group[0]["id"] for group in groups for part in group}
    long = [
        {"id": group[0]["id"], "text": "\n\n".join(f"## {part['title']}\n\n{part['text']}" for part in group)}
        for group in groups
    ]
    return long, {
        query: {owners[id]: grades[id] for id in sorted(grades, key=grades.__getitem__) if id in owners}
        for query, grades in judgments.items()
    }


def fixed_cuts(documents: Documents) -> Iterator[dict[str, Any]]:
    for document in documents:
        words = document["text"].split()
        for start in range(0, max(1, len(words) - OVERLAP), WORDS - OVERLAP):
            yield document | {"id": f"{document['id']}#{start}", "text": " ".join(words[start : start + WORDS])}


def ndcg(way: str, documents: Documents, queries: dict[str, str], judgments: Judgments) -> float:
    run = {}
    with Index(":memory:") as index:
        index.add_many(
            fixed_cuts(documents) if way == "cuts" else documents, passages=WORDS if way == "passages" else None
        )
        for query, text in queries.items():
            ids = dict.fromkeys(hit.id.partition("#")[0] for hit in index.search(text, limit=100, syntax=False))
            run[query] = {id: -float(rank) for rank, id in enumerate(ids)}
    results = pytrec_eval.RelevanceEvaluator(judgments, {"ndcg_cut.10"}).evaluate(run)
    return sum(result["ndcg_cut_10"] for result in results.values()) / len(queries)


def main(folder: Path) -> None:
    collection, source = load_collection(folder), next(folder.glob("corpus.jsonl*"))
    lines = (gzip.decompress(source.read_bytes()) if source.suffix == ".gz" else source.read_bytes()).splitlines()
    corpus = [{"id": one["_id"], "title": one.get("title", ""), "text": one["text"]} for one in map(json.loads, lines)]
    print(f"| | Whole | `passages={WORDS}` | Cut every {WORDS} words |\n" + "| --- " * 4 + "|")
    rows = {"As it is": (corpus, collection.judgments), "Joined": joined(corpus, collection.judgments)}
    for name, (documents, judgments) in rows.items():
        figures = (ndcg(way, documents, collection.queries, judgments) for way in ("whole", "passages", "cuts"))
        print(f"| {name} |", *(f"{figure:.3f} |" for figure in figures))


if __name__ == "__main__":
    main(Path(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)
