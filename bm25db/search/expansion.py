"""Which terms a typed word stands for. Nothing is capped, so no document is hidden."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from bm25db.analysis.folding import fold
from bm25db.query.tree import Word
from bm25db.store import dictionary
from bm25db.store.snapshot import Reader


class Tier(NamedTuple):
    """Terms that are equally close to what was typed."""

    edits: int
    label: str
    terms: dict[str, int]  # With their ids.


def own_terms(reader: Reader, spelling: str) -> tuple[str, ...]:
    """A word's stem, and those of the indexed words that differ from it only in their accents."""
    stem = reader.analyzer.term(spelling)
    if reader.analyzer.folds_first and not reader.snapshot.stale:
        return (stem,)
    stored = {row.term for row in dictionary.find_words(reader.db, [fold(spelling)])}
    if reader.snapshot.stale:
        return tuple(sorted(stored or _stored_stems(reader).get(stem, set())))
    return tuple(sorted({stem, *stored}))


def _stored_stems(reader: Reader) -> dict[str, set[str]]:
    """For an index that another stemmer wrote: from this stemmer's terms to the stored ones."""

    def compute() -> dict[str, set[str]]:
        rows, stems = dictionary.words_starting(reader.db, ""), defaultdict(set)
        for row, stem in zip(rows, reader.analyzer.terms([row.spelling for row in rows]), strict=True):
            stems[stem].add(row.term)
        return stems

    return reader.snapshot.memory.keep("stems", reader.snapshot.token, compute)


def expand(reader: Reader, word: Word, own: Sequence[str]) -> list[Tier]:
    """The tiers that have terms, closest first."""
    tiers = [Tier(0, repr(word.spelling), dictionary.term_ids(reader.db, own))]
    if word.prefix or word.edits:
        typed = fold(word.spelling)
        if word.prefix:
            tiers.append(Tier(0, f"completions of {word.spelling!r}", _completions(reader, prefixes(word.spelling))))
        if word.edits:
            near = near_words(all_words(reader), typed, word.edits)
            for edits in range(1, word.edits + 1):
                rows = dictionary.find_words(reader.db, [other for other in near if near[other] == edits])
                terms = dictionary.term_ids(reader.db, list({row.term for row in rows}))
                tiers.append(Tier(edits, f"words {edits} edit{'s' * (edits > 1)} from {word.spelling!r}", terms))
            if word.prefix and not (tiers[0].terms or tiers[1].terms):
                starts = near_words(list({other[: len(typed)] for other in all_words(reader)}), typed, 1)
                tiers.append(Tier(1, f"completions of a misspelt {word.spelling!r}", _completions(reader, [*starts])))
        seen: set[str] = set()
        for tier in tiers:
            for term in seen & tier.terms.keys():
                del tier.terms[term]
            seen.update(tier.terms)
    return [tier for tier in tiers if tier.terms]


def prefixes(spelling: str) -> list[str]:
    """Folding drops the apostrophe of an unfinished "we'l", but keeps that of "we'll"."""
    return list({fold(spelling), "'".join(map(fold, spelling.split("'")))})


def _completions(reader: Reader, starts: Sequence[str]) -> dict[str, int]:
    return {term: id for start in starts for term, id in dictionary.completing_terms(reader.db, start)}


def all_words(reader: Reader) -> list[str]:
    return reader.snapshot.memory.keep("words", reader.snapshot.token, lambda: dictionary.all_words(reader.db))


def near_words(words: list[str], typed: str, edits: int) -> dict[str, int]:
    """The distance of each word within `edits` insertions, deletions, changes or swaps of neighbours."""
    from rapidfuzz import distance, process  # Slow to import, and most searches need none.

    found = process.extract(typed, words, scorer=distance.OSA.distance, score_cutoff=edits, limit=None)
    return {word: int(away) for word, away, _ in found}
