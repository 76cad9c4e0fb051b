"""`where` mappings -> filters."""

import math
import re
from collections.abc import Collection, Mapping
from datetime import date, time
from decimal import Decimal
from enum import Enum
from typing import Any, Literal, TypeAlias
from uuid import UUID

from msgspec import Struct

from bm25db.document.documents import plain_member
from bm25db.document.values import kinds_of
from bm25db.errors import QueryError

Operand: TypeAlias = str | int | float | Decimal | UUID | date | time

MAX_NESTING = 50

_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,99}")
_UUID = re.compile(r"[0-9a-f]{8}(-?)(?:[0-9a-f]{4}\1){3}[0-9a-f]{12}", re.IGNORECASE)
_BOUNDS = ("gt", "gte", "lt", "lte")
_OPERATORS = ("eq", "ne", "in", *_BOUNDS, "exists", "prefix", "under", "contains", "not")


class OneOf(Struct, frozen=True):
    """Some value under the key equals one of these."""

    key: str
    values: tuple[Operand, ...]


class Between(Struct, frozen=True):
    """Some value under the key satisfies every bound, such as ("gte", 2020)."""

    key: str
    bounds: tuple[tuple[str, Operand], ...]


class Prefix(Struct, frozen=True):
    key: str
    prefix: str


class Like(Struct, frozen=True):
    """Some text under the key has this one, in any case. query/likeness.py tells which texts do."""

    key: str
    how: Literal["whole", "start", "end", "part", "words", "unfinished words"]
    text: str


class Exists(Struct, frozen=True):
    key: str


class And(Struct, frozen=True):
    parts: tuple["Filter", ...]


class Or(Struct, frozen=True):
    parts: tuple["Filter", ...]


class Not(Struct, frozen=True):
    part: "Filter"


Filter: TypeAlias = OneOf | Between | Prefix | Like | Exists | And | Or | Not

EVERYTHING = And(())


def parse_filter(where: object, depth: int = 0) -> Filter:
    if not isinstance(where, Mapping):
        raise QueryError(f"a filter is a mapping such as {{'year': {{'gte': 2020}}}}, not {where!r:.60}")
    _check_depth(depth)
    parts: list[Filter] = []
    for key, value in where.items():
        if key in ("and", "or"):
            if not isinstance(value, list | tuple):
                raise QueryError(f"{key!r} takes a list of filters, not {value!r:.60}")
            parts.append((And if key == "and" else Or)(tuple(parse_filter(part, depth + 1) for part in value)))
        elif key == "not":
            parts.append(Not(parse_filter(value, depth + 1)))
        else:
            parts.append(condition(check_key(key), value, depth))
    return parts[0] if len(parts) == 1 else And(tuple(parts))


def keys_in(where: Filter) -> list[str]:
    if isinstance(where, And | Or):
        return [key for part in where.parts for key in keys_in(part)]
    return keys_in(where.part) if isinstance(where, Not) else [where.key]


def check_key(key: object) -> str:
    if not isinstance(key, str) or not key or key.encode(errors="ignore").decode() != key:
        raise QueryError(f"a stored key is named by text, not {key!r:.60}")
    return key


def condition(key: str, value: Any, depth: int = 0) -> Filter:
    _check_depth(depth)
    if not isinstance(value, Mapping):
        return _one_of(key, value if _is_list(value) else [value])
    if not value:
        raise QueryError(f"the condition on {key!r} is empty; use {', '.join(_OPERATORS)}")
    parts: list[Filter] = []
    for operator, operand in value.items():
        match operator:
            case "eq" | "ne":
                parts.append(_one_of(key, [operand]) if operator == "eq" else Not(_one_of(key, [operand])))
            case "in" if _is_list(operand):
                parts.append(_one_of(key, operand))
            case "exists" if isinstance(operand, bool):
                parts.append(Exists(key) if operand else Not(Exists(key)))
            case "prefix" if isinstance(operand, str):
                parts.append(Prefix(key, operand))
            case "under" if isinstance(operand, str):
                folder = operand.rstrip("/")
                parts.append(Or((_one_of(key, [folder]), Prefix(key, folder + "/"))) if operand else Exists(key))
            case "contains" if isinstance(operand, str):
                parts.append(Like(key, "part", operand))
            case "not":
                parts.append(Not(condition(key, operand, depth + 1)))
            case "in" | "exists" | "prefix" | "under" | "contains":
                kind = {"in": "a list", "exists": "True or False"}.get(operator, "text")
                raise QueryError(f"{operator!r} on {key!r} takes {kind}, not {operand!r:.60}")
            case _ if operator not in _BOUNDS:
                raise QueryError(f"unknown operator {operator!r} on {key!r}; use {', '.join(_OPERATORS)}")
    if bounds := {operator: value[operator] for operator in _BOUNDS if operator in value}:
        parts.append(_between(key, bounds))
    return parts[0] if len(parts) == 1 else And(tuple(parts))


def _one_of(key: str, values: Collection[Any]) -> Filter:
    values = [*values, *(other for value in values for other in _other_forms(key, value))]
    if key in ("id", "_id"):  # 7 and "7" are one id.
        texts = [str(value) for value in values if type(value) in (str, int)]
        values = [*values, *texts, *(int(text) for text in texts if _WHOLE_NUMBER.fullmatch(text))]
    equal = OneOf(key, tuple(check_operand(key, value) for value in values if value is not None))
    return Or((equal, Not(Exists(key)))) if any(value is None for value in values) else equal


def _other_forms(key: str, value: Any) -> list[Operand]:
    """Databases and JSON hold a UUID as text, and the member of an Enum often by its name."""
    if isinstance(value, UUID):
        return [value.hex, str(value)]
    if isinstance(value, Enum):
        return [] if not value.name or value.name in map(plain_member, type(value)) else [value.name]
    return [UUID(value)] if isinstance(value, str) and key not in ("id", "_id") and _UUID.fullmatch(value) else []


def _between(key: str, given: dict[str, Any]) -> Filter:
    bounds = {operator: check_operand(key, bound) for operator, bound in given.items()}
    if not set.intersection(*map(kinds_of, bounds.values())):
        raise QueryError(f"the bounds on {key!r} are of different kinds: {given!r:.100}")
    return Between(key, tuple(bounds.items()))


def check_operand(key: str, value: Any) -> Operand:
    value = value.item() if type(value).__module__ == "numpy" and value.ndim == 0 else value
    value = plain_member(value) if isinstance(value, Enum) else value
    is_nan = value.is_nan() if isinstance(value, Decimal) else isinstance(value, float) and math.isnan(value)
    if is_nan or not isinstance(value, Operand):
        raise QueryError(f"{key!r} can be compared with text, a number, a date, a UUID or a boolean, not {value!r:.60}")
    return value


def _is_list(value: object) -> bool:
    return isinstance(value, Collection) and not isinstance(value, str | bytes | Mapping)


def _check_depth(depth: int) -> None:
    if depth > MAX_NESTING:
        raise QueryError(f"the filter nests more than {MAX_NESTING} deep")
