"""Joining the clauses of typed text: by NOT, AND and OR, and by standing side by side."""

from itertools import groupby, islice
from typing import NamedTuple

import regex
from msgspec.structs import replace

from bm25db.analysis import words
from bm25db.query.box.text import BoolBuilder, Interpreter
from bm25db.query.box.units import phrase
from bm25db.query.tree import ALL, Bool, Node

_SWITCH = regex.compile(r"-(?:[a-z]{1,2}|[b-df-hj-np-tv-z]{3,5}|[A-Z]\w{0,3})")
_QUOTED_WORDS = 4  # How much of an operand is compared with the documents, to tell a quotation.


class Clause(NamedTuple):
    start: int
    end: int
    node: Node | None = None  # None for plain words, which are read together with their neighbours.
    sign: str = ""
    bonus: tuple[Node, ...] = ()
    keyed: bool = False  # Whether it consists of `key:value` clauses, which makes it required.


class Joiner:
    """With `prefix`, the text's last word is unfinished."""

    def __init__(self, text: str, interpreter: Interpreter, prefix: bool) -> None:
        self._text, self._interpreter, self._prefix = text, interpreter, prefix
        self.keyed: list[tuple[int, int]] = []  # Where such clauses are. They may overlap.

    def _noted(self, clause: Clause) -> Clause:
        if clause.keyed:
            self.keyed.append((clause.start, clause.end))
        return clause

    def _quotation(self, start: int, end: int) -> Node | None:
        """The documents that have just these characters."""
        written = self._text[start:end]
        return phrase(written, literal=written, prefix=self._is_typing(end))

    def _excluded(self, clause: Clause, flag: bool) -> Clause:
        """An exclusion spares, and favours, the documents that say just what was typed: "rm -rf", "404 NOT FOUND"."""
        assert clause.node is not None
        written = self._opening(clause.start, clause.end)
        start = max(0, clause.start - 300)
        context = list(words.locate(self._text[start : clause.start]))[-1:]
        if flag and _SWITCH.fullmatch(written):  # It counts wherever it stands in the command.
            context = []
        begin = start + context[0].start if context else clause.start
        quotation = phrase(self._text[begin : clause.start] + written, literal=" " + written if flag else None)
        if clause.keyed:  # `NOT sent:*` must not spare every "not sent".
            quotation = self._quotation(clause.start, clause.end)
        if quotation is None:
            return clause._replace(sign="-")
        return clause._replace(sign="-", node=Bool(must=(clause.node,), must_not=(quotation,)), bonus=(quotation,))

    def _opening(self, start: int, end: int) -> str:
        """The text of an operator and its operand, up to the end of its first few words."""
        found = list(islice(words.locate(self._text[start : min(end, start + 2000)]), _QUOTED_WORDS))
        return self._text[start : start + found[-1].end] if found else ""

    def _group(self, clauses: list[Clause]) -> Clause | None:
        """NOT binds tightest, then AND, then OR, and standing side by side loosest."""
        clauses = self._negations(clauses)
        clauses = self._joined(self._joined(clauses, "AND"), "OR")
        if not clauses:
            return None
        start, end = clauses[0].start, clauses[-1].end
        bonus = [node for clause in clauses for node in clause.bonus]
        keyed = _are_keyed(clauses)
        if all(clause.sign == "-" for clause in clauses):
            return Clause(start, end, Bool(should=tuple(map(self._node, clauses))), "-", tuple(bonus), keyed)
        parts, required = BoolBuilder(bonus=bonus), []
        for plain, run in groupby(clauses, lambda clause: clause.node is None):
            neighbours = list(run)
            if plain:
                text = " ".join(self._source(clause) for clause in neighbours)
                self._interpreter.read(parts, text, self._is_typing(neighbours[-1].end))
            else:
                for clause in neighbours:
                    if clause.keyed and clause.sign != "-":
                        required.append(self._node(clause))
                    else:
                        {"": parts.loose, "+": parts.must, "-": parts.must_not}[clause.sign].append(self._node(clause))
        return Clause(start, end, _narrowed(parts.node(self._interpreter.match_all), required), keyed=keyed)

    def _negations(self, clauses: list[Clause]) -> list[Clause]:
        result: list[Clause] = []
        for clause in clauses:
            if result and self._is(result[-1], "NOT") and not self._is(clause, "NOT", "AND", "OR"):
                node = self.positive(clause, typing=False)
                clause = self._noted(Clause(result.pop().start, clause.end, node, keyed=clause.keyed))
                clause = self._excluded(clause, flag=False)
            result.append(clause)
        return result

    def _joined(self, clauses: list[Clause], operator: str) -> list[Clause]:
        chains: list[list[Clause]] = []
        at = 0
        while at < len(clauses):
            clause, following = clauses[at], clauses[at + 1 : at + 2]
            can_join = chains and following and not self._is(chains[-1][-1], "AND", "OR")
            if can_join and self._is(clause, operator) and not self._is(following[0], "AND", "OR"):
                chains[-1].append(following[0])
                at += 1
            elif can_join and operator == "AND" and clause.sign == "-" and self._is(following[0], "OR"):
                chains[-1].append(clause)  # "a NOT b OR c" is "(a NOT b) OR c".
            else:
                chains.append([clause])
            at += 1
        join = self._all if operator == "AND" else self._any
        return [chain[0] if len(chain) == 1 else self._noted(join(chain)) for chain in chains]

    def _all(self, chain: list[Clause]) -> Clause:
        must = tuple(self._node(clause) for clause in chain if clause.sign != "-")
        must_not = tuple(self._node(clause) for clause in chain if clause.sign == "-")
        bonus = tuple(node for clause in chain for node in clause.bonus)
        if not must:
            return Clause(chain[0].start, chain[-1].end, Bool(should=must_not), "-", bonus, _are_keyed(chain))
        node = Bool(must=must, bonus=bonus, must_not=must_not)
        return Clause(chain[0].start, chain[-1].end, node, keyed=_are_keyed(chain))

    def _any(self, chain: list[Clause]) -> Clause:
        node = Bool(should=tuple(map(self.positive, chain)))
        return Clause(chain[0].start, chain[-1].end, node, keyed=all(clause.keyed for clause in chain))

    def positive(self, clause: Clause, typing: bool = True) -> Node:
        node = self._node(clause, typing)
        return Bool(must=(ALL,), bonus=clause.bonus, must_not=(node,)) if clause.sign == "-" else node

    def _node(self, clause: Clause, typing: bool = True) -> Node:
        if clause.node is not None:
            return clause.node
        interpreter = self._interpreter._replace(match_all=True, fuzzy=self._interpreter.fuzzy and typing)
        return interpreter.node(self._source(clause), typing and self._is_typing(clause.end))

    def _is(self, clause: Clause, *operators: str) -> bool:
        return clause.node is None and self._source(clause) in operators

    def _is_typing(self, end: int) -> bool:
        return self._prefix and end >= len(self._text)

    def _source(self, clause: Clause) -> str:
        return self._text[clause.start : clause.end]


def _are_keyed(clauses: list[Clause]) -> bool:
    """Whether clauses that must all hold ask for no word, except under a key."""
    return any(one.keyed for one in clauses) and all(one.keyed or one.sign == "-" for one in clauses)


def _narrowed(plain: Bool, required: list[Node]) -> Bool:
    """The matches of the plain words, if there are any words, that match all the required nodes too."""
    must = []
    for node in required:
        if isinstance(node, Bool) and node.must == (ALL,) and not node.should:  # It only excludes, as filters do.
            plain = replace(plain, bonus=plain.bonus + node.bonus, must_not=plain.must_not + node.must_not)
        else:
            must.append(node)
    if not (plain.must or plain.should):
        return replace(plain, must=tuple(must) or (ALL,)) if required else plain
    return Bool(must=(replace(plain, plain=True), *must)) if must else plain
