"""k-center for certain points, as a series of covering problems with ever smaller radii."""

import numpy as np

from pithset.data.items import Items
from pithset.metrics.coordinate import CoordinateMetric
from pithset.objectives.problem import Problem
from pithset.objectives.solution import Solution
from pithset.runtime.kernels import Array
from pithset.search.covering.item_weighting import CoverGoal, search_cover
from pithset.search.covering.parameters import KCENTER, WEIGHTING
from pithset.search.covering.set_systems import build_set_system
from pithset.search.covering.subsets import draw_nearby_sites


def select_radius_sites(
    problem: Problem, sites: Array | None, solution: Solution, rng: np.random.Generator
) -> Array:
    """Return the sites on which to search from `solution`. `sites` is None for free centers."""
    items = solution.served_items
    objective = problem.objective
    metric = objective.metric
    pair_count = 0 if sites is None else len(items) * len(sites) / problem.k
    if sites is not None and (metric.is_sparse or pair_count <= KCENTER.max_pair_count):
        return sites
    count = KCENTER.pool_size.compute_size(problem.k)
    rows = rng.permutation(len(items))[: count // 2]
    drawn = objective.initialize_centers(items, rows, rng)
    if sites is not None:
        nearby = draw_nearby_sites(metric, solution.centers, sites, count // problem.k // 2, rng)
        return np.concatenate([drawn, nearby])
    assert isinstance(metric, CoordinateMetric)
    # The best free centers lie between the points, so some sites are interpolated.
    rows = rng.integers(len(items), size=count - len(drawn))
    labels = solution.labels[rows]
    offsets = metric.compute_offsets(items.take(rows), labels, solution.centers)
    offsets *= rng.random((len(rows), 1))
    return np.concatenate([drawn, metric.move_centers(solution.centers[labels], offsets)])


def shrink_radius(
    problem: Problem,
    items: Items,
    start: Solution,
    sites: Array,
    budget_factor: float,
    rng: np.random.Generator,
) -> Array:
    """Return at most k centers, from `start` and `sites`, that are no worse than `start`."""
    fixed_count = problem.fixed_count
    pool = np.concatenate([start.centers, sites])
    pairs = problem.objective.metric.find_pairs_within(items.locations, pool, start.cost)

    def compute_radius(is_open: Array) -> float:
        distances = np.full(len(items), np.inf)
        entries = np.flatnonzero(is_open[pairs.columns])
        np.minimum.at(distances, pairs.rows[entries], pairs.values[entries])
        return min(radius, float(distances.max()))

    radius = start.cost
    min_radius = compute_radius(np.ones(len(pool), np.bool_))
    best = np.arange(fixed_count, len(start.centers))
    goal = CoverGoal(problem.k - fixed_count, problem.k - fixed_count, 0)
    for step, factor in KCENTER.radius_steps:
        budget = KCENTER.budget._replace(factor=factor * budget_factor)
        for _ in range(KCENTER.max_step_count):
            if radius <= min_radius:
                break
            target = max(min_radius, min(radius * (1 - step), np.nextafter(radius, 0)))
            within = pairs.take(np.flatnonzero(pairs.values <= target))
            system = build_set_system(within, np.ones(len(items)), len(pool), fixed_count)[0]
            cover = search_cover(system, best, goal, WEIGHTING.full_cover, budget, rng)
            if cover.uncovered:
                break
            pairs = within
            best = cover.sites
            is_open = np.arange(len(pool)) < fixed_count
            is_open[best] = True
            radius = compute_radius(is_open)
    return np.concatenate([pool[:fixed_count], pool[best]])
