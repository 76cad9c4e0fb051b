"""What a sync reports."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from functools import reduce
from operator import add
from typing import Any, Literal

from bm25db.ingest.source import Failure


@dataclass(frozen=True, slots=True)
class Note:
    """Something to know that needs no repair, such as a file that was skipped or has no text.

    Attributes:
        key: The item; empty if this is about a whole source.
        message: Names the file or source, and the reason.
        is_new: False if an earlier sync has said the same of it.
    """

    key: str
    message: str
    is_new: bool = True


@dataclass(frozen=True, slots=True)
class Planned:
    """A change that a dry run would have made.

    Attributes:
        action: "add", "change" or "remove".
        source: The source's name.
        key: A path within the folder, or the id of a record or row.
    """

    action: Literal["add", "change", "remove"]
    source: str
    key: str


@dataclass(frozen=True)
class Summary:
    """What a sync did. It counts items (files, messages, records or rows), however many passages each has.

    Attributes:
        added: Items that are new to the index.
        changed: Items that were indexed again.
        removed: Items that have left the source, and whose documents were deleted.
        unchanged: Items that were already up to date.
        skipped: Items with nothing to index, such as lock files, and those that an earlier sync found unreadable.
        failures: A `Failure` for each thing that could not be read or indexed.
        cancelled: Whether the sync was stopped early. It then deleted no missing item, and the next one resumes it.
        notes: A `Note` for each item that was skipped or lacks text, and for a folder that has moved.
        planned: In a dry run, a `Planned` for each item that would be added, changed or removed.
        left_out: In a sync of all sources, a message for each that only its own program can sync.
    """

    added: int = 0
    changed: int = 0
    removed: int = 0
    unchanged: int = 0
    skipped: int = 0
    failures: tuple[Failure, ...] = ()
    cancelled: bool = False
    notes: tuple[Note, ...] = ()
    planned: tuple[Planned, ...] = ()
    left_out: tuple[str, ...] = ()

    @property
    def failed(self) -> int:
        """The number of `failures`."""
        return len(self.failures)

    def to_dict(self) -> dict[str, Any]:
        """The attributes and `failed` as plain values for JSON. Each failure has its `key` and `message`."""
        failures = [{"key": failure.key, "message": failure.message} for failure in self.failures]
        values = {name: list(value) if isinstance(value, tuple) else value for name, value in asdict(self).items()}
        return values | {"failed": self.failed, "failures": failures}


def total(summaries: Sequence[Summary]) -> Summary:
    sums: dict[str, Any] = {
        field.name: reduce(add, (getattr(summary, field.name) for summary in summaries), field.default)
        for field in fields(Summary)
    }
    sums["cancelled"] = bool(sums["cancelled"])
    return Summary(**sums)


@dataclass(frozen=True, slots=True)
class SyncProgress:
    """How far a sync has come. Its `progress` function gets one after each item.

    Attributes:
        key: The item: a file's path within its folder, or the id of a record or row.
        done: The number of the source's items so far, this one included.
        fraction: The share of the source that has been read, from 0 to 1; None if its size is unknown.
    """

    key: str
    done: int
    fraction: float | None
