"""From a file's bytes to its `text`, `title`, `outline` and other keys: the registry of readers.

A reader's module is imported when its first file is met, and with it the libraries that it needs.
"""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pkgutil import resolve_name
from typing import Any, BinaryIO, NamedTuple, cast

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
    embedded: str | None = None  # As `read`, a function that gives the files embedded in one.
    is_archive: bool = False  # Whether `read` takes an open file of any size, in place of bytes.


_PLAIN = Format("plain:read", 2)
_OFFICE = Format("office.converting:read", 4, binary=True, needs="anydoc", embedded="embedded:of_office")
READERS: dict[str, Format] = {
    suffix: reader
    for suffixes, reader in {
        ".txt .text .rst": Format("plain:underlined", 1),
        ".md .markdown .mdown .mkd .mdx .rmd .qmd": Format("markdown:read", 2),
        ".html .htm .xhtml .svg": Format("html:read", 3),
        ".mht .mhtml": Format("mail.message:saved_page", 3, binary=True),
        ".pdf": Format("pdf:read", 1, binary=True, needs="pypdfium2", embedded="embedded:of_pdf"),
        ".doc .docx .docm .dotx .rtf .odt .fodt .ott .epub": _OFFICE,
        ".xls .xlsx .xlsm .xlsb .xltx .ods .fods .ots": _OFFICE,
        ".ppt .pps .pptx .pptm .ppsx .potx .odp .fodp .otp": _OFFICE,
        ".ipynb": Format("notebook:read", 1),
        ".eml": Format("mail.message:read", 5, binary=True, has_attachments=True),
        ".emlx": Format("mail.message:apple", 1, binary=True, has_attachments=True),
        ".mbox .mbx": Format("mail.mbox:read", 1, binary=True, has_attachments=True),
        ".msg": Format("mail.outlook:read", 1, binary=True, has_attachments=True),
        ".zip": Format("archives:read_zip", 1, has_attachments=True, is_archive=True),
        ".tar .tgz .tbz2 .txz .tzst": Format("archives:read_tar", 1, has_attachments=True, is_archive=True),
    }.items()
    for suffix in suffixes.split()
}
PICTURES = (".png", ".jpg", ".jpeg", ".gif", ".bmp", ".webp", ".tif", ".tiff")  # These are opened only for OCR.
_PICTURE = Format("ocr:read", 1, binary=True)
_NO_TEXT = (  # These are never opened.
    *(".db", ".sqlite", ".sqlite3", ".7z", ".rar"),
    *(".heic", ".avif", ".ico", ".psd", ".dng", ".cr2", ".nef", ".arw", ".ttf", ".otf", ".woff", ".woff2"),
    *(".mp3", ".m4a", ".wav", ".flac", ".ogg", ".opus", ".mp4", ".m4v", ".mov", ".mkv", ".avi", ".webm", ".wmv"),
    *(".exe", ".dll", ".dylib", ".msi", ".pyc", ".class", ".jar", ".apk", ".deb", ".rpm", ".iso", ".dmg"),
)
_UNPACKERS = {
    suffix: opener
    for suffixes, opener in {
        ".gz .tgz": "gzip:open",
        ".bz2 .tbz2": "bz2:open",
        ".xz .txz": "lzma:open",
        ".zst .tzst": "bm25db.ingest.containers:open_zstd",
    }.items()
    for suffix in suffixes.split()
}


def read(name: str, data: bytes, reading: Reading) -> Content:
    """The document or documents in a file of this name, or None if it is none. Raises a SourceError that names it."""
    with naming(name, reading):
        return _read(name, io.BytesIO(data), reading) if is_opened(name, reading) else None


def read_file(path: str | os.PathLike[str], reading: Reading, suffix: str = "") -> Content:
    """As `read`, but of a binary file it reads only the start. `suffix` tells the format, if the name does not."""
    name = os.fspath(path)
    with naming(name, reading):
        if not is_opened(name + suffix, reading):
            return None
        with files.reading(name) as file:
            return _read(name, file, reading, suffix)


