"""A set of centers, with the labels and the cost of some items under it."""

from dataclasses import dataclass

import numpy as np

from pithset.data.groups import compute_weighted_quantile
from pithset.data.items import Items
from pithset.runtime.kernels import Array

_WEIGHT_ROUNDING = 1e-12  # The relative rounding error of a cumulative sum of weights.


@dataclass(frozen=True, eq=False)
class Solution:
    """Centers, and the assignment of n items to them.

    Attributes
    ----------
    centers : ndarray
        One row per center.
    labels, costs : ndarray of shape (n,)
        Each item's center, and its cost there per unit of weight. Outliers have both too.
    served_items : Items
        The items, with the weight of the outliers removed.
    cost : float
        The sum of the items' weighted costs, without outliers and unreachable items.
    unreachable_count : int
        The number of served items whose cost is infinite.
    outlier_threshold : float
        Items of higher cost are outliers.
    opening_cost : float
        The sum of the centers' opening costs.
    site_indices : ndarray or None
        The index of each center's site, if its location does not determine that.
    is_infeasible : bool
        Whether it is proved that every solution has unreachable items.
    """

    centers: Array
    labels: Array
    costs: Array
    served_items: Items
    cost: float
    unreachable_count: int = 0
    outlier_threshold: float = np.inf
    opening_cost: float = 0.0
    site_indices: Array | None = None
    is_infeasible: bool = False

    @property
    def total_cost(self) -> float:
        """The objective value."""
        return self.cost + self.opening_cost

    @property
    def sort_key(self) -> tuple[int, float]:
        """Orders solutions from best to worst."""
        return self.unreachable_count, self.total_cost

    def has_lower_cost(self, other: Solution, margin: float = 0.0) -> bool:
        """Return whether this solution is better than `other` by the relative `margin`."""
        return self.sort_key < (other.unreachable_count, other.total_cost * (1 - margin))

    def compute_seeding_weights(self, items: Items) -> Array:
        """Return the items' weighted costs or, if some are unreachable, an indicator of those."""
        if self.unreachable_count:
            return np.asarray(np.isinf(self.costs) & (items.weights > 0), np.float64)
        return np.asarray(items.weights * self.compute_capped_costs())

    def compute_capped_costs(self) -> Array:
        """Return finite costs, capped at `outlier_threshold` or at twice the finite maximum."""
        if np.isfinite(self.outlier_threshold):
            return np.minimum(self.costs, self.outlier_threshold)
        if np.isinf(self.costs.max()):
            max_cost = self.costs.max(initial=0.0, where=np.isfinite(self.costs))
            return np.minimum(self.costs, 2 * max_cost or 1.0)
        return self.costs


def build_solution(
    items: Items,
    centers: Array,
    labels: Array,
    costs: Array,
    outlier_fraction: float = 0.0,
    opening_cost: float = 0.0,
) -> Solution:
    """Sum the items' `costs`, without the costliest `outlier_fraction` of the weight."""
    served_items = items
    threshold = np.inf
    if outlier_fraction:
        served_items, threshold = _trim_weights(items, costs, outlier_fraction)
    cost = served_items.compute_weighted_sum(costs)
    unreachable_count = 0
    if np.isinf(cost):
        is_unreachable = np.isinf(costs)
        cost = served_items.compute_weighted_sum(np.where(is_unreachable, 0.0, costs))
        unreachable_count = int(np.count_nonzero(served_items.weights[is_unreachable]))
    return Solution(
        centers, labels, costs, served_items, cost, unreachable_count, threshold, opening_cost
    )


def _trim_weights(items: Items, costs: Array, fraction: float) -> tuple[Items, float]:
    """Remove `fraction` of the weight from the costliest items, and return the threshold too.

    Items whose cost equals the threshold lose equal fractions of their weights.
    """
    served_weight = (1 - fraction) * items.weights.sum()
    threshold = compute_weighted_quantile(
        costs, items.weights, served_weight * (1 - _WEIGHT_ROUNDING)
    )
    weights = np.where(costs < threshold, items.weights, 0.0)
    ties = np.flatnonzero(costs == threshold)
    if (tied_weights := items.weights[ties]).any():
        served_fraction = (served_weight - weights.sum()) / tied_weights.sum()
        weights[ties] = tied_weights * np.clip(served_fraction, 0, 1)
    return items.replace_weights(weights), threshold
