"""Improve a solution on all items, with the listed sites that a sample shows to be promising.

Without coordinates, nothing leads a search on a summary to the few sites that are near many items,
such as the most typical texts of a corpus. Screening every site against a sample finds them.
"""

import numpy as np

from pithset.coresets.pivotal import draw_by_weight
from pithset.data.items import Items
from pithset.objectives.problem import Problem
from pithset.objectives.solution import Solution
from pithset.runtime.kernels import Array
from pithset.runtime.threads import map_chunks
from pithset.search.swaps.local_search import LocalSearch
from pithset.search.swaps.parameters import SIZING
from pithset.search.swaps.sizing import get_enumerable_sites
from pithset.search.uncapacitated.parameters import SCREENING


def improve_with_screened_sites(
    problem: Problem, items: Items, solution: Solution, effort: int, rng: np.random.Generator
) -> Solution:
    """Return `solution` or a better one. Nothing is done if a round would exceed the budget."""
    metric = problem.objective.metric
    if metric.has_free_centers or solution.unreachable_count or not solution.cost:
        return solution
    sites = problem.objective.get_sites(items)
    if sites is None or get_enumerable_sites(problem, items) is not None:  # All were tried.
        return solution
    sample_size = min(SCREENING.sample_size.compute_size(problem.k), len(items))
    pool_size = min(SCREENING.pool_size.compute_size(problem.k), len(sites))
    site_work = metric.estimate_work(items, len(sites)) * sample_size / len(sites)
    round_work = site_work * len(sites) + len(items) * metric.estimate_work(items, pool_size)
    search = LocalSearch(problem, items)
    has_small_clusters = len(sites) <= SCREENING.small_cluster_size * problem.k
    for _ in range(
        min(effort, SIZING.max_effort_scale)
        * min(SCREENING.max_rounds, int(SCREENING.max_work / round_work))
    ):
        rows, weights = draw_by_weight(solution.served_items, sample_size, rng)
        sample = items.take(rows, weights)
        is_diffuse = _are_costs_concentrated(problem, sample, solution.centers)
        if not (is_diffuse or has_small_clusters):
            break
        gains = _estimate_gains(problem, sample, solution.costs[rows], sites, site_work)
        pool = sites[np.argsort(-gains, kind="stable")[:pool_size]]
        previous, solution = solution, search.swap_centers(solution, pool, rng)
        if not (is_diffuse or solution.has_lower_cost(previous, SCREENING.min_compact_gain)):
            break
    return solution


def _are_costs_concentrated(problem: Problem, sample: Items, centers: Array) -> bool:
    """Return whether an item's nearest center is not much nearer than the others.

    Otherwise the clusters are compact, and if they are large, many sites are nearly as good.
    """
    costs = problem.objective.compute_cost_matrix(sample, centers)
    nearest_cost = sample.compute_weighted_sum(costs.min(axis=1))
    return nearest_cost > SCREENING.min_cost_ratio * sample.compute_weighted_sum(costs.mean(axis=1))


def _estimate_gains(
    problem: Problem, sample: Items, costs: Array, sites: Array, site_work: float
) -> Array:
    """Return how much each of `sites` would lower the `costs` of `sample` as a further center."""

    def estimate_chunk(chunk: slice) -> Array:
        savings = costs[:, None] - problem.objective.compute_cost_matrix(sample, sites[chunk])
        savings = np.maximum(savings, 0, out=savings)
        savings *= sample.weights[:, None]
        # A site at a sampled item would otherwise be credited with all the weight of that item.
        return np.asarray(savings.sum(axis=0) - savings.max(axis=0))

    return np.concatenate(map_chunks(estimate_chunk, len(sites), site_work))
