from itertools import product

import numpy as np
import pytest

from bm25db.errors import OptionError
from bm25db.evaluation.compare import compare, compare_values
from bm25db.evaluation.metrics import Evaluation


def evaluation(**values):
    return Evaluation({"map": np.mean(list(values.values()))}, {id: {"map": v} for id, v in values.items()}, {})


def test_queries_are_paired_by_id():
    result = compare(evaluation(a=0.5, b=0.5, c=0.5, d=0.5), evaluation(d=0.5, c=0.25, b=1.0, a=0.75), "map")
    assert (result.baseline, result.candidate, result.difference) == (0.5, 0.625, 0.125)
    assert (result.helped, result.hurt) == ([("b", 0.5), ("a", 0.25)], [("c", -0.25)])


def test_the_p_value_is_near_the_exact_one():
    tenths = np.array([3, 1, -2, 4, 1, 2, -1, 3, 0, 2])
    exact = np.mean([abs(tenths @ signs) >= tenths.sum() for signs in product([-1, 1], repeat=10)])
    assert compare_values([0] * 10, tenths / 10).p_value == pytest.approx(exact, abs=0.01)


def test_the_interval_is_near_the_normal_one():
    changes = np.random.default_rng(1).normal(0.05, 0.1, 200)
    result, margin = compare_values([0] * 200, changes), 1.96 * changes.std() / 200**0.5
    assert result.interval == pytest.approx((changes.mean() - margin, changes.mean() + margin), abs=0.001)
    assert result.significant
    assert result == compare_values([0] * 200, changes)


def test_equal_rankings_and_single_queries_prove_nothing():
    same = compare_values([0.1, 0.7], [0.1, 0.7])
    assert (same.p_value, same.interval, same.helped, same.hurt) == (1, (0, 0), [], [])
    assert not compare_values([0], [1]).significant


@pytest.mark.parametrize(("baseline", "candidate"), [([], []), ([1], [1, 2]), ([1], [float("nan")])])
def test_bad_values(baseline, candidate):
    with pytest.raises(OptionError, match="a comparison needs"):
        compare_values(baseline, candidate)


def test_different_queries():
    with pytest.raises(OptionError, match="only one has 'b'"):
        compare(evaluation(a=1), evaluation(a=1, b=0), "map")
