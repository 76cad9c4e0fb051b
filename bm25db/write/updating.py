"""Changing some keys of stored documents."""

from collections.abc import Container, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from bm25db.document.documents import Document, as_id, as_text, id_key, id_of
from bm25db.document.passages.joining import CITATION_KEYS
from bm25db.document.passages.splitting import has_long_text
from bm25db.document.records import Record, decode, decode_for_indexing, encode
from bm25db.errors import DocumentError
from bm25db.store import Writer
from bm25db.write.live import LiveStore
from bm25db.write.writing import BATCH_DOCUMENTS, SPLIT, Stored, add, passages_of

_LARGE_VALUES = 64 << 10  # Bytes. They take the way of a whole document, whose size is checked.
_OWN_KEYS = ("parent", "start", "end")


def update(live: LiveStore, changes: Mapping[Any, Mapping[str, Any]] | Iterable[Any]) -> int:
    with live.write() as writer:
        return sum(_update(live, writer, batch) for batch in batches(changes))


def batches(changes: Mapping[Any, Mapping[str, Any]] | Iterable[Any]) -> Iterator[dict[str, Document]]:
    """Takes a mapping from id to new values, pairs of those, or new values that have their id among them."""
    if isinstance(changes, str | bytes) or not isinstance(changes, Iterable):
        raise DocumentError(f"`update_many` takes a mapping from id to new values, not {type(changes).__name__}")
    pairs = map(_checked, changes.items() if isinstance(changes, Mapping) else changes)
    while batch := list(islice(pairs, BATCH_DOCUMENTS)):
        merged: dict[str, Document] = {}
        for id, values in batch:
            merged.setdefault(id, {}).update(values)
        yield merged


def _checked(item: Any) -> tuple[str, Document]:
    id, values = item if isinstance(item, tuple | list) and len(item) == 2 else (id_of(item), item)
    if not isinstance(values, Mapping):
        raise DocumentError(f"the new values of {id!r} are a mapping such as {{'read': True}}, not {values!r:.60}")
    id = as_id(id)
    return id, {key: value for key, value in values.items() if not (key in ("id", "_id") and as_text(value) == id)}


def _update(live: LiveStore, writer: Writer, given: dict[str, Document]) -> int:
    heads = writer.heads(list(given))
    changes = of_stored(writer, given, {*heads, *writer.records([id for id in given if id not in heads])})
    heads |= writer.heads([id for id in changes if id not in given])
    rest = [id for id, values in changes.items() if not (id in heads and _amend(writer, id, values, *heads[id]))]
    if rest:
        add(live, (changed(id, decode(writer.records([id])[id]), changes[id]).marked() for id in rest))
    return len(changes)


def of_stored(stored: Stored, given: dict[str, Document], present: Container[str]) -> dict[str, Document]:
    """The changes by the id of each stored document. An id that is not `present` must be a parent's."""
    changes = {id: values for id, values in given.items() if id in present}
    for parent in (id for id in given if id not in present):
        if not (passages := passages_of(stored, [parent])):
            raise DocumentError(f"there is no document {parent!r} to update")
        _refuse_changing_text(parent, given[parent], stored.records(passages))
        changes |= {id: given[parent] | changes.get(id, {}) for id in passages}
    for id, (source, _) in stored.claims.owners(list(changes)).items():
        if source != SPLIT:
            raise DocumentError(f"the id {id!r} belongs to {source}; change it there")
    return changes


def _amend(writer: Writer, id: str, values: Document, number: int, head: Record) -> bool:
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


def changed(id: str, record: Record, values: Document) -> Record:
    if "id" in values or id_key(record.document) in values:
        raise DocumentError(f"`update` cannot change the id of {id!r}; add the document anew, and delete this one")
    if record.parent and (cited := [key for key in CITATION_KEYS if key in values and key in record.unsearched]):
        raise DocumentError(f"the {cited[0]!r} of {id!r} comes from its text, so `update` cannot change it")
    return Record(record.document | values, record.unsearched, record.parent)


def _refuse_changing_text(id: str, values: Document, passages: Mapping[str, bytes]) -> None:
    """Passages differ in the split text, in the keys that splitting set, and in long texts, which only one has."""
    documents = [decode(record).document for record in passages.values()]
    for key in values:
        differs = any(one.get(key) != documents[0].get(key) for one in documents)
        if key in _OWN_KEYS or differs or has_long_text(values[key]):
            raise DocumentError(f"{id!r} is split into passages, so `update` cannot change its {key!r}; add it anew")
