"""Count how many passages end inside a sentence, in the Markdown, HTML and PDF files of a folder.

    python scripts/benchmarks/passage_ends.py FOLDER

For comparison it also cuts the same texts after every 200 words.
"""

import re
import sys
from itertools import chain

from bm25db import Index
from bm25db.document.outline import Outline, outline_of

WORDS = 200
SENTENCE_MARK = re.compile(r"[.!?\u3002][\"')\]*_\u2019\u201d]*\Z")
GAP = re.compile(r"(\s*)(.?)")


def is_inside_sentence(text: str, outline: Outline, end: int) -> bool:
    following = GAP.match(text, end)
    assert following
    gap, letter = following.groups()
    edges = chain((start for start, _ in outline.headings), *outline.code)
    if any(end <= edge <= end + len(gap) for edge in edges):
        return False
    if SENTENCE_MARK.search(text, max(0, end - 8), end) or gap.count("\n") > 1 or not letter:
        return False
    return "\n" not in gap or letter.islower()


def main(folder: str) -> None:
    print("| Format | Files | Passages | Cut inside a sentence | If cut every 200 words |\n" + "| --- " * 5 + "|")
    for name, extension in ("Markdown", "md"), ("HTML", "html"), ("PDF", "pdf"):
        with Index(":memory:") as index:
            index.sync(folder, include=[f"*.{extension}", f"*.{extension}.gz"], passages=WORDS)
            ends = [(passage["parent"], passage["end"]) for passage in index if passage["id"] != passage["parent"]]
            documents = {id: index.get(id) or {} for id in dict(ends)}
        texts = {id: (document["text"], outline_of(document)) for id, document in documents.items()}
        fixed = [
            (id, word.end()) for id in texts for word in list(re.finditer(r"\S+", texts[id][0]))[WORDS - 1 :: WORDS]
        ]
        if ends and fixed:
            shares = (
                sum(is_inside_sentence(*texts[id], end) for id, end in cuts) / len(cuts) for cuts in (ends, fixed)
            )
            print(f"| {name} | {len(texts):,} | {len(ends):,} |", *(f"{share:.1%} |" for share in shares))


if __name__ == "__main__":
    main(sys.argv[1])
