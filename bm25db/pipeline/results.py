"""What a search returns."""

from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, overload

from bm25db.document.documents import Document
from bm25db.errors import OptionError
from bm25db.pipeline.objects import Rows
from bm25db.search.snippets.snippet import Snippet

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncSession, async_scoped_session
    from sqlalchemy.orm import Session, scoped_session


@dataclass(frozen=True, slots=True)
class Location:
    """Where a hit's best match is. What its source does not have is None.

    Attributes:
        path: The full path of the file that it was synced from.
        page: The page of a PDF, or the slide, from 1.
        line: The line of a text file, from 1.
        heading: The heading that the match stands under.
    """

    path: str | None = None
    page: int | None = None
    line: int | None = None
    heading: str | None = None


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
        location: Where its best match is, if `snippets` was asked for.
        keyword_score: Its score by words in hybrid mode, or in semantic mode if it has no vector; otherwise None.
        similarity: In hybrid and semantic mode, its cosine with the query; None if it has no vector.
        count: With `group`, how many matches its group has; otherwise None.
        inner: With `group`, the first `inner` hits of its group, starting with this document.
    """

    id: str
    score: float
    document: Document
    snippet: Snippet | None = None
    pinned: bool = False
    snippets: Mapping[str, Snippet] = field(default_factory=dict)
    location: Location | None = None
    keyword_score: float | None = None
    similarity: float | None = None
    count: int | None = None
    inner: Sequence["Hit"] = ()


class Results(list[Hit]):
    """The hits of one page, best first.

    Attributes:
        facets: For each key in the option `facets`, how many of all matches, or groups, have each value.
        total: How many documents or groups match, if the option `total` is set.
        request_id: What `FeatureLog.feedback` takes, if the search was logged.
        pending: After a search with `wait=False`, how many followed rows have changes that it has not seen.
        set_aside: How many followed rows could not be indexed, so that no search finds them. `check` says why.
    """

    facets: Mapping[str, Mapping[Any, int]] = MappingProxyType({})
    total: int | None = None
    request_id: str | None = None
    pending: int = 0
    set_aside: int = 0
    _rows: Rows | None = None

    @overload
    def objects(self, session: "Session | scoped_session[Any]", *classes: Any) -> list[Any]: ...

    @overload
    def objects(self, session: "AsyncSession | async_scoped_session[Any]", *classes: Any) -> Awaitable[list[Any]]: ...

    @overload
    def objects(self, session: Any = None, *classes: Any) -> list[Any]: ...

    def objects(self, session: Any = None, *classes: Any) -> Any:
        """The mapped objects of the hits, in their order. Await it if the session is an `AsyncSession`.

        A hit is left out if it is no row of a followed table, or if its row has been deleted since.

        Args:
            session: A SQLAlchemy session on the index's database. With Django, pass nothing, or models and querysets.
            classes: Load only the hits of these mapped classes. In place of one, `select(Note).options(...)` says how.

        Raises:
            OptionError: The index follows no table, or no class is named and not exactly one maps a hit's table.
        """
        if self._rows is None:
            raise OptionError("`objects` needs an index that follows a table; load others by the `id` of each hit")
        ids = [hit.id for hit in self]
        if not hasattr(session, "get_bind"):
            return self._rows.model_objects(ids, classes if session is None else [session, *classes])
        session = session() if callable(session) else session  # A scoped session gives the current one.
        if hasattr(session, "run_sync"):
            return session.run_sync(self._rows.objects, ids, classes)
        return self._rows.objects(session, ids, classes)
