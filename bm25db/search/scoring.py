"""BM25F (Robertson, Zaragoza and Taylor, 2004) and TF-IDF.

    idf(t)   = ln(1 + (N - n + 0.5) / (n + 0.5))
    tf(t, d) = sum over fields f of  weight(f) * count(t, d, f) / (1 - b + b * length(d, f) / mean_length(f))
    score    = sum over query terms of  idf(t) * tf * (k1 + 1) / (tf + k1)

N is the number of live documents, and n of them contain t. With one field of weight 1 this is textbook BM25.
"""

import math
from typing import NamedTuple, TypeAlias

from bm25db.arrays import Floats, Integers
from bm25db.query.options import Options


class BM25(NamedTuple):
    k1: float = 1.2
    b: float = 0.75

    def idf(self, n: int, documents: int) -> float:
        return math.log(1 + (documents - n + 0.5) / (n + 0.5))

    def tf(self, weight: Floats, count: Integers, length: Integers, mean_length: Floats) -> Floats:
        return weight * count / (1 - self.b + self.b * length / mean_length)

    def score(self, idf: float, tf: Floats) -> Floats:
        return idf * (tf / (tf + self.k1) * (self.k1 + 1))

    def ceiling(self, idf: float) -> float:
        return idf * (self.k1 + 1)

    def formulas(self) -> tuple[str, str, str]:
        return (
            f"idf * tf * (k1 + 1) / (tf + k1), k1 = {self.k1:g}",
            "ln(1 + (N - n + 0.5) / (n + 0.5))",
            f"weight * count / (1 - b + b * length / mean length), b = {self.b:g}",
        )


class TFIDF(NamedTuple):
    def idf(self, n: int, documents: int) -> float:
        return math.log(max(documents, 1) / max(n, 1))

    def tf(self, weight: Floats, count: Integers, length: Integers, mean_length: Floats) -> Floats:
        return weight * count

    def score(self, idf: float, tf: Floats) -> Floats:
        return idf * tf

    def ceiling(self, idf: float) -> float:
        return math.inf

    def formulas(self) -> tuple[str, str, str]:
        return "idf * tf", "ln(N / n)", "weight * count"


Scorer: TypeAlias = BM25 | TFIDF


def scorer_of(options: Options) -> Scorer:
    return BM25(options.k1, options.b) if options.scorer == "bm25" else TFIDF()
