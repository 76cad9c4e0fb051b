"""The looser readings of a word, where the index's words are not at hand."""

from collections.abc import Hashable
from functools import lru_cache
from itertools import compress, product
from string import ascii_lowercase
from typing import TypeAlias

from bm25db.analysis.analyzer import Analyzer
from bm25db.analysis.folding import fold
from bm25db.cluster.phrases import before_completion, in_a_row
from bm25db.cluster.schema import all_of, any_of
from bm25db.cluster.server import Json
from bm25db.cluster.tokens import FOLDED
from bm25db.cluster.values import query_of
from bm25db.cluster.words import Scope, Tokens, Translated, anywhere, constant, escaped, one_of
from bm25db.query import filters, tree
from bm25db.query.box import spacing
from bm25db.search.words.expansion import SHORTEST_AFTER, SHORTEST_BEFORE, VOWELS, Parts, compound_parts
from bm25db.store import WHOLE_NUMBERS

_Grouping: TypeAlias = tuple[tuple[str, ...], ...]  # The tokens that each piece may be.

_MOST_GROUPINGS = 50  # Only a table of random digits has one number's start grouped in more ways.


def other_words(scope: Scope, node: tree.Loose) -> list[Tokens]:
    tokens = [token for other in node.others for token in (*scope.written(other), *scope.loose(other))]
    tokens += scope.loose(node.spelling) if node.spelling else ()
    tiers = [Tokens(tuple(dict.fromkeys(tokens)))] if tokens else []
    analyzer = scope.snapshot.analyzer
    if node.spelling and analyzer.makes_compounds and (pattern := _compounds(analyzer, node.spelling, node.unfinished)):
        tiers.append(Tokens(pattern=pattern))
    return tiers


@lru_cache(1000)
def _compounds(analyzer: Analyzer, spelling: str, unfinished: bool) -> str | None:
    """A pattern for the words that have this one as a part."""
    if not (parts := compound_parts(analyzer, spelling)):
        return None
    before, after = f"(.{{{SHORTEST_BEFORE},}}&.*[{VOWELS}].*)", f".{{{SHORTEST_AFTER},}}"
    typed = escaped(fold(spelling)) + (".*" if unfinished else "")
    as_last = before + one_of([typed, *map(escaped, _inflections(analyzer, parts))])
    further_up = f"({before})?{one_of(map(escaped, parts.fronts))}{after}"
    return FOLDED + one_of([as_last, further_up])


def _inflections(analyzer: Analyzer, parts: Parts) -> set[str]:
    """The server cannot list the words that have a root, so endings are tried, and then a letter on those that fit.

    A compound's own stem would not do: that of "gleichzeitig" ends in "zeit", and that of "Stromrechnung" in "rechn".
    """
    found = parts.roots
    for letters in 3, 1, 1:
        endings = set(map("".join, product(["", *ascii_lowercase], repeat=letters)))
        tried = [word + ending for word in found for ending in endings]
        found = {word for word, own in zip(tried, analyzer.terms(tried), strict=True) if set(own) & set(parts.terms)}
    return found


