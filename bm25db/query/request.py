"""A small subset of Elasticsearch's request body -> a query tree. Whatever is outside it is refused by name."""

import json
import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatchcase
from typing import Any

from bm25db.errors import QueryError
from bm25db.query import filters, tree
from bm25db.query.checks import choice, share, weight
from bm25db.query.functions import MODES, parse_function
from bm25db.query.syntax import check_query
from bm25db.query.text import Interpreter

_CLAUSES = ("must", "should", "filter", "must_not")
_LITERAL = re.compile(r"true|false|-?(?:0|[1-9][0-9]{0,30})(?:\.[0-9]{1,30})?")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def page(body: Any) -> dict[str, Any]:
    """The request's `size` and `from`, as search options."""
    body = _settings("a request", body, "query", "size", "from")
    return {"limit": 10 if body.get("size") is None else body["size"], "offset": body.get("from")}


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
    return tree.boosted(node, weight("boost", settings.get("boost", 1)))


def _value(value: Any) -> Any:
    if value is None or isinstance(value, Mapping | list):
        raise QueryError(f"a term or bound is text, a number or a boolean, not {value!r:.60}")
    return value


def _as_json(value: Any) -> Any:
    return json.loads(value) if isinstance(value, str) and _LITERAL.fullmatch(value) else value


def _readings(value: Any) -> list[Any]:
    """Elasticsearch converts a term to its field's type. Our keys have none, so it stands for each."""
    return [_value(value), json.dumps(value) if isinstance(value, int | float) else _as_json(value)]


class Translator:
    """`fields` are the index's searched fields. `check_field` raises for a name that cannot be one."""

    def __init__(self, interpreter: Interpreter, fields: list[str], check_field: Callable[[str], object]) -> None:
        self._interpreter, self._fields, self._check_field = interpreter, fields, check_field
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
        return _boost(self._text(settings, field), settings)

    def _text(self, settings: Mapping[str, Any], field: str) -> tree.Node:
        self._check_field(field)
        operator = choice("operator", str(settings.get("operator", "or")).lower(), "or", "and")
        text = check_query(str(_value(settings["query"])))
        self.texts[text] = None
        node = self._interpreter._replace(match_all=operator == "and").node(text)
        return tree.Fields(node, ((field, 1.0),), alone=True)

    def _multi_match(self, body: Any) -> tree.Node:
        allowed = "query", "fields", "type", "tie_breaker", "operator", "boost"
        settings = _settings("multi_match", body, *allowed, needs="query")
        kind = choice("type", settings.get("type", "best_fields"), "best_fields", "most_fields")
        tie_breaker = share("tie_breaker", settings.get("tie_breaker", int(kind == "most_fields")))
        boosts: dict[str, float] = {}
        entries = settings.get("fields") or ["*"]
        for entry in entries if isinstance(entries, list | tuple) else [entries]:
            pattern, caret, boost = filters.check_key(entry).partition("^")
            try:
                factor = weight("boost", float(boost) if caret else 1)
            except ValueError:
                raise QueryError(f"a field's boost is a number from 0, as in 'title^2', not {entry!r}") from None
            for name in [name for name in self._fields if fnmatchcase(name, pattern)] if "*" in pattern else [pattern]:
                boosts[name] = boosts.get(name, 1) * factor
        options = tuple(tree.boosted(self._text(settings, name), factor) for name, factor in boosts.items())
        return _boost(tree.Best(options, tie_breaker), settings)

    def _bool(self, body: Any) -> tree.Node:
        settings = _settings("bool", body, *_CLAUSES, "minimum_should_match", "boost")

        def clauses(key: str) -> tuple[tree.Node, ...]:
            given = settings.get(key, [])
            return tuple(map(self._query, given if isinstance(given, list | tuple) else [given]))

        must, should, filtering = clauses("must"), clauses("should"), clauses("filter")
        wanted = dict(self.texts)
        must_not, self.texts = clauses("must_not"), wanted
        must += tuple(tree.Boost(node, 0) for node in filtering)
        needed = str(settings.get("minimum_should_match", 0))
        if needed not in ("0", "1"):
            raise QueryError(f"minimum_should_match is supported only as 0 or 1, not {needed:.60}")
        if needed == "1":
            must, should = (*must, tree.Bool(should=should)), ()
        if not (must or should):
            must = (tree.Where(filters.EVERYTHING, 0 if must_not else 1),)
        return _boost(tree.Bool(must, should, (), must_not), settings)

    def _term(self, body: Any) -> tree.Node:
        key, given = _only("term", body)
        given = given if isinstance(given, Mapping) else {"value": given}
        settings = _settings("term", given, "value", "boost", needs="value")
        return _boost(self._where(key, {"in": _readings(settings["value"])}), settings)

    def _terms(self, body: Any) -> tree.Node:
        keys = {key: value for key, value in body.items() if key != "boost"} if isinstance(body, Mapping) else body
        key, values = _only("terms", keys)
        if not isinstance(values, list | tuple):
            raise QueryError(f"terms takes a list of values, not {values!r:.60}")
        return _boost(self._where(key, {"in": [one for value in values for one in _readings(value)]}), body)

    def _range(self, body: Any) -> tree.Node:
        key, given = _only("range", body)
        settings = _settings("range", given, "gt", "gte", "lt", "lte", "boost")
        bounds = {name: _value(bound) for name, bound in settings.items() if name != "boost" and bound is not None}
        for bound in bounds.values():
            if isinstance(bound, str) and (
                bound == "now" or bound.startswith(("now-", "now+", "now/")) or "||" in bound
            ):
                raise QueryError(f"date math such as {bound!r} is not supported; give a date")
        conditions = [bounds or {"exists": True}]
        numbers = {name: _as_json(bound) for name, bound in bounds.items()}
        if bounds and all(type(bound) in (int, float) for bound in numbers.values()):
            conditions = [numbers, *([bounds] if all(isinstance(bound, str) for bound in bounds.values()) else [])]
            if all(
                type(bound) is not str and abs(bound) < 6e13 for bound in bounds.values()
            ):  # On a date, milliseconds.
                conditions.append({name: _EPOCH + timedelta(milliseconds=bound) for name, bound in bounds.items()})
        return _boost(self._where(key, *conditions), settings)

    def _where(self, key: str, *conditions: Mapping[str, Any]) -> tree.Node:
        """Stored values are whole, as under a `.keyword` subfield."""
        keys = ("id", "_id") if key == "_id" else (key.removesuffix(".keyword"),)
        return tree.Where(
            filters.Or(tuple(filters.condition(one, condition) for one in keys for condition in conditions)), 1
        )

    def _function_score(self, body: Any) -> tree.Node:
        allowed = "query", "field_value_factor", "boost_mode", "boost"
        settings = _settings("function_score", body, *allowed, needs="field_value_factor")
        factor = _settings(
            "field_value_factor",
            settings["field_value_factor"],
            "field",
            "factor",
            "modifier",
            "missing",
            needs="field",
        )
        mode = choice("boost_mode", settings.get("boost_mode", "multiply"), *MODES)
        function = parse_function({"missing": None, **factor, "mode": mode, "strict": True})
        return _boost(tree.Scored(self.request(settings), (function,)), settings)
