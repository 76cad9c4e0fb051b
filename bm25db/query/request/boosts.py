"""How a request's boosts and clauses meet its function scores."""

from collections.abc import Callable, Iterator

from bm25db.errors import QueryError
from bm25db.query import tree


def boosted(node: tree.Node, factor: float) -> tree.Node:
    """A boost multiplies a query's score before any function meets it, however deep the function is."""
    if not factor:
        return tree.Boost(without_functions(node), 0)
    return _each_part(node, lambda part: boosted(part, factor)) if _has_functions(node) else tree.boosted(node, factor)


def without_functions(node: tree.Node) -> tree.Node:
    """For a clause whose score is not used."""
    if isinstance(node, tree.Scored):
        return without_functions(node.node)
    return _each_part(node, without_functions) if _has_functions(node) else node


def _has_functions(node: tree.Node) -> bool:
    return isinstance(node, tree.Scored) or (isinstance(node, tree.Bool) and node.has_functions)


def _each_part(node: tree.Node, change: Callable[[tree.Node], tree.Node]) -> tree.Node:
    """Changes the scoring parts of a node that has functions."""
    if isinstance(node, tree.Scored):
        return tree.Scored(change(node.node), node.functions)
    assert isinstance(node, tree.Bool)
    return bool_of(tuple(map(change, node.must)), tuple(map(change, node.should)), node.must_not)


def bool_of(must: tuple[tree.Node, ...], should: tuple[tree.Node, ...], must_not: tuple[tree.Node, ...]) -> tree.Bool:
    return tree.Bool(must, should, (), must_not, has_functions=any(map(_has_functions, must + should)))


def check_distinct(clauses: tuple[tree.Node, ...]) -> None:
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
