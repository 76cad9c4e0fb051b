"""What happens to the file behind the index's back, and putting a backup back."""

import os
import shutil
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from io import StringIO
from itertools import count
from pathlib import Path

import pytest
import sqlalchemy

from bm25db import BusyError, Index, StorageError, cli
from tests.helpers import sql
from tests.store.test_storage import everything_in

posix = pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot replace or delete an open file")


def ids(path):
    with Index(path) as index:
        assert index.check() == []
        return {document["id"] for document in index}


def run(program, *arguments):
    command = [sys.executable, "-c", f"import os, sys, bm25db\n{program}", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True)


def add_and_die(path):
    run("index = bm25db.Index(sys.argv[1]); index.add({'id': 'b'}); index.add({'id': 'c'}); os._exit(0)", path)


def command(*arguments):
    with pytest.raises(SystemExit) as end:
        cli.main(list(map(str, arguments)))
    return end.value.code


@pytest.fixture
def copy(request, path):
    """Holds "a", while the index also holds "later"."""
    copy = path.with_name("copy.db")
    with Index(path) as index:
        index.add({"id": "a", "text": "kayak"})
        index.backup(copy)
    if getattr(request, "param", None) == "plain copy":
        shutil.copy(path, copy)
    with Index(path) as index:
        index.add({"id": "later", "text": "kayak"})
    return copy


@pytest.mark.parametrize("copy", ["backup", "plain copy"], indirect=True)
def test_another_files_log_is_refused_with_the_way_out(path, copy):
    add_and_die(path)
    shutil.copyfile(copy, path)
    with pytest.raises(StorageError, match="bm25db restore"):
        Index(path)
    assert path.read_bytes() == copy.read_bytes()
    assert (command("restore", path, copy), ids(path)) == (0, {"a"})


def test_a_log_is_not_replayed_onto_a_fresh_copy_of_the_backup_that_it_began_from(path, copy):
    shutil.copyfile(copy, path)
    add_and_die(path)
    shutil.copyfile(copy, path)
    with pytest.raises(StorageError, match="bm25db restore"):
        Index(path)


def test_another_files_rollback_journal_is_refused(path, copy):
    Index(path, journal="delete").close()
    documents = "({'id': n, 'data': [{'x': os.urandom(1 << 19).hex()}]} for n in range(24))"
    run(f"i = bm25db.Index(sys.argv[1])\nwith i.transaction(): i.add_many({documents}); len(i); os._exit(0)", path)
    for end in "", "-journal":
        shutil.copy(f"{path}{end}", path.with_name(f"moved{end}"))
    assert ids(path.with_name("moved")) == {"a", "later"}
    shutil.copyfile(copy, path)
    with pytest.raises(StorageError, match="bm25db restore"):
        Index(path)


def test_a_file_copied_with_its_own_log_keeps_every_commit(path, copy):
    add_and_die(path)
    for end in "", "-wal":
        shutil.copy(f"{path}{end}", path.with_name(f"moved{end}"))
    assert ids(path) == ids(path.with_name("moved")) == {"a", "later", "b", "c"}


def overwrite(copy, path):
    run("import shutil; shutil.copyfile(*sys.argv[1:])", copy, path)


@posix
@pytest.mark.parametrize("replace", [os.replace, overwrite])
@pytest.mark.parametrize("use", [len, lambda index: index.add({"id": "b"}), Index.optimize])
@pytest.mark.parametrize("notice", [None, len, lambda index: index.add({"id": "lost"})])
def test_a_file_that_replaces_an_open_one_stays_sound(path, copy, replace, use, notice):
    before = copy.read_bytes()
    with Index(path) as index:
        use(index)
        replace(copy, path)
        if notice is len:
            with suppress(StorageError):  # A connection with nothing cached reads the new file.
                assert index.get("later") is None
        elif notice:
            with pytest.raises(StorageError, match="replaced"):
                notice(index)
    assert (path.read_bytes() == before, ids(path)) == (True, {"a"})


@posix
def test_a_commit_to_a_deleted_file_raises(index, path):
    with pytest.raises(StorageError, match="deleted"), index.transaction():
        index.add({"id": "lost"})
        path.unlink()
    with Index(path) as new:
        new.add({"id": "new"})
        index.close()
        assert ids(path) == {"new"}


def test_an_interrupt_of_a_restore_stays_an_interrupt(path, copy, monkeypatch):
    def close_then_interrupt(descriptor, close=os.close):
        close(descriptor)
        if next(remaining) == 0:
            raise KeyboardInterrupt

    with Index(path) as index:
        for calls in count():
            remaining = count(calls, -1)
            with suppress(KeyboardInterrupt), monkeypatch.context() as patch:
                patch.setattr(os, "close", close_then_interrupt)
                index.restore(copy)
                break
            assert index.check() == []
    assert ids(path) == ids(copy)


@pytest.mark.parametrize("journal", ["wal", "delete"])
def test_restore_is_a_commit_that_others_see(path, copy, journal):
    before = copy.read_bytes()
    with Index(path, journal=journal) as index, Index(path) as other:
        assert other.count("kayak") == 2
        index.restore(copy)
        assert other.count("kayak") == 1
        other.add({"id": "b"})
        assert ids(path) == {"a", "b"}
    assert (copy.read_bytes(), sql(path, "PRAGMA journal_mode")) == (before, [(journal,)])


