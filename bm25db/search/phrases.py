"""Phrases and nearness, on sorted arrays of places."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence

import numpy as np

from bm25db.analysis.folding import normalize
from bm25db.arrays import Integers, Mask, find, is_first, ranges
from bm25db.document.records import Record
from bm25db.query import tree
from bm25db.search.boolean import BoolMatcher
from bm25db.search.explanation import Explanation
from bm25db.search.matches import NO_MATCHES, Highlight, Matcher, Matches
from bm25db.search.scope import Scope
from bm25db.search.terms import WordMatcher, match_word
from bm25db.store import Reader

_READ_AT_ONCE = 500  # Documents.


def spans(
    words: Sequence[tuple[Hashable, int]], slop: int | None, places: Callable[..., Integers]
) -> tuple[Integers, Integers]:
    """The first and last place of each match of some words, given with their offsets, best from the rarest on."""
    reach = max(offset for _, offset in words)
    (word, offset), *others = words
    if slop is None:
        first = places(word) - offset
        for word, offset in others:
            if len(first):
                first = first[find(places(word), first + offset)[1]]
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


def spans_of(matchers: Sequence[WordMatcher], node: tree.Phrase) -> tuple[Integers, Integers]:
    """The same in the whole index, for a phrase with a matcher for each of its words."""
    placed = sorted(zip(matchers, node.offsets, strict=False), key=lambda placed: placed[0].cost)
    if node.slop is not None:
        # Two forms of one word have the same places, and need one each.
        keys = {matcher: (matcher.broad, *matcher.ids) for matcher in matchers}
        by_key = {key: matcher for matcher, key in keys.items()}
        words = [(keys[matcher], offset) for matcher, offset in placed]
        return spans(words, node.slop, lambda key: by_key[key].places().all())
    (rarest, offset), *others = placed
    first = rarest.places().all() - offset
    for matcher, offset in others:
        if len(first):
            first = first[matcher.places().contain(first + offset)]
    return first, first + max(node.offsets)


def places_in(scope: Scope, first: Integers, last: Integers, slots: Integers) -> Integers:
    """The first places of those spans that lie in the documents with some ascending slots."""
    owners, valid = scope.reader.postings.slots_of_spans(first, last, scope.searched)
    return first[valid & find(slots, owners)[1]]


def _near(places: Integers, others: Integers, reach: int) -> Integers:
    """The places that have one of the others at most `reach` after them."""
    starts, ends = places.searchsorted(others - reach), places.searchsorted(others, "right")
    starts[1:] = np.maximum(starts[1:], ends[:-1])
    return places.take(ranges(starts, ends - starts))


class PhraseMatcher(Matcher):
    """Its words are scored only in the documents where it occurs."""

    def __init__(self, scope: Scope, node: tree.Phrase) -> None:
        self._scope, self._node = scope, node
        self._terms = [match_word(scope, word) for word in node.words]
        self._words = BoolMatcher(must=self._terms)
        self._slots: Integers | None = None
        self.cost, self.weight = self._words.cost, self._words.weight

    def ceiling(self) -> float:
        return self._words.ceiling() if len(self._occurrences()) else 0.0

    def matches(self) -> Matches:
        slots = self._occurrences()
        at, scores = self._scored(slots)
        return Matches(slots.take(at), scores)

    def probe(self, slots: Integers) -> Matches:
        chosen = find(self._occurrences(), slots)[1].nonzero()[0]
        at, scores = self._scored(slots.take(chosen))
        return Matches(chosen.take(at), scores)

    def _occurrences(self) -> Integers:
        if self._slots is None:
            self._slots = NO_MATCHES.slots
            if self.cost:
                first, last = spans_of(self._terms, self._node)
                if len(first):
                    slots, valid = self._scope.reader.postings.slots_of_spans(first, last, self._scope.searched)
                    slots = slots[valid]
                    self._slots = slots[is_first(slots)]
        return self._slots

    def _scored(self, slots: Integers) -> Matches:
        found = self._words.probe(slots) if len(slots) else NO_MATCHES
        if self._node.literal is None or not len(found.slots):
            return found
        return found.where(_quoting(self._scope.reader, self._node.literal, slots.take(found.slots)))

    def _windows(self, slots: Integers) -> Integers:
        return places_in(self._scope, *spans_of(self._terms, self._node), slots) >> 8

    def highlights(self) -> Iterator[Highlight]:
        words = tuple(term.wanted() for term in self._terms)
        yield Highlight(
            words,
            self._node.offsets,
            self._node.slop,
            frozenset(self._scope.weights),
            self.weight,
            self._windows,
            literal=self._node.literal,
        )

    def describe(self, slot: int) -> tuple[str, list[Explanation | None]]:
        node = self._node
        written = " ".join(word.spelling for word in node.words)
        return f'phrase "{written}"{f"~{node.slop}" if node.slop else ""}, sum of', self._words.describe(slot)[1]


def _quoting(reader: Reader, literal: str, slots: Integers) -> Mask:
    """Whether each document has these characters. Only its stored text tells, which is read once until a commit."""
    is_read, has = reader.cache.get((literal, "quoted"), lambda: np.zeros((2, reader.segments.slots), np.bool_))
    unread = slots[~is_read.take(slots)]
    for start in range(0, len(unread), _READ_AT_ONCE):
        some = unread[start : start + _READ_AT_ONCE]
        has[some] = [quotes(record, reader.settings.weights, literal) for record in reader.records(some.tolist())]
        is_read[some] = True
    found: Mask = has.take(slots)
    return found


def quotes(record: Record, fields: Iterable[str] | None, literal: str) -> bool:
    wanted, text = plain(literal), "".join(f"\0 {text}" for _, text in record.texts(fields))
    return wanted.split()[0] in (caseless := _caseless(text)) and wanted in " ".join(caseless.split())


def plain(text: str) -> str:
    """The form in which quoted characters are compared."""
    return " " * text[:1].isspace() + " ".join(_caseless(text).split())


def _caseless(text: str) -> str:
    """A line at a time, since most lines of a long text are ASCII, which is many times faster."""
    return text.lower() if text.isascii() else "\n".join([normalize(line).casefold() for line in text.split("\n")])
