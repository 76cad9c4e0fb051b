"""What all adapters read from a document: its main text, and the place that it is cited and filtered by."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from bm25db import Searchable
from bm25db.document import outline
from bm25db.document.documents import Document, id_key
from bm25db.document.passages.joining import OWN_HEADING_KEY, SPLIT_KEY
from bm25db.ingest.text import printable
from bm25db.pipeline.results import Location
from bm25db.query.filters import parse_filter
from bm25db.query.options import SearchOptions

# A search with these loads no model and leaves no hit out, whatever the index has stored as its defaults.
BY_WORDS: SearchOptions = {"mode": "keyword", "rerank": False, "diversify": {}}
# One with these writes nothing: no log entry, and no changes of a followed table.
READING: SearchOptions = {**BY_WORDS, "log": False, "wait": False}


def main_key(document: Document, preferred: str = "text") -> str | None:
    """The key of the text to show: the preferred one or, in a document without it, that of the longest text."""
    texts = [key for key, value in document.items() if isinstance(value, str) and key != id_key(document)]
    return preferred if preferred in texts else max(texts, key=lambda key: len(document[key]), default=None)


def other_values(document: Document, shown: str | None) -> Document:
    """All but the id, the text that is shown, and what only serves to find locations and to join passages."""
    is_outlined = document.get(outline.KEY) == {} or outline.outline_of(document) != outline.Outline()
    hidden = {id_key(document), shown, SPLIT_KEY, OWN_HEADING_KEY, outline.KEY if is_outlined else None}
    return {key: value for key, value in document.items() if key not in hidden}


def parent_of(id: str, document: Document) -> str | None:
    """The id of the document that this one is a passage of. A short one is its own only passage."""
    parent = document.get("parent")
    is_passage = isinstance(parent, str) and parent in (id, id.rpartition("#")[0])
    return parent if is_passage and type(document.get("start")) is type(document.get("end")) is int else None


def known(location: Location | None) -> dict[str, Any]:
    """The parts that are not None, with the path as valid text."""
    parts = asdict(location or Location())
    return {name: printable(value) if name == "path" else value for name, value in parts.items() if value is not None}


def with_full_paths(index: Searchable, where: Mapping[str, Any], key: str) -> dict[str, Any]:
    """The filter, in which a synced file also passes if `key` is to equal its full path, which is not stored."""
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


def _ids_in(index: Searchable, paths: list[Path]) -> list[str]:
    """Any folder above a file may be the synced one, so each ending of its path is tried."""
    endings = [path.relative_to(folder).as_posix() for path in paths for folder in path.parents]
    hits = index.search(**READING | {"where": {"path": endings}, "limit": None, "select": [], "snippets": {"path": 1}})
    return [hit.id for hit in hits if Path(known(hit.location).get("path", "")) in paths]
