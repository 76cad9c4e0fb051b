"""A sync that nobody watches: all sources, files without text, dry runs and moved folders."""

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa
from typer.testing import CliRunner

from bm25db import Index, OptionError, SourceError, SqlTable
from bm25db.cli import application
from bm25db.ingest import formats
from tests.helpers import found


@pytest.fixture
def site(tmp_path):
    with closing(sqlite3.connect(tmp_path / "site.db")) as db:
        db.executescript("CREATE TABLE posts (id, text); INSERT INTO posts VALUES ('p', 'raft')")
    return f"sqlite:///{tmp_path / 'site.db'}"


def test_every_source_is_refreshed_with_its_options(index, root, write, site):
    write("away/a.txt", "punt")
    write("here/a.txt")
    index.sync(root / "away")
    index.sync(root / "here", exclude="secret.txt", passages=2)
    index.sync(write("stock.csv", "sku,text\n7,oar\n"), id="sku")
    index.sync(SqlTable(site, "posts"))
    index.sync([{"id": "own"}], name="program")
    shutil.rmtree(root / "away")
    write("here/new.txt", "one two kayak")
    write("here/secret.txt", "salary")
    write("stock.csv", "sku,text\n7,canoe\n")
    summary = index.sync()
    assert (summary.added, summary.changed, summary.unchanged, summary.failed) == (1, 1, 2, 1)
    assert "away is missing" in summary.failures[0].message
    assert [message.split(":")[0] for message in summary.left_out] == ["program"]
    assert [index.count(word) for word in ("punt", "salary", "canoe", "raft")] == [1, 0, 1, 1]
    assert index.search("kayak")[0].id.endswith("new.txt#2")
    with pytest.raises(OptionError, match="one source"):
        index.sync(allow_empty=True)


@pytest.mark.parametrize(
    ("url", "variable", "value"),
    [
        ("postgresql://ann:p%40ss@127.0.0.1/site", "BM25DB_PASSWORD_BLOG", "p@ss"),
        ("postgresql://ann@127.0.0.1/site?sslmode=require", "BM25DB_URL_BLOG", None),
    ],
)
def test_a_secret_comes_from_the_environment(index, site, monkeypatch, url, variable, value):
    asked, create_engine = [], sa.create_engine

    def stand_in(url, **options):
        if str(url).startswith("postgresql"):
            asked.append(url)
            return create_engine(site)
        return create_engine(url, **options)

    monkeypatch.setattr(sa, "create_engine", stand_in)
    monkeypatch.delenv("PGPASSWORD", raising=False)
    index.sync(SqlTable(url, "posts", name="blog"))
    assert f"blog was left out: set {variable}" in index.sync().failures[0].message
    monkeypatch.setenv(variable, value or url)
    assert index.sync().unchanged == 1
    assert asked == [sa.make_url(url)] * 2


def test_files_without_text_are_named_once_and_found_by_name(index, root, write):
    write("lease.pdf", b"%PDF-1.7 broken")
    write("poster.pub", b"\xd0\xcf\0\0\0\1\2")
    write("blank.txt", " \n")
    write("photo.jpg", b"\xff\xd8\0")
    first = index.sync(root, name="n")
    assert [failure.key for failure in first.failures] == ["lease.pdf"]
    assert {note.key for note in first.notes if note.is_new} == {"poster.pub", "blank.txt"}
    assert found(index, "lease poster blank photo") == {"n/lease.pdf", "n/poster.pub", "n/blank.txt", "n/photo.jpg"}
    assert index.count(where={"not_read": {"exists": True}}) == 3
    again = index.sync()
    assert (again.failed, [note.is_new for note in again.notes]) == (0, [False] * 3)
    root = root.rename(root.with_name("moved"))
    old = [note.message for note in index.sync(root).notes if not note.is_new]
    assert len(old) == 3 and all(message.startswith(str(root)) for message in old)
    (root / "lease.pdf").unlink()
    assert (index.sync().removed, found(index, "lease")) == (1, set())


def test_a_file_is_read_again_when_that_may_help(index, root, write, monkeypatch):
    write("long.txt", "kayak " * 50)
    assert index.sync(root, max_size=100).failed == 1
    write("long.txt", "kayak " * 60)
    assert (index.sync(root).failed, index.count("kayak"), index.count("long")) == (0, 0, 1)
    assert (index.sync(root, max_size=1000).changed, index.count("kayak")) == (1, 1)
    monkeypatch.setattr("bm25db.ingest.formats.plain.underlined", lambda *_: {"text": "canoe"})
    monkeypatch.setitem(formats.READERS, ".txt", formats.READERS[".txt"]._replace(version=99))
    assert (index.sync(root).changed, index.count("canoe")) == (1, 1)


def test_a_fault_of_the_drive_is_not_remembered(index, root, write, monkeypatch):
    def fail(path):
        raise OSError(5, "Input/output error")

    write("a.txt", "kayak")
    with monkeypatch.context() as patch:
        patch.setattr("bm25db.ingest.files.reading", fail)
        assert [index.sync(root).failed for _ in range(2)] == [1, 1]
    assert (index.sync(root).added, index.count("kayak")) == (1, 1)


def test_the_command_names_changes_and_then_stays_quiet(root, write, tmp_path):
    def sync(*flags):
        return CliRunner().invoke(application(), ["sync", str(tmp_path / "i.db"), *flags])

    for name in ("edited.txt", "gone.txt", "photo.jpg"):
        write(name)
    write("blank.txt", "")
    notes = sync(str(root), "--name", "n").stdout
    assert "blank.txt" in notes and "photo.jpg" not in notes
    write("edited.txt", "other words")
    (root / "gone.txt").rename(root / "new.txt")
    assert sync("--dry-run").stdout.splitlines()[:3] == [
        "would change: edited.txt in n",
        "would add: new.txt in n",
        "would remove: gone.txt in n",
    ]
    result = sync()
    assert (result.exit_code, result.stdout, result.stderr) == (0, "1 added, 1 changed, 1 removed, 2 unchanged\n", "")
    assert "blank.txt" in sync("--verbose").stdout
    assert sync("--exclude", "a").exit_code


