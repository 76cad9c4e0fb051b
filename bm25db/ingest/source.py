"""What `sync` asks of a source and of an index."""

from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path
from typing import Any, Protocol, TypeAlias

from bm25db.document.documents import Document


@dataclass(frozen=True, slots=True)
class Unread:
    """What `Item.load` gives if some or all of the item's text is missing. It is not loaded again until it changes.

    Attributes:
        message: Names the item and the reason.
        documents: What there is to index, if only a name.
        is_failure: Whether it has text that could not be read. Earlier documents then stay, in place of these.
        is_expected: Whether it is no document, such as a photo. It is then reported only if earlier documents stay.
    """

    message: str
    documents: list[Document]
    is_failure: bool = False
    is_expected: bool = False


@dataclass(frozen=True, slots=True)
class Item:
    """A file, message, record or row of a source.

    Attributes:
        key: Its path within the folder, or its id.
        mark: A fingerprint, such as a file's size and times. It differs whenever the document may differ.
        load: Gives a document, a list of them, or an `Unread`. It is called only if the mark is new.
        fraction: How far through its source the item lies, from 0 to 1; None if that is unknown.
    """

    key: str
    mark: str
    load: Callable[[], Document | list[Document] | Unread | None]
    fraction: float | None = None


@dataclass(frozen=True, slots=True)
class Failure:
    """Something that a sync could not read or index. The documents that the index holds for it stay.

    Attributes:
        key: A path within the folder, or the id of a record or row; empty if it is unknown.
        message: What went wrong, naming the file, line or row.
        is_prefix: Whether this concerns every item whose key starts with `key`, as under an unreadable folder.
    """

    key: str
    message: str
    is_prefix: bool = False


Scan: TypeAlias = Generator[Item | Failure, None, None]


@dataclass(frozen=True)
class Origin:
    """Where a source is and how it is read. The index stores this between syncs. It holds no password.

    Attributes:
        kind: "folder", "records", "sql" or "documents".
        location: A path or a URL; None for a stream.
        path: The file or folder that holds the source, if any does.
        options: Every option of this kind of source, as JSON; None where it was left out.
        passages: The fields of its `Passages`, if its documents are split.
        query: The query of a SQL source, if it was given as text.
        is_censored: Whether the URL had a password or other parameters, which `location` lacks.
        had_parameters: Whether it had such parameters.
    """

    kind: str
    location: str | None
    path: str | None
    options: dict[str, Any]
    passages: dict[str, Any] | None = None
    query: str | None = None
    is_censored: bool = False
    had_parameters: bool = False


Known: TypeAlias = Mapping[str, Origin | None]  # What `Target.sources` gives.


class Source(Protocol):
    """What `Index.sync` reads: a `Folder`, a `RecordFile` or a `SqlTable`.

    A source lists its items (files, records or rows), each with a key and a mark. A mark is a fingerprint that changes
    with the item, so a sync loads only items whose mark is new, and deletes those whose key is gone.

    Attributes:
        origin: The location and options that the index stores for the source.
        name: Stored in the index as the owner of the documents, so it must be stable and free of secrets.
        path: What `Index.watch` watches; None if the source is not on disk.
        unsearched: Keys of the documents that can be filtered on but are not searched.
        parallel: Whether `Item.load` can run in another process, and is slow enough to gain by it.
    """

    origin: Origin
    name: str
    path: Path | None
    unsearched: tuple[str, ...]
    parallel: bool

    def with_options(self, options: Mapping[str, Any]) -> "Source":
        """A new source like this one, but with `options` in place of `origin.options`."""

    def scan(self, marks: Mapping[str, str], avoid: Sequence[Path]) -> Scan:
        """Yield an `Item` for everything in the source, changed or not, or a `Failure` for what cannot be read.

        `marks` holds the last sync's mark for each key, or an empty one if the item must be read again. `avoid` holds
        the index's own files, which must not be opened.
        Raises SourceError if the source as a whole cannot be read.
        """


@dataclass(frozen=True, slots=True)
class Update:
    """A new or changed item, ready to be written."""

    key: str
    mark: str
    records: list[tuple[str, bytes]] | None  # From `records.encode`: all its documents. None keeps those it has.


class Target(Protocol):
    """What a sync needs of an index. `source` is always the name of a source."""

    def files(self) -> list[Path]:
        """The index's own files, which need not exist."""

    def marks(self, source: str) -> dict[str, str]:
        """The mark of each key, as last committed."""

    def sources(self) -> dict[str, Origin | None]:
        """What was last remembered of each source. Release 0.1 remembered nothing."""

    def remember(self, source: str, update: Callable[[Origin | None], Origin]) -> None:
        """Store what `update` makes of the current origin, in one transaction."""

    def commit(
        self, source: str, updates: Sequence[Update], removals: Sequence[str], *, dry_run: bool = False
    ) -> dict[str, str]:
        """Replace and delete items, each all or nothing. Returns a message for each key that was refused."""


def digest(data: bytes, size: int = 12) -> str:
    return blake2b(data, digest_size=size).hexdigest()
