import sys
from contextlib import closing
from pathlib import Path

import pytest

from bm25db import Index, OptionError

pytest.importorskip("watchfiles", reason="needs the watch extra")


@pytest.fixture
def index():
    with Index(":memory:") as index:
        yield index


def test_every_stored_source_is_watched(index, root, write, tmp_path):
    with pytest.raises(OptionError, match="no stored source"):
        index.watch()
    write("a.txt")
    (records := tmp_path / "rows.jsonl").write_text('{"id": 1}')
    index.sync(root)
    index.sync(records)
    with closing(index.watch()) as summaries:
        assert next(summaries).unchanged == 2
        records.write_text('{"id": 1}\n{"id": 2}')
        assert next(summaries).added == 1
        write("new/deep/b.txt")
        assert next(summaries).added == 1
        write("new/deep/c.txt")
        assert next(summaries).added == 1


@pytest.mark.skipif(sys.platform != "linux", reason="counts inotify's watches")
def test_only_the_folders_that_are_read_are_watched(index, root, write):
    def watches():
        return sum(
            info.read_text().count("inotify wd:") for info in [*Path("/proc/self/fdinfo").iterdir()] if info.exists()
        )

    for name in ("kept/a.txt", "build/x/a.txt", ".cache/y/a.txt"):
        write(name)
    index.sync(root, exclude="build/")
    before = watches()
    with closing(index.watch(root)) as summaries:
        next(summaries)
        assert watches() - before == 2
