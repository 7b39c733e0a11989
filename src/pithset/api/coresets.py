"""Build clustering coresets, and measure their error."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from pithset.api.constructions import CONSTRUCTIONS, CoresetOptions
from pithset.api.pipeline import summarize_source
from pithset.api.streams import OUTLIER_ADVICE, STREAM_METHODS, Stream
from pithset.coresets.cells import CELL_METHOD
from pithset.coresets.sample_sizes import ITEMS_PER_CENTER
from pithset.data import checks
from pithset.inputs.batches import Source
from pithset.inputs.dataset import Data, MetricLike, check_exact_coordinates, read_dataset
from pithset.inputs.metric_binding import bind_metric
from pithset.inputs.problem import (
    FitOptions,
    build_problem,
    check_coreset_objective,
    check_outliers,
)
from pithset.inputs.sources import create_source
from pithset.metrics.indexed import IndexedMetric
from pithset.results.cell_coreset import CellCoreset
from pithset.results.coreset import Coreset
from pithset.runtime.errors import InputError
from pithset.runtime.threads import use_thread_pool
from pithset.search.distortion import search_distortion

# A repeated pass has this factor more cells than it is estimated to need, but at most `_MAX_GROWTH`
# times as many as the last.
_SIZE_MARGIN = 1.1
_MAX_GROWTH = 32


def coreset(
    data: Data,
    k: int,
    *,
    size: int | None = None,
    eps: float | None = None,
    delta: float | None = None,
    weights: ArrayLike | None = None,
    metric: MetricLike = None,
    objective: str = "kmedian",
    method: str = "stratified",
    max_locations: int | None = None,
    candidates: ArrayLike | None = None,
    outliers: float = 0.0,
    calibrate: bool = True,
    seed: int | None = 0,
    n_jobs: int | None = None,
) -> Coreset:
    """Build a small weighted summary whose cost is close to that of `data` under any k centers.

    Parameters
    ----------
    data, weights, metric, seed, n_jobs
        As in `kmedian`. Dask input requires the `method` "stratified" or "cells", the default
        `calibrate`, and no `candidates`. It supports `eps` only for "cells", in several passes.
    k : int
        The largest number of centers for which the coreset will be used.
    size : int, optional
        The maximum number of items to keep; by default ``200 * k``. Not for "snap".
    eps : float, optional
        The target relative error, in (0, 1), in place of `size`. Not for "uniform". For "snap",
        the default is 0.1.
    delta : float, optional
        For "chen" and the "lss" methods, the probability of exceeding `eps`; by default 0.05.
    objective : {"kmedian", "kmeans", "klines"}, default "kmedian"
        The cost to preserve.
    method : str, default "stratified"
        The construction:

        - "stratified" samples by sensitivity, evenly within each cluster of an initial solution.
        - "sensitivity" and "uniform" are baselines.
        - "chen", "lss-metric" and "lss-euclidean" sample k-median items from rings [1]_.
        - "cells" keeps the moments of cells, for k-median and k-means on certain points in up to 3
          dimensions or on the sphere. `Coreset.estimate_cost` then bounds any cost tightly.
        - "grid" moves certain k-median points in up to 3 dimensions to a grid.
        - "snap" moves points to a grid of lines, for "klines" [2]_.
    max_locations : int, optional
        The maximum number of locations that an uncertain item keeps. The default is 16, or more
        for a small `eps`. With `eps`, "chen" keeps all locations by default, and the "lss" methods
        keep as many as their proof requires.
    candidates : array_like, optional
        The sites from which centers will be chosen. Only for the first three methods.
    outliers : float, default 0
        The outlier fraction of the problems to be solved, so that distant items do not dominate the
        sample. Only for the first three methods; the others do not depend on it.
    calibrate : bool, default True
        Whether "stratified" adjusts the weights to match each cluster's totals. That lowers the
        error; without it, the cost of certain points under fixed centers is unbiased.

    Returns
    -------
    Coreset
        The summary, which can be passed in place of `data`.

    Raises
    ------
    InputError
        If an argument is invalid, or `method` does not support the options or the data.

    See Also
    --------
    distortion : Measure the error of a coreset.
    Stream : Build a coreset batch by batch.

    Notes
    -----
    The result's `guarantee` states what is known of its error. It is certified for "cells", "grid"
    and "snap", and whenever the data are kept unchanged. For the ring methods with `eps`, it is
    probabilistic, or certified if they only thin the items. Otherwise it is empirical, and `eps`
    only selects a size by a measured rule.

    References
    ----------
    .. [1] C. Lammersen, M. Schmidt and C. Sohler, "Coresets for Probabilistic Clustering",
       talk, 2011. It gives no radii or constants, so those are reconstructions.
    .. [2] S. Har-Peled, "Coresets for Discrete Integration and Clustering", 2006.

    Examples
    --------
    >>> import numpy as np
    >>> import pithset as ps
    >>> points = np.random.default_rng(0).normal(size=(10_000, 2))
    >>> summary = ps.coreset(points, 3, size=500)
    >>> len(summary) <= 500
    True
    >>> centers = ps.kmedian(summary, 3).centers
    >>> abs(ps.cost(summary, centers) / ps.cost(points, centers) - 1) < 0.1
    True
    """
    construction = CONSTRUCTIONS[checks.check_choice(method, "method", CONSTRUCTIONS)]
    check_coreset_objective(objective)
    if construction.objective not in (None, objective):
        raise InputError(
            f"method={method!r} requires objective={construction.objective!r}; got {objective!r}"
        )
    arguments = {
        "size": size,
        "eps": eps,
        "delta": delta,
        "candidates": candidates,
        "outliers": check_outliers(outliers, objective) or None,
    }
    used_options = {name for name, value in arguments.items() if value is not None}
    size, eps = checks.check_size_options(size, eps)
    if unsupported := sorted(used_options - construction.options):
        advice = f". {OUTLIER_ADVICE}" if "outliers" in unsupported else ""
        raise InputError(f"method={method!r} does not accept {' or '.join(unsupported)}{advice}")
    if delta is not None and eps is None:
        raise InputError(f"delta={delta!r} requires eps")
    options = CoresetOptions(
        size or ITEMS_PER_CENTER * checks.check_center_count(k),
        eps,
        None if delta is None else checks.check_fraction(delta, "delta"),
        None if max_locations is None else checks.check_integer(max_locations, "max_locations"),
        calibrate,
        seed,
    )
    streamed_options = {"size", "eps" if method == CELL_METHOD else "outliers"}
    in_memory_options = sorted(used_options - streamed_options)
    in_memory_options += [] if method in STREAM_METHODS else [f"method={method!r}"]
    in_memory_options += [] if calibrate else ["calibrate=False"]
    data, metric = bind_metric(data, metric)
    source = create_source(data, weights)
    if source.should_stream(" with ".join(in_memory_options)):
        create_stream = partial(
            Stream,
            k,
            metric=metric,
            objective=objective,
            method=method,
            outliers=outliers,
            max_locations=options.max_locations,
            seed=seed,
            n_jobs=source.n_jobs,
        )
        return _stream_coreset(source, create_stream, options.size, eps)
    with use_thread_pool(n_jobs):
        dataset = source.load_dataset(metric)
        if construction.needs_coordinates and not dataset.metric.supports_grids:
            raise InputError(
                f"method={method!r} requires a true metric with free centers, such as 'euclidean'; "
                f"got metric={dataset.metric.name!r}"
            )
        if construction.is_certified:
            check_exact_coordinates(data=data)
        fit_options = FitOptions(k, objective, candidates=candidates, outliers=outliers)
        summary = construction.build(dataset, build_problem(dataset, fit_options), options)
    if dataset.coreset is None or isinstance(summary, CellCoreset):
        return summary
    caveat = " That is relative to the coreset passed in, whose own error adds to it."
    guarantee = summary.guarantee + caveat
    return replace(summary, guarantee=guarantee, bound=None, _has_means=dataset.has_means)


def _stream_coreset(
    source: Source, create_stream: Callable[[int], Stream], size: int, eps: float | None
) -> Coreset:
    """Summarize `source`. With `eps`, repeat that with more cells until their bound meets it."""
    while True:
        summary = summarize_source(source, create_stream(size)).coreset()
        if eps is None or summary.bound is None or summary._has_error_below(eps):
            return summary
        if len(summary) < size:
            raise InputError(
                f"no coreset of cells reaches eps={eps:g}; the best has bound={summary.bound}"
            )
        # The error is proportional to the cells' diameter.
        ratio = _MAX_GROWTH if summary.bound[1] else min(summary.bound[0] / eps, _MAX_GROWTH)
        growth = _SIZE_MARGIN * ratio ** np.asarray(summary.data).shape[1]
        size = int(size * min(growth, _MAX_GROWTH)) + 1


def distortion(
    data: Data,
    summary: Data,
    k: int,
    *,
    weights: ArrayLike | None = None,
    summary_weights: ArrayLike | None = None,
    metric: MetricLike = None,
    objective: str | None = None,
    candidates: ArrayLike | None = None,
    effort: int = 1,
    seed: int | None = 0,
    n_jobs: int | None = None,
) -> float:
    """Search for the k centers under which a summary's cost has the largest relative error.

    Parameters
    ----------
    data : array_like, table, Uncertain, Weighted, Coreset, Matrix or Graph
        The original items.
    summary : Coreset, or any other form of `data`
        The summary. A `Coreset` supplies its own weights, metric and objective.
    k : int
        The number of centers.
    weights : array_like, optional
        The weights of `data` with which the summary was built.
    summary_weights : array_like, optional
        The weights of `summary`. They multiply any weights that it has.
    objective : {"kmedian", "kmeans", "klines"}, optional
        The default is the objective of `summary` if it has one, and otherwise "kmedian".
    effort : int, default 1
        A factor on the search time. Each unit takes about a hundred passes over `data`.
    metric, candidates, seed, n_jobs
        As in `kmedian`.

    Returns
    -------
    float
        The largest ``abs(cost(summary) / cost(data) - 1)`` that the search found.

    Raises
    ------
    InputError
        If an argument is invalid, or `data` and `summary` differ in dimension.

    Notes
    -----
    The result is empirical: the true worst-case error is at least as large.

    Examples
    --------
    >>> import numpy as np
    >>> import pithset as ps
    >>> points = np.random.default_rng(0).normal(size=(5000, 2))
    >>> ps.distortion(points, ps.coreset(points, 2, size=500), 2) < 0.1
    True
    """
    with use_thread_pool(n_jobs):
        if metric is None and isinstance(data, IndexedMetric):
            metric = data
        summary_dataset = read_dataset(summary, summary_weights, metric)
        dataset = read_dataset(data, weights, summary_dataset.metric, summary_dataset.columns)
        if summary_dataset.items.dimension != dataset.items.dimension:
            raise InputError(
                f"summary has {summary_dataset.items.dimension} columns, "
                f"and the data have {dataset.items.dimension}"
            )
        objective = objective or (summary.objective if isinstance(summary, Coreset) else "kmedian")
        options = FitOptions(k, check_coreset_objective(objective), candidates=candidates)
        problem = build_problem(dataset, options)
        effort = checks.check_integer(effort, "effort")
        rng = checks.create_rng(seed)
        return search_distortion(problem, dataset.items, summary_dataset.items, effort, rng)
