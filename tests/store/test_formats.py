"""A file of each released format must go on opening. Never write these fixtures again."""

import json
import shutil
import subprocess
import sys
import tempfile
from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest
import sqlalchemy

from bm25db import DamagedError, Index, ModelError, StorageError
from bm25db.cli import main
from tests.helpers import found, ids, scores, sql

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def old(path):
    """A copy of the file of format 1. Its followed table has one row that waits to be indexed."""
    return shutil.copyfile(FIXTURES / "format-1.db", path)


@pytest.fixture
def settled(old):
    """Without that row, since a read-only index cannot catch up."""
    sql(old, "DELETE FROM todo")
    sql(old, "DELETE FROM bm25db_queue")
    return old


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    folder = tmp_path / "temporary"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.fixture
def engine(old):
    engine = sqlalchemy.create_engine(sqlalchemy.URL.create("sqlite", database=str(old)))
    yield engine
    engine.dispose()


@pytest.fixture
def command(capsys):
    def command(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, arguments)))
        assert not stop.value.code
        return capsys.readouterr()

    return command


def store_default(path, option, value):
    """Commit a default option as release 0.1 does."""
    change = f"data = json_set(data, '$.defaults.{option}', json(?)), token = token - 1"
    sql(path, f"UPDATE bm25db_state SET {change}", json.dumps(value))


def stored_format(path):
    return int(sql(path, "SELECT * FROM bm25db_version")[0][0])


def test_format_1(old, path):
    tables = [
        name for (name,) in sql(path, "SELECT name FROM sqlite_master WHERE type = 'table' AND name LIKE 'bm25db%'")
    ]
    assert len(tables) == 17 and all(sql(path, f"SELECT 1 FROM {name}") for name in tables)
    with Index(path) as index, Index(":memory:") as fresh:
        assert (len(index), index.check(), "0/0" in index) == (76, [], False)
        assert index.get("kayak")["day"] == date(2024, 5, 1)
        fresh.add_many(index)
        assert scores(index.search("paddle x", limit=99)) == scores(fresh.search("paddle x", limit=99, k1=1.5))
        assert found(index, '"the cafe"') == found(index, "canoe") == found(index, "boat") == {"kayak"}
        assert found(index, "spr*", where={"tags": "sea"}) == {"notes/tides.md"}
        assert found(index, "hull") == {"todo 1"}
        assert scores(index.search(mode="semantic", vector=[1, 0])) == pytest.approx(
            {"kayak": 1, "notes/tides.md": 0.6}
        )
        assert "number:stars" in index.stats()["ranker"]["features"]
        assert [(entry["query"], entry["hits"][0]["clicked"]) for entry in index.log] == [("paddle", True)]
        assert index.stats()["sources"] == {"notes": 1, "table todo": 1}
        assert index.delete("long") and not found(index, "rain sun")


def test_format_2(path):
    """An application's database. One of its followed rows waits to be indexed."""
    shutil.copyfile(FIXTURES / "format-2.db", path)
    tables = [name for (name,) in sql(path, "SELECT name FROM sqlite_master WHERE type = 'table'")]
    assert len(tables) == 22 and all(sql(path, f"SELECT 1 FROM {name}") for name in tables)
    engine = sqlalchemy.create_engine(sqlalchemy.URL.create("sqlite", database=str(path)))
    with Index(engine) as index, Index(":memory:") as fresh:
        assert (len(index), index.check(), "gone" in index) == (78, [], False)
        kayak = index.get("kayak")
        assert (kayak["day"], kayak["price"], kayak["maker"]) == (date(2024, 5, 1), Decimal("9.90"), {"town": "Brest"})
        fresh.add_many(index)
        assert scores(index.search("topic3 x", limit=99)) == scores(fresh.search("topic3 x", limit=99, k1=1.5))
        for query in '"the cafe"', "canoe", "ferry", "wifi", "brest":
            assert found(index, query) == {"kayak"}, query
        assert found(index, "is:sea") == found(index, "mo", prefix=True) == {"tides"}
        assert "<mark>rainbow</mark>" in index.search("rainbow", snippets=True)[0].snippet.html
        assert found(index, "sails") == {"book#2"} and index.get("book")["text"].endswith("strong arms.")
        assert scores(index.search(mode="semantic", vector=[1, 0], min_similarity=0)) == pytest.approx(
            {"kayak": 1, "tides": 0.6}
        )
        assert (entry := next(iter(index.log)))["query"] == "paddle" and entry["hits"][0]["clicked"]
        sql(path, "UPDATE people SET name = 'bosun'")
        assert (found(index, "hull"), found(index, "bosun")) == ({"todo 2"}, {"todo 1", "todo 2"})
        assert index.sync([{"id": "waves", "text": "Swell"}], name="notes").removed == 1
    engine.dispose()


