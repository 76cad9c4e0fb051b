"""Looking through the distinct values under a key, for typed filters and their completions."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from bm25db.arrays import Mask
from bm25db.document.documents import walk
from bm25db.document.values import BOOLEAN, MAPPING, NUMBER, TEXT, collation, composed
from bm25db.query.box.keys import caseless, wording_of
from bm25db.store import Reader, Segment


class _Strings(NamedTuple):
    items: list[str]

    @property
    def nbytes(self) -> int:
        return sum(60 + len(item) for item in self.items)


def paths(reader: Reader, key: str) -> set[str]:
    """The dotted paths into the mappings under a key, and perhaps some that only deleted documents had."""

    def of(segment: Segment) -> list[str]:
        def compute() -> _Strings:
            values = reader.values(segment, key)
            mappings = [values.value(code) for code in values.of_kind(MAPPING)]
            return _Strings(list({path for path, _ in walk(mappings, key)} - {key}))

        return reader.derived(segment, key, "paths", compute).items

    return {path for segment in reader.segments for path in of(segment)}


def equal(reader: Reader, key: str, text: str) -> set[str]:
    """The texts of live documents that differ from this one in case at most. They are neighbours in a column."""
    found, order = set(), collation(text)
    for segment in reader.segments:
        values = reader.values(segment, key)
        for code in range(values.equal_to((TEXT, order)).start, values.of_kind(TEXT).stop):
            if type(stored := values.value(code)) is not str or collation(stored) != order:
                break
            if caseless(stored) == caseless(text) and segment.live()[values.offsets[values.codes == code]].any():
                found.add(stored)
    return found


def with_start(reader: Reader, key: str, start: str) -> set[str]:
    """The texts that start so, whatever their case, and perhaps some that only deleted documents had."""
    found, typed = set[str](), caseless(start)
    for segment in reader.segments:
        values = reader.values(segment, key)
        stored = (str(values.value(code)) for code in values.of_kind(TEXT))
        found.update(text for text in stored if caseless(text).startswith(typed))
    return found


def with_wording(reader: Reader, key: str, wording: str) -> set[str]:
    """The texts whose `wording_of` contains this one, and perhaps some that only deleted documents had."""
    found: set[str] = set()
    for segment in reader.segments:
        values = reader.values(segment, key)
        found.update(str(values.value(code)) for code in _codes_with(reader, segment, key, wording))
    return found


def starting(reader: Reader, key: str, typed: str, allowed: Mask) -> Counter[str]:
    """How many allowed documents have each number or boolean that starts so, and each text with words that do."""
    found: Counter[str] = Counter()
    for segment, base in reader.segments.by_id.values():
        values = reader.values(segment, key)
        chosen = allowed[base : base + segment.size].take(values.offsets)
        counts = np.bincount(values.codes[chosen], minlength=values.count).tolist()
        for code in filter(counts.__getitem__, _codes_with(reader, segment, key, wording_of(typed, prefix=True))):
            found[composed(str(values.value(code)))] += counts[code]
        for code in filter(counts.__getitem__, (*values.of_kind(NUMBER), *values.of_kind(BOOLEAN))):
            if (text := str(values.value(code)).lower()).startswith(typed.lower()):
                found[text] += counts[code]
    return found


def _codes_with(reader: Reader, segment: Segment, key: str, wording: str) -> list[int]:
    values = reader.values(segment, key)
    codes = values.of_kind(TEXT)
    if not wording:
        return list(codes)
    # Long values are gathered from live documents only, so their count tells one numbering from another.
    wordings = reader.derived(
        segment,
        key,
        ("wordings", values.count),
        lambda: _Strings([wording_of(str(values.value(code))) for code in codes]),
    )
    return [code for code, own in zip(codes, wordings.items, strict=True) if wording in own]
