import gzip
import sys
from datetime import date
from email.message import EmailMessage

import pytest

from bm25db.errors import SourceError
from bm25db.ingest.formats import Reading, read_file


def extract(path, **options):
    return read_file(path, Reading(**options))


PDF = b"""%PDF-1.4
1 0 obj <</Type/Catalog/Pages 2 0 R>> endobj
2 0 obj <</Type/Pages/Kids[3 0 R]/Count 1>> endobj
3 0 obj <</Type/Page/Parent 2 0 R/MediaBox[0 0 200 200]/Contents 4 0 R
/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>> endobj
4 0 obj <</Length 41>> stream
BT /F 12 Tf 20 100 Td (Spring tides) Tj ET
endstream endobj
5 0 obj <</Title(Tides)>> endobj
trailer <</Root 1 0 R/Info 5 0 R>>
"""


@pytest.mark.parametrize(
    ("name", "text", "title"),
    [
        ("a.md", "```\n# comment\n```\n# Tides ##\n", "Tides"),
        ("a.md", "\ufeff# Learning C#\n", "Learning C#"),
        ("a.md", "Tides\n=====\n", "Tides"),
        ("a.md", '+++\ntitle = "Tides"\n+++\n# Other', "Tides"),
        ("a.md", "## **Tides** [![build](b.svg)](ci)\rtext\r# Appendix", "Tides"),
        ("a.txt", "\t=====\n\tTides\n\t=====\n\nNote\n====\n", "Tides"),
        ("a.html", "<title>Install guide - Acme</title><h1>Acme</h1>", "Install guide - Acme"),
        ("a.rst", ".. note\n\n=====\nTides\n=====\n", "Tides"),
        ("a.html", "<title>Tides - My site</title><h1>Tides</h1>", "Tides"),
        ("a.html", "<title>Tides</title><h1>My site</h1>", "Tides"),
    ],
)
def test_titles(write, name, text, title):
    assert extract(write(name, text))["title"] == title
    assert extract(write(name + ".gz", gzip.compress(text.encode())))["title"] == title


def test_front_matter(write):
    document = extract(write("a.md", "---\ntitle: 1984\nid: x\ntags: [sea]\ndate: 2024-01-31\n---\nmoon"))
    assert document == {"title": "1984", "meta_id": "x", "tags": ["sea"], "date": date(2024, 1, 31), "text": "moon"}


@pytest.mark.parametrize("block", ["a: [", "just a rule", "a: &a [1]\nb: [*a, *a]", "a: !!binary aGk="])
def test_odd_front_matter_stays_in_the_text(write, block):
    text = f"---\n{block}\n---\nmoon"
    assert extract(write("a.md", text)) == {"title": "", "text": text}


def test_html_gives_its_main_content(write):
    page = "<meta charset=latin1><div>menu</div><main><nav><nav>up</nav></nav><p><b>C</b>afé<p>two<script>x</script>"
    assert extract(write("a.html", page.encode("latin1")))["text"] == "Café\ntwo"


def test_front_matter_is_read_as_it_was_typed(write):
    document = extract(write("a.md", "---\nzip: 01234\ntime: 12:30\nland: NO\n7: 1.5\ndraft: true\n---\n"))
    assert document == {"zip": "01234", "time": "12:30", "land": "NO", "7": 1.5, "draft": True, "title": "", "text": ""}


@pytest.mark.parametrize("page", ['<head><script src="a.js"/></head><body>moon', "<main></main><p>moon<p hidden>x"])
def test_html_text_is_not_lost(write, page):
    assert extract(write("a.xhtml", page))["text"] == "moon"


def test_mail_gives_every_part_that_is_shown(write):
    message = EmailMessage()
    message.set_content("")
    message.add_alternative("<p>before</p>", "html")
    message.add_attachment("after", disposition="inline")
    message.add_attachment("attached")
    assert extract(write("a.eml", bytes(message)))["text"].split() == ["before", "after"]
    assert extract(write("b.eml", "\ufeffContent-Type: text/plain; charset=us-ascii\n\ncafé"))["text"] == "café"


def test_mail(write):
    head = "From: a@example.org\nSubject: =?utf-8?q?Caf=C3=A9?=\nDate: Wed, 31 Jan 2024 10:00:00 +0000\n"
    document = extract(write("a.eml", head + "Content-Type: text/html\n\n<p>crème</p>"))
    assert document.pop("date").day == 31
    assert document == {"title": "Café", "text": "crème", "from": "a@example.org"}


def test_pdf(write):
    pytest.importorskip("pypdfium2", reason="needs the pdf extra")
    assert extract(write("a.pdf", PDF)) == {"title": "Tides", "text": "Spring tides"}
    with pytest.raises(SourceError, match=r"b\.pdf cannot be read"):
        extract(write("b.pdf", PDF[:30]))


def test_a_missing_extra_is_named(write, monkeypatch):
    monkeypatch.setitem(sys.modules, "pypdfium2", None)
    with pytest.raises(SourceError, match=r"bm25db\[pdf\]"):
        extract(write("a.pdf", PDF))


def test_docx(root):
    document = pytest.importorskip("docx", reason="needs the docx extra").Document()
    document.add_heading("Tides")
    document.add_table(1, 1).cell(0, 0).text = "moon"
    document.save(root / "a.docx")
    assert extract(root / "a.docx") == {"title": "Tides", "text": "Tides\nmoon"}
    with pytest.raises(SourceError, match="when unpacked"):
        extract(root / "a.docx", max_size=100_000)
