"""The cost as a function of k, and the suggested k."""

import numpy as np
import pytest
from reference import generate_points

import pithset as ps


def test_curve_of_small_input_is_optimal():
    curve = ps.cost_curve([0, 1, 2, 10, 11, 12, 20, 21, 22], range(1, 5))
    assert (curve.costs.tolist(), curve.suggested) == ([62, 31, 6, 5], 3)


@pytest.fixture(scope="module")
def points():
    return generate_points(30_000, k=6, seed=1)


@pytest.fixture(scope="module")
def curve(points):
    return ps.cost_curve(points, range(1, 13))


def test_curve_costs_are_evaluated_on_all_points(points, curve):
    assert curve.costs == pytest.approx([ps.cost(points, centers) for centers in curve.centers])


def test_curve_is_non_increasing(curve):
    assert (np.diff(curve.costs) <= 0).all()


def test_suggested_k_is_planted_count(curve):
    assert curve.suggested == 6


@pytest.mark.parametrize("max_k", [7, 12, 20], ids="max_k={}".format)
def test_suggested_k_is_independent_of_range(max_k):
    assert ps.cost_curve(generate_points(5000)[:1000], range(1, max_k + 1)).suggested == 5


def test_curve_cost_is_infinite_where_capacity_is_insufficient():
    assert ps.cost_curve([0, 1, 2, 3], [1, 2, 4], capacity=2).costs.tolist() == [np.inf, 2, 0]


def test_curve_of_many_k_is_close_to_planted_cost_at_its_knee():
    rng = np.random.default_rng(0)
    planted = rng.normal(0, 30, (37, 6))
    points = planted[rng.integers(37, size=12_000)] + rng.standard_normal((12_000, 6))
    curve = ps.cost_curve(points, range(1, 56))
    assert curve.suggested == 37
    assert [len(centers) for centers in curve.centers] == list(range(1, 56))
    assert (np.diff(curve.costs) <= 0).all()
    assert curve.costs[36] < 1.005 * ps.cost(points, planted)


def test_cost_curve_opens_each_site_once():
    costs = ps.Matrix(1 + np.random.default_rng(0).random((5, 30)))
    curve = ps.cost_curve(costs, range(19, 25))
    assert [len(set(centers.tolist())) for centers in curve.centers] == list(range(19, 25))
