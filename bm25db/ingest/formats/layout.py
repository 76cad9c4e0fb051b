"""Putting a document together from its parts, and choosing its title."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from bm25db.document import outline
from bm25db.document.documents import Document

_OPENING = 3000  # Characters: about a page.
_MAX_HEADING = 300
_PLACEHOLDER = re.compile(
    r"(?i)microsoft \w+ - .*|\(?(?:anonymous|untitled|unknown(?: title)?|(?:untitled )?document) ?\d*\)?"
)


class Part(NamedTuple):
    text: str
    heading: str = ""  # The heading with which the part begins.
    is_code: bool = False


def assembled(parts: Iterable[Part], *, line: int | None = None, page: int | None = None) -> Document:
    """The parts, each on a line of its own. The title is the heading that opens them, if there is one."""
    texts, headings, code, offset = [], [], [], 0
    for part in parts:
        if heading := " ".join(part.heading.split())[:_MAX_HEADING]:
            headings.append((offset, heading))
        if part.is_code:
            code.append((offset, offset + len(part.text)))
        texts.append(part.text)
        offset += len(part.text) + 1
    text = "\n".join(texts)
    title = headings[0][1] if headings and not text[: headings[0][0]].strip() else ""
    stored = outline.Outline(line, page, tuple(headings), tuple(code)).stored()
    return {"title": title, "text": text, outline.KEY: stored}


def confirmed(title: str, text: str) -> str:
    """A title from a file's properties, if its first page shows it. Others come from a template or a printer driver."""
    words, shown = (" ".join(re.findall(r"[^\W_]+", part.casefold())) for part in (title, text[:_OPENING]))
    return unless_placeholder(" ".join(title.split())) if words and f" {words} " in f" {shown} " else ""


def unless_placeholder(title: str) -> str:
    return "" if _PLACEHOLDER.fullmatch(title) else title
