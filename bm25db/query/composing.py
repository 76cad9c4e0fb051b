"""A `Q` -> the nodes that typed text would give."""

from collections.abc import Callable, Iterator, Mapping

from bm25db.query.box.syntax import Parsed
from bm25db.query.box.text import Interpreter
from bm25db.query.box.units import phrase
from bm25db.query.built import Q
from bm25db.query.tree import ALL, NOTHING, Bool, Fields, Node, Where, boosted


class Composer:
    """`reading` gives the interpreter for a text, and `weights` those of a field. `prefix` is the search's option."""

    def __init__(
        self, reading: Callable[[str], Interpreter], weights: Callable[[str], Mapping[str, float]], prefix: bool
    ) -> None:
        self._reading, self._weights, self._prefix = reading, weights, prefix

    def compose(self, query: Q) -> tuple[Parsed, Interpreter]:
        """The interpreter is the one for the bonuses. As in typed text, words for a field count only failing others."""
        node = self._node(query) if _is_loose(query) or query._kind == "and" else self._all((query,))
        wanted = list(_wanted(query))
        wanted = [one for one in wanted if "field" not in one._settings] or wanted
        wording = " ".join(dict.fromkeys(one._text for one in wanted))
        last = wanted[-1] if wanted else query
        return Parsed(node, wording, self._is_unfinished(last), wording), self._interpreter(last)

    def _node(self, query: Q, excluded: bool = False) -> Node:
        if query._kind in ("and", "not"):
            return self._all(query._parts if query._kind == "and" else (query,), excluded)
        if query._kind == "or":
            return Bool(should=tuple(self._node(part, excluded) for part in query._parts))
        if query._kind == "where":
            return Where(query._filter)
        settings = query._settings
        if query._kind == "phrase":
            exact, protected = not settings.get("inflected"), self._reading(query._text).analyzer.protected
            node = phrase(query._text, settings.get("slop") or None, exact=exact, protected=protected) or NOTHING
        else:  # The search's `prefix` and `fuzzy` are there to find more, so they widen no exclusion.
            prefix = query._kind == "prefix" if excluded else self._is_unfinished(query)
            node = self._interpreter(query, excluded).node(query._text, prefix, settings.get("edits"))
        if "field" in settings:
            weights = self._weights(settings["field"])
            node = Fields(node, tuple(weights.items())) if weights else NOTHING
        return boosted(node, settings.get("boost", 1))

    def _all(self, parts: tuple[Q, ...], excluded: bool = False) -> Bool:
        loose = [self._node(part, excluded) for part in parts if _is_loose(part)]
        if len(loose) == 1:  # A search by meaning can do without these words, but not without the other parts.
            loose = [Bool(should=(loose[0],), plain=True)]
        others = [self._node(part, excluded) for part in parts if part._kind != "not" and not _is_loose(part)]
        must_not = tuple(self._node(part._parts[0], True) for part in parts if part._kind == "not")
        return Bool(must=(*loose, *others) or (ALL,), must_not=must_not)

    def _interpreter(self, query: Q, excluded: bool = False) -> Interpreter:
        usual = self._reading(query._text)
        match_all = query._settings["match"] == "all" if "match" in query._settings else usual.match_all
        fuzzy = usual.is_typed if query._kind == "fuzzy" else usual.fuzzy and not excluded
        return usual._replace(match_all=match_all, fuzzy=fuzzy)

    def _is_unfinished(self, query: Q) -> bool:
        return query._kind == "prefix" or (self._prefix and query._kind != "phrase")


def _is_loose(query: Q) -> bool:
    """Whether it has nothing but words: no filter, field or exclusion."""
    return query._kind not in ("where", "not") and "field" not in query._settings and all(map(_is_loose, query._parts))


def _wanted(query: Q) -> Iterator[Q]:
    """Its words and phrases that are not excluded."""
    if query._text:
        yield query
    for part in query._parts if query._kind != "not" else ():
        yield from _wanted(part)
