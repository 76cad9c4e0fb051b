"""The files in office/ were written by python-docx, openpyxl, python-pptx or as XML, and converted by LibreOffice."""

import io
import re
import struct
import sys
from email.message import EmailMessage
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import olefile
import pytest

from bm25db.errors import SourceError
from bm25db.ingest.formats import Reading, read, read_file, version_of

pytest.importorskip("anydoc", reason="needs the office extra, which does not load under Wine 8")

FILES = Path(__file__).parents[2] / "samples/office"
LETTER = "Titleword here Headword bodyword Müller Привет cellword itemword"
BOOK = "Sheet name 12.5 x Budget second"
SLIDES = "Slide0 point0 noteword0 point1 noteword1 Slide2 point2 noteword2"
MARGINS = " headerword footerword commentword"


def zipped(members):
    with ZipFile(buffer := io.BytesIO(), "w", ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def members(name):
    with ZipFile(FILES / name) as archive:
        return {member: archive.read(member) for member in archive.namelist()}


@pytest.mark.parametrize(
    ("name", "words", "title", "headings"),
    [
        ("letter.docx", LETTER + MARGINS, "Titleword here", ["Titleword here", "Headword"]),
        ("letter.odt", LETTER + MARGINS, "", ["Headword"]),
        ("letter.rtf", LETTER + MARGINS, "", []),
        ("letter.doc", LETTER + MARGINS, "", ["Headword"]),
        ("book.xlsx", BOOK + MARGINS, "", ["Sheet", "Budget"]),
        ("book.ods", BOOK + MARGINS, "", ["Sheet", "Budget"]),
        ("book.xls", BOOK + " commentword", "", ["Sheet", "Budget"]),
        ("slides.pptx", SLIDES, "Slide0", ["Slide0", "Slide2"]),
        ("slides.ppt.gz", SLIDES, "Slide0", ["Slide0", "Slide2"]),
        ("slides.odp", SLIDES, "Slide0", ["Slide0", "Slide2"]),
    ],
)
def test_all_that_is_shown_is_read_and_nothing_else(name, words, title, headings):
    document = read_file(FILES / name, Reading())
    assert set(document["text"].split()) == set(words.split())
    assert document["title"] == title
    assert [heading for _, heading in document["outline"].get("headings", ())] == headings
    assert all(document["text"].startswith(heading, at) for at, heading in document["outline"].get("headings", ()))


def test_epub():
    book = {
        "mimetype": "application/epub+zip",
        "META-INF/container.xml": '<container><rootfiles><rootfile full-path="a.opf"/></rootfiles></container>',
        "a.opf": '<package xmlns="http://www.idpf.org/2007/opf"><manifest><item id="a" href="a.xhtml" '
        'media-type="application/xhtml+xml"/></manifest><spine><itemref idref="a"/></spine></package>',
        "a.xhtml": '<html xmlns="http://www.w3.org/1999/xhtml"><body><h1>Tides</h1>'
        "<p><b>M</b>oon <ruby>天<rt>てん</rt>気<rt>き</rt></ruby></p></body></html>",
    }
    about = (
        '<metadata xmlns:dc="dc"><dc:creator>Ann</dc:creator><dc:creator>Bo</dc:creator><dc:subject>Sea</dc:subject>'
    )
    book["a.opf"] = book["a.opf"].replace("<manifest>", f"{about}</metadata><manifest>")
    document = read("a.epub", zipped(book), Reading())
    assert (document["author"], document["keywords"]) == ("Ann, Bo", ["Sea"])
    assert (document["title"], document["text"]) == ("Tides", "Tides\nMoon 天気")


@pytest.mark.parametrize(
    "content",
    [
        b"<html><table><tr><td>tide<td>moon",
        "tide\tmoon".encode("utf-16"),
        b"<?xml version='1.0'?><Workbook><Table><Row><Cell><Data>tide</Data></Cell><Cell><Data>moon</Data></Cell>",
        b"Subject: Export\r\nMIME-Version: 1.0\r\nContent-Type: text/html\r\n"
        b"Content-Transfer-Encoding: quoted-printable\r\n\r\n<p id=3Dx>ti=\r\nde moon",
    ],
)
def test_an_export_that_is_only_named_like_a_workbook(content):
    assert read("a.xls", content, Reading())["text"].split() == ["tide", "moon"]


def test_rtf_with_a_byte_order_mark():
    assert read("a.rtf", "\ufeff{\\rtf1 moon}".encode(), Reading())["text"] == "moon"


def test_ruby_in_word():
    ruby = "<w:ruby><w:rt><w:r><w:t>てん</w:t></w:r></w:rt><w:rubyBase><w:r><w:t>天</w:t></w:r></w:rubyBase></w:ruby>"
    letter = members("letter.docx")
    letter["word/document.xml"] = letter["word/document.xml"].replace(b"<w:t>cell", f"{ruby}<w:t>cell".encode())
    assert "\n天cellword\n" in read("a.docx", zipped(letter), Reading())["text"]


def test_empty_locked_and_broken_files():
    whole = (FILES / "letter.docx").read_bytes()
    assert read("a.docx", b"", Reading())["text"] == ""
    assert read("~$a.xlsx", b"\x05owner\0\0", Reading()) is None
    for broken in (whole[:5000], b"\0" * 100):
        with pytest.raises(SourceError, match=r"a\.docx"):
            read("a.docx", broken, Reading())


@pytest.mark.parametrize("name", ["letter.docx", "book.ods", "slides.pptx"])
def test_the_unpacked_size_is_limited(name):
    with pytest.raises(SourceError, match="when unpacked"):
        read(name, zipped(members(name) | {"filler": " " * 2_000_000}), Reading(max_size=1_500_000))


def test_repeated_cells_count_towards_the_limit():
    book = members("book.ods")
    repeated = b'<table:table-row table:number-rows-repeated="50000" '
    book["content.xml"] = book["content.xml"].replace(b"<table:table-row ", repeated, 1)
    with pytest.raises(SourceError, match="when unpacked"):
        read("a.ods", zipped(book), Reading(max_size=200_000))


def test_installing_the_extra_changes_the_version(monkeypatch):
    installed = version_of("a.docx", Reading())
    monkeypatch.setattr(sys, "frozen", True, raising=False)  # So that the file is read in this process.
    monkeypatch.setitem(sys.modules, "anydoc", None)
    assert version_of("a.docx", Reading()) != installed
    with pytest.raises(SourceError, match=r"bm25db\[office\]"):
        read_file(FILES / "letter.docx", Reading())


def test_a_presentation_without_slides_is_empty_and_not_broken():
    parts = {name: content for name, content in members("slides.pptx").items() if "slides/" not in name.lower()}
    parts["ppt/presentation.xml"] = re.sub(rb"<p:sldIdLst>.*</p:sldIdLst>", b"", parts["ppt/presentation.xml"])
    assert read("blank.potx", zipped(parts), Reading())["text"] == ""


@pytest.mark.parametrize("name", ["letter.odt", "book.ods", "slides.odp"])
def test_flat_opendocument_reads_like_the_zipped_one(name):
    parts = members(name)
    styles = re.search(rb"<office:master-styles>.*</office:master-styles>", parts["styles.xml"], re.DOTALL)[0]
    flat = parts["content.xml"].replace(b"<office:body>", styles + b"<office:body>")
    flat = flat.replace(b"<office:document-content", b'<office:document office:mimetype="%s"' % parts["mimetype"])
    flat = flat.replace(b"</office:document-content", b"</office:document")
    text = read(name.replace(".", ".f"), flat, Reading())["text"]
    assert text == read_file(FILES / name, Reading())["text"] and "<number>" not in text


DROP_DOWN = (
    '<w:fldChar w:fldCharType="begin"><w:ffData><w:ddList><w:result w:val="1"/><w:listEntry w:val="no"/>'
    '<w:listEntry w:val="chosen"/></w:ddList></w:ffData></w:fldChar><w:fldChar w:fldCharType="end"/>'
)
CONTROLLED_ROW = (
    "<w:sdt><w:sdtPr><w:id w:val='1'/></w:sdtPr><w:sdtContent>"
    "<w:tr><w:tc><w:p><w:r><w:t>row</w:t></w:r></w:p></w:tc></w:tr></w:sdtContent></w:sdt>"
)
TEXT_BOX = "<w:pict><w:txbxContent><w:p><w:r><w:t>box</w:t></w:r></w:p></w:txbxContent></w:pict>"
CONTROL = '<office:forms><form:form><form:text form:current-value="typed"/></form:form></office:forms>'


@pytest.mark.parametrize(
    ("name", "member", "old", "new", "gained"),
    [
        ("letter.docx", "word/document.xml", "<w:t>cell", "<w:t>e</w:t><w:noBreakHyphen/><w:t>cell", {"e-cellword"}),
        ("letter.docx", "word/document.xml", "<w:t>cell", f"{DROP_DOWN}<w:t>cell", {"chosen"}),
        ("letter.docx", "word/document.xml", "</w:tbl>", f"{CONTROLLED_ROW}</w:tbl>", {"row"}),
        ("letter.docx", "word/header1.xml", "word</w:t>", f"word</w:t>{TEXT_BOX}", {"box"}),
        ("letter.odt", "content.xml", "</office:text>", f"{CONTROL}</office:text>", {"typed"}),
        ("book.xlsx", "xl/worksheets/sheet1.xml", "headerword", "R&amp;&amp;D", {"R&D"}),
    ],
)
def test_fields_and_special_characters(name, member, old, new, gained):
    parts = members(name)
    parts[member] = parts[member].replace(old.encode(), new.encode())
    before, after = read_file(FILES / name, Reading()), read(name, zipped(parts), Reading())
    assert set(after["text"].split()) - set(before["text"].split()) == gained


def test_rows_that_a_filter_hides_are_read():
    book, sheet = members("book.xlsx"), "xl/worksheets/sheet1.xml"
    book[sheet] = book[sheet].replace(b"<row ", b'<row hidden="1" ')
    assert read("a.xlsx", zipped(book), Reading()) == read_file(FILES / "book.xlsx", Reading())


@pytest.mark.parametrize(
    ("rtf", "words"),
    [
        (r"a {\ltrch\fcs0 \deleted\revauthdel1 gone}b", "a b"),
        (r"{\deleted x \deleted0 kept}", "x kept"),
        (r"a{\shp{\*\shpinst{\shptxt box\par}}}b", "a box b"),
    ],
)
def test_deletions_and_text_boxes_in_rtf(rtf, words):
    assert read("a.rtf", rf"{{\rtf1 {rtf}}}".encode(), Reading())["text"].split() == words.split()


@pytest.mark.parametrize("passages", [None, 50])
@pytest.mark.parametrize("name", ["slides.pptx", "slides.odp"])
def test_a_hit_names_its_slide(index, root, write, name, passages):
    parts = members(name)
    if name == "slides.odp":
        comment = b'<officeooo:annotation svg:x="0cm"><dc:creator>Ann</dc:creator><text:p>remark</text:p>'
        page = comment + b'</officeooo:annotation><draw:frame><draw:object xlink:href="./Object 1"/></draw:frame>'
        parts["content.xml"] = parts["content.xml"].replace(b"</draw:page>", page + b"</draw:page>", 1)
        parts["Object 1/content.xml"] = "<chart><p>drawn</p></chart>"
    else:
        rels = "ppt/slides/_rels/slide1.xml.rels"
        targets = ("../comments/comment1.xml", "/ppt/diagrams/data1.xml")
        links = "".join(f'<Relationship Id="{target}" Type="x" Target="{target}"/>' for target in targets)
        parts[rels] = parts[rels].replace(b"</Relationships>", links.encode() + b"</Relationships>")
        parts["ppt/comments/comment1.xml"] = "<cmLst><cm><text>remark</text></cm></cmLst>"
        parts["ppt/diagrams/data1.xml"] = "<data><p>drawn</p></data>"
    write(name, zipped(parts))
    index.sync(root, passages=passages)
    pages = {"Slide0": 1, "noteword0": 1, "remark": 1, "drawn": 1, "point1": 2, "Slide2": 3, "noteword2": 3}
    assert {word: index.search(f'"{word}"', snippets=True)[0].location.page for word in pages} == pages
    assert index.count("Ann") == 0


def test_a_web_page_within_a_word_file_is_read():
    letter = members("letter.docx") | {"word/afchunk.mht": "Content-Type: text/html\n\n<p>converted"}
    letter["word/document.xml"] = re.sub(rb"(?s)<w:body>.*</w:body>", b"<w:body/>", letter["word/document.xml"])
    assert "converted" in read("a.docx", zipped(letter), Reading())["text"].split()


@pytest.mark.parametrize("workers", [1, 2])
def test_a_file_that_aborts_its_reader_stops_nothing(index, root, write, workers):
    damaged = bytearray((FILES / "letter.doc").read_bytes())
    damaged[14058] = 0x8D  # The library then asks for more memory than there is.
    message = EmailMessage()
    message.set_content("covering note")
    for name, content in ("bad.doc", damaged), ("good.doc", (FILES / "letter.doc").read_bytes()):
        write(name, content)
        message.add_attachment(content, "application", "msword", filename=name)
    write("mail.eml", bytes(message))
    summary = index.sync(root, name="n", workers=workers)
    assert [failure.key for failure in summary.failures] == ["bad.doc"]
    assert {hit.id for hit in index.search("bodyword")} == {"n/good.doc", "n/mail.eml"}
    assert "bad.doc" in index.get("n/mail.eml")["not_read"]


@pytest.mark.parametrize(("operand", "is_read"), [(0, True), (1, False), (0x81, False)])
def test_tracked_deletions_in_a_binary_word_file_are_left_out(operand, is_read):
    with olefile.OleFileIO(file := io.BytesIO((FILES / "letter.doc").read_bytes())) as ole:
        text = bytearray(ole.openstream("WordDocument").read())
        start = text.index("bodyword".encode("utf-16-le"))
        # The one page of character properties gets three runs. The second has a size, a border and the mark.
        properties = b"\x43\x4a\x18\x00" + b"\x72\xca\x02\x00\x08" + b"\x00\x08" + bytes([operand])
        runs = struct.pack("<4I3B", 2048, start, start + 16, 2560, 0, 100, 0)
        text[2560:3072] = (runs.ljust(200, b"\0") + bytes([len(properties)]) + properties).ljust(511, b"\0") + b"\3"
        ole.write_stream("WordDocument", bytes(text))
        words = read("a.doc", file.getvalue(), Reading())["text"].split()
    assert set(words) == {word for word in (LETTER + MARGINS).split() if is_read or word != "bodyword"}


@pytest.mark.parametrize(
    ("name", "words", "left_out"),
    [
        ("revised.doc", "kept bodyword link boxword end", ""),  # Its text and its text box each have a deletion.
        ("revised.rtf", "kept bodyword link boxword end", ""),
        ("far.xls", "shown folded far", "its headers and footers"),
        ("talk.ppt.gz", "one three", "its comments and footers"),
        ("talk.pptx", "one three commentword footerword", ""),
        ("talk.fodp", "one three commentword footerword", ""),
    ],
)
def test_properties_and_outlying_parts_are_read_or_named(name, words, left_out):
    document = read_file(FILES / name, Reading())
    assert set(document["text"].split()) == set(words.split())
    assert (document["author"], " ".join(document["keywords"])) == ("Inès Roth", "tide sea wall")
    assert document.get("not_read", "").partition(" are left out")[0] == left_out


def test_an_old_presentation_has_pages():
    document = read_file(FILES / "slides.ppt.gz", Reading())
    assert document["outline"]["page"] == 1 and "not_read" not in document
    assert [page.split()[-1] for page in document["text"].split("\f")] == ["noteword0", "noteword1", "noteword2"]


def test_a_hidden_sheet_of_an_old_workbook_is_left_out():
    book = (FILES / "book.xls").read_bytes().replace(b"\0\0\x06\0Budget", b"\1\0\x06\0Budget")
    assert read("a.xls", book, Reading())["text"].split() == ["name", "12.5", "x", "commentword"]


def test_comments_of_a_binary_workbook_are_named():
    assert "comments" in read("a.xlsb", zipped(members("book.xlsx") | {"xl/comments1.bin": ""}), Reading())["not_read"]


def test_a_workbook_with_a_cell_in_its_last_corner():
    book, sheet = members("book.xlsx"), "xl/worksheets/sheet1.xml"
    far = b'<row r="1048576"><c r="XFD1048576" t="inlineStr"><is><t>stray</t></is></c></row></sheetData>'
    book[sheet] = book[sheet].replace(b"</sheetData>", far + b'<mergeCells><mergeCell ref="A2:C9"/></mergeCells>')
    assert set(read("a.xlsx", zipped(book), Reading())["text"].split()) == {"stray", *(BOOK + MARGINS).split()}


def test_only_the_password_that_excel_has_built_in_is_tried():
    from msoffcrypto.format.ooxml import OOXMLFile

    def locked(password):
        OOXMLFile(io.BytesIO((FILES / "book.xlsx").read_bytes())).encrypt(password, file := io.BytesIO())
        return file.getvalue()

    protected = locked("VelvetSweatshop")
    assert read("a.xlsx", protected, Reading()) == read_file(FILES / "book.xlsx", Reading())
    with pytest.raises(SourceError, match="encrypted"):
        read("a.xlsx", locked("secret"), Reading())


def test_word_95_is_refused_by_its_name():
    with pytest.raises(SourceError, match="Word 6 or 95"):
        read("a.doc", (FILES / "letter.doc").read_bytes().replace(b"\xec\xa5", b"\xdc\xa5", 1), Reading())
