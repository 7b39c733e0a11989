"""The best division of each cluster in two, found for all clusters in a few passes."""

from typing import NamedTuple

import numpy as np

from pithset.data.groups import sort_by_label, sum_by_label
from pithset.data.items import Items
from pithset.metrics.base import find_row_minima
from pithset.objectives.problem import Problem
from pithset.objectives.solution import Solution
from pithset.runtime.kernels import Array


class Splits(NamedTuple):
    """One split for each of k clusters.

    Attributes
    ----------
    pairs : ndarray of shape (k, 2, d)
        The two centers that replace a cluster's center. A fixed center remains the first.
    gains : ndarray of shape (k,)
        The decrease in the cluster's cost.
    prefers_second : ndarray of shape (n,)
        Whether an item costs less at the second center of its pair.
    """

    pairs: Array
    gains: Array
    prefers_second: Array


def find_splits(
    problem: Problem, items: Items, solution: Solution, draw_count: int, rng: np.random.Generator
) -> Splits:
    """Pair each center with the best of `draw_count` proposals in its cluster, and refit both."""
    objective = problem.objective
    labels = solution.labels
    k = len(solution.centers)
    costs = solution.costs
    rows = _draw_from_clusters(labels, items.weights * costs, k, draw_count, rng)
    proposals = objective.interpolate_proposals(
        np.repeat(solution.centers, draw_count, axis=0),
        objective.initialize_centers(items, rows.ravel(), rng),
        rng,
    )
    proposal_indices = np.arange(k * draw_count, dtype=np.int32).reshape(k, draw_count)
    proposal_costs = objective.compute_neighbor_costs(items, labels, proposals, proposal_indices)
    savings = np.maximum(costs - proposal_costs.T, 0) * items.weights
    best = np.argmax([sum_by_label(labels, row, k) for row in savings], axis=0)
    centers = np.concatenate([solution.centers, proposals[proposal_indices[np.arange(k), best]]])
    pair_indices = np.arange(2 * k, dtype=np.int32).reshape(2, k).T.copy()
    is_attracted = savings[best[labels], np.arange(len(items))] > 0
    split_labels = np.where(is_attracted, labels + k, labels)
    centers = problem.refit_centers(items, split_labels, centers, rng)
    columns, split_costs = find_row_minima(
        objective.compute_neighbor_costs(items, labels, centers, pair_indices)
    )
    gains = items.weights * (costs - split_costs)
    return Splits(centers[pair_indices], sum_by_label(labels, gains, k), columns > 0)


def _draw_from_clusters(
    labels: Array, scores: Array, k: int, draw_count: int, rng: np.random.Generator
) -> Array:
    """Draw rows of shape (k, `draw_count`) by score. An empty cluster gets an arbitrary row."""
    order, starts = sort_by_label(labels, k)
    # Each cluster's scores sum to 1, so that a costly cluster cannot absorb another in rounding.
    totals = sum_by_label(labels, scores, k)
    cumulative = np.append(0, np.cumsum((scores / np.where(totals > 0, totals, 1)[labels])[order]))
    firsts, stops = starts[:-1, None], starts[1:, None]
    targets = cumulative[firsts] + rng.random((k, draw_count))
    positions = np.searchsorted(cumulative, targets, "right") - 1
    return np.asarray(order[np.clip(positions, firsts, stops - 1)])
