"""JSON Lines and JSON arrays, a record at a time."""

import json
import re
from collections.abc import Iterator
from functools import partial
from typing import Any, TextIO

import msgspec

from bm25db.documents import from_exported
from bm25db.records import MAX_BYTES

_decode = msgspec.json.Decoder().decode
_SPACE = re.compile(r"[ \t\r\n]*")
CHUNK = 1 << 16
TOO_LONG = f"a record is larger than the limit of {MAX_BYTES >> 20} MB"


class Malformed(Exception):
    """A reader yields this for a bad record, and raises it when it cannot tell where the next one starts."""

    def __init__(self, line: int, reason: str) -> None:
        self.line, self.reason = line, reason


Rows = Iterator[tuple[int, Any]]  # A line number, and the value or Malformed that starts there.


def json_lines(file: TextIO, undecodable: str) -> Rows:
    for number, line in enumerate(iter(partial(file.readline, MAX_BYTES), ""), 1):
        if len(line) == MAX_BYTES:
            raise Malformed(number, TOO_LONG)
        if not line.isspace():
            yield number, _parse(line, number, undecodable)


def _parse(text: str, line: int, undecodable: str) -> Any:
    try:
        value = _decode(text)
        # Looking for one character first is many times faster, and rules out most lines.
        return from_exported(value) if "$" in text and '"$' in text else value
    except UnicodeError:
        return Malformed(line, undecodable)
    except (msgspec.DecodeError, RecursionError) as error:
        if text.startswith("\ufeff"):  # Files joined with `cat` keep their byte-order marks.
            return _parse(text.lstrip("\ufeff"), line, undecodable)
        if "\0" in text[:4]:
            return Malformed(line, undecodable)
        hint = "; if records span lines, use the format json (--format json)" if text.strip() in ("{", "[") else ""
        return Malformed(line, f"not valid JSON ({error}){hint}")


def json_values(file: TextIO, undecodable: str) -> Rows:
    """The elements of an array, or objects that follow one another, however they are laid out."""
    buffer = _Buffer(file, undecodable)
    while first := buffer.peek():
        if first != "[":
            yield buffer.value()
            continue
        buffer.advance(buffer.at + 1)
        while buffer.peek() != "]":
            yield buffer.value()
            if buffer.peek() == ",":
                buffer.advance(buffer.at + 1)
            elif buffer.peek() != "]":
                raise Malformed(buffer.line, "not valid JSON (expected ',' or ']'); is the file complete?")
        buffer.advance(buffer.at + 1)


class _Buffer:
    """The part of a file that holds the next value."""

    def __init__(self, file: TextIO, undecodable: str) -> None:
        self.file, self.undecodable = file, undecodable
        self.text, self.at, self.line = "", 0, 1
        # msgspec cannot tell where a value ends. `json` can, but accepts NaN and the like, so it only finds the end.
        self.find_end = json.JSONDecoder(parse_int=len, parse_float=len).raw_decode

    def advance(self, to: int) -> None:
        self.line += self.text.count("\n", self.at, to)
        self.at = to

    def extend(self) -> bool:
        if (held := len(self.text) - self.at) >= MAX_BYTES:
            raise Malformed(self.line, TOO_LONG)
        if more := self.file.read(max(CHUNK, held)):
            self.text, self.at = self.text[self.at :] + more, 0
        return bool(more)

    def peek(self) -> str:
        while True:
            self.advance(_SPACE.match(self.text, self.at).end())  # type: ignore[union-attr]
            if self.at < len(self.text) or not self.extend():
                return self.text[self.at : self.at + 1]

    def value(self) -> tuple[int, Any]:
        while True:
            try:
                _, end = self.find_end(self.text, self.at)
            except RecursionError:
                raise Malformed(self.line, "values nest too deep") from None
            except json.JSONDecodeError as error:
                is_cut_short = error.msg.startswith("Unterminated") or error.pos > len(self.text) - 16
                if is_cut_short and self.extend():
                    continue
                self.advance(error.pos)
                is_wide = "\0" in self.text[self.at : self.at + 4]
                raise Malformed(self.line, self.undecodable if is_wide else f"not valid JSON ({error.msg})") from None
            line, text = self.line, self.text[self.at : end]
            self.advance(end)
            return line, _parse(text, line, self.undecodable)
