"""CSV and TSV as spreadsheets save them."""

import csv
import importlib.util
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from typing import Annotated, Any, Literal, TextIO, TypeAlias, get_args

from msgspec import Meta

from bm25db.errors import OptionError
from bm25db.ingest.cells import ColumnParser
from bm25db.ingest.json_records import TOO_LONG, Malformed, Rows
from bm25db.ingest.options import checked
from bm25db.ingest.scratch import Spool
from bm25db.records import MAX_BYTES

ColumnType: TypeAlias = Literal["text", "number", "date"]
_Delimiter: TypeAlias = Annotated[str, Meta(pattern=r'\A[^"\r\n]\Z')]

HEADER_WITHIN = 50  # Lines.
_TOTALS = {"Total", "TOTAL", "Totals", "Subtotal", "Grand Total", "Grand total"}


def _own_parser() -> Any:
    """A private copy of the module behind `csv`, so that raising its limit on a cell's size affects no other code."""
    spec: Any = importlib.util.find_spec("_csv")
    parser = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(parser)
    parser.field_size_limit(MAX_BYTES)
    return parser


_PARSER = _own_parser()


def column_name(header: str) -> str:
    """The key for a column: ' Unit Price' becomes 'unit_price'."""
    return "_".join(header.replace("\ufeff", "").lower().split())


@dataclass(frozen=True)
class TableOptions:
    """How a `RecordFile` reads CSV or TSV. What is left out is worked out from the file.

    Args:
        delimiter: The character between cells; by default a comma, semicolon, tab or bar, whichever fits the header.
        quoted: False reads quotation marks as plain text. By default they enclose cells.
        decimal: The decimal mark, "." or ",".
        dates: The order in a date such as 01/02/2024: "dmy" or "mdy".
        types: "text", "number" or "date" by column name. Other columns get the type that all their cells fit.

    Raises:
        OptionError: A value is none of these.
    """

    delimiter: Annotated[_Delimiter | None, "one character"] = None
    quoted: bool | None = None
    decimal: Annotated[Literal[".", ","] | None, "'.' or ','"] = None
    dates: Annotated[Literal["dmy", "mdy"] | None, "'dmy' or 'mdy'"] = None
    types: Mapping[str, ColumnType] = field(default_factory=dict)

    def __post_init__(self) -> None:
        checked(vars(self), "table", TableOptions)
        for name, kind in self.types.items():
            if kind not in get_args(ColumnType):
                raise OptionError(f"the type of column {name!r} is 'text', 'number' or 'date', not {kind!r}")


