import gzip
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from bm25db.errors import SourceError
from bm25db.ingest.folder.crawl import Folder

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX links, pipes and file times")


def paths(index):
    return sorted(document["path"] for document in index)


def test_edits_moves_and_deletions_are_followed(index, root, write):
    for name in ("same.txt", "edited.txt", "moved.txt", "deleted.txt"):
        write(name)
    assert index.sync(Folder(root)).added == 4
    write("edited.txt", "other words")
    (root / "moved.txt").rename(root / "here.txt")
    (root / "deleted.txt").unlink()
    summary = index.sync(Folder(root))
    assert (summary.added, summary.changed, summary.removed, summary.unchanged) == (1, 1, 2, 1)
    assert paths(index) == ["edited.txt", "here.txt", "same.txt"]


def test_a_files_document(index, root, write):
    os.utime(write("sea/tides.md", "# Spring tides\r\nmoon"), (0, 86400))
    index.sync(Folder(root, name="notes"))
    document = index.get("notes/sea/tides.md")
    assert document.pop("modified").isoformat() == "1970-01-02T00:00:00+00:00"
    assert document.pop("size") == (root / "sea/tides.md").stat().st_size
    assert document.pop("text_digest")
    assert document == {
        "id": "notes/sea/tides.md",
        "path": "sea/tides.md",
        "folder": "sea",
        "folder_names": ["sea"],
        "name": "tides.md",
        "extension": "md",
        "title": "Spring tides",
        "text": "Spring tides\nmoon",
        "outline": {"line": 1, "headings": [[0, "Spring tides"]]},
    }


def test_an_edit_that_keeps_size_and_time_is_seen(index, root, write):
    before = write("a.txt", "cat").stat()
    index.sync(Folder(root))
    os.utime(write("a.txt", "dog"), ns=(before.st_atime_ns, before.st_mtime_ns))
    assert index.sync(Folder(root)).changed == 1


def test_a_second_sync_opens_nothing(index, root, write, monkeypatch):
    write("a.txt")
    write("program", b"\x7fELF\0\0")
    index.sync(Folder(root))
    monkeypatch.setattr("bm25db.ingest.folder.crawl.read_file", lambda *_, **__: pytest.fail("opened a file"))
    summary = index.sync(Folder(root))
    assert (summary.unchanged, summary.skipped, len(index)) == (2, 0, 2)


def test_folders_of_one_name_share_an_index(index, root, write):
    write("a/docs/README.md")
    write("b/docs/README.md")
    for folder in "aba":
        index.sync(Folder(root / folder / "docs"))
    assert paths(index) == ["README.md"] * 2


def test_a_named_folder_moves_without_reindexing(index, root, write):
    write("a.txt")
    index.sync(Folder(root, name="notes"))
    assert index.sync(Folder(root.rename(root.with_name("moved")), name="notes")).unchanged == 1


def test_gitignore_and_hidden_files(index, root, write):
    write(".gitignore", "*.log\nbuild/\n/top.txt\n!\n\\#x\ndeep/**\n")
    write("sub/.gitignore", "!keep.log\nlocal.txt \n")
    kept = ["local.txt", "sub/build", "sub/keep.log", "sub/top.txt"]
    for name in [*kept, "a.log", "build/a", "top.txt", "#x", "deep/a/b", "sub/b.log", "sub/local.txt", ".env", ".a/b"]:
        write(name)
    index.sync(Folder(root))
    assert paths(index) == kept


def test_taking_back_a_folder_does_not_take_back_its_files(index, root, write):
    write(".gitignore", "*.log\n")
    write("a/.gitignore", "!b\n!*/\n")
    write("a/b/secret.log")
    write("a/b/kept.txt")
    index.sync(Folder(root))
    assert paths(index) == ["a/b/kept.txt"]


def test_include_and_exclude(index, root, write):
    for name in ("a.md", "a.txt", "sub/b.md", "drafts/c.md", "src/d.py"):
        write(name)
    index.sync(Folder(root, include=["*.md", "src/"], exclude="drafts"))
    assert paths(index) == ["a.md", "src/d.py", "sub/b.md"]


@posix
def test_a_name_that_is_not_utf8_names_a_folder_and_opens_from_a_hit(index, root, write):
    write(os.fsdecode(b"caf\xe9.txt"), "kayak")
    write("tea\\xe9.txt", "canoe")
    index.sync(root, name=os.fsdecode(b"d\xe9"))
    assert list(index.stats()["sources"]) == ["d\\xe9"]
    for word in "kayak", "canoe":
        assert Path(index.search(word, snippets=True)[0].location.path).read_text() == word


@posix
def test_links_pipes_and_odd_names(index, root, write, tmp_path):
    write("sub/a.txt")
    write(os.fsdecode(b"caf\xe9.txt"))
    (tmp_path / "outside.txt").write_text("private")
    (root / "out.txt").symlink_to(tmp_path / "outside.txt")
    (root / "sub/loop").symlink_to(root)
    (root / "z").symlink_to(root / "sub")
    os.mkfifo(root / "pipe")
    assert not index.sync(Folder(root)).failed
    assert paths(index) == ["caf\\xe9.txt", "sub/a.txt"]
    index.sync(Folder(root, follow_links=True))
    (tmp_path / "outside.txt").unlink()
    assert index.sync(Folder(root, follow_links=True)).failed == 1
    assert paths(index) == ["caf\\xe9.txt", "out.txt", "sub/a.txt"]


