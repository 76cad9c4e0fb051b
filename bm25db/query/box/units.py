"""Grouping the words of a query: those that match only together, and those that punctuation links."""

from collections.abc import Iterator
from typing import TypeAlias

from bm25db.analysis import words
from bm25db.analysis.folding import normalize
from bm25db.query.tree import Node, Phrase, Word

Unit: TypeAlias = list[words.Occurrence]  # One word, or some that match only together.


def chains_of(text: str, protected: words.Protected) -> Iterator[list[Unit]]:
    """Each chain holds the units that punctuation links without a space, as in "well-known"."""
    chain: list[Unit] = []
    address = False
    for word in words.split(text, protected):
        if chain:
            before = chain[-1][-1]
            gap = text[before.end : word.start]
            if gap != " " and _joins(before, gap, word):
                chain[-1].append(word)
                address |= gap == "@"
                continue
            if not gap or " " in gap or not gap.isprintable() or words.is_unspaced(before.spelling + word.spelling):
                yield [[part for unit in chain for part in unit]] if address else chain
                chain, address = [], False
        chain.append([word])
    if chain:
        yield [[part for unit in chain for part in unit]] if address else chain


def _joins(before: words.Occurrence, gap: str, word: words.Occurrence) -> bool:
    unspaced = words.is_unspaced(before.spelling), words.is_unspaced(word.spelling)
    if any(unspaced):
        return all(unspaced) and not gap
    if gap in (",", ":"):  # 1,000 and 10:30
        return before.spelling[-1].isdigit() and word.spelling[0].isdigit()
    return gap in (".", "@", "_", "__")


def phrase(
    text: str,
    slop: int | None = None,
    literal: str | None = None,
    prefix: bool = False,
    exact: bool = False,
    *,
    protected: words.Protected,
) -> Node | None:
    found = list(words.split(normalize(text), protected))
    return in_order(found, prefix, slop, literal, exact) if found else None


def fitting(pattern: str, protected: words.Protected) -> Node:
    """The words that fit a pattern with stars. In `*024-0042*`, the first word may start earlier and the last go on."""
    found = list(words.split(pattern, protected))
    if len(found) < 2 or "*" in pattern[found[0].end : found[-1].start]:
        return Word(pattern)
    node = in_order(found, pattern.endswith("*"), exact=True)
    if not isinstance(node, Phrase) or words.is_unspaced(found[0].spelling):
        return node
    return Phrase((Word("*" + found[0].spelling), *node.words[1:]), node.offsets)


def in_order(
    found: Unit, prefix: bool, slop: int | None = None, literal: str | None = None, exact: bool = False
) -> Node:
    spellings, offsets = placed(found)
    nodes = tuple(
        Word(spelling, prefix and at == len(offsets), exact=exact) for at, spelling in enumerate(spellings, 1)
    )
    return nodes[0] if len(nodes) == 1 and literal is None else Phrase(nodes, offsets, slop, literal)


def placed(found: Unit) -> tuple[tuple[str, ...], tuple[int, ...]]:
    """The spellings to look up for some words in a row, and their offsets. Unspaced characters go in pairs."""
    spellings, offsets, paired = [], [], False
    for offset, word in enumerate(found):
        pairs = bool(word.parts) and words.is_unspaced(word.spelling) and offset + 1 < len(found)
        if pairs or not paired:  # The last character of a run is covered by the pair before it.
            spellings.append(word.parts[0] if pairs else word.spelling)
            offsets.append(offset)
        paired = pairs
    return tuple(spellings), tuple(offsets)
