"""A certified lower bound on the optimum: the choice of a method, and its rounding errors."""

from dataclasses import replace

import numpy as np

from pithset.coresets.cell_costs import bound_displacement
from pithset.coresets.cells import (
    MAX_DIMENSION,
    CellBuilder,
    CellMoments,
    Cells,
    compute_distance_error,
    supports_planes,
)
from pithset.coresets.sample_sizes import SamplingParameters
from pithset.coresets.samplers import sample_stratified
from pithset.data import checks
from pithset.data.items import Items
from pithset.metrics.rounding import EPSILON, MIN_NORMAL, ErrorBound
from pithset.objectives.discrete import DiscreteObjective
from pithset.objectives.problem import Problem
from pithset.objectives.solution import Solution
from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array
from pithset.search.bounds.column_generation import generate_columns
from pithset.search.bounds.parameters import BOUNDS, GenerationSchedule
from pithset.search.bounds.proximal_dual import ProximalDual
from pithset.search.bounds.site_bound import compute_site_bound
from pithset.search.bounds.site_pricing import BoxPricer, ListPricer, Pricer
from pithset.search.swaps.center_count import estimate_center_count
from pithset.search.swaps.site_costs import list_distinct_sites
from pithset.search.uncapacitated.solver import solve_uncapacitated

# The entries of a stored cost matrix, sparse and dense. Beyond them, the sites are priced in
# passes, and the documented limit of `lower_bound` is the estimated nanoseconds of one pass.
MAX_SPARSE_COSTS = 40_000_000
MAX_DENSE_COSTS = 2_000_000_000
MAX_PASS_WORK = 3e10
_MIN_CELLS_PER_CENTER = 100  # With fewer, their displacement would make a stored bound useless.
MAX_TOTAL_COST = 1e290  # Sums of multipliers and gains must not overflow.
MIN_TOTAL_WEIGHT = 1e-280  # Subnormal weights, which are dropped, are negligible beside it.

# These factors on the error of a total cost cover the distances that are compared but not stored:
# those that set an item's maximum multiplier, and those of the triangle inequality.
_RELATIVE_ERROR_FACTOR = 4
_ABSOLUTE_ERROR_FACTOR = 16
# `cost` lets the weight of the outliers exceed its limit by this fraction.
_OUTLIER_WEIGHT_TOLERANCE = 1e-9
# The relative error of a few arithmetic operations.
_ROUNDING_MARGIN = 4 * EPSILON


def compute_lower_bound(
    problem: Problem, items: Items, seed: int | None, moments: CellMoments | None = None
) -> float:
    """Return a lower bound on the uncapacitated optimum, which also holds under capacities.

    If `moments` is not None, `items` are cells, and the bound is for the points in them.
    """
    if (total_weight := items.weights.sum()) < MIN_TOTAL_WEIGHT:
        raise InputError(
            f"weights sum to {total_weight:g}, and lower_bound requires at least "
            f"{MIN_TOTAL_WEIGHT:g}; rescale them"
        )
    if problem.opening_costs is not None:
        return _bound_with_opening_costs(problem, items, seed)
    return _compute_bound(problem, items, moments, seed)


def compute_quick_bound(problem: Problem, points: Items, moments: CellMoments | None) -> float:
    """Return a rough lower bound for free centers, or 0 if the costs are beyond float64's range."""
    if points.weights.sum() < MIN_TOTAL_WEIGHT:
        return 0.0
    try:
        return _compute_bound(problem, points, moments, 0, is_quick=True)
    except _CostRangeError:
        return 0.0


def count_cells(k: int, dimension: int) -> int:
    """Return the number of cells by which a lower bound replaces more points."""
    return min(BOUNDS.cell_count.compute_size(k) * max(1, dimension - 1), BOUNDS.max_cell_count)


def bound_original_cost(summary_cost: float, relative: float, absolute: float) -> float:
    """Return a lower bound on any cost within `relative * cost + absolute` of `summary_cost`."""
    return float(max(0.0, (summary_cost - absolute) / (1 + relative) * (1 - _ROUNDING_MARGIN)))


class _CostRangeError(InputError):
    """The sums in a bound could overflow."""


def _bound_with_opening_costs(problem: Problem, items: Items, seed: int | None) -> float:
    assert problem.opening_costs is not None
    if problem.is_k_free:
        if problem.objective.get_sites(items) is None:
            return _bound_free_centers_and_k(problem, items, seed)
        k = estimate_center_count(problem, items, checks.create_rng(seed))
        return _compute_bound(replace(problem, k=k), items, None, seed)
    if problem.has_site_costs:
        return _compute_bound(problem, items, None, seed)
    bound = _compute_bound(replace(problem, opening_costs=None), items, None, seed)
    # A fit has fewer than k centers only if there are fewer distinct items or sites.
    sites = problem.objective.get_sites(items)
    center_count = min(problem.k, len(items.merge_duplicates()))
    if sites is not None:
        center_count = min(center_count, len(list_distinct_sites(problem, sites)))
    return bound_original_cost(bound + center_count * float(problem.opening_costs.values), 0, 0)


