"""A request's `term`, `terms` and `range` -> nodes of the query tree.

The server reads a value as its field's mapping says. Our keys have no mapping, so the stored values stand in for one.
"""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, time
from functools import cache
from typing import Any, Protocol

from bm25db.document.values import BOOLEAN, DATE, DAY, MAPPING, NUMBER, TEXT, TIME, as_written, microseconds
from bm25db.errors import QueryError
from bm25db.query import filters, tree
from bm25db.query.box.keys import KeyCatalog
from bm25db.query.options import Options

_LENGTHS = {"fraction": 1000, "second": 10**6, "minute": 60 * 10**6, "hour": 3600 * 10**6}  # In microseconds.
_USUAL_TEXT_FIELDS = ("title", "text")
_SERVER_FIELDS = ("_index", "_source", "_routing", "_seq_no", "_version", "_field_names", "_ignored")
_NUMBER = re.compile(r"[-+]?(?:\d{1,100}(?:\.\d{0,30})?|\.\d{1,30})(?:[eE][-+]?\d{1,3})?", re.ASCII)
_EPOCH_MILLIS = re.compile(r"-?\d{1,15}", re.ASCII)
_ISO_DATE = re.compile(  # The server's `strict_date_optional_time`.
    r"(?P<year>\d{4})(?:-(?P<month>\d\d)(?:-(?P<day>\d\d)"
    r"(?:T(?P<hour>[01]\d|2[0-3])(?::(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,9}))?)?)?"
    r"(?P<zone>Z|[-+](?:(?:0\d|1[0-7])(?::?[0-5]\d)?|18(?::?00)?))?)?)?)?",
    re.ASCII,
)


class ValueCatalog(KeyCatalog, Protocol):
    def kinds(self, key: str, read_long: bool = False) -> Collection[int]:
        """Without `read_long`, a long list counts as text whatever it holds."""

    def boolean_score(self, key: str, value: bool, options: Options) -> float:
        """What a document scores for having this value."""


class Conditions:
    def __init__(self, catalog: ValueCatalog, options: Options) -> None:
        self._catalog, self._options = catalog, options
        self._kinds = cache(lambda key: {TEXT if kind == TIME else kind for kind in catalog.kinds(key, read_long=True)})

    def terms(self, query: str, name: str, given: Sequence[Any]) -> tree.Node:
        """`query` is the kind of query, for errors."""
        texts = [written(name, value) for value in given]
        if name == "_id":
            fallback = filters.And((filters.condition("_id", texts), filters.Not(filters.Exists("id"))))
            return tree.Where(filters.Or((filters.condition("id", texts), fallback)), 1)
        key, kinds = self._field(query, name)
        if kinds == {TEXT} and all(map(str.isascii, texts)):  # This saves a pass over all values.
            return tree.Where(filters.condition(key, texts), 1)
        if kinds == {NUMBER}:
            return tree.Where(filters.OneOf(key, tuple(_number(key, text) for text in texts)), 1)
        return self._within(query, key, {TEXT} & kinds or kinds, [{"gte": text, "lte": text} for text in texts])

    def range(self, name: str, given: Mapping[str, Any]) -> tree.Node:
        sides = {relation[:2]: relation for relation in given}  # Of two bounds on one side, the later counts.
        bounds = {one: written(name, given[one]) for one in sides.values() if given[one] is not None}
        key, kinds = self._field("range", name)
        if kinds and not bounds:
            return tree.Where(filters.Exists(key), 1)
        if kinds == {NUMBER}:
            return tree.Where(filters.condition(key, {one: _number(key, text) for one, text in bounds.items()}), 1)
        return self._within("range", key, kinds, [bounds])

    def _within(self, query: str, key: str, kinds: set[int], ranges: list[dict[str, str]]) -> tree.Node:
        if not kinds:
            return tree.NOTHING
        if len(kinds) > 1:
            raise QueryError(f"{query} on {key!r} is not supported, since its values are of mixed types; use `where`")
        (kind,) = kinds
        spans = tuple(_span(_EDGES[kind], key, bounds) for bounds in ranges)
        if kind != BOOLEAN:
            return tree.Spans(key, kind, spans)
        wanted = {bool(one) for first, after in spans for one in range(first or 0, 2 if after is None else after)}
        # The server scores one boolean as it does a word.
        score = self._catalog.boolean_score(key, min(wanted), self._options) if len(wanted) == 1 else 1
        return tree.Where(filters.OneOf(key, tuple(wanted)), score)

    def check_numbers(self, key: str) -> None:
        if key in ("_id", *_SERVER_FIELDS) or self._kinds(key) - {NUMBER}:
            raise QueryError(f"field_value_factor is supported only on numbers, and {key!r} has other values")

    def check_words(self, field: str) -> None:
        """Dates that are stored as text are searched as words, which the server never does."""
        if not self._is_text_field(field) and set(self._catalog.kinds(field)) == {DATE}:
            raise QueryError(f"{field!r} holds dates, whose words cannot be matched; use `term` or `range`")

    def _is_text_field(self, key: str) -> bool:
        """An index that searches every text does not say which is prose, so its other keys count as keywords."""
        return key in (self._catalog.weights if self._catalog.names_fields else _USUAL_TEXT_FIELDS)

    def _field(self, query: str, name: str) -> tuple[str, set[int]]:
        """The stored key that a name reaches, and the kinds of values to compare with."""
        if name in ("_id", *_SERVER_FIELDS):
            raise QueryError(f"{query} on {name!r} is not supported")
        key = name if self._kinds(name) else name.removesuffix(".keyword")
        kinds = self._kinds(key) - {MAPPING}
        if key != name:
            if kinds and TEXT not in kinds:
                raise QueryError(f"{name!r} is not supported, since {key!r} holds no text; use {key!r}")
            return key, kinds
        if TEXT in kinds and self._is_text_field(key):
            raise QueryError(
                f"{query} on the text field {key!r} is not supported; "
                f"use `match` for its words, or {key + '.keyword'!r} for its whole value"
            )
        return key, kinds


