"""What an index stores besides documents: its fields and language, default options, synonyms and rules."""

from collections.abc import Iterable, Mapping
from typing import Any

from bm25db.analysis.analyzer import Analyzer, check_language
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


def weights_of(fields: Any) -> dict[str, float] | None:
    if fields is None:
        return None
    weights = {
        name: default_weight(name) if weight is None else weight
        for name, weight in field_weights("fields", fields).items()
    }
    if not all(weights.values()) or len(weights) > MAX_FIELDS:
        raise OptionError(f"an index searches up to {MAX_FIELDS} fields, each with a weight above 0")
    return weights


def initial_settings(fields: Any, language: Any, journal: str | None) -> Settings:
    if journal not in (None, "wal", "delete"):
        raise OptionError(f"journal is 'wal', or 'delete' for a network share, not {journal!r}")
    language = check_language("english" if language is UNSET else language)
    return Settings(language, weights_of(fields), Analyzer(language).fingerprint, journal or "wal")


def refuse_contradiction(stored: Settings, fields: Any, language: Any) -> None:
    for name, has, given in (
        ("fields", stored.weights, stored.weights if fields is None else weights_of(fields)),
        ("language", stored.language, stored.language if language is UNSET else check_language(language)),
    ):
        if has != given:
            raise OptionError(f"the index has {name}={has!r}, not {given!r}; leave it out, or `rebuild` with it")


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
        if not isinstance(text, str) or phrase(check_query(text)) is None:
            raise OptionError(f"a synonym is a word or several, not {text!r:.60}")
    return list(map(check_query, texts))
