"""One segment's values under one key: the distinct ones in order, and which document has which.

A code is a value's place in that order. The stored form is a MessagePack array of the fields of `_Stored`.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any

import msgspec
import numpy as np
from msgspec.msgpack import Ext
from numpy.typing import NDArray

from bm25db.arrays import Integers, Mask, as_bits, is_first
from bm25db.document.documents import pack, unpack, values_at
from bm25db.document.values import DATE, KINDS, NUMBER, TEXT, Key, as_date, collation, composed, is_zoned, order_key


class _Stored(msgspec.Struct, array_like=True, gc=False):
    values: msgspec.Raw  # An array, as a document holds them.
    kinds: list[int]  # How many values there are of each kind.
    offsets: bytes  # For each occurrence, ascending, its document as a u16; nothing if each document has one value.
    codes: bytes  # For each occurrence a u16 or, if there are too many values for that, a u32.
    dates: bytes  # For each date an i64: twice its microseconds since 1970, plus 1 if it has a zone.


_decode = msgspec.msgpack.Decoder(_Stored).decode


class SortedValues:
    def __init__(self, size: int, data: bytes) -> None:
        """`size` is the number of documents in the segment."""
        self.size, self.data, self._stored = size, data, _decode(data)
        self.count = sum(self._stored.kinds)
        self.codes: Integers = np.frombuffer(self._stored.codes, _code_type(self.count))
        self.one_each = not self._stored.offsets and len(self.codes) == size
        self.nbytes = 2 * len(data) + 60 * self.count + 8 * size

    @classmethod
    def of(cls, size: int, offsets: Sequence[int], values: list[Any]) -> "SortedValues":
        return cls(size, encode(size, offsets, values))

    @cached_property
    def offsets(self) -> Integers:
        return np.arange(self.size, dtype=np.uint16) if self.one_each else np.frombuffer(self._stored.offsets, "<u2")

    @cached_property
    def packed_values(self) -> list[Any]:
        """With dates, decimals, UUIDs and huge numbers still packed, which is much faster."""
        values: list[Any] = msgspec.msgpack.decode(self._stored.values)
        return values

    def value(self, code: int) -> Any:
        return unpacked(self.packed_values[code])

    def key(self, code: int) -> Key:
        return order_key(self.value(code))

    def of_kind(self, kind: int) -> range:
        start = sum(self._stored.kinds[:kind])
        return range(start, start + self._stored.kinds[kind])

    def equal_to(self, key: Key) -> range:
        """The codes of the values with this key. If there are none, it is empty at the place where they would be."""
        codes = self.of_kind(key[0])
        start = bisect_left(range(self.count), key, codes.start, codes.stop, key=self.key)
        if start == codes.stop or self.key(start) != key:
            return range(start, start)
        return range(start, bisect_right(range(self.count), key, start, codes.stop, key=self.key))

    @cached_property
    def dates(self) -> tuple[Integers, Mask]:
        """For each date, its microseconds since 1970 and whether it has a zone."""
        stored = np.frombuffer(self._stored.dates, "<i8")
        return stored >> 1, (stored & 1).astype(np.bool_)

    def owners(self, wanted: Mask) -> Mask:
        """Which documents have one of the values that are marked, by code."""
        first, count = int(wanted.argmax()) if self.count else 0, int(np.count_nonzero(wanted))
        if count and wanted[first : first + count].all():  # Comparing with one range is many times faster.
            occurrences = (self.codes >= first) & (self.codes <= first + count - 1)
        else:
            occurrences = wanted.take(self.codes)
        if self.one_each:
            return occurrences
        mask = np.zeros(self.size, np.bool_)
        mask[self.offsets[occurrences]] = True
        return mask

    @cached_property
    def bits(self) -> NDArray[np.uint64]:
        """For each code, which documents have it."""
        rows = [as_bits(self.owners(np.arange(self.count) == code)) for code in range(self.count)]
        return np.array(rows, np.uint64).reshape(self.count, (self.size + 63) // 64)

    @cached_property
    def extremes(self) -> tuple[Integers, Integers]:
        """Each document's lowest and highest code, or -1."""
        if self.one_each:
            return (self.codes.astype(np.int32),) * 2
        lowest, highest = np.full((2, self.size), -1, np.int32)
        first = is_first(self.offsets)
        last = np.roll(first, -1)
        lowest[self.offsets[first]], highest[self.offsets[last]] = self.codes[first], self.codes[last]
        return lowest, highest

    def occurrences(self, codes: range | None = None) -> tuple[list[int], list[Any]]:
        """Offsets with their packed values, as `encode` takes them; of all codes, or of some."""
        chosen = slice(None) if codes is None else (self.codes >= codes.start) & (self.codes < codes.stop)
        return self.offsets[chosen].tolist(), list(map(self.packed_values.__getitem__, self.codes[chosen].tolist()))

    def replaced(self, documents: Mask, new: "SortedValues") -> bytes:
        """The stored form after the marked documents have lost their values, and got those of `new`."""
        kept = ~documents.take(self.offsets)
        values, dates = list(self.packed_values), np.frombuffer(self._stored.dates, "<i8")
        # Each new value is an old one, or goes before one. Those that go in get the codes after the old ones at first.
        codes_of_new, places = [], []
        by_bytes = cache(lambda equal: {pack(values[old]): old for old in equal})  # All mappings are equal.
        for code, value in enumerate(new.packed_values):
            equal = self.equal_to(new.key(code))
            codes_of_new.append(by_bytes(equal).get(pack(value), self.count + code))
            places.append(equal.stop - 0.5)
        offsets = np.concatenate([self.offsets[kept], new.offsets]).astype(np.int64)
        codes = np.concatenate([self.codes[kept], np.array(codes_of_new, np.int64).take(new.codes)]).astype(np.int64)
        order = np.append(np.arange(self.count), places).argsort(kind="stable")
        order = order[np.bincount(codes, minlength=len(order)).take(order) > 0]
        renumbered = np.zeros(self.count + new.count, np.int64)
        renumbered[order] = np.arange(len(order))
        kinds = np.concatenate([np.repeat(KINDS, part._stored.kinds) for part in (self, new)])
        all_dates = np.zeros(len(kinds), "<i8")
        all_dates[kinds == DATE] = np.append(dates, np.frombuffer(new._stored.dates, "<i8"))
        values += new.packed_values
        return _pack(
            self.size,
            [values[code] for code in order.tolist()],
            np.bincount(kinds.take(order), minlength=len(KINDS)).tolist(),
            offsets << 32 | renumbered.take(codes),
            all_dates.take(order[kinds.take(order) == DATE]).tobytes(),
        )


