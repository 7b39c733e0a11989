"""Centers together with their sites, which determine the load limits and the opening costs."""

from typing import NamedTuple

import numpy as np

from pithset.coresets.pivotal import draw_by_weight
from pithset.data.groups import find_rows
from pithset.data.items import Items
from pithset.objectives.capacities import CAPACITY_TOLERANCE, Capacities, LoadLimits
from pithset.objectives.problem import Problem
from pithset.objectives.sites import find_site_indices
from pithset.objectives.solution import Solution
from pithset.runtime.kernels import Array


class Centers(NamedTuple):
    """Locations, of which the fixed ones come first, and the index of each one's site.

    An index is -1 if no value depends on it. With limits per center, it is the center's number.
    """

    locations: Array
    indices: Array

    def take(self, rows: Array | slice) -> Centers:
        return Centers(self.locations[rows], self.indices[rows])


def get_sites(problem: Problem) -> Array | None:
    """Return the sites among which a capacitated search chooses, or None if there is no list."""
    return None if problem.capacities is None else problem.capacities.sites


def create_unlimited_capacities(problem: Problem, items: Items) -> Capacities:
    """Return capacities that let the capacitated solvers handle a `problem` that has none."""
    costs = problem.opening_costs
    sites = problem.objective.get_sites(items) if costs is None else costs.sites
    return Capacities(LoadLimits(np.array(0.0), np.array(np.inf)), sites)


def get_limits(problem: Problem, centers: Centers) -> LoadLimits:
    """Return the limits of `centers`, with the tolerance for rounding."""
    assert problem.capacities is not None
    return problem.capacities.get_limits(centers.indices).add_tolerance()


def get_column_limits(problem: Problem, centers: Centers, demand: float) -> LoadLimits:
    """Return the limits of `centers`, followed by those of the outliers if there are any."""
    limits = get_limits(problem, centers)
    if not problem.outliers:
        return limits
    return limits.append_capacity(problem.outliers * demand * (1 + CAPACITY_TOLERANCE))


def get_opening_costs(problem: Problem, centers: Centers) -> Array:
    if problem.opening_costs is None:
        return np.zeros(len(centers.indices))
    if problem.has_site_costs and get_sites(problem) is not None:
        return np.asarray(problem.opening_costs.values[centers.indices])
    return problem.opening_costs.get_center_costs(centers.locations)


def build_whole_solution(
    problem: Problem, items: Items, centers: Centers, labels: Array
) -> Solution:
    """Evaluate `labels`, in which -1 marks an outlier."""
    labels = labels.astype(np.int32)
    costs = problem.objective.compute_assigned_costs(items, labels, centers.locations)
    return Solution(
        centers.locations,
        labels,
        costs,
        items,
        items.compute_weighted_sum(costs),
        opening_cost=float(get_opening_costs(problem, centers).sum()),
        site_indices=None if _get_preferences(problem) is None else centers.indices,
    )


def find_indices(problem: Problem, locations: Array) -> Array:
    """Return `Centers.indices`. At a shared location, the largest or cheapest sites are used."""
    if (preferences := _get_preferences(problem)) is None:
        return np.full(len(locations), -1)
    if (sites := get_sites(problem)) is None:
        return np.arange(len(locations))
    return find_site_indices(locations, sites, preferences)


def _get_preferences(problem: Problem) -> Array | None:
    """Return a value that ranks the sites at one location, or None if all sites are alike."""
    if problem.capacities is not None and not problem.capacities.is_uniform:
        return problem.capacities.limits.capacities
    if problem.opening_costs is not None and problem.has_site_costs:
        return -problem.opening_costs.values
    return None


