"""A small subset of Elasticsearch's request body -> a query tree. Whatever is outside it is refused by name."""

import re
from collections.abc import Callable, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any

from bm25db.document import checks
from bm25db.errors import OptionError, QueryError
from bm25db.query import filters, tree
from bm25db.query.box.syntax import check_query
from bm25db.query.box.text import Interpreter
from bm25db.query.functions import MODES, MODIFIERS, parse_function
from bm25db.query.request.values import Conditions, written

_CLAUSES = ("must", "should", "filter", "must_not")
_MODIFIERS = [name for name in MODIFIERS if name != "saturation"]  # That one is ours.


def page(body: Any) -> dict[str, Any]:
    """The request's `size` and `from`, as search options."""
    body = _settings("a request", body, "query", "size", "from")
    given = {key: _checked(checks.whole, key, body[key]) for key in ("size", "from") if body.get(key) is not None}
    return {"limit": given.get("size", 10), "offset": given.get("from")}


def _checked(check: Callable[..., Any], name: str, *arguments: Any) -> Any:
    try:
        return check(name, *arguments)
    except OptionError as error:
        raise QueryError(str(error)) from None


def _settings(name: str, given: Any, *allowed: str, needs: str | None = None) -> Mapping[str, Any]:
    if not isinstance(given, Mapping):
        raise QueryError(f"{name} is an object, not {given!r:.60}")
    if unknown := [key for key in given if key not in allowed]:
        raise QueryError(f"{unknown[0]!r} is not supported in {name}; use {', '.join(allowed)}")
    if needs and needs not in given:
        raise QueryError(f"{name} needs {needs!r}")
    return given


def _only(name: str, given: Any) -> tuple[str, Any]:
    if not isinstance(given, Mapping) or len(given) != 1:
        raise QueryError(f"{name} is an object with exactly one key, not {given!r:.100}")
    ((key, value),) = given.items()
    return filters.check_key(key), value


def _boost(node: tree.Node, settings: Mapping[str, Any]) -> tree.Node:
    return _boosted(node, _checked(checks.weight, "boost", settings.get("boost", 1)))


def _patterns(entries: Any) -> dict[str, float]:
    """The names and patterns in `fields`, with their boosts. Of a repeated one, the last counts."""
    patterns = {}
    for entry in entries if isinstance(entries, list | tuple) else [entries]:
        pattern, caret, boost = filters.check_key(entry).partition("^")
        try:
            patterns[pattern] = checks.weight("boost", float(boost) if caret else 1)
        except ValueError:
            raise QueryError(f"a field's boost is a number from 0, as in 'title^2', not {entry!r}") from None
    return patterns


