"""The search for better k1, b and field weights, and a cross-validated estimate of what it gains."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from bm25db.errors import OptionError
from bm25db.evaluation.collection import Collection
from bm25db.evaluation.compare import Comparison, compare_values
from bm25db.evaluation.metrics import Searcher, cutoff, evaluate

ScoringOptions: TypeAlias = dict[str, Any]

K1_VALUES = (0.4, 0.8, 1.2, 1.6, 2.0, 3.0)
B_VALUES = (0.15, 0.3, 0.45, 0.6, 0.75, 0.9, 1.0)
WEIGHT_FACTORS = (0.25, 0.5, 2.0, 4.0)


@dataclass(frozen=True)
class Tuning:
    """The result of a search for the best k1, b and field weights.

    Attributes:
        metric: The metric that was maximised.
        best: The search options that did best on all the queries.
        value: Their mean on those queries. It is too optimistic, since the same queries chose them.
        grid: The mean for each pair that was tried, as `grid[k1][b]`, at the starting field weights.
        comparison: The gain over the starting options to expect on new queries. It is cross-validated: each query
            is searched with options that were chosen without it.
    """

    metric: str
    best: ScoringOptions
    value: float
    grid: dict[float, dict[float, float]]
    comparison: Comparison

    @property
    def within_noise(self) -> bool:
        """True unless `comparison` shows a significant gain, in which case `best` is worth adopting."""
        return not (self.comparison.significant and self.comparison.difference > 0)


def tune(
    search_with: Callable[[ScoringOptions], Searcher],
    collection: Collection,
    *,
    baseline: ScoringOptions,
    fields: dict[str, float],
    metric: str = "ndcg@10",
    folds: int = 5,
    progress: Callable[[int, int], object] | None = None,
) -> Tuning:
    """Try a grid of k1 and b, each field's weight on its own, and then the best of each together.

    `baseline` holds the k1 and b to beat, and `fields` the weights to start from. `progress` is told (done, total).
    """
    size, k = len(collection.queries), cutoff(metric)
    if not (isinstance(folds, int) and 2 <= folds <= size):
        raise OptionError(f"folds is a whole number from 2 to the number of judged queries ({size}), not {folds!r}")
    if not {"k1", "b"} <= baseline.keys():
        raise OptionError(f"baseline needs 'k1' and 'b'; it has {list(baseline)}")

    start = {**baseline, "fields": dict(fields)}
    baseline = start | baseline
    k1_values, b_values = sorted({*K1_VALUES, start["k1"]}), sorted({*B_VALUES, start["b"]})
    grid = [start | {"k1": k1, "b": b} for k1 in k1_values for b in b_values]
    reweighted = {
        name: [start | {"fields": fields | {name: (weight or 1) * factor}} for factor in WEIGHT_FACTORS]
        for name, weight in fields.items()
        if len(fields) > 1  # With one field, changing its weight has the same effect as changing k1.
    }
    candidates = [baseline, *grid, *(options for tried in reweighted.values() for options in tried)]
    measured: dict[str, NDArray[np.float64]] = {}

    def values(options: ScoringOptions) -> NDArray[np.float64]:
        if (key := repr(options)) not in measured:
            limits = {"k": k, "depth": k} if k else {}
            measured[key] = np.array([*evaluate(search_with(options), collection, **limits).values(metric).values()])
        return measured[key]

    def select(training: NDArray[np.bool_]) -> ScoringOptions:
        def best(among: Iterable[ScoringOptions]) -> ScoringOptions:
            # A tie goes to the first, which is the starting point.
            return max(among, key=lambda options: round(values(options)[training].mean(), 12))

        weights = {name: best([start, *tried])["fields"][name] for name, tried in reweighted.items()}
        return best([*candidates, best([start, *grid]) | {"fields": fields | weights}])

    report, steps = progress or (lambda done, total: None), len(candidates) + folds + 1
    for done, options in enumerate(candidates, 1):
        values(options)
        report(done, steps)

    fold_of, held_out = np.random.default_rng(0).permutation(size) % folds, np.empty(size)
    for fold in range(folds):
        testing = fold_of == fold
        held_out[testing] = values(select(~testing))[testing]
        report(len(candidates) + fold + 1, steps)
    winner = select(np.ones(size, bool))
    report(steps, steps)

    return Tuning(
        metric=metric,
        best=winner,
        value=float(values(winner).mean()),
        grid={k1: {b: float(values(start | {"k1": k1, "b": b}).mean()) for b in b_values} for k1 in k1_values},
        comparison=compare_values(values(baseline).tolist(), held_out.tolist(), queries=list(collection.queries)),
    )
