"""k-center against enumeration, simulation and known solutions."""

import itertools

import numpy as np
import pytest
from reference import (
    METRICS,
    compute_distances,
    compute_expected_maximum,
    generate_blobs,
    generate_points,
    generate_uncertain_items,
)

import pithset as ps


def compute_assignment_cost(items, distances, site_indices):
    """Return the expected maximum distance when item i is assigned to `site_indices[i]`."""
    columns = np.repeat(site_indices, np.diff(items.starts))
    return compute_expected_maximum(items, distances[np.arange(len(distances)), columns])


@pytest.fixture(scope="module")
def enumerated_problems():
    """Return the items, the distances to the sites, the fit and the optimum of 100 problems."""
    assignments = [row for row in itertools.product(range(5), repeat=4) if len(set(row)) <= 2]
    problems = []
    for seed in range(100):
        items = generate_uncertain_items(4, 2, seed=seed)
        sites = np.random.default_rng(seed).uniform(-60, 60, (5, 2))
        distances = compute_distances(items.locations, sites)
        optimum = min(compute_assignment_cost(items, distances, row) for row in assignments)
        problems.append((items, distances, ps.kcenter(items, 2, candidates=sites), optimum))
    return problems


def test_kcenter_cost_is_expected_maximum_distance(enumerated_problems):
    for items, distances, fit, _ in enumerated_problems:
        expected = compute_assignment_cost(items, distances, fit.center_indices[fit.labels])
        assert fit.cost == pytest.approx(expected)
        assert fit.cost == pytest.approx(ps.cost(items, fit.centers, objective="kcenter"))


def test_kcenter_bound_is_below_enumerated_optimum(enumerated_problems):
    for *_, fit, optimum in enumerated_problems:
        assert fit.lower_bound <= optimum * (1 + 1e-9)


def test_kcenter_usually_finds_enumerated_optimum(enumerated_problems):
    assert sum(fit.cost == pytest.approx(optimum) for *_, fit, optimum in enumerated_problems) >= 90


@pytest.fixture(scope="module", params=METRICS)
def blob_fit(request):
    points, planted_centers = generate_blobs(20_000)
    return points, planted_centers, request.param, ps.kcenter(points, 5, metric=request.param)


def test_kcenter_cost_is_maximum_distance(blob_fit):
    points, _, metric, fit = blob_fit
    assert fit.cost == pytest.approx(
        compute_distances(points, fit.centers, metric).min(axis=1).max()
    )


def test_kcenter_cost_is_within_twice_its_bound(blob_fit):
    *_, fit = blob_fit
    assert fit.lower_bound <= fit.cost <= 2 * fit.lower_bound


def test_kcenter_recovers_planted_clusters(blob_fit):
    points, planted_centers, metric, fit = blob_fit
    assert fit.cost <= 1.03 * ps.cost(points, planted_centers, metric=metric, objective="kcenter")


def test_kcenter_finds_minimum_enclosing_ball():
    fit = ps.kcenter([[0, 0], [2, 0], [0, 2], [0.5, 0.5], [9, 9]], 1, weights=[1, 1, 5, 1, 0])
    assert (*fit.centers[0], fit.cost) == pytest.approx((1, 1, 2**0.5))


def test_kcenter_cost_of_many_uncertain_items_matches_simulation():
    draws = np.random.default_rng(0).normal(generate_points(3000)[:, None], 2, (3000, 8, 2))
    fit = ps.kcenter(ps.Uncertain.from_draws(draws), 5)
    distances = np.linalg.norm(draws - fit.centers[fit.labels, None], axis=2)
    draw_indices = np.random.default_rng(1).integers(8, size=(2000, 3000))
    realizations = distances[np.arange(3000), draw_indices]
    assert fit.cost == pytest.approx(realizations.max(axis=1).mean(), rel=0.005)
    assert fit.cost < 11


def test_kcenter_rejects_flattened_items():
    with pytest.raises(ps.InputError, match="unassigned"):
        ps.kcenter(generate_uncertain_items(10).flatten(), 2)


def test_kcenter_opens_each_candidate_once_for_uncertain_items():
    rng = np.random.default_rng(0)
    items = ps.Uncertain.from_rows(np.arange(24) // 2, rng.integers(0, 4, (24, 2)))
    sites = np.unique(rng.integers(0, 9, (14, 2)), axis=0)
    fit = ps.kcenter(items, 8, candidates=sites, effort=2)
    assert len(np.unique(fit.centers, axis=0)) == 8
