import os
from pathlib import Path
from threading import get_ident

import pytest

# Before the frameworks are imported: they read these once.
for name in ("LANGSMITH_TRACING", "LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING", "LANGCHAIN_TRACING_V2"):
    os.environ[name] = "false"
os.environ["OTEL_SDK_DISABLED"] = "true"

SEA = """\
# The sea

## Waves

Wind raises the waves. They grow with the distance that it blows over open water.

## Tides

Spring tides follow the full moon. Neap tides come a week later.
"""


@pytest.fixture
def sea(index, tmp_path):
    """The path of a file that is synced in passages."""
    (folder := tmp_path.resolve() / "notes").mkdir()
    (folder / "sea.md").write_text(SEA)
    index.sync(folder, name="notes", passages=20)
    return folder / "sea.md"


@pytest.fixture
def this_checkout(monkeypatch):
    """The SDK's client starts a server with few of our variables. Let that find the code under test."""
    stdio = pytest.importorskip("mcp.client.stdio", reason="needs the extra mcp")
    monkeypatch.setattr(stdio, "DEFAULT_INHERITED_ENV_VARS", [*stdio.DEFAULT_INHERITED_ENV_VARS, "PYTHONPATH"])
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))


@pytest.fixture
def awkward():
    """Metadata whose keys mean something to the index."""
    keys = ["id", "_id", "text", "meta_id", "meta_meta_text", "meta_other", "and", "not", "_node", "parent", "start"]
    return {key: f"my {key}" for key in [*keys, "_split", "name_only", "path", "heading"]} | {"page": 3, "none": None}


class Elsewhere:
    """Has an index's methods without being one, and notes the threads that call them."""

    def __init__(self, index):
        self._index, self.threads = index, set()

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        self.threads.add(get_ident())
        return getattr(self._index, name)


@pytest.fixture
def elsewhere(index):
    return Elsewhere(index)
