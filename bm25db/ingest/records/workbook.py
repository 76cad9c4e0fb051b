"""The sheets of Excel and OpenDocument workbooks as rows of text, like those of CSV."""

import io
import re
import warnings
import zlib
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING, BinaryIO
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

import msgspec

from bm25db.errors import SourceError, needs_extra
from bm25db.ingest.containers import ZIP, unlocked, with_members
from bm25db.ingest.records.table import Row

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

MAX_WORKBOOK = 512 << 20  # Bytes, unpacked. A sheet is held in memory.

_DAMAGE = BadZipFile, ElementTree.ParseError, EOFError, KeyError, RuntimeError, ValueError, zlib.error
_PADDING_FORMAT = re.compile(r"0[0# -]*[0#]")  # 00000, 00000-0000 or 0# ## ## ## ##
_EXCEL_CELL = re.compile(rb'<c\b([^<>]*\ss="(\d+)"[^<>]*)>(?:<f\b[^<>]*(?:/>|>[^<]*</f>))?<v>(\d+)</v></c>')
_NEGATIVE_CELL = re.compile(_EXCEL_CELL.pattern.replace(rb"<v>(\d+)", rb"<v>(-\d+(?:\.\d+)?(?:[eE][+-]?\d+)?)"))
_DATE_FORMAT = re.compile(r'(?:"[^"]*"|\[[^]]*]|\\.|[^"[\\])*?[dy]', re.IGNORECASE)  # Outside quotes and brackets.
_BUILT_IN_DATES = dict.fromkeys(("14", "15", "16", "17", "22"), "yyyy-mm-dd")
_OPEN_DOCUMENT_CELL = re.compile(rb'office:value-type="float" office:value="\d+"([^<>]*><text:p>0[\d -]*\d</text:p>)')


def sheets(file: BinaryIO, label: str, only: str | None, point: str) -> Iterator[tuple[str, Iterator[Row]]]:
    """The name and filled rows of the sheet `only`, or of each visible one. `point` is the decimal mark to write."""
    from bm25db.ingest.workers import Crashed, isolated

    data = file.read(MAX_WORKBOOK + 1)
    try:
        _check_size(data, label)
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


def _check_size(data: bytes, label: str) -> None:
    parts = ZipFile(io.BytesIO(data)).infolist() if data.startswith(ZIP) and len(data) <= MAX_WORKBOOK else []
    if max(len(data), sum(part.file_size for part in parts)) > MAX_WORKBOOK:
        raise SourceError(f"{label} unpacks to more than the limit of {MAX_WORKBOOK >> 20} MB: save it as CSV")


def _read(data: bytes, label: str, only: str | None, point: str) -> list[tuple[str, int, list[bytes]]]:
    """Each sheet's name, width and rows. A row is packed, since a string for each cell takes much memory."""
    with needs_extra("workbook", "Reading records from a workbook"):
        import python_calamine as calamine

    try:
        with calamine.load_workbook(io.BytesIO(_as_shown(data) if data.startswith(ZIP) else data)) as book:
            if only and only not in book.sheet_names:
                raise SourceError(f"{label} has no sheet {only!r}, but {book.sheet_names!r:.300}")
            visible = [
                sheet.name
                for sheet in book.sheets_metadata
                if (sheet.typ, sheet.visible) == (calamine.SheetTypeEnum.WorkSheet, calamine.SheetVisibleEnum.Visible)
            ]
            wanted = (book.get_sheet_by_name(name, load_merged_cells=False) for name in ([only] if only else visible))
            return [(sheet.name, sheet.width, _rows(sheet, label, point)) for sheet in wanted if sheet.start]
    except calamine.CalamineError as error:
        # The library tells a password only in some files.
        if not isinstance(error, calamine.PasswordError) and "EncryptedPackage".encode("utf-16-le") not in data:
            raise ValueError(str(error)) from None
        if (plain := unlocked(data, "workbook")) and plain != data:
            _check_size(plain, label)
            return _read(plain, label, only, point)
        raise SourceError(f"{label} is protected by a password: save a copy without one") from None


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


def _as_shown(workbook: bytes) -> bytes:
    """With text for numbers whose leading zeros the library would drop, and dates before 1900, which it misreads."""
    with suppress(*_DAMAGE), ZipFile(io.BytesIO(workbook)) as archive:  # The library will name any damage.
        if changed := _changed_members(archive):
            return with_members(archive, changed)
    return workbook


def _changed_members(archive: ZipFile) -> dict[str, bytes]:
    names = archive.namelist()
    if "content.xml" in names:
        xml, count = _OPEN_DOCUMENT_CELL.subn(rb'office:value-type="string"\1', archive.read("content.xml"))
        return {"content.xml": xml} if count else {}
    formats = _formats(archive.read("xl/styles.xml")) if "xl/styles.xml" in names else []
    plain_formats = (re.sub(r'["\\]', "", code) for code in formats)
    padding = {style: code for style, code in enumerate(plain_formats) if _PADDING_FORMAT.fullmatch(code)}
    dates = {style for style, code in enumerate(formats) if _DATE_FORMAT.match(code)}
    is_from_1904 = dates and re.search(rb'date1904="(1|true)"', archive.read("xl/workbook.xml"))
    day_zero = datetime(1904, 1, 1) if is_from_1904 else datetime(1899, 12, 30)
    changed = {}
    for name in names:
        if (padding or dates) and name.startswith("xl/worksheets/"):
            xml = original = archive.read(name)
            if padding:
                xml = _EXCEL_CELL.sub(partial(_padded, padding), xml)
            if dates and b"<v>-" in xml:
                xml = _NEGATIVE_CELL.sub(partial(_early_date, dates, day_zero), xml)
            if xml != original:
                changed[name] = xml
    return changed


def _formats(styles: bytes) -> list[str]:
    """The number format of each cell style."""
    root = ElementTree.fromstring(styles)
    own = {one.get("numFmtId", ""): one.get("formatCode", "") for one in root.iterfind("{*}numFmts/{*}numFmt")}
    codes = _BUILT_IN_DATES | own
    return [codes.get(one.get("numFmtId", ""), "") for one in root.iterfind("{*}cellXfs/{*}xf")]


def _padded(formats: dict[int, str], cell: re.Match[bytes]) -> bytes:
    code, value = formats.get(int(cell[2]), ""), cell[3].decode()
    width = code.count("0") + code.count("#")
    if len(value) > width:
        return cell[0]
    digits = iter(value.zfill(width))
    return _as_text(cell, "".join(next(digits) if place in "0#" else place for place in code))


def _early_date(styles: set[int], day_zero: datetime, cell: re.Match[bytes]) -> bytes:
    if int(cell[2]) not in styles:
        return cell[0]
    try:
        time = day_zero + timedelta(seconds=round(float(cell[3]) * 86400))
    except OverflowError:  # No calendar has it, so it stays a number.
        return _as_text(cell, cell[3].decode())
    return _as_text(cell, str(time).removesuffix(" 00:00:00"))


def _as_text(cell: re.Match[bytes], text: str) -> bytes:
    attributes = cell[1].replace(b' t="n"', b"")
    if b' t="' in attributes:  # With another type, the value is no number.
        return cell[0]
    return b'<c%s t="inlineStr"><is><t>%s</t></is></c>' % (attributes, text.encode())
