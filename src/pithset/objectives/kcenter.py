"""k-center: minimize the expected maximum distance of independent items to their centers.

P(max <= t) is the product of each item's P(distance <= t). A weight counts independent copies,
so for certain points only a weight of zero matters.
"""

from typing import Any

import numpy as np

from pithset.data.groups import compute_weighted_quantile, sum_by_label
from pithset.data.items import Items
from pithset.metrics.base import Metric
from pithset.objectives.kmedian import KMedianObjective
from pithset.objectives.solution import Solution
from pithset.runtime.kernels import Array, strict_kernel

_TAIL_COUNT = 45.0  # With this many locations expected beyond t, P(max <= t) < 1e-19.
_MAX_SINGLE_MOVES = 24  # Items that one pass of relabeling moves individually.
_MIN_RELATIVE_GAIN = 1e-6  # Relabeling stops after a pass that gains less.
_TIE_BREAK_FACTOR = 1e-12  # Prefers the nearer center among those that leave the maximum unchanged.
_NEGLIGIBLE_PROBABILITY = 1e-13  # The rounding error of a sum of probabilities.


class KCenterObjective(KMedianObjective):
    """Minimize the (expected) maximum distance. An item's cost is as in k-median."""

    name = "kcenter"
    cost_description = "{}largest distance"
    supported_options = frozenset({"candidates", "fixed", "medoids"})
    is_additive = False

    def evaluate_centers(self, items: Items, masses: Array | None, centers: Array) -> Solution:
        return build_expected_maximum(self.metric, items, masses).assign_items(centers)

    def evaluate_labels(
        self, items: Items, masses: Array | None, labels: Array, centers: Array
    ) -> Solution:
        return build_expected_maximum(self.metric, items, masses).evaluate_labels(labels, centers)

    @staticmethod
    def combine_costs(first: Any, second: Any) -> Any:
        return np.maximum(first, second)


def build_expected_maximum(metric: Metric, items: Items, masses: Array | None) -> ExpectedMaximum:
    """Return the evaluator for `items` whose weights include their `masses` as a factor."""
    if masses is not None:
        items = items.replace_weights(items.weights / np.where(masses > 0, masses, 1))
    return ExpectedMaximum(metric, items, masses)


