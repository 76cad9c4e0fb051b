"""Bytes as text, and names that are safe to store."""

import codecs
import os
import re

from bm25db.errors import OptionError

# The rarer encodings are left out because a short text is easily taken for one of them.
_USUAL = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *(f"cp{page}" for page in (874, 932, 949, *range(1250, 1259))),
    *("gb18030", "big5hkscs", "euc_jis_2004", "iso2022_jp_2", "koi8-r", "iso8859-2"),
)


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

    return chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_USUAL, compat_names=False)["encoding"]


def undecodable(encoding: str) -> str:
    return (
        f"the text is not {encoding.removesuffix('-sig')}: save it as UTF-8, "
        "or give its encoding (--encoding), such as cp1252 or utf-16"
    )


def printable(path: str) -> str:
    r"""A file name as valid text: a byte that is not UTF-8 reads like \xe9."""
    return path if path.isascii() else os.fsencode(path).decode(errors="backslashreplace")


def openable(path: str) -> str:
    """The reverse of `printable`, unless a file really has that name. On Windows a backslash parts folders."""
    if os.name == "nt" or "\\x" not in path or os.path.lexists(path):
        return path
    return re.sub(r"\\x([89a-f][0-9a-f])", lambda byte: chr(0xDC00 + int(byte[1], 16)), path)
