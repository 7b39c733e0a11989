"""Fit a dataset in memory, and report the result or the reason that there is none."""

import os
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from pithset.api.load_errors import build_capacity_error
from pithset.data.groups import find_rows, sum_by_label
from pithset.inputs.dataset import Dataset
from pithset.inputs.previous import PreviousPlan, apply_previous_plan, read_previous
from pithset.inputs.problem import FitOptions, build_problem, get_user_site_items, get_user_sites
from pithset.inputs.sites import find_center_names, list_named_sites
from pithset.objectives.penalized import replace_penalties
from pithset.objectives.problem import Problem
from pithset.objectives.sites import find_item_indices, find_site_indices
from pithset.objectives.solution import Solution
from pithset.results.assignment import build_assignment
from pithset.results.clustering import Clustering
from pithset.results.fit_classes import build_clustering
from pithset.results.fit_options import SiteOptions, describe_options
from pithset.runtime.errors import FewCentersWarning, UnreachableError
from pithset.runtime.kernels import Array
from pithset.search.capacitated.sites import find_indices
from pithset.search.relabeling import keep_previous_labels
from pithset.search.solver import SolverFailure, SolverResult, solve_problem
from pithset.search.uncapacitated.solver import solve_uncapacitated
from pithset.search.verification import find_violations

_PACKAGE_PREFIX = f"{Path(__file__).parents[1]}{os.sep}"
_WEIGHT_TOLERANCE = 1e-9  # Relative; covers the rounding of a sum of weights.


def fit_dataset(dataset: Dataset, options: FitOptions) -> Clustering:
    """Solve the problem that `options` describe on all of `dataset`."""
    if options.max_distance is not None or options.previous is not None:
        # Whether a distance is within the limit, or a center has moved, must not depend on float32.
        dataset = dataset.promote_to_float64()
    problem = build_problem(dataset, options)
    named_sites = list_named_sites(dataset, options.candidates, options.fixed)
    plan = read_previous(dataset, options.previous, options.reassignment_cost, named_sites)
    if plan is not None:
        reassignment_cost = options.reassignment_cost / options.unit_cost
        problem, items = apply_previous_plan(problem, dataset.items, plan, reassignment_cost)
        dataset = replace(dataset, items=items)
    _check_route_counts(dataset, problem)
    result = solve_problem(problem, dataset.items, dataset.masses, options.effort, options.seed)
    if isinstance(result, SolverFailure):
        _raise_failure(dataset, problem, result, options.seed)
    fit = build_fit(dataset, problem, result, options.medoids, plan, float(options.unit_cost))
    if len(fit.centers) < problem.k and not problem.is_k_free:
        _explain_few_centers(problem, len(fit.centers), result.solution.cost)
    names = find_center_names(
        dataset, options.candidates, options.fixed, fit.centers, fit.center_indices
    )
    return replace(
        fit,
        names=names,
        _ambiguous_names=named_sites.select_ambiguous_names(names),
        _options=describe_options(options),
        _site_options=SiteOptions(options.candidates, options.fixed, problem.opening_costs),
    )


def build_fit(
    dataset: Dataset,
    problem: Problem,
    result: SolverResult,
    medoids: bool = False,
    plan: PreviousPlan | None = None,
    unit_cost: float = 1.0,
) -> Clustering:
    """Convert a solver's result, or raise if some items have no route."""
    solution = result.solution
    if solution.unreachable_count:
        _check_routes_to_sites(dataset, problem, solution)
    if solution.is_infeasible:
        _raise_too_few_centers(dataset, problem, solution)
    has_few_centers = len(solution.centers) < problem.k and not problem.is_k_free
    if has_few_centers and (sites := get_user_sites(dataset, problem)) is not None:
        solution = _open_unused_sites(dataset, problem, solution, sites, medoids)
    # Limits per center belong to the labels, which must then stay as they are.
    if plan is not None and not (problem.capacities and problem.capacities.is_per_center):
        solution = keep_previous_labels(solution, *plan)
    _verify_solution(dataset, problem, solution, result.outlier_mask)
    solution, reassignment_cost = _remove_penalties(problem, dataset, solution, result.outlier_mask)
    center_indices = _find_center_sites(dataset, problem, solution)
    opening_cost = problem.compute_opening_cost(solution.centers)
    if problem.opening_costs is not None and problem.has_site_costs:
        opening_cost = float(problem.opening_costs.values[center_indices].sum())
    objective = problem.objective.name
    return build_clustering(
        dataset,
        objective,
        solution.centers,
        build_assignment(dataset, objective, solution, result.outlier_mask),
        center_indices=center_indices,
        lower_bound=result.lower_bound,
        opening_cost=unit_cost * opening_cost,
        reassignment_cost=unit_cost * reassignment_cost,
        max_distance=problem.service_level and problem.service_level.max_distance,
        _unit_cost=unit_cost,
        _outliers=problem.outliers,
        **_get_load_fields(problem, solution),
    )


