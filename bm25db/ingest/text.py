"""Bytes as text, and names that are safe to store."""

import codecs
import os

from bm25db.errors import OptionError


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


def undecodable(encoding: str) -> str:
    return (
        f"the text is not {encoding.removesuffix('-sig')}: save it as UTF-8, "
        "or give its encoding (--encoding), such as cp1252 or utf-16"
    )


def printable(path: str) -> str:
    r"""A file name as valid text: a byte that is not UTF-8 reads like \xe9."""
    return path if path.isascii() else os.fsencode(path).decode(errors="backslashreplace")
