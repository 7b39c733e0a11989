"""k-means: an item's cost is its expected squared Euclidean distance to one center.

E |X - c|^2 = |E X - c|^2 + Var X, so an uncertain item is exactly its mean and a constant.
"""

import numpy as np

from pithset.data.groups import divide_or_zero, sum_by_label
from pithset.data.items import Items
from pithset.metrics.base import compute_row_norms
from pithset.metrics.coordinate import CoordinateMetric
from pithset.objectives.base import Objective
from pithset.runtime.kernels import Array
from pithset.runtime.threads import map_chunks


class KMeansObjective(Objective):
    """Minimize the weighted sum of expected squared distances."""

    name = "kmeans"
    cost_description = "sum of {}squared distances"
    supported_metrics = ("euclidean",)
    metric: CoordinateMetric
    power = 2
    supports_lower_bound = True
    is_convex = supports_minibatch = has_closed_form_center = True

    def compute_cost_matrix(self, items: Items, centers: Array) -> Array:
        means, variances = _compute_means_and_variances(items)
        squares = self.metric.compute_cost_matrix(means, centers)
        squares *= squares
        return np.asarray(squares if variances is None else squares + variances[:, None])

    def find_nearest_centers(self, items: Items, centers: Array) -> tuple[Array, Array]:
        means, variances = _compute_means_and_variances(items)
        labels, costs = self.metric.find_nearest_centers(means, centers)
        costs *= costs
        return labels, costs if variances is None else costs + variances

    def convert_to_distances(
        self, items: Items, labels: Array, centers: Array, costs: Array
    ) -> Array:
        if items.is_certain:
            return np.asarray(np.sqrt(costs, out=costs))
        return self.metric.compute_item_distances(items, labels, centers)

    def compute_single_center(self, items: Items) -> Array:
        # Offsets from one of the items keep their precision when the data are far from 0.
        heaviest = np.array([0 if items.has_uniform_weights else items.weights.argmax()])
        origin = items.take(heaviest).locations[:1].astype(np.float64)

        def sum_offsets(rows: slice) -> Array:
            part = items.slice_rows(rows).flatten()
            return self._sum_offsets(part, np.zeros(len(part), np.int32), origin)

        sums = map_chunks(sum_offsets, len(items), items.mean_support_size * (4 + items.dimension))
        return np.asarray(origin + np.sum(sums, axis=0) / items.weights.sum())

    def initialize_centers(self, items: Items, indices: Array, rng: np.random.Generator) -> Array:
        return _compute_means_and_variances(items.take(indices))[0].locations.copy()

    def refit_centers(
        self, items: Items, labels: Array, centers: Array, rng: np.random.Generator
    ) -> Array:
        cluster_weights = sum_by_label(labels, items.weights, len(centers))
        shifts = divide_or_zero(self._sum_offsets(items, labels, centers), cluster_weights[:, None])
        return np.asarray(centers + shifts, centers.dtype)

    def compute_moments(self, items: Items, labels: Array, centers: Array) -> Array:
        sums = self._sum_offsets(items, labels, centers)
        return np.stack([sums, sums], axis=1)  # For squared distances, the two sums are equal.

    def _sum_offsets(self, items: Items, labels: Array, centers: Array) -> Array:
        return self.metric.sum_offsets(items.flatten(), items.repeat_per_location(labels), centers)

    def condense_items(self, items: Items) -> Items:
        """Replace each item by two locations with the same mean and variance."""
        means, variances = _compute_means_and_variances(items)
        if variances is None:
            return items
        pairs = np.repeat(means.locations, 2, axis=0)
        pairs[:, 0] += np.outer(np.sqrt(variances), [-1, 1]).ravel()
        return Items(pairs, items.weights, np.arange(len(items) + 1) * 2, np.full(len(pairs), 0.5))


def _compute_means_and_variances(items: Items) -> tuple[Items, Array | None]:
    """Return the items' means as certain points, and their variances, or None if certain."""
    if items.is_certain:
        return items, None
    means = np.empty((len(items), items.dimension))
    variances = np.empty(len(items))

    def fill_chunk(rows: slice) -> None:
        part = items.slice_rows(rows)
        means[rows] = part.compute_expectation(part.locations)
        variances[rows] = part.compute_expectation(
            compute_row_norms(part.locations - part.repeat_per_location(means[rows])) ** 2
        )

    map_chunks(fill_chunk, len(items), 10 * items.mean_support_size * items.dimension)
    return Items(means, items.weights), variances
