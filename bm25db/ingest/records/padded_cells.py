"""Cells that the library for workbooks would not give as they are shown.

It drops the leading zeros of a number such as a postcode, and takes any date before 1900 for midnight.
"""

import io
import re
import zlib
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

_DAMAGE = BadZipFile, ElementTree.ParseError, EOFError, KeyError, RuntimeError, ValueError, zlib.error
_PADDING_FORMAT = re.compile(r"0[0# -]*[0#]")  # 00000, 00000-0000 or 0# ## ## ## ##
_EXCEL_CELL = re.compile(rb'<c\b([^<>]*\ss="(\d+)"[^<>]*)>(?:<f\b[^<>]*(?:/>|>[^<]*</f>))?<v>(\d+)</v></c>')
_NEGATIVE_CELL = re.compile(_EXCEL_CELL.pattern.replace(rb"<v>(\d+)", rb"<v>(-\d+(?:\.\d+)?(?:[eE][+-]?\d+)?)"))
_DATE_FORMAT = re.compile(r'(?:"[^"]*"|\[[^]]*]|\\.|[^"[\\])*?[dy]', re.IGNORECASE)  # Outside quotes and brackets.
_BUILT_IN_DATES = dict.fromkeys(("14", "15", "16", "17", "22"), "yyyy-mm-dd")
_OPEN_DOCUMENT_CELL = re.compile(rb'office:value-type="float" office:value="\d+"([^<>]*><text:p>0[\d -]*\d</text:p>)')


def as_shown(workbook: bytes) -> bytes:
    """A zipped workbook in which those cells hold text. If it is damaged, the library is left to say how."""
    with suppress(*_DAMAGE), ZipFile(io.BytesIO(workbook)) as archive:
        if changed := _changed_members(archive):
            with ZipFile(buffer := io.BytesIO(), "w") as copy:
                for name in dict.fromkeys(archive.namelist()):
                    copy.writestr(name, changed.get(name) or archive.read(name))
            return buffer.getvalue()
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
