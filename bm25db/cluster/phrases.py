"""Words in a row, as queries on positions."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from bm25db.cluster.schema import GAP, NOTHING, all_of, any_of
from bm25db.cluster.server import Json
from bm25db.cluster.snapshot import Statistics
from bm25db.cluster.tokens import COMPLETED, FIELD, LINE, field_id
from bm25db.search.primitives import Scope

_EVERY_COMPLETION = 10_000_000


class Stack(NamedTuple):
    """The tokens that a word of a phrase may be. The last word may also be any that has one of the `starts`."""

    tokens: tuple[str, ...]
    starts: tuple[str, ...] = ()


Placed: TypeAlias = Sequence[tuple[Stack, int]]  # Each word with its offset.


def in_a_row(snapshot: Statistics, scope: Scope, words: Placed, slop: int | None = None) -> Json:
    *finished, (last, offset) = words
    whole = finished_row(snapshot, scope, words, slop)
    if not last.starts or not all(stack.tokens for stack, _ in finished):
        return whole
    text = _spelt([*finished, (Stack(tuple(kind + one for kind in COMPLETED for one in last.starts)), offset)])
    phrase = {"match_phrase_prefix": {"words": {"query": text, "max_expansions": _EVERY_COMPLETION, "slop": slop or 0}}}
    # That kind of query cannot be tied to a field, but its finished words can.
    is_partial = len(scope.weights) < len(snapshot.weights)
    return any_of(
        whole, all_of(phrase, finished_row(snapshot, scope, finished, slop)) if is_partial and finished else phrase
    )


def finished_row(
    snapshot: Statistics, scope: Scope, words: Placed, slop: int | None = None, line: int = 0, sign: Stack | None = None
) -> Json:
    """In a searched field, without completions.

    With `line`, within one line of so many words. With `sign`, only where that stands at the first word.
    """
    if not all(stack.tokens for stack, _ in words):
        return NOTHING
    if slop is None:
        rule: Json = _exactly(words)
    else:
        gaps = words[-1][1] + slop + 1 - len(words)
        rule = {"match": {"query": " ".join("|".join(stack.tokens) for stack, _ in words), "max_gaps": gaps}}
    fields = dict(scope.weights)
    if others := [name for name in snapshot.weights if name not in fields]:
        # Each field that is named counts as a clause, so the shorter list is taken.
        relation, names = ("containing", [*fields]) if len(fields) <= len(others) else ("not_containing", others)
        rule = _filtered(rule, relation, {"match": {"query": "|".join(FIELD + field_id(name) for name in names)}})
    if line:
        ends = [(Stack((f"{LINE}{line}",)), 0), (Stack((LINE,)), line - 1)]
        rule = _filtered(rule, "contained_by", _exactly(ends[:line]))
    if sign:
        rule = _filtered(rule, "containing", _exactly([(sign, 0), *words[1:]]))
    return {"intervals": {"words": rule}}


def _exactly(words: Placed) -> Json:
    return {"match": {"query": _spelt(words), "mode": "ordered", "max_gaps": 0}}


def _filtered(rule: Json, relation: str, other: Json) -> Json:
    return {"all_of": {"intervals": [rule], "filter": {relation: other}}}


def _spelt(words: Placed) -> str:
    stacks = {offset: "|".join(stack.tokens) for stack, offset in words}
    return " ".join(stacks.get(offset, GAP) for offset in range(words[-1][1] + 1))
