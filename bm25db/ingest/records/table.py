"""Tables as spreadsheets save them: from CSV to rows of cells, and from rows to records."""

import csv
import importlib.util
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, dropwhile, islice
from statistics import median_low
from typing import Annotated, Any, Literal, TypeAlias, get_args

from msgspec import Meta

from bm25db.document.checks import checked
from bm25db.document.records import MAX_BYTES
from bm25db.errors import OptionError
from bm25db.ingest.records.cells import ColumnParser, moment, number
from bm25db.ingest.records.json_records import TOO_LONG, UNDECODABLE, Malformed
from bm25db.ingest.scratch import Spool

ColumnType: TypeAlias = Literal["text", "number", "date"]
_Delimiter: TypeAlias = Annotated[str, Meta(pattern=r'\A[^"\r\n]\Z')]
_Line: TypeAlias = Annotated[int, Meta(ge=1)]

Row: TypeAlias = tuple[int, list[str]]  # The line on which it starts, and its cells.

_HEADER_WITHIN = 50  # Lines.
_TOTALS = {"Total", "TOTAL", "Totals", "Subtotal", "Grand Total", "Grand total"}


def _own_parser() -> Any:
    """A private copy of the module behind `csv`, so that raising its limit on a cell's size affects no other code."""
    spec: Any = importlib.util.find_spec("_csv")
    parser = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(parser)
    parser.field_size_limit(MAX_BYTES)
    return parser


_PARSER = _own_parser()


@dataclass(frozen=True)
class TableOptions:
    """How a `RecordFile` reads CSV, TSV or a workbook. What is left out is worked out from the file.

    Args:
        delimiter: The character between cells; by default a comma, semicolon, tab or bar, whichever fits the header.
        quoted: False reads quotation marks as plain text. By default they enclose cells.
        decimal: The decimal mark, "." or ",".
        dates: The order in a date such as 01/02/2024: "dmy" or "mdy".
        types: "text", "number" or "date" by column name. Other columns get the type that all their cells fit.
        header: The line or row that names the columns, counted from 1. What is above it is left out.

    Raises:
        OptionError: A value is none of these.
    """

    delimiter: Annotated[_Delimiter | None, "one character"] = None
    quoted: bool | None = None
    decimal: Annotated[Literal[".", ","] | None, "'.' or ','"] = None
    dates: Annotated[Literal["dmy", "mdy"] | None, "'dmy' or 'mdy'"] = None
    types: Mapping[str, ColumnType] = field(default_factory=dict)
    header: Annotated[_Line | None, "a line number from 1"] = None

    def __post_init__(self) -> None:
        vars(self).update(checked(vars(self), "table", TableOptions))
        for name, kind in self.types.items():
            if kind not in get_args(ColumnType):
                raise OptionError(f"the type of column {name!r} is 'text', 'number' or 'date', not {kind!r}")


