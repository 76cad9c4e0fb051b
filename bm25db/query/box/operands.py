"""Reading a typed value as a number, date, time or boolean, or as a range of them."""

import re
from calendar import monthrange
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import NamedTuple

from bm25db.document.values import BOOLEAN, DATE, DAY, NUMBER, TIME, as_date, is_zoned, microseconds, period_of
from bm25db.document.zones import Zone, offset_at
from bm25db.query.filters import Between, Filter, OneOf, Operand, Or

DAYS_AGO = {"today": 0, "yesterday": 1}
BOOLEANS = {"true": True, "false": False, "yes": True, "no": False}

_RELATIONS = {">": "gt", ">=": "gte", "<": "lt", "<=": "lte"}
_NUMBER = re.compile(r"[-+]?(?:[0-9]{1,100}|(?P<fraction>[0-9]{0,100}\.[0-9]{1,100}))")
_LAST_DAY = date.max.toordinal()


class Span(NamedTuple):
    """What a typed value covers: a month from its first day to its last, and most values just themselves."""

    first: Operand
    last: Operand

    def bound(self, relation: str) -> tuple[str, Operand]:
        return relation, self.last if relation in ("gt", "lte") else self.first


def day_of(now: date | str | None, zone: Zone) -> date:
    """The user's day at that moment, or at present. A time without a zone is taken as written."""
    given = as_date(now) or datetime.now(UTC)
    moment = microseconds(given)
    day = date(1970, 1, 1).toordinal() + (moment + (offset_at(moment, zone) if is_zoned(given) else 0)) // DAY
    return date.fromordinal(min(max(day, 2), _LAST_DAY))


def span_of(text: str, kind: int, today: date) -> Span | None:
    value: Operand | None = None
    if kind == NUMBER and (number := _NUMBER.fullmatch(text)):
        value = Decimal(text) if number["fraction"] else int(text)
    elif kind == BOOLEAN:
        value = BOOLEANS.get(text.lower())
    elif kind == TIME and ":" in text:
        moment = as_date("2000-01-01T" + text)
        value = time.fromisoformat(text) if moment else None
    elif kind == DATE and text.lower() in DAYS_AGO:
        value = today - timedelta(DAYS_AGO[text.lower()])
    elif kind == DATE and (value := as_date(text)) is None and period_of(text):
        year, month = int(text[:4]), int(text[5:] or 12)
        return Span(date(year, int(text[5:] or 1), 1), date(year, month, monthrange(year, month)[1]))
    return None if value is None else Span(value, value)


def compared(key: str, kind: int, relation: str, text: str, today: date) -> Filter | None:
    """The filter for `=5`, `>=5`, `5..9`, `5..` or `..9`; None if the text is not of this kind."""
    low, dots, high = text.partition("..")
    if relation in _RELATIONS:
        typed = {_RELATIONS[relation]: text}
    else:
        typed = {name: end for name, end in (("gte", low), ("lte", high if dots else low)) if end not in ("", "*")}
    spans = {name: span for name, end in typed.items() if (span := span_of(end, kind, today))}
    if not spans or len(spans) < len(typed):
        return None
    bounds = dict(span.bound(name) for name, span in spans.items())
    if len(bounds) == 2 and bounds["gte"] == bounds["lte"]:
        return OneOf(key, (bounds["gte"],))
    return None if kind == BOOLEAN else Between(key, tuple(bounds.items()))


def any_of(filters: list[Filter]) -> Filter | None:
    return Or(tuple(filters)) if len(filters) > 1 else next(iter(filters), None)
