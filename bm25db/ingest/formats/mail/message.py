"""A message in the Internet's format, as in an .eml file, an mbox or a Maildir."""

import binascii
import codecs
import email
import mimetypes
import quopri
import re
from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from email.errors import HeaderParseError
from email.header import decode_header
from email.message import Message
from email.policy import Compat32
from email.utils import parsedate_to_datetime
from functools import partial
from typing import Any

from bm25db.document.documents import Document
from bm25db.ingest.formats import html
from bm25db.ingest.formats.attachments import Attachment, attached_file, with_attachments
from bm25db.ingest.formats.reading import Reading, decode

_ENCODED_WORDS = re.compile(r"=\?[\w*.:-]+\?[bq]\?[ ->@-~]*\?=(?:\s*=\?[\w*.:-]+\?[bq]\?[ ->@-~]*\?=)*", re.I | re.A)
_NO_LABEL = ("us-ascii", "ascii")  # Programs write this by default, so it says nothing of other bytes.
_SIGNATURES = ("application/pgp-signature", "application/pkcs7-signature", "application/x-pkcs7-signature")
_LINK = re.compile(r"\b(?:https?|mailto|cid):\S+")
_ENCRYPTED = ("multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime")


class _AsWritten(Compat32):
    """Leaves headers undecoded, because Python's names of charsets are not a browser's."""

    def header_fetch_parse(self, name: str, value: str) -> str:
        return value.replace("\r", "").replace("\n", "").strip()


def read(data: bytes, reading: Reading) -> Document:
    return _document(_parsed(data), reading)


def apple(data: bytes, reading: Reading) -> Document:
    """Apple Mail puts a line with the message's size before it, and its own flags after it."""
    size, _, rest = data.partition(b"\n")
    return read(rest[: int(size)] if size.strip().isdigit() else data, reading)


def saved_page(data: bytes, reading: Reading) -> Document:
    """MHTML: a web page packed as a message, whose other parts are its styles and pictures."""
    message = _parsed(data)
    return {"title": _header(message.get("subject", ""), reading), "text": _body(message, reading)}


def _parsed(data: bytes) -> Message:
    data = data if b"\n" in data else data.replace(b"\r", b"\n")  # Quoted-printable knows no lone CR as a line's end.
    return email.message_from_bytes(data.removeprefix(codecs.BOM_UTF8).lstrip(), policy=_AsWritten())


def _document(message: Message, reading: Reading) -> Document:
    document: Document = {"title": _header(message.get("subject", ""), reading), "text": _body(message, reading)}
    for key in ("from", "to", "cc", "bcc"):
        if key in message:
            document[key] = ", ".join(_header(value, reading) for value in message.get_all(key, []))
    with suppress(ValueError, OverflowError):
        document["date"] = parsedate_to_datetime(message.get("date", ""))
    if message.get_content_type() in _ENCRYPTED:
        return document | {"text": "", "not_read": "it is encrypted, or packed with its signature"}
    return with_attachments(document, list(_attachments(message, reading)), reading)


def _header(value: str, reading: Reading) -> str:
    def words(match: re.Match[str]) -> str:
        try:
            parts = decode_header(match[0])
        except HeaderParseError:
            return match[0]
        return "".join(_decoded(data, reading, label and label.partition("*")[0]) for data, label in parts)

    if not value.isascii():
        value = decode(value.encode("utf-8", "surrogateescape"), reading)
    return " ".join(_ENCODED_WORDS.sub(words, value).split())


def _decoded(data: bytes, reading: Reading, label: str | None) -> str:
    return decode(data, reading, None if label in _NO_LABEL else label)


def _parts(part: Message) -> list[Message]:
    parts: Any = part.get_payload() if part.is_multipart() else []
    return list(parts)


def _bytes(part: Message) -> bytes:
    if part.get("content-transfer-encoding", "").lower() == "quoted-printable" and not part.is_multipart():
        raw = copy(part)  # Python's decoder misses a line's closing = if spaces follow it, as RFC 2045 allows.
        del raw["content-transfer-encoding"]
        return quopri.decodestring(re.sub(rb"=[ \t]+(?=\r?\n)", b"=", _bytes(raw)))
    data = part.get_payload(decode=True)
    return data if isinstance(data, bytes) else b""


def _is_container(part: Message) -> bool:
    return part.is_multipart() and part.get_content_maintype() == "multipart"


def _is_body(part: Message) -> bool:
    # A multipart whose boundary is missing is not split, and shown as it is.
    is_text = part.get_content_type() in ("text/plain", "text/html") or part.get_content_maintype() == "multipart"
    return is_text and part.get_content_disposition() != "attachment" and not part.get_filename()


def _body(part: Message, reading: Reading) -> str:
    """Of alternative parts the longest counts, since the plain one may only say that there is another."""
    if not _is_container(part):
        return _text(part, reading) if _is_body(part) else ""
    texts = [text for inner in _parts(part) if (text := _body(inner, reading)).strip()]
    if part.get_content_subtype() != "alternative":
        return "\n".join(texts)
    return max(texts, key=lambda text: len(_LINK.sub("", text)), default="")  # Only the plain one spells links out.


def _text(part: Message, reading: Reading) -> str:
    data, label = _bytes(part), part.get_content_charset()
    if part.get_content_subtype() == "html":
        page = html.from_text(_decoded(data, reading, label)) if label else html.read(data, reading)
        return str(page["text"])
    text = _decoded(data, reading, label)
    # With DelSp, a line that ends in a space goes on in the next, even within a word (RFC 3676).
    return text.replace(" \n", "") if str(part.get_param("delsp")).lower() == "yes" else text


def _attachments(part: Message, reading: Reading) -> Iterator[Attachment]:
    kind = part.get_content_type()
    if _is_container(part):
        for inner in _parts(part):
            yield from _attachments(inner, reading)
    elif kind in ("message/rfc822", "message/global"):
        for inner in _parts(part):
            # The standard forbids this encoding of a message, so Python has taken the base64 for its text.
            is_packed = part.get("content-transfer-encoding", "").lower() == "base64" and not inner.keys()
            message = _parsed(binascii.a2b_base64(_bytes(inner) + b"==")) if is_packed else inner
            yield Attachment(_name(part, reading), 0, partial(_document, message))
    elif not _is_body(part) and kind not in _SIGNATURES:
        name, data = _name(part, reading), _bytes(part)
        if kind in ("text/plain", "text/html") and part.get_content_charset() not in (None, *_NO_LABEL):
            yield Attachment(name, len(data), lambda reading: {"text": _text(part, reading)})
        else:
            yield attached_file(name, data, mimetypes.guess_extension(kind) or "")


def _name(part: Message, reading: Reading) -> str:
    name = part.get_param("filename", header="content-disposition") or part.get_param("name") or ""
    if isinstance(name, tuple):  # As in filename*=utf-8''caf%C3%A9.txt, with a character for each byte.
        label, _, text = name
        return _decoded(text.encode("latin-1", "surrogateescape"), reading, label)
    return _header(name, reading)
