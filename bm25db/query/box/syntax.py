"""The search box: operators where they are well formed, and plain words everywhere else."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date
from itertools import groupby, islice
from typing import NamedTuple

import regex
from msgspec.structs import replace

from bm25db.analysis import words
from bm25db.analysis.folding import normalize
from bm25db.errors import QueryError
from bm25db.query.box.bonuses import SHORTEST_START
from bm25db.query.box.keys import Keys, Value
from bm25db.query.box.text import BoolBuilder, Interpreter, allowed_edits
from bm25db.query.box.tokens import RELATION, SUFFIXES, TOKEN, Token, closers, paired_brackets
from bm25db.query.box.units import fitting, phrase
from bm25db.query.filters import Between, Not
from bm25db.query.tree import ALL, Best, Bool, Fields, Node, Where, boosted

MAX_LENGTH = 100_000
MAX_NESTING = 50
MAX_SLOP = 1000
MAX_WILDCARDS = 5  # Each may fit most words of the index. Further ones are read as words.

_JOINS = ("AND", "OR", "NOT")
_HAS_SYNTAX = regex.compile(r"""["“”„«»()*~^:＂]|(?<!\S)[+-]|\b(?:AND|OR|NOT)\b""")
# A word with a star that is not only at its end, or any text after a star.
_PATTERN = regex.compile(r"(?=.*\*[^*])(?=.*[^*])[\p{L}\p{N}\p{M}'’*]{2,100}|\*[\p{L}\p{N}][^*]{1,100}\*?")
_SWITCH = regex.compile(r"-(?:[a-z]{1,2}|[b-df-hj-np-tv-z]{3,5}|[A-Z]\w{0,3})")
_QUOTED_WORDS = 4  # How much of an operand is compared with the documents, to tell a quotation.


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
    question: str  # The text without its filters.
    filters: tuple[tuple[int, int], ...] = ()  # Where the text has filters and the names of keys.


def parse(text: str, interpreter: Interpreter, keys: Keys, prefix: bool = False) -> Parsed:
    if _HAS_SYNTAX.search(text):
        parser = _BoxParser(text, interpreter, keys, prefix)
        clause = parser.parse()
        # Dashes before all the words, as in "-rf", are more likely a quotation. "-tag:spam" and "NOT draft" are not.
        if clause and clause.node and (clause.sign != "-" or parser.keyed or "NOT" in text):
            wording, prefix = parser.wording()
            question = " ".join(blanked(text, parser.keyed).split()) or wording if parser.keyed else text
            return Parsed(parser.positive(clause), wording, prefix, question, tuple(parser.filters))
    return Parsed(interpreter.node(text, prefix), text, prefix, text)


def blanked(text: str, spans: Iterable[tuple[int, int]]) -> str:
    """The text with spaces in these places."""
    characters = list(text)
    for start, end in spans:
        characters[start:end] = " " * len(text[start:end])
    return "".join(characters)


class Clause(NamedTuple):
    start: int
    end: int
    node: Node | None = None  # None for plain words, which are read together with their neighbours.
    sign: str = ""
    bonus: tuple[Node, ...] = ()
    keyed: bool = False  # Whether it consists of `key:value` clauses, which makes it required.


@dataclass
class _Group:
    """An open bracket. In `year:(2023 OR 2024)`, its `name` is the key of each value inside."""

    opening: Token | None = None
    name: str | None = None
    relation: str = ""
    clauses: list[Clause] = field(default_factory=list)
    has_filters: bool = False  # Whether a value inside fitted that key.