@pytest.fixture
def synced(index, root, write):
    for name in ("a.txt", "b.txt", "c.txt", "secret.txt"):
        write(name, "kayak")
    index.sync(root, exclude="secret.txt")
    return index.ids("kayak")


def test_a_moved_folder_keeps_its_ids_and_options(index, root, write, synced):
    moved = root.rename(root.with_name("moved"))
    summary = index.sync(moved)
    assert (summary.unchanged, "has moved" in summary.notes[0].message) == (3, True)
    assert {Path(hit.location.path).parent for hit in index.search("kayak", snippets=True)} == {moved}
    write("a.txt", "canoe")  # Another folder, where the first was.
    with pytest.raises(SourceError, match="another --name"):
        index.sync(root)
    assert (index.sync(moved).unchanged, found(index, "kayak")) == (3, set(synced))


@pytest.mark.skipif(os.name != "posix", reason="needs symbolic links")
@pytest.mark.parametrize("left", ["mount point", "link"])
def test_a_move_may_leave_something_behind(index, root, synced, left):
    moved = root.rename(root.with_name("moved"))
    root.symlink_to(moved) if left == "link" else root.mkdir()
    assert (index.sync(moved).unchanged, len(index)) == (3, 3)


def test_a_renamed_and_tidied_folder_is_asked_about(index, root, synced):
    moved = root.rename(root.with_name("moved"))
    for name in "abc":
        os.renames(moved / f"{name}.txt", moved / f"old/{name}.md")
    with pytest.raises(SourceError, match=r"may be the missing folder.*--name"):
        index.sync(moved)
    assert found(index, "kayak") == set(synced)
    summary = index.sync(moved, name=root.as_posix())
    assert (summary.added, summary.removed, index.count("secret")) == (3, 3, 0)


@pytest.mark.skipif(os.name != "posix", reason="a copy made at once may have the same creation time")
def test_a_backup_is_not_taken_for_an_unplugged_drive(index, root, synced):
    backup = shutil.copytree(root, root.with_name("backup"))
    shutil.rmtree(root)
    with pytest.raises(SourceError, match="may be the missing folder"):
        index.sync(backup)
    assert found(index, "kayak") == set(synced)
    assert index.sync(backup, name="backup").added == 4


def test_a_folder_is_known_by_its_path_without_its_name(index, root, write):
    write("a.txt")
    index.sync(root, name="n")
    assert (index.sync(root).unchanged, len(index)) == (1, 1)


def test_any_iterable_is_a_source(index):
    def interrupted():
        yield {"id": 1, "text": "kayak"}
        raise ConnectionError

    index.sync(({"id": id, "text": "kayak"} for id in range(3)), name="boats")
    with pytest.raises(ConnectionError):
        index.sync(interrupted(), name="boats")
    assert (index.sync([{"id": 1, "text": "kayak"}, {"text": "no id"}], name="boats").failed, len(index)) == (1, 3)
    summary = index.sync([{"id": 1, "text": "kayak"}, {"id": 2, "text": "canoe"}], name="boats")
    assert (summary.unchanged, summary.changed, summary.removed) == (1, 1, 1)
    with pytest.raises(OptionError, match="give them a name"):
        index.sync([{"id": 1}])
    with pytest.raises(OptionError, match="name is a text without lone surrogates"):
        index.sync([{"id": 1}], name="\ud800")


def test_a_sync_without_the_reader_loses_nothing(index, root, write):
    readers = {".REV": lambda data: {"text": data[::-1].decode(), "id": 5}}
    write("a.rev", "kayak raft"[::-1])
    write("b.rev", "canoe"[::-1])
    index.sync(root, name="n", readers=readers, workers=2)
    write("b.rev", "punt"[::-1])
    write("c.rev", "oar"[::-1])
    assert [failure.key for failure in index.sync().failures] == ["b.rev", "c.rev"]
    assert not index.sync(root, name="n", readers={".other": bytes}).failed
    assert (found(index, "raft canoe"), found(index, "tnup rao")) == ({"n/a.rev", "n/b.rev"}, set())
    summary = index.sync(root, name="n", readers=readers)
    assert (summary.unchanged, found(index, "punt oar")) == (1, {"n/b.rev", "n/c.rev"})
    index.sync(root, name="n", reset="readers")
    assert found(index, "tnup") == {"n/b.rev"}


def test_a_reader_may_give_several_documents(index, root, write):
    readers = {".list": lambda data: [{"id": word, "text": word} for word in data.decode().split()]}
    for words in ("kayak canoe", "canoe raft oar"):
        write("a.list", words)
        index.sync(root, name="n", readers=readers)
        assert {document["id"] for document in index} == {f"n/a.list/{word}" for word in words.split()}
    assert "a reader returns a dict" in index.sync(root, name="n", readers={".list": bytes}).failures[0].message


def test_folder_names_count_less_than_text(index, root, write):
    write("boats/a.txt", "some words")
    write("other/b.txt", "some boats")
    index.sync(root, name="n")
    assert index.ids("boats") == ["n/other/b.txt", "n/boats/a.txt"]
    with Index(":memory:", fields=["text"]) as narrow:
        narrow.sync(root, name="n")
        assert narrow.ids("boats") == ["n/other/b.txt"]
