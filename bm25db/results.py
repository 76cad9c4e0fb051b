"""What a search returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any

from bm25db.documents import Document
from bm25db.search.snippet import Snippet


@dataclass(slots=True)
class Hit:
    """One document that a search found.

    Attributes:
        id: The document's id, as text.
        score: Higher is better. Scores of different queries cannot be compared.
        document: The document as it was added, or the keys of it that `select` names.
        snippet: Its best passage, if `snippets` was asked for; of several, the longest.
        pinned: Whether `pin` or a rule put it here, whatever its score.
        snippets: Each snippet under its field.
    """

    id: str
    score: float
    document: Document
    snippet: Snippet | None = None
    pinned: bool = False
    snippets: Mapping[str, Snippet] = field(default_factory=dict)


class Results(list[Hit]):
    """The hits of one page, best first.

    Attributes:
        facets: For each key in the option `facets`, how many of all matches have each value.
        total: How many documents match, if the option `total` is set.
        request_id: What `FeatureLog.feedback` takes, if the search was logged.
    """

    facets: Mapping[str, Mapping[Any, int]] = MappingProxyType({})
    total: int | None = None
    request_id: str | None = None
