"""An index's sources, for front ends that must answer while a followed table is ahead."""

import json

from bm25db.index import Index
from bm25db.index.searchable import Searchable
from bm25db.store import source_of_table


def source_folders(index: Searchable) -> dict[str, str | None]:
    """Each source's name, with its path if it is a folder."""
    if isinstance(index, Index):
        with index._live.read(False) as reader:
            names = [*reader.claims.source_names(), *map(source_of_table, reader.settings.follows)]
            stored = reader.resource("sources") or {}
    else:
        names, stored = [], index._target(writes=False).resource("sources")
    origins = {name: json.loads(text) for name, text in stored.items()}
    return dict.fromkeys(names) | {
        name: one["path"] if one["kind"] == "folder" else None for name, one in origins.items()
    }


def ids_of_source(index: Searchable, name: str) -> list[str]:
    if not isinstance(index, Index):
        return index._target(writes=False).ids_of(name)
    with index._live.read(False) as reader:
        return reader.claims.all_ids(name)