def flattened(offsets: Sequence[int], values: list[Any]) -> tuple[Sequence[int], list[Any]]:
    """With each item of a list by itself, and without None."""
    if {list, type(None)}.isdisjoint(map(type, values)):
        return offsets, values
    lists = [values_at(value, "") for value in values]
    offsets = [offset for offset, items in zip(offsets, lists, strict=True) for _ in items]
    return offsets, [value for items in lists for value in items]


def encode(size: int, offsets: Sequence[int], values: list[Any]) -> bytes:
    """From ascending offsets, each with its value as `decode_for_indexing` gives it. Lists are flattened."""
    offsets, values = flattened(offsets, values)
    types = set(map(type, values))
    # To Python True is 1, and a mapping has no hash, so mixed values are told apart by their bytes.
    items = values if types == {str} or types == {int} else list(map(pack, values))
    by_item = dict(zip(items, values, strict=True))
    distinct, kinds, dates = _in_order(by_item, types)
    code_of = dict(zip(distinct, range(len(distinct)), strict=True))
    ordered, codes = list(map(by_item.__getitem__, distinct)), map(code_of.__getitem__, items)
    if offsets == range(size) and len(distinct) <= 1 << 16:
        return pack(_Stored(msgspec.Raw(pack(ordered)), kinds, b"", np.fromiter(codes, "<u2").tobytes(), dates))
    return _pack(size, ordered, kinds, np.array(offsets, np.int64) << 32 | np.fromiter(codes, np.int64), dates)


def _in_order(by_item: dict[Any, Any], types: set[type]) -> tuple[list[Any], list[int], bytes]:
    """The items in the order of their values, how many there are of each kind, and the stored form of the dates."""
    kinds = [0] * len(KINDS)
    if types == {int}:
        kinds[NUMBER] = len(by_item)
        return sorted(by_item), kinds, b""
    if types == {str} and not any(map(as_date, (text for text in by_item if text[4:5] == "-"))):
        kinds[TEXT] = len(by_item)
        return sorted(sorted(by_item, key=composed), key=collation), kinds, b""
    values = {item: unpacked(value) for item, value in by_item.items()}
    keys = {item: order_key(value) for item, value in values.items()}
    distinct, dates = sorted(keys, key=keys.__getitem__), []
    for item in distinct:
        kinds[keys[item][0]] += 1
        if day := keys[item][0] == DATE and as_date(values[item]):
            dates.append(2 * keys[item][1] + is_zoned(day))
    return distinct, kinds, np.array(dates, "<i8").tobytes()


def _pack(size: int, values: list[Any], kinds: list[int], pairs: Integers, dates: bytes) -> bytes:
    """Each pair is `offset << 32 | code`."""
    pairs = np.sort(pairs)
    pairs = pairs[is_first(pairs)]
    offsets, codes = (pairs >> 32).astype("<u2"), pairs.astype(_code_type(len(values)))
    one_each = len(offsets) == size and is_first(offsets).all()
    return pack(
        _Stored(msgspec.Raw(pack(values)), kinds, b"" if one_each else offsets.tobytes(), codes.tobytes(), dates)
    )


def _code_type(count: int) -> str:
    return "<u2" if count <= 1 << 16 else "<u4"


def unpacked(value: Any) -> Any:
    return unpack(pack(value)) if type(value) is Ext else value
