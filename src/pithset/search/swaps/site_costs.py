"""The opening costs of the centers and proposals of a swap search."""

import numpy as np

from pithset.data.items import Items
from pithset.objectives.problem import Problem
from pithset.runtime.kernels import Array
from pithset.search.swaps.interchange import SiteCosts
from pithset.search.swaps.parameters import OPENING


def build_site_costs(problem: Problem, centers: Array, pool: Array) -> SiteCosts | None:
    """Return the opening costs of `centers`, followed by `pool`, or None if there are none."""
    if (opening_costs := problem.opening_costs) is None:
        return None
    spare_slot_count = problem.is_k_free * OPENING.spare_slots.compute_size(len(centers))
    first_copies = np.arange(len(centers) + len(pool))
    if opening_costs.is_uniform:
        values = np.full(len(first_copies), opening_costs.values)
        return SiteCosts(values, first_copies, spare_slot_count)
    indices = np.append(opening_costs.find_sites(centers), opening_costs.find_sites(pool))
    _, first_indices, inverse = np.unique(indices, return_index=True, return_inverse=True)
    first_copies[len(centers) :] = first_indices[inverse[len(centers) :]]
    return SiteCosts(opening_costs.values[indices], first_copies, spare_slot_count)


def choose_site_depth(problem: Problem, center_count: int, cost_count: int) -> int:
    """Return the minimum `depth` of a sparse matrix whose dense form has `cost_count` costs.

    Opening costs favor sites that are not near the items, so moves are longer than without them.
    """
    if problem.opening_costs is None:
        return 1
    return min(OPENING.max_deep_entry_count * center_count // cost_count, OPENING.max_depth)


def list_distinct_sites(problem: Problem, sites: Array) -> Array:
    """Return each location of `sites` once, unless each copy has an opening cost of its own."""
    if problem.opening_costs is None or problem.opening_costs.is_uniform:
        return Items.from_points(sites).merge_duplicates().locations
    assert problem.opening_costs.sites is not None
    return problem.opening_costs.sites


def split_opening_costs(problem: Problem, sites: Array) -> tuple[Array, float]:
    """Return the cost of adding each of `sites` to the fixed centers, and the cost of those.

    A site that a fixed center occupies may have the cost inf.
    """
    opening_costs = problem.opening_costs
    assert opening_costs is not None
    values = opening_costs.get_center_costs(sites)
    if problem.fixed is None:
        return values, 0.0
    if not opening_costs.is_uniform:
        is_fixed = np.isin(opening_costs.find_sites(sites), opening_costs.find_sites(problem.fixed))
        values[is_fixed] = np.inf
    return values, problem.compute_opening_cost(problem.fixed)


def add_cheap_sites(problem: Problem, pool: Array, rng: np.random.Generator) -> Array:
    """Extend `pool`, whose proposals ignore opening costs, by sites that cost little to open.

    Their ranks by cost are uniform on a log scale.
    """
    opening_costs = problem.opening_costs
    if opening_costs is None or opening_costs.is_uniform or opening_costs.sites is None:
        return pool
    exponents = rng.random(OPENING.cheap_site_count.compute_size(problem.k))
    ranks = np.unique(((len(opening_costs.sites) + 1) ** exponents).astype(np.int64) - 1)
    return np.concatenate([pool, opening_costs.sites[opening_costs.ascending_order[ranks]]])


def open_cheapest_sites(problem: Problem, centers: Array) -> Array:
    """Return `problem.k` centers at distinct sites: those of `centers`, and the cheapest others.

    There must be one opening cost per site.
    """
    opening_costs = problem.opening_costs
    assert opening_costs is not None
    assert opening_costs.sites is not None
    indices = np.append(opening_costs.find_sites(centers), opening_costs.ascending_order)
    is_kept = np.arange(len(indices)) < problem.fixed_count
    is_kept[np.unique(indices, return_index=True)[1]] = True
    return np.asarray(opening_costs.sites[indices[is_kept][: problem.k]])
