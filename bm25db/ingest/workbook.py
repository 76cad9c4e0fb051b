"""The sheets of Excel and OpenDocument workbooks as rows of text, like those of CSV."""

import io
from collections.abc import Iterable, Iterator
from typing import BinaryIO
from zipfile import BadZipFile, ZipFile

from bm25db.errors import SourceError, needs_extra
from bm25db.ingest.header import Row
from bm25db.ingest.padded_cells import as_shown

ZIP, COMPOUND_FILE = SIGNATURES = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
MAX_WORKBOOK = 512 << 20  # Bytes, unpacked. A sheet is held in memory.


def sheets(file: BinaryIO, label: str, only: str | None, point: str) -> Iterator[tuple[str, Iterator[Row]]]:
    """The name and filled rows of the sheet `only`, or of each visible one. `point` is the decimal mark to write."""
    with needs_extra("workbook", "Reading records from a workbook"):
        import python_calamine as calamine

    data = file.read(MAX_WORKBOOK + 1)
    try:
        parts = ZipFile(io.BytesIO(data)).infolist() if data.startswith(ZIP) and len(data) <= MAX_WORKBOOK else []
        if max(len(data), sum(part.file_size for part in parts)) > MAX_WORKBOOK:
            raise SourceError(f"{label} unpacks to more than the limit of {MAX_WORKBOOK >> 20} MB: save it as CSV")
        with calamine.load_workbook(io.BytesIO(as_shown(data) if parts else data)) as book:
            if only and only not in book.sheet_names:
                raise SourceError(f"{label} has no sheet {only!r}, but {book.sheet_names!r:.300}")
            visible = [
                sheet.name
                for sheet in book.sheets_metadata
                if (sheet.typ, sheet.visible) == (calamine.SheetTypeEnum.WorkSheet, calamine.SheetVisibleEnum.Visible)
            ]
            narrow, has_table = [], False
            for name in [only] if only else visible:
                sheet = book.get_sheet_by_name(name, load_merged_cells=False)
                if sheet.width > 1:
                    has_table = True
                    yield name, _rows(sheet.iter_rows(), point)
                elif sheet.start:
                    narrow.append(sheet)
            if not has_table:  # Beside a table, a single column holds notes.
                yield from ((sheet.name, _rows(sheet.iter_rows(), point)) for sheet in narrow)
    except calamine.PasswordError:
        raise SourceError(f"{label} is protected by a password: save a copy without one") from None
    except (calamine.CalamineError, BadZipFile, NotImplementedError, UnicodeDecodeError) as error:
        raise SourceError(f"{label} is damaged, too large or no workbook ({error})") from None


def _rows(values: Iterable[Iterable[object]], point: str) -> Iterator[Row]:
    for line, row in enumerate(values, 1):
        if any(map(str.strip, cells := [_text(value, point) for value in row])):
            yield line, cells


def _text(value: object, point: str) -> str:
    if isinstance(value, float):  # Spreadsheets show 15 digits of a fraction; the rest is rounding noise.
        return str(int(value)) if value.is_integer() and abs(value) < 1e18 else f"{value:.15g}".replace(".", point)
    return str(value).upper() if isinstance(value, bool) else str(value)
