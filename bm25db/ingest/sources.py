"""Turning the arguments of `sync` and `watch` into a source, and running it."""

import os
from collections.abc import Generator, Mapping
from pathlib import Path
from typing import Any

from bm25db.errors import OptionError
from bm25db.ingest.folder import Folder
from bm25db.ingest.options import FolderOptions, RecordFileOptions, RepeatOptions, RunOptions, checked
from bm25db.ingest.records import RecordFile
from bm25db.ingest.source import Source, Target
from bm25db.ingest.sync import Summary, sync
from bm25db.ingest.watch import watch


def sync_source(target: Target, given: Any, options: Mapping[str, Any]) -> Summary:
    source, rest = _resolve(given, options, RunOptions)
    return sync(target, source, **rest)


def watch_source(target: Target, given: Any, options: Mapping[str, Any]) -> Generator[Summary, None, None]:
    source, rest = _resolve(given, options, RepeatOptions)
    return watch(target, source, **rest)


def _resolve(given: Any, options: Mapping[str, Any], declaration: type) -> tuple[Source, dict[str, Any]]:
    """The source, and the options that `declaration` has. A path becomes a record file or a folder with the others."""
    if isinstance(given, str | os.PathLike):
        kind, own = (RecordFile, RecordFileOptions) if Path(given).is_file() else (Folder, FolderOptions)
        rest = checked(options, kind.__name__, declaration, own)
        return kind(given, **{name: rest.pop(name) for name in own.__annotations__ if name in rest}), rest
    if not hasattr(given, "origin"):
        raise OptionError(f"a source is a path, a Folder, a RecordFile or a SqlTable, not {type(given).__name__}")
    return given, checked(options, type(given).__name__, declaration)
