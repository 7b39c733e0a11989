"""The closed-form solution of k-means for one center."""

import dask.array as da
import numpy as np
import pytest
from reference import generate_uncertain_items

import pithset as ps


@pytest.mark.parametrize("uses_dask", [False, True], ids=["array", "dask"])
def test_kmeans_with_one_center_returns_weighted_mean(uses_dask):
    rng = np.random.default_rng(0)
    points = 1e6 + rng.pareto(1.2, (100_000, 2))
    weights = rng.integers(0, 5, len(points))
    data = da.from_array(points, chunks=(30_000, 2)) if uses_dask else points
    expected = np.average(points - 1e6, axis=0, weights=weights)
    assert ps.kmeans(data, 1, weights=weights).centers[0] - 1e6 == pytest.approx(expected)


def test_kmeans_with_one_center_returns_mean_of_uncertain_items():
    items = generate_uncertain_items(9000)
    expected = np.average(items.locations, axis=0, weights=items.probabilities)
    assert ps.kmeans(items, 1).centers[0] == pytest.approx(expected)
