"""Refinement of centers on a sequence of independent minibatches.

Where clusters overlap, their boundaries move slowly for many steps. Steps on one sample soon fit
only its noise, whereas new batches keep lowering the cost and can be small.
"""

import numpy as np

from pithset.coresets.pivotal import draw_by_weight, subsample_items
from pithset.data.groups import sum_by_label
from pithset.data.items import Items
from pithset.objectives.problem import Problem
from pithset.objectives.solution import Solution
from pithset.runtime.kernels import Array
from pithset.search.uncapacitated.parameters import MINIBATCH


def refine_on_minibatches(
    problem: Problem, items: Items, solution: Solution, batch_size: int, rng: np.random.Generator
) -> Array:
    """Refit the centers of `solution`, which assigns a summary, to batches drawn from `items`."""
    centers = solution.centers
    k = len(centers)
    if not items.has_uniform_weights:
        items = subsample_items(items, MINIBATCH.pool_batch_count * batch_size, rng)
    summary_loads = sum_by_label(solution.labels, solution.served_items.weights, k)
    summary_loads[: problem.fixed_count] = 0
    observed_loads = np.zeros(k)
    validation_items = subsample_items(items, MINIBATCH.validation_size, rng)
    history = [problem.assign_items(validation_items, centers)]
    for step in range(1, MINIBATCH.max_steps + 1):
        batch = subsample_items(items, batch_size, rng)
        labels = problem.objective.find_nearest_centers(batch, centers)[0]
        is_in_large_cluster = np.bincount(labels)[labels] >= MINIBATCH.min_cluster_size
        refit_labels = np.where(is_in_large_cluster, labels, np.int32(-1))
        centers = problem.refit_centers(batch, refit_labels, centers, rng)
        history.append(problem.assign_items(validation_items, centers))
        # A center that fitted the summary's noise attracts few new items. It splits a cluster.
        observed_loads += sum_by_label(labels, batch.weights, k)
        expected_loads = step * summary_loads
        is_overfitted = expected_loads > MINIBATCH.min_expected_count * batch.weights.mean()
        is_overfitted &= MINIBATCH.overfit_ratio * observed_loads < expected_loads
        summary_loads[is_overfitted] = 0
        if len(redundant := _find_redundant_centers(problem, solution, centers, is_overfitted)):
            rows = draw_by_weight(batch, len(redundant), rng)[0]
            parents = centers[labels[rows]]
            offsets = problem.objective.initialize_centers(batch, rows, rng) - parents
            centers[redundant[: len(rows)]] = parents + offsets / MINIBATCH.split_divisor
        if _has_converged(history):
            break
    return centers


def _find_redundant_centers(
    problem: Problem, solution: Solution, centers: Array, is_overfitted: Array
) -> Array:
    """Return the indices of the overfitted centers whose items are near another center.

    The other overfitted centers may serve small, distant groups, and must stay.
    """
    if is_overfitted.all() or not is_overfitted.any():
        return np.empty(0, np.int64)
    rows = np.flatnonzero(is_overfitted[solution.labels])
    members = solution.served_items.take(rows)
    fallback_costs = problem.objective.find_nearest_centers(members, centers[~is_overfitted])[1]
    max_increase = 2 * solution.cost / solution.served_items.weights.sum()
    excess = members.weights * (fallback_costs - solution.costs[rows] - max_increase)
    return np.flatnonzero(
        is_overfitted & (sum_by_label(solution.labels[rows], excess, len(centers)) < 0)
    )


def _has_converged(history: list[Solution]) -> bool:
    """`history` assigns the same validation items, at the start and after each step."""
    initial = history[0]
    items = initial.served_items
    step_count = len(history) - 1
    # More steps are required if the first one reassigned much weight, or if k is large.
    churn = items.compute_weighted_sum(initial.labels != history[1].labels) / items.weights.sum()
    if step_count <= churn * max(
        MINIBATCH.min_steps_per_churn, len(initial.centers) / MINIBATCH.centers_per_step
    ):
        return False
    window = MINIBATCH.gain_window
    return step_count < window or not history[-1].has_lower_cost(
        history[-1 - window], MINIBATCH.min_gain
    )
