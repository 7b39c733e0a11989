"""The sparse cost matrix against the dense one."""

import numpy as np
import pytest
from reference import generate_edge_case_points
from scipy.spatial.distance import cdist

from pithset.data.items import Items
from pithset.metrics.registry import get_metric
from pithset.objectives.kmedian import KMedianObjective
from pithset.search.swaps.sparse_costs import build_sparse_costs


@pytest.mark.parametrize("distribution", ["normal", "ties", "multiscale"])
@pytest.mark.parametrize(
    ("row_count", "k"), [(300, 2), (300, 21), (30_000, 700)], ids=["k=2", "k=21", "k=700"]
)
def test_sparse_costs_hold_entries_up_to_third_nearest_center(distribution, row_count, k):
    points = generate_edge_case_points(np.random.default_rng(0), row_count, 2, distribution)
    site_count = k + 50
    costs = cdist(points, points[:site_count], "cityblock")
    thresholds = np.partition(costs[:, :k], 2)[:, 2:3] if k > 2 else np.inf
    sparse = build_sparse_costs(
        KMedianObjective(get_metric("manhattan")),
        Items.from_points(points),
        points[:k],
        points[k:site_count],
        3,
        np.full(row_count, np.inf),
    )
    actual = np.full(costs.shape, -1.0)
    actual[sparse.items, np.repeat(np.arange(site_count), np.diff(sparse.starts))] = sparse.costs
    assert (actual == np.where(costs <= thresholds, costs, -1)).all()
