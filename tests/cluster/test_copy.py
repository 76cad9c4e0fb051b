"""Moving an index, and the command line on a URL."""

import shutil
from datetime import date
from pathlib import Path

import pytest

from bm25db import Cluster, Index, OptionError, StorageError, copy
from bm25db.write.file_target import FileTarget


@pytest.fixture
def filled(tmp_path):
    with Index(tmp_path / "source.db") as index:
        index.add_many({"id": f"{n:04}", "text": f"note number{n}", "day": date(2024, 1, 1)} for n in range(2500))
        yield index


def cut_short(done, total):
    raise KeyboardInterrupt


def test_there_and_back(run, url, tmp_path):
    (folder := tmp_path / "docs").mkdir()
    (folder / "haus.md").write_text("# Häuser\n\n" + "Die Häuser stehen am Meer. " * 30, "utf-8")
    with Index("a.db", {"title": 3, "text": 1}, "german") as index:
        index.sync(folder, name="docs", passages=40)
        index.add({"id": 7, "text": "Der Ozean", "day": date(2024, 1, 2)})
        index.set_synonyms([["meer", "ozean"]])
        index.set_rule("haus", pin=[7])
        index.configure(match="all", functions=[{"field": "votes"}])
        count = len(index)
    there = run("copy", "a.db", url, "--shards", 2)
    assert (there.out, there.err) == (
        f"{count} copied, 0 there already, 0 deleted\n",
        "note: not copied: the default option 'functions'\n",
    )
    assert "keeps shards=2; 3 applies only to a new index" in run("copy", "a.db", url, "--shards", 3).err
    assert run("copy", url, "b.db").code == 0
    assert run("copy", url, "b.db").out == f"0 copied, {count} there already, 0 deleted\n"
    for db in url, "b.db":
        assert sorted(run("export", db).out.split("\n")) == sorted(run("export", "a.db").out.split("\n"))
        assert run("count", db, "ozean").out == f"{count}\n"
        assert run("ids", db, "haus").out.startswith("7\n")
        assert run("sync", db).out == "0 added, 1 unchanged\n"
        assert run("stats", db, "--json").json["defaults"] == {"match": "all"}
    assert run("check", "b.db").code == 0


def test_commands_take_a_url(run, url):
    Path("a.txt").write_text("x", "utf-8")
    assert run("sync", url, ".", "--dry-run").out.endswith("1 added\n")
    assert "there is no index" in run("search", url, "x").err
    assert run("add", url, "--fields", "text", stdin=b'{"id": 1, "text": "Spring tides"}').out == "1 added\n"
    assert run("update", url, 1, "year=2024").code == 0
    assert "Spring tides" in run("search", url, "tide", "--where", "year>2020").out
    assert run("get", url, 1).json == {"id": 1, "text": "Spring tides", "year": 2024}
    assert "documents" in run("stats", url).out
    assert run("delete", url, 1).out == "1 deleted\n"


def test_a_file_of_format_1_whose_followed_table_has_changed(run, url):
    shutil.copy(Path(__file__).parents[1] / "fixtures/format-1.db", "old.db")
    assert "following tables" in run("copy", "old.db", url).err
    assert sorted(run("export", url).out.split("\n")) == sorted(run("export", "old.db").out.split("\n"))


URL = "http://ann:s3cret@127.0.0.1:1/notes"


@pytest.mark.parametrize(
    "command",
    [
        *([verb, "a.db", URL] for verb in ("stats", "backup", "restore", "add", "synonyms", "get")),
        *(["copy", "a.db", one] for one in (URL.replace("http", "htp"), " " + URL, URL.removeprefix("http://"))),
        [URL, "search"],
        ["search", "a.db", "--limit", URL],
    ],
)
def test_a_url_in_the_wrong_place_keeps_its_password(run, command):
    Index("a.db").close()
    code, out, err = run(*command)
    assert code
    assert "s3cret" not in out + err


def test_a_copy_goes_on_where_it_stopped(filled, cluster):
    with pytest.raises(KeyboardInterrupt):
        copy(filled, cluster, progress=cut_short)
    filled.update("0001", {"text": "changed"})
    filled.delete("0002")
    assert copy(filled, cluster) == (453, 2046, 1, ())
    assert list(cluster) == list(filled)


def test_an_unfinished_copy_is_neither_read_nor_written(filled, opening, tmp_path):
    target, other = opening(), opening()
    with pytest.raises(KeyboardInterrupt):
        copy(filled, target, progress=cut_short)
    with Index(tmp_path / "third.db") as third:
        reads = [lambda: other.count("note"), lambda: other.get("2499"), lambda: list(other), lambda: "2499" in other]
        writes = [lambda: target.add({"id": "mine"}), lambda: other.delete("0001"), lambda: other.configure(k1=1)]
        for call in *reads, *writes, lambda: other.sync([{"id": "mine"}], name="feed"), lambda: copy(other, third):
            with pytest.raises(StorageError, match="is an unfinished copy"):
                call()
    copy(filled, target)
    assert list(other) == list(filled)


def test_an_unfinished_copy_that_was_salvaged_keeps_later_writes(filled, opening):
    with pytest.raises(KeyboardInterrupt):
        copy(filled, target := opening(), progress=cut_short)
    if isinstance(target, Index):
        assert ["unfinished copy" in problem for problem in target.check()] == [True]
    target.rebuild(salvage=True)
    target.add({"id": "mine"})
    with pytest.raises(OptionError, match="its own document 'mine'"):
        copy(filled, target)
    assert "mine" in target


@pytest.mark.parametrize("on_cluster", [False, True])
def test_the_commands_finish_or_salvage_a_copy(filled, run, request, on_cluster):
    db = request.getfixturevalue("url") if on_cluster else "target.db"
    for command in ["rebuild", db, "--salvage"], ["copy", "source.db", db]:
        with pytest.raises(KeyboardInterrupt), (Cluster if on_cluster else Index)(db) as target:
            copy(filled, target, progress=cut_short)
        assert "is an unfinished copy" in run("count", db).err
        assert run(*command).code == run("count", db).code == 0
    assert run("count", db).out == "2500\n"


def test_a_write_just_before_a_copy_starts_is_kept(filled, opening, monkeypatch):
    target, read = opening(), FileTarget.sources
    monkeypatch.setattr(FileTarget, "sources", lambda self: target.add({"id": "mine"}) or read(self))
    with pytest.raises(OptionError, match="its own document 'mine'"):
        copy(filled, target)
    assert list(target) == [{"id": "mine"}]


def test_an_index_is_not_copied_into_itself(opening):
    with pytest.raises(OptionError, match="into itself"):
        copy(opening(), opening())


def test_a_copy_loses_nothing_unless_told_to(filled, tmp_path):
    with Index(tmp_path / "other.db") as other:
        other.add({"id": "mine", "text": "precious"})
        with pytest.raises(OptionError, match="its own document 'mine'"):
            copy(filled, other)
        assert len(other) == 1
        assert copy(filled, other, overwrite=True) == (2500, 0, 1, ())
        other.update("0007", {"text": "newer"})
        with pytest.raises(OptionError, match="another version of the document '0007'"):
            copy(filled, other)
        assert other.check() == []
