"""The methods of `Index` that keep it in step with folders, files and tables."""

import os
from collections.abc import Generator, Iterable, Mapping, Sequence
from datetime import tzinfo
from typing import TYPE_CHECKING, Any, Unpack

from bm25db.follow import declaring
from bm25db.index.base import IndexBase
from bm25db.ingest.options import SyncOptions, WatchOptions
from bm25db.write.syncing import SyncTarget

if TYPE_CHECKING:
    from bm25db.ingest.source import Source
    from bm25db.ingest.summary import Summary


class Sources(IndexBase):
    def sync(
        self,
        source: "str | os.PathLike[str] | Source | Iterable[Mapping[str, Any]] | None" = None,
        **options: Unpack[SyncOptions],
    ) -> "Summary":
        """Make the index hold what a source holds, reading only what has changed. Returns what was done.

        Args:
            source: The path of a folder or record file; a `Folder`, `RecordFile` or `SqlTable`; or any iterable of
                documents, which needs a `name`. By default every stored source is synced, with its stored options.
            options: Any of `SyncOptions`. Those that decide what is indexed are stored for the next sync.

        Raises:
            SourceError: The source cannot be read. A bad file, or one of all sources, only appears in the summary.
            OptionError: An option is wrong, or the source's name is another source's.
        """
        from bm25db.ingest.sync.arguments import sync_source  # Programs that only search need not wait for this import.

        return sync_source(SyncTarget(self._live), source, options)

    def watch(
        self, source: "str | os.PathLike[str] | Source", **options: Unpack[WatchOptions]
    ) -> "Generator[Summary, None, None]":
        """Like `sync`, now and after every change, until the event `stop` is set. Yields each summary that has news."""
        from bm25db.ingest.sync.arguments import watch_source

        return watch_source(SyncTarget(self._live), source, options)

    def remove_source(self, name: str) -> int:
        """Delete all the documents of a source that `stats` lists, and its options. Returns how many there were.

        Raises:
            OptionError: There is no source of that name.
        """
        return SyncTarget(self._live).remove(name)

    def follow(
        self,
        table: Any,
        columns: Sequence[str],
        *,
        key: str | None = None,
        prefix: str = "",
        joins: Mapping[str, Sequence[str]] | None = None,
        stored_timezone: str | tzinfo | None = None,
    ) -> None:
        """Keep a table of the same database indexed, whoever changes it and however.

        Args:
            table: A table's name, a SQLAlchemy `Table` or a mapped class.
            columns: The columns that become the keys of each row's document. A dotted path such as "labels.name"
                leads through relationships or foreign keys to a column of related rows.
            key: A unique column that gives the id, if not the primary key.
            prefix: Text before the key in each id, to keep the ids of several tables apart.
            joins: The way to related rows where no relationship or foreign key tells it, as in
                `{"tags": ["notes.id = note_tags.note_id", "note_tags.tag_id = tags.id"]}`.
            stored_timezone: The zone of times that are stored without one, such as "UTC" or "Europe/Paris". A column
                that SQLite fills with the current time is in UTC anyway.

        Raises:
            OptionError: The table, a column or a way to related rows is missing, or the rows would share ids.
        """
        with self._live.write() as writer:
            declaring.follow(
                writer, table, columns, key, prefix, joins, stored_timezone, self._live.embeddings.of_records
            )
        if isinstance(table, type):
            self._live.classes[declaring.table_name(table)] = table

    def unfollow(self, table: Any) -> None:
        """Remove the triggers and documents of a followed table, named as for `follow`. Its rows stay."""
        with self._live.write() as writer:
            declaring.unfollow(writer, table)
