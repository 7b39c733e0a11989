"""Costs that are looked up in a matrix."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import assert_solution, compute_optimum, generate_points
from scipy.spatial.distance import cdist

import pithset as ps


@given(st.integers(0, 10_000), st.integers(1, 4), st.sampled_from([0, 0.5]))
def test_matrix_fit_and_bound_agree_with_enumeration(seed, k, missing_fraction):
    rng = np.random.default_rng(seed)
    costs = np.where(rng.random((14, 8)) < missing_fraction, np.inf, rng.integers(0, 50, (14, 8)))
    optimum = compute_optimum(costs, k)
    matrix = ps.Matrix(np.where(np.isfinite(costs), costs, np.nan))
    if np.isinf(optimum):
        with pytest.raises(ps.UnreachableError):
            ps.kmedian(matrix, k)
    else:
        fit = ps.kmedian(matrix, k, effort=5)
        assert fit.cost == costs[np.arange(14), fit.centers[fit.labels]].sum() == optimum
        assert ps.lower_bound(matrix, k) <= optimum


def test_asymmetric_matrix_has_clients_in_rows():
    assert_solution(ps.kmedian(ps.Matrix([[0, 1, 8], [9, 0, 2], [9, 7, 0]]), 1), [1], 8)


@pytest.fixture(scope="module")
def mapped_costs(tmp_path_factory):
    points = generate_points(6000)
    path = tmp_path_factory.mktemp("matrix") / "costs.npy"
    np.save(path, cdist(points, points[:300]).astype(np.float32))
    return np.load(path, mmap_mode="r")


@pytest.fixture(scope="module")
def draws():
    return np.random.default_rng(0).integers(6000, size=(5000, 3))


def test_memory_mapped_matrix_gives_expected_costs_of_uncertain_clients(mapped_costs, draws):
    fit = ps.kmedian(ps.Uncertain.from_draws(draws), 5, metric=ps.Matrix(mapped_costs))
    expected_costs = mapped_costs[draws][..., fit.centers].mean(axis=1).min(axis=1)
    assert fit.cost == pytest.approx(expected_costs.sum(dtype=float))


@pytest.fixture(scope="module")
def coreset(mapped_costs, draws):
    return ps.coreset(ps.Uncertain.from_draws(draws), 5, metric=ps.Matrix(mapped_costs))


def test_matrix_coreset_guarantee_mentions_triangle_inequality(coreset):
    assert "triangle inequality" in coreset.guarantee


def test_matrix_coreset_has_low_distortion(coreset, draws):
    assert ps.distortion(ps.Uncertain.from_draws(draws), coreset, 5) < 0.06


@pytest.mark.parametrize(("dtype", "error"), [(np.float64, -2e-16), (np.float32, -2e-7)])
def test_negative_rounding_error_counts_as_zero(dtype, error):
    costs = np.array([[error, 1], [0.5, np.nan]], dtype)
    assert ps.kmedian(ps.Matrix(costs), 1).distances.tolist() == [0, 0.5]
    assert costs[0, 0] == dtype(error)


@pytest.mark.parametrize("costs", [[-1, 1e15], [-1e-9, 1e-8], [-1e-9, np.inf], [-np.inf, np.nan]])
def test_negative_cost_beyond_rounding_error_is_rejected(costs):
    with pytest.raises(ps.InputError, match="row 0, column 0"):
        ps.Matrix([costs])


def test_medoids_of_duplicate_rows_have_members():
    points = np.array([[1.0], [1], [5], [5], [5], [7]])
    matrix = ps.Matrix(cdist(points, points))
    with pytest.warns(ps.FewCentersWarning, match="only 3 distinct points"):
        fit = ps.kmedoids(matrix, 5)
    assert fit.labels[fit.center_indices].tolist() == [0, 1, 2]
    assert len(ps.kmedian(matrix, 5).centers) == 5