def test_the_index_inside_its_folder_is_left_alone(index, write, tmp_path):
    write("a.txt")
    summary = index.sync(Folder(tmp_path))
    assert (summary.added, summary.skipped, summary.failed) == (1, 0, 0)


def test_files_to_avoid_are_known_by_identity(root, write):
    own = write("own")
    os.link(own, root / "alias")
    write("a.txt")
    assert [item.key for item in Folder(root).scan({}, [own])] == ["a.txt"]


def test_a_missing_or_empty_folder_deletes_nothing(index, root, write):
    write("a.txt")
    index.sync(Folder(root))
    shutil.rmtree(root)
    with pytest.raises(SourceError, match="notes cannot be read"):
        index.sync(Folder(root))
    write("Thumbs", b"\0")
    with pytest.raises(SourceError, match="allow_empty"):
        index.sync(Folder(root))
    assert paths(index) == ["Thumbs", "a.txt"]
    assert index.sync(Folder(root), allow_empty=True).removed == 1


def test_an_unreadable_subfolder_keeps_its_documents(index, root, write, monkeypatch):
    for name in ("a.txt", "sub/deep/b.txt", "subway.txt"):
        write(name)
    index.sync(Folder(root))
    (root / "subway.txt").unlink()

    def scandir(path, real=os.scandir):
        if Path(path).name == "sub":
            raise PermissionError(13, "Permission denied", path)
        return real(path)

    monkeypatch.setattr(os, "scandir", scandir)
    assert "sub cannot be read: Permission denied" in index.sync(Folder(root)).failures[0].message
    assert paths(index) == ["a.txt", "sub/deep/b.txt"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", b"\0\0\0", "its earlier text stays"),
        ("a.txt", b"x" * 101, "limit of 100 bytes"),
        ("a.gz", gzip.compress(b"x" * 9000), "limit of 100 bytes when unpacked"),
        ("a.gz", gzip.compress(b"words")[:-9], "a.gz cannot be read"),
    ],
    ids=["zeroed", "large", "unpacked", "truncated"],
)
def test_a_broken_file_keeps_its_document(index, root, write, name, content, message):
    write(name, gzip.compress(b"words") if name.endswith(".gz") else "words")
    index.sync(Folder(root, name="n"))
    write(name, content)
    write("b.txt")
    summary = index.sync(Folder(root, name="n", max_size=100))
    assert message in summary.failures[0].message
    assert summary.added == 1
    assert index.get(f"n/{name}")["text"] == "words"


@posix
def test_an_unmounted_subfolder_keeps_its_documents(index, root, write):
    if not (drive := Path("/dev/shm")).is_dir() or drive.stat().st_dev == root.stat().st_dev:
        pytest.skip("there is no second file system to stand in for a drive")
    write("local.txt")
    with tempfile.TemporaryDirectory(dir=drive) as folder:
        Path(folder, "far.txt").write_text("words")
        (root / "usb").symlink_to(folder)
        assert index.sync(root, follow_links=True).added == 2
    (root / "usb").unlink()
    (root / "usb").mkdir()
    summary = index.sync(root, follow_links=True)
    assert (summary.removed, len(index)) == (0, 2)
    assert "mount it again" in summary.failures[0].message
    (root / "usb").rmdir()
    assert index.sync(root, follow_links=True).removed == 1


@pytest.mark.parametrize(
    "git",
    [
        {"repo/.git/info/exclude": "private.txt\nkept.txt"},
        {"repo/.git": "gitdir: ../modules/m\n", "modules/m/info/exclude": "private.txt"},
        {
            "repo/.git": "gitdir: ../main/trees/w",
            "main/trees/w/commondir": "../..\n",
            "main/info/exclude": "private.txt",
        },
    ],
    ids=["repository", "submodule", "worktree"],
)
def test_a_subfolder_honours_what_its_repository_ignores(index, root, write, git):
    for name, content in git.items():
        write(name, content)
    write(".gitignore", "*.txt")
    write("repo/.gitignore", "*.env\n/a/docs/built/\n/top.txt\n!kept.txt")
    write("repo/a/.gitignore", "!public.env\ndocs/draft.txt")
    kept = ["kept.txt", "public.env", "top.txt"]
    for name in (*kept, "secret.env", "sub/secret.env", "built/x.txt", "draft.txt", "private.txt"):
        write(f"repo/a/docs/{name}")
    index.sync(root / "repo/a/docs")
    assert paths(index) == kept
    assert sorted(item.key for item in Folder(root / "repo").scan({}, [])) == [f"a/docs/{name}" for name in kept]
    assert index.sync(root / "repo/a/docs", gitignore=False).added == 5


def test_an_ignored_folder_can_be_asked_for(index, root, write):
    write(".git/HEAD")
    write(".gitignore", "*\n*.env")
    write("docs/a.txt")
    write("docs/secret.env")
    index.sync(root / "docs")
    assert paths(index) == ["a.txt"]


def test_a_file_with_too_many_keys_fails_alone(index, root, write):
    write("a.txt")
    write("keys.md", "---\n" + "".join(f"key{number}: word\n" for number in range(4200)) + "---\ntext")
    write("z.txt")
    (failure,) = index.sync(root).failures
    assert "keys.md" in failure.message and "limit" in failure.message
    assert paths(index) == ["a.txt", "z.txt"]
