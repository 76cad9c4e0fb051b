"""All words of an index in memory, for the look-ups that no table's order helps with: inner parts and near misses."""

import fnmatch
import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

_MAX_RECENT = 20_000


class _Lines:
    """Words in alphabetical order."""

    def __init__(self, text: str) -> None:
        self.text = f"\n{text}\n"

    @cached_property
    def words(self) -> list[str]:
        return self.text.split("\n")[1:-1]

    @cached_property
    def _by_length(self) -> tuple[NDArray[Any], NDArray[np.uint32], NDArray[np.intp]]:
        """The words from the shortest on, each with a bit for each letter that it has, and their lengths."""
        codes = np.frombuffer(self.text.encode("utf-32-le"), "<u4")
        breaks = (codes == ord("\n")).nonzero()[0]
        letters = np.bitwise_or.reduceat(np.where(codes == ord("\n"), 0, np.uint32(1) << (codes & 31)), breaks[:-1])
        lengths = np.diff(breaks) - 1
        order = lengths.astype(np.uint16).argsort(kind="stable")
        return np.array(self.words, object).take(order), letters.take(order), lengths.take(order)

    def containing(self, part: str) -> list[str]:
        text = self.text
        rests = re.finditer(f"{re.escape(part)}.*", text)
        return [text[text.rfind("\n", 0, rest.start()) + 1 : rest.end()] for rest in rests]

    def near(self, typed: str, edits: int) -> dict[str, int]:
        """An edit adds at most one letter and takes one away, which rules out nearly all words at array speed."""
        from rapidfuzz import distance, process  # Slow to import, and most searches need none.

        words, letters, lengths = self._by_length
        part = slice(*lengths.searchsorted([len(typed) - edits, len(typed) + edits + 1]))
        own = np.uint32(sum({1 << (ord(letter) & 31) for letter in typed}))
        close = (np.bitwise_count(letters[part] & ~own) <= edits) & (np.bitwise_count(own & ~letters[part]) <= edits)
        candidates = words[part][close].tolist()
        found = process.extract(typed, candidates, scorer=distance.OSA.distance, score_cutoff=edits, limit=None)
        return {word: int(away) for word, away, _ in found}

    def near_starts(self, typed: str) -> Iterator[str]:
        for at in range(len(typed)):
            head, tail = typed[:at], typed[at + 1 :]
            changed = [head + letter + tail for letter in self._letters_after(head)]
            swapped = head + tail[:1] + typed[at] + tail[1:]
            yield from (start for start in (*changed, swapped) if self._first_from(start).startswith(start))

    def _letters_after(self, head: str) -> Iterator[str]:
        word = self._first_from(head + "\0")
        while word.startswith(head) and len(word) > len(head):
            yield word[len(head)]
            word = self._first_from(head + chr(ord(word[len(head)]) + 1))

    def _first_from(self, text: str) -> str:
        at = bisect_left(self.words, text)
        return self.words[at] if at < len(self.words) else ""


class WordList:
    """Folded words and terms. It has all of one commit's, and perhaps some that are gone, so look its answers up."""

    def __init__(self, lines: str) -> None:
        self._parts = [_Lines(lines)]

    def extended(self, words: list[str]) -> "WordList | None":
        """A list with these too, made without copying this one; None if it is time to read them all anew."""
        first, *recent = self._parts
        words = [*(recent[0].words if recent else ()), *words]
        return None if len(words) > _MAX_RECENT else _joined([first], words)

    def plus(self, words: list[str]) -> "WordList":
        return _joined(self._parts, words)

    def containing(self, part: str) -> list[str]:
        return [word for lines in self._parts for word in lines.containing(part)]

    def fitting(self, pattern: str) -> list[str]:
        """A star in the pattern stands for any letters."""
        return list(
            filter(re.compile(fnmatch.translate(pattern)).match, self.containing(max(pattern.split("*"), key=len)))
        )

    def near(self, typed: str, edits: int) -> dict[str, int]:
        """The distance of each word within `edits` insertions, deletions, changes or swaps of neighbours."""
        return {word: away for lines in self._parts for word, away in lines.near(typed, edits).items()}

    def near_starts(self, typed: str) -> list[str]:
        """The beginnings of words that are as long as `typed`, and one edit from it."""
        return list({start for lines in self._parts for start in lines.near_starts(typed)})


def _joined(parts: list[_Lines], words: list[str]) -> WordList:
    longer = WordList("\n".join(sorted(words)))
    longer._parts[:0] = parts
    return longer
