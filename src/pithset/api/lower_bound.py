"""Bound the optimum from below, to certify the quality of a fit."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from pithset.api.pipeline import summarize_source
from pithset.api.streams import Stream
from pithset.coresets.cell_costs import bound_cost_above
from pithset.coresets.cells import CELL_METHOD, MAX_DIMENSION, Cells, supports_planes
from pithset.data import checks
from pithset.inputs.batches import Source
from pithset.inputs.dataset import (
    Data,
    Dataset,
    MetricLike,
    check_exact_coordinates,
    resolve_metric,
)
from pithset.inputs.metric_binding import bind_metric
from pithset.inputs.problem import FitOptions, build_problem, resolve_objective_class
from pithset.inputs.sources import MemorySource, create_source
from pithset.objectives.problem import Problem
from pithset.results.cell_coreset import CellCoreset
from pithset.results.clustering import Clustering
from pithset.results.coreset import Coreset
from pithset.runtime.errors import InputError
from pithset.runtime.threads import use_thread_pool
from pithset.search.bounds.lower_bound import bound_original_cost, compute_lower_bound, count_cells


def lower_bound(
    data: Data,
    k: int | None = None,
    *,
    weights: ArrayLike | None = None,
    metric: MetricLike = None,
    objective: str | None = None,
    candidates: ArrayLike | None = None,
    fixed: ArrayLike | None = None,
    outliers: float = 0.0,
    opening_cost: ArrayLike | None = None,
    unit_cost: float = 1.0,
    medoids: bool = False,
    seed: int | None = 0,
    n_jobs: int | None = None,
) -> float:
    """Compute a certified lower bound on the cost of every k-median or k-means solution.

    Parameters
    ----------
    data, k, weights, metric, candidates, fixed, outliers, opening_cost, unit_cost, seed, n_jobs
        As in `kmedian`. Dask input must be certain points in up to 3 dimensions.
    objective : {"kmedian", "kmeans"}, optional
        The default is "kmedian", or the objective of a `Coreset` that approximates its data.
        "kmeans" requires certain points in up to 3 dimensions.
    medoids : bool, default False
        Whether centers are restricted to the data's locations, as in `kmedoids`.

    Returns
    -------
    float
        The bound. It also holds under any capacities, service level and reassignment cost.

    Raises
    ------
    InputError
        If an argument is invalid, or the problem is outside the scope described below.

    Notes
    -----
    The bound is certified, including rounding errors, and comes from a Lagrangian relaxation. It
    covers centers from a finite list (`candidates`, `medoids`, a `Matrix`, a `Graph` or a callable
    metric), and free centers in up to 3 dimensions.

    Coordinates in up to 3 dimensions have no size limit. Otherwise, items times sites may be
    ``min(1e7 * max(k, 4), 2e9)``, or as many distances as take about half a minute to compute.

    For a `Coreset`, the bound holds for the data that it summarizes. Unless the coreset is exact,
    that requires ``method="cells"`` or "grid", at most its `k`, and no `weights`, `medoids` or
    `opening_cost`. Only "cells" supports `outliers`.

    Examples
    --------
    >>> import pithset as ps
    >>> points = [0, 1, 2, 10, 11, 12]
    >>> 0 < ps.lower_bound(points, 2, medoids=True) <= ps.kmedoids(points, 2).cost
    True
    """
    if objective is None:
        objective = "kmedian"
        if isinstance(data, CellCoreset) or (isinstance(data, Coreset) and not data._is_exact):
            objective = data.objective
    options = FitOptions(
        k,
        objective,
        candidates=candidates,
        fixed=fixed,
        outliers=outliers,
        opening_cost=opening_cost,
        unit_cost=unit_cost,
        medoids=medoids,
        seed=seed,
    )
    data, metric = bind_metric(data, metric, medoids)
    check_exact_coordinates(data=data, candidates=candidates, fixed=fixed)
    with use_thread_pool(n_jobs):
        return bound_source(create_source(data, weights), metric, options)


def should_stream_bound(source: Source, metric: MetricLike, options: FitOptions) -> bool:
    """Decide whether a bound is computed on a stream of cells. Those have no medoids."""
    unsupported = None
    if options.opening_cost is not None:
        unsupported = "a lower bound with opening_cost"
    elif source.is_uncertain or not resolve_metric(metric).supports_grids:
        unsupported = "a lower bound for uncertain items or for this metric"
    is_inferior = options.medoids or (source.dimension or 0) > MAX_DIMENSION
    return source.should_stream(unsupported, is_inferior)


def bound_source(source: Source, metric: MetricLike, options: FitOptions) -> float:
    """Return a lower bound on the optimum, for the original data if `source` is a coreset."""
    if not resolve_objective_class(options.objective).supports_lower_bound:
        raise InputError(f"lower_bound does not support objective={options.objective!r}")
    if should_stream_bound(source, metric, options):
        k = checks.check_center_count(options.k)
        empty_stream = Stream(
            k,
            count_cells(k, source.dimension or MAX_DIMENSION),
            metric=metric,
            objective=options.objective,
            method=CELL_METHOD,
            n_jobs=source.n_jobs,
        )
        source = MemorySource(summarize_source(source, empty_stream).coreset())
        options = replace(options, medoids=False)  # A bound for free centers holds for medoids.
    dataset = source.load_dataset(metric)
    # These options can only raise the optimum.
    problem = build_problem(dataset, replace(options, max_distance=None, service_level=1.0))
    relative, absolute = _get_coreset_error(dataset, problem)
    bound = compute_lower_bound(problem, dataset.items, options.seed, dataset.get_moments())
    return bound_original_cost(bound * options.unit_cost, relative, absolute * options.unit_cost)


def bound_data_cost(dataset: Dataset, options: FitOptions, fit: Clustering) -> float:
    """Return an upper bound on the original data's cost, for a `fit` on the coreset `dataset`."""
    problem = build_problem(dataset, replace(options, max_distance=None, service_level=1.0))
    relative, absolute = _get_coreset_error(dataset, problem)
    if (moments := dataset.get_moments()) is None:
        return (fit.cost + absolute * options.unit_cost) / (1 - relative)
    if problem.capacities is not None:  # The upper bound assigns each cell to its nearest center.
        raise InputError(
            "--gap on a coreset of cells does not support --capacity or --min-load; omit --gap, or "
            "pass the original data"
        )
    cells = Cells(dataset.items, moments)
    cost = bound_cost_above(problem.objective.base, cells, fit.centers, problem.outliers)
    return cost * options.unit_cost


def _get_coreset_error(dataset: Dataset, problem: Problem) -> tuple[float, float]:
    """Return the (relative, absolute) error of a coreset, or (0, 0) for exact data and cells."""
    if (coreset := dataset.coreset) is None:
        return 0.0, 0.0
    alternative = ""
    if problem.opening_costs is not None:
        reason = "no coreset's bound covers opening_cost"
    elif problem.objective.sites_include_locations:
        reason = "no coreset's bound covers medoids"
    elif not np.array_equal(dataset.items.weights, coreset.weights):
        reason = "no coreset's bound covers additional weights"
    elif coreset.moments is None and (coreset.bound is None or problem.outliers):
        reason = "it has no certified bound" + " with outliers" * (coreset.bound is not None)
        if dataset.items.is_certain and supports_planes(dataset.metric, dataset.items.dimension):
            alternative = ' or a coreset with method="cells"'
    else:
        return coreset.bound or (0.0, 0.0)
    raise InputError(
        f"a lower bound on this coreset would not hold for the original data: {reason}. Pass the "
        f"original data{alternative}; to bound the cost of the coreset itself, "
        "pass ps.Weighted(summary.data, summary.weights)"
    )
