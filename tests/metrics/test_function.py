"""Distances that a user's function computes."""

import numpy as np
import pytest
from reference import generate_points
from scipy.spatial.distance import cdist

import pithset as ps

parametrize_row_count = pytest.mark.parametrize("row_count", [300, 20_000], ids="n={}".format)


@parametrize_row_count
def test_callable_metric_matches_kmedoids(row_count):
    points = generate_points(row_count)
    fit = ps.kmedian(points, 5, metric=cdist)
    assert (points[fit.center_indices] == fit.centers).all()
    assert fit.cost == pytest.approx(ps.kmedoids(points, 5).cost, rel=3e-3)


@parametrize_row_count
def test_callable_metric_rejects_result_of_wrong_shape(row_count):
    with pytest.raises(ps.InputError, match="must return shape"):
        ps.kmedian(generate_points(row_count), 5, metric=lambda a, b: np.zeros(3))
