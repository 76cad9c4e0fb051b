"""Files of records: JSON Lines, JSON arrays, CSV, TSV and workbooks, gzipped or not."""

import gzip
import io
import json
import os
import re
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import fields
from functools import partial
from pathlib import Path
from stat import S_ISREG
from typing import Any, BinaryIO, TextIO, Unpack

from bm25db.document.checks import checked
from bm25db.document.documents import Document, as_id, id_of
from bm25db.document.records import MAX_BYTES, encode
from bm25db.errors import DocumentError, OptionError, SourceError
from bm25db.ingest.containers import COMPOUND_FILE, GZIP, ZIP
from bm25db.ingest.files import SQLITE_HEADER, has_writer, outwait_tick, reading, was_written
from bm25db.ingest.options import RecordFileOptions, to_store
from bm25db.ingest.records import json_records
from bm25db.ingest.records.json_records import UNDECODABLE, Malformed, Place, Rows, id_key
from bm25db.ingest.records.streams import BLOCK, BlockStream, as_text, blocks_of, unspliced_blocks
from bm25db.ingest.records.table import Table, TableOptions, column_name
from bm25db.ingest.records.workbook import sheets
from bm25db.ingest.scratch import SeenIds
from bm25db.ingest.source import Failure, Item, Origin, Scan, digest
from bm25db.ingest.text import codec, printable

_FORMATS = {"json": "json", "jsonl": "jsonl", "ndjson": "jsonl", "csv": "csv", "tsv": "tsv"}
_TABLES = ("csv", "tsv", "xlsx", "xlsm", "xlsb", "xls", "ods")
_DOCUMENTS = ("pdf", "doc", "docx", "odt", "rtf", "ppt", "pptx", "odp", "epub", "md", "html", "eml", "mbox", "msg")
_MARKUP = re.compile(r"(?i)<(?:!doctype|!--|\?xml|html|head|body|meta|style|div|table)[\s>]|MIME-Version:")


