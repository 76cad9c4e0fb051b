"""Write docs/reference.md from the public names: `python scripts/tools/make_reference.py`.

Signatures and docstrings are read from the source, because Python's versions print the same type differently.
"""

import ast
import re
from collections.abc import Iterator
from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import bm25db
from bm25db.query.options import DECLARED, SCORING, STORABLE

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "docs" / "reference.md"
OPTIONS_MODULE = "bm25db.query.options"
SHARED_MODULE = "bm25db.index.searchable"  # Its methods are listed under `Index`.
MADE_BY_INDEX = ("AsyncIndex", "FeatureLog")  # Users never call these classes' constructors.
LIKE_INDEX = ("Cluster", "Searchable")  # Only the methods that have a description of their own are listed.
PUBLIC_DUNDERS = "__call__", "__contains__", "__iter__", "__len__"

INTRODUCTION = """\
# Reference

Every name that `bm25db` exports. `python scripts/tools/make_reference.py` writes this page from the source, so edit the
docstrings there. `bm25db.__version__` is the release, as text."""

OPTIONS = """\
## Search options

`search`, `count`, `explain` and the other methods that take `SearchOptions` accept these as keywords. None leaves an
option at its default, but `limit=None` gives every hit. `configure` can store those marked as stored, and a learned
ranker depends on those marked as scoring.

| Option | Type | Default | Group | Meaning |
| --- | --- | --- | --- | --- |"""


class Entry(NamedTuple):
    """A public class, function, method or type alias."""

    name: str  # Such as "Index.search".
    declaration: str
    docstring: str
    is_alias: bool = False


@cache
def parsed(module: str) -> ast.Module:
    path = ROOT.joinpath(*module.split("."))
    path = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    return ast.parse(path.read_text("utf-8"))


def find(module: str, name: str) -> tuple[str, Any] | None:
    """The module and the statement that define a name, following imports. None if it is not bm25db's."""
    for node in parsed(module).body:
        if name in (getattr(node, "name", None), getattr(getattr(node, "target", None), "id", None)):
            return module, node
    for node in ast.walk(parsed(module)):
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("bm25db"):
            for alias in node.names:
                if (alias.asname or alias.name) == name:
                    return find(node.module or "", alias.name)
    return None


def definitions() -> Iterator[tuple[str, str, Any]]:
    """The name, module and statement of each export, with `Index` first."""
    stub = ast.parse((ROOT / "bm25db" / "__init__.pyi").read_text("utf-8"))
    modules = {node.names[0].name: node.module for node in stub.body if isinstance(node, ast.ImportFrom)}
    for name in sorted(modules, key=lambda name: (name != "Index", name.lower())):
        found = find(f"bm25db.{modules[name]}", name)
        assert found, f"{name} is exported, but is no class, function or annotated alias"
        yield name, *found


def members(module: str, node: ast.ClassDef) -> Iterator[tuple[str, str, Any]]:
    """The name, module and statement of each public attribute and method, then those of its bases in bm25db."""
    for child in node.body:
        is_overload = "overload" in map(ast.unparse, getattr(child, "decorator_list", ()))
        if isinstance(child, ast.FunctionDef | ast.AnnAssign) and not is_overload:
            name = child.name if isinstance(child, ast.FunctionDef) else ast.unparse(child.target)
            if not name.startswith("_") or name in ("__init__", *PUBLIC_DUNDERS):
                yield name, module, child
    for base in node.bases:
        if found := find(module, ast.unparse(base)):
            yield from members(*found)


class Plain(ast.NodeTransformer):
    """Rewrites a type for users: no quotes round names, no `Annotated`, and aliases that are not exported spelt out."""

    def __init__(self, module: str) -> None:
        self.module = module

    def visit_Constant(self, node: ast.Constant) -> Any:
        return self.visit(ast.parse(node.value, mode="eval").body) if isinstance(node.value, str) else node

    def visit_Subscript(self, node: Any) -> Any:
        if ast.unparse(node.value) == "Annotated":
            return self.visit(node.slice.elts[0])
        return node if ast.unparse(node.value) == "Literal" else self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> Any:
        found = find(self.module, node.id)
        if found and node.id not in bm25db.__all__ and isinstance(found[1], ast.AnnAssign):
            return Plain(found[0]).visit(deepcopy(found[1].value))
        return node


def type_of(module: str, annotation: ast.expr) -> str:
    return ast.unparse(Plain(module).visit(deepcopy(annotation)))


