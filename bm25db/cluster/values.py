"""Stored values -> keywords on the server, and filters -> queries on those.

A keyword starts with a digest of its key. Each value has one that sorts as values.py orders it, and one with a label
from which the value can be read back.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from functools import lru_cache
from itertools import accumulate
from typing import Any

from bm25db.cluster.schema import BUCKETS, all_of, any_of, digest
from bm25db.cluster.server import Json
from bm25db.document.documents import from_tagged, to_tagged, walk
from bm25db.document.records import Record
from bm25db.document.values import (
    DATE,
    DAY,
    KINDS,
    MAPPING,
    NUMBER,
    TEXT,
    Key,
    as_date,
    composed,
    is_zoned,
    order_key,
    period_of,
)
from bm25db.document.zones import Zone, offset_at
from bm25db.errors import UnsupportedError
from bm25db.query import filters
from bm25db.search.phrases import plain
from bm25db.store import WHOLE_NUMBERS

LONG_TEXT = 300  # Characters. A longer text is equal only to itself, but sorts by its start and has no facet.
ORDER, TEXT_LABEL, OTHER_LABEL = "otv"  # What follows the digest of the key.
TOP_KEY, PATH, KIND, SWITCH = "kpts"  # The first letter of a keyword in `keys`.
LONG_KEY = 5000  # Characters. The server takes no keyword of more than 32 KB.
END = "\U0010ffff"  # Sorts after every keyword that starts with what stands before it.
EPOCH = 20_000_000 * DAY  # Added to microseconds, it gives every date the same number of digits.
_FEW_RANGES = 16  # Each counts against the server's limit on clauses, so a script tests more than these.
_IN_RANGES = """
for (String keyword : doc[params.field]) {
    int at = Collections.binarySearch(params.starts, keyword);
    if (at < 0) at = -at - 2;
    if (at >= 0 && keyword.compareTo(params.ends[at]) < 0) return true;
}
return false;"""
_NINES = str.maketrans("0123456789", "9876543210")


@lru_cache(10_000)
def place_of(path: str) -> tuple[str, str]:
    """The field that holds a key's keywords, and what they start with."""
    start = digest(path, size=6)
    return f"values{int(start, 16) % BUCKETS}", start


def keywords(record: Record, fields: Iterable[str] | None) -> Json:
    found: dict[str, set[str]] = defaultdict(set)
    for key, top in record.document.items():
        found["keys"].add(TOP_KEY + key)
        for path, value in walk(top, key):
            if value is None or type(value) is list:
                continue
            (field, start), order = place_of(path), order_key(value)
            found["keys"].add(f"{KIND}{start}{order[0]}")
            if path != key:
                found["keys"].add(f"{PATH}{place_of(key)[1]}{path}")
            found[field].add(start + ORDER + _sortable(value, order))
            if order[0] != MAPPING:
                found[field].add(start + _label(value))
    found["keys"].update(SWITCH + one for _, text in record.texts(fields) for one in _switches(" " + text))
    found["keys"] = {one for one in found["keys"] if len(one) <= LONG_KEY}
    if fields is None:
        field, start = place_of(WHOLE_NUMBERS)
        found[field].update(start + ORDER + _sortable(one, (NUMBER, one)) for one in record.whole_numbers())
    return dict(found)


def _switches(text: str) -> list[str]:
    """The start of each word that follows a space and a dash, as "rf" does in "rm -rf"."""
    return re.findall(r" -(\S{1,20})", plain(text))


def may_quote(literal: str) -> list[Json]:
    """What a document needs to have these characters. Without it, `-word` would read every one that has the word."""
    return [{"prefix": {"keys": SWITCH + one}} for one in _switches(literal)]


def _label(value: Any) -> str:
    if type(value) is not str:
        return OTHER_LABEL + json.dumps(to_tagged(value))
    return TEXT_LABEL + composed(value)[: LONG_TEXT + 1]


def is_cut(value: Any) -> bool:
    """Whether a value that was read from a label may be only the start of a text."""
    return type(value) is str and len(value) > LONG_TEXT


def value_of(label: str) -> Any:
    return label[1:] if label[0] == TEXT_LABEL else from_tagged(json.loads(label[1:]))


def _sortable(value: Any, order: Key) -> str:
    if order[0] == NUMBER:
        return f"{NUMBER}{_sortable_number(order[1])}"
    if order[0] == DATE:
        return _sortable_date(order[1], is_zoned(as_date(value) or value))
    if order[0] == TEXT:
        return f"{TEXT}{order[1][:LONG_TEXT]}\0{order[2][:32]}\0{digest(order[2], size=8) * (len(order[2]) > 32)}"
    return "".join(map(str, order))


def _sortable_number(number: float | Decimal) -> str:
    """Its sign, its exponent and its digits. Those of a negative one are turned round."""
    exact = Decimal(repr(number)) if isinstance(number, float) and not number.is_integer() else Decimal(number)
    if not exact or exact.is_infinite():
        return "2" if not exact else "4" if exact > 0 else "0"
    digits = f"{exact.adjusted() + 5_000_000}{''.join(map(str, exact.as_tuple().digits)).rstrip('0')}"
    return f"3{digits}" if exact > 0 else f"1{digits.translate(_NINES)}~"


