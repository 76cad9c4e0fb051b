"""Which indexed words are forms of a typed word."""

from collections.abc import Sequence
from typing import NamedTuple

from bm25db.analysis.folding import fold
from bm25db.analysis.loose import MARK
from bm25db.store import Reader, TermRow

_REMEMBERED = 20_000


class Forms(NamedTuple):
    """The spellings that share a term with a word, each with its id."""

    written: dict[str, int]
    loose: dict[str, int]
    documents: int | None  # How many have a written one, if that is stored.


_NONE = Forms({}, {}, 0)


def forms_of(reader: Reader, spellings: Sequence[str]) -> list[Forms]:
    """All of them are looked up at once, and remembered until the next commit."""
    known: dict[str, Forms] = reader.once("forms", dict)
    found = {spelling: forms for spelling in spellings if (forms := known.get(spelling))}
    if unknown := [spelling for spelling in spellings if spelling not in found]:
        terms = _terms(reader, unknown)
        rows = {row.term: row for row in reader.find_terms([term for own in terms for term in own])}
        for spelling, own in zip(unknown, terms, strict=True):
            found[spelling] = _forms([rows[term] for term in own if term in rows])
        if len(known) > _REMEMBERED:
            known.clear()
        known.update(found)
    return [found[spelling] for spelling in spellings]


def _terms(reader: Reader, spellings: list[str]) -> list[tuple[str, ...]]:
    """A word's own terms, and those of the indexed words that differ from it only in their accents."""
    analyzer = reader.analyzer
    terms = analyzer.terms(spellings)
    if keys := [fold(spelling) for spelling in spellings if analyzer.stem_depends_on_marks(spelling)]:
        rows = reader.dictionary.find_words(keys)
        alike: dict[str, tuple[str, ...]] = {}
        for row, theirs in zip(rows, analyzer.terms([row.spelling.removeprefix(MARK) for row in rows]), strict=True):
            alike[row.word] = (*alike.get(row.word, ()), *theirs)
        terms = [
            tuple(dict.fromkeys((*own, *alike.get(fold(spelling), ()))))
            if analyzer.stem_depends_on_marks(spelling)
            else own
            for spelling, own in zip(spellings, terms, strict=True)
        ]
    return terms


def _forms(rows: list[TermRow]) -> Forms:
    if not rows:
        return _NONE
    written, loose = {}, {}
    for row in rows:
        for spelling, id in row.words.items():
            if spelling[0] == MARK:
                loose[spelling] = id
            else:
                written[spelling] = id
    return Forms(written, loose, rows[0].documents if len(rows) == 1 else None)
