"""Validate `demand`, `capacity` and `min_load`, and reject those that are plainly infeasible."""

from dataclasses import replace
from typing import Any

import numpy as np

from pithset.data import checks
from pithset.inputs.dataset import Dataset
from pithset.inputs.planning import check_non_negative_number
from pithset.objectives.capacities import CAPACITY_TOLERANCE, Capacities, LoadLimits
from pithset.objectives.problem import Problem
from pithset.objectives.sites import find_site_indices
from pithset.runtime.errors import CapacityError, InputError
from pithset.runtime.kernels import Array
from pithset.search.capacitated.sites import find_indices

MAX_CAPACITATED_CENTERS = 5000


def read_demands(dataset: Dataset, demand: Any, outliers: float) -> Array | None:
    """Return each item's expected demand, or None if `demand` is None."""
    if demand is None:
        return None
    if outliers:
        raise InputError(
            f"demand cannot be combined with outliers={outliers:g}; pass the demands as weights"
        )
    if dataset.coreset is not None or dataset.is_flattened:
        raise InputError(
            "demand requires the original items, not a Coreset or the unassigned problem"
        )
    count = len(dataset.items)
    if np.ndim(demand) == 0:
        demand = np.full(count, _read_number(demand, "demand"))
    demand = dataset.align_item_values(demand, "demand")
    demands = checks.check_non_negative_array(demand, count, "demand", allow_all_zero=True)
    return demands if dataset.masses is None else demands * dataset.masses


def read_capacities(
    dataset: Dataset,
    problem: Problem,
    sites: Array | None,
    capacity: Any,
    min_load: Any,
    demand: Any,
) -> Capacities:
    """Return the limits, which are numbers or have one value per row of `sites` or per center."""
    if not problem.is_k_free:
        checks.check_integer(problem.k, "with load limits, k", maximum=MAX_CAPACITATED_CENTERS)
    demands = read_demands(dataset, demand, problem.outliers)
    shapes = {np.shape(capacity), np.shape(min_load)} - {()}
    if problem.fixed_count == problem.k and shapes == {(problem.k,)}:
        sites = sites if sites is not None and len(sites) == problem.k else None
    limits = LoadLimits(
        *np.broadcast_arrays(
            np.array(0.0)
            if min_load is None
            else _read_limit(problem, sites, min_load, "min_load"),
            np.array(np.inf)
            if capacity is None
            else _read_limit(problem, sites, capacity, "capacity"),
        )
    )
    if (is_reversed := np.ravel(limits.min_loads > limits.capacities)).any():
        index = is_reversed.argmax()
        raise InputError(
            f"min_load={limits.min_loads.flat[index]:g} exceeds "
            f"capacity={limits.capacities.flat[index]:g}" + f" in row {index}" * bool(shapes)
        )
    capacities = Capacities(limits, sites, demands)
    if shapes and sites is not None and problem.fixed is not None:
        _check_fixed_sites(problem.fixed, sites, limits.capacities)
    _check_demands(dataset, replace(problem, capacities=capacities))
    return capacities


def _read_number(value: Any, name: str) -> float:
    return check_non_negative_number(float(checks.check_float_array(value, name)), name)


def _read_limit(problem: Problem, sites: Array | None, values: Any, name: str) -> Array:
    if np.ndim(values) == 0:
        return np.array(_read_number(values, name))
    if sites is None and (problem.is_k_free or np.shape(values) != (problem.k,)):
        per_center = "" if problem.is_k_free else f", or one for each of the k={problem.k} centers"
        raise InputError(
            f"{name} has shape {np.shape(values)}, but one value per site requires candidates; "
            f"otherwise pass one number{per_center}"
        )
    count = problem.k if sites is None else len(sites)
    return checks.check_non_negative_array(values, count, name, "site", name == "min_load")


def _check_fixed_sites(fixed: Array, sites: Array, capacities: Array) -> None:
    """Raise unless each fixed center has a site of its own."""
    indices = find_site_indices(fixed, sites, capacities)
    if (indices < 0).any():
        raise InputError(
            "with one capacity or min_load per site, every fixed center must be among the sites; "
            f"row {indices.argmin()} of fixed is not"
        )
    distinct_indices, counts = np.unique(indices, return_counts=True)
    if (counts > 1).any():
        raise InputError(
            "with one capacity or min_load per site, each site opens at most once; "
            f"fixed has {counts.max()} centers at site {distinct_indices[counts.argmax()]}"
        )


def _check_demands(dataset: Dataset, problem: Problem) -> None:
    """Raise if no choice of centers can hold the total demand or one item, or be filled by it."""
    assert problem.capacities is not None
    demands = problem.capacities.get_demands(dataset.items)
    total = demands.sum()
    outlier_budget = problem.outliers * total
    limits = _select_loosest_limits(problem)
    min_loads, capacities = limits.add_tolerance()
    centers = "all sites" if problem.is_k_free else f"k={problem.k} centers"
    if total - outlier_budget > capacities.sum():
        raise CapacityError(
            f"demand {total - outlier_budget:.10g} exceeds {limits.capacities.sum():.10g}, "
            f"the maximum total capacity of {centers}"
        )
    if demands[demands > capacities.max()].sum() > outlier_budget * (1 + CAPACITY_TOLERANCE):
        (name,) = dataset.get_item_names(demands.argmax(0, keepdims=True))
        raise CapacityError(
            f"item {name!r} has demand {demands.max():g}, which exceeds the capacity "
            f"{capacities.max():g}; an item is never split"
        )
    if total - outlier_budget > MAX_CAPACITATED_CENTERS * capacities.max():
        raise InputError(
            f"demand {total:.10g} needs more than {MAX_CAPACITATED_CENTERS:,} centers of capacity "
            f"{capacities.max():g}, which is the limit with capacities"
        )
    count = max(1, problem.fixed_count) if problem.is_k_free else problem.k
    if min_loads[:count].sum() > total:
        raise CapacityError(
            f"demand {total:.10g} is below {limits.min_loads[:count].sum():.10g}, "
            f"the least total min_load of {count} centers"
        )
    min_loads, capacities = limits.round_to_demands(demands).add_tolerance()
    if total - outlier_budget > capacities.sum():
        name = "capacity"
    elif min_loads[:count].sum() > total:
        name = "min_load"
    else:
        return
    raise CapacityError(
        f"{centers} cannot serve the demand {total:.10g} within {name} without splitting an item"
    )


def _select_loosest_limits(problem: Problem) -> LoadLimits:
    """Return the limits of the fixed centers, and then the lowest minima and highest capacities."""
    capacities = problem.capacities
    assert capacities is not None
    if capacities.is_uniform or capacities.sites is None:
        return capacities.get_limits(np.arange(problem.k))
    is_fixed = np.zeros(len(capacities.sites), np.bool_)
    if problem.fixed is not None:
        is_fixed[find_indices(problem, problem.fixed)] = True
    min_loads, maxima = capacities.limits
    return LoadLimits(
        min_loads[np.lexsort((min_loads, ~is_fixed))], maxima[np.lexsort((-maxima, ~is_fixed))]
    ).take(slice(problem.k))
