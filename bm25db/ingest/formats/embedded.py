"""The files that are embedded in a PDF or an office document, as attachments."""

import io
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from zipfile import ZipFile

from bm25db.errors import Error
from bm25db.ingest.containers import COMPOUND_FILE, ZIP
from bm25db.ingest.formats.attachments import Attachment, attached_file, unread
from bm25db.ingest.formats.pdf import opened
from bm25db.ingest.formats.reading import Reading
from bm25db.ingest.text import decoded
from bm25db.ingest.workers import isolated

Files = Iterable[tuple[str, bytes]]

_MEMBER = re.compile(r"\w+/embeddings/[^/]+|Object \d+")
# An OLE object with a file of any kind: its name, the path that it had, a temporary path, and its size.
_PACKAGED = re.compile(rb".{6}([^\0]*)\0[^\0]*\0.{8}[^\0]*\0(.{4})", re.DOTALL)
_OFFICE_STREAMS = {"WordDocument": ".doc", "Workbook": ".xls", "PowerPoint Document": ".ppt"}
_SIGNS = {b"word/document": ".docx", b"ppt/presentation": ".pptx", b"xl/workbook": ".xlsx", b"%PDF": ".pdf"}


def of_pdf(data: bytes, reading: Reading) -> list[Attachment]:
    return _attachments(_in_pdf, data, reading) if b"/EmbeddedFile" in data or b"/EF" in data else []


def of_office(data: bytes, reading: Reading) -> list[Attachment]:
    if data.startswith(ZIP):
        with ZipFile(io.BytesIO(data)) as archive:
            reading.spend(sum(member.file_size for member in archive.infolist()))  # Its reader has unpacked these.
            return _attachments(_in_zip, data, reading) if any(map(_MEMBER.fullmatch, archive.namelist())) else []
    return _attachments(_in_compound_file, data, reading) if data.startswith(COMPOUND_FILE) else []


def _attachments(find: Callable[[bytes], Files], data: bytes, reading: Reading) -> list[Attachment]:
    try:
        found = isolated(_within_limit, data, find, Reading(max_size=reading.max_size))
    except (Error, RuntimeError, ValueError, OSError) as error:
        if isinstance(error, OSError) and error.errno:
            raise
        return [unread("", f"the embedded files cannot be read: {error}")]
    reading.spend(sum(len(content) for _, content in found))
    return [attached_file(name, content) for name, content in found]


def _within_limit(data: bytes, find: Callable[[bytes], Files], reading: Reading) -> list[tuple[str, bytes]]:
    found, size = [], 0
    for name, content in find(data):
        reading.check_size(size := size + len(content))
        found.append((re.split(r"[/\\]", name)[-1], content))
    return found


def _in_pdf(data: bytes) -> Files:
    import pypdfium2
    from pypdfium2 import raw

    with opened(data) as pdf:
        for number in range(pdf.count_attachments()):
            yield (attached := pdf.get_attachment(number)).get_name(), bytes(attached.get_data())
        for page in pdf:  # A file may also be pinned to a page.
            with closing(page):
                for number in range(raw.FPDFPage_GetAnnotCount(page)):
                    if pinned := raw.FPDFAnnot_GetFileAttachment(annotation := raw.FPDFPage_GetAnnot(page, number)):
                        yield (attached := pypdfium2.PdfAttachment(pinned, pdf)).get_name(), bytes(attached.get_data())
                    raw.FPDFPage_CloseAnnot(annotation)


def _in_zip(data: bytes) -> Files:
    with ZipFile(io.BytesIO(data)) as archive:
        for name in filter(_MEMBER.fullmatch, archive.namelist()):
            content = archive.read(name)
            is_object = content.startswith(COMPOUND_FILE) and not name.endswith((".doc", ".xls", ".ppt"))
            yield from _in_compound_file(content, name.removesuffix(".bin")) if is_object else [(name, content)]


def _in_compound_file(data: bytes, name: str = "") -> Iterator[tuple[str, bytes]]:
    """`name` is given for an embedded object, which may itself be a document."""
    import olefile

    with olefile.OleFileIO(io.BytesIO(data)) as file:
        if name and (suffixes := [suffix for stream, suffix in _OFFICE_STREAMS.items() if file.exists(stream)]):
            yield name + suffixes[0], data
            return
        for path in file.listdir():
            if path[-1].lower() in ("\x01ole10native", "package", "contents"):
                content = file.openstream(path).read()
                if content.startswith((ZIP, b"%PDF")):
                    suffix = next((suffix for sign, suffix in _SIGNS.items() if sign in content), "")
                    yield (name or "object") + suffix, content
                elif path[-1].startswith("\x01") and content[4:6] == b"\2\0" and (head := _PACKAGED.match(content)):
                    yield decoded(head[1]), content[head.end() :][: int.from_bytes(head[2], "little")]
