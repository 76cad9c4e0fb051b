"""The methods of `Index` that read documents, group writes, and follow tables."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import tzinfo
from typing import Any, Self, TextIO

from bm25db import store
from bm25db.contexts import contextmanager
from bm25db.document.documents import Document, as_id
from bm25db.document.passages.joining import document_of
from bm25db.document.records import Record
from bm25db.follow import declaring
from bm25db.pipeline.visibility import visible
from bm25db.query.options import Options, Within
from bm25db.search.values import policy
from bm25db.store import Reader
from bm25db.write.live import LiveStore


def _passages(reader: Reader, parent: str) -> Iterator[Record]:
    for number in reader.blocks.numbers_of(reader.claims.numbered([parent])).values():
        (record,) = reader.blocks.read([number])
        if record.parent == parent:
            yield record


class Documents:
    _live: LiveStore

    @contextmanager
    def transaction(self) -> Iterator[Self]:
        """Make this thread's writes in a `with` block one commit, or none if it raises. Its own searches see them."""
        with self._live.write():
            yield self

    def get(self, id: str | int, *, where: Mapping[str, Any] | None = None, within: Within = None) -> Document | None:
        """The document with this id, as it was added, or None. One that was split is put together again.

        With `where` or `within`, which are as for `search`, it is None too unless all of the document passes.
        """
        id, options = as_id(id), Options({"where": where, "within": within})
        with self._live.read() as reader:
            allowed = visible(reader, options)
            if allowed is not None and not all(allowed[slots].all() for slots in policy.slots_of(reader, [id])):
                return None
            records = reader.blocks.read(reader.blocks.numbers_of([id]).values()) or list(_passages(reader, id))
        return document_of(id, records)

    def __contains__(self, id: object) -> bool:
        """Whether `get` finds a document with this id."""
        with self._live.read() as reader:
            return bool(reader.blocks.numbers_of([as_id(id)])) or any(_passages(reader, as_id(id)))

    def __len__(self) -> int:
        """The number of documents. Each passage counts as one."""
        with self._live.read() as reader:
            return reader.document_count

    def export(self, file: TextIO) -> None:
        """Write the documents of one commit to an open text file, as JSON Lines that `RecordFile` reads back."""
        with self._live.read() as reader:
            store.export(reader, file)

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
