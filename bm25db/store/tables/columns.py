"""The values of each top-level key, by segment, for filters, facets and sorting.

columns.data is compressed MessagePack: `[offsets, values]`, where `offsets` is nil if every document of
the segment has the key. It is NULL for a key with long values, which are then read from the documents.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import msgspec
from sqlalchemy import bindparam, select

from bm25db.arrays import Integers
from bm25db.documents import pack, unpack
from bm25db.records import Record
from bm25db.store.postings.segments import Segment
from bm25db.store.sqlite.compression import compress, decompress
from bm25db.store.sqlite.schema import columns
from bm25db.store.sqlite.sql import Connection, Insert, Statement, replacing
from bm25db.store.tables.blocks import Blocks

MAX_MEAN_BYTES = 200
WHOLE_NUMBERS = "\x01numbers"  # In an index without `fields`, this column lists the numbers that a search can find.

_in_segment = columns.c.segment == bindparam("segment")
_READ = Statement(lambda: select(columns.c.data).where(_in_segment, columns.c.key == bindparam("key")))
_READ_ALL = Statement(lambda: select(columns.c.key, columns.c.data).where(_in_segment))
_DROP = Statement(lambda: columns.delete().where(_in_segment, columns.c.key == bindparam("key")))
_DROP_ALL = Statement(lambda: columns.delete().where(_in_segment))
_WRITE = Insert(columns, replacing)

Values = tuple[Sequence[int], list[Any]]


def by_key(records: Sequence[Record], with_numbers: bool) -> dict[str, Values]:
    found: dict[str, tuple[list[int], list[Any]]] = defaultdict(lambda: ([], []))
    for offset, record in enumerate(records):
        numbers = record.whole_numbers() if with_numbers else None
        for key, value in (record.document | {WHOLE_NUMBERS: numbers} if numbers else record.document).items():
            offsets, values = found[key]
            offsets.append(offset)
            values.append(value)
    return dict(found)


def _values(decoded: list[Any]) -> Values:
    offsets, values = decoded
    return range(len(values)) if offsets is None else offsets, values


class Columns:
    """A row for each segment and key."""

    def __init__(self, db: Connection) -> None:
        self._db = db

    def write(self, segment: Segment, records: Sequence[Record], with_numbers: bool) -> None:
        def row(key: str, offsets: Sequence[int], values: list[Any]) -> tuple[int, str, bytes | None]:
            data = pack([None if len(offsets) == segment.size else offsets, values])
            return (
                segment.id,
                key,
                compress(data) if key == WHOLE_NUMBERS or len(data) <= MAX_MEAN_BYTES * len(values) else None,
            )

        _WRITE(self._db, (row(key, *values) for key, values in by_key(records, with_numbers).items()))

    def read(self, segment: Segment, key: str) -> Values | None:
        """The offsets of the documents that have the key, and their values; None if only the documents have those."""
        rows = _READ(self._db, segment=segment.id, key=key)
        if not rows:
            return [], []
        return None if rows[0][0] is None else _values(unpack(decompress(rows[0][0])))

    def read_live(self, segment: Segment) -> dict[str, Values | None]:
        """Every column without its deleted documents, with dates still packed."""
        live = segment.live().tolist()
        found: dict[str, Values | None] = {}
        for key, data in _READ_ALL(self._db, segment=segment.id):
            found[key] = None
            if data is not None:
                offsets, values = _values(msgspec.msgpack.decode(decompress(data)))
                found[key] = (
                    [offset for offset in offsets if live[offset]],
                    [value for offset, value in zip(offsets, values, strict=True) if live[offset]],
                )
        return found

    def scrub(self, segment: Segment, numbers: Integers) -> None:
        """Remove deleted documents' values. This rewrites whole columns, so it waits until the index is closed."""
        live = segment.live().tolist()
        for key, data in _READ_ALL(self._db, segment=segment.id):
            if data is None:
                if not any(key in Blocks(self._db).read([number])[0].document for number in numbers[live].tolist()):
                    _DROP(self._db, segment=segment.id, key=key)
                continue
            offsets, values = msgspec.msgpack.decode(decompress(data))
            values = [
                value if live[at] else None for at, value in zip(offsets or range(len(values)), values, strict=True)
            ]
            if offsets is None or any(live[at] for at in offsets):
                _WRITE(self._db, [(segment.id, key, compress(pack([offsets, values])))])
            else:
                _DROP(self._db, segment=segment.id, key=key)

    def drop(self, segment: Segment) -> None:
        _DROP_ALL(self._db, segment=segment.id)
