from pathlib import Path

import pytest

from bm25db import Location

FILLER = "Nothing happens on this line.\n" * 200
NOTE = f"---\ntags: [sea]\n---\n# Trips\n\n{FILLER}\n## Spring\n\nFirst the **kayak** sank.\n{FILLER}## Autumn\n"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "notes/2024").mkdir(parents=True)
    (tmp_path / "notes/2024/trips.md").write_text(NOTE)
    (tmp_path / "notes/plain.txt").write_bytes(b"one\r\ntwo\r\nthe canoe\r\n")
    return (tmp_path / "notes").resolve()


@pytest.mark.parametrize("passages", [None, 50])
def test_a_hit_says_where_its_match_is(index, folder, passages):
    index.sync(folder, name="notes", passages=passages)
    line = NOTE.splitlines().index("First the **kayak** sank.") + 1
    for options in {"snippets": True}, {"snippets": {"title": None, "text": 40}, "select": ["title"]}:
        assert index.search("kayak", **options)[0].location == Location(
            str(folder / "2024/trips.md"), None, line, "Spring"
        )
    assert index.search("canoe", snippets=True)[0].location == Location(str(folder / "plain.txt"), line=3)
    assert index.search("canoe")[0].location is None


def test_a_pdf_names_its_page(index, tmp_path):
    pdfium = pytest.importorskip("pypdfium2")
    (folder := tmp_path / "drive").mkdir()
    with pdfium.PdfDocument.new() as pdf:
        pdf.new_page(100, 100)
        for name in "pdf-junk-title.pdf", "pdf-real-hyphen-at-line-end.pdf":
            pdf.import_pages(pdfium.PdfDocument(Path(__file__).parents[1] / "samples/files" / name))
        pdf.save(folder / "joined.pdf")
    index.sync(folder)
    assert index.search("stainless", snippets=True)[0].location == Location(
        str(folder.resolve() / "joined.pdf"), page=3
    )


def test_a_document_cannot_name_a_place_of_its_own(index):
    index.add({"id": 1, "text": "kayak", "path": "/etc/passwd", "outline": {"line": 7}})
    assert index.search("kayak", snippets=True)[0].location == Location()


@pytest.mark.parametrize("query", ["taxes", "receipts", "txt"])
def test_a_file_found_by_its_path_shows_the_start_of_its_text(index, root, write, query):
    write("Taxes/receipts.txt", "Paid in March.")
    index.sync(root)
    assert index.search(query, snippets=True)[0].snippet.text == "Paid in March."
