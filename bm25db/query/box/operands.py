"""Reading a typed value as a number, date, time or boolean, or as a range of them."""

import re
from calendar import monthrange
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from typing import NamedTuple

from bm25db.document.values import BOOLEAN, DATE, NUMBER, TIME, as_date, is_zoned, microseconds, period_of
from bm25db.document.zones import Zone, offset_at
from bm25db.query.box.tokens import RANGE
from bm25db.query.filters import Between, Exists, Filter, OneOf, Operand, Or

DAYS_AGO = {"today": 0, "yesterday": 1, "tomorrow": -1}
PERIODS = {
    f"{which} {unit}": (step, unit)
    for which, step in {"this": 0, "last": -1, "previous": -1, "next": 1}.items()
    for unit in ("week", "month", "quarter", "year")
}
BOOLEANS = {"true": True, "false": False, "yes": True, "no": False}

_RELATIONS = {">": "gt", ">=": "gte", "<": "lt", "<=": "lte", "{": "gt", "[": "gte", "}": "lt", "]": "lte"}
_NUMBER = re.compile(
    r"(?P<digits>[-+]?(?:[0-9]{1,100}|(?P<fraction>[0-9]{0,100}\.[0-9]{1,100})))(?ai: ?(?P<unit>[kmgt])i?b)?"
)
_AGE = re.compile(r"([-+][0-9]{1,7}) ?(h|d|w|mo|y|(?:hour|day|week|month|year)s?)")
_MONTHS = {"month": 1, "quarter": 3, "year": 12}


class Span(NamedTuple):
    """What a typed value covers: a month from its first day to its last, and most values just themselves."""

    first: Operand
    last: Operand

    def bound(self, relation: str) -> tuple[str, Operand]:
        return relation, self.last if relation in ("gt", "lte") else self.first


def local_time(now: date | str | None, zone: Zone) -> datetime:
    """What the user's clock shows at that moment, or at present. A time without a zone is taken as written."""
    given = as_date(now) or datetime.now(UTC)
    moment = microseconds(given)
    offset = offset_at(moment, zone) if is_zoned(given) else 0
    shown = min(max(moment + offset, microseconds(datetime.min)), microseconds(datetime.max))
    epoch = datetime(1970, 1, 1, tzinfo=timezone(timedelta(microseconds=offset)) if is_zoned(given) else None)
    return epoch + timedelta(microseconds=shown)


def span_of(text: str, kind: int, now: datetime) -> Span | None:
    value: Operand | None = None
    if kind == NUMBER and (number := _NUMBER.fullmatch(text)):
        value = Decimal(number["digits"]) if number["fraction"] else int(number["digits"])
        if number["unit"]:
            value *= 1024 ** ("kmgt".index(number["unit"].lower()) + 1)
    elif kind == BOOLEAN:
        value = BOOLEANS.get(text.lower())
    elif kind == TIME and ":" in text:
        moment = as_date("2000-01-01T" + text)
        value = time.fromisoformat(text) if moment else None
    elif kind == DATE and (value := as_date(text)) is None:
        if period_of(text):
            return Span(*_months(date(int(text[:4]), int(text[5:] or 1), 1), 0, 1 if text[5:] else 12))
        with suppress(OverflowError, ValueError):  # Outside the years 1 to 9999.
            return _relative(" ".join(text.lower().split()), now)
    return None if value is None else Span(value, value)


def _relative(text: str, now: datetime) -> Span | None:
    """A period of the calendar, such as "last month", or an age: the day, or with hours the moment, so long ago."""
    today = now.date()
    if text in PERIODS:
        step, unit = PERIODS[text]
        if unit in _MONTHS:
            return Span(*_months(today, step * _MONTHS[unit] - (today.month - 1) % _MONTHS[unit], _MONTHS[unit]))
        monday = today + timedelta(7 * step - today.weekday())
        return Span(monday, monday + timedelta(6))
    if not (age := _AGE.fullmatch(f"{-DAYS_AGO[text]:+}d" if text in DAYS_AGO else "-0h" if text == "now" else text)):
        return None
    count, unit = int(age[1]), age[2][0]
    if unit in "my":
        last = _months(today, count * (12 if unit == "y" else 1), 1)[1]
        day = last.replace(day=min(today.day, last.day))
    else:
        day = now + timedelta(hours=count) if unit == "h" else today + timedelta(count * (7 if unit == "w" else 1))
    return Span(day, day)


def _months(day: date, later: int, count: int) -> tuple[date, date]:
    """The first and last day of `count` months in one year, which start `later` months after that of the day."""
    year, month = divmod(day.year * 12 + day.month - 1 + later, 12)
    return date(year, month + 1, 1), date(year, month + count, monthrange(year, month + count)[1])


def compared(key: str, kind: int, relation: str, text: str, now: datetime) -> Filter | None:
    """The filter for `=5`, `>=5`, `5..9`, `5..`, `..9` or `[5 TO 9}`; None if the text is not of this kind."""
    low, dots, high = text.partition("..")
    ends = {"gte": low, "lte": high if dots else low}
    if bracketed := RANGE.fullmatch(text):
        opening, low, high, closing = bracketed.groups()
        ends = {_RELATIONS[opening]: low.strip('"'), _RELATIONS[closing]: high.strip('"')}
        if low == high == "*":
            return Exists(key)
    if relation in _RELATIONS:
        typed = {_RELATIONS[relation]: text}
    else:
        typed = {name: end for name, end in ends.items() if end not in ("", "*")}
    spans = {name: span for name, end in typed.items() if (span := span_of(end, kind, now))}
    if not spans or len(spans) < len(typed):
        return None
    bounds = dict(span.bound(name) for name, span in spans.items())
    if bounds.keys() == {"gte", "lte"} and bounds["gte"] == bounds["lte"]:
        return OneOf(key, (bounds["gte"],))
    return None if kind == BOOLEAN else Between(key, tuple(bounds.items()))


def any_of(filters: list[Filter]) -> Filter | None:
    return Or(tuple(filters)) if len(filters) > 1 else next(iter(filters), None)
