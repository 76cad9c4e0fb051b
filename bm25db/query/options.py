"""The options of a search, checked."""

import math
import time
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, date, datetime
from difflib import get_close_matches
from functools import partial
from numbers import Integral, Real
from typing import Any, TypeAlias

from msgspec import Struct

from bm25db.documents import as_id
from bm25db.errors import OptionError
from bm25db.query.filters import Filter, check_key, parse_filter
from bm25db.query.functions import Function, parse_function
from bm25db.values import DATE, order_key

Check: TypeAlias = Callable[[str, Any], Any]

MAX_WEIGHT = 1e6
UNLIMITED = 1 << 40


class Options(Struct):
    limit: int = 10
    offset: int = 0
    # How the text is read.
    syntax: bool = True
    match: str = "any"
    prefix: bool = False
    fuzzy: bool = False
    synonyms: bool = True
    # How matches score.
    k1: float = 1.2
    b: float = 0.75
    fields: dict[str, float | None] | None = None  # A field without a weight keeps the index's.
    scorer: str = "bm25"
    combine: str = "bm25f"
    tie_breaker: float = 0.0
    proximity: float = 0.0
    functions: tuple[Function, ...] = ()
    now: int = 0  # Microseconds since 1970.
    # Where candidates come from, and the second stage.
    mode: str = "keyword"
    vector: Any = None
    fusion: str = "sum"
    semantic_weight: float = 0.6
    rerank: Any = False
    candidates: int = 100
    values: Mapping[str, Any] = {}
    # What is shown.
    where: Filter | None = None
    sort: tuple[tuple[str, bool], ...] = ()  # Each key, and whether it descends.
    diversify: dict[str, int] = {}
    pin: tuple[str, ...] = ()
    hide: tuple[str, ...] = ()
    facets: tuple[str, ...] = ()
    snippets: bool = False
    log: bool = True
    context: Any = None


# What gives a document its first-stage score, so that a learned ranker depends on it.
SCORING = (
    *("k1", "b", "fields", "scorer", "combine", "tie_breaker", "proximity", "functions"),
    *("mode", "fusion", "semantic_weight"),
)
STORABLE = (*SCORING, "match", "fuzzy", "rerank", "candidates", "diversify")


def whole(name: str, value: Any, low: int = 0) -> int:
    if not isinstance(value, int | Integral) or isinstance(value, bool) or value < low:
        raise OptionError(f"{name} is a whole number from {low}, not {value!r:.60}")
    return min(int(value), UNLIMITED)


def number(name: str, value: Any, high: float = math.inf) -> float:
    real = isinstance(value, float | int | Real) and not isinstance(value, bool)
    if not real or not 0 <= (value if isinstance(value, int) else float(value)) <= min(high, 1.7e308):
        upto = f" to {high:,.0f}" if high < math.inf else ""
        raise OptionError(f"{name} is a finite number from 0{upto}, not {value!r:.60}")
    return float(value)


def choice(*choices: str) -> Check:
    def check(name: str, value: Any) -> str:
        if not isinstance(value, str) or value not in choices:
            raise OptionError(f"{name} is one of {', '.join(map(repr, choices))}, not {value!r:.60}")
        return value

    return check


def field_weights(name: str, value: Any) -> dict[str, float | None]:
    weights = dict(value) if isinstance(value, Mapping) else dict.fromkeys(_each(check_key)(name, value))
    for field, weight in weights.items():
        if weight is not None:
            weights[field] = round(number(f"the weight of {check_key(field)!r}", weight, MAX_WEIGHT), 12)
    if all(weight == 0 for weight in weights.values()):
        raise OptionError(f"{name} needs a field with a weight above 0, as in {{'title': 2, 'text': 1}}")
    return weights


def _flag(name: str, value: Any) -> bool:
    if type(value) is not bool and not (isinstance(value, Integral) and value in (0, 1)):
        raise OptionError(f"{name} is True or False, not {value!r:.60}")
    return bool(value)


def _each(check: Callable[[Any], Any]) -> Check:
    """One value, or a list of them."""
    return lambda _, value: tuple(
        map(check, value if isinstance(value, Iterable) and not isinstance(value, str | Mapping) else [value])
    )


def _sort_key(key: Any) -> tuple[str, bool]:
    return check_key(check_key(key).removeprefix("-")), key.startswith("-")


def _quotas(name: str, value: Any) -> dict[str, int]:
    quotas = value if isinstance(value, Mapping) else dict.fromkeys(_each(check_key)(name, value), 1)
    return {check_key(key): whole(f"the most hits for a value of {key!r}", most, 1) for key, most in quotas.items()}


def _moment(name: str, value: Any) -> int:
    if not isinstance(value, str | date) or order_key(value)[0] != DATE:
        raise OptionError(f"{name} is a date, not {value!r:.60}")
    moment: int = order_key(value)[1]
    return moment


def _reranker(name: str, value: Any) -> Any:
    if not (value is False or callable(value) or (isinstance(value, str) and value == "learned")):
        raise OptionError(
            f"{name} is 'learned', a function of the query and a list of texts, or False, not {value!r:.60}"
        )
    return value


def _values(name: str, value: Any) -> Any:
    if not isinstance(value, Mapping):
        raise OptionError(f"{name} maps each feature's name to a number, or to numbers by id, not {value!r:.60}")
    return {check_key(key): item for key, item in value.items()}


_CHECKS: dict[str, Check] = {
    **dict.fromkeys(("limit", "offset"), whole),
    **dict.fromkeys(("syntax", "prefix", "fuzzy", "synonyms", "snippets", "log"), _flag),
    **dict.fromkeys(("b", "tie_breaker", "semantic_weight"), partial(number, high=1)),
    **dict.fromkeys(("pin", "hide"), _each(as_id)),
    **dict.fromkeys(("vector", "context"), lambda _, value: value),
    "match": choice("any", "all"),
    "k1": number,
    "fields": field_weights,
    "scorer": choice("bm25", "tfidf"),
    "combine": choice("bm25f", "best_fields", "most_fields"),
    "proximity": partial(number, high=MAX_WEIGHT),
    "functions": _each(parse_function),
    "now": _moment,
    "mode": choice("keyword", "semantic", "hybrid"),
    "fusion": choice("sum", "rrf"),
    "rerank": _reranker,
    "candidates": partial(whole, low=1),
    "values": _values,
    "where": lambda _, value: parse_filter(value),
    "sort": _each(_sort_key),
    "diversify": _quotas,
    "facets": _each(check_key),
}


def parse_options(given: Mapping[str, Any]) -> Options:
    """An option that is None keeps its default, but `limit=None` means every hit."""
    # The start of the hour, so that pages and explanations agree on scores that depend on the date.
    checked: dict[str, Any] = {"now": int(time.time()) // 3600 * 3600_000_000}
    for name, value in given.items():
        if name not in _CHECKS:
            hint = get_close_matches(name, _CHECKS, 1) or sorted(_CHECKS)
            raise OptionError(f"unknown option {name!r}; use {', '.join(hint)}")
        if value is not None:
            checked[name] = _CHECKS[name](name, value)
        elif name == "limit":
            checked[name] = UNLIMITED
    return Options(**checked)


def iso_time(microseconds: int) -> str:
    return datetime.fromtimestamp(microseconds / 1e6, UTC).isoformat()
