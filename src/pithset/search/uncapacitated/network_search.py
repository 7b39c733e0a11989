"""Solve on summaries of a large network, and polish the centers on the network itself.

There are up to three levels. The junctions form a network with the same distances, but far fewer
vertices. A few thousand cells of that network approximate its distances, and are few enough for a
search among all sites.
"""

import math
from dataclasses import replace

import numpy as np

from pithset.data.items import Items
from pithset.metrics.network_metric import NetworkMetric
from pithset.objectives.discrete import DiscreteObjective
from pithset.objectives.kmedian import KMedianObjective
from pithset.objectives.penalized import replace_metric
from pithset.objectives.problem import Problem
from pithset.objectives.solution import Solution
from pithset.runtime.kernels import Array
from pithset.runtime.threads import map_tasks
from pithset.search.swaps.center_count import estimate_center_count
from pithset.search.swaps.local_search import LocalSearch
from pithset.search.swaps.parameters import LOCAL_SEARCH
from pithset.search.uncapacitated.network_polish import (
    NetworkLevel,
    NetworkPolisher,
    compute_site_costs,
)
from pithset.search.uncapacitated.network_summary import (
    Cells,
    SummaryMetric,
    add_missed_components,
    build_cells,
    estimate_traffic,
    find_group_minima,
    find_junctions,
    move_seeds,
)
from pithset.search.uncapacitated.parameters import NETWORK


def should_summarize_network(problem: Problem, items: Items) -> bool:
    """Return whether each distance would need a search, and `solve_on_network` applies."""
    metric = problem.objective.metric
    return (
        isinstance(metric, NetworkMetric)
        and not metric.has_table
        and items.is_certain
        and problem.objective.name == KMedianObjective.name
        and (problem.is_k_free or problem.k > problem.fixed_count)
    )


def solve_on_network(
    problem: Problem, items: Items, effort: int, rng: np.random.Generator, start: Array | None
) -> Solution:
    """Return a solution on all `items`. One of the searches begins at any centers `start`."""
    level = NetworkLevel.from_problem(problem, items)
    seed_count = _choose_seed_count(problem.k, NETWORK.max_entry_count)
    required = np.append(find_junctions(level.network), _list_seeds(level, start, seed_count))
    extra_count = NETWORK.extra_seed_ratio * seed_count
    if len(required) + extra_count > NETWORK.max_junction_fraction * level.network.vertex_count:
        return _solve_on_cells(level, effort, rng, start)
    cells = build_cells(level.network, level.weights, required, extra_count, rng)
    junctions = _summarize_level(level, cells, seed_count, rng)
    solution = problem.assign_items(items, _solve_on_cells(junctions, effort, rng, start).centers)
    # In a large cluster, the best vertex is a junction.
    has_large_clusters = len(cells.seeds) > NETWORK.large_cluster_size * len(solution.centers)
    if has_large_clusters and not (level.has_sparse_sites and len(level.sites) > seed_count):
        return solution
    return _polish_centers(level, solution, rng)


def estimate_network_center_count(problem: Problem, items: Items, rng: np.random.Generator) -> int:
    """Run `estimate_center_count` on cells, and on more of them while each center has too few."""
    level = NetworkLevel.from_problem(replace(problem, k=1), items)
    k = max(1, problem.fixed_count)
    while True:
        seed_count = max(NETWORK.estimate_seed_count, 4 * NETWORK.min_seeds_per_center * k)
        required = _list_seeds(level, None, seed_count)
        cells = build_cells(level.network, level.weights, required, seed_count, rng)
        summary = _summarize_level(level, cells, seed_count, rng)
        metric = summary.metric.prepare(summary.items, summary.sites, needs_table=False)
        objective = replace_metric(summary.problem.objective, metric)
        max_k = min(problem.k, len(summary.sites) + problem.fixed_count)
        k = estimate_center_count(
            replace(problem, objective=objective, k=max_k), summary.items, rng
        )
        if NETWORK.min_seeds_per_center * k <= seed_count:
            return k