def test_format_3(path):
    """An application's database that was copied while it was open, so that every table has a row."""
    shutil.copyfile(FIXTURES / "format-3.db", path)
    tables = [name for (name,) in sql(path, "SELECT name FROM sqlite_master WHERE type = 'table'")]
    assert len(tables) == 26 and all(sql(path, f"SELECT 1 FROM {name}") for name in tables)
    with Index(path) as index:
        assert (len(index), index.check(), "gone" in index) == (149, [], False)
        assert (index.get("kayak")["day"], index.get("kayak")["price"]) == (date(2024, 5, 1), Decimal("9.90"))
        for query in '"the cafe"', "canoe", "wifi", "iphone", "note:returned":
            assert found(index, query) == {"kayak"}, query
        assert found(index, "phone") == found(index, "returned") == found(index, "amp") == set()
        assert (found(index, "harb", prefix=True), found(index, where={"stars": 9})) == ({"late"}, {"3"})
        assert "<mark>rainbow</mark>" in index.search("rainbow", snippets=True)[0].snippet.html
        assert found(index, "sails") == {"book#2"} and index.get("book")["text"].endswith("strong arms.")
        assert "definition bonus" in str(index.explain("launch", "code"))
        assert scores(index.search(mode="semantic", vector=[1, 0], min_similarity=0)) == pytest.approx(
            {"kayak": 1, "tides": 0.6}
        )
        assert (entry := next(iter(index.log)))["query"] == "paddle" and entry["hits"][0]["clicked"]
        sql(path, "UPDATE people SET name = 'bosun'")
        assert (found(index, "hull"), found(index, "bosun")) == ({"todo 2"}, {"todo 1", "todo 2"})
        assert index.sync([{"id": "waves", "text": "Swell"}], name="notes").removed == 1


def test_the_ranker_of_format_2_is_kept_and_asks_for_training_under_the_new_analysis(path):
    pytest.importorskip("lightgbm")
    with Index(shutil.copyfile(FIXTURES / "format-2.db", path)) as index:
        assert index.stats()["ranker"]["features"] and index.search("topic3")
        with pytest.raises(ModelError, match=r"analyzer .* `train` again"):
            index.search("topic3", rerank="learned")


def test_settings_vectors_and_the_log_go_on_working(old):
    with Index(old) as index:
        stats = index.stats()
        assert (stats["language"], stats["defaults"]) == ("english", {"k1": 1.5})
        assert index.synonyms() == {"kayak": ["canoe"], "canoe": ["kayak"]}
        index.add_vectors({"0/1": [-1, 0]})
        assert ids(index.search(mode="semantic", vector=[1, 0]))[:2] == ["kayak", "notes/tides.md"]
        assert index.stats()["vectors"] == {"model": "example", "dimension": 2, "documents": 3}
        [entry] = index.log
        assert ids(index.search(entry["query"], **entry["options"])) == ["kayak"]
        index.log.enable(days=36_500)
        index.search("moon")
        assert [entry["query"] for entry in index.log] == ["paddle", "moon"]


