"""k-median: an item's cost is its expected distance to one center."""

import numpy as np

from pithset.data.items import Items
from pithset.metrics.base import Metric
from pithset.metrics.coordinate import CoordinateMetric
from pithset.metrics.range_search import Pairs
from pithset.objectives.base import Objective
from pithset.runtime.kernels import Array
from pithset.runtime.threads import map_chunks
from pithset.univariate.medians import MAX_STATE_COUNT, find_optimal_medians

_MEDIAN_TOLERANCE = 1e-7  # An item's median has converged when it moves by this fraction of scale.
_COMPACTION_FRACTION = 0.7  # Converged items are dropped once fewer than this fraction are active.


class KMedianObjective(Objective):
    """Minimize the weighted sum of expected distances, with unrestricted centers.

    For a metric without coordinates, wrap it in `DiscreteObjective`.
    """

    name = "kmedian"
    supports_lower_bound = True

    def __init__(self, metric: Metric) -> None:
        super().__init__(metric)
        self.is_convex = self.supports_minibatch = metric.is_convex

    def find_near_costs(self, items: Items, sites: Array, k: int, depth: int) -> Pairs | None:
        return self.metric.find_near_pairs(items, sites, k, depth)

    def solve_exactly(self, items: Items, k: int) -> Array | None:
        is_univariate = self.metric.has_free_centers and items.is_certain and items.dimension == 1
        if not is_univariate or k * len(items) > MAX_STATE_COUNT:
            return None
        distinct = items.merge_duplicates()
        indices = find_optimal_medians(distinct.locations[:, 0], distinct.weights, k)
        return None if indices is None else distinct.locations[indices]

    def initialize_centers(self, items: Items, indices: Array, rng: np.random.Generator) -> Array:
        return draw_locations(items, indices, rng)

    def refit_centers(
        self, items: Items, labels: Array, centers: Array, rng: np.random.Generator
    ) -> Array:
        # With labels fixed, an uncertain item is equivalent to its weighted locations.
        return self.metric.update_medians(
            items.flatten(), items.repeat_per_location(labels), centers
        )

    def compute_moments(self, items: Items, labels: Array, centers: Array) -> Array:
        assert isinstance(self.metric, CoordinateMetric)
        return self.metric.compute_moments(
            items.flatten(), items.repeat_per_location(labels), centers
        )


def draw_locations(items: Items, indices: Array, rng: np.random.Generator) -> Array:
    """Draw one location of each item in `indices`, according to its probabilities."""
    selected = items.take(indices)
    if selected.starts is None or selected.probabilities is None:
        return selected.locations.copy()
    rows = np.searchsorted(
        np.cumsum(selected.probabilities), np.arange(len(selected)) + rng.random(len(selected))
    )
    return np.asarray(
        selected.locations[np.clip(rows, selected.starts[:-1], selected.starts[1:] - 1)]
    )


def compute_item_medians(metric: Metric, items: Items, max_iterations: int) -> Array:
    """Return each item's own 1-median, after at most `max_iterations` steps from its mean."""
    assert isinstance(metric, CoordinateMetric)
    if items.is_certain:
        return items.locations.astype(np.float64)

    def solve_chunk(rows: slice) -> Array:
        part = items.slice_rows(rows).replace_weights(np.ones(rows.stop - rows.start))
        points, labels = _flatten_with_labels(part)
        origins = part.locations[part.get_segments()[0][:-1]].astype(np.float64)
        mean_offsets = part.compute_expectation(metric.compute_offsets(points, labels, origins))
        medians = metric.move_centers(origins, mean_offsets)
        active = np.arange(len(part))
        for step in range(max_iterations):
            updated = metric.update_medians(points, labels, medians[active])
            shifts = np.abs(updated - medians[active]).max(axis=1)
            if step == 0:
                scales = np.maximum(shifts, np.abs(updated - origins).max(axis=1))
            medians[active] = updated
            is_moving = shifts > _MEDIAN_TOLERANCE * scales[active]
            if not is_moving.any():
                break
            if is_moving.mean() < _COMPACTION_FRACTION:
                active = active[is_moving]
                part = part.take(np.flatnonzero(is_moving))
                points, labels = _flatten_with_labels(part)
        return medians

    return np.concatenate(
        map_chunks(solve_chunk, len(items), 20 * items.mean_support_size * items.dimension)
    )


def _flatten_with_labels(items: Items) -> tuple[Items, Array]:
    """Return the locations as weighted points, and the index of each one's item."""
    return items.flatten(), items.repeat_per_location(np.arange(len(items), dtype=np.int32))
