"""k-median and k-medoids against NumPy, and on small inputs with known solutions."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import (
    METRICS,
    assert_solution,
    compute_cost_matrix,
    generate_points,
    generate_uncertain_items,
)
from scipy.optimize import minimize

import pithset as ps

TWO_CLUSTERS = [0, 1, 2, 10, 11, 12]


@given(
    st.integers(0, 10_000), st.sampled_from(METRICS), st.sampled_from([1, 3, 7, 100]), st.booleans()
)
def test_fit_matches_reference_cost_matrix(seed, metric, dimension, is_certain):
    rng = np.random.default_rng(seed)
    dimension = 2 if metric == "haversine" else dimension
    if is_certain:
        data = generate_points(300, dimension, seed=seed)
    else:
        data = generate_uncertain_items(300, 6, dimension, seed)
    weights = rng.integers(0, 4, 300)
    fit = ps.kmedian(data, int(rng.integers(1, 9)), weights=weights, metric=metric, seed=seed)
    costs = compute_cost_matrix(data, fit.centers, metric)
    assert fit.distances == pytest.approx(costs.min(axis=1), abs=1e-8)
    assert costs[np.arange(300), fit.labels] == pytest.approx(fit.distances, abs=1e-8)
    assert fit.cost == pytest.approx(weights @ fit.distances)
    assert ps.cost(data, fit.centers, weights=weights, metric=metric) == pytest.approx(fit.cost)
    assert (fit.predict(data) == fit.labels).all()
    assert fit.loads.sum() == pytest.approx(weights @ getattr(data, "masses", np.ones(300)))


def test_item_with_half_of_total_weight_is_the_median():
    assert_solution(ps.kmedian([0, 1, 2, 10, 11, 30], 1, weights=[1, 1, 1, 1, 1, 6]), [30], 126)


def test_integer_weights_act_as_counts():
    assert_solution(ps.kmedian([0, 4, 9], 1, weights=[5, 1, 1]), [0], 13)
    assert_solution(ps.kmedian([0] * 5 + [4, 9], 1), [0], 13)


def test_zero_weight_item_is_labeled_without_affecting_centers():
    fit = ps.kmedian([*TWO_CLUSTERS, 1e6], 2, weights=[1] * 6 + [0])
    assert_solution(fit, [1, 11], 4)
    assert fit.labels[-1] == 1


def test_kmedoids_opens_surplus_center_for_zero_weight_item():
    assert ps.kmedoids([0, 10, 20], 3, weights=[1, 1, 0]).labels.tolist() == [0, 1, 2]


def test_identical_points_have_zero_cost():
    assert_solution(ps.kmedian([[3, 4]] * 5, 1), [3, 4], 0)


@pytest.mark.parametrize(
    ("solve", "expected_center", "expected_cost"),
    [
        pytest.param(ps.kmedian, [0.211325, 0.211325], 1.931852, id="geometric median"),
        pytest.param(partial(ps.kmedian, metric="manhattan"), [0, 0], 2, id="coordinate median"),
        pytest.param(ps.kmedoids, [0, 0], 2, id="medoid"),
    ],
)
def test_center_of_triangle_depends_on_definition(solve, expected_center, expected_cost):
    assert_solution(solve([[0, 0], [1, 0], [0, 1]], 1), expected_center, expected_cost)


def test_large_offset_loses_no_precision():
    assert_solution(ps.kmedian(1.7e9 + np.array(TWO_CLUSTERS), 2), [1.7e9 + 1, 1.7e9 + 11], 4)


def test_kmedoids_solves_many_near_duplicate_rows():
    values = np.repeat(TWO_CLUSTERS, 50_000) + np.random.default_rng(0).normal(0, 1e-6, 300_000)
    fit = ps.kmedoids(values, 2)
    assert_solution(fit, [1, 11], 200_000)
    assert (values[fit.center_indices] == fit.centers[:, 0]).all()
    assert fit.counts.tolist() == [150_000] * 2


def test_fixed_center_is_kept():
    assert_solution(ps.kmedian(TWO_CLUSTERS, 2, fixed=[5]), [5, 11], 14)


def test_fit_with_all_centers_fixed_returns_their_cost():
    points = generate_points(50)
    assert ps.kmedian(points, 2, fixed=points[:2], effort=3).cost == ps.cost(points, points[:2])


def test_kmedian_minimizes_expected_distance():
    # The item's mean is 40, where the expected distance is 48.
    item = ps.Uncertain.from_rows([1, 1], [0, 100], [0.6, 0.4])
    assert_solution(ps.kmedian(item, 1, candidates=[0, 40, 100]), [0], 40)


def test_kmedian_weights_items_by_total_probability():
    items = ps.Uncertain.from_rows([1, 2, 3], [0, 10, 10], [1, 0.1, 0.1])
    assert_solution(ps.kmedian(items, 1), [0], 2)


@pytest.mark.parametrize("metric", METRICS)
def test_item_medians_match_numerical_minimum(metric):
    items = generate_uncertain_items(12, 9)

    def compute_cost(center, item_index):
        return compute_cost_matrix(items, center[None], metric)[item_index, 0]

    for index, median in enumerate(ps.medians(items, metric=metric)):
        minimum = minimize(compute_cost, median + 1, (index,), method="Nelder-Mead").fun
        assert compute_cost(median, index) <= minimum * (1 + 1e-5)
