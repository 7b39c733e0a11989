"""The exact k-median of m univariate values, by dynamic programming in O(k m) time.

Each layer takes two half steps: to the next median, and on to the end of its cluster. With
cumulative sums W of weight and S of weight times value, both are minima over straight lines.
"""

import numpy as np

from pithset.runtime.kernels import Array
from pithset.univariate.envelope import fill_lower_envelope

MAX_STATE_COUNT = 4_000_000  # The limit on k m, which bounds the memory of the stored layers.
_MIN_RELIABLE_COST = 1e-9  # After normalization. Below it, rounding could decide the optimum.


def find_optimal_medians(values: Array, weights: Array, k: int) -> Array | None:
    """Return the indices of at most `k` optimal medians, or None if rounding makes them unreliable.

    `values` must be ascending and distinct, and `weights` positive.
    """
    x = values - np.float64(values[len(values) // 2])
    x = x / (np.abs(x).max() or 1.0)
    w = weights / weights.sum()
    mass = np.append(0, np.cumsum(w))
    moment = np.append(0, np.cumsum(w * x))
    left_costs = x * mass[:-1] - moment[:-1]  # The cost, at each value, of all smaller values.
    prefix_costs = np.append(0, np.full(len(x), np.inf))  # The optimum for the first i values.
    hull = np.empty((3, len(x)))
    minima = np.empty(len(x))
    layers = []
    for _ in range(k):
        start_intercepts = prefix_costs + moment
        fill_lower_envelope(-mass, start_intercepts, x, hull, minima)
        median_intercepts = minima + 2 * left_costs
        fill_lower_envelope(-x, median_intercepts, mass[1:], hull, minima)
        prefix_costs[1:] = minima + moment[1:]
        layers.append((start_intercepts, median_intercepts))
    if prefix_costs[-1] < _MIN_RELIABLE_COST:
        return None
    end = len(x)
    medians = []
    while layers and end:
        start_intercepts, median_intercepts = layers.pop()
        medians.append(median := int((median_intercepts[:end] - x[:end] * mass[end]).argmin()))
        end = int((start_intercepts[: median + 1] - mass[: median + 1] * x[median]).argmin())
    return np.array(medians[::-1])
