"""The feature log: one request per logged search, and one impression per hit that it showed.

requests.data and impressions.features are MessagePack mappings. A row of `choices` ties a document to the words of a
query for which it was clicked, graded or judged relevant.
"""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import bindparam, func, literal_column, select, tuple_

from bm25db.document.documents import unpack
from bm25db.store.sqlite.schema import choices, impressions, requests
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


class Choice(NamedTuple):
    document: str
    words: str
    times: int = 1


_JUDGED = ""  # In place of a request's id, for the choices that come from a dataset.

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
_too_old = select(requests.c.id).where(requests.c.time < bindparam("before"))
_old_judgments = select(choices.c.request).where(choices.c.request == _JUDGED, choices.c.time < bindparam("before"))
_EXPIRED = Statement(lambda: _too_old.union_all(_too_many, _old_judgments))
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
        .returning(func.coalesce(impressions.c.grade, impressions.c.clicked))
    )
)
_CLICKS = Statement(
    lambda: (
        select(impressions.c.document, func.sum(impressions.c.clicked), func.count())
        .where(_of_documents)
        .group_by(impressions.c.document)
    )
)
_REQUEST = Statement(lambda: select(requests.c.time, requests.c.data).where(requests.c.id == bindparam("id")))
_ADD_CHOICES = Insert(choices, ignoring)
_of_chosen = among(choices.c.document, "ids")
_DROP_CHOICE = Statement(lambda: choices.delete().filter_by(document=bindparam("id"), request=bindparam("request")))
_DROP_CHOICES = Statement(lambda: choices.delete().where(among(choices.c.request, "ids")))
_FORGET_CHOICES = Statement(lambda: choices.delete().where(_of_chosen))
_CHOICES = Statement(
    lambda: (
        select(choices.c.document, choices.c.words, func.count())
        .where(_of_chosen, choices.c.time >= bindparam("since"), choices.c.request.is_not(bindparam("without")))
        .group_by(choices.c.document, choices.c.words)
    )
)


def _cutoff(retention: Retention | None) -> float:
    return time.time() - retention.days * 86400 if retention else 0.0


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
        moment, id = max((moment, id), (_cutoff(self._state.log), ""))
        return [
            Request(request, logged_at, data, list(map(Impression._make, _SHOWN(self._db, request=request))))
            for request, logged_at, data in _PAGE(self._db, time=moment, id=id)
        ]

    def count(self) -> int:
        return int(_COUNT(self._db)[0][0])

    def record_feedback(self, request: str, id: str, clicked: bool, grade: int | None) -> bool:
        """Returns whether the request showed the document. A grade overrules a click."""
        if not (rows := _FEEDBACK(self._db, shown_in=request, id=id, click=int(clicked), given=grade)):
            return False
        [(is_chosen,)], [(logged_at, data)] = rows, _REQUEST(self._db, id=request)
        if is_chosen and (words := unpack(data).get("words")):
            _ADD_CHOICES(self._db, [(id, words, request, logged_at)])
        else:
            _DROP_CHOICE(self._db, id=id, request=request)
        return True

    def replace_judged(self, judged: Sequence[Choice]) -> None:
        _DROP_CHOICES(self._db, ids=listed([_JUDGED]))
        _ADD_CHOICES(self._db, ((choice.document, choice.words, _JUDGED, time.time()) for choice in judged))

    def choices(self, ids: Sequence[str], judged: bool = True) -> list[Choice]:
        """What these documents were chosen for: in the log and, with `judged`, in the ranker's dataset."""
        rows = _CHOICES(self._db, ids=listed(ids), since=_cutoff(self._state.log), without=None if judged else _JUDGED)
        return list(map(Choice._make, rows))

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
            _DROP_CHOICES(self._db, ids=listed(ids))

    def forget(self, ids: Sequence[str]) -> None:
        _FORGET(self._db, ids=listed(ids))
        _FORGET_CHOICES(self._db, ids=listed(ids))

    def erase(self) -> None:
        clear(self._db, impressions, requests, choices)
