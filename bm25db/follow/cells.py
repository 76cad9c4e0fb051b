"""The Python value of a cell. SQLite itself stores dates, booleans, JSON, UUIDs and decimals as text or numbers."""

import json
import math
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any
from uuid import UUID

import sqlalchemy
from sqlalchemy.dialects import sqlite

from bm25db.document.documents import plain_member, storable
from bm25db.follow import jsonb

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


def kind_of(declared: str, mapped: Any) -> str | None:
    """From a column's declared type, and its SQLAlchemy type if that is known. "decimal 2" has two decimal places."""
    if isinstance(mapped, sqlalchemy.String | sqlalchemy.Float) and _KINDS.get(declared) != "json":
        return None
    if isinstance(mapped, sqlalchemy.Numeric) and not mapped.asdecimal:
        return None
    if decimal := _DECIMAL.fullmatch(declared):
        return f"decimal {decimal[1] or ''}".strip()
    return "decimal" if isinstance(mapped, sqlalchemy.Numeric) else _KINDS.get(declared)


def members_of(mapped: Any) -> dict[str, str | int | float]:
    """For the SQLAlchemy type of an Enum, each text that it stores with the value of its member."""
    if not isinstance(mapped, sqlalchemy.Enum) or mapped.enum_class is None:
        return {}
    member_of = mapped.result_processor(sqlite.dialect(), None)  # type: ignore[no-untyped-call]
    return {text: plain_member(member_of(text)) for text in mapped.enums}


def value_of(cell: Any, kind: str) -> Any:
    """A cell that cannot be converted stays as it is, if it can. An error here would stop every search."""
    kind, _, places = kind.partition(" ")
    try:
        value = _READERS[kind](cell) if kind and cell is not None else cell
        storable(value)
    except (TypeError, ValueError, ArithmeticError, RecursionError):
        return _as_it_is(cell)
    if places and value is not None:  # A float is rounded as it is, like SQLAlchemy does.
        return Decimal(f"{cell if isinstance(cell, float) else value:.{places}f}")
    return value


def _json(cell: str | bytes) -> Any:
    if isinstance(cell, bytes):
        with suppress(ValueError):
            return jsonb.decode(cell)
    return json.loads(cell)


def _as_it_is(cell: Any) -> Any:
    """A document holds no infinity and no bytes. Those may be JSONB, though: a STRICT table declares it as BLOB."""
    if isinstance(cell, bytes):
        with suppress(ValueError, RecursionError):
            if isinstance(value := _json(cell), list | dict):
                storable(value)
                return value
        return None
    return None if isinstance(cell, float) and not math.isfinite(cell) else cell
