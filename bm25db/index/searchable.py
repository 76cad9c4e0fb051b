"""What `Index` and `Cluster` have in common."""

import os
from collections.abc import Generator, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Protocol, Self, TextIO, Unpack, runtime_checkable

from bm25db.document.documents import Document
from bm25db.document.passages.splitting import Passages
from bm25db.ingest.options import SyncOptions, WatchOptions
from bm25db.pipeline.results import Results
from bm25db.query.options import SearchOptions, StoredOptions, Within
from bm25db.search.snippets.snippet import Snippet
from bm25db.store import Changes

if TYPE_CHECKING:
    from bm25db.ingest.source import Source
    from bm25db.ingest.summary import Summary


@runtime_checkable
class Searchable(Protocol):
    """The type for a program that runs on an `Index` or a `Cluster`. `Index` describes the methods.

    They are `add`, `add_many`, `update`, `update_many`, `delete`, `delete_many`, `get`, `export`, `search`, `count`,
    `ids`, `highlight`, `sync`, `watch`, `remove_source`, `configure`, `set_synonyms`, `synonyms`, `set_rule`, `rules`,
    `stats` and `close`, with `in`, `len`, iteration and `with`.
    """

    def add(self, document: Mapping[str, Any]) -> None: ...

    def add_many(
        self, documents: Iterable[Mapping[str, Any]], *, passages: Passages | int | None = None
    ) -> Changes: ...

    def update(self, id: str | int, values: Mapping[str, Any]) -> None: ...

    def update_many(self, changes: Mapping[Any, Mapping[str, Any]] | Iterable[Any]) -> int: ...

    def delete(self, id: str | int) -> bool: ...

    def delete_many(self, ids: Iterable[str | int]) -> int: ...

    def get(
        self, id: str | int, *, where: Mapping[str, Any] | None = None, within: Within = None
    ) -> Document | None: ...

    def export(self, file: TextIO) -> None: ...

    def search(self, query: str = "", **options: Unpack[SearchOptions]) -> Results: ...

    def count(self, query: str | None = None, **options: Unpack[SearchOptions]) -> int: ...

    def ids(self, query: str = "", **options: Unpack[SearchOptions]) -> list[str]: ...

    def highlight(
        self, query: str, text: str, *, field: str | None = None, **options: Unpack[SearchOptions]
    ) -> Snippet: ...

    def sync(
        self,
        source: "str | os.PathLike[str] | Source | Iterable[Mapping[str, Any]] | None" = None,
        **options: Unpack[SyncOptions],
    ) -> "Summary": ...

    def watch(
        self, source: "str | os.PathLike[str] | Source", **options: Unpack[WatchOptions]
    ) -> "Generator[Summary, None, None]": ...

    def remove_source(self, name: str) -> int: ...

    def configure(self, **options: Unpack[StoredOptions]) -> None: ...

    def set_synonyms(self, synonyms: Iterable[Iterable[str]] | Mapping[str, Iterable[str]]) -> None: ...

    def synonyms(self) -> dict[str, list[str]]: ...

    def set_rule(self, query: str, *, pin: Iterable[str | int] = (), hide: Iterable[str | int] = ()) -> None: ...

    def rules(self) -> dict[str, dict[str, list[str]]]: ...

    def stats(self) -> dict[str, Any]: ...

    def close(self) -> None: ...

    def __contains__(self, id: object) -> bool: ...

    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[Document]: ...

    def __enter__(self) -> Self: ...

    def __exit__(self, *_: object) -> None: ...
