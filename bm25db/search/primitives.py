"""The few nodes that are scored. words/rewriting.py turns any query into them, and a file or a cluster runs them.

They are plain values that name no storage. Each has its `weight`: the sum of the idf of the words that it asks for.
"""

from typing import TypeAlias

from msgspec import Struct

from bm25db.analysis.loose import definition_sign
from bm25db.document.zones import Zone
from bm25db.query import filters, tree
from bm25db.query.functions import Function
from bm25db.search.scoring import Scorer

# The ways to name some indexed words by a text. Only LOOSE and the two kinds of start reach loose spellings.
FORMS = "forms"  # The words that share a term with it.
LOOSE = "loose"  # The loose spellings that do.
WRITTEN = "written"  # Those that differ from it only in case and accents.
TYPED = "typed"  # That very spelling.
START = "start"  # Those that start with it, folded. One or two letters count as one occurrence, in any document.
PATTERN = "pattern"  # Those that fit it, folded, where a star stands for any letters.
SLIPS = "slip", "two slips"  # Those that are just so many edits from it, or whose term is.
SLIPPED_START = "slipped start"  # Those whose start is one edit from it.
COMPOUND = "compound"  # Those that have it as a part, by the rules of words/compounds.py.
COMPOUND_START = "compound start"  # The same, and those with a part that starts so.

Words: TypeAlias = tuple[tuple[str, str], ...]  # A set of indexed words, as some of those ways, each with its text.

TIER_SHARE = 0.9


class Scope(Struct, frozen=True, gc=False, cache_hash=True):
    """The fields that are searched, and how they score. With `alone`, N and n are those of the one field."""

    scorer: Scorer
    weights: tuple[tuple[str, float], ...]
    documents: int  # N
    alone: bool = False

    def idf(self, n: int) -> float:
        return self.scorer.idf(min(n, self.documents), self.documents)

    def term(self, words: Words, n: int) -> "Term":
        return Term(words, self, n, self.scorer.idf(min(n, self.documents), self.documents))


class Term(Struct, frozen=True, gc=False):
    """Some words, scored as one term that n documents have."""

    words: Words
    scope: Scope
    n: int
    weight: float


class Pieces(Struct, frozen=True, gc=False):
    """One word that is written as several in a row, scored as one term that n documents have.

    Each piece has its start and end in the word, in order of start. Any pieces that cover the word will do.
    """

    spelling: str
    pieces: tuple[tuple[int, int, Words], ...]
    scope: Scope
    n: int = 0
    weight: float = 0.0


class InOrder(Struct, frozen=True, gc=False):
    """Terms at these offsets or, with `slop`, in any order with that many positions to spare. It scores their sum.

    With `literal`, the stored text must also hold these characters.
    """

    terms: tuple[Term, ...]
    offsets: tuple[int, ...]
    slop: int | None = None
    literal: str | None = None

    @property
    def weight(self) -> float:
        return sum([term.weight for term in self.terms])


class Filter(Struct, frozen=True, gc=False):
    condition: filters.Filter | tree.Spans
    zone: Zone = None
    score: float = 0.0
    weight: float = 0.0


class Title(Struct, frozen=True, gc=False):
    """A gain for each of the fields that has some of a query, which is `length` words long.

    With every term, that is `whole` times the share of the field that the query is. Otherwise it is the sum of the
    amounts of the `counted` terms that the field has, times the share of it that they are.
    """

    fields: tuple[str, ...]
    terms: tuple[Term, ...]
    length: int
    whole: float
    counted: tuple[tuple[Term, float], ...]


class Line(Struct, frozen=True, gc=False):
    """A gain of `phrase` for terms in a row, plus `line` times the square of the most of a line that they fill.

    One term gains only where it fills its line. A start of one or two letters stands for any word near a completion.
    Where the terms are a name that is defined there, they count as filling the line, and gain `definition` besides.
    """

    terms: tuple[Term, ...]
    offsets: tuple[int, ...]
    length: int
    phrase: float
    line: float
    definition: float

    @property
    def sign(self) -> Words:
        """What stands at the first of the terms in a definition."""
        return ((LOOSE, definition_sign(self.length)),)


class Sum(Struct, frozen=True, gc=False):
    """Matches all of `must`, or else any of `should`, and none of `must_not`. The others only add to the score."""

    must: tuple["Node", ...] = ()
    should: tuple["Node", ...] = ()
    extra: tuple["Node", ...] = ()
    must_not: tuple["Node", ...] = ()
    typed: tuple["Node", ...] = ()
    gains: tuple[Title | Line, ...] = ()
    gains_match: bool = False  # Whether every document with a gain is known to match one of `should`.

    @property
    def weight(self) -> float:
        return sum([clause.weight for clause in self.must + self.should])


class BestOf(Struct, frozen=True, gc=False):
    """The best score of the options, plus `tie_breaker` times the others."""

    options: tuple["Node", ...]
    tie_breaker: float = 0.0

    @property
    def weight(self) -> float:
        return max([option.weight for option in self.options], default=0.0)


class Tiers(Struct, frozen=True, gc=False):
    """The score of the first tier that matches. Each ranks below all those before it.

    For that, a tier is scaled down until the most that it could score is TIER_SHARE of the lowest score before it.
    """

    tiers: tuple["Node", ...]

    @property
    def weight(self) -> float:
        return self.tiers[0].weight


class Scaled(Struct, frozen=True, gc=False):
    node: "Node"
    factor: float

    @property
    def weight(self) -> float:
        return self.node.weight * self.factor


class Functions(Struct, frozen=True, gc=False):
    """Changes the score of each match by its stored values."""

    node: "Node"
    functions: tuple[Function, ...]
    weight: float = 0.0


Node: TypeAlias = Term | Pieces | InOrder | Filter | Sum | BestOf | Tiers | Scaled | Functions

NOTHING = Sum()