def _bound_free_centers_and_k(problem: Problem, items: Items, seed: int | None) -> float:
    """Start from the best known number of centers, and bound the total for every number."""
    assert problem.opening_costs is not None
    center_cost = float(problem.opening_costs.values)
    solution = _solve_problem(problem, items, seed)
    # The multipliers start from the items' costs, which must not all be 0.
    k = max(len(solution.centers) - (solution.cost == 0), problem.fixed_count + 1)
    fixed_k_problem = replace(problem, k=k, opening_costs=None, is_k_free=False)
    bound = _compute_bound(fixed_k_problem, items, None, seed, center_cost=center_cost)
    return bound_original_cost(max(bound + problem.fixed_count * center_cost, center_cost), 0, 0)


def _compute_bound(
    problem: Problem,
    items: Items,
    moments: CellMoments | None,
    seed: int | None,
    is_quick: bool = False,
    center_cost: float | None = None,
) -> float:
    """Replace many points by cells, and choose between a stored matrix and column generation."""
    # The bound is computed in float64, but must also hold for a cost that is computed in float32.
    problem, error = _allow_for_rounding(problem, items, moments)
    objective = problem.objective
    if items.locations.dtype == np.float32:
        items = items.replace_locations(items.locations.astype(np.float64))
    sites = objective.get_sites(items)
    has_planes = supports_planes(objective.metric, items.dimension)
    _check_scope(problem, items, has_planes, sites)
    if items.weights.min() < MIN_NORMAL:  # A subnormal weight times probability is inexact.
        rows = np.flatnonzero(items.weights >= MIN_NORMAL)
        items, moments = items.take(rows), moments and moments.take(rows)
    cell_count = count_cells(problem.k, items.dimension)
    if is_quick:
        cell_count = BOUNDS.quick_cell_count.compute_size(problem.k)
    if sites is not None and (len(sites) <= cell_count or not has_planes or problem.opening_costs):
        sites = list_distinct_sites(problem, sites)
    if sites is not None and problem.opening_costs:  # Only a stored matrix supports them.
        cell_count = _count_storable_items(problem, sites)
        _check_stored_size(problem, items, sites, has_planes)
    if has_planes and items.is_certain and len(items) > cell_count:
        items, moments = CellBuilder(objective, items, moments).build_cells(cell_count)
        if sites is not None:  # The means of cells are not medoids.
            objective = DiscreteObjective(objective.base, sites, objective.sites_include_locations)
            problem = replace(problem, objective=objective)
    elif moments is None:
        items = items.merge_duplicates()
    is_stored = sites is not None and _should_store(problem, items, moments, sites)
    if sites is not None and not (is_stored or has_planes):
        _check_pass_work(problem, items, sites)
    solution = _solve_problem(problem, items, seed)
    if solution.total_cost == 0:
        return 0.0
    if sites is None or not is_stored:
        schedule = BOUNDS.quick_schedule if is_quick else BOUNDS.schedule
        dual = ProximalDual(problem, items, solution, moments, center_cost)
        return error.round_down(_maximize_dual(dual, moments, sites, schedule, seed))
    bound = error.round_down(compute_site_bound(problem, items, solution, sites))
    displacement = bound_displacement(objective, Cells(items, moments)) if moments else 0.0
    return bound_original_cost(bound, 0.0, displacement)


def _allow_for_rounding(
    problem: Problem, items: Items, moments: CellMoments | None
) -> tuple[Problem, ErrorBound]:
    """Return a problem that tolerates rounded weights, and the rounding error of its costs."""
    weight_error = 2 * moments.weight_error if moments else 0.0
    # Rounded weights also shift the weight of the outliers.
    tolerance = _OUTLIER_WEIGHT_TOLERANCE + 2 * (len(items) * _ROUNDING_MARGIN + weight_error)
    # The error of the sum also covers the rounding of merged weights.
    relative, absolute = compute_distance_error(problem.objective.metric, items, moments)
    cost_error = ErrorBound(relative, absolute**problem.objective.power)
    relative, absolute = cost_error.propagate_to_sum(items.weights)
    error = ErrorBound(
        _RELATIVE_ERROR_FACTOR * relative + weight_error, _ABSOLUTE_ERROR_FACTOR * absolute
    )
    return replace(problem, outliers=min(problem.outliers * (1 + tolerance), 1.0)), error