def signature(name: str, module: str, node: ast.FunctionDef) -> str:
    def parameter(argument: Any, default: ast.expr | None = None, stars: str = "") -> str:
        text = f"{stars}{argument.arg}: {type_of(module, argument.annotation)}"
        return f"{text} = {ast.unparse(default)}" if default else text

    if "property" in map(ast.unparse, node.decorator_list):
        return f"{name}: {type_of(module, node.returns)}"
    given = node.args
    defaults = [None] * (len(given.args) - len(given.defaults)) + given.defaults
    parts = [parameter(one, default) for one, default in zip(given.args, defaults, strict=True) if one.arg != "self"]
    if given.vararg or given.kwonlyargs:
        parts.append(parameter(given.vararg, stars="*") if given.vararg else "*")
    parts += map(parameter, given.kwonlyargs, given.kw_defaults)
    if given.kwarg:
        parts.append(parameter(given.kwarg, stars="**"))
    result = "" if node.name == "__init__" else f" -> {type_of(module, node.returns)}"
    line = f"{name}({', '.join(parts)}){result}"
    return line if len(line) <= 100 else "\n    ".join([f"{name}(", *(f"{part}," for part in parts)]) + f"\n){result}"


def is_shared(_: str, module: str, node: Any) -> bool:
    """Whether `Searchable` has the method's code and description. These come first."""
    return module == SHARED_MODULE and bool(ast.get_docstring(node))


def class_entries(name: str, module: str, node: ast.ClassDef) -> Iterator[Entry]:
    bases = [ast.unparse(base) for base in node.bases]
    shown = [base for base in bases if base in bm25db.__all__ or not find(module, base)]
    head = f"class {name}({', '.join(shown)})" if shown else f"class {name}"
    attributes, methods, seen = [], [], set()
    for member, home, child in sorted(members(module, node), key=lambda one: not is_shared(*one)):
        if member in seen or home == OPTIONS_MODULE:  # The search options have a table of their own.
            continue
        seen.add(member)
        if isinstance(child, ast.AnnAssign):
            default = f" = {ast.unparse(child.value)}" if isinstance(child.value, ast.Constant) else ""
            attributes.append(f"    {member}: {type_of(home, child.annotation)}{default}")
        elif name in LIKE_INDEX and home == SHARED_MODULE:
            continue
        elif member != "__init__":
            methods.append(Entry(f"{name}.{member}", signature(member, home, child), ast.get_docstring(child) or ""))
        elif name not in MADE_BY_INDEX:
            head = signature(name, home, child)
    yield Entry(name, "\n".join([head, *attributes]), ast.get_docstring(node) or "")
    yield from (method for method in methods if method.docstring or name not in LIKE_INDEX)


def entries() -> Iterator[Entry]:
    for name, module, node in definitions():
        if isinstance(node, ast.ClassDef):
            yield from class_entries(name, module, node)
        elif isinstance(node, ast.FunctionDef):
            yield Entry(name, signature(name, module, node), ast.get_docstring(node) or "")
        else:
            yield Entry(name, f"{name} = {type_of(module, node.value)}", "", is_alias=True)


def markdown(docstring: str) -> str:
    """Turns sections such as "Args:" into lists."""
    text = docstring.replace("<", "&lt;")
    text = re.sub(r"^(Args|Attributes|Returns|Yields|Raises):$", r"**\1**\n", text, flags=re.MULTILINE)
    text = re.sub(r"^    (\w+): ", r"- `\1`: ", text, flags=re.MULTILINE)
    return re.sub(r"^ +", "  ", text, flags=re.MULTILINE)


def option_rows() -> Iterator[str]:
    declared = {name: node for name, _, node in members(*find(OPTIONS_MODULE, "SearchOptions"))}
    for name, option in DECLARED.items():
        kind = type_of(OPTIONS_MODULE, declared[name].annotation).removesuffix(" | None").replace("|", r"\|")
        group = "stored, scoring" if name in SCORING else "stored" if name in STORABLE else ""
        yield f"| `{name}` | `{kind}` | `{option.default!r}` | {group} | {option.meaning} |"


def page() -> str:
    links = ", ".join(f"[`{name}`](#{name.lower()})" for name, _, _ in definitions())
    parts = [INTRODUCTION, links, "\n".join([OPTIONS, *option_rows()])]
    for entry in entries():
        parts.append(f"{'###' if '.' in entry.name else '##'} `{entry.name}`")
        parts += [f"```python\n{entry.declaration}\n```", markdown(entry.docstring)]
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8", newline="\n")
