"""Analysing many texts at array speed.

Texts are cut into chunks at ASCII punctuation and spaces. Each distinct chunk goes through the real
analysis once, and NumPy expands the chunks into words.
"""

from array import array
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bm25db.analysis.analyzer import Analyzer
from bm25db.analysis.chunks import MANY_BYTES, Chunks
from bm25db.analysis.folding import normalize
from bm25db.analysis.words import MAX_WORD_LENGTH, split
from bm25db.arrays import Integers, ranges

_END_OF_TEXT = b"\xff"  # Never occurs in UTF-8.
# ASCII characters that cannot be part of a word, or change one, become spaces.
_SEPARATORS = bytes(code if code > 127 or chr(code).isalnum() or chr(code) in "+#.'" else 32 for code in range(256))


class Tokens(NamedTuple):
    """Every occurrence of a word or part in some texts."""

    words: NDArray[np.int32]
    texts: Integers
    positions: Integers
    lengths: Integers  # Of each text, in words.


class Vocabulary(dict[bytes, int]):
    """Numbers the chunks, words and terms that it meets, from 0."""

    def __init__(self, analyzer: Analyzer) -> None:
        super().__init__({_END_OF_TEXT: 0})
        self.analyzer = analyzer
        self.spellings: list[str] = []
        self.terms: list[str] = []
        self.term_of_word = array("i")
        self._word_numbers: dict[str, int] = {}
        self._term_numbers: dict[str, int] = {}
        # Chunk c takes `_widths[c]` positions, and has the tokens from `_bounds[c]` to `_bounds[c + 1]`.
        self._widths = array("i", [0])
        self._bounds = array("i", [0, 0])
        self._words = array("i")
        self._offsets = array("i")
        self._recent: Chunks | None = None

    @property
    def weight(self) -> int:
        """Roughly the bytes of memory in use."""
        return 130 * len(self) + 250 * len(self.spellings) + 10 * len(self._words)

    def tokens(self, texts: list[str]) -> Tokens:
        data = b" \xff ".join([*map(str.encode, texts), b""]).translate(_SEPARATORS)
        if len(data) < MANY_BYTES:
            chunks: Integers = np.fromiter(map(self.__getitem__, data.replace(b". ", b" ").split()), np.intp)
        else:
            self._recent = self._recent or Chunks()
            chunks = self._recent.numbers(data, self.__getitem__)
        self._stem_new_words()

        widths = np.frombuffer(self._widths, np.int32)[chunks]
        starts = np.cumsum(widths) - widths
        is_end = chunks == 0
        text_starts = np.concatenate([[0], starts[is_end]])
        text_of_chunk = np.cumsum(is_end)
        bounds = np.frombuffer(self._bounds, np.int32)
        firsts = bounds[chunks]
        counts = bounds[1:][chunks] - firsts
        tokens = ranges(firsts, counts)
        return Tokens(
            words=np.frombuffer(self._words, np.int32)[tokens],
            texts=np.repeat(text_of_chunk, counts),
            positions=np.repeat(starts - text_starts[text_of_chunk], counts)
            + np.frombuffer(self._offsets, np.int32)[tokens],
            lengths=np.diff(text_starts),
        )

    def __missing__(self, chunk: bytes) -> int:
        if chunk.isalnum() and len(chunk) <= MAX_WORD_LENGTH and (chunk[1:].islower() or chunk.isupper()):
            self._append(chunk.lower().decode(), 0)  # Most chunks are one plain word.
            width = 1
        else:
            width = 0
            for word in split(normalize(chunk.decode())):
                for spelling in (word.spelling, *word.parts):
                    self._append(spelling, width)
                width += 1
        self._widths.append(width)
        self._bounds.append(len(self._words))
        self[chunk] = number = len(self)
        return number

    def _append(self, spelling: str, offset: int) -> None:
        number = self._word_numbers.setdefault(spelling, len(self.spellings))
        if number == len(self.spellings):
            self.spellings.append(spelling)
        self._words.append(number)
        self._offsets.append(offset)

    def _stem_new_words(self) -> None:
        new = self.spellings[len(self.term_of_word) :]
        for spelling, stem in zip(new, self.analyzer.terms(new), strict=True):
            term = spelling if stem == spelling else stem  # One string for both saves memory.
            number = self._term_numbers.setdefault(term, len(self.terms))
            if number == len(self.terms):
                self.terms.append(term)
            self.term_of_word.append(number)
