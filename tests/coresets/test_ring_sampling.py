"""The ring sampling of Chen, and of Lammersen, Schmidt and Sohler."""

import numpy as np
import pytest
from reference import estimate_distortion, generate_points, generate_uncertain_items
from scipy.spatial.distance import cdist

import pithset as ps


@pytest.fixture(scope="module", params=["chen", "lss-metric", "lss-euclidean"])
def method(request):
    return request.param


@pytest.fixture(scope="module")
def items():
    return generate_uncertain_items(20_000, 30)


@pytest.fixture(scope="module")
def small_coreset(items, method):
    return ps.coreset(items, 5, size=400, method=method)


@pytest.fixture(scope="module")
def points():
    return np.random.default_rng(0).standard_normal((400_000, 3))


def test_ring_coreset_respects_size_limits(small_coreset):
    assert len(small_coreset) <= 400
    assert np.diff(small_coreset.data.starts).max() <= 16


def test_ring_coreset_consists_of_input_locations(items, small_coreset):
    assert np.isin(small_coreset.data.locations, items.locations).all()


def test_ring_coreset_preserves_total_mass(items, small_coreset):
    assert small_coreset.weights @ small_coreset.data.masses == pytest.approx(items.masses.sum())


def test_ring_coreset_error_decreases_with_size(items, method, small_coreset):
    large_coreset = ps.coreset(items, 5, size=8000, method=method)
    assert (
        estimate_distortion(items, large_coreset) < estimate_distortion(items, small_coreset) < 0.15
    )


def test_ring_coreset_keeps_input_below_theoretical_size(points, method):
    assert len(ps.coreset(points[:5000], 1, eps=0.1, delta=0.1, method=method)) == 5000


def test_ring_coreset_of_theoretical_size_meets_guarantee(points, method):
    coreset = ps.coreset(points, 1, eps=0.9, delta=0.2, method=method)
    assert len(coreset) < len(points)
    assert coreset.guarantee.startswith("Probabilistic: with probability at least 1 - 0.2")
    assert estimate_distortion(points, coreset) < 0.9


def test_ring_coreset_keeps_input_without_triangle_inequality():
    coreset = ps.coreset(generate_points(200_000), 1, eps=0.9, method="chen", metric=cdist)
    assert len(coreset) == 200_000


@pytest.mark.parametrize("eps", [1e-15, 1e-200, 5e-324])
def test_ring_coreset_keeps_input_for_tiny_eps(points, method, eps):
    assert len(ps.coreset(points[:200], 2, eps=eps, method=method)) == 200
