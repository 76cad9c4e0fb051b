"""What a search returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

from bm25db.documents import Document
from bm25db.search.snippets import Snippet


@dataclass(slots=True)
class Hit:
    id: str
    score: float
    document: Document
    snippet: Snippet | None = None
    pinned: bool = False


class Results(list[Hit]):
    """The hits of one page, best first."""

    facets: Mapping[str, Mapping[Any, int]] = MappingProxyType({})  # Each key's counts over all matches.
    request_id: str | None = None  # Set if the search was logged.
