"""Reading plain words: which of them must match, which only add score, and which belong together."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, groupby, pairwise, takewhile
from typing import NamedTuple, TypeAlias

from bm25db.analysis import words
from bm25db.analysis.analyzer import Analyzer
from bm25db.analysis.english import across_the_atlantic
from bm25db.analysis.folding import fold, normalize
from bm25db.analysis.lists import word_list
from bm25db.analysis.loose import respellings, without_calling_code
from bm25db.query.box import spacing
from bm25db.query.box.units import Unit, chains_of, in_order, phrase
from bm25db.query.tree import Best, Bool, Boost, Loose, Node, Phrase, Synonyms, Word, boosted

# The share of their score that stop words and the intact form of a hyphenated word add.
MINOR = 0.25
NEAR = 3  # Two query words with up to this many words between them earn the proximity bonus.
_SHORT_QUERY = 4  # Units. In a longer query, not all neighbours are tried as one word.
SHORT_RUN = 4  # Up to this many unspaced characters are taken for one word.
_NATIONAL_DIGITS = 10

# From the terms of a word or phrase to the texts that mean the same.
SynonymTable: TypeAlias = Mapping[tuple[str, ...], Sequence[str]]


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


class Interpreter(NamedTuple):
    analyzer: Analyzer
    match_all: bool = False
    fuzzy: bool = False
    synonyms: SynonymTable | None = None
    loose: bool = False  # Whether other spellings match too.
    is_typed: bool = False  # If not, it is a pasted text or a request, without slips and wildcards.

    def node(self, text: str, prefix: bool = False, edits: int | None = None) -> Bool:
        clauses = BoolBuilder()
        self.read(clauses, text, prefix, edits)
        return clauses.node(self.match_all)

    def read(self, clauses: BoolBuilder, text: str, prefix: bool = False, edits: int | None = None) -> None:
        """With `prefix`, the last word is unfinished unless a space follows it. `edits` overrides `fuzzy`."""
        text = normalize(text)
        chains = list(chains_of(text, self.analyzer.protected))
        if not chains:
            return
        last = chains[-1][-1]
        unfinished = last if prefix and not any(map(str.isspace, text[last[-1].end :])) else None
        units = [unit for chain in chains for unit in chain]
        looser = _looser_spellings(text, chains, self.analyzer) if self.loose else [None] * len(units)
        if protected := self.analyzer.protected:  # Such a word has no other spelling, and is that of no other.
            looser = [
                None
                if own is None or (len(unit) == 1 and fold(unit[0].spelling) in protected)
                else tuple(other for other in own if fold(other) not in protected)
                for unit, own in zip(units, looser, strict=True)
            ]
        # While "wi-f" is typed, both its units are met by a word that starts with "wif".
        typing, solid = _completions(chains) if unfinished and self.loose else (0, ())
        if protected and unfinished:  # It may also be on its way to a protected "wi-fi".
            begun = fold(text[chains[-1][0][0].start :].lower())
            if any(word.startswith(begun) for word in protected):
                typing, solid = max(typing, len(chains[-1])), (*solid, Word(begun, True))
        at = 0
        while at < len(units):
            count, others = self._synonyms(self.synonyms, units, at) if self.synonyms else (1, ())
            if others:
                original = BoolBuilder()
                for unit, spellings in zip(units[at : at + count], looser[at:], strict=False):
                    self._read_unit(original, unit, spellings, unit is unfinished, edits)
                clauses.loose.append(Synonyms(original.node(self.match_all), others))
            else:
                completions = solid if at >= len(units) - typing else ()
                self._read_unit(clauses, units[at], looser[at], units[at] is unfinished, edits, completions)
            at += count
        if self.loose and not clauses.loose and len(clauses.stop_words) == len(units):
            # With no other word to find, stop words are worth a look in other spellings: to-do, a.m.
            clauses.stop_words = [
                Loose(node, unit[0].spelling, spellings or ())
                for node, unit, spellings in zip(clauses.stop_words, units, looser, strict=True)
            ]
        for chain in chains:
            if len(chain) > 1:
                intact = in_order([word for unit in chain for word in unit], chain[-1] is unfinished)
                clauses.bonus.append(Boost(intact, MINOR))

    def _read_unit(
        self,
        clauses: BoolBuilder,
        unit: Unit,
        others: tuple[str, ...] | None,
        prefix: bool,
        edits: int | None,
        completions: tuple[Node, ...] = (),
    ) -> None:
        """`others` are its looser spellings, or None if only what is written may match."""
        spelling, _, _, parts, humps = unit[0]
        if len(unit) == 1:
            if not prefix and not edits and self.analyzer.is_stop_word(spelling):
                clauses.stop_words.append(Word(spelling))
                return
            if edits is None:
                edits = allowed_edits(spelling) if self.fuzzy else 0
            elif not self.is_typed:  # Each "word~" costs milliseconds, and a pasted text may have thousands.
                edits = 0
            word = Word(spelling, prefix, edits)
            node = _with_parts(clauses, word, parts) if parts else word
            in_parts = _in_parts(word, humps) if humps and others is not None else ()
            clauses.loose.append(node if others is None else Loose(node, spelling, others, (*in_parts, *completions)))
        elif words.is_unspaced(spelling):
            if len(unit) > SHORT_RUN:
                pairs = [word.parts[0] for word in unit if word.parts]
                nodes: list[Node] = [Word(pair, prefix and at == len(pairs)) for at, pair in enumerate(pairs, 1)]
                clauses.bonus += [Word(word.spelling) for word in unit]
            else:
                nodes = [in_order(unit, prefix)]
            nouns = () if others is None else tuple(_without_particle(unit))
            clauses.loose += [Loose(node, "", nodes=nouns) for node in nodes] if nouns else nodes
        else:
            node = in_order(unit, prefix)
            clauses.loose.append(Loose(node, "", others or (), completions) if others or completions else node)

    def _synonyms(self, table: SynonymTable, units: list[Unit], start: int) -> tuple[int, tuple[Node, ...]]:
        """How many units from `start` have synonyms, taking the longest match, and those synonyms."""
        found: tuple[int, tuple[Node, ...]] = 1, ()
        terms: tuple[str, ...] = ()
        for at in range(start, len(units)):
            terms += _terms(self.analyzer, units[at])
            if terms not in table:
                break
            if others := table[terms]:
                found = (
                    at - start + 1,
                    tuple(filter(None, (phrase(other, protected=self.analyzer.protected) for other in others))),
                )
        return found


def _with_parts(clauses: BoolBuilder, word: Word, parts: tuple[str, ...]) -> Node:
    if parts[-1].startswith("."):  # ".NET" finds "ASP.NET" too, but itself first.
        clauses.bonus.append(Word(parts[-1]))
    if "'" in word.spelling and not parts[0].startswith("."):  # l'avion finds avion.
        return Best((word, Word(parts[0], word.prefix, word.edits)))
    return word


def _in_parts(word: Word, parts: tuple[str, ...]) -> tuple[Node, ...]:
    """parseInvoice finds parseInvoiceHeader and parse_invoice."""
    if word.prefix and word.spelling[:-1] == "".join(parts):  # One letter is no part yet: parseI.
        parts += (word.spelling[-1],)
    found = tuple(Word(part, word.prefix and at == len(parts), part=True) for at, part in enumerate(parts, 1))
    return (Phrase(found, tuple(range(len(parts))), slop=0),) if len(parts) > 1 else ()


def _looser_spellings(text: str, chains: list[list[Unit]], analyzer: Analyzer) -> list[tuple[str, ...] | None]:
    """For each unit, the other ways to write it, alone or joined with its neighbours."""
    units = [unit for chain in chains for unit in chain]
    spellings = [[word.spelling for word in unit] if len(unit) > 1 else [unit[0].spelling] for unit in units]
    solid = list(map("".join, spellings))
    found: list[list[str]] = []
    spans = set()
    for at, (unit, spelling) in enumerate(zip(units, solid, strict=True)):
        found.append(respellings(text[unit[0].start : unit[0].end], spelling) if len(unit) == 1 else [])
        if len(unit) > 1:
            spans.add((at, at + 1))
        elif analyzer.has_english:
            found[at] += across_the_atlantic(spelling)
    if len(units) <= _SHORT_QUERY:
        spans.update([(0, len(units)), *zip(range(len(units)), range(2, len(units) + 1), strict=False)])
    else:  # Stop words stand beside everything in a sentence, but few make a word with their neighbour.
        particles = word_list("english-particles")
        joins = [not analyzer.is_stop_word(unit[0]) or unit[0] in particles for unit in spellings]
        spans.update([(at, at + 2) for at in range(len(units) - 1) if joins[at] and joins[at + 1]])
    if len(chains) < len(units):
        spans.update(pairwise(accumulate(map(len, chains), initial=0)))
    spans.update(_runs([len(spelling) == 1 for spelling in solid]))  # Initials.
    if numbers := _runs([not spelling.isalpha() for spelling in solid]):
        spans.update([*numbers, (numbers[0][0], numbers[-1][1])])  # An IBAN may have groups of letters inside.
        for start, end in numbers:
            national = _national_number(text, units[start:end])
            for others, parts in zip(found[start:end], spellings[start:end], strict=True):
                others += national + spacing.repadded(" ".join(parts))
    for start, end in sorted(spans):
        if (end - start > 1 or len(units[start]) > 1) and (
            text.isascii() or not any(map(words.is_unspaced, solid[start:end]))
        ):
            wholes = spacing.joined(spellings[start:end])
            for others in found[start:end]:
                others += wholes
    return list(map(tuple, found))


def _completions(chains: list[list[Unit]]) -> tuple[int, tuple[Node, ...]]:
    """How many of the last units may be the start of one word, as a chain or a long number, and what they match so."""
    units = [[word.spelling for word in unit] for chain in chains for unit in chain]
    groups = list(takewhile(lambda unit: not all(map(str.isalpha, unit)), reversed(units)))[::-1]
    if len(groups) > 1 and (codes := list(filter(spacing.is_code, spacing.joined(groups)))):
        return len(groups), tuple(Loose(Word(code, prefix=True), code) for code in codes)
    count = len(chains[-1])
    is_linked = count > 1 or len(units[-1]) > 1
    return count, tuple(Word(whole, prefix=True) for whole in spacing.joined(units[-count:])) if is_linked else ()


def _national_number(text: str, units: list[Unit]) -> list[str]:
    """A phone number that has a + or too many digits for a national one, without its country's code."""
    digits = "".join(word.spelling for unit in units for word in unit)
    is_international = len(digits) > _NATIONAL_DIGITS or text.endswith("+", 0, units[0][0].start)
    return without_calling_code(digits.removeprefix("00")) if is_international else []


