"""The files in which git is told what to ignore. Rules are ordered by precedence, the strongest first."""

import os
from pathlib import Path
from typing import TypeAlias

from bm25db.ingest.files import reading
from bm25db.ingest.patterns import Patterns

Rules: TypeAlias = tuple[Patterns, ...]


def ignored(rules: Rules, path: str, name: str) -> bool:
    for patterns in rules:
        if (verdict := patterns.verdict(path, name)) is not None:
            return verdict
    return False


def rules_of(folder: Path, base: str) -> Rules:
    """A folder's .gitignore and, if it is the top of a repository, that one's info/exclude."""
    files = folder / ".gitignore", _git_folder(folder) / "info" / "exclude"
    return tuple(Patterns(lines, base) for file in files if (lines := _lines(file)))


def rules_above(root: Path) -> Rules:
    """The rules that reach a folder from higher up in its repository, for paths that start at the folder."""
    top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)
    rules: Rules = ()
    path = ""
    for name in root.relative_to(top).parts:
        rules = (*rules_of(top / path, path), *rules)
        path += name + "/"
        if ignored(rules, path, name):  # The user chose this folder, so drop the patterns that would ignore it.
            rules = tuple(patterns.sparing(path) for patterns in rules)
    return tuple(patterns.seen_from(path) for patterns in rules)


def _git_folder(top: Path) -> Path:
    """The folder with info/exclude. In a submodule or worktree .git points to a folder, which may point further."""
    folder = top / ".git"
    if pointer := _lines(folder):
        folder = top / pointer[0].removeprefix("gitdir:").strip()
    shared = _lines(folder / "commondir")
    return Path(os.path.realpath(folder / shared[0])) if shared else folder


def _lines(path: Path) -> list[str]:
    if not path.is_file():
        return []
    with reading(path) as file:
        return file.read().decode("utf-8-sig", "surrogateescape").splitlines()
