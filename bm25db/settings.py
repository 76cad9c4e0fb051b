"""What an index stores besides documents: its fields and language, default options, synonyms and rules."""

from collections.abc import Iterable, Mapping
from typing import Any

from bm25db.analysis.analyzer import Analyzer, check_language
from bm25db.errors import OptionError
from bm25db.learning.log import plain
from bm25db.pipeline.ranking import with_defaults
from bm25db.query.options import STORABLE, field_weights, parse_options
from bm25db.query.syntax import check_query
from bm25db.query.text import phrase
from bm25db.search import policy
from bm25db.search.retrieval import searched_fields
from bm25db.store.store import Store
from bm25db.store.tables import resources
from bm25db.store.tables.state import MAX_FIELDS, State, default_weight
from bm25db.store.upkeep.reanalysis import rebuild as reindex

UNSET: Any = type("Unset", (), {"__repr__": lambda _: "..."})()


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


def initial_state(fields: Any, language: Any, journal: str | None) -> State:
    if journal not in (None, "wal", "delete"):
        raise OptionError(f"journal is 'wal', or 'delete' for a network share, not {journal!r}")
    language = check_language("english" if language is UNSET else language)
    return State(language, weights_of(fields), Analyzer(language).fingerprint, journal or "wal")


def refuse_contradiction(state: State, fields: Any, language: Any) -> None:
    for name, stored, given in (
        ("fields", state.weights, state.weights if fields is None else weights_of(fields)),
        ("language", state.language, state.language if language is UNSET else check_language(language)),
    ):
        if stored != given:
            raise OptionError(f"the index has {name}={stored!r}, not {given!r}; leave it out, or `rebuild` with it")


def rebuild(store: Store, fields: Any, language: Any, salvage: bool) -> list[str]:
    with store.write(repairing=True) as writer:
        state = writer.state
        analyzer = Analyzer(state.language if language is UNSET else check_language(language))
        if fields is not UNSET:
            if state.embedding and not state.embedding.fields and state.weights != weights_of(fields):
                state.embedding.fields = list(state.weights or state.fields)  # The vectors stay those of their text.
            state.weights = weights_of(fields)
            state.defaults.pop("fields", None)
        with writer.guarded():
            return reindex(writer, analyzer, salvage)


def configure(store: Store, options: Mapping[str, Any]) -> None:
    parsed = parse_options(options)
    if unfit := [name for name in options if name not in STORABLE or callable(options[name])]:
        raise OptionError(f"{unfit[0]!r} cannot be stored; those that can are {', '.join(STORABLE)}, and no function")
    with store.write() as writer, store.read() as reader:
        searched_fields(reader, parsed.fields)
        if rerank := options.get("rerank", reader.state.defaults.get("rerank")):
            with_defaults(reader, {**options, "rerank": rerank})  # The ranker must exist, and agree.
        if parsed.mode != "keyword" and reader.state.embedding is None:
            raise OptionError("the index has no vectors; `embed` it first")
        merged = writer.state.defaults | plain(options) | ({"fields": parsed.fields} if parsed.fields else {})
        writer.state.defaults = {name: value for name, value in merged.items() if value is not None}
        writer.dirty = True


def set_synonyms(store: Store, synonyms: Iterable[Iterable[str]] | Mapping[str, Iterable[str]]) -> None:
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
    _store(store, "synonyms", {text: list(others) for text, others in rules.items()})


def _texts(given: Any) -> list[str]:
    texts = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    for text in texts:
        if not isinstance(text, str) or phrase(check_query(text)) is None:
            raise OptionError(f"a synonym is a word or several, not {text!r:.60}")
    return list(map(check_query, texts))


def set_rule(store: Store, query: str, pin: Any, hide: Any) -> None:
    ids = parse_options({"pin": pin, "hide": hide})
    with store.write() as writer:
        rules = resources.read(writer.db, writer.state, "rules") or {}
        rules[policy.rule_key(check_query(query))] = {"pin": ids.pin, "hide": ids.hide}
        _store(store, "rules", {key: rule for key, rule in rules.items() if rule["pin"] or rule["hide"]})


def _store(store: Store, name: str, value: Any) -> None:
    with store.write() as writer:
        resources.write(writer.db, writer.state, name, value)
        writer.dirty = True
