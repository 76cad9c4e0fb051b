from random import Random

import pytest

from bm25db.errors import OptionError
from bm25db.evaluation.collection import Collection
from bm25db.evaluation.tuning import tune

BASELINE = {"k1": 1.2, "b": 0.75}
FIELDS = {"title": 2.0, "text": 1.0}
COLLECTION = Collection({str(n): str(n) for n in range(20)}, {str(n): {"answer": 1} for n in range(20)})


def tuned(rank_of, **arguments):
    """Tune an engine that puts each query's answer at `rank_of(options, query)`."""

    def search_with(options):
        return lambda text, limit: [*((f"miss{n}", 0) for n in range(1, rank_of(options, text))), ("answer", 0)]

    return tune(search_with, COLLECTION, **{"baseline": BASELINE, "fields": FIELDS, "metric": "mrr", **arguments})


def test_the_best_of_each_option_is_combined():
    def rank_of(options, query):
        weights = options["fields"]
        return 5 - (options["k1"] == 2) - (options["b"] == 0.3) - (weights["title"] == 8) - (weights["text"] == 0.5)

    result = tuned(rank_of)
    assert result.best == {"k1": 2, "b": 0.3, "fields": {"title": 8, "text": 0.5}}
    assert (result.value, result.comparison.baseline, result.comparison.candidate) == pytest.approx((1, 1 / 5, 1))
    assert (result.grid[2][0.3], result.grid[2][0.75], result.grid[1.2][0.75]) == pytest.approx((1 / 3, 1 / 4, 1 / 5))
    assert not result.within_noise


def test_luck_flatters_the_winner_but_is_reported_as_noise():
    result = tuned(lambda options, query: Random(f"{options}{query}").randint(1, 4))
    assert result.value > result.comparison.baseline
    assert result.within_noise


def test_a_held_out_query_chooses_neither_parameters_nor_weights():
    def rank_of(options, query):
        wishes = {"0": options["k1"] == 3, "1": options["fields"]["title"] == 8}
        return 1 if wishes.get(query) else 2

    result = tuned(rank_of)
    assert (result.best["k1"], result.best["fields"]["title"]) == (3, 8)
    assert result.comparison.helped == []


def test_the_baseline_wins_ties_and_is_on_the_grid():
    result = tuned(lambda options, query: 1, baseline={"k1": 0.9, "b": 0.4}, metric="precision@2")
    assert result.best == {"k1": 0.9, "b": 0.4, "fields": FIELDS}
    assert result.grid[0.9][0.4] == 0.5
    assert result.within_noise


def test_the_cost_is_linear_in_the_fields():
    searches, reports = [], []

    def rank_of(options, query):
        searches.append(f"{options}{query}")
        return Random(searches[-1]).randint(1, 4)

    tuned(rank_of, fields={f"field{n}": 1.0 for n in range(10)}, progress=lambda *report: reports.append(report))
    assert len(set(searches)) == len(searches) <= 20 * (42 + 4 * 10 + 6)
    assert reports == [(done, len(reports)) for done in range(1, len(reports) + 1)]


@pytest.mark.parametrize("bad", [{"folds": 1}, {"folds": 21}, {"metric": "ndcg"}, {"baseline": {"k1": 1}}])
def test_bad_arguments(bad):
    with pytest.raises(OptionError, match=next(iter(bad))):
        tuned(lambda options, query: 1, **bad)
