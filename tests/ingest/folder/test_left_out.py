"""What a folder's sync keeps out of the index, and what it does not download."""

import gzip
import hashlib
import os
import random
import unicodedata
import zipfile
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

from bm25db.ingest import files

BODY = "kayak/" + "Qk0" * 19
KEY = f"-----BEGIN RSA PRIVATE KEY-----\n{BODY}\ncanoe=\n-----END RSA PRIVATE KEY-----\n"
NOISE = random.Random(1).randbytes(600)
LETTER = "From ann at example.com  Mon Jan  1 10:00:00 2024\nFrom: ann\n{}\n\n{}\n\n"
MBOX = "".join(
    LETTER.format(*parts)
    for parts in [("Subject: a", "kayak"), ("X-Mozilla-Status: 0009", "canoe"), ("X-Status: AD", "raft")]
)


def paths(index):
    return sorted(document["path"] for document in index)


@pytest.fixture
def flag(monkeypatch):
    """Give a file the attributes that only Windows or macOS has."""
    flags, real = {}, os.stat

    class Status:
        def __init__(self, status, more):
            self.__dict__ = {name: getattr(status, name) for name in dir(status) if name.startswith("st_")} | more

    def stat(path, **options):
        status = real(path, **options)
        return Status(status, flags[str(path)]) if flags.get(str(path)) else status

    monkeypatch.setattr(os, "stat", stat)
    return lambda path, **more: flags.update({str(path): more})


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("id_rsa", KEY),
        ("old.pem", KEY.replace("-\n", "-\nProc-Type: 4,ENCRYPTED\n\n", 1)),
        ("cut.pem", KEY[: KEY.index("canoe")]),
        ("mine.asc", KEY.replace("RSA PRIVATE KEY", "PGP PRIVATE KEY BLOCK")),
        ("account.json", '{"key": "' + KEY.replace("\n", "\\n") + '"}'),
        ("note.md", f"```\n{KEY}```"),
        ("front.md", "---\nkey: |\n  " + KEY.replace("\n", "\n  ") + "\n---\n"),
        ("page.html", f"<p>{KEY}"),
        ("reply.eml", "Subject: Re\n\n> " + KEY.replace("\n", "\n> ")),
        ("server.ppk", f"PuTTY-User-Key-File-3: ssh-rsa\nPrivate-Lines: 1\n{BODY}\nPrivate-MAC: 0a1b\n"),
    ],
    ids=lambda value: value[:12].strip(),
)
def test_a_private_key_is_left_out_wherever_it_stands(index, root, write, name, text):
    write(name, text + "\n\nThe harbour.")
    index.sync(root)
    (document,) = index
    assert "kayak" not in str(document) and "canoe" not in str(document)
    assert index.count("harbour") == 1


def test_the_text_around_a_key_keeps_its_place(index, root, write):
    write("a.txt", f"{KEY}From -----BEGIN PRIVATE KEY----- onwards to -----END PRIVATE KEY-----")
    assert "private key" in index.sync(root).notes[0].message
    assert index.search("onwards", snippets=True)[0].location.line == 5


def test_what_an_earlier_release_took_for_text_is_put_right(index, root, write, monkeypatch):
    write("id_rsa", KEY.replace("kayak", "punt"))
    write("shop.example", MBOX)
    with monkeypatch.context() as earlier:
        earlier.setattr("bm25db.ingest.folder.crawl.version_of", lambda *_: "plain v1")
        earlier.setattr("bm25db.ingest.private._KEYS", ())
        earlier.setattr("bm25db.ingest.formats.mail.mbox.is_mbox", lambda _: False)
        index.sync(root)
    assert index.count("canoe") == 2
    index.sync(root)
    assert (index.count("canoe"), index.count("kayak")) == (0, 1)


@pytest.mark.parametrize("name", ["shop.example", "2024-January.txt", "2024-January.txt.gz", "all.eml", "lists.md"])
def test_a_mailbox_is_mail_under_any_name(index, root, write, name):
    write(name, gzip.compress(MBOX.encode()) if name.endswith(".gz") else MBOX)
    index.sync(root)
    assert [(document["from"], document["text"]) for document in index] == [("ann", "kayak\n")]


def test_one_message_with_an_envelope_keeps_its_id(index, root, write):
    write("a.eml", LETTER.format("Subject: a", "kayak"))
    index.sync(root, name="n")
    assert [document["id"] for document in index] == ["n/a.eml"]


@pytest.mark.parametrize(
    "name",
    ["$RECYCLE.BIN/S-1/a", "$Recycle.Bin/a", "x/#recycle/a", "@Recycle/a", ".Trash-1000/a", "Trash", "cur/1.a.b!2,ST"],
)
def test_what_was_deleted_is_left_out(index, root, write, name):
    for path in (name, "Trash.msf", "recycler/a", "x/Trash"):
        write(path)
    index.sync(root, hidden=True)
    assert paths(index) == ["recycler/a", "x/Trash"]


@pytest.mark.parametrize("more", [{"st_file_attributes": 2}, {"st_flags": 0x8000}], ids=["windows", "macos"])
def test_what_the_system_hides_is_left_out(index, root, write, flag, more):
    write("a.txt")
    flag(write("desktop.ini"), **more)
    flag(write("AppData/b.txt").parent, **more)
    index.sync(root)
    assert paths(index) == ["a.txt"]
    assert index.sync(root, hidden=True).added == 2


