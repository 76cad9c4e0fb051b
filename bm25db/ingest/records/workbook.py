"""The sheets of Excel and OpenDocument workbooks as rows of text, like those of CSV."""

import io
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, BinaryIO
from zipfile import BadZipFile, ZipFile

import msgspec

from bm25db.errors import SourceError, needs_extra
from bm25db.ingest.records.header import Row
from bm25db.ingest.records.padded_cells import as_shown

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

ZIP, COMPOUND_FILE = SIGNATURES = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
MAX_WORKBOOK = 512 << 20  # Bytes, unpacked. A sheet is held in memory.


def sheets(file: BinaryIO, label: str, only: str | None, point: str) -> Iterator[tuple[str, Iterator[Row]]]:
    """The name and filled rows of the sheet `only`, or of each visible one. `point` is the decimal mark to write."""
    from bm25db.ingest.workers import Crashed, isolated

    data = file.read(MAX_WORKBOOK + 1)
    try:
        parts = ZipFile(io.BytesIO(data)).infolist() if data.startswith(ZIP) and len(data) <= MAX_WORKBOOK else []
        if max(len(data), sum(part.file_size for part in parts)) > MAX_WORKBOOK:
            raise SourceError(f"{label} unpacks to more than the limit of {MAX_WORKBOOK >> 20} MB: save it as CSV")
        packed_sheets = isolated(_read, data, label, only, point)
    except (Crashed, OSError) as error:
        raise SourceError(f"{label} cannot be read: {error}") from None
    except (BadZipFile, MemoryError, RuntimeError, ValueError) as error:
        raise SourceError(f"{label} is damaged, too large or no workbook ({error})") from None
    has_table = any(width > 1 for _, width, _ in packed_sheets)
    for name, width, rows in packed_sheets:
        if has_table and width == 1:
            warnings.warn(f"sheet {name!r} of {label} has one column, like notes; `part` reads it", stacklevel=1)
        else:
            yield name, map(msgspec.msgpack.Decoder(Row).decode, rows)


def _read(data: bytes, label: str, only: str | None, point: str) -> list[tuple[str, int, list[bytes]]]:
    """Each sheet's name, width and rows. A row is packed, since a string for each cell takes much memory."""
    with needs_extra("workbook", "Reading records from a workbook"):
        import python_calamine as calamine

    try:
        with calamine.load_workbook(io.BytesIO(as_shown(data) if data.startswith(ZIP) else data)) as book:
            if only and only not in book.sheet_names:
                raise SourceError(f"{label} has no sheet {only!r}, but {book.sheet_names!r:.300}")
            visible = [
                sheet.name
                for sheet in book.sheets_metadata
                if (sheet.typ, sheet.visible) == (calamine.SheetTypeEnum.WorkSheet, calamine.SheetVisibleEnum.Visible)
            ]
            wanted = (book.get_sheet_by_name(name, load_merged_cells=False) for name in ([only] if only else visible))
            return [(sheet.name, sheet.width, _rows(sheet, label, point)) for sheet in wanted if sheet.start]
    except calamine.PasswordError:
        raise SourceError(f"{label} is protected by a password: save a copy without one") from None
    except calamine.CalamineError as error:
        raise ValueError(str(error)) from None


def _rows(sheet: "CalamineSheet", label: str, point: str) -> list[bytes]:
    rows, line = [], 0
    try:
        for line, row in enumerate(sheet.iter_rows(), 1):
            if any(map(str.strip, cells := [_text(value, point) for value in row])):
                rows.append(msgspec.msgpack.encode((line, cells)))
    except BaseException as error:
        if not isinstance(error, OverflowError) and type(error).__name__ != "PanicException":  # It cannot be imported.
            raise
        place = f"{label}, sheet {sheet.name!r}, row {line + 1}"
        raise SourceError(f"{place}: a date or duration is out of range ({error})") from None
    return rows


def _text(value: object, point: str) -> str:
    if isinstance(value, float):  # Spreadsheets show 15 digits of a fraction; the rest is rounding noise.
        return str(int(value)) if value.is_integer() and abs(value) < 1e18 else f"{value:.15g}".replace(".", point)
    return str(value).upper() if isinstance(value, bool) else str(value)
