"""Sync every source that an index has stored."""

import os
import re
from typing import Unpack

from bm25db.errors import BusyError, Error, OptionError, SourceError, StorageError
from bm25db.ingest.folder.crawl import Folder
from bm25db.ingest.options import RunOptions
from bm25db.ingest.records.record_file import RecordFile
from bm25db.ingest.source import Failure, Origin, Source, Target, digest
from bm25db.ingest.summary import Summary, total
from bm25db.ingest.sync.engine import sync


def refresh(target: Target, **options: Unpack[RunOptions]) -> Summary:
    # These would change or empty every source at once.
    if given := sorted(name for name in ("passages", "reset", "allow_empty") if options.get(name) not in (None, [])):
        raise OptionError(f"{given[0]} applies to one source, so name that source")
    summaries = []
    for name, origin in target.sources().items():
        try:
            if isinstance(source := _stored(name, origin), str):
                summaries.append(Summary(left_out=(f"{name}: {source}",)))
            else:
                summaries.append(sync(target, source, **options))
        except Error as error:
            if isinstance(error, StorageError) and not isinstance(error, BusyError):
                raise  # The index itself is at fault, so the other sources would fail too.
            message = str(error) if name in str(error) else f"{name}: {error}"
            summaries.append(Summary(failures=(Failure("", message, is_prefix=True),)))
        if summaries[-1].cancelled:
            break
    return total(summaries)


def _stored(name: str, origin: Origin | None) -> Source | str:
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
