"""What git ignores in a folder.

Its files are only read. Git itself is not run, since it would start programs that the repository's config names.
"""

import errno
import io
import os
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from bm25db.ingest.files import reading
from bm25db.ingest.folder.patterns import Patterns, composed

# To git, a line with an open bracket, a last backslash or two slashes in a row matches nothing.
_WELL_FORMED = re.compile(r"(?:\\.|\[[!^]?+\]?+[^\]]*\]|(?!//)[^\\\[])*+")


@dataclass(frozen=True)
class Ignored:
    """The rules that hold in one folder. Outside a repository they are those of the .gitignore files alone."""

    repository: "Repository | None" = None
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
    return rules_of(_content(file))


def rules_of(data: bytes) -> list[str]:
    return [line for line in _lines(data) if _WELL_FORMED.fullmatch(line)]


class Repository:
    """The repository whose working tree starts at `top`. Raises OSError if its config cannot be read."""

    def __init__(self, top: Path) -> None:
        # In a submodule or worktree .git is a file that points to a folder, which may point further.
        pointer = _lines_of(top / ".git")[0].removeprefix("gitdir:").strip()
        self._own = Path(os.path.realpath(top / (pointer or ".git")))
        self._shared = Path(os.path.realpath(self._own / _lines_of(self._own / "commondir")[0]))
        self._settings: dict[str, str] = {}
        for file in (*_config_files(), self._shared / "config", self._own / "config.worktree"):
            self._read_config(file)
        self.ignores_case = self._settings.get("core.ignorecase", "").lower() in ("true", "yes", "on", "1")
        excludes = self._settings.get("core.excludesfile", _config_home() / "ignore")
        self.ignore_files = (self._shared / "info" / "exclude", top / os.path.expanduser(excludes))  # noqa: PTH111

    def tracks(self, path: str) -> bool:
        """Whether git tracks this file, or anything in this folder."""
        return self._spelled(path.removesuffix("/")) in self._tracked

    def _spelled(self, path: str) -> str:
        return composed(path).lower() if self.ignores_case else composed(path)

    @cached_property
    def _tracked(self) -> set[str]:
        from dulwich.index import read_index
        from dulwich.object_format import get_object_format

        tracked: set[str] = set()
        # A split index has most entries in a second file.
        for file in (self._own / "index", *self._own.glob("sharedindex.*")):
            # A damaged one raises all sorts of things. What it would have named stays ignored, which exposes nothing.
            with suppress(Exception):
                hashes = get_object_format(self._settings.get("extensions.objectformat"))
                for entry in read_index(io.BytesIO(_content(file)), hashes):
                    path = self._spelled(os.fsdecode(entry.name))
                    while path and path not in tracked:
                        tracked.add(path)
                        path = path.rpartition("/")[0]
        return tracked

    def _read_config(self, file: Path) -> None:
        from dulwich.config import ConfigFile

        try:
            config = ConfigFile.from_path(
                file,
                file_opener=lambda path: io.BytesIO(_content(Path(path))),
                condition_matchers=self._conditions(file),
            )
        except ValueError as error:
            raise OSError(errno.EINVAL, f"{error}; repair it, or sync with gitignore=False", str(file)) from None
        for section in config.sections():
            for name, value in config.items(section):
                self._settings[os.fsdecode(b".".join((*section, name))).lower()] = os.fsdecode(value)

    def _conditions(self, file: Path) -> dict[str, Callable[[str], bool]]:
        """The tests of `includeIf`, by their keywords. Those of dulwich are private, and know no relative path."""
        from dulwich.config import match_glob_pattern

        def matches(value: str, pattern: str) -> bool:
            return match_glob_pattern(value, pattern + "**" * pattern.endswith("/"))

        def as_path(pattern: str) -> str:
            for start, folder in ("~/", os.path.expanduser("~")), ("./", file.parent):  # noqa: PTH111
                if pattern.startswith(start):
                    return Path(folder).resolve().as_posix().rstrip("/") + pattern[1:]
            return pattern if pattern.startswith(("/", "**")) or Path(pattern).drive else f"**/{pattern}"

        def has_remote(pattern: str) -> bool:
            settings = (line.partition("=") for line in _lines_of(self._shared / "config"))
            return any(name.strip() == "url" and matches(url.strip(), pattern) for name, _, url in settings)

        return {
            "gitdir:": lambda pattern: matches(self._own.as_posix(), as_path(pattern)),
            "gitdir/i:": lambda pattern: matches(self._own.as_posix().lower(), as_path(pattern).lower()),
            "onbranch:": lambda pattern: matches(_lines_of(self._own / "HEAD")[0], f"ref: refs/heads/{pattern}"),
            "hasconfig:remote.*.url:": has_remote,
        }


def _config_home() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "git")  # noqa: PTH111


def _config_files() -> list[Path]:
    """Those of the system and the user, the weakest first."""
    from dulwich.config import get_win_system_paths

    system = list(get_win_system_paths()) if os.name == "nt" else ["/etc/gitconfig"]
    user = [str(_config_home() / "config"), os.path.expanduser("~/.gitconfig")]  # noqa: PTH111
    if "GIT_CONFIG_NOSYSTEM" in os.environ:
        system = []
    elif "GIT_CONFIG_SYSTEM" in os.environ:
        system = [os.environ["GIT_CONFIG_SYSTEM"]]
    if "GIT_CONFIG_GLOBAL" in os.environ:
        user = [os.environ["GIT_CONFIG_GLOBAL"]]
    return [Path(file) for file in (*system, *user)]


def _content(path: Path) -> bytes:
    """Empty if it is no regular file: reading a pipe would never end."""
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises under a folder without permission)
        return b""
    with reading(path) as file:
        return file.read()


def _lines_of(path: Path) -> list[str]:
    return _lines(_content(path))


def _lines(data: bytes) -> list[str]:
    return data.decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n").split("\n")
