"""Turning the arguments of `sync` and `watch` into a source, and running it."""

import os
from collections.abc import Generator, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from bm25db.document.checks import checked
from bm25db.errors import OptionError
from bm25db.ingest.folder.crawl import Folder
from bm25db.ingest.options import FolderOptions, RecordFileOptions, RepeatOptions, RunOptions, SourceOptions
from bm25db.ingest.records.record_file import RecordFile
from bm25db.ingest.source import Source, Target
from bm25db.ingest.summary import Summary
from bm25db.ingest.sync.engine import sync
from bm25db.ingest.sync.given import GivenDocuments
from bm25db.ingest.sync.refresh import refresh
from bm25db.ingest.sync.watch import watch


def sync_source(target: Target, given: Any, options: Mapping[str, Any]) -> Summary:
    if given is None:
        return refresh(target, **checked(options, "sync of all sources", RunOptions))
    source, rest = _resolve(given, options, RunOptions)
    return sync(target, source, **rest)


def watch_source(target: Target, given: Any, options: Mapping[str, Any]) -> Generator[Summary, None, None]:
    if isinstance(given, Iterator):
        raise OptionError("an iterator can be read only once, so it cannot be watched")
    source, rest = _resolve(given, options, RepeatOptions)
    return watch(target, source, **rest)


def _resolve(given: Any, options: Mapping[str, Any], declaration: type) -> tuple[Source, dict[str, Any]]:
    """The source, and the options that `declaration` has. A path becomes a record file or a folder with the others."""
    if isinstance(given, str | os.PathLike):
        kind, own = (RecordFile, RecordFileOptions) if Path(given).is_file() else (Folder, FolderOptions)
        rest = checked(options, kind.__name__, declaration, own)
        return kind(given, **{name: rest.pop(name) for name in own.__annotations__ if name in rest}), rest
    if hasattr(given, "origin"):
        return given, checked(options, type(given).__name__, declaration)
    if not isinstance(given, Iterable) or isinstance(given, Mapping | bytes):
        kinds = "a path, a Folder, a RecordFile, a SqlTable or an iterable of documents"
        raise OptionError(f"a source is {kinds}, not {type(given).__name__}")
    rest = checked(options, "sync of documents", declaration, SourceOptions)
    if not isinstance(name := rest.pop("name", None), str) or not name:
        raise OptionError("to sync documents, give them a name, by which the next sync knows them")
    return GivenDocuments(given, name), rest
