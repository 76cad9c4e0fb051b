"""The methods of `Index` that add, delete and read documents."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self, TextIO

from bm25db import store
from bm25db.contexts import contextmanager
from bm25db.document.documents import Document, as_id
from bm25db.document.passages.joining import document_of
from bm25db.document.passages.splitting import Passages, as_passages
from bm25db.document.records import Record
from bm25db.index.base import IndexBase
from bm25db.pipeline.visibility import visible
from bm25db.query.options import Options, Within
from bm25db.search.values import policy
from bm25db.store import Changes, Reader
from bm25db.write import updating, writing


def _passages(reader: Reader, parent: str) -> Iterator[Record]:
    for number in reader.blocks.numbers_of(reader.claims.numbered([parent])).values():
        (record,) = reader.blocks.read([number])
        if record.parent == parent:
            yield record


class Documents(IndexBase):
    def add(self, document: Mapping[str, Any]) -> None:
        """Insert a document, or replace the one that has its id. It is on disk when the call returns.

        Args:
            document: A mapping with an "id" or "_id", and text, numbers, dates, lists or mappings under its other keys.

        Raises:
            DocumentError: It has no id, a value cannot be stored, or the id belongs to a source.
        """
        writing.add(self._live, [document])

    def add_many(self, documents: Iterable[Mapping[str, Any]], *, passages: Passages | int | None = None) -> Changes:
        """Add all the documents in one commit or, if one fails, none. Returns how many were new, changed or the same.

        Args:
            documents: Any iterable. It is read in batches, so it need not fit in memory.
            passages: Split long texts: a number of words, or a `Passages`.

        Raises:
            DocumentError: As for `add`.
        """
        return writing.add(self._live, documents, as_passages(passages))

    def update(self, id: str | int, values: Mapping[str, Any]) -> None:
        """Give some keys of a document new values, and keep the others.

        If no searched text changes, nothing is analysed or embedded again. A parent's id stands for its passages.

        Raises:
            DocumentError: There is no such document, it belongs to a source, or a value cannot be stored.
        """
        updating.update(self._live, [(id, values)])

    def update_many(
        self,
        changes: Mapping[Any, Mapping[str, Any]] | Iterable[tuple[str | int, Mapping[str, Any]] | Mapping[str, Any]],
    ) -> int:
        """Like `update` for many documents in one commit or, if one fails, none. Returns how many there were.

        `changes` maps ids to new values. It may also list pairs of those, or new values that have the id among them.
        """
        return updating.update(self._live, changes)

    def delete(self, id: str | int) -> bool:
        """Delete the document with this id, or all its passages. Returns whether there was one.

        Raises:
            DocumentError: The id is a row's in a followed table.
        """
        return bool(writing.delete(self._live, [id]))

    def delete_many(self, ids: Iterable[str | int]) -> int:
        """Like `delete` for each of the ids, in one commit. Returns how many documents there were."""
        return writing.delete(self._live, ids)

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

    def __iter__(self) -> Iterator[Document]:
        """Every document in order of id. The loop may write to the index."""
        after = ""
        while True:
            with self._live.read() as reader:
                numbers = reader.blocks.numbers_after(after, 100)
                records = reader.blocks.read(numbers.values())
            if not records:
                return
            after = next(reversed(numbers))
            yield from (record.marked() for record in records)

    def export(self, file: TextIO) -> None:
        """Write the documents of one commit to an open text file, as JSON Lines that `RecordFile` reads back."""
        with self._live.read() as reader:
            store.export(reader, file)
