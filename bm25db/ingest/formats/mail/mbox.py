"""The messages of an mbox, one at a time.

The standard library's `mailbox` opens a path for writing, and parts messages at every line that starts with "From ".
"""

import codecs
import io
import re
from collections.abc import Iterator
from hashlib import blake2b
from itertools import chain, islice, pairwise
from typing import BinaryIO, NamedTuple

from bm25db.document.documents import Document
from bm25db.errors import SourceError
from bm25db.ingest.formats.reading import Reading

# Not every program escapes a "From " in the text, so a separator also has a date or nothing, and a header after it.
_SEPARATOR = re.compile(rb"From (?:-?|.{0,400}\d:\d\d.{0,40})\s*")
_HEADER = re.compile(rb"[!-9;-~]+:|>From ")
_ESCAPED = re.compile(rb"^>(>*From )", re.MULTILINE)
_LASTING = re.compile(rb"^(?:message-id|date|from|to|subject):.*(?:\n[ \t].*)*", re.IGNORECASE | re.MULTILINE)
# Until a file is compacted a deleted message is only flagged: by Thunderbird with the bit 8, and by others with a D.
_DELETED = re.compile(rb"^(?:X-Mozilla-Status: [0-9a-f]{3}[89a-f]|X-Status: *[AFT]*D[AFT ]*)$", re.I | re.MULTILINE)
_LINE = 1 << 16


class RawMessage(NamedTuple):
    id: str  # A digest of what stays when the message is read or flagged. A Message-ID may be missing or used twice.
    data: bytes
    is_cut: bool


def is_mbox(start: bytes) -> bool:
    lines = start.removeprefix(codecs.BOM_UTF8).lstrip().splitlines()
    return len(lines) > 1 and bool(_SEPARATOR.fullmatch(lines[0]) and _HEADER.match(lines[1]))


def has_several(file: BinaryIO) -> bool:
    return len(list(islice(_split(file, 1), 2))) > 1


def entries(file: BinaryIO, max_size: int) -> Iterator[RawMessage]:
    """Each message once, however many copies there are. Of a larger one, only `max_size` bytes are kept."""
    seen = set()
    for raw in _split(file, max_size + 1):
        line_end = b"\r\n" if b"\n" in raw else b"\r"  # Among line feeds, a lone CR may be an attachment's byte.
        data = _ESCAPED.sub(rb"\1", raw.replace(line_end, b"\n")).rstrip() + b"\n"
        head, _, body = data.partition(b"\n\n")
        is_cut = len(raw) > max_size
        # Where a message is cut depends on the length of its flags.
        lasting = b"\n".join([*_LASTING.findall(head), body[:1024] if is_cut else body])
        if (id := blake2b(lasting, digest_size=8).hexdigest()) not in seen and not _DELETED.search(head):
            seen.add(id)
            yield RawMessage(id, data, is_cut)


def _split(file: BinaryIO, limit: int) -> Iterator[bytes]:
    message: bytearray | None = None
    lines = _lines(file)
    for line, following in pairwise(chain([next(lines, b"").removeprefix(codecs.BOM_UTF8)], lines, [b""])):
        if line.startswith(b"From ") and _SEPARATOR.fullmatch(line) and _HEADER.match(following):
            if message:
                yield bytes(message)
            message = bytearray()
        elif message is not None and len(message) < limit:
            message += line
    if message:
        yield bytes(message)


def _lines(file: BinaryIO) -> Iterator[bytes]:
    """All of the file's, with their ends, which may be LF, CR or both. A very long one comes in pieces."""
    file.seek(0)
    rest = b""
    while block := file.read(_LINE):
        *lines, rest = (rest + block).splitlines(keepends=True)
        yield from lines
        if len(rest) > _LINE:
            yield rest
            rest = b""
    yield rest


def document(entry: RawMessage, reading: Reading) -> Document:
    from bm25db.ingest.formats.mail import message  # Every file is tested for an mbox, but few need this.

    content = message.read(entry.data, reading)
    if entry.is_cut:
        content["not_read"] = f"only its first {reading.max_size:,} bytes were read: raise max_size (--max-size)"
    return content


def read(data: bytes, reading: Reading) -> list[Document]:
    """For an mbox that is gzipped or attached. One in a folder is not read whole."""
    if data.strip() and not is_mbox(data[:_LINE]):
        raise SourceError("it does not begin with a 'From ' line, as an mbox does")
    return [document(entry, reading) | {"id": entry.id} for entry in entries(io.BytesIO(data), reading.max_size)]
