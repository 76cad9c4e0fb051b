"""The formats that wrap other data: how each begins, and how to change a zip archive."""

import io
from collections.abc import Mapping
from typing import BinaryIO
from zipfile import ZipFile

ZIP, GZIP = b"PK\x03\x04", b"\x1f\x8b"
COMPOUND_FILE = b"\xd0\xcf\x11\xe0"  # Of Outlook, the old Office formats, and new ones that have a password.


def open_zstd(file: BinaryIO) -> BinaryIO:
    import zstandard

    return zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)


def with_members(archive: ZipFile, changed: Mapping[str, bytes]) -> bytes:
    """A copy of the archive in which these members have other content."""
    with ZipFile(buffer := io.BytesIO(), "w") as copy:
        for name in dict.fromkeys(archive.namelist()):
            copy.writestr(name, changed.get(name) or archive.read(name))
    return buffer.getvalue()
