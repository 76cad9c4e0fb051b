"""Reading PostgreSQL's richer types alike through every driver."""

import json
from collections.abc import Callable
from contextlib import closing, suppress
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any
from uuid import UUID

import sqlalchemy as sa

# PostgreSQL's numbers for the types that all drivers read alike: boolean, bytea, integers, texts, floats, numeric,
# JSON and UUID.
_NATIVE = {16, 17, 20, 21, 23, 25, 1042, 1043, 700, 701, 1700, 114, 3802, 2950}
# And for date, time and timestamp, without and with a zone, and their arrays.
_PARSERS: dict[int, Callable[[str], object]] = {
    **dict.fromkeys((1082, 1182), date.fromisoformat),
    **dict.fromkeys((1083, 1183, 1266, 1270), time.fromisoformat),
    **dict.fromkeys((1114, 1115, 1184, 1185), datetime.fromisoformat),
    2951: UUID,  # An array of them.
}
_NUMERIC_ARRAY = 1231


class ViaJson(sa.TypeDecorator[Any]):
    """A PostgreSQL value that the server has written as JSON. A date that Python lacks, such as infinity, is text."""

    impl = sa.Text
    cache_ok = True

    def __init__(self, type_code: Any) -> None:
        super().__init__()
        self.type_code = type_code

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> Any:
        fraction, whole = (Decimal, Decimal) if self.type_code == _NUMERIC_ARRAY else (_fraction, int)
        return value and self._parsed(json.loads(value, parse_float=fraction, parse_int=whole))

    def _parsed(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._parsed(item) for item in value]
        if isinstance(value, str) and self.type_code in _PARSERS:
            with suppress(ValueError):
                return _PARSERS[self.type_code](value)
        return value


def readable(connection: sa.Connection, query: sa.SelectBase) -> sa.SelectBase:
    """The query, with PostgreSQL's richer types as JSON: each driver has its own classes, and fails on some values."""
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


def _fraction(text: str) -> float | Decimal:
    """JSON does not tell the two apart, so it is a float where that loses no digit."""
    return float(text) if Decimal(repr(float(text))) == Decimal(text) else Decimal(text)