def test_passages_stay_with_their_parent(old):
    with Index(old) as index:
        assert found(index, "sun") == {"long#1", "long#2"}
        whole = index.get("long")["text"]
        assert all(whole[one["start"] : one["end"]] == one["text"] for one in map(index.get, ["long#1", "long#2"]))
        assert len(index.search("sun", diversify="parent")) == 1 and not found(index, "sun", hide=["long"])
        index.add_many([{"id": "long", "text": "rain"}], passages=20)
        assert (found(index, "rain sun"), index.check()) == ({"long"}, [])


def test_a_source_is_read_again_by_todays_readers(old, tmp_path):
    (tmp_path / "notes").mkdir()
    note = tmp_path / "notes/tides.md"
    note.write_text("Not what was indexed, so reading it would show.")
    status = note.stat()  # No file can be given the change time that the fixture remembers.
    sql(old, "UPDATE bm25db_marks SET mark = ?", f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}")
    with Index(old) as index:
        assert index.sync(note.parent, name="notes").changed == 1
        assert (found(index, "reading"), found(index, "moon")) == ({"notes/tides.md"}, set())
        note.rename(note.with_name("moved.md"))
        summary = index.sync(note.parent, name="notes")
        assert (summary.added, summary.removed, found(index, "reading")) == (1, 1, {"notes/moved.md"})


def test_a_table_is_still_followed_through_an_engine(old, engine):
    sql(old, "PRAGMA application_id = 0")
    sql(old, "PRAGMA user_version = 7")
    with Index(engine) as index:
        assert found(index, "hull") == {"todo 1"}
        with engine.begin() as connection:
            connection.exec_driver_sql("INSERT INTO todo VALUES (2, 'Oil the hull'), (3, 'Coil the rope')")
            connection.exec_driver_sql("UPDATE todo SET text = 'Patch the mast' WHERE id = 1")
            assert found(index.using(connection), "hull") == {"todo 2"}
        sql(old, "DELETE FROM todo WHERE id = 3")
        assert (found(index, "mast rope"), index.check()) == ({"todo 1"}, [])
    assert sql(old, "SELECT * FROM pragma_application_id, pragma_user_version") == [(0, 7)]


def test_a_stored_ranker_is_skipped_until_it_is_trained_again(old, command):
    store_default(old, "rerank", "learned")
    with Index(old) as index:
        assert ids(index.search("paddle")) == ["kayak"] and index.stats()["ranker"]["needs_training"]
        with pytest.raises(ModelError, match="train"):
            index.search("paddle", rerank="learned")
    [row] = [row for row in command("stats", old).out.splitlines() if row.startswith("ranker")]
    assert "needs training" in row and "{" not in row


@pytest.mark.parametrize("through_engine", [False, True])
def test_reading_only_leaves_the_file_as_it_is(settled, engine, temporary, tmp_path, through_engine):
    before = settled.read_bytes()
    with Index(engine if through_engine else settled, readonly=True) as index:
        assert found(index, '"the cafe"') == found(index, "canoe") == {"kayak"}
        assert (index.check(), index.stats()["documents"]) == ([], 75)
        index.backup(tmp_path / "copy.db")
        with pytest.raises(StorageError, match="read-only"):
            index.delete("kayak")
        documents = list(index)
        assert len(list(temporary.iterdir())) == 1
    assert settled.read_bytes() == before and not any(temporary.iterdir())
    with Index(tmp_path / "copy.db") as copy:
        assert (list(copy), copy.check()) == (documents, [])


@pytest.mark.filterwarnings("error")
def test_a_reader_sees_the_original_change_and_be_upgraded(settled, temporary):
    with Index(settled, readonly=True) as reader:
        store_default(settled, "k1", 0.5)
        assert reader.stats()["defaults"] == {"k1": 0.5}
        [folder] = temporary.iterdir()
        shutil.rmtree(folder)
        assert found(reader, "paddle") == {"kayak"}
        sql(settled, "INSERT INTO todo VALUES (2, 'Oil the paddle')")
        with pytest.raises(StorageError, match="open it writable"):
            reader.search("paddle")
        with Index(settled) as writer:
            assert found(writer, "paddle") == found(reader, "paddle") == {"kayak", "todo 2"}
        assert not any(temporary.iterdir())


