"""Reading plain words: which of them must match, which only add score, and which belong together."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple, TypeAlias

from bm25db.analysis import words
from bm25db.analysis.analyzer import Analyzer
from bm25db.analysis.folding import normalize
from bm25db.query.tree import Best, Bool, Boost, Node, Phrase, Synonyms, Word, boosted

# The share of their score that stop words and the intact form of a hyphenated word add.
MINOR = 0.25
NEAR = 3  # Two query words with up to this many words between them earn the proximity bonus.
SHORT_RUN = 4  # Up to this many unspaced characters are taken for one word.

# From the terms of a word or phrase to the texts that mean the same.
SynonymTable: TypeAlias = Mapping[tuple[str, ...], Sequence[str]]
Unit: TypeAlias = list[words.Occurrence]  # One word, or some that match only together.


@dataclass
class BoolBuilder:
    """Collects the clauses of a `Bool`. Loose ones become `should`, or `must` if all words have to match."""

    loose: list[Node] = field(default_factory=list)
    stop_words: list[Node] = field(default_factory=list)
    must: list[Node] = field(default_factory=list)
    bonus: list[Node] = field(default_factory=list)
    must_not: list[Node] = field(default_factory=list)

    def node(self, match_all: bool) -> Bool:
        loose, bonus = self.loose, self.bonus
        if loose or self.must:
            bonus = bonus + [Boost(word, MINOR) for word in self.stop_words]
        else:
            loose = self.stop_words
        must, should = (self.must + loose, []) if match_all else (self.must, loose)
        return Bool(_counted(must), _counted(should), _counted(bonus), tuple(self.must_not))


def _counted(nodes: list[Node]) -> tuple[Node, ...]:
    """A repeated word counts each time, but is looked up once."""
    if len(set(nodes)) == len(nodes):
        return tuple(nodes)
    return tuple(boosted(node, count) for node, count in Counter(nodes).items())


def allowed_edits(spelling: str) -> int:
    if len(spelling) < 3 or spelling.isdigit() or words.is_unspaced(spelling):
        return 0
    return 1 if len(spelling) < 6 else 2


def phrase(text: str, slop: int | None = None, literal: str | None = None, prefix: bool = False) -> Node | None:
    found = list(words.split(normalize(text)))
    return _phrase(found, prefix, slop, literal) if found else None


def _phrase(found: Unit, prefix: bool, slop: int | None = None, literal: str | None = None) -> Node:
    placed: list[tuple[str, int]] = []
    paired = False
    for offset, word in enumerate(found):
        pairs = words.is_unspaced(word.spelling) and bool(word.parts) and offset + 1 < len(found)
        if pairs or not paired:  # The last character of a run is covered by the pair before it.
            placed.append((word.parts[0] if pairs else word.spelling, offset))
        paired = pairs
    nodes = tuple(Word(spelling, prefix and at == len(placed)) for at, (spelling, _) in enumerate(placed, 1))
    if len(nodes) == 1 and literal is None:
        return nodes[0]
    return Phrase(nodes, tuple(offset for _, offset in placed), slop, literal)


class Interpreter(NamedTuple):
    analyzer: Analyzer
    match_all: bool = False
    fuzzy: bool = False
    synonyms: SynonymTable | None = None

    def node(self, text: str, prefix: bool = False, edits: int | None = None) -> Bool:
        clauses = BoolBuilder()
        self.read(clauses, text, prefix, edits)
        return clauses.node(self.match_all)

    def read(self, clauses: BoolBuilder, text: str, prefix: bool = False, edits: int | None = None) -> None:
        """With `prefix`, the last word is unfinished unless a space follows it. `edits` overrides `fuzzy`."""
        text = normalize(text)
        chains = list(_chains(text))
        if not chains:
            return
        last = chains[-1][-1]
        unfinished = last if prefix and not any(map(str.isspace, text[last[-1].end :])) else None
        units = [unit for chain in chains for unit in chain]
        at = 0
        while at < len(units):
            count, others = self._synonyms(units, at)
            if others:
                original = BoolBuilder()
                for unit in units[at : at + count]:
                    self._read_unit(original, unit, unit is unfinished, edits)
                clauses.loose.append(Synonyms(original.node(self.match_all), others))
            else:
                self._read_unit(clauses, units[at], units[at] is unfinished, edits)
            at += count
        for chain in chains:
            if len(chain) > 1:
                intact = _phrase([word for unit in chain for word in unit], chain[-1] is unfinished)
                clauses.bonus.append(Boost(intact, MINOR))

    def _read_unit(self, clauses: BoolBuilder, unit: Unit, prefix: bool, edits: int | None) -> None:
        if len(unit) > SHORT_RUN and all(words.is_unspaced(word.spelling) for word in unit):
            pairs = [word.parts[0] for word in unit if word.parts]
            clauses.loose += [Word(pair, prefix and at == len(pairs)) for at, pair in enumerate(pairs, 1)]
            clauses.bonus += [Word(word.spelling) for word in unit]
        elif len(unit) > 1:
            parts_in_order, joined = _phrase(unit, prefix), "".join(word.spelling for word in unit)
            is_name = len(joined) > 4 and joined.isascii() and joined.isalpha()  # get_user finds getUser.
            clauses.loose.append(Best((parts_in_order, Word(joined, prefix))) if is_name else parts_in_order)
        else:
            spelling, _, _, parts = unit[0]
            if not prefix and not edits and self.analyzer.is_stop_word(spelling):
                clauses.stop_words.append(Word(spelling))
                return
            if edits is None:
                edits = allowed_edits(spelling) if self.fuzzy else 0
            node: Node = Word(spelling, prefix, edits)
            if parts:
                node = _with_parts(clauses, Word(spelling, prefix, edits), parts)
            clauses.loose.append(node)

    def _synonyms(self, units: list[Unit], start: int) -> tuple[int, tuple[Node, ...]]:
        """How many units from `start` have synonyms, taking the longest match, and those synonyms."""
        found: tuple[int, tuple[Node, ...]] = 1, ()
        terms: tuple[str, ...] = ()
        for at in range(start, len(units) if self.synonyms else 0):
            assert self.synonyms is not None
            terms += tuple(self.analyzer.terms([word.spelling for word in units[at]]))
            if terms not in self.synonyms:
                break
            if others := self.synonyms[terms]:
                found = at - start + 1, tuple(filter(None, map(phrase, others)))
        return found


def _with_parts(clauses: BoolBuilder, word: Word, parts: tuple[str, ...]) -> Node:
    if parts[-1].startswith("."):  # ".NET" finds "ASP.NET" too, but itself first.
        clauses.bonus.append(Word(parts[-1]))
        parts = parts[:-1]
    if len(parts) > 1:  # parseInvoice finds parseInvoiceHeader and parse_invoice.
        return Best((word, Boost(Phrase(tuple(map(Word, parts)), tuple(range(len(parts))), slop=0), MINOR)))
    if parts and ("'" in word.spelling or word.spelling == parts[0] + "s"):  # l'avion finds avion, and PDFs PDF.
        return Best((word, Word(parts[0], word.prefix, word.edits)))
    return word


def _chains(text: str) -> Iterator[list[Unit]]:
    """Each chain holds the units that punctuation links without a space, as in "well-known"."""
    chain: list[Unit] = []
    address = False
    for word in words.split(text):
        if chain:
            before = chain[-1][-1]
            gap = text[before.end : word.start]
            if _joins(before, gap, word):
                chain[-1].append(word)
                address |= gap == "@"
                continue
            if not gap or " " in gap or not gap.isprintable() or words.is_unspaced(before.spelling + word.spelling):
                yield [[part for unit in chain for part in unit]] if address else chain
                chain, address = [], False
        chain.append([word])
    if chain:
        yield [[part for unit in chain for part in unit]] if address else chain


def _joins(before: words.Occurrence, gap: str, word: words.Occurrence) -> bool:
    if gap == " ":
        return False
    unspaced = words.is_unspaced(before.spelling), words.is_unspaced(word.spelling)
    if any(unspaced):
        return all(unspaced) and not gap
    if gap in (",", ":"):  # 1,000 and 10:30
        return before.spelling[-1].isdigit() and word.spelling[0].isdigit()
    return gap in (".", "@", "_", "__")


def synonym_table(analyzer: Analyzer, rules: Mapping[str, Sequence[str]]) -> SynonymTable:
    """Every start of a key is a key too, with no synonyms, so that a lookup knows when to read on."""
    table: dict[tuple[str, ...], list[str]] = {}
    for text, others in rules.items():
        terms = tuple(analyzer.terms([word.spelling for word in words.split(normalize(text))]))
        for length in range(1, len(terms)):
            table.setdefault(terms[:length], [])
        table.setdefault(terms, []).extend(others)
    return table


def near_pairs(text: str, analyzer: Analyzer) -> list[Node]:
    """Each two neighbouring words of the text that are no stop words, as a loose phrase."""
    spellings = [word.spelling for word in words.split(normalize(text)) if not analyzer.is_stop_word(word.spelling)]
    return [Phrase((Word(one), Word(other)), (0, 1), NEAR) for one, other in dict.fromkeys(pairwise(spellings))]
