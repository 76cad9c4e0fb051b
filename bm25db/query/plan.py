"""Text, options and requests -> a plan: a frozen value that says what to find, and names no storage."""

from collections.abc import Mapping
from typing import Any, Protocol

from msgspec import Struct
from msgspec.structs import replace

from bm25db.analysis.analyzer import Analyzer
from bm25db.analysis.folding import fold, normalize
from bm25db.errors import ModelError, QueryError
from bm25db.query import tree
from bm25db.query.box.bonuses import with_bonuses
from bm25db.query.box.keys import KeyCatalog, Keys, nameable_fields
from bm25db.query.box.syntax import Parsed, check_query, parse
from bm25db.query.box.text import Interpreter, SynonymTable, near_pairs
from bm25db.query.built import Q, from_logged, is_logged
from bm25db.query.composing import Composer
from bm25db.query.options import DEFAULTS, SCORING, STORABLE, Options
from bm25db.query.request import translating
from bm25db.query.request.values import Conditions, ValueCatalog

MAX_LOOSE_LENGTH = 1000  # A longer query is a pasted text, in which only what is written matches.


class Catalog(KeyCatalog, Protocol):
    """What planning needs to know about an index."""

    analyzer: Analyzer

    def synonyms(self) -> SynonymTable | None: ...

    def rules(self) -> Mapping[str, Mapping[str, list[str]]]:
        """The ids to pin and hide, by `rule_key`."""

    def ranker_options(self) -> Mapping[str, Any] | None:
        """The scoring options that the ranker was trained with, if it was. Raises ModelError if none can serve."""

    def has_fit_ranker(self) -> bool:
        """Whether there is a ranker that was trained under today's definitions, or none and a log."""

    def may_be_field(self, name: str) -> bool:
        """Whether a name that is not among `weights` is a field that has no words yet."""


class RequestCatalog(Catalog, ValueCatalog, Protocol):
    """What planning a request needs to know."""


class Plan(Struct, frozen=True):
    text: str  # As it was typed. It is empty for a request, and tells how a `Q` was built.
    question: str  # What a reranker is asked.
    asked: tree.Node  # Decides which documents match.
    scored: tree.Node  # Matches the same, and has the bonuses and the way of combining fields too.
    weights: dict[str, float]
    pin: tuple[str, ...]
    hide: tuple[str, ...]
    options: Options
    given: Mapping[str, Any]  # The options before they were checked, for the log.
    words: str = ""  # The text without its filters, which is what gets embedded.
    finds_numbers: bool = False  # Whether the text reaches stored numbers too, as it does if nobody chose the fields.


def plan_search(catalog: Catalog, query: Any, given: Mapping[str, Any]) -> Plan:
    if type(query) is not str and is_logged(query):
        query = from_logged(query["Q"])
    built = query if isinstance(query, Q) else None
    # Plain words alone are one query with their text, and have its rule.
    text = check_query(query) if built is None else built._text if built == Q(built._text) else repr(built)
    merged = _with_mode(with_defaults(catalog, given), given, has_words=bool(text.strip()))
    options = Options(merged)
    weights = searched_fields(catalog, options.fields)
    is_typed = len(text) <= MAX_LOOSE_LENGTH
    interpreter = _interpreter(catalog, options, is_typed)
    if built is not None:
        parsed, interpreter = _composer(catalog, options, nameable_fields(catalog, weights, given)).compose(built)
    elif not text.strip():
        lists_all = (options.where is not None or options.within is not None or options.sort) and options.vector is None
        parsed = Parsed(tree.ALL if lists_all else tree.NOTHING, "", False, text)
    elif options.syntax:
        parsed = parse(text, interpreter, Keys(catalog, weights, options, given), options.prefix)
    else:
        parsed = Parsed(interpreter.node(text, options.prefix), text, options.prefix, text)
    node, wording, prefix, words, _ = parsed
    scored = _scored(node, words, catalog, weights, options)
    if options.bonuses:
        scored = with_bonuses(scored, wording, prefix, interpreter, weights, tree.least_boost(node))
    rules = catalog.rules()
    rule = rules.get(rule_key(text), {}) if rules else {}
    pin, hide = (*options.pin, *rule.get("pin", ())), (*options.hide, *rule.get("hide", ()))
    numbers = not catalog.names_fields and given.get("fields") is None and len(weights) == len(catalog.weights)
    return Plan(text, words, node, scored, weights, pin, hide, options, merged, words, numbers)


def keys_of(catalog: Catalog, fields: Any) -> Keys:
    """What typed text may reach in a search with this value of the option `fields`."""
    options = Options(with_defaults(catalog, {"fields": fields, "rerank": False}))
    return Keys(catalog, searched_fields(catalog, options.fields), options, {"fields": fields})


def plan_request(catalog: RequestCatalog, body: Any, given: Mapping[str, Any]) -> Plan:
    """A request says all about its own ranking, so of the index's defaults only k1 and b apply."""
    neutral = {name: DEFAULTS[name] for name in STORABLE if name not in ("k1", "b")}
    neutral["mode"] = "keyword" if given.get("vector") is None else "hybrid"
    merged = with_defaults(catalog, {**neutral, **translating.page(body), **given})
    options = Options(merged)
    translator = translating.RequestParser(
        _interpreter(catalog, options),
        Conditions(catalog, options),
        list(searched_fields(catalog, options.fields)),
        lambda name: searched_fields(catalog, {name: None}),
    )
    node = translator.request(body)
    if options.rerank not in (False, "learned") and not translator.texts:
        raise QueryError("a reranker needs a query's text, and this request has no `match` or `multi_match`")
    return _plan_of(node, " ".join(translator.texts), catalog, options, merged)


