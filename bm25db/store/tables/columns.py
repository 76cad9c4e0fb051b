"""The values of each top-level key, by segment, for filters, facets and sorting.

columns.data is a compressed `SortedValues`. Where a key has long values, `long` is set, and the value is just True for
each document that has any; the values themselves are then read from the documents. `token` is drawn anew with each
change, and caches go by it.

A few changed cells wait in corrections.data, a compressed MessagePack array of [offset, value] with nil for no value,
so that an update need not rewrite its column. They count over the column's own, and so does their token.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
from sqlalchemy import bindparam, func, select

from bm25db.document.documents import pack, values_at
from bm25db.document.records import Record
from bm25db.store.postings.segments import Segment
from bm25db.store.sqlite.compression import compress, decompress
from bm25db.store.sqlite.schema import columns, corrections
from bm25db.store.sqlite.sql import Connection, Insert, Statement, damaged, replacing
from bm25db.store.tables.sorted_values import SortedValues, encode
from bm25db.store.tables.state import new_token

MAX_MEAN_BYTES = 200
_DOCUMENTS_PER_CORRECTION = 64  # With more corrections than that, a column is rewritten.
WHOLE_NUMBERS = "\x01numbers"  # In an index without `fields`, this column lists the numbers that a search can find.

_in_segment = columns.c.segment == bindparam("segment")
_of_key = _in_segment & (columns.c.key == bindparam("key"))
_corrects_segment = corrections.c.segment == bindparam("segment")
_corrects_key = _corrects_segment & (corrections.c.key == bindparam("key"))
_latest_token = func.coalesce(select(corrections.c.token).where(_corrects_key).scalar_subquery(), columns.c.token)
_HEADER = Statement(lambda: select(_latest_token, columns.c.long).where(_of_key))
_DATA = Statement(lambda: select(columns.c.data).where(_of_key))
_KEYS = Statement(lambda: select(columns.c.key).where(_in_segment))
_DROP = Statement(lambda: columns.delete().where(_of_key))
_DROP_ALL = Statement(lambda: columns.delete().where(_in_segment))
_WRITE = Insert(columns, replacing)
_CORRECTIONS = Statement(lambda: select(corrections.c.data).where(_corrects_key))
_CORRECTED_KEYS = Statement(lambda: select(corrections.c.key))
_DROP_CORRECTIONS = Statement(lambda: corrections.delete().where(_corrects_key))
_DROP_ALL_CORRECTIONS = Statement(lambda: corrections.delete().where(_corrects_segment))
_CORRECT = Insert(corrections, replacing)


class Header(NamedTuple):
    token: int
    long: bool


def cells(record: Record, with_numbers: bool) -> Mapping[str, Any]:
    """What the columns hold of a record."""
    numbers = record.whole_numbers() if with_numbers else None
    return record.document | {WHOLE_NUMBERS: numbers} if numbers else record.document


def by_key(records: Sequence[Record], with_numbers: bool) -> Iterator[tuple[str, Sequence[int], list[Any]]]:
    """Each key, with the places in `records` of those that have it, and their values."""
    found: dict[str, tuple[list[int], list[Any]]] = defaultdict(lambda: ([], []))
    for offset, record in enumerate(records):
        for key, value in cells(record, with_numbers).items():
            offsets, values = found[key]
            offsets.append(offset)
            values.append(value)
    for key, (offsets, values) in found.items():
        yield key, range(len(records)) if len(offsets) == len(records) else offsets, values


def presence(values: list[Any]) -> list[Any]:
    return [True if type(value) is str or values_at(value, "") else None for value in values]


def are_long(key: str, values: list[Any]) -> bool:
    return key != WHOLE_NUMBERS and len(pack(values)) > MAX_MEAN_BYTES * len(values)


class Columns:
    """A row for each segment and key."""

    def __init__(self, db: Connection) -> None:
        self._db = db

    def header(self, segment: Segment, key: str) -> Header | None:
        rows = _HEADER(self._db, segment=segment.id, key=key)
        return Header(*rows[0]) if rows else None

    def keys(self, segment: Segment) -> list[str]:
        return [key for (key,) in _KEYS(self._db, segment=segment.id)]

    def corrected_keys(self) -> set[str]:
        """Those whose column, in any segment, still holds values that have been replaced."""
        return {key for (key,) in _CORRECTED_KEYS(self._db)}

    def read(self, segment: Segment, key: str) -> SortedValues:
        return _with_cells(self._uncorrected(segment, key), self._corrections(segment, key))

    def _corrections(self, segment: Segment, key: str) -> dict[int, Any]:
        rows = _CORRECTIONS(self._db, segment=segment.id, key=key)
        return dict(msgspec.msgpack.decode(decompress(rows[0][0]))) if rows else {}

    def _uncorrected(self, segment: Segment, key: str) -> SortedValues:
        rows = _DATA(self._db, segment=segment.id, key=key)
        try:
            return SortedValues(segment.size, decompress(rows[0][0]) if rows else encode(segment.size, [], []))
        except ValueError as error:
            raise damaged(f"the values under {key!r} cannot be read") from error

    def write(self, segment: Segment, records: Sequence[Record], with_numbers: bool) -> None:
        for key, offsets, values in by_key(records, with_numbers):
            self.write_key(segment.id, segment.size, key, offsets, values)

    def write_key(
        self, segment: int, size: int, key: str, offsets: Sequence[int], values: list[Any], long: bool = False
    ) -> None:
        long = long or are_long(key, values)
        data = encode(size, offsets, presence(values) if long else values)
        _WRITE(self._db, [(segment, key, new_token(), long, compress(data))])

    def change(self, segment: Segment, key: str, new: Mapping[int, Any], rewrite: bool = False) -> bool:
        """Give the documents at some offsets new values. Returns whether the column was rewritten.

        None takes a value away, and a rewritten column goes with its last.
        """
        header, values = self.header(segment, key), list(new.values())
        long = header.long if header else are_long(key, values)
        changed = self._corrections(segment, key) | dict(zip(new, presence(values) if long else values, strict=True))
        if not changed:
            return False
        limit = segment.size // _DOCUMENTS_PER_CORRECTION
        is_few = header and not rewrite and len(changed) <= limit
        if is_few and len(data := pack(list(changed.items()))) <= limit * MAX_MEAN_BYTES:
            _CORRECT(self._db, [(segment.id, key, new_token(), compress(data))])
            return False
        column = _with_cells(self._uncorrected(segment, key), changed)
        having = np.unique(column.offsets).tolist()
        _DROP_CORRECTIONS(self._db, segment=segment.id, key=key)
        if not having:
            _DROP(self._db, segment=segment.id, key=key)
        elif key != WHOLE_NUMBERS and len(pack(column.packed_values)) > MAX_MEAN_BYTES * len(having):
            self.write_key(segment.id, segment.size, key, having, [True] * len(having), long=True)
        else:
            _WRITE(self._db, [(segment.id, key, new_token(), long, compress(column.data))])
        return True

    def drop(self, segment: int) -> None:
        _DROP_ALL(self._db, segment=segment)
        _DROP_ALL_CORRECTIONS(self._db, segment=segment)


def _with_cells(column: SortedValues, new: Mapping[int, Any]) -> SortedValues:
    if not new:
        return column
    changed, offsets = np.zeros(column.size, np.bool_), sorted(new)
    changed[offsets] = True
    values = SortedValues.of(column.size, offsets, [new[offset] for offset in offsets])
    return SortedValues(column.size, column.replaced(changed, values))
