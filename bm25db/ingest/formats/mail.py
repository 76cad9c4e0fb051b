"""E-mail."""

import codecs
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from bm25db.documents import Document
from bm25db.ingest.formats import html
from bm25db.ingest.formats.reading import Reading

if TYPE_CHECKING:
    from email.message import EmailMessage

# Mail that declares one of these charsets is often written in a superset of it.
_WIDER_CHARSETS = {"us-ascii": "utf-8", "unknown-8bit": "utf-8", "gb2312": "gb18030", "iso-8859-1": "cp1252"}


def read(data: bytes, reading: Reading) -> Document:
    import email.policy

    return mail(email.message_from_bytes(data.removeprefix(codecs.BOM_UTF8), policy=email.policy.default))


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
    return html.from_text(text)["text"] if part.get_content_subtype() == "html" else text
