"""Regular expressions for the indexed words that a file finds in its list of words, which a cluster lacks."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import product
from string import ascii_lowercase

from bm25db.analysis.analyzer import Analyzer
from bm25db.analysis.folding import fold
from bm25db.cluster.tokens import COMPLETED, FOLDED
from bm25db.search.primitives import COMPOUND_START, PATTERN, SLIPPED_START, START
from bm25db.search.words.compounds import SHORTEST_AFTER, SHORTEST_BEFORE, VOWELS, Parts, compound_parts

_LONGEST_SLIPPED_START = 40


def escaped(text: str) -> str:
    return "".join(letter if letter.isalnum() else "\\" + letter for letter in text)


def one_of(patterns: Iterable[str]) -> str:
    return f"({'|'.join(sorted(patterns))})"


def pattern_of(analyzer: Analyzer, way: str, text: str) -> str | None:
    """None if it names no word."""
    if way == START:
        return f"[{COMPLETED}]{escaped(text)}.*"
    if way == PATTERN:
        return FOLDED + ".*".join(map(escaped, text.split("*")))
    if way == SLIPPED_START:
        return _slipped_starts(text) if len(text) <= _LONGEST_SLIPPED_START else None
    return _compounds(analyzer, text, way == COMPOUND_START)


def _slipped_starts(typed: str) -> str:
    starts = []
    for at in range(len(typed)):
        head, tail = typed[:at], typed[at + 1 :]
        starts += [f"{escaped(head)}.{escaped(tail)}", escaped(head + tail[:1] + typed[at] + tail[1:])]
    return f"[{COMPLETED}]{one_of(starts)}.*"


@lru_cache(1000)
def _compounds(analyzer: Analyzer, spelling: str, unfinished: bool) -> str | None:
    """A pattern for the words that have this one as a part."""
    if not (parts := compound_parts(analyzer, spelling)):
        return None
    before, after = f"(.{{{SHORTEST_BEFORE},}}&.*[{VOWELS}].*)", f".{{{SHORTEST_AFTER},}}"
    typed = escaped(fold(spelling)) + (".*" if unfinished else "")
    as_last = before + one_of([typed, *map(escaped, _inflections(analyzer, parts))])
    further_up = f"({before})?{one_of(map(escaped, parts.fronts))}{after}"
    return FOLDED + one_of([as_last, further_up])


def _inflections(analyzer: Analyzer, parts: Parts) -> set[str]:
    """The server cannot list the words that have a root, so endings are tried, and then a letter on those that fit.

    A compound's own stem would not do: that of "gleichzeitig" ends in "zeit", and that of "Stromrechnung" in "rechn".
    """
    found = parts.roots
    for letters in 3, 1, 1:
        endings = set(map("".join, product(["", *ascii_lowercase], repeat=letters)))
        tried = [word + ending for word in found for ending in endings]
        found = {word for word, own in zip(tried, analyzer.terms(tried), strict=True) if set(own) & set(parts.terms)}
    return found
