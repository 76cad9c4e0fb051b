"""From what a caller passes to `sync` to a source."""

import os
from collections.abc import Generator, Mapping
from inspect import signature
from pathlib import Path
from typing import Any

from bm25db.errors import OptionError
from bm25db.ingest.folder import Folder
from bm25db.ingest.records import RecordFile
from bm25db.ingest.source import Source, Target
from bm25db.ingest.sync import Summary, sync
from bm25db.ingest.watch import watch


def sync_source(target: Target, given: Any, options: Mapping[str, Any]) -> Summary:
    source, rest = _resolve(given, options)
    return sync(target, source, **rest)


def watch_source(target: Target, given: Any, options: Mapping[str, Any]) -> Generator[Summary, None, None]:
    source, rest = _resolve(given, options, "stop", "interval")
    return watch(target, source, **rest)


def _resolve(given: Any, options: Mapping[str, Any], *extra: str) -> tuple[Source, dict[str, Any]]:
    """A path is a record file or a folder, and takes its own options out of `options`. The rest are returned."""
    rest = {name: value for name, value in options.items() if value is not None}
    known = [*list(signature(sync).parameters)[2:], *extra]
    if isinstance(given, str | os.PathLike):
        kind: Any = RecordFile if Path(given).is_file() else Folder
        own = list(signature(kind).parameters)[1:]
        given = kind(given, **{name: rest.pop(name) for name in own if name in rest})
        known += own
    elif not hasattr(given, "origin"):
        raise OptionError(f"a source is a path, a Folder, a RecordFile or a SqlTable, not {type(given).__name__}")
    if unknown := [name for name in rest if name not in known]:
        raise OptionError(f"{unknown[0]!r} is no option for a {type(given).__name__}; use {', '.join(known)}")
    return given, rest
