"""What `name:value` means in the search box: which keys and operators a name reaches, and the filter for a value."""

import re
from collections.abc import Collection, Mapping
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple, Protocol

from bm25db.analysis import words
from bm25db.document.values import BOOLEAN, DATE, KINDS, MAPPING, NUMBER, TEXT, TIME
from bm25db.query.box import file_names, operands
from bm25db.query.box.tokens import HALF_RANGE
from bm25db.query.filters import Between, Exists, Filter, Like, OneOf, Or, Prefix, condition, parse_filter
from bm25db.query.operators import BLANK, Condition, blanks, filled
from bm25db.query.options import Options

MAX_FILTERS = 500  # Each costs a pass over all documents. Further ones are read as words.

_UUID = re.compile(r"[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.IGNORECASE)
_HALF_NUMBER = re.compile(r"[-+0-9.:T]{0,60}(?:(?<=[0-9])(?i:[kmgt]i?))?")


class KeyCatalog(Protocol):
    """What reading typed filters needs to know about an index."""

    defaults: Mapping[str, Any]  # The stored search options.
    names_fields: bool  # Whether it was given its fields, as opposed to searching every text.
    named_only: tuple[str, ...]  # The fields that are searched only where they are named.

    @property
    def weights(self) -> dict[str, float]:
        """Of every searched field."""

    def stored_keys(self) -> Collection[str]:
        """The documents' top-level keys."""

    def paths(self, key: str) -> Collection[str]:
        """The dotted paths into the mappings under a key, each with that key in front."""

    def kinds(self, key: str) -> Collection[int]:
        """The kinds of values, as in values.py, that live documents have under a key or path."""


def nameable_fields(
    catalog: KeyCatalog, searched: Mapping[str, float], given: Mapping[str, Any]
) -> Mapping[str, float]:
    """The fields that a query may name. A caller's own `fields` is also the limit of what it reaches."""
    if given.get("fields") is not None:
        return searched
    return {**{name: catalog.weights[name] for name in catalog.named_only}, **searched}


class Value(NamedTuple):
    """What follows the colon."""

    relation: str  # One of = > >= < <=, or none.
    text: str
    star: bool = False  # Whether a star follows.
    unfinished: bool = False

    def starts(self) -> list[str]:
        """The text and, if it is unfinished, what it was before: on the way to a month, "2024-0" means the year."""
        is_half = self.unfinished and _HALF_NUMBER.fullmatch(self.text)
        return [self.text[:end] for end in range(len(self.text), 0, -1)] if is_half else [self.text]


class Keys:
    """The keys and operators that the text of one search may reach."""

    def __init__(
        self, catalog: KeyCatalog, weights: Mapping[str, float], options: Options, given: Mapping[str, Any]
    ) -> None:
        """`weights` has the fields that are searched, and `given` the options as the caller wrote them."""
        self._catalog, self.weights, self._options, self._given = catalog, weights, options, given
        self._kinds: dict[str, Collection[int]] = {}
        self._filters = 0
        self.nameable = nameable_fields(catalog, weights, given) if catalog.named_only else weights

    @cached_property
    def operators(self) -> Mapping[str, Any]:
        own: Mapping[str, Any] | None = self._options.operators
        return self._catalog.defaults.get("operators", {}) if own is None else own

    @cached_property
    def now(self) -> datetime:
        return operands.local_time(self._given.get("now"), self._options.timezone)

    @cached_property
    def _reachable(self) -> list[str]:
        """Other keys are never looked at, so nothing can depend on them."""
        if self._catalog.names_fields or self._given.get("fields") is not None:
            return list(self.nameable)
        return [*self.nameable, *sorted(key for key in self._catalog.stored_keys() if key not in self._catalog.weights)]

    def kinds(self, key: str) -> Collection[int]:
        if key not in self._kinds:
            self._kinds[key] = self._catalog.kinds(key)
        return self._kinds[key]

    def key(self, name: str) -> str | None:
        """The stored key that a typed name stands for."""
        if (meaning := self.operators.get(name.lower())) is not None:
            return meaning if isinstance(meaning, str) else None
        if name.isdigit():  # 10:30
            return None
        lower = name.lower()
        outer = [key for key in self._reachable if lower.startswith(key.lower() + ".")]
        known = [*self._reachable, *(path for key in outer for path in sorted(self._catalog.paths(key)))]
        found = [key for key in known if key.lower() == lower and (key in self.nameable or self.kinds(key))]
        if not found and lower in file_names.KEYS and file_names.are_of_files(self._reachable):
            return self.key(file_names.KEYS[lower])
        return name if name in found else next(iter(found), None)

    def field(self, name: str, textual: bool = True) -> str | None:
        """The searched field that a name stands for. With `textual`, not one of only numbers, dates or booleans."""
        if (key := self.key(name)) is None or key not in self.nameable:
            return None
        kinds = self.kinds(key)
        return key if not (textual and kinds) or TEXT in kinds or MAPPING in kinds else None

    def fixed(self, name: str) -> dict[str, Any]:
        """The filters of operators such as `is:unread`, by what follows this name and its colon."""
        start = name.lower() + ":"
        return {full.removeprefix(start): where for full, where in self.operators.items() if full.startswith(start)}

    def blanks(self, name: str) -> list[Condition]:
        """The conditions in which an operator takes the typed value."""
        meaning = self.operators.get(name.lower())
        return list(blanks(parse_filter(meaning))) if isinstance(meaning, Mapping) else []

    def knows(self, name: str) -> bool:
        return name.lower() in self.operators or bool(self.fixed(name) or self.key(name))

    def filter(self, name: str, value: Value) -> Filter | None:
        """None if the value does not fit, or if it is only words to look for in a searched field."""
        if self._filters >= MAX_FILTERS or not (value.text or value.star):
            return None
        found = self._filter(name, value)
        self._filters += bool(found)
        return found

    def may_become_filter(self, name: str, value: Value) -> bool:
        """Whether more typing could make a value fit."""
        keys = [blank.key for blank in self.blanks(name)] or [*filter(None, [self.key(name)])]
        kinds = {kind for key in keys for kind in self.kinds(key)}
        names = [*self.fixed(name), *(operands.BOOLEANS if BOOLEAN in kinds else ())]
        end = value.text.lower().rpartition("..")[2]
        names += [*operands.DAYS_AGO, *operands.PERIODS, "now"] if DATE in kinds else []
        if not value.text or any(one.startswith(end) for one in names):
            return self.knows(name) and not (value.text and self.field(name))
        is_half = _HALF_NUMBER.fullmatch(value.text) or HALF_RANGE.match(value.text)
        return TEXT not in kinds and bool(kinds & {NUMBER, DATE, TIME} and is_half)

    def _filter(self, name: str, value: Value) -> Filter | None:
        fixed, typed = self.fixed(name), value.text.lower()
        if typed in fixed and value.relation in ("", "="):
            return parse_filter(fixed[typed])
        if conditions := self.blanks(name):
            fillings = {blank: found for blank in conditions if (found := self._filling(blank, value))}
            fits = len(fillings) == len(set(conditions))
            return filled(parse_filter(self.operators[name.lower()]), fillings) if fits else None
        if key := self.key(name):
            is_type = name.lower() == "type" and "type" not in self.operators and not (value.relation or value.star)
            if is_type and file_names.are_of_files(self._reachable) and (extensions := file_names.extensions_of(typed)):
                return Or((OneOf("extension", extensions), Like(key, "words", typed)))  # A note may have its own type.
            return self._condition(key, value)
        started = [
            where for rest, where in fixed.items() if (value.unfinished or value.star) and rest.startswith(typed)
        ]
        return operands.any_of(list(map(parse_filter, started)))

    def _condition(self, key: str, value: Value) -> Filter | None:
        if not value.text:
            return None if value.relation else Exists(key)
        kinds = self.kinds(key) or KINDS
        found = [] if value.star else [self._compared(key, kind, value) for kind in sorted(kinds)]
        if TEXT in kinds:
            found.append(self._like(key, value))
        return operands.any_of([one for one in found if one])

    def _compared(self, key: str, kind: int, value: Value) -> Filter | None:
        """Each kind reads the text by itself, so that the values of other documents change nothing."""
        texts = value.starts()
        if value.unfinished and kind == BOOLEAN:
            texts = [word for word in operands.BOOLEANS if word.startswith(value.text.lower())]
        return next(filter(None, (operands.compared(key, kind, value.relation, one, self.now) for one in texts)), None)

    def _like(self, key: str, value: Value) -> Filter | None:
        text, is_open = value.text, value.star or value.unfinished
        if value.relation in ("", "=") and _UUID.fullmatch(text):
            return operands.any_of([condition(key, text), Like(key, "whole", text)])
        if value.relation == "=":
            return Like(key, "start" if is_open else "whole", text)
        if value.relation or key in self.nameable or not any(words.locate(text)):
            return None
        if text.startswith("*"):
            return Like(key, "part" if is_open else "end", text.strip("*"))
        return Like(key, "unfinished words" if is_open else "words", text)

    def _filling(self, blank: Condition, value: Value) -> Filter | None:
        key, kinds = blank.key, self.kinds(blank.key) or KINDS
        if isinstance(blank, OneOf):
            whole = value._replace(relation=value.relation or ("=" if value.text else ""))
            found, others = self._condition(key, whole), tuple(one for one in blank.values if one != BLANK)
            return operands.any_of([found, OneOf(key, others)]) if found and others else found
        if value.relation or value.star:
            return None
        if isinstance(blank, Like):
            return Like(key, blank.how, value.text)
        if isinstance(blank, Prefix):
            return Prefix(key, value.text.rstrip("/") + "/" if blank.prefix != BLANK else value.text)
        readings = ((operands.span_of(text, kind, self.now) for text in value.starts()) for kind in sorted(kinds))
        spans = [span for reading in readings if (span := next(filter(None, reading), None))]
        if TEXT in kinds:
            spans.append(operands.Span(value.text, value.text))
        return operands.any_of(
            [
                Between(key, tuple(span.bound(name) if end == BLANK else (name, end) for name, end in blank.bounds))
                for span in spans
            ]
        )
