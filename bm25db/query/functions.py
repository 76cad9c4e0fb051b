"""Function scores: what a stored number or date does to a document's score."""

from collections.abc import Callable, Mapping
from datetime import date
from typing import Any, TypeAlias

import msgspec
import numpy as np
from msgspec import Struct

from bm25db.arrays import Floats
from bm25db.document.values import DATE, DAY, NUMBER, order_key
from bm25db.errors import QueryError

# The names and meanings are Elasticsearch's, so "log" is to base 10.
MODIFIERS: dict[str, Callable[[Floats], Floats]] = {
    "none": lambda x: x,
    "log": np.log10,
    "log1p": lambda x: np.log10(1 + x),
    "log2p": lambda x: np.log10(2 + x),
    "ln": np.log,
    "ln1p": np.log1p,
    "ln2p": lambda x: np.log(2 + x),
    "square": np.square,
    "sqrt": np.sqrt,
    "reciprocal": np.reciprocal,
    "saturation": lambda x: x / (1 + x),
}
MODES: dict[str, Callable[[Floats, Floats], Floats]] = {
    "sum": np.add,
    "multiply": np.multiply,
    "replace": lambda score, value: value,
    "avg": lambda score, value: (score + value) / 2,
    "max": np.maximum,
    "min": np.minimum,
}


class Number(Struct, frozen=True, forbid_unknown_fields=True):
    """weight * modifier(factor * value)"""

    field: str
    factor: float = 1.0
    modifier: str = "none"
    missing: float | None = 0.0
    weight: float = 1.0
    mode: str = "sum"
    # A result that is negative or undefined is an error if strict, as in Elasticsearch, and else counts as 0.
    strict: bool = False

    kind = NUMBER

    def __call__(self, values: Floats) -> Floats:
        if self.missing is not None:
            values = np.where(np.isnan(values), self.missing, values)
        elif self.strict and np.isnan(values).any():
            raise QueryError(f"a matching document has no number under {self.field!r}; give `missing`")
        with np.errstate(all="ignore"):
            scaled = self.factor * values
            results = MODIFIERS[self.modifier](np.maximum(scaled, 0) if self.modifier == "saturation" else scaled)
        usable = (results >= 0) & (results <= np.finfo(np.float32 if self.strict else np.float64).max)
        if self.strict and not usable.all():
            raise QueryError(f"{self} is negative, undefined or too large for the value {values[~usable][0]:g}")
        return self.weight * np.where(usable, results, 0)

    def at(self, now: int) -> "Number":
        return self

    def __str__(self) -> str:
        return f"{self.weight:g} * {self.modifier}({self.factor:g} * {self.field})"


class Decay(Struct, frozen=True, forbid_unknown_fields=True):
    """weight * (floor + (1 - floor) * 0.5 ** (days from the origin / half_life)). No date counts as very old."""

    decay: str
    half_life: float  # In days.
    origin: Any = None  # Parsed into microseconds since 1970.
    floor: float = 0.0
    weight: float = 1.0
    mode: str = "sum"

    kind = DATE

    @property
    def field(self) -> str:
        return self.decay

    def __call__(self, values: Floats) -> Floats:
        freshness = np.nan_to_num(0.5 ** (np.abs(values - self.origin) / DAY / self.half_life))
        results: Floats = self.weight * (self.floor + (1 - self.floor) * freshness)
        return results

    def at(self, now: int) -> "Decay":
        return msgspec.structs.replace(self, origin=now) if self.origin is None else self

    def __str__(self) -> str:
        return f"{self.weight:g} * decay({self.decay}, half-life {self.half_life:g} days, floor {self.floor:g})"


Function: TypeAlias = Number | Decay


def parse_function(given: object) -> Function:
    if not isinstance(given, Mapping):
        raise QueryError(
            f"a function is a mapping such as {{'field': 'votes', 'modifier': 'log1p'}}, not {given!r:.60}"
        )
    given = {name: value.item() if isinstance(value, np.generic) else value for name, value in given.items()}
    try:
        function: Function = msgspec.convert(given, Decay) if "decay" in given else msgspec.convert(given, Number)
    except msgspec.ValidationError as error:
        raise QueryError(f"bad function {given!r:.100}: {error}") from None
    numbers = [value for value in msgspec.structs.astuple(function) if isinstance(value, float)]
    if not all(abs(number) <= 1e100 for number in numbers) or function.weight < 0:
        raise QueryError(f"a function needs finite numbers and a weight from 0, not {given!r:.100}")
    if function.mode not in MODES:
        raise QueryError(f"unknown mode {function.mode!r}; use {', '.join(MODES)}")
    if isinstance(function, Number):
        if function.modifier not in MODIFIERS:
            raise QueryError(f"unknown modifier {function.modifier!r}; use {', '.join(MODIFIERS)}")
        return function
    if not (function.half_life > 0 and 0 <= function.floor <= 1):
        raise QueryError("a decay needs a `half_life` above 0 days and a `floor` from 0 to 1")
    if function.origin is None:
        return function
    if not isinstance(function.origin, str | date) or order_key(function.origin)[0] != DATE:
        raise QueryError(f"a decay's `origin` is a date, not {function.origin!r:.60}")
    return msgspec.structs.replace(function, origin=order_key(function.origin)[1])
