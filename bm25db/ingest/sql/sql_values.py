"""What a document holds for the value of a SQL column, whether its table is synced or followed.

SQLite stores dates, booleans, JSON, UUIDs and decimals as text or numbers, so its cells need a `ColumnReading`.
"""

import json
import math
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum
from typing import Any, NamedTuple
from uuid import UUID

import sqlalchemy as sa
from sqlalchemy.dialects import sqlite

from bm25db.document.documents import plain_member, storable
from bm25db.document.values import as_date
from bm25db.document.zones import check_zone
from bm25db.ingest.sql import jsonb

MAX_BINARY = 64  # Bytes: enough for keys and digests, and too few for files.

_READERS: dict[str, Callable[[Any], Any]] = {
    "datetime": datetime.fromisoformat,
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "boolean": lambda cell: cell if isinstance(cell, str) else bool(cell),
    "json": lambda cell: _json(cell) if isinstance(cell, str | bytes) else cell,
    "uuid": lambda cell: UUID(bytes=cell) if isinstance(cell, bytes) else UUID(cell) if isinstance(cell, str) else cell,
    "decimal": lambda cell: Decimal(str(cell)),
}
_KINDS = {kind: kind for kind in _READERS} | {
    "timestamp": "datetime",
    "jsonb": "json",
    "bool": "boolean",
    "char(32)": "uuid",
}
_DECIMAL = re.compile(r"(?:decimal|numeric) ?\( ?\d+ ?(?:, ?(\d\d?) ?)?\)")
# SQLite's functions take the current time if they are given none.
_NOW = re.compile(r"""\bcurrent_timestamp\b|\(.*['"]now['"]|\bdatetime\s*\(\s*(?:'subsec\w*'\s*)?\)""", re.DOTALL)
# The column that JSON_VALID is called with. Comments and texts match too, so that nothing is found within them.
_JSON_CHECK = re.compile(
    r"""(?is)--[^\n]*|/\*.*?\*/|'[^']*'|json_valid\s*\(\s*((?:"[^"]*")+|`[^`]*`|\[[^]]*]|[\w$]+)"""
)


class ColumnReading(NamedTuple):
    """How to read the cells of a column in SQLite."""

    kind: str | None = None  # One of `_READERS`. "decimal 2" has two decimal places.
    zone: str | None = None  # That of the times that have none.
    members: Mapping[str, str | int | float] | None = None  # Of an Enum: the value for each text that is stored.

    def value(self, cell: Any) -> Any:
        """A cell that does not fit its type is read as if it had none. An error here would stop every search."""
        if self.members and cell in self.members:
            return self.members[cell]
        value = cell
        if self.kind and cell is not None:
            with suppress(TypeError, ValueError, ArithmeticError, RecursionError):
                value = _converted(cell, self.kind)
        return _zoned(plain(value), self.zone) if self.zone else plain(value)


def reading_of(declared: str, default: str, mapped: sa.Column[Any] | None = None) -> ColumnReading:
    """From a column's type in lower case and its default, as its table declares them, and its `Column` if known."""
    typed = None if mapped is None else mapped.type
    return ColumnReading(_kind(declared, typed), default_zone(default, mapped), _members(typed))


def checked_as_json(definition: str, column: str) -> bool:
    """Django declares JSON as text, with `CHECK (JSON_VALID(column) ...)` in the statement that makes the table."""
    names = filter(None, _JSON_CHECK.findall(definition.lower()))
    return column.lower() in (name[1:-1].replace('""', '"') if name[0] in '"`[' else name for name in names)


def default_zone(default: str, mapped: Any) -> str | None:
    """UTC, if SQLite fills a column with the current time: by its declared default, or as its `Column` says."""
    fillers = (getattr(getattr(mapped, name, None), "arg", None) for name in ("default", "onupdate", "server_default"))
    texts = [default, *(_as_sql(filler) for filler in fillers if isinstance(filler, sa.ClauseElement))]
    return "+0000" if any(_NOW.search(sql) and "localtime" not in sql for sql in map(str.lower, texts)) else None


def plain(value: Any) -> Any:
    """What a document holds for a value. A type that documents lack becomes its text."""
    if isinstance(value, Enum):
        return plain_member(value)
    if value is None or isinstance(value, str | int | date | time | UUID):
        return value
    if isinstance(value, float | Decimal):  # A decimal beyond the range of floats counts as infinite.
        return value if math.isfinite(value) else None if math.isnan(value) else str(Decimal(value))
    if isinstance(value, bytes | bytearray | memoryview):
        return _binary(bytes(value))
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set):
        return [plain(item) for item in (sorted(value) if isinstance(value, set) else value)]
    return str(value)


def _kind(declared: str, typed: Any) -> str | None:
    if isinstance(typed, sa.String | sa.Float) and _KINDS.get(declared) != "json":
        return None
    if isinstance(typed, sa.Numeric) and not typed.asdecimal:
        return None
    if decimal := _DECIMAL.fullmatch(declared):
        return f"decimal {decimal[1] or ''}".strip()
    return "decimal" if isinstance(typed, sa.Numeric) else _KINDS.get(declared)


def _members(typed: Any) -> dict[str, str | int | float]:
    if not isinstance(typed, sa.Enum) or typed.enum_class is None:
        return {}
    member_of = typed.result_processor(sqlite.dialect(), None)  # type: ignore[no-untyped-call]
    return {text: plain_member(member_of(text)) for text in typed.enums}


def _as_sql(clause: Any) -> str:
    """With its parameters in place."""
    compiled = clause.compile(dialect=sqlite.dialect(paramstyle="named"))
    return re.sub(r":(\w+)", lambda name: repr(compiled.params.get(name[1])), str(compiled))


def _converted(cell: Any, kind: str) -> Any:
    kind, _, places = kind.partition(" ")
    value = _READERS[kind](cell)
    storable(value)
    # A float is rounded as it is, like SQLAlchemy does.
    return Decimal(f"{cell if isinstance(cell, float) else value:.{places}f}") if places else value


def _json(cell: str | bytes) -> Any:
    if isinstance(cell, bytes):
        with suppress(ValueError):
            return jsonb.decode(cell)
    return json.loads(cell)


def _binary(data: bytes) -> Any:
    """Hex digits, unless it is a JSON object or array: a STRICT table declares JSONB as BLOB."""
    with suppress(ValueError, RecursionError):
        if isinstance(value := _converted(data, "json"), list | dict):
            return value
    return data.hex() if len(data) <= MAX_BINARY else None


def _zoned(value: Any, zone: str) -> Any:
    """A time without a zone gets this one. If it is text, it stays text."""
    moment = as_date(value)
    if not isinstance(moment, datetime) or moment.tzinfo:
        return value
    moment = moment.replace(tzinfo=check_zone("stored_timezone", zone))
    return moment.isoformat(value[10]) if isinstance(value, str) else moment
