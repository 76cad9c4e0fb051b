"""What a program gives to `add_many`, `update_many` and `delete_many`, checked and cut into batches."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

from bm25db.document.documents import Document, as_id, as_text, id_of
from bm25db.document.passages.splitting import Passages
from bm25db.document.records import Encoded, decode, encode
from bm25db.errors import DocumentError
from bm25db.ingest.source import Update

BATCH_DOCUMENTS = 2048
BATCH_BYTES = 4 << 20
_PART_ITEMS = 200
_PART_BYTES = 32 << 10


class Batch(NamedTuple):
    records: list[Encoded]
    parents: dict[str, str]  # Of the passages that were split off just now.
    restored: dict[str, str]  # Of those that arrive as passages, from an export.


def document_batches(documents: Iterable[Mapping[str, Any]], passages: Passages | None) -> Iterator[Batch]:
    if isinstance(documents, Mapping | str | bytes) or not isinstance(documents, Iterable):
        raise DocumentError(f"`add_many` takes an iterable of documents, not {type(documents).__name__}; see `add`")
    batch, size = Batch([], {}, {}), 0
    split: set[str] = set()
    for document in documents:
        if passages and id_of(document) in split:  # Its second version must find the first one's passages stored.
            size = BATCH_BYTES
        if size >= BATCH_BYTES or len(batch.records) >= BATCH_DOCUMENTS:
            yield batch
            batch, size, split = Batch([], {}, {}), 0, set()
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


def id_batches(ids: Iterable[str | int]) -> Iterator[list[str]]:
    if isinstance(ids, str | bytes) or not isinstance(ids, Iterable):
        raise DocumentError(f"`delete_many` takes an iterable of ids, not {type(ids).__name__}; see `delete`")
    checked = map(as_id, ids)
    while batch := list(islice(checked, BATCH_DOCUMENTS)):
        yield batch


def change_batches(changes: Mapping[Any, Mapping[str, Any]] | Iterable[Any]) -> Iterator[dict[str, Document]]:
    """Takes a mapping from id to new values, pairs of those, or new values that have their id among them."""
    if isinstance(changes, str | bytes) or not isinstance(changes, Iterable):
        raise DocumentError(f"`update_many` takes a mapping from id to new values, not {type(changes).__name__}")
    pairs = map(_checked, changes.items() if isinstance(changes, Mapping) else changes)
    while batch := list(islice(pairs, BATCH_DOCUMENTS)):
        merged: dict[str, Document] = {}
        for id, values in batch:
            merged.setdefault(id, {}).update(values)
        yield merged


def small_parts(updates: Sequence[Update], removals: Sequence[str]) -> Iterator[tuple[Sequence[Update], Sequence[str]]]:
    """A sync's commit, cut into some that keep no other writer waiting for long."""
    for start in range(0, len(removals), _PART_ITEMS):
        yield [], removals[start : start + _PART_ITEMS]
    start = size = 0
    for end, update in enumerate(updates, 1):
        size += sum(len(record) for _, record in update.records or ())
        if size >= _PART_BYTES or end - start == _PART_ITEMS or end == len(updates):
            yield updates[start:end], []
            start, size = end, 0


def _checked(item: Any) -> tuple[str, Document]:
    id, values = item if isinstance(item, tuple | list) and len(item) == 2 else (id_of(item), item)
    if not isinstance(values, Mapping):
        raise DocumentError(f"the new values of {id!r} are a mapping such as {{'read': True}}, not {values!r:.60}")
    id = as_id(id)
    return id, {key: value for key, value in values.items() if not (key in ("id", "_id") and as_text(value) == id)}
