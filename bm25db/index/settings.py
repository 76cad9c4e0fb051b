"""What an index stores besides documents: its fields and language, default options, synonyms and rules."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeAlias

from msgspec.structs import replace

from bm25db.analysis.analyzer import Analyzer, check_language, check_protected, check_words
from bm25db.errors import OptionError
from bm25db.pipeline.log import plain
from bm25db.query.box.syntax import check_query
from bm25db.query.box.units import phrase
from bm25db.query.options import STORABLE, Options, field_weights
from bm25db.query.plan import Catalog, searched_fields, with_defaults
from bm25db.store import MAX_FIELDS, Settings, default_weight


class _Unset:
    """The default of an argument for which None has a meaning of its own."""

    def __repr__(self) -> str:
        return "..."


UNSET: Any = _Unset()
ONLY_IN_A_FILE = {"stop_words": None, "protected": (), "html": (), "named_only": ()}  # With their defaults.


@dataclass(frozen=True)
class Field:
    """How a key is searched, as a value in the `fields` of an `Index`.

    Args:
        weight: As a plain number in its place. By default 2 for a title, and otherwise 1.
        html: Its text is HTML, of which only what a reader sees is searched, embedded and shown in snippets.
        named_only: Search it only where the query, as in `note:word`, or the search's `fields` names it.
    """

    weight: float | None = None
    _: KW_ONLY
    html: bool = False
    named_only: bool = False

    def __post_init__(self) -> None:
        if not (isinstance(self.html, bool) and isinstance(self.named_only, bool)):
            raise OptionError(f"html and named_only are True or False, unlike in {self!r:.100}")


Fields: TypeAlias = Mapping[str, float | Field | None] | Sequence[str] | None


def chosen(fields: Any, language: Any, stop_words: Any, protected: Any) -> dict[str, Any]:
    """The attributes of `Settings` for those arguments that are not UNSET."""
    found = {} if fields is UNSET else _field_settings(fields)
    if language is not UNSET:
        found["language"] = check_language(language)
    if stop_words is not UNSET:
        found["stop_words"] = None if stop_words is None else check_words("stop_words", stop_words)
    if protected is not UNSET:
        found["protected"] = check_protected(protected)
    return found


def _field_settings(fields: Any) -> dict[str, Any]:
    if fields is None:
        return {"weights": None, "html": (), "named_only": ()}
    own = {name: one for name, one in fields.items() if isinstance(one, Field)} if isinstance(fields, Mapping) else {}
    given = field_weights("fields", {**fields, **{name: one.weight for name, one in own.items()}} if own else fields)
    weights = {name: default_weight(name) if weight is None else weight for name, weight in given.items()}
    if not all(weights.values()) or len(weights) > MAX_FIELDS:
        raise OptionError(f"an index searches up to {MAX_FIELDS} fields, each with a weight above 0")
    html = tuple(sorted(name for name in own if own[name].html))
    named_only = tuple(sorted(name for name in own if own[name].named_only))
    if len(named_only) == len(weights):
        raise OptionError("fields needs one that is not named_only")
    return {"weights": weights, "html": html, "named_only": named_only}


def fields_of(stored: Settings) -> dict[str, Field] | None:
    """The argument that gives these fields."""
    return (
        None
        if stored.weights is None
        else {
            name: Field(weight, html=name in stored.html, named_only=name in stored.named_only)
            for name, weight in stored.weights.items()
        }
    )


def initial_settings(given: Mapping[str, Any], journal: str | None) -> Settings:
    if journal not in (None, "wal", "delete"):
        raise OptionError(f"journal is 'wal', or 'delete' for a network share, not {journal!r}")
    analyzer = Analyzer(given.get("language", "english"), given.get("stop_words"), given.get("protected", ()))
    return replace(Settings(analyzer.language, None, analyzer.fingerprint, journal or "wal"), **given)


def refuse_contradiction(stored: Settings, given: Mapping[str, Any]) -> None:
    for name, value in given.items():
        if (has := getattr(stored, name)) != value:
            name = "fields" if name == "weights" else name
            raise OptionError(
                f"the index has {name}={has!r:.500}, not {value!r:.500}; leave it out, or `rebuild` with it"
            )


def change(stored: Settings, given: Mapping[str, Any], present: Iterable[str]) -> None:
    """For a rebuild, after which the vectors stay those of their text. `present` are the fields that have words."""
    new, model = replace(stored, **given), stored.embedding
    if model:
        read = model.fields or stored.default_fields() or list(present)
        unfit = {*stored.html} ^ {*new.html} | ({*new.named_only} - {*stored.named_only})
        if not model.given and (names := unfit.intersection(read)):
            raise OptionError(f"the vectors were made from {min(names)!r} as it is read now; remove them first")
        if new.default_fields() != stored.default_fields():
            model.fields = read
    if "weights" in given:
        stored.defaults.pop("fields", None)
    for name, value in given.items():
        setattr(stored, name, value)


def storable(options: Mapping[str, Any], catalog: Catalog) -> Options:
    parsed = Options(options)
    if unfit := [name for name in options if name not in STORABLE or callable(options[name])]:
        raise OptionError(f"{unfit[0]!r} cannot be stored; those that can are {', '.join(STORABLE)}, and no function")
    searched_fields(catalog, parsed.fields)
    if rerank := options.get("rerank", catalog.defaults.get("rerank")):
        with_defaults(catalog, {**options, "rerank": rerank})  # The ranker must exist, and agree.
    return parsed


def with_options(defaults: dict[str, Any], options: Mapping[str, Any], parsed: Options) -> dict[str, Any]:
    merged = defaults | plain(options) | ({"fields": parsed.fields} if parsed.fields else {})
    if parsed.operators is not None:
        merged["operators"] = plain(parsed.operators) or None
    return {name: value for name, value in merged.items() if value is not None}


def synonym_rules(synonyms: Iterable[Iterable[str]] | Mapping[str, Iterable[str]]) -> dict[str, list[str]]:
    rules: dict[str, dict[str, None]] = {}
    if isinstance(synonyms, Mapping):
        pairs = [(_texts(text), _texts(others)) for text, others in synonyms.items()]
    else:
        groups = [_texts(group) for group in synonyms] if isinstance(synonyms, Iterable) else [[]]
        if any(len(group) < 2 for group in groups):
            raise OptionError("synonyms come in groups of two or more, as in [['tv', 'television']]")
        pairs = [(group, group) for group in groups]
    for texts, others in pairs:
        for text in texts:
            rules.setdefault(text, {}).update(dict.fromkeys(other for other in others if other != text))
    return {text: list(others) for text, others in rules.items()}


def _texts(given: Any) -> list[str]:
    texts = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    for text in texts:
        if not isinstance(text, str) or phrase(check_query(text), protected=frozenset()) is None:
            raise OptionError(f"a synonym is a word or several, not {text!r:.60}")
    return list(map(check_query, texts))
