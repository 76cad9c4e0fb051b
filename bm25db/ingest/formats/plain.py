"""Plain text."""

import re

from bm25db.documents import Document
from bm25db.ingest.formats.reading import Reading, decode

_UNDERLINED = re.compile(r"^[ \t]*(\w.*)\n[ \t]*([=*#~^-])\2{2,}[ \t]*$", re.MULTILINE)


def read(data: bytes, reading: Reading) -> Document:
    return {"text": decode(data, reading)}


def underlined(data: bytes, reading: Reading) -> Document:
    """Plain text or reStructuredText, whose title is an underlined line near the top."""
    text = decode(data, reading)
    heading = _UNDERLINED.search("\n".join(text[:8192].split("\n")[:30]))
    return {"title": heading[1].strip() if heading else "", "text": text}
