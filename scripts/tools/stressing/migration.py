"""The upgrade of a file that an earlier release wrote, and what a fault during it may leave behind."""

import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from bm25db import Index

FIXTURES = Path(__file__).parents[3] / "tests/fixtures"


class Migration:
    """Runs the upgrade undisturbed, to learn its result and how long it takes."""

    def __init__(self, folder: Path, format: int) -> None:
        self._fixture, path = FIXTURES / f"format-{format}.db", folder / f"upgraded-{format}.db"
        for _ in range(2):  # The first run also pays for imports.
            self.prepare(path)
            self.old_rows = _rows(path)
            start = time.monotonic()
            Index(path).close()
            self.seconds = time.monotonic() - start
        with Index(path) as index:
            self.contents = _contents(index)

    def prepare(self, path: Path) -> None:
        shutil.copyfile(self._fixture, path)

    def problems(self, path: Path) -> Iterator[str]:
        """The file must be the old one in every row, or wholly upgraded. Either opens with nothing lost."""
        is_old = _rows(path) == self.old_rows
        reports: list[int] = []
        with Index(path, progress=lambda done, _: reports.append(done)) as index:
            if reports and not is_old:
                yield "half a migration was committed"
            yield from index.check()
            if _contents(index) != self.contents:
                yield "the contents differ from those after an undisturbed upgrade"


def _rows(path: Path) -> list[str]:
    with closing(sqlite3.connect(path)) as db:
        return list(db.iterdump())


def _contents(index: Index) -> list[Any]:
    hits = index.search("paddle", mode="hybrid", vector=[1, 0], log=False)
    return [list(index), list(index.log), index.stats()["sources"], [(hit.id, hit.score) for hit in hits]]
