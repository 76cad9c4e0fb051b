"""Hits for other programs: a path, or a matching line, on each line."""

import os
import sys
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from bm25db.cli.output import safe
from bm25db.document.documents import Document
from bm25db.document.outline import PAGE_BREAK, Outline, outline_of
from bm25db.index import Index
from bm25db.ingest.text import printable
from bm25db.pipeline.results import Hit

_AT_A_TIME = 20


def show_for_pipe(index: Index, query: str, options: dict[str, Any], as_lines: bool, ends_in_nul: bool) -> int:
    """Returns the number of hits. One that is from no file has its id in place of a path."""
    # Only a hit with a snippet has a location, and that of an unsearched key costs nothing.
    wanted: dict[str, Any] = {"limit": None, **options, "select": ["parent", "start"], "snippets": {"path": 1}}
    paths = {
        _whole_id(hit): (hit.location and hit.location.path) or _whole_id(hit) for hit in index.search(query, **wanted)
    }
    for line in _lines(index, query, wanted, paths) if as_lines else dict.fromkeys(paths.values()):
        if sys.stdout.isatty():
            print(safe(printable(line), spaces=True))
        else:  # As bytes, so that a name that is not UTF-8 still opens its file.
            sys.stdout.buffer.write(os.fsencode(line + "\0" if ends_in_nul else safe(line, spaces=True) + "\n"))
    return len(paths)


def _whole_id(hit: Hit) -> str:
    return str(hit.document.get("parent", hit.id)) if "start" in hit.document else hit.id


def _lines(index: Index, query: str, options: dict[str, Any], paths: dict[str, str]) -> Iterator[str]:
    """Texts are marked a few documents at a time, so that the first lines come soon and memory stays small."""
    ids = list(paths)
    for first in range(0, len(ids), _AT_A_TIME):
        spans: dict[str, list[tuple[int, int]]] = {id: [] for id in ids[first : first + _AT_A_TIME]}
        marking: dict[str, Any] = {
            "within": list(spans),
            "limit": None,
            "offset": 0,
            "snippets": {"text": None},
            "log": False,
        }
        for hit in index.search(query, **options | marking):
            if (snippet := hit.snippets.get("text")) and (id := _whole_id(hit)) in spans:
                shift = snippet.start + (hit.document["start"] if id != hit.id else 0)
                spans[id] += [(shift + start, shift + end) for start, end in snippet.spans]
        for id in filter(spans.get, spans):
            yield from (f"{paths[id]}:{line}" for line in _marked_lines(index.get(id) or {}, spans[id]))


def _marked_lines(document: Document, spans: list[tuple[int, int]]) -> Iterator[str]:
    """Each as NUMBER:TEXT. The number is that of the file's line, or else of the page, or else of the text's line."""
    if not isinstance(text := document.get("text"), str):
        return
    starts = [0, *accumulate(len(line) + 1 for line in text.split("\n"))]
    marked = {at for start, end in spans for at in range(bisect_right(starts, start) - 1, bisect_left(starts, end))}
    # The first line of a page begins with the page break.
    shown = [(starts[at] + text.startswith(PAGE_BREAK, starts[at]), starts[at + 1]) for at in sorted(marked)]
    own = outline_of(document)
    outline = Outline(own.line, own.page) if own.line or own.page else Outline(line=1)
    for (start, end), place in zip(shown, outline.of_parts(text, shown), strict=True):
        yield f"{place.line or place.page}:{safe(text[start : end - 1].expandtabs(), spaces=True)}"
