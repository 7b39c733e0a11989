"""Check a solution against every constraint of its problem, from its centers and labels alone."""

import numpy as np

from pithset.data.groups import find_rows, sum_by_label
from pithset.data.items import Items
from pithset.objectives.problem import Problem
from pithset.objectives.solution import Solution
from pithset.runtime.kernels import Array
from pithset.search.capacitated.sites import find_indices

# The fraction of a limit by which rounding in a sum may exceed it. The solvers allow less.
_TOLERANCE = 2e-9


def find_violations(
    problem: Problem, items: Items, solution: Solution, outlier_mask: Array | None = None
) -> list[str]:
    """Return the names of the violated constraints. Each is an option, except for "routes".

    An item is an outlier if it is in `outlier_mask` or has label -1. A problem without constraints
    on the assignment takes no pass over the items.
    """
    centers, labels = solution.centers, solution.labels
    if outlier_mask is not None:
        labels = np.where(outlier_mask, np.int32(-1), labels)
    is_violated = {
        "k": len(centers) > problem.k,
        "fixed": problem.fixed is not None and (find_rows(problem.fixed, centers) < 0).any(),
        "routes": solution.unreachable_count > 0 and outlier_mask is None,
        "candidates": _has_repeated_sites(problem, items, centers),
    }
    is_required = None
    if outlier_mask is not None or problem.capacities is not None:
        allowance = problem.outliers * items.weights.sum() * (1 + _TOLERANCE)
        is_violated["outliers"] = items.weights[labels < 0].sum() > allowance
        is_required = (items.weights > 0) & (labels >= 0)
    if (capacities := problem.capacities) is not None:
        demands = capacities.get_demands(items)
        indices = solution.site_indices
        indices = find_indices(problem, centers) if indices is None else indices
        limits = capacities.get_limits(indices)
        loads = sum_by_label(labels, demands, len(centers))
        is_violated["capacity"] = (loads > limits.capacities * (1 + _TOLERANCE)).any()
        is_violated["min_load"] = (loads < limits.min_loads * (1 - _TOLERANCE)).any()
        is_violated["candidates"] |= _has_invalid_sites(problem, centers, indices)
        is_required = ((items.weights > 0) | (demands > 0)) & (labels >= 0)
    if is_required is not None:
        is_violated["routes"] = np.isinf(solution.costs[is_required]).any()
    if (level := problem.service_level) is not None:
        is_distant = level.find_distant_items(problem.objective, items, labels, centers)
        is_violated["service_level"] = items.weights[is_distant].sum() > level.compute_allowance(
            items
        )
    return [name for name in is_violated if is_violated[name]]


def _has_repeated_sites(problem: Problem, items: Items, centers: Array) -> bool:
    """Return whether a location has more centers than it has sites, or than `fixed` lists."""
    counts = np.bincount(find_rows(centers, centers), minlength=len(centers))
    if counts.max(initial=0) <= 1:
        return False
    site_values = problem.capacities or problem.opening_costs
    sites = problem.objective.get_sites(items) if site_values is None else site_values.sites
    if sites is None:
        return False
    site_counts, fixed_counts = (
        np.bincount(find_rows(rows, centers) + 1, minlength=len(centers) + 1)[1:]
        for rows in (sites, centers[:0] if problem.fixed is None else problem.fixed)
    )
    return bool((counts > np.maximum(site_counts, fixed_counts)).any())


def _has_invalid_sites(problem: Problem, centers: Array, indices: Array) -> bool:
    """Return whether a center is not at its site, or a site with its own values opens twice."""
    assert problem.capacities is not None
    if (sites := problem.capacities.sites) is None:
        return False
    is_indexed = indices >= 0
    allowed = sites if problem.fixed is None else np.concatenate([problem.fixed, sites])
    return bool(
        (find_rows(centers, allowed) < 0).any()
        or (sites[indices[is_indexed]] != centers[is_indexed]).any()
        or (not problem.capacities.is_uniform and len(np.unique(indices)) < len(indices))
    )
