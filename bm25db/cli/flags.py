"""Arguments and flags that several commands share, each declared once."""

import functools
import inspect
import json
import re
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, cast, get_args, get_origin, get_type_hints

from typer import Argument, Option

from bm25db.cli.output import report_upgrade
from bm25db.document.checks import WorkerCount
from bm25db.errors import OptionError, SourceError
from bm25db.index import Index
from bm25db.index.settings import UNSET, Field
from bm25db.query.options import DECLARED, type_of
from bm25db.store import is_url

Database = Annotated[str, Argument(metavar="DB", help="The index file, or a cluster's URL.", show_default=False)]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Workers = Annotated[int | None, Option(help="Processes that analyse: every core, if it pays.")]
Timeout = Annotated[float, Option(help="Seconds to wait for another writer.")]
Fields = Annotated[
    list[str] | None, Option("--fields", "--field", help="Fields to search, as in title=2,body=html,note=3+named_only.")
]
Language = Annotated[
    str | None, Option(help="Snowball languages, as in english,german, or none. English unless given.")
]
StopWords = Annotated[str | None, Option(help="Stop words in place of the language's, as in the,a. '' for none.")]
Protected = Annotated[str | None, Option(help="Words that are neither stemmed nor split, as in iPhone,wi-fi.")]

_CONDITION = re.compile(r"(?s)([^<>=!^]+?)\s*(>=|<=|!=|\^=|=|>|<)\s*(.*)")
_OPERATORS = {"=": "in", "!=": "not", "^=": "prefix", ">": "gt", ">=": "gte", "<": "lt", "<=": "lte"}


def opened(db: str, fields: Any = None, language: Any = UNSET, **options: Any) -> Index:
    """A cluster stands in for an index: it refuses by name what it cannot do."""
    if not is_url(db):
        return Index(db, fields, language, progress=report_upgrade, **options)
    from bm25db.cluster import Cluster

    return cast(Index, Cluster(db, fields, language, **options))


def existing(db: str, timeout: float = 30) -> Index:
    return opened(db, create=False, timeout=timeout)


def exists(db: str) -> bool:
    if not is_url(db):
        return Path(db).exists()
    from bm25db.cluster.schema import NoIndexError

    try:
        existing(db).close()
    except NoIndexError:
        return False
    return True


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


def fields_given(given: Iterable[str] | None) -> dict[str, Any] | None:
    """As `pairs`, where a weight may be or include a kind of field: "body=html", "note=3+named_only"."""
    fields = pairs(given) or {}
    for name, value in fields.items():
        if isinstance(value, str):
            kinds = {part: True for part in value.split("+") if part in ("html", "named_only")}
            weight = "+".join(part for part in value.split("+") if part not in kinds)
            fields[name] = Field(typed(weight) if weight else None, **kinds)
    return fields or None


def words_given(**flags: str | None) -> dict[str, Any]:
    return {name: list(filter(None, _listed([text]))) for name, text in flags.items() if text is not None}


def workers_of(flag: int | None) -> WorkerCount:
    return "auto" if flag is None else flag


def language_of(given: str | None) -> Any:
    return UNSET if given is None else None if given.lower() == "none" else _listed([given])


def _condition(text: str) -> Any:
    if text.lstrip().startswith("{"):
        return from_json(text, "--where")
    if not (parts := _CONDITION.fullmatch(text)):
        raise OptionError(f"--where takes a condition such as tags=sea or 'year>=2020', or JSON, not {text!r}")
    key, operator, operand = parts[1].strip(), _OPERATORS[parts[2]], parts[3]
    if operator in ("in", "not"):  # The flag cannot tell the number 7 from the text "7".
        return {key: {operator: [typed(operand), operand]}}
    if operator != "prefix" and re.fullmatch("[0-9]{4}", operand):  # Four digits may be a number or a year.
        return {"or": [{key: {operator: int(operand)}}, {key: {operator: operand}}]}
    return {key: {operator: operand if operator == "prefix" else typed(operand)}}


def _number(text: str) -> float | str:
    """Other text stays as it is, for the option's own check to judge."""
    try:
        return float(text)
    except ValueError:
        return text


def _listed(given: list[str]) -> list[str]:
    return [item.strip() for text in given for item in text.split(",")]


def _facets(given: list[str]) -> dict[str, Any]:
    if given[0].lstrip().startswith("{") and len(given) == 1:
        return dict(from_json(given[0], "--facets"))
    parts = (item.partition("=") for item in _listed(given))
    return {
        key: list(map(typed, how.split("/"))) if "/" in how else typed(how) if how else None for key, _, how in parts
    }


