"""From a file's bytes to its `text`, `title`, `outline` and other keys: the registry of readers.

A reader's module is imported when its first file is met, and with it the libraries that it needs.
"""

import gzip
import io
import os
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pkgutil import resolve_name
from typing import BinaryIO, NamedTuple

from bm25db.errors import Error, SourceError
from bm25db.ingest import files
from bm25db.ingest.formats.mail import mbox
from bm25db.ingest.formats.reading import Content, Reading, is_binary
from bm25db.ingest.source import digest
from bm25db.ingest.text import printable

_SHARED_VERSION = 3  # Of what is done with every file, whatever its reader. Raising it has all files read again.


class Format(NamedTuple):
    read: str  # "module:function" within this package. It takes bytes and a `Reading`, and gives `Content`.
    version: int  # Raise it when some file would now be read differently. The next sync then reads these files again.
    binary: bool = False  # Whether its files may hold NUL bytes.
    needs: str | None = None  # The module that an extra installs for it.
    has_attachments: bool = False  # Whether it calls the other readers.


_PLAIN = Format("plain:read", 1)
_OFFICE = Format("office.converting:read", 4, binary=True, needs="anydoc")
READERS: dict[str, Format] = {
    suffix: reader
    for suffixes, reader in {
        ".txt .text .rst": Format("plain:underlined", 1),
        ".md .markdown .mdown .mkd .mdx .rmd .qmd": Format("markdown:read", 2),
        ".html .htm .xhtml .svg": Format("html:read", 3),
        ".mht .mhtml": Format("mail.message:saved_page", 3, binary=True),
        ".pdf": Format("pdf:read", 1, binary=True, needs="pypdfium2"),
        ".doc .docx .docm .dotx .rtf .odt .fodt .ott .epub": _OFFICE,
        ".xls .xlsx .xlsm .xlsb .xltx .ods .fods .ots": _OFFICE,
        ".ppt .pps .pptx .pptm .ppsx .potx .odp .fodp .otp": _OFFICE,
        ".ipynb": Format("notebook:read", 1),
        ".eml": Format("mail.message:read", 5, binary=True, has_attachments=True),
        ".emlx": Format("mail.message:apple", 1, binary=True, has_attachments=True),
        ".mbox .mbx": Format("mail.mbox:read", 1, binary=True, has_attachments=True),
        ".msg": Format("mail.outlook:read", 1, binary=True, has_attachments=True),
    }.items()
    for suffix in suffixes.split()
}
_DATABASES = (".db", ".sqlite", ".sqlite3", "-wal", "-shm", ".msf")  # The last is Thunderbird's index of an mbox.
_NO_TEXT = (*_DATABASES, ".png", ".jpg", ".jpeg", ".gif", ".mp3", ".mp4", ".zip")  # These are not opened.


def read(name: str, data: bytes, reading: Reading) -> Content:
    """The document or documents in a file of this name, or None if it is none. Raises a SourceError that names it."""
    with naming(name, reading):
        return _read(name, io.BytesIO(data), reading) if is_opened(name, reading.readers) else None


def read_file(path: str | os.PathLike[str], reading: Reading, suffix: str = "") -> Content:
    """As `read`, but of a binary file it reads only the start. `suffix` tells the format, if the name does not."""
    name = os.fspath(path)
    with naming(name, reading):
        if not is_opened(name + suffix, reading.readers):
            return None
        with files.reading(name) as file:
            return _read(name, file, reading, suffix)


def version_of(name: str, reading: Reading) -> str:
    """A part of the file's mark, which changes when the same bytes may be read differently."""
    if own := reading.readers.get(suffix_of(name)):
        return f"{getattr(own, '__qualname__', type(own).__qualname__)} {getattr(own, 'version', 1)}/{_SHARED_VERSION}"
    if not is_opened(name):
        return ""
    if (reader := READERS.get(suffix_of(name), _PLAIN)).has_attachments:
        return digest(" ".join(map(_version, dict.fromkeys((_PLAIN, *READERS.values())))).encode(), 4)
    return _version(reader)


def _version(reader: Format) -> str:
    name = reader.read.partition(":")[0].split(".")[-1]  # An ending may pass to another reader of the same version.
    lack = " without its extra" if reader.needs and not find_spec(reader.needs) else ""
    return f"{name} v{reader.version}/{_SHARED_VERSION}{lack}"


def is_opened(name: str, own_suffixes: Container[str] = ()) -> bool:
    """False if the name alone tells that the file has no text."""
    suffix = suffix_of(name)
    is_office_lock = suffix in READERS and os.path.basename(name).startswith("~$")  # noqa: PTH119
    return suffix in own_suffixes or not (is_office_lock or name.lower().endswith(_NO_TEXT))


def suffix_of(name: str) -> str:
    return os.path.splitext(name.lower().removesuffix(".gz"))[1]  # noqa: PTH122 (a Path is slow, and this runs per file)


def _read(name: str, raw: BinaryIO, reading: Reading, suffix: str = "") -> Content:
    suffix = suffix_of(name + suffix)
    own, reader = reading.readers.get(suffix), READERS.get(suffix, _PLAIN)
    is_packed = name.lower().endswith(".gz")
    file = gzip.GzipFile(fileobj=raw) if is_packed else raw
    data = file.read(8192)
    if not (own or reader.binary) and is_binary(data, reading):
        return None
    data += file.read(max(reading.max_size + 1 - len(data), 0))
    reading.check_size(len(data), " when unpacked" if is_packed else "")
    if own:
        return own(data)
    # Messages are mail under any name. A single one that is named as such may start like an mbox too.
    is_mbox = suffix != ".eml" and mbox.is_mbox(data[:8192])
    function: Callable[[bytes, Reading], Content] = mbox.read if is_mbox else resolve_name(f"{__name__}.{reader.read}")
    return function(data, reading)


@contextmanager
def naming(name: str, reading: Reading) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        encoding = (reading.encoding or error.encoding).removesuffix("-sig")
        remedy = "save it as UTF-8, or give its encoding (--encoding), such as cp1252 or utf-16"
        raise SourceError(f"{printable(name)}, line {line}: the text is not {encoding}: {remedy}") from None
    except Error as error:
        raise SourceError(f"{printable(name)}: {error}") from None
    except Exception as error:  # Parsers raise all sorts of things on a broken file, and it must not end the sync.
        raise SourceError(f"{printable(name)} cannot be read: {str(error) or repr(error)}") from error
