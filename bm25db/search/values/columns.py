"""Filters, and the numbers that function scores use, on each segment's values under a key."""

import sys
from bisect import bisect_left
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from bm25db.arrays import Floats, Integers, Mask
from bm25db.document.documents import as_id
from bm25db.document.passages.joining import SPLIT_KEY
from bm25db.document.passages.splitting import MAX_COPIED_LIST_ITEM, keeps_to_itself
from bm25db.document.values import DATE, KINDS, MAPPING, NUMBER, TEXT, as_written, composed, order_key, period_of
from bm25db.document.zones import Zone, name_of, offset_at, wall_clock
from bm25db.query import filters, tree
from bm25db.search.values import full_paths, texts
from bm25db.store import Reader, Segment, SortedValues

_MANY_OPERANDS = 50  # For more, going through a column's values is faster than looking each operand up.
_Condition = filters.OneOf | filters.Between | tree.Spans | filters.Prefix | filters.Like


def passing(reader: Reader, condition: filters.Filter | tree.Spans, zone: Zone = None) -> Mask:
    """For each slot, whether it passes the filter. Those of deleted documents may."""
    if isinstance(condition, filters.Not):
        return ~passing(reader, condition.part, zone)
    if isinstance(condition, filters.And | filters.Or):
        every = isinstance(condition, filters.And)
        mask = np.full(reader.segments.slots, every)
        for part in condition.parts:
            (np.logical_and if every else np.logical_or)(mask, passing(reader, part, zone), out=mask)
        return mask
    if isinstance(condition, filters.OneOf) and _names_ids(reader, condition):
        return with_ids(reader, map(str, condition.values)) & passing(reader, filters.Exists(condition.key))
    mask = _own(reader, condition, zone)
    if (
        condition.key in full_paths.KEYS
        and isinstance(condition, filters.OneOf | filters.Prefix | filters.Like)
        and (stored := full_paths.as_stored(reader, condition))
    ):
        mask |= passing(reader, stored)
    return mask | _inherited(reader, condition.key, mask) if SPLIT_KEY in reader.stored_keys() else mask


def _own(reader: Reader, condition: _Condition | filters.Exists, zone: Zone = None) -> Mask:
    masks = [_in_segment(reader, segment, condition, zone) for segment in reader.segments]
    return np.concatenate(masks) if masks else np.zeros(0, np.bool_)


def _inherited(reader: Reader, path: str, passed: Mask) -> Mask:
    """The passages that pass by a long value of their document, which only its first passage stores."""
    parents: list[str] = []
    for segment, base in reader.segments.by_id.values():
        keepers = reader.derived(segment, path, "keepers", partial(_keepers, reader, segment, path))
        if len(offsets := keepers[passed.take(base + keepers) & reader.live.take(base + keepers)]):
            values = reader.values(segment, "parent")
            parents += map(values.value, values.extremes[0].take(offsets).tolist())
    if not parents:
        return passed
    return _own(reader, filters.OneOf("parent", tuple(parents))) & _own(reader, filters.Exists("start"))


def _keepers(reader: Reader, segment: Segment, path: str) -> Integers:
    """The offsets of the first passages that keep some of the value under a path to themselves."""
    values, key = reader.presence(segment, path), path.partition(".")[0]
    is_long = reader.has_long_values(segment, path)
    long = [is_long or (type(one) is str and len(one) > MAX_COPIED_LIST_ITEM) for one in values.packed_values]
    firsts = _in_segment(reader, segment, filters.Exists(SPLIT_KEY), None) & segment.live()
    offsets = (firsts & values.owners(np.array(long, np.bool_))).nonzero()[0]
    records = reader.records((reader.segments.by_id[segment.id][1] + offsets).tolist())
    return offsets.compress([keeps_to_itself(record, path if path in record.document else key) for record in records])


def with_ids(reader: Reader, ids: Iterable[str]) -> Mask:
    mask = np.zeros(reader.segments.slots, np.bool_)
    mask[list(reader.slots_of(list(dict.fromkeys(ids))).values())] = True
    return mask


def _names_ids(reader: Reader, condition: filters.OneOf) -> bool:
    """Whether the table of ids can answer, which is faster than their column."""
    is_id = condition.key == "id" or (condition.key == "_id" and "id" not in reader.stored_keys())
    return is_id and all(type(value) is int or (type(value) is str and value.isascii()) for value in condition.values)


def _in_segment(reader: Reader, segment: Segment, condition: _Condition | filters.Exists, zone: Zone) -> Mask:
    if isinstance(condition, filters.Exists):
        present = reader.presence(segment, condition.key)
        return present.owners(np.ones(present.count, np.bool_))

    is_long = reader.has_long_values(segment, condition.key)

    def compute() -> Mask:
        if is_long and isinstance(condition, filters.Like):
            return texts.owners_of_long(reader, segment, condition)
        column = Comparable(reader, segment, condition.key, zone)
        return column.values.owners(column.passing(condition))

    if is_long:  # They may be too large to keep, while a mask never is.
        return reader.derived(segment, condition.key, (repr(condition), name_of(zone)), compute, is_mask=True)
    return compute()