def _operators(given: list[str]) -> dict[str, Any]:
    """Each is NAME=KEY, NAME=JSON, or JSON for several. "none" stands for none at all."""
    operators: dict[str, Any] = {}
    for text in given:
        name, _, meaning = text.partition("=")
        if text.lstrip().startswith("{"):
            operators |= from_json(text, "--operator")
        elif text != "none":
            operators[name] = from_json(meaning, "--operator") if meaning.lstrip().startswith("{") else meaning
    return operators


class _Spelling(NamedTuple):
    """How the command line writes an option that is more than a number, a switch or a choice."""

    convert: Callable[[Any], Any] = lambda given: given
    example: str = ""
    names: tuple[str, ...] = ()
    kind: Any = list[str]
    help: str = ""  # In place of the option's own.


_SPELLINGS = {
    "limit": _Spelling(names=("--limit", "-n"), kind=int),
    "b": _Spelling(names=("--b",), kind=float),
    "where": _Spelling(
        lambda given: {"and": list(map(_condition, given))}, "tags=sea, 'year>=2020', kind!=draft, path^=docs/, or JSON"
    ),
    "sort": _Spelling(_listed, "--sort=-year"),
    "facets": _Spelling(_facets, "tags, tags=10, sent=month, size=0/100/1000, or JSON", ("--facets", "--facet")),
    "snippets": _Spelling(kind=bool, help="Give each hit its best passage, with matches marked."),
    "select": _Spelling(_listed, "title,year"),
    "timezone": _Spelling(example="Europe/Paris", kind=str),
    "fields": _Spelling(pairs, "title=2,text", ("--fields", "--field")),
    "functions": _Spelling(
        lambda given: [from_json(text, "--function") for text in given],
        '\'{"field": "votes", "modifier": "log1p"}\'',
        ("--functions", "--function"),
    ),
    "diversify": _Spelling(lambda given: pairs(given, 1), "parent=1"),
    "within": _Spelling(example="--within 7 --within 12"),
    "operators": _Spelling(
        _operators,
        """'is:unread={"read": false}', 'after={"sent": {"gt": "$"}}', from=sender.name""",
        ("--operators", "--operator"),
    ),
    "pin": _Spelling(),
    "hide": _Spelling(),
    "rerank": _Spelling(
        lambda given: False if given == "none" else given,
        "learned, a cross-encoder's name or folder, or none",
        kind=str,
    ),
    "min_similarity": _Spelling(_number, "0.3, or auto", kind=str),
}
_ONLY_IN_PYTHON = ("now", "vector", "values", "log", "context")
PAGE = ("limit", "offset", "facets", "snippets", "total", "select", "inner")


@functools.cache
def _flag(name: str) -> tuple[Any, Callable[[Any], Any]]:
    """A search option's annotation for Typer, and what turns the flag's value into the option's."""
    option, declared = DECLARED[name], type_of(name)
    choices = get_args(declared) if get_origin(declared) is Literal and name not in _SPELLINGS else ()
    spelling = _SPELLINGS.get(name) or _Spelling(kind=str if choices else getattr(declared, "__origin__", declared))
    hint = spelling.example or ", ".join(choices)
    help = f"{option.meaning.removesuffix('.')}: {hint}." if hint else spelling.help or option.meaning
    default = str(option.default) if option.default and option.default is not True else False
    return Annotated[spelling.kind | None, Option(*spelling.names, help=help, show_default=default)], spelling.convert


def search_flags(*, only: Iterable[str] = DECLARED, without: Iterable[str] = ()) -> Callable[[Any], Any]:
    """Adds search flags to a command, which receives those that were given as `**options`."""
    flags = {name: _flag(name) for name in only if name not in (*without, *_ONLY_IN_PYTHON)}

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def run(**values: Any) -> None:
            given = {name: value for name in flags if (value := values.pop(name, None)) not in (None, [])}
            command(**values, **{name: flags[name][1](value) for name, value in given.items()})

        own = list(inspect.signature(command).parameters.values())[:-1]
        return _taking(run, [*own, *(_parameter(name, annotation) for name, (annotation, _) in flags.items())])

    return decorate


def flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """A parameter whose type is a NamedTuple stands for one flag for each of its fields."""
    groups = {name: kind for name, kind in get_type_hints(command).items() if hasattr(kind, "_fields")}

    @functools.wraps(command)
    def run(**values: Any) -> None:
        filled = {name: group._make(map(values.pop, group._fields)) for name, group in groups.items()}
        command(**values, **filled)

    parameters: list[inspect.Parameter] = []
    for name, own in inspect.signature(command).parameters.items():
        fields = get_type_hints(groups[name], include_extras=True) if name in groups else {}
        parameters += [_parameter(*field) for field in fields.items()] or [own]
    return _taking(run, parameters)


def _parameter(name: str, annotation: Any) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _taking(run: Callable[..., None], parameters: list[inspect.Parameter]) -> Callable[..., None]:
    """Typer reads a command's flags from its signature and annotations."""
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
