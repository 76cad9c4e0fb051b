"""A piece of a document with its matches marked, and how it is cut from the text."""

import dataclasses
import html
from dataclasses import dataclass
from itertools import pairwise

import regex

_SENTENCE_START = regex.compile(r"(?:[.!?]\s|[。！？]|\n\s*\n)\s*")
_SPACE = regex.compile(r"\s+")
_LAST_SPACE = regex.compile(r"(?r)\s+")
_CLUSTER = regex.compile(r"\X")


@dataclass(frozen=True)
class Snippet:
    """A piece of a document's text, unchanged, with the places of the query's matches.

    Attributes:
        field: The key that it is from.
        text: The piece.
        spans: The start and end of each match, as offsets into `text`.
        before: Whether the field has more text before it.
        after: Whether the field goes on after it.
        start: Its offset in the field's text or, if the field is a list, in its item.
    """

    field: str
    text: str
    spans: list[tuple[int, int]]
    before: bool = False
    after: bool = False
    start: int = 0
    _match: int = dataclasses.field(default=0, repr=False, compare=False)  # The offset of the best one in the field.

    @property
    def html(self) -> str:
        """The text, escaped, with each match in a <mark> element."""
        return "".join(
            f"<mark>{html.escape(part)}</mark>" if marked else html.escape(part) for part, marked in self.parts()
        )

    def parts(self) -> list[tuple[str, bool]]:
        """The text in pieces, each with whether it is a match."""
        cuts = [0, *(edge for span in self.spans for edge in span), len(self.text)]
        return [(self.text[start:end], at % 2 == 1) for at, (start, end) in enumerate(pairwise(cuts)) if start < end]


def cut(field: str, text: str, spans: list[tuple[int, int]], anchor: int, length: int) -> Snippet:
    """About `length` characters round the anchor, from the start of a sentence if one is near, and between words."""
    start = max(0, min(anchor - length // 4, len(text) - length))
    if start:
        opening = _SENTENCE_START.search(text, start, anchor) or _SPACE.search(text, start, anchor)
        start = opening.end() if opening else min(anchor, _cluster_end(text, start))
    end = len(text)
    if start + length < end:
        space = _LAST_SPACE.search(text, max(anchor + 1, start + length - 30), start + length)
        end = space.start() if space else _cluster_end(text, start + length)
    merged: list[tuple[int, int]] = []
    for first, last in spans:
        if start <= first < end:
            end = max(end, last)
            touches = merged and first - start <= merged[-1][1]
            earlier = merged.pop() if touches else (first - start, 0)
            merged.append((earlier[0], max(earlier[1], last - start)))
    return Snippet(field, text[start:end], merged, start > 0, end < len(text), start, anchor)


def _cluster_end(text: str, at: int) -> int:
    """A cut at or after `at` that leaves accents and emoji whole."""
    return next(cluster.end() for cluster in _CLUSTER.finditer(text, max(0, at - 20)) if cluster.end() >= at)