class _BoxParser:
    """Makes a clause of each token, then joins the clauses. With `prefix`, the text's last word is unfinished."""

    def __init__(self, text: str, interpreter: Interpreter, keys: Keys, prefix: bool) -> None:
        self._text, self._interpreter, self._keys, self._prefix = text, interpreter, keys, prefix
        self._groups = [_Group()]
        self._wanted: list[tuple[str, bool, bool]] = []  # A text, whether a field is named for it, and if unfinished.
        self.filters: list[tuple[int, int]] = []
        self._wildcards = 0
        self._protected = interpreter.analyzer.protected
        self.keyed: list[tuple[int, int]] = []  # Where the `key:value` clauses are. They may overlap.

    def wording(self) -> tuple[str, bool]:
        """Words for one field count only if there are no others: `from:ann leak` looks for a title "leak"."""
        wanted = [item for item in self._wanted if not (self.keyed and item[0] in _JOINS)]
        wanted = [item for item in wanted if not item[1]] or wanted
        return " ".join(text for text, _, _ in wanted), bool(wanted) and wanted[-1][2]

    def _want(self, token: Token, text: str, field: str | None, unfinished: bool) -> None:
        if token["sign"] != "-":
            self._wanted.append((text, bool(field or self._field(self._groups[-1].name)), unfinished))

    def _field(self, name: str | None) -> str | None:
        return self._keys.field(name) if name else None

    def parse(self) -> Clause | None:
        tokens = list(TOKEN.finditer(self._text + (closers(self._text, self._keys.knows) if self._prefix else "")))
        paired = paired_brackets(tokens)
        for token in tokens:
            clause = None
            if token["open"] and token.start() in paired:
                self._open(token)
            elif token["open"]:
                self._name_as_word(token)
            elif token["close"] and token.start() in paired:
                clause = self._close(token)
            elif token["quoted"] is not None:
                clause = self._quoted(token)
            elif token["bare"]:
                clause = self._bare(token)
            if clause:
                self._groups[-1].clauses.append(self._noted(clause))
        return self._group(self._groups[0].clauses)

    def _name_as_word(self, token: Token) -> None:
        if token["field"]:
            self._groups[-1].clauses.append(Clause(*token.span("field")))
            self._want(token, token["field"], None, False)

    def _open(self, token: Token) -> None:
        outer, name = self._groups[-1], token["field"]
        if name and self._keys.knows(name):
            self.filters.append(token.span("field"))
            self._groups.append(_Group(token, name, token["relation"] or ""))
        else:
            self._name_as_word(token)
            self._groups.append(_Group(token, outer.name, outer.relation))
        if len(self._groups) > MAX_NESTING + 1:
            raise QueryError(f"the query nests parentheses more than {MAX_NESTING} deep")

    def _close(self, closing: Token) -> Clause | None:
        group = self._groups.pop()
        opening, inside = group.opening, self._group(group.clauses)
        assert opening is not None
        if not inside:
            return None
        name, end = opening["field"], closing.end()
        if name and name == group.name:
            if field := self._field(name):
                return self._modified(opening, self.positive(inside), field, closing["boost"], end)
            if group.has_filters:
                return self._filter(opening, self.positive(inside), end)
            self._name_as_word(opening)
        self._groups[-1].has_filters |= group.has_filters
        if inside.sign == "-" and not (opening["sign"] or name):
            return inside._replace(start=opening.start(), end=end)
        return self._modified(opening, self.positive(inside), None, closing["boost"], end, inside.keyed)

    def _quoted(self, token: Token) -> Clause | None:
        name, text, is_open = token["field"], token["quoted"], token.end() > len(self._text)
        star = bool(token["star"]) or (text.endswith("*") and not token["relation"])
        value = Value(token["relation"] or "", text, star, is_open)
        if clause := self._keyed(token, name, value):
            return clause
        if is_open and self._is_half_typed(token, name, value):
            return None
        if not (field := self._field(name)):
            self._name_as_word(token)
        prefix = star or (is_open and token["sign"] != "-")
        self._want(token, text, field, prefix)
        slop = min(int(token["slop"]), MAX_SLOP) if token["slop"] else None
        node = phrase(text, slop or None, prefix=prefix, exact=not token["inflected"], protected=self._protected)
        return self._modified(token, node, field, token["boost"], token.end()) if node else None

    def _bare(self, token: Token) -> Clause | None:
        suffixes = SUFFIXES.search(token["bare"])
        assert suffixes is not None
        text, field = token["bare"][: suffixes.start()], None
        name, colon, rest = text.partition(":")
        is_named = bool(colon) and not rest.startswith("//") and self._keys.knows(name)
        if is_named or (self._groups[-1].name and text not in _JOINS):
            parts = RELATION.match(rest if is_named else text)
            assert parts is not None
            value = Value(parts[1], parts[2], bool(suffixes["star"]), self._is_typing(token.end()))
            if clause := self._keyed(token, name if is_named else None, value):
                return clause
            if value.unfinished and self._is_half_typed(token, name if is_named else None, value):
                return None
        if not any(words.locate(token["bare"])):
            return None
        if is_named and any(words.locate(rest)) and (field := self._keys.field(name, textual=not suffixes[0])):
            text = rest
        self._want(token, text, field, bool(suffixes["star"]) or self._is_typing(token.end()))
        is_open = self._is_typing(token.end()) and not suffixes[0] and token["sign"] != "-"
        pattern = normalize(text).lower() + (suffixes["star"] or "")
        if self._interpreter.is_typed and self._wildcards < MAX_WILDCARDS and _PATTERN.fullmatch(pattern):
            self._wildcards += 1
            # "2*3" and "*bold*" may be quoted from a text, so their words match as well.
            pattern += "*" * (is_open and len(pattern.replace("*", "")) >= SHORTEST_START)
            node: Node = Best(
                (
                    fitting(pattern, self._protected),
                    phrase(text, exact=True, protected=self._protected) or fitting(pattern, self._protected),
                )
            )
            return self._modified(token, node, field, suffixes["boost"], token.end())
        if not (token["sign"] or field or suffixes[0]):
            return Clause(*token.span())
        edits = None
        if suffixes["tilde"]:
            edits = int(suffixes["edits"] or allowed_edits(text))
        elif token["sign"] == "-":
            edits = 0
        # An operator applies to the whole of "e-mail", not to any one of its parts.
        node = self._interpreter._replace(match_all=True).node(text, bool(suffixes["star"]) or is_open, edits)
        return self._modified(token, node, field, suffixes["boost"], token.end())

    def _keyed(self, token: Token, own_name: str | None, value: Value) -> Clause | None:
        """The filter that a value makes, under its own key or that of its brackets."""
        group = self._groups[-1]
        if not (name := own_name or group.name):
            return None
        if own_name and self._keys.knows(own_name):
            self.filters.append((token.start(), token.start() + len(token["sign"] or "") + len(own_name)))
        is_negated = token["sign"] == "-" or any(self._is(last, "NOT") for last in group.clauses[-1:])
        relation = value.relation or ("" if own_name else group.relation)
        value = value._replace(relation=relation, unfinished=value.unfinished and not is_negated)
        if (found := self._keys.filter(name, value)) is None:
            return None
        self.filters.append(token.span())
        node: Node = Where(found)
        field = None if value.relation or value.text.lower() in self._keys.fixed(name) else self._field(name)
        if field and (written := phrase(value.text, prefix=value.unfinished, protected=self._protected)):
            # The field has texts beside its numbers or dates, so `title:1984` means either.
            has_date = Where(Between(field, (("gte", date.min),)))
            node = Bool(should=(node, Bool(must=(written,), must_not=(has_date,))))
            if own_name:
                self._want(token, value.text, field, value.unfinished)
                return self._modified(token, node, field, None, token.end())
        if own_name:
            return self._filter(token, node, token.end())
        group.has_filters = True
        return Clause(*token.span(), node, token["sign"] or "")

    def _is_half_typed(self, token: Token, own_name: str | None, value: Value) -> bool:
        """A filter that means nothing yet is left out, so that the hits stay while it is typed."""
        name = own_name or self._groups[-1].name
        if is_half := bool(name and self._keys.may_become_filter(name, value)):
            self.filters.append(token.span())
            self.keyed.append(token.span())
        return is_half

    def _filter(self, token: Token, node: Node, end: int) -> Clause:
        """A filter only excludes, so it neither scores nor marks. Like any exclusion it spares what is quoted."""
        clause = Clause(token.start(), end, node, keyed=True)
        if token["sign"] == "-":
            return self._excluded(clause, flag=True)
        others = Where(Not(node.filter)) if isinstance(node, Where) else Bool(must=(ALL,), must_not=(node,))
        excluded = self._excluded(clause._replace(node=others), flag=True)
        return clause._replace(node=self.positive(excluded))

    def _modified(
        self, token: Token, node: Node, field: str | None, boost: str | None, end: int, keyed: bool = False
    ) -> Clause:
        start = token.end("sign") if token["sign"] else token.start()
        if field:
            node = Fields(node, ((field, self._keys.nameable[field]),))
            if quotation := self._quotation(start, start + len(self._opening(start, end))):
                node = Best((node, quotation))
        node = boosted(node, float(boost or 1))
        clause = Clause(token.start(), end, node, token["sign"] or "", keyed=keyed or bool(field))
        return self._excluded(clause, flag=True) if clause.sign == "-" else clause

    def _noted(self, clause: Clause) -> Clause:
        if clause.keyed:
            self.keyed.append((clause.start, clause.end))
        return clause

    def _quotation(self, start: int, end: int) -> Node | None:
        """The documents that have just these characters."""
        written = self._text[start:end]
        return phrase(written, literal=written, prefix=self._is_typing(end), protected=self._protected)

    def _excluded(self, clause: Clause, flag: bool) -> Clause:
        """An exclusion spares, and favours, the documents that say just what was typed: "rm -rf", "404 NOT FOUND"."""
        assert clause.node is not None
        written = self._opening(clause.start, clause.end)
        start = max(0, clause.start - 300)
        context = list(words.locate(self._text[start : clause.start]))[-1:]
        if flag and _SWITCH.fullmatch(written):  # It counts wherever it stands in the command.
            context = []
        begin = start + context[0].start if context else clause.start
        quotation = phrase(
            self._text[begin : clause.start] + written,
            literal=" " + written if flag else None,
            protected=self._protected,
        )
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
        if all(clause.sign == "-" for clause in clauses):
            return self._all(clauses)
        parts, required = BoolBuilder(bonus=[node for clause in clauses for node in clause.bonus]), []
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
        node = _narrowed(parts.node(self._interpreter.match_all), required)
        return Clause(clauses[0].start, clauses[-1].end, node, keyed=_are_keyed(clauses))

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
