"""Where the parts of a document's `text` were in its file. A reader stores this under the unsearched key `outline`."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from operator import itemgetter
from typing import Any

import msgspec

KEY = "outline"
PAGE_BREAK = "\f"


class Outline(msgspec.Struct, frozen=True, omit_defaults=True):
    line: int | None = None  # The file's line on which the text begins, if the text's lines are the file's.
    page: int | None = None  # The page on which it begins, if PAGE_BREAK stands between its pages.
    headings: tuple[tuple[int, str], ...] = ()  # Each with the offset at which it begins, ascending.
    code: tuple[tuple[int, int], ...] = ()  # The start and end of each code block that the text does not show as one.
    attached: int | None = None  # Where the text of the files within this one begins. It is on none of its pages.

    def stored(self) -> dict[str, Any]:
        value: dict[str, Any] = msgspec.to_builtins(self)
        return value

    def heading_at(self, offset: int) -> str | None:
        before = bisect_right(self.headings, offset, key=itemgetter(0))
        return self.headings[before - 1][1] if before else None

    def of_part(self, text: str, start: int, end: int) -> "Outline":
        """The outline of `text[start:end]`. It begins with the heading that it stands under."""
        return next(self.of_parts(text, [(start, end)]))

    def of_parts(self, text: str, spans: Iterable[tuple[int, int]]) -> Iterator["Outline"]:
        """Like `of_part` for each start and end, in one pass. The starts ascend."""
        line, page, counted = self.line, self.page, 0
        for start, end in spans:
            line = line and line + text.count("\n", counted, start)
            page = page and page + text.count(PAGE_BREAK, counted, start)
            counted = start
            first, last = (bisect_right(self.headings, offset, key=itemgetter(0)) for offset in (start, end - 1))
            headings = self.headings[max(0, first - 1) : max(first, last)]
            headings = tuple((max(0, offset - start), heading) for offset, heading in headings)
            attached = None if self.attached is None or self.attached >= end else max(0, self.attached - start)
            yield Outline(line, None if attached == 0 else page, headings, attached=attached)


def outline_of(document: Mapping[str, Any]) -> Outline:
    """An empty one, if the document has none that makes sense."""
    try:
        return msgspec.convert(document.get(KEY, {}), Outline)
    except msgspec.ValidationError:
        return Outline()
