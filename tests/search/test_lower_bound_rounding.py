"""The lower bounds against exact arithmetic, at extreme scales and offsets."""

import itertools

import numpy as np
import pytest
from exact_arithmetic import (
    FILL_VALUES,
    compute_exact_cost,
    compute_exact_distance,
    compute_exact_distances,
    convert_to_fractions,
    generate_extreme_points,
    generate_extreme_weights,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import METRICS
from scipy.sparse import coo_array

import pithset as ps

pytestmark = pytest.mark.filterwarnings("ignore::pithset.FewCentersWarning")
seeds = st.integers(0, 2**32 - 1)
metrics = st.sampled_from(METRICS)
fewer_examples = settings(max_examples=settings().max_examples // 3)


def enumerate_solutions(distances, k, fixed_count=0):
    """Yield the items' distances for each choice of k columns, with the first `fixed_count`."""
    for columns in itertools.combinations(range(fixed_count, distances.shape[1]), k - fixed_count):
        yield distances[:, [*range(fixed_count), *columns]].min(axis=1)


def compute_exact_optimum(distances, k, weights, outliers=0.0, fixed_count=0):
    solutions = enumerate_solutions(distances, k, fixed_count)
    return min(compute_exact_cost(solution, weights, outliers) for solution in solutions)


@fewer_examples
@given(seeds, metrics, st.integers(1, 3), st.sampled_from([0, 0, 0.25]), st.integers(0, 1))
def test_bound_with_free_centers_is_below_optimum(seed, metric, k, outliers, fixed_count):
    rng = np.random.default_rng(seed)
    points = generate_extreme_points(rng, 4, metric)
    weights = generate_extreme_weights(rng, 4)
    sites = points
    if metric == "manhattan":  # An optimal center takes each coordinate from some point.
        sites = np.array(list(itertools.product(*points.T)))
    distances = compute_exact_distances(points, sites, metric)
    bound = ps.lower_bound(
        points, k, weights=weights, metric=metric, outliers=outliers, fixed=points[:fixed_count]
    )
    assert 0 <= bound <= compute_exact_optimum(distances, k, weights, outliers, fixed_count)


@given(seeds, metrics, st.sampled_from([1, 3, 8, 70]), st.integers(1, 3), st.integers(1, 2))
def test_bound_with_candidates_is_below_optimum(seed, metric, dimension, k, draw_count):
    rng = np.random.default_rng(seed)
    points = rng.permutation(generate_extreme_points(rng, 11, metric, dimension))
    locations = points[:6]
    sites = points[5:]
    draws = locations.reshape(-1, draw_count, points.shape[1])
    data = locations if draw_count == 1 else ps.Uncertain.from_draws(draws)
    weights = generate_extreme_weights(rng, len(draws))
    distances = compute_exact_distances(locations, sites, metric).reshape(
        len(draws), draw_count, -1
    )
    bound = ps.lower_bound(data, k, weights=weights, metric=metric, candidates=sites)
    assert 0 <= bound <= compute_exact_optimum(distances.sum(axis=1) / draw_count, k, weights)


@given(seeds, st.sampled_from(["f4", "f8", "i8"]), st.integers(1, 3), st.sampled_from([0, 0.3]))
def test_bound_of_matrix_is_below_optimum(seed, dtype, k, outliers):
    rng = np.random.default_rng(seed)
    costs = rng.integers(1000, size=(7, 5)) + rng.choice([0, 2**60], (7, rng.choice([1, 5])))
    if dtype != "i8":
        costs = (costs * rng.choice([1e-44, 0.1, 1e18])).astype(dtype)
    weights = generate_extreme_weights(rng, 7)
    bound = ps.lower_bound(ps.Matrix(costs), k, weights=weights, outliers=outliers)
    assert 0 <= bound <= compute_exact_optimum(convert_to_fractions(costs), k, weights, outliers)


@given(seeds, st.integers(1, 3))
def test_bounds_of_path_graph_are_below_optima(seed, k):
    lengths = generate_extreme_weights(np.random.default_rng(seed), 6) / 3
    graph = ps.Graph(coo_array((lengths, (range(6), range(1, 7))), shape=(7, 7)))
    positions = np.cumsum(convert_to_fractions([0, *lengths]))
    distances = abs(positions[:, None] - positions)
    assert ps.lower_bound(graph, k) <= compute_exact_optimum(distances, k, np.ones(7))
    assert ps.kcenter(graph, k).lower_bound <= min(map(max, enumerate_solutions(distances, k)))


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("fill_value", FILL_VALUES)
def test_bound_is_tight_with_fill_value(metric, fill_value):
    points = np.random.default_rng(0).normal(size=(60, 2))
    fit = ps.kmedian(points, 2, metric=metric)
    bound = ps.lower_bound(np.vstack([points, [fill_value, fill_value]]), 3, metric=metric)
    assert 0.95 * fit.cost <= bound <= fit.cost


@pytest.mark.parametrize(("metric", "scale"), [("euclidean", 1e-11), ("haversine", 1e-9)])
def test_bound_is_tight_with_large_offset(metric, scale):
    points = 50 + scale * np.random.default_rng(0).normal(size=(60, 2))
    cost = ps.kmedian(points, 2, metric=metric).cost
    assert 0.95 * cost <= ps.lower_bound(points, 2, metric=metric) <= cost


def test_bound_rejects_subnormal_weights():
    with pytest.raises(ps.InputError, match="weights sum to"):
        ps.lower_bound([0.0, 0.3, 1.0], 1, weights=np.full(3, 1e-322))


def test_bound_rejects_cost_near_overflow():
    with pytest.raises(ps.InputError, match="requires at most"):
        ps.lower_bound([0.0, 1.0, 3.0], 1, metric=lambda a, b: 1e295 * abs(a - b.T))


@fewer_examples
@given(seeds, metrics, st.sampled_from([1, 3, 70]), st.integers(1, 3))
def test_kcenter_bound_is_below_half_of_closest_pair(seed, metric, dimension, k):
    points = generate_extreme_points(np.random.default_rng(seed), k + 1, metric, dimension)
    pairs = itertools.combinations(points, 2)
    optimum = min(compute_exact_distance(*pair, metric) for pair in pairs) / 2
    assert 0.999 * optimum - 1e-18 <= ps.kcenter(points, k, metric=metric).lower_bound <= optimum


@fewer_examples
@given(seeds, metrics, st.sampled_from([2, 8]))
def test_kcenter_bound_of_uncertain_item_is_below_optimum(seed, metric, dimension):
    rng = np.random.default_rng(seed)
    points = rng.permutation(generate_extreme_points(rng, 6, metric, dimension))
    probabilities = rng.random(3) / 3
    item = ps.Uncertain.from_rows([0, 0, 0], points[:3], probabilities)
    costs = convert_to_fractions(probabilities) @ compute_exact_distances(
        points[:3], points[3:], metric
    )
    assert ps.kcenter(item, 1, metric=metric, candidates=points[3:]).lower_bound <= costs.min()


@pytest.mark.parametrize(
    "certify",
    [ps.lower_bound, ps.kcenter, lambda data, k: ps.coreset(data, k, method="grid")],
    ids=["lower_bound", "kcenter", "grid"],
)
def test_certificate_rejects_integers_that_float64_rounds(certify):
    with pytest.raises(ps.InputError, match="float64 rounds"):
        certify(2**60 + 100 * np.arange(9), 2)