class RequestParser:
    """`fields` are the index's searched fields. `check_field` raises for a name that cannot be one."""

    def __init__(
        self, interpreter: Interpreter, conditions: Conditions, fields: list[str], check_field: Callable[[str], object]
    ) -> None:
        self._interpreter, self._fields, self._check_field = interpreter, fields, check_field
        self._conditions = conditions
        self.texts: dict[str, None] = {}  # What the request asks to find, in order.
        self._depth = 0

    def request(self, body: Mapping[str, Any]) -> tree.Node:
        return self._query(body.get("query", {"match_all": {}}))

    def _query(self, given: Any) -> tree.Node:
        kinds: dict[str, Callable[[Any], tree.Node]] = {
            "match": self._match,
            "multi_match": self._multi_match,
            "match_all": lambda body: _boost(tree.Where(filters.EVERYTHING, 1), _settings("match_all", body, "boost")),
            "bool": self._bool,
            "term": self._term,
            "terms": self._terms,
            "range": self._range,
            "function_score": self._function_score,
        }
        kind, body = _only("a query", given)
        _settings("a query", given, *kinds)
        self._depth += 1
        if self._depth > filters.MAX_NESTING:
            raise QueryError(f"the request nests more than {filters.MAX_NESTING} deep")
        node = kinds[kind](body)
        self._depth -= 1
        return node

    def _match(self, body: Any) -> tree.Node:
        field, given = _only("match", body)
        given = given if isinstance(given, Mapping) else {"query": given}
        settings = _settings("match", given, "query", "operator", "boost", needs="query")
        self._conditions.check_words(field)
        return _boost(self._text(settings, field), settings)

    def _text(self, settings: Mapping[str, Any], field: str) -> tree.Node:
        self._check_field(field)
        operator = _checked(checks.choice, "operator", str(settings.get("operator", "or")).lower(), "or", "and")
        text = check_query(written(field, settings["query"]))
        self.texts[text] = None
        node = self._interpreter._replace(match_all=operator == "and").node(text)
        return tree.Fields(node, ((field, 1.0),), alone=True)

    def _multi_match(self, body: Any) -> tree.Node:
        allowed = "query", "fields", "type", "tie_breaker", "operator", "boost"
        settings = _settings("multi_match", body, *allowed, needs="query")
        kind = _checked(checks.choice, "type", settings.get("type", "best_fields"), "best_fields", "most_fields")
        tie_breaker = _checked(checks.share, "tie_breaker", settings.get("tie_breaker", int(kind == "most_fields")))
        boosts: dict[str, float] = {}
        for pattern, factor in _patterns(settings.get("fields") or "*").items():
            self._conditions.check_words(pattern)
            only_stars = re.sub(r"[?[]", r"[\g<0>]", pattern)  # Nothing else is a wildcard.
            names = [name for name in self._fields if fnmatchcase(name, only_stars)] if "*" in pattern else [pattern]
            for name in names:
                boosts[name] = boosts.get(name, 1) * factor
        options = tuple(tree.boosted(self._text(settings, name), factor) for name, factor in boosts.items())
        return _boost(tree.Best(options, tie_breaker), settings)

    def _bool(self, body: Any) -> tree.Node:
        settings = _settings("bool", body, *_CLAUSES, "minimum_should_match", "boost")

        def clauses(key: str) -> tuple[tree.Node, ...]:
            given = settings.get(key, [])
            return tuple(map(self._query, given if isinstance(given, list | tuple) else [given]))

        must, should, filtering = clauses("must"), clauses("should"), clauses("filter")
        _check_distinct(must)
        _check_distinct(should)
        wanted = dict(self.texts)
        must_not, self.texts = tuple(map(_without_functions, clauses("must_not"))), wanted
        must += tuple(_boosted(node, 0) for node in filtering)
        needed = str(settings.get("minimum_should_match", 0))
        if needed not in ("0", "1"):
            raise QueryError(f"minimum_should_match is supported only as 0 or 1, not {needed:.60}")
        if needed == "1" and (must or should):
            must, should = (*must, _bool_of((), should, ())), ()
        if not (must or should):
            must = (tree.Where(filters.EVERYTHING, 0 if must_not else 1),)
        return _boost(_bool_of(must, should, must_not), settings)

    def _term(self, body: Any) -> tree.Node:
        key, given = _only("term", body)
        given = given if isinstance(given, Mapping) else {"value": given}
        settings = _settings("term", given, "value", "boost", needs="value")
        return _boost(self._conditions.terms("term", key, [settings["value"]]), settings)

    def _terms(self, body: Any) -> tree.Node:
        keys = {key: value for key, value in body.items() if key != "boost"} if isinstance(body, Mapping) else body
        key, values = _only("terms", keys)
        if not isinstance(values, list | tuple):
            raise QueryError(f"terms takes a list of values, not {values!r:.60}")
        return _boost(self._conditions.terms("terms", key, values), body)

    def _range(self, body: Any) -> tree.Node:
        key, given = _only("range", body)
        settings = _settings("range", given, "gt", "gte", "lt", "lte", "boost")
        bounds = {relation: bound for relation, bound in settings.items() if relation != "boost"}
        return _boost(self._conditions.range(key, bounds), settings)

    def _function_score(self, body: Any) -> tree.Node:
        allowed = "query", "field_value_factor", "boost_mode", "boost"
        settings = _settings("function_score", body, *allowed, needs="field_value_factor")
        keys = "field", "factor", "modifier", "missing"
        factor = _settings("field_value_factor", settings["field_value_factor"], *keys, needs="field")
        mode = _checked(checks.choice, "boost_mode", settings.get("boost_mode", "multiply"), *MODES)
        _checked(checks.choice, "modifier", factor.get("modifier", "none"), *_MODIFIERS)
        self._conditions.check_numbers(filters.check_key(factor["field"]))
        function = parse_function({"missing": None, **factor, "mode": mode, "strict": True})
        node = self.request(settings)
        return _boost(tree.Scored(_without_functions(node) if mode == "replace" else node, (function,)), settings)


def _boosted(node: tree.Node, factor: float) -> tree.Node:
    """A boost multiplies a query's score before any function meets it, however deep the function is."""
    if not factor:
        return tree.Boost(_without_functions(node), 0)
    return _each_part(node, lambda part: _boosted(part, factor)) if _has_functions(node) else tree.boosted(node, factor)


def _without_functions(node: tree.Node) -> tree.Node:
    """For a clause whose score is not used."""
    if isinstance(node, tree.Scored):
        return _without_functions(node.node)
    return _each_part(node, _without_functions) if _has_functions(node) else node


def _has_functions(node: tree.Node) -> bool:
    return isinstance(node, tree.Scored) or (isinstance(node, tree.Bool) and node.has_functions)


def _each_part(node: tree.Node, change: Callable[[tree.Node], tree.Node]) -> tree.Node:
    """Changes the scoring parts of a node that has functions."""
    if isinstance(node, tree.Scored):
        return tree.Scored(change(node.node), node.functions)
    assert isinstance(node, tree.Bool)
    return _bool_of(tuple(map(change, node.must)), tuple(map(change, node.should)), node.must_not)


def _bool_of(must: tuple[tree.Node, ...], should: tuple[tree.Node, ...], must_not: tuple[tree.Node, ...]) -> tree.Bool:
    return tree.Bool(must, should, (), must_not, has_functions=any(map(_has_functions, must + should)))


def _check_distinct(clauses: tuple[tree.Node, ...]) -> None:
    """The server merges equal clauses into one with their boosts added up, which changes what a function gives."""
    scored = [_without_boosts(part) for clause in clauses for part in _flattened(clause) if _has_functions(part)]
    if len(set(scored)) < len(scored):
        raise QueryError("the same function_score twice in one bool is not supported")


def _flattened(node: tree.Node) -> Iterator[tree.Node]:
    if isinstance(node, tree.Bool) and not node.must_not and (not node.must or len(node.must + node.should) == 1):
        for part in node.must + node.should:
            yield from _flattened(part)
    else:
        yield node


def _without_boosts(node: tree.Node) -> tree.Node:
    if isinstance(node, tree.Boost):
        return _without_boosts(node.node)
    return _each_part(node, _without_boosts) if _has_functions(node) else node
