"""Univariate certificates against rational arithmetic, linear programs and enumeration."""

import itertools

import numpy as np
import pytest
from exact_arithmetic import RAYS, compute_exact_error
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

import pithset as ps
from pithset.univariate.sensitivity import compute_cell_sensitivities

seeds = st.integers(0, 10_000)
methods = st.sampled_from(["minimal", "har-peled"])


@st.composite
def generate_edge_case_values(draw, max_count=45):
    """Draw values with ties, offsets or many scales, and their weights."""
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    count = draw(st.integers(1, max_count))
    values = [
        rng.standard_normal(count),
        rng.integers(-3, 9, count) * 1.0,
        1e9 + rng.random(count),
        0.25 ** rng.integers(0, 200, count) + np.eye(1, count)[0],
        rng.integers(3, size=count) + 1e-6 * rng.random(count),
    ]
    weights = [
        np.ones(count),
        10 ** rng.uniform(-6, 6, count),
        np.append(1.0, rng.integers(0, 3, count - 1)),
    ]
    return draw(st.sampled_from(values)), draw(st.sampled_from(weights))


@pytest.mark.parametrize("family", RAYS)
@given(generate_edge_case_values(), st.sampled_from([0.9, 0.2, 0.01]), methods)
def test_certificate_is_sound_and_tight(family, data, eps, method):
    values, weights = data
    coreset = ps.coreset1d(values, family, eps=eps, weights=weights, method=method)
    exact_error = compute_exact_error(values, weights, coreset, family)
    assert exact_error <= coreset.error <= min(eps, exact_error + 1e-12)
    assert coreset.weights.sum() == pytest.approx(weights.sum(), rel=1e-12)
    if coreset.indices is not None:
        assert (values[coreset.indices] == coreset.points).all()
        assert weights[coreset.indices].all()


def build_shape_constraints(family, x):
    """Return a matrix A such that A f(x) <= 0 if and only if f has the family's shape."""
    first_differences = np.diff(np.eye(len(x)), axis=0)
    second_differences = np.diff(first_differences / np.diff(x)[:, None], axis=0)
    constraints = {
        "increasing": [-first_differences],
        "decreasing": [first_differences],
        "convex": [-second_differences],
        "concave": [second_differences],
        "increasing-convex": [-first_differences, -second_differences],
        "linear": [second_differences, -second_differences],
    }
    return np.vstack(constraints[family])


@pytest.mark.parametrize("family", sorted(RAYS.keys() - {"monotone", "unimodal"}))
@given(seeds)
def test_worst_case_matches_linear_program(family, seed):
    rng = np.random.default_rng(seed)
    x = np.sort(rng.choice(50, 10, replace=False)) * 1.0
    weights, coreset_weights = rng.random((2, 10)) * (rng.random((2, 10)) < 0.6)
    weights[[0, -1]] = 1
    coreset_weights[3] = 1
    matrix = build_shape_constraints(family, x)
    constraints = (matrix, np.zeros(len(matrix)), [weights], [1])
    min_ratio = linprog(coreset_weights, *constraints).fun
    max_ratio = -linprog(-coreset_weights, *constraints).fun
    worst_case = ps.worst_case(x, x, coreset_weights, family, weights=weights)
    assert worst_case.error == pytest.approx(max(1 - min_ratio, max_ratio - 1))
    y = worst_case.function(x)
    assert abs(coreset_weights @ y / (weights @ y) - 1) == pytest.approx(worst_case.error)


def test_worst_error_rejects_centers_family():
    with pytest.raises(ps.InputError, match="no exact check"):
        ps.worst_error(np.random.default_rng(0).lognormal(size=50_000), [1], [1], "centers")


@given(seeds, st.integers(1, 3))
def test_sensitivities_match_enumeration(seed, k):
    rng = np.random.default_rng(seed)
    x = np.sort(rng.standard_cauchy(9))
    weights = rng.lognormal(0, 2, 9)
    endpoint_weights = rng.random((8, 2))
    cell_weights = endpoint_weights.sum(axis=1)
    means = x[:-1] + np.diff(x) * endpoint_weights[:, 1] / cell_weights
    sensitivities = compute_cell_sensitivities(x, weights, endpoint_weights, k) / cell_weights
    for mean, sensitivity in zip(means, sensitivities, strict=True):
        cones = np.abs(x[:, None] - x) / np.abs(mean - x)
        costs = [cones[:, columns].min(axis=1) for columns in itertools.combinations(range(9), k)]
        min_cost = min(weights @ row for row in costs)
        min_capped_cost = min(weights @ row.clip(0, 1) for row in costs)
        assert 1 / min_cost <= sensitivity == pytest.approx(1 / min_capped_cost)


def estimate_max_error(values, weights, coreset, k):
    """Return the maximum error over cones and hyperbolas with apexes on and between the points."""
    rng = np.random.default_rng(0)
    x = np.append(values, coreset.points)
    midpoints = (x + np.roll(x, 1)) / 2
    apexes = rng.choice(np.concatenate([x, coreset.points, coreset.points, midpoints]), (600, k, 1))
    slopes = 1 / (1e-300 + np.abs(apexes - rng.choice(x, (600, 1, 1)))).clip(1e-100)
    heights = rng.choice([0, 0, 0.1, 1], (600, k, 1)) * (coreset.family == "lines")
    costs = np.hypot(slopes * (x - apexes), heights).min(axis=1)
    expected = costs[:, : len(values)] @ weights
    actual = costs[:, len(values) :] @ coreset.weights
    assert not actual[expected == 0].any()
    return np.abs(actual[expected > 0] / expected[expected > 0] - 1).max(initial=0)


@pytest.mark.parametrize("family", ["centers", "lines"])
@given(generate_edge_case_values(600), st.integers(1, 3), st.sampled_from([0.5, 0.1]), methods)
def test_centers_and_lines_certificates_bound_sampled_error(family, data, k, eps, method):
    values, weights = data
    coreset = ps.coreset1d(values, family, k=k, eps=eps, weights=weights, method=method)
    assert estimate_max_error(values, weights, coreset, k) - 1e-13 <= coreset.error <= eps
