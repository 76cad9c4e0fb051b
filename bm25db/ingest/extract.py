"""The title and text of a file."""

import codecs
import gzip
import io
import os
import re
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bm25db.documents import Document
from bm25db.errors import Error, SourceError, needs_extra
from bm25db.ingest import markup
from bm25db.ingest.files import SQLITE_HEADER, reading
from bm25db.ingest.text import codec, printable, undecodable

if TYPE_CHECKING:
    from email.message import EmailMessage

MAX_FILE_SIZE = 64 << 20

# Files with these endings hold no text, so they are not opened.
_BINARY = (".db", ".sqlite", ".sqlite3", "-wal", "-shm", ".png", ".jpg", ".jpeg", ".gif", ".mp3", ".mp4", ".zip")
_MARKUP: dict[str, Callable[[str], Document]] = {
    **dict.fromkeys((".md", ".markdown", ".mdx"), markup.markdown),
    **dict.fromkeys((".rst", ".txt"), markup.underlined),
}
# Mail that declares one of these charsets is often written in a superset of it.
_WIDER_CHARSETS = {"us-ascii": "utf-8", "unknown-8bit": "utf-8", "gb2312": "gb18030", "iso-8859-1": "cp1252"}
_PDFIUM = threading.Lock()  # PDFium is not thread-safe.


def extract(path: str | os.PathLike[str], *, encoding: str = "utf-8", max_size: int = MAX_FILE_SIZE) -> Document | None:
    """The file's `text`, with a `title` and other keys if it has them, or None for a binary file."""
    path, encoding = Path(path), codec(encoding)
    try:
        return _extract(path, encoding, max_size)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise SourceError(f"{printable(str(path))}, line {line}: {undecodable(encoding)}") from None
    except Error as error:
        raise SourceError(f"{printable(str(path))}: {error}") from None
    except Exception as error:  # Parsers raise all sorts of things on a broken file, and it must not end the sync.
        raise SourceError(f"{printable(str(path))} cannot be read: {str(error) or repr(error)}") from error


def _extract(path: Path, encoding: str, max_size: int) -> Document | None:
    name = path.name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    if name.endswith(_BINARY) or (name.startswith("~$") and suffix == ".docx"):  # The latter is Word's lock file.
        return None
    with reading(path) as raw:
        file = gzip.GzipFile(fileobj=raw) if name.endswith(".gz") else raw
        data = file.read(8192)
        is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or encoding.startswith(
            ("utf-16", "utf-32")
        )
        if data.startswith(SQLITE_HEADER) or (b"\0" in data and not is_wide and suffix not in (".pdf", ".docx")):
            return None
        _check_size(path.stat().st_size, max_size)
        data += file.read(max(max_size + 1 - len(data), 0))
    _check_size(len(data), max_size, " when unpacked")
    if suffix == ".pdf":
        return _pdf(data, max_size)
    if suffix == ".docx":
        return _docx(data, max_size)
    if suffix == ".eml":
        import email.policy

        return mail(email.message_from_bytes(data.removeprefix(codecs.BOM_UTF8), policy=email.policy.default))
    if suffix in (".html", ".htm", ".xhtml"):
        if suffix == ".xhtml":  # An HTML parser would take everything after a <script/> for the script's content.
            data = re.sub(rb"<(script|style|title|textarea|iframe)\b[^<>]*/>", b"", data)
        declares = b"charset" in data[:1024].lower() or is_wide
        return markup.html(data if declares else data.decode(encoding))
    text = io.TextIOWrapper(io.BytesIO(data), encoding).read()
    return _MARKUP[suffix](text) if suffix in _MARKUP else {"text": text}


def _check_size(size: int, max_size: int, state: str = "") -> None:
    if size > max_size:
        raise SourceError(
            f"larger than the limit of {max_size:,} bytes{state}: exclude it or raise max_size (--max-size)"
        )


def mail(message: "EmailMessage") -> Document:
    """A message, parsed with `email.policy.default`, as `title`, `text`, `from`, `to`, `cc` and `date`."""
    document: Document = {"title": str(message.get("subject", "")), "text": _mail_text(message).replace("\r\n", "\n")}
    document |= {key: str(message[key]) for key in ("from", "to", "cc") if key in message}
    with suppress(AttributeError, ValueError):
        if date := message["date"].datetime:
            document["date"] = date
    return document


def _mail_text(part: Any) -> str:
    """The text of all parts but attachments. Among alternative parts, the first that has any text counts."""
    if part.is_attachment():
        return ""
    if part.is_multipart():
        texts = filter(str.strip, map(_mail_text, part.get_payload()))
        return next(texts, "") if part.get_content_subtype() == "alternative" else "\n".join(texts)
    if part.get_content_type() not in ("text/plain", "text/html"):
        return ""
    charset = part.get_content_charset("utf-8")
    text: str = part.get_payload(decode=True).decode(_WIDER_CHARSETS.get(charset, charset), "replace")
    return markup.html(text)["text"] if part.get_content_subtype() == "html" else text


def _pdf(data: bytes, max_size: int) -> Document:
    with needs_extra("pdf", "Reading PDF"):
        import pypdfium2

    pages, size = [], 0
    with _PDFIUM, closing(pypdfium2.PdfDocument(data)) as pdf:
        for page in pdf:
            with closing(page):
                pages.append(page.get_textpage().get_text_bounded())
            _check_size(size := size + len(pages[-1]), max_size, " when unpacked")
        title = pdf.get_metadata_value("Title")
    # PDFium puts U+0002 or U+FFFE where a word was hyphenated at the end of a line.
    text = "\n\n".join(pages).replace("\r\n", "\n").replace("\x02", "").replace("\ufffe", "")
    return {"title": title.strip(), "text": text}


def _docx(data: bytes, max_size: int) -> Document:
    from zipfile import ZipFile

    with needs_extra("docx", "Reading DOCX"):
        import docx

    with ZipFile(io.BytesIO(data)) as archive:
        _check_size(sum(member.file_size for member in archive.infolist()), max_size, " when unpacked")
    document = docx.Document(io.BytesIO(data))
    # The library's own `paragraphs` leaves out tables, text boxes and tracked insertions.
    paragraphs = document.element.body.xpath(".//w:p[not(ancestor::*[local-name()='Fallback'])]")
    texts = ["".join(run.text for run in p.xpath("./w:r | ./*[not(self::w:del)]/w:r")) for p in paragraphs]
    headings = (text for p, text in zip(paragraphs, texts, strict=True) if p.style in ("Title", "Heading1"))
    return {"title": document.core_properties.title or next(headings, ""), "text": "\n".join(texts)}