def _sortable_date(moment: int, zoned: bool) -> str:
    return f"{DATE}{'z' if zoned else 'c'}{EPOCH + moment}"


def starting(path: str, text: str) -> Json:
    field, start = place_of(path)
    return {"prefix": {field: start + text}}


def with_long_text(path: str) -> Json:
    """The documents with a text of which a keyword has only the start."""
    field, start = place_of(path)
    return any_of(with_text_over(path, LONG_TEXT), {"regexp": {field: f"{start}{ORDER}{TEXT}.{{{LONG_TEXT}}}\0.*"}})


def with_text_over(path: str, length: int) -> Json:
    field, start = place_of(path)
    return {"regexp": {field: f"{start}{TEXT_LABEL}.{{{length + 1},}}"}}


def having(path: str, *kinds: int) -> Json:
    return {"terms": {"keys": [f"{KIND}{place_of(path)[1]}{kind}" for kind in kinds]}}


def query_of(condition: filters.Filter, zone: Zone, single: Callable[[Any], Json] | None = None) -> Json:
    """`single` gives the query for each condition on one key. `Like` needs it, because it needs the stored texts."""
    match condition:
        case filters.And():
            return all_of(*(query_of(part, zone, single) for part in condition.parts))
        case filters.Or():
            return any_of(*(query_of(part, zone, single) for part in condition.parts))
        case filters.Not():
            return all_of(but=[query_of(condition.part, zone, single)])
        case _ if single:
            return single(condition)
        case filters.Exists():
            return having(condition.key, *KINDS)
        case filters.Prefix():
            if len(prefix := composed(condition.prefix)) > LONG_TEXT:
                raise UnsupportedError(f"a cluster cannot filter by a prefix of more than {LONG_TEXT} characters")
            return starting(condition.key, TEXT_LABEL + prefix)
        case filters.Between():
            return _in_ranges(condition.key, _ranges(condition.key, condition.bounds, zone))
    assert isinstance(condition, filters.OneOf)
    periods = (value for value in condition.values if period_of(value))
    ranges = [one for period in periods for one in _ranges(condition.key, [("eq", period)], zone, only_dates=True)]
    return any_of(equal_to(condition.key, condition.values), *([_in_ranges(condition.key, ranges)] if ranges else []))


def equal_to(path: str, values: Iterable[Any]) -> Json:
    """Dates are left out."""
    (field, start), keys = place_of(path), ((value, order_key(value)) for value in values)
    return {"terms": {field: [start + ORDER + _sortable(value, order) for value, order in keys if order[0] != DATE]}}


def _in_ranges(path: str, ranges: list[tuple[str, str]]) -> Json:
    """Each range is its first keyword and the one after its last. Only dates come in many ranges."""
    field = place_of(path)[0]
    if len(ranges) <= _FEW_RANGES:
        return any_of(*({"range": {field: {"gte": first, "lt": after}}} for first, after in ranges))
    widest = dict(sorted(ranges))
    params = {"field": field, "starts": list(widest), "ends": list(accumulate(widest.values(), max))}
    return all_of(having(path, DATE), {"script": {"script": {"source": _IN_RANGES, "params": params}}})


def _ranges(path: str, bounds: Any, zone: Zone, only_dates: bool = False) -> list[tuple[str, str]]:
    """One value must satisfy all the bounds, so they become one range for each kind that they all have."""
    start = place_of(path)[1]
    by_kind: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for relation, operand in bounds:
        for kind, first, after in _spans(operand, zone, only_dates):
            low = {"gt": after, "gte": first, "eq": first}.get(relation, kind)
            high = {"lt": first, "lte": after, "eq": after}.get(relation, kind + END)
            by_kind[kind].append((start + ORDER + low, start + ORDER + high))
    ranges = [
        (max(low for low, _ in spans), min(high for _, high in spans))
        for spans in by_kind.values()
        if len(spans) == len(bounds)
    ]
    return [(first, after) for first, after in ranges if first < after]


def _spans(operand: Any, zone: Zone, only_dates: bool) -> Iterator[tuple[str, str, str]]:
    """For each kind of keyword that the operand can be compared with: the first that equals it, and the one after."""
    if (order := order_key(operand))[0] != DATE and not only_dates:
        yield str(order[0]), (equal := _sortable(operand, order)), equal + "\0"
    if period := period_of(operand):
        for zoned in False, True:
            ends = [period.start, period.end]
            if period.zoned and not zoned:
                ends = [end + offset_at(period.start, zone) for end in ends]
            elif zoned and not period.zoned:
                ends = [end - offset_at(end - offset_at(end, zone), zone) for end in ends]
            first, after = (_sortable_date(end, zoned) for end in ends)
            yield first[:2], first, after
