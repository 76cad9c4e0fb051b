"""Where a hit is: its file, and the page, line and heading of its best match."""

import json
from collections.abc import Container, Sequence
from pathlib import Path

from bm25db.document import outline
from bm25db.document.records import Record
from bm25db.ingest.text import openable
from bm25db.pipeline.results import Location
from bm25db.search.snippets.snippet import Snippet
from bm25db.store import Reader


def locations(
    reader: Reader, records: Sequence[Record], snippets: Sequence[Snippet | None], searched: Container[str]
) -> list[Location]:
    """`snippets` has each record's snippet of `text`, if it has one."""
    paths = reader.resource("sources", paths_of) or {}
    owners = reader.claims.owners([record.id for record in records]) if paths or reader.claims.exist() else {}
    sources = [owners.get(record.id, ("", ""))[0] for record in records]
    return [located(paths, *hit, searched) for hit in zip(sources, records, snippets, strict=True)]


def paths_of(origins: dict[str, str]) -> dict[str, str | None]:
    described = {name: json.loads(text) for name, text in origins.items()}
    return {name: origin["path"] for name, origin in described.items() if origin["kind"] != "sql"}


def located(
    paths: dict[str, str | None], source: str, record: Record, snippet: Snippet | None, searched: Container[str]
) -> Location:
    # A source of release 0.1 has no stored path, but may be named by it.
    path = paths.get(source) or (source if source and Path(source).is_absolute() else None)
    if path and "path" in record.unsearched:
        path = openable(str(Path(path, record.document.get("path", ""))))
    text = record.document.get("text")
    if outline.KEY not in record.unsearched or snippet is None or not isinstance(text, str):
        is_cited = "heading" in record.unsearched and record.split_key in searched
        return Location(path, heading=record.document.get("heading") if is_cited else None)
    here = outline.outline_of(record.document).of_part(text, snippet._match, snippet._match + 1)
    return Location(path, here.page, here.line, here.heading_at(0))
