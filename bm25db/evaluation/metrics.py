"""How good a ranking is, by the definitions of trec_eval.

A metric takes `found`, the grades of the hits in order (0 for an unjudged one), and `judged`, all the query's grades.
"""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from statistics import fmean
from typing import TypeAlias
from urllib.parse import quote

from bm25db.errors import Error, OptionError
from bm25db.evaluation.collection import Collection

# From a query's text and a limit to the id and score of each hit, best first.
Searcher: TypeAlias = Callable[[str, int], Sequence[tuple[str, float]]]


def ndcg(found: Sequence[int], judged: Sequence[int], k: int) -> float:
    """Järvelin and Kekäläinen (2002): the sum of grade / log2(rank + 1), as a share of the best sum possible."""
    ideal = _dcg(sorted(judged, reverse=True)[:k])
    return _dcg(found[:k]) / ideal if ideal else 0.0


def average_precision(found: Sequence[int], judged: Sequence[int]) -> float:
    precisions = (count / rank for count, rank in enumerate(_relevant_ranks(found), 1))
    return sum(precisions) / max(1, len(_relevant_ranks(judged)))


def reciprocal_rank(found: Sequence[int]) -> float:
    return 1 / min(_relevant_ranks(found), default=math.inf)


def precision(found: Sequence[int], k: int) -> float:
    return len(_relevant_ranks(found[:k])) / k


def recall(found: Sequence[int], judged: Sequence[int], k: int) -> float:
    return len(_relevant_ranks(found[:k])) / max(1, len(_relevant_ranks(judged)))


def _dcg(grades: Sequence[int]) -> float:
    return sum(grade / math.log2(rank + 1) for rank, grade in enumerate(grades, 1) if grade > 0)


def _relevant_ranks(grades: Sequence[int]) -> list[int]:
    return [rank for rank, grade in enumerate(grades, 1) if grade > 0]


def cutoff(metric: str) -> int | None:
    """The k in a name such as "ndcg@10"; None for "map" and "mrr", which read all the hits."""
    if not (name := re.fullmatch(r"map|mrr|(?:ndcg|precision|recall)@([1-9][0-9]{0,8})", str(metric))):
        raise OptionError(f"metric is map, mrr, ndcg@K, precision@K or recall@K with K from 1, not {metric!r}")
    return int(name[1]) if name[1] else None


@dataclass(frozen=True)
class Evaluation:
    """How well a ranking did on judged queries.

    Attributes:
        means: The mean over all queries by metric, such as "ndcg@10", "map", "mrr", "precision@10" and "recall@100".
        per_query: For each query id, its value by metric.
        run: For each query id, the (document id, score) of its hits, best first.
    """

    means: dict[str, float]
    per_query: dict[str, dict[str, float]] = field(repr=False)
    run: dict[str, list[tuple[str, float]]] = field(repr=False)

    def values(self, metric: str) -> dict[str, float]:
        """The value of `metric` by query id. Raises OptionError if it is not one of those in `means`."""
        if metric not in self.means:
            raise OptionError(f"metric is one of {', '.join(self.means)}, not {metric!r}")
        return {query: values[metric] for query, values in self.per_query.items()}

    def write_run(self, path: str | PathLike[str], tag: str = "bm25db") -> None:
        """Write the hits to `path` as a TREC run file, with `tag` as the run's name. Raises Error if it cannot.

        The file's scores count down to 1, because trec_eval sorts by score and ignores the ranks.
        """
        lines = (
            f"{_token(query)} Q0 {_token(id)} {rank} {len(hits) + 1 - rank} {_token(tag)}\n"
            for query, hits in self.run.items()
            for rank, (id, _) in enumerate(hits, 1)
        )
        try:
            with Path(path).open("w", encoding="utf-8", newline="\n") as file:
                file.writelines(lines)
        except OSError as error:
            raise Error(f"cannot write the run to {path}: {error.strerror}") from None


def evaluate(search: Searcher, collection: Collection, *, k: int = 10, depth: int = 1000) -> Evaluation:
    """Judge the first `depth` hits of `search(text, limit)` for each query, in the order given, whatever the scores."""
    if not (isinstance(k, int) and isinstance(depth, int) and 1 <= k <= depth):
        raise OptionError(f"k and depth are whole numbers with 1 <= k <= depth, not {k!r} and {depth!r}")
    run, per_query = {}, {}
    for query, text in collection.queries.items():
        run[query] = hits = [(str(id), float(score)) for id, score in search(text, depth)][:depth]
        if len(dict(hits)) < len(hits):
            raise OptionError(f"the search returned a document twice for query {query!r}")
        per_query[query] = _measure((id for id, _ in hits), collection.judgments[query], k, depth)
    means = {metric: fmean(values[metric] for values in per_query.values()) for metric in per_query[query]}
    return Evaluation(means, per_query, run)


def _measure(ids: Iterable[str], grades: dict[str, int], k: int, depth: int) -> dict[str, float]:
    found, judged = [grades.get(id, 0) for id in ids], list(grades.values())
    return {
        f"ndcg@{k}": ndcg(found, judged, k),
        "map": average_precision(found, judged),
        "mrr": reciprocal_rank(found),
        f"precision@{k}": precision(found, k),
        **{f"recall@{cut}": recall(found, judged, cut) for cut in (k, 100) if cut <= depth},
    }


def _token(text: str) -> str:
    """Spaces separate a run file's columns, so spaces within an id are percent-encoded."""
    return re.sub(r"\s", lambda space: quote(space[0]), text)
