"""Problems with missing routes or a distance limit, against enumeration and integer programs."""

import itertools

import numpy as np
import pytest
from scipy.optimize import milp
from scipy.sparse import coo_array
from scipy.spatial.distance import cdist

import pithset as ps
from pithset.inputs.dataset import read_dataset
from pithset.inputs.problem import FitOptions, build_problem
from pithset.search.covering import route_cover
from pithset.search.covering.parameters import COVERING
from pithset.search.covering.reachability import find_feasible_centers


def generate_costs(seed, client_count, site_count, limit):
    """Return planar distances, without routes beyond `limit` except to the nearest site."""
    rng = np.random.default_rng(seed)
    costs = cdist(rng.random((client_count, 2)), rng.random((site_count, 2)))
    return np.where(costs > np.maximum(limit, costs.min(axis=1, keepdims=True)), np.inf, costs)


def build_sparse_matrix(costs):
    rows, columns = np.nonzero(np.isfinite(costs))
    return ps.Matrix(coo_array((costs[rows, columns], (rows, columns)), costs.shape))


def enumerate_costs(costs, k, fixed=()):
    """Return each client's cost under each choice of k sites, of shape (choices, clients)."""
    choices = itertools.combinations(range(costs.shape[1]), k)
    return costs[:, [row for row in choices if set(fixed) <= set(row)]].min(axis=2).T


def compute_min_site_count(costs):
    ones = np.ones(costs.shape[1])
    return round(milp(ones, integrality=1, constraints=(np.isfinite(costs), 1, np.inf)).fun)


def assert_infeasible(solve, *arguments, match=None, **options):
    with pytest.raises(ps.UnreachableError, match=match) as caught:
        solve(*arguments, **options)
    assert caught.value.is_infeasible


@pytest.mark.parametrize("build_matrix", [ps.Matrix, build_sparse_matrix])
@pytest.mark.parametrize(("solve", "reduce"), [(ps.kmedian, np.sum), (ps.kcenter, np.max)])
def test_missing_routes_match_enumeration(build_matrix, solve, reduce):
    feasible_count = 0
    for seed in range(30):
        costs = generate_costs(seed, 25, 10, 0.38)
        k, fixed = 3 + seed % 2, [0] * (seed % 3 == 0)
        optimum = reduce(enumerate_costs(costs, k, fixed), axis=1).min()
        if np.isinf(optimum):
            assert_infeasible(solve, build_matrix(costs), k, fixed=fixed)
        else:
            assert solve(build_matrix(costs), k, fixed=fixed).cost == pytest.approx(optimum, 0.01)
            feasible_count += 1
    assert 5 < feasible_count < 25


def test_small_problem_with_random_routes_is_solved_exactly():
    for seed in range(6):
        rng = np.random.default_rng(seed)
        costs = np.where(rng.random((24, 14)) < 0.5, np.inf, rng.random((24, 14)))
        optimum = enumerate_costs(costs, 4).sum(axis=1).min()
        assert ps.kmedian(ps.Matrix(costs), 4).cost == pytest.approx(optimum, 1e-3)


def test_outliers_with_missing_routes_match_enumerated_feasibility():
    feasible_count = 0
    for seed in range(20):
        costs = generate_costs(seed, 30, 12, 0.24)
        weights = np.random.default_rng(seed).integers(1, 9, 30)
        uncovered = (np.isinf(enumerate_costs(costs, 4)) @ weights).min() / weights.sum()
        if uncovered > 0.15:
            assert_infeasible(ps.kmedian, ps.Matrix(costs), 4, weights=weights, outliers=0.15)
        else:
            fit = ps.kmedian(ps.Matrix(costs), 4, weights=weights, outliers=0.15)
            assert fit.unserved_weight <= 0.15 * weights.sum()
            assert np.isfinite(fit.cost)
            feasible_count += 1
    assert 3 < feasible_count < 17


@pytest.mark.parametrize("seed", range(3))
def test_kmedian_needs_only_minimum_site_count(seed):
    costs = generate_costs(seed, 300, 150, 0.13)
    k = compute_min_site_count(costs)
    fit = ps.kmedian(ps.Matrix(costs), k)
    assert fit.cost == pytest.approx(costs[:, fit.centers].min(axis=1).sum())
    assert_infeasible(ps.kmedian, ps.Matrix(costs), k - 1, match=f"no k={k - 1} centers reach")


@pytest.fixture
def find_without_search(monkeypatch):
    """Return a function that leaves a problem to the proofs and the integer program alone."""
    monkeypatch.setattr(
        route_cover, "solve_cover", lambda problem, start, *_: problem.evaluate_centers(start)
    )

    def find_centers(costs, k, outliers=0.0, **parameters):
        monkeypatch.setattr(route_cover, "COVERING", COVERING._replace(**parameters))
        dataset = read_dataset(ps.Matrix(costs), None, None)
        problem = build_problem(dataset, FitOptions(k, fixed=[7], outliers=outliers))
        return find_feasible_centers(problem, dataset.items, problem.fixed, 1, 0)

    return find_centers


@pytest.mark.parametrize("outliers", [0, 0.05])
def test_integer_program_finds_sites_that_search_misses(find_without_search, outliers):
    costs = generate_costs(0, 100, 60, 0.2)
    k = compute_min_site_count(costs) + (outliers == 0)
    sites = find_without_search(costs, k, outliers).centers[:, 0]
    assert (sites[0], len(sites) <= k) == (7, True)
    assert np.isinf(costs[:, sites].min(axis=1)).mean() <= outliers


def test_timeout_is_not_reported_as_proof(find_without_search):
    costs = generate_costs(0, 300, 150, 0.13)
    assert find_without_search(costs, 30, timeout_seconds=0) == (None, False)


def test_subset_of_items_proves_only_infeasibility(find_without_search):
    costs = generate_costs(0, 300, 150, 0.13)
    limits = {"max_program_entries": 0, "program_subset_entries": 1000}
    k = compute_min_site_count(costs)
    assert find_without_search(costs, k * 2 // 3, **limits).is_infeasible
    assert not find_without_search(costs, k + 1, **limits).is_infeasible


def test_max_distance_needs_only_minimum_site_count():
    points = np.random.default_rng(0).random((200, 2))
    k = compute_min_site_count(np.where(cdist(points, points) <= 0.15, 0, np.inf))
    for solve in ps.kmedoids, ps.kmedian:
        assert solve(points, k, max_distance=0.15).distances.max() <= 0.15 * (1 + 1e-12)
    assert_infeasible(ps.kmedoids, points, k - 1, max_distance=0.15, match="max_distance=0.15")
    assert_infeasible(ps.kmedian, points, 3, max_distance=0.15)


def test_max_distance_places_free_centers_between_points():
    fit = ps.kmedian([0, 0, 0, 2, 10, 10, 12], 2, max_distance=1)
    assert sorted(fit.centers.ravel()) == pytest.approx([1, 11])
