"""Where the parts of a document's `text` were in its file. A reader stores this under the unsearched key `outline`."""

from bisect import bisect_right
from collections.abc import Mapping
from operator import itemgetter
from typing import Any

import msgspec

KEY = "outline"
PAGE_BREAK = "\f"


class Outline(msgspec.Struct, frozen=True, omit_defaults=True):
    line: int | None = None  # The file's line on which the text begins, if the text's lines are the file's.
    page: int | None = None  # The page on which it begins, if PAGE_BREAK stands between its pages.
    headings: tuple[tuple[int, str], ...] = ()  # Each with the offset at which it begins, ascending.

    def stored(self) -> dict[str, Any]:
        value: dict[str, Any] = msgspec.to_builtins(self)
        return value

    def heading_at(self, offset: int) -> str | None:
        before = bisect_right(self.headings, offset, key=itemgetter(0))
        return self.headings[before - 1][1] if before else None

    def of_part(self, text: str, start: int, end: int) -> "Outline":
        """The outline of `text[start:end]`. It begins with the heading that it stands under."""
        first, last = (bisect_right(self.headings, offset, key=itemgetter(0)) for offset in (start, end - 1))
        headings = self.headings[max(0, first - 1) : max(first, last)]
        return Outline(
            line=self.line and self.line + text.count("\n", 0, start),
            page=self.page and self.page + text.count(PAGE_BREAK, 0, start),
            headings=tuple((max(0, offset - start), heading) for offset, heading in headings),
        )


def outline_of(document: Mapping[str, Any]) -> Outline:
    """An empty one, if the document has none that makes sense."""
    try:
        return msgspec.convert(document.get(KEY, {}), Outline)
    except msgspec.ValidationError:
        return Outline()
