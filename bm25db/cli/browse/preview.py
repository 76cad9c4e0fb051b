"""One document with its matches marked, and the part of it that is in view."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, takewhile
from typing import Any

from prompt_toolkit.formatted_text import StyleAndTextTuples as Line

from bm25db import Hit, Index, Location, Snippet
from bm25db.cli.output import safe


def styled(marks: Snippet, start: int, end: int, style: str = "", current: int = -1) -> Line:
    """A part of the marked text as one line. The match with the number `current` stands out."""
    pieces = []
    for number in range(bisect_left(marks.spans, start, key=lambda span: span[1]), bisect_left(marks.spans, (end,))):
        first, last = max(start, marks.spans[number][0]), min(end, marks.spans[number][1])
        pieces += [(style, start, first), ("class:current" if number == current else "class:match", first, last)]
        start = last
    texts = [(style, marks.text[first:last]) for style, first, last in [*pieces, (style, start, end)]]
    return [(style, safe(re.sub("[\r\n\f]", "", text).replace("\t", "    "), spaces=True)) for style, text in texts]


class Preview:
    def __init__(self, index: Index, query: str, hit: Hit, options: dict[str, Any]) -> None:
        """`hit` has a snippet. A document without a `text` is shown as all its values."""
        self.hit, text = hit, hit.document.get("text")
        if not isinstance(text, str):
            text = "\n".join(f"{key}: {value}" for key, value in hit.document.items())
        self.marks = index.highlight(query, text, **options)
        best = hit.snippet.start if hit.snippet and hit.snippet.field == "text" else 0
        self.width = 80
        self.go_to(bisect_left(self.marks.spans, (best,)))

    def go_to(self, match: int) -> None:
        self.match = match % max(1, len(self.marks.spans))
        self.offset = self.in_view = self.marks.spans[self.match][0] if self.marks.spans else 0

    def place(self) -> Location:
        """Where the current match is. Only a file's own `outline` gives a hit a line, page or heading."""
        place, outline = self.hit.location or Location(), self.hit.document.get("outline", {})
        line = place.line and outline["line"] + self.marks.text.count("\n", 0, self.offset)
        page = place.page and outline["page"] + self.marks.text.count("\f", 0, self.offset)
        above = [name for at, name in outline.get("headings", ()) if at <= self.offset] if place.heading else []
        return replace(place, line=line, page=page, heading=above[-1] if above else None)

    def scroll(self, rows: int) -> None:
        starts = [start for start, _ in islice(self._rows(self.in_view, max(0, -rows)), max(0, rows) + 1)]
        self.in_view = starts[-1] if starts else 0

    def lines(self, width: int, height: int) -> list[Line]:
        self.width, place, document = max(2, width), self.place(), self.hit.document
        about = [f"match {self.match + 1:,} of {len(self.marks.spans):,}"] if self.marks.spans else []
        about += [f"{name} {number}" for name, number in (("line", place.line), ("page", place.page)) if number]
        about += [place.heading] if place.heading else []
        about += [f"{key}: {document[key]}" for key in ("from", "date", "not_read") if key in document]
        name = safe(self.hit.id)
        lines: list[Line] = [[("bold", name if len(name) <= width else "…" + name[1 - width :])]]
        lines.append([("class:faint", safe(" · ".join(about)))])
        rows = islice(self._rows(self.in_view, height // 4), height)
        return lines + [styled(self.marks, start, end, current=self.match) for start, end in rows]

    def _rows(self, offset: int, above: int) -> Iterator[tuple[int, int]]:
        """The start and end of each wrapped row, from so many above the offset. The text may be one huge line."""
        text, room = self.marks.text, self.width - 1
        row = re.compile(rf"[^\n\f]{{0,{room}}}[\n\f]|.{{1,{room}}}(?: |\Z)|.{{1,{room}}}")
        near = max(0, offset - (above + 1) * self.width)
        far = max(0, near - 100 * self.width)
        starts = (found.start() for found in row.finditer(text, max(far, text.rfind("\n", far, near) + 1)))
        earlier = list(takewhile(lambda start: start <= offset, starts))[-above - 1 :]
        return (found.span() for found in row.finditer(text, earlier[0] if earlier else 0))
