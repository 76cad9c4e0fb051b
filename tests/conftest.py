import io
import json
import os
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

from bm25db import Index
from bm25db.cli import main
from bm25db.store import merger
from bm25db.store.postings import segments
from bm25db.store.tables import blocks

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.register_profile("long", settings.get_profile("seeded"), derandomize=False, max_examples=3000)
settings.load_profile("seeded")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "search.index"


@pytest.fixture
def index(path):
    with Index(path) as index:
        yield index


@pytest.fixture
def texts(index):
    """Add a document for each keyword argument, and return the index."""

    def add(**texts):
        index.add_many({"id": id, "text": text} for id, text in texts.items())
        return index

    return add


@pytest.fixture
def tiny(monkeypatch):
    """Segments and blocks so small that twenty documents cross every boundary."""
    monkeypatch.setattr(segments, "MAX_DOCUMENTS", 8)
    monkeypatch.setattr(merger, "AT_ONCE", 0.3)
    monkeypatch.setattr(merger, "STEP_ROWS", 6)
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 100)


@pytest.fixture(scope="session")
def collections():
    folder = Path(__file__).resolve().parents[2] / "shared/data"
    if not folder.is_dir():
        pytest.skip("the judged collections are not in ../shared/data")
    return folder


@pytest.fixture
def models():
    if not os.environ.get("BM25DB_TEST_MODELS"):
        pytest.skip("set BM25DB_TEST_MODELS=1 to download models")


class Run(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    """Run a command in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, arguments)))
        return Run(stop.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def root(tmp_path):
    (tmp_path / "notes").mkdir()
    return tmp_path / "notes"


@pytest.fixture
def write(root):
    """Write a file under `root`, and return its path."""

    def write(name, content="words"):
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write
