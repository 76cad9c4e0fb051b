import gzip
import json
import sys
from datetime import date
from email.message import EmailMessage
from importlib.util import find_spec

import pytest

from bm25db.document.outline import outline_of
from bm25db.errors import SourceError
from bm25db.ingest.formats import READERS, Reading, read_file


def extract(path, **options):
    return read_file(path, Reading(**options))


needs_pdf = pytest.mark.skipif(not find_spec("pypdfium2"), reason="needs the pdf extra")


@pytest.mark.parametrize(
    ("name", "text", "title"),
    [
        ("a.md", "\n<!-- draft -->\n![logo](a.png)\n\n# Tides ##\n", "Tides"),
        ("a.md", '<h1 align="center">Tides</h1>\n\n# Other', "Tides"),
        ("a.md", "```\n# comment\n```\n## Settings", ""),
        ("a.txt", "Some words.\n\nSettings\n--------\n", ""),
        ("a.html", "<title>Microsoft Word - Document1</title><p>Some words<h1>Settings</h1>", ""),
        ("a.html", "<title>Untitled Document</title><h2>Tides</h2>", "Tides"),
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
    assert document.pop("outline") == {"line": 7}
    assert document == {"title": "1984", "meta_id": "x", "tags": ["sea"], "date": date(2024, 1, 31), "text": "moon"}


@pytest.mark.parametrize("block", ["a: 1\n[", "just a rule", "a: &a [1]\n? *a", "a: !!binary aGk="])
def test_odd_front_matter_stays_in_the_text(write, block):
    text = f"---\n{block}\n---\nmoon"
    document = extract(write("a.md", text))
    assert "a" not in document
    assert block.split()[-1] in document["text"]


def test_html_gives_what_is_shown_but_the_navigation(write):
    page = "<div>top</div><main><nav><nav>up</nav></nav><p><b>C</b>a&shy;fé\nnoir<h2>Two</h2><script>x</script>"
    document = extract(write("a.html", page + "<pre>a\nb</pre></main><footer><input value=typed></footer>"))
    assert document["text"] == "top\nCafé noir\nTwo\na\nb\ntyped"
    assert document["outline"] == {"headings": ((14, "Two"),), "code": ((18, 21),)}


def test_front_matter_is_read_as_it_was_typed(write):
    document = extract(write("a.md", "---\nzip: 01234\ntime: 12:30\nland: NO\n7: 1.5\ndraft: true\n---\n"))
    del document["outline"]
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
    assert extract(write("a.eml", bytes(message)))["text"].split() == ["before", "after", "attached"]
    assert extract(write("b.eml", "\ufeffContent-Type: text/plain; charset=us-ascii\n\ncafé"))["text"] == "café"


def test_mail(write):
    head = "From: a@example.org\nSubject: =?utf-8?q?Caf=C3=A9?=\nDate: Wed, 31 Jan 2024 10:00:00 +0000\n"
    document = extract(write("a.eml", head + "Content-Type: text/html\n\n<p>crème</p>"))
    assert document.pop("date").day == 31
    assert document == {"title": "Café", "text": "crème", "from": "a@example.org"}


@needs_pdf
def test_a_broken_pdf_is_named(write):
    with pytest.raises(SourceError, match=r"b\.pdf cannot be read"):
        extract(write("b.pdf", pdf(["moon"])[:30]))


def test_a_missing_extra_is_named(write, monkeypatch):
    monkeypatch.setattr(sys, "frozen", True, raising=False)  # So that the file is read in this process.
    monkeypatch.setitem(sys.modules, "pypdfium2", None)
    with pytest.raises(SourceError, match=r"bm25db\[pdf\]"):
        extract(write("a.pdf", pdf(["moon"])))


@needs_pdf
def test_a_pdf_that_takes_without_end_is_stopped(write, monkeypatch):
    monkeypatch.setattr("bm25db.ingest.workers.SECONDS", 0.05)
    monkeypatch.setattr("bm25db.ingest.workers.SECONDS_PER_MEGABYTE", 0)
    with pytest.raises(SourceError, match=r"a\.pdf: its reader was stopped"):
        extract(write("a.pdf", pdf(*[["moon"] * 40] * 5000)))


def pdf(*pages, title="", catalog="", page=""):
    """Each page is a list of lines. The first is object 10."""
    font = "/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    objects = {
        1: f"<</Type/Catalog/Pages 2 0 R{catalog}>>",
        2: f"<</Type/Pages/Kids[{' '.join(f'{10 + n} 0 R' for n in range(len(pages)))}]/Count {len(pages)}>>",
        3: f"<</Title({title})>>",
        4: "<</FT/Tx/T(name)/V(fieldword)/Kids[5 0 R]>>",
        5: "<</Type/Annot/Subtype/Widget/Parent 4 0 R/Rect[0 0 90 20]>>",
    }
    for n, lines in enumerate(pages):
        stream = "BT /F 12 Tf 14 TL 20 700 Td " + " ".join(f"({line}) Tj T*" for line in lines) + " ET"
        objects[10 + n] = f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Contents {20 + n} 0 R{font}{page}>>"
        objects[20 + n] = f"<</Length {len(stream)}>> stream\n{stream}\nendstream"
    body = "".join(f"{number} 0 obj {content} endobj\n" for number, content in objects.items())
    return f"%PDF-1.4\n{body}trailer <</Root 1 0 R/Info 3 0 R>>\n".encode()


@needs_pdf
@pytest.mark.parametrize(
    ("stored", "title"), [("Spring Tides", "Spring Tides"), ("(anonymous)", ""), ("Letterhead 2019", "")]
)
def test_a_stored_title_counts_if_the_first_page_shows_it(write, stored, title):
    assert extract(write("a.pdf", pdf(["Spring", "tides", "by anonymous"], title=stored)))["title"] == title


@needs_pdf
def test_pdf_pages_and_bookmarks(write):
    bookmarks = "/Outlines<</First<</Title(Neaps)/Dest[12 0 R/Fit]>>>>"
    document = extract(write("a.pdf", pdf(["one"], [], ["Neaps follow.", "2 Neaps", "moon"], catalog=bookmarks)))
    text, outline = document["text"], outline_of(document)
    assert outline.of_part(text, text.index("moon"), len(text)).page == 3
    assert outline.headings == ((text.index("2 Neaps"), "Neaps"),)
    assert extract(write("scan.pdf", pdf([], [])))["text"] == ""


@needs_pdf
def test_pdf_forms_and_comments(write):
    annotations = "/Annots[5 0 R <</Type/Annot/Subtype/Text/Rect[0 0 9 9]/Contents(commentword)>>]"
    form = pdf(["Name"], catalog="/AcroForm<</Fields[4 0 R]>>", page=annotations)
    assert extract(write("a.pdf", form))["text"].split() == ["Name", "fieldword", "commentword"]


@needs_pdf
def test_a_hyphen_at_the_end_of_a_line(index, root, write):
    lines = ["order stainless-", "steel hinges for the green-", "house and the con-", "servatory by the greenhouse"]
    assert "the greenhouse and" in extract(write("a.pdf", pdf(lines)))["text"]
    index.sync(root)
    assert all(index.search(query) for query in ("stainless", "steel", "conservatory"))


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *(("Le cœur du café coûte 5 € – déjà payé.", name) for name in ("utf-8", "utf-8-sig", "utf-16", "cp1252")),
        ("A plain line without a byte-order mark.", "utf-16-le"),
        ("Mañana vamos a la montaña con el niño.", "cp1252"),
        ("Grüße aus Köln, wir sehen uns später.", "cp1252"),
        ("Příliš žluťoučký kůň úpěl ďábelské ódy.", "cp1250"),
        ("Запасной ключ лежит в сарае.", "cp1251"),
        ("Το κλειδί είναι στην αποθήκη.", "cp1253"),
        ("Yedek anahtar kulübede, kapının arkasında değil.", "cp1254"),
        ("予備の鍵は物置にあります。", "cp932"),
        ("备用钥匙在后院的棚子里。", "gbk"),
    ],
)
def test_encodings_need_no_option(write, text, encoding):
    assert extract(write("a.txt", text.encode(encoding)))["text"] == text


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_only_accent_may_come_late(write, encoding):
    assert extract(write("a.txt", ("plain words\n" * 30_000 + "café").encode(encoding)))["text"].endswith("café")


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("Запасной ключ лежит в сарае.", "cp1251"), ("予備の鍵は物置にあります。", "cp932"), ("Café Müller", "cp1252")],
)
@pytest.mark.parametrize(
    "before", ["The pump started, and then it stopped.\n" * 200, "Grüße aus Köln, Привет\n" * 3], ids=["ascii", "utf-8"]
)
def test_a_line_in_a_code_page_after_english_or_utf_8(write, before, text, encoding):
    assert extract(write("a.log", before.encode() + text.encode(encoding)))["text"] == before + text


