"""A text's words, headings and code blocks, and how good a place each gap between two words is for a cut."""

import re
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bm25db.arrays import Integers
from bm25db.document.outline import Outline


class Break(IntEnum):
    """What ends at a gap, from the worst place for a cut to the best."""

    WORD = 0
    CLAUSE = 1
    DOT = 2  # It may be an abbreviation's.
    WRAP = 3  # A line whose sentence seems to go on.
    LINE = 4
    SENTENCE = 5
    SENTENCE_AND_LINE = 6  # In a web page or an Office file, that is a paragraph.
    PARAGRAPH = 7
    SECTION = 8  # A heading or a page begins.


class Heading(NamedTuple):
    start: int
    end: int
    name: str


# Scripts without spaces (Thai to Myanmar, Khmer, kana, Han) count two characters as a word, or they would never split.
_UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_WIDE_STOPS = "\u3002\uff01\uff1f\uff0e\uff61"  # No space follows them.
_STOPS = "!?\u061f\u06d4\u0589\u0964\u0965\u1362\u104b\u17d4"  # Also Arabic, Armenian, Indic, Ethiopic and so on.
_CLOSERS = "[\"')\\]*_\u2019\u201c\u201d\xab\xbb]*+"
_WIDE_END = f"[{_WIDE_STOPS}]++[\u2019\u201d\u300d\u300f\u3011\uff09]*+"
WORD = re.compile(rf"[{_UNSPACED}]{{1,2}}|[^\s{_UNSPACED}{_WIDE_STOPS}]+(?:{_WIDE_END})?|{_WIDE_END}")

_STOP = re.compile(rf"[.{_STOPS}]{_CLOSERS}(?=\s)|{_WIDE_END}")
# An initial, "e.g", an item's number, a row of dots, or a usual abbreviation. Each is looked for before a dot.
_ABBREVIATION = re.compile(
    r"(?:(?<![^\s(.])(?:[^\W\d_]|[A-Z][rst]|Mrs|Prof|Figs?|Vol|No|vs|cf|al|ca|bzw|approx)|^[ \t]*[\d.]+|\. )\Z",
    re.MULTILINE,
)
_SHORT_WORD = re.compile(r"\b\w{1,3}\Z")
_NEXT_CHARACTER = re.compile(r"\s*+(.?)")
_CLAUSE = re.compile(r"[,;:\u2026](?=\s)|[\u3001\uff0c\uff1b]")
_LINES = re.compile(r"[\n\f\u2029]\s*+")
_CODE = re.compile(
    r"^[ \t>]*+(?:(```++)[^`\n]*+|(?<![^\n]\n)(~~~++).*+)(?:\n.*+)*?(?:\n[ \t>]*+(?P<closed>\1`*|\2~*)[ \t\r]*$|\Z)"
    r"|(?<=\n\n)(?P<indented>(?:(?: {3}|\t).*+\n*+)++)",
    re.MULTILINE,
)
# In a text of unknown format one "#" may start a comment, so it must stand apart.
_MARKDOWN_HEADING = re.compile(r"^(?:#{2,6}|\A#|(?:(?<=\n\n)|(?<=\n\r\n))#(?=.*\n\r?\n)) +(\S.{0,299})", re.MULTILINE)
_HEADING_LINES = re.compile(r"\s*+.*(?:\n[ \t]*(?P<rule>([=*#~^-])\2{2,}+)[ \t]*$)?\s*", re.MULTILINE)


def markdown_outline(text: str) -> Outline:
    """For a text that no reader has described."""
    prose = _CODE.sub(lambda code: "\n" * len(code[0]), text) if "# " in text else ""
    return Outline(headings=tuple((one.start(), one[1].rstrip("# \t\r")) for one in _MARKDOWN_HEADING.finditer(prose)))


def headings(text: str, outline: Outline) -> list[Heading]:
    """Headings with nothing between them count as one, which has the name of the last."""
    found: list[Heading] = []
    for start, name in sorted(outline.headings, key=lambda heading: heading[0]):
        lines = _HEADING_LINES.match(text, start)
        assert lines
        if lines["rule"] and text.endswith(overline := lines["rule"] + "\n", 0, start):
            start -= len(overline)
        if found and start <= found[-1].end:
            start = found.pop().start
        found.append(Heading(start, lines.end(), name))
    return found


def breaks(text: str, starts: Integers, outline: Outline, most: int) -> NDArray[np.int8]:
    """The `Break` before each word, given where they start. A code block of up to `most` words has none inside."""
    found = np.zeros(len(starts) + 1, np.int8)
    found[starts.searchsorted([clause.end() for clause in _CLAUSE.finditer(text)])] = Break.CLAUSE
    for stop in _STOP.finditer(text):
        found[starts.searchsorted(stop.end())] = Break.SENTENCE if _ends_sentence(text, stop) else Break.DOT
    for gap in _LINES.finditer(text):
        word = starts.searchsorted(gap.end())
        found[word] = _line_break(text, gap, found[word] == Break.SENTENCE)
    for start, end, is_certain in _code_blocks(text, outline):
        first, after = starts.searchsorted([start, end])
        inside = found[first + 1 : after]
        inside[inside == Break.PARAGRAPH] = Break.SENTENCE_AND_LINE
        if after - first <= most:
            inside[inside != Break.SECTION] = Break.WORD
        elif is_certain:
            inside[inside == Break.SENTENCE] = Break.CLAUSE
        found[first] = max(found[first], Break.SENTENCE_AND_LINE)
        found[after] = max(found[after], Break.PARAGRAPH)
    for heading in headings(text, outline):
        first, after = starts.searchsorted([heading.start, heading.end])
        found[first + 1 : after + 1] = found[first + 1 : after + 1].clip(max=Break.LINE)  # It stays with what follows.
        found[first] = Break.SECTION
    found[[0, -1]] = Break.SECTION
    return found


def _ends_sentence(text: str, stop: re.Match[str]) -> bool:
    if not stop[0].startswith("."):
        return True
    before = max(0, stop.start() - 12), stop.start()
    if _ABBREVIATION.search(text, *before):
        return False
    following = _NEXT_CHARACTER.match(text, stop.end())
    return not (following and following[1].islower() and _SHORT_WORD.search(text, *before))


def _line_break(text: str, gap: re.Match[str], ends_sentence: bool) -> Break:
    goes_on = not ends_sentence and text[gap.end() : gap.end() + 1].islower()
    if "\f" in gap[0]:
        return Break.WRAP if goes_on else Break.SECTION
    if gap[0].count("\n") > 1 or "\u2029" in gap[0]:
        introduces = text.endswith(":", 0, gap.start())
        return Break.SENTENCE if introduces else Break.PARAGRAPH
    return Break.SENTENCE_AND_LINE if ends_sentence else Break.WRAP if goes_on else Break.LINE


def _code_blocks(text: str, outline: Outline) -> Iterator[tuple[int, int, bool]]:
    """The start and end of each, and whether it is certain: an indented block may be prose."""
    yield from ((start, end, True) for start, end in outline.code)
    for block in _CODE.finditer(text):
        if block["closed"] or (block["indented"] and (block[0].endswith("\n\n") or block.end() == len(text))):
            yield block.start(), block.end(), not block["indented"]
