"""Plain text, source code and reStructuredText, which keep their lines."""

import json
import re
from html import unescape

from bm25db.document import outline
from bm25db.document.definitions import code_headings
from bm25db.document.documents import Document
from bm25db.ingest.formats.reading import Reading, decode
from bm25db.ingest.text import uncoloured

_UNDERLINED = re.compile(r"^[ \t]*+([^\w\n]{0,2}\w.{0,200})\n[ \t]*+([=*#~^-])\2{2,}+[ \t]*$", re.MULTILINE)
# What may stand above a title: a comment, label or field of reStructuredText, with its indented lines.
_PREAMBLE = re.compile(r"^(?:\.\.|:\w).*(?:\n+[ \t].*)*", re.MULTILINE)
_EMBEDDED = re.compile(r"(?<=;base64,)[A-Za-z0-9+/=]+")  # A picture or font in a data: URL.
_JSON = re.compile(r'(?:\s|//.*+)*+[\[{](?:[\[{,\s\d.-]|[]}\s]++,|//.*+|null|true|false)*+"')
_JSON_ESCAPES = re.compile(r'(?:\\(?:u[0-9a-fA-F]{4}|["\\/bfnrt]))+')
_XML = re.compile(r"\s*<(?:\?xml|[!a-zA-Z])")
_XML_ESCAPE = re.compile(r"&#?\w+;")
_UNPRINTABLE = re.compile(r"[\0-\x1a\x1c-\x1f\ud800-\udfff]")  # All but the escape that starts a colour code.
# Only headers, among them a sender and one that mail programs write. A note or a patch may start with "From:" too.
_HEADERS = rb"(?:(?:[!-9;-~]++:|[ \t]).*+\n)*?"
_MESSAGE = re.compile(rb"(?=%bFrom:)%b(?:Message-I[Dd]|M(?:IME|ime)-Version|Received):" % (_HEADERS, _HEADERS))


def _text(data: bytes, reading: Reading) -> str:
    return _EMBEDDED.sub("", uncoloured(_unescaped(decode(data, reading))))


def _unescaped(text: str) -> str:
    """JSON or XML with the characters that its escapes stand for. A line break becomes a space, to keep the lines."""
    if _JSON.match(text):
        return _JSON_ESCAPES.sub(lambda run: _UNPRINTABLE.sub(" ", json.loads(f'"{run[0]}"')), text)
    if _XML.match(text):
        return _XML_ESCAPE.sub(lambda escape: _UNPRINTABLE.sub(" ", unescape(escape[0])), text)
    return text


def read(data: bytes, reading: Reading) -> Document:
    if _MESSAGE.match(data, 0, 1 << 16):  # Some mail programs keep each message in a file that has only a number.
        from bm25db.ingest.formats.mail import message

        return message.read(data, reading)
    text = _text(data, reading)
    return {"text": text, outline.KEY: outline.Outline(line=1, headings=code_headings(text)).stored()}


def underlined(data: bytes, reading: Reading) -> Document:
    """Text whose headings are underlined."""
    text = _text(data, reading)
    headings = tuple((found.start(1), found[1].strip()) for found in _UNDERLINED.finditer(text))
    opens = headings and not re.search(r"\w", _PREAMBLE.sub("", text[: headings[0][0]].rstrip()))
    stored = outline.Outline(line=1, headings=headings).stored()
    return {"title": headings[0][1] if opens else "", "text": text, outline.KEY: stored}
