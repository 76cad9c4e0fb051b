"""Changing a stored document in place, which is possible if its postings stay the same, as for a flag or a date."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

from bm25db.document.documents import pack
from bm25db.document.records import LONG_TEXT, Record
from bm25db.store.tables.blocks import BLOCK_BYTES
from bm25db.store.tables.bodies import split
from bm25db.store.tables.columns import cells
from bm25db.store.tables.state import Settings


class Amendment(NamedTuple):
    """Two versions of a record's head, with dates still packed."""

    old: Record
    new: Record

    def fits(self, settings: Settings) -> bool:
        """Whether the same texts are searched in the same order, long ones stay in place, and there is room."""
        old, new = self
        return (
            old.unsearched == new.unsearched
            and _long_keys(old) == _long_keys(new)
            and list(old.texts(settings.weights)) == list(new.texts(settings.weights))
            and not self._outgrows_block()
        )

    def _outgrows_block(self) -> bool:
        """Up to 64 small records share a block. If they all grew large there, each would cost as much as all."""
        packed, limit = self.new.packed(), BLOCK_BYTES // 2
        return len(packed) > limit and len(self.old.packed()) <= limit < len(split(packed)[0])

    def then(self, later: Record) -> "Amendment":
        """Both changes as one. A text that this one made long is whole in `new`, but LONG_TEXT in `later`."""
        texts = {key: self.new.document[key] for key in _long_keys(later)}
        return Amendment(self.old, Record(later.document | texts, later.unsearched, later.parent))

    @property
    def growth(self) -> int:
        return len(self.new.packed()) - len(self.old.packed())


def head_of(whole: Record, old_whole: Record, old_head: Record) -> Record:
    """The head of a new version. It has LONG_TEXT for each long text that is as it was."""
    same = {key: LONG_TEXT for key in _long_keys(old_head) if whole.document.get(key) == old_whole.document[key]}
    return Record(whole.document | same, whole.unsearched, whole.parent)


def changed_cells(by_offset: Mapping[int, Amendment], with_numbers: bool) -> dict[str, dict[int, Any]]:
    """For each key that changes, its new values by offset."""
    changes: dict[str, dict[int, Any]] = defaultdict(dict)
    for offset, amendment in by_offset.items():
        old, new = (cells(record, with_numbers) for record in amendment)
        for key in {*old, *new}:
            # Losing a key that held None is a change too, so that its column goes. To Python, True equals 1.
            if key not in new or pack(old.get(key)) != pack(new[key]):
                changes[key][offset] = new.get(key)
    return changes


def _long_keys(record: Record) -> list[str]:
    return [key for key, value in record.document.items() if value == LONG_TEXT]
