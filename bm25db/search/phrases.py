"""Words in a row or near each other, found on sorted arrays of places."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property, reduce
from typing import NamedTuple, TypeAlias

import numpy as np

from bm25db.analysis.folding import normalize
from bm25db.arrays import Floats, Integers, Mask, common, is_first, ranges, union
from bm25db.document.records import Record
from bm25db.search.explanation import Explanation
from bm25db.search.matches import NO_MATCHES, Highlight, Listed, Matcher, Matches, Wanted, joined
from bm25db.search.primitives import InOrder, Pieces, Words
from bm25db.search.terms import InitialsMatcher, TermMatcher, Weighing, score_rare, weighing_of
from bm25db.search.words.lexicon import IndexedWords
from bm25db.store import Reader, Settings, Strip

Word: TypeAlias = TermMatcher | InitialsMatcher

_READ_AT_ONCE = 500  # Documents.
_MARKED_GROUPINGS = 8


def spans(
    words: Sequence[tuple[Hashable, int]], slop: int | None, places: Callable[..., Integers]
) -> tuple[Integers, Integers]:
    """The first and last place of each match of some words, given with their offsets, best from the rarest on."""
    reach = max([offset for _, offset in words])
    (word, offset), *others = words
    if slop is None:
        first = places(word) - offset
        for word, offset in others:
            if len(first):
                first = common(first + offset, places(word)) - offset
        return first, first + reach
    reach += slop
    # Only places near the rarest word's can start a match.
    rarest, needed = places(word), Counter(word for word, _ in words)
    first = np.sort(np.concatenate([_near(places(word), rarest, reach) for word in needed]))
    last = first
    for word, count in needed.items():
        own = places(word)
        at = own.searchsorted(first) + (count - 1)
        enough = at.searchsorted(len(own))
        first, last = first[:enough], np.maximum(last[:enough], own.take(at[:enough]))
    close = last - first <= reach
    return first[close], last[close]


def _near(places: Integers, others: Integers, reach: int) -> Integers:
    """The places that have one of the others at most `reach` after them."""
    starts, ends = places.searchsorted(others - reach), places.searchsorted(others, "right")
    starts[1:] = np.maximum(starts[1:], ends[:-1])
    return places.take(ranges(starts, ends - starts))


def starts_in(strip: Strip, weighing: Weighing, first: Integers, last: Integers) -> Integers:
    """The first places of those spans that lie within one text of a searched field."""
    return first[strip.within_one_text(first, last) & weighing.in_scope(strip, first)] if len(first) else first


class PhraseMatcher(Matcher):
    """Its words are scored only in the documents where it occurs."""

    def __init__(self, reader: Reader, node: InOrder, terms: list[Word]) -> None:
        self._reader, self._node, self._terms = reader, node, terms
        self.size, self.weight = min([term.size for term in terms]), node.weight

    @cached_property
    def _starts(self) -> dict[Strip, Integers]:
        node, weighing = self._node, weighing_of(self._reader, self._node.terms[0].scope)
        # Two forms of one word have the same places, and need one each.
        keys = [term.ids if isinstance(term, TermMatcher) and node.slop else term.node for term in self._terms]
        by_key = dict(zip(keys, self._terms, strict=True))
        placed = sorted(zip(keys, node.offsets, strict=True), key=lambda word: by_key[word[0]].size)

        def starts(strip: Strip) -> Integers:
            return starts_in(strip, weighing, *spans(placed, node.slop, lambda key: by_key[key].places(strip)))

        return {strip: starts(strip) for strip in self._reader.strips} if self.size else {}

    @cached_property
    def _occurrences(self) -> Integers:
        reader = self._reader
        slots = np.concatenate([NO_MATCHES.slots, *(strip.slots(first) for strip, first in self._starts.items())])
        slots = slots[is_first(slots)]
        return slots[reader.live.take(slots)] if reader.has_deletions else slots

    def _scored(self, slots: Integers) -> Matches:
        if self._node.literal is not None and len(slots):
            slots = slots[_quoting(self._reader, self._node.literal, slots)]
        if not len(slots):
            return NO_MATCHES
        score_rare(self._reader, self._terms)
        return Matches(slots, reduce(np.add, [term.at(slots) for term in self._terms]))

    def matches(self, allowed: Mask | None = None) -> Matches:
        slots = self._occurrences
        return self._scored(slots if allowed is None else slots[allowed.take(slots)])

    def at(self, slots: Integers, missing: float = 0.0) -> Floats:
        return self._scored(common(slots, self._occurrences)).at(slots, missing)

    def ceiling(self) -> float:
        return math.fsum([term.ceiling() for term in self._terms]) * (1 + 1e-12)

    def highlights(self) -> Iterator[Highlight]:
        if len(self._occurrences):
            node, words = self._node, tuple(term.wanted() for term in self._terms)
            fields = weighing_of(self._reader, node.terms[0].scope).names
            yield Highlight(words, node.offsets, node.slop, fields, self.weight, self._places, literal=node.literal)

    def _places(self, strip: Strip, slots: Integers) -> Integers:
        return strip.of_slots(self._starts[strip], slots)[0]

    def describe(self, slot: int) -> tuple[str, list[Explanation | None]]:
        written, slop = " ".join(term.words[0][1] for term in self._node.terms), self._node.slop
        return f'phrase "{written}"{f"~{slop}" if slop else ""}, sum of', [term.explain(slot) for term in self._terms]


class _Groupings(NamedTuple):
    """Where a word stands in pieces: in each strip, the first and last places. And some ways in which it does."""

    spans: dict[Strip, tuple[Integers, Integers]]
    groupings: list[tuple[Words, ...]]

    @property
    def nbytes(self) -> int:
        return sum(2 * first.nbytes for first, _ in self.spans.values())


def _groupings(reader: Reader, words: IndexedWords, node: Pieces) -> _Groupings:
    size = len(node.spelling)
    found = _Groupings({}, [])
    for strip in reader.strips:
        # By the characters that are covered and the pieces that took, the places where the next piece would stand.
        reached: dict[int, dict[int, Integers]] = defaultdict(dict)
        groupings: dict[int, list[tuple[Words, ...]]] = defaultdict(list, {0: [()]})
        for start, end, own in node.pieces:
            if start and not reached[start]:
                continue
            places = strip.places(reader.db, words.every_id(words.find(own)))
            steps = {count: common(next, places) for count, next in reached[start].items()} if start else {0: places}
            for count, here in steps.items():
                if len(here):
                    before = reached[end].get(count + 1)
                    reached[end][count + 1] = here + 1 if before is None else union(before, here + 1)
                    groupings[end] += [(*one, own) for one in groupings[start][:_MARKED_GROUPINGS]]
        if complete := reached[size]:
            first = np.concatenate([after - count for count, after in complete.items()])
            order = first.argsort()
            found.spans[strip] = first.take(order), np.concatenate(list(complete.values())).take(order) - 1
            found.groupings.extend(groupings[size])
    return found


class PiecesMatcher(Listed):
    def __init__(self, reader: Reader, words: IndexedWords, node: Pieces) -> None:
        self._words, self._weighing, self.weight = words, weighing_of(reader, node.scope), node.weight
        self._groupings = reader.cache.get(node.pieces, lambda: _groupings(reader, words, node))
        self._starts = {strip: starts_in(strip, self._weighing, *own) for strip, own in self._groupings.spans.items()}
        parts = [self._weighing.frequencies(reader, strip, [first & -256])[0] for strip, first in self._starts.items()]
        found = self._weighing.scores(self.weight, reduce(joined, parts, NO_MATCHES))
        super().__init__(found, f"{node.spelling!r} in pieces, scored as one term")

    def highlights(self) -> Iterator[Highlight]:
        for grouping in dict.fromkeys(self._groupings.groupings):
            words = tuple(Wanted(frozenset(one.spellings), one.prefixes) for one in map(self._words.find, grouping))
            yield Highlight(words, tuple(range(len(words))), None, self._weighing.names, self.weight, self._places)

    def _places(self, strip: Strip, slots: Integers) -> Integers:
        return strip.of_slots(self._starts[strip], slots)[0] if strip in self._starts else NO_MATCHES.slots


def _quoting(reader: Reader, literal: str, slots: Integers) -> Mask:
    """Whether each document has these characters. Only its stored text tells, which is read once until a commit."""
    is_read, has = reader.cache.get((literal, "quoted"), lambda: np.zeros((2, reader.segments.slots), np.bool_))
    unread = slots[~is_read.take(slots)]
    for start in range(0, len(unread), _READ_AT_ONCE):
        some = unread[start : start + _READ_AT_ONCE]
        has[some] = [quotes(record, reader.settings, literal) for record in reader.records(some.tolist())]
        is_read[some] = True
    found: Mask = has.take(slots)
    return found


def quotes(record: Record, settings: Settings, literal: str) -> bool:
    wanted, text = plain(literal), "".join(f"\0 {text}" for _, text in record.texts(settings.weights, settings.html))
    return wanted.split()[0] in (caseless := _caseless(text)) and wanted in " ".join(caseless.split())


def plain(text: str) -> str:
    """The form in which quoted characters are compared."""
    return " " * text[:1].isspace() + " ".join(_caseless(text).split())


def _caseless(text: str) -> str:
    """A line at a time, since most lines of a long text are ASCII, which is many times faster."""
    return text.lower() if text.isascii() else "\n".join([normalize(line).casefold() for line in text.split("\n")])
