"""The best passage of a hit, with its matches marked.

All of a document is analysed at array speed to choose the passage. Only the text round it is read word by word.
"""

import html
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import regex

from bm25db.analysis.vocabulary import Vocabulary
from bm25db.analysis.words import is_unspaced, locate
from bm25db.arrays import Integers, is_first, union
from bm25db.records import Record
from bm25db.search import phrases
from bm25db.search.matches import Highlight
from bm25db.store import Reader

LENGTH = 200  # Characters.
CLOSE_WORDS = 24  # The words within which matches count as together.

_TEXT_SHIFT = 32
_MOST_MARKED = 1_000_000  # Words of one phrase. Only a text that repeats itself has more.
_PIECE = regex.compile(r"(?s).{1,1500}[^\s。，、]*+\s*+")
_SENTENCE_START = regex.compile(r"(?:[.!?]\s|[。！？]|\n\s*\n)\s*")
_SPACE = regex.compile(r"\s+")
_LAST_SPACE = regex.compile(r"(?r)\s+")
_CLUSTER = regex.compile(r"\X")


@dataclass(frozen=True)
class Snippet:
    """`text` is a piece of the document's `field`, unchanged, and `spans` are offsets into it.

    `before` and `after` tell whether the field's text goes on there.
    """

    field: str
    text: str
    spans: list[tuple[int, int]]
    before: bool = False
    after: bool = False

    @property
    def html(self) -> str:
        """The text, escaped, with each match in a <mark> element."""
        return "".join(
            f"<mark>{html.escape(part)}</mark>" if marked else html.escape(part) for part, marked in self.parts()
        )

    def parts(self) -> list[tuple[str, bool]]:
        """The text in pieces, each with whether it is a match."""
        cuts = [0, *(cut for span in self.spans for cut in span), len(self.text)]
        return [(self.text[start:end], at % 2 == 1) for at, (start, end) in enumerate(pairwise(cuts)) if start < end]


class _Piece(NamedTuple):
    text: int
    start: int
    end: int


class Snippets:
    def __init__(self, reader: Reader, highlights: Sequence[Highlight]) -> None:
        self._fields = reader.settings.weights
        self._highlights = list(dict.fromkeys(highlights))
        self._vocabulary = Vocabulary()

    def of(self, record: Record) -> Snippet:
        texts = list(record.texts(self._fields)) or [("", "")]
        sizes: Counter[str] = Counter()
        for field, text in texts:
            sizes[field] += len(text)
        body = max(sizes, key=sizes.__getitem__)
        pieces = [_Piece(at, *piece.span()) for at, (_, text) in enumerate(texts) for piece in _PIECE.finditer(text)]
        firsts, marked = self._mark(texts, pieces)
        if not marked:
            return _cut(body, next(text for field, text in texts if field == body), [], 0)

        # The page shows the title anyway, so a match in the longest field counts double.
        every = union(*(places for places, _ in marked))
        merit = 0.01 * (every.searchsorted(every + CLOSE_WORDS) - np.arange(len(every)))
        for places, weight in marked:
            merit += (weight + 0.1) * (places.searchsorted(every + CLOSE_WORDS) > places.searchsorted(every))
        merit *= np.array([1 + (field == body) for field, _ in texts]).take(every >> _TEXT_SHIFT)
        best = every.item(merit.argmax())

        at = bisect_right(firsts, best) - 1
        near = [other for other in (at - 1, at, at + 1) if 0 <= other < len(pieces)]
        near = [other for other in near if pieces[other].text == pieces[at].text]
        (field, text), start, first = texts[pieces[at].text], pieces[near[0]].start, firsts[near[0]]
        words = list(locate(text[start : pieces[near[-1]].end]))
        spans = {
            place: (start + words[place - first].start, start + words[place - first].end)
            for place in every[(every >= first) & (every < first + len(words))].tolist()
        }
        return _cut(field, text, list(spans.values()), spans.get(best, (start,))[0])

    def _mark(
        self, texts: list[tuple[str, str]], pieces: list[_Piece]
    ) -> tuple[list[int], list[tuple[Integers, float]]]:
        """The place of each piece's first word, and the places and weight of each highlight that is found."""
        vocabulary = self._vocabulary
        tokens = vocabulary.tokens([texts[piece.text][1][piece.start : piece.end] for piece in pieces])
        owners = np.array([piece.text for piece in pieces], np.int64)
        firsts = (owners << _TEXT_SHIFT) + tokens.bounds[:-1]
        places = (owners << _TEXT_SHIFT).repeat(tokens.counts) + tokens.positions
        terms = tokens.words
        present = {vocabulary.spellings[term]: term for term in union(terms).tolist()}
        marked = []
        for words, offsets, slop, fields, weight in self._highlights:
            numbers = {word: [present[one] for one in present if word.accepts(one)] for word in set(words)}
            if not all(numbers.values()):
                continue
            searched = np.array([field in fields for field, _ in texts]).take(places >> _TEXT_SHIFT)
            tokens_of = {word: (np.isin(terms, wanted) & searched).nonzero()[0] for word, wanted in numbers.items()}
            places_of = {word: places.take(at) for word, at in tokens_of.items()}
            placed = list(zip(words, offsets, strict=True))
            first, last = phrases.spans(placed, slop, places_of.__getitem__)
            if not len(first):
                continue
            if slop is None:
                first = first[: _MOST_MARKED // len(words) + 1]
                found = [tokens_of[word].take(places_of[word].searchsorted(first + offset)) for word, offset in placed]
            else:
                found = [
                    tokens_of[word][first.searchsorted(own, "right") > last.searchsorted(own)]
                    for word, own in places_of.items()
                ]
            chosen = np.concatenate(found)
            parts = chosen[~is_first(places).take(chosen)]  # A pair of unspaced characters also covers the next place.
            pairs = [at for at in parts.tolist() if is_unspaced(vocabulary.spellings[tokens.words[at]])]
            marked.append((union(places.take(chosen), places[pairs] + 1), weight))
        return firsts.tolist(), marked


def _cut(field: str, text: str, spans: list[tuple[int, int]], anchor: int) -> Snippet:
    """About LENGTH characters round the anchor, from the start of a sentence if one is near, and between words."""
    start = max(0, min(anchor - LENGTH // 4, len(text) - LENGTH))
    if start:
        opening = _SENTENCE_START.search(text, start, anchor) or _SPACE.search(text, start, anchor)
        start = opening.end() if opening else min(anchor, _cluster_end(text, start))
    end = len(text)
    if start + LENGTH < end:
        space = _LAST_SPACE.search(text, start + LENGTH - 30, start + LENGTH)
        end = space.start() if space else _cluster_end(text, start + LENGTH)
    merged: list[tuple[int, int]] = []
    for first, last in spans:
        if start <= first < end:
            end = max(end, last)
            touches = merged and first - start <= merged[-1][1]
            merged.append((merged.pop()[0] if touches else first - start, last - start))
    return Snippet(field, text[start:end], merged, start > 0, end < len(text))


def _cluster_end(text: str, at: int) -> int:
    """A cut at or after `at` that leaves accents and emoji whole."""
    return next(cluster.end() for cluster in _CLUSTER.finditer(text, max(0, at - 20)) if cluster.end() >= at)
