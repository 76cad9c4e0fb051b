"""Reading a source leaves this process's locks on its databases alone."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from bm25db import Index, RecordFile, SourceError

pytestmark = pytest.mark.skipif(os.name != "posix", reason="only POSIX drops a lock when another descriptor closes")

PROBE = "import fcntl, sys; fcntl.lockf(open(sys.argv[1], 'r+b'), fcntl.LOCK_EX | fcntl.LOCK_NB)"


def is_locked(path):
    return b"BlockingIOError" in subprocess.run([sys.executable, "-Sc", PROBE, path], capture_output=True).stderr


def database(path, script="PRAGMA journal_mode = WAL; CREATE TABLE t (a)"):
    connection = sqlite3.connect(path, isolation_level=None)
    connection.executescript(script)
    return closing(connection)


def descriptors():
    return len(os.listdir("/dev/fd"))  # noqa: PTH208


@pytest.mark.parametrize("name", ["library", "notes.txt", "book.pdf", "old.gz", ".gitignore"])
def test_a_database_of_any_name(index, root, name):
    with database(root / name):
        os.link(root / f"{name}-shm", root / "alias")
        index.sync(root)
        assert is_locked(root / name) and is_locked(root / "alias")


def test_another_index_and_a_database_that_is_still_empty(index, root):
    with Index(root / "library") as other, database(root / "new", "BEGIN IMMEDIATE"):
        other.add({"id": 1})
        index.sync(root)
        assert is_locked(root / "library") and is_locked(root / "new")


def test_a_database_that_is_opened_after_the_walk(index, root, write):
    write("a.txt")
    with database(root / "library"):
        pass
    with closing(sqlite3.connect(":memory:")) as late:

        def attach(step):
            if step.key == "a.txt":
                late.execute("ATTACH ? AS library", [str(root / "library")])

        index.sync(root, progress=attach)
        assert is_locked(root / "library")


def test_a_database_given_as_a_record_file_costs_one_descriptor(root):
    with database(root / "library"):
        before = descriptors()
        for _ in range(5):
            with pytest.raises(SourceError, match="database"):
                list(RecordFile(root / "library"))
        assert is_locked(root / "library")
        assert descriptors() <= before + 1


def test_idle_databases_do_not_use_up_descriptors(index, root, write):
    index.sync(root)
    before = descriptors()
    for number in range(100):
        write(f"database{number}", b"SQLite format 3\0")
        write(f"program{number}", b"\x7fELF\0")
    assert index.sync(root).added == 200
    assert descriptors() <= before + 32
