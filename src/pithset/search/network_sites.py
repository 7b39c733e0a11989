"""Limit the sites of a capacitated problem on a large network, where each one costs a search."""

from dataclasses import replace

import numpy as np

from pithset.data import checks
from pithset.data.groups import find_rows
from pithset.data.items import Items
from pithset.objectives.discrete import DiscreteObjective
from pithset.objectives.penalized import replace_metric
from pithset.objectives.problem import Problem
from pithset.objectives.solution import Solution
from pithset.runtime.kernels import Array
from pithset.search.capacitated.solver import solve_capacitated
from pithset.search.uncapacitated.network_polish import NetworkLevel
from pithset.search.uncapacitated.network_search import select_sites, should_summarize_network
from pithset.search.uncapacitated.network_summary import build_cells, estimate_traffic, move_seeds
from pithset.search.uncapacitated.parameters import NETWORK
from pithset.search.uncapacitated.solver import solve_uncapacitated


def solve_on_selected_sites(
    problem: Problem, items: Items, effort: int, seed: int | None
) -> Solution | None:
    """Return a solution among a few hundred sites, or None if none is found or that is no faster.

    The sites must be interchangeable, so that omitting some loses only distance.
    """
    capacities = problem.capacities
    assert capacities is not None
    if (
        not (should_summarize_network(problem, items) and items.weights.any())
        or not (capacities.is_uniform or capacities.is_per_center)
        or problem.has_site_costs
    ):
        return None
    level = NetworkLevel.from_problem(problem, items)
    if len(level.sites) <= _choose_site_count(level, 1, effort):
        return None
    relaxed = solve_uncapacitated(problem, items, 1, seed).centers
    k = problem.k
    if problem.is_k_free:
        demand = capacities.get_demands(items).sum()
        k = max(len(relaxed), int(min(demand / capacities.limits.capacities.max(), k)))
    if len(level.sites) <= (count := _choose_site_count(level, k, effort)):
        return None
    start = relaxed if problem.start is None else problem.start
    indices = np.union1d(
        _draw_sites(level, relaxed, count, checks.create_rng(seed, 4)),
        find_rows(np.concatenate([relaxed, start]), level.sites),
    )
    indices = indices[indices >= 0]
    sites = level.sites[indices]
    metric = level.metric.prepare(items, np.concatenate([sites, start]), needs_table=True)
    narrowed = replace(
        problem,
        objective=DiscreteObjective(replace_metric(problem.objective.base, metric), sites, False),
        k=min(problem.k, len(sites) + problem.fixed_count) if problem.is_k_free else problem.k,
        capacities=replace(capacities, sites=None if capacities.sites is None else sites),
        start=start,
    )
    solution = solve_capacitated(narrowed, items, effort, seed)
    if solution is None or solution.site_indices is None or capacities.is_per_center:
        return solution
    return replace(solution, site_indices=np.append(indices, -1)[solution.site_indices])


def _choose_site_count(level: NetworkLevel, k: int, effort: int) -> int:
    minimum, maximum = (rule.compute_size(k) for rule in NETWORK.site_counts)
    return int(effort * np.clip(NETWORK.site_work / level.network.search_work, minimum, maximum))


def _draw_sites(level: NetworkLevel, centers: Array, count: int, rng: np.random.Generator) -> Array:
    """Return the indices of about `count` sites on main roads, most of them near `centers`."""
    network = level.network
    distances = network.find_nearest_sites(level.metric.locate(centers)).distances
    scale = np.median(distances[(level.weights > 0) & np.isfinite(distances)]) or 1.0
    scores = level.weights / (NETWORK.site_focus + distances / scale) ** 2
    no_seeds = np.empty(0, np.int64)
    cells = build_cells(network, scores, no_seeds, count, rng)
    cells = move_seeds(network, cells, estimate_traffic(network, level.weights, rng), no_seeds)
    return select_sites(level, cells, len(centers), rng)
