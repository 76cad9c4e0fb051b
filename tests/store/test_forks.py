import multiprocessing
import os
import signal
import socket
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection

import pytest
import sqlalchemy

from bm25db import BusyError, Index, StorageError
from tests.helpers import found, open_transaction, sql

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely by default"),
    pytest.mark.filterwarnings("ignore:.*fork"),
]
INHERITED = {}
# More than SQLite's cache holds, so that the transaction has reached the write-ahead log.
LARGE = "index.add({'id': 'large', 'blob': os.urandom(9_000_000).hex()}); index.search('kayak')"


@contextmanager
def forked(work):
    """Run `work` in a child, beside the block."""
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    try:
        yield
        child.join(60)
        assert child.exitcode == 0
    finally:
        child.kill()


def add_some(index, name):
    for number in range(5):
        index.add({"id": f"{name}-{number}", "text": "canoe"})
        assert f"{name}-{number}" in index.ids("canoe", limit=None)


def add_in_worker(number):
    if number % 2:
        add_some(INHERITED["index"], number)
    else:
        with Index(INHERITED["target"]) as index:
            add_some(index, number)


@pytest.fixture(params=["wal", "delete", "engine"])
def target(request, path):
    if request.param != "engine":
        Index(path, journal=request.param).close()
        yield path
    else:
        sql(path, "PRAGMA journal_mode=WAL")
        yield (engine := sqlalchemy.create_engine(f"sqlite:///{path}"))
        engine.dispose()


def test_a_pool_and_its_parent_write_to_one_file(target, monkeypatch):
    with Index(target) as index:
        add_some(index, "before")
        monkeypatch.setitem(INHERITED, "index", index)
        monkeypatch.setitem(INHERITED, "target", target)
        with multiprocessing.get_context("fork").Pool(3) as pool:
            working = pool.map_async(add_in_worker, range(6))
            add_some(index, "beside")
            working.get(60)
        assert index.count("canoe") == 40 and index.check() == []


def test_a_child_keeps_its_commits_when_the_parent_and_others_close(texts, path):
    index, step = texts(a="kayak"), multiprocessing.get_context("fork").Barrier(2, timeout=30)

    def work():
        add_some(index, "first")
        step.wait()
        step.wait()
        add_some(index, "second")

    with forked(work):
        step.wait()
        index.close()  # It would remove the write-ahead log, if the child held no lock.
        step.wait()
    with Index(path) as again:
        assert again.count("canoe") == 10 and again.check() == []


@pytest.mark.parametrize("target", ["wal", "engine"], indirect=True)
def test_forks_beside_busy_threads(target):
    stop = threading.Event()

    def write():
        commits = 0
        while not stop.wait(0.005):
            index.add({"id": f"thread-{commits}", "text": "kayak"})
            commits += 1
        return commits

    def search():
        while not stop.is_set():
            index.search("kayak canoe", snippets=True)

    with Index(target) as index, ThreadPoolExecutor() as threads:
        writing, searching = threads.submit(write), threads.submit(search)
        try:
            for number in range(8):
                with forked(lambda name=number: add_some(index, name)):
                    pass
        finally:
            stop.set()
        searching.result()
        assert (writing.result(), 40) == (index.count("kayak"), index.count("canoe")) and index.check() == []


def test_a_child_waits_for_the_transaction_of_another_thread(texts):
    index = texts(old="kayak")

    def work():
        assert found(index, "kayak") == {"old", "new"}
        add_some(index, "child")

    with open_transaction(index):
        child = forked(work)
        child.__enter__()
    child.__exit__(None, None, None)
    assert len(index) == 7 and index.check() == []


def test_a_generator_for_add_many_may_use_a_pool(target):
    def documents():
        yield {"id": "first", "text": "kayak"}
        with multiprocessing.get_context("fork").Pool(2, maxtasksperchild=1) as pool:
            yield from ({"id": id, "text": "kayak"} for id in pool.imap(str, range(2)))

    with Index(target) as index:
        index.add_many(documents())
        assert found(index, "kayak") == {"first", "0", "1"} and index.check() == []


