"""Initial centers and approximate solutions, from items drawn in proportion to their cost."""

from dataclasses import replace

import numpy as np

from pithset.coresets.pivotal import draw_by_score, subsample_items
from pithset.coresets.sample_sizes import compute_seeding_sample_size
from pithset.data.groups import sum_by_label
from pithset.data.items import Items
from pithset.objectives.problem import Problem
from pithset.objectives.solution import Solution
from pithset.runtime.kernels import Array

MIN_SUPPORT_COUNT = 3  # The number of sampled items that a new center must attract.
FULL_SUPPORT = 0.999  # 1, less the rounding of a sum of fractions.
_MIN_POOLED_SAVING = 0.5  # As a fraction of the mean cost of a cluster.


def propose_centers(
    problem: Problem,
    items: Items,
    solution: Solution,
    count: int,
    rng: np.random.Generator,
    support: Array | None = None,
    oversampling_factor: int = 1,
) -> Array:
    """Return the best `count` of `count * oversampling_factor` new centers, each refitted once.

    A center on one sampled item appears to serve all the rows that the item represents. To prevent
    this overfitting, a proposal is dropped unless the `support` of its items sums to 1.
    """
    objective = problem.objective
    scores = solution.compute_seeding_weights(items)
    if objective.proposal_factor > 1:  # Good proposals are rare, so favor the costliest items.
        scores *= (costs := solution.compute_capped_costs()) / (costs.max() or 1.0)
    indices, _ = draw_by_score(scores, count * oversampling_factor * objective.proposal_factor, rng)
    if len(indices) == 0:
        return solution.centers[:0]
    parents = solution.labels[indices]
    centers = objective.interpolate_proposals(
        solution.centers[parents], objective.initialize_centers(items, indices, rng), rng
    )
    labels, savings = _assign_to_proposals(problem, items, solution, centers)
    gains = sum_by_label(labels, savings, len(centers))
    if support is not None and not solution.unreachable_count:
        is_unsupported = sum_by_label(labels, support, len(centers)) < FULL_SUPPORT
        # Many proposals in one missed cluster split its support, so the best one takes their items.
        leaders = _select_leaders(solution, parents, gains * is_unsupported)
        if len(leaders):
            rows = np.flatnonzero(np.append(is_unsupported, False)[labels])
            leader_labels, savings[rows] = _assign_to_proposals(
                problem, items.take(rows), solution, centers[leaders], rows
            )
            labels[rows] = np.append(leaders, -1)[leader_labels]
            gains = sum_by_label(labels, savings, len(centers))
            is_unsupported = sum_by_label(labels, support, len(centers)) < FULL_SUPPORT
        gains[is_unsupported] = -1
    best = np.argsort(-gains, kind="stable")[:count]
    best = best[gains[best] >= 0]
    return np.asarray(objective.refine_proposals(items, labels, centers, rng)[best])


def _assign_to_proposals(
    problem: Problem,
    items: Items,
    solution: Solution,
    proposals: Array,
    rows: Array | slice = slice(None),
) -> tuple[Array, Array]:
    """Return the proposal that lowers each item's cost most, or -1, and the weighted saving.

    `items` are the `rows` of the items that `solution` assigns.
    """
    labels, costs = problem.objective.find_nearest_centers(items, proposals)
    labels[~(costs < np.minimum(solution.costs[rows], solution.outlier_threshold))] = -1
    return labels, items.weights * np.maximum(solution.compute_capped_costs()[rows] - costs, 0)


def _select_leaders(solution: Solution, parents: Array, gains: Array) -> Array:
    """Return the best proposal of each parent center whose proposals together justify a center."""
    center_count = len(solution.centers)
    totals = sum_by_label(parents, gains, center_count)
    eligible = np.flatnonzero(totals[parents] > _MIN_POOLED_SAVING * solution.cost / center_count)
    if len(eligible) == 0:
        return eligible
    eligible = eligible[np.argsort(-gains[eligible], kind="stable")]
    return np.asarray(eligible[np.unique(parents[eligible], return_index=True)[1]])


