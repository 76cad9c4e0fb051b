"""One order over all stored values, for filters and sorting.

Values of different kinds never compare as equal or fall in one range. ISO 8601 text counts as a date, because JSON has
no other way to hold one. Text is in the order of a dictionary, whatever its case and accents, with numbers by value.
UUIDs come first among the texts, in their own order.
"""

import re
import unicodedata
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, NamedTuple, TypeAlias
from uuid import UUID

Key: TypeAlias = tuple[Any, ...]

NUMBER, DATE, TEXT, BOOLEAN, TIME, MAPPING = KINDS = range(6)
ORDER_START_BYTES = 15
DAY = 86_400_000_000  # Microseconds.

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d.*)?", re.ASCII)
_ISO_PERIOD = re.compile(r"(\d{4})(?:-(\d\d))?", re.ASCII)
_DIGITS = re.compile("[0-9]+")
_ACCENTS = re.compile("[\u0300-\u036f]+")
_PLAIN_LETTERS = str.maketrans({"æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "ð": "d", "þ": "th", "ı": "i"})


class Period(NamedTuple):
    """From `start` up to but without `end`, in microseconds since 1970: by UTC if `zoned`, and else as written."""

    start: int
    end: int
    zoned: bool


def as_date(value: Any) -> date | None:
    if isinstance(value, str) and _ISO_DATE.fullmatch(value):
        try:
            return date.fromisoformat(value) if len(value) == 10 else datetime.fromisoformat(value)
        except ValueError:
            return None
    return value if isinstance(value, date) else None


def microseconds(day: date) -> int:
    """Since 1970. Without a zone, the clock's reading counts as it is."""
    moment = day if isinstance(day, datetime) else datetime.combine(day, time())
    return ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH) // _MICROSECOND


def is_zoned(day: date) -> bool:
    return isinstance(day, datetime) and day.tzinfo is not None


def composed(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFC", text)


def caseless(text: str) -> str:
    return composed(text).casefold()


def is_text(value: Any) -> bool:
    """Whether a stored value is of the kind TEXT."""
    return (value[4:5] != "-" or as_date(value) is None) if type(value) is str else isinstance(value, UUID)


def as_written(value: Any) -> str:
    """The text that JSON has for a single value."""
    if isinstance(value, bool):
        return "true" if value else "false"
    return value.isoformat() if isinstance(value, date | time) else str(value)


def collation(text: str) -> str:
    """What text sorts by. Each number gets its length in front, so that 2 comes before 10."""
    if not text.isascii():
        text = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold()).translate(_PLAIN_LETTERS)
    return _DIGITS.sub(_sized, text.lower())


def order_start(value: Any) -> bytes:
    """A few bytes that sort as `order_key` does, though far more values share them. A long text is not read through."""
    if not is_text(value):
        return b"%d" % order_key(value)[0]
    text = value if type(value) is str else ""
    start = collation(text[: text.find(" ", ORDER_START_BYTES) + 1])
    start = start if len(start) >= ORDER_START_BYTES else collation(text)
    return b"%d%b" % (TEXT, start.encode()[:ORDER_START_BYTES])


def _sized(digits: re.Match[str]) -> str:
    number = digits[0].lstrip("0")
    return f"0{chr(min(len(number), 0xD7FF) + 1)}{number}"


def order_key(value: Any) -> Key:
    if (day := as_date(value)) is not None:
        return DATE, microseconds(day)
    if isinstance(value, str):
        return TEXT, collation(value), composed(value)
    if isinstance(value, bool):
        return BOOLEAN, value
    if isinstance(value, int | float):
        return NUMBER, value
    if isinstance(value, Decimal):  # Unlike in Python, it equals the float that is written the same.
        is_float = value != value.to_integral_value() and Decimal(repr(float(value))) == value
        return NUMBER, float(value) if is_float else value
    if isinstance(value, UUID):
        return TEXT, "", value.hex
    return (TIME, value.isoformat()) if isinstance(value, time) else (MAPPING,)


def period_of(operand: Any) -> Period | None:
    """The moments that a filter's operand stands for. A day, "2024-03" and "2024" cover all of theirs."""
    if (day := as_date(operand)) is not None:
        start = microseconds(day)
        return Period(start, start + (1 if isinstance(day, datetime) else DAY), is_zoned(day))
    if isinstance(operand, str) and (period := _ISO_PERIOD.fullmatch(operand)):
        year, month = int(period[1]), int(period[2] or 1)
        if 0 < year < 9999 and 0 < month <= 12:
            end = date(year + month // 12, month % 12 + 1, 1) if period[2] else date(year + 1, 1, 1)
            return Period(microseconds(date(year, month, 1)), microseconds(end), False)
    return None


def kinds_of(operand: Any) -> set[int]:
    """The kinds of stored values that it can be compared with."""
    return {order_key(operand)[0], *([DATE] if period_of(operand) else [])}


def iso_time(microseconds: int) -> str:
    return datetime.fromtimestamp(microseconds / 1e6, UTC).isoformat()
