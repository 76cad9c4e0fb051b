"""The long texts of large documents. They are kept apart, so that the rest can be read and changed without them.

bodies.data is a compressed MessagePack mapping from key to text. The record's head has LONG_TEXT in their places.
"""

from collections.abc import Sequence

import msgspec
from msgspec import Raw
from sqlalchemy import select

from bm25db.document.documents import pack
from bm25db.document.records import LONG_TEXT, RecordBytes
from bm25db.store.sqlite.compression import compress, decompress
from bm25db.store.sqlite.schema import bodies
from bm25db.store.sqlite.sql import Connection, Insert, Statement, among, damaged, listed, replacing

LONG_BYTES = 8192

_TEXT_MARKERS = b"\xda\xdb"  # How MessagePack starts a text of over 255 bytes.
_open = msgspec.msgpack.Decoder(dict[str, Raw] | tuple[dict[str, Raw], Raw]).decode
_open_body = msgspec.msgpack.Decoder(dict[str, Raw]).decode
_READ = Statement(lambda: select(bodies).where(among(bodies.c.number, "numbers")))
_ERASE = Statement(lambda: bodies.delete().where(among(bodies.c.number, "numbers")))
_WRITE = Insert(bodies, replacing)


def split(record: RecordBytes) -> tuple[RecordBytes, bytes | None]:
    """A record's head and its body, if it has long texts."""
    if len(record) < LONG_BYTES:
        return record, None
    opened = _open(record)
    document = opened if isinstance(opened, dict) else opened[0]
    body = {key: raw for key, raw in document.items() if len(raw) >= LONG_BYTES and memoryview(raw)[0] in _TEXT_MARKERS}
    if not body:
        return record, None
    document.update(dict.fromkeys(body, Raw(pack(LONG_TEXT))))
    return pack(opened), pack(body)


class Bodies:
    def __init__(self, db: Connection) -> None:
        self._db = db

    def joined(self, number: int, head: RecordBytes) -> bytes:
        """The whole record."""
        rows = _READ(self._db, numbers=listed([number]))
        if not rows:
            raise damaged("a stored document's text is missing")
        opened = _open(head)
        (opened if isinstance(opened, dict) else opened[0]).update(_open_body(decompress(rows[0][1])))
        return pack(opened)

    def write(self, number: int, body: bytes) -> None:
        _WRITE(self._db, [(number, compress(body))])

    def erase(self, numbers: Sequence[int]) -> None:
        _ERASE(self._db, numbers=listed(numbers))
