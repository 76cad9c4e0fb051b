"""What anydoc leaves out of .doc, .xls and .ppt. Most of it comes from a second library, office-oxide."""

import io
import re
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from typing import Any

import olefile

from bm25db.document.documents import Document
from bm25db.errors import needs_extra
from bm25db.ingest.formats.office.slides import MARKER
from bm25db.ingest.formats.properties import property_keys
from bm25db.ingest.formats.reading import Part, Reading
from bm25db.ingest.text import in_code_page

_CODE_PAGE, _TITLE, _AUTHOR, _KEYWORDS = 1, 2, 4, 5
_WORD = re.compile(r"(?<!\d\.)\b\w+")  # Not a number's fraction, which the libraries round differently.
_SUFFIXES: dict[str, Any] = {"doc": "doc", "xlsx": "xls", "ppt": "ppt"}  # By anydoc's name of the format.
# What neither library reads, by the start of the record that holds it in [MS-XLS] or [MS-PPT].
_LEFT_OUT = {
    "xlsx": (rb"\x14\0(?:\0\0\x15\0)?[^\0]\0.\0[\0\1]&", "its headers and footers are left out: save it as .xlsx"),
    "ppt": (
        rb"\x0f\0\xe0\x2e|\xda\x0f\x04\0\0\0....[\0\x10\x20]\0\xba\x0f",
        "its comments and footers are left out: save it as .pptx",
    ),
}


def completed(parts: list[Part], data: bytes, kind: str, reading: Reading) -> tuple[list[Part], Document]:
    """anydoc's `parts` with those that it has missed, and the file's keys."""
    with needs_extra("office", "Reading this format"):
        import office_oxide

    keys = _keys(data)
    if kind in _LEFT_OUT and re.search(_LEFT_OUT[kind][0], data, re.DOTALL):
        keys["not_read"] = _LEFT_OUT[kind][1]
    try:
        document = office_oxide.Document.from_bytes(data, _SUFFIXES[kind])
    except office_oxide.OfficeOxideError as error:
        return parts, keys | {"not_read": f"only its main text could be read: {error}"}
    reading.check_size(len(text := document.plain_text()))
    if kind == "ppt":  # Only the second library tells the slides apart.
        slides = [part for slide in document.to_ir()["sections"] for part in (Part(MARKER), *_parts(slide))]
        return slides + _missed(slides, parts), keys
    # A workbook's tree is slow to make, and seldom needed. The first line of its text is a sheet's name.
    if kind == "xlsx" and not _missed(parts, [Part(text.partition("\n")[2])]):
        return parts, keys
    visible = [section for section in document.to_ir()["sections"] if not section.get("hidden")]
    return parts + _missed(parts, _parts(visible)), keys


def _missed(parts: list[Part], others: Iterable[Part]) -> list[Part]:
    """Those of `others` that have a new word."""
    known = {word for part in parts for word in _WORD.findall(part.text)}
    return [Part(other.text) for other in others if not known.issuperset(_WORD.findall(other.text))]


def _parts(node: Any) -> Iterator[Part]:
    """The paragraphs at any depth of office-oxide's tree."""
    if isinstance(node, dict) and node.get("type") in ("paragraph", "heading"):
        text = "".join(piece.get("text", "\n") for piece in node["content"])
        if text := re.sub("[\0\xad]", "", text).strip():  # NULs stand for tracked deletions.
            yield Part(text, text if node["type"] == "heading" else "")
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _parts(child)


def _keys(data: bytes) -> Document:
    """office-oxide would ignore their code page."""
    stored = {}
    with suppress(OSError), closing(olefile.OleFileIO(io.BytesIO(data))) as ole:
        stored = ole.getproperties("\x05SummaryInformation")
    title, author, keywords = (
        in_code_page(value, stored.get(_CODE_PAGE, 0)) if isinstance(value, bytes) else str(value or "")
        for value in map(stored.get, (_TITLE, _AUTHOR, _KEYWORDS))
    )
    return property_keys([author], [keywords]) | {"title": title}
