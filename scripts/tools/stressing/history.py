"""Commit n of a writer is a known function of n, so a whole index can be compared with what it must hold."""

import ctypes
import multiprocessing
import random
import sys
from collections.abc import Container, Iterator
from functools import cache
from typing import Any

from bm25db import Index
from bm25db.store.postings import segments
from bm25db.store.recent import rows

GROUP = 3  # Every commit rewrites this many documents, which a search must see together.
NOTES = 40
segments.MAX_DOCUMENTS = 16  # So that most commits merge.
rows.SHARE = 1  # So that there are recent documents, and every third commit folds them.

# Forking is safe because no index is open when a process starts, and it spares each process the imports.
PROCESSES: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")


class Progress(ctypes.Structure):
    """How far a writer has come. It lives in shared memory, so it outlasts a kill."""

    _fields_ = (
        ("acknowledged", ctypes.c_int),  # The commit that the last call to return left the index at.
        ("attempted", ctypes.c_int),  # The commit that the call under way would leave it at.
        ("backed_up", ctypes.c_int),  # The last backup to return holds this commit or a later one; -1 before any.
        ("struck", ctypes.c_bool),  # The writer has met its fault.
        ("stop", ctypes.c_bool),
    )

    @classmethod
    def at(cls, number: int) -> "Progress":
        return PROCESSES.RawValue(cls, number, number, -1)

    @property
    def possible(self) -> set[int]:
        return {self.acknowledged, self.attempted}


@cache
def changes(writer: str, number: int) -> tuple[list[dict[str, Any]], str]:
    """The documents that a commit writes, and the id that it deletes first."""
    chance = random.Random(number)
    ids = [f"{writer} head {at}" for at in range(GROUP)] + [f"{writer} {chance.randrange(NOTES)}" for _ in range(4)]
    documents = [
        {"id": id, "number": number, "text": " ".join([writer] * ("head" in id) + [f"w{chance.randrange(99)}"] * 9)}
        for id in ids
    ]
    return documents, f"{writer} {chance.randrange(NOTES)}"


def commit(index: Index, writer: str, progress: Progress) -> None:
    progress.attempted = progress.acknowledged + 1
    documents, deleted = changes(writer, progress.attempted)
    with index.transaction():
        index.delete(deleted)
        index.add_many(documents)
    progress.acknowledged = progress.attempted


def load(index: Index, writer: str, progress: Progress) -> None:
    """A commit that also stores and deletes enough documents to fill several segments."""
    filler = [{"id": f"filler {at}", "text": f"w{at} filling"} for at in range(3 * segments.MAX_DOCUMENTS)]
    progress.attempted = progress.acknowledged + 1
    documents, deleted = changes(writer, progress.attempted)
    with index.transaction():
        index.delete(deleted)
        index.add_many(documents + filler, workers=2)
        index.delete_many(document["id"] for document in filler)
    progress.acknowledged = progress.attempted


def write(index: Index, writer: str, progress: Progress) -> None:
    """Commit until told to stop, with some upkeep in between."""
    while not progress.stop:
        commit(index, writer, progress)
        if random.random() < 1 / 6:
            random.choice([index.optimize, index.rebuild])()


def last_commit(index: Index, writer: str) -> int:
    return (index.get(f"{writer} head 0") or {"number": 0})["number"]


def expected(writer: str, last: int) -> dict[str, Any]:
    model: dict[str, Any] = {}
    for number in range(1, last + 1):
        documents, deleted = changes(writer, number)
        model.pop(deleted, None)
        model |= {document["id"]: document for document in documents}
    return model


def problems(index: Index, possible: dict[str, Container[int]]) -> Iterator[str]:
    """What is wrong with an index in which each writer must be at one of its possible commits."""
    yield from index.check()
    model: dict[str, Any] = {}
    for writer, numbers in possible.items():
        last = last_commit(index, writer)
        if last not in numbers:
            yield f"{writer} is at commit {last}, which is not in {numbers}"
        model |= expected(writer, last)
    if {document["id"]: document for document in index} != model:
        yield "the documents are those of no commit"
