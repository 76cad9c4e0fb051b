"""Which row of a table names its columns."""

from collections import Counter
from collections.abc import Sequence
from statistics import median_low
from typing import TypeAlias

from bm25db.ingest.records.json_records import Malformed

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
    # The last three rows outvote a long preamble, and the last half a footer.
    usual = max(median_low(widths[-3:]), median_low(widths[-max(3, len(widths) // 2) :]))
    return next(place for place, size in enumerate(widths) if size >= usual), False


def refuse_doubtful(top: Sequence[Row], place: int) -> None:
    """Raise Malformed if the row above or below the one at `place` could be the header as well."""
    line, header = top[place]
    if place and _may_be_header(top[place - 1], top[place]):
        raise Malformed(
            line,
            f"the header has {width(top[place - 1][1])} cells but this row has {width(header)}: name every column, "
            f"or if this row is the header, say so (--header {line})",
        )
    for next_line, below in top[place + 1 : place + 2]:
        if _may_group_columns(header, below):
            raise Malformed(line, f"this row or the next may name the columns: give --header {line} or {next_line}")


def _may_be_header(above: Row, header: Row) -> bool:
    """Whether the row above the supposed header may be the real one, which only lacks a name.

    A title cannot: it is a single cell, or has a figure or a label such as 'Date:' and an empty line below it.
    """
    line, cells = above
    is_set_off = header[0] > line + 1 and any(char.isdigit() or char == ":" for cell in cells for char in cell)
    return sum(bool(cell.strip()) for cell in cells) > 1 and not is_set_off


def _may_group_columns(header: list[str], below: list[str]) -> bool:
    """Whether the supposed header has the gaps that merged cells leave, above a full row of words."""
    filled = [place for place, cell in enumerate(header) if cell.strip()]
    has_gaps = len(filled) <= filled[-1] - filled[0]
    return has_gaps and all(cell.strip()[:1].isalpha() for cell in below[: width(header)])


def fit(top: Sequence[Row], ids: Sequence[str]) -> tuple[bool, bool, int, int]:
    """How well a delimiter split these rows, as a key to sort by.

    Best is a header that names an id, then one with no delimiter left in it, then the most rows that fit under it, and
    last the most columns.
    """
    if not top:
        return False, False, 0, 0
    place, has_id = find_header(top, ids)
    header = top[place][1]
    is_clean = len(header) > 1 and set(",;\t|").isdisjoint("".join(header))
    return has_id, is_clean, sum(1 < len(cells) <= len(header) for _, cells in top[place:]), len(header)
