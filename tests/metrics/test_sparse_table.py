"""Cost tables that are SciPy sparse arrays."""

import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import compute_optimum
from scipy import sparse

import pithset as ps
from pithset.data.items import Items


def generate_costs(seed, shape, density):
    """Return a dense table with ties, zeros and inf, and the sparse array of its finite entries."""
    rng = np.random.default_rng(seed)
    costs = np.where(rng.random(shape) < density, rng.integers(0, 9, shape), np.inf)
    rows, columns = rng.permutation(np.argwhere(np.isfinite(costs))).T
    return costs, sparse.coo_array((costs[rows, columns], (rows, columns)), shape=shape)


def build_ring(client_count):
    """Return a table in which client i reaches sites i - 1, i and i + 1, at costs 1, 0 and 1."""
    clients = np.repeat(np.arange(client_count), 3)
    offsets = np.tile([-1, 0, 1], client_count)
    return sparse.coo_array((np.abs(offsets), (clients, (clients + offsets) % client_count)))


@given(st.integers(0, 10_000), st.integers(1, 4), st.sampled_from([0.3, 0.6, 1]))
def test_sparse_fit_agrees_with_enumeration(seed, k, density):
    costs, routes = generate_costs(seed, (14, 8), density)
    matrix = ps.Matrix(routes)
    optimum = compute_optimum(costs, k)
    if np.isinf(optimum):
        with pytest.raises(ps.UnreachableError):
            ps.kmedian(matrix, k)
    else:
        fit = ps.kmedian(matrix, k, effort=5)
        assert fit.cost == costs[np.arange(14), fit.centers[fit.labels]].sum() == optimum
        assert ps.lower_bound(matrix, k) <= optimum


@given(st.integers(0, 10_000), st.sampled_from([0, 0.1, 0.5]))
def test_sparse_queries_agree_with_the_dense_array(seed, density):
    costs, routes = generate_costs(seed, (30, 20), density)
    matrix = ps.Matrix(routes)
    rng = np.random.default_rng(seed)
    clients, centers = rng.integers(30, size=(40, 1)), rng.integers(20, size=(9, 1))
    expected = costs[clients, centers[:, 0]]
    assert (matrix.compute_distance_matrix(clients, centers) == expected).all()
    labels, distances = matrix.find_nearest_centers(Items.from_points(clients), centers)
    assert (labels == expected.argmin(axis=1)).all()
    assert (distances == expected.min(axis=1)).all()
    labels = rng.integers(-1, 9, 40)
    assigned = np.where(labels < 0, 0, expected[np.arange(40), labels])
    assert (matrix.compute_assigned_distances(clients, labels, centers) == assigned).all()
    assert matrix.fingerprint == ps.Matrix(costs).fingerprint


@pytest.mark.parametrize(
    "options", [{"fixed": [3]}, {"outliers": 0.1}, {"capacity": 9}, {"candidates": [0, 2, 4, 5, 7]}]
)
def test_sparse_and_dense_fits_have_equal_costs(options):
    costs, routes = generate_costs(1, (30, 8), 0.8)
    expected = ps.kmedian(ps.Matrix(costs), 4, **options).cost
    assert ps.kmedian(ps.Matrix(routes), 4, **options).cost == expected