def _get_load_fields(problem: Problem, solution: Solution) -> dict[str, Any]:
    """Return the fields of a fit that `demand`, `capacity` and `min_load` set."""
    if (capacities := problem.capacities) is None:
        return {}
    indices = solution.site_indices
    limits = capacities.get_limits(
        find_indices(problem, solution.centers) if indices is None else indices
    )
    loads = None
    if capacities.demands is not None:
        loads = sum_by_label(solution.labels, capacities.demands, len(solution.centers))
    return {
        "capacities": limits.capacities if np.isfinite(limits.capacities).all() else None,
        "min_loads": limits.min_loads if capacities.limits.min_loads.any() else None,
        "_demand_loads": loads,
        "_demands": None if capacities.demands is None else capacities.demands.copy(),
    }


def _find_center_sites(dataset: Dataset, problem: Problem, solution: Solution) -> Array | None:
    """Return each center's index in `get_user_sites`, or -1 for a fixed center that is absent."""
    if (sites := get_user_site_items(dataset, problem)) is None:
        return None
    is_per_center = problem.capacities is not None and problem.capacities.is_per_center
    if solution.site_indices is not None and not is_per_center:
        return solution.site_indices
    if problem.opening_costs is not None:
        return problem.opening_costs.find_sites(solution.centers)
    if sites is dataset.items and problem.capacities is None and problem.fixed is None:
        return find_item_indices(solution.centers, sites)  # These centers are distinct.
    return find_site_indices(solution.centers, sites.locations)


def _remove_penalties(
    problem: Problem, dataset: Dataset, solution: Solution, outlier_mask: Array | None
) -> tuple[Solution, float]:
    """Return `solution` with the plain costs of its labels, and its cost of reassignments."""
    if (penalties := problem.objective.penalties) is None:
        return solution, 0.0
    items, centers, labels = dataset.items, solution.centers, solution.labels
    if outlier_mask is not None:
        labels = np.where(outlier_mask, np.int32(-1), labels)
    plain = replace_penalties(problem.objective, None)
    costs = plain.compute_assigned_costs(items, labels, centers)
    solution = replace(solution, labels=labels, costs=costs, cost=items.compute_weighted_sum(costs))
    if items.previous_labels is None:
        return solution, 0.0
    is_reassigned = penalties.find_reassignments(items.previous_labels, centers, labels)
    return solution, penalties.reassignment_cost * float(items.weights[is_reassigned].sum())


def _verify_solution(
    dataset: Dataset, problem: Problem, solution: Solution, outlier_mask: Array | None
) -> None:
    """Raise unless `solution` satisfies all constraints. `build_assignment` reports the routes."""
    violations = find_violations(problem, dataset.items, solution, outlier_mask)
    if "service_level" in violations:
        _raise_distant_items(dataset, problem, SolverResult(solution, outlier_mask))
    if set(violations) - {"routes"}:
        raise RuntimeError(f"internal error: the solution violates {' and '.join(violations)}")


def _raise_distant_items(
    dataset: Dataset, problem: Problem, result: SolverResult, is_infeasible: bool = False
) -> NoReturn:
    """Report that more weight is beyond `max_distance` than `service_level` allows."""
    level = problem.service_level
    assert level is not None
    items, solution = dataset.items, result.solution
    is_distant = level.find_distant_items(
        problem.objective, items, solution.labels, solution.centers
    )
    is_distant &= items.weights > 0
    if result.outlier_mask is not None:
        is_distant &= ~result.outlier_mask
    indices = np.flatnonzero(is_distant)
    fraction = 1 - items.weights[indices].sum() / items.weights.sum()
    conclusion = (
        f"it is proved that no {_describe_centers(problem)} reach service_level={level.fraction:g}"
        if is_infeasible
        else f"a solution with service_level={level.fraction:g} may exist, so raise effort"
    )
    target = (
        f"the {len(solution.centers)} centers found, which reach {fraction:.6g} of the weight; "
        f"{conclusion}"
    )
    limit = f"max_distance={level.max_distance:g}"
    raise UnreachableError(dataset.get_item_names(indices), target, is_infeasible, limit)


def _raise_failure(
    dataset: Dataset, problem: Problem, failure: SolverFailure, seed: int | None
) -> NoReturn:
    """Raise the error that names the constraints for which the search found no solution."""
    conflict = failure.conflict
    if not {"capacity", "min_load"} & {*conflict}:
        nearest = failure.nearest or solve_uncapacitated(problem, dataset.items, 1, seed)
        if nearest.unreachable_count:
            _check_routes_to_sites(dataset, problem, nearest)
            if nearest.is_infeasible or conflict:
                _raise_too_few_centers(dataset, problem, nearest)
            is_unreachable = np.isinf(nearest.costs) & (nearest.served_items.weights > 0)
            names = dataset.get_item_names(np.flatnonzero(is_unreachable))
            target = (
                f"the {len(nearest.centers)} centers found; other centers may reach every client"
            )
            raise UnreachableError(names, target, False, _describe_distance_limit(problem))
        if failure.nearest is not None:
            _raise_distant_items(dataset, problem, SolverResult(nearest, None), bool(conflict))
    raise build_capacity_error(problem, dataset.items, conflict)


