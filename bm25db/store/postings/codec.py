"""Reading some terms' postings as arrays over a snapshot's slots. `segments` specifies the bytes."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bm25db.arrays import Integers, Mask, ranges
from bm25db.store.postings.inversion import MAX_WINDOWS, WINDOW
from bm25db.store.postings.segments import read_postings
from bm25db.store.reader import Reader
from bm25db.store.sqlite.sql import damaged

_BATCH_BYTES = 32_000
_SEGMENT_SHIFT = 33  # A place is `segment id << 33 | window << 8 | position`. The spare bit keeps segments apart.


class Postings(NamedTuple):
    """Parallel arrays, in order of slot. A document has an item for each window that holds a term."""

    slots: Integers
    fields: Integers
    counts: Integers
    lengths: Integers  # Of the whole field.


def postings(reader: Reader, terms: Sequence[int], slots: Integers | None = None) -> Iterator[Postings]:
    """The postings of some terms, as if they were one, in all documents or in some. Deleted ones are among them.

    Many come in batches of whole segments, so that the arrays made from them fit the processor's cache.
    """
    rows = read_postings(reader.db, terms, positions=False)
    try:
        if len(terms) > 1:
            rows = [(id, np.sort(_entries(list(group))).tobytes()) for id, group in groupby(rows, itemgetter(0))]
        if slots is not None:
            rows = _only(reader, dict(rows), slots)
        start = size = 0
        for end, (_, data) in enumerate(rows):
            if size > _BATCH_BYTES:
                yield _decoded(reader, rows[start:end])
                start, size = end, 0
            size += len(data)
        yield _decoded(reader, rows[start:])
    except (TypeError, ValueError, IndexError) as error:
        raise damaged("a term's postings cannot be read") from error


def _decoded(reader: Reader, rows: list[Any]) -> Postings:
    entries = _entries(rows)
    indices, by_id = (entries >> 8).astype(np.intp), reader.snapshot.by_id
    windows, slots, end = np.empty(len(entries), "<u8"), np.empty(len(entries), np.int32), 0
    for id, data in rows:
        (segment, base), start, end = by_id[id], end, end + (len(data) >> 2)
        windows[start:end], slots[start:end] = reader.layout(segment).windows.take(indices[start:end]), base
    records = windows.view(WINDOW)
    slots += records["document"]
    return Postings(slots, records["field"], (entries & 0xFF) + 1, records["length"])


def _entries(rows: list[Any]) -> NDArray[np.uint32]:
    return np.frombuffer(b"".join([row[1] for row in rows]), "<u4")


def _only(reader: Reader, rows: dict[int, bytes], slots: Integers) -> list[tuple[int, bytes]]:
    kept = []
    for segment, _, offsets in reader.snapshot.by_segment(slots):
        if segment.id in rows:
            entries, bounds = np.frombuffer(rows[segment.id], "<u4"), reader.layout(segment).bounds
            first = entries.searchsorted(bounds.take(offsets) << 8)
            counts = entries.searchsorted(bounds[1:].take(offsets) << 8) - first
            kept.append((segment.id, entries.take(ranges(first, counts)).tobytes()))
    return kept


def places(reader: Reader, terms: Sequence[int]) -> NDArray[np.int64]:
    """Every occurrence of some terms, sorted. Adjacent words' places differ by one."""
    rows = read_postings(reader.db, terms, positions=True)
    try:
        entries = _entries(rows)
        starts = np.array([row[0] << _SEGMENT_SHIFT for row in rows], np.int64).repeat(
            [len(row[1]) >> 2 for row in rows]
        )
        starts += entries & 0xFFFFFF00
        found = starts.repeat((entries & 0xFF) + 1)
        found += np.frombuffer(b"".join([row[2] for row in rows]), np.uint8)
    except (TypeError, ValueError) as error:
        raise damaged("a term's positions cannot be read") from error
    if len(terms) > 1:
        found.sort()
    return found


def slots_with(reader: Reader, first: Integers, last: Integers, fields: Mask) -> Integers:
    """The slot of each ascending span of places that lies within one text of the marked fields."""
    snapshot = reader.snapshot
    cuts = first.searchsorted([id << _SEGMENT_SHIFT for id in snapshot.by_id]).tolist()
    opening, closing = first >> 8 & MAX_WINDOWS - 1, last >> 8 & MAX_WINDOWS - 1
    windows, slots, whole = np.empty(len(first), "<u8"), np.empty(len(first), np.int32), opening == closing
    crosses = not whole.all()
    try:
        for (segment, base), start, end in zip(snapshot.by_id.values(), cuts, [*cuts[1:], len(first)], strict=True):
            if start < end:
                layout = reader.layout(segment)
                windows[start:end], slots[start:end] = layout.windows.take(opening[start:end]), base
                if crosses:
                    whole[start:end] = layout.texts.take(opening[start:end]) == layout.texts.take(closing[start:end])
    except IndexError as error:
        raise damaged("a term's postings point outside their segment") from error
    records = windows.view(WINDOW)
    slots += records["document"]
    return slots.compress(whole & fields.take(records["field"], mode="clip"))
