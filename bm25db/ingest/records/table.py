"""Tables as spreadsheets save them: from CSV to rows of cells, and from rows to records."""

import csv
import importlib.util
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, dropwhile, islice
from typing import Annotated, Any, Literal, TypeAlias, get_args

from msgspec import Meta

from bm25db.document.records import MAX_BYTES
from bm25db.errors import OptionError
from bm25db.ingest.options import checked
from bm25db.ingest.records.cells import ColumnParser, moment, number
from bm25db.ingest.records.header import (
    HEADER_WITHIN,
    Row,
    column_name,
    column_names,
    find_header,
    fit,
    refuse_doubtful,
    width,
)
from bm25db.ingest.records.json_records import TOO_LONG, UNDECODABLE, Malformed
from bm25db.ingest.scratch import Spool

ColumnType: TypeAlias = Literal["text", "number", "date"]
_Delimiter: TypeAlias = Annotated[str, Meta(pattern=r'\A[^"\r\n]\Z')]
_Line: TypeAlias = Annotated[int, Meta(ge=1)]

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
        checked(vars(self), "table", TableOptions)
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
        head = list(islice(lines, self.first_line - 1 + HEADER_WITHIN))
        delimiters = self.options.delimiter or ("\t,;|" if format == "tsv" else ",;\t|")
        fits = {mark: fit(list(self._rows(head, mark, strict=False)), self.ids) for mark in delimiters}
        delimiter = max(fits, key=fits.__getitem__)
        has_id, *_, columns = fits[delimiter]
        if columns == 1 and not has_id and not format:
            raise Malformed(1, "this is neither JSON nor a table; for a single column, give the format (--format csv)")
        # Where the comma is the decimal mark, spreadsheets separate with semicolons; there 1.234 may be a thousand.
        yield from self.of_rows(self._rows(chain(head, lines), delimiter), trusts_point=delimiter != ";")

    def of_rows(self, rows: Iterator[Row], trusts_point: bool = True) -> Iterator[tuple[int, object]]:
        """All rows are read before a record is yielded, since any row can change a column's type."""
        rows = dropwhile(lambda row: row[0] < self.first_line, rows)
        if not (top := list(islice(rows, HEADER_WITHIN))):
            return
        place, has_id = find_header(top[:1] if self.options.header else top, self.ids)
        line, header = top[place]
        if not has_id and not self.options.header:
            refuse_doubtful(top, place)
        columns, named = self._columns(line, header, has_id), width(header)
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
        names = column_names(header)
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
    if cells[0].strip(" :") in _TOTALS and sum(map(bool, cells)) < named and _is_sums(cells[1:]):
        return "this looks like a row of totals and not a record: delete it"
    return None


def _is_sums(cells: list[str]) -> bool:
    return not any(char.isalpha() for cell in cells for char in cell)
