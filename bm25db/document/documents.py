"""What a document is, and how its values are written as MessagePack and as JSON."""

import math
import re
from base64 import b64decode
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any, TextIO, TypeAlias
from uuid import UUID

import msgspec

from bm25db.errors import DocumentError, OptionError

Document: TypeAlias = dict[str, Any]

MAX_DEPTH = 100
MAX_ID_LENGTH = 4096

_DATE, _DATETIME, _TIME, _BIG_INTEGER, _DECIMAL, _UUID = range(6)
_PARSERS: tuple[Any, ...] = (date.fromisoformat, datetime.fromisoformat, time.fromisoformat, int, Decimal, UUID)
_TAGS = {"$date": _DATE, "$datetime": _DATETIME, "$time": _TIME, "$decimal": _DECIMAL, "$uuid": _UUID}
_MONGO_NUMBERS: dict[str, Any] = {
    "$numberInt": int,
    "$numberLong": int,
    "$numberDouble": float,
    "$numberDecimal": Decimal,
}
_UNSEARCHED = re.compile(r"\$+unsearched")
_CONTROLS = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")

_encode_json = msgspec.json.Encoder(decimal_format="number").encode
pack = msgspec.msgpack.Encoder().encode
unpack = msgspec.msgpack.Decoder(ext_hook=lambda code, data: _PARSERS[code](str(data, "ascii"))).decode


class Marked(dict[str, Any]):
    """A document that knows which of its keys are only filtered on, so that a copy of it is indexed the same."""

    def __init__(self, document: Mapping[str, Any], unsearched: Iterable[str]) -> None:
        super().__init__(document)
        self.unsearched = tuple(unsearched)

    def copy(self) -> "Marked":
        return Marked(self, self.unsearched)

    def __or__(self, other: Any) -> "Marked":  # type: ignore[override]
        return Marked({**self, **other}, self.unsearched)


def as_id(value: object) -> str:
    """Ids are text: 7 and "7" are one id, and so are a UUID and its 32 hex digits."""
    if isinstance(value, str):
        if 0 < len(value) <= MAX_ID_LENGTH and (value.isprintable() or _is_text(value)):
            return value if type(value) is str else str.__str__(value)
    elif hasattr(value, "__index__") and not isinstance(value, bool):
        return str(value.__index__())
    elif isinstance(value, UUID):
        return value.hex
    raise DocumentError(
        f"an id is a whole number or 1 to {MAX_ID_LENGTH} characters of valid text without NUL, not {value!r:.60}"
    )


def _is_text(value: str) -> bool:
    return not any(char == "\0" or "\ud800" <= char <= "\udfff" for char in value)


def id_key(document: Mapping[str, Any]) -> str:
    return "id" if "id" in document else "_id"


def id_of(document: Mapping[str, Any]) -> str:
    if type(document) is not dict and not isinstance(document, Mapping):
        raise DocumentError(f"a document is a mapping such as a dict, not {type(document).__name__}: {document!r:.60}")
    key = id_key(document)
    if key not in document:
        raise DocumentError(f"a document needs an 'id' or '_id' key; this one has {list(document)!r:.200}")
    return as_id(document[key])


def storable(value: Any, depth: int = 0) -> Any:
    """The value in the types that `pack` keeps exactly. Raises ValueError for one that would not come back."""
    kind = type(value)
    if kind is str or kind is bool or value is None:
        return value
    if kind is int:
        return value if -(2**63) <= value < 2**64 else msgspec.msgpack.Ext(_BIG_INTEGER, b"%d" % value)
    if depth > MAX_DEPTH:
        raise ValueError(f"values nest more than {MAX_DEPTH} deep")
    if kind is dict or isinstance(value, Mapping):
        result = {}
        for key, item in value.items():
            if type(key) is not str:
                if not isinstance(key, str):
                    raise ValueError(f"the key {key!r} is not text")
                key = str.__str__(key)
            try:
                result[key] = item if type(item) is str else storable(item, depth + 1)
            except ValueError as error:
                raise (error if depth else ValueError(f"under {key!r}, {error}")) from None
        return result
    if isinstance(value, list | tuple):
        return [storable(item, depth + 1) for item in value]
    if isinstance(value, Enum):
        return storable(plain_member(value))
    if isinstance(value, UUID):
        return msgspec.msgpack.Ext(_UUID, value.hex.encode())
    if isinstance(value, float | Decimal):
        if value.is_nan() if isinstance(value, Decimal) else math.isnan(value):
            return None
        if not math.isfinite(value):
            raise ValueError(f"{value} is not a finite number (use None for a missing value)")
        return float(value) if isinstance(value, float) else msgspec.msgpack.Ext(_DECIMAL, str(value).encode())
    if kind.__name__ in ("NaTType", "NAType"):  # Like NaN, they are pandas' empty cells.
        return None
    if isinstance(value, date | time):
        code = _DATETIME if isinstance(value, datetime) else _DATE if isinstance(value, date) else _TIME
        text = value.isoformat()
        _PARSERS[code](text)  # A subclass may print what cannot be read back.
        return msgspec.msgpack.Ext(code, text.encode())
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        return storable(int(value))
    if kind.__module__ == "numpy" and type(plain := value.tolist()) is not kind:
        return storable(plain, depth)
    raise ValueError(f"a value of type {kind.__name__} is not text, a number, a date, a list or a mapping")


def plain_member(member: Enum) -> str | int | float:
    """What stands for the member of an Enum, whose class is never stored: its value, or else its name."""
    return member.value if isinstance(member.value, str | int | float) else member.name


