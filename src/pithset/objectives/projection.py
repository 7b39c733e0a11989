"""Move free centers until the items of their clusters are within a distance."""

import numpy as np

from pithset.data.items import Items
from pithset.metrics.coordinate import CoordinateMetric
from pithset.runtime.kernels import Array

_MAX_STEP_COUNT = 12
_INITIAL_MARGIN = 1e-9  # The fraction of the limit by which the first step overshoots.
_MARGIN_GROWTH = 4  # Per step. Without an overshoot, two limits would be met only in the limit.


def project_centers(
    metric: CoordinateMetric, items: Items, labels: Array, centers: Array, max_distance: float
) -> Array:
    """Move each center toward its farthest item, repeatedly, while that is beyond `max_distance`.

    The result may still leave items beyond it. `labels` are not negative.
    """
    centers = centers.copy()
    for step in range(_MAX_STEP_COUNT):
        distances = metric.compute_item_distances(items, labels, centers)
        if len(rows := np.flatnonzero(distances > max_distance)) == 0:
            break
        rows = rows[np.argsort(-distances[rows], kind="stable")]
        rows = rows[np.unique(labels[rows], return_index=True)[1]]
        farthest, slots = items.take(rows), labels[rows]
        offsets = farthest.compute_expectation(
            metric.compute_offsets(farthest.flatten(), farthest.repeat_per_location(slots), centers)
        )
        target = max_distance * (1 - _INITIAL_MARGIN * _MARGIN_GROWTH**step)
        fractions = 1 - target / distances[rows]
        centers[slots] = metric.move_centers(centers[slots], fractions[:, None] * offsets)
    return centers
