"""Analysing many texts at array speed.

Texts are cut into chunks at ASCII punctuation and spaces. Each distinct chunk goes through the real
analysis once, and NumPy expands the chunks into words.
"""

import re
from array import array
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bm25db.analysis.chunks import END_OF_TEXT, LINE_BREAK, MANY_BYTES, Chunks, Cut, cut_texts
from bm25db.analysis.folding import normalize
from bm25db.analysis.loose import MARK, definition_sign, loose_spellings
from bm25db.analysis.words import Protected, split
from bm25db.arrays import Integers, is_first, ranges
from bm25db.document.definitions import defined_names

# Most chunks are one of these, for which the result of the whole analysis is plain to see.
_PLAIN_WORD = re.compile(rb"[A-Za-z][a-z]{0,99}|[A-Z]{1,99}|[1-9][0-9]{0,99}")
_PLAIN_PAIR = re.compile(rb"[A-Za-z][a-z]{0,99}-[A-Za-z][a-z]{0,99}")
_WORD_OF_NAME = re.compile(rb"[A-Za-z0-9]+")
_LOADING_BYTES = 100_000  # So much text at once is worth a large table of chunks.


class Tokens(NamedTuple):
    """Every occurrence of a word, a part or a loose spelling in some texts. Positions count through all the texts."""

    words: NDArray[np.int32]
    positions: Integers  # Ascending.
    bounds: Integers  # Text t has the positions from `bounds[t]` up to `bounds[t + 1]`.
    counts: Integers  # Of each text's tokens.
    line_ends: Integers  # The position of the last word of each line.
    cut: Cut
    chunk_positions: Integers  # Of each chunk's first word.
    text_ends: Integers  # The chunks that end the texts.

    def chunks_at(self, positions: Integers) -> tuple[Integers, Integers, Integers]:
        """For the chunk at each position: where it starts and ends in its text, in characters, and its own position."""
        chunks = self.chunk_positions.searchsorted(positions, "right") - 1
        texts = self.text_ends.searchsorted(chunks)
        text_starts = np.append([1], self.cut.ends.take(self.text_ends) + 1).take(texts)
        offsets = np.stack([text_starts, self.cut.starts.take(chunks), self.cut.ends.take(chunks)])
        origins, starts, ends = self.cut.characters(offsets)
        return starts - origins, ends - origins, self.chunk_positions.take(chunks)


class Vocabulary(dict[bytes, int]):
    """Numbers the chunks and the spellings that it meets, from 0."""

    def __init__(self, protected: Protected = frozenset(), chunks: Chunks | None = None) -> None:
        super().__init__({END_OF_TEXT: 0})
        self.protected = protected
        self.spellings: list[str] = []
        self.numbers: dict[str, int] = {}
        # Chunk c takes `_widths[c]` positions, and has the tokens from `_bounds[c]` to `_bounds[c + 1]`.
        self._widths = array("i", [0])
        self._bounds = array("i", [0, 0])
        self._words = array("i")
        self._offsets = array("i")
        self._recent = chunks

    @property
    def weight(self) -> int:
        """Roughly the bytes of memory in use."""
        return 130 * len(self) + 250 * len(self.spellings) + 10 * len(self._words)

    def tokens(self, texts: list[str]) -> Tokens:
        cut = cut_texts(texts)
        if self._recent is None and len(cut.data) > _LOADING_BYTES:
            self._recent = Chunks(18)
        if self._recent is None or len(cut.data) < MANY_BYTES:
            spans = map(slice, cut.starts.tolist(), cut.ends.tolist())
            chunks: Integers = np.fromiter(map(self.__getitem__, map(cut.data.__getitem__, spans)), np.intp)
        else:
            chunks = self._recent.numbers(cut, self.__getitem__)

        widths = np.frombuffer(self._widths, np.int32).take(chunks)
        starts = widths.cumsum() - widths
        bounds = np.frombuffer(self._bounds, np.int32)
        firsts = bounds.take(chunks)
        counts = bounds[1:].take(chunks) - firsts
        tokens = ranges(firsts, counts)
        positions = starts.repeat(counts) + np.frombuffer(self._offsets, np.int32).take(tokens)
        text_ends = (chunks == 0).nonzero()[0]
        text_bounds = np.append([0], starts.take(text_ends))
        line_starts = np.sort(np.append(text_bounds, starts.take(cut.starts.searchsorted(cut.line_breaks))))
        return Tokens(
            words=np.frombuffer(self._words, np.int32).take(tokens),
            positions=positions,
            bounds=text_bounds,
            counts=np.diff(positions.searchsorted(text_bounds)),
            line_ends=line_starts[is_first(line_starts)][1:] - 1,
            cut=cut,
            chunk_positions=starts,
            text_ends=text_ends,
        )

    def tokens_to_index(self, texts: list[str]) -> Tokens:
        """With a sign for each definition."""
        found = self.tokens(texts)
        data = b"\n%b\n" % b"\n\xff\n".join(map(str.encode, texts))  # It has the offsets of the cut.
        names = [(end, len(_WORD_OF_NAME.findall(data, start, end))) for start, end in defined_names(data)]
        if not names:
            return found
        ends, lengths = np.array(names).T
        firsts = found.chunk_positions.take(found.cut.starts.searchsorted(ends)) - lengths
        signs = [self.number(MARK + definition_sign(length)) for _, length in names]
        at = found.positions.searchsorted(firsts, "right")
        words, positions = np.insert(found.words, at, signs), np.insert(found.positions, at, firsts)
        return found._replace(words=words, positions=positions, counts=np.diff(positions.searchsorted(found.bounds)))

    def __missing__(self, chunk: bytes) -> int:
        if _PLAIN_WORD.fullmatch(chunk):
            self._words.append(self.number(chunk.lower().decode()))
            self._offsets.append(0)
            width = 1
        elif _PLAIN_PAIR.fullmatch(chunk) and not self.protected:
            first, second = chunk.lower().decode().split("-")
            for position, spelling in (0, first), (0, MARK + first + second), (1, second):
                self._append(position, spelling)
            width = 2
        else:
            text = normalize(chunk.replace(LINE_BREAK, b"\n").decode())
            words = list(split(text, self.protected))
            found = [(at, spelling) for at, word in enumerate(words) for spelling in (word.spelling, *word.parts)]
            found += [(at, MARK + spelling) for at, spelling in loose_spellings(text, words, self.protected)]
            for position, spelling in sorted(dict.fromkeys(found), key=itemgetter(0)):
                self._append(position, spelling)
            width = len(words)
        self._widths.append(width)
        self._bounds.append(len(self._words))
        self[chunk] = number = len(self)
        return number

    def _append(self, offset: int, spelling: str) -> None:
        self._words.append(self.number(spelling))
        self._offsets.append(offset)

    def number(self, spelling: str) -> int:
        count = len(self.spellings)
        if (number := self.numbers.setdefault(spelling, count)) == count:
            self.spellings.append(spelling)
        return number
