"""Run a function over values in several processes, and go on when a value crashes one of them."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from itertools import islice
from typing import TypeVar

from bm25db.errors import Error

In = TypeVar("In")
Out = TypeVar("Out")

MAX_WORKERS = 61  # The most that Windows can wait for.


def spread(
    function: Callable[[In], Out], values: Iterable[In], workers: int
) -> Generator[tuple[In, Out | None], None, None]:
    """Each value with its result, or with None if its process died. Only a few are in flight, to bound memory."""
    values, workers = iter(values), min(workers, MAX_WORKERS)
    while waiting := deque(islice(values, 8 * workers)):
        futures: deque[Future[Out]] = deque()
        pool = _pool(min(workers, len(waiting)))
        try:
            while waiting:
                while len(futures) < len(waiting):
                    futures.append(pool.submit(function, waiting[len(futures)]))
                result = futures.popleft().result()
                yield waiting.popleft(), result
                waiting.extend(islice(values, 1))
        except BrokenProcessPool:
            pass
        finally:
            pool.shutdown(cancel_futures=True)
        yield from _one_by_one(function, waiting)


def _one_by_one(function: Callable[[In], Out], suspects: deque[In]) -> Generator[tuple[In, Out | None], None, None]:
    while suspects:
        with _pool(1) as pool:
            if pool.submit(int).exception():
                raise Error("worker processes cannot start: guard the program with `if __name__ == '__main__':`")
            while suspects:
                future = pool.submit(function, value := suspects.popleft())
                if isinstance(future.exception(), BrokenProcessPool):
                    yield value, None
                    break
                yield value, future.result()


def _pool(workers: int) -> ProcessPoolExecutor:
    # A forked child would inherit open SQLite connections, which loses commits.
    return ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _follow_parent)


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and end when it does, even if it was killed."""

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait, daemon=True).start()
