"""Ordinary inputs that search libraries get wrong. The expected results are model-labelled."""

import json
from pathlib import Path

import pytest

from tests.helpers import scores

CASES = json.loads(Path(__file__).with_name("cases.json").read_text("utf-8"))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["kind"])
def test_case(texts, case):
    hits = scores(texts(**case["docs"]).search(case["query"]))
    assert set(case["must_match"]) <= hits.keys()
    assert hits.keys().isdisjoint(case["must_not_match"])
    if case["first"]:
        assert hits.pop(case["first"]) > max(hits.values(), default=0)
