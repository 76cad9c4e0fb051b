"""Mail in a folder: each message of an mbox or a Maildir is an item, whose key stays while others come and go."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Generator, Mapping
from functools import cached_property, partial

from bm25db.document.documents import Document
from bm25db.errors import SourceError
from bm25db.ingest import files, formats
from bm25db.ingest.folder.file_documents import File, by_name, described
from bm25db.ingest.formats.mail import mbox
from bm25db.ingest.formats.reading import Reading
from bm25db.ingest.private import looks_encrypted
from bm25db.ingest.source import Failure, Item, Unread, digest
from bm25db.ingest.text import printable

_DELIVERED = re.compile(r"\d{9,}\.[^.]+\..|.*[:;!]2,[A-Za-z]*$")  # A time, a unique part and a host; or flags.
_FLAGS = re.compile(r"[:;!]2,[A-Za-z]*$")  # Windows allows no colon in a name.
_TRASHED = re.compile(r"[:;!]2,[A-Z]*T[A-Za-z]*$")
_SERVERS_OWN = ("dovecot", "courier", "maildirfolder", "maildirsize", "subscriptions", ".uidvalidity", ".mbsyncstate")
_MESSAGE_KEY = re.compile(r"(.+)/[0-9a-f]{16}", re.DOTALL)
_MBOX = " mbox "  # In the mark of an mbox, before a digest of its messages' marks.


def is_maildir(names: Collection[str]) -> bool:
    return "cur" in names and "new" in names and "tmp" in names


def is_no_mail(name: str) -> bool:
    """Whether an entry of a Maildir is for half-delivered messages, or a server's bookkeeping."""
    return name == "tmp" or name.startswith(_SERVERS_OWN)


def is_trashed(path: str) -> bool:
    """Whether a message of a Maildir is flagged as deleted."""
    return bool(_TRASHED.search(path))


def maildir_key(path: str, maildirs: Collection[str]) -> str | None:
    """A message moves from new/ to cur/ and gains flags as it is read, and its key stays. None for any other file."""
    if "cur/" not in path and "new/" not in path:
        return None
    folder, _, name = path.rpartition("/")
    base = folder[:-3]
    # An archive or a copy may have lost the empty ones of the three folders.
    if folder.rpartition("/")[2] in ("cur", "new") and (base in maildirs or _DELIVERED.match(name)):
        return f"{base}cur/{_FLAGS.sub('', name)}"
    return None


class Mboxes:
    """The mboxes of one scan. The file is an item too, without documents, whose mark tells that it need not be read."""

    def __init__(self, marks: Mapping[str, str], reading: Reading) -> None:
        self._marks, self._reading = marks, reading
        self._version = formats.version_of(".eml", reading)
        self._message_mark = digest(f"{self._version} {reading.encoding} {reading.max_size}".encode(), 4)

    @cached_property
    def _below(self) -> dict[str, dict[str, str]]:
        below: dict[str, dict[str, str]] = defaultdict(dict)
        for key, mark in self._marks.items():
            if message := _MESSAGE_KEY.fullmatch(key):
                below[message[1]][key] = mark
        return below

    def kept(self, key: str, fraction: float) -> list[Item]:
        """The stored messages of a file as they are, without reading it."""
        return [Item(inner, mark, list, fraction) for inner, mark in self._below[key].items()]

    def items(self, file: File, mark: str, fraction: float) -> Generator[Item | Failure, None, bool]:
        """Returns False if the file is left to another reader. Its first lines tell an mbox, whatever its name."""
        key, shown, stored = file.path, printable(file.location), self._marks.get(file.path, "")
        if stored == mark:
            return False
        if _MBOX in stored and stored == self._mark(mark, self._below[key]):
            yield from (*self.kept(key, fraction), Item(key, stored, list, fraction))
            return True
        found, is_whole = {}, False
        try:
            with files.reading(file.location) as stream:
                files.outwait_tick(before := os.fstat(stream.fileno()))
                if not mbox.is_mbox(start := stream.read(8192)):
                    if was_mbox := bool(start.strip() and self._below[key] and not looks_encrypted(start)):
                        yield Failure(key, f"{shown} is no mbox any more; its messages stay")
                        yield from self.kept(key, fraction)
                    return was_mbox
                if formats.suffix_of(key) == ".eml" and not mbox.has_several(stream):
                    return False
                for entry in mbox.entries(stream, self._reading.max_size):
                    found[inner := f"{key}/{entry.id}"] = self._message_mark
                    yield Item(inner, self._message_mark, partial(_load, file, entry, self._reading), fraction)
                is_whole = not files.was_written(before, os.fstat(stream.fileno()))
            last: Item | Failure = Item(key, self._mark(mark, found), list, fraction)
        except OSError as error:
            last = Failure(key, f"{shown} cannot be read: {error.strerror}")
        if not is_whole:  # Messages may have been passed over. They stay until the next sync reads the file again.
            yield from (item for item in self.kept(key, fraction) if item.key not in found)
        yield last
        return True

    def _mark(self, mark: str, messages: Mapping[str, str]) -> str:
        """It fits the stored messages only if the sync that stored it went on to the end, and none has gone since."""
        return mark + _MBOX + digest(ascii((self._message_mark, sorted(messages.items()))).encode())


def _load(file: File, entry: mbox.RawMessage, reading: Reading) -> list[Document] | Unread:
    keys, shown = file.keys() | {"id": f"{file.id}/{entry.id}"}, f"{printable(file.location)}, message {entry.id}"
    try:
        with formats.naming(shown, reading):
            content = mbox.document(entry, reading)
    except SourceError as error:
        return Unread(str(error), [by_name(keys, "the message cannot be read")], is_failure=True)
    # The file's own time changes with every new message.
    return described(keys | ({"modified": content["date"]} if "date" in content else {}), content, shown)
