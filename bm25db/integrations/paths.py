"""Filtering by the full path that a hit is cited with. Only the path within its synced folder is stored."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bm25db.integrations.hits import READING, known
from bm25db.query.filters import parse_filter

if TYPE_CHECKING:
    from bm25db import Searchable


def with_full_paths(index: "Searchable", where: Mapping[str, Any], key: str) -> dict[str, Any]:
    """The filter, in which a synced file also passes if `key` is to equal its full path."""
    parse_filter(where)
    new = dict(where)
    for name in where.keys() & {"and", "or"}:
        new[name] = [with_full_paths(index, part, key) for part in where[name]]
    if "not" in where:
        new["not"] = with_full_paths(index, where["not"], key)
    if paths := _full_paths(where.get(key)):
        either = {"or": [{key: new.pop(key)}, {"id": _ids_in(index, paths)}]}
        return {"and": [new, either]}
    return new


def _full_paths(condition: Any) -> list[Path]:
    if isinstance(condition, Mapping):
        condition = condition.get("eq", condition.get("in")) if len(condition) == 1 else None
    values = condition if isinstance(condition, list | tuple | set) else [condition]
    return [Path(value) for value in values if isinstance(value, str) and Path(value).is_absolute()]


def _ids_in(index: "Searchable", paths: list[Path]) -> list[str]:
    """Any folder above a file may be the synced one, so each ending of its path is tried."""
    endings = [path.relative_to(folder).as_posix() for path in paths for folder in path.parents]
    hits = index.search(**READING | {"where": {"path": endings}, "limit": None, "select": [], "snippets": {"path": 1}})
    return [hit.id for hit in hits if Path(known(hit.location).get("path", "")) in paths]
