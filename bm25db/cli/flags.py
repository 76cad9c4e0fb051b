"""Arguments and flags that several commands share, each declared once."""

import functools
import inspect
import json
import re
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from bm25db.errors import OptionError, SourceError
from bm25db.index import Index
from bm25db.settings import UNSET

Database = Annotated[Path, Argument(metavar="DB", help="The index file.", show_default=False)]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Timeout = Annotated[float, Option(help="Seconds to wait for another writer.")]
Fields = Annotated[list[str] | None, Option("--fields", "--field", help="Fields to search, as in title=2,text.")]
Language = Annotated[str | None, Option(help="A Snowball language, or none. English unless given.")]

_CONDITION = re.compile(r"(?s)([^<>=!^]+?)\s*(>=|<=|!=|\^=|=|>|<)\s*(.*)")
_OPERATORS = {"=": "in", "!=": "not", "^=": "prefix", ">": "gt", ">=": "gte", "<": "lt", "<=": "lte"}


def existing(db: Path, timeout: float = 30) -> Index:
    return Index(db, create=False, timeout=timeout)


def from_json(text: str, what: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise OptionError(f"{what} is not valid JSON: {error}") from None


def read_text(file: Path) -> str:
    try:
        return (sys.stdin.buffer.read() if str(file) == "-" else file.read_bytes()).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise SourceError(f"{file} is not UTF-8: save it as UTF-8") from None


def typed(text: str) -> Any:
    """A number, true, false or null as that value; anything else as text."""
    try:
        value = json.loads(text, parse_constant=str)
    except (ValueError, RecursionError):
        return text
    return text if isinstance(value, list | dict) else value


def pairs(given: Iterable[str] | None, default: Any = None) -> dict[str, Any] | None:
    """From "title=2,text" to {"title": 2, "text": default}."""
    items = [re.fullmatch(r"(?s)(.*?)(?:[=^:]([^=^:]*))?", item) for text in given or () for item in text.split(",")]
    return {item[1].strip(): typed(item[2].strip()) if item[2] else default for item in items if item} or None


def language_of(given: str | None) -> Any:
    return UNSET if given is None else None if given.lower() == "none" else given


def _condition(text: str) -> Any:
    if text.lstrip().startswith("{"):
        return from_json(text, "--where")
    if not (parts := _CONDITION.fullmatch(text)):
        raise OptionError(f"--where takes a condition such as tags=sea or 'year>=2020', or JSON, not {text!r}")
    key, operator, operand = parts[1].strip(), _OPERATORS[parts[2]], parts[3]
    if operator in ("in", "not"):  # The flag cannot tell the number 7 from the text "7".
        return {key: {operator: [typed(operand), operand]}}
    if operator != "prefix" and re.fullmatch("[0-9]{4}", operand):  # Nor a number from a year.
        return {"or": [{key: {operator: int(operand)}}, {key: {operator: operand}}]}
    return {key: {operator: operand if operator == "prefix" else typed(operand)}}


def _flag(kind: Any, help: str, *names: str, convert: Callable[[Any], Any] = lambda value: value) -> Any:
    return Annotated[kind | None, Option(*names, help=help, show_default=False)], convert


def _listed(given: list[str]) -> list[str]:
    return [item.strip() for text in given for item in text.split(",")]


SEARCH_FLAGS = {
    "limit": _flag(int, "Hits on the page: 10.", "--limit", "-n"),
    "offset": _flag(int, "Hits to skip."),
    "where": _flag(
        list[str],
        "A filter: tags=sea, 'year>=2020', kind!=draft, path^=docs/, or JSON.",
        convert=lambda given: {"and": list(map(_condition, given))},
    ),
    "sort": _flag(list[str], "Order by a stored key; --sort=-year descends.", convert=_listed),
    "facets": _flag(list[str], "Count the values of a stored key.", "--facets", "--facet", convert=_listed),
    "snippets": _flag(bool, "Show the best passage. On, unless with --json."),
    "match": _flag(str, "Whether any or all words must match."),
    "syntax": _flag(bool, "Read quotes and operators."),
    "prefix": _flag(bool, "The last word is unfinished.", "--prefix"),
    "fuzzy": _flag(bool, "Words may be misspelt."),
    "synonyms": _flag(bool, "Apply the stored synonyms."),
    "k1": _flag(float, "How slowly repeats of a word saturate: 1.2."),
    "b": _flag(float, "How much length counts, from 0 to 1: 0.75.", "--b"),
    "fields": (Fields, pairs),
    "scorer": _flag(str, "bm25 or tfidf."),
    "combine": _flag(str, "bm25f, best_fields or most_fields."),
    "tie_breaker": _flag(float, "With best_fields, the share of the other fields."),
    "proximity": _flag(float, "The weight of a bonus for words that are close."),
    "functions": _flag(
        list[str],
        'A function score, as in \'{"field": "votes", "modifier": "log1p"}\'.',
        "--functions",
        "--function",
        convert=lambda given: [from_json(text, "--function") for text in given],
    ),
    "diversify": _flag(
        list[str], "At most so many hits per value, as in parent=1.", convert=lambda given: pairs(given, 1)
    ),
    "pin": _flag(list[str], "An id to put first."),
    "hide": _flag(list[str], "An id to leave out."),
    "mode": _flag(str, "keyword, semantic or hybrid."),
    "fusion": _flag(str, "How hybrid scores merge: sum or rrf."),
    "semantic_weight": _flag(float, "The share of meaning in a hybrid score, from 0 to 1."),
    "rerank": _flag(str, "learned, or none.", convert=lambda given: given != "none" and given),
    "candidates": _flag(int, "How many hits are reranked: 100."),
}
PAGE = ("limit", "offset", "facets", "snippets")


def search_flags(*, only: Iterable[str] = SEARCH_FLAGS, without: Iterable[str] = ()) -> Callable[[Any], Any]:
    """Adds search flags to a command, which receives those that were given as `**options`."""
    flags = {name: flag for name, flag in SEARCH_FLAGS.items() if name in only and name not in without}

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def run(**values: Any) -> None:
            given = {name: value for name in flags if (value := values.pop(name)) not in (None, [])}
            command(**values, **{name: flags[name][1](value) for name, value in given.items()})

        own = list(inspect.signature(command).parameters.values())[:-1]
        added = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=flags[name][0])
            for name in flags
        ]
        run.__signature__ = inspect.Signature(own + added)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in own + added}
        return run

    return decorate
