"""Ordinary inputs that search libraries get wrong. The expected results are model-labelled."""

import json
from pathlib import Path

import pytest

from bm25db import Index
from tests.helpers import scores

CASES = [case for file in sorted(Path(__file__).parent.glob("*-cases.json")) for case in json.loads(file.read_bytes())]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["kind"])
def test_case(path, case):
    with Index(path, language=case.get("language", "english")) as index:
        index.add_many(
            {"id": id} | (one if isinstance(one, dict) else {"text": one}) for id, one in case["docs"].items()
        )
        hits = scores(index.search(case["query"], **case.get("options", {})))
    assert set(case["must_match"]) <= hits.keys()
    assert hits.keys().isdisjoint(case["must_not_match"])
    if case["first"]:
        assert hits.pop(case["first"]) > max(hits.values(), default=0)
