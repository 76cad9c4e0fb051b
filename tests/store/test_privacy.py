"""Who can read the files that an index makes, and what stays on the disk."""

import os
import shutil
import sqlite3
import stat
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from io import StringIO
from pathlib import Path

import pytest

from bm25db import BusyError, Index, StorageError
from tests.helpers import found, ids, open_transaction, sql
from tests.store.test_storage import everything_in

posix = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such modes")


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def modes_while_a_writer_waits(index, folder):
    """Of the files and of the folders."""
    with ThreadPoolExecutor() as pool, open_transaction(index):
        pool.submit(index.add, {"id": "waiting"})
        while not list(folder.glob("*-queue/*")):
            time.sleep(0.01)
        time.sleep(0.05)  # The ticket gets its mode just after it is made.
        paths = list(folder.rglob("*"))
        assert len(paths) >= 5
        return {mode(one) for one in paths if one.is_file()}, {mode(one) for one in paths if one.is_dir()}


@posix
@pytest.mark.parametrize("journal", ["wal", "delete"])
def test_side_files_are_private_until_the_index_is_shared(path, journal):
    with Index(path, journal=journal) as index:
        assert modes_while_a_writer_waits(index, path.parent) == ({0o600}, {0o700})
    assert list(path.parent.iterdir()) == [path]
    path.chmod(0o660)
    with Index(path) as index:
        assert modes_while_a_writer_waits(index, path.parent) == ({0o660}, {0o770})
        index.optimize()
    assert mode(path) == 0o660


@posix
def test_a_new_backup_is_private_and_an_existing_file_keeps_its_mode(path, run):
    copy, restored = path.with_name("copy.db"), path.with_name("restored.db")
    path.touch(0o644)
    with Index(path) as index:
        index.backup(copy)
        assert mode(copy) == 0o600
        copy.chmod(0o640)
        index.backup(copy, overwrite=True)
        index.restore(copy)
    assert run("restore", restored, copy).code == 0
    assert (mode(path), mode(copy), mode(restored)) == (0o644, 0o640, 0o600)
    path.write_bytes(b"no database" * 100)
    assert (run("restore", path, copy).code, mode(path)) == (0, 0o644)


def test_writers_exclude_each_other_while_others_close(path):
    Index(path).close()

    def count_up(_):
        for _ in range(15):
            with Index(path) as index, index.transaction():
                index.add({"id": len(index)})
                assert path.with_name(f"{path.name}-lock").exists()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count_up, range(4)))
    with Index(path) as index:
        assert len(index) == 60


def test_a_killed_throwaway_index_leaves_no_file(tmp_path):
    program = "import bm25db, os; index = bm25db.Index(':memory:'); index.add({'id': 1}); index.optimize(); os._exit(0)"
    folders = dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(tmp_path))
    subprocess.run([sys.executable, "-c", program], env=os.environ | folders, check=True)
    assert list(tmp_path.iterdir()) == []


def test_threads_share_a_throwaway_index():
    def work(number):
        index.add_many({"id": f"{number} {half}", "text": "kayak"} for half in "ab")
        return index.count("kayak")

    with Index(":memory:") as index, ThreadPoolExecutor(4) as pool:
        assert {count % 2 for count in pool.map(work, range(40))} == {0}
        assert (len(index), index.check()) == (80, [])
    with pytest.raises(StorageError, match="closed"):
        len(index)


def test_a_throwaway_index_rolls_back_and_times_out():
    with Index(":memory:", timeout=0.05) as index:
        with pytest.raises(KeyboardInterrupt), index.transaction():
            index.add({"id": "lost", "text": "kayak"})
            raise KeyboardInterrupt
        with open_transaction(index), pytest.raises(BusyError):
            index.add({"id": "late", "text": "kayak"})
        assert found(index, "kayak") == {"new"}


def test_a_read_of_a_throwaway_index_keeps_its_commit_while_a_callback_writes():
    class Emptying(StringIO):
        def write(self, text):
            if text:
                index.delete_many(map(str, range(300)))
            return super().write(text)

    with Index(":memory:") as index:
        index.add_many({"id": at, "text": "kayak"} for at in range(300))
        index.export(file := Emptying())
        assert (file.getvalue().count("kayak"), len(index), index.check()) == (300, 0, [])


def test_a_throwaway_index_is_backed_up_and_restored_without_a_scratch_file(path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(path.parent / "missing"))
    with Index(":memory:") as index:
        index.add({"id": "a", "text": "kayak"})
        index.backup(path)
        with Index(path) as copy:
            copy.add({"id": "b", "text": "kayak"})
        index.restore(path)
        index.add({"id": "c", "text": "kayak"})
        sql(path, "DELETE FROM bm25db_blocks")
        with pytest.raises(StorageError, match="nothing was changed"):
            index.restore(path)
        assert (ids(index.search("kayak")), index.check()) == (["a", "b", "c"], [])


@pytest.mark.parametrize("value", [None, [], {}, [None], "", 5, "x" * 300])
@pytest.mark.parametrize("fields", [None, ["text"]])
def test_the_name_of_a_removed_key_leaves_the_file(path, value, fields):
    with Index(path, fields) as index:
        index.add_many([{"id": 1, "text": "kayak", "quokka": value}, {"id": 2, "text": "canoe"}])
        index.add({"id": 1, "text": "kayak"})
        assert index.check() == []
    assert b"quokka" not in b"".join(everything_in(path.parent))


def test_the_name_of_a_removed_key_leaves_an_unfinished_merge(path, tiny):
    def merged_keys():
        [(keys,)] = sql(path, "SELECT json_extract(data, '$.merge.columns') FROM bm25db_state")
        return keys or ""

    with Index(path, fields=["text"]) as index:
        index.add({"aquokka": 1, "id": "x", "text": "kayak"})
        for at in range(500):
            index.add({"id": at, "text": "kayak", "tags": [at, -at]})
            if "aquokka" in merged_keys():
                break
        assert "aquokka" in merged_keys()
        index.add({"id": "x", "text": "kayak"})
    assert b"quokka" not in b"".join(everything_in(path.parent))
    with Index(path) as index:
        index.optimize()
        assert index.check() == []


def test_no_clean_up_goes_through_rmtree(path, monkeypatch):
    """It can close a descriptor twice, and then an interrupt comes out as an OSError."""
    monkeypatch.setattr(shutil, "rmtree", lambda *_, **__: pytest.fail("rmtree"))
    monkeypatch.setattr(tempfile, "tempdir", str(path.parent))
    shutil.copyfile(Path(__file__).parents[1] / "fixtures/format-1.db", path)
    Index(":memory:").close()
    Index(path, readonly=True).close()
    assert not list(path.parent.glob("bm25db-*"))


def test_an_old_sqlite_is_refused_before_a_file_is_made(path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 36, 0))
    with pytest.raises(StorageError, match=r"needs SQLite 3\.37 .* has 3\.36\.0"):
        Index(path)
    assert not path.exists()
