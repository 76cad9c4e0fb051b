"""Which row of a table names its columns."""

from collections import Counter
from collections.abc import Sequence
from statistics import median_low
from typing import TypeAlias

Row: TypeAlias = tuple[int, list[str]]  # The line on which it starts, and its cells.

HEADER_WITHIN = 50  # Lines.


def column_name(header: str) -> str:
    """The key for a column: ' Unit Price' becomes 'unit_price'."""
    return "_".join(header.replace("\ufeff", "").lower().split())


def column_names(header: list[str]) -> list[str]:
    """A key for each column. The second of two that are named 'note' gets 'note_2'."""
    names: dict[str, None] = {}
    uses: Counter[str] = Counter()
    for place, cell in enumerate(header, 1):
        name = key = column_name(cell) or f"column_{place}"
        while key in names:
            uses[name] += 1
            key = f"{name}_{uses[name] + 1}"
        names[key] = None
    return list(names)


def width(cells: list[str]) -> int:
    """The number of cells up to the last filled one."""
    return max((place for place, cell in enumerate(cells, 1) if cell.strip()), default=0)


def find_header(top: Sequence[Row], ids: Sequence[str]) -> tuple[int, bool]:
    """The header's place among a table's top rows, and whether it names one of `ids`.

    It is the first row that does, or else the first that is as wide as the records, which titles seldom are.
    """
    above: Counter[int] = Counter()
    for place, (_, cells) in enumerate(top):
        names = [name for cell in cells if (name := column_name(cell))]
        # A row is data, even if a cell says "id", when a wider row or two as wide stand above it.
        is_data = len(names) < max(above, default=0) or (len(names) > 1 and above[len(names)] > 1)
        if not is_data and any(id in names for id in ids):
            return place, True
        above[len(names)] += 1
    widths = [width(cells) for _, cells in top]
    usual = median_low(widths[len(widths) // 2 :])
    return next(place for place, size in enumerate(widths) if size >= usual), False


def fit(top: Sequence[Row], ids: Sequence[str]) -> tuple[bool, int, int]:
    """How well a delimiter split these rows; more is better. The rows that fit under the header count most."""
    if not top:
        return False, 0, 0
    place, has_id = find_header(top, ids)
    columns = len(top[place][1])
    return has_id, sum(1 < len(cells) <= columns for _, cells in top[place:]), columns
