"""Strikes one process after another with a fault, and examines what each leaves behind."""

import gc
import os
import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from bm25db import Error, Index, StorageError
from stressing.history import PROCESSES, Progress, commit, last_commit, problems
from stressing.migration import Migration
from stressing.victim import FAULTS, KILL, WRITER, Fault, Victim

FAULTS_PER_FILE = 25
PATIENCE = 60  # Seconds after which a process counts as hung.

COPIED_OVER = "writing, then a backup copied over"
LOADING = "loading with workers"
MIGRATING = {"migrating format 1": 1, "migrating format 2": 2}
JOBS = {
    "writing": Victim.writing,
    LOADING: Victim.loading,
    "backing up": Victim.backing_up,
    "restoring": Victim.restoring,
    **dict.fromkeys(MIGRATING, Victim.migrating),
    COPIED_OVER: Victim.writing,
}
WRITING = [("writing", fault) for fault in FAULTS]
KINDS = [
    *WRITING * 3,
    *[(job, fault) for job in (LOADING, "backing up", "restoring") for fault in FAULTS],
    *[(job, fault) for job in MIGRATING for fault in FAULTS if not fault.survived],
    *[(COPIED_OVER, KILL)] * 2,
]


class Trial:
    """One index file, from its creation through a series of faults."""

    def __init__(
        self, folder: Path, migrations: dict[str, Migration], chance: random.Random, counts: Counter[tuple[str, str]]
    ) -> None:
        self.path, self.copy, self.saved = folder / "index.db", folder / "copy.db", folder / "saved.db"
        self.old, self.migrations = folder / "old.db", migrations
        self.chance = chance
        self.counts = counts
        self.commit = self.saved_commit = 0

    def suffer(self, job: str, fault: Fault) -> Iterator[str]:
        progress = Progress.at(self.commit)
        if job in MIGRATING:
            self.migrations[job].prepare(self.old)
        yield from self._strike(job, fault, progress)
        self.counts[job, fault.name] += progress.struck
        possible = progress.possible
        if job in MIGRATING:
            yield from self.migrations[job].problems(self.old)
        elif job == "backing up":
            yield from self._examine_backup(progress)
        elif job == COPIED_OVER:
            yield from self._copy_over()
            possible = {self.saved_commit}
        with Index(self.path) as index:
            yield from problems(index, {WRITER: possible})
            self.commit = last_commit(index, WRITER)
            if not self.saved.exists():
                index.backup(self.saved)
                self.saved_commit = self.commit

    def _strike(self, job: str, fault: Fault, progress: Progress) -> Iterator[str]:
        seconds = self.migrations[job].seconds if job in MIGRATING else self.chance.choice([0.015, 0.015, 0.015, 0.06])
        if job == LOADING:
            seconds = self.chance.choice([0.05, 1.5])  # Workers take a while to start.
        victim = Victim(
            path=self.path,
            copy=self.copy,
            saved=self.saved,
            saved_commit=self.saved_commit,
            old=self.old,
            fault=fault,
            delay=self.chance.uniform(0, seconds),
            room=self.chance.randrange(200_000),
            progress=progress,
            ready=PROCESSES.Semaphore(0),
        )
        process = PROCESSES.Process(target=victim.run, args=[JOBS[job]])
        process.start()
        if not victim.ready.acquire(timeout=PATIENCE):
            yield "the process did not get to work"
        if fault is KILL:
            time.sleep(victim.delay)
            progress.struck = process.is_alive()
            process.kill()
        elif fault.signal and sys.platform != "win32":
            time.sleep(victim.delay)
            os.kill(process.pid, fault.signal)
        else:
            process.join(0.15)  # It brings the fault on itself.
        progress.stop = True  # The disk may never fill, and Python drops an interrupt that lands in a finalizer.
        process.join(PATIENCE)
        if process.is_alive():
            process.kill()
            process.join()
            yield "the process hung"
        elif process.exitcode == 1 or (process.exitcode and fault is not KILL):
            yield f"the process failed with status {process.exitcode}"
        process.close()

    def _examine_backup(self, progress: Progress) -> Iterator[str]:
        """A backup is whole or absent. It becomes the one that later faults restore."""
        if self.copy.exists():
            possible = range(max(self.commit, progress.backed_up), progress.attempted + 1)
            with Index(self.copy, readonly=True) as backup:
                yield from (f"in the backup, {problem}" for problem in problems(backup, {WRITER: possible}))
                self.saved_commit = last_commit(backup, WRITER)
            self.copy.replace(self.saved)
        elif progress.backed_up >= 0:
            yield "a backup that had returned is missing"

    def _copy_over(self) -> Iterator[str]:
        """The file must open as the backup, at the latest after the step that a refusal names."""
        shutil.copyfile(self.saved, self.path)
        # A writer that is killed while it starts a write-ahead log leaves a rollback journal.
        logs = Path(f"{self.path}-wal"), Path(f"{self.path}-journal")
        try:
            Index(self.path).close()
        except StorageError as refusal:
            if log := next((log for log in logs if f"delete {log.name}" in str(refusal)), None):
                log.unlink()
            else:
                yield f"the refusal names no way out: {refusal}"


def warm_up(folder: Path) -> None:
    """Forked processes inherit the lazy imports and compiled statements, and so spend their short lives writing."""
    progress = Progress.at(0)
    with Index(folder / "warm.db") as index:
        for _ in range(20):
            commit(index, WRITER, progress)
        index.optimize()
        index.rebuild()
    gc.freeze()


def faults(folder: Path, times: int, chance: random.Random) -> Iterator[str]:
    """Only a fault that strikes is counted: a job can end before its fault comes."""
    migrations = {job: Migration(folder, format) for job, format in MIGRATING.items()}
    warm_up(folder)
    counts: Counter[tuple[str, str]] = Counter()
    failed_files = 0
    while counts.total() < times and failed_files < 20:
        with tempfile.TemporaryDirectory(dir=folder) as own_folder:
            trial = Trial(Path(own_folder), migrations, chance, counts)
            for job, fault in [chance.choice(WRITING), *chance.choices(KINDS, k=FAULTS_PER_FILE - 1)]:
                try:
                    found = list(trial.suffer(job, fault))
                except Error as error:
                    found = [repr(error)]
                yield from (f"{fault.name} while {job}: {problem}" for problem in found)
                failed_files += bool(found)
                if found or counts.total() >= times:
                    break
    print(f"{counts.total()} faults")
    for job in JOBS:
        kinds = [f"{counts[job, fault.name]} {fault.name}" for fault in FAULTS if (job, fault) in KINDS]
        print(f"  while {job}: {'; '.join(kinds)}")