class RecordFile:
    """A file of records in JSON Lines, JSON, CSV or TSV, gzipped or not, or a workbook. Each record becomes a document.

    Iterate over it for its documents, or pass it to `Index.sync`. Nothing is read before that. In a sync, an option
    that is left out, here or in `table`, keeps the value that the index has stored.

    Args:
        file: A path, or a binary stream, which is left open.
        name: The source's name; by default the file's full path. A stream needs one to be synced.
        format: "jsonl", "json", "csv" or "tsv"; by default the file's name or first character decides.
        id: The key or column that holds the id; by default "id" or "_id". Without any, ids are made from `name`
            and each record's content.
        part: The sheet of a workbook, or the dotted path to a list within a JSON object. By default every visible
            sheet, and the only list of records.
        encoding: The file's encoding; by default it is detected.
        skip_bad: Leave out a bad record and list it in `failures`, instead of raising SourceError.
        table: A `TableOptions` that says how to read CSV, TSV or a workbook.

    Attributes:
        failures: A `Failure` for each record that the last reading left out.
        size: The file's bytes on disk once reading has begun; None for a stream.
        made_ids: How many records of the last reading had no id, and were given one.

    Raises:
        OptionError: An option is unknown or has a wrong value.
    """

    parallel = False
    unsearched: tuple[str, ...] = ()

    def __init__(self, file: str | os.PathLike[str] | BinaryIO, **options: Unpack[RecordFileOptions]) -> None:
        checked(options, "RecordFile", RecordFileOptions)
        name = options.get("name")
        self._file = file
        self.path = Path(os.path.realpath(file)) if isinstance(file, str | os.PathLike) else None
        self._label = printable(str(file)) if self.path else name or "standard input"
        self.name = name or (printable(self.path.as_posix()) if self.path else "")
        suffix = Path(self._label.lower().removesuffix(".gz")).suffix[1:]
        self._kind = options.get("format") or suffix
        self._id, self._part, self._skip_bad = options.get("id"), options.get("part"), options.get("skip_bad")
        self._encoding = codec(encoding) if (encoding := options.get("encoding")) else None
        self._options = options.get("table") or TableOptions()
        stored = to_store(options, RecordFileOptions)
        # The table's options are stored one by one, so that giving one of them keeps the others.
        del stored["table"]
        stored |= vars(self._options) | {"types": dict(self._options.types) or None}
        location = str(self.path) if self.path else None
        self.origin = Origin("records", location, location, stored)
        self._raw: BlockStream | None = None
        self._table: Table | None = None
        self._line: Place = 0
        self._watched: tuple[BinaryIO, os.stat_result] | None = None  # In a sync: the file, and its status at first.
        self._has_open_end = self._was_cut = False
        self.made_ids = 0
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
        if self._table and isinstance(self._line, int):
            return read * self._line // max(self._table.lines, 1)
        return read

    def is_table(self) -> bool:
        """Whether the file's name or `format` says it is a table, where a header 'Unit Price' gives 'unit_price'."""
        return self._kind in _TABLES

    def __iter__(self) -> Iterator[Document]:
        """Yield the documents in order. Raises SourceError for an unreadable file, or a bad record and its line."""
        with self._opened() as file:
            yield from self._read(file)

    @contextmanager
    def _opened(self) -> Iterator[BinaryIO]:
        self.failures, self.made_ids = [], 0
        self._watched, self._has_open_end, self._was_cut = None, False, False
        try:
            with reading(self._file) if isinstance(self._file, str | os.PathLike) else nullcontext(self._file) as file:
                status = _status(file)
                self.size = status.st_size if self.path and status and status.st_size else None
                yield file
        except Malformed as error:
            raise SourceError(f"{self._label}, {_at(error.line)}: {error.reason}") from None
        except UnicodeError:
            raise SourceError(f"{self._label}: {UNDECODABLE}") from None
        except (OSError, EOFError, zlib.error) as error:
            raise SourceError(f"{self._label} cannot be read: {getattr(error, 'strerror', None) or error}") from None

    def _read(self, file: BinaryIO) -> Iterator[Document]:
        with closing(SeenIds()) as seen, closing(SeenIds()) as repeats:
            make_id = partial(self._make_id, repeats)
            rows, has_ids = self._rows(file, make_id), False
            key = column_name(self._id) if self._id and self._table else self._id
            for self._line, record in rows:
                try:
                    if not isinstance(record, dict):
                        raise DocumentError(
                            record.reason if type(record) is Malformed else f"a record is an object, not {record!r:.60}"
                        )
                    if key is None and type(record.get("id")) in (str, int):
                        id, has_ids = as_id(record["id"]), True
                    elif found := key or id_key(record):
                        id, has_ids = adopt_id(record, found), True
                    elif has_ids:
                        raise DocumentError(f"the record has no id among {list(record)!r:.200}, unlike those before")
                    else:
                        id = record["id"] = make_id(record)
                    if first := seen.add(id, self._line):
                        other = ", or choose a sheet (--part)" if self._table and isinstance(first, str) else ""
                        self._refuse(f"the id {id!r} is also on {_at(first)}: name a unique key (--id){other}", id)
                        continue
                except DocumentError as error:
                    self._refuse(str(error))
                else:
                    yield record

    def scan(self, marks: Mapping[str, str], avoid: Sequence[Path]) -> Scan:
        """Yield an `Item` for each record, and then the `failures`. The whole file is read, whatever `marks` holds.

        Raises SourceError as iterating does, or if the file is in `avoid`; and OptionError for a stream without a name.
        """
        if not self.name:
            raise OptionError("to sync a stream, give it a name (--name), by which the next sync knows its documents")
        if self.path in {Path(os.path.realpath(path)) for path in avoid}:
            raise SourceError(f"{self._label} is the index itself")
        with self._opened() as file:
            if before := _status(file):
                outwait_tick(before)
                self._watched = file, before
            last, missing = None, len(marks)
            for item in self._items(file, marks):
                if last:
                    yield last
                last, missing = item, missing - (item.key in marks)
            # A file that stops in the middle of a known record, and lacks others, was cut short.
            if last and missing and self._has_open_end and marks.get(last.key, "") not in ("", last.mark):
                self._keep_all("ends in the middle of a line", "finish it, or end its last line")
            else:
                yield from filter(None, [last])
                if self._was_cut or self._is_unfinished(ask_system=missing > 0):
                    self._keep_all("is still being written", "sync it again when its writer has closed it")
        yield from self.failures

    def _is_unfinished(self, ask_system: bool = True) -> bool:
        """Whether the file that is being synced has a writer, or has changed since it was opened."""
        if not self._watched:
            return False
        file, before = self._watched
        return bool(ask_system and self.path and has_writer(self.path)) or was_written(before, os.fstat(file.fileno()))

    def _keep_all(self, reason: str, remedy: str) -> None:
        self.failures.append(Failure("", f"{self._label} {reason}, so nothing was deleted: {remedy}", is_prefix=True))

    def _lines(self, text: TextIO) -> Iterator[str]:
        """The lines, without a last one that is still being written."""
        for line in iter(partial(text.readline, MAX_BYTES), ""):
            if line[-1] != "\n" and len(line) < MAX_BYTES:
                if self._is_unfinished():
                    self._was_cut = True
                    return
                self._has_open_end = True
            yield line

    def _items(self, file: BinaryIO, marks: Mapping[str, str]) -> Iterator[Item]:
        for document in self._read(file):
            if self.made_ids == 1 and marks and not any(key.startswith(self._made_prefix) for key in marks):
                raise SourceError(
                    f"{self._label} had ids at its last sync, and all would change: name their key or column (--id), "
                    "or start afresh with `delete --source`"
                )
            try:
                id, record = encode(document)
            except DocumentError as error:
                self._refuse(str(error), id_of(document))
            else:
                yield Item(id, digest(record), document.copy, self.position / self.size if self.size else None)

    def _refuse(self, reason: str, id: str = "") -> None:
        message = f"{self._label}, {_at(self._line)}: {reason}"
        if not self._skip_bad:
            raise SourceError(f"{message} (--skip-bad leaves such records out)") from None
        # A record without a readable id could be any document of the last sync, so none of those may be deleted.
        self.failures.append(Failure(id, message, is_prefix=not id))

    @property
    def _made_prefix(self) -> str:
        return f"{Path(self.name).name or 'record'}:"

    def _make_id(self, repeats: SeenIds, content: object) -> str:
        """An id that depends neither on the record's place nor on the order of its keys. Equal records are numbered."""
        self.made_ids += 1
        text = json.dumps([self.name, content], sort_keys=True, default=str)
        id = self._made_prefix + digest(text.encode(), 8)
        return id if (count := repeats.count(id)) == 1 else f"{id}-{count}"

    def _rows(self, file: BinaryIO, make_id: Callable[[object], str]) -> Rows:
        self._raw = BlockStream(unspliced_blocks(file) if self._watched and self.path else blocks_of(file))
        self._table, self._line = None, 0
        data: Any = io.BufferedReader(self._raw, BLOCK)
        if data.peek(2).startswith(GZIP):
            data = gzip.GzipFile(fileobj=data)
        if data.peek(16).startswith(SQLITE_HEADER):
            raise SourceError(f"{self._label} is a database: sync its URL, as in sqlite:///app.db, with --query")
        if self._kind in _DOCUMENTS:
            raise SourceError(f"{self._label} is a document and no file of records: sync the folder that holds it")
        if data.peek(16).startswith((ZIP, COMPOUND_FILE)):
            self._table = Table(self._id, self._options, make_id)
            return self._sheet_rows(data, self._table)
        head, text = as_text(data, self._encoding)
        head, format = head.lstrip(), _FORMATS.get(self._kind)
        if _MARKUP.match(head):  # Programs export it as .xls, and a download that fails leaves it under any name.
            raise SourceError(f"{self._label} is HTML or XML: open it in a spreadsheet, and save it as CSV or XLSX")
        if format in ("csv", "tsv") or not (format or head.startswith(("[", "{"))):
            if self._part:
                raise OptionError(f"{self._label} is a single table, and has no part {self._part!r}")
            self._table = Table(self._id, self._options, make_id)
            return self._table.of_text(self._lines(text), format)
        # JSON Lines are faster to read, and a bad one does not hide those after it.
        is_lines = format == "jsonl" and head[:1] != "[" if format else re.match(r"\{[ \t]*[^\s]", head)
        rows = json_records.of_lines(self._lines(text)) if is_lines else json_records.of_text(text)
        may_wrap = self._part or (format != "jsonl" and head.startswith("{"))
        return json_records.unwrapped(rows, self._id, self._part) if may_wrap else rows

    def _sheet_rows(self, file: BinaryIO, table: Table) -> Rows:
        for name, rows in sheets(file, self._label, self._part, table.options.decimal or "."):
            try:
                yield from ((f"sheet {name!r}, row {line}", record) for line, record in table.of_rows(rows))
            except Malformed as error:
                raise Malformed(f"sheet {name!r}, row {error.line}", error.reason) from None


def _at(place: Place) -> str:
    return f"line {place}" if isinstance(place, int) else place


def _status(file: BinaryIO) -> os.stat_result | None:
    """None for a pipe or a stream in memory."""
    with suppress(AttributeError, OSError):
        if S_ISREG((status := os.fstat(file.fileno())).st_mode):
            return status
    return None


def adopt_id(record: Document, key: str) -> str:
    """Make the value under `key` the record's id. Another id that it had is kept as `original_id`."""
    if key not in record:
        raise DocumentError(f"the record has no {key!r} among {list(record)!r:.200}")
    if isinstance(record[key], float) and record[key].is_integer() and abs(record[key]) < 2**53:
        record[key] = int(record[key])  # Data frames write 7 as 7.0.
    id = as_id(record[key])
    if (former := record.get("id", record[key])) != record[key] and record.setdefault("original_id", former) != former:
        raise DocumentError(f"{key!r} cannot become the id, since both 'id' and 'original_id' are taken")
    if key != "_id" or "id" in record:
        record["id"] = record[key]
    return id
