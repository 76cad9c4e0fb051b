"""Files within files, packed files, files that have only a name, and OCR."""

import bz2
import gzip
import io
import lzma
import shutil
import struct
import tarfile
import tracemalloc
import zlib
from zipfile import ZIP_BZIP2, ZipFile

import pytest
import zstandard

from bm25db import OptionError
from bm25db.ingest import files
from tests.helpers import found
from tests.ingest.formats.test_extract import needs_pdf, pdf
from tests.ingest.formats.test_mail import compound, letter

PACKERS = {".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress, ".zst": zstandard.compress}
PROGRAM = b"\x7fELF" + bytes(200)
needs_tesseract = pytest.mark.skipif(not shutil.which("tesseract"), reason="Tesseract is not installed")


def zipped(members, method=8):
    with ZipFile(buffer := io.BytesIO(), "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def tarred(members):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for name, content in members.items():
            data, info = content.encode() if isinstance(content, str) else content, tarfile.TarInfo(f"./{name}")
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


@pytest.fixture
def read(index, root, write):
    def read(name, data, **options):
        write(name, data)
        assert index.sync(root, name="n", **options).failures == ()
        return index.get(f"n/{name}")

    return read


def location(index, word):
    [hit] = index.search(word, snippets=True)
    return hit.location


def test_a_photo_is_found_by_name_without_being_opened(index, root, write, monkeypatch):
    index.sync(root, name="n")
    write("Regatta.jpg"), write("regatta.mov")
    monkeypatch.setattr(files, "reading", None)
    summary = index.sync(root, name="n")
    assert (summary.added, summary.notes, summary.failures) == (2, (), ())
    assert found(index, "regatta", where={"name_only": True}) == {"n/Regatta.jpg", "n/regatta.mov"}
    assert index.sync(root, name="n", exclude="*.tmp").unchanged == 2
    (root / "regatta.mov").unlink()
    assert index.sync(root, name="n").removed == 1


def test_only_files_without_text_are_marked(index, root, write):
    (
        write("tool", PROGRAM),
        write("empty.txt", ""),
        write("bad.zip", "PK"),
        write("pictures.zip", zipped({"a.png": "x"})),
    )
    write("a.md", "---\nname_only: true\n---\nwords")
    index.sync(root, name="n")
    assert found(index, where={"name_only": {"exists": False}}) == {"n/a.md"}
    assert len(index) == 5


def test_a_program_may_change_but_a_zeroed_text_stays(index, root, write):
    write("tool", PROGRAM), write("main.py", "kayak")
    index.sync(root, name="n")
    write("tool", PROGRAM * 2), write("main.py", bytes(300))
    summary = index.sync(root, name="n")
    assert (summary.changed, [failure.key for failure in summary.failures]) == (1, ["main.py"])
    assert found(index, "kayak") == {"n/main.py"}


@pytest.mark.parametrize("ending", PACKERS)
def test_packed_files(read, ending):
    pack = PACKERS[ending]
    document = read(f"a.md{ending}", pack(b"**kayak** ") + pack(b"canoe"))
    assert (document["text"], document["extension"], document["title"]) == ("kayak canoe", "md", "a")
    assert "raft" in read(f"a.tar{ending}", pack(tarred({"b.txt": "raft"})))["text"]
    assert "raft" in read(f"a.zip{ending}", pack(zipped({"b.txt": "raft"})))["text"]


@pytest.mark.parametrize(
    ("name", "pack"), [("a.zip", zipped), ("a.tar", tarred), ("a.tgz", lambda members: gzip.compress(tarred(members)))]
)
def test_a_hit_names_the_member(index, root, read, name, pack):
    inner = zipped({"one.txt": "raft", "two.txt": "dinghy"})
    document = read(name, pack({"sea/Möwe.md": "# Boats\nkayak", "../old.zip": inner, "regatta.jpg": "x"}))
    assert document["attachments"] == ["sea/Möwe.md", "old.zip", "one.txt", "two.txt", "regatta.jpg"]
    assert [location(index, word).heading for word in ("kayak", "dinghy")] == ["sea/Möwe.md", "old.zip/two.txt"]
    assert [path.name for path in root.iterdir()] == [name]


def test_an_attached_archive(index, read):
    read("a.eml", bytes(letter("hello", b_zip=zipped({"c.txt": "kayak", ".env": "canoe"}))))
    assert location(index, "kayak").heading == "b.zip/c.txt"
    assert found(index, "canoe") == set()


@pytest.mark.parametrize("pack", [zipped, tarred])
def test_members_are_left_out_as_files_are(index, root, write, read, pack):
    write(".gitignore", "*.env\n")
    names = [".ssh/config", "__MACOSX/a", "$RECYCLE.BIN/a", "prod.env", "hr/pay.txt", "app/out/a.txt", "app/.git/a"]
    key = "-----BEGIN PRIVATE KEY-----\ncanoe\n-----END PRIVATE KEY-----"
    members = dict.fromkeys(names, "canoe") | {"app/.gitignore": "/out/", "out/a.txt": "kayak", "id": key}
    name = "a.zip" if pack is zipped else "a.tar"
    assert read(name, pack(members), exclude="/hr/")["attachments"] == ["out/a.txt", "id"]
    assert found(index, "canoe") == set()
    write(".gitignore", "*.env\n*.txt\n")
    index.sync(root, name="n")
    assert found(index, "kayak") == set()
    index.sync(root, name="n", hidden=True, gitignore=False, exclude=[f"{name}/app/", "hr"])
    assert index.get(f"n/{name}")["attachments"] == [".ssh/config", "prod.env", "out/a.txt", "id"]


def test_rules_reach_an_archive_within_an_archive(read):
    inner = zipped(dict.fromkeys(["a.log", "b.txt", "c.txt"], "kayak"))
    document = read("a.zip", zipped({".gitignore": "*.log", "old.zip": inner}), exclude="a.zip/old.zip/b.txt")
    assert document["attachments"] == ["old.zip", "c.txt"]


def test_a_bad_member_costs_only_itself(read):
    data = bytearray(
        zipped({"locked.txt": "canoe", "broken.txt": "raft", "good.txt": "kayak"}, 0).replace(b"raft", b"rift")
    )
    data[data.index(b"PK\1\2") + 8] |= 1
    document = read("a.zip", bytes(data))
    assert document["text"].split() == ["kayak"]
    assert "locked.txt: protected by a password" in document["not_read"]
    assert "broken.txt: it cannot be unpacked" in document["not_read"]


def test_a_member_may_grow_by_more_than_an_equal_share(read):
    members = {f"{n}.txt": "a" for n in range(50)} | {"big.txt.gz": gzip.compress(b"kayak " * 5000)}
    assert read("a.zip", zipped(members), max_size=100_000)["text"].count("kayak") == 5000


BOMBS = {
    "large.zip": lambda: zipped({"a.txt": b"a" * 20_000_000}),
    "bzip2.zip": lambda: zipped({"a.txt": b"a" * 2_000_000}, ZIP_BZIP2),
    "large.tgz": lambda: gzip.compress(tarred({"a.txt": b"a" * 20_000_000}), 1),
    "wide.zip": lambda: zipped(dict.fromkeys((f"{n}.zip" for n in range(60)), zipped({"a.txt": b"a " * 20_000}))),
    "deep.zip": lambda: nested(7),
}


def nested(depth):
    return zipped({"a.zip": nested(depth - 1)} if depth else {"a.txt": "kayak"})


@pytest.mark.parametrize("name", BOMBS)
def test_bombs_stay_within_the_limit(read, name):
    read("first.zip", nested(0))  # What is imported on first use is not measured.
    data = BOMBS[name]()
    tracemalloc.start()
    try:
        document = read(name, data, max_size=100_000)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert document["not_read"]
    assert len(document["text"]) < 200_000
    assert peak < 15_000_000


@needs_pdf
@pytest.mark.parametrize("place", ["catalog", "page"])
def test_a_file_embedded_in_a_pdf(index, read, place):
    spec = "<</Type/Filespec/F(annex.txt)/EF<</F 7 0 R>>>>"
    places = {
        "catalog": f"/Names<</EmbeddedFiles<</Names[(annex.txt) {spec}]>>>>",
        "page": f"/Annots[<</Subtype/FileAttachment/Rect[0 0 9 9]/FS {spec}>>]",
    }
    stream = b"7 0 obj <</Length 5>> stream\nkayak\nendstream endobj\ntrailer"
    read("a.pdf", pdf(["cover"], **{place: places[place]}).replace(b"trailer", stream))
    assert (location(index, "cover").page, location(index, "cover").heading) == (1, None)
    assert (location(index, "kayak").page, location(index, "kayak").heading) == (None, "annex.txt")


@needs_pdf
def test_files_embedded_in_a_word_document(index, read):
    pytest.importorskip("anydoc")
    from tests.ingest.formats.test_office import FILES, members

    packaged = b"\0\0\0\0\2\0log.txt\0C:\\log.txt\0\0\0\3\0\2\0\0\0t\0" + struct.pack("<I", 5) + b"kayakrest"
    embedded = {
        "word/embeddings/Sheet.xlsx": (FILES / "book.xlsx").read_bytes(),
        "word/embeddings/oleObject1.bin": compound({"\x01Ole10Native": packaged}),
        "word/embeddings/oleObject2.bin": compound({"CONTENTS": pdf(["canoe"])}),
    }
    read("a.docx", zipped(members("letter.docx") | embedded))
    headings = [location(index, word).heading for word in ("bodyword", "budget", "kayak", "canoe")]
    assert headings == ["Headword", "Sheet.xlsx", "log.txt", "oleObject2.pdf"]


def test_ocr_says_how_to_install_tesseract(index, root, write, monkeypatch):
    write("a.txt")
    monkeypatch.setenv("PATH", str(root))
    with pytest.raises(OptionError, match="apt install tesseract-ocr"):
        index.sync(root, name="n", ocr="eng")
    assert index.sync(root, name="n").added == 1


@needs_tesseract
def test_ocr_names_a_missing_language(run, root):
    assert "no language 'elvish'" in run("sync", "a.db", root, "--ocr", "eng+elvish").err


def scanned(text):
    """A line of text as a PNG, and as a PDF that has only that picture."""
    import pypdfium2

    with pypdfium2.PdfDocument(pdf([text])) as source:
        pixels = source[0].render(scale=4, crop=(0, 670, 400, 70), grayscale=True).to_numpy().squeeze().copy()
    height, width = pixels.shape
    rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels))
    chunks = (b"IHDR" + struct.pack(">IIB4x", width, height, 8), b"IDAT" + rows, b"IEND")
    png = b"".join(struct.pack(f">I{len(chunk)}sI", len(chunk) - 4, chunk, zlib.crc32(chunk)) for chunk in chunks)
    picture = f"200 0 0 60 20 600 cm BI /W {width} /H {height} /BPC 8 /CS /G /F /AHx ID {pixels.tobytes().hex()}> EI"
    page = f"21 0 obj <</Length {len(picture)}>> stream\n{picture}\nendstream endobj\ntrailer"
    return b"\x89PNG\r\n\x1a\n" + png, pdf(["cover"], []).replace(b"21 0 obj", b"29 0 obj").replace(
        b"trailer", page.encode()
    )


@needs_pdf
@needs_tesseract
def test_ocr_reads_pictures_and_scans_while_it_is_stored(index, root, write):
    png, scan = scanned("Harbour permit")
    write("a.png", png), write("b.pdf", scan), write("c.zip", zipped({"d.png": png}))
    index.sync(root, name="n")
    assert found(index, "harbour") == set()
    assert index.sync(root, name="n", ocr="eng").failures == ()
    assert {hit.id: hit.location.page for hit in index.search("harbour", snippets=True)} == {
        "n/a.png": None,
        "n/b.pdf": 2,
        "n/c.zip": None,
    }
    assert "name_only" not in index.get("n/a.png")
    write("list.png", str(root / "a.png"))  # Tesseract would take this for a list of pictures.
    summary = index.sync(root, name="n")
    assert (summary.unchanged, [failure.key for failure in summary.failures]) == (3, ["list.png"])
    index.sync(root, name="n", reset="ocr")
    assert found(index, "harbour") == set()
