"""Numbers that a workbook shows with leading zeros, such as postcodes. The library that reads it gives no formats."""

import io
import re
import zlib
from contextlib import suppress
from functools import partial
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

_DAMAGE = BadZipFile, ElementTree.ParseError, EOFError, RuntimeError, ValueError, zlib.error
_PADDING_FORMAT = re.compile(r"0[0# -]*[0#]")  # 00000, 00000-0000 or 0# ## ## ## ##
_EXCEL_CELL = re.compile(rb'<c\b([^<>]*\ss="(\d+)"[^<>]*)>(?:<f\b[^<>]*(?:/>|>[^<]*</f>))?<v>(\d+)</v></c>')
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
    formats = _padding_formats(archive.read("xl/styles.xml")) if "xl/styles.xml" in names else {}
    sheets = (name for name in names if formats and name.startswith("xl/worksheets/"))
    return {name: _EXCEL_CELL.sub(partial(_cell, formats), archive.read(name)) for name in sheets}


def _padding_formats(styles: bytes) -> dict[int, str]:
    """By the number of each cell style that has one."""
    root = ElementTree.fromstring(styles)
    codes = {one.get("numFmtId"): one.get("formatCode", "") for one in root.iterfind("{*}numFmts/{*}numFmt")}
    used = (re.sub(r'["\\]', "", codes.get(one.get("numFmtId"), "")) for one in root.iterfind("{*}cellXfs/{*}xf"))
    return {number: code for number, code in enumerate(used) if _PADDING_FORMAT.fullmatch(code)}


def _cell(formats: dict[int, str], cell: re.Match[bytes]) -> bytes:
    attributes, code, value = cell[1].replace(b' t="n"', b""), formats.get(int(cell[2]), ""), cell[3].decode()
    width = code.count("0") + code.count("#")
    if len(value) > width or b' t="' in attributes:  # With another type, the value is no number.
        return cell[0]
    digits = iter(value.zfill(width))
    shown = "".join(next(digits) if place in "0#" else place for place in code)
    return b'<c%s t="inlineStr"><is><t>%s</t></is></c>' % (attributes, shown.encode())
