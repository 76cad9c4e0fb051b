"""Getting documents into the store: a batch is checked, encoded and embedded before the lock is taken."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple, Protocol

from bm25db.document.documents import as_id, id_of
from bm25db.document.passages.splitting import Passages
from bm25db.document.records import Encoded, decode, encode, same_document
from bm25db.errors import DocumentError
from bm25db.follow import catching_up as follow
from bm25db.store import Changes, Vector, Writer
from bm25db.vectors.embedder import origin_of, warn_of
from bm25db.write.live import LiveStore

BATCH_DOCUMENTS = 2048
BATCH_BYTES = 4 << 20
SPLIT = ""  # The source that claims the passages of documents that were added directly.


class Claims(Protocol):
    def owners(self, ids: Sequence[str]) -> dict[str, tuple[str, str]]: ...

    def numbered(self, ids: Sequence[str]) -> list[str]: ...


class Stored(Protocol):
    """What the rules of writing look up: a `Writer`, or its like on a cluster."""

    @property
    def claims(self) -> Claims: ...

    def records(self, ids: Sequence[str]) -> dict[str, bytes]: ...


def add(live: LiveStore, documents: Iterable[Mapping[str, Any]], passages: Passages | None = None) -> Changes:
    rest = batches(documents, passages)
    first = list(islice(rest, 2))
    ready = Embedded(live, first[0][0] if first else [])
    changes = Changes()
    with live.write(alone=len(first) > 1) as writer:
        for records, parents, restored in chain((first.pop(0) for _ in range(len(first))), rest):
            replaced = outdated(writer, records, parents) if parents or writer.claims.exist() else []
            embedded = ready.take(writer, records)
            writer.delete(replaced)
            changes += writer.put(records, embedded)
            owned = writer.claims.owners(list(restored)) if restored else {}
            writer.claims.claim([(id, SPLIT, parent) for id, parent in (parents | restored).items() if id not in owned])
    return changes


class _Batch(NamedTuple):
    records: list[Encoded]
    parents: dict[str, str]  # Of the passages that were split off just now.
    restored: dict[str, str]  # Of those that arrive as passages, from an export.


def batches(documents: Iterable[Mapping[str, Any]], passages: Passages | None) -> Iterator[_Batch]:
    if isinstance(documents, Mapping | str | bytes) or not isinstance(documents, Iterable):
        raise DocumentError(f"`add_many` takes an iterable of documents, not {type(documents).__name__}; see `add`")
    batch, size = _Batch([], {}, {}), 0
    split: set[str] = set()
    for document in documents:
        if passages and id_of(document) in split:  # Its second version must find the first one's passages stored.
            size = BATCH_BYTES
        if size >= BATCH_BYTES or len(batch.records) >= BATCH_DOCUMENTS:
            yield batch
            batch, size, split = _Batch([], {}, {}), 0, set()
        if passages:
            split.add(parent := id_of(document))
            parts = [encode(passage, ("parent",)) for passage in passages.split(dict(document))]
            batch.parents.update({id: parent for id, _ in parts if id != parent})
            batch.records.extend(parts)
            size += sum(len(record) for _, record in parts)
        else:
            id, record = encode(document)
            if "#" in id and (parent := decode(record).whole_id) != id:
                batch.restored[id] = parent
            batch.records.append((id, record))
            size += len(record)
    if batch.records:
        yield batch


def outdated(writer: Stored, records: list[Encoded], parents: dict[str, str]) -> list[str]:
    """The documents and passages that these replace under other ids.

    A synced document cannot be replaced: its source would not notice, and the index would differ from it for good.
    """
    ids = {id for id, _ in records}
    wholes = list({parents.get(id, id) for id in ids})
    replaced = [id for id in (*wholes, *passages_of(writer, wholes)) if id not in ids]
    owners = writer.claims.owners([*ids, *replaced])
    current = writer.records([*owners, *parents])
    given = dict(records)
    for id in current:
        source = owners[id][0] if id in owners else "another document"
        if source != SPLIT and not (id in given and same_document(given[id], current[id])):
            raise DocumentError(f"the id {id!r} belongs to {source}; change it there, or delete it first")
    for at, (id, record) in enumerate(records):
        if id in owners and id in current:
            records[at] = id, _edited_passage(record, current[id]) if owners[id][0] == SPLIT else current[id]
    return replaced


def _edited_passage(record: bytes, stored: bytes) -> bytes:
    """What replaces a passage is a passage too, as long as it names the same parent."""
    document, passage = decode(record).marked(), decode(stored)
    if passage.unsearched and document.get("parent") == passage.document.get("parent"):
        return encode(document, passage.unsearched)[1]
    return record


def passages_of(writer: Stored, ids: list[str]) -> list[str]:
    stored = writer.records(writer.claims.numbered(ids))
    return [id for id, record in stored.items() if decode(record).whole_id != id]


def id_batches(ids: Iterable[str | int]) -> Iterator[list[str]]:
    if isinstance(ids, str | bytes) or not isinstance(ids, Iterable):
        raise DocumentError(f"`delete_many` takes an iterable of ids, not {type(ids).__name__}; see `delete`")
    checked = map(as_id, ids)
    while batch := list(islice(checked, BATCH_DOCUMENTS)):
        yield batch


def delete(live: LiveStore, ids: Iterable[str | int]) -> int:
    rest = id_batches(ids)
    first, deleted = next(rest, []), 0
    with live.write(alone=len(first) == BATCH_DOCUMENTS) as writer:
        for batch in chain([first], rest):
            follow.refuse_deleting(writer, batch)
            deleted += writer.delete(batch + passages_of(writer, batch))
    return deleted


class Embedded:
    """A model is slow, so the vectors of one batch are made while other writers can still work."""

    def __init__(self, live: LiveStore, records: list[Encoded]) -> None:
        self._records, self._embed = records, live.embeddings.of_accepted
        self._origin: list[Any] | None = None
        if live.store.may_have_vectors and not live.store.in_transaction:
            with live.store.read() as reader:
                self._origin, self._made = origin_of(reader), self._embed(reader, records)

    def take(self, writer: Writer, records: list[Encoded]) -> dict[str, Vector]:
        """A document that the embedder refuses has no vector among these, and a warning names it."""
        if records is self._records and self._origin == origin_of(writer):
            vectors, refused = self._made
        else:
            self._records = []  # Only the first batch is ready, and a long load should not keep it.
            vectors, refused = self._embed(writer, records)
        warn_of(refused)
        return vectors
