"""What git ignores in a folder."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from bm25db.ingest.folder.patterns import Patterns
from bm25db.ingest.folder.repository import Repository, lines_of

# To git, a line with an open bracket, a last backslash or two slashes in a row matches nothing.
_WELL_FORMED = re.compile(r"(?:\\.|\[[!^]?+\]?+[^\]]*\]|(?!//)[^\\\[])*+")


@dataclass(frozen=True)
class Ignored:
    """The rules that hold in one folder. Outside a repository they are those of the .gitignore files alone."""

    repository: Repository | None = None
    path: str = ""  # The folder's, from the top of the repository. It ends in a slash.
    rules: tuple[Patterns, ...] = ()  # The strongest first.
    is_all: bool = False  # Whether the folder is itself ignored, and entered only for its tracked files.

    @classmethod
    def above(cls, root: Path) -> "Ignored":
        """The rules that reach a folder from higher up in its repository."""
        folder = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)
        ignored = cls()
        for name in root.relative_to(folder).parts:
            ignored = ignored.with_own(folder, [own for own in (".git", ".gitignore") if (folder / own).exists()])
            path, rules = f"{ignored.path}{name}/", ignored.rules
            if ignored._matches(f"{name}/"):  # The user chose this folder, so drop the patterns that would ignore it.
                rules = tuple(patterns.sparing(path) for patterns in rules)
            folder, ignored = folder / name, cls(ignored.repository, path, rules)
        return ignored

    def with_own(self, folder: Path, names: Collection[str]) -> "Ignored":
        """With the rules of the folder itself, whose entries have these names. A repository starts afresh."""
        ignored = self
        if ".git" in names:
            repository = Repository(folder)
            rules = (Patterns(_rules_in(file), "", repository.ignores_case) for file in repository.ignore_files)
            ignored = Ignored(repository, "", tuple(rules))
        if ".gitignore" in names:
            any_case = bool(ignored.repository and ignored.repository.ignores_case)
            own = Patterns(_rules_in(folder / ".gitignore"), ignored.path, any_case)
            ignored = replace(ignored, rules=(own, *ignored.rules))
        return ignored

    def holds(self, name: str) -> bool:
        """Whether git ignores this entry. A folder's name ends in a slash."""
        return self._matches(name) and not (self.repository and self.repository.tracks(self.path + name))

    def inside(self, name: str, is_taken_back: bool) -> "Ignored":
        """The rules that a subfolder inherits. `is_taken_back` if the user wants it, whatever git says."""
        return replace(self, path=f"{self.path}{name}/", is_all=not is_taken_back and self._matches(f"{name}/"))

    def _matches(self, name: str) -> bool:
        if self.is_all:
            return True
        for patterns in self.rules:
            if (verdict := patterns.verdict(self.path + name)) is not None:
                return verdict
        return False


def _rules_in(file: Path) -> list[str]:
    return [line for line in lines_of(file) if _WELL_FORMED.fullmatch(line)]
