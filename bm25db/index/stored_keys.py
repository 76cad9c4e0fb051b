"""Which keys an index's documents have, for front ends that tell their user about a wrong one."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from bm25db.index import Index
from bm25db.index.searchable import Searchable
from bm25db.pipeline.catalog import ReaderCatalog
from bm25db.query.box import file_names
from bm25db.query.filters import keys_in, parse_filter


def stored_keys(index: Searchable) -> set[str]:
    """The top-level keys of an index file's documents. A cluster tells none."""
    if not isinstance(index, Index):
        return set()
    with index._live.read(False) as reader:
        return reader.stored_keys()


def unknown_keys(
    index: Searchable,
    where: Mapping[str, Any] | None = None,
    sort: Iterable[str] = (),
    may_offer: Callable[[str], bool] = lambda _: True,
) -> list[str]:
    """A message for each key of the filter or the order that no document has, with the nearest one that some have."""
    named = [*keys_in(parse_filter(where or {})), *(key.removeprefix("-") for key in sort)]
    if not (named and isinstance(index, Index)):
        return []
    from difflib import get_close_matches

    messages = []
    with index._live.read(False) as reader:
        catalog = ReaderCatalog(reader)
        for key in (key for key in dict.fromkeys(named) if reader.document_count and not catalog.kinds(key)):
            known = {*catalog.stored_keys(), *catalog.paths(key.partition(".")[0])} - {key}
            offered = {one.lower(): one for one in sorted(known) if may_offer(one)}
            nearest = get_close_matches(file_names.KEYS.get(key, key.lower()), offered, 1, 0.7)
            offer = f"; did you mean {offered[nearest[0]]!r:.60}?" if nearest else ""
            messages.append(f"no document has a key {key!r:.60}{offer}")
    return messages
