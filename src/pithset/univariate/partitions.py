"""Har-Peled's partitions of univariate data, with counts read as weights.

Each function takes sorted, distinct values `x` with weights `w`, and returns the index at which
each cell starts. A single value may always be a cell, whatever its weight.
"""

import numpy as np

from pithset.runtime.kernels import Array
from pithset.univariate.rays import Interval


def build_exponential_partition(w: Array, eps: float) -> Array:
    """Build cells that grow by 1 + eps / 10 from each end to the weighted median (Lemma 3.2)."""
    below = np.cumsum(w)
    median = int(np.searchsorted(below, below[-1] / 2))
    left = _find_geometric_edges(below[:median], eps)
    right = _find_geometric_edges(np.cumsum(w[:median:-1]), eps)
    return np.concatenate([left, len(w) - right[:0:-1]])


def _find_geometric_edges(sums: Array, eps: float) -> Array:
    """Return edges at which the cumulative weights `sums` grow by about 1 + eps / 10."""
    edges = [0]
    while edges[-1] < len(sums):
        preceding = sums[edges[-1] - 1] if edges[-1] else 0.0
        last = min(int(sums.searchsorted((1 + eps / 10) * preceding)), len(sums) - 1)
        # The proof requires that a cell of several values adds at most eps / 4 of the weight.
        is_too_heavy = sums[last] > (1 + eps / 4) * preceding
        edges.append(max(edges[-1] + 1, last + 1 - int(is_too_heavy)))
    return np.array(edges)


def build_safe_partition(
    x: Array, w: Array, eps: float, base_weight: float = 0.0, max_cell_weight: float = 0.0
) -> Array:
    """Remove a growing interval around the median, and split each increment in two (Lemma 4.3).

    As in section 4.2.1, the recursion stops once the remaining weight is at most `base_weight`, and
    divides that weight into cells of at most `max_cell_weight`.
    """
    below, above = np.append(0.0, np.cumsum(w)), np.append(0.0, np.cumsum(w[::-1]))
    if below[-1] <= base_weight:
        return _split_by_weight(w, max_cell_weight)
    if len(x) <= 6 / eps:
        return np.arange(len(x))
    n = len(x)
    left = int(np.searchsorted(below, below[-1] / 2)) - 1
    right = left + 1
    edges = [left, right]
    while True:
        lower, upper = below[left], above[n - right]
        remaining = lower + upper
        if (
            remaining <= base_weight
            or min(lower, upper) < remaining / 3
            or left + n - right <= 6 / eps
        ):
            break
        first = int(below.searchsorted(lower - eps * remaining / 6))
        stop = n - int(above.searchsorted(upper - eps * remaining / 6))
        if (first, stop) == (left, right):
            first, stop = (left - 1, right) if lower > upper else (left, right + 1)
        middle = int(x.searchsorted(x[first] + (x[stop - 1] - x[first]) / 2))
        left, right = first, stop
        edges += [first, middle, stop]
    # Heavy values can leave the sides unequal. Each is then safe on its own weight.
    sides = [
        build_safe_partition(x[side], w[side], eps, base_weight, max_cell_weight)
        for side in (slice(left), slice(right, n))
    ]
    starts = np.unique(np.concatenate([edges, sides[0], right + sides[1]]))
    return np.asarray(starts[starts < n])


def build_secure_partition(x: Array, w: Array, eps: float, interval: Interval) -> Array:
    """Partition each half of `interval` by rings that halve toward its end (Theorem 4.6).

    The weight of the rings nearer the middle makes the cells of later rings secure.
    """
    low, high = interval
    half = int(np.searchsorted(x, low + (high - low) / 2))
    left = _partition_half(-x[:half][::-1], w[:half][::-1], eps, -low, high - low)
    right = _partition_half(x[half:], w[half:], eps, high, high - low)
    starts = np.unique(np.concatenate([[0], half - left, half + right]))
    return np.asarray(starts[starts < len(x)])


def _partition_half(x: Array, w: Array, eps: float, end: float, length: float) -> Array:
    """Partition the values that ascend to `end`, in an interval of total `length`."""
    count = int(np.searchsorted(x, end))  # A value at the very end is in no ring.
    rings = np.ceil(np.log2(end - x[:count]) - np.log2(length or 1.0))
    edges = np.append(np.flatnonzero(np.diff(rings, prepend=np.inf)), count)
    sums = np.append(0.0, np.cumsum(w))[edges]
    starts = [np.array([count])]
    ring = 0
    while ring < len(edges) - 1:
        support = sums[max(ring - 1, 0)]  # The preceding ring is only a buffer zone.
        last = min(max(int(sums.searchsorted(sums[ring] + 2 * support)) - 1, ring), len(edges) - 2)
        light = slice(edges[ring], edges[last])
        heavy = slice(edges[last], edges[last + 1])
        base_weight = np.inf if sums[last + 1] - sums[ring] <= 10 * support else support
        max_cell_weight = eps * support / 10
        starts.append(light.start + _split_by_weight(w[light], max_cell_weight))
        starts.append(
            heavy.start
            + build_safe_partition(x[heavy], w[heavy], eps, base_weight, max_cell_weight)
        )
        ring = last + 1
    return np.concatenate(starts)


def _split_by_weight(w: Array, max_weight: float) -> Array:
    """Return the starts of consecutive cells of weight at most `max_weight`, or of one value."""
    if len(w) < 2 or 2 * w.min() > max_weight:
        return np.arange(len(w))
    sums = np.append(0.0, np.cumsum(w))
    edges = [0]
    while edges[-1] < len(w):
        edges.append(
            max(edges[-1] + 1, int(sums.searchsorted(sums[edges[-1]] + max_weight, "right")) - 1)
        )
    return np.array(edges[:-1])
