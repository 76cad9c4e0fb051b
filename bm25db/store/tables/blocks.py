"""The stored documents, from which everything else can be rebuilt.

A block is a compressed MessagePack array of up to 64 records, with nil where a document was deleted.
Of a record with long texts it has only the head, as a binary item; bodies.py keeps the rest.
Document number n is item n % 64 of block n // 64. Numbers rise with each document and are never reused.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby

import msgspec
from msgspec import Raw
from sqlalchemy import LargeBinary, bindparam, func, select

from bm25db.document.documents import pack
from bm25db.document.records import LONG_TEXT, Record, RecordBytes, decode
from bm25db.errors import DamagedError
from bm25db.store.sqlite.checksums import Checksums, checksum, remainder
from bm25db.store.sqlite.compression import compress, decompress
from bm25db.store.sqlite.schema import blocks, bodies, documents
from bm25db.store.sqlite.sql import Connection, Insert, Statement, among, damaged, each, listed, replacing
from bm25db.store.tables.bodies import Bodies, split

# Every hit costs one block's decompression. Larger blocks save little more space.
BLOCK_BYTES = 2048
_PLACES = 64
_DELETED = Raw(b"\xc0")

_BINARY_MARKERS = b"\xc4\xc5\xc6"
_unwrap = msgspec.msgpack.Decoder(bytes).decode
_split = msgspec.msgpack.Decoder(list[Raw]).decode

_READ = Statement(lambda: select(blocks).where(blocks.c.block == each("blocks")))
_NEXT = Statement(
    lambda: (
        select(blocks.c.block, blocks.c.records.cast(LargeBinary))
        .where(blocks.c.block > bindparam("block"))
        .order_by(blocks.c.block)
        .limit(1)
    )
)
_WRITE = Insert(blocks, replacing)
_DROP = Statement(lambda: blocks.delete().where(blocks.c.block == bindparam("block")))
ID_SUMS = Checksums(documents, documents.c.id, documents.c.number)
_NUMBERS = ID_SUMS.finder(*documents.c[:2])
_PAGE = Statement(
    lambda: (
        select(*documents.c[:2], ID_SUMS.balanced())
        .where(documents.c.id > bindparam("after"))
        .order_by(documents.c.id)
        .limit(bindparam("limit"))
    )
)
_COUNT = Statement(lambda: select(func.count()).select_from(documents))
_FORGET = Statement(lambda: documents.delete().where(among(documents.c.id, "ids")))
_DOUBT = Statement(
    lambda: documents.update().values(number=-1, checksum=remainder(documents.c.checksum - documents.c.number - 1))
)
_DROP_DOUBTED = Statement(
    lambda: documents.delete().where(documents.c.number == -1).returning(documents.c.id, documents.c.checksum)
)
_STRAY_BODIES = Statement(lambda: select(bodies.c.number).where(bodies.c.number.not_in(select(documents.c.number))))
_REGISTER = Insert(documents, replacing)


class Blocks:
    """The records, by number, and the number of each id."""

    def __init__(self, db: Connection) -> None:
        self._db = db

    def numbers_of(self, ids: Sequence[str]) -> dict[str, int]:
        """The number of each id that is in the index."""
        return dict(ID_SUMS.verified(_NUMBERS(self._db, ids)))

    def numbers_after(self, id: str, limit: int) -> dict[str, int]:
        return dict(ID_SUMS.verified(_PAGE(self._db, after=id, limit=limit)))

    def count_ids(self) -> int:
        count: int = _COUNT(self._db)[0][0]
        return count

    def read_bytes(self, numbers: Iterable[int]) -> list[RecordBytes]:
        numbers = list(numbers)
        items = zip(numbers, self._read_items(numbers), strict=True)
        return [self._whole(number, item) if memoryview(item)[0] in _BINARY_MARKERS else item for number, item in items]

    def read_heads(self, numbers: Sequence[int]) -> list[RecordBytes]:
        """Records in which LONG_TEXT may stand for a long text."""
        return [_unwrap(item) if _is_head(item) else item for item in self._read_items(numbers)]

    def _whole(self, number: int, item: Raw) -> RecordBytes:
        return Bodies(self._db).joined(number, _unwrap(item)) if _is_head(item) else item

    def _item(self, number: int, head: RecordBytes, body: bytes | None) -> Raw:
        if body is None:
            return Raw(head)
        Bodies(self._db).write(number, body)
        return Raw(pack(head))

    def _read_items(self, numbers: Sequence[int]) -> list[Raw]:
        wanted = list({number // _PLACES for number in numbers})
        items = (
            {block: _split(decompress(data)) for block, data in _READ(self._db, blocks=listed(wanted))}
            if wanted
            else {}
        )
        try:
            records = [items[number // _PLACES][number % _PLACES] for number in numbers]
            if _DELETED not in records:
                return records
        except LookupError:
            pass
        raise damaged("a stored document is missing")

    def scan(self, salvage: bool = False) -> Iterator[tuple[int, RecordBytes]]:
        """Every number and record, oldest first. `salvage` removes those that cannot be read."""
        block = -1
        while rows := _NEXT(self._db, block=block):
            block, data = rows[0]
            try:
                items = _split(decompress(data))
            except DamagedError:
                if not salvage:
                    raise
                _DROP(self._db, block=block)
                continue
            for number, item in enumerate(items, block * _PLACES):
                try:
                    if item != _DELETED:
                        yield number, self._whole(number, item)
                except DamagedError:
                    if not salvage:
                        raise
                    self._set({number: _DELETED})

    def doubt_ids(self) -> None:
        _DOUBT(self._db)

    def drop_doubted(self) -> list[str]:
        """The ids that have not been registered since `doubt_ids`. One that is itself damaged was no document's."""
        lost = sorted(id for id, stored in _DROP_DOUBTED(self._db) if type(id) is str and stored == checksum(id, -1))
        Bodies(self._db).erase(self.stray_bodies())
        return lost

    def stray_bodies(self) -> list[int]:
        """The numbers of the long texts that belong to no document."""
        return [number for (number,) in _STRAY_BODIES(self._db)]

    def append(self, records: Iterable[bytes], number: int) -> list[int]:
        """Store records under numbers from `number` on. The last block fills first, so small commits compress too."""
        numbers: list[int] = []

        def rows() -> Iterator[tuple[int, bytes]]:
            block, place = divmod(number, _PLACES)
            items = self._items(block)
            items += [_DELETED] * (place - len(items))
            size = sum(map(len, items))
            for record, body in map(split, records):
                if items and (size + len(record) > BLOCK_BYTES or len(items) == _PLACES):
                    if numbers:
                        yield block, compress(pack(items))
                    block, items, size = block + 1, [], 0
                numbers.append(block * _PLACES + len(items))
                items.append(self._item(numbers[-1], record, body))
                size += len(record)
            yield block, compress(pack(items))

        _WRITE(self._db, rows())
        return numbers

    def erase(self, numbers: dict[str, int]) -> None:
        _FORGET(self._db, ids=listed(list(numbers)))
        Bodies(self._db).erase(list(numbers.values()))
        self._set(dict.fromkeys(numbers.values(), _DELETED))

    def rewrite(self, heads: Mapping[int, Record]) -> None:
        """Replace records under their numbers. One that has LONG_TEXT in it keeps its long texts."""
        items = {}
        for number, record in heads.items():
            has_body = any(value == LONG_TEXT for value in record.document.values())
            items[number] = Raw(pack(record.packed())) if has_body else self._item(number, *split(record.packed()))
        self._set(items)

    def _set(self, new: Mapping[int, Raw]) -> None:
        for block, group in groupby(sorted(new), lambda number: number // _PLACES):
            items = self._items(block)
            for number in group:
                items[number % _PLACES] = new[number]
            if all(item == _DELETED for item in items):
                _DROP(self._db, block=block)
            else:
                _WRITE(self._db, [(block, compress(pack(items)))])

    def _items(self, block: int) -> list[Raw]:
        rows = _READ(self._db, blocks=listed([block]))
        return _split(decompress(rows[0][1])) if rows else []

    def register(self, numbers: Iterable[tuple[str, int]]) -> None:
        _REGISTER(self._db, ((id, number, checksum(id, number)) for id, number in numbers))

    def read(self, numbers: Iterable[int]) -> list[Record]:
        return list(map(decode, self.read_bytes(numbers)))


def _is_head(item: Raw) -> bool:
    return memoryview(item)[0] in _BINARY_MARKERS
