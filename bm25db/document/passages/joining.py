"""Putting a document together again from its passages."""

from collections.abc import Iterable

import msgspec

from bm25db.document import outline
from bm25db.document.documents import Document, id_key
from bm25db.document.records import Record

SPLIT_KEY = "_split"
# Every passage of a longer text has this key: the heading with which it begins, unless that is the title, or else an
# empty text. It earns the title bonus, which the parent's title does only for the first passage.
OWN_HEADING_KEY = "_heading"
PLACE_KEYS = ("parent", "start", "end")
CITATION_KEYS = ("heading", "page", "line")


class Split(msgspec.Struct, omit_defaults=True):
    """What no passage shows of its parent. The first one has it under SPLIT_KEY."""

    key: str | None = None  # That of the text.
    gaps: list[tuple[int, str]] = []  # The white space that is in no passage, by offset.
    replaced: Document = {}  # The parent's values where passages have their own: the id and the outline.


def document_of(id: str, records: list[Record]) -> Document | None:
    """What `get` gives, from the record with this id or else from its passages."""
    if not records:
        return None
    return joined(records) if records[0].whole_id == id else records[0].document


def joined(passages: Iterable[Record]) -> Document:
    """The document from which these records were split, in whatever order they come. A whole one stands for itself.

    Where a passage is missing, or the white space between two is not known, the text has one space.
    """
    records = list(passages)
    if len(records) == 1 and records[0].parent in (None, records[0].id):
        return _without_added_keys(records[0])
    records.sort(key=lambda record: (len(record.id), record.id))
    first = records[0]
    try:
        split = msgspec.convert(first.document.get(SPLIT_KEY) if SPLIT_KEY in first.unsearched else {}, Split)
    except msgspec.ValidationError:  # The passage was edited.
        split = Split()
    key, document = split.key or first.split_key, _without_added_keys(first)
    if outline.KEY in first.unsearched and outline.KEY in document:
        document[outline.KEY] = {}  # It describes only that passage.
    return document | {id_key(document): first.parent, key: _text(records, key, dict(split.gaps))} | split.replaced


def _without_added_keys(record: Record) -> Document:
    if not record.parent:
        return record.document
    added = {*PLACE_KEYS, OWN_HEADING_KEY, *(key for key in (SPLIT_KEY, *CITATION_KEYS) if key in record.unsearched)}
    return {key: value for key, value in record.document.items() if key not in added}


def _text(records: list[Record], key: str, gaps: dict[int, str]) -> str:
    parts, previous, reached = [gaps.get(0, "")], "", len(gaps.get(0, ""))
    for record in records:
        text, start, end = (record.document.get(name) for name in (key, "start", "end"))
        if not isinstance(text, str):
            continue
        shared = reached - start if isinstance(start, int) else -1
        if shared >= 0 and previous.endswith(text[:shared]):
            parts.append(text[shared:])
        else:  # One of the two was edited, or something is missing between them.
            parts.append(" " + text if previous else text)
        end = end if isinstance(end, int) else reached
        parts.append(gap := gaps.get(end, ""))
        previous, reached = text, end + len(gap)
    return "".join(parts)
