"""A query tree -> the primitive nodes that score it. Every rule of matching and ranking is applied here, once.

The index is asked only for counts, so other documents may change a score but never whether a document matches.

With T the sum of the idf of the query's words, in which stop words count a quarter, and n the number of its different
words besides stop words, a match gains these bonuses:

    title    (A + 1) * T * the share of the title that is the query, if it has every word
             A * the idf of those that it has * the share of it that they are, otherwise
    phrase   T / 2, if the query's words stand in a row
    line     2 * T * (the share of its line that this phrase fills) ** 2, which finds the headings of any text.
             One word earns T / 2, and only alone on its line, since that is as often a label or a table's cell
    defined  T / 2, if the query has no spaces and is a name that is defined there. The name then counts as filling
             its line, so it ranks above a list of contents and below a title

A depends on n. One word cannot be partly right, and many are a question rather than a name.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol, TypeAlias

from msgspec.structs import replace

from bm25db.analysis.analyzer import Analyzer
from bm25db.analysis.words import is_unspaced
from bm25db.document.zones import Zone
from bm25db.query import filters, tree
from bm25db.query.box import spacing
from bm25db.search.primitives import (
    FORMS,
    LOOSE,
    NOTHING,
    START,
    TYPED,
    WRITTEN,
    BestOf,
    Filter,
    Functions,
    InOrder,
    Line,
    Node,
    Pieces,
    Scaled,
    Scope,
    Sum,
    Term,
    Tiers,
    Title,
    Words,
)
from bm25db.search.scoring import Scorer
from bm25db.search.words import readings
from bm25db.store import WHOLE_NUMBERS, has_stored_set

SYNONYM_SHARE = 0.9
TYPED_FORM = 0.2  # The share of its own score that a word adds in the form in which it was typed.
PHRASE, LINE, LONE_WORD, DEFINITION = 0.5, 2.0, 0.5, 0.5
TITLE_FACTORS = {2: 1.0, 3: 2.0, 4: 2.0, 5: 4 / 3, 6: 2 / 3}  # A by n. Otherwise it is 0.
RARE = 10  # Documents. Where more have a word whole, those that have it in pieces follow all other hits.


_Spread: TypeAlias = tuple[str, bool, Scope]  # A word that may stand in pieces, and whether it is unfinished.


class Lexicon(Protocol):
    """The counts that rewriting needs of an index. They are those of its live documents."""

    analyzer: Analyzer

    def look_up(self, way: str, texts: Iterable[str]) -> None:
        """A hint that these are about to be asked for, as FORMS or as WRITTEN, so that they can be fetched together."""

    def size(self, fields: Iterable[str] | None = None) -> int:
        """How many documents there are, or have a word in the one field."""

    def present(self, words: Words) -> Words:
        """Those of the ways that name a word of some document, in any field."""

    def count(self, words: Words, scope: Scope) -> int:
        """How many documents have one of the words: in any field, unless the scope is `alone`."""

    def count_matches(self, node: Pieces | Filter) -> int: ...

    def has_other_forms(self, spelling: str) -> bool:
        """Whether several indexed words share its term."""


def scope_of(lexicon: Lexicon, scorer: Scorer, weights: Mapping[str, float]) -> Scope:
    return Scope(scorer, tuple(weights.items()), lexicon.size())


class Rewriter:
    """Words that are written in pieces are slow to find, so for common words that is put off: see `thorough`.

    `numbers` is the scope in which a typed number also finds stored ones, which are in no field. `in_pieces` remembers
    what was found of such words, and may be shared for as long as the index does not change.
    """

    def __init__(
        self,
        lexicon: Lexicon,
        zone: Zone = None,
        numbers: Scope | None = None,
        in_pieces: dict[_Spread, Pieces | None] | None = None,
    ) -> None:
        self._lexicon, self._zone, self._numbers = lexicon, zone, numbers
        self._known = {} if in_pieces is None else in_pieces
        self._terms: dict[tuple[Words, Scope], Term] = {}
        self._put_off: list[_Spread] | None = []

    def rewrite(self, node: tree.Node, scope: Scope) -> Node:
        self._lexicon.look_up(FORMS, tree.spellings(node))
        return self._node(node, scope, True)

    def thorough(self, node: tree.Node, scope: Scope) -> Node | None:
        """The same node with what `rewrite` has put off, if that finds anything. Its further matches rank last."""
        if not (self._put_off and self._in_pieces(self._put_off)):
            return None
        again = Rewriter(self._lexicon, self._zone, self._numbers, self._known)
        again._put_off = None
        return again._node(node, scope, True)

    def _node(self, node: tree.Node, scope: Scope, loose: bool) -> Node:
        match node:
            case tree.Loose() if loose:
                return self._loose(node, scope)
            case tree.Loose():
                return self._node(node.written, scope, False)
            case tree.Word():
                return self._word(node, self._term(readings.itself(node), scope), [])
            case tree.Boost():
                return Scaled(self._node(node.node, scope, loose), node.factor)
            case tree.Bool():
                return self._sum(node, scope, loose)
            case tree.Bonuses():
                return self._with_bonuses(node, scope)
            case tree.Phrase():
                self._lexicon.look_up(WRITTEN, [word.spelling for word in node.words if word.exact])
                terms = tuple([self._term(readings.completed(word), scope) for word in node.words])
                return InOrder(terms, node.offsets, node.slop, node.literal)
            case tree.Best():
                return BestOf(tuple(self._node(option, scope, loose) for option in node.options), node.tie_breaker)
            case tree.Synonyms():  # A rare synonym must not outscore the word that was typed.
                original, *others = (self._node(option, scope, loose) for option in (node.original, *node.others))
                shares = (SYNONYM_SHARE * min(1, original.weight / (other.weight or 1)) for other in others)
                return BestOf((original, *map(Scaled, others, shares)))
            case tree.Fields() if scope.alone:  # Within one field's own score, naming a field can only rule a word out.
                return self._node(node.node, scope, loose) if scope.weights[0][0] in dict(node.weights) else NOTHING
            case tree.Fields():
                size = self._lexicon.size(dict(node.weights)) if node.alone else scope.documents
                return self._node(node.node, Scope(scope.scorer, node.weights, size, node.alone), loose)
            case tree.Where():
                return Filter(node.filter, self._zone, node.score)
            case tree.Spans():
                return Filter(node, score=1.0)
            case tree.Scored():
                return Functions(self._node(node.node, scope, loose), node.functions)

    def _sum(self, node: tree.Bool, scope: Scope, loose: bool) -> Node:
        must = tuple([self._node(clause, scope, loose) for clause in node.must])
        should = tuple([self._node(clause, scope, loose) for clause in node.should])
        if len(must) + len(should) == 1 and not (node.bonus or node.must_not):
            return (must or should)[0]
        extra = tuple([self._node(clause, scope, loose) for clause in node.bonus])
        # A looser reading is a guess, which must not hide a document.
        return Sum(must, should, extra, tuple([self._node(clause, scope, False) for clause in node.must_not]))

    def _term(self, words: Words, scope: Scope) -> Term:
        if (term := self._terms.get((words, scope))) is None:
            self._terms[words, scope] = term = scope.term(words, self._lexicon.count(words, scope))
        return term

    def _word(self, word: tree.Word, itself: Term, looser: list[Words | Node]) -> Node:
        """Its readings, each below the one before."""
        scope, tiers = itself.scope, list[Words | Node]([itself] if itself.n else [])
        if word.prefix and (completions := self._term(readings.completed(word), scope)).n:
            tiers = [scope.term(itself.words, completions.n), completions] if itself.n else [completions]
        tiers += looser
        if word.edits:
            tiers += [words for words in readings.misspelt(word) if self._lexicon.present(words)]
        return self._ranked(tiers, scope) if tiers else itself

    def _ranked(self, readings: list[Words | Node], scope: Scope) -> Node:
        """Words and pieces have the idf of the first reading, so a rare one gains nothing by being rare."""
        n, tiers = 0, list[Node]()
        for one in readings:
            if isinstance(one, tuple):
                one = scope.term(one, n or self._lexicon.count(one, scope))
            elif isinstance(one, Pieces):
                one = replace(one, n=n or one.n, weight=scope.idf(n or one.n))
            n = n or (one.n if isinstance(one, Term | Pieces) else 0)
            tiers.append(one)
        return Tiers(tuple(tiers)) if len(tiers) > 1 else tiers[0]

    def _loose(self, node: tree.Loose, scope: Scope) -> Node:
        lexicon, spelling, word = self._lexicon, node.spelling, node.written
        first = (
            self._term(readings.itself(word), scope) if isinstance(word, tree.Word) else self._node(word, scope, True)
        )
        words = lexicon.present(readings.respelt(node, lexicon.analyzer))
        looser: list[Words | Node] = [words] if words else []
        typing = spelling if not spelling.isalpha() and node.unfinished and spacing.is_code(spelling) else None
        spread = [other for other in node.others if not other.isalpha() and spacing.may_be_spread(other)]
        if self._put_off is not None and isinstance(first, Term) and first.n >= RARE and spelling not in ("", typing):
            self._put_off.append((spelling, False, scope))
        elif spelling:
            spread.append(spelling)
        if spread:
            looser += self._in_pieces([(one, one == typing, scope) for one in spread])
        if scope is self._numbers and not spelling.isalpha():
            looser += self._stored_numbers((spelling, *node.others), scope)
        for other in node.nodes:
            looser.append(self._node(other, scope, True))
        if not (isinstance(word, tree.Word) and isinstance(first, Term)):
            return self._ranked([first, *looser], scope)
        return self._word(word, first, looser) if looser or word.prefix or word.edits else first

    def _in_pieces(self, words: list[_Spread]) -> list[Node]:
        """Those that some document has so, with their n."""
        lexicon, known = self._lexicon, self._known
        nodes = {word: readings.in_pieces(*word, lexicon.analyzer) for word in words if word not in known}
        for wanted in (FORMS, WRITTEN) if nodes else ():
            pieces = (own[0] for node in nodes.values() for _, _, own in node.pieces)
            lexicon.look_up(wanted, [text for way, text in pieces if way == wanted])
        for word, node in nodes.items():
            node = readings.of_present(node, lexicon.present)
            known[word] = replace(node, n=n) if node.pieces and (n := lexicon.count_matches(node)) else None
        return list(filter(None, map(known.get, words)))

    def _stored_numbers(self, spellings: Sequence[str], scope: Scope) -> list[Node]:
        numbers = tuple([int(one) for one in spellings if one.isdecimal() and len(one) <= spacing.MAX_LENGTH])
        n = numbers and self._lexicon.count_matches(found := Filter(filters.OneOf(WHOLE_NUMBERS, numbers)))
        return [replace(found, score=scope.idf(n), weight=scope.idf(n))] if n else []

    def _with_bonuses(self, node: tree.Bonuses, scope: Scope) -> Node:
        inner, wording = self._node(node.node, scope, True), node.wording
        terms = tuple([self._closest(word, len(wording.words) == 1, scope) for word in wording.words])
        typed = self._as_typed(node, scope)
        gains = self._gains(node, terms) if 1 in node.shares[:-1] or not is_initials(terms[-1].words) else ()
        if typed or gains:
            if not isinstance(inner, Sum):
                inner = Sum(should=(inner,)) if isinstance(inner, Term | Tiers) else Sum(must=(inner,))
            asked = [
                tier for clause in inner.should for tier in (clause.tiers if isinstance(clause, Tiers) else [clause])
            ]
            main = [term for term, share in zip(terms, node.shares, strict=True) if share == 1 and term.n]
            inner = replace(inner, typed=typed, gains=gains, gains_match=all(map(asked.__contains__, main)))
        if not node.stop_words_lead:
            return inner
        stop_words = [Scaled(term, 0) for term, share in zip(terms, node.shares, strict=True) if share < 1]
        return Tiers((Sum(must=(inner, *stop_words)), inner))

    def _closest(self, word: tree.Word, is_alone: bool, scope: Scope) -> Term:
        """The first reading that the index has. Beside other words, an unfinished one includes its completions."""
        term = self._term(readings.completed(word) if word.prefix and not is_alone else readings.itself(word), scope)
        if term.n:
            return term
        others = readings.completed(word), *readings.misspelt(word)
        return self._term(next(filter(self._lexicon.present, others), term.words), scope)

    def _as_typed(self, node: tree.Bonuses, scope: Scope) -> tuple[Node, ...]:
        """For each group, the documents that have its words as they were typed. One without other forms is left out."""
        lexicon, found = self._lexicon, list[Node]()
        groups = [[one for one in group if one[0] == "#" or lexicon.has_other_forms(one)] for group in node.typed]
        lexicon.look_up(TYPED, [spelling for group in groups for spelling in group])
        for group in filter(None, groups):
            terms = tuple([self._term(((LOOSE if one[0] == "#" else TYPED, one),), scope) for one in group])
            found.append(Scaled(Sum(must=terms) if len(terms) > 1 else terms[0], TYPED_FORM * node.boost))
        return tuple(found)

    def _gains(self, node: tree.Bonuses, terms: tuple[Term, ...]) -> tuple[Title | Line, ...]:
        offsets, last = node.wording.offsets, node.wording.words[-1].spelling
        # The last character of an unspaced text has no pair of its own.
        length = offsets[-1] + (2 if len(last) > 1 and is_unspaced(last) else 1)
        idfs = [node.boost * term.weight for term in terms]
        total = sum([idf * share for idf, share in zip(idfs, node.shares, strict=True)])
        main = {term: idf for term, idf, share in zip(terms, idfs, node.shares, strict=True) if share == 1}
        factor = TITLE_FACTORS.get(len(main), 0.0)
        skipped = terms[-1] if is_initials(terms[-1].words) else None
        counted = [(term, factor * idf) for term, idf in main.items() if factor and term.n and term is not skipped]
        titles = (Title(node.titles, terms, length, (factor + 1) * total, tuple(counted)),) if node.titles else ()
        if 0 in [term.n for term in terms]:
            return titles
        definition = DEFINITION * total if node.is_name and not skipped else 0.0
        if len(terms) == 1:
            return *titles, Line(terms, offsets, length, 0.0, LONE_WORD * total, definition)
        return *titles, Line(terms, offsets, length, PHRASE * total, LINE * total, definition)


def is_initials(words: Words) -> bool:
    """Whether these are the completions of one or two letters, which are too many to tell apart."""
    return words[-1][0] == START and has_stored_set(words[-1][1])
