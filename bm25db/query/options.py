"""The options of a search. Each is declared here once: its type, default, meaning and check.

Type checkers, the checks at run time, the command line's flags and the reference page all follow from that.
"""

import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date, tzinfo
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias, TypedDict, get_args
from uuid import UUID

from sqlalchemy import ClauseElement, SelectBase

from bm25db.document import checks
from bm25db.document.checks import UNLIMITED, Amount, Check, Cosine, Count, Share, Weight, Whole
from bm25db.document.documents import as_id
from bm25db.document.values import DATE, order_key
from bm25db.document.zones import check_zone
from bm25db.errors import OptionError
from bm25db.query.facets import parse_facets
from bm25db.query.filters import check_key, parse_filter
from bm25db.query.functions import parse_function
from bm25db.query.operators import check_operators

Keys: TypeAlias = str | Iterable[str]
Ids: TypeAlias = str | int | Iterable[str | int]
Within: TypeAlias = str | int | UUID | SelectBase | Iterable[str | int | UUID | SelectBase] | None
Reranker: TypeAlias = Callable[[str, list[str]], Iterable[float]]

_HOUR = 3600_000_000  # Microseconds.


class Option(NamedTuple):
    default: Any
    meaning: str
    parse: Check | None = None  # Without it, the value is checked against the option's type.


def field_weights(name: str, value: Any) -> dict[str, float | None]:
    """A field without a weight keeps the index's."""
    weights = dict(value) if isinstance(value, Mapping) else dict.fromkeys(_each(check_key)(name, value))
    for field, weight in weights.items():
        if weight is not None:
            weights[field] = round(checks.weight(f"the weight of {check_key(field)!r}", weight), 12)
    if all(weight == 0 for weight in weights.values()):
        raise OptionError(f"{name} needs a field with a weight above 0, as in {{'title': 2, 'text': 1}}")
    return weights


def _each(check: Callable[[Any], Any]) -> Check:
    """One value, or a list of them."""
    return lambda _, value: tuple(
        map(check, value if isinstance(value, Iterable) and not isinstance(value, str | Mapping) else [value])
    )


def _key(name: str, value: Any) -> str:
    if not isinstance(value, str) or not value:
        raise OptionError(f"{name} is the name of one stored key, not {value!r:.60}")
    return check_key(value)


def _sort_key(key: Any) -> tuple[str, bool]:
    """The key, and whether it descends."""
    return check_key(check_key(key).removeprefix("-")), key.startswith("-")


def _quotas(name: str, value: Any) -> dict[str, int]:
    quotas = value if isinstance(value, Mapping) else dict.fromkeys(_each(check_key)(name, value), 1)
    return {check_key(key): checks.count(f"the most hits for a value of {key!r}", most) for key, most in quotas.items()}


def _moment(name: str, value: Any) -> int:
    """Microseconds since 1970."""
    if not isinstance(value, str | date) or order_key(value)[0] != DATE:
        raise OptionError(f"{name} is a date, not {value!r:.60}")
    moment: int = order_key(value)[1]
    return moment


def _reranker(name: str, value: Any) -> Any:
    """A folder becomes its full path, since an index that stores it may be opened from anywhere."""
    if value is False or callable(value) or (isinstance(value, str) and value == "learned"):
        return value
    if isinstance(value, str | os.PathLike) and value:
        with suppress(OSError, ValueError, RuntimeError):
            if (folder := Path(value).expanduser()).is_dir():
                return str(folder.resolve())
        if "/" in str(value):
            return str(value)
    raise OptionError(
        f"{name} is 'learned', a cross-encoder's folder or name on the Hub, a function of the query and a list of "
        f"texts, or False, not {value!r:.60}"
    )


def _similarity(name: str, value: Any) -> Any:
    return value if isinstance(value, str) and value == "auto" else checks.check_of(Cosine)(name, value)


def _values(name: str, value: Any) -> Any:
    if not isinstance(value, Mapping):
        raise OptionError(f"{name} maps each feature's name to a number, or to numbers by id, not {value!r:.60}")
    return {check_key(key): item for key, item in value.items()}


