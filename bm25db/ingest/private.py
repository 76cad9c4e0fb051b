"""What must stay out of an index: private keys, and the former text of a file that has been encrypted."""

import re
from typing import Any

from bm25db.ingest.containers import COMPOUND_FILE, GZIP, ZIP

_KIND = r"(?:[A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?|OpenVPN Static key V1) ?-{4,5}"
_BASE64 = r"(?:\W|\\[rn]){1,40}[A-Za-z0-9+/=]{20,}+"  # A line of it, perhaps in a quoted mail or a program's string.
_HEADER = r" +(?:Proc-Type|Version|Comment):"  # Where a space stands for the line break, as in JSON that was read.
_KEYS = (
    # From the first line to the last, or as far as the base64 goes. A sentence that names these lines is no key.
    re.compile(
        rf"-----? ?BEGIN {_KIND}(?:(?:\s*?\n|\\[rn]|{_HEADER}|{_BASE64})(?:(?!----).)*+-+ ?END {_KIND}|(?:{_BASE64})+)",
        re.S,
    ),
    re.compile(r"PuTTY-User-Key-File-\d:(?:(?!PuTTY-User).)*?Private-(?:MAC|Hash): \w+", re.S),
    re.compile(r"AGE-SECRET-KEY-[A-Z0-9-]{50,}"),
)
_FORMATS = (b"%PDF", b"{\\rtf", ZIP, GZIP, COMPOUND_FILE)  # What follows may be compressed, and so look random.
_ARMOURED = (b"-----BEGIN PGP MESSAGE", b"-----BEGIN AGE ENCRYPTED", b"$ANSIBLE_VAULT", b"U2FsdGVkX1")


def without_keys(value: Any) -> Any:
    """A document or value with spaces in place of its private keys, so that headings and lines keep their places."""
    if isinstance(value, dict):
        return {key: without_keys(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [without_keys(inner) for inner in value]
    if isinstance(value, str):
        for expression in _KEYS:
            value = expression.sub(lambda key: re.sub(r"\S", " ", key[0]), value)
    return value


def looks_encrypted(start: bytes) -> bool:
    """Whether a file that cannot be read begins with random bytes. A damaged one has its format's, text or zeros."""
    is_varied = len(set(start)) > min(len(start), 400) / 3
    is_random = is_varied and bool(re.search(rb"[\0-\x08\x0e-\x1f]", start)) and not start.startswith(_FORMATS)
    return is_random or start.startswith(_ARMOURED)
