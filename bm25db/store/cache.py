"""What readers keep in memory. Results are never among it."""

from collections import deque
from collections.abc import Callable, Hashable, Sequence
from functools import cache
from typing import Any, Protocol, TypeVar

from bm25db.analysis.analyzer import Analyzer
from bm25db.store.postings.layout import Layout
from bm25db.store.postings.segments import Segment

DEFAULT_MEGABYTES = 450
_ENTRY_BYTES = 500  # The Python objects round each value.


class Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


T = TypeVar("T")
S = TypeVar("S", bound=Sized)


class Cache:
    """Has a budget in bytes. Two threads may compute one value; neither waits for the other.

    When the newer values fill half the budget, the older ones that were not asked for again are dropped. A search uses
    a dozen entries, for which the bookkeeping of an exact LRU cache took a tenth of its time.
    """

    def __init__(self, budget: int) -> None:
        self._half, self._used = budget // 2, 0
        self._newer: dict[Hashable, Any] = {}
        self._older: dict[Hashable, Any] = {}

    def get(self, key: Hashable, compute: Callable[[], S]) -> S:
        value: S | None = self.peek(key)
        if value is None:
            value = compute()
            self.put(key, value)
        return value

    def peek(self, key: Hashable) -> Any:
        value = self._newer.get(key)
        if value is None and self._older and (older := self._older.pop(key, None)) is not None:
            self.put(key, value := older)
        return value

    def put(self, key: Hashable, value: Sized) -> None:
        size = value.nbytes + _ENTRY_BYTES
        if size > 2 * self._half:
            return
        if self._used + size > self._half:
            self._older, self._newer, self._used = self._newer, {}, 0
        self._newer[key] = value
        self._used += size

    def drop(self, key: Hashable) -> None:
        self._newer.pop(key, None)
        self._older.pop(key, None)


class Memory:
    """The shares of the budget, and what outlives a commit. That is keyed by what a rollback cannot repeat."""

    def __init__(self, megabytes: float = DEFAULT_MEGABYTES) -> None:
        self.megabytes, percent = megabytes, int(megabytes * (1 << 20)) // 100
        self.for_writing, self.for_terms, self.for_postings = 40 * percent, 20 * percent, 15 * percent  # Bytes.
        self.for_snippets = 5 * percent
        self.snippet_words: deque[Any] = deque(maxlen=1)  # Whoever uses them takes them out, so no two threads do.
        self.analyzer = cache(Analyzer)  # By language, stop words and protected words.
        self.layouts: dict[int, Layout] = {}
        self.codes: dict[Hashable, Any] = {}  # Of the commit that was searched by meaning last.
        self.columns = Cache(15 * percent)
        self.masks = Cache(2 * percent)  # Of filters on long values, which would push them out of `columns`.
        self.settled: Any = None  # The strip of the segments that small commits leave.
        self.recent: Any = None  # The recent documents of the commit that was read last.
        self.erased_vectors = Cache(3 * percent)  # By digest. Their texts may only be moving.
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
        for token in set(self.layouts) - {segment.token for segment in segments}:
            self.layouts.pop(token, None)
