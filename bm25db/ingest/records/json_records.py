"""JSON Lines and JSON arrays, a record at a time."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, TextIO, TypeAlias

import msgspec

from bm25db.document.documents import Document, from_exported
from bm25db.document.records import MAX_BYTES

_decode = msgspec.json.Decoder().decode
_SPACE = re.compile(r"[ \t\r\n]*")
_STRING_OR_NAN = re.compile(r'("(?:[^"\\]++|\\.)*+"?)|NaN|-?Infinity')
# JavaScript writes half an emoji where a text was cut. The other escapes are matched only to step over them.
_HALF_CHARACTER = re.compile(r"(\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w)|\\ud[89a-f]\w\w", re.IGNORECASE)
CHUNK = 1 << 16
TOO_LONG = f"a record is larger than the limit of {MAX_BYTES >> 20} MB"
UNDECODABLE = "the text is damaged or in another encoding: give that (--encoding), such as cp1252, or save it as UTF-8"

Place: TypeAlias = int | str  # A line number, or words such as "record 3".


class Malformed(Exception):
    """A reader yields this for a bad record, and raises it when it cannot tell where the next one starts."""

    def __init__(self, line: Place, reason: str) -> None:
        self.line, self.reason = line, reason


Rows = Iterator[tuple[Place, Any]]  # A place, and the value or Malformed that starts there.


def of_lines(lines: Iterable[str]) -> Rows:
    for number, line in enumerate(lines, 1):
        if len(line) == MAX_BYTES:
            raise Malformed(number, TOO_LONG)
        if not line.isspace():
            yield number, _parse(line, number)


def _parse(text: str, line: int) -> Any:
    try:
        value = _decode(text)
        # Looking for one character first is many times faster, and rules out most lines.
        return from_exported(value) if "$" in text and '"$' in text else value
    except UnicodeError:
        return Malformed(line, UNDECODABLE)
    except (msgspec.DecodeError, RecursionError) as error:
        if text.startswith("\ufeff"):  # Files joined with `cat` keep their byte-order marks.
            return _parse(text.lstrip("\ufeff"), line)
        whole = _HALF_CHARACTER.sub(lambda found: found[1] or "\ufffd", text)
        if (mended := _STRING_OR_NAN.sub(lambda found: found[1] or "null", whole)) != text:
            return _parse(mended, line)
        if "\0" in text[:4]:
            return Malformed(line, UNDECODABLE)
        hint = "; if records span lines, use the format json (--format json)" if text.strip() in ("{", "[") else ""
        return Malformed(line, f"not valid JSON ({error}){hint}")


def of_text(file: TextIO) -> Rows:
    """The elements of an array, or objects that follow one another, however they are laid out."""
    buffer = _Buffer(file)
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


def id_key(record: Document) -> str | None:
    """The key "id" or "_id", in any case."""
    if "_id" in record and "id" not in record:  # A common case, which needs no look at the other keys.
        return "_id"
    keys = (key for key in record if key.lower() in ("id", "_id"))
    return min(keys, key=lambda key: not key.islower(), default=None)


def unwrapped(rows: Rows, id: str | None, part: str | None) -> Rows:
    """The records in the list `part` of each object. Without `part`, a lone object that has no id may wrap a list."""
    top = list(islice(rows, 2))
    if not part and len(top) == 1 and isinstance(lone := top[0][1], dict) and not (id in lone if id else id_key(lone)):
        lists = _lists(lone)
        filled = [path for path, records in lists.items() if records]
        if lists and len(filled) != 1:
            remedy = "name the one to read (--part), or give the object an id if it is the record"
            raise Malformed(top[0][0], f"the records could be in {filled or list(lists)!r:.300}: {remedy}")
        part = filled[0] if filled else None
    if not part:
        yield from chain(top, rows)
        return
    for line, value in chain(top, rows):
        if type(value) is Malformed:
            raise value
        if part not in (lists := _lists(value)):
            raise Malformed(line, f"there is no list of records {part!r}, but {list(lists)!r:.300}")
        yield from ((f"record {count} of {part!r}", record) for count, record in enumerate(lists[part], 1))


def _lists(value: object, depth: int = 4) -> dict[str, list[Any]]:
    """The lists of objects in an object and in those within it, by dotted path."""
    found = {}
    for key, item in value.items() if isinstance(value, dict) and depth else ():
        if isinstance(item, list) and (not item or isinstance(item[0], dict)):
            found[key] = item
        found |= {f"{key}.{path}": records for path, records in _lists(item, depth - 1).items()}
    return found


class _Buffer:
    """The part of a file that holds the next value. ijson would tell no line, and end the whole file at one NaN."""

    def __init__(self, file: TextIO) -> None:
        self.file = file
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
                raise Malformed(self.line, UNDECODABLE if is_wide else f"not valid JSON ({error.msg})") from None
            line, text = self.line, self.text[self.at : end]
            self.advance(end)
            return line, _parse(text, line)
