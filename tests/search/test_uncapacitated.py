"""The search finds optimal centers and planted clusters, whatever their sizes and distances."""

import dask.array as da
import numpy as np
import pytest
from reference import (
    compute_cost_matrix,
    compute_distances,
    compute_optimum,
    generate_blobs,
    generate_uncertain_items,
)
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

import pithset as ps

POWERS = {"kmedian": 1, "kmeans": 2}


def compute_cost(points, centers, objective):
    return compute_cost_matrix(points, centers, power=POWERS[objective]).min(axis=1).sum()


def generate_distant_clusters():
    """Return 4 large clusters and 8 of 3 points, each 10 times as far as the one before."""
    rng = np.random.default_rng(5)
    large = rng.uniform(0, 200, (4, 3))
    small = np.outer(np.logspace(3, 10, 8), [1, -1, 0.5])
    points = np.vstack([large[rng.integers(4, size=90_000)], small.repeat(3, axis=0)])
    return rng.permutation(points + rng.normal(size=points.shape)), np.vstack([large, small])


@pytest.mark.parametrize("objective", POWERS)
def test_search_finds_optimum_over_candidates(objective):
    optimal_count = 0
    for seed in range(100):
        items = generate_uncertain_items(9, seed=seed)
        sites = generate_uncertain_items(9, 1, seed=seed + 500).locations
        fit = getattr(ps, objective)(items, 3, candidates=sites)
        costs = compute_cost_matrix(items, sites, power=POWERS[objective])
        assert fit.cost == pytest.approx(costs[np.arange(9), fit.center_indices[fit.labels]].sum())
        optimal_count += fit.cost == pytest.approx(compute_optimum(costs, 3))
    assert optimal_count >= 99


@pytest.mark.parametrize("data_seed", range(6), ids="seed={}".format)
def test_kmeans_recovers_equal_clusters(data_seed):
    rng = np.random.default_rng(data_seed)
    planted_centers = rng.uniform(0, 1e6, (60, 2))
    points = planted_centers[rng.integers(60, size=20_000)] + rng.normal(size=(20_000, 2))
    expected = compute_cost(points, planted_centers, "kmeans")
    assert max(ps.kmeans(points, 60, seed=seed).cost for seed in range(3)) < 1.01 * expected


@pytest.mark.parametrize("objective", POWERS)
@pytest.mark.parametrize("interface", ["array", "dask", "coreset"])
def test_fit_recovers_small_clusters_at_many_scales(objective, interface):
    points, planted_centers = generate_distant_clusters()
    data = points
    if interface == "dask":
        data = da.from_array(points, chunks=(40_000, 3))
    elif interface == "coreset":
        data = ps.coreset(points, 12, objective=objective)
    centers = getattr(ps, objective)(data, 12).centers
    expected = compute_cost(points, planted_centers, objective)
    assert compute_cost(points, centers, objective) < 1.01 * expected


@pytest.mark.parametrize("solve", [ps.kmedian, ps.kmeans, ps.kmedoids])
@pytest.mark.parametrize("dimension", [2, 12], ids="d={}".format)
def test_fit_recovers_distant_cluster_of_three_points(solve, dimension):
    points, planted_centers = generate_blobs(300_000, dimension)
    points[1234:1237] += 1e6
    fit = solve(points.astype(np.float32), 6)
    assert fit.counts.min() == 3
    assert compute_distances(planted_centers, fit.centers).min(axis=1).max() < 0.6 * dimension**0.5


def test_centers_do_not_overfit_sample():
    points = np.random.default_rng(0).random((160_000, 300), np.float32)
    assert ps.kmedian(points, 20).counts.min() > 300


def test_minibatch_updates_preserve_small_distant_cluster():
    points = np.random.default_rng(0).random((9000, 40))
    points[:8] += 1000
    assert all(ps.kmedian(points, 10, seed=seed).counts.min() == 8 for seed in range(30))


def test_cost_of_heavy_tailed_values_is_stable_across_seeds():
    values = np.random.default_rng(0).standard_cauchy(60_000)
    costs = [ps.kmedian(values, 20, seed=seed).cost for seed in range(20)]
    assert max(costs) < 1.03 * min(costs)


def test_single_median_converges_to_slightly_larger_cluster():
    rng = np.random.default_rng(0)
    points = rng.standard_normal((200_000, 3)) + 100 * (rng.random((200_000, 1)) < 0.52)

    def compute_mean_distance(center):
        return np.linalg.norm(points - center, axis=1).mean()

    minimum = minimize(compute_mean_distance, np.full(3, 90.0)).fun
    for seed in range(6):
        assert ps.kmedian(points, 1, seed=seed).cost / 200_000 < 1.001 * minimum


@pytest.mark.parametrize("seed", [18, 63, 141], ids="seed={}".format)
def test_search_terminates_when_cost_reaches_zero(seed):
    costs = np.maximum(np.random.default_rng(seed).random((60, 40)) - 0.4, 0)
    fit = ps.kmedian(ps.Matrix(costs), 4)
    assert fit.cost == pytest.approx(costs[:, fit.centers].min(axis=1).sum(), abs=0.0)
    assert fit.cost < 0.05


def compute_best_swap_gain(distances, medoids):
    """Return the largest relative decrease in cost from replacing one medoid by any point."""
    nearest = distances[:, medoids].argsort(axis=1)[:, :2]
    first, second = np.take_along_axis(distances[:, medoids], nearest, 1).T[:, :, None]
    added_costs = np.minimum(distances, first)
    losses = np.zeros((len(medoids), len(distances)))
    np.add.at(losses, nearest[:, 0], np.minimum(distances, second) - added_costs)
    return 1 - (added_costs.sum(axis=0) + losses).min() / first.sum()


@pytest.mark.parametrize("k", [12, 150])
def test_medoids_in_high_dimension_are_nearly_swap_optimal(k):
    rng = np.random.default_rng(0)
    points = rng.standard_normal((3000, 400)) / np.arange(1, 401) ** 0.7
    fit = ps.kmedoids(points, k)
    assert len(set(fit.center_indices)) == k
    assert compute_best_swap_gain(cdist(points, points), fit.center_indices) < 0.01 / k


def test_center_that_moves_far_in_the_last_refit_is_refitted_again(monkeypatch):
    points = np.random.default_rng(0).uniform(-1, 1, (12_000, 2))
    points[:3], points[3:7] = (1000, 0), (3, 0)
    # The second center has both small groups, so one refit leaves it between them.
    start = np.array([[0.0, 0.0], [4.0, 0.0]])
    monkeypatch.setattr(
        "pithset.search.uncapacitated.solver.refine_on_minibatches", lambda *_: start.copy()
    )
    assert ps.kmeans(points, 2).centers[1].tolist() == pytest.approx([1000, 0])
