"""An Outlook .msg file: a compound file with a stream for each long property, as [MS-OXMSG] describes.

python-oxmsg reads neither attached messages nor a text in RTF, and sets no limit on streams that overlap.
"""

import io
import struct
from collections.abc import Iterator
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from locale import windows_locale
from typing import Any

import compressed_rtf
import olefile

from bm25db.document.documents import Document
from bm25db.errors import SourceError
from bm25db.ingest import formats
from bm25db.ingest.containers import COMPOUND_FILE
from bm25db.ingest.formats import html, plain
from bm25db.ingest.formats.attachments import Attachment, attached_file, with_attachments
from bm25db.ingest.formats.reading import Reading
from bm25db.ingest.text import in_code_page, uncoloured

_FILE_TIME_ZERO = datetime(1601, 1, 1, tzinfo=UTC)

# The ids of properties, from [MS-OXPROPS].
_SUBJECT, _BODY, _RTF, _HTML = 0x0037, 0x1000, 0x1009, 0x1013
_SENT, _DELIVERED = 0x0039, 0x0E06
_SENDER_NAME, _SENDER_ADDRESSES = 0x0C1A, (0x5D01, 0x0C1F)
_RECIPIENT_KIND, _DISPLAY_NAME, _ADDRESSES = 0x0C15, 0x3001, (0x39FE, 0x3003)
_ATTACHED, _FILE_NAMES = 0x3701, (0x3707, 0x3704, _DISPLAY_NAME)
_BODY_CODE_PAGE, _CODE_PAGE, _LOCALE = 0x3FDE, 0x3FFD, 0x3FF1
_RECIPIENT_KEYS = {1: "to", 2: "cc", 3: "bcc"}
# The code page of Windows in each language. English is left to detection, since people everywhere run it.
_LANGUAGES = {874: "th", 932: "ja", 936: "zh_CN zh_SG", 949: "ko", 950: "zh_TW zh_HK zh_MO", 1253: "el", 1254: "tr"}
_LANGUAGES |= {1250: "cs hr hu pl ro sk sl sq", 1251: "be bg kk mk ru uk", 1252: "ca da de es fi fr is it nb nl pt sv"}
_LANGUAGES |= {1255: "he", 1256: "ar fa ur", 1257: "et lt lv", 1258: "vi"}


class _CompoundFile:
    def __init__(self, ole: Any, size: int) -> None:
        self._ole, self._left = ole, size

    def stream(self, entry: Any) -> bytes:
        """No stream is read twice, so together they are larger than the file only if they overlap or loop."""
        self._left -= entry.size
        if self._left < 0:
            raise SourceError("it is damaged: its parts are larger than the file")
        # The one private name of olefile in use. The public `openstream` searches all entries for each name.
        return bytes(self._ole._open(entry.isectStart, entry.size).read())


class _Storage:
    """The properties of a message, recipient or attachment. Those of a fixed size follow `header` bytes of a stream."""

    def __init__(self, file: _CompoundFile, entry: Any, header: int, code_page: int | None = None) -> None:
        self._file, self._kids = file, {kid.name.lower(): kid for kid in entry.kids}
        table = self._stream("__properties_version1.0")[header:]
        self.numbers: dict[int, int] = dict(struct.iter_unpack("<2xH4xQ", table[: len(table) // 16 * 16]))
        self.code_page = self.numbers.get(_CODE_PAGE) or _code_page_of(self.numbers.get(_LOCALE, 0)) or code_page

    def _stream(self, name: str) -> bytes:
        return self._file.stream(self._kids[name]) if name in self._kids else b""

    def binary(self, id: int) -> bytes:
        return self._stream(f"__substg1.0_{id:04x}0102")

    def text(self, reading: Reading, *ids: int) -> str:
        """The first of these properties that has any."""
        for id in ids:
            if data := self._stream(f"__substg1.0_{id:04x}001f"):
                return data.decode("utf-16-le", "replace").rstrip("\0")
            if data := self._stream(f"__substg1.0_{id:04x}001e").rstrip(b"\0"):
                return in_code_page(data, self.code_page, reading.encoding)
        return ""

    def below(self, prefix: str, header: int = 8) -> Iterator["_Storage"]:
        for name in sorted(self._kids):
            if name.startswith(prefix):
                yield _Storage(self._file, self._kids[name], header, self.code_page)


def _code_page_of(locale: int) -> int | None:
    name = windows_locale.get(locale & 0xFFFF, "")
    return next((page for page, names in _LANGUAGES.items() if {name, name.split("_")[0]} & {*names.split()}), None)


def read(data: bytes, reading: Reading) -> Document | None:
    if not data.startswith(COMPOUND_FILE):  # Other programs keep text under this ending, such as their translations.
        return None if b"\0" in data else plain.read(data, reading)
    with closing(olefile.OleFileIO(io.BytesIO(data))) as ole:
        if not ole.exists("__properties_version1.0"):
            raise SourceError("it is damaged, or no Outlook message")
        return _document(_Storage(_CompoundFile(ole, len(data)), ole.root, 32), reading)


def _document(message: _Storage, reading: Reading) -> Document:
    document: Document = {"title": message.text(reading, _SUBJECT), "text": _body(message, reading)}
    document["from"] = _person(message.text(reading, _SENDER_NAME), message.text(reading, *_SENDER_ADDRESSES))
    for recipient in message.below("__recip_"):
        key = _RECIPIENT_KEYS.get(recipient.numbers.get(_RECIPIENT_KIND, 1) & 3, "to")
        person = _person(recipient.text(reading, _DISPLAY_NAME), recipient.text(reading, *_ADDRESSES))
        document[key] = f"{document[key]}, {person}" if key in document else person
    if time := message.numbers.get(_SENT) or message.numbers.get(_DELIVERED):
        with suppress(OverflowError):
            document["date"] = _FILE_TIME_ZERO + timedelta(microseconds=time // 10)
    return with_attachments(document, [_attachment(one, reading) for one in message.below("__attach_")], reading)


def _attachment(attachment: _Storage, reading: Reading) -> Attachment:
    name = attachment.text(reading, *_FILE_NAMES)
    if message := next(attachment.below(f"__substg1.0_{_ATTACHED:04x}000d", header=24), None):
        return Attachment(name, 0, partial(_document, message))
    return attached_file(name, attachment.binary(_ATTACHED))


def _person(name: str, address: str) -> str:
    """Within one company, Exchange may give a path in its directory in place of the address."""
    if "@" not in address or name == address:
        return name
    return f"{name} <{address}>" if name else address


def _body(message: _Storage, reading: Reading) -> str:
    if (text := message.text(reading, _BODY)).strip():
        return uncoloured(text).replace("\r\n", "\n")
    page = in_code_page(message.binary(_HTML), message.numbers.get(_BODY_CODE_PAGE), reading.encoding)
    if page := page or message.text(reading, _HTML):
        return str(html.from_text(page)["text"])
    if packed := message.binary(_RTF):
        content = formats.read("its text.rtf", compressed_rtf.decompress(packed).rstrip(b"\0"), reading)
        return str(content["text"]) if isinstance(content, dict) else ""
    return ""
