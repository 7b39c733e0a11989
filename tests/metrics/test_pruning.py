"""The pruned searches for the nearest center agree with brute force."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import METRICS, generate_edge_case_points
from scipy.spatial.distance import cdist

from pithset.data.items import Items
from pithset.metrics import quantized_pruning
from pithset.metrics.projection import Projection, choose_projection
from pithset.metrics.registry import get_metric
from pithset.runtime.kernels import get_readonly_view

seeds = st.integers(0, 10_000)
dtypes = st.sampled_from([np.float32, np.float64])
distributions = st.sampled_from(
    ["normal", "ties", "distant clusters", "dominant axis", "multiscale"]
)


def find_nearest_centers(points, centers, metric="euclidean"):
    return get_metric(metric).find_nearest_centers(Items.from_points(points), centers)


@given(
    seeds, distributions, dtypes, st.sampled_from([64, 65, 301]), st.sampled_from([1, 5, 16, 37])
)
def test_quantized_pruning_matches_brute_force(seed, distribution, dtype, dimension, k):
    points = generate_edge_case_points(np.random.default_rng(seed), 203, dimension, distribution)
    points = points.astype(dtype)
    centers = points[np.random.default_rng(seed).integers(203, size=k)]
    labels, costs = find_nearest_centers(points, centers)
    distances = cdist(points, centers)
    tolerance = 100 * float(np.finfo(dtype).eps)
    assert costs == pytest.approx(distances.min(axis=1), rel=tolerance, abs=0)
    if distribution == "ties" or dtype == np.float64:
        assert (labels == distances.argmin(axis=1)).all()


@pytest.mark.parametrize("distant_row", ["point", "center"])
def test_quantized_pruning_handles_extreme_dynamic_range(distant_row):
    rng = np.random.default_rng(0)
    points = rng.standard_normal((50, 64)) * 1e-60
    centers = rng.standard_normal((9, 64)) * 1e-60
    (points if distant_row == "point" else centers)[3] *= 1e160
    costs = find_nearest_centers(points, centers)[1]
    assert costs == pytest.approx(cdist(points, centers).min(axis=1), rel=1e-13, abs=0)


@given(seeds, distributions, dtypes, st.sampled_from(METRICS))
def test_pivot_pruning_matches_brute_force(seed, distribution, dtype, metric):
    points = generate_edge_case_points(np.random.default_rng(seed), 5000, 2, distribution)
    points = points.clip(-89, 89).astype(dtype)
    centers = points[:600]
    labels, costs = find_nearest_centers(points, centers, metric)
    # A batch of 1,000 rows is too small for pivot pruning, so it is searched by brute force.
    results = [find_nearest_centers(batch, centers, metric) for batch in np.split(points, 5)]
    expected_labels, expected_costs = map(np.concatenate, zip(*results, strict=True))
    assert (labels == expected_labels).all()
    assert costs == pytest.approx(expected_costs, rel=1e-12)


def generate_low_rank_points(rng, row_count, dimension):
    """Return points whose variance along the i-th principal axis falls as 1 / i^2."""
    rotation = np.linalg.qr(rng.standard_normal((dimension, dimension)))[0]
    return rng.standard_normal((row_count, dimension)) / np.arange(1, dimension + 1) @ rotation


@given(seeds, distributions | st.just("low rank"), dtypes, st.sampled_from([2, 16, 33]))
def test_sketch_pruning_matches_full_rows(seed, distribution, dtype, axis_count):
    rng = np.random.default_rng(seed)
    if distribution == "low rank":
        points = 1000 + generate_low_rank_points(rng, 203, 70)
    else:
        points = generate_edge_case_points(rng, 203, 70, distribution)
    points = points.astype(dtype)
    centers = points[rng.integers(203, size=50)]
    projection = Projection.from_rows(centers, axis_count)
    table = quantized_pruning.quantize_centers(centers, projection)
    labels, costs = np.empty(203, np.int32), np.empty(203)
    quantized_pruning.label_points(get_readonly_view(points), projection, table, labels, costs)
    expected_labels, expected_costs = find_nearest_centers(points, centers)
    assert (labels == expected_labels).all()
    assert (costs == expected_costs).all()


@pytest.mark.parametrize("scale", [1e-100, 1.0, 1e100])
def test_projection_is_chosen_only_for_a_decaying_spectrum(scale):
    rng = np.random.default_rng(0)
    points = scale * generate_low_rank_points(rng, 8000, 256)
    centers = points[:1500]
    assert choose_projection(Items.from_points(points), centers) is not None
    labels = find_nearest_centers(points, centers)[0]
    assert (labels[::20] == cdist(points[::20], centers).argmin(axis=1)).all()
    points, centers = np.split(scale * rng.standard_normal((9500, 256)), [8000])
    assert choose_projection(Items.from_points(points), centers) is None
