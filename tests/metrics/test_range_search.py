"""`Metric.find_pairs_within` against the dense distance matrix."""

import numpy as np
import pytest
from scipy.sparse import random_array

import pithset as ps
from pithset.metrics.registry import get_metric


def assert_finds_all_pairs(metric, locations, sites):
    distances = metric.compute_distance_matrix(locations, sites)
    radius = 1.001 * np.quantile(distances[np.isfinite(distances)], 0.02)
    rows, columns, values = metric.find_pairs_within(locations, sites, radius)
    assert len(rows) == len({*zip(rows, columns, strict=True)}) == (distances <= radius).sum()
    assert np.allclose(values, distances[rows, columns])
    assert values.max() <= radius


@pytest.mark.parametrize("name", ["euclidean", "manhattan", "haversine"])
@pytest.mark.parametrize("is_repeated", [False, True])
def test_pruning_keeps_all_pairs(name, is_repeated):
    points = np.random.default_rng(0).uniform(-80, 80, (3000, 2))
    points[:1500] = points[0] if is_repeated else points[:1500]
    assert_finds_all_pairs(get_metric(name), points[:2000], points[1499:])


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("counts", [(50, 300), (300, 50)])
def test_bounded_dijkstra_finds_all_pairs(directed, counts):
    graph = ps.Graph(random_array((200, 200), density=0.02, rng=0), directed)
    rng = np.random.default_rng(0)
    assert_finds_all_pairs(graph, *(rng.integers(200, size=(count, 1)) for count in counts))
