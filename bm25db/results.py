"""What a search returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

from bm25db.documents import Document
from bm25db.search.snippets import Snippet


@dataclass(slots=True)
class Hit:
    """One document that a search found.

    Attributes:
        id: The document's id, as text.
        score: Higher is better. Scores of different queries cannot be compared.
        document: The document as it was added.
        snippet: Its best passage, if `snippets` was asked for.
        pinned: Whether `pin` or a rule put it here, whatever its score.
    """

    id: str
    score: float
    document: Document
    snippet: Snippet | None = None
    pinned: bool = False


class Results(list[Hit]):
    """The hits of one page, best first.

    Attributes:
        facets: For each key in the option `facets`, how many of all matches have each value.
        request_id: What `FeatureLog.feedback` takes, if the search was logged.
    """

    facets: Mapping[str, Mapping[Any, int]] = MappingProxyType({})
    request_id: str | None = None
