"""Large loads and rebuilds: worker processes, progress, and the memory budget."""

import os
import shutil
from pathlib import Path

import pytest

from bm25db import DocumentError, Index, OptionError, StorageError
from bm25db.ingest import workers

SMALL = 0.25  # Megabytes, in which a segment has about fifty documents.


def documents(count=230):
    for at in range(count):
        late = {"note": "Wi-Fi für alle"} if at > 120 else {}
        yield {"id": at % 200, "text": f"boats w{at % 7} boat{'s' * (at % 2)} x{at} " * (1 + at % 90), "n": at} | late


def contents(index):
    queries = "boat w3", '"boats w2"', "wifi", "note:für", "x21*"
    hits = [[(hit.id, hit.score) for hit in index.search(query, limit=300)] for query in queries]
    return hits, list(index), index.terms(limit=1000), index.stats()["fields"], index.check()


@pytest.fixture
def children(monkeypatch):
    started, start = [], workers._Child.__init__

    def spy(child, *arguments):
        start(child, *arguments)
        started.append(child.process)

    monkeypatch.setattr(workers._Child, "__init__", spy)
    return started


def test_workers_and_memory_change_no_result(tmp_path, children):
    with Index(tmp_path / "one.db") as plain, Index(tmp_path / "two.db", memory=SMALL) as helped:
        assert plain.add_many(documents()) == helped.add_many(documents(), workers=2)
        assert children
        expected = contents(plain)
        assert expected[-1] == []
        assert contents(helped) == expected
        children.clear()
        helped.rebuild(workers=2)
        assert children
        assert contents(helped) == expected
    assert all(child.poll() is not None for child in children)


def test_a_load_with_workers_can_read_and_change_what_it_gave(tmp_path):
    def given():
        yield from ({"id": at, "text": "boat"} for at in range(4200))
        assert index.count("boat") >= 4096
        index.update(4090, {"text": "raft"})

    with Index(tmp_path / "index.db", memory=4) as index:
        index.add_many(given(), workers=2)
        assert (index.count("boat"), index.ids("raft"), index.check()) == (4199, ["4090"], [])


def test_small_jobs_start_no_process(tmp_path, children, monkeypatch):
    monkeypatch.setattr(workers, "cores", lambda: 2)
    monkeypatch.setattr(workers, "SECONDS_ALONE", float("inf"))
    (folder := tmp_path / "notes").mkdir()
    for name in "abc":
        (folder / f"{name}.txt").write_text("canoe")
    with Index(tmp_path / "index.db") as index:
        index.add_many(documents(), workers="auto")
        index.rebuild(workers=2)
        assert index.sync(folder, workers="auto").added == 3
    assert not children


def test_auto_spreads_the_rest_of_a_long_job(monkeypatch):
    monkeypatch.setattr(workers, "cores", lambda: 2)
    monkeypatch.setattr(workers, "SECONDS_ALONE", 0)
    results = workers.spread(lambda _: os.getpid(), [1, 2, 3], "auto")
    assert [(value, pid == os.getpid()) for value, pid in results] == [(1, True), (2, False), (3, False)]


@pytest.mark.parametrize("kills", [1, 1000])
def test_a_killed_worker_loses_nothing(tmp_path, monkeypatch, kills):
    ask, left = workers._Child.ask, iter(range(kills))

    def killing(child, job, seconds):
        if next(left, None) is not None:
            ask(child, workers.pickle.dumps(int), seconds)
            child.process.kill()
            child.process.wait()
        return ask(child, job, seconds)

    monkeypatch.setattr(workers._Child, "ask", killing)
    with Index(tmp_path / "index.db", memory=SMALL) as index:
        index.add({"id": "old", "text": "raft"})
        if kills == 1:
            index.add_many(documents(60), workers=2)
        else:
            with pytest.raises(StorageError, match="worker process ended"):
                index.add_many(documents(60), workers=2)
        assert (len(index), index.ids("raft"), index.check()) == (61 if kills == 1 else 1, ["old"], [])


def test_a_bad_document_undoes_a_load_with_workers_inside_a_transaction(tmp_path):
    with Index(tmp_path / "index.db", memory=4) as index:
        with index.transaction():
            index.add({"id": "old", "text": "raft"})
            with pytest.raises(DocumentError):
                index.add_many([*({"id": at, "text": "boat"} for at in range(4200)), {}], workers=2)
        assert (len(index), index.check()) == (1, [])


@pytest.mark.parametrize("value", [0, -1, 1.5, "2", True])
def test_workers_is_checked(tmp_path, value):
    with Index(tmp_path / "index.db") as index:
        for call in lambda: index.add_many([], workers=value), lambda: index.rebuild(workers=value):
            with pytest.raises(OptionError, match="workers is a whole number"):
                call()


@pytest.mark.parametrize("error", [KeyboardInterrupt, RuntimeError])
def test_a_rebuild_reports_progress_and_can_be_cancelled(tmp_path, error):
    def cancel(done, _):
        if done:
            raise error

    with Index(tmp_path / "index.db", memory=SMALL) as index:
        index.add_many(documents())
        before, reports = contents(index), []
        with pytest.raises(error):
            index.rebuild(language=None, progress=cancel)
        assert contents(index) == before
        index.rebuild(progress=lambda *report: reports.append(report))
    assert len(reports) > 3
    assert reports == sorted(reports)
    assert (reports[0], reports[-1]) == ((0, 200), (200, 200))


@pytest.mark.parametrize("name", ["format-1.db", "format-2.db"])
def test_a_cancelled_migration_leaves_the_old_file(tmp_path, name):
    def cancel(*_):
        raise KeyboardInterrupt

    path = shutil.copyfile(Path(__file__).parents[1] / "fixtures" / name, tmp_path / name)
    with pytest.raises(KeyboardInterrupt):
        Index(path, progress=cancel)
    reports = []
    with Index(path, memory=SMALL, progress=lambda *report: reports.append(report)) as index:
        assert reports[-1][0] == reports[-1][1] > 0
        assert index.check() == []


def test_deletions_are_counted_when_the_vocabulary_is_full(tmp_path):
    with Index(tmp_path / "index.db", memory=SMALL) as index:
        index.add_many({"id": at, "text": " ".join(f"w{at}x{word}" for word in range(20))} for at in range(150))
        index.delete_many(range(140))
        assert index.check() == []
