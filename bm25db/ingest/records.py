"""Files of records: JSON Lines, JSON arrays, CSV and TSV, gzipped or not."""

import gzip
import io
import os
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import fields
from pathlib import Path
from stat import S_ISREG
from typing import Any, BinaryIO, Unpack

from bm25db.documents import Document, as_id, id_of
from bm25db.errors import DocumentError, OptionError, SourceError
from bm25db.ingest.files import SQLITE_HEADER, outwait_tick, reading, was_written
from bm25db.ingest.json_records import Malformed, Rows, json_lines, json_values
from bm25db.ingest.options import RecordFileOptions, checked, to_store
from bm25db.ingest.scratch import SeenIds
from bm25db.ingest.source import Failure, Item, Origin, Scan, digest
from bm25db.ingest.table import Table, TableOptions, column_name
from bm25db.ingest.text import codec, printable, undecodable
from bm25db.records import encode


class RecordFile:
    """A file of records in JSON Lines, JSON, CSV or TSV, gzipped or not. Each record becomes a document.

    Iterate over it for its documents, or pass it to `Index.sync`. Nothing is read before that. In a sync, an option
    that is left out, here or in `table`, keeps the value that the index has stored.

    Args:
        file: A path, or a binary stream, which is left open.
        name: The source's name; by default the file's full path. A stream needs one to be synced.
        format: "jsonl", "json", "csv" or "tsv"; by default the file's name or first character decides.
        id: The key or column that holds the id; by default "id" or "_id".
        encoding: The file's encoding; UTF-8 by default.
        skip_bad: Leave out a bad record and list it in `failures`, instead of raising SourceError.
        table: A `TableOptions` that says how to read CSV or TSV.

    Attributes:
        failures: A `Failure` for each record that the last reading left out.
        size: The file's bytes on disk once reading has begun; None for a stream.

    Raises:
        OptionError: An option is unknown or has a wrong value.
    """

    parallel = False
    unsearched: tuple[str, ...] = ()

    def __init__(self, file: str | os.PathLike[str] | BinaryIO, **options: Unpack[RecordFileOptions]) -> None:
        checked(options, "RecordFile", RecordFileOptions)
        name = options.get("name")
        self._file = file
        is_path = isinstance(file, str | os.PathLike)
        self.path = Path(os.path.realpath(file)) if isinstance(file, str | os.PathLike) else None
        self._label = printable(str(file)) if is_path else name or "standard input"
        self.name = name or (printable(self.path.as_posix()) if self.path else "")
        suffix = Path(self._label.lower().removesuffix(".gz")).suffix[1:]
        self._format = options.get("format") or (suffix if suffix in ("json", "csv", "tsv") else None)
        self._id, self._skip_bad = options.get("id"), options.get("skip_bad")
        self._encoding = codec(options.get("encoding"))
        self._options = options.get("table") or TableOptions()
        stored = to_store(options, RecordFileOptions)
        # The table's options are stored one by one, so that giving one of them keeps the others.
        del stored["table"]
        stored |= vars(self._options) | {"types": dict(self._options.types) or None}
        location = str(self.path) if self.path else None
        self.origin = Origin("records", location, location, stored)
        self._raw: _Counted | None = None
        self._table: Table | None = None
        self._line = 0
        self.size: int | None = None
        self.failures: list[Failure] = []

    def with_options(self, options: Mapping[str, Any]) -> "RecordFile":
        """A new `RecordFile` with this file and name, and with `options`, which may name fields of `TableOptions`."""
        given = {name: value for name, value in options.items() if value is not None}
        table = {field.name: given.pop(field.name) for field in fields(TableOptions) if field.name in given}
        return RecordFile(self._file, name=self.name, table=TableOptions(**table), **given)

    @property
    def position(self) -> int:
        """About how many bytes of the file the documents yielded so far took up. With `size`, it gives the progress."""
        read = self._raw.count if self._raw else 0
        return read * self._line // max(self._table.lines, 1) if self._table else read

    def is_table(self) -> bool:
        """Whether the file's name or `format` says CSV or TSV, where a header like 'Unit Price' gives 'unit_price'."""
        return self._format in ("csv", "tsv")

    def __iter__(self) -> Iterator[Document]:
        """Yield the documents in order. Raises SourceError for an unreadable file, or a bad record and its line."""
        return self._read(must_be_whole=False)

    def _read(self, must_be_whole: bool) -> Iterator[Document]:
        self.failures = []
        try:
            with ExitStack() as stack:
                seen = stack.enter_context(closing(SeenIds()))
                file = self._file
                if isinstance(file, str | os.PathLike):
                    file = stack.enter_context(reading(file))
                before = _status(file)
                self.size = before.st_size if self.path and before and before.st_size else None
                if must_be_whole and before:
                    outwait_tick(before)
                rows = self._rows(file)
                key = column_name(self._id) if self._id and self._table else self._id
                for self._line, record in rows:
                    try:
                        if not isinstance(record, dict):
                            raise DocumentError(
                                record.reason
                                if type(record) is Malformed
                                else f"a record is an object, not {record!r:.60}"
                            )
                        id = as_id(record["id"]) if key is None and "id" in record else _identify(record, key)
                        if first := seen.add(id, self._line):
                            self._refuse(f"the id {id!r} is also on line {first}", id)
                            continue
                    except DocumentError as error:
                        self._refuse(str(error))
                    else:
                        yield record
                if must_be_whole and before and was_written(before, os.fstat(file.fileno())):
                    message = f"{self._label} changed while it was read, so nothing was deleted: sync it again"
                    self.failures.append(Failure("", message, is_prefix=True))
        except Malformed as error:
            raise SourceError(f"{self._label}, line {error.line}: {error.reason}") from None
        except UnicodeError:
            raise SourceError(f"{self._label}, after line {self._line}: {undecodable(self._encoding)}") from None
        except (OSError, EOFError, zlib.error) as error:
            raise SourceError(f"{self._label} cannot be read: {getattr(error, 'strerror', None) or error}") from None

    def scan(self, marks: Mapping[str, str], avoid: Sequence[Path]) -> Scan:
        """Yield an `Item` for each record, and then the `failures`. The whole file is read, whatever `marks` holds.

        Raises SourceError as iterating does, or if the file is in `avoid`; and OptionError for a stream without a name.
        """
        if not self.name:
            raise OptionError("to sync a stream, give it a name (--name), by which the next sync knows its documents")
        if self.path in {Path(os.path.realpath(path)) for path in avoid}:
            raise SourceError(f"{self._label} is the index itself")
        for document in self._read(must_be_whole=True):
            try:
                id, record = encode(document)
            except DocumentError as error:
                self._refuse(str(error), id_of(document))
            else:
                yield Item(id, digest(record), document.copy, self.position / self.size if self.size else None)
        yield from self.failures

    def _refuse(self, reason: str, id: str = "") -> None:
        message = f"{self._label}, line {self._line}: {reason}"
        if not self._skip_bad:
            raise SourceError(f"{message} (--skip-bad leaves such records out)") from None
        # A record without a readable id could be any document of the last sync, so none of those may be deleted.
        self.failures.append(Failure(id, message, is_prefix=not id))

    def _rows(self, file: BinaryIO) -> Rows:
        self._raw, self._table, self._line = _Counted(file), None, 0
        data: Any = io.BufferedReader(self._raw, 1 << 18)
        if data.peek(2).startswith(b"\x1f\x8b"):
            data = gzip.GzipFile(fileobj=data)
        head = data.peek(4096)[:4096]
        if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", SQLITE_HEADER)):
            raise SourceError(f"{self._label} is a workbook, archive or database: save its records as CSV or JSON")
        first = head.decode(self._encoding, "ignore").lstrip()[:1]
        format = self._format or {"[": "json", "{": "jsonl"}.get(first, "jsonl" if ".jsonl" in self._label else "csv")
        # Bad bytes pass as surrogates, so that the reader can name the line that holds them.
        text = io.TextIOWrapper(data, self._encoding, "surrogateescape")
        problem = undecodable(self._encoding)
        if format in ("json", "jsonl"):
            return (json_lines if format == "jsonl" else json_values)(text, problem)
        self._table = Table(text, problem, self._id, self._options, "\t,;|" if format == "tsv" else ",;\t|")
        return iter(self._table)


