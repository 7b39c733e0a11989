"""The constructions behind `coreset`, one for each value of `method`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pithset.api.ring_constructions import RingSampler
from pithset.coresets import exponential_grid, line_grid, ring_sampling, samplers
from pithset.coresets.cell_costs import bound_displacement
from pithset.coresets.cells import CELL_METHOD, CellBuilder, check_cell_support
from pithset.coresets.sample_sizes import SamplingParameters, choose_size_for_eps
from pithset.coresets.thinning import DEFAULT_MAX_LOCATIONS
from pithset.data import checks
from pithset.data.items import Items
from pithset.inputs.dataset import Dataset
from pithset.metrics.rounding import MIN_NORMAL, compute_summation_error
from pithset.objectives.problem import Problem
from pithset.results.cell_coreset import CellCoreset, get_certified_moments
from pithset.results.coreset import EMPIRICAL_GUARANTEE, EXACT_GUARANTEE, Coreset, build_coreset
from pithset.results.coreset1d import format_upper_bound
from pithset.runtime.errors import InputError
from pithset.search.bounds.lower_bound import compute_quick_bound
from pithset.search.bounds.parameters import BOUNDS
from pithset.search.uncapacitated.solver import solve_uncapacitated

_DEFAULT_DELTA = 0.05
_DEFAULT_SNAP_EPS = 0.1
_MAX_GRID_DIMENSION = 3
_CELL_ERROR_MARGIN = 0.995  # Cells aim slightly below eps, so that the first attempt meets it.
_RETRY_FACTOR = 0.9  # Each further attempt aims lower by this factor.


@dataclass(frozen=True)
class CoresetOptions:
    """The validated options of `coreset`. `eps`, if set, replaces `size`."""

    size: int
    eps: float | None
    delta: float | None
    max_locations: int | None
    calibrate: bool
    seed: int | None


@dataclass(frozen=True)
class Construction:
    """A `method` of `coreset`, and what it accepts."""

    build: Callable[[Dataset, Problem, CoresetOptions], Coreset]
    options: frozenset[str]  # Among size, eps, delta, candidates and outliers.
    objective: str | None = None  # None means every objective that has coresets.
    needs_coordinates: bool = False
    is_certified: bool = False


def _build_sampled_coreset(
    sampler: samplers.Sampler, dataset: Dataset, problem: Problem, options: CoresetOptions
) -> Coreset:
    """Draw a sample with `sampler`, or keep all items if there are few enough."""
    parameters = SamplingParameters(options.size)
    guarantee = EMPIRICAL_GUARANTEE
    max_locations = options.max_locations
    if options.eps is not None:
        draws_independently = sampler is samplers.sample_by_sensitivity
        parameters, rule = choose_size_for_eps(
            problem, dataset.items, options.eps, draws_independently
        )
        guarantee = (
            f"Empirical: the size {parameters.size:,} follows the rule of thumb {rule} for eps = "
            f"{options.eps:g}. That is not a proof; measure the error with pithset.distortion."
        )
        if not dataset.items.is_certain and (max_locations or np.inf) < parameters.max_locations:
            guarantee += (
                f" It assumes {parameters.max_locations} locations an item, not {max_locations}."
            )
    parameters = replace(
        parameters,
        max_locations=max_locations or parameters.max_locations,
        calibrate=options.calibrate,
    )
    rng = checks.create_rng(options.seed)
    sample, is_exact = samplers.sample_if_large(problem, dataset.items, parameters, sampler, rng)
    guarantee = EXACT_GUARANTEE if is_exact else guarantee
    return build_coreset(dataset, problem, sample.items, sample.indices, guarantee)


def _build_ring_coreset(
    partition_items: ring_sampling.Partitioner,
    dataset: Dataset,
    problem: Problem,
    options: CoresetOptions,
) -> Coreset:
    """Keep at most `size` items or, given `eps`, a number that is proved to be enough."""
    indices = np.flatnonzero(dataset.items.weights)
    items = dataset.items if len(indices) == len(dataset.items) else dataset.items.take(indices)
    masses = np.ones(len(indices)) if dataset.masses is None else dataset.masses[indices]
    sampler = RingSampler(problem, partition_items, items, masses, checks.create_rng(options.seed))
    if options.eps is None:
        sample = sampler.sample_to_size(
            options.size, options.max_locations or DEFAULT_MAX_LOCATIONS
        )
    else:
        delta = options.delta or _DEFAULT_DELTA
        sample = sampler.sample_to_eps(options.eps, delta, options.max_locations)
    indices = indices[sample.indices]
    return build_coreset(dataset, problem, sample.items, indices, sample.guarantee, sample.bound)


def _build_grid_coreset(dataset: Dataset, problem: Problem, options: CoresetOptions) -> Coreset:
    """Move the points to a grid. No cost changes by more than their total displacement."""
    if not (dataset.items.is_certain and dataset.items.dimension <= _MAX_GRID_DIMENSION):
        kind = "points" if dataset.items.is_certain else "uncertain items"
        raise InputError(
            f"method='grid' requires certain points in up to {_MAX_GRID_DIMENSION} dimensions; "
            f"got {kind} in {dataset.items.dimension}"
        )
    items = _select_weighted_items(dataset.items)
    rng = checks.create_rng(options.seed)
    relative_claim = ""
    is_float32 = dataset.items.dtype == np.float32  # The data's costs are then computed in it.
    distance_error = is_float32 * dataset.metric.compute_error_bound(dataset.items).relative
    if options.eps is not None:
        # A lower bound on the optimum converts the relative error eps to an absolute one.
        min_cost = compute_quick_bound(problem, items, None)
        rounding_error = compute_summation_error(items.weights) + distance_error
        max_displacement = max(0.0, options.eps - rounding_error) * min_cost
        snapped = exponential_grid.snap_to_displacement(problem, items, max_displacement, rng)
        relative_claim = (
            f", which is at most {options.eps:g} of any cost with {problem.k} centers and no "
            "outliers"
        )
    elif options.size < 2 * problem.k:
        raise InputError(
            f"method='grid' requires a size of at least 2 k = {2 * problem.k}; "
            f"got size={options.size}"
        )
    elif len(items) <= options.size:
        snapped = exponential_grid.SnappedItems(items, 0.0)
    else:
        snapped = exponential_grid.snap_to_size(problem, items, options.size, rng)
    items, relative_error = snapped.items, snapped.weight_error
    if snapped.total_displacement:
        relative_error += distance_error
    elif is_float32:  # No point has moved, so the coreset's costs round like the data's.
        items = items.replace_locations(items.locations.astype(np.float32))
    error = format_upper_bound(snapped.total_displacement)
    if relative_error:
        error += f" plus {format_upper_bound(relative_error)} of itself"
    guarantee = f"Certified: no cost is off by more than {error}{relative_claim}."
    bound = (relative_error, snapped.total_displacement)
    return build_coreset(dataset, problem, items, None, guarantee, bound)


def _build_cell_coreset(dataset: Dataset, problem: Problem, options: CoresetOptions) -> Coreset:
    """Merge the points, or the cells of a coreset, into cells with moments."""
    items = dataset.items
    check_cell_support(problem.objective, items)
    moments = get_certified_moments(dataset)
    if not items.has_uniform_weights and not items.weights.all():
        items = items.take(np.flatnonzero(items.weights))
    create_coreset = partial(CellCoreset._from_points, problem, columns=dataset.columns)
    eps = options.eps
    size = options.size if eps is None else BOUNDS.quick_cell_count.compute_size(problem.k)
    if len(items) > size:
        builder = CellBuilder(problem.objective, items, moments)
        cells = builder.build_cells(size)
        if eps is None:
            return create_coreset(*cells)
        min_cost = compute_quick_bound(problem, *cells)
        # The displacement that gives the relative error eps; see `CellCoreset.bound`.
        power = problem.objective.power
        max_displacement = ((1 + eps) ** (1 / power) - 1) ** power * min_cost
        while True:
            displacement = max(bound_displacement(problem.objective, cells), MIN_NORMAL)
            fraction = _CELL_ERROR_MARGIN * min(max_displacement / displacement, 1)
            cells = builder.build_cells(len(items), fraction * builder.tree.error)
            summary = replace(create_coreset(*cells), _min_cost=min_cost or None)
            if summary._has_error_below(eps):
                return summary
            if builder.tree.error == 0:
                break
            max_displacement *= _RETRY_FACTOR
    summary = create_coreset(items, moments)
    if eps is not None and not summary._has_error_below(eps):
        raise InputError(f"eps={eps:g} is below the bound {summary.bound} of the coreset passed in")
    return summary


def _build_line_coreset(dataset: Dataset, problem: Problem, options: CoresetOptions) -> Coreset:
    """Move the points to a grid of lines around the best k lines found."""
    eps = options.eps or _DEFAULT_SNAP_EPS
    items = _select_weighted_items(dataset.items)
    line_grid.check_grid_size(problem.k, items.dimension, eps)
    solution = solve_uncapacitated(problem, items, 1, options.seed)
    grid = line_grid.snap_to_lines(problem, items, solution, eps)
    guarantee = (
        f"Certified: under any {problem.k} lines, the cost without outliers is off by at most "
        f"{format_upper_bound(grid.relative_error)} of itself plus "
        f"{format_upper_bound(grid.absolute_error)}. "
        f"The best lines found cost {solution.cost:.3g}."
    )
    bound = (grid.relative_error, grid.absolute_error)
    return build_coreset(dataset, problem, grid.items, None, guarantee, bound)


def _select_weighted_items(items: Items) -> Items:
    """Return the items of positive weight, in float64."""
    items = items.take(np.flatnonzero(items.weights))
    return items.replace_locations(items.locations.astype(np.float64, copy=False))


def _define_sampler(sampler: samplers.Sampler, *options: str) -> Construction:
    accepted_options = frozenset({"size", "candidates", "outliers", *options})
    return Construction(partial(_build_sampled_coreset, sampler), accepted_options)


def _define_ring_sampler(
    partition_items: ring_sampling.Partitioner, needs_coordinates: bool = False
) -> Construction:
    build = partial(_build_ring_coreset, partition_items)
    return Construction(build, frozenset({"size", "eps", "delta"}), "kmedian", needs_coordinates)


CONSTRUCTIONS = {
    "stratified": _define_sampler(samplers.sample_stratified, "eps"),
    "sensitivity": _define_sampler(samplers.sample_by_sensitivity, "eps"),
    "uniform": _define_sampler(samplers.sample_uniformly),  # No size meets an eps on all data.
    "chen": _define_ring_sampler(ring_sampling.partition_chen),
    "lss-metric": _define_ring_sampler(ring_sampling.partition_lss_metric),
    "lss-euclidean": _define_ring_sampler(
        ring_sampling.partition_lss_euclidean, needs_coordinates=True
    ),
    CELL_METHOD: Construction(
        _build_cell_coreset, frozenset({"size", "eps"}), needs_coordinates=True, is_certified=True
    ),
    "grid": Construction(
        _build_grid_coreset,
        frozenset({"size", "eps"}),
        "kmedian",
        needs_coordinates=True,
        is_certified=True,
    ),
    "snap": Construction(
        _build_line_coreset, frozenset({"eps"}), "klines", needs_coordinates=True, is_certified=True
    ),
}
