"""Compute the cost for each of several numbers of centers."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from pithset.api.fitting import build_fit, fit_dataset
from pithset.api.pipeline import build_fit_summary, should_stream_fit
from pithset.data import checks
from pithset.inputs.batches import Source
from pithset.inputs.dataset import Data, Dataset, MetricLike, read_dataset
from pithset.inputs.metric_binding import bind_metric
from pithset.inputs.problem import FitOptions, build_problem
from pithset.inputs.sources import create_source
from pithset.objectives.outliers import select_outliers
from pithset.results.assignment import Assigner
from pithset.results.clustering import Clustering
from pithset.results.cost_curve import CostCurve
from pithset.results.source_passes import compute_source_costs
from pithset.runtime.errors import CapacityError, FewCentersWarning, InputError, UnreachableError
from pithset.runtime.threads import use_thread_pool
from pithset.search.cost_curve import solve_each_k
from pithset.search.solver import SolverResult

MAX_CURVE_LENGTH = 1000


def cost_curve(
    data: Data,
    ks: Iterable[int],
    *,
    weights: ArrayLike | None = None,
    metric: MetricLike = None,
    objective: str = "kmedian",
    candidates: ArrayLike | None = None,
    fixed: ArrayLike | None = None,
    outliers: float = 0.0,
    demand: ArrayLike | None = None,
    capacity: ArrayLike | None = None,
    min_load: ArrayLike | None = None,
    effort: int = 1,
    seed: int | None = 0,
    n_jobs: int | None = None,
) -> CostCurve:
    """Fit several numbers of centers, to help choose k.

    Parameters
    ----------
    data, weights, metric, candidates, fixed, outliers, effort, seed, n_jobs
        As in `kmedian`.
    demand, capacity, min_load
        As in `kmedian`, where `objective` supports them.
    ks : iterable of int
        Up to 1,000 distinct numbers of centers, in any order.
    objective : {"kmedian", "kmeans", "kcenter", "klines"}, default "kmedian"
        The cost function, as defined by the function of that name.

    Returns
    -------
    CostCurve
        The centers and their cost on `data` for each k, in ascending order of k.

    Raises
    ------
    InputError
        If an argument is invalid.
    CapacityError, UnreachableError
        If no solution was found for the largest k or, with `min_load`, for any. Another k without
        one has cost inf.

    Notes
    -----
    All values of k are searched on one summary, which is faster than separate fits. With load
    limits or "kcenter", each k is fitted separately. The costs are computed on all of `data`.

    Examples
    --------
    >>> import pithset as ps
    >>> curve = ps.cost_curve([0, 0, 10, 10, 30, 30], [1, 2, 3], candidates=[0, 10, 30])
    >>> curve.costs.tolist(), curve.suggested
    ([60.0, 20.0, 0.0], 3)
    """
    options = FitOptions(
        1,  # Replaced by each of `ks`.
        objective,
        candidates=candidates,
        fixed=fixed,
        outliers=outliers,
        demand=demand,
        capacity=capacity,
        min_load=min_load,
        effort=effort,
        seed=seed,
    )
    data, metric = bind_metric(data, metric)
    with use_thread_pool(n_jobs):
        return compute_source_curve(create_source(data, weights), metric, options, ks)


def compute_source_curve(
    source: Source, metric: MetricLike, options: FitOptions, ks: Iterable[int]
) -> CostCurve:
    """Return the curve for each of `ks`, which replace `options.k`."""
    ks = _check_center_counts(ks)
    options = replace(options, k=ks[-1])
    if is_streamed := should_stream_fit(source, options):
        dataset = read_dataset(build_fit_summary(source, metric, options), None, None)
    else:
        dataset = source.load_dataset(metric)
    # Each fit is dropped as soon as it is read, since its labels are as long as the data.
    fits = _fit_each_k(dataset, options, ks)
    results = [(None, np.inf) if fit is None else (fit.centers, fit.cost) for fit in fits]
    centers = [rows for rows, _ in results]
    costs = np.array([cost for _, cost in results])
    if is_streamed:  # So far, the costs are those of the summary.
        assigners = [
            Assigner(metric, options.objective, rows, options.outliers)
            for rows in centers
            if rows is not None
        ]
        costs[[rows is not None for rows in centers]] = compute_source_costs(source, assigners)
    return CostCurve(np.array(ks), costs, centers)


def _check_center_counts(ks: Iterable[int]) -> list[int]:
    if not isinstance(ks, Iterable):
        raise InputError(f"ks must be several integers, such as range(1, 11); got {ks!r}")
    counts = sorted({checks.check_center_count(k) for k in ks})
    if not 0 < len(counts) <= MAX_CURVE_LENGTH:
        raise InputError(f"ks must have 1 to {MAX_CURVE_LENGTH:,} values; got {len(counts):,}")
    return counts


def _fit_each_k(
    dataset: Dataset, options: FitOptions, ks: list[int]
) -> Iterator[Clustering | None]:
    """Yield a fit for each k, or None where the routes or load limits rule out k centers."""
    # The smallest k is validated without the load limits, for which it may only yield None.
    build_problem(dataset, replace(options, k=ks[0], capacity=None, min_load=None))
    problem = build_problem(dataset, replace(options, min_load=None))
    items = dataset.items
    solutions = solve_each_k(problem, items, ks, options.effort, options.seed)

    def fit_next_k(k: int) -> Clustering:
        if options.find_joint_constraint():
            with warnings.catch_warnings(action="ignore", category=FewCentersWarning):
                return fit_dataset(dataset, replace(options, k=k))
        solution = next(solutions)
        outlier_mask = select_outliers(solution.costs, items.weights, problem.outliers)
        return build_fit(dataset, replace(problem, k=k), SolverResult(solution, outlier_mask))

    has_fit = False
    for k in ks:
        try:
            yield fit_next_k(k)
        except CapacityError, UnreachableError:
            # More centers only help, unless each must have a minimum load.
            if k == ks[-1] and not (has_fit and options.min_load is not None):
                raise
            yield None
        else:
            has_fit = True
