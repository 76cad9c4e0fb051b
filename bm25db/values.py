"""One order over all stored values, for filters and sorting.

Values of different kinds never compare as equal or fall in one range. ISO 8601 text counts as a date,
because JSON has no other way to hold one. A time without a zone counts as UTC.
"""

import re
from collections.abc import Mapping
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, TypeAlias

Key: TypeAlias = tuple[Any, ...]
Interval: TypeAlias = tuple[Key, Key]  # From the first, up to but without the second.

NUMBER, DATE, TEXT, BOOLEAN, TIME, MAPPING = range(6)
DAY = 86_400_000_000

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d.*)?", re.ASCII)
_ISO_PERIOD = re.compile(r"(\d{4})(?:-(\d\d))?", re.ASCII)


def order_key(value: Any) -> Key:
    if isinstance(value, str):
        if _ISO_DATE.fullmatch(value):
            try:
                return order_key(datetime.fromisoformat(value))
            except ValueError:
                pass
        return TEXT, value.casefold(), value
    if isinstance(value, bool):
        return BOOLEAN, value
    if isinstance(value, int | float):
        return NUMBER, value
    if isinstance(value, date):
        moment = value if isinstance(value, datetime) else datetime.combine(value, time())
        return DATE, (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // _MICROSECOND
    return (TIME, value.isoformat()) if isinstance(value, time) else (MAPPING,)


def intervals(value: Any) -> list[Interval]:
    """The keys that a filter's operand stands for. A day, "2024-03" and "2024" cover all their moments."""
    key = order_key(value)
    if key[0] == DATE and (type(value) is date or (isinstance(value, str) and len(value) == 10)):
        return [(key, (DATE, key[1] + DAY))]
    found = [(key, (*key, 0))]
    if isinstance(value, str) and (period := _ISO_PERIOD.fullmatch(value)):
        year, month = int(period[1]), int(period[2] or 1)
        if 0 < year < 9999 and 0 < month <= 12:
            end = date(year + month // 12, month % 12 + 1, 1) if period[2] else date(year + 1, 1, 1)
            found.append((order_key(date(year, month, 1)), order_key(end)))
    return found


def between(bounds: Mapping[str, Any]) -> list[Interval]:
    """The keys that satisfy every bound, given under "gt", "gte", "lt" or "lte". None, if their kinds differ."""
    by_kind = {name: {start[0]: (start, end) for start, end in intervals(bound)} for name, bound in bounds.items()}
    found = []
    for kind in sorted(set.intersection(*map(set, by_kind.values()))):
        low, high = (kind,), (kind + 1,)
        for name, operand in by_kind.items():
            start, end = operand[kind]
            if name in ("gt", "gte"):
                low = max(low, end if name == "gt" else start)
            else:
                high = min(high, start if name == "lt" else end)
        found.append((low, high))
    return found


def iso_time(microseconds: int) -> str:
    return datetime.fromtimestamp(microseconds / 1e6, UTC).isoformat()
