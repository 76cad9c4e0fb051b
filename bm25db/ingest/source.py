"""What `sync` asks of a source and of an index."""

from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path
from typing import Any, Protocol

from bm25db.documents import Document


@dataclass(frozen=True, slots=True)
class Item:
    """A file, record or row."""

    key: str
    mark: str  # Differs whenever the document may differ.
    load: Callable[[], Document | None]  # Called only for a new mark. None: nothing to index, as in a binary file.
    fraction: float | None = None  # How far through its source the item lies.


@dataclass(frozen=True, slots=True)
class Failure:
    """Something that could not be read. What the index holds for it stays."""

    key: str
    message: str  # Complete in itself: it names the file, line or row.
    is_prefix: bool = False  # Every key that starts with `key` is in doubt, as under an unreadable folder.


Scan = Generator[Item | Failure, None, None]


@dataclass(frozen=True)
class Origin:
    """Where a source is and how it is read: what the index stores to make it again. It holds no password."""

    kind: str  # "folder", "records" or "sql".
    location: str | None  # A path or a URL. None for a stream.
    path: str | None  # The file or folder that holds the source, if any does.
    options: dict[str, Any]  # Every option of this kind, as JSON; None where it was left out.
    passages: dict[str, Any] | None = None
    query: str | None = None  # Of a SQL source, if it was given as text.
    is_censored: bool = False  # The URL had a password or other parameters, which `location` lacks.


class Source(Protocol):
    origin: Origin
    name: str  # Stored in the index as the owner of the documents: stable, and free of secrets.
    path: Path | None  # What to watch, if the source is on disk.
    unsearched: tuple[str, ...]  # Keys that are only filtered on.
    parallel: bool  # Whether `Item.load` can be sent to another process, and is worth the trip.

    def with_options(self, options: Mapping[str, Any]) -> "Source":
        """The same source with these in place of `origin.options`."""

    def scan(self, marks: Mapping[str, str], avoid: Sequence[Path]) -> Scan:
        """Every item, changed or not, given the last marks and the files never to open. Raises SourceError."""


@dataclass(frozen=True, slots=True)
class Update:
    key: str
    mark: str
    records: list[tuple[str, bytes]]  # From `documents.encode`: all the documents of the item, possibly none.


class Target(Protocol):
    def files(self) -> list[Path]:
        """The index's own files, which need not exist."""

    def marks(self, source: str) -> dict[str, str]:
        """The mark of each key, as last committed."""

    def origin(self, source: str) -> Origin | None:
        """What was last remembered of the source."""

    def remember(self, source: str, update: Callable[[Origin | None], Origin]) -> None:
        """Store what `update` makes of the current origin, in one transaction."""

    def commit(
        self, source: str, updates: Sequence[Update], removals: Sequence[str], *, dry_run: bool = False
    ) -> dict[str, str]:
        """Replace and delete items in one transaction. Returns a message for each key that was refused."""


def digest(data: bytes, size: int = 12) -> str:
    return blake2b(data, digest_size=size).hexdigest()
