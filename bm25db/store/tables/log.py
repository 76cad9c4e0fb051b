"""The feature log: one request per logged search, and one impression per hit that it showed.

requests.data and impressions.features are MessagePack mappings.
"""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import bindparam, func, literal_column, select, tuple_

from bm25db.store.sqlite.schema import impressions, requests
from bm25db.store.sqlite.sql import Connection, Insert, Statement, among, clear, ignoring, listed
from bm25db.store.tables.state import Retention, State


class Impression(NamedTuple):
    request: str
    document: str
    position: int  # From 1.
    score: float
    features: bytes
    clicked: int = 0
    grade: int | None = None


class Request(NamedTuple):
    id: str
    time: float
    data: bytes
    shown: list[Impression]


_of_request = impressions.c.request == bindparam("request")
_of_documents = among(impressions.c.document, "ids")
_rowid: Any = literal_column("rowid")

_ADD_REQUESTS = Insert(requests, ignoring)
_ADD_IMPRESSIONS = Insert(impressions, ignoring)
_is_later = tuple_(requests.c.time, requests.c.id) > tuple_(bindparam("time"), bindparam("id"))
_PAGE = Statement(lambda: select(requests).where(_is_later).order_by(requests.c.time, requests.c.id).limit(200))
_COUNT = Statement(lambda: select(func.count()).select_from(requests))
_SHOWN = Statement(lambda: select(impressions).where(_of_request).order_by(impressions.c.position))
# Rows are only appended and dropped from the old end, so rowids count requests without a scan.
_last_rowid = select(func.max(_rowid)).select_from(requests).scalar_subquery()
_too_many = select(requests.c.id).where(_rowid <= _last_rowid - bindparam("most"))
_EXPIRED = Statement(lambda: select(requests.c.id).where(requests.c.time < bindparam("before")).union_all(_too_many))
_DROP_IMPRESSIONS = Statement(lambda: impressions.delete().where(among(impressions.c.request, "ids")))
_DROP_REQUESTS = Statement(lambda: requests.delete().where(among(requests.c.id, "ids")))
_FORGET = Statement(lambda: impressions.delete().where(_of_documents))
_FEEDBACK = Statement(
    lambda: (
        impressions.update()
        .where(impressions.c.request == bindparam("shown_in"), impressions.c.document == bindparam("id"))
        .values(
            clicked=func.max(impressions.c.clicked, bindparam("click")),
            grade=func.coalesce(bindparam("given"), impressions.c.grade),
        )
        .returning(impressions.c.position)
    )
)
_CLICKS = Statement(
    lambda: (
        select(impressions.c.document, func.sum(impressions.c.clicked), func.count())
        .where(_of_documents)
        .group_by(impressions.c.document)
    )
)


def _cutoff(retention: Retention) -> float:
    return time.time() - retention.days * 86400


class Log:
    """The logged searches, kept for as long as the settings say."""

    def __init__(self, db: Connection, state: State) -> None:
        self._db = db
        self._state = state

    def append(self, logged: Sequence[Request]) -> None:
        """Two threads may bring the same request."""
        _ADD_REQUESTS(self._db, ((request.id, request.time, request.data) for request in logged))
        _ADD_IMPRESSIONS(self._db, (impression for request in logged for impression in request.shown))

    def read_after(self, moment: float, id: str) -> list[Request]:
        """The next requests that have not expired, oldest first."""
        moment, id = max((moment, id), (_cutoff(self._state.log) if self._state.log else 0.0, ""))
        return [
            Request(request, logged_at, data, list(map(Impression._make, _SHOWN(self._db, request=request))))
            for request, logged_at, data in _PAGE(self._db, time=moment, id=id)
        ]

    def count(self) -> int:
        return int(_COUNT(self._db)[0][0])

    def record_feedback(self, request: str, id: str, clicked: bool, grade: int | None) -> bool:
        return bool(_FEEDBACK(self._db, shown_in=request, id=id, click=int(clicked), given=grade))

    def clicks(self, ids: Sequence[str]) -> dict[str, tuple[int, int]]:
        """How often each document was clicked and shown."""
        return {id: (clicked, shown) for id, clicked, shown in _CLICKS(self._db, ids=listed(ids))}

    def expired(self) -> list[str]:
        if (retention := self._state.log) is None:
            return []
        return [id for (id,) in _EXPIRED(self._db, before=_cutoff(retention), most=retention.requests)]

    def expire(self) -> None:
        if ids := self.expired():
            _DROP_IMPRESSIONS(self._db, ids=listed(ids))
            _DROP_REQUESTS(self._db, ids=listed(ids))

    def forget(self, ids: Sequence[str]) -> None:
        _FORGET(self._db, ids=listed(ids))

    def erase(self) -> None:
        clear(self._db, impressions, requests)
