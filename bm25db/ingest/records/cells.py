"""The types of a table's cells. The column decides: if one cell is `007` or `14a`, a `123` in it stays text too."""

import re
from collections.abc import Callable
from datetime import date, datetime, time
from functools import partial
from math import isfinite

Reading = Callable[[str], object]  # Gives None for a cell that it cannot read.

MISSING = {"", "-", "–", "—", "n/a", "na", "#n/a", "null", "none", "nan", "\\n", "0000-00-00"}
MISSING |= {"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}

_PLAIN = str.maketrans("０１２３４５６７８９．，－−％￥", "0123456789.,--%¥")
_UNITS = re.compile("[$€£¥₹%]")
_NUMBERS = {
    point: re.compile(
        rf"(?P<whole>-?(?:0|[1-9]\d{{0,17}}|[1-9]\d{{0,2}}(?:[{group}'’ \xa0\u202f]\d{{3}}){{1,5}})?)"
        rf"(?P<fraction>[{point}]\d{{1,20}})?(?P<power>[eE][+-]\d{{1,3}})?",
        re.ASCII,
    )
    for point, group in (".,", ",.")
}
# An IP address or a telephone number has groups of three digits too, but is no number with thousands separators.
_NOT_NUMBERS = re.compile(r"\d+(\.\d+){3}|\d{3}( \d{3}){2,}")
_SIGNED = re.compile(r"\+(?:\d{1,3}|\d+[.,]\d+)")  # A longer one is a telephone number.
# Often only its name tells a column of versions such as 1.10, or of postcodes such as 110 001, from one of amounts.
_CODES = re.compile(
    r"(.*[\W_])?(version|ver|release|revision|firmware|build|model|zip|post_?code|postal|pin|plz|(tele)?phone"
    r"|telefon|tel|fax)([\W_]?(code|number|no|nr))?\W?"
)
_AMOUNTS = re.compile("price|cost|amount|total")
_VERSION = re.compile(r"(\d+)\.(0|[1-9]\d*)")
_MONTHS = "january february march april may june july august september october november december"
_MONTH = {name[:size]: number for number, name in enumerate(_MONTHS.split(), 1) for size in (3, 4, 9)}
_TIME = (
    r"(?:,?[ T]+(?P<time>\d\d?:\d\d(?::\d\d(?:\.\d+)?)?) ?(?:(?P<half>[ap])m)? ?(?P<zone>Z|UTC|[+-]\d\d(?::?\d\d)?)?)?"
)
_DATES = [
    re.compile(pattern + _TIME, re.IGNORECASE | re.ASCII)
    for pattern in (
        r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
        r"(?P<a>\d\d?)/(?P<b>\d\d?)/(?P<year>\d{4}|\d\d)",
        r"(?P<a>\d\d?)[-.](?P<b>\d\d?)[-.](?P<year>\d{4})",
        r"(?P<a>\d\d)[-.](?P<b>\d\d)[-.](?P<year>\d\d)",
        r"(?P<day>\d\d?)[- ](?P<month>[a-z]{3,9})\.?[- ](?P<year>\d{4}|\d\d)",
        r"(?P<month>[a-z]{3,9})\.? (?P<day>\d\d?),? (?P<year>\d{4})",
    )
]


def number(point: str, cell: str) -> int | float | None:
    if not cell.isascii():
        cell = cell.translate(_PLAIN)
    elif cell.isdigit():
        return int(cell) if len(cell) <= 18 and (cell[0] != "0" or cell == "0") else None
    cell = _UNITS.sub("", cell, count=1).strip()
    if _SIGNED.fullmatch(cell):
        cell = cell[1:]
    if cell.endswith("-") and point in cell:
        cell = "-" + cell[:-1]
    if cell.startswith("(") and cell.endswith(")"):
        cell = "-" + cell[1:-1]
    match = _NUMBERS[point].fullmatch(cell)
    if not match or not (match["whole"].strip("-") or match["fraction"]) or _NOT_NUMBERS.fullmatch(cell):
        return None
    whole = re.sub(r"[^\d-]", "", match["whole"])
    if not match["fraction"] and not match["power"]:
        return int(whole)
    value = float(f"{whole}.{(match['fraction'] or '.0')[1:]}{match['power'] or ''}")
    return value if isfinite(value) else None


def _digits(cell: str) -> int | float | None:
    return number(".", cell) if cell.isdigit() else None


def _date_parts(cell: str) -> dict[str, str] | None:
    cell = cell.replace("\u202f", " ")
    for pattern in _DATES:
        if match := pattern.fullmatch(cell):
            parts = match.groupdict()
            return parts if parts.get("month", "1").isdigit() or parts["month"].lower() in _MONTH else None
    return None


def moment(order: str, cell: str) -> date | None:
    if not (parts := _date_parts(cell)):
        return None
    day, month = (parts["day"], parts["month"]) if "day" in parts else (parts["a"], parts["b"])
    if "day" not in parts and order == "mdy":
        day, month = month, day
    year = int(parts["year"])
    if len(parts["year"]) == 2:
        year += 1900 if year >= 69 else 2000  # As POSIX has it.
    try:
        result = date(year, _MONTH.get(month.lower()) or int(month), int(day))
        if not parts["time"]:
            return result
        hours, rest = parts["time"].split(":", 1)
        hour = int(hours) % 12 + 12 * (parts["half"].lower() == "p") if parts["half"] else int(hours)
        zone = (parts["zone"] or "").upper().replace("UTC", "Z")
        return datetime.combine(result, time.fromisoformat(f"{hour:02}:{rest}{zone}"))
    except ValueError:
        return None


class _Versions:
    """Tells versions from amounts by their spelling.

    A program writes amounts with a fixed number of decimals, or without a last zero. So 1.10 beside 1.9 is a version,
    unless some cell cannot be one, such as 1.05 or $2.
    """

    def __init__(self, possible: bool) -> None:
        self.possible = possible
        self.short: set[str] = set()  # What stands before the point in cells such as 1.9,
        self.padded: set[str] = set()  # and in cells such as 1.10.

    def see(self, cell: str) -> None:
        if not self.possible or cell.isdigit():
            return
        if not (found := _VERSION.fullmatch(cell)):
            self.possible = False
        elif len(found[2]) == 1:
            self.short.add(found[1])
        elif found[2].endswith("0"):
            self.padded.add(found[1])

    def are_likely(self) -> bool:
        return self.possible and not self.short.isdisjoint(self.padded)


class ColumnParser:
    """Works out a column's type from all its cells, and then parses them.

    A reading is one way to parse a cell: as a number with either decimal mark, or as a date in either order. `see`
    drops the readings that fail on a cell, `settle` checks that those left agree, and `read` applies one of them.
    With none left, the column is text. A few words among numbers or dates, such as "pending", stay words.
    """

    def __init__(self, name: str, kind: str | None, decimal: str | None, dates: str | None) -> None:
        self.name, self.kind = name, kind
        self.readings: dict[str, Reading] = {}
        if kind is None and _CODES.fullmatch(name):
            self.readings["digits"] = _digits
        elif kind in (None, "number"):
            self.readings |= {point: partial(number, point) for point in decimal or ".,"}
        if kind in (None, "date"):
            self.readings |= {order: partial(moment, order) for order in ([dates] if dates else ["dmy", "mdy"])}
        self.units: set[str] = set()
        self.versions = _Versions(kind is None and decimal is None and not _AMOUNTS.search(name))
        self.filled = self.strays = 0
        self.all_like_dates = kind is None
        self.ambiguous: dict[bool, tuple[int, str]] = {}  # The first such cell, by whether a point alone makes it so.
        self.misfit: tuple[int, str] | None = None

    def see(self, cell: str, line: int) -> None:
        if not (self.readings or self.all_like_dates) or cell.lower() in MISSING:
            return
        self.filled += 1
        self.all_like_dates = self.all_like_dates and _date_parts(cell) is not None
        values = {name: value for name, read in self.readings.items() if (value := read(cell)) is not None}
        if not values and self.kind:
            return  # The user named the type, so this is a bad record.
        if not values and self.readings:
            if self._is_misfit(cell):
                self.misfit = self.misfit or (line, cell)
            elif cell[0].isdigit():  # A code such as 007 or 14a.
                self.readings = {}
            self.strays += 1
            if self.strays > max(100, self.filled // 2):
                self.readings = {}
            return
        self.versions.see(cell)
        self.units.update(_UNITS.findall(cell))
        if len(self.units) > 1 and not self.kind:
            values = {}  # Amounts in different currencies cannot be compared, so they are not numbers.
        if len(values) < len(self.readings):
            self.readings = {name: self.readings[name] for name in values}
        if len(set(values.values())) > 1:
            self.ambiguous.setdefault("." in values and "," not in cell, (line, cell))

    def _is_misfit(self, cell: str) -> bool:
        """Whether a cell that cannot be read is still of the column's type, with another mark or order."""
        if self.readings.keys() & {".", ","}:
            return any(number(point, cell) is not None for point in ".,")
        return "digits" not in self.readings and _date_parts(cell) is not None

    def has_decimal_commas(self) -> bool:
        return list(self.readings) == [","] and not self.strays

    def settle(self, trusts_point: bool) -> tuple[int, str] | None:
        """Decide after the last cell. Returns a line and a reason if the column cannot be read without a guess."""
        if self.strays * 3 > self.filled or self.versions.are_likely():
            self.readings = {}
        if trusts_point:
            self.ambiguous.pop(True, None)
        as_text = f"or keep the column as text (--type {self.name}=text)"
        if self.ambiguous and len(self.readings) > 1:
            line, cell = min(self.ambiguous.values())
            option = "the decimal mark (--decimal . or ,)" if "." in self.readings else "the order (--dates dmy or mdy)"
            return line, f"{cell!r} in column {self.name!r} can be read in two ways: give {option}, {as_text}"
        if self.misfit and (self.readings or self.all_like_dates):
            line, cell = self.misfit
            flaw = "is no date, or not in the order of the rest" if _date_parts(cell) else "has another decimal mark"
            return line, f"{cell!r} in column {self.name!r} {flaw}: fix it, {as_text}"
        return None

    def read(self, cell: str) -> object:
        """The cell's value, or None if it has none. Raises ValueError if it is not of the type that the user named."""
        if not self.readings or not self.filled:
            # Exports write ="007" to keep a spreadsheet from dropping the zeros.
            return cell[2:-1] or None if cell.startswith('="') and cell.find('"', 2) == len(cell) - 1 else cell
        if cell.lower() in MISSING:
            return None
        if (value := next(iter(self.readings.values()))(cell)) is None and self.kind:
            raise ValueError(f"{cell!r:.60} in column {self.name!r} is not a {self.kind}")
        return cell if value is None else value
