"""One write's changes to the dictionary and the totals, collected so that a large load writes each row once."""

from array import array
from collections.abc import Iterator

import numpy as np

from bm25db.analysis.analyzer import Analyzer
from bm25db.analysis.loose import MARK
from bm25db.analysis.vocabulary import Vocabulary
from bm25db.arrays import Integers, is_first, ranges
from bm25db.store.postings.inversion import Inverted
from bm25db.store.tables.dictionary import Dictionary, folded
from bm25db.store.tables.state import State, new_token

_PAIRS_AT_ONCE = 300_000  # Of a word and a document. It bounds the memory of a load.


class Tally:
    """Words have the numbers of `vocabulary` here, and terms their places in `terms`."""

    def __init__(self, dictionary: Dictionary, state: State, analyzer: Analyzer) -> None:
        self._dictionary, self.state, self._analyzer = dictionary, state, analyzer
        self.vocabulary = Vocabulary(analyzer.protected)
        self.terms: dict[str, int] = {}
        self.word_changes: Integers = np.zeros(0, np.int64)  # In the number of documents that have each.
        self.term_changes: Integers = np.zeros(0, np.int64)
        self.folded: list[str] = []  # Each word, folded.
        self._ids: Integers = np.zeros(0, np.int64)
        self._first_new_id = state.next_word
        # Word w has the terms from `_term_bounds[w]` up to `_term_bounds[w + 1]` in `_terms_of_words`.
        self._terms_of_words, self._term_bounds = array("i"), array("i", [0])
        self._is_written = array("b")

    def word_ids(self) -> Integers:
        """The stored id of each word. New ones are numbered in alphabetical order."""
        if unseen := self.vocabulary.spellings[len(self._ids) :]:
            keys = list(map(folded, unseen))
            stored = self._dictionary.find_words(keys) if self._first_new_id else []
            known = {row.spelling: row.id for row in stored}
            ids = np.array([known.get(spelling, -1) for spelling in unseen], np.int64)
            new = sorted((ids < 0).nonzero()[0].tolist(), key=keys.__getitem__)
            ids[new] = np.arange(len(new)) + self.state.next_word
            self.state.next_word += len(new)
            self._ids = np.concatenate([self._ids, ids])
            self.folded += keys
        return self._ids

    def count(self, inverted: Inverted, sign: int) -> None:
        """Add (1) or take away (-1) some documents, here and in the state's totals."""
        self._stem_new_words()
        words, (counts, documents) = inverted.runs.words, inverted.documents_of_words()
        self.word_changes = _widened(self.word_changes, len(self.vocabulary.spellings))
        self.word_changes[words] += sign * counts
        self.term_changes = _widened(self.term_changes, len(self.terms))
        self.term_changes += sign * self._documents_of_terms(words, counts, documents)
        self.state.add_to_totals(len(inverted.stored), inverted.windows.field_totals(), sign)

    def _documents_of_terms(self, words: Integers, counts: Integers, documents: Integers) -> Integers:
        """A document that has several forms of a term counts once."""
        written = np.frombuffer(self._is_written, np.bool_).take(words)
        terms, sizes = self._terms_of(words[written])
        starts, counts = (counts.cumsum() - counts)[written].repeat(sizes), counts[written].repeat(sizes)
        found = np.zeros(len(self.terms), np.int64)
        found[terms] = counts
        is_shared, parts = np.bincount(terms).take(terms) > 1, 1 + len(documents) // _PAIRS_AT_ONCE
        for part in range(parts):
            if len(at := (is_shared & (terms % parts == part)).nonzero()[0]):
                own, times = terms.take(at).astype(np.int64), counts.take(at)
                pairs = np.sort((own << 16).repeat(times) | documents.take(ranges(starts.take(at), times)))
                found[own] = np.bincount(pairs[is_first(pairs)] >> 16).take(own)
        return found

    def _stem_new_words(self) -> None:
        new, numbers = self.vocabulary.spellings[len(self._is_written) :], self.terms
        self._is_written.extend([not spelling.startswith(MARK) for spelling in new])
        plain = [spelling.removeprefix(MARK) for spelling in new]
        for spelling, terms in zip(plain, self._analyzer.terms(plain), strict=True):
            for term in terms:  # One string for both saves memory.
                self._terms_of_words.append(numbers.setdefault(spelling if term == spelling else term, len(numbers)))
            self._term_bounds.append(len(self._terms_of_words))

    def word_rows(self) -> Iterator[tuple[str, str, int, int]]:
        """The changes, like `WordRow`. They are in order, because SQLite takes them faster so."""
        ids, changes, spellings = self.word_ids().tolist(), self.word_changes.tolist(), self.vocabulary.spellings
        for at in sorted(self.word_changes.nonzero()[0].tolist(), key=self.folded.__getitem__):
            yield self.folded[at], spellings[at], ids[at], changes[at]

    def save(self) -> list[str]:
        """Write the changes, after which nothing may be counted. Returns what the `WordList` gains."""
        dictionary, spellings = self._dictionary, self.vocabulary.spellings
        dictionary.add_to_words(self.word_rows())
        new = ((self.word_changes > 0) & (self._ids >= self._first_new_id)).nonzero()[0].tolist()
        fewer = {spellings[at]: at for at in (self.word_changes < 0).nonzero()[0].tolist()}
        dropped = dictionary.drop_unused_words([self.folded[at] for at in fewer.values()]) if fewer else []
        gone = [fewer[spelling] for spelling in dropped if spelling in fewer]
        dictionary.add_to_terms(self._term_rows(np.array(new + gone, np.int64)))
        if gone:
            names, (terms, _) = list(self.terms), self._terms_of(np.array(gone))
            dictionary.drop_unused_terms([names[term] for term in terms.tolist()])
        if not (written := [at for at in new if self._is_written[at]]):
            return []
        self.state.words_token, names = new_token(), list(self.terms)
        return list(
            {*(self.folded[at] for at in written), *(names[at] for at in self._terms_of(np.array(written))[0].tolist())}
        )

    def _term_rows(self, words: Integers) -> Iterator[tuple[str, int, dict[str, int | None]]]:
        """Each term that changes, in order, with those of these words that it gains or, as None, loses."""
        names, spellings, (terms, sizes) = list(self.terms), self.vocabulary.spellings, self._terms_of(words)
        order = terms.argsort()
        owners = words.repeat(sizes).take(order)
        bounds, changes = terms.take(order).searchsorted(np.arange(len(names) + 1)), self.term_changes.tolist()
        changed = ((self.term_changes != 0) | (bounds[1:] > bounds[:-1])).nonzero()[0].tolist()
        forms, starts = [spellings[at] for at in owners.tolist()], bounds.tolist()
        ids = [id if id >= self._first_new_id else None for id in self._ids.take(owners).tolist()]
        for term in sorted(changed, key=names.__getitem__):
            start, end = starts[term], starts[term + 1]
            yield names[term], changes[term], dict(zip(forms[start:end], ids[start:end], strict=True))

    def _terms_of(self, words: Integers) -> tuple[Integers, Integers]:
        """Their terms, word after word, and how many each has."""
        bounds = np.frombuffer(self._term_bounds, np.int32)
        sizes = bounds[1:].take(words) - bounds.take(words)
        return np.frombuffer(self._terms_of_words, np.int32).take(ranges(bounds.take(words), sizes)), sizes


def _widened(values: Integers, size: int) -> Integers:
    return np.concatenate([values, np.zeros(size - len(values), np.int64)])