def plan_similar(catalog: Catalog, id: str, node: tree.Node, text: str, given: Mapping[str, Any]) -> Plan:
    """`node` has the telling words of the document with this id, and `text` is all its text."""
    merged = with_defaults(catalog, {"rerank": False, **given})
    plan = _plan_of(node, text, catalog, Options(merged), merged)
    return replace(plan, hide=(id, *plan.hide))


def _plan_of(node: tree.Node, question: str, catalog: Catalog, options: Options, given: Mapping[str, Any]) -> Plan:
    weights = searched_fields(catalog, options.fields)
    scored = _scored(node, "", catalog, weights, options)
    return Plan("", question, node, scored, weights, options.pin, options.hide, options, given)


def with_defaults(catalog: Catalog, given: Mapping[str, Any]) -> dict[str, Any]:
    """The caller's options over the index's. A learned ranker brings the scoring that it was trained on."""
    given = {name: value for name, value in given.items() if value is not None or name == "limit"}
    if not catalog.defaults and "rerank" not in given:
        return given
    merged = dict(catalog.defaults)
    merged.pop("operators", None)  # They were checked when they were stored, and only a query with a colon reads them.
    if merged.get("rerank") == "learned" and not catalog.has_fit_ranker():  # An upgrade must not stop every search.
        del merged["rerank"]
    if "fields" in merged:  # Stored weights must not hide a field that came later.
        names = [name for name in catalog.weights if name in merged["fields"] or name not in catalog.named_only]
        merged["fields"] = {name: merged["fields"].get(name) for name in names} or None
    is_learned = isinstance(rerank := given.get("rerank", merged.get("rerank")), str) and rerank == "learned"
    if is_learned and (scoring := catalog.ranker_options()) is not None:
        merged = {name: value for name, value in merged.items() if name not in SCORING} | dict(scoring)
        trained, asked = Options(merged), Options(merged | {name: given[name] for name in SCORING if name in given})
        if differing := [name for name in SCORING if getattr(trained, name) != getattr(asked, name)]:
            raise ModelError(
                f"the ranker was trained with another {differing[0]!r}; leave that out, or `train` with it"
            )
    return merged | given


def _with_mode(merged: dict[str, Any], given: Mapping[str, Any], has_words: bool) -> dict[str, Any]:
    """A caller who passes a vector and no mode wants the vector to be used."""
    if "vector" in merged and given.get("mode") is None and merged.get("mode", "keyword") == "keyword":
        return merged | {"mode": "hybrid" if has_words else "semantic"}
    return merged


def searched_fields(catalog: Catalog, chosen: Mapping[str, float | None] | None) -> dict[str, float]:
    weights = catalog.weights
    if chosen is None:
        return (
            {name: weights[name] for name in weights if name not in catalog.named_only}
            if catalog.named_only
            else weights
        )
    if unknown := [name for name in chosen if name not in weights and not catalog.may_be_field(name)]:
        raise QueryError(f"{min(unknown)!r} is not a searched field; those are {', '.join(weights)}")
    return {name: weight or weights[name] for name, weight in chosen.items() if weight != 0 and name in weights}


def rule_key(query: str) -> str:
    """A rule holds for its query in any case, with or without accents and extra spaces."""
    return " ".join(map(fold, normalize(query).casefold().split()))


def _interpreter(catalog: Catalog, options: Options, is_typed: bool = False) -> Interpreter:
    synonyms = catalog.synonyms() if options.synonyms else None
    return Interpreter(
        catalog.analyzer,
        options.match == "all",
        options.fuzzy and is_typed,
        synonyms,
        options.spellings and is_typed,
        is_typed,
    )


def _composer(catalog: Catalog, options: Options, weights: Mapping[str, float]) -> Composer:
    def weights_of(name: str) -> dict[str, float]:
        if name not in weights and (name in catalog.weights or not catalog.may_be_field(name)):
            raise QueryError(f"{name!r} is not a searched field; those are {', '.join(weights)}")
        return {name: weights[name]} if name in weights else {}

    short, long = _interpreter(catalog, options, True), _interpreter(catalog, options)
    return Composer(lambda text: short if len(text) <= MAX_LOOSE_LENGTH else long, weights_of, options.prefix)


def _scored(node: tree.Node, text: str, catalog: Catalog, weights: dict[str, float], options: Options) -> tree.Node:
    """`combine` and `proximity` change scores, never which documents match."""
    if options.combine != "bm25f":
        weights = dict(tree.named_fields(node)) | weights
        fields = tuple(tree.boosted(tree.in_field(node, name), weight) for name, weight in weights.items())
        best = tree.Best(fields, options.tie_breaker if options.combine == "best_fields" else 1)
        node = tree.Bool(must=(tree.Boost(node, 0),), bonus=(best,))
    if options.proximity:
        node = node if isinstance(node, tree.Bool) else tree.Bool(must=(node,))
        pairs = near_pairs(text, catalog.analyzer)
        node = replace(node, bonus=(*node.bonus, *(tree.Boost(pair, options.proximity / 2) for pair in pairs)))
    return node