class Comparable:
    """One segment's values under a key, for a user in some zone. Its masks have an item for each code."""

    def __init__(self, reader: Reader, segment: Segment, path: str, zone: Zone) -> None:
        self._reader, self._segment, self._path, self._zone = reader, segment, path, zone
        self.values: SortedValues = reader.values(segment, path)

    def clock(self) -> Integers:
        """Each date as the user's clock showed it. One without a zone is taken as written."""
        moments, zoned = self.values.dates
        if not zoned.any():
            return moments
        return self._reader.derived(
            self._segment,
            self._path,
            name_of(self._zone),
            lambda: np.where(zoned, wall_clock(moments, self._zone), moments),
        )

    def passing(self, condition: _Condition) -> Mask:
        if isinstance(condition, filters.Between):
            return np.logical_and.reduce([self.compared(*bound) for bound in condition.bounds])  # type: ignore[no-any-return]
        if isinstance(condition, tree.Spans):
            return self._in_spans(condition)
        if isinstance(condition, filters.Like):
            return texts.codes_like(self._reader, self._segment, condition)
        if isinstance(condition, filters.Prefix):
            prefix = composed(condition.prefix)
            return np.array(
                [type(one) is str and composed(one).startswith(prefix) for one in self.values.packed_values], np.bool_
            )
        wanted, operands = np.zeros(self.values.count, np.bool_), condition.values
        if len(operands) > _MANY_OPERANDS:
            plain = {composed(one) for one in operands if type(one) is str and period_of(one) is None}
            codes = self.values.of_kind(TEXT)
            wanted[codes.start : codes.stop] = [
                type(one) is str and composed(one) in plain
                for one in self.values.packed_values[codes.start : codes.stop]
            ]
            operands = tuple(one for one in operands if type(one) is not str or period_of(one))
        for operand in operands:
            self._mark(wanted, "eq", operand)
        return wanted

    def _in_spans(self, condition: tree.Spans) -> Mask:
        values, wanted = self.values, np.zeros(self.values.count, np.bool_)
        ordered: Any
        if condition.kind == DATE:
            ordered, codes = values.dates[0], np.arange(values.count)[values.of_kind(DATE).start :]
        else:
            written = [as_written(values.value(code)) for code in range(values.of_kind(MAPPING).start)]
            ordered, codes = sorted(written), np.array(sorted(range(len(written)), key=written.__getitem__), np.int64)
        for first, after in condition.spans:
            start = 0 if first is None else bisect_left(ordered, first)
            stop = len(ordered) if after is None else bisect_left(ordered, after)
            wanted[codes[start:stop]] = True
        return wanted

    def compared(self, relation: str, operand: Any) -> Mask:
        """`relation` is eq, gt, gte, lt or lte."""
        wanted = np.zeros(self.values.count, np.bool_)
        self._mark(wanted, relation, operand)
        return wanted

    def _mark(self, wanted: Mask, relation: str, operand: Any) -> None:
        key = order_key(operand)
        if key[0] != DATE:
            kind, equal = self.values.of_kind(key[0]), self.values.equal_to(key)
            start = {"gt": equal.stop, "lt": kind.start, "lte": kind.start}.get(relation, equal.start)
            stop = {"lt": equal.start, "gt": kind.stop, "gte": kind.stop}.get(relation, equal.stop)
            wanted[start:stop] = True
        if (dates := self.values.of_kind(DATE)) and (period := period_of(operand)):
            moments, zoned = self.values.dates
            moments = (
                np.where(zoned, moments, moments - offset_at(period.start, self._zone))
                if period.zoned
                else self.clock()
            )
            before, after = moments < period.start, moments >= period.end
            outcomes = {"eq": ~(before | after), "gt": after, "gte": ~before, "lt": before, "lte": ~after}
            wanted[dates.start : dates.stop] |= outcomes[relation]


def kinds(reader: Reader, path: str, read_long: bool = False) -> set[int]:
    """The kinds of values that live documents have under a key. Long values are taken for text unless `read_long`."""
    found = set()
    for segment in reader.segments:
        if read_long and reader.has_long_values(segment, path):
            owners = reader.derived(segment, path, "kinds", partial(_owners_by_kind, reader, segment, path))
            found |= {kind for kind in KINDS if (owners[kind] & segment.live()).any()}
            continue
        values = reader.presence(segment, path)
        codes = values.codes[segment.live().take(values.offsets)] if segment.dead else values.codes
        if "." not in path and reader.has_long_values(segment, path):
            found |= {TEXT} if len(codes) else set()
            continue
        for kind in KINDS:
            if (own := values.of_kind(kind)) and ((codes >= own.start) & (codes < own.stop)).any():
                found.add(kind)
    return found


def _owners_by_kind(reader: Reader, segment: Segment, path: str) -> Mask:
    values = reader.values(segment, path)
    codes = np.arange(values.count)
    return np.array([values.owners((codes >= own.start) & (codes < own.stop)) for own in map(values.of_kind, KINDS)])


def numbers(reader: Reader, path: str, kind: int, slots: Integers) -> Floats:
    """Each document's lowest number or latest date, or NaN."""
    found = np.full(len(slots), np.nan)
    for segment, part, offsets in reader.segments.split(slots):
        values = reader.values(segment, path)
        table = reader.derived(segment, path, kind, lambda: _as_floats(values, kind))  # noqa: B023
        found[part] = table.take(values.extremes[kind == DATE].take(offsets))
    return found


def _as_floats(values: SortedValues, kind: int) -> Floats:
    """For each code the value, if it is of this kind. One more item stands for no value."""
    table, codes, limit = np.full(values.count + 1, np.nan), values.of_kind(kind), sys.float_info.max
    own = [max(-limit, min(values.value(code), limit)) for code in codes] if kind == NUMBER else values.dates[0]
    table[codes.start : codes.stop] = own
    return table


def ids(reader: Reader, slots: Integers) -> list[str]:
    """The ids of the documents with these ascending slots, read from their columns."""
    found: list[str] = []
    for segment, _, offsets in reader.segments.split(slots):
        usual, other = (reader.values(segment, key) for key in ("id", "_id"))
        codes = zip(*(values.extremes[0].take(offsets).tolist() for values in (usual, other)), strict=True)
        found += [as_id(usual.value(code) if code >= 0 else other.value(fallback)) for code, fallback in codes]
    return found
