"""Writing to an index in a file: one transaction for each call, with the vectors of its documents."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from pathlib import Path
from time import monotonic
from typing import Any

from bm25db.contexts import contextmanager
from bm25db.document.checks import WorkerCount
from bm25db.document.documents import Document
from bm25db.document.records import Encoded, Entry, Record, decode, decode_for_indexing, encode
from bm25db.follow.catching_up import refuse_deleting
from bm25db.ingest.source import Update
from bm25db.store import Changes, GaveWayError, Tables, Vector, Writer, source_of_table, unless_awaited
from bm25db.vectors.embedder import origin_of, warn_of
from bm25db.write.batches import small_parts
from bm25db.write.helping import helped
from bm25db.write.live import LiveStore
from bm25db.write.writing import WriteTarget, changed

_LARGE_VALUES = 64 << 10  # Bytes. They take the way of a whole document, whose size is checked.
_CALM_SECONDS = 2.0  # For so long after another writer has waited, a sync commits in small parts.


class FileTarget(WriteTarget):
    _writer: Writer

    def __init__(self, live: LiveStore) -> None:
        self._live, self._is_writing = live, False
        self._ready_for: object = None  # The ids and the model of the vectors that were made before the lock was taken.
        self._calm_at = 0.0

    def _reading(self) -> AbstractContextManager[Tables]:
        return nullcontext(self._writer) if self._is_writing else self._live.read()

    def files(self) -> list[Path]:
        path = self._live.store.path
        return [Path(f"{path}{end}") for end in ("", "-wal", "-shm", "-journal", "-lock", "-queue")] if path else []

    def entries(self) -> Iterator[Entry]:
        """The rows of followed tables become plain documents."""
        after = ""
        while True:
            with self._live.read() as reader:
                numbers = reader.blocks.numbers_after(after, 100)
                records, owners = reader.blocks.read_bytes(list(numbers.values())), reader.claims.owners(list(numbers))
                tables = set(map(source_of_table, reader.settings.follows))
            if not numbers:
                return
            for after, record in zip(numbers, records, strict=True):
                yield Entry(
                    after, bytes(record), owners[after] if after in owners and owners[after][0] not in tables else None
                )

    def records(self, ids: Sequence[str]) -> dict[str, bytes]:
        if self._is_writing:
            return self._writer.records(ids)
        with self._live.read() as reader:
            numbers = reader.blocks.numbers_of(ids)
            return dict(zip(numbers, map(bytes, reader.blocks.read_bytes(list(numbers.values()))), strict=True))

    def owners(self, ids: Sequence[str]) -> dict[str, tuple[str, str]]:
        with self._reading() as tables:
            return tables.claims.owners(ids)

    def analysing(self, workers: WorkerCount) -> AbstractContextManager[None]:
        return nullcontext() if workers == 1 else helped(self._writer, workers)

    def may_have_owners(self) -> bool:
        return self._writer.claims.exist()

    def possible_passages(self, parents: Sequence[str]) -> list[str]:
        return self._writer.claims.numbered(parents)

    def ids_of(self, source: str, keys: Sequence[str] | None = None) -> list[str]:
        return self._writer.claims.all_ids(source) if keys is None else self._writer.claims.ids_of(source, keys)

    def marks(self, source: str) -> dict[str, str]:
        with self._reading() as tables:
            return tables.claims.marks_of(source)

    def marked_sources(self) -> list[str]:
        with self._reading() as tables:
            return tables.claims.source_names()

    def resource(self, name: str) -> dict[str, Any]:
        with self._reading() as tables:
            return dict(tables.settings.defaults if name == "defaults" else tables.resources.read(name) or {})

    def unfit(self, records: Sequence[Encoded]) -> dict[str, str]:
        return self._writer.unfit(records) if self._is_writing else {}

    @contextmanager
    def writing(self, first: Sequence[Encoded] = (), alone: bool = True) -> Iterator[None]:
        """A model is slow, so the vectors of the first batch are made while other writers can still work."""
        store = self._live.store
        if first and store.may_have_vectors and not store.in_transaction:
            with store.read() as reader:
                self._ready = self._live.embeddings.of_accepted(reader, first)
                self._ready_for = [id for id, _ in first], origin_of(reader)
        del first  # A long load should not keep it.
        try:
            with self._live.write(alone) as self._writer:
                self._is_writing = True
                self._writer.hurried |= monotonic() < self._calm_at
                yield
        finally:
            self._is_writing, self._ready_for = False, None

    def commit(
        self, source: str, updates: Sequence[Update], removals: Sequence[str], *, dry_run: bool = False
    ) -> dict[str, str]:
        """One large commit is fastest. If another writer comes, it is abandoned and done again in small parts."""
        store, commit = self._live.store, partial(super().commit, source, dry_run=dry_run)
        if dry_run or store.in_transaction:
            return commit(updates, removals)
        if monotonic() >= self._calm_at and not store.may_have_vectors:  # Vectors cost too much to make twice.
            with suppress(GaveWayError):
                return unless_awaited(store.is_awaited, partial(commit, updates, removals))
            self._calm_at = monotonic() + _CALM_SECONDS
        refused: dict[str, str] = {}
        for part in small_parts(updates, removals):
            refused |= commit(*part)
            if store.is_awaited():
                self._calm_at = monotonic() + _CALM_SECONDS
        return refused

    def _vectors(self, records: Sequence[Encoded]) -> dict[str, Vector]:
        """A document that the embedder refuses has no vector among these, and a warning names it."""
        is_ready = self._ready_for and self._ready_for == ([id for id, _ in records], origin_of(self._writer))
        vectors, refused = self._ready if is_ready else self._live.embeddings.of_accepted(self._writer, records)
        self._ready_for = None
        warn_of(refused)
        return vectors

    def replace(self, entries: Sequence[Entry], gone: Sequence[str]) -> Changes:
        writer, records = self._writer, [(entry.id, entry.record) for entry in entries]
        vectors = self._vectors(records)
        writer.delete(gone)
        if self._live.is_copying:  # Only a copy can take a document from its owner.
            writer.claims.release([entry.id for entry in entries])
        changes = writer.put(records, vectors)
        writer.claims.claim([(entry.id, *entry.owner) for entry in entries if entry.owner])
        return changes

    def amend(self, given: dict[str, Document]) -> int:
        writer = self._writer
        heads = writer.heads(list(given))
        changes = self._changes_by_id(given, {*heads, *writer.records([id for id in given if id not in heads])})
        heads |= writer.heads([id for id in changes if id not in given])
        with writer.savepoint() if len(given) == 1 < len(changes) else nullcontext():  # Any of its passages may fail.
            rest = [id for id in changes if not (id in heads and _in_place(writer, id, changes[id], *heads[id]))]
            if rest:
                documents = (changed(id, decode(writer.records([id])[id]), changes[id]).marked() for id in rest)
                FileTarget(self._live).add(documents)
        return len(changes)

    def drop(self, ids: Sequence[str]) -> int:
        refuse_deleting(self._writer, ids)
        return self._writer.delete(ids)

    def mark(self, source: str, marks: Mapping[str, str | None]) -> None:
        self._writer.claims.unmark(source, [key for key, mark in marks.items() if mark is None])
        self._writer.claims.mark((source, key, mark) for key, mark in marks.items() if mark is not None)

    def rewrite_resource(self, name: str, change: Callable[[dict[str, Any]], Mapping[str, Any]]) -> None:
        value = change(self.resource(name))
        if name == "defaults":
            self._writer.settings.defaults = dict(value)
        else:
            self._writer.resources.write(name, value)


def _in_place(writer: Writer, id: str, values: Document, number: int, head: Record) -> bool:
    """Change the document in place, unless that would change its words or what its vector was made from."""
    _, packed = encode({"id": id} | values)
    checked = decode_for_indexing(packed).document
    new, model = changed(id, head, {key: checked[key] for key in values}), writer.settings.embedding
    if (
        len(packed) > _LARGE_VALUES
        or (head.parent and "parent" in values)
        or (model and any(key.partition(".")[0] in values for key in model.fields or ()))
    ):
        return False
    return writer.amend(number, head, new)
