"""What a document gains on top of BM25F if it is the one that the query names.

With T the sum of the idf of the query's words, in which stop words count a quarter:

    title    see titles.py
    phrase   T / 2, if the query's words stand in a row
    line     2 * T * (the share of its line that this phrase fills) ** 2, which finds the headings of any text.
             One word earns T / 2, and only alone on its line, since that is as often a label or a table's cell

A phrase needs every word of the query, so the few documents that have them all are found first.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial

import numpy as np
from msgspec.structs import replace

from bm25db.analysis.folding import fold
from bm25db.analysis.loose import MARK
from bm25db.analysis.words import is_unspaced
from bm25db.arrays import Floats, Integers, Mask, is_first, union
from bm25db.query import tree
from bm25db.search.boolean import BoolMatcher
from bm25db.search.explanation import Explanation
from bm25db.search.matches import NO_MATCHES, Highlight, Listed, Matcher, Matches, summed
from bm25db.search.phrases import places_in, spans_of
from bm25db.search.scope import Scope
from bm25db.search.terms import WordMatcher, match_word
from bm25db.search.titles import FACTORS, with_all, with_some
from bm25db.search.words.expansion import Tier, tier_of_rows
from bm25db.search.words.lexicon import forms_of
from bm25db.store import Reader

PHRASE, LINE, LONE_WORD = 0.5, 2.0, 0.5
_FEW = 1000  # Scoring this many documents takes less than finding out which of them matter.


class TypedMatcher(Matcher):
    """It only adds to other matches, so it reads nothing until it is asked about some."""

    def __init__(self, scope: Scope, node: tree.Typed) -> None:
        reader = scope.reader
        ambiguous = [
            spelling
            for spelling, forms in zip(node.spellings, forms_of(reader, node.spellings), strict=True)
            if len(forms.written) > 1 or spelling.startswith("#")
        ]
        self._scope = scope
        self._words = [WordMatcher(scope, (one, "typed"), partial(_as_typed, reader, one)) for one in ambiguous]
        self._all = self._words[0] if len(self._words) == 1 else BoolMatcher(must=self._words)
        self.cost, self.weight = self._all.cost, self._all.weight

    def ceiling(self) -> float:
        return sum(self._scope.scorer.ceiling(word.weight) for word in self._words)

    def matches(self) -> Matches:
        return self._all.matches()

    def probe(self, slots: Integers) -> Matches:
        return self._all.probe(slots)

    def describe(self, slot: int) -> tuple[str, Sequence[Explanation | None]]:
        return self._all.describe(slot)


def _as_typed(reader: Reader, spelling: str) -> list[Tier]:
    stored = MARK + spelling if spelling.startswith("#") else spelling
    rows = [row for row in reader.dictionary.find_words([fold(spelling)]) if row.spelling == stored]
    return [tier_of_rows(f"{spelling!r} as it was typed", rows)] if rows else []


class BonusMatcher(Matcher):
    def __init__(self, scope: Scope, node: tree.Bonuses, inner: Matcher, typed: Sequence[Matcher]) -> None:
        self._scope, self._node, self._typed = scope, node, [matcher for matcher in typed if matcher.cost]
        if self._typed:
            inner = inner if isinstance(inner, BoolMatcher) else BoolMatcher(should=[inner])
            inner = BoolMatcher(inner.must, inner.should, [*inner.bonus, *self._typed], inner.must_not)
        self._inner = inner
        self.cost, self.weight = inner.cost, inner.weight
        # The last character of an unspaced text has no pair of its own.
        last = node.wording.words[-1].spelling
        self._length = node.wording.offsets[-1] + (2 if is_unspaced(last) and len(last) > 1 else 1)

    @cached_property
    def _words(self) -> list[WordMatcher]:
        return [self._closest(word) for word in self._node.wording.words]

    @cached_property
    def _parts(self) -> dict[str, Listed]:
        words = self._words
        if words[-1].broad and not any(share == 1 for share in self._node.shares[:-1]):
            return {}
        slots = _having_all(words) if len(words) > 1 else None
        has_all = all(word.cost for word in words) and (slots is None or len(slots) > 0)
        total = self._node.boost * sum(
            word.weight * share for word, share in zip(words, self._node.shares, strict=True)
        )
        parts = {"title": self._title(total, has_all, slots)}
        if not has_all:
            return parts
        phrased, line_shares = self._line_shares()
        if slots is None:
            gains = {"line": (Matches(phrased, LONE_WORD * line_shares).where(line_shares == 1), f"{LONE_WORD:g}")}
        else:
            gains = {"phrase": (Matches(phrased, np.full(len(phrased), PHRASE)), f"{PHRASE:g}")}
            lines = Matches(phrased, LINE * line_shares**2).where(line_shares > 0)
            gains["line"] = lines, f"{LINE:g} * (the share of a line that is the query) ** 2"
        parts |= {
            name: Listed(Matches(found.slots, found.scores * total), f"{name} bonus: {factor} * T, T = {total:.7g}")
            for name, (found, factor) in gains.items()
        }
        if slots is not None and self._node.stop_words_lead:
            others = parts["title"].matches().within(self._scope.reader.live)
            best = self._inner.contenders(1, None).kth_score(1) + others.kth_score(1)
            description = "has the stop words too: the best score without bonuses, plus the best title bonus"
            parts["stop words"] = Listed(Matches(slots, np.full(len(slots), best)), description)
        return parts

    def _title(self, total: float, has_all: bool, slots: Integers | None) -> Listed:
        """`slots` are the documents that have every word, if there are several words."""
        words = self._words
        main = {word.key: word for word, share in zip(words, self._node.shares, strict=True) if share == 1}
        factor = FACTORS.get(len(main), 0.0)
        counted = [word for word in main.values() if word.cost and not word.broad] if factor else []
        gains, partly = [], factor * self._node.boost
        for field in self._scope.titles:
            some = with_some(counted, field)
            whole = with_all(words, self._length, field, slots) if has_all else NO_MATCHES
            gains.append(
                Matches(some.slots, partly * some.scores).updated(
                    Matches(whole.slots, (factor + 1) * total * whole.scores)
                )
            )
        return Listed(
            summed(gains),
            f"title bonus: for each title, the share of it that is the query * {partly:.4g} * the idf of those words, "
            f"or * {factor + 1:.4g} * T if it has them all, T = {total:.7g}",
        )

    def _closest(self, word: tree.Word) -> WordMatcher:
        """Slips count only for an unknown word, and so do completions if it is the whole query."""
        readings = [replace(word, edits=0), word]
        if word.prefix and len(self._node.wording.words) == 1:
            readings.insert(0, tree.Word(word.spelling))
        for reading in dict.fromkeys(readings):
            if (matcher := match_word(self._scope, reading)).cost:
                break
        return matcher

    @cached_property
    def _phrase(self) -> Integers:
        """Where it starts. A broad prefix has no places, so it stands for any word in a window that has the prefix."""
        reader, (*finished, last) = self._scope.reader, self._words
        if last.broad is None:
            return spans_of(self._words, self._node.wording)[0]
        first, end = spans_of(finished, self._node.wording)
        first = first[reader.prefix_in_windows(last.broad, end)]
        return first[reader.postings.line_lengths(first, first + self._length - 1) > 0]

    def _line_shares(self) -> tuple[Integers, Floats]:
        """The documents that have the phrase, and for each the largest share of a line that it fills."""
        postings, first = self._scope.reader.postings, self._phrase
        if not len(first):
            return NO_MATCHES
        slots, valid = postings.slots_of_spans(first, first + self._length - 1, self._scope.searched)
        lengths = postings.line_lengths(first[valid], first[valid] + self._length - 1)
        return _best_of([Matches(slots[valid], np.where(lengths > 0, self._length / np.maximum(lengths, 1), 0.0))])

    @cached_property
    def _gains(self) -> Matches:
        return summed([part.matches() for part in self._parts.values()])

    def matches(self) -> Matches:
        found = self._inner.matches()
        return Matches(found.slots, self._plus(found.slots, found.scores))

    def probe(self, slots: Integers) -> Matches:
        at, scores = self._inner.probe(slots)
        return Matches(at, self._plus(slots.take(at), scores))

    def mark(self, mask: Mask) -> None:
        self._inner.mark(mask)

    def _plus(self, slots: Integers, scores: Floats) -> Floats:
        if len(self._gains.slots):
            at, gains = self._gains.probe(slots)
            scores = scores.copy()
            scores[at] += gains
        return scores

    def contenders(self, k: int, allowed: Mask | None) -> Matches:
        """Other documents scored at most as much as the last of the best k, so they need a gain to make up for it."""
        found = self._inner.contenders(k, allowed)
        if not len(self._gains.slots):
            return found
        best, gains = found.top(k), self._gains.within(allowed)
        if len(gains.slots) > _FEW:
            bar = self._rescored(union(best.slots, gains.top(2 * k).slots)).kth_score(k)
            gains = gains.where(gains.scores + best.kth_score(k) >= bar)
        return self._rescored(union(best.slots, gains.slots))

    def _rescored(self, slots: Integers) -> Matches:
        at, scores = self.probe(slots)
        return Matches(slots.take(at), scores)

    def by_kind(self) -> dict[str, Matcher]:
        nothing = BoolMatcher()
        kinds: dict[str, Matcher] = {name: self._parts.get(name, nothing) for name in ("title", "phrase", "line")}
        return kinds | {"typed form": BoolMatcher(should=self._typed)}

    def highlights(self) -> Iterator[Highlight]:
        yield from self._inner.highlights()
        if any(self._parts[name].cost for name in ("phrase", "line") if name in self._parts):
            wanted, fields = tuple(word.wanted() for word in self._words), frozenset(self._scope.weights)
            yield Highlight(
                wanted, self._node.wording.offsets, None, fields, self.weight, self._best_windows, marks=False
            )

    def _best_windows(self, slots: Integers) -> Integers:
        """In each field of these documents, the window where the phrase fills most of a line."""
        postings, reach = self._scope.reader.postings, self._length - 1
        first = places_in(self._scope, self._phrase, self._phrase + reach, slots)
        lengths, counts = postings.line_lengths(first, first + reach), postings.counts_at(first)
        texts = counts.slots.astype(np.int64) << 16 | counts.fields
        order = np.lexsort([np.where(lengths > 0, lengths, np.inf), texts])
        return np.sort(first.take(order[is_first(texts.take(order))])) >> 8

    def describe(self, slot: int) -> tuple[str, Sequence[Explanation | None]]:
        gains = [gain for part in self._parts.values() if (gain := part.explain(slot))]
        return ("sum of", [self._inner.explain(slot), *gains]) if gains else self._inner.describe(slot)


def _having_all(words: list[WordMatcher]) -> Integers:
    rarest, *others = sorted(words, key=lambda word: word.cost)
    slots = rarest.matches().slots
    for word in others:
        if len(slots):
            slots = slots.take(word.probe(slots).slots)
    return slots


def _best_of(parts: list[Matches]) -> Matches:
    """Each slot with its highest score. A slot may repeat, within a part too."""
    slots, scores = (np.concatenate(column) for column in zip(NO_MATCHES, *parts, strict=True))
    order = slots.argsort(kind="stable")
    starts = is_first(slots.take(order)).nonzero()[0]
    return Matches(
        slots.take(order).take(starts), np.maximum.reduceat(scores.take(order), starts) if len(starts) else scores
    )
