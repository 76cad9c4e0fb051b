"""A file of each released format must go on opening. Never write these fixtures again."""

import shutil
from datetime import date
from pathlib import Path

import pytest

from bm25db import Index
from tests.helpers import found, scores, sql


def test_format_1(path):
    shutil.copy(Path(__file__).with_name("fixtures") / "format-1.db", path)
    tables = [
        name for (name,) in sql(path, "SELECT name FROM sqlite_master WHERE type = 'table' AND name LIKE 'bm25db%'")
    ]
    assert len(tables) == 17 and all(sql(path, f"SELECT 1 FROM {name}") for name in tables)
    with Index(path) as index, Index(":memory:") as fresh:
        assert (len(index), index.check(), "0/0" in index) == (76, [], False)
        assert index.get("kayak")["day"] == date(2024, 5, 1)
        fresh.add_many(index)
        assert scores(index.search("paddle x", limit=99)) == scores(fresh.search("paddle x", limit=99, k1=1.5))
        assert found(index, '"the cafe"') == found(index, "canoe") == found(index, "boat") == {"kayak"}
        assert found(index, "spr*", where={"tags": "sea"}) == {"notes/tides.md"}
        assert found(index, "hull") == {"todo 1"}
        assert scores(index.search(mode="semantic", vector=[1, 0])) == pytest.approx(
            {"kayak": 1, "notes/tides.md": 0.6}
        )
        assert "number:stars" in index.stats()["ranker"]["features"]
        assert [(entry["query"], entry["hits"][0]["clicked"]) for entry in index.log] == [("paddle", True)]
        assert index.stats()["sources"] == {"notes": 1, "table todo": 1}
        assert index.delete("long") and not found(index, "rain sun")
