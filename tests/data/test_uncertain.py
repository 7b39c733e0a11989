"""Uncertain items and weighted points."""

import numpy as np
import pytest
from reference import compute_distances, generate_points, generate_uncertain_items

import pithset as ps


def test_probabilities_that_sum_above_one_are_rejected():
    with pytest.raises(ps.InputError, match=r"item 'b' sum to 1\.2"):
        ps.Uncertain.from_rows(["a", "b", "b"], [1, 2, 3], [1, 0.6, 0.6])


def test_rounded_probabilities_are_normalized():
    assert ps.Uncertain.from_rows([7] * 6, range(6), [0.167] * 6).masses.tolist() == [1]


def test_flatten_gives_unassigned_cost():
    items = generate_uncertain_items(50)
    centers = generate_points(4)
    expected = items.probabilities @ compute_distances(items.locations, centers).min(axis=1)
    assert ps.cost(items.flatten(), centers) == pytest.approx(expected)


@pytest.mark.parametrize(
    "weights",
    [[1, -1], [1, np.nan], [1, 1, 1], np.broadcast_to(-1.0, 2)],
    ids=["negative", "NaN", "wrong length", "negative broadcast"],
)
def test_weighted_rejects_invalid_weights(weights):
    with pytest.raises(ps.InputError, match="weights"):
        ps.Weighted(np.zeros(2), weights)


def test_broadcast_weight_applies_to_every_point():
    doubled = ps.Weighted(np.arange(4.0), np.broadcast_to(2.0, 4))
    assert ps.coreset1d(doubled, "convex").weights.sum() == pytest.approx(8)
    assert ps.cost(doubled, [0.0]) == 12