def as_text(value: Any) -> str | None:
    """What a named field searches of a value, packed or not."""
    if type(value) is msgspec.msgpack.Ext:
        return str(value.data, "ascii") if value.code in (_BIG_INTEGER, _DECIMAL, _UUID) else None
    return str(value) if type(value) in (str, int, float, Decimal) else value.hex if type(value) is UUID else None


def to_json(value: Any) -> str:
    """JSON with every control code escaped, so that it is safe to print."""
    return _CONTROLS.sub(lambda control: f"\\u{ord(control[0]):04x}", _encode_json(value).decode())


def to_exported(document: Document) -> Any:
    """The document as plain JSON that `from_exported` turns back into it, with its unsearched keys."""
    exported = {("$" + key if _UNSEARCHED.fullmatch(key) else key): value for key, value in document.items()}
    if isinstance(document, Marked):
        exported["$unsearched"] = list(document.unsearched)
    return to_tagged(exported)


def write_exported(documents: Iterable[Document], file: TextIO) -> None:
    if not hasattr(file, "encoding"):
        raise OptionError(f"`export` takes a text file that is open for writing, not {file!r:.60}")
    file.writelines(to_json(to_exported(document)) + "\n" for document in documents)


def from_exported(value: Any) -> Any:
    document = from_tagged(value)
    if not isinstance(document, dict) or not any(map(_UNSEARCHED.fullmatch, document)):
        return document
    unsearched = document.get("$unsearched")
    is_marked = isinstance(unsearched, list) and all(isinstance(key, str) for key in unsearched)
    if is_marked:
        del document["$unsearched"]
    document = {
        (key[1:] if key.startswith("$$") and _UNSEARCHED.fullmatch(key) else key): item
        for key, item in document.items()
    }
    return Marked(document, unsearched or ()) if is_marked else document


def to_tagged(value: Any) -> Any:
    """The value as plain JSON that loses nothing: a date becomes {"$date": "2024-01-31"}."""
    if isinstance(value, dict):
        looks_tagged = len(value) == 1 and _is_tag(next(iter(value)))
        return {"$" + key if looks_tagged else key: to_tagged(item) for key, item in value.items()}
    if isinstance(value, list):
        return [to_tagged(item) for item in value]
    if isinstance(value, date | time | Decimal | UUID):
        return {f"${type(value).__name__.lower()}": value.isoformat() if isinstance(value, date | time) else str(value)}
    return value


def from_tagged(value: Any) -> Any:
    """The inverse of `to_tagged`, which also reads MongoDB's tags. A tag with a wrong value stays a mapping."""
    if isinstance(value, list):
        return [from_tagged(item) for item in value]
    if not isinstance(value, dict):
        return value
    if len(value) == 1 and _is_tag(key := next(iter(value))):
        if key.startswith("$$"):
            return {key[1:]: from_tagged(value[key])}
        with suppress(ValueError, ArithmeticError):
            return _untagged(key, from_tagged(value[key]))
        return value
    return {key: from_tagged(item) for key, item in value.items()}


def _untagged(tag: str, value: Any) -> Any:
    if tag == "$date" and type(value) is int:
        return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=value)
    if tag == "$binary" and isinstance(value, dict) and value.get("subType") == "04":
        return UUID(bytes=b64decode(str(value.get("base64"))))
    if tag == "$binary" or not isinstance(value, str):
        raise ValueError(value)
    if tag in _MONGO_NUMBERS:
        return number if math.isfinite(number := _MONGO_NUMBERS[tag](value)) else None
    if tag == "$oid":
        return value
    return _PARSERS[_DATETIME if tag == "$date" and "T" in value else _TAGS[tag]](value)


def _is_tag(key: str) -> bool:
    return key.startswith("$") and "$" + key.lstrip("$") in (*_TAGS, *_MONGO_NUMBERS, "$oid", "$binary")


def walk(value: Any, path: str = "", depth: int = 0) -> list[tuple[str, Any]]:
    """The value and all that is in it, each with its dotted path. The items of a list have the list's path."""
    check_depth(depth)
    found = [(path, value)]
    if isinstance(value, (list, tuple)):
        for item in value:
            found += [(path, item)] if type(item) is str else walk(item, path, depth + 1)
    elif isinstance(value, Mapping):
        for key, item in value.items():
            found += walk(item, f"{path}.{key}", depth + 1)
    return found


def check_depth(depth: int) -> None:
    if depth > MAX_DEPTH + 1:
        raise DocumentError(f"a document's values nest more than {MAX_DEPTH} deep")


def values_at(value: Any, path: str) -> list[Any]:
    """The values under a key, or under a dotted path into mappings. Lists are flattened and None is left out."""
    if type(value) is list:
        return [found for item in value for found in values_at(item, path)]
    if not path:
        return [] if value is None else [value]
    if type(value) is not dict:
        return []
    if path in value:
        return values_at(value[path], "")
    key, _, rest = path.partition(".")
    return values_at(value.get(key), rest)


def selected(value: Any, paths: Sequence[str]) -> Any:
    """A document with only these keys. A dotted path keeps only that part of a mapping, or of each in a list."""
    if type(value) is list:
        return [selected(item, paths) for item in value if type(item) in (list, dict)]
    found = {}
    for key, item in value.items():
        if key in paths:
            found[key] = item
        elif type(item) in (list, dict) and (
            inner := [path[len(key) + 1 :] for path in paths if path.startswith(key + ".")]
        ):
            found[key] = selected(item, inner)
    return found
