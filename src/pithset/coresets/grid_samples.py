"""Estimate weighted points from samples of nested grids, whose rates fall as the cells shrink."""

from dataclasses import dataclass

import numpy as np

from pithset.data.groups import divide_or_zero, find_rows
from pithset.runtime.kernels import Array

_MIN_SPLIT_SAMPLES = 4  # The expected samples from which a cell's weight is split.
_RIDGE = 1 / 12  # The variance of a position in a subcell, in units of its squared side.
_MIN_TILT = 0.25  # The smallest factor by which the regression changes a weight.


@dataclass(frozen=True, eq=False)
class GridSample:
    """The sums of one grid, with one entry for each cell and stratum; see `dynamic_sketch`.

    The cells have the side 2^`shift`, and `offsets` lead from an entry's cell to its mean. The
    entries give the sample at any threshold from `min_threshold` on; a threshold of 0 selects all
    rows. An entry is part of the samples up to its value of `max_thresholds`.
    """

    shift: int
    min_threshold: float
    cells: Array
    offsets: Array
    max_thresholds: Array
    weight_sums: Array
    balances: Array

    def estimate_cells(self, threshold: float, labels: Array) -> tuple[Array, Array]:
        """Return the sampled weight and the mean of the entries with each of `labels`.

        A label is the index of one of its entries. Other indices have the weight 0.
        """
        weights = np.maximum(self.weight_sums + threshold * self.balances, 0)
        weights[self.max_thresholds < threshold] = 0
        sums = _sum_groups(labels, weights, len(labels))
        fractions = divide_or_zero(weights, sums[labels])
        offsets = _sum_groups(labels, fractions[:, None] * self.offsets, len(labels))
        return sums, (self.cells << self.shift) + offsets


def estimate_leaves(samples: list[GridSample]) -> tuple[Array, Array]:
    """Return the means and positive weights of the cells that are not split.

    `samples` run from the coarsest grid to the finest. A cell's weight is split among its subcells
    by their sampled weights, unless it expects too few samples at their rate.
    """
    parent = samples[0]
    parent_labels = find_rows(parent.cells, parent.cells)
    threshold = parent.min_threshold
    weights, means = parent.estimate_cells(threshold, parent_labels)
    leaves = []
    for sample in samples[1:]:
        threshold = max(threshold, sample.min_threshold)
        labels = find_rows(sample.cells, sample.cells)
        sampled_weights, sampled_means = sample.estimate_cells(threshold, labels)
        parents = find_rows(sample.cells >> (parent.shift - sample.shift), parent.cells)
        # The index -1, for a missing parent, selects the appended value.
        is_heavy = np.append((weights > 0) & (weights >= _MIN_SPLIT_SAMPLES * threshold), False)
        rows = np.flatnonzero((sampled_weights > 0) & is_heavy[parents])
        is_leaf = weights > 0
        is_leaf[parents[rows]] = False
        leaves.append((means[is_leaf], weights[is_leaf]))
        biases = parent.estimate_cells(threshold, parent_labels)[1] - means
        split_weights = _split_weights(
            parents[rows],
            sampled_weights[rows],
            np.ldexp(sampled_means[rows] - means[parents[rows]], -sample.shift),
            np.ldexp(biases, -sample.shift),
            weights,
        )
        weights = np.zeros(len(labels))
        weights[rows] = split_weights
        parent, parent_labels, means = sample, labels, sampled_means
    leaves.append((means[weights > 0], weights[weights > 0]))
    leaf_means, leaf_weights = map(np.concatenate, zip(*leaves, strict=True))
    return leaf_means, leaf_weights


def _split_weights(
    parents: Array, sampled_weights: Array, positions: Array, biases: Array, parent_weights: Array
) -> Array:
    """Divide `parent_weights` among the subcells at `positions`, in units of their side.

    A parent's mean is known from a denser sample, and `biases` are its errors in this one. A ridge
    regression tilts the weights against those, which cancels most of the sampling error wherever
    the cost is nearly linear.
    """

    def sum_by_parent(values: Array) -> Array:
        return _sum_groups(parents, values, len(parent_weights))

    fractions = sampled_weights / sum_by_parent(sampled_weights)[parents]
    deviations = positions - sum_by_parent(fractions[:, None] * positions)[parents]
    covariances = sum_by_parent(np.einsum("i,ij,ik->ijk", fractions, deviations, deviations))
    slopes = np.linalg.solve(covariances + _RIDGE * np.eye(3), -biases[:, :, None])[:, :, 0]
    tilts = 1 + np.einsum("ij,ij->i", deviations, slopes[parents])
    tilted = sampled_weights * np.maximum(tilts, _MIN_TILT)
    return np.asarray(tilted * (parent_weights[parents] / sum_by_parent(tilted)[parents]))


def _sum_groups(labels: Array, values: Array, group_count: int) -> Array:
    """Return the sum of each group's `values`, which may be vectors or matrices."""
    sums = np.zeros((group_count, *values.shape[1:]))
    np.add.at(sums, labels, values)
    return sums
