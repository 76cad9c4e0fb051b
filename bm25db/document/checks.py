"""Checking options against their types, with an error that says what is allowed."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Annotated, Any, Literal, TypeAlias, get_args, get_origin

import msgspec
import numpy as np
from msgspec import Meta

from bm25db.errors import OptionError

Check: TypeAlias = Callable[[str, Any], Any]  # From an option's name and value to the value that is used.

MAX_WEIGHT = 1e6
UNLIMITED = 1 << 40

Whole: TypeAlias = Annotated[int, Meta(ge=0), "a whole number from 0"]
Count: TypeAlias = Annotated[int, Meta(ge=1), "a whole number from 1"]
WorkerCount: TypeAlias = Annotated[Annotated[int, Meta(ge=1)] | Literal["auto"], "a whole number from 1, or 'auto'"]
Amount: TypeAlias = Annotated[float, Meta(ge=0, le=1.7e308), "a finite number from 0"]
Share: TypeAlias = Annotated[float, Meta(ge=0, le=1), "a finite number from 0 to 1"]
Cosine: TypeAlias = Annotated[float, Meta(ge=-1, le=1), "a number from -1 to 1, or 'auto'"]
Weight: TypeAlias = Annotated[float, Meta(ge=0, le=MAX_WEIGHT), "a finite number from 0 to 1,000,000"]


@cache
def check_of(kind: Any) -> Check:
    """`kind` is bool, a Literal, or a type that is `Annotated` with the words for what it allows."""
    if kind is bool:
        allowed, accepted = "True or False", bool | Literal[0, 1]
    elif get_origin(kind) is Literal:
        allowed, accepted = f"one of {', '.join(map(repr, get_args(kind)))}", kind
    else:
        allowed, accepted = kind.__metadata__[-1], kind
    holder: Any = msgspec.defstruct("Holder", [("value", accepted)])  # msgspec analyses a struct's types only once.

    def check(name: str, value: Any) -> Any:
        try:
            value = msgspec.convert({"value": value.item() if isinstance(value, np.generic) else value}, holder).value
        except (msgspec.ValidationError, UnicodeError):
            raise OptionError(f"{name} is {allowed}, not {value!r:.60}") from None
        return bool(value) if kind is bool else min(value, UNLIMITED) if type(value) is int else value

    return check


whole: Callable[[str, Any], int] = check_of(Whole)
count: Callable[[str, Any], int] = check_of(Count)
worker_count: Callable[[str, Any], WorkerCount] = check_of(WorkerCount)
amount: Callable[[str, Any], float] = check_of(Amount)
share: Callable[[str, Any], float] = check_of(Share)
weight: Callable[[str, Any], float] = check_of(Weight)


def choice(name: str, value: Any, *choices: str) -> str:
    chosen: str = check_of(Literal[choices])(name, value)
    return chosen


def checked(options: Mapping[str, Any], owner: str, *declarations: type) -> dict[str, Any]:
    """The options that are not None. Each must be declared, and fit its type if that is `Annotated`."""
    declared = {name: hint for declaration in declarations for name, hint in declaration.__annotations__.items()}
    given = {name: value for name, value in options.items() if value is not None}
    for name, value in given.items():
        if name not in declared:
            raise OptionError(f"{name!r} is no option for a {owner}; use {', '.join(declared)}")
        if get_origin(declared[name]) is Annotated:
            given[name] = check_of(declared[name])(name, value)
    return given