def _snippets(name: str, value: Any) -> bool | dict[str, int | None]:
    if not isinstance(value, Mapping):
        return bool(checks.check_of(bool)(name, value))
    return {
        check_key(field): None if length is None else checks.count(f"the length of the snippet of {field!r}", length)
        for field, length in value.items()
    }


def _within(name: str, value: Any) -> tuple[Any, ...]:
    """Ids, selects and Django's querysets. A UUID stands for both its spellings, since a row's id has no dashes."""
    value = getattr(value, "statement", value)  # An ORM query has its select there.
    found: list[Any] = []
    is_many = isinstance(value, Iterable) and not isinstance(value, str | bytes) and not hasattr(value, "values_list")
    for item in value if is_many else [value]:
        if isinstance(item, ClauseElement) and not isinstance(item, SelectBase):
            raise OptionError(f"{name} takes ids, or a select such as select(Note.id), not a {type(item).__name__}")
        is_select = isinstance(item, SelectBase) or hasattr(item, "values_list")
        found += [item.hex, str(item)] if isinstance(item, UUID) else [item if is_select else as_id(item)]
    return tuple(found)


def _anything(name: str, value: Any) -> Any:
    return value


def _filter(name: str, value: Any) -> Any:
    return parse_filter(value)


class ScoringOptions(TypedDict, total=False):
    """The options that give a document its first score. A learned ranker depends on them."""

    k1: Annotated[Amount | None, Option(1.2, "How slowly the repeats of a word saturate.")]
    b: Annotated[Share | None, Option(0.75, "How much a field's length counts, from 0 to 1.")]
    fields: Annotated[
        Mapping[str, float | None] | Keys | None, Option(None, "The fields to search, and weights.", field_weights)
    ]
    scorer: Annotated[Literal["bm25", "tfidf"] | None, Option("bm25", "The formula.")]
    combine: Annotated[
        Literal["bm25f", "best_fields", "most_fields"] | None, Option("bm25f", "How the fields' scores are combined.")
    ]
    bonuses: Annotated[bool | None, Option(True, "Favour the query as a title, a phrase or a line, and as typed.")]
    tie_breaker: Annotated[Share | None, Option(0.0, "With best_fields, the share of the other fields.")]
    proximity: Annotated[Weight | None, Option(0.0, "The weight of a bonus for words that are close.")]
    functions: Annotated[
        Mapping[str, Any] | Iterable[Mapping[str, Any]] | None,
        Option((), "What stored numbers and dates do to the score.", _each(parse_function)),
    ]
    mode: Annotated[Literal["keyword", "semantic", "hybrid"] | None, Option("keyword", "Find by words or by meaning.")]
    fusion: Annotated[Literal["sum", "rrf"] | None, Option("sum", "How a hybrid search merges its two scores.")]
    semantic_weight: Annotated[Share | None, Option(0.6, "The share of meaning in a hybrid score, from 0 to 1.")]


class StoredOptions(ScoringOptions, total=False):
    """The options that `Index.configure` can store as an index's defaults."""

    match: Annotated[Literal["any", "all"] | None, Option("any", "Whether any or all words must match.")]
    spellings: Annotated[bool | None, Option(True, "Find parts of words, joined words and other spellings too.")]
    fuzzy: Annotated[bool | None, Option(False, "Words may be misspelt.")]
    min_similarity: Annotated[
        Cosine | Literal["auto"] | None,
        Option(None, "The lowest cosine by which meaning alone makes a hit; auto in hybrid mode.", _similarity),
    ]
    rerank: Annotated[
        str | Path | Literal[False] | Reranker | None, Option(False, "What reorders the best hits.", _reranker)
    ]
    candidates: Annotated[Count | None, Option(100, "How many hits are reranked.")]
    diversify: Annotated[
        Mapping[str, int] | Keys | None, Option({}, "At most so many hits for each value of a key.", _quotas)
    ]
    operators: Annotated[
        Mapping[str, Mapping[str, Any] | str] | None,
        Option(None, "Names that may be typed, each for a filter or a key.", check_operators),
    ]


