"""The query tree. Everything that matches or scores is one of these nodes."""

from typing import Any, TypeAlias

from msgspec import Struct

from bm25db.query.filters import EVERYTHING, Filter
from bm25db.query.functions import Function

# Raised when the same text comes to give another tree. A learned ranker stores it.
INTERPRETATION = 4

Span: TypeAlias = tuple[Any, Any]  # From the first up to but without the second. None leaves that end open.


class Word(Struct, frozen=True, gc=False):
    """A word in any inflection, and with it its completions or the words within some edits.

    If `exact`, only its case and accents may differ. A `part` may stand inside a name such as parseInvoice.
    A star in the spelling stands for any letters.
    """

    spelling: str
    prefix: bool = False
    edits: int = 0
    exact: bool = False
    part: bool = False


class Phrase(Struct, frozen=True, gc=False):
    """Words at consecutive positions or, with `slop`, in any order with that many positions to spare.

    It scores as its words do. With `literal`, the stored text must also hold these characters.
    """

    words: tuple[Word, ...]
    offsets: tuple[int, ...]
    slop: int | None = None
    literal: str | None = None


class Bool(Struct, frozen=True, gc=False):
    """Matches all of `must`, or else any of `should`, and none of `must_not`. `bonus` only adds score."""

    must: tuple["Node", ...] = ()
    should: tuple["Node", ...] = ()
    bonus: tuple["Node", ...] = ()
    must_not: tuple["Node", ...] = ()
    plain: bool = False  # It has the words that stand beside a `key:value`. A search by meaning can do without them.
    has_functions: bool = False  # Whether there is a `Scored` below it.


class Best(Struct, frozen=True, gc=False):
    """The best score of the options, plus `tie_breaker` times the others."""

    options: tuple["Node", ...]
    tie_breaker: float = 0.0


class Synonyms(Struct, frozen=True, gc=False):
    original: "Node"
    others: tuple["Node", ...]


class Loose(Struct, frozen=True, gc=False):
    """What was written and, below all its matches, the documents that have the same in another spelling.

    They have `spelling` as a loose spelling, in a compound, in pieces or as a number; or one of `others` as a word;
    or they match one of `nodes`.
    """

    written: "Node"
    spelling: str
    others: tuple[str, ...] = ()
    nodes: tuple["Node", ...] = ()

    @property
    def unfinished(self) -> bool:
        """Whether the last part of a compound, or the last group of a long number, may go on."""
        return isinstance(self.written, Word) and self.written.prefix


class Bonuses(Struct, frozen=True, gc=False):
    """Adds to a match for the query in its title, as a phrase or as a whole line, and for the forms that were typed."""

    node: "Node"
    wording: Phrase
    shares: tuple[float, ...]  # Of each word's idf. Stop words count less.
    titles: tuple[str, ...]  # The fields that are titles.
    typed: tuple[tuple[str, ...], ...]  # Groups of spellings that earn a bonus if all are as they were typed.
    stop_words_lead: bool  # Whether the documents that have the stop words too come first.
    boost: float = 1.0  # What the title, phrase, line and definition earn is multiplied by it.
    is_name: bool = False  # Whether it has no spaces, and so may be a name that a document defines.


class Boost(Struct, frozen=True, gc=False):
    node: "Node"
    factor: float


class Fields(Struct, frozen=True, gc=False):
    """Searches other fields, or with other weights. With `alone`, frequencies are those of the one field."""

    node: "Node"
    weights: tuple[tuple[str, float], ...]
    alone: bool = False


class Where(Struct, frozen=True, gc=False):
    filter: Filter
    score: float = 0.0


class Spans(Struct, frozen=True, gc=False):
    """Scores 1 if some value under the key lies in one of the spans, in the order of Elasticsearch.

    If `kind` is DATE, dates are compared as microseconds since 1970, those without a zone as UTC. If it is TEXT, all
    values are compared as they are written, by code points.
    """

    key: str
    kind: int
    spans: tuple[Span, ...]


class Scored(Struct, frozen=True, gc=False):
    """Changes the score of each match by its stored values."""

    node: "Node"
    functions: tuple[Function, ...]


Node: TypeAlias = Word | Phrase | Bool | Best | Synonyms | Loose | Bonuses | Boost | Fields | Where | Spans | Scored

NOTHING = Bool()
ALL = Where(EVERYTHING)


def boosted(node: Node, factor: float) -> Node:
    return node if factor == 1 else Boost(node, factor)


def leaves(node: Node, bonus: bool = True) -> list[Node]:
    """The words and phrases that add to the score, each with its boosts and field."""
    match node:
        case Bool():
            children = node.must + node.should + (node.bonus if bonus else ())
            return [leaf for child in children for leaf in leaves(child, bonus)]
        case Boost():
            return [Boost(leaf, node.factor) for leaf in leaves(node.node, bonus)]
        case Where() | Spans():
            return []
    return [node]


def named_fields(node: Node) -> list[tuple[str, float]]:
    """The fields that the query names, with their weights."""
    match node:
        case Fields():
            return list(node.weights)
        case Boost():
            return named_fields(node.node)
        case Bool():
            return [field for child in node.must + node.should for field in named_fields(child)]
        case Best():
            return [field for child in node.options for field in named_fields(child)]
    return []


def spellings(node: Node) -> list[str]:
    """Those of the words whose forms are asked for, at least in a plain query."""
    match node:
        case Loose():
            return [node.spelling, *node.others] if node.spelling else list(node.others)
        case Word():
            return [] if node.exact else [node.spelling]
        case Boost() | Bonuses() | Fields():
            return spellings(node.node)
        case Bool():
            return [spelling for child in node.must + node.should + node.bonus for spelling in spellings(child)]
    return []


def least_boost(node: Node) -> float:
    """The factor that the query gives to the word or phrase that it boosts least."""

    def factors(node: Node) -> list[float]:
        if isinstance(node, Bool):
            return [factor for child in node.must + node.should for factor in factors(child)]
        if isinstance(node, Boost):
            return [node.factor * factor for factor in factors(node.node)]
        return [] if isinstance(node, Where | Spans) else [1.0]

    return min(factors(node), default=1.0)


def any_word(node: Node) -> Node:
    """The query's words and phrases, without its operators."""
    return Bool(should=tuple(leaves(node)))


def in_field(node: Node, name: str) -> Node:
    """The query's words, scored by one field's own frequencies and lengths."""
    return Fields(any_word(node), ((name, 1.0),), alone=True)


def demands(node: Node) -> tuple[Node, ...]:
    """What the operators of a query require of every hit, as opposed to its loose words."""
    match node:
        case Boost():
            return demands(node.node)
        case Bool():
            required = node.must or (demands(node.should[0]) if len(node.should) == 1 else ())
            if required and isinstance(required[0], Bool) and required[0].plain:
                required = (*demands(required[0]), *required[1:])
            return (*required, Bool(must=(ALL,), must_not=node.must_not)) if node.must_not else required
    return ()
