"""Finding the sources to sync: the one that the arguments give, or all that the index has stored."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from time import monotonic
from typing import Any, Unpack

from bm25db.document.checks import checked
from bm25db.document.documents import Document, id_of
from bm25db.document.records import decode, encode
from bm25db.errors import BusyError, DocumentError, Error, OptionError, SourceError, StorageError
from bm25db.ingest.folder.crawl import Folder
from bm25db.ingest.options import FolderOptions, RecordFileOptions, RunOptions, SourceOptions
from bm25db.ingest.records.record_file import RecordFile
from bm25db.ingest.source import Failure, Item, Origin, Scan, Source, Target, digest
from bm25db.ingest.summary import Summary, total
from bm25db.ingest.sync.engine import sync
from bm25db.ingest.sync.identity import with_nested

_FRESH_SECONDS = 1.0  # After that the stored sources are read again, since another program may have changed them.


def sync_source(target: Target, given: Any, options: Mapping[str, Any]) -> Summary:
    if given is None:
        return sync_all(target, **checked(options, "sync of all sources", RunOptions))
    source, rest = resolve(given, options, RunOptions)
    return sync(target, source, **rest)


def resolve(given: Any, options: Mapping[str, Any], declaration: type) -> tuple[Source, dict[str, Any]]:
    """The source, and the options that `declaration` has. A path becomes a record file or a folder with the others."""
    if isinstance(given, str | os.PathLike):
        kind, own = (RecordFile, RecordFileOptions) if Path(given).is_file() else (Folder, FolderOptions)
        rest = checked(options, kind.__name__, declaration, own)
        return kind(given, **{name: rest.pop(name) for name in own.__annotations__ if name in rest}), rest
    if hasattr(given, "origin"):
        return given, checked(
            options, f"sync of a {type(given).__name__}, which takes its own when it is made", declaration
        )
    if not isinstance(given, Iterable) or isinstance(given, Mapping | bytes):
        kinds = "a path, a Folder, a RecordFile, a SqlTable or an iterable of documents"
        raise OptionError(f"a source is {kinds}, not {type(given).__name__}")
    rest = checked(options, "sync of documents", declaration, SourceOptions)
    if not isinstance(name := rest.pop("name", None), str) or not name:
        raise OptionError("to sync documents, give them a name, by which the next sync knows them")
    return GivenDocuments(given, name), rest


class GivenDocuments:
    parallel = False
    path: Path | None = None
    unsearched: tuple[str, ...] = ()

    def __init__(self, documents: Iterable[Mapping[str, Any]], name: str) -> None:
        self._documents, self.name = documents, name
        self.origin = Origin("documents", "a program's documents", None, {})

    def with_options(self, options: Mapping[str, Any]) -> "GivenDocuments":
        return self

    def scan(self, marks: Mapping[str, str], avoid: Sequence[Path]) -> Scan:
        for number, document in enumerate(self._documents, 1):
            id = None
            try:
                id = id_of(document)
                _, record = encode(document)
            except DocumentError as error:
                # Without an id it may be any stored document, so then none is deleted.
                yield Failure(id or "", f"{self.name}, document {number}: {error}", is_prefix=id is None)
            else:
                yield Item(id, digest(record), partial(_document, record))


def _document(record: bytes) -> Document:
    return decode(record).marked()


def sync_all(target: Target, **options: Unpack[RunOptions]) -> Summary:
    # These would change or empty every source at once.
    if given := sorted(name for name in ("passages", "reset", "allow_empty") if options.get(name) not in (None, [])):
        raise OptionError(f"{given[0]} applies to one source, so name that source")
    summaries, nested, read_at = [], with_nested(target.sources()), monotonic()
    for name in list(nested):
        if monotonic() - read_at > _FRESH_SECONDS:
            nested, read_at = with_nested(target.sources()), monotonic()
        if name not in nested:
            continue
        try:
            if isinstance(source := stored_source(name, nested[name][name]), str):
                summaries.append(Summary(left_out=(f"{name}: {source}",)))
            else:
                summaries.append(sync(target, source, nested[name], **options))
        except Error as error:
            if isinstance(error, StorageError) and not isinstance(error, BusyError):
                raise  # The index itself is at fault, so the other sources would fail too.
            message = str(error) if name in str(error) else f"{name}: {error}"
            summaries.append(Summary(failures=(Failure("", message, is_prefix=True),)))
        if summaries[-1].cancelled:
            break
    return total(summaries)


def stored_source(name: str, origin: Origin | None) -> Source | str:
    """The source, or why it cannot be made from what is stored. The sync adds its stored options."""
    if origin is None:
        return "its location and options are not stored; sync it once with them"
    if origin.kind == "sql" and origin.location and origin.query:
        from bm25db.ingest.sql.sql_table import SqlTable

        table = SqlTable(_url(name, origin.location, origin), origin.query, name=name)
        if table.origin.location != origin.location:
            raise SourceError(f"{name} was left out: {_variable('URL', name)} does not lead to {origin.location}")
        return table
    if origin.kind not in ("folder", "records") or not origin.path:
        return "only the program that gave its documents can sync it"
    if not os.path.lexists(origin.path):
        raise SourceError(
            f"{name} was left out: {origin.path} is missing. Its documents stay. If it has moved, sync its new path"
            + ("" if origin.kind == "folder" else " under this name")
        )
    return (Folder if origin.kind == "folder" else RecordFile)(origin.path, name=name)


def _url(name: str, location: str, origin: Origin) -> str:
    """The stored URL, with what was kept out of it taken from the environment."""
    import sqlalchemy as sa

    if whole := os.environ.get(_variable("URL", name)):
        return whole
    if origin.had_parameters:  # Without them, the connection might be unencrypted, or to another schema.
        raise SourceError(
            f"{name} was left out: set {_variable('URL', name)} to its URL, whose parameters are not stored"
        )
    if not origin.is_censored:
        return location
    url = sa.make_url(location)
    usual = os.environ.get("PGPASSWORD") if url.get_backend_name() == "postgresql" else None
    if not (password := os.environ.get(_variable("PASSWORD", name)) or usual):
        raise SourceError(f"{name} was left out: set {_variable('PASSWORD', name)} to its password")
    return url.set(password=password).render_as_string(hide_password=False)


def _variable(what: str, name: str) -> str:
    """Each source has its own, so that no server is sent another's password."""
    return f"BM25DB_{what}_{(name if re.fullmatch('[a-z0-9_]+', name) else digest(name.encode(), 4)).upper()}"
