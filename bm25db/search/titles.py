"""The title bonus. BM25F saturates a word once over all fields, so a title needs a score of its own.

Each title field adds, with n the number of the query's different words besides stop words:

    A * I * share          I is the idf of those words that the title has, and share is how much of it they are
    (A + 1) * T * share    instead, if it has every word. Stop words then count too, in T and in the share

A depends on n. One word cannot be partly right, and many are a question rather than a name.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from bm25db.arrays import Integers, is_first
from bm25db.search.matches import NO_MATCHES, Matches
from bm25db.search.terms import WordMatcher

FACTORS = {2: 1.0, 3: 2.0, 4: 2.0, 5: 4 / 3, 6: 2 / 3}  # A by n. Otherwise it is 0.


def with_some(words: Sequence[WordMatcher], field: int) -> Matches:
    """I * share, for the titles that have any of these different words."""
    found = [word.in_title(field) for word in words]
    if not any(len(one.slots) for one in found):
        return NO_MATCHES
    slots = np.concatenate([one.slots for one in found])
    order = slots.argsort(kind="stable")
    first = is_first(slots.take(order))
    documents, kept = first.cumsum() - 1, order[first]
    idf = np.array([word.weight for word in words]).repeat([len(one.slots) for one in found])
    shares = np.bincount(documents) / np.concatenate([one.lengths for one in found]).take(kept)
    return Matches(slots.take(kept), np.minimum(shares, 1.0) * np.bincount(documents, idf.take(order)))


def with_all(words: Sequence[WordMatcher], length: int, field: int, slots: Integers | None) -> Matches:
    """The share, for the titles that have every word of a query of this length. They are among `slots`, if given."""
    times = Counter(word.key for word in words)
    covered = None
    for word in sorted({word.key: word for word in words}.values(), key=lambda word: word.cost):
        slots, counts, lengths = word.in_title(field, slots)
        if not len(slots):
            return NO_MATCHES
        before = 0 if covered is None else covered.scores.take(covered.slots.searchsorted(slots))
        covered = Matches(slots, before + np.minimum(counts, times[word.key]))
    assert covered is not None
    return Matches(covered.slots, (covered.scores + length - len(words)) / np.maximum(lengths, length))
