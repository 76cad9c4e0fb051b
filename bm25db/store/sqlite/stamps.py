"""Telling whether a write-ahead log or a rollback journal belongs to the file beside it.

SQLite replays a log onto whatever file has the database's name. So every commit puts a stamp in the header's
`user_version`: the low 16 bits of the stamp before it, then 16 random bits. A log belongs to a file if its first
commit follows the file's stamp, or if it holds that stamp itself, as it does after a checkpoint. Unlike an inode or
a time, this survives moving or copying a file together with its log.

The logs' layouts are at https://sqlite.org/fileformat2.html. Reading them here is safe, as SQLite keeps no locks on
them. The database's own header is read through SQLite.
"""

import secrets
import struct
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from bm25db.errors import StorageError
from bm25db.store.sqlite.sql import Connection, connect, execute

_WAL_HEADER = struct.Struct(">8xI4x8s8x")  # Page size, salt.
_FRAME_HEADER = struct.Struct(">II8s8x")  # Page number, nonzero for a commit, salt.
_JOURNAL_HEADER = struct.Struct(">8s12xI")  # Magic, offset of the first page's number.
_JOURNAL_MAGIC = bytes.fromhex("d9d505f920a163d7")
_FIRST_PAGE = struct.Struct(">40xi16xi4xi")  # The fields of `FileHeader`.


class FileHeader(NamedTuple):
    schema_version: int  # `VACUUM INTO` raises this in the copy, which tells the copy from its original.
    user_version: int
    application_id: int

    def leads_to(self, later: "FileHeader") -> bool:
        """Whether `later` can be the next commit. `VACUUM` and other programs' commits keep the same stamp."""
        follows = (later.user_version >> 16) & 0xFFFF == self.user_version & 0xFFFF
        return (follows or later.user_version == self.user_version) and self.schema_version <= later.schema_version


def stamp(db: Connection, after: Connection | None) -> None:
    """Stamp `db` as the commit that follows the one that `after` sees, or as unrelated to any."""
    previous = execute(after, "PRAGMA user_version")[0][0] if after else secrets.randbits(16)
    bits = (previous & 0xFFFF).to_bytes(2) + secrets.token_bytes(2)
    execute(db, f"PRAGMA user_version={int.from_bytes(bits, signed=True)}")


def header(db: Connection) -> FileHeader:
    return FileHeader(*(execute(db, f"PRAGMA {name}")[0][0] for name in FileHeader._fields))


def stored_header(path: Path) -> FileHeader | None:
    """The header in the file itself, whatever its log says. None if it is no database."""
    # Without `writable_schema`, SQLite refuses a file that a checkpoint has only partly written.
    with suppress(StorageError), closing(connect(path, "mode=ro&immutable=1", 0, ("writable_schema=ON",))) as db:
        return header(db) if path.stat().st_size else None
    return None


def foreign_log(path: Path) -> Path | None:
    """The log beside this file, if it was written for another one."""
    for log in Path(f"{path}-wal"), Path(f"{path}-journal"):
        # A writer elsewhere can move on between two reads, so only a mismatch that stays the same counts.
        if log.exists() and (found := _mismatch(path, log)) and found == _mismatch(path, log):
            return log
    return None


def has_commit(path: Path, seen: FileHeader) -> bool:
    """Whether the file or its log holds the commit that a connection sees, perhaps only in its cache."""
    return any(
        # The connection's own transaction may have changed the schema since.
        commit and commit.user_version == seen.user_version and commit.schema_version <= seen.schema_version
        for commit in (stored_header(path), *_committed(Path(f"{path}-wal")))
    )


def _mismatch(path: Path, log: Path) -> tuple[FileHeader, list[FileHeader]] | None:
    stored = stored_header(path)
    if stored is None:
        return None
    if log.name.endswith("-wal"):
        logged = _committed(log)
        belongs = not logged or stored.leads_to(logged[0]) or stored in logged
    else:
        logged = _journaled(log)
        belongs = not logged or logged[0].leads_to(stored)
    return None if belongs else (stored, logged)


def _committed(log: Path) -> list[FileHeader]:
    """The headers that a write-ahead log's commits wrote, oldest first."""
    found: list[FileHeader] = []
    with suppress(OSError, struct.error), log.open("rb", buffering=0) as file:
        page_size, log_salt = _WAL_HEADER.unpack(file.read(_WAL_HEADER.size))
        pending = None
        while True:
            start = file.tell()
            frame = file.read(_FRAME_HEADER.size + _FIRST_PAGE.size)
            page, commits, salt = _FRAME_HEADER.unpack_from(frame)
            if salt != log_salt:  # The rest is left from before the log restarted.
                break
            if page == 1:
                pending = FileHeader(*_FIRST_PAGE.unpack_from(frame, _FRAME_HEADER.size))
            if commits and pending:
                found.append(pending)
            file.seek(start + _FRAME_HEADER.size + page_size)
    return found


def _journaled(log: Path) -> list[FileHeader]:
    """The header that a rollback journal would put back, if any."""
    with suppress(OSError, struct.error), log.open("rb") as file:
        magic, start = _JOURNAL_HEADER.unpack(file.read(_JOURNAL_HEADER.size))
        file.seek(start)
        if magic == _JOURNAL_MAGIC and int.from_bytes(file.read(4)) == 1:
            return [FileHeader(*_FIRST_PAGE.unpack(file.read(_FIRST_PAGE.size)))]
    return []
