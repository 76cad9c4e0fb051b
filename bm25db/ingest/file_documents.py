"""From what a reader makes of a file to the documents that a folder's sync stores."""

import os
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from bm25db.documents import Document, as_id
from bm25db.errors import SourceError
from bm25db.ingest.files import outwait_tick
from bm25db.ingest.formats import Content
from bm25db.ingest.source import Unread
from bm25db.ingest.text import printable

UNSEARCHED = ("path", "folder", "extension", "outline", "not_read")

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# Keys that a file's document or its passages have already. A reader's own become `meta_id` and so on.
_TAKEN = {"id", "path", "folder", "folder_names", "name", "extension", "modified", "parent", "start", "end"}
# Binary files that people look for by name, even where no reader knows them.
_DOCUMENTS = {
    *("chm", "djvu", "dot", "key", "mobi", "mpp", "numbers", "odg", "one", "ost", "oxps", "pages", "pst", "pub"),
    *("tif", "tiff", "vsd", "vsdx", "wpd", "wps", "xps"),
}


@dataclass(frozen=True, slots=True)
class File:
    id: str
    path: str  # Within the source's folder.
    location: str  # The full path.
    is_in_maildir: bool = False

    def keys(self) -> Document:
        folder, _, name = self.path.rpartition("/")
        names = folder.split("/")
        if self.is_in_maildir:  # Such as .Work.Travel/cur, where a file's name means nothing to a person.
            names, own = "/".join(names[:-1]).replace(".", "/").split("/"), {"extension": "eml", "title": ""}
        else:
            stem, extension = os.path.splitext(name.removesuffix(".gz"))  # noqa: PTH122
            own = {"name": name, "extension": extension[1:].lower(), "title": stem}
        keys: Document = {"id": self.id, "path": self.path, "folder": folder, **own}
        return keys | ({"folder_names": list(filter(None, names))} if any(names) else {})


def load(file: File, read: Callable[[], Content], may_pass: bool = False) -> list[Document] | Unread:
    """Raises SourceError if the same bytes may be read the next time: on a fault of the drive, or if `may_pass`."""
    shown = printable(file.location)
    try:
        status = Path(file.location).stat()
        keys = file.keys() | {"modified": _EPOCH + timedelta(microseconds=status.st_mtime_ns // 1000)}
    except (OSError, OverflowError) as error:
        raise SourceError(f"{shown} cannot be read: {error}") from None
    outwait_tick(status)
    try:
        content = read()
    except SourceError as error:
        cause = error.__cause__
        if may_pass or isinstance(cause, MemoryError) or (isinstance(cause, OSError) and cause.errno):
            raise
        reason = str(error).removeprefix(shown).lstrip(":, ")
        return Unread(str(error), [keys | {"text": "", "not_read": reason}], is_failure=True)
    if content is None:
        if keys["extension"] not in _DOCUMENTS:
            return Unread(f"{shown} was skipped: it is no text, and no document of a known format", [])
        content = {"not_read": f"there is no reader for .{keys['extension']} files, so only its name is found"}
    if isinstance(content, dict):
        return described(keys, content, shown)
    if not isinstance(content, list) or not all(isinstance(part, dict) for part in content):
        raise SourceError(f"{shown}: a reader returns a dict, a list of them or None, not {content!r:.60}")
    return _several(keys, content, shown)


def described(keys: Document, content: Document, shown: str) -> list[Document] | Unread:
    """One document. If it lacks text, `not_read` and the summary say why."""
    document = _merged(keys, content)
    if not any(str(value).strip() for key, value in content.items() if value and key not in ("title", "outline")):
        guess = "; it may be a scan" if keys["extension"] == "pdf" else ""
        document["not_read"] = f"it has no text, so only its name is found{guess}"
    reason = document.get("not_read")
    return Unread(f"{shown}: {reason}", [document]) if reason else [document]


def _several(keys: Document, parts: list[Document], shown: str) -> list[Document] | Unread:
    """Each is known below its file by its own `id`, or else by its position."""
    ids = [as_id(part.get("id", number)) for number, part in enumerate(parts, 1)]
    if twice := [id for id, count in Counter(ids).items() if count > 1]:
        raise SourceError(f"{shown}: its reader gave two documents the id {twice[0]!r}")
    documents = [
        _merged(keys | {"id": f"{keys['id']}/{id}"}, {key: value for key, value in part.items() if key != "id"})
        for id, part in zip(ids, parts, strict=True)
    ]
    reasons = [part["not_read"] for part in parts if part.get("not_read")] if parts else ["it holds no documents"]
    return Unread(f"{shown}: {reasons[0]}", documents) if reasons else documents


def _merged(keys: Document, content: Document) -> Document:
    own = {f"meta_{key}" if key in _TAKEN else key: value for key, value in content.items()}
    return keys | {"text": ""} | own | {"title": own.get("title") or keys["title"]}
