"""Words in a row, as queries on positions."""

from collections.abc import Sequence
from typing import TypeAlias

from bm25db.cluster.schema import GAP, all_of
from bm25db.cluster.server import Json
from bm25db.cluster.tokens import COMPLETED, FIELD, LINE, field_id
from bm25db.cluster.words import Scope
from bm25db.search.words.expansion import prefixes

Placed: TypeAlias = Sequence[tuple[Sequence[str], int]]  # The tokens that each word may be, and its offset.

_EVERY_COMPLETION = 10_000_000


def in_a_row(scope: Scope, words: Placed, slop: int | None = None, line: int = 0) -> Json:
    """In a searched field. With `line`, within one line of so many words."""
    if slop is None:
        rule: Json = _exactly(words)
    else:
        gaps = words[-1][1] + slop + 1 - len(words)
        rule = {"match": {"query": " ".join("|".join(tokens) for tokens, _ in words), "max_gaps": gaps}}
    if others := [name for name in scope.snapshot.weights if name not in scope.weights]:
        # Each field that is named counts as a clause, so the shorter list is taken.
        relation, names = (
            ("containing", [*scope.weights]) if len(scope.weights) <= len(others) else ("not_containing", others)
        )
        rule = _filtered(rule, relation, {"match": {"query": "|".join(FIELD + field_id(name) for name in names)}})
    if line:
        ends = [([f"{LINE}{line}"], 0), ([LINE], line - 1)]
        rule = _filtered(rule, "contained_by", _exactly(ends[:line]))
    return {"intervals": {"words": rule}}


def _exactly(words: Placed) -> Json:
    return {"match": {"query": _spelt(words), "mode": "ordered", "max_gaps": 0}}


def _filtered(rule: Json, relation: str, other: Json) -> Json:
    return {"all_of": {"intervals": [rule], "filter": {relation: other}}}


def before_completion(
    scope: Scope, finished: Placed, start: str, offset: int, slop: int | None = None, kinds: str = COMPLETED
) -> Json:
    """The finished words, and at `offset` any word that starts so."""
    text = _spelt([*finished, ([kind + one for kind in kinds for one in sorted(prefixes(start))], offset)])
    phrase = {"query": text, "max_expansions": _EVERY_COMPLETION, "slop": slop or 0}
    # That kind of query cannot be tied to a field, but its finished words can.
    fields = [in_a_row(scope, finished, slop)] if scope.is_partial and finished else []
    return all_of({"match_phrase_prefix": {"words": phrase}}, *fields)


def _spelt(words: Placed) -> str:
    stacks = {offset: "|".join(tokens) for tokens, offset in words}
    return " ".join(stacks.get(offset, GAP) for offset in range(words[-1][1] + 1))