class ExpectedMaximum:
    """Evaluates the expected maximum distance, and finds labels that lower it.

    `items.weights` count independent copies, and `masses` are the existence probabilities, or None
    for certain points. Arrays named `distances` hold one value per location.
    """

    def __init__(self, metric: Metric, items: Items, masses: Array | None) -> None:
        self.metric = metric
        self.items = items
        self.masses = np.broadcast_to(1.0, len(items)) if masses is None else masses
        self.is_certain = masses is None
        if not self.is_certain:
            self._item_indices = items.repeat_per_location(np.arange(len(items)))
            self._probabilities = items.repeat_per_location(self.masses) * items.get_segments()[1]
            self._expected_counts = items.repeat_per_location(items.weights) * self._probabilities

    def take(self, rows: Array) -> ExpectedMaximum:
        """Return the evaluator for the items in `rows`."""
        masses = None if self.is_certain else self.masses[rows]
        return ExpectedMaximum(self.metric, self.items.take(rows), masses)

    def assign_items(self, centers: Array, skips_single_moves: bool = False) -> Solution:
        """Return heuristic labels for `centers`, with the exact cost under those labels.

        If `skips_single_moves`, many items are only moved together; single moves gain little.
        """
        items = self.items
        labels, costs = self.metric.find_nearest_centers(items, centers)
        has_weight = True if items.has_uniform_weights else items.weights * self.masses > 0
        cost = float(costs.max(initial=0.0, where=has_weight))
        if np.isinf(cost):
            unreachable_count = int((np.isinf(costs) & has_weight).sum())
            return Solution(centers, labels, costs, items, 0.0, unreachable_count)
        if self.is_certain:
            return Solution(centers, labels, costs, items, cost)
        # The nearest center is good enough for an item that cannot attain the maximum.
        tail = self._select_tail(self.compute_distances(labels, centers), 3 * _TAIL_COUNT)
        rows = np.unique(self._item_indices[tail])
        move_count = (
            0 if skips_single_moves and len(rows) > _MAX_SINGLE_MOVES else _MAX_SINGLE_MOVES
        )
        labels[rows] = self.take(rows)._improve_labels(labels[rows], centers, move_count)
        return self.evaluate_labels(labels, centers)

    def evaluate_labels(self, labels: Array, centers: Array) -> Solution:
        """Return the exact cost of `centers` under `labels`."""
        distances = self.compute_distances(labels, centers)
        if self.is_certain:
            cost = float(distances.max(initial=0.0, where=self.items.weights > 0))
        else:
            cost = self._compute_cost(distances)
        costs = self.items.compute_expectation(distances)
        return Solution(centers, labels, costs, self.items, cost)

    def compute_distances(self, labels: Array, centers: Array) -> Array:
        """Return the distance from each location to its item's center."""
        return self.metric.compute_assigned_distances(
            self.items.locations, self.items.repeat_per_location(labels), centers
        )

    def compute_argmax_probabilities(self, distances: Array) -> Array:
        """Return the approximate probability that each location attains the maximum."""
        levels, log_cdf = self._compute_log_cdf(distances)
        probabilities = np.zeros(len(distances))
        tail = np.flatnonzero(distances >= levels[min(1, len(levels) - 1)])
        level_indices = np.searchsorted(levels, distances[tail], "right") - 1
        probabilities[tail] = self._expected_counts[tail] * np.exp(log_cdf[level_indices])
        return probabilities

    def _select_tail(self, distances: Array, expected_count: float) -> Array:
        """Return the farthest locations, of which `expected_count` are expected to occur."""
        is_tail = self._expected_counts > 0
        if self._expected_counts.sum() > expected_count:
            is_tail &= distances >= -compute_weighted_quantile(
                -distances, self._expected_counts, expected_count
            )
        return np.flatnonzero(is_tail)

    def _compute_log_cdf(self, distances: Array) -> tuple[Array, Array]:
        """Return ascending levels from 0, and log P(max <= t) for t from each level to the next."""
        tail = self._select_tail(distances, _TAIL_COUNT)
        tail = tail[np.argsort(distances[tail])]
        log_cdf = _accumulate_log_cdf(
            self._item_indices[tail], self._probabilities[tail], self.items.get_dense_weights()
        )
        return np.append(0.0, distances[tail]), log_cdf

    def _compute_cost(self, distances: Array) -> float:
        """Return the expected maximum, which is the integral of P(max > t)."""
        levels, log_cdf = self._compute_log_cdf(distances)
        return float(np.diff(levels) @ -np.expm1(log_cdf[:-1]))

    def _improve_labels(self, labels: Array, centers: Array, move_count: int) -> Array:
        """Relabel all items together, then the `move_count` likeliest maxima individually."""
        items = self.items
        matrix = self.metric.compute_distance_matrix(items.locations, centers)
        starts = items.get_segments()[0]
        matrix_rows = np.arange(len(matrix))
        distances = matrix[matrix_rows, items.repeat_per_location(labels)].astype(np.float64)
        cost = self._compute_cost(distances)
        for _ in range(5):
            previous_cost = cost
            probabilities = sum_by_label(
                self._item_indices, self.compute_argmax_probabilities(distances), len(items)
            )
            likeliest = np.argsort(-probabilities, kind="stable")[:move_count]
            for start, stop in [(0, len(items)), *zip(likeliest, likeliest + 1, strict=True)]:
                segment = slice(starts[start], starts[stop])
                trial = distances.copy()
                if stop - start == 1:  # Compare a single item with the maximum of the others.
                    trial[segment] = 0
                part = items.slice_rows(slice(start, stop))
                excess = self._compute_excess(trial, matrix[segment])
                new_labels = part.compute_expectation(excess).argmin(axis=1)
                if (new_labels == labels[start:stop]).all():
                    continue
                trial[segment] = matrix[matrix_rows[segment], part.repeat_per_location(new_labels)]
                if (trial_cost := self._compute_cost(trial)) < cost:
                    labels[start:stop] = new_labels
                    distances = trial
                    cost = trial_cost
            if cost >= previous_cost * (1 - _MIN_RELATIVE_GAIN):
                break
        return labels

    def _compute_excess(self, distances: Array, queries: Array) -> Array:
        """Return E[max(query - M, 0)] for each query, where M is the maximum of `distances`."""
        levels, log_cdf = self._compute_log_cdf(distances)
        areas = np.append(0.0, np.cumsum(np.diff(levels) * np.exp(log_cdf[:-1])))
        excess = np.interp(queries, levels, areas) + np.maximum(queries - levels[-1], 0)
        return np.asarray(excess + _TIE_BREAK_FACTOR * queries)


@strict_kernel
def _accumulate_log_cdf(item_indices: Array, probabilities: Array, copy_counts: Array) -> Array:
    """Return, at each index i <= m, the log-probability that no location from i onward occurs.

    `item_indices` and `probabilities` have shape (m,), in ascending order of distance, and
    `copy_counts` has one entry per item. The scan runs backward, and `tail_masses` holds each
    item's probability among the locations already scanned.
    """
    log_cdf = np.zeros(len(item_indices) + 1)
    tail_masses = np.zeros(len(copy_counts))
    for index in range(len(item_indices) - 1, -1, -1):
        item = item_indices[index]
        remaining = 1 - tail_masses[item]
        is_last = remaining - probabilities[index] <= _NEGLIGIBLE_PROBABILITY
        conditional = 1.0 if is_last else probabilities[index] / remaining
        log_cdf[index] = log_cdf[index + 1] + copy_counts[item] * np.log1p(-conditional)
        tail_masses[item] += probabilities[index]
    return log_cdf
