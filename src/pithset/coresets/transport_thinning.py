"""Move the probability of each uncertain item to a few of its locations, within a cost budget.

The guarantee is certified. By the triangle inequality, an item's expected distance to any center
changes by at most the expected distance that its probability moves, and so does the minimum over
several centers.
"""

from typing import NamedTuple

import numpy as np

from pithset.coresets.thinning import compute_deviations, draw_landmarks
from pithset.data.groups import find_rows
from pithset.data.items import Items
from pithset.metrics.base import Metric
from pithset.metrics.rounding import EPSILON
from pithset.objectives.problem import Problem
from pithset.runtime.kernels import Array, get_readonly_view, kernel
from pithset.runtime.threads import map_chunks

_MAX_ATTEMPTS = 12
_TARGET_FRACTION = 0.85  # An attempt aims at this fraction of the budget.
_THRESHOLD_DECAY = 0.7  # Attempt i multiplies the thresholds by at most its i-th power.


class ThinnedItems(NamedTuple):
    """A cost on `items` is within `weight_error` * cost + `transport_cost` of the exact one."""

    items: Items
    weight_error: float
    transport_cost: float


def compute_probability_error(items: Items) -> float:
    """Bound the relative rounding error of a sum over the probabilities of one item."""
    return 4 * (int(np.diff(items.get_segments()[0]).max()) + 4) * EPSILON


def thin_by_transport(
    problem: Problem, items: Items, max_cost: float, rng: np.random.Generator
) -> ThinnedItems | None:
    """Return thinner items whose transport cost is at most `max_cost`, or None if none is found."""
    if max_cost <= 0:
        return None
    metric = problem.objective.metric
    starts, probabilities = map(get_readonly_view, items.get_segments())
    exact_items = items
    if items.dtype == np.float32:
        exact_items = items.replace_locations(items.locations.astype(np.float64))
    embedding = metric.compute_embedding(exact_items.locations, draw_landmarks(problem, items, rng))
    coordinates = get_readonly_view(np.ascontiguousarray(embedding))
    spreads = items.compute_expectation(compute_deviations(items, coordinates))
    # Wide items keep equally many locations, as in the talk, and narrow ones keep fewer.
    thresholds = np.maximum(spreads, (items.weights / items.weights.sum()) @ spreads)
    targets = np.empty(items.location_count, np.int64)
    weight_error = compute_probability_error(items)
    error = metric.compute_error_bound(exact_items).propagate_to_sum(items.weights)

    def fill_targets(rows: slice) -> None:
        edges = starts[rows.start : rows.stop + 1]
        _assign_targets(coordinates, probabilities, edges, thresholds[rows], targets)

    for attempt in range(1, _MAX_ATTEMPTS + 1):
        map_chunks(fill_targets, len(items), 50 * items.mean_support_size * coordinates.shape[1])
        kept_rows = np.flatnonzero(targets == np.arange(len(targets)))
        if len(kept_rows) == len(targets):
            return None
        distances = _compute_distances(metric, exact_items.locations, kept_rows, targets)
        cost = items.compute_weighted_sum(items.compute_expectation(distances))
        if (cost := error.round_up(cost) * (1 + weight_error)) <= max_cost:
            thinned = Items(
                items.locations[kept_rows],
                items.weights,
                np.searchsorted(kept_rows, starts),
                np.bincount(targets, probabilities)[kept_rows],
                **items.select_attributes(),
            )
            return ThinnedItems(thinned, weight_error, cost)
        # On a line, the cost is proportional to the square root of the thresholds. In more
        # dimensions it falls more slowly, so the attempts approach the budget from above.
        thresholds *= min((_TARGET_FRACTION * max_cost / cost) ** 2, _THRESHOLD_DECAY**attempt)
    return None


def _compute_distances(metric: Metric, locations: Array, kept_rows: Array, targets: Array) -> Array:
    """Return the distance from each location to its row in `targets`, one of `kept_rows`."""
    centers = locations[kept_rows]
    labels = np.empty(len(locations), np.int32)
    # Items often share sites, and a graph computes shortest paths from each distinct one.
    has_sites = metric.get_sites() is not None
    labels[kept_rows] = find_rows(centers, centers) if has_sites else np.arange(len(centers))
    return metric.compute_assigned_distances(locations, labels[targets], centers)


@kernel
def _assign_targets(
    coordinates: Array, probabilities: Array, starts: Array, thresholds: Array, targets: Array
) -> None:
    """Set `targets[j]` to the row that receives the probability of location j.

    Item i has the rows `starts[i]:starts[i + 1]`. They are split at their mean, across their widest
    axis, until no part's expected distance to its mean exceeds `thresholds[i]`. The row nearest to
    a part's mean is its target.
    """
    dimension = coordinates.shape[1]
    mean = np.empty(dimension)
    widths = np.empty(dimension)
    for item in range(len(thresholds)):
        rows = np.arange(starts[item], starts[item + 1])
        stops = np.empty(len(rows), np.int64)  # A stack of the parts' ends.
        stops[0] = len(rows)
        depth = low = 0
        while depth >= 0:
            part = rows[low : stops[depth]]
            mass = 0.0
            for axis in range(dimension):
                mean[axis] = widths[axis] = 0.0
            for row in part:
                mass += probabilities[row]
                for axis in range(dimension):
                    offset = coordinates[row, axis] - coordinates[part[0], axis]
                    mean[axis] += probabilities[row] * offset
            for axis in range(dimension):
                mean[axis] = coordinates[part[0], axis] + (mean[axis] / mass if mass > 0 else 0.0)
            cost = 0.0
            target, min_square = part[0], np.inf
            for row in part:
                square = 0.0
                for axis in range(dimension):
                    offset = coordinates[row, axis] - mean[axis]
                    widths[axis] += probabilities[row] * abs(offset)
                    square += offset * offset
                cost += probabilities[row] * np.sqrt(square)
                if square < min_square:
                    target, min_square = row, square
            left_count = 0
            if cost > thresholds[item]:
                widest = 0
                for axis in range(dimension):
                    widest = axis if widths[axis] > widths[widest] else widest
                for position in range(len(part)):
                    row = part[position]
                    part[position], part[left_count] = part[left_count], row
                    left_count += coordinates[row, widest] < mean[widest]
            if 0 < left_count < len(part):
                depth += 1
                stops[depth] = low + left_count
            else:
                for row in part:
                    targets[row] = target
                low = stops[depth]
                depth -= 1
