"""Solve a covering problem of any size, on subsets of its items and sites if there are many pairs.

Each round searches among sites around the current centers, and evaluates the result on all items.
For a partial cover, it draws a new sample of the items. For a full cover, it keeps an active set,
and adds items that the last round left uncovered. With very many centers, it divides them into
groups instead, each of which must still cover its own items.
"""

from dataclasses import replace

import numpy as np

from pithset.coresets.pivotal import draw_by_score
from pithset.data.groups import select_largest_per_label, select_spaced_indices, split_by_label
from pithset.data.items import Items
from pithset.metrics.base import Metric
from pithset.runtime.kernels import Array
from pithset.runtime.threads import map_tasks
from pithset.search.covering.item_weighting import CoverGoal
from pithset.search.covering.parameters import COVERING
from pithset.search.covering.set_cover import Coverage, CoverProblem


def solve_cover(
    problem: CoverProblem, start: Array, effort: int, rng: np.random.Generator
) -> Coverage:
    """Return the best solution found from `start`, which begins with the fixed centers.

    If it exceeds `goal.max_uncovered` with fewer than `goal.max_count` centers, then no further
    site covers more.
    """
    if problem.rule.objective.metric.is_sparse or (
        len(problem.items) * estimate_sites_per_item(problem, problem.sites)
        <= COVERING.compute_max_entry_count(len(problem.items))
    ):
        centers = problem.search_sites(start, 1.0, effort, rng)
        return _complete_cover(problem, problem.evaluate_centers(centers), rng)
    search = _search_active_sets if problem.requires_full_cover else _search_samples
    best = search(problem, problem.evaluate_centers(start), rng)
    for _ in range(effort - 1):
        if not problem.goal.is_reached(len(best.centers), best.uncovered):
            best = min(best, search(problem, best, rng), key=problem.rank_coverage)
    return best


def draw_nearby_sites(
    metric: Metric,
    centers: Array,
    sites: Array,
    count: int,
    rng: np.random.Generator,
    reach: float = 1.0,
) -> Array:
    """Return up to `count` of `sites` around each center, at ranks spread evenly on a log scale.

    They are among the nearest fraction `reach` of its sites.
    """
    sites = _draw_rows(sites, max(COVERING.ranked_site_count, 2 * count * len(centers)), rng)
    labels, distances = metric.assign_sites(centers, sites)
    sizes = np.bincount(labels, minlength=len(centers))[:, None]
    strata = (np.arange(count) + rng.random((len(centers), count))) / count
    # The ranks start at consecutive integers, so that few of them repeat.
    ranks = (np.arange(count) + np.maximum(reach * sizes - count + 1, 1) ** strata - 1).astype(
        np.int64
    )
    positions = (np.cumsum(sizes)[:, None] - sizes + ranks)[ranks < sizes]
    return np.asarray(sites[np.lexsort((distances, labels))[positions]])