def test_kcenter_cost_curve_and_uncertain_items_agree_with_the_dense_array():
    costs, routes = generate_costs(2, (30, 8), 0.8)
    items = ps.Uncertain.from_rows(np.arange(30) // 2, np.arange(30))

    def compute_costs(matrix):
        curve = ps.cost_curve(matrix, [1, 3, 5])
        uncertain_fit = ps.kmedian(items, 5, metric=matrix)
        return [ps.kcenter(matrix, 3).cost, uncertain_fit.cost, *curve.costs]

    assert compute_costs(ps.Matrix(routes)) == compute_costs(ps.Matrix(costs))


@pytest.mark.parametrize("format_name", ["coo", "csr", "csc", "dia", "dok", "lil"])
@pytest.mark.parametrize("constructor", [sparse.coo_array, sparse.coo_matrix])
def test_stored_zero_is_a_route(constructor, format_name):
    routes = constructor(([0, 0, 4], ([0, 1, 0], [0, 1, 1]))).asformat(format_name)
    matrix = ps.Matrix(routes)
    distances = matrix.compute_distance_matrix(matrix.get_clients(), matrix.get_sites())
    assert distances.tolist() == [[0, 4], [np.inf, 0]]


def test_equal_duplicates_collapse_without_modifying_the_input():
    routes = sparse.coo_array(([3, np.nan, 3, np.inf, -1e-16], ([0, 0, 0, 0, 1], [0, 1, 0, 1, 0])))
    assert ps.cost(ps.Matrix(routes), [0, 1]) == 3
    np.testing.assert_array_equal(routes.data, [3, np.nan, 3, np.inf, -1e-16])


@pytest.mark.parametrize(
    ("routes", "message"),
    [
        (sparse.coo_array(([3, 1, 2], ([1, 0, 1], [2, 0, 2]))), "2.0 and 3.0 in row 1, column 2"),
        (sparse.csr_array(([3, 2], [1, 1], [0, 2])), "2.0 and 3.0 in row 0, column 1"),
        (sparse.coo_array(([3, -1], ([0, 4], [0, 2]))), "-1.0 in row 4, column 2"),
        (sparse.coo_array([1, 2]), "must have shape"),
        (sparse.coo_array((0, 3)), "must have shape"),
        (sparse.coo_array([[1j]]), "real numbers"),
    ],
)
def test_invalid_sparse_table_is_rejected(routes, message):
    with pytest.raises(ps.InputError, match=message):
        ps.Matrix(routes)


def test_large_fingerprint_depends_only_on_the_routes():
    routes = build_ring(6000)
    matrix = ps.Matrix(routes)
    assert pickle.loads(pickle.dumps(matrix)).fingerprint == ps.Matrix(routes.tocsc()).fingerprint
    assert matrix.fingerprint != ps.Matrix(2 * routes).fingerprint


@pytest.mark.parametrize("fit_function", [ps.kmedian, ps.kcenter])
def test_too_few_routes_prove_infeasibility(fit_function):
    matrix = ps.Matrix(build_ring(9))
    with pytest.raises(ps.UnreachableError, match="no k sites reach every client") as error:
        fit_function(matrix, 2)
    assert error.value.is_infeasible
    assert fit_function(matrix, 3).distances.max() == 1
    assert fit_function([0, 1, 1, 1, 2], 1, metric=matrix).centers.tolist() == [1]


def test_memory_is_linear_in_the_routes():
    def compute_costs(client_count):
        matrix = ps.Matrix(build_ring(client_count))
        k = client_count * 9 // 10
        fit = ps.kmedian(matrix, k)
        curve = ps.cost_curve(matrix, [k])
        costs = [fit.cost, ps.cost(matrix, fit.centers), fit.assign(matrix).cost, *curve.costs]
        return costs, ps.kcenter(matrix, k).cost

    compute_costs(100)  # Compilation allocates memory too.
    tracemalloc.start()
    try:
        # Each client that is not a center costs 1.
        assert compute_costs(4000) == ([400] * 4, 1)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 4000 * 4000 * 8 / 4


def test_kcenter_reaches_every_client_with_few_centers():
    assert ps.kcenter(ps.Matrix(build_ring(3000)), 1200).cost == 1


def test_cost_curve_reaches_clients_that_have_their_own_site():
    sites = np.maximum(np.arange(20_000) - 19_990, 0)
    routes = sparse.coo_array((np.ones(20_000), (np.arange(20_000), sites)))
    assert ps.cost_curve(ps.Matrix(routes), [9, 10]).costs.tolist() == [np.inf, 20_000]
