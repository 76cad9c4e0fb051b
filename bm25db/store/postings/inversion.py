"""Turning a batch of documents into sorted arrays of terms and places.

Each text (a field's value, or one item of a list) is cut into windows of 256 words. A word's place is
`window << 8 | position`, so a position takes one byte and no count overflows, however long the text.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from bm25db.analysis.vocabulary import Vocabulary
from bm25db.arrays import Integers, Mask, is_first, without_repeats
from bm25db.documents import Document, id_key, values_at
from bm25db.errors import DocumentError
from bm25db.store.tables.state import State

# `length` is that of the whole field, and `document` counts from the start of the segment.
WINDOW = np.dtype([("length", "<u4"), ("field", "<u2"), ("document", "<u2")])
MAX_WINDOWS = 1 << 24
_SLICE = 1 << 19  # Characters analysed at a time: enough for NumPy, and few enough for the processor's cache.


class Packed(NamedTuple):
    """Term `terms[i]` has the entries and the positions from `*_bounds[i]` up to `*_bounds[i + 1]`."""

    terms: Integers
    entries: NDArray[np.uint32]
    entry_bounds: Integers
    positions: NDArray[np.uint8]
    position_bounds: Integers


@dataclass(frozen=True)
class Inverted:
    documents: list[Document]  # With dates still packed.
    windows: NDArray[np.void]
    openings: Mask  # Whether each window is the first of its text.
    tokens: Integers  # `term << 32 | place`, sorted. Terms and words have the vocabulary's numbers.
    word_counts: Integers

    @cached_property
    def packed(self) -> Packed:
        places, terms = self.tokens.astype("<i8", copy=False).view("<u4").reshape(-1, 2).T
        is_new_term = is_first(terms)
        firsts = (is_new_term | is_first(places >> 8)).nonzero()[0]
        entries = places[firsts] & 0xFFFFFF00
        entries |= np.diff(firsts.astype(np.uint32), append=np.uint32(len(places))) - 1
        bounds = np.append(is_new_term.nonzero()[0], len(places))
        return Packed(terms[bounds[:-1]], entries, firsts.searchsorted(bounds), places.astype(np.uint8), bounds)

    def frequencies(self, size: int) -> Integers:
        """How many of the documents have each term."""
        terms, entries, bounds, _, _ = self.packed
        counts = is_first(np.ascontiguousarray(self.windows["document"])[entries >> 8])
        counts[bounds[:-1]] = True
        found = np.zeros(size, np.int64)
        found[terms] = np.diff(counts.nonzero()[0].searchsorted(bounds))
        return found

    def field_totals(self) -> Iterator[tuple[int, int, int]]:
        """Each field's id, with the documents that have it and their words."""
        fields = self.windows[is_first(self.windows["document"]) | is_first(self.windows["field"])]
        documents, words = np.bincount(fields["field"]), np.bincount(fields["field"], fields["length"])
        for field in np.flatnonzero(documents).tolist():
            yield field, int(documents[field]), int(words[field])


def _searched_texts(
    document: Document, fields: Iterable[str] | None, unsearched: Iterable[str]
) -> Iterator[tuple[str, str]]:
    """The field and text of everything that is searched in a document."""
    if fields is None:
        skipped = {id_key(document), *unsearched}
        for name, value in document.items():
            if name not in skipped:
                if type(value) is str:
                    yield name, value
                elif type(value) is list:
                    yield from ((name, item) for item in value if type(item) is str)
    else:
        for name in fields:
            if type(value := document.get(name)) is str:
                yield name, value
            else:
                yield from ((name, str(item)) for item in values_at(document, name) if type(item) in (str, int, float))


def texts_of(record: bytes | msgspec.Raw, fields: Iterable[str] | None) -> Iterator[tuple[str, str]]:
    document, unsearched = _opened(record)
    return _searched_texts(document, fields, unsearched)


def _opened(record: bytes | msgspec.Raw) -> tuple[Document, Iterable[str]]:
    value: Any = msgspec.msgpack.decode(record)
    return (value, ()) if type(value) is dict else (value[0], value[1])


def invert(
    records: Iterable[bytes | msgspec.Raw],
    state: State,
    vocabulary: Vocabulary,
    meanwhile: Callable[[], object] = lambda: None,
) -> Inverted:
    """`meanwhile` is called once. A large sort runs beside it, on another core."""
    documents: list[Document] = []
    owners: list[int] = []  # For each text, `document << 32 | field`.
    slices: list[list[str]] = [[]]
    characters = 0
    names: dict[str, int] = {}  # The fields of this batch, numbered as they come.
    for offset, record in enumerate(records):
        document, unsearched = _opened(record)
        documents.append(document)
        for name, text in _searched_texts(document, state.weights, unsearched):
            if characters > _SLICE:
                slices.append([])
                characters = 0
            slices[-1].append(text)
            characters += len(text)
            owners.append(offset << 32 | names.setdefault(name, len(names)))

    tokens, words, lengths, windows = bytearray(), bytearray(), [], 0  # These grow in place, unlike arrays.
    for texts in slices:
        found = vocabulary.tokens(texts)
        counts = (found.lengths + 255) >> 8
        first_places = (windows + counts.cumsum() - counts) << 8
        terms = np.frombuffer(vocabulary.term_of_word, np.int32).take(found.words).astype(np.int64)
        tokens += (terms << 32 | first_places.take(found.texts) + found.positions).data
        words += found.words.data
        lengths.append(found.lengths)
        windows += int(counts.sum())
    if windows >= MAX_WINDOWS:
        raise DocumentError(f"a document has more than {MAX_WINDOWS:,} texts in its lists")

    word_counts = np.zeros(len(vocabulary.spellings), np.int64)
    np.add.at(word_counts, np.frombuffer(words, np.int32), 1)
    del words
    joined = np.frombuffer(tokens, np.int64)
    if len(joined) > _SLICE:
        with ThreadPoolExecutor(1) as pool:
            sorting = pool.submit(joined.sort)
            meanwhile()
            sorting.result()
    else:
        joined.sort()
        meanwhile()
    # A name and one of its parts can give the same term in the same place. It counts once.
    distinct = without_repeats(joined)
    described = _windows(np.array(owners, np.int64), np.concatenate(lengths), list(names), state)
    return Inverted(documents, *described, distinct, word_counts)


def _windows(owners: Integers, lengths: Integers, names: list[str], state: State) -> tuple[NDArray[np.void], Mask]:
    field_of_text = is_first(owners).cumsum() - 1
    texts = np.arange(len(lengths)).repeat((lengths + 255) >> 8)
    windows = np.empty(len(texts), WINDOW)
    windows["length"] = np.bincount(field_of_text, lengths)[field_of_text[texts]]
    fields, ids = owners[texts] & 0xFFFFFFFF, np.zeros(len(names), np.uint16)
    used = np.bincount(fields).nonzero()[0].tolist()  # A key that never holds a word is no field.
    ids[used] = state.field_ids(names[field] for field in used)
    windows["field"] = ids[fields]
    windows["document"] = owners[texts] >> 32
    return windows, is_first(texts)