class Table:
    """Reads tables. `make_id` gives an id to the content of a row that has no column for it."""

    def __init__(self, id: str | None, options: TableOptions, make_id: Callable[[object], str]) -> None:
        self.id, self.options, self.make_id = id, options, make_id
        self.ids = [column_name(id)] if id else ["id", "_id"]
        self.lines, self.first_line = 0, options.header or 1

    def of_text(self, text: Iterable[str], format: str | None) -> Iterator[tuple[int, object]]:
        """The records of CSV or TSV. Without a `format`, the text may be no table at all."""
        lines = self._lines(text)
        head = list(islice(lines, self.first_line - 1 + _HEADER_WITHIN))
        delimiters = self.options.delimiter or ("\t,;|" if format == "tsv" else ",;\t|")
        fits = {mark: _fit(list(self._rows(head, mark, strict=False)), self.ids) for mark in delimiters}
        delimiter = max(fits, key=fits.__getitem__)
        has_id, *_, columns = fits[delimiter]
        if columns == 1 and not has_id and not format:
            raise Malformed(1, "this is neither JSON nor a table; for a single column, give the format (--format csv)")
        # Where the comma is the decimal mark, spreadsheets separate with semicolons; there 1.234 may be a thousand.
        yield from self.of_rows(self._rows(chain(head, lines), delimiter), trusts_point=delimiter != ";")

    def of_rows(self, rows: Iterator[Row], trusts_point: bool = True) -> Iterator[tuple[int, object]]:
        """All rows are read before a record is yielded, since any row can change a column's type."""
        rows = dropwhile(lambda row: row[0] < self.first_line, rows)
        if not (top := list(islice(rows, _HEADER_WITHIN))):
            return
        place, has_id = _find_header(top[:1] if self.options.header else top, self.ids)
        line, header = top[place]
        if not has_id and not self.options.header:
            _refuse_doubtful(top, place)
        columns, named = self._columns(line, header, has_id), _width(header)
        with closing(Spool()) as spool:
            for line, cells in chain(top[place + 1 :], rows):
                self.lines = max(self.lines, line)
                if cells == header:
                    continue
                cells = [cell.strip() for cell in cells]
                if flaw := _flaw(cells, named, len(columns)):
                    spool.append((line, flaw))
                    continue
                for column, cell in zip(columns, cells, strict=False):
                    column.see(cell, line)
                spool.append((line, cells))
            trusts_point = trusts_point and not any(column.has_decimal_commas() for column in columns)
            for column in columns:
                if doubt := column.settle(trusts_point):
                    raise Malformed(*doubt)
            for line, cells in spool:
                is_flaw = isinstance(cells, str)
                yield line, Malformed(line, cells) if is_flaw else self._record(line, columns, cells, has_id)

    def _lines(self, text: Iterable[str]) -> Iterator[str]:
        is_fenced = False  # A table that is copied from Markdown keeps the lines of backticks round it.
        for line in text:
            self.lines += 1
            is_fenced = is_fenced or (self.lines == 1 and line.startswith("```"))
            if len(line) == MAX_BYTES:
                raise Malformed(self.lines, TOO_LONG)
            try:
                line.isascii() or line.encode()
            except UnicodeError:
                raise Malformed(self.lines, UNDECODABLE) from None
            if self.lines == 1 and "\0" in line:
                raise Malformed(1, UNDECODABLE)
            yield "\n" if self.lines < self.first_line or (is_fenced and line.rstrip() == "```") else line

    def _rows(self, lines: Iterable[str], delimiter: str, strict: bool = True) -> Iterator[Row]:
        """The filled rows. Only if `strict` is a quote that stays open an error."""
        parse = partial(_PARSER.reader, delimiter=delimiter, skipinitialspace=True)
        quoting = csv.QUOTE_NONE if self.options.quoted is False else csv.QUOTE_MINIMAL
        last = ""
        reader = parse(((last := text) for text in lines), quoting=quoting, strict=strict)
        while True:
            line = reader.line_num + 1
            try:
                if (cells := next(reader, None)) is None:
                    return
            except _PARSER.Error as error:
                if reader.line_num > line or last.count('"') % 2:
                    remedy = "close or double the quote, or read quotes as plain text (--no-quoted)"
                    raise Malformed(line, f"the row is malformed ({error}): {remedy}") from None
                # A cell goes on after its closing quote. Programs that write tabs often quote nothing.
                cells = next(parse([last], quoting=csv.QUOTE_NONE if delimiter == "\t" else quoting))
            if any(map(str.strip, cells)):
                yield line, cells

    def _columns(self, line: int, header: list[str], has_id: bool) -> list[ColumnParser]:
        names = _column_names(header)
        if self.id and not has_id:
            raise Malformed(line, f"no column is named {self.ids[0]!r} among {names!r:.300}: name another (--id)")
        if not has_id and _is_data(header):
            raise Malformed(line, f"{header!r:.200} looks like a record: put a row of column names above it")
        types: dict[str, str] = {column_name(name): kind for name, kind in self.options.types.items()}
        if unknown := types.keys() - names:
            raise Malformed(line, f"a type is given for {min(unknown)!r}, but the columns are {names!r:.300}")
        types = dict.fromkeys(("title", "text"), "text") | types | dict.fromkeys(self.ids, "text")
        return [ColumnParser(name, types.get(name), self.options.decimal, self.options.dates) for name in names]

    def _record(self, line: int, columns: list[ColumnParser], cells: list[str], has_id: bool) -> object:
        filled = [(column, cell) for column, cell in zip(columns, cells, strict=False) if cell]
        try:
            record = {column.name: value for column, cell in filled if (value := column.read(cell)) is not None}
        except ValueError as error:
            return Malformed(line, str(error))
        if not has_id:  # Made of the cells and not their values, which change with the column's type.
            record["id"] = self.make_id({column.name: cell for column, cell in filled})
        elif not any(id in record for id in self.ids):
            return Malformed(line, f"the row has no {self.ids[0]!r}: fill it in, or name another id column (--id)")
        return record


def _is_data(header: list[str]) -> bool:
    """Years and days may name columns, but hardly the first; and an amount names none."""
    first = header[0].strip()
    amounts = (number(point, cell.strip()) for cell in header for point in ".,")
    return bool(first.isdigit() or moment("dmy", first) or moment("mdy", first)) or float in map(type, amounts)


def _flaw(cells: list[str], named: int, columns: int) -> str | None:
    if any(cells[columns:]):
        return f"the header has {named} cells but this row has {len(cells)}: check its separators and quotes"
    is_named_total = cells[0].strip(" :") in _TOTALS and sum(map(bool, cells)) < named
    if is_named_total and not any(map(str.isalpha, "".join(cells[1:]))):
        return "this looks like a row of totals and not a record: delete it"
    return None


def column_name(header: str) -> str:
    """The key for a column: ' Unit Price' becomes 'unit_price'."""
    return "_".join(header.replace("\ufeff", "").lower().split())


def _column_names(header: list[str]) -> list[str]:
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


def _width(cells: list[str]) -> int:
    """The number of cells up to the last filled one."""
    return max((place for place, cell in enumerate(cells, 1) if cell.strip()), default=0)


def _find_header(top: Sequence[Row], ids: Sequence[str]) -> tuple[int, bool]:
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
    widths = [_width(cells) for _, cells in top]
    # The last three rows outvote a long preamble, and the last half a footer.
    usual = max(median_low(widths[-3:]), median_low(widths[-max(3, len(widths) // 2) :]))
    return next(place for place, size in enumerate(widths) if size >= usual), False


def _refuse_doubtful(top: Sequence[Row], place: int) -> None:
    """Raise Malformed if the row above or below the one at `place` could be the header as well."""
    line, header = top[place]
    if place and _may_be_header(top[place - 1], top[place]):
        raise Malformed(
            line,
            f"the header has {_width(top[place - 1][1])} cells but this row has {_width(header)}: name every column, "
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
    return has_gaps and all(cell.strip()[:1].isalpha() for cell in below[: _width(header)])


def _fit(top: Sequence[Row], ids: Sequence[str]) -> tuple[bool, bool, int, int]:
    """How well a delimiter split these rows, as a key to sort by.

    Best is a header that names an id, then one with no delimiter left in it, then the most rows that fit under it, and
    last the most columns.
    """
    if not top:
        return False, False, 0, 0
    place, has_id = _find_header(top, ids)
    header = top[place][1]
    is_clean = len(header) > 1 and set(",;\t|").isdisjoint("".join(header))
    return has_id, is_clean, sum(1 < len(cells) <= len(header) for _, cells in top[place:]), len(header)
