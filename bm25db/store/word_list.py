"""All words of an index in memory, for the look-ups that no table's order helps with: inner parts and near misses."""

import re
from functools import cached_property

_MAX_RECENT = 20_000


class _Lines:
    def __init__(self, text: str) -> None:
        self.text = f"\n{text}\n"

    @cached_property
    def words(self) -> list[str]:
        return self.text.split("\n")[1:-1]

    def containing(self, part: str) -> list[str]:
        text = self.text
        rests = re.finditer(f"{re.escape(part)}.*", text)
        return [text[text.rfind("\n", 0, rest.start()) + 1 : rest.end()] for rest in rests]


class WordList:
    """Folded words. It has all those of one commit, and perhaps some that are gone, so look its answers up."""

    def __init__(self, lines: str) -> None:
        self._parts = [_Lines(lines)]

    def extended(self, words: list[str]) -> "WordList | None":
        """A list with these too, made without copying this one; None if it is time to read them all anew."""
        first, *recent = self._parts
        words = [*(recent[0].words if recent else ()), *words]
        if len(words) > _MAX_RECENT:
            return None
        longer = WordList("\n".join(words))
        longer._parts.insert(0, first)
        return longer

    def containing(self, part: str) -> list[str]:
        return [word for lines in self._parts for word in lines.containing(part)]

    def near(self, typed: str, edits: int) -> dict[str, int]:
        """The distance of each word within `edits` insertions, deletions, changes or swaps of neighbours."""
        return {word: away for lines in self._parts for word, away in _near(lines.words, typed, edits).items()}

    def near_starts(self, typed: str) -> list[str]:
        """The beginnings of words that are as long as `typed`, and one edit from it."""
        return list(_near(list({word[: len(typed)] for lines in self._parts for word in lines.words}), typed, 1))


def _near(words: list[str], typed: str, edits: int) -> dict[str, int]:
    from rapidfuzz import distance, process  # Slow to import, and most searches need none.

    found = process.extract(typed, words, scorer=distance.OSA.distance, score_cutoff=edits, limit=None)
    return {word: int(away) for word, away, _ in found}
