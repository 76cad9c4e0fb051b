"""The options of sources and of a sync, each declared once.

An option that is None counts as not given. Where its type is `Annotated` with a sentence, `checked` enforces the type
and quotes the sentence in its error.
"""

from collections.abc import Callable, Iterable, Mapping
from threading import Event
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeAlias, TypedDict

import msgspec

if TYPE_CHECKING:
    from bm25db.document.passages.splitting import Passages
    from bm25db.ingest.records.table import TableOptions
    from bm25db.ingest.summary import SyncProgress

_FromOne: TypeAlias = Annotated[int, msgspec.Meta(ge=1)]
_Text: TypeAlias = Annotated[str, msgspec.Meta(min_length=1)]


class SourceOptions(TypedDict, total=False):
    name: str | None


class _FileOptions(SourceOptions, total=False):
    encoding: str | None


class FolderOptions(_FileOptions, total=False):
    """The keyword options of `Folder`. See there for their meanings."""

    include: str | Iterable[str] | None
    exclude: str | Iterable[str] | None
    gitignore: bool | None
    hidden: bool | None
    follow_links: bool | None
    readers: Mapping[str, Callable[[bytes], dict[str, Any] | list[dict[str, Any]] | None]] | None
    max_size: Annotated[_FromOne | None, "a whole number of bytes from 1"]
    ocr: Annotated[_Text | None, "Tesseract's languages, such as 'eng' or 'eng+deu'"]


class RecordFileOptions(_FileOptions, total=False):
    """The keyword options of `RecordFile`. See there for their meanings."""

    format: Annotated[Literal["jsonl", "json", "csv", "tsv"] | None, "one of jsonl, json, csv, tsv"]
    id: str | None
    part: str | None
    skip_bad: bool | None
    table: "TableOptions | None"


class SqlTableOptions(SourceOptions, total=False):
    """The keyword options of `SqlTable`. See there for their meanings."""

    id: str | None
    updated: str | None
    prefix: str | None


class RunOptions(TypedDict, total=False):
    """The options of a sync that apply to every kind of source."""

    passages: "Passages | int | None"
    reset: str | Iterable[str] | None
    dry_run: bool | None
    allow_empty: bool | None
    workers: Annotated[_FromOne | Literal["auto"] | None, "a whole number from 1, or 'auto'"]
    progress: "Callable[[SyncProgress], object] | None"


class RepeatOptions(RunOptions, total=False):
    """The options of a watch that apply to every kind of source."""

    stop: Event | None
    interval: float | None


class SyncOptions(RunOptions, FolderOptions, RecordFileOptions, total=False):
    """The options of `Index.sync`. If the source is a path, those of its `Folder` or `RecordFile` apply too.

    Attributes:
        passages: Split long texts: a number of words, or a `Passages`. It is stored with the source.
        reset: Names of stored options to forget. "location" lets this source take over a name that another one has.
        dry_run: Report what would change, and change nothing.
        allow_empty: Let a source with nothing in it delete all its documents.
        workers: How many processes read a folder's files, or "auto" for every core once that pays; 1 by default.
        progress: Called with a `SyncProgress` after each item. Returning False cancels the sync.
    """


class WatchOptions(SyncOptions, RepeatOptions, total=False):
    """The options of `Index.watch`: those of `SyncOptions`, and two more.

    Attributes:
        stop: The watch ends when this event is set.
        interval: Seconds after which to sync even if no change was noticed; 60 by default.
    """


def to_store(options: Mapping[str, Any], declaration: type) -> dict[str, Any]:
    """Every declared option of a source, with None for those not given. The name is what they are stored under."""
    return {name: options.get(name) for name in declaration.__annotations__ if name != "name"}
