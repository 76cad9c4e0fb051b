"""Call functions in child processes: to outlive one that crashes or hangs, and to use several cores.

A child is a new interpreter that runs `serve` in child.py. It is not forked, since it would inherit open SQLite
connections, and it never runs the program's script, which therefore needs no main guard.
"""

import atexit
import errno
import os
import pickle
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from time import monotonic
from typing import IO, Any, TypeVar, cast
from weakref import WeakSet

import cloudpickle

from bm25db.contexts import contextmanager
from bm25db.document.checks import WorkerCount
from bm25db.errors import SourceError, StorageError
from bm25db.ingest.child import READY, receive, send

In = TypeVar("In")
Out = TypeVar("Out")

# How long a reader may take before it counts as hung.
SECONDS = 30.0
SECONDS_PER_MEGABYTE = 20.0

SECONDS_ALONE = 1.0  # With "auto", less work than this is done before children could have started.

_BOOTSTRAP = "import sys; sys.path[:] = sys.argv[1:]; from bm25db.ingest.child import serve; serve()"


class Crashed(SourceError):
    """A call ended its process, or ran out of time."""


def isolated(read: Callable[..., Out], data: bytes | str, *arguments: object) -> Out:
    """`read(data, *arguments)` in a child that stays for the next call. Raises what it raises, or `Crashed`."""
    job = partial(read, data, *arguments)
    if not _command():
        return job()
    return cast(Out, _readers.call(pickle.dumps(job), SECONDS + SECONDS_PER_MEGABYTE * len(data) / 1e6))


def spread(
    function: Callable[[In], Out], values: Iterable[In], workers: WorkerCount
) -> Generator[tuple[In, Out | None], None, None]:
    """Each value with its result, or with None if its process died. Only a few are in flight, to bound memory."""
    if workers == "auto":
        values, workers, spent = iter(values), cores(), 0.0
        for value in values:
            start = monotonic()
            result = function(value)
            spent += monotonic() - start
            yield value, result
            if spent >= SECONDS_ALONE and workers > 1:
                break
    if not _command():
        yield from ((value, function(value)) for value in values)
        return
    waiting: deque[tuple[In, Future[Out] | None]] = deque()

    def oldest() -> tuple[In, Out | None]:
        value, future = waiting.popleft()
        try:
            return value, future.result() if future else function(value)
        except Crashed:
            return value, None

    with ThreadPoolExecutor(workers) as threads, closing(_Pool()) as pool:
        for value in values:
            try:
                job = cloudpickle.dumps(partial(function, value))
            except (pickle.PicklingError, TypeError):  # It needs something of this process, such as a lock.
                waiting.append((value, None))
            else:
                waiting.append((value, threads.submit(pool.call, job)))
            if len(waiting) >= 8 * workers:
                yield oldest()
        while waiting:
            yield oldest()