class SearchOptions(StoredOptions, total=False):
    """The options of `Index.search` and its relatives. None leaves an option at its default, except for `limit`."""

    limit: Annotated[Whole | None, Option(10, "How many hits the page has.")]
    offset: Annotated[Whole | None, Option(0, "How many hits to skip.")]
    syntax: Annotated[bool | None, Option(True, "Read quotes and operators.")]
    prefix: Annotated[bool | None, Option(False, "The last word is unfinished.")]
    synonyms: Annotated[bool | None, Option(True, "Apply the stored synonyms.")]
    where: Annotated[Mapping[str, Any] | None, Option(None, "A filter on stored values.", _filter)]
    within: Annotated[Within, Option(None, "Only these ids, or the keys that a select gives, may be found.", _within)]
    wait: Annotated[bool | None, Option(True, "Wait until changed rows of followed tables are indexed.")]
    sort: Annotated[Keys | None, Option((), "Order by stored keys; a leading minus descends.", _each(_sort_key))]
    group: Annotated[str | None, Option(None, "Give one hit for each value of this key.", _key)]
    inner: Annotated[Whole | None, Option(0, "How many of its group's best hits each hit carries.")]
    facets: Annotated[
        Mapping[str, int | str | Sequence[Any] | Mapping[str, Any] | None] | Keys | None,
        Option((), "Count all matches by their values under some keys, or by period or range.", parse_facets),
    ]
    snippets: Annotated[
        bool | Mapping[str, int | None] | None,
        Option(False, "Give each hit its best passage, or one of each field, with matches marked.", _snippets),
    ]
    total: Annotated[bool | None, Option(False, "Count all matches too.")]
    select: Annotated[Keys | None, Option(None, "Give only these keys of each document.", _each(check_key))]
    timezone: Annotated[
        tzinfo | str | None, Option(None, "Whose days filters and facets mean, if not the machine's.", check_zone)
    ]
    pin: Annotated[Ids | None, Option((), "Ids to put first.", _each(as_id))]
    hide: Annotated[Ids | None, Option((), "Ids to leave out.", _each(as_id))]
    now: Annotated[date | str | None, Option(None, "The moment from which ages are counted.", _moment)]
    vector: Annotated[object, Option(None, "The query's vector, in place of the embedder's.", _anything)]
    values: Annotated[
        Mapping[str, Any] | Callable[[str], Mapping[str, Any]] | None,
        Option({}, "The application's own features for a learned ranker.", _values),
    ]
    log: Annotated[bool | None, Option(True, "Record this search, if the log is on.")]
    context: Annotated[object, Option(None, "Any JSON value to log with the search.", _anything)]


DECLARED: dict[str, Option] = {name: hint.__metadata__[0] for name, hint in SearchOptions.__annotations__.items()}
SCORING = tuple(ScoringOptions.__annotations__)
STORABLE = tuple(StoredOptions.__annotations__)
DEFAULTS = {name: option.default for name, option in DECLARED.items()}


def type_of(name: str) -> Any:
    """The first of the types that an option takes."""
    return get_args(SearchOptions.__annotations__[name].__origin__)[0]


class Options:
    """Every search option as a checked, read-only attribute."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        checked = vars(self)
        checked.update(DEFAULTS)
        # The start of the hour, so that pages and explanations agree on scores that depend on the date.
        checked["now"] = time.time_ns() // 1000 // _HOUR * _HOUR
        for name, value in given.items():
            if name not in DECLARED:
                hint = get_close_matches(name, DECLARED, 1) or sorted(DECLARED)
                raise OptionError(f"unknown option {name!r}; use {', '.join(hint)}")
            if value is not None:
                checked[name] = _check(name)(name, value)
            elif name == "limit":
                checked[name] = UNLIMITED

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"there is no option {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("options are read-only")


@cache
def _check(name: str) -> Check:
    return DECLARED[name].parse or checks.check_of(type_of(name))
