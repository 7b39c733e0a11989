"""Stratified and sensitivity sampling."""

import numpy as np
import pytest
from reference import (
    METRICS,
    estimate_distortion,
    generate_line_points,
    generate_points,
    generate_uncertain_items,
)

import pithset as ps
from pithset.coresets.pivotal import compute_inclusion_probabilities, draw_pivotal_sample

POINTS = generate_points(30_000)


def test_pivotal_sample_frequencies_match_inclusion_probabilities():
    rng = np.random.default_rng(0)
    probabilities = compute_inclusion_probabilities(rng.lognormal(0, 1.5, 30), 8)
    samples = np.array([draw_pivotal_sample(probabilities, 8, rng) for _ in range(20_000)])
    assert np.bincount(samples.ravel()) / 20_000 == pytest.approx(probabilities, abs=0.012)


@pytest.fixture(scope="module", params=METRICS)
def metric(request):
    return request.param


@pytest.fixture(scope="module")
def stratified_coreset(metric):
    return ps.coreset(POINTS, 5, size=500, metric=metric, method="stratified")


@pytest.fixture(scope="module")
def stratified_distortion(stratified_coreset):
    return ps.distortion(POINTS, stratified_coreset, 5)


def test_stratified_coreset_consists_of_distinct_input_rows(stratified_coreset):
    assert len(stratified_coreset) == len(set(stratified_coreset.indices)) == 500
    assert (stratified_coreset.data == POINTS[stratified_coreset.indices]).all()


def test_stratified_coreset_preserves_total_weight(stratified_coreset):
    assert stratified_coreset.weights.sum() == pytest.approx(30_000)


def test_stratified_coreset_guarantee_is_empirical(stratified_coreset):
    assert stratified_coreset.guarantee.startswith("Empirical")


def test_distortion_exceeds_error_of_random_centers(
    metric, stratified_coreset, stratified_distortion
):
    assert estimate_distortion(POINTS, stratified_coreset, metric=metric) <= stratified_distortion


def test_stratified_sampling_has_lower_distortion_than_sensitivity(metric, stratified_distortion):
    baseline = ps.coreset(POINTS, 5, size=500, metric=metric, method="sensitivity")
    assert stratified_distortion < ps.distortion(POINTS, baseline, 5) / 3


def test_uncalibrated_coreset_cost_is_unbiased():
    points = np.random.default_rng(0).standard_t(3, (3000, 2))
    coresets = (ps.coreset(points, 2, size=20, calibrate=False, seed=seed) for seed in range(300))
    costs = [ps.cost(coreset, [[1, 1]]) for coreset in coresets]
    standard_error = np.std(costs) / 300**0.5
    assert abs(np.mean(costs) - ps.cost(points, [[1, 1]])) < 3 * standard_error


@pytest.mark.parametrize("objective", ["kmedian", "kmeans"])
def test_coreset_thins_uncertain_items_within_eps(objective):
    items = generate_uncertain_items(8000, 60)
    coreset = ps.coreset(items, 5, eps=0.05, objective=objective)
    assert np.diff(coreset.data.starts).max() <= 16
    assert (coreset.data.ids == items.ids[coreset.indices]).all()
    assert estimate_distortion(items, coreset, objective=objective) <= 0.05


def test_klines_coreset_keeps_high_leverage_points():
    points, (anchors, directions) = generate_line_points(40_000, 2, 3)
    points[:3] = anchors[0] + np.outer([3e3, 4e3, 5e3], directions[0])
    coreset = ps.coreset(points, 3, size=600, objective="klines")
    assert {0, 1, 2} <= set(coreset.indices)
    assert ps.distortion(points, coreset, 3) < 0.12


@pytest.mark.parametrize(
    ("objective", "dimension", "k", "eps"),
    [("kmeans", 3, 8, 0.05), ("kmeans", 16, 8, 0.2), ("klines", 2, 16, 0.3)],
)
def test_size_rule_meets_eps_without_clusters(objective, dimension, k, eps):
    points = np.random.default_rng(0).standard_normal((5000, dimension))
    coreset = ps.coreset(points, k, eps=eps, objective=objective)
    assert len(coreset) < 2500
    assert ps.distortion(points, coreset, k) < eps
