"""Bytes as text, and names that are safe to store."""

import codecs
import os
import re
from contextlib import suppress

from bm25db.errors import OptionError

# The rarer encodings are left out because a short text is easily taken for one of them.
_USUAL = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *(f"cp{page}" for page in (874, 932, 949, *range(1250, 1259))),
    *("gb18030", "big5hkscs", "euc_jis_2004", "iso2022_jp_2", "koi8-r", "iso8859-2"),
)
# The code pages that Python does not know as "cp" and their number.
_CODECS = {20866: "koi8-r", 21866: "koi8-u", 28591: "cp1252", 50220: "iso2022_jp", 51932: "euc_jp", 54936: "gb18030"}
_CODECS |= {10000: "mac-roman"} | {28590 + part: f"iso8859-{part}" for part in (*range(2, 10), 13, 15)}
ASCII_RUN = re.compile(rb"([\t-~]{30})[\t-~]+([\t-~]{30})")
_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_DECLARATION = re.compile(rb"(?:coding|charset)\s*[:=]", re.IGNORECASE)


def codec(encoding: str | None) -> str:
    """The codec for an `encoding` option. UTF-8, the default, may start with a byte-order mark."""
    if encoding is None:
        return "utf-8-sig"
    try:
        "".encode(encoding)
        name = codecs.lookup(encoding).name
    except (LookupError, TypeError, ValueError):
        raise OptionError(f"{encoding!r} is not a text encoding, as utf-8, cp1252 and utf-16 are") from None
    return "utf-8-sig" if name == "utf-8" else name


def detected(data: bytes) -> str | None:
    """The codec in which `data` is written or says it is, or None if it is no text."""
    import chardet

    if not data.isascii() and not _DECLARATION.search(data, 0, 4096):
        data = ASCII_RUN.sub(rb"\1\2", data)  # Much English would outweigh the words that tell the code page.
    return chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_USUAL, compat_names=False)["encoding"]


def as_labelled(data: bytes, label: str) -> str | None:
    """As a browser reads it. None if a browser does not know the label, or the bytes show that it is wrong."""
    import webencodings

    if not (declared := webencodings.lookup(label)):
        return None
    if declared.name.startswith(("windows-125", "iso-8859")) and _is_utf8(data):  # Any bytes would fit these labels.
        return data.decode("utf-8-sig")
    text: str = webencodings.decode(data, "gb18030" if declared.name == "gbk" else declared)[0]
    return None if is_mostly_lost(text) else text


def in_code_page(data: bytes, number: int | None, otherwise: str | None = None) -> str:
    """By Windows' number of a code page. If that is unknown, by the codec `otherwise`, or else by detection."""
    number = (number or 0) & 0xFFFF  # Files store it with a sign, or with other bytes above it.
    with suppress(LookupError):
        if number:
            return data.decode(_CODECS.get(number, f"cp{number}"), "replace")
    return data.decode(otherwise) if otherwise else decoded(data)


def is_mostly_lost(text: str) -> bool:
    """Whether half of what is not ASCII could not be decoded. Less than that is damage, and not another encoding."""
    return 2 * text.count("\ufffd") >= len(text) - len(text.encode("ascii", "ignore")) > 0


def decoded(data: bytes) -> str:
    """In the detected encoding. If much of it is UTF-8, as in a log that two programs wrote, those lines stay so."""
    if b"\0" not in data and not _is_utf8(data):
        lines = data.removeprefix(codecs.BOM_UTF8).splitlines(keepends=True)
        others = b"".join(line for line in lines if not _is_utf8(line))
        # A short line of another encoding can be valid UTF-8 by chance, but not a fifth of its letters.
        if _beyond_ascii(others) <= 0.8 * _beyond_ascii(data):
            in_context = b"".join(line for line in lines if line.isascii() or not _is_utf8(line))
            other = detected(in_context) or "utf-8"
            return "".join(line.decode("utf-8" if _is_utf8(line) else other, "replace") for line in lines)
    return data.decode(detected(data) or "utf-8", "replace")


def _is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True


def _beyond_ascii(data: bytes) -> int:
    return len(data.translate(None, bytes(range(128))))


def uncoloured(text: str) -> str:
    """Without a terminal's colour codes, which would become part of the next word."""
    return _COLOUR.sub("", text)


def printable(path: str) -> str:
    r"""A file name as valid text: a byte that is not UTF-8 reads like \xe9."""
    return path if path.isascii() else os.fsencode(path).decode(errors="backslashreplace")


def openable(path: str) -> str:
    """The reverse of `printable`, unless a file really has that name. On Windows a backslash parts folders."""
    if os.name == "nt" or "\\x" not in path or os.path.lexists(path):
        return path
    return re.sub(r"\\x([89a-f][0-9a-f])", lambda byte: chr(0xDC00 + int(byte[1], 16)), path)
