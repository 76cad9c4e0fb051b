"""What readers keep in memory. Results are never among it."""

import threading
from collections.abc import Callable, Hashable, Sequence
from functools import cache
from typing import Any, Protocol, TypeVar

from cachetools import LRUCache

from bm25db.analysis.analyzer import Analyzer
from bm25db.store.postings.codec import Layout
from bm25db.store.postings.segments import Segment

COLUMN_CACHE_BYTES = 256 << 20
_ENTRY_BYTES = 1000  # The Python objects round each value.


class Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


T = TypeVar("T")
S = TypeVar("S", bound=Sized)


class Cache:
    """Has a budget in bytes. Two threads may compute one value; neither waits for the other."""

    def __init__(self, budget: int) -> None:
        self._values: LRUCache[Hashable, Any] = LRUCache(budget, lambda value: min(value.nbytes + _ENTRY_BYTES, budget))
        self._lock = threading.Lock()

    def get(self, key: Hashable, compute: Callable[[], S]) -> S:
        with self._lock:
            value: S | None = self._values.get(key)
        if value is None:
            value = compute()
            with self._lock:
                self._values[key] = value
        return value

    def drop(self, key: Hashable) -> None:
        with self._lock:
            self._values.pop(key, None)


class Memory:
    """What outlives a commit. All of it is keyed by a random token or a digest, which a rollback cannot repeat."""

    def __init__(self) -> None:
        self.analyzer = cache(Analyzer)  # By language.
        self.layouts: dict[int, Layout] = {}
        self.matrices: dict[int, Any] = {}
        self.columns = Cache(COLUMN_CACHE_BYTES)
        self._latest: dict[Hashable, tuple[Hashable, Any]] = {}

    def keep(self, name: Hashable, version: Hashable, compute: Callable[[], T]) -> T:
        """The value under a name, computed again whenever its version changes."""
        found = self._latest.get(name)
        if found is None or found[0] != version:
            self._latest.pop(name, None)
            self._latest[name] = found = version, compute()
        value: T = found[1]
        return value

    def last(self, name: Hashable) -> Any:
        """The value under a name, of whichever version, or None."""
        return self._latest.get(name, (None, None))[1]

    def advance(self, name: Hashable, old: Hashable, new: Hashable, update: Callable[[Any], Any]) -> None:
        """If the value of the old version is kept, derive that of the new one from it, unless `update` gives None."""
        version, value = self._latest.get(name, (None, None))
        if value is not None and version == old and (value := update(value)) is not None:
            self._latest[name] = new, value

    def forget_all_but(self, segments: Sequence[Segment]) -> None:
        for by_segment in self.layouts, self.matrices:
            for token in set(by_segment) - {segment.token for segment in segments}:
                by_segment.pop(token, None)
