"""Long documents as overlapping passages."""

import re
from dataclasses import dataclass

from bm25db.documents import Document, id_key, id_of
from bm25db.errors import DocumentError, OptionError

KEYS = ("parent", "start", "end")

# Scripts without spaces (Thai to Myanmar, Khmer, kana, Han) count two characters as a word, or they would never split.
_UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]{{1,2}}|[^\s{_UNSPACED}]+")


@dataclass(frozen=True)
class Passages:
    """Split the text under `key` into passages of `words` words. Neighbours share `overlap`, by default a fifth."""

    words: int = 200
    overlap: int | None = None
    key: str = "text"

    def __post_init__(self) -> None:
        if type(self.words) is not int or self.words < 1:
            raise OptionError(f"a passage has a whole number of words from 1, not {self.words!r}")
        if self.overlap is not None and (type(self.overlap) is not int or not 0 <= self.overlap < self.words):
            raise OptionError(f"overlap is a whole number from 0 to {self.words - 1}, not {self.overlap!r}")

    def split(self, document: Document) -> list[Document]:
        """Copies of the document, each with `text[start:end]` and an id like `parent#1`. A short one keeps its id."""
        parent, text = id_of(document), document.get(self.key)
        if taken := [key for key in KEYS if key in document]:
            raise DocumentError(f"document {parent!r} has a key {taken[0]!r}, which passages need: rename it")
        if not isinstance(text, str):
            return [document | {"parent": parent}]
        starts = [word.start() for word in _WORD.finditer(text)]
        if len(starts) <= self.words:
            return [document | {"parent": parent, "start": 0, "end": len(text)}]
        overlap = self.words // 5 if self.overlap is None else self.overlap
        passages = []
        for number, first in enumerate(range(0, len(starts) - overlap, self.words - overlap), 1):
            start, after = starts[first], first + self.words
            part = text[start : starts[after] if after < len(starts) else None].rstrip()
            place = {"parent": parent, "start": start, "end": start + len(part)}
            passages.append(document | {id_key(document): f"{parent}#{number}", self.key: part} | place)
        return passages


def as_passages(given: Passages | int | None) -> Passages | None:
    """The `passages` option may also be a number of words, or True."""
    if given is None or isinstance(given, bool):
        return Passages() if given else None
    return given if isinstance(given, Passages) else Passages(given)
