"""The words table has every spelling, and the terms table the spellings of each stem. Both count live documents.

words.word      the folded spelling, by which prefixes and quoted words are looked up
words.spelling  as it was written, in lower case; empty if that is the same. A loose spelling starts with its mark
terms.words     a JSON object from each spelling to its id, with "" for the term itself; or just the id of that one
terms.documents leaves the loose ones out

A row goes with its last document. Postings name a word only by its id, which is never reused, so a word that only
deleted documents had is nowhere in the file.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice, starmap
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import ClauseElement, bindparam, func, select, union
from sqlalchemy.dialects import sqlite

from bm25db.analysis.analyzer import Analyzer
from bm25db.analysis.folding import fold
from bm25db.analysis.loose import MARK
from bm25db.store.sqlite.checksums import Checksums, checksum, remainder
from bm25db.store.sqlite.schema import terms, words
from bm25db.store.sqlite.sql import Connection, Insert, Statement, among, damaged, listed, replacing

_LAST_CHARACTER = "\U0010ffff"
_TERMS_AT_ONCE = 4096
_decode_words = msgspec.json.Decoder(dict[str, int] | int).decode


class WordRow(NamedTuple):
    word: str  # Folded.
    spelling: str
    id: int
    documents: int

    @property
    def is_loose(self) -> bool:
        return self.spelling.startswith(MARK)


class TermRow(NamedTuple):
    term: str
    documents: int
    words: dict[str, int]


def folded(spelling: str) -> str:
    """The key of a stored spelling."""
    return fold(spelling.removeprefix(MARK))


def by_term(rows: Sequence[WordRow], analyzer: Analyzer) -> dict[str, dict[str, int]]:
    """What `TermRow.words` must be for each term of these words."""
    found: dict[str, dict[str, int]] = {}
    for row, stems in zip(rows, analyzer.terms([row.spelling.removeprefix(MARK) for row in rows]), strict=True):
        for term in stems:
            found.setdefault(term, {})[row.spelling] = row.id
    return found


def _add_documents(insert: sqlite.Insert) -> ClauseElement:
    stored, change = insert.table.c, insert.excluded.documents
    changes = {"documents": stored.documents + change, "checksum": remainder(stored.checksum + change)}
    return insert.on_conflict_do_update(insert.table.primary_key, set_=changes)


TERM_SUMS = Checksums(terms, terms.c.term + terms.c.words, terms.c.documents)
WORD_SUMS = Checksums(words, words.c.word + words.c.spelling, words.c.id + words.c.documents)
_spelling = func.coalesce(func.nullif(words.c.spelling, ""), words.c.word)
_is_written = func.substr(words.c.spelling, 1, 1) != MARK
_in_range = words.c.word.between(bindparam("low"), bindparam("high"))


def _word_rows() -> Any:
    return select(words.c.word, _spelling, words.c.id, words.c.documents, WORD_SUMS.balanced())


def _terms() -> Any:
    return select(terms.c.term, terms.c.documents, terms.c.words, TERM_SUMS.balanced())


def _ids_in_range() -> Any:
    rows = select(words.c.id, WORD_SUMS.balanced().label("text")).where(_in_range).limit(bindparam("limit")).subquery()
    around = WORD_SUMS.around(bindparam("low"), bindparam("high"))
    return select(func.json_group_array(rows.c.id), around + func.coalesce(func.group_concat(rows.c.text, ""), ""))


_ADD_WORDS = Insert(words, _add_documents)
_ADD_TERMS = Insert(terms, _add_documents)
_WRITE_TERMS = Insert(terms, replacing)
_DROP_WORDS = Statement(
    lambda: (
        words.delete()
        .where(among(words.c.word, "words"), words.c.documents <= 0)
        .returning(words.c.word, words.c.spelling)
    )
)
_DROP_TERMS = Statement(lambda: terms.delete().where(among(terms.c.term, "terms"), terms.c.words == "{}"))
_TERMS = TERM_SUMS.finder(*terms.c[:3])
_TERMS_AFTER = Statement(lambda: _terms().where(terms.c.term > bindparam("after")).order_by("term").limit(10_000))
_COMMONEST_TERMS = Statement(
    lambda: _terms().where(terms.c.documents > 0).order_by(terms.c.documents.desc(), "term").limit(bindparam("limit"))
)
_HAS_TERMS = Statement(lambda: select(terms.c.term).limit(1))
_COUNT_TERMS = Statement(lambda: select(func.count()).where(terms.c.documents > 0))
_WORDS = WORD_SUMS.finder(words.c.word, _spelling, words.c.id, words.c.documents)
_WORDS_IN_RANGE = Statement(lambda: _word_rows().where(_in_range))
_IDS_IN_RANGE = Statement(_ids_in_range)
_COMMONEST_WORDS = Statement(
    lambda: (
        _word_rows()
        .where(_in_range, _is_written)
        .order_by(words.c.documents.desc(), words.c.word)
        .limit(bindparam("limit"))
    )
)
_in_order = union(select(words.c.word).where(_is_written), select(terms.c.term).where(terms.c.documents > 0)).order_by(
    "word"
)
_ALL_WORDS = Statement(lambda: select(func.group_concat(_in_order.subquery().c.word, "\n")))


class Dictionary:
    """The terms and words of the live documents. `check` turns `is_wary` off, to name damaged rows."""

    def __init__(self, db: Connection, is_wary: bool = True) -> None:
        self._db, self._is_wary = db, is_wary

    def find_terms(self, wanted: Iterable[str]) -> list[TermRow]:
        return _term_rows(TERM_SUMS.verified(_TERMS(self._db, wanted)))

    def all_terms(self) -> Iterator[TermRow]:
        after = ""
        while rows := _term_rows(TERM_SUMS.verified(_TERMS_AFTER(self._db, after=after), self._is_wary)):
            yield from rows
            after = rows[-1].term

    def count_terms(self) -> int:
        count: int = _COUNT_TERMS(self._db)[0][0]
        return count

    def commonest_terms(self, limit: int) -> list[TermRow]:
        return _term_rows(TERM_SUMS.verified(_COMMONEST_TERMS(self._db, limit=limit)))

    def find_words(self, keys: Iterable[str]) -> list[WordRow]:
        """Every spelling, loose ones too, that folds to one of these."""
        return list(map(WordRow._make, WORD_SUMS.verified(_WORDS(self._db, keys), self._is_wary)))

    def words_starting(self, prefix: str) -> list[WordRow]:
        rows = _WORDS_IN_RANGE(self._db, **_range_of(prefix))
        return list(map(WordRow._make, WORD_SUMS.verified(rows, self._is_wary)))

    def ids_starting(self, prefix: str, limit: int = -1) -> list[int]:
        [(found,)] = WORD_SUMS.verified(_IDS_IN_RANGE(self._db, **_range_of(prefix), limit=limit))
        ids: list[int] = msgspec.json.decode(found)
        return ids

    def commonest_words(self, prefix: str, limit: int) -> list[WordRow]:
        """Without the loose ones."""
        rows = _COMMONEST_WORDS(self._db, **_range_of(prefix), limit=limit)
        return list(map(WordRow._make, WORD_SUMS.verified(rows)))

    def all_words(self) -> str:
        """Every folded word but the loose ones, and every term of those, in order and each on a line."""
        return _ALL_WORDS(self._db)[0][0] or ""

    def add_to_words(self, rows: Iterable[tuple[str, str, int, int]]) -> None:
        """The rows are like `WordRow`, with a change in place of the count."""
        _ADD_WORDS(
            self._db,
            (
                (word, own := "" if spelling == word else spelling, id, change, checksum(word + own, id + change))
                for word, spelling, id, change in rows
            ),
        )

    def drop_unused_words(self, keys: Sequence[str]) -> list[str]:
        """Returns their spellings."""
        return [spelling or word for word, spelling in _DROP_WORDS(self._db, words=listed(keys))]

    def add_to_terms(self, rows: Iterable[tuple[str, int, Mapping[str, int | None]]]) -> None:
        """Each row is a term, the change in its documents, and its new spellings, or None for those that are gone."""
        if not _HAS_TERMS(self._db):
            return _WRITE_TERMS(self._db, starmap(_stored_term, rows))
        rows = iter(rows)
        while batch := list(islice(rows, _TERMS_AT_ONCE)):
            stored = {row.term: row for row in self.find_terms([term for term, _, patch in batch if patch])}
            _ADD_TERMS(self._db, [_stored_term(*row) for row in batch if row[0] not in stored])
            for term, change, patch in [row for row in batch if row[0] in stored]:
                spellings = {key: id for key, id in {**stored[term].words, **patch}.items() if id is not None}
                stored[term] = TermRow(term, stored[term].documents + change, spellings)
            _WRITE_TERMS(self._db, [_stored_term(*row) for row in stored.values()])
        return None

    def drop_unused_terms(self, candidates: Sequence[str]) -> None:
        _DROP_TERMS(self._db, terms=listed(candidates))


def _range_of(prefix: str) -> dict[str, str]:
    return {"low": prefix, "high": prefix + _LAST_CHARACTER}


def _stored_term(term: str, documents: int, spellings: Mapping[str, int | None]) -> tuple[str, int, str, int]:
    if len(spellings) == 1 and term in spellings:
        text = str(spellings[term])
    else:
        text = msgspec.json.encode({"" if key == term else key: id for key, id in spellings.items()}).decode()
    return term, documents, text, checksum(term + text, documents)


def _term_rows(rows: list[Any]) -> list[TermRow]:
    found = []
    for term, documents, text in rows:
        try:
            spellings = _decode_words(text)
        except (TypeError, msgspec.DecodeError) as error:
            raise damaged("a term's words cannot be read") from error
        if isinstance(spellings, int):
            spellings = {term: spellings}
        elif "" in spellings:
            spellings[term] = spellings.pop("")
        found.append(TermRow(term, documents, spellings))
    return found
