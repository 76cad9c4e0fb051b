"""The recent documents of one commit, as readers see them: a last segment, held in memory."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bm25db import forks
from bm25db.analysis.analyzer import Analyzer
from bm25db.analysis.loose import MARK
from bm25db.arrays import Integers, Mask
from bm25db.document.records import Record
from bm25db.store.postings.codec import as_read, posting_rows
from bm25db.store.postings.inversion import SortedTokens
from bm25db.store.postings.layout import Layout, packed_layout
from bm25db.store.recent.rows import RecentRow, RecentRows, windows_of
from bm25db.store.sqlite.sql import Connection, damaged
from bm25db.store.tables.dictionary import folded
from bm25db.store.tables.state import State

_UNSTORED = 1 << 30  # A word that is not in the words table has this id plus its number.
_MAX_SPELLINGS = 100_000  # Those of replaced documents pile up until there are so many.


class _Document(NamedTuple):
    """A row, with the numbers that its words and terms have among the `Spellings`. The arrays are of i64."""

    token: int
    row: RecentRow
    tokens: bytes
    words: bytes
    terms: bytes


class Spellings:
    """Numbers the words and terms of recent documents. It only grows, so the readers of many commits share it."""

    def __init__(self, analyzer: Analyzer) -> None:
        self.analyzer, self._lock = analyzer, forks.lock()
        self.numbers: dict[str, int] = {}
        self.spellings: list[str] = []
        self.folded: list[str] = []
        self.by_folded: dict[str, list[int]] = {}
        self.by_letter: dict[str, list[int]] = {}
        self.by_term: dict[str, list[int]] = {}
        self.term_numbers: dict[str, int] = {}
        self._terms: list[list[int]] = []  # Those for whose frequency each word counts.

    def numbered(self, token: int, row: RecentRow) -> _Document:
        with self._lock:
            if new := [spelling for spelling in row.spellings if spelling not in self.numbers]:
                self._learn(new)
        numbers = list(map(self.numbers.__getitem__, row.spellings))
        terms = np.array(list({term for number in numbers for term in self._terms[number]}), np.int64)
        words, tokens = np.array(numbers, np.int64), np.frombuffer(row.tokens, "<i8")
        tokens = words.take(tokens >> 32) << 32 | tokens & 0xFFFFFFFF
        return _Document(token, row, tokens.tobytes(), words.tobytes(), terms.tobytes())

    def _learn(self, new: list[str]) -> None:
        for spelling, terms in zip(new, self.analyzer.terms([one.removeprefix(MARK) for one in new]), strict=True):
            number, key = len(self.spellings), folded(spelling)
            own = [self.term_numbers.setdefault(term, len(self.term_numbers)) for term in terms]
            self._terms.append([] if spelling.startswith(MARK) else own)
            self.spellings.append(spelling)
            self.folded.append(key)
            self.by_folded.setdefault(key, []).append(number)
            self.by_letter.setdefault(key[:1], []).append(number)
            for term in terms:
                self.by_term.setdefault(term, []).append(number)
            self.numbers[spelling] = number


class Recent:
    """Only the rows that an `earlier` one lacks are read."""

    def __init__(self, db: Connection, state: State, analyzer: Analyzer, earlier: "Recent | None") -> None:
        table, self._amendments = RecentRows(db, state), state.recent_amendments
        kept = earlier._still_valid(state.recent, analyzer) if earlier else {}
        rows = table.read(max(kept, default=0))
        if earlier and kept and rows and rows[0][1] == kept[max(kept)].token:  # A rollback hands numbers out again.
            self.spellings: Spellings = earlier.spellings
        else:
            rows, kept, self.spellings = table.read() if kept else rows, {}, Spellings(analyzer)
        new = {number: self.spellings.numbered(token, row) for number, token, row in rows if number not in kept}
        self._documents: dict[int, _Document] = kept | new
        if list(self._documents) != state.recent:
            raise damaged("the postings of a recent document are missing")
        records = earlier.records if earlier and earlier._amendments == self._amendments else {}
        self.records: dict[int, Record] = {number: records[number] for number in kept if number in records}
        self._stored_ids: dict[int, int] = {}
        self._join(list(self._documents.values()))

    def _still_valid(self, numbers: list[int], analyzer: Analyzer) -> dict[int, _Document]:
        kept = {number: self._documents[number] for number in numbers if number in self._documents}
        is_usable = analyzer is self.spellings.analyzer and len(self.spellings.spellings) < _MAX_SPELLINGS
        return kept if is_usable and list(kept) == numbers[: len(kept)] else {}

    def _join(self, documents: list[_Document]) -> None:
        _, rows, tokens, words, terms = zip(*documents, strict=True)
        windows = windows_of(rows)
        first_places = windows.documents.searchsorted(np.arange(len(rows))) << 8

        def shifted(parts: Sequence[bytes], kind: Any) -> Integers:
            places: Integers = first_places.repeat([len(part) >> 3 for part in parts])
            places += np.frombuffer(b"".join(parts), kind)
            return places

        self._tokens, self._windows = shifted(tokens, np.int64), len(windows.documents)
        line_ends = shifted([row.line_ends for row in rows], "<i8")
        self.layout = Layout(*packed_layout(list(self._documents), windows, line_ends))
        self._word_counts, self._term_counts = (
            np.bincount(np.frombuffer(b"".join(own), np.int64)) for own in (words, terms)
        )

    def with_word(self, number: int) -> int:
        """How many of the documents have it."""
        return int(self._word_counts.item(number)) if number < len(self._word_counts) else 0

    def with_term(self, term: str) -> int:
        number = self.spellings.term_numbers[term]
        return int(self._term_counts.item(number)) if number < len(self._term_counts) else 0

    def starting(self, prefix: str) -> list[int]:
        """The numbers of the words whose folded spellings do."""
        if not prefix:
            return list(self._word_counts.nonzero()[0].tolist())
        keys, candidates = self.spellings.folded, self.spellings.by_letter.get(prefix[0], ())
        return [number for number in candidates if keys[number].startswith(prefix) and self.with_word(number)]

    def id_of(self, number: int, stored: int | None) -> int:
        """The id by which `postings` knows a word from now on: its `stored` one, if it has any."""
        if stored is None:
            return _UNSTORED + number
        self._stored_ids[stored] = number
        return stored

    def postings(self, ids: Sequence[int]) -> list[tuple[Any, ...]]:
        """For each of these words that occurs: its place in the list, what `read_positions` gives, and its id."""
        numbers = [id - _UNSTORED if id >= _UNSTORED else self._stored_ids.get(id) for id in ids]
        if not (wanted := [number for number in numbers if number is not None]):
            return []
        tokens = SortedTokens(np.sort(self._tokens_of(wanted)))
        found = {row[0]: as_read(*row) for row in posting_rows(0, tokens, None)}
        return [(at, *found[number], ids[at]) for at, number in enumerate(numbers) if number is not None]

    def windows_starting(self, prefix: str) -> Mask:
        found = np.zeros(self._windows, np.bool_)
        found[(self._tokens_of(self.starting(prefix)) & 0xFFFFFFFF) >> 8] = True
        return found

    def _tokens_of(self, numbers: list[int]) -> Integers:
        wanted = np.zeros(len(self._word_counts), np.bool_)
        wanted[numbers] = True
        return self._tokens.compress(wanted.take(self._words))

    @cached_property
    def _words(self) -> Integers:
        return self._tokens >> 32
