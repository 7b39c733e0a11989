"""Transformed distances, with which the k-median search approximates other objectives."""

import numpy as np

from pithset.data.items import Items
from pithset.metrics.base import Metric, Region
from pithset.runtime.kernels import Array


class ExcessDistance(Metric):
    """The function max(distance - `threshold`, 0), which the k-center search sums over items."""

    name = "excess"
    has_triangle_inequality = False

    def __init__(self, base_metric: Metric, threshold: float) -> None:
        self.base_metric = base_metric
        self.threshold = np.float64(threshold)
        self.is_sparse = base_metric.is_sparse

    def compute_distance_matrix(self, locations: Array, centers: Array) -> Array:
        return np.maximum(
            self.base_metric.compute_distance_matrix(locations, centers) - self.threshold, 0
        )

    def find_regions(self, items: Items, sites: Array, k: int, depth: int) -> list[Region]:
        # The threshold creates ties, which only the regions of a sparse metric are sure to cover.
        if not self.is_sparse:
            return super().find_regions(items, sites, k, depth)
        return self.base_metric.find_regions(items, sites, k, depth)

    def estimate_work(self, items: Items, center_count: int) -> float:
        return 2 * self.base_metric.estimate_work(items, center_count)

    def split_cost_matrix_rows(self, items: Items, center_count: int) -> list[slice]:
        return self.base_metric.split_cost_matrix_rows(items, center_count)

    def assign_sites(self, centers: Array, sites: Array) -> tuple[Array, Array]:
        return self.base_metric.assign_sites(centers, sites)
