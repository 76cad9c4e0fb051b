"""Inverting whole segments in other processes, while the writer goes on reading and storing documents."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bm25db.analysis.vocabulary import Vocabulary
from bm25db.analysis.words import Protected
from bm25db.arrays import Integers
from bm25db.document.records import RecordBytes
from bm25db.store.postings.inversion import Inverted, Windows, analyse, with_field_ids
from bm25db.store.tables.state import State

_workers_vocabulary = cache(Vocabulary)  # A worker keeps it from one segment to the next, and ends with the load.


class Workers(NamedTuple):
    processes: int
    submit: Callable[..., Future[Any]]  # Like an executor's.


class Portable(NamedTuple):
    """An `Inverted` with words and fields by name, since only the writer can number them."""

    spellings: list[str]
    counts: Integers  # Of each spelling's places.
    places: NDArray[np.uint32]
    fields: list[str]
    windows: Windows
    line_ends: Integers

    def numbered(self, records: Sequence[RecordBytes], state: State, vocabulary: Vocabulary) -> Inverted:
        tokens = (np.fromiter(map(vocabulary.number, self.spellings), np.int64) << 32).repeat(self.counts)
        tokens |= self.places
        windows = with_field_ids(self.windows, self.fields, state)
        return Inverted(tokens, records, windows, self.line_ends)


def invert_in_worker(
    records: list[bytes], fields: list[str] | None, html: tuple[str, ...], protected: Protected, vocabulary_bytes: int
) -> Portable:
    if _workers_vocabulary(protected).weight > vocabulary_bytes:
        _workers_vocabulary.cache_clear()
    vocabulary = _workers_vocabulary(protected)
    inverted, names = analyse(records, fields, html, vocabulary)
    words, bounds, _ = inverted.runs
    spellings = [vocabulary.spellings[word] for word in words.tolist()]
    return Portable(spellings, np.diff(bounds), inverted.places.copy(), names, inverted.windows, inverted.line_ends)
