"""The formats that wrap other data: how each begins, and how to change or unlock one."""

import io
from collections.abc import Mapping
from contextlib import suppress
from typing import BinaryIO
from zipfile import ZipFile

from bm25db.errors import needs_extra

ZIP, GZIP = b"PK\x03\x04", b"\x1f\x8b"
COMPOUND_FILE = b"\xd0\xcf\x11\xe0"  # Of Outlook, the old Office formats, and new ones that have a password.


def open_zstd(file: BinaryIO) -> BinaryIO:
    import zstandard

    return zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)


def unlocked(data: bytes, extra: str) -> bytes | None:
    """A workbook that Excel encrypted with its built-in password, as it does to protect the structure, or None."""
    with needs_extra(extra, "Reading a protected workbook"):
        import msoffcrypto

    with suppress(Exception):  # It raises all sorts of things on another password.
        file = msoffcrypto.OfficeFile(io.BytesIO(data))
        file.load_key(password="VelvetSweatshop")
        file.decrypt(plain := io.BytesIO())
        return plain.getvalue()
    return None


def with_members(archive: ZipFile, changed: Mapping[str, bytes]) -> bytes:
    """A copy of the archive in which these members have other content."""
    with ZipFile(buffer := io.BytesIO(), "w") as copy:
        for name in dict.fromkeys(archive.namelist()):
            copy.writestr(name, changed.get(name) or archive.read(name))
    return buffer.getvalue()