def test_a_junction_is_a_link(index, root, write, monkeypatch):
    class Junction:
        def __init__(self, entry):
            self.name, self.path, self.is_dir, self.is_symlink = entry.name, entry.path, entry.is_dir, entry.is_symlink

        def stat(self, follow_symlinks):
            return SimpleNamespace(st_reparse_tag=0 if follow_symlinks else 0xA0000003)

    @contextmanager
    def scandir(path, real=os.scandir):
        with real(path) as entries:
            yield (Junction(entry) if entry.name == "far" else entry for entry in entries)

    write("near/a.txt")
    write("far/b.txt")
    monkeypatch.setattr(os, "scandir", scandir)
    index.sync(root)
    assert paths(index) == ["near/a.txt"]
    assert index.sync(root, follow_links=True).added == 1


@pytest.mark.parametrize(("on_disk", "typed"), [("NFD", "NFC"), ("NFC", "NFD")])
def test_patterns_match_in_any_case_and_composition(index, root, write, on_disk, typed):
    for name in ("Gehälter/a.txt", "SCAN.TXT", "OLD.BAK.txt", "été.md", "b.md"):
        write(unicodedata.normalize(on_disk, name))
    include, exclude = (unicodedata.normalize(typed, text).split() for text in ("*.txt ét?.md", "gehälter/ *.bak.*"))
    index.sync(root, include=include, exclude=exclude)
    assert paths(index) == ["SCAN.TXT", unicodedata.normalize(on_disk, "été.md")]


@pytest.mark.parametrize("more", [{"st_file_attributes": 0x400000}, {"st_flags": 0x40000000}, None], ids=str)
def test_an_online_only_file_is_not_downloaded(index, root, write, flag, monkeypatch, more):
    written = [write("old.txt", "canoe"), write("Inbox", MBOX)]
    index.sync(root)
    for path in (*written, write("lease.txt", "raft")):
        if more:
            flag(path, **more)
        else:
            path.unlink()
            write(f".{path.name}.icloud", "bplist")
    with monkeypatch.context() as offline:
        offline.setattr(files, "reading", lambda path: pytest.fail(f"downloaded {path}"))
        for options in {}, {"max_size": 1000}, {"passages": 50}:
            assert not index.sync(root, **options).failed
    assert [index.count(word) for word in ("canoe", "kayak", "lease", "raft")] == [1, 1, 1, 0]
    flag(write("lease.txt", "raft"))
    index.sync(root)
    assert index.count("raft") == 1


def test_a_change_to_an_online_only_file_is_reported_once(index, root, write, flag):
    write("a.txt", "canoe")
    index.sync(root)
    flag(write("a.txt", "a kayak"), st_flags=0x40000000)
    assert "online-only; its earlier text stays" in index.sync(root).failures[0].message
    assert (index.sync(root).failed, index.count("canoe"), index.count("kayak")) == (0, 1, 0)


@pytest.mark.parametrize("cipher", [b"Salted__" + NOISE, NOISE, b"-----BEGIN PGP MESSAGE-----\n\nhQ"], ids=len)
@pytest.mark.parametrize(
    "name", ["diary.txt", "diary", "settings.yaml", "letter.rtf", "a.txt.gz", "Inbox", "a.mbox", "a.eml"]
)
def test_an_encrypted_file_loses_its_text(index, root, write, name, cipher):
    write("other.txt")
    text = MBOX if "box" in name else "Subject: a\n\nkayak"
    write(name, gzip.compress(text.encode()) if name.endswith(".gz") else text)
    index.sync(root)
    assert index.count("kayak") == 1
    write(name, cipher)
    index.sync(root)
    assert index.count("kayak") == 0


def test_a_password_drops_the_text_and_damage_does_not(index, root, write):
    pytest.importorskip("anydoc")
    pytest.importorskip("pypdfium2")
    samples = Path(__file__).parents[2] / "samples"
    letter, pdf = (samples / "office/letter.odt").read_bytes(), (samples / "files/pdf-junk-title.pdf").read_bytes()
    for name, data in ("locked.odt", letter), ("password cut.odt", letter), ("locked.pdf", pdf):
        write(name, data)
    index.sync(root)
    write("password cut.odt", letter[:900])
    with zipfile.ZipFile(root / "locked.odt", "w") as archive:
        archive.writestr("META-INF/manifest.xml", "<encryption-data/>")
    hashed = hashlib.sha256().hexdigest()
    lock = f"/Encrypt<</Filter/Standard/V 1/R 2/P -4/O<{hashed}>/U<{hashed}>>>/Root"
    write("locked.pdf", pdf.replace(b"/Root", lock.encode()))
    index.sync(root)
    assert [document["path"] for document in index if document["text"]] == ["password cut.odt"]


def test_the_last_message_of_a_gzipped_mbox_can_be_deleted(index, root, write):
    write("other.txt")
    for header in "Subject: a", "X-Status: D":
        write("a.mbox.gz", gzip.compress(LETTER.format(header, "kayak").encode()))
        index.sync(root)
    assert paths(index) == ["other.txt"]


def test_a_file_that_an_own_reader_now_skips_loses_its_text(index, root, write):
    write("other.txt")
    for text in "kayak", "":
        write("a.own", text)
        index.sync(root, readers={".own": lambda data: {"text": data.decode()} if data else None})
    assert paths(index) == ["other.txt"]