def version_of(name: str, reading: Reading) -> str:
    """A part of the file's mark, which changes when the same bytes may be read differently."""
    if own := reading.readers.get(suffix_of(name)):
        return f"{getattr(own, '__qualname__', type(own).__qualname__)} {getattr(own, 'version', 1)}/{_SHARED_VERSION}"
    if not is_opened(name, reading):
        return ""
    reader = _format(suffix_of(name))
    if reader.has_attachments or reader.embedded:
        versions = " ".join(map(_version, dict.fromkeys((_PLAIN, *READERS.values()))))
        return digest(f"{versions} {reading.ocr and (reading.ocr, _PICTURE)}".encode(), 4)
    return f"{_version(reader)} {reading.ocr}" if reader is _PICTURE else _version(reader)


def _format(suffix: str) -> Format:
    return _PICTURE if suffix in PICTURES else READERS.get(suffix, _PLAIN)


def is_archive(name: str) -> bool:
    return _format(suffix_of(name)).is_archive


def _version(reader: Format) -> str:
    name = reader.read.partition(":")[0].split(".")[-1]  # An ending may pass to another reader of the same version.
    lack = " without its extra" if reader.needs and not find_spec(reader.needs) else ""
    return f"{name} v{reader.version}/{_SHARED_VERSION}{lack}"


def is_opened(name: str, reading: Reading | None = None) -> bool:
    """False if the name alone tells that the file has no text."""
    suffix = suffix_of(name)
    if reading and (suffix in reading.readers or (reading.ocr and suffix in PICTURES)):
        return True
    return not (is_bookkeeping(name) or suffix in PICTURES or name.lower().endswith(_NO_TEXT))


def is_bookkeeping(name: str) -> bool:
    """Whether it only serves another file: as Office's lock, SQLite's journal, or Thunderbird's index of an mbox."""
    is_lock = "~$" in name and suffix_of(name) in READERS and os.path.basename(name).startswith("~$")  # noqa: PTH119
    return is_lock or name.lower().endswith(("-wal", "-shm", ".msf"))


def unpacked_name(name: str) -> str:
    return name.rpartition(".")[0] if name.lower().endswith((".gz", ".bz2", ".xz", ".zst")) else name


def suffix_of(name: str) -> str:
    return os.path.splitext(unpacked_name(name).lower())[1]  # noqa: PTH122 (a Path is slow, and this runs per file)


def _function(name: str) -> Any:
    return resolve_name(f"{__name__}.{name}")


def _read(name: str, raw: BinaryIO, reading: Reading, suffix: str = "") -> Content:
    suffix = suffix_of(name + suffix)
    own, reader = reading.readers.get(suffix), _format(suffix)
    unpacker = _UNPACKERS.get(os.path.splitext(name.lower())[1])  # noqa: PTH122
    # A program's own reader may be one for the packed file, as for ".tgz".
    is_packed = unpacker and not (own and suffix in _UNPACKERS) and raw.read(1)
    raw.seek(0)
    file = resolve_name(unpacker)(raw) if unpacker and is_packed else raw
    if reader.is_archive and not own and not (is_packed and suffix == ".zip"):  # A zip is read by seeking.
        return cast(Content, _function(reader.read)(file, reading))
    data = file.read(8192)
    if not (own or reader.binary or reader.is_archive) and is_binary(data, reading):
        return None
    data += file.read(max(reading.max_size + 1 - len(data), 0))
    reading.spend(len(data) if is_packed else 0)
    reading.check_size(len(data), " when unpacked" if is_packed else "")
    if own:
        return own(data)
    # Messages are mail under any name. A single one that is named as such may start like an mbox too.
    if suffix != ".eml" and mbox.is_mbox(data[:8192]):
        return mbox.read(data, reading)
    content: Content = _function(reader.read)(io.BytesIO(data) if reader.is_archive else data, reading)
    if reader.embedded and isinstance(content, dict) and (embedded := _function(reader.embedded)(data, reading)):
        from bm25db.ingest.formats.attachments import with_attachments

        return with_attachments(content, embedded, reading)
    return content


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
