"""A sync beside other writers and other sources."""

import subprocess
import sys
import time

from bm25db import Index
from bm25db.write.file_target import FileTarget

WRITER = """
import sys, bm25db
with bm25db.Index(sys.argv[1]) as index:
    print(flush=True)
    input()
    with index.transaction():
        print(len(index))
"""


def test_a_sync_abandons_its_commit_for_a_waiting_writer(path, monkeypatch):
    command, replace = [sys.executable, "-c", WRITER, str(path)], FileTarget.replace
    with Index(path) as index, subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:

        def replace_once_awaited(*arguments):
            monkeypatch.setattr(FileTarget, "replace", replace)
            other.stdin.write(b"\n")
            other.stdin.flush()
            while other.poll() is None and not arguments[0]._live.store.is_awaited():
                time.sleep(0.01)
            return replace(*arguments)

        other.stdout.readline()
        monkeypatch.setattr(FileTarget, "replace", replace_once_awaited)
        assert index.sync(({"id": at, "text": "kayak"} for at in range(500)), name="boats").added == 500
        assert int(other.stdout.readline()) == 0
        assert len(index) == 500
        assert not index.check()


def test_a_refresh_reads_the_stored_sources_once(tmp_path, monkeypatch):
    with Index(":memory:") as index:
        for name in "abc":
            (tmp_path / name).mkdir()
            (tmp_path / name / "note.txt").write_text("kayak")
            index.sync(tmp_path / name, name=name)
        reads, sources = [], FileTarget.sources
        monkeypatch.setattr(FileTarget, "sources", lambda target: reads.append(1) or sources(target))
        monkeypatch.setattr("bm25db.ingest.sync.sources.monotonic", lambda: 0)
        assert index.sync().unchanged == 3
        assert len(reads) == 1
