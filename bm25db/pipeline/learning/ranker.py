"""LambdaMART (Burges, 2010) on LightGBM. The trees learn a correction to the first-stage score.

Past choices raise that score by a fixed rule, so that a click counts at once, also before any training.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bm25db.arrays import Floats
from bm25db.errors import ModelError, needs_extra
from bm25db.evaluation.compare import Comparison, compare_values
from bm25db.evaluation.metrics import ndcg
from bm25db.pipeline.learning import past
from bm25db.pipeline.learning.features import versions
from bm25db.search.explanation import Explanation
from bm25db.store import Reader

FOLDS = 5
MAX_FEATURES = 200
MAX_GRADE = 30
TREES = 150
PAST_WEIGHT = 4.0  # Past choices add at most so many times the first-stage score.
# Few, small trees: most teams have hundreds of judged queries, not millions.
PARAMETERS = {
    "objective": "lambdarank",
    "learning_rate": 0.03,
    "num_leaves": 6,
    "min_data_in_leaf": 20,
    "feature_fraction": 0.7,
    "lambda_l2": 1.0,
    "label_gain": list(range(MAX_GRADE + 1)),
    "deterministic": True,
    "force_col_wise": True,
    "num_threads": 1,
    "seed": 0,
    "verbosity": -1,
}


class Example(NamedTuple):
    """One ranked list."""

    query: str
    rows: list[dict[str, float]]
    grades: list[int]
    judged: list[int]  # Every grade that the query has, also of documents that are not in the list.
    positions: list[int] | None = None  # Where a user saw the first rows. The others were never reached.


@dataclass(frozen=True)
class Training:
    """The result of `Index.train`.

    Attributes:
        installed: Whether the ranker was stored, so that `rerank="learned"` uses it.
        comparison: nDCG@10 on held-out queries, without the ranker and with it.
        importances: Each feature's share of the gain in the ranker's trees.
        queries: How many queries it learned from.
    """

    installed: bool
    comparison: Comparison
    importances: dict[str, float] = field(repr=False)
    queries: int


def _lightgbm() -> Any:
    with needs_extra("learn", "A learned ranker"):
        import lightgbm
    return lightgbm


def _matrix(rows: Sequence[Mapping[str, float]], names: Sequence[str]) -> NDArray[np.float64]:
    return np.array([[row.get(name, np.nan) for name in names] for row in rows]).reshape(len(rows), len(names))


def _raised(rows: Sequence[Mapping[str, float]]) -> Floats:
    return np.array([row["score"] + PAST_WEIGHT * abs(row["score"]) * row.get(past.FEATURE, 0) for row in rows])


class Untrained:
    """The ranker of an index that has a log but no model."""

    scale = 1.0

    def scores(self, rows: Sequence[Mapping[str, float]]) -> Floats:
        return self.scale * _raised(rows)

    def explain(self, row: Mapping[str, float], first_stage: Explanation) -> tuple[Explanation, ...]:
        gain = self.scale * (_raised([row]).item() - row["score"])
        return (
            Explanation(self.scale * row["score"], f"{self.scale:g} times", (first_stage,)),
            Explanation(gain, "for being chosen for queries like this one"),
        )


class Ranker(Untrained):
    """A stored model: LightGBM's own text, and the definitions that it was trained under."""

    def __init__(self, model: Mapping[str, Any]) -> None:
        self.scale = model["scale"]
        self.names: list[str] = model["features"]
        self._booster = _lightgbm().Booster(model_str=model["trees"])

    def scores(self, rows: Sequence[Mapping[str, float]]) -> Floats:
        scores: Floats = super().scores(rows) + self._booster.predict(_matrix(rows, self.names), num_threads=1)
        return scores

    def explain(self, row: Mapping[str, float], first_stage: Explanation) -> tuple[Explanation, ...]:
        *parts, base = self._booster.predict(_matrix([row], self.names), pred_contrib=True)[0].tolist()
        shares = sorted(zip(parts, self.names, strict=True), key=lambda share: -abs(share[0]))
        return (
            *super().explain(row, first_stage),
            Explanation(base, "the trees' mean"),
            *(Explanation(part, f"for {name} = {row.get(name, np.nan):.7g}") for part, name in shares if part),
        )