def append_locations(problem: Problem, centers: Centers, added: Array) -> Centers:
    """Append each of the locations `added`, unless all the sites there are taken."""
    count = len(centers.indices)
    locations = np.concatenate([centers.locations, added])
    indices = find_indices(problem, locations)
    sites = get_sites(problem)
    if sites is None or (find_rows(locations, locations) == np.arange(len(locations))).all():
        return Centers(locations, np.append(centers.indices, indices[count:]))
    if _get_preferences(problem) is None:
        indices = find_site_indices(locations, sites)
        taken = indices[:count]
    else:
        taken = centers.indices
    unused = np.setdiff1d(indices[indices >= 0], taken)
    unused = unused[np.argsort(find_rows(sites[unused], added), kind="stable")]
    return _append_sites(centers, sites, unused)


def _append_sites(centers: Centers, sites: Array, indices: Array) -> Centers:
    locations = np.concatenate([centers.locations, sites[indices]])
    return Centers(locations, np.append(centers.indices, indices))


def append_all_sites(problem: Problem, centers: Centers) -> Centers:
    """Return `centers`, followed by every other listed site."""
    sites = get_sites(problem)
    assert sites is not None
    taken = centers.indices
    if _get_preferences(problem) is None:
        taken = find_site_indices(centers.locations, sites)
    return _append_sites(centers, sites, np.setdiff1d(np.arange(len(sites)), taken))


def list_all_sites(problem: Problem) -> Centers:
    """Return the fixed centers, followed by every other listed site."""
    sites = get_sites(problem)
    assert sites is not None
    fixed = sites[:0] if problem.fixed is None else problem.fixed
    return append_all_sites(problem, locate_centers(problem, fixed))


def locate_centers(problem: Problem, locations: Array) -> Centers:
    """Return the centers at `locations`, without any that would open a site twice."""
    fixed = locations[: problem.fixed_count]
    centers = Centers(fixed, find_indices(problem, fixed))
    if len(locations) == len(fixed):
        return centers
    return append_locations(problem, centers, locations[len(fixed) :])


def append_random_centers(
    problem: Problem, items: Items, centers: Centers, count: int, rng: np.random.Generator
) -> Centers:
    """Add centers near items that are drawn by weight, until there are `count` or no sites left."""
    if (missing_count := count - len(centers.indices)) <= 0:
        return centers
    rows = np.resize(draw_by_weight(items, missing_count, rng)[0], missing_count)
    added = problem.objective.initialize_centers(items, rows, rng)
    centers = append_locations(problem, centers, added)
    if len(centers.indices) < count and (sites := get_sites(problem)) is not None:
        rows = rng.choice(len(sites), min(len(sites), 2 * count), replace=False)
        centers = append_locations(problem, centers, sites[rows])
    return centers.take(slice(count))


def select_largest_sites(problem: Problem, demand: float) -> Centers:
    """Return the fixed centers and the sites of highest capacity, which must be per site.

    There are k in all or, if k is free, as many as `demand` needs.
    """
    centers = list_all_sites(problem)
    capacities = get_limits(problem, centers).capacities
    is_fixed = np.arange(len(capacities)) < problem.fixed_count
    order = np.lexsort((-capacities, ~is_fixed))
    order[: problem.fixed_count].sort()
    count = problem.k
    if problem.is_k_free:
        count = int(np.searchsorted(np.cumsum(capacities[order]), demand)) + 1
    return centers.take(order[: max(count, problem.fixed_count)])


def move_centers(
    problem: Problem, centers: Centers, targets: Array, loads: Array | None = None
) -> Centers:
    """Move each center to its target, if that site is unused and its limits allow any `loads`."""
    if get_sites(problem) is None:
        return Centers(targets, centers.indices)
    is_moved = (find_rows(targets, centers.locations) < 0) & (
        find_rows(targets, targets) == np.arange(len(targets))
    )
    moved = Centers(targets, find_indices(problem, targets))
    if loads is not None:
        is_moved &= get_limits(problem, moved).compute_violations(loads) == 0
    return Centers(
        np.where(is_moved[:, None], targets, centers.locations),
        np.where(is_moved, moved.indices, centers.indices),
    )
