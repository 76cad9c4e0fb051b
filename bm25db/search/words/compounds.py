"""Which words have another as a part, in the languages that write compounds as one. There is no dictionary."""

from collections.abc import Callable
from typing import NamedTuple

from bm25db.analysis.analyzer import Analyzer
from bm25db.analysis.folding import fold

_SHORTEST_IN_COMPOUND = 4  # A shorter word turns up inside others by chance.
_SHORTEST_STEM = 5  # That of "Schule" is in "Schulbuch", but that of "Karte" is in "Kartoffel" too.
SHORTEST_BEFORE, SHORTEST_AFTER = 3, 4  # Less beside a word is a prefix or an ending, not another word.
VOWELS = "aeiouy"  # What stands before a part has one, so "Wein" is not in "Schwein".


class Parts(NamedTuple):
    terms: tuple[str, ...]  # What the end of a compound may stem to.
    roots: set[str]  # How that end may begin.
    fronts: set[str]  # How the word may be written further up.


def compound_parts(analyzer: Analyzer, spelling: str) -> Parts | None:
    typed = fold(spelling)
    if len(typed) < _SHORTEST_IN_COMPOUND or not typed.isalpha() or analyzer.is_stop_word(spelling):
        return None
    (terms,) = analyzer.terms([spelling])
    # A stem need not be the start of its words: that of "huizen" is "huis".
    shared = typed
    while len(shared) > _SHORTEST_IN_COMPOUND and not all(term.startswith(shared) for term in terms):
        shared = shared[:-1]
    roots = {shared, *(term for term in terms if len(term) >= _SHORTEST_IN_COMPOUND and not term.startswith(shared))}
    return Parts(terms, roots, {typed, *(term for term in terms if len(term) >= _SHORTEST_STEM)})


def compounds(analyzer: Analyzer, containing: Callable[[str], list[str]], spelling: str, unfinished: bool) -> list[str]:
    """The words that have this one as a part: at their end in any inflection, or further up as typed or as its stem.

    `containing` lists the folded words in which a text stands.
    """
    typed = fold(spelling)
    if not (parts := compound_parts(analyzer, spelling)):
        return []
    terms, roots, fronts = parts
    tails = [
        (word, at)
        for root in roots
        for word in containing(root)
        for at in {word.find(root), word.rfind(root)}
        if at == 0 or (at >= SHORTEST_BEFORE and any(vowel in word[:at] for vowel in VOWELS))
    ]
    stems = analyzer.terms([word[at:] for word, at in tails])
    return [
        word
        for (word, at), theirs in zip(tails, stems, strict=True)
        if (
            at
            and (word[at:] == typed or (unfinished and word.startswith(typed, at)) or not set(terms).isdisjoint(theirs))
        )
        or any(word.startswith(front, at) and len(word) - at - len(front) >= SHORTEST_AFTER for front in fronts)
    ]
