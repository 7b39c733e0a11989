"""Weiszfeld's iteration for the geometric median, also where it coincides with a data point."""

import numpy as np
import pytest

import pithset as ps
from pithset.data.items import Items
from pithset.metrics.weiszfeld import take_weiszfeld_step

INITIAL_CENTERS = np.array([[0.3, 0.1 + 1e-7], [1.0, 1.0]])


@pytest.fixture(scope="module")
def chunked_step():
    """Take a step on enough points for several chunks. Half of cluster 0 is one point."""
    rng = np.random.default_rng(0)
    points = rng.standard_normal((400_000, 2))
    labels = rng.integers(-1, 2, 400_000, np.int32)
    points[(labels == 0) & (rng.random(400_000) < 0.5)] = [0.3, 0.1]
    return points, labels, *take_weiszfeld_step(Items.from_points(points), labels, INITIAL_CENTERS)


def test_step_snaps_to_heavy_duplicate_point(chunked_step):
    points, _, centers, point_indices = chunked_step
    assert centers[0].tolist() == points[point_indices[0]].tolist() == [0.3, 0.1]


def test_step_matches_overrelaxed_formula(chunked_step):
    points, labels, centers, point_indices = chunked_step
    offsets = points[labels == 1] - INITIAL_CENTERS[1]
    inverse_distances = 1 / np.linalg.norm(offsets, axis=1)
    step = 1.8 * inverse_distances @ offsets / inverse_distances.sum()
    assert centers[1] == pytest.approx(INITIAL_CENTERS[1] + step, abs=0.01)
    assert point_indices[1] == -1


@pytest.mark.parametrize("scale", [1, 1e-8], ids="scale={}".format)
def test_iteration_continues_from_suboptimal_data_point(scale):
    fit = ps.kmedian(scale * np.array([[-4, 0]] * 3 + [[0, 0], [12, 0]]), 1)
    assert fit.centers.tolist() == [[-4 * scale, 0]]
    assert fit.cost / scale == pytest.approx(20)