def _check_route_counts(dataset: Dataset, problem: Problem) -> None:
    """Raise before the search if any k sites have fewer routes than there are clients."""
    items = dataset.items
    route_counts = dataset.metric.count_routes()
    if route_counts is None or problem.outliers or not items.is_certain:
        return
    sites = np.argsort(-route_counts, kind="stable")[: problem.k]
    if route_counts[sites].sum() < len(np.unique(items.locations[items.weights > 0])):
        solution = problem.assign_items(items, sites[:, None])
        _check_routes_to_sites(dataset, problem, solution)
        indices = np.flatnonzero(np.isinf(solution.costs) & (items.weights > 0))
        target = f"the k={problem.k} sites with the most routes, and no k sites reach every client"
        limit = _describe_distance_limit(problem)
        raise UnreachableError(dataset.get_item_names(indices), target, limit=limit)


def _check_routes_to_sites(dataset: Dataset, problem: Problem, solution: Solution) -> None:
    """Raise if more items than can be outliers have no route to any site at all."""
    items = dataset.items
    sites = problem.objective.get_sites(items)
    if sites is None or problem.objective.sites_include_locations:
        return
    indices = np.flatnonzero(np.isinf(solution.costs) & (items.weights > 0))
    costs = problem.objective.find_nearest_centers(items.take(indices), sites)[1]
    if len(indices := indices[np.isinf(costs)]):
        outlier_budget = problem.outliers * items.weights.sum() * (1 + _WEIGHT_TOLERANCE)
        if items.weights[indices].sum() > outlier_budget:
            limit = _describe_distance_limit(problem)
            raise UnreachableError(dataset.get_item_names(indices), "any site", limit=limit)


def _raise_too_few_centers(dataset: Dataset, problem: Problem, solution: Solution) -> NoReturn:
    """Raise the error for a proof that every `problem.k` centers leave some item unreachable."""
    indices = np.flatnonzero(np.isinf(solution.costs) & (dataset.items.weights > 0))
    clients = f"all but outliers={problem.outliers:g}" if problem.outliers else "every client"
    target = f"the centers found; it is proved that no {_describe_centers(problem)} reach {clients}"
    limit = _describe_distance_limit(problem)
    raise UnreachableError(dataset.get_item_names(indices), target, limit=limit)


def _describe_centers(problem: Problem) -> str:
    return "centers" if problem.is_k_free else f"k={problem.k} centers"


def _describe_distance_limit(problem: Problem) -> str | None:
    level = problem.service_level
    return f"max_distance={level.max_distance:g}" if level and level.fraction == 1 else None


def append_unused_sites(centers: Array, sites: Array, k: int) -> Array:
    """Return `centers`, followed by enough other distinct `sites` to make at least `k`."""
    first_indices = np.sort(np.unique(sites, axis=0, return_index=True)[1])
    distinct_sites = sites[first_indices[: 2 * k]]
    return np.concatenate([centers, distinct_sites[find_rows(distinct_sites, centers) < 0]])


def _open_unused_sites(
    dataset: Dataset, problem: Problem, solution: Solution, sites: Array, medoids: bool
) -> Solution:
    """Open further sites until there are k. Only items of weight 0 can gain from them."""
    centers = append_unused_sites(solution.centers, sites, problem.k)
    if medoids:
        # A medoid belongs to its own cluster, so a site that duplicates another center is omitted.
        is_kept = np.arange(len(centers)) < len(solution.centers)
        is_kept[problem.objective.find_nearest_centers(dataset.items, centers)[0]] = True
        centers = centers[is_kept]
    centers = centers[: problem.k]
    if len(indices := np.flatnonzero(dataset.items.weights == 0)):
        nearest = problem.objective.find_nearest_centers(dataset.items.take(indices), centers)
        solution.labels[indices], solution.costs[indices] = nearest
    return replace(solution, centers=centers)


def _explain_few_centers(problem: Problem, center_count: int, cost: float) -> None:
    noun = problem.objective.base.center_noun
    reason = "more would not lower the cost"
    if cost == 0 and noun == "centers" and not (problem.outliers or problem.fixed_count):
        reason = f"only {center_count} distinct points exist"
    warn_of_few_centers(center_count, problem.k, reason, noun)


def warn_of_few_centers(center_count: int, k: int, reason: str, noun: str = "centers") -> None:
    warnings.warn(
        f"returning {center_count} {noun} for k={k}: {reason}",
        FewCentersWarning,
        skip_file_prefixes=(_PACKAGE_PREFIX,),
    )
