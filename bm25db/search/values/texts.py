"""Looking through the distinct values under a key, for typed filters and their completions."""

from collections.abc import Iterable
from itertools import compress
from typing import NamedTuple

import numpy as np

from bm25db.arrays import Integers, Mask
from bm25db.document.documents import walk
from bm25db.document.values import MAPPING, TEXT, is_text
from bm25db.query.filters import Like
from bm25db.query.likeness import form_for, passes, wanted_by
from bm25db.store import Reader, Segment

_KEPT_START = 24  # Characters of each long text.


class _Strings(NamedTuple):
    items: list[str]
    offsets: Integers = np.zeros(0, np.intp)  # The document of each, unless they go by code.

    @property
    def nbytes(self) -> int:
        return 70 * len(self.items) + sum(map(len, self.items))


def paths(reader: Reader, key: str) -> set[str]:
    """The dotted paths into the mappings under a key, and perhaps some that only deleted documents had."""

    def of(segment: Segment) -> list[str]:
        def compute() -> _Strings:
            values = reader.values(segment, key)
            mappings = [values.value(code) for code in values.of_kind(MAPPING)]
            return _Strings(list({path for path, _ in walk(mappings, key)} - {key}))

        return reader.derived(segment, key, "paths", compute).items

    return {path for segment in reader.segments for path in of(segment)}


def codes_like(reader: Reader, segment: Segment, like: Like, kinds: Iterable[int] = (TEXT,)) -> Mask:
    """For each code, whether it is of one of these kinds and, written as a text, passes."""
    values, form = reader.values(segment, like.key), form_for(like)
    wanted = np.zeros(values.count, np.bool_)
    for kind in kinds:
        codes = values.of_kind(kind)

        def forms(codes: range = codes) -> _Strings:
            return _Strings([form(str(values.value(code))) for code in codes])

        # Long values are gathered from live documents only, so their count tells one numbering from another.
        items = reader.derived(segment, like.key, (form, kind, values.count), forms).items if like.text else None
        wanted[codes.start : codes.stop] = like.how != "whole" if items is None else _marks(like, items)
    return wanted


def owners_of_long(reader: Reader, segment: Segment, like: Like) -> Mask:
    """Which documents pass by a long text. Such texts are too large to keep, but their starts rule out most."""

    def read(among: Integers | None, most: int | None = None) -> _Strings:
        offsets, values = reader.unsorted(segment, like.key, among)
        are_texts, form = list(map(is_text, values)), form_for(like)
        return _Strings([form(str(one))[:most] for one in compress(values, are_texts)], offsets.compress(are_texts))

    if like.how in ("whole", "start"):
        texts = reader.derived(segment, like.key, "starts", lambda: read(None, _KEPT_START))
        if len(wanted := wanted_by(like)) >= _KEPT_START:
            likely = texts.offsets.compress([start == wanted[:_KEPT_START] for start in texts.items])
            texts = read(np.unique(likely[segment.live().take(likely)]))
    else:
        texts = read(None)
    mask = np.zeros(segment.size, np.bool_)
    mask[texts.offsets[_marks(like, texts.items)]] = True
    return mask


def _marks(like: Like, forms: list[str]) -> Mask:
    return np.frombuffer(bytes(passes(like, forms)), np.bool_)
