"""Which terms a typed word stands for. Nothing is capped, so no document is hidden."""

from array import array
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from bm25db.analysis.folding import fold
from bm25db.query.tree import Word
from bm25db.store import Reader


class Tier(NamedTuple):
    """Terms that are equally close to what was typed."""

    edits: int
    label: str
    terms: str  # With spaces between them: a short prefix has tens of thousands.
    ids: Sequence[int]
    documents: int | None  # How many have the term, if there is just one.


def own_terms(reader: Reader, spelling: str) -> tuple[str, ...]:
    """A word's stem, and those of the indexed words that differ from it only in their accents."""
    stem = reader.analyzer.term(spelling)
    if reader.analyzer.folds_first and not reader.is_stale:
        return (stem,)
    stored = {row.term for row in reader.dictionary.find_words([fold(spelling)])}
    if reader.is_stale:
        return tuple(sorted(stored or _stored_stems(reader).get(stem, set())))
    return tuple(sorted({stem, *stored}))


def _stored_stems(reader: Reader) -> dict[str, set[str]]:
    """For an index that another stemmer wrote: from this stemmer's terms to the stored ones."""

    def compute() -> dict[str, set[str]]:
        rows, stems = reader.dictionary.words_starting(""), defaultdict(set)
        for row, stem in zip(rows, reader.analyzer.terms([row.spelling for row in rows]), strict=True):
            stems[stem].add(row.term)
        return stems

    return reader.once("stems", compute)


def expand(reader: Reader, word: Word, own: Sequence[str]) -> list[Tier]:
    """The tiers that have terms, closest first."""
    found: list[tuple[int, str, Sequence[tuple[str, int, int]]]] = [
        (0, repr(word.spelling), reader.dictionary.find_terms(own))
    ]
    if word.prefix:
        found.append((0, f"completions of {word.spelling!r}", _completions(reader, prefixes(word.spelling))))
    if word.edits:
        typed = fold(word.spelling)
        near = near_words(all_words(reader), typed, word.edits)
        for edits in range(1, word.edits + 1):
            words = reader.dictionary.find_words([other for other in near if near[other] == edits])
            rows: Sequence[tuple[str, int, int]] = reader.dictionary.find_terms(list({row.term for row in words}))
            found.append((edits, f"words {edits} edit{'s' * (edits > 1)} from {word.spelling!r}", rows))
        if word.prefix and not (found[0][2] or found[1][2]):
            starts = near_words(list({other[: len(typed)] for other in all_words(reader)}), typed, 1)
            found.append((1, f"completions of a misspelt {word.spelling!r}", _completions(reader, [*starts])))
    tiers: list[Tier] = []
    for edits, label, rows in found:
        for tier in tiers:
            seen = set(tier.ids)
            rows = [row for row in rows if row[1] not in seen]
        if rows:
            terms, ids = " ".join([row[0] for row in rows]), array("q", [row[1] for row in rows])
            tiers.append(Tier(edits, label, terms, ids, rows[0][2] if len(rows) == 1 else None))
    return tiers


def prefixes(spelling: str) -> list[str]:
    """Folding may keep or drop an unfinished word's apostrophe, and a Korean syllable may still get its last letter."""
    parts, typed = list(map(fold, spelling.split("'"))), fold(spelling)
    finals = 27 if "가" <= typed[-1] <= "힣" and (ord(typed[-1]) - ord("가")) % 28 == 0 else 0
    syllables = (typed[:-1] + chr(ord(typed[-1]) + final) for final in range(1, finals + 1))
    return list({typed, "'".join(parts), "".join(parts), *syllables})


def _completions(reader: Reader, starts: Sequence[str]) -> list[tuple[str, int, int]]:
    return list(dict.fromkeys(row for start in starts for row in reader.dictionary.completing_terms(start)))


def all_words(reader: Reader) -> list[str]:
    return reader.once("words", lambda: reader.dictionary.all_words())


def near_words(words: list[str], typed: str, edits: int) -> dict[str, int]:
    """The distance of each word within `edits` insertions, deletions, changes or swaps of neighbours."""
    from rapidfuzz import distance, process  # Slow to import, and most searches need none.

    found = process.extract(typed, words, scorer=distance.OSA.distance, score_cutoff=edits, limit=None)
    return {word: int(away) for word, away, _ in found}
