"""The names and text of a message's attachments, within limits."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from bm25db.document import outline
from bm25db.document.documents import Document
from bm25db.errors import Error, SourceError
from bm25db.ingest import formats
from bm25db.ingest.formats.reading import Content, Reading

MAX_DEPTH = 5
_TNEF = b"\x78\x9f\x3e\x22"  # Outlook's winmail.dat, which holds the real attachments.


class Attachment(NamedTuple):
    name: str
    size: int
    read: Callable[[Reading], Content] | None  # None for a kind of file that has no text.


def attached_file(name: str, data: bytes, suffix: str = "") -> Attachment:
    """`suffix` tells the format, if the name does not."""
    if formats.suffix_of(name) in formats.READERS or ("." in name and suffix not in formats.READERS):
        suffix = ""
    if data.startswith(_TNEF):
        return Attachment(name, len(data), partial(_no_reader, name))
    has_reader = formats.is_opened(name + suffix)
    return Attachment(name, len(data), partial(formats.read, name + suffix, data) if has_reader and data else None)


def _no_reader(name: str, _: Reading) -> Content:
    raise SourceError(f"{name} is in Outlook's own packing (TNEF), for which there is no reader")


def with_attachments(message: Document, attachments: Sequence[Attachment], reading: Reading) -> Document:
    """The text of each follows the message's, under its name as a heading. `not_read` says what is missing."""
    # They share `max_size` for what unpacking adds, so that many small archives cost no more than one.
    share = reading.max_size // max(1, sum(1 for attachment in attachments if attachment.read))
    texts, length = [message["text"]], len(message["text"])
    names, headings, problems = [], [], []
    for name, size, read in attachments:
        names.append(name)
        if not read:
            continue
        if reading.depth >= MAX_DEPTH:
            problems.append(f"attachments are nested more than {MAX_DEPTH} deep")
            continue
        try:
            # A program's own readers are left out: a later sync without them would drop the text that they gave.
            content = read(replace(reading, max_size=size + share, readers={}, depth=reading.depth + 1))
        except Error as error:
            if isinstance(cause := error.__cause__, OSError) and cause.errno:
                raise cause from None  # The machine's fault, as when no child starts: the next sync tries again.
            problems.append(f"the attachment {error}")
            continue
        for inner in content if isinstance(content, list) else [content] if content else []:
            is_message = "from" in inner
            shown = ("title", "from", "to", "cc", "text") if is_message else ("title", "text")
            texts.append("\n".join(text for text in map(inner.get, shown) if text and isinstance(text, str)))
            headings.append((length + 2, name or str(inner.get("title", ""))))
            length += 2 + len(texts[-1])
            if is_message:
                names += inner.get("attachments", ())
                problems += [inner["not_read"]] if "not_read" in inner else []
    keys = {
        "text": "\n\n".join(texts),
        "attachments": [name for name in names if name],
        outline.KEY: outline.Outline(headings=tuple(headings)).stored() if headings else None,
        "not_read": "; ".join(dict.fromkeys(problems))[:500],
    }
    return message | {key: value for key, value in keys.items() if value}
