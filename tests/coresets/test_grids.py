"""The certified error bounds of the exponential grid and of the line grid."""

from fractions import Fraction

import numpy as np
import pytest
from exact_arithmetic import (
    compute_exact_cost,
    compute_exact_distances,
    convert_to_fractions,
    generate_extreme_points,
    generate_extreme_weights,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import METRICS, generate_line_points, generate_points

import pithset as ps

seeds = st.integers(0, 2**32 - 1)
metrics = st.sampled_from(METRICS)
fewer_examples = settings(max_examples=settings().max_examples // 3)


@pytest.mark.parametrize("metric", METRICS)
def test_grid_coreset_of_fixed_size_satisfies_its_bound(metric):
    points = generate_points(20_000)
    coreset = ps.coreset(points, 5, size=600, method="grid", metric=metric)
    assert 300 < len(coreset) <= 600
    for centers in (coreset.data, coreset.data[::7], points[:5]):
        error = ps.cost(coreset, centers) - ps.cost(points, centers, metric=metric)
        assert abs(error) <= coreset.bound[1]


@pytest.mark.parametrize("metric", METRICS)
def test_grid_coreset_bound_is_within_eps(metric):
    points = generate_points(20_000)
    coreset = ps.coreset(points, 5, eps=0.1, method="grid", metric=metric)
    assert len(coreset) < 10_000
    assert coreset.bound[1] <= 0.1 * ps.kmedian(points, 5, metric=metric).cost


@given(seeds, metrics)
def test_grid_coreset_bound_holds_at_extreme_scales(seed, metric):
    rng = np.random.default_rng(seed)
    points = rng.choice(generate_extreme_points(rng, rng.choice([3, 12]), metric), 16)
    weights = generate_extreme_weights(rng, 16)
    coreset = ps.coreset(points, 2, weights=weights, metric=metric, method="grid", size=6)
    relative, absolute = map(Fraction, coreset.bound)
    for centers in (points[:1], coreset.data[:2]):
        cost = compute_exact_cost(
            compute_exact_distances(points, centers, metric).min(axis=1), weights
        )
        distances = compute_exact_distances(coreset.data, centers, metric).min(axis=1)
        assert (
            abs(compute_exact_cost(distances, coreset.weights) - cost) <= relative * cost + absolute
        )


@pytest.fixture(scope="module")
def snapped_lines():
    points, lines = generate_line_points(40_000, 2, 2, noise=0.2)
    return points, lines, ps.coreset(points, 2, eps=0.4, method="snap", objective="klines")


def test_snap_coreset_bound_is_within_eps(snapped_lines):
    points, _, coreset = snapped_lines
    relative, absolute = coreset.bound
    assert len(coreset) < 4000
    assert relative + absolute / ps.klines(points, 2).cost <= 0.4


def test_snap_coreset_satisfies_its_bound(snapped_lines):
    points, (anchors, directions), coreset = snapped_lines
    relative, absolute = coreset.bound
    rng = np.random.default_rng(0)
    for query in [anchors, *(points[rng.integers(40_000, size=2)] for _ in range(20))]:
        expected = ps.cost(points, (query, directions), objective="klines")
        actual = ps.cost(coreset, (query, directions), objective="klines")
        assert abs(actual - expected) <= relative * expected + absolute


@fewer_examples
@given(seeds)
def test_snap_coreset_bound_holds_at_extreme_scales(seed):
    rng = np.random.default_rng(seed)
    points = generate_extreme_points(rng, 12, "euclidean")
    coreset = ps.coreset(points, 1, objective="klines", method="snap", eps=0.5)
    relative, absolute = map(Fraction, coreset.bound)
    for axis, level in enumerate(convert_to_fractions(points[0])):  # Axis-parallel lines.
        cost = abs(convert_to_fractions(points[:, axis]) - level).sum()
        distances = abs(convert_to_fractions(coreset.data[:, axis]) - level)
        assert (
            abs(compute_exact_cost(distances, coreset.weights) - cost) <= relative * cost + absolute
        )


def test_snap_coreset_rejects_high_dimension():
    with pytest.raises(ps.InputError, match="practical in the plane"):
        ps.coreset(generate_line_points(100, 6, 2)[0], 2, method="snap", objective="klines")


def test_snap_rejects_an_eps_whose_grid_size_overflows():
    with pytest.raises(ps.InputError, match="grid lines"):
        ps.coreset(np.eye(3), 1, eps=1e-200, method="snap", objective="klines")
