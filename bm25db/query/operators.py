"""An application's own search operators: names for filters, in which "$" stands for the typed value."""

from collections.abc import Iterator, Mapping
from datetime import time
from typing import Any

import regex

from bm25db.errors import OptionError, QueryError
from bm25db.query.filters import And, Between, Exists, Filter, Like, Not, OneOf, Or, Prefix, check_key, parse_filter

BLANK = "$"
Condition = OneOf | Between | Prefix | Like

_NAME = regex.compile(r"\p{L}[\w.-]*(?P<value>:\w[\w.-]*)?")


def check_operators(option: str, given: Any) -> dict[str, Any]:
    """The operators by their names in lower case."""
    if not isinstance(given, Mapping):
        raise OptionError(
            f"{option} maps names to filters, as in {{'is:unread': {{'read': False}}}}, not {given!r:.60}"
        )
    checked: dict[str, Any] = {}
    for name, meaning in given.items():
        if not (isinstance(name, str) and (parts := _NAME.fullmatch(name))):
            raise OptionError(f"an operator has a name such as 'after' or 'is:unread', not {name!r:.60}")
        if name.lower() in checked:
            raise OptionError(f"the operator {name!r} is given twice; the case of its letters does not matter")
        try:
            takes_value = bool(check_key(meaning) if isinstance(meaning, str) else [*blanks(parse_filter(meaning))])
        except QueryError as error:
            raise OptionError(f"the operator {name!r}: {error}") from None
        if takes_value and parts["value"]:
            raise OptionError(f"the operator {name!r} has its value in its name, so it needs a filter without '$'")
        if not (takes_value or parts["value"]):
            raise OptionError(f"the operator {name!r} needs '$' for the typed value, or a name such as 'is:{name}'")
        if _has_time(meaning):
            raise OptionError(f"the operator {name!r} cannot hold a time of day, because JSON has none; use '$'")
        checked[name.lower()] = meaning
    return checked


def blanks(template: Filter) -> Iterator[Condition]:
    """The conditions that take the typed value."""
    if isinstance(template, And | Or | Not):
        for part in (template.part,) if isinstance(template, Not) else template.parts:
            yield from blanks(part)
    elif not isinstance(template, Exists) and _is_blank(template):
        yield template


def filled(template: Filter, fillings: Mapping[Condition, Filter]) -> Filter:
    if isinstance(template, And | Or):
        return type(template)(tuple(filled(part, fillings) for part in template.parts))
    if isinstance(template, Not):
        return Not(filled(template.part, fillings))
    return template if isinstance(template, Exists) else fillings.get(template, template)


def _has_time(value: Any) -> bool:
    items = value.values() if isinstance(value, Mapping) else value if isinstance(value, list | tuple | set) else ()
    return isinstance(value, time) or any(map(_has_time, items))


def _is_blank(condition: Condition) -> bool:
    if isinstance(condition, Like):
        return condition.text == BLANK
    if isinstance(condition, Prefix):
        return condition.prefix in (BLANK, BLANK + "/")  # `under` adds the slash.
    return BLANK in (condition.values if isinstance(condition, OneOf) else dict(condition.bounds).values())