def looser_readings(
    scope: Scope, node: tree.Loose, written: Translated, idfs: dict[Hashable, float], numbers: bool
) -> list[Translated]:
    """Those that match some document. It adds their idf to `idfs`. With `numbers`, stored whole numbers count too."""
    snapshot, spelling, tiers = scope.snapshot, node.spelling, other_words(scope, node)
    counts = snapshot.counts(map(scope.counting, tiers))
    found = [scope.scored([(tier, n)]) for tier, n in zip(tiers, counts, strict=True) if n]
    spread = [other for other in node.others if spacing.is_code(other) or spacing.POINT in other]
    if spelling and (written.cost < node.rare or not spelling.isalpha()):
        spread.append(spelling)
    unfinished = spelling if node.unfinished and spacing.is_code(spelling) else None
    in_pieces = {
        one: snapshot.by_ids(ways) if scope.lists_ids else any_of(*ways)
        for one in spread
        if (ways := _in_pieces(scope, one, one == unfinished))
    }
    queries = list(in_pieces.values())
    if numbers and not (snapshot.names_fields or scope.is_partial or scope.alone):
        digits = [one for one in (spelling, *node.others) if one.isdecimal() and len(one) <= spacing.MAX_LENGTH]
        queries += [query_of(filters.OneOf(WHOLE_NUMBERS, (int(one),)), None) for one in digits]
    counted = zip(queries, snapshot.counts(queries), strict=True)
    if not scope.alone:
        idfs[spelling, node.others] = scope.idf(snapshot.count(any_of(*map(scope.counting, tiers))))
        idfs.update(zip(in_pieces, map(scope.idf, snapshot.counts(in_pieces.values())), strict=True))
    # These have no count of occurrences, so they score only the documents that the other readings leave.
    scored = [scope.finding(tier) for tier, n in zip(tiers, counts, strict=True) if n]
    return found + [
        Translated(constant(all_of(query, but=scored), scope.idf(n)), n, scope.idf(n)) for query, n in counted if n
    ]


def _in_pieces(scope: Scope, spelling: str, unfinished: bool) -> list[Json]:
    """A phrase for each way in which some document writes the word as several. They grow by a piece a request."""
    pieces = _known_pieces(scope, spelling, unfinished)
    growing: list[tuple[int, _Grouping]] = [(end, (tokens,)) for start, end, tokens in pieces if not start]
    found: list[Json] = []
    while growing:
        longer = [
            (start, end, (*grouping, tokens))
            for reached, grouping in growing[:_MOST_GROUPINGS]
            for start, end, tokens in pieces
            if start == reached
        ]
        phrases = [
            _phrase(scope, grouping, spelling[start:] if unfinished and end == len(spelling) else "")
            for start, end, grouping in longer
        ]
        present = list(compress(zip(longer, phrases, strict=True), scope.snapshot.counts(phrases)))
        found += [phrase for (_, end, _), phrase in present if end == len(spelling)]
        growing = [(end, grouping) for (_, end, grouping), _ in present if end < len(spelling)]
    return found


def _phrase(scope: Scope, grouping: _Grouping, start_of_last: str) -> Json:
    """With `start_of_last`, the last piece may also be any word that starts so."""
    placed = [(tokens, at) for at, tokens in enumerate(grouping)]
    if not start_of_last:
        return in_a_row(scope, placed)
    completed = before_completion(scope, placed[:-1], start_of_last, len(placed) - 1, kinds=FOLDED)
    in_field = scope.finding(Tokens(pattern=f"{FOLDED}{escaped(fold(start_of_last))}.*"))
    return any_of(in_a_row(scope, placed), all_of(completed, in_field))


def _known_pieces(scope: Scope, spelling: str, unfinished: bool) -> list[tuple[int, int, tuple[str, ...]]]:
    """The indexed pieces from which the rest of the word can be made too. Only the last may be inflected."""
    spans = []
    for start, end, pieces in spacing.pieces(spelling, scope.snapshot.analyzer):
        is_last, tokens = end == len(spelling), list[str]()
        for piece in pieces:
            tokens += scope.written(piece) if is_last else [FOLDED + fold(piece)]
            tokens += scope.loose(piece) if (is_last or not start) and not spelling.isalpha() else ()
        spans.append((start, end, tuple(tokens)))
    counts = scope.snapshot.counts(anywhere(Tokens(tokens)) for _, _, tokens in spans)
    found, leads_to_end = [], {len(spelling)}
    for span, count in zip(reversed(spans), reversed(counts), strict=True):
        if (count or (unfinished and span[1] == len(spelling))) and span[1] in leads_to_end:
            found.append(span)
            leads_to_end.add(span[0])
    return found[::-1]
