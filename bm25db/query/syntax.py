"""The search box: operators where they are well formed, and plain words everywhere else."""

from collections.abc import Mapping
from itertools import groupby, islice
from typing import NamedTuple

import regex

from bm25db.analysis import words
from bm25db.analysis.folding import normalize
from bm25db.errors import QueryError
from bm25db.query.text import BoolBuilder, Interpreter, allowed_edits
from bm25db.query.tree import ALL, Best, Bool, Fields, Node, Word, boosted
from bm25db.query.units import phrase

MAX_LENGTH = 100_000
MAX_NESTING = 50
MAX_SLOP = 1000

_HAS_SYNTAX = regex.compile(r"""["“”„«»()*~^:＂]|(?<!\S)[+-]|\b(?:AND|OR|NOT)\b""")
_BOOST = r"(?:\^(?P<boost>[0-9]{1,6}(?:\.[0-9]{1,6})?))?"
# Its plus sign and brackets are no operators.
_PHONE = r"(?=(?:[-+() ./]{0,3}[0-9]){7})(?:\+[0-9]{1,3}[- .]|\([0-9]{2,5}\))(?:[-() ./]{0,3}[0-9]){4,15}"
_TOKEN = regex.compile(
    rf"""
    (?P<close>\)) {_BOOST}
  | (?P<bare> (?<!\S) {_PHONE} (?!\S) )
  | (?P<sign> (?<![^\s(]) (?: \+(?=[^\s+-]) | -(?=[\p{{L}}"“„«(\p{{Extended_Pictographic}}]) ) )?
    (?: (?:(?P<field>[^\s:()"]++):)? (?P<open>\()
      | (?:(?P<field>[^\s:()"]++):)? ["“”„«»＂] (?P<quoted>[^"“”„«»＂]*+) ["“”«»＂]
        (?P<star>\*)? (?P<inflected>~(?![0-9]))? (?:~(?P<slop>[0-9]{{1,9}}))? {_BOOST}
      | (?P<bare> (?: [^\s()] | \([^\s()]*+\) )++ )
    )
    """,
    regex.VERBOSE,
)
_SUFFIXES = regex.compile(rf"(?r)(?<=\S)(?P<star>\*)?(?P<tilde>~(?P<edits>[0-2])?)?{_BOOST}$")
_PATTERN = regex.compile(r"(?=.*\*[^*])(?=.*[^*])[\p{L}\p{N}\p{M}'’*]{2,100}")  # A star that is not only at the end.
_SWITCH = regex.compile(r"-(?:[a-z]{1,2}|[b-df-hj-np-tv-z]{3,5}|[A-Z]\w{0,3})")
_QUOTED_WORDS = 4  # How much of an operand is compared with the documents, to tell a quotation.


class _Clause(NamedTuple):
    start: int
    end: int
    node: Node | None = None  # None for plain words, which are read together with their neighbours.
    sign: str = ""
    bonus: tuple[Node, ...] = ()


def check_query(text: object) -> str:
    if not isinstance(text, str):
        raise QueryError(f"a query is text, not {type(text).__name__}")
    if len(text) > MAX_LENGTH:
        raise QueryError(f"the query has {len(text):,} characters; the limit is {MAX_LENGTH:,}")
    return text if text.isascii() else text.encode(errors="replace").decode()


class Parsed(NamedTuple):
    node: Node
    wording: str  # The words that it asks to find, in order.
    prefix: bool  # Whether the last of them is unfinished.


def parse(text: str, interpreter: Interpreter, fields: Mapping[str, float], prefix: bool = False) -> Parsed:
    """`fields` are those that `name:word` may choose, with their weights."""
    if _HAS_SYNTAX.search(text):
        parser = _Parser(text, interpreter, fields, prefix)
        clause = parser.parse()
        # A query that only excludes words, such as "-rf", is more likely a quotation. "-tag:spam" is not.
        if clause and clause.node and (clause.sign != "-" or parser.names_a_field):
            return Parsed(parser.positive(clause), *parser.wording())
    return Parsed(interpreter.node(text, prefix), text, prefix)


