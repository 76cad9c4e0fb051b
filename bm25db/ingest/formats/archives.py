"""Zip and tar archives, whose members are read as attachments. They are unpacked in memory only."""

import io
import stat
import tarfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import IO, BinaryIO, NamedTuple
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

from bm25db.document.documents import Document
from bm25db.errors import SourceError
from bm25db.ingest import formats
from bm25db.ingest.folder.members import MemberRules
from bm25db.ingest.formats.attachments import Attachment, unread, with_attachments
from bm25db.ingest.formats.reading import Content, Reading
from bm25db.ingest.text import printable

_LEAST_SIZE = 1024  # What even a tiny member counts as, which limits their number.
_LOCKED, _IN_UTF8 = 0x1, 0x800  # Flags of a zip's member.


class _Member(NamedTuple):
    name: str
    size: int
    open: Callable[[], IO[bytes] | None]
    problem: str = ""


def read_zip(file: BinaryIO, reading: Reading) -> Document:
    """The file may have any size, since only the members that may have text are unpacked."""
    if not file.read(1):
        return {"text": ""}
    with ZipFile(file) as archive:
        return _document({"text": ""}, list(_zipped(archive)), reading)


def _zipped(archive: ZipFile) -> Iterator[_Member]:
    for info in archive.infolist():
        if info.is_dir() or stat.S_ISLNK(info.external_attr >> 16):
            continue
        name, problem = info.filename, "protected by a password" if info.flag_bits & _LOCKED else ""
        if info.compress_type not in (ZIP_STORED, ZIP_DEFLATED):  # Python unpacks the others without a limit.
            problem = problem or "it is packed by another method than deflate"
        if not info.flag_bits & _IN_UTF8:  # macOS writes UTF-8 without saying so.
            with suppress(UnicodeError):
                name = name.encode("cp437").decode()
        yield _Member(name, max(info.file_size, info.compress_size), partial(archive.open, info), problem)


def read_tar(file: BinaryIO, reading: Reading) -> Document:
    """A tar has no table of contents, so nothing is known of what lies beyond the first `max_size` bytes."""
    data, members, document = file.read(reading.max_size), [], {"text": ""}
    if not data:
        return document
    reading.spend(len(data))
    if is_cut := bool(file.read(1)):
        document["not_read"] = f"only its first {reading.max_size:,} bytes were read: raise max_size (--max-size)"
    try:
        with tarfile.open(fileobj=io.BytesIO(data), mode="r:", encoding="utf-8") as archive:
            with suppress(*[tarfile.ReadError] if is_cut else []):
                for info in archive:
                    if info.isfile():
                        members.append(_Member(info.name, info.size, partial(archive.extractfile, info)))
            return _document(document, members, reading)
    except tarfile.ReadError as error:
        raise SourceError(f"damaged, or no tar archive: {error}") from None


def _document(document: Document, members: list[_Member], reading: Reading) -> Document:
    left = reading.max_size

    def unpacked(member: _Member) -> bytes:
        nonlocal left
        if member.problem:
            raise SourceError(member.problem)
        if (size := max(member.size, min(_LEAST_SIZE, reading.max_size // 64))) > left:
            raise SourceError(f"the archive exceeds {reading.max_size:,} bytes unpacked: raise max_size (--max-size)")
        left -= size
        reading.spend(size)
        try:
            return stream.read(member.size) if (stream := member.open()) else b""
        except Exception as error:  # Each library has its own, and one damaged member is no reason to lose the others.
            if isinstance(error, OSError) and error.errno:  # The fault of the drive.
                raise
            raise SourceError(f"it cannot be unpacked: {error}") from None

    members = [member._replace(name=_plain(member.name)) for member in members]
    rules = reading.member_rules or MemberRules()
    for member in sorted(members, key=lambda member: len(member.name)):
        if rules.gitignore and member.name.rpartition("/")[2] == ".gitignore" and not member.problem:
            rules = rules.with_gitignore(member.name, unpacked(member))
    attachments = []
    for member in members:
        if rules.take(member.name):
            try:
                data = unpacked(member) if formats.is_opened(member.name, reading) else b""
                read = partial(_read_member, member.name, data, rules) if data else None
                attachments.append(Attachment(member.name, len(data), read))
            except SourceError as error:
                attachments.append(unread(member.name, str(error)))
    return with_attachments(document, attachments, reading)


def _read_member(name: str, data: bytes, rules: MemberRules, reading: Reading) -> Content:
    return formats.read(name, data, replace(reading, member_rules=rules.inside(name)))


def _plain(name: str) -> str:
    return "/".join(part for part in printable(name).replace("\\", "/").split("/") if part not in ("", ".", ".."))
