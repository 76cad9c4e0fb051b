"""Hits for other programs: a path, or a matching line, on each line."""

import os
import sys
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from bm25db.cli.output import safe
from bm25db.document.outline import Outline, outline_of
from bm25db.index import Index
from bm25db.ingest.text import printable


def show_for_pipe(index: Index, query: str, options: dict[str, Any], as_lines: bool, ends_in_nul: bool) -> int:
    """Returns the number of hits. One that is from no file has its id in place of a path."""
    # Only a hit with a snippet has a location, and that of an unsearched key costs nothing.
    wanted: dict[str, Any] = {"limit": None, **options, "select": ["parent", "start"], "snippets": {"path": 1}}
    paths = {}
    for hit in index.search(query, **wanted):
        id = str(hit.document.get("parent", hit.id)) if "start" in hit.document else hit.id
        paths[id] = (hit.location and hit.location.path) or id
    if as_lines:
        lines = (f"{path}:{line}" for id, path in paths.items() for line in _matching_lines(index, query, id, options))
    else:
        lines = (path for path in dict.fromkeys(paths.values()))
    for line in lines:
        if sys.stdout.isatty():
            print(safe(printable(line), spaces=True))
        else:  # As bytes, so that a name that is not UTF-8 still opens its file.
            sys.stdout.buffer.write(os.fsencode(line + "\0" if ends_in_nul else safe(line, spaces=True) + "\n"))
    return len(paths)


def _matching_lines(index: Index, query: str, id: str, options: dict[str, Any]) -> Iterator[str]:
    """Each as NUMBER:TEXT. The number is that of the file's line, or else of the page, or else of the text's line."""
    document = index.get(id) or {}
    if not isinstance(text := document.get("text"), str):
        return
    lines = text.split("\n")
    starts = [0, *accumulate(len(line) + 1 for line in lines)]
    spans = index.highlight(query, text, field="text", **options).spans
    marked = {
        at for start, end in spans for at in range(bisect_right(starts, start) - 1, bisect_right(starts, end - 1))
    }
    # A page may begin with a line, whose first character is then the page break.
    shown = [(starts[at] + lines[at].startswith("\f"), starts[at + 1]) for at in sorted(marked)]
    own = outline_of(document)
    outline = Outline(own.line, own.page) if own.line or own.page else Outline(line=1)
    for (start, end), place in zip(shown, outline.of_parts(text, shown), strict=True):
        yield f"{place.line or place.page}:{safe(text[start : end - 1].expandtabs(), spaces=True)}"
