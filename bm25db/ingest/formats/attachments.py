"""The names and text of the files within a file: a message's attachments, an archive's members, and embedded files."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import msgspec

from bm25db.document import outline
from bm25db.document.documents import Document
from bm25db.errors import Error, SourceError
from bm25db.ingest import formats
from bm25db.ingest.formats.reading import TOO_LARGE, Allowance, Content, Reading

MAX_DEPTH = 5
_TNEF = b"\x78\x9f\x3e\x22"  # Outlook's winmail.dat, which holds the real attachments.


class Attachment(NamedTuple):
    name: str
    size: int
    read: Callable[[Reading], Content] | None  # None for a file of which only the name is wanted.


def attached_file(name: str, data: bytes, suffix: str = "") -> Attachment:
    """`suffix` tells the format, if the name does not."""
    if formats.suffix_of(name) in formats.READERS or ("." in name and suffix not in formats.READERS):
        suffix = ""
    if data.startswith(_TNEF):
        return unread(name, "it is in Outlook's own packing (TNEF), for which there is no reader")
    return Attachment(name, len(data), partial(formats.read, name + suffix, data) if data else None)


def unread(name: str, reason: str) -> Attachment:
    def refuse(_: Reading) -> Content:
        raise SourceError(f"{name}: {reason}")

    return Attachment(name, 0, refuse)


def with_attachments(document: Document, attachments: Sequence[Attachment], reading: Reading) -> Document:
    """The text of each follows the document's, under its name as a heading. `not_read` says what is missing."""
    # They share `max_size` for what unpacking adds, so that many small archives cost no more than one. Each may take
    # an equal share, or half of what the others have left.
    share = reading.max_size // max(1, sum(1 for one in attachments if one.read and formats.is_opened(one.name)))
    allowance = reading.allowance or Allowance(reading.max_size)
    texts, length = [document["text"]], len(document["text"])
    names, headings, problems = [], [], [document["not_read"]] if "not_read" in document else []
    for name, size, read in attachments:
        names.append(name)
        if not read:
            continue
        if reading.depth >= MAX_DEPTH:
            problems.append(f"attachments are nested more than {MAX_DEPTH} deep")
            continue
        limit, left = size + max(share, allowance.left // 2), allowance.left
        try:
            # A program's own readers are left out: a later sync without them would drop the text that they gave.
            content = read(replace(reading, max_size=limit, readers={}, depth=reading.depth + 1, allowance=allowance))
        except Error as error:
            if isinstance(cause := error.__cause__, OSError) and cause.errno:
                raise cause from None  # The machine's fault, as when no child starts: the next sync tries again.
            problems.append(f"the attachment {error}")
            if TOO_LARGE in str(error):  # Perhaps in a child process, which cannot tell what it has spent.
                allowance.left = min(allowance.left, left - limit)
            continue
        start = length
        for inner in content if isinstance(content, list) else [content] if content else []:
            shown = ("title", "from", "to", "cc", "text") if "from" in inner else ("title", "text")
            texts.append("\n".join(text for text in map(inner.get, shown) if text and isinstance(text, str)))
            heading, place = name or str(inner.get("title", "")), outline.outline_of(inner)
            headings.append((length + 2, heading))
            length += 2 + len(texts[-1])
            if place.attached is not None:
                end = length - len(inner["text"])
                headings += [(end + at, f"{heading}/{below}") for at, below in place.headings if at >= place.attached]
            if "from" in inner or place.attached is not None:
                names += inner.get("attachments", ())
            problems += [inner["not_read"]] if isinstance(inner.get("not_read"), str) else []
        allowance.left = min(allowance.left, left + size - (length - start))
    own = outline.outline_of(document)
    whole = msgspec.structs.replace(own, headings=(*own.headings, *headings), attached=len(document["text"]))
    keys = {
        "text": "\n\n".join(texts),
        "attachments": [name for name in names if name],
        outline.KEY: whole.stored() if names else None,
        "not_read": "; ".join(dict.fromkeys(problems))[:500],
    }
    return document | {key: value for key, value in keys.items() if value}
