"""Patterns in the syntax of .gitignore."""

import copy
import fnmatch
import re
import unicodedata
from collections.abc import Iterable


class Patterns:
    """The patterns of one folder, whose path from the root is `base`. A folder's path ends in a slash."""

    def __init__(self, lines: Iterable[str], base: str = "", any_case: bool = False) -> None:
        self.lines = lines = list(lines)
        self._base, flags = composed(base), re.IGNORECASE if any_case else re.NOFLAG
        self._rules: list[tuple[re.Pattern[str], bool, bool]] = []
        names, paths = ["(?!)"], ["(?!)"]
        for line in lines:
            line = re.sub(r"(\\.)| +$", r"\1", composed(line))  # Only an escaped space counts at the end.
            line = re.sub(r"\*{3,}", "**", line)
            glob = line.removeprefix("!").removesuffix("/")
            if line.startswith("#") or not glob:
                continue
            glob = glob.removeprefix("/") if "/" in glob else f"**/{glob}"
            # A slash in brackets parts no folders. It matches nothing, and so does NUL.
            glob = re.sub(r"\\\[|\[[^\]]*\]", lambda part: part[0].replace("/", "\0"), glob)
            if not (name := glob.rpartition("/")[2]):
                continue
            expression = _expression(glob + "/*" * glob.endswith("/**"))
            self._rules.insert(0, (re.compile(expression, flags), line.endswith("/"), not line.startswith("!")))
            if not name.strip("*"):
                paths.append(expression)
            else:  # fnmatch's expressions are faster, but cannot handle escapes or these character classes.
                names.append(_expression(name) if re.search(r"\\|\[[:^]", name) else fnmatch.translate(name))
        # Trying each pattern costs several times a file's `stat`. Two joined expressions rule most files out.
        self._name_may_match = re.compile("|".join(names), flags).match
        self._path_may_match = re.compile("|".join(paths), flags).match

    @classmethod
    def from_option(cls, lines: list[str] | None) -> "Patterns | None":
        return cls((re.sub(r"^\./", "/", line) for line in lines), any_case=True) if lines else None

    def sparing(self, folder: str) -> "Patterns":
        """These patterns without those that match the folder itself."""
        rest, inner = copy.copy(self), self._inner(folder)
        rest._rules = [rule for rule in self._rules if not rule[0].match(inner)]
        return rest

    def verdict(self, path: str) -> bool | None:
        """Whether the entry itself is matched (True), taken back by a `!` pattern (False) or not mentioned."""
        inner = self._inner(path)
        if self._name_may_match(inner.rpartition("/")[2]) or self._path_may_match(inner):
            for expression, folders_only, verdict in self._rules:
                if (path.endswith("/") or not folders_only) and expression.match(inner):
                    return verdict
        return None

    def cover(self, path: str) -> bool:
        """Whether the file is matched, or else the nearest folder above it that is mentioned."""
        while path:
            folder, slash, _ = path.removesuffix("/").rpartition("/")
            if (verdict := self.verdict(path)) is not None:
                return verdict
            path = folder + slash
        return False

    def _inner(self, path: str) -> str:
        return composed(path)[len(self._base) :].removesuffix("/")


def composed(text: str) -> str:
    """macOS may give an accent as a character of its own, where a keyboard types it as part of the letter."""
    return unicodedata.normalize("NFC", text)


def _expression(pattern: str) -> str:
    # The pathspec library would also match an entry through its parents, which differs from git for `!` patterns.
    from wcmatch import glob

    return "|".join(glob.translate(pattern, flags=glob.GLOBSTAR | glob.DOTGLOB | glob.FORCEUNIX)[0])