def test_a_log_is_text_and_a_table_of_numbers_is_not(write):
    log = "the pump started\n" * 20 + "\0\n\x1b[31mfailed\x1b[0m"
    assert extract(write("a.log", log))["text"].split()[-1] == "failed"
    assert extract(write("a.dat", b"".join(b"\0\0\0%c\0e" % n for n in range(65, 120)))) is None


def test_a_given_encoding_is_obeyed(write):
    assert extract(write("a.txt", "Köln".encode("cp850")), encoding="cp850")["text"] == "Köln"
    with pytest.raises(SourceError, match=r"a\.txt, line 2: the text is not utf-8"):
        extract(write("a.txt", b"one\ncaf\xe9"), encoding="utf-8")


@pytest.mark.parametrize(
    ("label", "encoding", "text"),
    [
        ("iso-8859-9", "cp1254", "“ş”"),
        ("iso-8859-15", "iso8859-15", "cœur"),
        ("gb2312", "gb18030", "镕𠀀"),
        ("utf-16", "utf-8", "café"),
        ("latin1", "utf-8-sig", "café"),
        ("no-such", "utf-8", "café"),
    ],
)
def test_a_label_means_what_it_does_to_a_browser(write, label, encoding, text):
    page = f'<!-- <meta charset=koi8-r> --><meta http-equiv=Content-Type content="text/html; charset={label}">{text}'
    assert extract(write("a.html", page.encode(encoding)))["text"] == text


