import doctest
from pathlib import Path

import pytest


def test_the_examples_run(tmp_path, monkeypatch, this_checkout):
    for module, extra in ("langchain_core", "langchain"), ("llama_index.core", "llama-index"):
        pytest.importorskip(module, reason=f"needs the extra {extra}")
    monkeypatch.chdir(tmp_path)
    page = Path(__file__).parents[2] / "docs/agents.md"
    assert doctest.testfile(str(page), module_relative=False, encoding="utf-8").failed == 0
