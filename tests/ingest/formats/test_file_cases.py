"""Small files as people save them, each with the right result in files/cases.json (model-labelled)."""

import json
from pathlib import Path

import pytest

from bm25db import RecordFile
from bm25db.errors import SourceError

FILES = Path(__file__).parents[2] / "samples/files"
CASES = json.loads((FILES / "cases.json").read_text(encoding="utf-8"))
EXTRAS = {".pdf": "pypdfium2", ".docx": "anydoc", ".odt": "anydoc", ".rtf": "anydoc"}


def cases(how):
    chosen = [case for case in CASES if case["how"] == how]
    return pytest.mark.parametrize("case", chosen, ids=lambda case: case["file"])


def check(index, case):
    assert [query for query in case.get("finds", ()) if not index.search(query)] == []
    assert [query for query in case.get("misses", ()) if index.search(query)] == []
    for where, count in case.get("counts", ()):
        assert index.count(where=where) == count
    if "documents" in case:
        assert len(index) == case["documents"]
    if "title" in case:
        assert index.get(f"n/{case['file']}")["title"] == case["title"]


@cases("sync")
def test_a_file_alone_in_a_folder(case, index, root, write):
    file = FILES / case["file"]
    if module := EXTRAS.get(file.suffix):
        pytest.importorskip(module, reason=f"{file.suffix} files need an extra")
    write(file.name, file.read_bytes())
    assert not index.sync(root, name="n").failures
    check(index, case)


@cases("add")
def test_a_file_of_records(case, index):
    try:
        index.add_many(RecordFile(FILES / case["file"]))
    except SourceError as error:
        if not case.get("may_refuse"):
            raise
        assert "--decimal" in str(error)
    else:
        check(index, case)
