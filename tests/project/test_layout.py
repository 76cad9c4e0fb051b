"""The package stays small enough, at each level, to take in at a glance."""

import re
import tomllib
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[2]
PACKAGE = ROOT / "bm25db"


def test_imports_run_through_at_most_12_layers():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["importlinter"]["contracts"]
    (layers,) = [contract["layers"] for contract in contracts if contract["type"] == "layers"]
    assert len(layers) <= 12


def test_at_most_4_modules_lie_outside_the_folders():
    assert len({path.stem for path in PACKAGE.glob("*.py")} - {"__init__", "__main__"}) <= 4


def test_no_folder_has_more_than_18_files():
    files = Counter(path.parent for path in PACKAGE.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    assert {folder: count for folder, count in files.items() if count > 18} == {}


def test_the_modules_that_the_manual_names_exist():
    modules = [path.as_posix() for path in ROOT.glob("[bmst]*/**/*.py")]
    named = {
        name for page in ROOT.glob("docs/*.md") for name in re.findall(r"`(\w+/[\w/]+\.py)`", page.read_text("utf-8"))
    }
    assert named and [name for name in named if not any(path.endswith(f"/{name}") for path in modules)] == []