class _Parser:
    def __init__(self, text: str, interpreter: Interpreter, fields: Mapping[str, float], prefix: bool) -> None:
        self._text = text
        self._interpreter = interpreter
        self._fields = {name.lower(): (name, weight) for name, weight in fields.items()}
        self._prefix = prefix
        self.names_a_field = False
        self._wanted: list[tuple[str, bool, bool]] = []  # A text, whether a field is named for it, and if unfinished.

    def wording(self) -> tuple[str, bool]:
        """Words for one field count only if there are no others: `from:ann leak` looks for a title "leak"."""
        wanted = [item for item in self._wanted if not item[1]] or self._wanted
        return " ".join(text for text, _, _ in wanted), bool(wanted) and wanted[-1][2]

    def _want(self, token: regex.Match[str], text: str, field: str | None, unfinished: bool) -> None:
        if token["sign"] != "-":
            self._wanted.append((text, field is not None and field.lower() in self._fields, unfinished))

    def parse(self) -> _Clause | None:
        tokens = list(_TOKEN.finditer(self._text))
        paired = _paired_brackets(tokens)
        groups: list[tuple[regex.Match[str] | None, list[_Clause]]] = [(None, [])]
        for token in tokens:
            clauses = groups[-1][1]
            stray = token["open"] and token.start() not in paired
            if token["field"] and (stray or token["field"].lower() not in self._fields):
                clauses.append(_Clause(*token.span("field")))
                self._want(token, token["field"], None, False)
            if token["open"] and not stray:
                groups.append((token, []))
                if len(groups) > MAX_NESTING + 1:
                    raise QueryError(f"the query nests parentheses more than {MAX_NESTING} deep")
            elif token["close"] and token.start() in paired:
                opening, inside = groups.pop()
                if opening and (group := self._group(inside)):
                    groups[-1][1].append(self._bracketed(opening, group, token))
            elif token["quoted"] is not None:
                slop = min(int(token["slop"]), MAX_SLOP) if token["slop"] else None
                prefix = bool(token["star"]) or token["quoted"].endswith("*")
                self._want(token, token["quoted"], token["field"], prefix)
                if node := phrase(token["quoted"], slop or None, prefix=prefix, exact=not token["inflected"]):
                    clauses.append(self._modified(token, node, token["field"], token["boost"], token.end()))
            elif token["bare"] and any(words.locate(token["bare"])):
                clauses.append(self._bare(token))
        return self._group(groups[0][1])

    def _bare(self, token: regex.Match[str]) -> _Clause:
        suffixes = _SUFFIXES.search(token["bare"])
        assert suffixes is not None
        text, field = token["bare"][: suffixes.start()], None
        name, _, rest = text.partition(":")
        if name.lower() in self._fields and any(words.locate(rest)):
            text, field = rest, name
        self._want(token, text, field, bool(suffixes["star"]) or self._is_typing(token.end()))
        if self._interpreter.loose and _PATTERN.fullmatch(
            pattern := normalize(text).lower() + (suffixes["star"] or "")
        ):
            # "2*3" and "*bold*" may be quoted from a text, so their words match as well.
            node: Node = Best((Word(pattern), phrase(text, exact=True) or Word(pattern)))
            return self._modified(token, node, field, suffixes["boost"], token.end())
        if not (token["sign"] or field or suffixes[0]):
            return _Clause(*token.span())
        edits = None
        if suffixes["tilde"]:
            edits = int(suffixes["edits"] or allowed_edits(text))
        elif token["sign"] == "-":
            edits = 0
        prefix = bool(suffixes["star"]) or (self._is_typing(token.end()) and not suffixes[0] and token["sign"] != "-")
        # An operator applies to the whole of "e-mail", not to any one of its parts.
        node = self._interpreter._replace(match_all=True).node(text, prefix, edits)
        return self._modified(token, node, field, suffixes["boost"], token.end())

    def _bracketed(self, opening: regex.Match[str], group: _Clause, closing: regex.Match[str]) -> _Clause:
        if group.sign == "-" and not (opening["sign"] or opening["field"]):
            return group._replace(start=opening.start(), end=closing.end())
        return self._modified(opening, self.positive(group), opening["field"], closing["boost"], closing.end())

    def _modified(self, token: regex.Match[str], node: Node, field: str | None, boost: str | None, end: int) -> _Clause:
        start = token.end("sign") if token["sign"] else token.start()
        if field and field.lower() in self._fields:
            self.names_a_field = True
            node = Fields(node, (self._fields[field.lower()],))
            written = self._opening(start, end)
            if quotation := phrase(written, literal=written):
                node = Best((node, quotation))
        clause = _Clause(token.start(), end, boosted(node, float(boost or 1)), token["sign"] or "")
        return self._excluded(clause, flag=True) if clause.sign == "-" else clause

    def _excluded(self, clause: _Clause, flag: bool) -> _Clause:
        """An exclusion spares, and favours, the documents that say just what was typed: "rm -rf", "404 NOT FOUND"."""
        assert clause.node is not None
        written = self._opening(clause.start, clause.end)
        start = max(0, clause.start - 300)
        context = list(words.locate(self._text[start : clause.start]))[-1:]
        if flag and _SWITCH.fullmatch(written):  # It counts wherever it stands in the command.
            context = []
        begin = start + context[0].start if context else clause.start
        quotation = phrase(self._text[begin : clause.start] + written, literal=" " + written if flag else None)
        if quotation is None:
            return clause._replace(sign="-")
        return clause._replace(sign="-", node=Bool(must=(clause.node,), must_not=(quotation,)), bonus=(quotation,))

    def _opening(self, start: int, end: int) -> str:
        """The text of an operator and its operand, up to the end of its first few words."""
        found = list(islice(words.locate(self._text[start : min(end, start + 2000)]), _QUOTED_WORDS))
        return self._text[start : start + found[-1].end] if found else ""

    def _group(self, clauses: list[_Clause]) -> _Clause | None:
        """NOT binds tightest, then AND, then OR, and standing side by side loosest."""
        clauses = self._negations(clauses)
        clauses = self._joined(self._joined(clauses, "AND"), "OR")
        if not clauses:
            return None
        start, end = clauses[0].start, clauses[-1].end
        bonus = [node for clause in clauses for node in clause.bonus]
        if all(clause.sign == "-" for clause in clauses):
            return _Clause(start, end, Bool(should=tuple(map(self._node, clauses))), "-", tuple(bonus))
        parts = BoolBuilder(bonus=bonus)
        for plain, run in groupby(clauses, lambda clause: clause.node is None):
            neighbours = list(run)
            if plain:
                text = " ".join(self._source(clause) for clause in neighbours)
                self._interpreter.read(parts, text, self._is_typing(neighbours[-1].end))
            else:
                for clause in neighbours:
                    {"": parts.loose, "+": parts.must, "-": parts.must_not}[clause.sign].append(self._node(clause))
        return _Clause(start, end, parts.node(self._interpreter.match_all))

    def _negations(self, clauses: list[_Clause]) -> list[_Clause]:
        result: list[_Clause] = []
        for clause in clauses:
            if result and self._is(result[-1], "NOT") and not self._is(clause, "NOT", "AND", "OR"):
                node = self.positive(clause, typing=False)
                clause = self._excluded(_Clause(result.pop().start, clause.end, node), flag=False)
            result.append(clause)
        return result

    def _joined(self, clauses: list[_Clause], operator: str) -> list[_Clause]:
        chains: list[list[_Clause]] = []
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
        return [chain[0] if len(chain) == 1 else join(chain) for chain in chains]

    def _all(self, chain: list[_Clause]) -> _Clause:
        must = tuple(self._node(clause) for clause in chain if clause.sign != "-")
        must_not = tuple(self._node(clause) for clause in chain if clause.sign == "-")
        bonus = tuple(node for clause in chain for node in clause.bonus)
        if not must:
            return _Clause(chain[0].start, chain[-1].end, Bool(should=must_not), "-", bonus)
        return _Clause(chain[0].start, chain[-1].end, Bool(must=must, bonus=bonus, must_not=must_not))

    def _any(self, chain: list[_Clause]) -> _Clause:
        return _Clause(chain[0].start, chain[-1].end, Bool(should=tuple(map(self.positive, chain))))

    def positive(self, clause: _Clause, typing: bool = True) -> Node:
        node = self._node(clause, typing)
        return Bool(must=(ALL,), bonus=clause.bonus, must_not=(node,)) if clause.sign == "-" else node

    def _node(self, clause: _Clause, typing: bool = True) -> Node:
        if clause.node is not None:
            return clause.node
        interpreter = self._interpreter._replace(match_all=True, fuzzy=self._interpreter.fuzzy and typing)
        return interpreter.node(self._source(clause), typing and self._is_typing(clause.end))

    def _is(self, clause: _Clause, *operators: str) -> bool:
        return clause.node is None and self._source(clause) in operators

    def _is_typing(self, end: int) -> bool:
        return self._prefix and end == len(self._text)

    def _source(self, clause: _Clause) -> str:
        return self._text[clause.start : clause.end]


def _paired_brackets(tokens: list[regex.Match[str]]) -> set[int]:
    paired, opened = set(), []
    for token in tokens:
        if token["open"]:
            opened.append(token.start())
        elif token["close"] and opened:
            paired |= {opened.pop(), token.start()}
    return paired
