"""A record is a document as it is stored, with what the index must know about it."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

import msgspec

from bm25db.document.documents import (
    Document,
    Marked,
    as_id,
    as_text,
    id_key,
    id_of,
    pack,
    storable,
    unpack,
    values_at,
    walk,
)
from bm25db.errors import DocumentError

MAX_BYTES = 64 << 20
LONG_TEXT = msgspec.msgpack.Ext(64, b"")  # Stands for a text in a record's head, which the store can read alone.

RecordBytes: TypeAlias = bytes | msgspec.Raw
Encoded: TypeAlias = tuple[str, bytes]  # An id, and the bytes of its record.


class Entry(NamedTuple):
    """All that an index keeps about a document."""

    id: str
    record: bytes
    owner: tuple[str, str] | None  # The source and the key of the item that it came from.


class Record(msgspec.Struct, gc=False):
    document: Document
    unsearched: tuple[str, ...] = ()  # The keys that are only filtered on.
    parent: str | None = None  # Of a passage: the id of the document that it was split from.

    @property
    def id(self) -> str:
        id = self.document.get("id", self.document.get("_id"))
        return id if type(id) is str else id_of(self.document)

    @property
    def whole_id(self) -> str:
        """The id of a passage's parent, or else the document's own."""
        return self.parent or self.id

    @property
    def split_key(self) -> str:
        """Of a passage: the key of the text that reaches from `start` to `end`."""
        start, end = self.document.get("start"), self.document.get("end")
        length = end - start if isinstance(start, int) and isinstance(end, int) else None
        skipped = {id_key(self.document), *self.unsearched}
        texts = ((key, self.document.get(key)) for key in ("text", *self.document) if key not in skipped)
        return next((key for key, text in texts if isinstance(text, str) and len(text) == length), "text")

    def packed(self) -> bytes:
        """The bytes of a record whose values are `storable` ones."""
        return pack([self.document, self.unsearched] if self.unsearched else self.document)

    def marked(self) -> Document:
        """The document in a form that, if it is added to an index, gives this record again."""
        return Marked(self.document, self.unsearched) if self.unsearched else self.document

    def texts(self, fields: Iterable[str] | None, html: Collection[str] = ()) -> Iterator[tuple[str, str]]:
        """The field and text of all that is searched. Without `fields`, that is every text, under its top-level key."""
        document = self.document
        if fields is None:
            skipped = {id_key(document), *self.unsearched}
            for name, value in document.items():
                if name not in skipped:
                    if type(value) is str:
                        yield name, value
                    elif type(value) in (list, dict):
                        yield from ((name, item) for _, item in walk(value) if type(item) is str)
        elif html:
            from bm25db.document.markup import without_markup  # Other indexes need not wait for this import.

            yield from ((name, without_markup(text) if name in html else text) for name, text in self.texts(fields))
        else:
            for name in fields:
                if type(value := document.get(name)) is str:
                    yield name, value
                else:
                    values = (item for _, item in walk(values_at(document, name)))
                    yield from ((name, text) for text in map(as_text, values) if text is not None)

    def whole_numbers(self) -> list[int]:
        """Those that an index without `fields` finds. A passage's place in its parent is not among them."""
        document = self.document
        skipped = {id_key(document), *self.unsearched, *(("start", "end") if self.parent else ())}
        found = []
        for name, value in document.items():
            if type(value) in (int, list, dict) and name not in skipped:
                found += [item for _, item in walk(value) if type(item) is int]
        return found


def parent_of(document: Mapping[str, Any], unsearched: Iterable[str]) -> str | None:
    """Only splitting leaves the key `parent` unsearched, so that is what tells a passage."""
    return as_id(document["parent"]) if "parent" in unsearched and "parent" in document else None


def encode(document: Mapping[str, Any], unsearched: tuple[str, ...] = ()) -> Encoded:
    """Check a document, and make its record. Raises DocumentError."""
    id = id_of(document)
    if isinstance(document, Marked):
        unsearched = tuple(dict.fromkeys((*document.unsearched, *unsearched)))
    try:
        data = Record(storable(document), unsearched).packed()
    except ValueError as error:
        raise DocumentError(f"document {id!r} cannot be stored: {error}") from None
    if len(data) > MAX_BYTES:
        raise DocumentError(f"document {id!r} is larger than the limit of {MAX_BYTES >> 20} MB; split it into passages")
    return id, data


def decode(data: RecordBytes) -> Record:
    value = unpack(data)
    return Record(value) if type(value) is dict else _record(value)


def decode_for_indexing(data: RecordBytes) -> Record:
    """Faster than `decode`, because dates stay packed."""
    return _record(msgspec.msgpack.decode(data))


def _record(value: Any) -> Record:
    if type(value) is dict:
        return Record(value)
    document, unsearched = value
    return Record(document, tuple(unsearched), parent_of(document, unsearched))


def same_document(one: RecordBytes, other: RecordBytes) -> bool:
    return decode(one).document == decode(other).document
