"""The stored documents, from which everything else can be rebuilt.

A block is a compressed MessagePack array of up to 64 records, with nil where a document was deleted.
Document number n is item n % 64 of block n // 64. Numbers rise with each document and are never reused.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

import msgspec
from msgspec import Raw
from sqlalchemy import LargeBinary, bindparam, func, select

from bm25db.documents import pack
from bm25db.errors import DamagedError
from bm25db.records import Record, decode
from bm25db.store.sqlite.compression import compress, decompress
from bm25db.store.sqlite.schema import blocks, documents
from bm25db.store.sqlite.sql import Connection, Insert, Statement, among, damaged, each, listed, replacing

# Every hit costs one block's decompression. Larger blocks save little more space.
BLOCK_BYTES = 1024
_PLACES = 64
_DELETED = Raw(b"\xc0")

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
_NUMBERS = Statement(lambda: select(documents).where(among(documents.c.id, "ids")))
_PAGE = Statement(
    lambda: (
        select(documents).where(documents.c.id > bindparam("after")).order_by(documents.c.id).limit(bindparam("limit"))
    )
)
_COUNT = Statement(lambda: select(func.count()).select_from(documents))
_FORGET = Statement(lambda: documents.delete().where(among(documents.c.id, "ids")))
_DOUBT = Statement(lambda: documents.update().values(number=-1))
_DROP_DOUBTED = Statement(lambda: documents.delete().where(documents.c.number == -1).returning(documents.c.id))
_REGISTER = Insert(documents, replacing)


class Blocks:
    """The records, by number, and the number of each id."""

    def __init__(self, db: Connection) -> None:
        self._db = db

    def numbers_of(self, ids: Sequence[str]) -> dict[str, int]:
        """The number of each id that is in the index."""
        return dict(_NUMBERS(self._db, ids=listed(ids)))

    def numbers_after(self, id: str, limit: int) -> dict[str, int]:
        return dict(_PAGE(self._db, after=id, limit=limit))

    def count_ids(self) -> int:
        count: int = _COUNT(self._db)[0][0]
        return count

    def read_bytes(self, numbers: Iterable[int]) -> list[Raw]:
        numbers = list(numbers)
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

    def scan(self, salvage: bool = False) -> Iterator[tuple[int, Raw]]:
        """Every number and record, oldest first. `salvage` removes the blocks that cannot be read."""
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
            yield from ((number, item) for number, item in enumerate(items, block * _PLACES) if item != _DELETED)

    def doubt_ids(self) -> None:
        _DOUBT(self._db)

    def drop_doubted(self) -> list[str]:
        """The ids that have not been registered since `doubt_ids`."""
        return sorted(id for (id,) in _DROP_DOUBTED(self._db))

    def append(self, records: Iterable[bytes], number: int) -> list[int]:
        """Store records under numbers from `number` on. The last block fills first, so small commits compress too."""
        numbers: list[int] = []

        def rows() -> Iterator[tuple[int, bytes]]:
            block, place = divmod(number, _PLACES)
            items = self._items(block)
            items += [_DELETED] * (place - len(items))
            size = sum(map(len, items))
            for record in records:
                if items and (size + len(record) > BLOCK_BYTES or len(items) == _PLACES):
                    if numbers:
                        yield block, compress(pack(items))
                    block, items, size = block + 1, [], 0
                numbers.append(block * _PLACES + len(items))
                items.append(Raw(record))
                size += len(record)
            yield block, compress(pack(items))

        _WRITE(self._db, rows())
        return numbers

    def erase(self, numbers: dict[str, int]) -> None:
        _FORGET(self._db, ids=listed(list(numbers)))
        for block, group in groupby(sorted(numbers.values()), lambda number: number // _PLACES):
            items = self._items(block)
            for number in group:
                items[number % _PLACES] = _DELETED
            if all(item == _DELETED for item in items):
                _DROP(self._db, block=block)
            else:
                _WRITE(self._db, [(block, compress(pack(items)))])

    def _items(self, block: int) -> list[Raw]:
        rows = _READ(self._db, blocks=listed([block]))
        return _split(decompress(rows[0][1])) if rows else []

    def register(self, numbers: Iterable[tuple[str, int]]) -> None:
        _REGISTER(self._db, numbers)

    def read(self, numbers: Iterable[int]) -> list[Record]:
        return list(map(decode, self.read_bytes(numbers)))