class Table:
    """The records of CSV or TSV. All rows are read before one is yielded, since any row can change a column's type."""

    def __init__(self, file: TextIO, undecodable: str, id: str | None, options: TableOptions, delimiters: str) -> None:
        self.file, self.undecodable, self.options = file, undecodable, options
        self.ids = [column_name(id)] if id else ["id", "_id"]
        self.delimiters = options.delimiter or delimiters
        self.lines = 0

    def __iter__(self) -> Rows:
        lines = self._lines()
        head = list(islice(lines, HEADER_WITHIN))
        if not any(line.strip() for line in head):
            return
        delimiter, above = self._find_header(head)
        rows = self._rows(chain(head[above:], lines), delimiter, above)
        line, header = next(rows)
        columns = self._columns(line, header, delimiter)
        width = max(place for place, cell in enumerate(header, 1) if cell.strip())
        with closing(Spool()) as spool:
            for line, cells in rows:
                if cells == header:
                    continue
                if flaw := _flaw(cells, width, len(columns)):
                    spool.append((line, flaw))
                    continue
                for column, cell in zip(columns, cells, strict=False):
                    column.see(cell, line)
                spool.append((line, cells))
            for column in columns:
                if doubt := column.settle():
                    raise Malformed(*doubt)
            for line, cells in spool:
                yield line, Malformed(line, cells) if isinstance(cells, str) else self._record(line, columns, cells)

    def _lines(self) -> Iterator[str]:
        for line in iter(partial(self.file.readline, MAX_BYTES), ""):
            self.lines += 1
            if len(line) == MAX_BYTES:
                raise Malformed(self.lines, TOO_LONG)
            try:
                line.isascii() or line.encode()
            except UnicodeError:
                raise Malformed(self.lines, self.undecodable) from None
            if self.lines == 1 and "\0" in line:
                raise Malformed(1, self.undecodable)
            yield line

    def _rows(self, lines: Iterator[str], delimiter: str, above: int = 0) -> Iterator[tuple[int, list[str]]]:
        quoting = csv.QUOTE_MINIMAL if self.options.quoted in (None, True) else csv.QUOTE_NONE
        reader = _PARSER.reader(lines, delimiter=delimiter, quoting=quoting, strict=True, skipinitialspace=True)
        line = above + 1
        try:
            for cells in reader:
                if any(map(str.strip, cells)):
                    yield line, cells
                line = above + reader.line_num + 1
        except _PARSER.Error as error:
            remedy = "close or double the quote, or read quotes as plain text (--no-quoted)"
            raise Malformed(line, f"the row is malformed ({error}): {remedy}") from None

    def _find_header(self, head: list[str]) -> tuple[str, int]:
        """The delimiter and the count of lines above the header, which is the first row to name the id column."""
        widest: tuple[int, list[str]] = 1, []
        shapes: Counter[tuple[str, int]] = Counter()
        for above in range(len(head)):
            widest_above = len(widest[1])
            for delimiter in self.delimiters:
                with suppress(Malformed, StopIteration):
                    line, cells = next(self._rows(iter(head[above:]), delimiter, above))
                    names = [name for cell in cells if (name := column_name(cell))]
                    if line != above + 1:
                        continue
                    # A row is data, even if a cell says "id", when a wider row or two as wide stand above it.
                    is_data = len(names) < widest_above or (len(names) > 1 and shapes[delimiter, len(names)] > 1)
                    if any(id in names for id in self.ids) and not is_data:
                        return delimiter, above
                    shapes[delimiter, len(names)] += 1
                    if len(names) > len(widest[1]):
                        widest = line, names
        raise Malformed(
            widest[0], f"no column is named {self.ids[0]!r} among {widest[1]!r:.300}: name the id column (--id)"
        )

    def _columns(self, line: int, header: list[str], delimiter: str) -> list[ColumnParser]:
        names = [column_name(cell) or f"column_{place}" for place, cell in enumerate(header, 1)]
        if len(set(names)) < len(names):
            twice = next(name for name in names if names.count(name) > 1)
            raise Malformed(line, f"two columns are named {twice!r}: rename one")
        types: dict[str, str] = {column_name(name): kind for name, kind in self.options.types.items()}
        if unknown := types.keys() - names:
            raise Malformed(line, f"a type is given for {min(unknown)!r}, but the columns are {names!r:.300}")
        types = dict.fromkeys(("title", "text"), "text") | types | dict.fromkeys(self.ids, "text")
        # Where the comma is the decimal mark, spreadsheets separate with semicolons; there 1.234 may be a thousand.
        trusts_point = delimiter != ";"
        return [
            ColumnParser(name, types.get(name), self.options.decimal, self.options.dates, trusts_point)
            for name in names
        ]

    def _record(self, line: int, columns: list[ColumnParser], cells: list[str]) -> dict[str, object] | Malformed:
        try:
            values = ((column.name, column.read(cell)) for column, cell in zip(columns, cells, strict=False))
            return {
                name: str(value).strip() if name in self.ids else value for name, value in values if value is not None
            }
        except ValueError as error:
            return Malformed(line, str(error))


def _flaw(cells: list[str], named: int, columns: int) -> str | None:
    if len(cells) < named or any(map(str.strip, cells[columns:])):
        return f"the header has {named} cells but this row has {len(cells)}: check its separators and quotes"
    if cells[0].strip(" :") in _TOTALS and not all(cells[:named]):
        return "this looks like a row of totals and not a record: delete it"
    return None
