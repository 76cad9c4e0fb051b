"""Turning a batch of documents into sorted arrays of words and places.

Each text (a field's value, or one item of a list) is cut into windows of 256 words. A word's place is
`window << 8 | position`, so a position takes one byte and no count overflows, however long the text.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bm25db.analysis.vocabulary import Tokens, Vocabulary
from bm25db.arrays import Integers, Mask, is_first, ranges
from bm25db.document.records import Record, RecordBytes, decode_for_indexing
from bm25db.errors import DocumentError
from bm25db.store.sqlite.giving_way import give_way
from bm25db.store.tables.state import State

MAX_WINDOWS = 1 << 24
_SLICE = 1 << 19  # Characters analysed at a time: enough for NumPy, and few enough for the processor's cache.


class Windows(NamedTuple):
    """Parallel arrays with an item for each window."""

    documents: Integers  # The offset of its document.
    fields: Integers
    lengths: Integers  # Of the whole field, in words.
    openings: Mask  # Whether it is the first of its text.
    starts: Integers  # The offset in that text, in characters, at or just before which it begins.

    def field_totals(self) -> Iterator[tuple[int, int, int]]:
        """Each field's id, with the documents that have it and their words."""
        firsts = is_first(self.documents) | is_first(self.fields)
        fields = self.fields[firsts]
        documents, words = np.bincount(fields), np.bincount(fields, self.lengths[firsts])
        for field in documents.nonzero()[0].tolist():
            yield field, int(documents[field]), int(words[field])


class Runs(NamedTuple):
    """Word `words[i]` has the tokens from `bounds[i]` up to `bounds[i + 1]`."""

    words: Integers
    bounds: Integers
    starts: Integers  # The first token of each word in each window.


@dataclass(frozen=True)
class SortedTokens:
    tokens: Integers  # Each is `word << 32 | place`.

    @property
    def places(self) -> NDArray[np.uint32]:
        return self.tokens.astype("<i8", copy=False).view("<u4")[::2]

    @cached_property
    def runs(self) -> Runs:
        words = self.tokens.astype("<i8", copy=False).view("<u4")[1::2]
        is_new_word = is_first(words)
        bounds = np.append(is_new_word.nonzero()[0], len(words))
        return Runs(
            words[bounds[:-1]], bounds, (is_new_word | is_first(self.places >> 8)).nonzero()[0].astype(np.int32)
        )


@dataclass(frozen=True)
class Inverted(SortedTokens):
    """Words have the vocabulary's numbers. A word's tokens are together and in order; the words may be in any order."""

    stored: Sequence[RecordBytes]
    windows: Windows
    line_ends: Integers  # The place of the last word of each line.

    @property
    def records(self) -> list[Record]:
        """With dates still packed. They are not kept, since they take twice the memory of `stored`."""
        return list(map(decode_for_indexing, self.stored))

    @cached_property
    def entry_windows(self) -> Integers:
        """The windows that have each of `runs.words`, word after word."""
        return self.places[self.runs.starts] >> 8

    def documents_of_words(self) -> tuple[Integers, Integers]:
        """For each of `runs.words`, how many documents have it; and the offsets of those, word after word."""
        _, bounds, starts = self.runs
        bounds = starts.searchsorted(bounds.astype(np.int32))
        documents = self.windows.documents[self.entry_windows]
        is_new_document = is_first(documents)
        is_new_document[bounds[:-1]] = True
        before = np.append([0], is_new_document.cumsum(dtype=np.int32)[bounds[1:] - 1])
        return np.diff(before), documents[is_new_document]


def among_windows(tokens: Integers, kept: Mask) -> Integers:
    """The tokens in some windows, with the places that they would have if the other windows were not there."""
    windows = (tokens >> 8) & (MAX_WINDOWS - 1)
    renumbered: Integers = tokens - ((~kept).cumsum()[windows] << 8)
    return renumbered.compress(kept[windows])