def _solve_on_cells(
    level: NetworkLevel, effort: int, rng: np.random.Generator, start: Array | None
) -> Solution:
    """Solve and polish random summaries, and recombine their centers by exact swaps.

    The summaries err in different regions, so several small ones are better than a large one.
    """
    problem, items, network = level.problem, level.items, level.network
    is_recombined = len(items) <= NETWORK.max_recombined_items
    entry_count = NETWORK.entry_count if is_recombined else NETWORK.max_entry_count
    seed_count = _choose_seed_count(problem.k, entry_count)
    traffic = estimate_traffic(network, level.weights, rng)
    required = _list_seeds(level, start, seed_count)

    def solve_summary(task: tuple[int, np.random.Generator]) -> Solution:
        index, rng = task
        cells = build_cells(network, level.weights, required, seed_count, rng)
        if len(cells.seeds) < network.vertex_count:
            cells = move_seeds(network, cells, traffic, required)
        summary = _summarize_level(level, cells, seed_count, rng)
        search = LocalSearch(summary.problem, summary.items, NETWORK.work_per_entry * entry_count)
        uses_start = index == 0 or items.previous_labels is not None
        centers = search.solve(rng, start if uses_start else None).centers
        return _polish_centers(level, problem.assign_items(items, centers), rng)

    solutions = []
    if start is not None:
        solutions.append(_polish_centers(level, problem.assign_items(items, start), rng))
    for _ in range(effort):
        rngs = rng.spawn(NETWORK.summary_count if is_recombined else 1)
        solutions += map_tasks(solve_summary, list(enumerate(rngs)))
        best = min(solutions, key=lambda solution: solution.sort_key)
        if is_recombined:
            pool = np.unique(np.concatenate([solution.centers for solution in solutions]), axis=0)
            best = LocalSearch(problem, items).swap_centers(
                best, pool, rng, NETWORK.recombination_work
            )
            best = _polish_centers(level, best, rng)
        solutions = [best]
    return solutions[0]


def _list_seeds(level: NetworkLevel, start: Array | None, max_site_count: int) -> Array:
    """Return the vertices of the fixed centers, of `start` and, if they are few, of the sites."""
    rows = [level.sites if len(level.sites) <= max_site_count else level.sites[:0]]
    rows += [centers for centers in (level.problem.fixed, start) if centers is not None]
    return level.metric.locate(np.concatenate(rows)).vertices


def _choose_seed_count(k: int, entry_count: int) -> int:
    """Return the number of cells whose sparse cost matrix has about `entry_count` entries."""
    count = math.sqrt(entry_count * max(1, k / LOCAL_SEARCH.depth))
    return int(max(count, NETWORK.min_seeds_per_center * k))


def _summarize_level(
    level: NetworkLevel, cells: Cells, max_site_count: int, rng: np.random.Generator
) -> NetworkLevel:
    """Return the problem on `cells`. More than `max_site_count` sites are reduced to one a cell."""
    cells = add_missed_components(level.network, level.weights, cells, rng)
    metric = SummaryMetric(level.metric, cells)
    sites = level.sites
    if len(sites) > max_site_count:
        sites = sites[select_sites(level, cells, level.problem.k, rng)]
    objective = DiscreteObjective(
        replace_metric(level.problem.objective.base, metric), sites, False
    )
    objective.is_narrowed = True
    items = metric.summarize_items(level.items, level.clients.vertices)
    return NetworkLevel.from_problem(replace(level.problem, objective=objective), items)


def select_sites(level: NetworkLevel, cells: Cells, k: int, rng: np.random.Generator) -> Array:
    """Return the index of the best site in each cell, and of enough others for k centers."""
    problem, sources = level.problem, level.site_sources
    indices = np.flatnonzero(cells.labels[sources.vertices] >= 0)
    vertices = sources.vertices[indices]
    costs = level.weights.sum() / k * (cells.distances[vertices] + sources.offsets[indices])
    costs += compute_site_costs(problem, level.sites)[indices]
    indices = indices[find_group_minima(costs, cells.labels[vertices], len(cells.seeds))]
    if len(indices) < 2 * k:
        return np.union1d(indices, rng.permutation(len(level.sites))[: 2 * k])
    return indices


def _polish_centers(level: NetworkLevel, solution: Solution, rng: np.random.Generator) -> Solution:
    """Try several sites for each center. Returns `solution` unless one is better."""
    if not solution.total_cost:
        return solution
    polisher = NetworkPolisher(level, solution)
    trial_work = level.network.search_work + NETWORK.trial_overhead * len(solution.centers)
    trial_count = float(np.clip(NETWORK.polish_work / trial_work, *NETWORK.trial_counts))
    batch_count = trial_count / NETWORK.batch_size
    sweep_count = round(math.sqrt(batch_count))
    for _ in range(sweep_count):
        polisher.move_centers(round(batch_count / sweep_count), rng)
    polished = level.problem.assign_items(level.items, polisher.centers)
    return polished if polished.has_lower_cost(solution) else solution
