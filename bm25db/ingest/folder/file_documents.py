"""From what a reader makes of a file to the documents that a folder's sync stores."""

import os
import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from bm25db.document.documents import Document, as_id
from bm25db.errors import SourceError
from bm25db.ingest import files
from bm25db.ingest.formats import PICTURES, READERS, is_bookkeeping, is_opened, suffix_of, unpacked_name
from bm25db.ingest.formats.reading import FILE_KEYS, Content
from bm25db.ingest.private import looks_encrypted, without_keys
from bm25db.ingest.source import Unread, digest
from bm25db.ingest.text import printable

UNSEARCHED = ("path", "folder", "extension", "size", "text_digest", "outline", "not_read")

_ENCRYPTED = "it seems to be encrypted, so only its name is found"
_LOCKED = re.compile("password|encrypt|security scheme", re.IGNORECASE)  # As the readers' libraries say it.
_NO_CONTENT = ("title", "outline", "author", "keywords", "attachments", "not_read")  # A scan has these too.
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# Binary files whose text people expect to be found, so that the lack of a reader is worth a note.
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
            stem, extension = os.path.splitext(unpacked_name(name))  # noqa: PTH122
            own = {"name": name, "extension": extension[1:].lower(), "title": stem}
        keys: Document = {"id": self.id, "path": self.path, "folder": folder, **own}
        return keys | ({"folder_names": list(filter(None, names))} if any(names) else {})


def load(file: File, read: Callable[[], Content], has_own_reader: bool = False) -> list[Document] | Unread:
    """Raises SourceError if the same bytes may be read the next time: on a fault of the drive, or of an own reader."""
    shown = printable(file.location)
    status, keys = _looked_at(file)
    files.outwait_tick(status)
    try:
        content = read()
    except SourceError as error:
        cause = error.__cause__
        if has_own_reader or isinstance(cause, MemoryError) or (isinstance(cause, OSError) and cause.errno):
            raise
        reason = str(error).removeprefix(shown).lstrip(":, ")
        if _is_encrypted(file):
            return _noted(keys, shown, _ENCRYPTED)
        # A damaged file keeps its earlier text, as a failure does. One that has been locked must lose it.
        is_locked = _LOCKED.search(reason.replace(shown, ""))
        return Unread(str(error), [by_name(keys, reason)], is_failure=not is_locked)
    if content is None:
        if (extension := keys["extension"]) in _DOCUMENTS:
            return _noted(keys, shown, f"there is no reader for .{extension} files, so only its name is found")
        is_encrypted = not has_own_reader and _is_encrypted(file)
        if is_encrypted and suffix_of(file.path) in READERS:
            return _noted(keys, shown, _ENCRYPTED)
        if has_own_reader or is_bookkeeping(file.path):
            return Unread(f"{shown} was skipped: it is no text, and no document of a known format", [])
        if suffix_of(file.path) in READERS:
            return _noted(keys, shown, "it is no text, and may be damaged", is_failure=True)
        return _no_document(keys, shown, is_failure=is_opened(file.path) and not is_encrypted)
    if suffix_of(file.path) in PICTURES and not has_own_reader and isinstance(content, dict) and not content["text"]:
        return _no_document(keys, shown)
    if isinstance(content, dict):
        return described(keys, content, shown)
    if not isinstance(content, list) or not all(isinstance(part, dict) for part in content):
        raise SourceError(f"{shown}: a reader returns a dict, a list of them or None, not {content!r:.60}")
    return _several(keys, content, shown)


def online_only(file: File, is_outdated: bool) -> Unread:
    """For a file that is not downloaded. `is_outdated` tells that the index has an earlier version, which stays."""
    shown, (_, keys) = printable(file.location), _looked_at(file)
    if is_bookkeeping(file.path):
        return Unread(f"{shown} was skipped: it is no document", [])
    if not is_opened(file.path):
        return _no_document(keys, shown, is_failure=is_outdated)
    reason = "it has changed, but is online-only" if is_outdated else "it is online-only, so only its name is found"
    return _noted(keys, shown, reason, is_failure=is_outdated)


def _looked_at(file: File) -> tuple[os.stat_result, Document]:
    try:
        status = Path(file.location).stat()
        modified = _EPOCH + timedelta(microseconds=status.st_mtime_ns // 1000)
        return status, file.keys() | {"modified": modified, "size": status.st_size}
    except (OSError, OverflowError) as error:
        raise SourceError(f"{printable(file.location)} cannot be read: {error}") from None


def _is_encrypted(file: File) -> bool:
    if is_opened(file.path):
        with suppress(OSError), files.reading(file.location) as stream:
            return looks_encrypted(stream.read(8192))
    return False


def by_name(keys: Document, reason: str = "") -> Document:
    return keys | {"text": "", "name_only": True} | ({"not_read": reason} if reason else {})


def _noted(keys: Document, shown: str, reason: str, is_failure: bool = False) -> Unread:
    return Unread(f"{shown}: {reason}", [by_name(keys, reason)], is_failure)


def _no_document(keys: Document, shown: str, is_failure: bool = False) -> Unread:
    """A photo or a program is no news. `is_failure` if it may be a text that was damaged, which then stays."""
    message = f"{shown}: it is no text, and no document of a known format"
    return Unread(message, [by_name(keys)], is_failure, is_expected=True)


def described(keys: Document, content: Document, shown: str) -> list[Document] | Unread:
    """One document. If it lacks text, `not_read` and the summary say why."""
    document = _merged(keys, content)
    if not any(str(value).strip() for key, value in content.items() if value and key not in _NO_CONTENT):
        guess = "; it may be a scan" if keys["extension"] == "pdf" else ""
        document = by_name(document, document.get("not_read") or f"it has no text, so only its name is found{guess}")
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
    reasons = [part["not_read"] for part in documents if part.get("not_read")] if parts else ["it holds no documents"]
    return Unread(f"{shown}: {reasons[0]}", documents) if reasons else documents


def _merged(keys: Document, content: Document) -> Document:
    own = {f"meta_{key}" if key in FILE_KEYS else key: without_keys(value) for key, value in content.items()}
    if own.get("text") != content.get("text"):
        own["not_read"] = "; ".join(filter(None, (own.get("not_read"), "a private key in it is left out")))
    if str(own.get("text") or "").strip():
        # Two messages that both say "Thanks" are no copies, so the sender and all other keys count too.
        own["text_digest"] = digest(repr(own).encode(errors="backslashreplace"), 8)
    return keys | {"text": ""} | own | {"title": own.get("title") or keys["title"]}