def _maximize_dual(
    dual: ProximalDual,
    moments: CellMoments | None,
    sites: Array | None,
    schedule: GenerationSchedule,
    seed: int | None,
) -> float:
    """Run column generation, first on a coreset if there are many items that are not cells."""
    problem, items, solution = dual.problem, dual.items, dual.solution
    rng = checks.create_rng(seed)
    size = BOUNDS.sample_size.compute_size(problem.k)
    is_large = len(items) > BOUNDS.min_item_ratio * size or (
        len(items) > size and items.location_count > BOUNDS.min_location_ratio * size
    )
    has_cells = items.is_certain and supports_planes(problem.objective.metric, items.dimension)
    if is_large and not has_cells:
        sample = sample_stratified(problem, items, SamplingParameters(size), rng, solution).items
        sample = sample.take(np.flatnonzero(sample.weights > 0))
        if (start := problem.assign_items(sample, solution.centers)).cost > 0:
            source = ProximalDual(problem, sample, start, None, dual.center_cost)
            generate_columns(
                source, _create_pricer(source, None, sites), BOUNDS.sample_schedule, rng
            )
            dual.lift_multipliers(source)
            schedule = BOUNDS.lifted_schedule
    return generate_columns(dual, _create_pricer(dual, moments, sites), schedule, rng)


def _check_scope(problem: Problem, items: Items, has_planes: bool, sites: Array | None) -> None:
    objective = problem.objective
    if objective.power == 2:
        if problem.opening_costs is not None:
            raise InputError(
                "lower_bound supports objective='kmeans' and opening_cost among listed sites only "
                "with k and one number"
            )
        if not (has_planes and items.is_certain):
            raise InputError(
                f"lower_bound supports objective={objective.name!r} for certain points in up to "
                f"{MAX_DIMENSION} dimensions; got "
                f"{'points' if items.is_certain else 'uncertain items'} in {items.dimension}"
            )
        points = [rows for rows in (items.locations, sites, problem.fixed) if rows is not None]
        diameter = 4 * max(max(rows.max(), -rows.min()) for rows in points)
        _check_cost(float(items.weights.sum()) * float(diameter) ** 2, "the cost can reach")
    elif sites is None and not has_planes:
        raise InputError(
            f"lower_bound supports free centers in up to {MAX_DIMENSION} dimensions of a true "
            f"metric; got {items.dimension} dimensions and metric={objective.metric.name!r}. "
            "Pass candidates or medoids=True to bound the best choice among those sites"
        )


def _check_cost(cost: float, subject: str) -> None:
    if not cost <= MAX_TOTAL_COST:
        raise _CostRangeError(
            f"{subject} {cost:g}, and lower_bound requires at most "
            f"{MAX_TOTAL_COST:g}; rescale the weights or the distances"
        )


def _estimate_pass_work(problem: Problem, items: Items, sites: Array) -> float:
    return len(items) * problem.objective.metric.estimate_work(items, len(sites))


def _count_storable_items(problem: Problem, sites: Array) -> int:
    max_costs = min(MAX_SPARSE_COSTS * max(1, problem.k / BOUNDS.depth), MAX_DENSE_COSTS)
    return int(max_costs / len(sites))


def _should_store(
    problem: Problem, items: Items, moments: CellMoments | None, sites: Array
) -> bool:
    """Return whether the cost matrix is small, or fits in memory and is slow to compute again."""
    if problem.opening_costs is not None:
        return True
    if (
        moments
        or problem.objective.power != 1
        or len(items) > _count_storable_items(problem, sites)
    ):
        return False
    is_slow = _estimate_pass_work(problem, items, sites) > BOUNDS.stored_pass_work
    if is_slow and not problem.objective.metric.has_free_centers:
        return True
    entry_count = len(items) * len(sites) * min(1, BOUNDS.depth / problem.k)
    # Only column generation optimizes the threshold of the outliers.
    return entry_count <= BOUNDS.stored_entry_count and not problem.outliers


def _check_stored_size(problem: Problem, items: Items, sites: Array, has_planes: bool) -> None:
    max_count = _count_storable_items(problem, sites)
    if not (has_planes and items.is_certain and max_count >= _MIN_CELLS_PER_CENTER * problem.k):
        _check_item_count(problem, items, sites, max_count)


def _check_pass_work(problem: Problem, items: Items, sites: Array) -> None:
    max_count = int(len(items) * MAX_PASS_WORK / _estimate_pass_work(problem, items, sites))
    _check_item_count(problem, items, sites, max(max_count, _count_storable_items(problem, sites)))


def _check_item_count(problem: Problem, items: Items, sites: Array, max_count: int) -> None:
    if len(items) > max_count:
        raise InputError(
            f"lower_bound is limited to {max_count:,} of these items with "
            f"{len(sites):,} sites and k={problem.k}; got {len(items):,}. Pass fewer candidates"
        )


def _solve_problem(problem: Problem, items: Items, seed: int | None) -> Solution:
    """Return a solution from which the multipliers start."""
    solution = solve_uncapacitated(problem, items, 1, seed)
    if solution.unreachable_count:
        raise InputError(
            f"no bound: the search found no k={problem.k} sites that reach every client; "
            f"{solution.unreachable_count:,} remain unreachable"
        )
    _check_cost(solution.total_cost, "the cost is")
    return solution


def _create_pricer(dual: ProximalDual, moments: CellMoments | None, sites: Array | None) -> Pricer:
    objective, items = dual.problem.objective, dual.items
    if supports_planes(objective.metric, items.dimension):
        return BoxPricer(objective, items, moments, sites)
    assert sites is not None
    return ListPricer(objective, items, dual.solution.centers, sites)
