"""Sampling scores, rings and calibration targets, derived from an approximate solution.

Let that solution have total cost T. If item i has weight w_i and cost r_i in a cluster of weight
W_j, then under any centers its fraction of the cost is at most a constant times
w_i (r_i / T + 1 / W_j), on average over its cluster. That holds in any metric, for certain and
uncertain items alike.
"""

import numpy as np

from pithset.coresets.calibration import calibrate_cluster_weights
from pithset.data.groups import divide_or_zero, sort_by_label, sum_by_label
from pithset.data.items import Items
from pithset.objectives.base import Objective
from pithset.objectives.solution import Solution
from pithset.runtime.kernels import Array, get_readonly_view, kernel
from pithset.runtime.threads import map_chunks

RING_COUNT = 8  # Strata per cluster, by cost. The last one is unbounded.


class SensitivityModel:
    """The weight, total cost and mean cost of each cluster of an approximate `solution`."""

    def __init__(self, objective: Objective, items: Items, solution: Solution) -> None:
        self.objective = objective
        self.items = items
        self.solution = solution
        self.costs = solution.compute_capped_costs()
        self.labels = get_readonly_view(solution.labels.astype(np.int32, copy=False))
        center_count = len(solution.centers)

        def sum_chunk(rows: slice) -> Array:
            costs = get_readonly_view(self.costs[rows])
            return _sum_clusters(self.labels[rows], items.weights[rows], costs, center_count)

        self.masses, self.total_costs = np.sum(map_chunks(sum_chunk, len(items), 2), axis=0)
        self.mean_costs = divide_or_zero(self.total_costs, self.masses)
        leverage = objective.compute_leverage(items, self.labels, solution.centers)
        total_leverage = self.masses
        if leverage is not None:
            total_leverage = sum_by_label(self.labels, items.weights * leverage, center_count)
        self._leverage = np.broadcast_to(1.0, len(items)) if leverage is None else leverage
        self._cluster_terms = divide_or_zero(
            np.array(1 / np.count_nonzero(self.masses)), total_leverage
        )

    def compute_scores(self, rows: Array | None = None) -> Array:
        """Return w_i (r_i / T + 1 / (m W_j)) for `rows`, or for all items, given m clusters.

        If the objective has a leverage, its fraction of the cluster's total replaces 1 / W_j.
        """
        total_cost = self.total_costs.sum() or 1.0
        columns = [self.labels, self.items.weights, self.costs, self._leverage]
        if rows is not None:
            columns = [column[rows] for column in columns]
        scores = np.empty(len(columns[0]))

        def score_chunk(chunk: slice) -> None:
            views = (get_readonly_view(column[chunk]) for column in columns)
            _fill_scores(self._cluster_terms, total_cost, scores[chunk], *views)

        map_chunks(score_chunk, len(scores), 2)
        return scores

    def compute_rings(self, rows: Array) -> Array:
        """Return 0 up to sqrt(2) times the cluster's mean cost, and one more for each doubling."""
        radii = self.mean_costs[self.labels[rows]] * np.sqrt(2)
        ratios = divide_or_zero(self.solution.costs[rows], radii)
        return np.asarray(np.frexp(np.clip(ratios, 0.5, 2.0 ** (RING_COUNT - 2)))[1])

    def calibrate_weights(
        self, sample: Items, indices: Array, probabilities: Array, matches_moments: bool
    ) -> Array:
        """Return weights for `sample` that match each cluster's weight and cost.

        The sample holds the items at `indices`, with these inclusion `probabilities`. If
        `matches_moments`, the sums of `Objective.compute_moments` are matched too, where defined.
        """
        centers = self.solution.centers
        labels = self.solution.labels[indices]
        costs = self.costs[indices]
        rows = np.arange(len(sample), dtype=np.int32)
        is_uncapped = self.costs is self.solution.costs
        if is_uncapped and not sample.is_certain:  # Thinning has changed the items' costs.
            costs = self.objective.compute_cost_matrix(sample, centers)[rows, labels]
        ones = np.ones(len(sample))
        features = np.column_stack([ones, divide_or_zero(costs, self.mean_costs[labels])])
        totals = np.column_stack([self.masses, self.masses * (self.mean_costs > 0)])
        if matches_moments and is_uncapped:
            moments = self.objective.compute_moments(
                sample.replace_weights(ones), rows, centers[labels]
            )
            if moments is not None:
                # Scale both moments by the cluster's mean cost to make them dimensionless.
                exponents = np.array([self.objective.power - 1, 1]) / self.objective.power
                scales = divide_or_zero(np.array(1.0), self.mean_costs[:, None] ** exponents)
                moments = moments * scales[labels, :, None]
                sums = compute_total_moments(self.objective, self.items, self.solution)
                features = np.hstack([features, moments.reshape(len(moments), -1)])
                totals = np.hstack([totals, (sums * scales[:, :, None]).reshape(len(sums), -1)])
        # Items that are always included keep their weights.
        is_fixed = probabilities >= 1
        np.subtract.at(
            totals, labels[is_fixed], sample.weights[is_fixed, None] * features[is_fixed]
        )
        order, starts = sort_by_label(np.where(is_fixed, -1, labels), len(totals))
        weights = sample.weights.copy()
        weights[order] = calibrate_cluster_weights(
            weights[order], probabilities[order], features[order], totals, starts
        )
        # The weight of clusters without a sampled item is distributed over the others.
        weights[order] *= (self.masses.sum() - weights[is_fixed].sum()) / weights[order].sum()
        return np.where(weights > 0, weights, sample.weights)


@kernel
def _sum_clusters(labels: Array, weights: Array, costs: Array, center_count: int) -> Array:
    """Return each cluster's weight and weighted cost, of shape (2, `center_count`)."""
    sums = np.zeros((2, center_count))
    for row in range(len(labels)):
        sums[0, labels[row]] += weights[row]
        sums[1, labels[row]] += weights[row] * costs[row]
    return sums


@kernel
def _fill_scores(
    cluster_terms: Array,
    total_cost: float,
    scores: Array,
    labels: Array,
    weights: Array,
    costs: Array,
    leverage: Array,
) -> None:
    for row in range(len(labels)):
        scores[row] = weights[row] * (
            costs[row] / total_cost + cluster_terms[labels[row]] * leverage[row]
        )


def compute_total_moments(objective: Objective, items: Items, solution: Solution) -> Array:
    """Return `objective.compute_moments` for many items, in parallel and in bounded memory."""
    parts = map_chunks(
        lambda rows: objective.compute_moments(
            items.slice_rows(rows), solution.labels[rows], solution.centers
        ),
        len(items),
        items.mean_support_size * (20 + items.dimension),
    )
    return np.asarray(sum(part for part in parts if part is not None))
