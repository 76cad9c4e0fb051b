"""Finding a query's words and phrases in some texts. All of them are analysed at once, at array speed."""

from array import array
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bm25db.analysis.chunks import Chunks
from bm25db.analysis.folding import fold
from bm25db.analysis.loose import MARK
from bm25db.analysis.vocabulary import Vocabulary
from bm25db.analysis.words import Occurrence, Protected, locate
from bm25db.arrays import Floats, Integers, Mask, union
from bm25db.search import phrases
from bm25db.search.matches import Highlight, Wanted
from bm25db.search.words.rewriting import LINE, PHRASE
from bm25db.store import Memory

CLOSE_WORDS = 24  # Matches within so many words count as together.
_TEXT_SHIFT = 32  # A place is `text << 32 | position` here, so that no phrase spans two texts.
_MOST_MARKED = 1_000_000  # Words of one phrase. Only a text that repeats itself has more.


class Marks(NamedTuple):
    """Parallel arrays with an item for each match, in order."""

    texts: Integers
    starts: Integers  # Of the chunk that it is in, in characters.
    merits: Floats  # How good a snippet that starts here would be.
    tokens: Integers


class _KnownWords(Vocabulary):
    """The words of earlier pages. Most words of the next one are among them, and need no analysing."""

    def __init__(self, protected: Protected) -> None:
        super().__init__(protected, Chunks(16))
        self._folded: list[str] = []
        self._initials = array("i")

    def accepted(self, wanted: Wanted, among: Integers) -> Mask:
        """For each of some words' numbers, whether the word is wanted."""
        table = np.zeros(len(self.spellings), np.bool_)
        table[[self.numbers[spelling] for spelling in wanted.spellings if spelling in self.numbers]] = True
        if wanted.prefixes:
            new = [fold(spelling.removeprefix(MARK)) for spelling in self.spellings[len(self._folded) :]]
            self._folded += new
            self._initials.extend([ord(word[:1] or " ") for word in new])
            initials = np.frombuffer(self._initials, np.int32).take(among)
            alike = {
                word
                for initial in {prefix[0] for prefix in wanted.prefixes}
                for word in among[initials == ord(initial)].tolist()
            }
            table[[word for word in alike if self._folded[word].startswith(wanted.prefixes)]] = True
        return table.take(among)


class Marker:
    """`fields` has the field of each text, or None for one in which every highlight counts."""

    def __init__(
        self,
        texts: list[str],
        fields: Sequence[str | None],
        highlights: Sequence[Highlight],
        memory: Memory,
        protected: Protected,
    ) -> None:
        try:
            self._vocabulary: _KnownWords = memory.snippet_words.pop()
        except IndexError:
            self._vocabulary = _KnownWords(protected)
        if self._vocabulary.protected != protected:  # A rebuild has changed them.
            self._vocabulary = _KnownWords(protected)
        self._texts = texts
        self._tokens = tokens = self._vocabulary.tokens(texts)
        self._owners = np.arange(len(texts)).repeat(tokens.counts)
        self._places = self._owners << _TEXT_SHIFT | tokens.positions
        self._found: dict[Wanted, Integers] = {}
        self._chunks: dict[tuple[int, int], list[Occurrence]] = {}
        found = [
            (one, self._find(one, np.array([field is None or field in one.fields for field in fields], bool)))
            for one in highlights
        ]
        found = [(one, self._quoting(at, one.literal) if one.literal and len(at) else at) for one, at in found]
        chosen = union(np.zeros(0, np.intp), *(at for one, at in found if one.marks))
        places = self._places.take(chosen)
        reach = places + CLOSE_WORDS
        merits = 0.01 * (places.searchsorted(reach) - np.arange(len(places)))
        for one, at in found:
            own = self._places.take(at)
            if one.marks:
                merits += (one.weight + 0.1) * (own.searchsorted(reach) > own.searchsorted(places))
            elif len(at) and len(places):  # The whole query: best of all as a line of its own.
                ends, positions = np.append([-1], tokens.line_ends), tokens.positions.take(at)
                lines = ends.searchsorted(positions)
                shares = np.minimum(1, (one.offsets[-1] + 1) / (ends.take(lines) - ends.take(lines - 1)))
                first_marks = places.searchsorted(own).clip(max=len(places) - 1)
                gains = np.zeros(len(places))
                np.maximum.at(gains, first_marks, one.weight * (PHRASE + LINE * shares**2))
                merits += gains
        self._starts, self._ends, self._first_positions = tokens.chunks_at(tokens.positions.take(chosen))
        self.marks = Marks(self._owners.take(chosen), self._starts, merits, chosen)
        if self._vocabulary.weight < memory.for_snippets:
            memory.snippet_words.append(self._vocabulary)

    def _find(self, highlight: Highlight, searched: Mask) -> Integers:
        """The tokens that a word or phrase takes up, ascending."""
        tokens_of = {word: self._tokens_of(word, searched) for word in dict.fromkeys(highlight.words)}
        if len(highlight.words) == 1:
            return tokens_of[highlight.words[0]]
        places_of = {word: self._places.take(at) for word, at in tokens_of.items()}
        placed = list(zip(highlight.words, highlight.offsets, strict=True))
        first, last = phrases.spans(placed, highlight.slop, places_of.__getitem__)
        if highlight.slop is None:
            first = first[: _MOST_MARKED // len(placed) + 1]
            return union(
                *(tokens_of[word].take(places_of[word].searchsorted(first + offset)) for word, offset in placed)
            )
        return union(
            *(
                tokens_of[word][first.searchsorted(own, "right") > last.searchsorted(own)]
                for word, own in places_of.items()
            )
        )

    def _quoting(self, at: Integers, literal: str) -> Integers:
        """Those tokens that stand among these characters: the "a" of "-a", and no other."""
        starts, ends, _ = self._tokens.chunks_at(self._tokens.positions.take(at))
        wanted, reach = phrases.plain(literal), len(literal.strip()) - 1
        surroundings = (
            self._texts[owner][max(0, start - reach) : end + reach]
            for owner, start, end in zip(self._owners.take(at).tolist(), starts.tolist(), ends.tolist(), strict=True)
        )
        return at.compress([wanted in phrases.plain(" " + text) for text in surroundings])

    def _tokens_of(self, word: Wanted, searched: Mask) -> Integers:
        if word not in self._found:
            self._found[word] = self._vocabulary.accepted(word, self._tokens.words).nonzero()[0]
        at = self._found[word]
        return at[searched.take(self._owners.take(at))]

    def span(self, mark: int) -> tuple[int, int]:
        """Where a mark's word is in its text. A pair of unspaced characters, or a joined spelling, takes up several."""
        owner, start, end = self.marks.texts.item(mark), self._starts.item(mark), self._ends.item(mark)
        chunk = self._texts[owner][start:end]
        if chunk.isascii() and chunk.isalnum():
            return start, end
        if (owner, start) not in self._chunks:
            self._chunks[owner, start] = list(locate(chunk, self._vocabulary.protected))
        words, token = self._chunks[owner, start], self.marks.tokens.item(mark)
        first = last = min(self._tokens.positions.item(token) - self._first_positions.item(mark), len(words) - 1)
        spelling, covered = (
            self._vocabulary.spellings[self._tokens.words.item(token)].removeprefix(MARK),
            words[first].spelling,
        )
        while covered != spelling and last + 1 < len(words) and spelling.startswith(covered + words[last + 1].spelling):
            last += 1
            covered += words[last].spelling
        return start + words[first].start, start + words[last].end
