"""A process that does one job until one fault strikes it."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bm25db import DamagedError, Index, StorageError
from stressing.history import Progress, commit, last_commit, load, write

if sys.platform != "win32":
    import resource

WRITER = "solo"


@dataclass(frozen=True)
class Fault:
    name: str
    error: type[BaseException] | tuple[()] = ()  # What the process sees of it.
    signal: int | None = None
    survived: bool = False  # The process keeps the exception, as a notebook does, and goes on writing.


KILL = Fault("kill")
FAULTS = [
    KILL,
    Fault("SIGINT", KeyboardInterrupt, signal.SIGINT),
    Fault("SIGINT, going on", KeyboardInterrupt, signal.SIGINT, survived=True),
]
if sys.platform != "win32":  # There SIGTERM is a kill, and a file's size has no limit to set.
    FAULTS += [
        Fault("SIGTERM", SystemExit, signal.SIGTERM),
        Fault("full disk", StorageError),
        Fault("full disk, going on", StorageError, survived=True),
    ]


@dataclass(frozen=True)
class Victim:
    path: Path
    copy: Path  # Where it writes backups.
    saved: Path  # The backup that it restores,
    saved_commit: int  # and the commit in that.
    old: Path  # The file of an older format that it upgrades.
    fault: Fault
    delay: float  # Seconds until a signal or a kill.
    room: int  # Bytes that a file may hold on a full disk.
    progress: Progress
    ready: Any  # A semaphore that it releases once the fault may strike.

    def run(self, job: Callable[["Victim"], None]) -> None:
        """Exits with a traceback on any exception that the fault does not explain."""
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # As a service does.
        try:
            try:
                job(self)
            finally:
                self._end_fault()
        except DamagedError:
            raise
        except self.fault.error:
            self.progress.struck = True

    def writing(self) -> None:
        self._await_fault()  # Creating and opening the file can be cut short too.
        with self._opened() as index:
            write(index, WRITER, self.progress)

    def loading(self) -> None:
        with self._opened() as index:
            self._await_fault()
            while not self.progress.stop:
                load(index, WRITER, self.progress)

    def migrating(self) -> None:
        self._await_fault()
        Index(self.old).close()

    def backing_up(self) -> None:
        with self._opened() as index, self._writing_beside(index):
            self._await_fault()
            while not self.progress.stop:
                oldest = self.progress.acknowledged
                index.backup(self.copy, overwrite=True)
                self.progress.backed_up = oldest

    def restoring(self) -> None:
        with self._opened() as index:
            commit(index, WRITER, self.progress)
            self._await_fault()
            while not self.progress.stop:
                self.progress.attempted = self.saved_commit
                index.restore(self.saved)
                self.progress.acknowledged = self.saved_commit
                commit(index, WRITER, self.progress)

    @contextmanager
    def _writing_beside(self, index: Index) -> Iterator[None]:
        errors: list[Exception] = []

        def work() -> None:
            try:
                write(index, WRITER, self.progress)
            except Exception as error:
                errors.append(error)
                self.progress.stop = True

        thread = threading.Thread(target=work)
        thread.start()
        try:
            yield
        finally:
            self.progress.stop = True
            thread.join()
            if errors:
                raise errors[0]

    @contextmanager
    def _opened(self) -> Iterator[Index]:
        with Index(self.path, timeout=10) as index:
            try:
                yield index
            except DamagedError:
                raise
            except self.fault.error:
                if self.fault.survived:
                    self._go_on(index)  # Inside the handler, the exception and its frames stay alive.
                raise

    def _go_on(self, index: Index) -> None:
        self._end_fault()
        self.progress.struck = True
        last = last_commit(index, WRITER)
        if last not in self.progress.possible:
            raise AssertionError(f"the process sees commit {last}, which is not in {self.progress.possible}")
        self.progress.acknowledged = last
        try:
            commit(index, WRITER, self.progress)
        except StorageError as error:
            raise AssertionError("the index is no longer usable") from error
        os._exit(0)  # Closing could save a commit that had returned without being durable.

    def _await_fault(self) -> None:
        if self.fault.error is StorageError:
            _limit_files(self.room)
        elif self.fault.signal and sys.platform == "win32":  # There Ctrl-C cannot be sent to a single process.
            threading.Timer(self.delay, self._interrupt).start()
        self.ready.release()

    def _interrupt(self) -> None:
        signal.raise_signal(signal.SIGINT)
        self.progress.stop = True

    def _end_fault(self) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        if self.fault.error is StorageError:
            _limit_files(None)


def _limit_files(size: int | None) -> None:
    _, most = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (most if size is None else size, most))