def _runs(flags: list[bool]) -> list[tuple[int, int]]:
    """The start and end of each row of true flags."""
    if not any(flags):
        return []
    bounds = accumulate((len(list(run)) for _, run in groupby(flags)), initial=0)
    return [span for span in pairwise(bounds) if flags[span[0]]]


def _without_particle(unit: Unit) -> list[Node]:
    """A Korean noun without each particle that it could end in, or a Japanese one without its optional long mark."""
    written = "".join(word.spelling for word in unit)
    endings = [ending for ending in (*word_list("korean-particles"), "ー") if written[1:].endswith(ending)]
    shortest = 1 if len(unit) > 2 else 2  # Most words of two syllables only look as if they had a particle.
    return [in_order(unit[: -len(ending)], False) for ending in endings if len(unit) - len(ending) >= shortest]


def _terms(analyzer: Analyzer, unit: Unit) -> tuple[str, ...]:
    return tuple(terms[0] for terms in analyzer.terms([word.spelling for word in unit]))


def synonym_table(analyzer: Analyzer, rules: Mapping[str, Sequence[str]]) -> SynonymTable:
    """Every start of a key is a key too, with no synonyms, so that a lookup knows when to read on."""
    table: dict[tuple[str, ...], list[str]] = {}
    for text, others in rules.items():
        terms = _terms(analyzer, list(words.split(normalize(text), analyzer.protected)))
        for length in range(1, len(terms)):
            table.setdefault(terms[:length], [])
        table.setdefault(terms, []).extend(others)
    return table


def near_pairs(text: str, analyzer: Analyzer) -> list[Node]:
    """Each two neighbouring words of the text that are no stop words, as a loose phrase."""
    spellings = [
        word.spelling
        for word in words.split(normalize(text), analyzer.protected)
        if not analyzer.is_stop_word(word.spelling)
    ]
    return [Phrase((Word(one), Word(other)), (0, 1), NEAR) for one, other in dict.fromkeys(pairwise(spellings))]
