"""Exact cosine search. A segment's vectors are read once, into one matrix."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bm25db.arrays import Integers, Mask, is_first
from bm25db.search.explanation import Explanation
from bm25db.search.matches import NO_MATCHES, Matcher, Matches
from bm25db.store.postings.segments import Segment
from bm25db.store.reader import Reader
from bm25db.store.sqlite.sql import damaged
from bm25db.store.tables import vectors
from bm25db.store.tables.state import Embedding

_READ_AT_ONCE = 1024  # Documents.


class _Matrix(NamedTuple):
    token: int
    deletions: bytes | None
    offsets: Integers  # Of each row's document.
    rows: NDArray[np.float32]


def _matrix(reader: Reader, segment: Segment, embedding: Embedding) -> _Matrix:
    layout = reader.layout(segment)
    kept: _Matrix | None = layout.vectors
    if kept is None or kept.token != embedding.token or not segment.lacks_all(kept.deletions):
        numbers, width = layout.numbers, 4 * embedding.dimension
        sizes = np.array(vectors.sizes(reader.db, numbers.item(0), numbers.item(-1)), np.int64).reshape(-1, 2)
        if (sizes[:, 1] % width).any():
            raise damaged("a vector has the wrong size")
        rows = np.empty((sizes[:, 1].sum() // width, embedding.dimension), "<f4")
        buffer, filled = rows.reshape(-1).view(np.uint8), 0
        for start in range(0, len(sizes), _READ_AT_ONCE):
            part = sizes[start : start + _READ_AT_ONCE, 0]
            data = b"".join(data for _, data in vectors.read_range(reader.db, part.item(0), part.item(-1)))
            buffer[filled : filled + len(data)] = np.frombuffer(data, np.uint8)
            filled += len(data)
        offsets = numbers.searchsorted(sizes[:, 0]).repeat(sizes[:, 1] // width)
        layout.vectors = kept = _Matrix(embedding.token, segment.deletions, offsets, rows)
    return kept


def stored_vectors(reader: Reader, slot: int) -> NDArray[np.float32] | None:
    data = next(iter(vectors.read(reader.db, reader.numbers([slot])).values()), None)
    if data is None or reader.state.embedding is None:
        return None
    return np.frombuffer(data, "<f4").reshape(-1, reader.state.embedding.dimension)


class Cosine(Matcher):
    """Matches the allowed documents that have a vector, each by its passage that is closest to the query."""

    def __init__(self, reader: Reader, query: NDArray[np.float32], allowed: Mask) -> None:
        mean = query.mean(axis=0)  # Of the passages of a long query.
        parts = list(_cosines(reader, mean / (np.linalg.norm(mean) or 1), allowed))
        self._matches = Matches(*map(np.concatenate, zip(NO_MATCHES, *parts, strict=True)))
        self.cost = len(self._matches.slots)

    def matches(self) -> Matches:
        return self._matches

    def describe(self, slot: int) -> tuple[str, list[Explanation]]:
        return "cosine of the query and the closest passage", []


def _cosines(reader: Reader, query: NDArray[np.float32], allowed: Mask) -> Iterator[Matches]:
    assert reader.state.embedding is not None
    for segment, base in reader.snapshot.by_id.values():
        if not (wanted := allowed[base : base + segment.size]).any():
            continue
        _, _, offsets, rows = _matrix(reader, segment, reader.state.embedding)
        chosen = wanted.take(offsets).nonzero()[0]
        # Copying rows costs more than multiplying them, unless the filter leaves few.
        scores = rows.take(chosen, axis=0) @ query if len(chosen) < len(rows) // 8 else (rows @ query).take(chosen)
        offsets = offsets.take(chosen)
        starts = is_first(offsets).nonzero()[0]
        if len(starts) < len(offsets):
            offsets, scores = offsets.take(starts), np.maximum.reduceat(scores, starts)
        yield Matches(base + offsets, scores.astype(np.float64))