def seed_centers(
    problem: Problem,
    items: Items,
    rng: np.random.Generator,
    start: Array | None = None,
    support: Array | None = None,
    oversampling_factor: int = 3,
) -> Solution:
    """Add centers in doubling batches, drawn by cost, until there are k or the cost is 0.

    The first centers are `start`, or else the fixed ones. With `support`, the others come from
    `propose_centers`, which also receives `oversampling_factor`.
    """
    objective = problem.objective
    centers = problem.fixed if start is None else start
    if centers is None:
        first = np.searchsorted(np.cumsum(items.weights), rng.random(1) * items.weights.sum())
        centers = objective.initialize_centers(items, np.minimum(first, len(items) - 1), rng)
    solution = problem.assign_items(items, centers)
    while (remaining_count := problem.k - len(centers)) > 0:
        count = min(remaining_count, 1 + len(centers))
        added = centers[:0]
        if support is not None:
            added = propose_centers(
                problem, items, solution, count, rng, support, oversampling_factor
            )
        if len(added) == 0:
            indices, _ = draw_by_score(solution.compute_seeding_weights(items), count, rng)
            if len(indices) == 0:
                break
            added = objective.initialize_centers(items, indices, rng)
        solution = problem.add_centers(items, solution, added)
        centers = solution.centers
    return solution


def find_pilot_solution(
    problem: Problem, items: Items, size: int, rng: np.random.Generator
) -> Solution:
    """Return a solution on a sample of `size` items, whose centers each attract several."""
    pilot = subsample_items(items, size, rng)
    seeded = seed_centers(problem, pilot, rng, support=np.full(len(pilot), 1 / MIN_SUPPORT_COUNT))
    return problem.refine_solution(pilot, seeded, rng, 1)


def find_approximate_solution(problem: Problem, items: Items, rng: np.random.Generator) -> Solution:
    """Return up to 2k centers from a small sample, and more for distant groups that it missed."""
    doubled = replace(problem, k=2 * problem.k)
    pilot = subsample_items(items, compute_seeding_sample_size(problem.k), rng)
    solution = seed_centers(doubled, pilot, rng)
    for _ in range(2):
        centers = problem.objective.refine_proposals(
            solution.served_items, solution.labels, solution.centers, rng
        )
        solution = doubled.assign_items(pilot, centers)
    full_solution = problem.assign_items(items, solution.centers)
    return _cover_distant_items(doubled, items, full_solution, solution.costs.max(), rng)


def _cover_distant_items(
    problem: Problem, items: Items, solution: Solution, threshold: float, rng: np.random.Generator
) -> Solution:
    """Add up to k centers while the items that cost over `threshold` have most of the cost.

    Scores are fractions of the total cost, so the farthest group would hide all the nearer ones.
    """
    if problem.outliers or solution.unreachable_count:
        return solution
    rows = np.flatnonzero(solution.costs > threshold)
    distant = items.take(rows)
    if len(rows) == 0 or 2 * distant.compute_weighted_sum(solution.costs[rows]) <= solution.cost:
        return solution
    near_cost = items.compute_weighted_sum(
        np.where(solution.costs > threshold, 0.0, solution.costs)
    )
    covered = problem.assign_items(distant, solution.centers)
    while covered.cost > near_cost:
        added_count = len(covered.centers) - len(solution.centers)
        indices, _ = draw_by_score(
            covered.compute_seeding_weights(distant), 1 + added_count // 8, rng
        )
        trial = problem.add_centers(
            distant, covered, problem.objective.initialize_centers(distant, indices, rng)
        )
        if added_count >= problem.k or not trial.has_lower_cost(covered):
            break
        covered = trial
    return problem.assign_items(items, covered.centers)