def test_a_reader_without_a_temporary_folder_is_told_what_to_do(settled, temporary):
    temporary.rmdir()
    with pytest.raises(StorageError, match=r"temporary folder.*bm25db migrate"):
        Index(settled, readonly=True)


@pytest.mark.parametrize("readonly", [False, True])
def test_a_damaged_file_stays_for_the_release_that_can_salvage_it(settled, temporary, readonly):
    sql(settled, "UPDATE bm25db_blocks SET records = x'00' WHERE rowid = 1")
    with pytest.raises(DamagedError, match="not upgraded") as _kept_with_its_frames:
        Index(settled, readonly=readonly)
    assert stored_format(settled) == 1 and not any(temporary.iterdir())


def test_the_command_line_reports_progress_once(old, command):
    first, second = command("search", old, "paddle", "--json"), command("migrate", old)
    assert [hit["id"] for hit in json.loads(first.out)] == ["kayak"]
    assert first.err.splitlines() == [f"Upgrading the index: {done} of 75 documents" for done in (0, 75)]
    assert not second.err


def test_a_backup_of_format_1_is_restored(old, tmp_path, command):
    before = old.read_bytes()
    with Index(tmp_path / "open.db") as index:
        index.add({"id": "later", "text": "paddle"})
        index.restore(old)
        assert (found(index, "paddle hull"), index.check()) == ({"kayak", "todo 1"}, [])
    command("restore", tmp_path / "missing.db", old)
    with Index(tmp_path / "missing.db") as index:
        assert (len(index), index.check()) == (76, [])
    assert old.read_bytes() == before


@pytest.mark.parametrize("moment", ["done == 0", "done == total"])
def test_a_kill_during_the_upgrade_leaves_format_1(old, moment):
    rows = sql(old, "SELECT * FROM sqlite_master"), sql(old, "SELECT * FROM bm25db_postings")
    code = f"import bm25db, os, sys; bm25db.Index(sys.argv[1], progress=lambda done, total: {moment} and os._exit(9))"
    assert subprocess.run([sys.executable, "-c", code, old], cwd=FIXTURES.parents[1]).returncode == 9
    assert (sql(old, "SELECT * FROM sqlite_master"), sql(old, "SELECT * FROM bm25db_postings")) == rows
    with Index(old) as index:
        assert (len(index), index.check(), found(index, "paddle")) == (76, [], {"kayak"})


def test_what_format_2_reads_differently(path):
    """Release 0.1 wrote this file. One document has 5,000 keys of nested text, and two rules differ only in kana."""
    with Index(shutil.copyfile(FIXTURES / "format-1-edges.db", path)) as index:
        assert (list(index.stats()["fields"]), found(index, "paddle"), index.check()) == (["text"], {"wide"}, [])
        assert set(ids(index.search("カヤック"))) == set(ids(index.search("かやっく"))) == {"a", "b"}
        assert ids(index.search("مدرسة")) == ["a"]


def test_a_document_that_only_looked_like_a_passage_is_none(path):
    """Release 0.1 wrote this file. It split "log", and was given "bug#1" whole, with a `parent` and a vector."""
    with Index(shutil.copyfile(FIXTURES / "format-1-parents.db", path)) as index:
        assert "bug" not in index
        index.add_many([{"id": "bug", "text": "Crash"}, {"id": "log", "text": "Dry"}])
        assert [document["id"] for document in index] == ["bug", "bug#1", "log"]
        assert index.get("bug#1") == {
            "id": "bug#1",
            "parent": "bug",
            "text": "Me too. " * 2000,
            "day": date(2024, 5, 1),
        }
        assert (ids(index.search(vector=[1, 0])), index.check()) == (["bug#1"], [])
