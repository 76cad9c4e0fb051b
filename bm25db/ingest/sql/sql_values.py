"""The values of SQL columns as those of documents."""

import json
import math
from collections.abc import Callable
from contextlib import closing, suppress
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum
from typing import Any

import sqlalchemy as sa

MAX_BINARY = 64  # Bytes: enough for keys and digests, and too few for files.

# PostgreSQL's numbers for the types that all drivers read alike: boolean, bytea, integers, texts, floats, numeric,
# JSON and UUID.
_NATIVE = {16, 17, 20, 21, 23, 25, 1042, 1043, 700, 701, 1700, 114, 3802, 2950}
# And for date, time and timestamp, without and with a zone, and their arrays.
_TEMPORAL: dict[int, Callable[[str], object]] = {
    **dict.fromkeys((1082, 1182), date.fromisoformat),
    **dict.fromkeys((1083, 1183, 1266, 1270), time.fromisoformat),
    **dict.fromkeys((1114, 1115, 1184, 1185), datetime.fromisoformat),
}


class ViaJson(sa.TypeDecorator[Any]):
    """A PostgreSQL value that the server has written as JSON. A date that Python lacks, such as infinity, is text."""

    impl = sa.Text
    cache_ok = True

    def __init__(self, type_code: Any) -> None:
        super().__init__()
        self.type_code = type_code

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> Any:
        return value and self._parsed(json.loads(value, parse_float=Decimal))

    def _parsed(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._parsed(item) for item in value]
        if isinstance(value, str) and self.type_code in _TEMPORAL:
            with suppress(ValueError):
                return _TEMPORAL[self.type_code](value)
        return value


def readable(connection: sa.Connection, query: sa.SelectBase) -> sa.SelectBase:
    """The query, with PostgreSQL's richer types as JSON: each driver has its own classes, and fails on some values."""
    if connection.dialect.name != "postgresql":
        return query
    rows = query.subquery("bm25db_query")
    with closing(connection.execute(sa.select(sa.text("*")).select_from(rows).limit(0))) as probe:
        described = [(column[0], column[1]) for column in probe.cursor.description]
    if len(dict(described)) < len(described):
        return query  # It will be refused for the repeated name.
    columns = []
    for name, code in described:
        column: sa.ColumnElement[Any] = rows.c.get(name, sa.column(name))
        if code not in _NATIVE and not isinstance(column.type, sa.TypeDecorator):
            column = sa.type_coerce(sa.cast(sa.func.to_json(column), sa.Text), ViaJson(code))
        columns.append(column.label(name))
    return sa.select(*columns).select_from(rows)


def plain(value: Any) -> Any:
    """What a document holds for a value. A type that documents lack becomes its text."""
    if isinstance(value, Enum):
        return value.name
    if value is None or isinstance(value, str | int | date | time):
        return value
    if isinstance(value, float | Decimal):
        return _number(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return value.hex() if len(value) <= MAX_BINARY else None
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set):
        return [plain(item) for item in (sorted(value) if isinstance(value, set) else value)]
    return str(value)


def _number(value: float | Decimal) -> object:
    if not math.isfinite(value):  # Also a decimal beyond the range of floats.
        return None if math.isnan(value) else str(Decimal(value))
    if isinstance(value, float):
        return value
    if value == value.to_integral_value():
        return int(value)
    return float(value) if Decimal(repr(float(value))) == value else value
