"""Working data that moves to a nameless temporary file when it grows."""

import sqlite3
from collections.abc import Iterable, Iterator
from tempfile import SpooledTemporaryFile
from typing import Any

from bm25db.document.documents import pack, unpack

IDS_IN_MEMORY = 349_000  # With more, the dict would double in size.


class Spool:
    """Values written once and then read in order."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(16 << 20)  # noqa: SIM115
        self.close = self._file.close
        self.count = 0

    def append(self, value: object) -> None:
        data = pack(value)
        self._file.write(len(data).to_bytes(8) + data)
        self.count += 1

    def extend(self, values: Iterable[object]) -> None:
        for value in values:
            self.append(value)

    def __iter__(self) -> Iterator[Any]:
        self._file.seek(0)
        while size := self._file.read(8):
            yield unpack(self._file.read(int.from_bytes(size)))


class SeenIds:
    """The line, or other place, where each id was first seen."""

    def __init__(self) -> None:
        self._lines: dict[str, int | str] = {}
        self._overflow: sqlite3.Connection | None = None

    def add(self, id: str, line: int | str) -> int | str | None:
        """Remember the id's line. Returns the earlier line if the id was seen before."""
        if id in self._lines:
            return self._lines[id]
        if len(self._lines) < IDS_IN_MEMORY:
            self._lines[id] = line
            return None
        if self._overflow is None:
            self._overflow = sqlite3.connect("", check_same_thread=False)
            self._overflow.execute("PRAGMA cache_size = -16000")
            self._overflow.execute("CREATE TABLE seen (id TEXT PRIMARY KEY, line INTEGER) WITHOUT ROWID")
        if self._overflow.execute("INSERT OR IGNORE INTO seen VALUES (?, ?)", (id, line)).rowcount:
            return None
        first: int | str = self._overflow.execute("SELECT line FROM seen WHERE id = ?", (id,)).fetchone()[0]
        return first

    def count(self, id: str) -> int:
        """How often this was called with the id. The count is kept in place of a line."""
        count = int(self.add(id, 1) or 0) + 1
        if id in self._lines:
            self._lines[id] = count
        elif self._overflow and count > 1:
            self._overflow.execute("UPDATE seen SET line = ? WHERE id = ?", (count, id))
        return count

    def close(self) -> None:
        if self._overflow:
            self._overflow.close()
