"""Which stored source a sync means. Where that is unclear, the sync is refused before it changes anything."""

import os
from collections import defaultdict
from collections.abc import Mapping
from copy import copy
from pathlib import Path

from bm25db.errors import SourceError
from bm25db.ingest.source import Item, Known, Origin, Source, Target
from bm25db.ingest.sql.sql_table import SqlTable
from bm25db.ingest.summary import Note
from bm25db.ingest.sync.stored import MergedOptions, is_gone, parsed
from bm25db.ingest.text import printable


def identified(target: Target, known: Known, source: Source) -> tuple[Source, list[Note]]:
    """The source under its stored name. Without a name, it is the one that is stored with its path or query."""
    stored, place = known.get(source.name), _place(source.origin)
    if _has_own_name(source) or (stored and _place(stored) == place):
        return source, []
    here = [name for name, origin in known.items() if origin and _place(origin) == place]
    if len(here) > 1:
        raise SourceError(f"{source.name} is stored as {' and as '.join(map(repr, here))}: choose one with --name")
    if here:
        return _named(source, here[0]), []
    if stored and stored.query:
        raise SourceError(f"{source.name!r} now names the query {stored.query!r}: to replace that, give it as --name")
    if source.name in known or source.origin.kind != "folder":
        return source, []
    lost = {name: origin for name, origin in known.items() if _is_lost_folder(target, name, origin)}
    for name, origin in lost.items():
        marks = _marks(target, name)
        found = _scanned(target, source.with_options(origin.options) if origin else source, marks)
        # A mark starts with a file's size, modification time and change time. No copy has the same change time.
        if marks and all(found.get(key, "?").split()[:3] == mark.split()[:3] for key, mark in marks.items()):
            return _named(source, name), [Note("", f"{name!r} has moved to {source.name}, and keeps its name and ids")]
    if lost:
        raise SourceError(
            f"{source.name} is new, and may be the missing folder {' or '.join(map(repr, lost))}. Nothing was changed. "
            f"If it is, sync it under that name, as in --name {next(iter(lost))!r}; if not, give it a --name of its own"
        )
    return source, []


def refuse_unclear(target: Target, known: Known, merged: MergedOptions) -> None:
    """Raise SourceError if the source would take what another one holds, or what its lost options may have left out."""
    source = merged.source
    others = {name: origin for name, origin in known.items() if name != source.name}
    if source.origin.kind == "folder":
        _refuse_shared_files(target, source, others)
        if source.name in known and not known[source.name] and not merged.settles("include", "exclude"):
            _refuse_other_files(target, source)
    elif isinstance(source, SqlTable) and others and source.name not in known:
        _refuse_shared_ids(target, source, others)


def with_nested(known: Known) -> dict[str, Known]:
    """For each source, all that matter when it is refreshed: itself, and the folders within it or around it."""
    folders = {name: Path(path) for name, origin in known.items() if (path := _folder_of(name, origin))}
    names_at = defaultdict(list)
    for name, folder in folders.items():
        names_at[folder].append(name)
    nested = {name: {name: origin} for name, origin in known.items()}
    for name, folder in folders.items():
        for outer in (outer for place in (folder, *folder.parents) for outer in names_at[place]):
            nested[name][outer], nested[outer][name] = known[outer], known[name]
    return dict(nested)


def _refuse_shared_files(target: Target, source: Source, others: Known) -> None:
    root = source.origin.path or ""
    for name, origin in others.items():
        other = _folder_of(name, origin)
        if not other or not (_is_within(root, other) or _is_within(other, root)):
            continue
        held = {Path(other, key) for key in target.marks(name)}
        if shared := held.intersection(
            Path(root, key) for key in _scanned(target, source, _marks(target, source.name))
        ):
            raise SourceError(
                f"{source.name} would index {printable(str(min(shared)))} again, which the source {name!r} holds. "
                "Nothing was changed. Leave what they share out of one of them with --exclude, "
                f"or drop the other with `delete --source {name!r}`"
            )


def _refuse_other_files(target: Target, source: Source) -> None:
    marks, root = _marks(target, source.name), source.origin.path or ""
    found = _scanned(target, source, marks)
    dropped = {key for key in marks.keys() - found.keys() if os.path.lexists(Path(root, key))}
    if differing := dropped | (found.keys() - marks.keys()):
        raise SourceError(
            f"release 0.1 did not store the options of {source.name}, and these choose other files, such as "
            f"{min(differing)!r}. Nothing was changed. Give all its options once more, "
            "with --reset exclude if it had neither --include nor --exclude"
        )


def _refuse_shared_ids(target: Target, table: SqlTable, others: Known) -> None:
    keys, prefix = table.keys(), table.origin.options["prefix"] or ""
    for name, origin in others.items():
        other_prefix = (origin and origin.options.get("prefix")) or ""
        if other_prefix == prefix and (shared := keys.intersection(target.marks(name))):
            raise SourceError(
                f"{table.name} has ids such as {prefix + min(shared)!r} that belong to {name!r}. Nothing was changed. "
                "To keep both, give this query a --prefix; to replace a query, give that one's name as --name"
            )


def _has_own_name(source: Source) -> bool:
    if isinstance(source, SqlTable):
        return source.has_own_name
    return not source.path or source.name != printable(source.path.as_posix())


def _place(origin: Origin) -> object:
    """What a source reads. A link may have been left where it was, and a query that is no text has no place."""
    where = os.path.realpath(origin.path) if origin.path else origin.location
    if origin.kind == "sql":
        return (where, origin.query.split()) if origin.query else object()
    return where, origin.kind


def _folder_of(name: str, origin: Origin | None) -> str | None:
    """Release 0.1 stored no origins, but named a source by its path unless it was given a name."""
    if origin:
        return origin.path if origin.kind == "folder" else None
    return str(Path(name)) if Path(name).is_absolute() else None


def _is_within(inner: str, outer: str) -> bool:
    return (inner + os.sep).startswith(outer.rstrip(os.sep) + os.sep)


def _is_lost_folder(target: Target, name: str, origin: Origin | None) -> bool:
    folder = _folder_of(name, origin)
    if folder and not is_gone(folder):
        return False
    if not origin:  # Only the marks of files have several parts.
        return any(" " in mark for mark in _marks(target, name).values())
    return folder is not None and (not Path(folder).exists() or bool(target.marks(name)))


def _marks(target: Target, name: str) -> dict[str, str]:
    return {key: parsed(mark).own for key, mark in target.marks(name).items()}


def _scanned(target: Target, source: Source, marks: Mapping[str, str]) -> dict[str, str]:
    return {item.key: item.mark for item in source.scan(marks, target.files()) if isinstance(item, Item)}


def _named(source: Source, name: str) -> Source:
    source = copy(source)
    source.name = name
    return source
