"""The divisive search finds planted clusters, with weights, fixed centers and uncertain items."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import pithset as ps
from pithset.data.items import Items
from pithset.metrics.registry import get_metric
from pithset.objectives.kmedian import KMedianObjective
from pithset.search.swaps import sizing
from pithset.search.uncapacitated import solver as uncapacitated
from pithset.search.uncapacitated.neighbors import NeighborGraph

K = 70
DIMENSION = 19  # It is no multiple of a SIMD width.


@pytest.fixture(autouse=True)
def divisive_calls(monkeypatch):
    """Select the divisive search even for small inputs, and record its calls."""
    calls = []
    solve_divisively = uncapacitated.solve_divisively

    def record_call(*arguments):
        calls.append(arguments)
        return solve_divisively(*arguments)

    monkeypatch.setattr(sizing, "DIVISIVE", sizing.DIVISIVE._replace(min_pass_work=0, min_k=20))
    monkeypatch.setattr(uncapacitated, "solve_divisively", record_call)
    return calls


def generate_clusters(row_count=9000, seed=0):
    """Return points in K separated clusters of unequal size, and the clusters' centers."""
    rng = np.random.default_rng(seed)
    planted = rng.normal(0, 20, (K, DIMENSION))
    proportions = rng.lognormal(0, 1, K)
    drawn = rng.choice(K, row_count, p=proportions / proportions.sum())
    labels = np.append(np.arange(K).repeat(3), drawn)
    return planted[labels] + rng.standard_normal((len(labels), DIMENSION)), planted


@pytest.mark.parametrize(
    ("solver", "options", "scipy_metric"),
    [
        (ps.kmeans, {}, "sqeuclidean"),
        (ps.kmedian, {}, "euclidean"),
        (ps.kmedian, {"metric": "manhattan"}, "cityblock"),
    ],
)
def test_finds_planted_clusters_with_exact_labels(divisive_calls, solver, options, scipy_metric):
    points, planted = generate_clusters()
    fit = solver(points, K, **options)
    costs = cdist(points, fit.centers, scipy_metric)
    assert divisive_calls
    assert (fit.labels == costs.argmin(axis=1)).all()
    assert fit.cost == pytest.approx(costs.min(axis=1).sum())
    assert fit.cost < 1.005 * cdist(points, planted, scipy_metric).min(axis=1).sum()


def test_finds_distant_rows_that_the_first_sample_misses(divisive_calls):
    points, planted = generate_clusters(150_000)
    distant = np.outer(np.geomspace(1e4, 1e8, 9), np.ones(DIMENSION))
    points[-9000::1000] = distant
    fit = ps.kmeans(points, K + 9)
    assert len(divisive_calls) > 1
    assert fit.cost < 1.005 * ps.cost(points, np.vstack([planted, distant]), objective="kmeans")


@pytest.mark.parametrize("fixed_count", [2, 40])
def test_keeps_fixed_centers(divisive_calls, fixed_count):
    points, planted = generate_clusters()
    fixed = np.vstack([planted[:fixed_count], np.full(DIMENSION, 1e6)])
    fit = ps.kmedian(points, K + 1, fixed=fixed)
    assert divisive_calls
    assert (fit.centers[: len(fixed)] == fixed).all()
    assert fit.cost < 1.005 * ps.cost(points, planted)


def test_fit_with_outliers_finds_every_cluster():
    points, planted = generate_clusters()
    points[-20:] = np.random.default_rng(1).normal(0, 1e4, (20, DIMENSION))
    outliers = 20 / len(points)
    fit = ps.kmedian(points, K, outliers=outliers)
    assert fit.cost < 1.005 * ps.cost(points, planted, outliers=outliers)


def test_solves_weighted_uncertain_items():
    points, planted = generate_clusters(3000)
    rng = np.random.default_rng(2)
    items = ps.Uncertain.from_draws(points[:, None] + rng.normal(size=(len(points), 3, DIMENSION)))
    weights = rng.integers(0, 4, len(points))
    fit = ps.kmedian(items, K, weights=weights)
    assert fit.cost < 1.005 * ps.cost(items, planted, weights=weights)


@pytest.mark.parametrize("solver", [ps.kmeans, ps.kmedian])
@pytest.mark.parametrize("distinct_count", [1, 40])
def test_returns_each_distinct_point_if_k_is_larger(solver, distinct_count):
    rng = np.random.default_rng(3)
    distinct = rng.normal(size=(distinct_count, DIMENSION))
    with pytest.warns(ps.FewCentersWarning):
        fit = solver(distinct[rng.integers(distinct_count, size=8000)], K)
    assert len(fit.centers) == distinct_count
    assert fit.cost == 0


def test_result_is_independent_of_threads_and_improves_with_effort():
    points = np.random.default_rng(4).random((20_000, DIMENSION))
    fit = ps.kmeans(points, K, n_jobs=1)
    assert (ps.kmeans(points, K, n_jobs=3).centers == fit.centers).all()
    assert ps.kmeans(points, K, effort=3).cost < fit.cost


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_neighbor_graph_matches_brute_force(metric):
    rng = np.random.default_rng(5)
    centers, points = rng.random((30, DIMENSION)), rng.random((200, DIMENSION))
    scipy_metric = "cityblock" if metric == "manhattan" else metric
    graph = NeighborGraph.from_centers(KMedianObjective(get_metric(metric)), centers, 7)
    expected_indices = np.sort(cdist(centers, centers, scipy_metric).argsort()[:, :7])
    assert (graph.indices == expected_indices).all()
    labels = rng.integers(30, size=200, dtype=np.int32)
    costs = graph.compute_costs(Items.from_points(points), labels, centers)
    distances = cdist(points, centers, scipy_metric)
    assert costs == pytest.approx(np.take_along_axis(distances, expected_indices[labels], 1))
