"""Which words of a file's dictionary a `Words` stands for. Nothing is capped, so no document is hidden."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from bm25db.analysis.folding import fold
from bm25db.analysis.loose import MARK
from bm25db.search.primitives import (
    COMPOUND_START,
    FORMS,
    LOOSE,
    PATTERN,
    SLIPPED_START,
    SLIPS,
    START,
    TYPED,
    WRITTEN,
    Words,
)
from bm25db.search.words.compounds import compounds
from bm25db.store import Reader, TermRow, WordRow, has_stored_set


class Indexed(Struct, frozen=True, gc=False):
    """Some indexed words: those with these spellings, and those that start with one of the folded prefixes."""

    spellings: Sequence[str]
    ids: tuple[int, ...]  # Of them all; but of the completions of one or two letters, only one.
    documents: int | None = None  # How many have one of them, if that is stored.
    prefixes: tuple[str, ...] = ()

    @property
    def nbytes(self) -> int:
        return 60 * len(self.spellings) + 40 * len(self.ids)


_NONE = Indexed((), (), 0)


class IndexedWords:
    """One commit's dictionary. What is looked up is remembered until the next commit."""

    def __init__(self, reader: Reader) -> None:
        self._reader, self.analyzer = reader, reader.analyzer
        self._known: dict[tuple[str, str], Indexed] = reader.remembered("words")

    def look_up(self, way: str, texts: Iterable[str]) -> None:
        """Fetches those that are not remembered, in one statement. LOOSE comes with FORMS, TYPED with WRITTEN."""
        known = self._known
        if unknown := [text for text in texts if (way, text) not in known]:
            known.update(self._by_term(unknown) if way in (FORMS, LOOSE) else self._by_word(unknown))

    def _by_term(self, texts: list[str]) -> dict[tuple[str, str], Indexed]:
        terms, found = self.analyzer.terms(texts), {}
        rows = {row.term: row for row in self._reader.find_terms([term for own in terms for term in own])}
        for text, own in zip(texts, terms, strict=True):
            present = [rows[term] for term in own if term in rows]
            found[FORMS, text], found[LOOSE, text] = _forms(present) if present else (_NONE, _NONE)
        return found

    def _by_word(self, texts: list[str]) -> dict[tuple[str, str], Indexed]:
        keys, found = list(map(fold, texts)), {}
        rows: dict[str, list[WordRow]] = {key: [] for key in keys}
        for row in self._reader.dictionary.find_words(keys):
            rows[row.word].append(row)
        for text, key in zip(texts, keys, strict=True):
            found[WRITTEN, text] = written = _written(rows[key])
            is_alike = written.spellings == (text,)
            found[TYPED, text] = written if is_alike else _written([row for row in rows[key] if row.spelling == text])
        return found

    def has_other_forms(self, spelling: str) -> bool:
        return len(self.find(((FORMS, spelling),)).ids) > 1

    def present(self, words: Words) -> Words:
        known = self._known
        return tuple([way for way in words if (known.get(way) or self._fetched(*way)).ids])

    def find(self, words: Words) -> Indexed:
        if len(words) == 1:
            return self._known.get(words[0]) or self._fetched(*words[0])
        return self._reader.cache.get(words, lambda: _united([self.find((way,)) for way in words]))

    def every_id(self, found: Indexed) -> tuple[int, ...]:
        """Also those of the completions of one or two letters, which are many."""
        if not (starts := [start for start in found.prefixes if has_stored_set(start)]):
            return found.ids
        return self._reader.cache.get((found.ids, *starts), lambda: _united([found, self._starting(starts)])).ids

    def _fetched(self, way: str, text: str) -> Indexed:
        if way not in (FORMS, LOOSE, WRITTEN, TYPED):
            return self._reader.cache.get((way, text), lambda: self._searched(way, text))
        self.look_up(way, [text])
        return self._known[way, text]

    def _searched(self, way: str, text: str) -> Indexed:
        if way == START:
            return self._starting([text], 1 if has_stored_set(text) else -1)
        reader, words = self._reader, self._reader.word_list()
        if way == SLIPPED_START:
            return self._starting(sorted(words.near_starts(text)))
        if way in SLIPS:
            edits = SLIPS.index(way) + 1
            near = [word for word, away in words.near(text, edits).items() if away == edits]
            return _united([_written(reader.dictionary.find_words(near)), _forms(reader.find_terms(near))[0]])
        if way == PATTERN:
            return _written(reader.dictionary.find_words(words.fitting(text)))
        found = compounds(self.analyzer, words.containing, text, way == COMPOUND_START)
        return _written(reader.dictionary.find_words([word for word in found if word not in self.analyzer.protected]))

    def _starting(self, prefixes: list[str], limit: int = -1) -> Indexed:
        ids = [id for prefix in prefixes for id in self._reader.dictionary.ids_starting(prefix, limit)]
        return Indexed((), tuple(ids), None, tuple(prefixes))


def _united(parts: list[Indexed]) -> Indexed:
    parts = [part for part in parts if part.ids]
    if len(parts) < 2:
        return parts[0] if parts else _NONE
    ids = tuple(dict.fromkeys([id for part in parts for id in part.ids]))
    spellings = [spelling for part in parts for spelling in part.spellings]
    return Indexed(spellings, ids, None, tuple([prefix for part in parts for prefix in part.prefixes]))


def _written(rows: list[WordRow]) -> Indexed:
    rows = [row for row in rows if row.spelling[0] != MARK]
    documents = rows[0].documents if len(rows) == 1 else None if rows else 0
    _, spellings, ids, _ = zip(*rows, strict=True) if rows else [()] * 4
    return Indexed(spellings, ids, documents)


def _forms(rows: list[TermRow]) -> tuple[Indexed, Indexed]:
    """The written spellings of some terms, and the loose ones."""
    written, loose = {}, {}
    for row in rows:
        for spelling, id in row.words.items():
            if spelling[0] == MARK:
                loose[spelling] = id
            else:
                written[spelling] = id
    return (
        Indexed(tuple(written), tuple(written.values()), rows[0].documents if len(rows) == 1 else None),
        Indexed(tuple(loose), tuple(loose.values())) if loose else _NONE,
    )
