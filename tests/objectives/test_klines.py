"""k-lines on planted lines and on degenerate inputs."""

import itertools

import numpy as np
import pytest
from reference import compute_line_distances, generate_line_points, generate_points

import pithset as ps


@pytest.fixture(
    scope="module",
    params=itertools.product([2, 3, 10], [0, 0.1]),
    ids="d={0[0]}, outliers={0[1]}".format,
)
def planted_fit(request):
    """Return the points, the cost of the planted lines, and a fit."""
    dimension, outliers = request.param
    points, lines = generate_line_points(30_000, dimension, 5)
    outlier_count = int(30_000 * outliers)
    points[:outlier_count] = np.random.default_rng(1).uniform(-8, 8, (outlier_count, dimension))
    planted_cost = ps.cost(points, lines, objective="klines", outliers=outliers)
    return points, planted_cost, ps.klines(points, 5, outliers=outliers)


def test_klines_recovers_planted_lines(planted_fit):
    _, planted_cost, fit = planted_fit
    assert fit.cost <= 1.01 * planted_cost


def test_klines_distances_match_reference(planted_fit):
    points, _, fit = planted_fit
    expected = compute_line_distances(points, fit.points, fit.directions).min(axis=1)
    assert fit.distances == pytest.approx(expected, abs=1e-9)


def test_klines_predict_reproduces_labels(planted_fit):
    points, _, fit = planted_fit
    assert (fit.predict(points) == fit.labels).all()


def test_klines_extents_span_assigned_points(planted_fit):
    points, _, fit = planted_fit
    positions = (points[fit.labels == 0] - fit.points[0]) @ fit.directions[0]
    assert fit.extents[0] == pytest.approx(np.quantile(positions, [0, 1]))


@pytest.mark.parametrize("offset", [0, 1e9], ids="offset={:g}".format)
@pytest.mark.parametrize("row_count", [60, 30_000], ids="n={}".format)
def test_klines_fits_parallel_and_crossing_lines_exactly(offset, row_count):
    x = np.linspace(-10, 10, row_count // 3)
    points = np.vstack([np.column_stack([x, y]) for y in (0.3 * x, 0.3 * x + 1, -x)])
    fit = ps.klines(np.repeat(points, 2, axis=0) + offset, 3)
    assert fit.distances.max() <= 1e-9 + offset * 1e-15


def test_klines_on_few_points_matches_best_pair_of_lines_through_points():
    points = generate_points(24, k=3)
    starts, ends = np.triu_indices(len(points), 1)
    costs = compute_line_distances(points, points[starts], points[ends] - points[starts])
    expected = np.minimum(costs[:, :, None], costs[:, None]).sum(axis=0).min()
    assert ps.klines(points, 2).cost == pytest.approx(expected, rel=1e-3)


def test_klines_fits_vertical_line():
    fit = ps.klines([[2, t] for t in range(6)] + [[t, 9] for t in range(4, 10)], 2)
    assert fit.cost == 0
    assert sorted(fit.segments.round(9).tolist()) == [[[2, 0], [2, 5]], [[4, 9], [9, 9]]]


def test_klines_fits_line_through_two_points():
    fit = ps.klines([[0, 0, 0], [1, 2, 2]], 1)
    assert (fit.cost, 3 * fit.directions[0]) == (0, pytest.approx([1, 2, 2]))


def test_klines_warns_if_fewer_lines_suffice():
    with pytest.warns(ps.FewCentersWarning, match="1 lines"):
        assert ps.klines(np.outer(np.arange(20), [1, 0.1]), 3).cost == 0


def test_klines_fits_identical_points():
    assert ps.klines([[1, 2]] * 4, 1).cost == 0


def test_klines_rejects_univariate_data():
    with pytest.raises(ps.InputError, match="at least 2 columns"):
        ps.klines([1, 2, 3], 1)


def test_klines_cost_rejects_zero_direction():
    with pytest.raises(ps.InputError, match="non-zero"):
        ps.cost([[1, 2]], ([[0, 0]], [[0, 0]]), objective="klines")
