"""Word."""

import io

from bm25db.documents import Document
from bm25db.errors import needs_extra
from bm25db.ingest.formats.reading import Reading


def read(data: bytes, reading: Reading) -> Document:
    from zipfile import ZipFile

    with needs_extra("docx", "Reading DOCX"):
        import docx

    with ZipFile(io.BytesIO(data)) as archive:
        reading.check_size(sum(member.file_size for member in archive.infolist()))
    document = docx.Document(io.BytesIO(data))
    # The library's own `paragraphs` leaves out tables, text boxes and tracked insertions.
    paragraphs = document.element.body.xpath(".//w:p[not(ancestor::*[local-name()='Fallback'])]")
    texts = ["".join(run.text for run in p.xpath("./w:r | ./*[not(self::w:del)]/w:r")) for p in paragraphs]
    headings = (text for p, text in zip(paragraphs, texts, strict=True) if p.style in ("Title", "Heading1"))
    return {"title": document.core_properties.title or next(headings, ""), "text": "\n".join(texts)}