@pytest.mark.parametrize(
    "damage",
    [
        Path.unlink,
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(path.read_bytes()[:9000]),
        lambda path: path.write_bytes(path.read_bytes()[:8192].ljust(path.stat().st_size, b"\xa5")),
        lambda path: sql(path, "DELETE FROM bm25db_blocks"),
    ],
)
def test_the_command_restores_what_does_not_open(path, copy, damage):
    damage(path)
    assert (command("restore", path, copy), ids(path)) == (0, {"a"})


def test_restore_keeps_a_file_that_is_no_database(path, copy):
    path.write_text("Dear diary")
    assert (command("restore", path, copy), ids(path)) == (0, {"a"})
    assert [file.read_text() for file in path.parent.glob("*.damaged")] == ["Dear diary"]


def test_restore_reads_the_first_format(index, tmp_path):
    old = shutil.copy(Path(__file__).parents[1] / "fixtures/format-1.db", tmp_path)
    index.restore(old)
    assert {document["id"] for document in index} == ids(old) != set()


def test_a_refused_restore_changes_nothing(path, copy, tmp_path):
    sql(copy, "DELETE FROM bm25db_recent")
    engine = sqlalchemy.create_engine(f"sqlite:///{tmp_path / 'app.db'}", poolclass=sqlalchemy.NullPool)
    with Index(engine) as guest, pytest.raises(StorageError, match="application's database"):
        guest.restore(path)
    causes = {copy: "damaged", path: "itself", tmp_path / "absent": "no such", tmp_path / "app.db": "application's"}
    with Index(path) as index:
        for source, cause in causes.items():
            with pytest.raises(StorageError, match=cause):
                index.restore(source)
    assert (command("restore", tmp_path / "app.db", path), ids(path)) == (1, {"a", "later"})


def test_a_reader_without_locks_notices_a_commit(path, copy, monkeypatch):
    class Disturbed(StringIO):
        def write(self, text):
            with Index(path) as owner:
                owner.add({"id": "b", "text": "kayak " * 9000})

    with monkeypatch.context() as patch:
        patch.setattr(os, "access", lambda *_: False)
        reader = Index(path)
    with reader:
        with pytest.raises(BusyError, match="changed while"):
            reader.export(Disturbed())
        assert len(reader) == 3


def test_the_log_stays_bounded_under_overlapping_searches(index, path):
    done, sizes = threading.Event(), []

    class Slow(StringIO):
        def writelines(self, lines):
            done.wait(0.02)

    def read():
        while not done.is_set():
            index.export(Slow())

    with ThreadPoolExecutor() as pool:
        readers = [pool.submit(read) for _ in range(3)]
        try:
            for _ in range(100):
                index.add({"id": 1, "data": {"noise": os.urandom(200_000).hex()}})
                sizes.append(Path(f"{path}-wal").stat().st_size)
        finally:
            done.set()
    assert [reader.result() for reader in readers] and max(sizes) < 20 << 20


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no limit on a process's file size")
def test_a_size_limit_is_reported_as_a_full_disk(path, copy):
    program = """
import resource
index = bm25db.Index(sys.argv[1])
resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))
try:
    index.add({'id': 'big', 'text': os.urandom(400_000).hex()})
except bm25db.StorageError as error:
    print(error)
"""
    assert "disk is full" in run(program, path).stdout
    assert ids(path) == {"a", "later"}


@pytest.mark.parametrize("end", ["", "del index; os._exit(0)"])
def test_an_index_that_is_never_closed_is_wiped(path, end):
    with Index(path) as index:
        index.add_many([*({"id": at, "title": "note"} for at in range(50)), {"id": "x", "title": "quokka"}])
    ran = run(f"scratch = bm25db.Index(':memory:'); index = bm25db.Index(sys.argv[1]); index.delete('x')\n{end}", path)
    assert (ran.stderr, b"quokka" in b"".join(everything_in(path.parent))) == ("", False)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows ends a process without a signal")
def test_sigterm_closes_the_index(path, tmp_path):
    (folder := tmp_path / "notes").mkdir()
    (folder / "a.txt").write_text("kayak")
    watch = [sys.executable, "-u", "-m", "bm25db", "sync", path, folder, "--watch"]
    with subprocess.Popen(watch, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.terminate()
    assert (process.returncode, Path(f"{path}-wal").exists(), len(ids(path))) == (130, False, 1)


def test_only_the_path_is_passed_to_the_driver_by_position(path, monkeypatch):
    """As Python 3.15 demands."""
    monkeypatch.setattr(sqlite3, "connect", lambda name, real=sqlite3.connect, /, **options: real(name, **options))
    assert ids(path) == set()


@pytest.mark.skipif(sys.platform != "win32", reason="a Windows form of path")
def test_an_extended_windows_path_opens(path, copy):
    assert ids(f"\\\\?\\{path}") == {"a", "later"}


def test_an_engine_with_a_uri_is_backed_up(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Index(sqlalchemy.create_engine("sqlite:///file:x.db?uri=true", poolclass=sqlalchemy.NullPool)) as index:
        index.add({"id": "a"})
        index.backup("copy.db")
    assert ids("copy.db") == {"a"}
