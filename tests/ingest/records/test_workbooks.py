import io
import zipfile
from datetime import date, datetime

import pytest

from bm25db import RecordFile, SourceError, TableOptions

openpyxl = pytest.importorskip("openpyxl")
pytest.importorskip("python_calamine")


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def open_document(table):
    with zipfile.ZipFile(saved := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="Towns">{table}</table:table>')
    return saved.getvalue()


def read(data, **options):
    return list(RecordFile(io.BytesIO(data), **options))


@pytest.mark.parametrize("decimal", [None, ","])
def test_cells_keep_their_values(decimal):
    header = [None, "ID", "Unit Price", "Zip", "On", "At", "Sold", "Ratio"]
    row = [None, 7, 1.234, "01234", date(2024, 2, 1), datetime(2024, 2, 1, 9, 30), True, 0.1 + 0.2]
    data = workbook(
        about=[["Exported"], ["today"]], stock=[[], [None, "Stock list"], [], header, row, [None, 8, "#N/A"]]
    )
    assert read(workbook(a=[["id", "typed"], [1, "49,90"]])) == [{"id": "1", "typed": 49.9}]
    values = {"unit_price": 1.234, "zip": "01234", "on": row[4], "at": row[5], "sold": "TRUE", "ratio": 0.3}
    with pytest.warns(match="sheet 'about' .* has one column"):
        assert read(data, table=TableOptions(decimal=decimal)) == [{"id": "7", **values}, {"id": "8"}]
    assert [record["exported"] for record in read(data, part="about")] == ["today"]


@pytest.mark.parametrize(
    ("code", "values", "shown"),
    [
        ("00000", [2134, 60614, "SW1A"], ["02134", "60614", "SW1A"]),
        (r"00000\-0000", [21341234], ["02134-1234"]),
        ('0#" "##" "##" "##" "##', [123456789], ["01 23 45 67 89"]),
        ("0.00", [7, 1.5], [7, 1.5]),
    ],
)
def test_the_zeros_that_a_format_shows_are_kept(code, values, shown):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for row in [("id", "code"), *enumerate(values)]:
        book.active.append(row)
    for cell in book.active["B"]:
        cell.number_format = code
    book.save(saved)
    assert [record["code"] for record in read(saved.getvalue())] == shown


def test_the_zeros_that_opendocument_shows_are_kept():
    text = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'.format
    number = (
        '<table:table-cell office:value-type="float" office:value="{}"><text:p>{}</text:p></table:table-cell>'.format
    )
    rows = text("id") + text("zip") + text("price"), text("a") + number(2134, "02134") + number(0.5, "0.50")
    table = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    assert read(open_document(table)) == [{"id": "a", "zip": "02134", "price": 0.5}]


def test_every_visible_sheet_is_read_unless_one_is_named(index, write):
    data = workbook(may=[["item"], ["Tea"]], june=[["item"], ["Tea"], ["Jam"]], hidden=[["item"], ["Bun"]])
    file = write("a.xlsx", data)
    assert (index.sync(file).added, index.count("tea"), index.count("bun")) == (3, 2, 0)
    index.sync(file, part="hidden")
    index.sync(file)
    assert [document["item"] for document in index] == ["Bun"]


@pytest.mark.parametrize(
    ("sheets", "options", "message"),
    [
        ({"a": [["id"], [1]], "b": [[], ["id"], [1]]}, {}, "sheet 'b', row 3: .* also on sheet 'a', row 2.*--part"),
        ({"a": [["id"], [1]]}, {"part": "b"}, "no sheet 'b', but .*'a'"),
        ({"a": [["name"], ["x"]]}, {"id": "sku"}, "sheet 'a', row 1: no column is named 'sku'"),
    ],
)
def test_errors_name_the_sheet(sheets, options, message):
    with pytest.raises(SourceError, match=message):
        read(workbook(**sheets), **options)


def test_a_damaged_or_huge_workbook_is_refused(monkeypatch):
    data = workbook(a=[["id"]] + [[number] for number in range(3000)])
    with pytest.raises(SourceError, match="damaged"):
        read(data[:-50])
    monkeypatch.setattr("bm25db.ingest.records.workbook.MAX_WORKBOOK", len(data) * 2)
    with pytest.raises(SourceError, match="limit"):
        read(data)


def formatted(value, code):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for row in ("id", "on"), (1, value):
        book.active.append(row)
    book.active["B2"].number_format = code
    book.save(saved)
    return saved.getvalue()


@pytest.mark.parametrize(
    ("value", "code", "shown"),
    [
        (-1e12, "yyyy-mm-dd", -1e12),
        (-1e12, "mm-dd-yy", -1e12),
        (-18000, "d/m/yyyy", date(1850, 9, 18)),
        (-17999.5, "d/m/yyyy h:mm", datetime(1850, 9, 18, 12)),
        (-5, '0 "days";[Red]-0 "days"', -5),
    ],
)
def test_a_date_before_1900_or_before_any_calendar(value, code, shown):
    assert read(formatted(value, code)) == [{"id": "1", "on": shown}]


@pytest.mark.parametrize("value", [1e12, -1e12])
def test_a_wild_duration_is_named(write, value):
    with pytest.raises(SourceError, match=r"a\.xlsx, sheet 'Sheet', row 2: a date or duration is out of range"):
        list(RecordFile(write("a.xlsx", formatted(value, "[h]:mm:ss"))))


def test_a_workbook_that_takes_without_end_is_stopped(write, monkeypatch):
    monkeypatch.setattr("bm25db.ingest.workers.SECONDS", 0.1)
    monkeypatch.setattr("bm25db.ingest.workers.SECONDS_PER_MEGABYTE", 0)
    cell = '<table:table-cell office:value-type="float" office:value="1" table:number-columns-repeated="5"/>'
    data = open_document(f'<table:table-row table:number-rows-repeated="1000000">{cell}</table:table-row>')
    with pytest.raises(SourceError, match=r"a\.ods cannot be read: its reader was stopped"):
        list(RecordFile(write("a.ods", data)))


def test_a_workbook_whose_structure_is_protected():
    ooxml = pytest.importorskip("msoffcrypto.format.ooxml", exc_type=ImportError)
    ooxml.OOXMLFile(io.BytesIO(workbook(Towns=[["id", "town"], ["a", "Ely"]]))).encrypt(
        "VelvetSweatshop", file := io.BytesIO()
    )
    assert read(file.getvalue()) == [{"id": "a", "town": "Ely"}]
    ooxml.OOXMLFile(io.BytesIO(workbook())).encrypt("secret", file := io.BytesIO())
    with pytest.raises(SourceError, match="protected by a password"):
        read(file.getvalue())


@pytest.mark.parametrize("name", ["a.xls", "a.csv"])
@pytest.mark.parametrize("start", ["<!DOCTYPE html>", "\n<TABLE border=1>", '<?xml version="1.0"?>'])
def test_a_web_page_that_is_named_like_a_table_is_refused(write, name, start):
    with pytest.raises(SourceError, match="is HTML or XML"):
        list(RecordFile(write(name, f"{start}\n<tr><td>a, b</td></tr>\n<tr><td>c, d</td></tr>")))
