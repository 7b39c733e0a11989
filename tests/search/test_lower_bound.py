"""The lower bound is close to the optimum, and rejects the inputs that it cannot certify."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import (
    METRICS,
    compute_cost_matrix,
    compute_optimum,
    generate_points,
    generate_uncertain_items,
    solve_outlier_relaxation,
)

import pithset as ps
from pithset.search.bounds.parameters import BOUNDS
from pithset.search.parameters import SizeRule


@given(st.integers(0, 10_000), st.sampled_from(METRICS), st.booleans())
def test_bound_with_candidates_is_tight(seed, metric, has_fixed_center):
    items = generate_uncertain_items(12, seed=seed)
    sites = generate_points(8, seed=seed)
    costs = compute_cost_matrix(items, sites, metric)
    if has_fixed_center:
        optimum = compute_optimum(np.minimum(costs, costs[:, :1]), 2)
    else:
        optimum = compute_optimum(costs, 3)
    fixed = sites[:1] if has_fixed_center else None
    bound = ps.lower_bound(items, 3, metric=metric, candidates=sites, fixed=fixed)
    assert 0.85 * optimum <= bound <= optimum


@pytest.mark.parametrize(
    ("metric", "dimension"),
    [*((metric, 2) for metric in METRICS), ("euclidean", 1), ("euclidean", 3)],
)
@pytest.mark.parametrize("outliers", [0, 0.1], ids="outliers={}".format)
@pytest.mark.parametrize(
    "generate_data",
    [partial(generate_uncertain_items, 60), partial(generate_points, 100)],
    ids=["uncertain", "points"],
)
def test_bound_with_free_centers_is_tight(generate_data, metric, dimension, outliers):
    data = generate_data(dimension=dimension)
    cost = ps.kmedian(data, 3, metric=metric, outliers=outliers, effort=3).cost
    bound = ps.lower_bound(data, 3, metric=metric, outliers=outliers)
    assert (0.92 if outliers else 0.999) * cost <= bound <= cost


@pytest.fixture
def small_limits(monkeypatch):
    """Make small inputs use cells, column generation and lifted multipliers."""
    parameters = BOUNDS._replace(
        cell_count=SizeRule(1000), sample_size=SizeRule(300), stored_entry_count=0
    )
    monkeypatch.setattr("pithset.search.bounds.lower_bound.BOUNDS", parameters)


@pytest.mark.usefixtures("small_limits")
@pytest.mark.parametrize("variant", ["free", "fixed", "candidates", "medoids", "kmeans", "sphere"])
def test_bound_from_cells_is_tight(variant):
    points = generate_points(20_000)
    options = {
        "fixed": {"fixed": points[:2]},
        "candidates": {"candidates": points[:50]},
        "sphere": {"metric": "haversine"},
    }.get(variant, {})
    solve = {"medoids": ps.kmedoids, "kmeans": ps.kmeans}.get(variant, ps.kmedian)
    fit = solve(points, 5, **options)
    bound = ps.lower_bound(
        points, 5, objective=fit.objective, medoids=variant == "medoids", **options
    )
    assert 0.98 * fit.cost <= bound <= fit.cost


@pytest.mark.usefixtures("small_limits")
@pytest.mark.parametrize(("dimension", "site_count"), [(2, None), (2, 40), (8, 40)])
def test_bound_from_lifted_multipliers_is_tight(dimension, site_count):
    items = generate_uncertain_items(1500, dimension=dimension)
    sites = site_count and generate_points(site_count, dimension)
    cost = ps.kmedian(items, 5, candidates=sites).cost
    assert 0.99 * cost <= ps.lower_bound(items, 5, candidates=sites) <= cost


@pytest.mark.usefixtures("small_limits")
@given(st.integers(0, 10_000), st.sampled_from([2, 5]), st.integers(1, 4))
@settings(max_examples=settings().max_examples // 4)
def test_column_generation_is_close_to_integer_optimum(seed, dimension, k):
    points = generate_points(30, dimension, seed=seed)
    optimum = compute_optimum(compute_cost_matrix(points, points), k)
    assert 0.97 * optimum <= ps.lower_bound(points, k, medoids=True) <= optimum


@pytest.mark.parametrize("outliers", [0.02, 0.2])
def test_bound_with_outliers_is_within_one_percent(outliers):
    points = np.random.default_rng(0).standard_t(3, (500, 2))
    cost = ps.kmedian(points, 2, outliers=outliers).cost
    assert 0.99 * cost <= ps.lower_bound(points, 2, outliers=outliers) <= cost


@pytest.mark.parametrize("seed", [9, 10, 34, 55, 59, 73, 74, 75])
def test_bound_with_outliers_and_heavy_items_reaches_relaxation(seed):
    rng = np.random.default_rng(seed)
    points = rng.integers(0, 4, (40, 2)) if seed % 2 else rng.normal(size=(40, 2))
    weights = rng.lognormal(0, 4, 40)
    k, outliers = int(rng.integers(1, 4)), [0.1, 0.4][seed // 2 % 2]
    sites = points[rng.choice(40, 6, replace=False)]
    if seed % 3 == 0:
        sites[0] = points[weights.argmax()]
    costs = compute_cost_matrix(points, sites, "manhattan")
    expected = solve_outlier_relaxation(costs, weights, k, outliers)
    bound = ps.lower_bound(
        points, k, weights=weights, candidates=sites, outliers=outliers, metric="manhattan"
    )
    assert bound == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("fit_function", [ps.kmedian, ps.kmeans])
@pytest.mark.parametrize("seed", range(6))
def test_bound_of_float32_data_is_below_reported_cost(fit_function, seed):
    points = np.random.default_rng(seed).normal(size=(30, 2)).astype(np.float32)
    fit = fit_function(points, 2, candidates=points[:3])
    bound = ps.lower_bound(points, 2, candidates=points[:3], objective=fit.objective)
    assert 0.99 * fit.cost <= bound <= fit.cost


def test_bound_treats_unreachable_client_as_outlier():
    costs = np.random.default_rng(0).random((20, 5))
    costs[0] = np.inf
    costs[1:10, 0] = np.inf
    cost = ps.kmedian(ps.Matrix(costs), 2, outliers=0.1).cost
    assert 0.9 * cost <= ps.lower_bound(ps.Matrix(costs), 2, outliers=0.1) <= cost


def test_bound_rejects_too_many_distances():
    points = np.random.default_rng(0).normal(size=(250_000, 4))
    with pytest.raises(ps.InputError, match="Pass fewer candidates"):
        ps.lower_bound(points, 5, medoids=True)


def test_bound_does_not_depend_on_thread_count():
    points = generate_points(3000)
    assert ps.lower_bound(points, 4, n_jobs=1) == ps.lower_bound(points, 4, n_jobs=2)


def test_bound_with_free_centers_rejects_high_dimension():
    with pytest.raises(ps.InputError, match="up to 3 dimensions"):
        ps.lower_bound(np.eye(5), 2)


def test_bound_is_tight_for_clusters_on_sphere():
    rng = np.random.default_rng(2)
    centers = (20, 60) + 0.08 * rng.normal(size=(20, 2))
    points = rng.choice(centers, 200) + 0.01 * rng.normal(size=(200, 2))
    cost = ps.kmedian(points, 8, metric="haversine").cost
    assert 0.95 * cost <= ps.lower_bound(points, 8, metric="haversine") <= cost


def test_bound_of_grid_coreset_subtracts_its_error():
    points = np.random.default_rng(0).normal(size=(500, 2))
    coreset = ps.coreset(points, 2, method="grid", size=100)
    own_bound = ps.lower_bound(ps.Weighted(coreset.data, coreset.weights), 2)
    assert ps.lower_bound(coreset, 2) == pytest.approx(own_bound - coreset.bound[1])


@pytest.mark.parametrize(
    ("method", "options"),
    [
        pytest.param("stratified", {}, id="sampled coreset"),
        pytest.param("grid", {"outliers": 0.1}, id="outliers"),
        pytest.param("grid", {"medoids": True}, id="medoids"),
        pytest.param("cells", {"medoids": True}, id="medoids of cells"),
        pytest.param("cells", {"weights": 2.0}, id="weights of cells"),
        pytest.param("grid", {"weights": 2.0}, id="weights"),
    ],
)
def test_bound_rejects_coreset_without_applicable_certificate(method, options):
    coreset = ps.coreset(np.random.default_rng(0).normal(size=(500, 2)), 2, method=method, size=100)
    if "weights" in options:
        options = {"weights": np.full(len(coreset.weights), options["weights"])}
    with pytest.raises(ps.InputError, match=r"ps\.Weighted"):
        ps.lower_bound(coreset, 2, **options)
