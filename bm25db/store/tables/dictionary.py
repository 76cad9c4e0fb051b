"""The terms table, with exact document frequencies, and the words table, with the spellings behind each term.

A row goes when its count reaches zero. Postings name a term only by its id, which is never reused, so a
word that only deleted documents had is nowhere in the file.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import ClauseElement, Column, Table, bindparam, func, select
from sqlalchemy.dialects import sqlite

from bm25db.analysis.analyzer import Analyzer
from bm25db.analysis.folding import fold
from bm25db.analysis.vocabulary import Vocabulary
from bm25db.arrays import Integers
from bm25db.store.postings.inversion import Inverted
from bm25db.store.sqlite.schema import terms, words
from bm25db.store.sqlite.sql import Connection, Insert, Statement, among, listed
from bm25db.store.tables.state import State

_LAST_CHARACTER = "\U0010ffff"


class TermRow(NamedTuple):
    term: str
    id: int
    documents: int


class WordRow(NamedTuple):
    word: str  # Folded.
    spelling: str
    term: str
    occurrences: int


def _adding(table: Table, count: Column[Any]) -> Insert:
    def clause(insert: sqlite.Insert) -> ClauseElement:
        return insert.on_conflict_do_update(table.primary_key, set_={count: count + insert.excluded[count.name]})

    return Insert(table, clause)


def _word_rows() -> Any:
    # The spelling is stored only where it differs from the folded word.
    spelling = func.coalesce(func.nullif(words.c.spelling, ""), words.c.word)
    return select(words.c.word, spelling, words.c.term, words.c.occurrences)


def _in_range(column: Column[Any]) -> Any:
    return column.between(bindparam("low"), bindparam("high"))


_ADD_TERMS = _adding(terms, terms.c.documents)
_ADD_WORDS = _adding(words, words.c.occurrences)
_DROP_TERMS = Statement(lambda: terms.delete().where(among(terms.c.term, "terms"), terms.c.documents <= 0))
_DROP_WORDS = Statement(lambda: words.delete().where(among(words.c.word, "words"), words.c.occurrences <= 0))
_TERM = Statement(lambda: select(terms).where(terms.c.term == bindparam("term")))
_TERMS = Statement(lambda: select(terms).where(among(terms.c.term, "terms")))
_TERMS_AFTER = Statement(lambda: select(terms).where(terms.c.term > bindparam("after")).order_by("term").limit(10_000))
_COMMONEST = Statement(lambda: select(terms).order_by(terms.c.documents.desc(), "term").limit(bindparam("limit")))
_WORDS = Statement(lambda: _word_rows().where(among(words.c.word, "words")))
_WORDS_IN_RANGE = Statement(lambda: _word_rows().where(_in_range(words.c.word)))
_COMMONEST_WORDS = Statement(
    lambda: (
        _word_rows()
        .where(_in_range(words.c.word))
        .order_by(words.c.occurrences.desc(), words.c.word)
        .limit(bindparam("limit"))
    )
)
_COMPLETING_TERMS = Statement(
    lambda: select(terms).where(terms.c.term.in_(select(words.c.term).where(_in_range(words.c.word))))
)
_COUNT_TERMS = Statement(lambda: select(func.count()).select_from(terms))
_ALL_WORDS = Statement(lambda: select(func.group_concat(words.c.word, " ")))


class Dictionary:
    """The terms and words of the live documents."""

    def __init__(self, db: Connection) -> None:
        self._db = db

    def find_terms(self, wanted: Sequence[str]) -> list[TermRow]:
        rows = _TERM(self._db, term=wanted[0]) if len(wanted) == 1 else _TERMS(self._db, terms=listed(wanted))
        return list(map(TermRow._make, rows))

    def all_terms(self) -> Iterator[TermRow]:
        after = ""
        while rows := _TERMS_AFTER(self._db, after=after):
            yield from map(TermRow._make, rows)
            after = rows[-1][0]

    def count_terms(self) -> int:
        count: int = _COUNT_TERMS(self._db)[0][0]
        return count

    def commonest_terms(self, limit: int) -> list[TermRow]:
        return list(map(TermRow._make, _COMMONEST(self._db, limit=limit)))

    def completing_terms(self, prefix: str) -> list[tuple[str, int, int]]:
        """The terms of the words that start with a folded prefix. They can be many, so they stay plain tuples."""
        return _COMPLETING_TERMS(self._db, low=prefix, high=prefix + _LAST_CHARACTER)

    def find_words(self, folded: Sequence[str]) -> list[WordRow]:
        return list(map(WordRow._make, _WORDS(self._db, words=listed(folded))))

    def words_starting(self, prefix: str) -> list[WordRow]:
        return list(map(WordRow._make, _WORDS_IN_RANGE(self._db, low=prefix, high=prefix + _LAST_CHARACTER)))

    def commonest_words(self, prefix: str, limit: int) -> list[WordRow]:
        return list(
            map(WordRow._make, _COMMONEST_WORDS(self._db, low=prefix, high=prefix + _LAST_CHARACTER, limit=limit))
        )

    def all_words(self) -> list[str]:
        joined: str | None = _ALL_WORDS(self._db)[0][0]
        return joined.split(" ") if joined else []


class DictionaryChanges:
    """Collects one write's changes to both tables, so that a large load writes each row once."""

    def __init__(self, db: Connection, state: State, analyzer: Analyzer) -> None:
        self._db = db
        self.state = state
        self.vocabulary = Vocabulary(analyzer)
        self._ids: Integers = np.zeros(0, np.int64)
        self._first_new_id = state.next_term
        self.frequencies: Integers = np.zeros(0, np.int64)
        self.occurrences: Integers = np.zeros(0, np.int64)

    def term_ids(self) -> Integers:
        """The stored id of each term of the vocabulary. New ones are numbered in alphabetical order."""
        unseen = self.vocabulary.terms[len(self._ids) :]
        if unseen:
            stored = _TERMS(self._db, terms=listed(unseen)) if self._first_new_id else []
            ids = {term: id for term, id, _ in stored}
            new = sorted(term for term in unseen if term not in ids)
            ids.update(zip(new, range(self.state.next_term, self.state.next_term + len(new)), strict=True))
            self.state.next_term += len(new)
            self._ids = np.concatenate([self._ids, np.fromiter(map(ids.__getitem__, unseen), np.int64)])
        return self._ids

    def count(self, inverted: Inverted, sign: int) -> None:
        """Add (1) or take away (-1) some documents, here and in the state's totals."""
        self.frequencies = _sum(sign * inverted.frequencies(len(self.vocabulary.terms)), self.frequencies)
        self.occurrences = _sum(sign * inverted.word_counts, self.occurrences)
        self.state.documents += sign * len(inverted.records)
        fields = {field.id: field for field in self.state.fields.values()}
        for id, documents, length in inverted.field_totals():
            fields[id].documents += sign * documents
            fields[id].words += sign * length

    def word_rows(self) -> Iterator[tuple[str, str, str, int]]:
        """The changes, as `WordRow`s in order."""
        spellings, terms, term_of_word = self.vocabulary.spellings, self.vocabulary.terms, self.vocabulary.term_of_word
        folded, counts = list(map(fold, spellings)), self.occurrences.tolist()
        for at in sorted(self.occurrences.nonzero()[0].tolist(), key=folded.__getitem__):
            yield folded[at], spellings[at], terms[term_of_word[at]], counts[at]

    def save(self) -> None:
        """Write the changes, in order because SQLite takes them faster so. Nothing may be counted afterwards."""
        names, ids, changes = self.vocabulary.terms, self.term_ids().tolist(), self.frequencies.tolist()
        changed = sorted(self.frequencies.nonzero()[0].tolist(), key=names.__getitem__)
        _ADD_TERMS(self._db, ((names[at], ids[at], changes[at]) for at in changed))
        if fewer := [names[at] for at in (self.frequencies < 0).nonzero()[0].tolist()]:
            _DROP_TERMS(self._db, terms=listed(fewer))
        _ADD_WORDS(
            self._db,
            (
                (word, "" if spelling == word else spelling, term, count)
                for word, spelling, term, count in self.word_rows()
            ),
        )
        if fewer := [fold(self.vocabulary.spellings[at]) for at in (self.occurrences < 0).nonzero()[0].tolist()]:
            _DROP_WORDS(self._db, words=listed(fewer))


def _sum(longer: Integers, shorter: Integers) -> Integers:
    longer[: len(shorter)] += shorter
    return longer