@pytest.mark.parametrize(
    ("opening", "afterwards"),
    [
        ("path", "index.add({'id': 'child'})"),
        ("path, journal='delete'", "pass"),
        ("sqlalchemy.create_engine(f'sqlite:///{path}')", "pass"),
    ],
)
def test_children_of_a_large_transaction_neither_end_nor_undo_it(path, opening, afterwards):
    program = f"""
import os, sys, sqlalchemy
from bm25db import Index, StorageError
path = sys.argv[1]
with Index({opening}, fields=['text']) as index:
    with index.transaction():
        {LARGE}
        if not os.fork():
            sys.exit()
        assert os.wait()[1] == 0
        ended, end = os.pipe()
        if not os.fork():
            os.read(ended, 1)
            {afterwards}
            os._exit(0)
        index.add({{'id': 'last'}})
    index.add({{'id': 'later'}})
    os.write(end, b'.')
    assert os.wait()[1] == 0
    assert len(index.get('large')['blob']) == 18_000_000
"""
    subprocess.run([sys.executable, "-c", program, path], check=True, timeout=60)
    with Index(path) as index:
        assert len(index) == 3 + (afterwards != "pass") and index.check() == []


@pytest.mark.parametrize(
    ("journal", "error", "cause"), [("wal", BusyError, "writer"), ("delete", StorageError, "forked")]
)
def test_a_child_cannot_join_the_transaction_that_forked_it(path, journal, error, cause):
    def work():
        with pytest.raises(error, match=cause):
            index.add({"id": "child"})

    with Index(path, journal=journal, timeout=0.05) as index:
        with index.transaction(), forked(work):
            index.add({"id": "parent"})
        assert "parent" in index and len(index) == 1 and index.check() == []


def test_a_fork_inside_a_search(texts):
    index = texts(a="kayak")

    def rerank(query, texts):
        with forked(lambda: add_some(index, "child")):
            return [1.0] * len(texts)

    assert found(index, "kayak", rerank=rerank) == {"a"}
    assert len(index) == 6 and index.check() == []


def test_a_child_does_not_keep_the_lock_of_a_killed_parent(path):
    program = """
import os, sys
from bm25db import Index
index = Index(sys.argv[1])
with index.transaction():
    if os.fork():
        os._exit(0)
    sys.stdin.read()
    os._exit(0)
"""
    with subprocess.Popen([sys.executable, "-c", program, path], stdin=subprocess.PIPE) as parent:
        assert parent.wait(60) == 0
        with Index(path, timeout=5) as index:
            add_some(index, "other")


def test_only_the_parent_logs_its_waiting_searches(texts):
    index = texts(a="kayak")
    index.log.enable()
    with open_transaction(index):
        index.search("waiting")

    def work():
        assert "waiting" not in [request["query"] for request in index.log]

    with forked(work):
        pass
    assert [request["query"] for request in index.log].count("waiting") == 1


def test_a_child_has_its_own_copy_of_the_last_commit_in_memory():
    def work():
        add_some(index, "child")
        assert found(index, "kayak") == {"old"}

    with Index(":memory:") as index:
        index.add({"id": "old", "text": "kayak"})
        with open_transaction(index), forked(work):
            pass
        assert found(index, "kayak") == {"old", "new"} and len(index) == 2


def test_a_connection_that_the_application_carried_across_is_refused(path):
    def work():
        with pytest.raises(StorageError, match="fork"):
            index.add({"id": "child"})

    engine = sqlalchemy.create_engine(f"sqlite:///{path}")
    with Index(engine) as index, engine.connect(), forked(work):
        pass
    engine.dispose()
    with closing(sqlite3.connect(path)) as connection, Index(connection) as index, forked(work):
        pass


def test_gunicorn_with_preload(path, tmp_path):
    pytest.importorskip("gunicorn")
    (tmp_path / "site_with_search.py").write_text(f"""
import os
from bm25db import Index
index = Index({str(path)!r})
index.add({{"id": "master", "text": "kayak"}})
index.search("kayak")

def application(request, respond):
    index.add({{"id": request["PATH_INFO"], "text": "kayak"}})
    respond("200 OK", [])
    return [f"{{os.getpid()}} {{index.count('kayak')}}".encode()]
""")

    def ask(number):
        with closing(HTTPConnection(*listener.getsockname(), timeout=60)) as client:
            client.request("GET", f"/{number}")
            return tuple(map(int, client.getresponse().read().split()))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        options = f"--preload --workers 2 --max-requests 8 --bind fd://{listener.fileno()} --pythonpath".split()
        command = [sys.executable, "-m", "gunicorn", *options, tmp_path, "site_with_search"]
        environment = os.environ | {"HOME": str(tmp_path), "XDG_RUNTIME_DIR": str(tmp_path)}  # For its control socket.
        with subprocess.Popen(command, pass_fds=[listener.fileno()], env=environment) as server:
            try:
                with ThreadPoolExecutor(4) as threads:
                    workers, counts = zip(*threads.map(ask, range(24)), strict=True)
            finally:
                server.send_signal(signal.SIGTERM)
    assert server.returncode == 0 and len(set(workers)) >= 3 and max(counts) == 25
    with Index(path) as index:
        assert len(index) == 25 and index.check() == []
