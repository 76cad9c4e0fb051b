"""The feature log: what searches showed, and what users did with it."""

import copy
import secrets
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from bm25db.documents import as_id, pack, storable, unpack
from bm25db.errors import OptionError, StorageError
from bm25db.query.options import iso_time, number, whole
from bm25db.store.store import Store
from bm25db.store.tables import blocks, log
from bm25db.store.tables.state import Retention

MAX_WAITING = 10_000


def plain(value: Any) -> Any:
    """An option as JSON's types. A function becomes its name."""

    def convert(other: Any) -> Any:
        if callable(other):
            return getattr(other, "name", None) or getattr(other, "__name__", type(other).__name__)
        if hasattr(other, "tolist"):
            return other.tolist()
        return dict(other) if hasattr(other, "keys") else list(other)

    try:
        return msgspec.json.decode(msgspec.json.encode(value, enc_hook=convert))
    except (TypeError, ValueError, RecursionError) as error:
        raise OptionError(f"{value!r:.100} cannot be stored as JSON: {error}") from None


class FeatureLog:
    """`Index.log`. A search never waits for a writer: its entry waits in memory instead, until the lock is free."""

    def __init__(self, store: Store) -> None:
        self._store = self._own_store = store
        self._waiting: deque[log.Request] = deque(maxlen=MAX_WAITING)

    def using(self, store: Store) -> "FeatureLog":
        joined = copy.copy(self)
        joined._store = store
        return joined

    def enable(self, days: float = 90, requests: int = 100_000) -> None:
        """Log searches from now on, and keep no more than the last `requests` of the last `days`."""
        retention = Retention(number("days", days, 36500), whole("requests", requests, 1))
        with self._store.write() as writer:
            writer.state.log, writer.state.logging, writer.dirty = retention, True, True
            log.expire(writer.db, retention)

    def disable(self) -> None:
        """Log no more searches. What is logged stays until it expires or is erased."""
        with self._store.write() as writer:
            writer.state.logging, writer.dirty = False, True

    def erase(self) -> None:
        with self._store.write() as writer:
            self._waiting.clear()
            log.erase(writer.db)

    def feedback(
        self, request_id: str, id: str | int, *, clicked: bool | None = None, grade: int | None = None
    ) -> None:
        """Record a click on a hit or, with `grade`, how relevant it is: 0 for seen and not relevant, up to 30."""
        if grade is not None and whole("grade", grade) > 30:
            raise OptionError(f"grade is a whole number from 0 to 30, not {grade!r}")
        self.flush()
        with self._store.write() as writer:
            click = grade is None if clicked is None else bool(clicked)
            if not log.record_feedback(writer.db, str(request_id), as_id(id), click, grade and int(grade)):
                raise OptionError(f"the log has no request {request_id!r} that showed {id!r}; it may have expired")

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Each request that has not expired, oldest first, in JSON's types."""
        self.flush()
        after = 0.0, ""
        while True:
            with self._store.read() as reader:
                page = log.read_after(reader.db, reader.state.log, *after)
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

    def record(self, data: dict[str, Any], shown: Sequence[tuple[str, int, float, dict[str, float]]]) -> str:
        """Log a search, given each hit's id, position, score and features. Returns its request id."""
        id = secrets.token_hex(12)
        impressions = [log.Impression(id, *hit, pack(features)) for *hit, features in shown]  # type: ignore[arg-type, call-arg]
        self._waiting.append(log.Request(id, time.time(), pack(storable(plain(data))), impressions))
        with suppress(StorageError):  # Outside the application's transaction, which may well be rolled back.
            self._write(self._own_store, wait=False)
        return id

    def flush(self) -> None:
        self._write(self._store, wait=True)

    def _write(self, store: Store, wait: bool) -> None:
        if not self._waiting:
            return
        with store.write(join=False, wait=wait) as writer:
            waiting = list(self._waiting)
            if writer.state.log:
                live = blocks.numbers_of(writer.db, [hit.document for request in waiting for hit in request.shown])
                log.append(
                    writer.db,
                    [one._replace(shown=[hit for hit in one.shown if hit.document in live]) for one in waiting],
                )
                log.expire(writer.db, writer.state.log)
        for request in waiting:  # Only now that they are committed.
            with suppress(ValueError):
                self._waiting.remove(request)