def installed(reader: Reader) -> Untrained:
    if reader.resource("ranker") is None:
        if reader.settings.log:
            return Untrained()
        raise ModelError("the index has no learned ranker; `train` one first, or enable the log")
    if reason := outdated(reader):
        raise ModelError(f"{reason}; `train` again")
    ranker: Ranker = reader.resource("ranker", Ranker)
    return ranker


def outdated(reader: Reader) -> str | None:
    """Why the stored ranker cannot serve, if it cannot."""
    model = reader.resource("ranker")
    for name, current in versions(reader).items():
        trained = model["versions"].get(name)
        if trained != current and not (name == "embedder" and "cosine" not in model["features"]):
            return f"the ranker was trained with the {name} {trained}, but now it is {current}"
    return None


def _fit(examples: Sequence[Example], names: list[str]) -> dict[str, Any]:
    lightgbm = _lightgbm()
    sizes = [len(example.positions or example.rows) for example in examples]
    rows = [row for one, size in zip(examples, sizes, strict=True) for row in one.rows[:size]]
    grades = [grade for one, size in zip(examples, sizes, strict=True) for grade in one.grades[:size]]
    positions = [position - 1 for example in examples for position in example.positions or ()]
    # First-stage scores come on any scale. The trees start from them at one that suits the loss.
    scale = 1 / (float(np.mean([np.std([row["score"] for row in example.rows]) for example in examples])) or 1)
    data = lightgbm.Dataset(
        _matrix(rows, names),
        np.clip(grades, 0, MAX_GRADE),
        group=sizes,
        init_score=scale * _raised(rows),
        position=np.array(positions) if positions else None,
    )
    rising = [int(name in (past.FEATURE, "click rate")) for name in names]  # More clicks must not lower a hit.
    booster = lightgbm.train(PARAMETERS | {"monotone_constraints": rising}, data, TREES)
    gains = booster.feature_importance("gain")
    importances = dict(zip(names, (gains / (gains.sum() or 1)).tolist(), strict=True))
    return {"features": names, "scale": scale, "trees": booster.model_to_string(), "importances": importances}


def _ndcg(example: Example, scores: Iterable[float]) -> float:
    order = np.argsort(-np.fromiter(scores, np.float64), kind="stable")
    return ndcg([example.grades[at] for at in order], example.judged, 10)


def train(examples: Sequence[Example]) -> tuple[dict[str, Any], Training]:
    """A model fitted to all examples, and its gain by cross-validation: no query is scored by trees that saw it."""
    useful = [example for example in examples if max(example.grades, default=0) > 0]
    queries = sorted({example.query for example in useful})
    if len(queries) < FOLDS:
        raise ModelError(f"training needs {FOLDS} or more queries with a relevant or clicked hit, not {len(queries)}")
    seen = Counter(name for example in useful for row in example.rows for name in row if name != "score")
    names = ["score", *sorted(name for name, _ in seen.most_common(MAX_FEATURES))]
    fold_of = dict(zip(queries, (np.random.default_rng(0).permutation(len(queries)) % FOLDS).tolist(), strict=True))
    rankers = [Ranker(_fit([one for one in useful if fold_of[one.query] != fold], names)) for fold in range(FOLDS)]
    # The lists of one query are no independent evidence, so each query counts once.
    pairs: dict[str, list[tuple[float, float]]] = {}
    for one in examples:
        before = _ndcg(one, (row["score"] for row in one.rows))
        after = (
            _ndcg(one, rankers[fold_of[one.query]].scores(one.rows)) if one.rows and one.query in fold_of else before
        )
        pairs.setdefault(one.query, []).append((before, after))
    means = np.array([np.mean(lists, axis=0) for lists in pairs.values()])
    comparison = compare_values(means[:, 0].tolist(), means[:, 1].tolist(), queries=list(pairs))
    model = _fit(useful, names)
    importances = dict(sorted(model.pop("importances").items(), key=lambda item: -item[1]))
    return model, Training(comparison.difference > 0, comparison, importances, len(pairs))
