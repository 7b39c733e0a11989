"""Great-circle distances."""

import numpy as np
import pytest
from exact_arithmetic import compute_exact_distances, generate_extreme_points
from hypothesis import given
from hypothesis import strategies as st
from reference import assert_solution

import pithset as ps


def test_median_crosses_antimeridian():
    fit = ps.kmedian([[0, 178], [0, -179], [0, -178]], 1, metric="haversine")
    assert_solution(fit, [0, -179], 444.7803)


def test_invalid_latitude_error_suggests_swapped_columns():
    with pytest.raises(ps.InputError, match=r"latitude 120 in row 1.*order"):
        ps.kmedian([[0, 0], [120, 5]], 1, metric="haversine")


@given(st.integers(0, 2**32 - 1), st.integers(1, 2))
def test_haversine_cost_has_small_relative_error(seed, draw_count):
    points = generate_extreme_points(np.random.default_rng(seed), 5, "haversine")
    centers = points[draw_count:]
    data = points[:1] if draw_count == 1 else ps.Uncertain.from_draws(points[None, :2])
    expected = compute_exact_distances(points[:draw_count], centers, "haversine").sum(axis=0).min()
    cost = ps.cost(data, centers, metric="haversine")
    assert cost == pytest.approx(float(expected / draw_count), rel=1e-7, abs=0)


def test_haversine_labels_separate_nearly_identical_centers():
    points = (48.85, 2.35) + 2e-14 * np.random.default_rng(0).normal(size=(30, 2))
    fit = ps.kmedian(points, 4, metric="haversine", fixed=points[:4])
    distances = compute_exact_distances(points, fit.centers, "haversine").astype(float)
    assert distances[np.arange(30), fit.labels] == pytest.approx(distances.min(1), rel=1e-9, abs=0)
