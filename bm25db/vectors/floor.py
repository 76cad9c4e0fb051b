"""How close a document must be to a query for meaning alone to make it a hit.

No one cosine suits every model: unrelated texts get about 0 from one and 0.75 from another. Nor does one suit every
document, as a table of codes is close to any gibberish. So a document's floor starts from its own cosine with nonsense.
Nothing is fitted to the documents, so a floor does not depend on the index's history.
"""

import math

import numpy as np
from numpy.typing import NDArray

from bm25db.arrays import Floats, Integers
from bm25db.store import Reader
from bm25db.vectors.cosine import cosines, estimates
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


class Floor:
    """The floor of each slot: `least`, or else a margin above its cosine with nonsense, if that is known and over 0."""

    def __init__(self, reader: Reader, least: float | None, nonsense: NDArray[np.float32] | None = None) -> None:
        self._reader, self._nonsense = reader, nonsense
        self._least = _margin(reader.document_count) if least is None else least
        self._by_slot, self.error = None, 0.0
        if nonsense is not None:
            self._by_slot, self.error = reader.once("floors", lambda: self._estimate(nonsense))

    def _estimate(self, nonsense: NDArray[np.float32]) -> tuple[Floats, float]:
        found, error = estimates(self._reader, nonsense, self._reader.live)
        return self._above(found.at(np.arange(self._reader.segments.slots))), error

    def _above(self, scores: Floats) -> Floats:
        return self._least + (1 - self._least) * np.maximum(scores, 0)

    def estimates(self, slots: Integers) -> Floats | float:
        """Each is right to within `error`."""
        return self._least if self._by_slot is None else self._by_slot.take(slots)

    def at(self, slots: Integers) -> Floats:
        if self._nonsense is None:
            return np.full(len(slots), self._least)
        return self._above(cosines(self._reader, self._nonsense, slots).at(slots))
