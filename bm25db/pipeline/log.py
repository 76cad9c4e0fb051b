"""The feature log: what searches showed, and what users did with it."""

import copy
import secrets
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from datetime import tzinfo
from typing import Annotated, Any, NamedTuple

import msgspec

from bm25db import forks
from bm25db.document.checks import check_of, count, whole
from bm25db.document.documents import MAX_DEPTH, as_id, pack, storable, unpack
from bm25db.document.values import iso_time
from bm25db.errors import OptionError, StorageError
from bm25db.query.built import Q, as_builtin, to_logged
from bm25db.store import Impression, Request, Retention
from bm25db.write.live import LiveStore

MAX_WAITING = 10_000
_Days = Annotated[float, msgspec.Meta(ge=0, le=36500), "a finite number from 0 to 36,500"]


class Shown(NamedTuple):
    id: str
    position: int  # From 1.
    score: float
    features: dict[str, float]


class LogEntry(NamedTuple):
    request: dict[str, Any]
    hits: list[Shown]


def plain(value: Any) -> Any:
    """An option as JSON's types. A function becomes its name."""

    def convert(other: Any) -> Any:
        if callable(other):
            return getattr(other, "name", None) or getattr(other, "__name__", type(other).__name__)
        if isinstance(other, tzinfo):
            return str(other)
        return as_builtin(other)

    try:
        return msgspec.json.decode(msgspec.json.Encoder(enc_hook=convert, decimal_format="number").encode(value))
    except (TypeError, ValueError, RecursionError) as error:
        raise OptionError(f"{value!r:.100} cannot be stored as JSON: {error}") from None


class FeatureLog:
    """The log of searches, hits and clicks, for `Index.train` to learn from. Get it as `Index.log`.

    It is off until `enable` is called. While another writer holds the index, entries wait in memory, so that logging
    never holds up a search.
    """

    def __init__(self, store: LiveStore) -> None:
        self._store = self._own_store = store
        self._waiting: deque[Request] = deque(maxlen=MAX_WAITING)
        forks.in_child(self, lambda log: log._waiting.clear())  # The parent writes them.

    def _using(self, store: LiveStore) -> "FeatureLog":
        joined = copy.copy(self)
        joined._store = store
        return joined

    def enable(self, days: float = 90, requests: int = 100_000) -> None:
        """Log searches from now on, and keep no more than the last `requests` of the last `days`."""
        retention = Retention(check_of(_Days)("days", days), count("requests", requests))
        with self._store.write() as writer:
            writer.settings.log, writer.settings.logging = retention, True
            writer.log.expire()

    def disable(self) -> None:
        """Log no more searches. What is logged stays until it expires or is erased."""
        with self._store.write() as writer:
            writer.settings.logging = False

    def erase(self) -> None:
        """Delete all that is logged, and the judged queries that `train` kept. The log stays on or off, as it was."""
        with self._store.write() as writer:
            self._waiting.clear()
            writer.log.erase()

    def feedback(
        self, request_id: str, id: str | int, *, clicked: bool | None = None, grade: int | None = None
    ) -> None:
        """Record a click on a hit or, with `grade`, how relevant it is: 0 for seen and not relevant, up to 30.

        `request_id` is that of the search's `Results`, and `id` that of the hit.

        Raises:
            OptionError: The log has no such hit, or the grade is out of range.
        """
        if grade is not None and whole("grade", grade) > 30:
            raise OptionError(f"grade is a whole number from 0 to 30, not {grade!r}")
        self.flush()
        with self._store.write() as writer:
            click = grade is None if clicked is None else bool(clicked)
            if not writer.log.record_feedback(str(request_id), as_id(id), click, grade and int(grade)):
                raise OptionError(f"the log has no request {request_id!r} that showed {id!r}; it may have expired")

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Each request that has not expired, oldest first, in JSON's types. `search` takes its query back."""
        self.flush()
        after = 0.0, ""
        while True:
            with self._store.read() as reader:
                page = reader.log.read_after(*after)
            if not page:
                return
            after = page[-1].time, page[-1].id
            for request in page:
                hits = [
                    {"id": id, "position": position, "score": score, "features": unpack(features)}
                    | {"clicked": bool(clicked), "grade": grade}
                    for _, id, position, score, features, clicked, grade in request.shown
                ]
                moment = iso_time(int(request.time * 1e6))
                yield {"request_id": request.id, "time": moment, **unpack(request.data), "hits": hits}

    def _record(self, entry: LogEntry, query: object) -> str:
        """Log a search. Returns its request id."""
        if not isinstance(query, str):
            entry.request["query"] = to_logged(query) if isinstance(query, Q) else query
        id = secrets.token_hex(12)
        impressions = [Impression(id, hit.id, hit.position, hit.score, pack(hit.features)) for hit in entry.hits]
        request = storable(plain(entry.request), -MAX_DEPTH)  # A query with filters may nest deeper than a document.
        self._waiting.append(Request(id, time.time(), pack(request), impressions))
        with suppress(StorageError):  # Outside the application's transaction, which may well be rolled back.
            self._write(self._own_store, wait=False)
        return id

    def flush(self) -> None:
        """Write the entries that wait in memory. Reading the log and closing the index do so too."""
        self._write(self._store, wait=True)

    def _write(self, store: LiveStore, wait: bool) -> None:
        if not self._waiting:
            return
        with store.write(join=False, wait=wait) as writer:
            waiting = list(self._waiting)
            if writer.settings.log:
                live = writer.blocks.numbers_of([hit.document for request in waiting for hit in request.shown])
                writer.log.append(
                    [one._replace(shown=[hit for hit in one.shown if hit.document in live]) for one in waiting],
                )
                writer.log.expire()
        for request in waiting:  # Only now that they are committed.
            with suppress(ValueError):
                self._waiting.remove(request)
