"""Plain text, source code and reStructuredText, which are indexed as they are."""

import re

from bm25db.document import outline
from bm25db.document.documents import Document
from bm25db.ingest.formats.reading import Reading, decode

_UNDERLINED = re.compile(r"^[ \t]*+([^\w\n]{0,2}\w.{0,200})\n[ \t]*+([=*#~^-])\2{2,}+[ \t]*$", re.MULTILINE)
# What may stand above a title: a comment, label or field of reStructuredText, with its indented lines.
_PREAMBLE = re.compile(r"^(?:\.\.|:\w).*(?:\n+[ \t].*)*", re.MULTILINE)
_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_EMBEDDED = re.compile(r"(?<=;base64,)[A-Za-z0-9+/=]+")  # A picture or font in a data: URL.


def uncoloured(text: str) -> str:
    """Without a terminal's colour codes, which would become part of the next word."""
    return _COLOUR.sub("", text)


def _text(data: bytes, reading: Reading) -> str:
    return _EMBEDDED.sub("", uncoloured(decode(data, reading)))


def read(data: bytes, reading: Reading) -> Document:
    return {"text": _text(data, reading), outline.KEY: outline.Outline(line=1).stored()}


def underlined(data: bytes, reading: Reading) -> Document:
    """Text whose headings are underlined."""
    text = _text(data, reading)
    headings = tuple((found.start(1), found[1].strip()) for found in _UNDERLINED.finditer(text))
    opens = headings and not re.search(r"\w", _PREAMBLE.sub("", text[: headings[0][0]].rstrip()))
    stored = outline.Outline(line=1, headings=headings).stored()
    return {"title": headings[0][1] if opens else "", "text": text, outline.KEY: stored}