def _search_active_sets(
    problem: CoverProblem, latest: Coverage, rng: np.random.Generator
) -> Coverage:
    items = problem.items
    best = None
    order = rng.permutation(len(items))
    active = order[:0]
    for margin, reach in COVERING.full_cover_rounds:
        pool, size = _select_pool(problem, latest, COVERING.pool_sites_per_center, reach, rng)
        added = np.union1d(order[: size // 4], _draw_critical_items(latest, size // 4, rng))
        active = np.setdiff1d(active, added, assume_unique=True)
        active = np.union1d(_draw_rows(active, max(0, size - len(added)), rng), added)
        active = active if size < len(items) else np.arange(len(items))
        # A cover with the fewest centers for the active set leaves gaps between its items. So later
        # rounds keep their centers, move them little, and cover the active set with a margin.
        goal = problem.goal
        if margin and latest.uncovered:
            goal = goal._replace(min_count=max(goal.min_count, len(latest.centers)))
        rule = problem.rule.add_margin(margin)
        subproblem = replace(problem, rule=rule, items=items.take(active), sites=pool, goal=goal)
        centers = subproblem.search_sites(latest.centers, COVERING.round_budget_factor, 1, rng)
        latest = problem.evaluate_centers(centers)
        completed = _complete_cover(problem, latest, rng)
        best = min(best or completed, completed, key=problem.rank_coverage)
        if best.uncovered == 0 and size < min(
            len(items), COVERING.min_items_per_center * len(centers)
        ):
            return _search_groups(problem, best, rng)
        min_count = len(centers) if margin else problem.goal.min_count
        if best.uncovered == 0 and len(best.centers) <= max(min_count, problem.goal.min_count):
            break
    assert best is not None
    return best


def _search_groups(problem: CoverProblem, best: Coverage, rng: np.random.Generator) -> Coverage:
    """Improve a full cover by covering the items of each group of nearby centers separately."""
    metric = problem.rule.objective.metric
    fixed = problem.fixed

    def search_group(task: tuple[Array, Array, Array, np.random.Generator]) -> Array:
        centers, rows, columns, rng = task
        if len(rows) == 0 or len(columns) == 0:
            return centers if len(rows) else centers[:0]
        start = np.concatenate([fixed, centers])
        group = replace(problem, items=problem.items.take(rows), goal=CoverGoal(0, len(start), 0))
        max_count = min(COVERING.group_sites_per_item, COVERING.base_entry_count / len(rows))
        group = replace(group, sites=_limit_sites(group, problem.sites[columns], max_count, rng))
        return group.search_sites(start, COVERING.group_budget_factor, 1, rng)[len(fixed) :]

    for _ in range(COVERING.group_pass_count):
        centers = best.centers
        if problem.goal.is_reached(len(centers), best.uncovered):
            break
        pivots = _draw_rows(centers, 1 + len(centers) // COVERING.group_size, rng)
        groups = metric.assign_sites(pivots, centers)[0]
        groups[: len(fixed)] = -1
        tasks = zip(
            [centers[rows] for rows in split_by_label(groups, len(pivots))],
            split_by_label(groups[best.labels], len(pivots)),
            split_by_label(groups[metric.assign_sites(centers, problem.sites)[0]], len(pivots)),
            rng.spawn(len(pivots)),
            strict=True,
        )
        trial = np.concatenate([fixed, *map_tasks(search_group, [*tasks])])
        best = min(problem.evaluate_centers(trial), best, key=problem.rank_coverage)
    return best


def _draw_critical_items(coverage: Coverage, count: int, rng: np.random.Generator) -> Array:
    """Return about `count` rows that are uncovered or nearly so, with some of each center."""
    is_covered = coverage.fractions == 1
    scale = coverage.costs.max(initial=0, where=is_covered) or 1.0
    ratios = np.minimum(coverage.costs / scale, 1)
    scores = np.where(is_covered, ratios**COVERING.critical_exponent, COVERING.uncovered_score)
    center_count = max(1, len(coverage.centers))
    farthest = select_largest_per_label(coverage.costs, coverage.labels, center_count, 1)
    return np.union1d(draw_by_score(scores, max(1, count), rng)[0], farthest)


def _search_samples(problem: CoverProblem, latest: Coverage, rng: np.random.Generator) -> Coverage:
    items = problem.items
    best = None
    for sites_per_center in COVERING.sample_sites_per_center:
        pool, size = _select_pool(problem, latest, sites_per_center, 1.0, rng)
        sample = _draw_sample(problem, latest, size, rng)
        scale = sample.weights.sum() / items.weights.sum()
        goal = problem.goal._replace(max_uncovered=scale * problem.goal.max_uncovered)
        subproblem = replace(problem, items=sample, sites=pool, goal=goal)
        centers = subproblem.search_sites(latest.centers, COVERING.round_budget_factor, 1, rng)
        completed = _complete_cover(problem, problem.evaluate_centers(centers), rng)
        latest = best = min(best or completed, completed, key=problem.rank_coverage)
        if problem.goal.is_reached(len(best.centers), best.uncovered):
            break
    return latest


def _draw_sample(
    problem: CoverProblem, coverage: Coverage, size: int, rng: np.random.Generator
) -> Items:
    """Draw about `size` items, of which at least half are uncovered, with unbiased weights."""
    items = problem.items
    if size >= len(items):
        return items
    shares = 1 / items.weights.sum() + (1 - coverage.fractions) / (coverage.uncovered or 1.0)
    rows, probabilities = draw_by_score(items.weights * shares, size, rng)
    return items.take(rows, items.weights[rows] / probabilities)


def _select_pool(
    problem: CoverProblem,
    coverage: Coverage,
    sites_per_center: int,
    reach: float,
    rng: np.random.Generator,
) -> tuple[Array, int]:
    """Return the sites of the next round, and the number of items that it can afford."""
    objective = problem.rule.objective
    centers = coverage.centers
    pool = _limit_sites(problem, problem.sites, COVERING.max_sites_per_item, rng)
    if len(pool) < len(problem.sites) and len(centers) > len(problem.fixed):
        count = sites_per_center * len(centers) // 4 + 1
        rows, _ = draw_by_score(problem.items.weights * (1 - coverage.fractions), count, rng)
        parts = [
            draw_nearby_sites(
                objective.metric, centers, problem.sites, sites_per_center, rng, reach
            )
        ]
        if len(rows):
            parts.append(objective.initialize_centers(problem.items, rows, rng))
        pool = np.concatenate(parts)
    sites_per_item = estimate_sites_per_item(problem, np.concatenate([centers, pool]))
    max_entry_count = COVERING.compute_max_entry_count(len(problem.items))
    return pool, int(max_entry_count / max(1, sites_per_item))


def _complete_cover(
    problem: CoverProblem, coverage: Coverage, rng: np.random.Generator
) -> Coverage:
    """Add centers greedily, until the goal allows no more or no site covers more."""
    goal = problem.goal
    objective = problem.rule.objective
    is_pending = np.ones(len(problem.items), np.bool_)
    while coverage.uncovered > goal.max_uncovered and len(coverage.centers) < goal.max_count:
        rows = np.flatnonzero(coverage.fractions < 1)
        if not len(pending := rows[is_pending[rows]]):
            break
        remainder = replace(problem, items=problem.items.take(rows), fixed=coverage.centers)
        item_work = objective.metric.estimate_work(problem.items, len(problem.sites))
        if not problem.items.is_certain:
            pending = _draw_rows(pending, 1 + int(COVERING.best_site_work / item_work), rng)
        has_own_sites = objective.sites_include_locations and problem.items.is_certain
        pending_items = problem.items.take(pending)
        pool = pending_items.locations
        if not has_own_sites:
            labels, _, fractions = problem.rule.assign_items(pending_items, problem.sites)
            is_pending[pending] = is_improvable = fractions > coverage.fractions[pending]
            pool = problem.sites[np.unique(labels[is_improvable])]
        if len(pool):
            max_entry_count = COVERING.compute_max_entry_count(len(problem.items))
            max_count = min(COVERING.max_sites_per_item, max_entry_count / len(rows))
            remainder = replace(remainder, sites=_limit_sites(remainder, pool, max_count, rng))
            centers = remainder.search_sites(coverage.centers, 0.0, 1, rng)
            trial = problem.evaluate_centers(centers)
            if trial.uncovered >= coverage.uncovered:  # Only rounding can cause this.
                is_pending[pending] = False
            coverage = trial
    return coverage


def _limit_sites(
    problem: CoverProblem, sites: Array, max_sites_per_item: float, rng: np.random.Generator
) -> Array:
    """Return as many of `sites` as cover an average item `max_sites_per_item` times."""
    fraction = max_sites_per_item / max(1, estimate_sites_per_item(problem, sites))
    return _draw_rows(sites, 1 + int(fraction * len(sites)), rng)


def estimate_sites_per_item(problem: CoverProblem, sites: Array) -> float:
    """Return about how many of `sites` cover a location of an item, summed over its locations."""
    items = problem.items
    item_stride = max(1, items.location_count / COVERING.probe_location_count)
    item_stride = min(item_stride, max(1, len(items) / COVERING.min_probe_item_count))
    probe = items.take(select_spaced_indices(len(items), item_stride))
    columns = select_spaced_indices(len(sites), max(1, len(sites) / COVERING.probe_site_count))
    pair_count = len(problem.rule.find_pairs(probe, sites[columns]).rows)
    return pair_count / len(probe) * len(sites) / len(columns) * items.mean_support_size


def _draw_rows(rows: Array, count: int, rng: np.random.Generator) -> Array:
    """Return `count` random entries of `rows` in their order, or all if there are no more."""
    if count >= len(rows):
        return rows
    return np.asarray(rows[np.sort(rng.choice(len(rows), count, replace=False, shuffle=False))])
