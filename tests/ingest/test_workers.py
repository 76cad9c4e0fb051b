"""Child processes. Jobs are given to `eval` and `exec`, since a child cannot import this module."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import pytest

from bm25db import SourceError
from bm25db.ingest import workers
from bm25db.ingest.workers import Crashed, isolated, spread

PID = b"__import__('os').getpid()"
HANG_WITH_THE_GIL = b"__import__('re').match('(a*)*b', 'a' * 99)"


def script(tmp_path, source, **options):
    """Start it as a file, without a main guard."""
    (tmp_path / "script.py").write_text(source)
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), str(Path(workers.__file__).parents[2])])}
    return subprocess.Popen([sys.executable, "script.py"], cwd=tmp_path, env=env, stdout=subprocess.PIPE, **options)


def output(tmp_path, source):
    with script(tmp_path, source) as process:
        words = process.communicate(timeout=120)[0].decode().split()
    assert process.returncode == 0
    return words


def test_one_child_serves_many_calls_and_outlives_their_errors():
    child = isolated(eval, PID)
    with pytest.raises(ZeroDivisionError):
        isolated(eval, b"1 / 0")
    with pytest.raises(SourceError, match="mine"):
        isolated(exec, b"import bm25db; raise bm25db.SourceError('mine')")
    with pytest.raises(RuntimeError, match="panic"):
        isolated(exec, b"raise type('PanicException', (BaseException,), {})('panic')")
    assert isolated(eval, PID) == child != os.getpid()


def test_a_job_cannot_disturb_the_pipes():
    assert isolated(eval, b"__import__('os').write(1, b'noise'), __import__('os').read(0, 9)") == (5, b"")
    data = bytes(range(256)) * 5000
    assert isolated(bytes, data) == data


def test_a_crash_is_an_error():
    with pytest.raises(Crashed, match="crashed"):
        isolated(exec, b"import os; os._exit(3)")
    assert isolated(len, b"next") == 4


def test_a_hang_is_an_error(monkeypatch):
    monkeypatch.setattr(workers, "SECONDS", 0.3)
    with pytest.raises(Crashed, match="stopped after"):
        isolated(eval, HANG_WITH_THE_GIL)


def test_a_job_is_not_blamed_for_what_an_earlier_one_broke():
    isolated(exec, b"import builtins, os; builtins.sorted = lambda _: os._exit(3)")
    assert isolated(eval, b"sorted([2, 1])") == [1, 2]


def test_threads_get_their_own_answers():
    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(lambda size: isolated(len, b"x" * size), range(60))) == list(range(60))
    assert isolated(len, b"after the threads") == 17


def test_a_program_that_is_no_interpreter_is_not_started_again(monkeypatch):
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    assert isolated(eval, PID) == os.getpid()
    assert list(spread(eval, [PID], 2)) == [(PID, os.getpid())]


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("long.html", ""),
        ("a.eml", "Subject: Hi\nContent-Type: text/html\nContent-Disposition: attachment; filename=long.html\n\n"),
    ],
)
def test_a_child_that_cannot_start_is_not_the_fault_of_the_file(index, root, write, monkeypatch, name, start):
    write(name, start + "<p>tide" * 30_000)
    with monkeypatch.context() as patch:
        patch.setattr(workers, "_readers", workers._Pool())
        patch.setattr(workers, "_BOOTSTRAP", "raise SystemExit(7)")
        assert "ended as it started, with status 7" in index.sync(root).failures[0].message
    assert (index.sync(root).failed, index.count("tide")) == (0, 1)


def test_a_page_that_is_nested_without_end_is_reported(index, root, write, monkeypatch):
    monkeypatch.setattr(workers, "SECONDS", 0.3)
    monkeypatch.setattr(workers, "SECONDS_PER_MEGABYTE", 0)
    write("deep.html", "<ul><li>" * 500_000)
    write("note.txt", "tide")
    assert "deep.html: its reader was stopped" in index.sync(root).failures[0].message
    assert index.count("tide") == 1


def test_a_crash_costs_only_the_value_that_caused_it():
    results = list(spread(eval, ["1", "__import__('os')._exit(1)", "3"], 2))
    assert [result for _, result in results] == [1, None, 3]


def test_closing_stops_the_busy_children_and_draws_no_more_values():
    numbers = count()
    results = spread(eval, (HANG_WITH_THE_GIL if number else b"0" for number in numbers), 2)
    assert next(results) == (b"0", 0)
    results.close()
    assert next(numbers) == 16


def test_what_cannot_be_sent_is_done_here():
    values = [1, threading.Lock(), 2]
    assert [pid == os.getpid() for _, pid in spread(lambda _: os.getpid(), values, 1)] == [False, True, False]


def test_a_script_needs_no_main_guard_even_for_its_own_reader(tmp_path, write):
    write("a.own")
    (tmp_path / "sitecustomize.py").write_text("print('noise', end=' ', flush=True)")
    source = """
import os, bm25db
print("once")
def read(data):
    return {"text": str(os.getpid())}
with bm25db.Index("a.db") as index:
    index.sync("notes", name="n", readers={".own": read}, workers=2)
    print(int(index.get("n/a.own")["text"]) != os.getpid())
"""
    assert output(tmp_path, source) == ["noise", "once", "True"]


def test_plain_files_start_no_child(tmp_path, write):
    write("a.txt")
    write("b.html", "<p>words")
    source = """
import sys, bm25db
with bm25db.Index("a.db") as index:
    print(index.sync("notes").added, "bm25db.ingest.workers" in sys.modules)
"""
    assert output(tmp_path, source) == ["2", "False"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_process_has_its_own_child(tmp_path):
    source = f"""
import os
from bm25db.ingest.workers import isolated
first = isolated(eval, {PID})
if os.fork():
    os.wait()
print(isolated(eval, {PID}) == first)
"""
    assert output(tmp_path, source) == ["False", "True"]


@pytest.mark.parametrize(
    "hang",
    [
        b"__import__('time').sleep(999)",
        pytest.param(HANG_WITH_THE_GIL, marks=pytest.mark.skipif(sys.platform != "linux", reason="needs prctl")),
    ],
)
def test_a_killed_parent_leaves_no_child(tmp_path, hang):
    job = b"__import__('os').write(2, b'busy'), " + hang
    source = f"from bm25db.ingest.workers import spread\nlist(spread(eval, [{job}], 2))"
    with script(tmp_path, source, stderr=subprocess.PIPE) as parent:
        assert parent.stderr.read(4) == b"busy"
        parent.kill()
        assert parent.communicate(timeout=60) == (b"", b"")  # The child shares stderr, which closes when both are gone.
