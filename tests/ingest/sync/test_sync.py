import json
import os
import shutil
from threading import Event

import pytest

from bm25db.document.passages.splitting import Passages
from bm25db.errors import DocumentError, OptionError
from bm25db.ingest.folder.crawl import Folder
from bm25db.ingest.records.record_file import RecordFile


@pytest.fixture
def folder(root, write):
    for number in range(6):
        write(f"{number}.txt", "a b c d e f g")
    return Folder(root, name="n")


def test_a_dry_run_only_counts(index, folder):
    summary = json.loads(json.dumps(index.sync(folder, dry_run=True).to_dict()))
    assert (summary["added"], summary["failed"], len(index)) == (6, 0, 0)


def test_a_cancelled_sync_deletes_nothing_and_resumes(index, folder, root):
    summary = index.sync(folder, progress=lambda step: step.done < 2)
    assert (summary.added, summary.cancelled) == (2, True)
    assert index.sync(folder).added == 4
    (root / "5.txt").unlink()
    assert index.sync(folder, progress=lambda step: False).cancelled
    assert len(index) == 6


def test_an_interrupted_sync_resumes(index, folder, monkeypatch):
    def interrupt(step):
        if step.done == 5:
            raise KeyboardInterrupt

    monkeypatch.setattr("bm25db.ingest.sync.engine.BATCH_ITEMS", 2)
    with pytest.raises(KeyboardInterrupt):
        index.sync(folder, progress=interrupt)
    summary = index.sync(folder)
    assert (summary.unchanged, summary.added) == (4, 2)


def test_an_id_has_one_source(index, write):
    index.sync(RecordFile(write("a.jsonl", '{"id": 1, "text": "first"}')))
    summary = index.sync(RecordFile(write("b.jsonl", '{"id": 1, "text": "second"}')))
    assert "a.jsonl" in summary.failures[0].message
    assert index.get("1")["text"] == "first"


def test_workers(index, folder, write):
    write("bad.pdf", b"\xe9")
    summary = index.sync(folder, workers=2, passages=Passages(4, 1))
    assert (summary.added, summary.failed, len(index)) == (6, 1, 13)


def test_passages_are_replaced_and_deleted_with_their_parent(index, folder, root, write):
    index.sync(folder)
    assert index.sync(folder, passages=Passages(4, 1)).changed == 6
    assert index.sync(folder, passages=Passages(4, 1)).unchanged == 6
    passage = index.get("n/0.txt#2")
    assert [passage[key] for key in ("parent", "text", "start", "end")] == ["n/0.txt", "d e f g", 6, 13]
    write("0.txt", "short")
    (root / "1.txt").unlink()
    index.sync(folder, passages=Passages(4, 1))
    assert len(index) == 1 + 4 * 2
    assert index.sync(folder, passages=False).changed == 5


@pytest.mark.parametrize("text", [" one two\n\nthree " * 7, "潮汐は月に従う" * 9])
@pytest.mark.parametrize("overlap", [0, 2, 4])
def test_passages_cover_the_text(text, overlap):
    passages = Passages(5, overlap).split({"id": 1, "text": text})
    assert len(passages) > 1
    assert all(text[p["start"] : p["end"]] == p["text"] for p in passages)
    assert all(char.isspace() or any(p["start"] <= at < p["end"] for p in passages) for at, char in enumerate(text))


def test_passages_refuse_what_would_lose_data():
    with pytest.raises(OptionError, match="from 0 to 4"):
        Passages(5, 5)
    with pytest.raises(DocumentError, match="'start'"):
        Passages().split({"id": 1, "text": "a", "start": "Monday"})


@pytest.mark.skipif(os.name != "posix", reason="a watched folder cannot be removed")
def test_watch_follows_changes_and_outlasts_a_missing_folder(index, folder, root, write):
    pytest.importorskip("watchfiles", reason="needs the watch extra")
    stop = Event()
    summaries = index.watch(folder, stop=stop, interval=5)
    assert next(summaries).added == 6
    write("new.txt")
    assert next(summaries).added == 1
    shutil.rmtree(root)
    assert (next(summaries).failed, len(index)) == (1, 7)
    write("back.txt")
    assert next(summaries).added == 1
    stop.set()
    assert list(summaries) == []
