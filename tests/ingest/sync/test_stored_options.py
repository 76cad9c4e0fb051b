import shutil
import sqlite3
from contextlib import closing

import pytest

from bm25db import Folder, OptionError, Passages, RecordFile, SourceError, SqlTable, TableOptions


def ids(index):
    return [document["id"] for document in index]


@pytest.mark.parametrize("as_object", [False, True])
def test_a_folders_options_change_only_when_given(index, root, write, as_object):
    def sync(**options):
        index.sync(Folder(root, name="n", **options)) if as_object else index.sync(root, name="n", **options)
        return [id.removeprefix("n/") for id in ids(index)]

    for name in (".hidden", "a.txt", "salary.txt"):
        write(name, b"caf\xe9")
    assert sync(exclude="salary.txt", hidden=True, encoding="cp1252") == sync() == [".hidden", "a.txt"]
    assert sync(hidden=False) == sync() == ["a.txt"]
    assert sync(exclude=[]) == sync() == ["a.txt", "salary.txt"]


def test_options_are_forgotten_on_request_and_with_their_source(index, root, write):
    write("a.txt", "a b c d")
    write("b.txt")
    index.sync(root, name="n", exclude="b.txt", passages=Passages(3, 2))
    index.sync(root, name="n", reset=["exclude", "passages"], dry_run=True)
    assert index.sync(root, name="n").unchanged == 1
    index.sync(root, name="n", passages=3)
    assert index.get("n/a.txt#2")["text"] == "b c d"
    index.sync(root, name="n", reset="passages")
    assert ids(index) == ["n/a.txt"]
    with pytest.raises(OptionError, match="'exlude'"):
        index.sync(root, name="n", reset="exlude")
    index.remove_source("n")
    assert index.sync(root, name="n").added == 2
    assert index.check() == []


def test_a_record_files_options_are_kept_one_by_one(index, write):
    file = write("a.csv", "sku,zip,on\na,12,01/02/2024\n")
    index.sync(file, id="sku", table=TableOptions(dates="dmy", types={"zip": "text"}))
    with pytest.raises(SourceError):
        index.sync(file, id="typo")
    assert index.sync(RecordFile(file)).unchanged == 1
    index.sync(RecordFile(file, table=TableOptions(dates="mdy")))
    assert (index.get("a")["zip"], index.get("a")["on"].month) == ("12", 1)


def test_a_tables_options_are_kept_but_no_password(index, tmp_path):
    with closing(sqlite3.connect(tmp_path / "app.db")) as connection:
        connection.executescript("CREATE TABLE t (sku); INSERT INTO t VALUES ('a')")
    url = f"sqlite:///{tmp_path / 'app.db'}"
    index.sync(SqlTable(url, "t", id="sku"))
    assert index.sync(SqlTable(url, "t")).unchanged == 1
    origin = SqlTable("postgresql+psycopg://me:hunter2@db/app?token=hunter2", "t").origin
    assert origin.location == "postgresql+psycopg://me@db/app" and "hunter2" not in repr(origin)


@pytest.mark.parametrize("kind", ["folder", "file"])
def test_a_name_in_use_is_refused_until_its_source_has_gone(index, root, write, kind):
    files = [write(f"{name}/{name}.jsonl", f'{{"id": "{name}"}}') for name in "abc"]
    first, second, third = (file.parent if kind == "folder" else file for file in files)
    index.sync(first, name="n")
    before = ids(index)
    with pytest.raises(SourceError, match="still exists"):
        index.sync(second, name="n")
    assert ids(index) == before
    shutil.rmtree(root / "a")
    assert index.sync(second, name="n").removed == 1
    assert index.sync(third, name="n", reset="location").removed == 1


def test_a_name_that_is_taken_during_the_scan_is_refused(index, root, write):
    write("a/a.txt")
    write("b/b.txt")
    with pytest.raises(SourceError, match="still exists"):
        index.sync(root / "a", name="n", progress=lambda _: index.sync(root / "b", name="n"))
    assert ids(index) == ["n/b.txt"]


def sync_as_the_first_release(index, root, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("bm25db.write.writing.WriteTarget.remember", lambda *arguments: None)
        index.sync(root, name="n", **options)


def test_passages_from_before_options_were_stored_are_asked_for(index, root, write):
    write("a.txt", "a b c d")
    sync_as_the_first_release(index, root, passages=3)
    with pytest.raises(OptionError, match="--passages"):
        index.sync(root, name="n")
    assert index.sync(root, name="n", passages=3).unchanged == index.sync(root).unchanged == 1


@pytest.mark.parametrize("given", [{"name": "n"}, {}, {"name": "n", "max_size": 999}])
@pytest.mark.parametrize("lost", [{"exclude": "b.txt"}, {"include": "a.txt"}, {"hidden": True}])
def test_options_that_were_not_stored_are_asked_for(index, root, write, lost, given):
    for name in (".hidden", "a.txt", "b.txt"):
        write(name)
    sync_as_the_first_release(index, root, **lost)
    before = ids(index)
    with pytest.raises(SourceError, match=r"Give all its options once more|--name .n."):
        index.sync(root, **given)
    assert ids(index) == before
    index.sync(root, name="n", reset="exclude", **lost)
    assert index.sync(root).unchanged == len(before)


def test_a_path_means_its_source_whatever_options_are_given(index, root, write):
    write("a.txt")
    write("salary.txt")
    index.sync(root, name="n", exclude="salary.txt")
    assert (index.sync(root, max_size=999).unchanged, ids(index)) == (1, ["n/a.txt"])
    file = write("a.csv", "sku,on\nx,01/02/2024\n")
    index.sync(file, name="stock", id="sku", table=TableOptions(dates="dmy"))
    assert index.sync(file, table=TableOptions(dates="mdy")).changed == 1


def test_a_path_with_two_sources_needs_a_name(index, root, write):
    for ending in ("md", "txt"):
        write(f"a.{ending}")
        index.sync(root, name=ending, include=f"*.{ending}")
    with pytest.raises(SourceError, match="choose one with --name"):
        index.sync(root)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda index, root: index.sync(root, exlude="a"), "'exlude' is no option for a Folder; use .*exclude"),
        (lambda index, root: index.sync(root, interval=1), "'interval' is no option"),
        (lambda index, root: index.sync(Folder(root), hidden=True), "'hidden' is no option"),
        (lambda index, root: index.sync(root, workers=True), "workers is a whole number from 1, or 'auto', not True"),
        (lambda index, root: next(index.watch(root, interval=0)), "interval is a number of seconds above 0, not 0"),
        (lambda index, root: Folder(root, max_size=0), "max_size is a whole number of bytes from 1, not 0"),
        (lambda index, root: RecordFile(root, format="xml"), "format is one of jsonl, json, csv, tsv, not 'xml'"),
        (lambda index, root: SqlTable("sqlite:///a", "t", update="at"), "'update' is no option for a SqlTable"),
        (lambda index, root: TableOptions(delimiter=";\n"), "delimiter is one character"),
        (lambda index, root: TableOptions(dates="ymd"), "dates is 'dmy' or 'mdy', not 'ymd'"),
    ],
)
def test_a_wrong_option_is_named(index, root, make, message):
    with pytest.raises(OptionError, match=message):
        make(index, root)
