"""Detection and repair of clusters that a summary missed.

A small, distant cluster can be absent from a sample. It appears in the assignment of all items as a
group of high costs, and a center whose removal costs little can be moved there.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pithset.coresets.pivotal import draw_by_score
from pithset.coresets.seeding import propose_centers
from pithset.data.groups import sum_by_label
from pithset.data.items import Items
from pithset.metrics.base import find_row_minima
from pithset.objectives.problem import Problem
from pithset.objectives.solution import Solution
from pithset.runtime.kernels import Array
from pithset.search.swaps.local_search import LocalSearch, compute_savings
from pithset.search.swaps.sizing import SearchParameters
from pithset.search.uncapacitated.parameters import REPAIR


class _Proposals(NamedTuple):
    """New centers, a sample of high-cost items, and its savings from `compute_savings`."""

    centers: Array
    items: Items
    savings: Array


def has_missed_clusters(
    problem: Problem, items: Items, solution: Solution, min_gain: float, rng: np.random.Generator
) -> bool:
    """Return whether relocations could save `min_gain` of the cost of `solution`.

    Each is charged a typical loss, which avoids a pass to compute the losses of the removals.
    """
    threshold = REPAIR.costly_ratio * solution.cost / items.weights.sum()
    if (proposals := _propose_for_costly_items(problem, items, solution, threshold, rng)) is None:
        return False
    columns, savings = find_row_minima(-proposals.savings)
    gains = sum_by_label(columns, -savings, len(proposals.centers))
    gains -= REPAIR.typical_loss * solution.cost / problem.k
    return bool(gains[gains > 0].sum() > min_gain * solution.cost)


def repair_missed_clusters(
    problem: Problem,
    items: Items,
    summary: Items,
    solution: Solution,
    parameters: SearchParameters,
    rng: np.random.Generator,
    min_gain: float,
) -> Array | None:
    """Return the centers of `solution`, with some moved to clusters that `summary` missed.

    `solution` assigns all of `items`. Returns None unless the moves save `min_gain` of its cost.
    """
    size_ratio = parameters.sample_size / parameters.summary_size
    cost_threshold = size_ratio * solution.cost / summary.weights.sum()
    proposals = _propose_for_costly_items(problem, items, solution, cost_threshold, rng)
    if proposals is None or proposals.savings.max(axis=1).sum() < min_gain * solution.cost:
        return None
    loss_factor = REPAIR.loss_factor**problem.objective.power
    centers, gain = LocalSearch(problem, summary).relocate_centers(
        solution.centers, proposals.centers, proposals.savings, loss_factor
    )
    if gain <= min_gain * solution.cost:
        return None
    # Until the neighbors of the removed centers adapt, a swap would only move them back.
    is_typical = problem.assign_items(summary, solution.centers).costs <= cost_threshold
    sample = Items.concatenate([summary.take(np.flatnonzero(is_typical)), proposals.items])
    relocated = problem.assign_items(sample, centers)
    return problem.refine_solution(sample, relocated, rng, *REPAIR.refinement).centers


def _propose_for_costly_items(
    problem: Problem,
    items: Items,
    solution: Solution,
    cost_threshold: float,
    rng: np.random.Generator,
) -> _Proposals | None:
    """Return proposals for the items that cost more than `cost_threshold`, if there are any."""
    rows = np.flatnonzero(solution.costs > cost_threshold)
    rows = rows[solution.served_items.weights[rows] > 0]
    if solution.unreachable_count or len(rows) == 0 or problem.k <= max(problem.fixed_count, 1):
        return None
    weights = solution.served_items.weights[rows]
    untrimmed = replace(problem, outliers=0.0)

    def sample_costly_items() -> Solution:
        drawn, probabilities = draw_by_score(
            weights * solution.costs[rows], REPAIR.sample_size, rng
        )
        sample = items.take(rows[drawn], weights[drawn] / probabilities)
        return untrimmed.assign_items(sample, solution.centers)

    # Proposals overfit the sample that they come from, so a second sample evaluates them.
    training = sample_costly_items()
    validation = sample_costly_items()
    proposals = propose_centers(
        untrimmed, training.served_items, training, REPAIR.proposal_count, rng
    )
    if len(proposals) == 0:
        return None
    savings = compute_savings(untrimmed, validation, proposals)
    return _Proposals(proposals, validation.served_items, savings)
