"""The reference page is current, and everything public is on it with a docstring."""

import ast
import re

import bm25db
from scripts.tools import make_reference as reference


def test_the_page_is_current():
    assert reference.PAGE.read_text("utf-8") == reference.page(), "run python scripts/tools/make_reference.py"


def test_every_export_is_on_the_page():
    assert {entry.name for entry in reference.entries() if "." not in entry.name} == set(bm25db.__all__)


def test_every_public_class_method_and_function_has_a_docstring():
    assert [entry.name for entry in reference.entries() if not entry.docstring and not entry.is_alias] == []


def test_every_type_in_a_public_signature_is_exported():
    trees = [ast.parse(path.read_text("utf-8")) for path in (reference.ROOT / "bm25db").rglob("*.py")]
    classes = {node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef)}
    declarations = [entry.declaration for entry in reference.entries()]
    declarations += [row.split("`")[3] for row in reference.option_rows()]
    named = classes.intersection(re.findall(r"\w+", " ".join(declarations)))
    assert {"Results", "Snippet", "Summary", "SyncOptions"} <= named
    assert named - set(bm25db.__all__) == set()
