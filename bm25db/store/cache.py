"""A cache with a budget in bytes, safe to share between threads."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, Protocol, TypeVar


class Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


T = TypeVar("T", bound=Sized)

_ENTRY_BYTES = 1000  # The Python objects round each value.


class Cache:
    """Drops what was used longest ago. Two threads may compute one value; neither waits for the other."""

    def __init__(self, budget: int) -> None:
        self._free = budget
        self._values: OrderedDict[Hashable, Any] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Hashable, compute: Callable[[], T]) -> T:
        value: T
        with self._lock:
            if key in self._values:
                self._values.move_to_end(key)
                value = self._values[key]
                return value
        value = compute()
        with self._lock:
            if key not in self._values:
                self._values[key] = value
                self._free -= value.nbytes + _ENTRY_BYTES
            while self._free < 0 and len(self._values) > 1:
                self._free += self._values.popitem(last=False)[1].nbytes + _ENTRY_BYTES
        return value

    def drop(self, key: Hashable) -> None:
        with self._lock:
            if key in self._values:
                self._free += self._values.pop(key).nbytes + _ENTRY_BYTES