def invert(
    records: Iterable[RecordBytes],
    state: State,
    vocabulary: Vocabulary,
    meanwhile: Callable[[], object] = lambda: None,
) -> Inverted:
    """`meanwhile` is called once. A large sort runs beside it, on another core."""
    inverted, names = analyse(records, state.weights, state.html, vocabulary, meanwhile)
    return replace(inverted, windows=with_field_ids(inverted.windows, names, state))


def with_field_ids(windows: Windows, names: list[str], state: State) -> Windows:
    ids = np.zeros(len(names), np.uint16)
    used = np.bincount(windows.fields).nonzero()[0].tolist()  # A key that never holds a word is no field.
    ids[used] = state.field_ids(names[field] for field in used)
    return windows._replace(fields=ids[windows.fields])


def analyse(
    records: Iterable[RecordBytes],
    fields: Iterable[str] | None,
    html: tuple[str, ...],
    vocabulary: Vocabulary,
    meanwhile: Callable[[], object] = lambda: None,
) -> tuple[Inverted, list[str]]:
    """The part of `invert` that needs no index. A window's field is a place in the list of names that comes with it."""
    stored = list(records)
    owners: list[int] = []  # For each text, `document << 32 | field`.
    names: dict[str, int] = {}  # The fields of this batch, numbered as they come.

    def slices() -> Iterator[list[str]]:
        texts: list[str] = []
        characters = 0
        for offset, record in enumerate(map(decode_for_indexing, stored)):
            for name, text in record.texts(fields, html):
                if characters > _SLICE:
                    yield texts
                    texts, characters = [], 0
                texts.append(text)
                characters += len(text)
                owners.append(offset << 32 | names.setdefault(name, len(names)))
        yield texts

    tokens = bytearray()  # It grows in place, unlike an array.
    lengths, line_ends, starts, windows = [], [], [], 0
    for texts in slices():
        give_way()
        found = vocabulary.tokens_to_index(texts)
        lengths.append(np.diff(found.bounds))
        counts = (lengths[-1] + 255) >> 8
        shifts = ((windows + counts.cumsum() - counts) << 8) - found.bounds[:-1]  # From a position to a place.
        tokens += (found.words.astype(np.int64) << 32 | found.positions + shifts.repeat(found.counts)).data
        line_ends.append(found.line_ends + shifts.take(found.bounds.searchsorted(found.line_ends, "right") - 1))
        starts.append(_window_starts(found, counts))
        windows += int(counts.sum())
    if windows >= MAX_WINDOWS:
        raise DocumentError(f"a document has more than {MAX_WINDOWS:,} texts in its lists")

    joined = np.frombuffer(tokens, np.int64)
    if len(joined) > _SLICE and threading.main_thread().is_alive():  # No thread can start once the program exits.
        with ThreadPoolExecutor(1) as pool:
            sorting = pool.submit(joined.sort)
            meanwhile()
            sorting.result()
    else:
        joined.sort()
        meanwhile()
    described = _windows(np.array(owners, np.int64), np.concatenate(lengths), np.concatenate(starts))
    return Inverted(joined, stored, described, np.concatenate(line_ends)), list(names)


def _window_starts(found: Tokens, counts: Integers) -> Integers:
    """`counts` are the windows of each text."""
    starts = np.zeros(counts.sum(), np.uint32)
    if counts.max(initial=0) > 1:
        ordinals = ranges(np.zeros_like(counts), counts)
        later = ordinals.nonzero()[0]
        starts[later] = found.chunks_at((found.bounds[:-1].repeat(counts) + (ordinals << 8)).take(later))[0]
    return starts


def _windows(owners: Integers, lengths: Integers, starts: Integers) -> Windows:
    field_of_text = is_first(owners).cumsum() - 1
    texts = np.arange(len(lengths)).repeat((lengths + 255) >> 8)
    field_lengths = np.bincount(field_of_text, lengths)[field_of_text[texts]].astype(np.uint32)
    fields = owners[texts] & 0xFFFFFFFF
    return Windows((owners[texts] >> 32).astype(np.uint16), fields, field_lengths, is_first(texts), starts)
