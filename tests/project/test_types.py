"""What a user's type checker makes of the package."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAM = """
import datetime
import bm25db

index = bm25db.Index("x.db", {"title": 2})
hits: bm25db.Results = index.search("x", limit=5, match="all", where={"a": 1}, sort=["-a"], now=datetime.date.today())
options: bm25db.SearchOptions = {"fuzzy": True, "rerank": "learned", "fields": {"title": 3}}
index.count("x", **options)
summary: bm25db.Summary = index.sync("notes", include="*.md", passages=200)
either: list[bm25db.Searchable] = [index, cluster := bm25db.Cluster("http://127.0.0.1:9200/notes")]
version: str = bm25db.__version__

index.search("x", limt=10)  # wrong
index.search("x", limit="ten")  # wrong
index.search("x", match="some")  # wrong
index.configure(limit=5)  # wrong
index.evaluate("scifact", k1="high")  # wrong
index.sync("notes", dryrun=True)  # wrong
index.sync("notes", workers="many")  # wrong
cluster.transaction()  # wrong
bm25db.Indx  # wrong
"""


def test_mypy_rejects_wrong_options_and_names(tmp_path):
    pytest.importorskip("mypy", reason="mypy is in the lint extra")
    (program := tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", program]
    output = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True).stdout
    rejected = {int(line) for line in re.findall(r"program.py:(\d+): error", output)}
    assert rejected == {number for number, line in enumerate(PROGRAM.splitlines(), 1) if "# wrong" in line}, output
