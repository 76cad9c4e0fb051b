"""Texts -> what the server indexes. The analysis is ours, and the server only cuts at spaces and bars.

`words` has all of a document's texts, with several tokens at each position. A token's first letter says what it is.
`counts` has the same tokens without positions, each behind the id of its field, and `lengths` has each field's words.
"""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from bm25db.analysis.analyzer import Analyzer
from bm25db.analysis.folding import fold
from bm25db.analysis.loose import MARK
from bm25db.analysis.vocabulary import Tokens, Vocabulary
from bm25db.arrays import is_first
from bm25db.cluster.schema import digest
from bm25db.cluster.server import Json

STEM, FOLDED, ACCENTED, LOOSE, LOOSE_FOLDED, FIELD, LINE = "swaljfn"
COMPLETED = FOLDED + LOOSE_FOLDED  # The kinds of token that an unfinished word can be the start of.
SHORT_LINE = 16  # The first word of a line up to this long has LINE with that length, and its last word LINE alone.
LENGTH_BITS = 23  # The low bits of a number in `lengths`. The others are the field's id.


@lru_cache(10_000)
def field_id(name: str) -> str:
    return digest(name, size=5)


def field_number(name: str) -> int:
    return int(field_id(name), 16)


def as_typed(spelling: str) -> str:
    return FOLDED + spelling if fold(spelling) == spelling else ACCENTED + spelling


def analysed(analyzer: Analyzer, documents: Sequence[Sequence[tuple[str, str]]]) -> list[Json]:
    """For the fields and texts of each document: its `words`, `counts`, `lengths` and `fields`."""
    vocabulary, texts = Vocabulary(), [pair for document in documents for pair in document]
    if not texts:
        return [{} for _ in documents]
    tokens = vocabulary.tokens_to_index([text for _, text in texts])
    by_spelling = _tokens_of(analyzer, vocabulary.spellings)
    stacks = ["|".join(own) for own in by_spelling]
    numbers, lines = tokens.words.tolist(), _line_tokens(tokens)
    sizes = iter(zip(tokens.counts.tolist(), np.diff(tokens.bounds).tolist(), strict=True))
    found, start = [], 0
    for document in documents:
        words: list[str] = []
        counts: Counter[str] = Counter()
        lengths: Counter[str] = Counter()
        for (field, _), (size, length) in zip(document, sizes, strict=False):
            if size:
                id, own, own_lines = field_id(field), numbers[start : start + size], lines[start : start + size]
                parts = (
                    f"|{stacks[number]}" if line is None else f" {FIELD}{id}|{line}{stacks[number]}"
                    for number, line in zip(own, own_lines, strict=True)
                )
                words.append("".join(parts))
                counts.update(id + token for number in own for token in by_spelling[number])
                lengths[field] += length
            start += size
        packed = [field_number(name) << LENGTH_BITS | min(n, (1 << LENGTH_BITS) - 1) for name, n in lengths.items()]
        counted = " ".join(f"{token}|{count}" for token, count in counts.items())
        found.append({"words": words, "counts": counted, "lengths": packed, "fields": list(lengths)})
    return found


def _tokens_of(analyzer: Analyzer, spellings: list[str]) -> list[list[str]]:
    found = []
    for spelling, terms in zip(spellings, analyzer.terms([one.removeprefix(MARK) for one in spellings]), strict=True):
        if spelling.startswith(MARK):
            found.append([*(LOOSE + term for term in terms), LOOSE_FOLDED + fold(spelling.removeprefix(MARK))])
        else:
            found.append([*(STEM + term for term in terms), *{FOLDED + fold(spelling), as_typed(spelling)}])
    return found


def _line_tokens(tokens: Tokens) -> list[str | None]:
    """For the first token at each position, what tells that a short line starts or ends there. None for the others."""
    marks: dict[int, str] = {}
    for end, length in zip(tokens.line_ends.tolist(), np.diff(tokens.line_ends, prepend=-1).tolist(), strict=True):
        if 0 < length <= SHORT_LINE:
            marks[end] = f"{LINE}|"
            marks[end + 1 - length] = f"{LINE}{length}|"
    firsts = is_first(tokens.positions).tolist()
    return [marks.get(at, "") if first else None for at, first in zip(tokens.positions.tolist(), firsts, strict=True)]