def written(name: str, value: Any) -> str:
    """The server reads each value from its text, so 7 and "7" are the same."""
    if value is None or isinstance(value, Mapping | list):
        raise QueryError(f"a term or bound is text, a number or a boolean, not {value!r:.60}")
    return as_written(filters.check_operand(name, value))


def _number(key: str, text: str) -> int | float:
    if not _NUMBER.fullmatch(text):
        raise QueryError(f"{key!r} holds numbers, and {text!r:.60} is not one")
    return int(text) if text.lstrip("+-").isdigit() else float(text)


def _span(edge: Callable[[str, str, bool], Any], key: str, bounds: Mapping[str, str]) -> tree.Span:
    """`edge` gives the first value that a bound covers or, if `after`, the one that follows its last."""
    ends = {relation[:2]: edge(key, text, relation in ("gt", "lte")) for relation, text in bounds.items()}
    return ends.get("gt"), ends.get("lt")


def _text_edge(key: str, text: str, after: bool) -> str:
    return text + "\0" if after else text


def _boolean_edge(key: str, text: str, after: bool) -> int:
    if text not in ("true", "false"):
        raise QueryError(f"{key!r} holds booleans, and {text!r:.60} is neither true nor false")
    return (text == "true") + after


def _date_edge(key: str, text: str, after: bool) -> int:
    """In microseconds, though the server counts whole milliseconds. A date without a zone is in UTC.

    The server rounds a missing time up, but takes a missing month or day for the first: "2024-03" covers only 1 March.
    Four digits are a year, and any other whole number is milliseconds since 1970.
    """
    if text.startswith("now") or "||" in text:
        raise QueryError(f"date math such as {text!r:.60} is not supported; give a date")
    if parts := _ISO_DATE.fullmatch(text):
        with suppress(ValueError):
            day = date(*(int(parts[name] or 1) for name in ("year", "month", "day")))
            clock = ":".join(parts[name] or "00" for name in ("hour", "minute", "second"))
            clock += f".{(parts['fraction'] or '0')[:3]}{parts['zone'] or 'Z'}"
            length = next((length for name, length in _LENGTHS.items() if parts[name]), DAY)
            return microseconds(datetime.combine(day, time.fromisoformat(clock))) + length * after
    elif _EPOCH_MILLIS.fullmatch(text):
        if after and int(text) < 0:  # The server rounds these the wrong way, and so misses that very moment.
            raise QueryError(f"milliseconds before 1970, such as {text}, are supported only in gte and lt; give a date")
        return (int(text) + after) * 1000
    raise QueryError(
        f"{key!r} holds dates, and {text!r:.60} is neither one such as '2024-03-01T10:30:00Z' "
        "nor whole milliseconds since 1970"
    )


_EDGES: dict[int, Callable[[str, str, bool], Any]] = {TEXT: _text_edge, BOOLEAN: _boolean_edge, DATE: _date_edge}
