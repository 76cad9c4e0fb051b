"""Print how often the passage that defines a name is among the first three hits, in folders of source code.

    python scripts/benchmarks/known_definitions.py FOLDER...        needs Universal Ctags

Ctags labels the definitions. The queries are 300 names of functions, methods and types that a folder defines once.
"""

import json
import random
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from statistics import fmean

from bm25db import Index

QUERIES = 300
KINDS = {"class", "enum", "func", "function", "interface", "method", "singletonMethod", "struct", "subroutine", "trait"}


def defined_once(folder: Path) -> dict[str, tuple[str, int]]:
    """Each name with its file and line."""
    command = ["ctags", "-R", "--output-format=json", "--fields=+nl", "--extras=-{anonymous}", "-f", "-"]
    places = defaultdict(list)
    for tag in map(
        json.loads, subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout.splitlines()
    ):
        is_method = (tag.get("language"), tag.get("kind")) == ("Python", "member")
        if (is_method or tag.get("kind") in KINDS) and tag["name"].isidentifier():
            places[tag["name"]].append((tag["path"], tag["line"]))
    return {name: own[0] for name, own in sorted(places.items()) if len(own) == 1}


def finds(index: Index, name: str, path: str, line: int) -> bool:
    passages = (hit.document for hit in index.search(name, syntax=False, limit=3))
    return any(
        f"/{one['parent']}".endswith(f"/{path}") and 0 <= line - one.get("line", 1) <= one["text"].count("\n")
        for one in passages
    )


def main(folders: list[Path]) -> None:
    for folder in folders:
        places = defined_once(folder)
        names = random.Random(1).sample(list(places), min(QUERIES, len(places)))
        with Index(":memory:") as index:
            index.sync(folder, passages=True)
            share = fmean(finds(index, name, *places[name]) for name in names)
            print(f"{folder}: {share:.1%} of {len(names)} names, in {len(index)} passages")


if __name__ == "__main__":
    main(list(map(Path, sys.argv[1:]))) if sys.argv[1:] else sys.exit(__doc__)
