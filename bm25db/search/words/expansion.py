"""Which indexed words a typed word stands for. Nothing is capped, so no document is hidden."""

from array import array
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from bm25db.analysis.analyzer import Analyzer
from bm25db.analysis.folding import fold
from bm25db.query.tree import Word
from bm25db.search.words.lexicon import forms_of
from bm25db.store import Reader, WordRow, has_stored_set

BROAD = 256  # One or two letters with more completions than this are answered without reading those.
_SHORTEST_IN_COMPOUND = 4  # A shorter word turns up inside others by chance.
_SHORTEST_STEM = 5  # That of "Schule" is in "Schulbuch", but that of "Karte" is in "Kartoffel" too.
SHORTEST_BEFORE, SHORTEST_AFTER = 3, 4  # Less beside a word is a prefix or an ending, not another word.
VOWELS = "aeiouy"  # What stands before a part has one, so "Wein" is not in "Schwein".


class Tier(NamedTuple):
    """Indexed words that are equally close to what was typed."""

    edits: int
    label: str
    ids: Sequence[int]
    spellings: Iterable[str] = ()
    prefixes: tuple[str, ...] = ()  # Completions are too many to list.
    documents: int | None = None  # How many have one of the words, if that is stored.
    broad: bool = False  # Whether the stored set of its one prefix stands in for the ids.


def tier_of(label: str, words: Mapping[str, int], edits: int = 0, documents: int | None = None) -> Tier:
    return Tier(edits, label, list(words.values()), words, (), documents)


def tier_of_rows(label: str, rows: Sequence[WordRow]) -> Tier:
    return tier_of(label, {row.spelling: row.id for row in rows}, 0, rows[0].documents if len(rows) == 1 else None)


def expand(reader: Reader, word: Word) -> list[Tier]:
    """The tiers that have words, closest first."""
    label, typed = repr(word.spelling), fold(word.spelling)
    if "*" in typed:
        matching = [
            one for one in reader.word_list().containing(max(typed.split("*"), key=len)) if fnmatchcase(one, typed)
        ]
        found = [tier_of_rows(f"words like {label}", _written(reader, matching))]
    elif word.exact:
        found = [tier_of_rows(f"{label} as written", _written(reader, [typed]))]
    else:
        (forms,) = forms_of(reader, [word.spelling])
        found = [tier_of(label, forms.written, 0, forms.documents)]
        if word.edits:  # The same word in another spelling is closer than any slip.
            found.append(tier_of(f"other spellings of {label}", forms.loose))
    if word.prefix:
        found.append(_completions(reader, f"completions of {label}", prefixes(word.spelling), 0))
    if word.edits:
        is_unknown, near = not any(tier.ids or tier.broad for tier in found), reader.word_list().near(typed, word.edits)
        for edits in range(1, word.edits + 1):
            rows = _written(reader, [other for other in near if near[other] == edits])
            words = {
                one: id
                for forms in forms_of(reader, [row.spelling for row in rows])
                for one, id in forms.written.items()
            }
            found.append(tier_of(f"words {edits} edit{'s' * (edits > 1)} from {label}", words, edits))
        if word.prefix and is_unknown:
            found.append(
                _completions(reader, f"completions of a misspelt {label}", reader.word_list().near_starts(typed), 1)
            )
    return _without_repeats(found) if len(found) > 1 else [tier for tier in found if tier.ids]


def _without_repeats(tiers: list[Tier]) -> list[Tier]:
    kept: list[Tier] = []
    seen: set[int] = set()
    for tier in tiers:
        seen.update(kept[-1].ids if kept else ())
        if ids := array("q", [id for id in tier.ids if id not in seen]):
            kept.append(tier._replace(ids=ids))
        elif tier.broad:
            kept.append(tier)
    return kept


def _written(reader: Reader, keys: Sequence[str]) -> list[WordRow]:
    return [row for row in reader.dictionary.find_words(keys) if not row.is_loose]


def prefixes(spelling: str) -> list[str]:
    """Folding may keep or drop an unfinished word's apostrophe, and a Korean syllable may still get its last letter."""
    parts, typed = list(map(fold, spelling.split("'"))), fold(spelling)
    finals = 27 if "가" <= typed[-1] <= "힣" and (ord(typed[-1]) - ord("가")) % 28 == 0 else 0
    syllables = (typed[:-1] + chr(ord(typed[-1]) + final) for final in range(1, finals + 1))
    return list({typed, "'".join(parts), "".join(parts), *syllables})


def _completions(reader: Reader, label: str, starts: Sequence[str], edits: int) -> Tier:
    is_short = len(starts) == 1 and not edits and has_stored_set(starts[0])
    if is_short and len(reader.dictionary.ids_starting(starts[0], BROAD + 1)) > BROAD:
        return Tier(edits, label, (), prefixes=tuple(starts), broad=True)
    ids = dict.fromkeys(id for start in starts for id in reader.dictionary.ids_starting(start))
    return Tier(edits, label, list(ids), prefixes=tuple(starts))


class Parts(NamedTuple):
    terms: tuple[str, ...]  # What the end of a compound may stem to.
    roots: set[str]  # How that end may begin.
    fronts: set[str]  # How the word may be written further up.


def compound_parts(analyzer: Analyzer, spelling: str) -> Parts | None:
    typed = fold(spelling)
    if len(typed) < _SHORTEST_IN_COMPOUND or not typed.isalpha() or analyzer.is_stop_word(spelling):
        return None
    (terms,) = analyzer.terms([spelling])
    # A stem need not be the start of its words: that of "huizen" is "huis".
    shared = typed
    while len(shared) > _SHORTEST_IN_COMPOUND and not all(term.startswith(shared) for term in terms):
        shared = shared[:-1]
    roots = {shared, *(term for term in terms if len(term) >= _SHORTEST_IN_COMPOUND and not term.startswith(shared))}
    return Parts(terms, roots, {typed, *(term for term in terms if len(term) >= _SHORTEST_STEM)})


def compounds(reader: Reader, spelling: str, unfinished: bool) -> dict[str, int]:
    """The words that have this one as a part: at their end in any inflection, or further up as typed or as its stem."""
    typed, analyzer = fold(spelling), reader.analyzer
    if not (parts := compound_parts(analyzer, spelling)):
        return {}
    terms, roots, fronts = parts
    tails = [
        (word, at)
        for root in roots
        for word in reader.word_list().containing(root)
        for at in {word.find(root), word.rfind(root)}
        if at == 0 or (at >= SHORTEST_BEFORE and any(vowel in word[:at] for vowel in VOWELS))
    ]
    stems = analyzer.terms([word[at:] for word, at in tails])
    found = [
        word
        for (word, at), theirs in zip(tails, stems, strict=True)
        if (
            at
            and (word[at:] == typed or (unfinished and word.startswith(typed, at)) or not set(terms).isdisjoint(theirs))
        )
        or any(word.startswith(front, at) and len(word) - at - len(front) >= SHORTEST_AFTER for front in fronts)
    ]
    return {row.spelling: row.id for row in _written(reader, found)}
