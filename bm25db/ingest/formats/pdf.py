"""PDF."""

import threading
from contextlib import closing

from bm25db.documents import Document
from bm25db.errors import needs_extra
from bm25db.ingest.formats.reading import Reading

_PDFIUM = threading.Lock()  # PDFium is not thread-safe.


def read(data: bytes, reading: Reading) -> Document:
    with needs_extra("pdf", "Reading PDF"):
        import pypdfium2

    pages, size = [], 0
    with _PDFIUM, closing(pypdfium2.PdfDocument(data)) as pdf:
        for page in pdf:
            with closing(page):
                pages.append(page.get_textpage().get_text_bounded())
            reading.check_size(size := size + len(pages[-1]))
        title = pdf.get_metadata_value("Title")
    # PDFium puts U+0002 or U+FFFE where a word was hyphenated at the end of a line.
    text = "\n\n".join(pages).replace("\r\n", "\n").replace("\x02", "").replace("\ufffe", "")
    return {"title": title.strip(), "text": text}
