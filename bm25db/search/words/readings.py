"""What a typed word may stand for in an index, closest first. No rule here asks which documents there are."""

from collections.abc import Callable

from bm25db.analysis.analyzer import Analyzer
from bm25db.analysis.folding import fold
from bm25db.query import tree
from bm25db.query.box import spacing
from bm25db.search.primitives import (
    COMPOUND,
    COMPOUND_START,
    FORMS,
    LOOSE,
    PATTERN,
    SLIPPED_START,
    SLIPS,
    START,
    WRITTEN,
    Pieces,
    Scope,
    Words,
)

_SHORTEST_SLIPPED_START = 4  # One edit from fewer letters is the start of a large share of all words.


def itself(word: tree.Word) -> Words:
    if "*" in word.spelling:
        return ((PATTERN, fold(word.spelling)),)
    if word.exact:
        return ((WRITTEN, word.spelling),)
    return ((FORMS, word.spelling), (LOOSE, word.spelling)) if word.part else ((FORMS, word.spelling),)


def completed(word: tree.Word) -> Words:
    """The word itself and, if it is unfinished, its completions."""
    return (*itself(word), *((START, start) for start in starts(word.spelling))) if word.prefix else itself(word)


def starts(spelling: str) -> list[str]:
    """Folding may keep or drop an unfinished word's apostrophe, and a Korean syllable may still get its last letter."""
    parts, typed = list(map(fold, spelling.split("'"))), fold(spelling)
    finals = 27 if "가" <= typed[-1] <= "힣" and (ord(typed[-1]) - ord("가")) % 28 == 0 else 0
    syllables = (typed[:-1] + chr(ord(typed[-1]) + final) for final in range(1, finals + 1))
    return sorted({typed, "'".join(parts), "".join(parts), *syllables})


def respelt(node: tree.Loose, analyzer: Analyzer) -> Words:
    """Where it is a loose spelling or a part of a compound, or stands as one of its other spellings."""
    found = [(way, other) for other in node.others for way in (FORMS, LOOSE)]
    if node.spelling:
        found.append((LOOSE, node.spelling))
        if analyzer.makes_compounds:
            found.append((COMPOUND_START if node.unfinished else COMPOUND, node.spelling))
    return tuple(found)


def misspelt(word: tree.Word) -> list[Words]:
    typed = fold(word.spelling)
    found: list[Words] = [((way, typed),) for way in SLIPS[: word.edits]]
    if word.edits and word.prefix and len(typed) >= _SHORTEST_SLIPPED_START:
        found.append(((SLIPPED_START, typed),))
    return found


def in_pieces(spelling: str, unfinished: bool, scope: Scope, analyzer: Analyzer) -> Pieces:
    """Only the last piece may be inflected. A number may begin or end in a loose spelling, as 2.5 in 2.5kg."""
    found = []
    for start, end, pieces in spacing.pieces(spelling, analyzer):
        is_last = end == len(spelling)
        words = [(FORMS if is_last else WRITTEN, piece) for piece in pieces]
        if (is_last or not start) and not spelling.isalpha():
            words += [(LOOSE, piece) for piece in pieces]
        if is_last and unfinished:
            words.append((START, fold(spelling[start:])))
        found.append((start, end, tuple(words)))
    return Pieces(spelling, tuple(found), scope)


def of_present(node: Pieces, present: Callable[[Words], Words]) -> Pieces:
    """Only the pieces that the index has, and from which the rest of the word can be made too."""
    kept, leads_to_end = [], {len(node.spelling)}
    for start, end, words in reversed(node.pieces):
        if end in leads_to_end and (words := present(words)):
            kept.append((start, end, words))
            leads_to_end.add(start)
    return Pieces(node.spelling, tuple(reversed(kept)) if 0 in leads_to_end else (), node.scope)