def _status(file: BinaryIO) -> os.stat_result | None:
    """None for a pipe or a stream in memory."""
    with suppress(AttributeError, OSError):
        if S_ISREG((status := os.fstat(file.fileno())).st_mode):
            return status
    return None


def _identify(record: Document, key: str | None) -> str:
    if key is not None:
        return adopt_id(record, key)
    if "_id" not in record:
        raise DocumentError(f"the record has no 'id' among {list(record)!r:.200}: fill it in or name the id key (--id)")
    return id_of(record)


def adopt_id(record: Document, key: str) -> str:
    """Make the value under `key` the record's id. Another id that it had is kept as `original_id`."""
    if key not in record:
        raise DocumentError(f"the record has no {key!r} among {list(record)!r:.200}")
    id = as_id(record[key])
    if (former := record.get("id", record[key])) != record[key] and record.setdefault("original_id", former) != former:
        raise DocumentError(f"{key!r} cannot become the id, since both 'id' and 'original_id' are taken")
    if key != "_id" or "id" in record:
        record["id"] = record[key]
    return id


class _Counted(io.RawIOBase):
    """Counts the bytes read, which a pipe cannot tell, and leaves the caller's stream open."""

    def __init__(self, file: BinaryIO) -> None:
        self.file, self.count = file, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self.file.read(len(buffer))
        buffer[: len(data)] = data
        self.count += len(data)
        return len(data)
