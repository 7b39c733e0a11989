"""Propose sets of open sites from the Lagrangian relaxation of a capacitated problem.

Each item pays a multiplier for being served, and need not be served exactly once. A site's profit
is then a fractional knapsack of items, and the best sites whose capacities cover the demand are a
binary knapsack. Near the optimal multipliers those sets waste little capacity, which changes of one
or two sites rarely achieve. Minimum loads are ignored.
"""

import numpy as np

from pithset.runtime.kernels import Array, scalar_kernel
from pithset.search.capacitated.packing import PackingModel
from pithset.search.capacitated.parameters import CAPACITATED_DUAL


def propose_open_sites(model: PackingModel, multipliers: Array) -> list[Array]:
    """Return distinct masks of open sites from a subgradient ascent, the latest first.

    The candidate lists must have no duplicates.
    """
    centers, costs = model.candidates
    demands, capacities = model.clients.demands, model.limits.capacities
    step_size = CAPACITATED_DUAL.initial_step_size
    best_bound = -np.inf
    stalled_count = 0
    direction = np.zeros(len(demands))
    proposals: dict[bytes, Array] = {}
    for _ in range(CAPACITATED_DUAL.ascent.max_iterations):
        rows, columns = np.nonzero(costs < multipliers[:, None])
        sites, profits = centers[rows, columns], multipliers[rows] - costs[rows, columns]
        fractions = _fill_knapsacks(sites, profits, demands[rows], capacities)
        values = model.opening_costs - np.bincount(sites, fractions * profits, len(capacities))
        is_open = _cover_demand(values, capacities, model.is_fixed | (values < 0), demands.sum())
        proposals.pop(is_open.tobytes(), None)
        proposals[is_open.tobytes()] = is_open
        bound = multipliers.sum() + values[is_open].sum()
        stalled_count = 0 if bound > best_bound else stalled_count + 1
        best_bound = max(best_bound, bound)
        if stalled_count >= CAPACITATED_DUAL.ascent.max_stalled_iterations:
            step_size *= CAPACITATED_DUAL.step_decay
            stalled_count = 0
        subgradient = 1 - np.bincount(rows, fractions * is_open[sites], len(demands))
        direction += (1 - CAPACITATED_DUAL.momentum) * (subgradient - direction)
        # Multipliers differ by orders of magnitude if weights do, so each step is relative.
        scales = np.maximum(multipliers, CAPACITATED_DUAL.min_scale_fraction * multipliers.mean())
        if not (norm := scales @ subgradient**2) > 0:
            break
        gap = best_bound - bound + CAPACITATED_DUAL.assumed_gap * multipliers.sum()
        multipliers = np.maximum(multipliers + step_size * gap / norm * scales * direction, 0)
    return list(reversed(proposals.values()))


def _fill_knapsacks(sites: Array, profits: Array, demands: Array, capacities: Array) -> Array:
    """Return the fraction of each entry that its site takes, by descending profit per demand."""
    fractions = np.ones(len(sites))
    is_full = np.bincount(sites, demands, len(capacities)) > capacities
    entries = np.flatnonzero(is_full[sites] & (demands > 0))
    entries = entries[np.lexsort((demands[entries] / profits[entries], sites[entries]))]
    sites, demands = sites[entries], demands[entries]
    offsets = np.cumsum(demands) - demands
    earlier_demands = offsets - offsets[np.searchsorted(sites, sites)]
    fractions[entries] = np.clip((capacities[sites] - earlier_demands) / demands, 0, 1)
    return fractions


def _cover_demand(values: Array, capacities: Array, is_open: Array, demand: float) -> Array:
    """Extend the mask `is_open` by sites of low total value, until the sites can hold `demand`."""
    if (shortfall := demand - capacities[is_open].sum()) <= 0:
        return is_open
    sites = np.flatnonzero(~is_open & (capacities > 0))
    sizes = np.minimum(capacities[sites], shortfall)
    order = np.argsort(values[sites] / sizes, kind="stable")
    # Only the sites near the end of the greedy solution are in doubt.
    greedy_count = int(np.searchsorted(np.cumsum(sizes[order]), shortfall))
    start = max(0, greedy_count - CAPACITATED_DUAL.core_size // 2)
    is_open[sites[order[:start]]] = True
    shortfall -= sizes[order[:start]].sum()
    core = sites[order[start : start + CAPACITATED_DUAL.core_size]]
    resolution = CAPACITATED_DUAL.resolution
    units = np.rint(np.minimum(capacities[core] / shortfall, 1) * resolution).astype(np.int64)
    is_taken = np.zeros((len(core), resolution + 1), np.bool_)
    min_values = np.append(0.0, np.full(resolution, np.inf))
    _tabulate_covers(values[core], units, min_values, is_taken)
    remaining = resolution
    for index in reversed(range(len(core))):
        if is_taken[index, remaining] or min_values[-1] == np.inf:
            is_open[core[index]] = True
            remaining = max(0, remaining - units[index])
    return is_open


@scalar_kernel
def _tabulate_covers(values: Array, units: Array, min_values: Array, is_taken: Array) -> None:
    """Set `min_values[u]` to the least value of at least u units, by dynamic programming.

    `is_taken[i, u]` is whether the best such cover by the sites up to i includes site i.
    """
    for index in range(len(values)):
        for target in range(len(min_values) - 1, 0, -1):
            value = values[index] + min_values[max(0, target - units[index])]
            is_taken[index, target] = value < min_values[target]
            min_values[target] = min(value, min_values[target])
