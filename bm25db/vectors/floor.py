"""How close a document must be to a query for meaning alone to make it a hit.

No one cosine suits every model: unrelated texts get about 0 from one and 0.75 from another. Nor does one suit every
document, as a table of codes is close to any gibberish. So a document's floor starts from its own cosine with nonsense.
Nothing is fitted to the documents, so a floor does not depend on the index's history.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from bm25db.arrays import Floats, Mask
from bm25db.search.explanation import Explanation
from bm25db.search.matches import Highlight, Matcher, Matches
from bm25db.store import Reader
from bm25db.vectors.cosine import cosines
from bm25db.vectors.encoder import Encoder

_NONSENSE = (
    "kvbe, tuplgomn, hrwaodj, yfci, mqelsvuzt, dnopx, gbiwrk, sjuh, ocvtel bxan, wplifgyr uemk, zadhq rtnoivs, "
    "eljcm pgtuwaf, nyrbo fxdk, ivhsgaeq lmzu, cuwtj okr ybnesd, afgmpi vlqo hdtercw"
)


def nonsense_vector(encoder: Encoder, dimension: int) -> list[float]:
    """The mean vector of some random letters, read as queries. It is empty if the embedder refuses them."""
    try:
        rows = encoder.embed(_NONSENSE.split(", "), dimension, queries=True)
    except Exception:  # A function may know only real words, and fail on others in any way.
        return []
    return list(map(float, np.concatenate(rows).mean(axis=0)))


def _margin(documents: int) -> float:
    """The share of the way from the cosine with nonsense up to 1. The best of n chance scores grows as sqrt(ln n)."""
    return 0.11 * math.sqrt(math.log(documents + 20))


def floors(reader: Reader, nonsense: NDArray[np.float32] | None) -> Floats:
    """The floor of each slot. The cosine with nonsense counts as 0 where it is unknown, or lower than that."""
    margin = _margin(reader.document_count)
    if nonsense is None:
        return np.full(reader.segments.slots, margin)

    def compute() -> Floats:
        by_slot, (slots, scores) = np.zeros(reader.segments.slots), cosines(reader, nonsense, reader.live)
        by_slot[slots] = scores.clip(min=0)
        return by_slot + margin * (1 - by_slot)

    return reader.once("floors", compute)


class Kept(Matcher):
    """The matches of another matcher that a mask marks. Their scores stay the same."""

    def __init__(self, inner: Matcher, kept: Mask) -> None:
        self._inner, self._matches = inner, inner.matches(kept)
        self.size = len(self._matches.slots)

    def matches(self, allowed: Mask | None = None) -> Matches:
        return self._matches.within(allowed)

    def highlights(self) -> Iterator[Highlight]:
        return self._inner.highlights()

    def describe(self, slot: int) -> tuple[str, Sequence[Explanation | None]]:
        return self._inner.describe(slot)