def test_markdown_keeps_its_words_on_their_lines(write):
    lines = {
        "# A *tide* table": "A tide table",
        "": "",
        "un**believ**able [link](https://example.org/x) `a": "unbelievable link a b",
        "b` [[Note|alias]] snake_case &amp; <b>B</b>old[^1] [ref][r]": " alias snake_case & Bold^1 ref"
        " <https://example.org/x> <https://example.org/target> <Note>",
        "> quoted": "quoted",
        "```python": "",
        "# **kept**": "# **kept**",
        "```": "",
        "| a | b |": "a\tb",
        "|---|---|": "",
        " ": "",
        "[r]: https://example.org/target": "[r]: https://example.org/target",
        "[^1]: footword": "[^1]: footword",
        "<div": "",
        "class=x>inside</div>": "inside",
    }
    document = extract(write("a.md", "---\na: 1\n---\n" + "\r\n".join(lines)))
    assert document["text"].split("\n") == list(lines.values())
    assert document["outline"] == {"line": 4, "headings": ((0, "A tide table"),)}


@pytest.mark.parametrize(
    ("typed", "text"),
    [
        ("Ask [the desk](mailto:desk@example.org) first.", "Ask the desk first. <mailto:desk@example.org>"),
        ('<a href="a?b&amp;c">Map</a> it', "Map it <a?b&c>"),
        ('<p>\n<a href="map.html">Map</a></p>', "\nMap <map.html>"),
        ("<https://example.org> [up](#top) [dot](data:image/png;base64,AAAA)", "https://example.org up dot"),
        ("[dot]: data:image/png;base64,AAAA", "[dot]: "),
        ("Run <your name> on <path>, a List<String>", "Run <your name> on <path>, a List<String>"),
        ("<token>", "<token>"),
        ("a<br>b <kbd>c</kbd><Chart /><img src=x>", "a b  c"),
        ("High<!-- check --> tide", "High  tide <!-- check -->"),
        ("<!-- one\n\ntwo -->\nend", "<!-- one\n\ntwo -->\nend"),
    ],
)
def test_markdown_keeps_targets_placeholders_and_comments(write, typed, text):
    assert extract(write("a.md", typed))["text"] == text


