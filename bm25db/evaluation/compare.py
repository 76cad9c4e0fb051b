"""Whether one ranking beats another on the same queries, or only seems to."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from bm25db.errors import OptionError
from bm25db.evaluation.metrics import Evaluation

LEVEL = 0.05
_ROUNDS, _DRAWS = 100, 100  # 10,000 resamples, a few at a time to bound the memory.
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Comparison:
    """How a candidate ranking differs from a baseline, by one metric on the same queries.

    Attributes:
        baseline: The baseline's mean.
        candidate: The candidate's mean.
        difference: The candidate's mean minus the baseline's.
        p_value: The chance of so large a difference, in either direction, if the two rankings were equally good.
        interval: The 95% confidence interval of the difference.
        helped: (query id, change) for each query that the candidate does better on, the largest change first.
        hurt: The same for each query that it does worse on.
    """

    baseline: float
    candidate: float
    difference: float
    p_value: float
    interval: tuple[float, float]
    helped: list[tuple[str, float]] = field(repr=False)
    hurt: list[tuple[str, float]] = field(repr=False)

    @property
    def significant(self) -> bool:
        """Whether the difference, for better or worse, is unlikely to be chance: `p_value` is below 0.05."""
        return self.p_value < LEVEL


def compare(baseline: Evaluation, candidate: Evaluation, metric: str = "ndcg@10") -> Comparison:
    """Compare two evaluations by `metric`, query by query.

    Raises OptionError if either lacks the metric, or if their queries differ.
    """
    before, after = baseline.values(metric), candidate.values(metric)
    if unpaired := before.keys() ^ after.keys():
        raise OptionError(f"a comparison needs the same queries on both sides, but only one has {min(unpaired)!r}")
    return compare_values(list(before.values()), [after[query] for query in before], queries=list(before))


def compare_values(
    baseline: Sequence[float], candidate: Sequence[float], *, queries: Sequence[str] | None = None
) -> Comparison:
    """Compare values that are paired by position. Without `queries`, the positions name them: "0", "1" and so on."""
    ids = [str(place) for place in range(len(baseline))] if queries is None else queries
    if not len(baseline) == len(candidate) == len(ids) > 0:
        raise OptionError(
            f"a comparison needs a value on each side for each of one or more queries, "
            f"not {len(baseline)} and {len(candidate)} values for {len(ids)} queries"
        )
    before, after = np.array([baseline, candidate], np.float64)
    changes = after - before
    if not np.isfinite(changes).all():
        raise OptionError("a comparison needs finite values")
    by_size = sorted(zip(ids, changes.tolist(), strict=True), key=lambda pair: -abs(pair[1]))
    random = np.random.default_rng(0)
    return Comparison(
        baseline=float(before.mean()),
        candidate=float(after.mean()),
        difference=float(changes.mean()),
        p_value=_randomisation_test(changes, random),
        interval=_bootstrap_interval(changes, random),
        helped=[(query, change) for query, change in by_size if change > _ROUNDING],
        hurt=[(query, change) for query, change in by_size if change < -_ROUNDING],
    )


def _randomisation_test(changes: NDArray[np.float64], random: np.random.Generator) -> float:
    """Fisher's randomisation test: if the rankings were equally good, each change's sign would be a coin toss."""
    signs = (random.choice([-1.0, 1.0], (_DRAWS, len(changes))) for _ in range(_ROUNDS))
    means = np.concatenate([(sign * changes).mean(axis=1) for sign in signs])
    as_large = np.count_nonzero(np.abs(means) >= abs(changes.mean()) - _ROUNDING)
    return (int(as_large) + 1) / (len(means) + 1)  # The observed signs count as a draw, so p is never 0.


def _bootstrap_interval(changes: NDArray[np.float64], random: np.random.Generator) -> tuple[float, float]:
    means = [random.choice(changes, (_DRAWS, len(changes))).mean(axis=1) for _ in range(_ROUNDS)]
    low, high = np.quantile(means, [LEVEL / 2, 1 - LEVEL / 2])
    return float(low), float(high)
