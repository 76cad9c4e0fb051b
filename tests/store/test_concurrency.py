import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from pathlib import Path

import pytest

from bm25db import BusyError, Index, StorageError
from tests.helpers import found, open_transaction


def test_a_search_neither_waits_for_a_writer_nor_sees_its_work(texts, path):
    index = texts(old="kayak")
    with open_transaction(index), Index(path, timeout=0) as other:
        assert found(index, "kayak") == found(other, "kayak") == {"old"}
    assert found(index, "kayak") == {"old", "new"}


def test_a_writer_that_waits_too_long_gets_a_typed_error(index, path):
    with Index(path, timeout=0.05) as other:
        with open_transaction(index), pytest.raises(BusyError, match="timeout"):
            other.add({"id": "late"})
        other.add({"id": "later"})
    assert [document["id"] for document in index] == ["later", "new"]


def test_writers_take_turns_in_order_of_arrival(index, path):
    queue = path.with_name(path.name + "-queue")
    with ThreadPoolExecutor() as pool, open_transaction(index):
        for at in range(4):
            pool.submit(index.add, {"id": at, "text": "queued"})
            while not queue.exists() or len(list(queue.iterdir())) <= at:
                time.sleep(0.01)
    assert [hit.id for hit in index.search("queued")] == list("0123")


def test_threads_share_an_index(index, tiny):
    def work(name):
        for number in range(15):
            index.add_many({"id": f"{name}{at}", "text": name, "number": number} for at in range(3))
            assert [hit.document["number"] for hit in index.search(name)] == [number] * 3

    with ThreadPoolExecutor() as pool:
        list(pool.map(work, ["ann", "bob", "cyd", "dee"]))
    assert (len(index), index.check()) == (12, [])


def test_many_files_can_be_created_at_once(tmp_path):
    def create(number):
        with Index(tmp_path / f"{number % 4}.db") as index:
            index.add({"id": number})

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(create, range(16)))
    for number in range(4):
        with Index(tmp_path / f"{number}.db") as index:
            assert len(index) == 4


def test_a_full_disk_leaves_the_last_commit(path, monkeypatch):
    connections, connect = [], sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda *a, **k: connections.append(connect(*a, **k)) or connections[-1])
    with Index(path) as index:
        index.add({"id": "kept", "text": "kayak"})
        connections[0].execute("PRAGMA max_page_count = 60")
        with pytest.raises(StorageError, match="cannot go on"), index.transaction():
            with pytest.raises(StorageError, match="disk is full"):
                index.add_many({"id": at, "text": f"kayak w{at}"} for at in range(20_000))
                index.search("kayak")
            index.add({"id": "after", "text": "kayak"})
        assert found(index, "kayak") == {"kept"}
        index.add({"id": "small", "text": "kayak"})
        assert (found(index, "kayak"), index.check()) == ({"kept", "small"}, [])


def test_an_interrupt_at_any_call_leaves_a_whole_commit(index, tiny):
    def interrupt_after(calls):
        remaining = count(calls, -1)

        def trace(frame, event, _):
            if "bm25db" in frame.f_globals.get("__name__", "") and next(remaining) == 0:
                raise KeyboardInterrupt

        return trace

    index.add_many({"id": at, "text": "kayak", "turn": -1} for at in range(3))
    for turn in count():
        with suppress(KeyboardInterrupt):
            sys.settrace(interrupt_after(turn * 3))
            try:
                index.add_many({"id": at, "text": "kayak", "turn": turn} for at in range(3))
            finally:
                sys.settrace(None)
            break
        assert len({hit.document["turn"] for hit in index.search("kayak")}) == 1
    assert turn > 50
    assert (index.get(0)["turn"], index.count("kayak"), index.check()) == (turn, 3, [])


def test_an_interrupt_that_is_kept_leaves_no_transaction_and_no_lock(path):
    """A notebook keeps the last traceback, and with it every frame."""
    modules = (
        "contextlib",
        "bm25db.index",
        "bm25db.index.documents",
        "bm25db.contexts",
        "bm25db.write.live",
        *(f"bm25db.store.{name}" for name in ["sqlite.database", "sqlite.lock", "store"]),
    )
    kept = []

    def interrupt_after(steps):
        remaining = count(steps, -1)

        def trace(frame, event, _):
            if frame.f_globals.get("__name__") not in modules:
                return None
            if event in ("call", "line") and next(remaining) == 0:
                raise KeyboardInterrupt
            return trace

        return trace

    with Index(path, timeout=0) as index, Index(path, timeout=0) as other:
        for turn in count():
            previous = sys.gettrace()
            sys.settrace(interrupt_after(turn))
            try:
                with index.transaction():
                    pass
                break
            except KeyboardInterrupt as error:
                kept.append(error)
            finally:
                sys.settrace(previous)
            other.delete("absent")
            index.add({"id": "turn", "number": turn})
            assert other.get("turn")["number"] == turn
    assert len(kept) > 100


def test_kills_and_competing_processes_lose_nothing():
    script = Path(__file__).parents[2] / "scripts/tools/stress.py"
    run = subprocess.run(
        [sys.executable, script, "--faults", "3" if sys.platform == "win32" else "15", "--seconds", "2"],
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr
