"""One write's changes to the dictionary and the totals, collected so that a large load writes each row once."""

from array import array
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from bm25db.analysis.analyzer import Analyzer
from bm25db.analysis.loose import MARK
from bm25db.analysis.vocabulary import Vocabulary
from bm25db.arrays import Integers, is_first, ranges
from bm25db.store.postings.inversion import Inverted
from bm25db.store.tables.dictionary import Dictionary, folded
from bm25db.store.tables.state import State, new_token


class Tally:
    """Words have the numbers of `vocabulary` here, and terms their places in `terms`."""

    def __init__(self, dictionary: Dictionary, state: State, analyzer: Analyzer) -> None:
        self._dictionary, self.state, self._analyzer = dictionary, state, analyzer
        self.vocabulary = Vocabulary()
        self.terms: dict[str, int] = {}
        self.word_changes: Integers = np.zeros(0, np.int64)  # In the number of documents that have each.
        self.term_changes: Integers = np.zeros(0, np.int64)
        self._keys: list[str] = []  # Each word, folded.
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
            self._keys += keys
        return self._ids

    def count(self, inverted: Inverted, sign: int) -> None:
        """Add (1) or take away (-1) some documents, here and in the state's totals."""
        self._stem_new_words()
        words, (counts, documents) = inverted.runs.words, inverted.documents_of_words()
        self.word_changes = _widened(self.word_changes, len(self.vocabulary.spellings))
        self.word_changes[words] += sign * counts
        self.term_changes = _widened(self.term_changes, len(self.terms))
        self.term_changes += sign * self._documents_of_terms(words, counts, documents)
        self.state.documents += sign * len(inverted.records)
        fields = {field.id: field for field in self.state.fields.values()}
        for id, having, length in inverted.field_totals():
            fields[id].documents += sign * having
            fields[id].words += sign * length

    def _documents_of_terms(self, words: Integers, counts: Integers, documents: Integers) -> Integers:
        """A document that has several forms of a term counts once."""
        bounds = np.frombuffer(self._term_bounds, np.int32)
        sizes = (bounds[1:].take(words) - bounds.take(words)) * np.frombuffer(self._is_written, np.int8).take(words)
        terms = np.frombuffer(self._terms_of_words, np.int32).take(ranges(bounds.take(words), sizes))
        starts, counts = (counts.cumsum() - counts).repeat(sizes), counts.repeat(sizes)
        found = np.zeros(len(self.terms), np.int64)
        found[terms] = counts
        shared = (np.bincount(terms).take(terms) > 1).nonzero()[0]
        if len(shared):
            terms, starts, counts = terms.take(shared).astype(np.int64), starts.take(shared), counts.take(shared)
            pairs = np.sort((terms << 16).repeat(counts) | documents.take(ranges(starts, counts)))
            found[terms] = np.bincount(pairs[is_first(pairs)] >> 16).take(terms)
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
        for at in sorted(self.word_changes.nonzero()[0].tolist(), key=self._keys.__getitem__):
            yield self._keys[at], spellings[at], ids[at], changes[at]

    def save(self) -> list[str]:
        """Write the changes, after which nothing may be counted. Returns the new words, folded, but no loose ones."""
        dictionary, spellings, names = self._dictionary, self.vocabulary.spellings, list(self.terms)
        dictionary.add_to_words(self.word_rows())
        ids, bounds = self._ids.tolist(), self._term_bounds
        new = [at for at in (self.word_changes > 0).nonzero()[0].tolist() if ids[at] >= self._first_new_id]
        fewer = {spellings[at]: at for at in (self.word_changes < 0).nonzero()[0].tolist()}
        gone = dictionary.drop_unused_words([self._keys[at] for at in fewer.values()]) if fewer else []
        forms: dict[int, list[int]] = defaultdict(list)  # The words that each term gains or loses.
        for at in (*new, *(fewer[spelling] for spelling in gone if spelling in fewer)):
            for term in self._terms_of_words[bounds[at] : bounds[at + 1]]:
                forms[term].append(at)
        changes, first_new = self.term_changes.tolist(), self._first_new_id
        changed = sorted({*self.term_changes.nonzero()[0].tolist(), *forms}, key=names.__getitem__)
        dictionary.add_to_terms(
            (
                names[term],
                changes[term],
                {spellings[at]: ids[at] if ids[at] >= first_new else None for at in forms.get(term, ())},
            )
            for term in changed
        )
        if gone:
            dictionary.drop_unused_terms([names[term] for term in forms])
        if added := [self._keys[at] for at in new if self._is_written[at]]:
            self.state.words_token = new_token()
        return added


def _widened(values: Integers, size: int) -> Integers:
    return np.concatenate([values, np.zeros(size - len(values), np.int64)])