def test_targets_and_comments_are_not_in_titles_or_headings(write):
    typed = "<!-- draft -->\n[![build](b.svg)](ci.html)\n\n# [Tides](t.md) <!-- x -->\n\n## get <id>"
    document = extract(write("a.md", typed))
    assert document["title"] == "Tides"
    assert [name for _, name in document["outline"]["headings"]] == ["Tides", "get <id>"]
    assert all(kept in document["text"] for kept in ("draft", "ci.html", "t.md"))


@pytest.mark.parametrize(
    ("typed", "keys"),
    [
        ("Title: Issue #4: Bob's", {"title": "Issue #4: Bob's"}),
        ('title: "Jaws" again\nby: @ann', {"title": '"Jaws" again', "by": "@ann"}),
        ("tags: #travel #spain\nup: [[Trips]]", {"tags": ["travel", "spain"], "up": "[[Trips]]"}),
        ("tags:\n\t- a\n\t- b\nversion: 1.10", {"tags": ["a", "b"], "version": "1.10"}),
        ("tags: [a,\n  b]\ndraft: true # for now", {"tags": ["a", "b"], "draft": True}),
        ('title: T\nsummary: He said: "hi"\n  and left', {"title": "T", "summary": 'He said: "hi" and left'}),
        ("book:\n  name: Dune: Messiah\nyear: 1969", {"book": "name: Dune: Messiah", "year": 1969}),
        (
            "tags:\n- #sea\n- sky\nnone:\nnote: |\n  a: b: c\n\n  #d",
            {"tags": ["sea", "sky"], "note": "a: b: c\n\n#d\n"},
        ),
        ("a: &a [1]\nb:\n  - *a\nnot_read: true", {"a": [1], "b": "- *a", "meta_not_read": True}),
        ("outline: deep\ndate: 2024-02-30", {"meta_outline": "deep", "date": "2024-02-30"}),
    ],
)
def test_front_matter_as_people_type_it(write, typed, keys):
    document = extract(write("a.md", f"---\n{typed}\n---\nmoon"))
    assert document["text"] == "moon"
    assert {key: document[key] for key in keys} == keys


def test_a_notebook_gives_its_cells_and_what_they_show(write):
    outputs = [
        {"text": ["\x1b[31mprinted\x1b[0m\n"]},
        {"data": {"image/png": "AAAA", "text/plain": "<Figure>"}},
        {"data": {"text/html": ["<td>cell</td>"], "text/plain": "cell"}},
        {"ename": "KeyError", "evalue": "tide", "traceback": []},
    ]
    cells = [{"cell_type": "markdown", "source": "# *Rain*"}, {"source": ["plot()"], "outputs": outputs}]
    document = extract(write("a.ipynb", json.dumps({"cells": cells})))
    assert (document["title"], document["text"]) == ("Rain", "Rain\nplot()\nprinted\ncell\nKeyError: tide")


SAVED_PAGE = (
    "Subject: Sea\nContent-Type: multipart/related; boundary=b\n\n"
    "--b\nContent-Type: text/html\nContent-Transfer-Encoding: quoted-printable\n\n<p id=3Dx>Spring ti=\ndes\n"
    "--b\nContent-Type: text/css\n\np {color: red}\n--b--\n"
)


@pytest.mark.parametrize(
    ("name", "content", "text"),
    [
        (
            "a.svg",
            '<?xml version="1.0"?><svg><path d="M0 0"/><text>Spring</text><text>tides</text></svg>',
            "Spring\ntides",
        ),
        ("a.html", "<fieldset>Spring</fieldset><figure>tides</figure>", "Spring\ntides"),
        ("a.mhtml", SAVED_PAGE, "Spring tides"),
        ("a.mht", SAVED_PAGE.replace("\n", "\r"), "Spring tides"),
        ("a.css", "url(data:image/png;base64,iVBOR+w0K/Ggo=) red", "url(data:image/png;base64,) red"),
    ],
)
def test_markup_and_embedded_files_are_no_text(write, name, content, text):
    assert extract(write(name, content))["text"] == text


def test_an_ending_that_passes_to_another_reader_is_read_again(index, root, write, monkeypatch):
    write("a.page", "<p>tides</p>")
    index.sync(root, name="n")
    monkeypatch.setitem(READERS, ".page", READERS[".html"])
    index.sync(root, name="n")
    assert index.get("n/a.page")["text"] == "tides"