def cores() -> int:
    """Those that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def executor(workers: int) -> Iterator[Callable[..., Future[Any]] | None]:
    """Yields a `submit`, or None if there can be no children. One starts only for a job that finds the others busy."""

    def call(function: Callable[..., Any], *arguments: object) -> Any:
        try:
            return pool.call(pickle.dumps(partial(function, *arguments)))
        except (Crashed, ChildProcessError) as error:
            raise StorageError(
                "a worker process ended before its work was done, perhaps killed for lack of memory. "
                "Nothing was changed; try again with fewer `workers` (--workers)"
            ) from error

    with ThreadPoolExecutor(workers) as threads, closing(_Pool()) as pool:
        yield (lambda *job: threads.submit(call, *job)) if _command() else None


def _command() -> list[str]:
    """What starts a child. Empty where Python is built into another program, which must not be started twice."""
    if hasattr(sys, "_MEIPASS"):  # Frozen by PyInstaller. The run-time hook in freezing/ looks for this argument.
        return [sys.executable, "--bm25db-child"]
    python = Path(sys.executable or "")
    if getattr(sys, "frozen", False) or "python" not in python.name.lower() or not python.is_file():
        return []
    flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
    return [sys.executable, *flags, "-c", _BOOTSTRAP, *map(os.path.abspath, sys.path)]


class _Child:
    def __init__(self, in_background: bool) -> None:
        self.process = subprocess.Popen(
            _command(),
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL if in_background or not sys.__stderr__ else None,
            cwd=os.sep if in_background else None,  # Windows cannot remove a folder while a process is in it.
            # Each of these two leaves Ctrl-C to the parent.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        self._jobs, self._answers = cast(IO[bytes], self.process.stdin), cast(IO[bytes], self.process.stdout)
        self._is_ready = False

    def ask(self, job: bytes, seconds: float | None) -> bytes:
        # Whatever Python printed as it started comes first.
        self._is_ready = self._is_ready or any(line.endswith(READY) for line in self._answers)
        if not self._is_ready:
            problem = f"a child process of {sys.executable} ended as it started, with status {self.process.wait()}"
            raise ChildProcessError(errno.ECHILD, problem)
        start = monotonic()
        with suppress(EOFError, OSError):
            send(self._jobs, pickle.dumps((job, seconds)))
            return receive(self._answers)
        if seconds and monotonic() - start > 0.9 * seconds:  # The child's clock is not exactly this one.
            raise Crashed(f"its reader was stopped after {seconds:.0f} seconds; it may be damaged")
        raise Crashed("its reader crashed; it may be damaged")

    def close_pipes(self) -> None:
        self._jobs.close()
        self._answers.close()

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        self.close_pipes()


class _Pool:
    """As many children as there are threads that call at once."""

    def __init__(self, in_background: bool = False) -> None:
        self._in_background = in_background  # Whether its children outlast a call, and print nothing.
        self._lock = threading.Lock()
        self._idle: list[_Child] = []
        self._busy: set[_Child] = set()
        self._is_closed = False
        _pools.add(self)

    def call(self, job: bytes, seconds: float | None = None) -> Any:
        try:
            answer = self._ask(job, seconds, may_reuse=True)
        except Crashed:  # The cause may lie elsewhere: in an earlier job, a kill, or a machine that went to sleep.
            answer = self._ask(job, seconds, may_reuse=False)
        result, error = pickle.loads(answer)
        if error is not None:
            raise error
        return result

    def _ask(self, job: bytes, seconds: float | None, may_reuse: bool) -> bytes:
        with self._lock:
            if self._is_closed:
                raise ChildProcessError(errno.ECHILD, "the child processes have been stopped")
            for ended in [child for child in self._idle if child.process.poll() is not None]:
                self._idle.remove(ended)
                ended.close()
            child = self._idle.pop() if may_reuse and self._idle else _Child(self._in_background)
            self._busy.add(child)
        answer = b""
        try:
            answer = child.ask(job, seconds)
        finally:
            with self._lock:
                self._busy.remove(child)
                if answer and not self._is_closed:
                    self._idle.append(child)
                else:
                    child.close()
        return answer

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        self.stop_children()

    def stop_children(self) -> None:
        with self._lock:
            for child in self._busy:
                child.process.kill()  # The thread that waits for it closes it.
            while self._idle:
                self._idle.pop().close()

    def disown(self) -> None:
        """After a fork: the children are the parent's, and must see their pipes close when it ends."""
        for child in (*self._idle, *self._busy):
            child.close_pipes()
            child.process.poll()  # It finds that this is no child of ours, and so does not warn of it later.
        self._lock, self._idle, self._busy = threading.Lock(), [], set()


def _disown_all() -> None:
    for pool in _pools:
        pool.disown()


_pools: WeakSet[_Pool] = WeakSet()
_readers = _Pool(in_background=True)
atexit.register(_readers.stop_children)  # It stays open, since the program's own exit handlers may read files.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_all)
