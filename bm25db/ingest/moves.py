"""Which stored source a path is, if it is given without a name: the one that was last there, or one that has moved."""

import os
from collections.abc import Mapping
from copy import copy
from itertools import count
from pathlib import Path

from bm25db.errors import SourceError
from bm25db.ingest.marks import parsed
from bm25db.ingest.source import Item, Origin, Source, Target
from bm25db.ingest.stored import is_gone
from bm25db.ingest.summary import Note
from bm25db.ingest.text import printable


def recognised(target: Target, source: Source) -> tuple[Source, list[Note]]:
    """The source under the name by which the index knows it. Raises SourceError if it only may have moved."""
    if not source.path or source.name != printable(source.path.as_posix()):
        return source, []
    given, known = source.origin, target.sources()
    own = known.get(source.name)
    if source.name in known and (not own or own.path == given.path):
        return source, []
    for name, origin in known.items():
        # A link may have been left where the source was.
        if origin and origin.path and os.path.realpath(origin.path) == given.path and _agrees(name, origin, given):
            return _named(source, name), []
    if given.kind != "folder":
        return source, []
    doubt = None
    for name, origin in known.items():
        # A source of release 0.1 has no origin, but may be named by its path.
        former = origin.path if origin else name if Path(name).is_absolute() else None
        if not former or (origin and origin.kind != "folder") or not is_gone(former):
            continue
        then = {key: _status(parsed(mark).own) for key, mark in target.marks(name).items()}
        scan = (source.with_options(origin.options) if origin else source).scan({}, target.files())
        now = {item.key: _status(item.mark) for item in scan if isinstance(item, Item)}
        if _is_same(then, now):
            message = f"{printable(former)} has moved to {source.name}; the source keeps its name {name!r} and its ids"
            return _named(source, name), [Note("", message)]
        if _is_most([key for key in then if key in now and then[key][:1] == now[key][:1]], then):
            doubt = SourceError(
                f"{source.name} looks like a copy of {printable(former)}, which is missing. Nothing was changed. "
                f"If it replaces that folder, sync it with --name {name!r}; if not, give it a name of its own"
            )
    if doubt:
        raise doubt
    # The folder that was first here keeps the name, wherever it is now.
    names = (source.name if number == 1 else f"{source.name} ({number})" for number in count(1))
    return _named(source, next(name for name in names if name not in known)), []


def _agrees(name: str, stored: Origin, given: Origin) -> bool:
    """A folder may be synced under a name with some options, and once more by its path with others."""
    others = [option for option, value in given.options.items() if value not in (None, stored.options.get(option))]
    return stored.kind == given.kind and (Path(name).is_absolute() or not others)


def _status(mark: str) -> list[str]:
    """The size, modification time and change time with which a file's mark begins."""
    return mark.split()[:3]


def _is_same(then: Mapping[str, list[str]], now: Mapping[str, list[str]]) -> bool:
    """Whether these are the very files, whose change times no copy has, or else a copy that lacks nothing."""
    shared = [key for key in then if key in now]
    if not _is_most(shared, then):
        return False
    return any(len(then[key]) == 3 and then[key] == now[key] for key in shared) or all(
        key in now and status[:2] == now[key][:2] for key, status in then.items()
    )


def _is_most(keys: list[str], of: Mapping[str, object]) -> bool:
    return 2 * len(keys) >= len(of) > 0


def _named(source: Source, name: str) -> Source:
    source = copy(source)
    source.name = name
    return source