def test_an_empty_file_of_any_format_is_no_failure(index, root, write):
    for suffix, reader in READERS.items():
        if not reader.needs or find_spec(reader.needs):
            write(f"a{suffix}", b"")
    assert index.sync(root).failures == ()


@needs_pdf
def test_a_scan_has_its_author_and_still_says_that_it_has_no_text(index, root, write):
    write("a.pdf", pdf([]).replace(b"/Title()", b"/Author(Ines Roth)/Keywords(tide, moon)"))
    index.sync(root, name="n")
    document = index.get("n/a.pdf")
    assert (document["author"], document["keywords"]) == ("Ines Roth", ["tide", "moon"])
    assert "no text" in document["not_read"]


@needs_pdf
@pytest.mark.parametrize("glyphs", ["ا ل س لا م", "ا ل س \ufefb م"])
def test_arabic_ligatures_in_a_pdf(write, glyphs):
    pairs = "".join(f"<{65 + n:x}> <{glyph.encode('utf-16-be').hex()}> " for n, glyph in enumerate(glyphs.split()))
    letters = f"begincmap 5 beginbfchar {pairs} endbfchar endcmap"
    data = pdf(["EDCBA"]).replace(b"/Helvetica", b"/Helvetica/ToUnicode 6 0 R")
    data = data.replace(
        b"trailer", f"6 0 obj <</Length {len(letters)}>> stream\n{letters}\nendstream endobj\ntrailer".encode()
    )
    assert extract(write("a.pdf", data))["text"] == "السلام"


@pytest.mark.parametrize(
    ("text", "encoding", "label"),
    [
        ("Паром отходит от северного причала каждое утро.", "cp1251", "utf-8"),
        ("渡轮每天早上从北码头出发，中午返回。", "gbk", "utf-8"),
        ("Die Fähre fährt täglich über den Fluß.", "cp1252", "utf-8"),
        ("Die Fähre fährt täglich über den Fluß.", "utf-8", "iso-8859-1"),
    ],
)
def test_a_label_that_the_bytes_contradict(write, text, encoding, label):
    assert extract(write("a.html", f'<meta charset="{label}"><p>{text}'.encode(encoding)))["text"] == text


def test_one_bad_byte_does_not_overrule_a_label(write):
    assert extract(write("a.html", "<meta charset=utf-8>Паром ".encode() + b"\xff"))["text"] == "Паром \ufffd"


@pytest.mark.parametrize(("name", "start"), [("a.md", ""), ("a.html", "<pre>"), ("a.eml", "Subject: Log\n\n")])
def test_colour_codes_are_left_out(write, name, start):
    assert extract(write(name, start + "a \x1b[1;31mfailed\x1b[0m step"))["text"] == "a failed step"


@pytest.mark.parametrize(
    ("name", "typed", "text"),
    [
        (
            "a.json",
            '{"a": "tide\\nK\\u00f6ln \\ud83c\\udf19",\n"b": "C:\\\\new"}',
            '{"a": "tide Köln 🌙",\n"b": "C:\\new"}',
        ),
        ("a.canvas", '[1, "\\u001b[31mred\\u0000\\ud83c"]', '[1, "red  "]'),
        ("a.xml", "<a>K&#246;ln&#10;&lt;R&amp;D&gt; &own;</a>", "<a>Köln <R&D> &own;</a>"),
        ("a.py", 'print("a\\nb &amp;")', 'print("a\\nb &amp;")'),
        ("a.log", '[1] "C:\\new"', '[1] "C:\\new"'),
        ("a.ini", '[paths]\nhome = "C:\\new"', '[paths]\nhome = "C:\\new"'),
    ],
)
def test_the_escapes_of_json_and_xml(write, name, typed, text):
    assert extract(write(name, typed))["text"] == text


@pytest.mark.parametrize("headers", ["", "Proc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,00\n\n", "Version: 2\n\n"])
def test_a_private_key_in_json_is_left_out(index, root, write, headers):
    key = f"-----BEGIN PRIVATE KEY-----\n{headers}{'abcd' * 16}\nefgh\n-----END PRIVATE KEY-----\n"
    write("a.json", json.dumps({"key": key}))
    index.sync(root, name="n")
    assert index.get("n/a.json")["text"].split() == ['{"key":', '"', '"}']
