"""Which members of an archive a sync takes: those that it would take as files."""

from dataclasses import dataclass, replace

from bm25db.ingest.folder import entries
from bm25db.ingest.folder.gitignore import Ignored, rules_of
from bm25db.ingest.folder.patterns import Patterns
from bm25db.ingest.source import digest


@dataclass(frozen=True)
class MemberRules:
    archive: str = ""  # Its path within the synced folder.
    hidden: bool = False
    gitignore: bool = True
    include: Patterns | None = None
    exclude: Patterns | None = None
    ignored: Ignored = Ignored()  # noqa: RUF009 (it is frozen) The rules of the archive's folder.
    own: tuple[tuple[str, Patterns], ...] = ()  # Those of the .gitignore files within it, each with its folder.
    outer: "tuple[MemberRules, str] | None" = None  # The rules of the archive that this one is in, and its name there.

    def inside(self, name: str) -> "MemberRules":
        """The rules for the members of a member."""
        return replace(self, include=None, own=(), outer=(self, name))

    def version(self) -> str:
        """A part of the archive's mark, so that it is read again when a rule changes."""
        lines = [patterns and patterns.lines for patterns in (self.include, self.exclude, *self.ignored.rules)]
        return digest(ascii((self.hidden, self.gitignore, lines)).encode(), 4)

    def with_gitignore(self, name: str, data: bytes) -> "MemberRules":
        """Deeper files must be given later, as their rules are stronger."""
        folder = name.removesuffix(".gitignore")
        return replace(self, own=((folder, Patterns(rules_of(data), folder)), *self.own))

    def take(self, name: str) -> bool:
        if self.outer and not self.outer[0].take(f"{self.outer[1]}/{name}"):
            return False
        path = ""
        for part in name.split("/"):
            path += part if path + part == name else f"{part}/"
            is_hidden = part.startswith(".") and not self.hidden
            if is_hidden or part in (".git", "__MACOSX") or entries.is_recycle_bin(part, ()) or self._drops(path):
                return False
        return bool(name) and (not self.include or self.include.cover(f"{self.archive}/{name}"))

    def _drops(self, path: str) -> bool:
        # A pattern may name the member below its archive, or the place beside the archive that it was packed from.
        places = (f"{self.archive}/{path}", self.archive[: self.archive.rfind("/") + 1] + path)
        verdicts = {self.exclude.verdict(place) for place in places} - {None} if self.exclude else None
        if verdicts:
            return True in verdicts
        own = tuple(patterns for folder, patterns in self.own if path.startswith(folder) and path != folder)
        return Ignored(rules=own).holds(path) or self.ignored.holds(path)
