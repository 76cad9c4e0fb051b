"""PDF: the text of its pages, form fields and comments, with its bookmarks as headings."""

import ctypes
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import accumulate
from typing import Any

from bm25db import forks
from bm25db.document import outline
from bm25db.document.documents import Document
from bm25db.errors import needs_extra
from bm25db.ingest.formats import ocr
from bm25db.ingest.formats.ligatures import page_text
from bm25db.ingest.formats.properties import property_keys
from bm25db.ingest.formats.reading import Reading, confirmed
from bm25db.ingest.workers import isolated

_PDFIUM = forks.lock()  # PDFium is not thread-safe.
_STAMP = 100  # Characters.
# PDFium puts U+0002 or U+FFFE for a hyphen at the end of a line, and joins the lines.
_BROKEN_WORD = re.compile(r"(?<!\w)(\w++)[\x02\ufffe](\w*)")


def read(data: bytes, reading: Reading) -> Document:
    if not data:
        return {"text": ""}
    scans = isolated(_scanned_pages, data) if reading.ocr else []
    recognised = {number: ocr.read(isolated(_picture, data, number), reading)["text"] for number in scans}
    return isolated(_read, data, Reading(max_size=reading.max_size), recognised)


@contextmanager
def opened(data: bytes) -> Iterator[Any]:
    with needs_extra("pdf", "Reading PDF"):
        import pypdfium2

    with _PDFIUM, closing(pypdfium2.PdfDocument(data)) as pdf:
        yield pdf


def _scanned_pages(data: bytes) -> list[int]:
    """Those with a picture, and no more text than a scanner's stamp."""
    with opened(data) as pdf:
        from pypdfium2 import raw

        return [
            number
            for number, page in enumerate(pdf)
            if page.get_textpage().count_chars() < _STAMP and any(page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]))
        ]


def _picture(data: bytes, number: int) -> bytes:
    """A page in the format PGM, at 300 dots an inch unless it is very large."""
    with opened(data) as pdf:
        page = pdf[number]
        bitmap = page.render(scale=min(300 / 72, 5000 / max(page.get_size())), grayscale=True)
        return b"P5\n%d %d\n255\n" % (bitmap.stride, bitmap.height) + bytes(bitmap.buffer)


def _read(data: bytes, reading: Reading, recognised: dict[int, str]) -> Document:
    pages, size = [], 0
    with opened(data) as pdf:
        pdf.init_forms()
        for number, page in enumerate(pdf):
            with closing(page):
                text = "\n".join([page_text(page.get_textpage()), *_annotations(page)])
            text = "\n".join(filter(None, (recognised.get(number), text)))
            pages.append("\n".join(text.splitlines()))
            reading.check_size(size := size + len(text))
        title = pdf.get_metadata_value("Title")
        keys = property_keys([pdf.get_metadata_value("Author")], [pdf.get_metadata_value("Keywords")])
        bookmarks = [(place.get_index(), mark.get_title()) for mark in pdf.get_toc() if (place := mark.get_dest())]
    pages = _mended(pages)
    text = f"\n{outline.PAGE_BREAK}".join(pages)
    headings = _headings(pages, bookmarks)
    opening = headings[0][1] if headings and headings[0][0] == 0 and text.startswith(headings[0][1]) else ""
    return keys | {
        "title": confirmed(title, text) or opening,
        "text": text if text.strip() else "",
        outline.KEY: outline.Outline(page=1, headings=headings).stored(),
    }


def _annotations(page: Any) -> Iterator[str]:
    """Comments, and what is filled into a form."""
    from pypdfium2 import raw

    with_text = (raw.FPDF_FORMFIELD_TEXTFIELD, raw.FPDF_FORMFIELD_COMBOBOX, raw.FPDF_FORMFIELD_LISTBOX)
    for number in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, number)
        is_comment = raw.FPDFAnnot_GetSubtype(annotation) not in (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP)
        text = _string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents") if is_comment else ""
        if (form := page.pdf.formenv) and raw.FPDFAnnot_GetFormFieldType(form, annotation) in with_text:
            text = _string(raw.FPDFAnnot_GetFormFieldValue, form, annotation)
        raw.FPDFPage_CloseAnnot(annotation)
        if text:
            yield text


def _string(function: Any, *arguments: Any) -> str:
    """PDFium tells a string's size when it is given no buffer."""
    buffer = (ctypes.c_ushort * (function(*arguments, None, 0) // 2))()
    function(*arguments, buffer, ctypes.sizeof(buffer))
    return bytes(buffer)[:-2].decode("utf-16-le", "replace")


def _mended(pages: list[str]) -> list[str]:
    """Join a word that is broken over two lines if it stands whole elsewhere.

    Otherwise the hyphen may be a real one. It stays, and a search finds the word whole as well as by its parts.
    """
    words = set(re.findall(r"\w+", " ".join(pages).lower()))

    def mend(broken: re.Match[str]) -> str:
        return broken[1] + ("" if (broken[1] + broken[2]).lower() in words else "-") + broken[2]

    return [_BROKEN_WORD.sub(mend, page).replace("\x02", "-").replace("\ufffe", "-") for page in pages]


def _headings(pages: list[str], bookmarks: list[tuple[int | None, str]]) -> tuple[tuple[int, str], ...]:
    """A bookmark stands at the line of its page that ends in its words, or else at the top."""
    starts = [0, *accumulate(len(page) + 2 for page in pages)]
    headings = []
    for number, name in bookmarks:
        if number is not None and number < len(pages) and (name := " ".join(name.split())):
            page = pages[number].lower() + "\n"
            found = page.find(name.lower() + "\n")
            found = found if found >= 0 else page.find(name.lower())
            headings.append((starts[number] + page.rfind("\n", 0, max(found, 0)) + 1, name))
    return tuple(sorted(headings, key=lambda heading: heading[0]))
