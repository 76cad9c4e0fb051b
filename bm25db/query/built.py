"""`Q`: a query that code builds, and its form in the log. composing.py turns it into nodes."""

from collections.abc import Mapping
from datetime import date, datetime, time
from decimal import Decimal
from typing import Annotated, Any, Literal, TypeAlias
from uuid import UUID

import msgspec

from bm25db.document import checks
from bm25db.document.documents import from_tagged, to_tagged
from bm25db.errors import QueryError
from bm25db.query.box.syntax import MAX_LENGTH, MAX_NESTING, MAX_SLOP, check_query
from bm25db.query.filters import EVERYTHING, Filter, check_key, parse_filter

Match: TypeAlias = Literal["any", "all"] | None

_CHECKS: dict[str, checks.Check] = {
    "field": lambda _, name: check_key(name),
    "match": checks.check_of(Literal["any", "all"]),
    "boost": checks.weight,
    "slop": checks.check_of(Annotated[int, msgspec.Meta(ge=0, le=MAX_SLOP), "a whole number from 0 to 1,000"]),
    "inflected": checks.check_of(bool),
    "edits": checks.check_of(Annotated[int, msgspec.Meta(ge=0, le=2), "0, 1 or 2"]),
}


class Q:
    """A query built by code, taken wherever a query's text is. Its words are never read as syntax.

    Combine queries with `&`, `|` and `~`. `Q(text)` finds what `search(text, syntax=False)` does.

    Args:
        text: Plain words. Without any, nothing matches.
        field: The one field to look in, which must be among those of the search.
        match: Whether any or all words must match, if not as the search says.
        boost: What the score is multiplied by.

    Raises:
        OptionError: An argument is wrong, or the query has over 100,000 characters or 50 levels.
    """

    _kind = "words"
    _text = ""
    _settings: Mapping[str, Any] = {}  # The arguments that were given, in JSON's types.
    _filter: Filter = EVERYTHING
    _parts: tuple["Q", ...] = ()
    _depth, _length = 0, 1

    def __init__(self, text: str, *, field: str | None = None, match: Match = None, boost: float | None = None) -> None:
        self._text, self._length = check_query(text), len(text) or 1
        self._set("words", field=field, match=match, boost=boost)

    def _set(self, kind: str, **given: Any) -> "Q":
        checked = {name: _CHECKS[name](name, value) for name, value in given.items() if value is not None}
        self._kind, self._settings = kind, {**self._settings, **checked}
        return self

    @staticmethod
    def phrase(
        text: str, *, field: str | None = None, slop: int = 0, inflected: bool = False, boost: float | None = None
    ) -> "Q":
        """The words in a row, as written or `inflected`. With `slop`, in any order with so many others among them."""
        return Q(text, field=field, boost=boost)._set("phrase", slop=slop, inflected=inflected)

    @staticmethod
    def prefix(text: str, *, field: str | None = None, match: Match = None, boost: float | None = None) -> "Q":
        """Words of which the last is unfinished, unless a space follows it."""
        return Q(text, field=field, match=match, boost=boost)._set("prefix")

    @staticmethod
    def fuzzy(
        text: str,
        *,
        field: str | None = None,
        match: Match = None,
        edits: int | None = None,
        boost: float | None = None,
    ) -> "Q":
        """Words that may be misspelt: by up to two `edits`, or by as many as suit each word's length."""
        return Q(text, field=field, match=match, boost=boost)._set("fuzzy", edits=edits)

    @staticmethod
    def where(filter: Mapping[str, Any]) -> "Q":
        """The documents that pass a filter, as the option `where` takes it. It adds no score."""
        query = Q("")._set("where")
        query._filter = parse_filter(filter)
        kept = (date, datetime, time, Decimal, UUID)
        query._settings = {"filter": to_tagged(msgspec.to_builtins(filter, builtin_types=kept, enc_hook=as_builtin))}
        return query

    @staticmethod
    def all() -> "Q":
        """Every document, with no score."""
        return Q.where({})

    def __and__(self, other: "Q") -> "Q":
        return _joined("and", self, other)

    def __or__(self, other: "Q") -> "Q":
        return _joined("or", self, other)

    def __invert__(self) -> "Q":
        return self._parts[0] if self._kind == "not" else _joined("not", self)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Q) and to_logged(self) == to_logged(other)

    def __hash__(self) -> int:
        return hash((self._kind, self._text, self._parts))

    def __repr__(self) -> str:
        if self._kind == "not":
            return f"~{self._parts[0]!r}"
        if self._parts:
            return "(" + (" & " if self._kind == "and" else " | ").join(map(repr, self._parts)) + ")"
        if self._kind == "where":
            return f"Q.where({from_tagged(self._settings['filter'])!r})"
        settings = "".join(f", {name}={value!r}" for name, value in self._settings.items())
        return f"Q{'' if self._kind == 'words' else '.' + self._kind}({self._text!r}{settings})"


def as_builtin(value: Any) -> Any:
    """For a value or a collection of a type that msgspec does not know, such as NumPy's."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, date | time):
        return value.isoformat()
    if plain := next((kind for kind in (str, int, float) if isinstance(value, kind)), None):
        return plain(value)
    return dict(value) if hasattr(value, "keys") else list(value)


def _joined(kind: str, *operands: Q) -> Q:
    """A chain of one operator is one level, however long it is."""
    query = Q("")._set(kind)
    query._length = 0
    for operand in operands:
        if not isinstance(operand, Q):
            raise QueryError(f"a Q combines with another Q, not with {operand!r:.60}")
        query._parts += operand._parts if operand._kind == kind else (operand,)
        query._depth = max(query._depth, operand._depth + (operand._kind != kind))
        query._length += operand._length
    if query._depth > MAX_NESTING:
        raise QueryError(f"the query nests more than {MAX_NESTING} deep")
    if query._length > MAX_LENGTH:
        raise QueryError(f"the query has {query._length:,} characters; the limit is {MAX_LENGTH:,}")
    return query


def to_logged(query: Q) -> dict[str, Any]:
    """In JSON's types, as in {"Q": ["not", ["words", "tide", {"field": "title"}]]}."""

    def listed(one: Q) -> list[Any]:
        return [one._kind, *map(listed, one._parts)] if one._parts else [one._kind, one._text, one._settings]

    return {"Q": listed(query)}


def is_logged(query: object) -> bool:
    return isinstance(query, Mapping) and query.keys() == {"Q"}


def from_logged(listed: Any, depth: int = 0) -> Q:
    """The inverse of `to_logged`, given what that has under "Q"."""
    match listed:
        case ["and" | "or" as kind, _, _, *_] | ["not" as kind, _] if depth < MAX_NESTING:
            parts = [from_logged(part, depth + 1) for part in listed[1:]]
            return ~parts[0] if kind == "not" else _joined(kind, *parts)
        case ["where", "", {"filter": where}]:
            return Q.where(from_tagged(where))
        case ["words" | "phrase" | "prefix" | "fuzzy" as kind, text, dict(given)] if given.keys() <= _CHECKS.keys():
            return Q(text)._set(kind, **given)
    raise QueryError(f"this is no part of a logged Q: {listed!r:.60}")
