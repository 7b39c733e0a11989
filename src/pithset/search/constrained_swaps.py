"""Swaps, additions and removals that are evaluated against the service level itself.

A penalty only finds solutions on the convex hull of cost against distant weight, and the best one
that meets the level often lies above it. This tabu search crosses the constraint in both
directions, and returns the best feasible neighbor that it has seen.
"""

from dataclasses import replace

import numpy as np

from pithset.data.items import Items
from pithset.objectives.penalized import replace_distance_penalty
from pithset.objectives.penalties import exceeds_distance
from pithset.objectives.problem import Problem
from pithset.objectives.solution import Solution
from pithset.runtime.interrupts import check_cancellation
from pithset.runtime.kernels import Array, kernel
from pithset.search.parameters import SERVICE_LEVEL
from pithset.search.swaps.site_costs import build_site_costs


def search_constrained_swaps(
    problem: Problem,
    items: Items,
    centers: Array,
    pool: Array,
    penalty: float,
    rng: np.random.Generator,
) -> Array:
    """Return the best feasible centers found, starting from `centers` and swapping with `pool`.

    Items are assigned as if they paid `penalty` beyond `max_distance`. Capacities are ignored.
    """
    level = problem.service_level
    assert level is not None
    sites = np.concatenate([centers, pool])
    weights = items.get_dense_weights()
    costs, is_distant = _compute_tables(problem, items, sites)
    keys = np.ascontiguousarray((costs + penalty * is_distant).T)
    # A missing route must outweigh every other cost. The last site is the null site.
    max_key = 2 * (weights @ keys.max(axis=0, initial=0, where=np.isfinite(keys)))
    site_costs = build_site_costs(problem, centers, pool)
    opening_costs = np.append(np.zeros(len(sites)) if site_costs is None else site_costs.values, 0)
    max_key = (max_key + opening_costs.sum() + 1) / weights[weights > 0].min()
    keys = np.minimum(keys, max_key)
    is_distant = np.ascontiguousarray(is_distant.T)
    is_usable = np.ones(len(sites) + 1, np.bool_)
    if site_costs is not None:
        is_usable[:-1] = site_costs.first_copies == np.arange(len(sites))
    null_site = len(sites)
    allowance = level.compute_allowance(items)
    open_sites = best_sites = np.arange(len(centers))
    best_cost = np.inf
    release_steps = np.zeros(len(sites) + 1)
    multiplier = penalty
    step_count = min(SERVICE_LEVEL.max_swap_steps, SERVICE_LEVEL.max_swap_costs // keys.size)
    for step in range(step_count):
        check_cancellation()
        # Entry (site, slot) is the solution with that site in that slot. The last slot is vacant.
        totals, distant_weights = _evaluate_swaps(
            keys, is_distant, weights, open_sites, 2 * max_key
        )
        slot_sites = np.append(open_sites, null_site)
        totals += opening_costs[:, None] - opening_costs[slot_sites] - penalty * distant_weights
        totals += opening_costs[open_sites].sum()
        excesses = np.maximum(distant_weights - allowance, 0)
        if excesses[-1, -1] == 0 and totals[-1, -1] < best_cost:
            best_sites, best_cost = open_sites, totals[-1, -1]
        multiplier *= SERVICE_LEVEL.multiplier_factor ** (1 if excesses[-1, -1] else -1)
        totals[~is_usable] = totals[open_sites] = totals[:, : problem.fixed_count] = np.inf
        totals[-1, -1] = np.inf
        if not problem.is_k_free:
            totals[-1] = totals[:, -1] = np.inf
        is_tabu = (release_steps[:, None] > step) | (release_steps[slot_sites] > step)
        scores = np.where(excesses == 0, totals, np.inf)
        if not scores.min() < best_cost:
            scores = np.where(is_tabu, np.inf, totals + multiplier * excesses)
        site, slot = np.unravel_index(scores.argmin(), scores.shape)
        if scores[site, slot] < np.inf:
            release_steps[[site, slot_sites[slot]]] = step + rng.integers(*SERVICE_LEVEL.tenures, 2)
            release_steps[null_site] = 0
            slot_sites[slot] = site
            open_sites = slot_sites[slot_sites != null_site]
    return np.asarray(sites[best_sites])


def assign_within_level(problem: Problem, items: Items, centers: Array) -> Solution:
    """Assign each item at least cost, and then bring distant ones within `max_distance`.

    Those that lose least per unit of weight move first, until the level is met.
    """
    level = problem.service_level
    assert level is not None
    solution = problem.assign_items(items, centers)
    labels, costs = solution.labels, solution.costs
    rows = np.flatnonzero(level.find_distant_items(problem.objective, items, labels, centers))
    excess = items.weights[rows].sum() - level.compute_allowance(items)
    if excess <= 0:
        return solution
    strict = replace_distance_penalty(problem.objective, level.max_distance, np.inf)
    near_labels, near_costs = strict.find_nearest_centers(items.take(rows), centers)
    order = np.flatnonzero(np.isfinite(near_costs))
    order = order[np.argsort(near_costs[order] - costs[rows[order]], kind="stable")]
    moved = order[: 1 + np.searchsorted(np.cumsum(items.weights[rows[order]]), excess)]
    labels[rows[moved]], costs[rows[moved]] = near_labels[moved], near_costs[moved]
    return replace(solution, cost=items.compute_weighted_sum(costs))


def _compute_tables(problem: Problem, items: Items, sites: Array) -> tuple[Array, Array]:
    """Return the cost of each item at each of `sites`, and whether it is distant there."""
    assert problem.service_level is not None
    distances = problem.objective.compute_distance_matrix(items, sites)
    is_distant = exceeds_distance(distances, problem.service_level.max_distance)
    return problem.objective.compute_cost_matrix(items, sites).astype(np.float64), is_distant


@kernel
def _evaluate_swaps(
    keys: Array, is_distant: Array, weights: Array, open_sites: Array, max_key: float
) -> tuple[Array, Array]:
    """Return the weighted sums of the keys and of the distant items after each move.

    `keys` and `is_distant` have shape (sites, items), and an item takes the open site of least key.
    The results have one more row for no site, and a column for each slot and one for no slot.
    """
    site_count, item_count = keys.shape
    k = len(open_sites)
    ranked_keys = np.full((item_count, 2), max_key)
    ranked_flags = np.ones((item_count, 2))
    slots = np.zeros(item_count, np.int64)
    for slot in range(k):
        for item in range(item_count):
            key, flag = keys[open_sites[slot], item], 1.0 * is_distant[open_sites[slot], item]
            if key < ranked_keys[item, 0]:
                slots[item] = slot
            for rank in range(2):
                if key < ranked_keys[item, rank]:
                    key, ranked_keys[item, rank] = ranked_keys[item, rank], key
                    flag, ranked_flags[item, rank] = ranked_flags[item, rank], flag
    totals = np.zeros((site_count + 1, k + 1))
    distant_weights = np.zeros((site_count + 1, k + 1))
    for site in range(site_count + 1):
        total = distant_weight = 0.0
        for item in range(item_count):
            key = keys[site, item] if site < site_count else max_key
            flag = 1.0 * is_distant[site, item] if site < site_count else 1.0
            first, second = ranked_keys[item, 0], ranked_keys[item, 1]
            first_flag = flag if key < first else ranked_flags[item, 0]
            second_flag = flag if key < second else ranked_flags[item, 1]
            total += weights[item] * min(key, first)
            distant_weight += weights[item] * first_flag
            totals[site, slots[item]] += weights[item] * (min(key, second) - min(key, first))
            distant_weights[site, slots[item]] += weights[item] * (second_flag - first_flag)
        for slot in range(k + 1):
            totals[site, slot] += total
            distant_weights[site, slot] += distant_weight
    return totals, distant_weights
