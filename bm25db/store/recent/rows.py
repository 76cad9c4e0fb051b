"""The bytes of the recent table. A row has one document's postings and lengths, and so its share of the frequencies.

recent.data is a compressed MessagePack array of the fields of `RecentRow`. All numbers are little-endian. The totals in
the state include these documents, and the words and terms tables do not.
"""

from collections.abc import Sequence

import msgspec
import numpy as np
from sqlalchemy import bindparam, select

from bm25db.analysis.vocabulary import Vocabulary
from bm25db.document.documents import pack
from bm25db.document.records import RecordBytes
from bm25db.store.postings import segments
from bm25db.store.postings.inversion import Windows, invert
from bm25db.store.sqlite.compression import compress, decompress
from bm25db.store.sqlite.schema import recent
from bm25db.store.sqlite.sql import Connection, Insert, Statement, among, damaged, listed
from bm25db.store.tables.state import State, new_token

SMALL_COMMIT = 16  # Documents. More are quicker to write as a segment.
SHARE = 1 / 64  # Of a full segment. It bounds the pause of a fold, and what a first search reads.
_WINDOW = np.dtype([("field", "<u2"), ("length", "<u4"), ("opening", "?"), ("start", "<u4")])

_READ = Statement(lambda: select(recent).where(recent.c.number >= bindparam("first")).order_by(recent.c.number))
_TAKE = Statement(lambda: recent.delete().where(among(recent.c.number, "numbers")).returning(recent.c.data))
_WRITE = Insert(recent)


class RecentRow(msgspec.Struct, array_like=True, gc=False):
    size: int  # Of the record.
    spellings: list[str]
    tokens: bytes  # Each an i64: `the spelling's place in the list << 32 | place`.
    windows: bytes  # For each a u16 field id, u32 field length, a byte for whether it opens a text, and u32 start.
    line_ends: bytes  # For each line an i64, the place of its last word.


_decode = msgspec.msgpack.Decoder(RecentRow).decode


def inverted_row(record: RecordBytes, state: State) -> tuple[RecentRow, Windows]:
    vocabulary = Vocabulary(frozenset(state.protected))
    inverted = invert([record], state, vocabulary)
    own, packed = inverted.windows, np.empty(len(inverted.windows.fields), _WINDOW)
    packed["field"], packed["length"], packed["opening"], packed["start"] = own[1:]
    tokens, line_ends = (array.astype("<i8", copy=False).tobytes() for array in (inverted.tokens, inverted.line_ends))
    return RecentRow(len(record), vocabulary.spellings, tokens, packed.tobytes(), line_ends), own


def windows_of(rows: Sequence[RecentRow]) -> Windows:
    packed = np.frombuffer(b"".join([row.windows for row in rows]), _WINDOW)
    documents = np.arange(len(rows), dtype=np.uint16).repeat([len(row.windows) // _WINDOW.itemsize for row in rows])
    return Windows(documents, packed["field"], packed["length"], packed["opening"], packed["start"])


def fit(documents: int, size: int) -> bool:
    """Whether the table may hold so many documents, whose records have this size."""
    return documents <= SHARE * segments.MAX_DOCUMENTS and size <= SHARE * segments.MAX_BYTES


class RecentRows:
    def __init__(self, db: Connection, state: State) -> None:
        self._db, self._state = db, state

    def read(self, first: int = 0) -> list[tuple[int, int, RecentRow]]:
        """From a document number on: each number, the row's random token, and the row."""
        return [(number, token, _decode(decompress(data))) for number, token, data in _READ(self._db, first=first)]

    def add(self, numbers: Sequence[int], records: Sequence[RecordBytes]) -> None:
        state = self._state
        for number, record in zip(numbers, records, strict=True):
            row, windows = inverted_row(record, state)
            _WRITE(self._db, [(number, new_token(), compress(pack(row)))])
            state.add_to_totals(1, windows.field_totals(), 1)
            state.recent.append(number)
            state.recent_bytes += row.size
            state.next_number = number + 1

    def remove(self, numbers: Sequence[int]) -> None:
        state, gone = self._state, set(numbers)
        rows = [_decode(decompress(data)) for (data,) in _TAKE(self._db, numbers=listed(numbers))]
        if len(rows) != len(numbers):
            raise damaged("the postings of a recent document are missing")
        state.add_to_totals(len(rows), windows_of(rows).field_totals(), -1)
        state.recent = [number for number in state.recent if number not in gone]
        state.recent_bytes -= sum(row.size for row in rows)
