"""Cover the most weight within a radius, or enough of it with the fewest centers."""

from dataclasses import replace
from numbers import Real
from typing import Any, NoReturn, cast

import numpy as np
from numpy.typing import ArrayLike

from pithset.api.fitting import append_unused_sites, warn_of_few_centers
from pithset.data import checks
from pithset.data.groups import select_spaced_indices
from pithset.data.items import Items
from pithset.inputs.batches import Source
from pithset.inputs.dataset import Data, Dataset, MetricLike
from pithset.inputs.metric_binding import bind_metric
from pithset.inputs.problem import FitOptions, build_problem, get_user_sites
from pithset.inputs.sites import find_center_names, list_named_sites, read_site_options
from pithset.inputs.sources import create_source
from pithset.objectives.coverage import RadiusCoverage
from pithset.objectives.sites import find_site_indices
from pithset.results.covering import (
    COVERING_OBJECTIVE,
    DISTANCE_OBJECTIVE,
    CoverageAssigner,
    Covering,
)
from pithset.results.fit_classes import build_clustering
from pithset.results.fit_options import SiteOptions, describe_options
from pithset.runtime.errors import InputError, UnreachableError
from pithset.runtime.kernels import Array
from pithset.runtime.threads import use_thread_pool
from pithset.search.covering.item_weighting import CoverGoal
from pithset.search.covering.parameters import COVERING
from pithset.search.covering.set_cover import CoverProblem, compute_max_uncovered
from pithset.search.covering.subsets import solve_cover


def solve_covering(
    data: Data,
    radius: float,
    k: int | None = None,
    *,
    min_coverage: float = 1.0,
    weights: ArrayLike | None = None,
    metric: MetricLike = None,
    candidates: ArrayLike | None = None,
    fixed: ArrayLike | None = None,
    effort: int = 1,
    seed: int | None = 0,
    n_jobs: int | None = None,
) -> Covering:
    """Choose k centers that cover the most weight, or the fewest that cover enough.

    A center covers the items within `radius` of it. An uncertain item is assigned to one center,
    and counts by its probability of being within `radius` of that center. To let any center cover
    each of its locations, pass `Uncertain.flatten()`.

    Parameters
    ----------
    data, weights, metric, effort, seed, n_jobs
        As in `kmedian`, except that `data` must be in memory.
    radius : float
        The maximum distance of a covered item, inclusive, in the unit of `metric`.
    k : int, optional
        The number of centers, including the fixed ones. By default, it is minimized.
    min_coverage : float, default 1
        Without `k`, the fraction of the weight that must be covered, in (0, 1].
    candidates : array_like, optional
        The sites from which centers are chosen. By default, these are the data's locations, or the
        sites of a `Matrix` or `Graph`.
    fixed : array_like, optional
        Centers that must be part of the solution. They come first in the result.

    Returns
    -------
    Covering
        Its `cost` is the uncovered weight, and an uncovered item has the label -1.

    Raises
    ------
    InputError
        If an argument is invalid, both `k` and `min_coverage` are passed, or `data` is a Dask
        collection or an inexact `Coreset`.
    UnreachableError
        If all sites together cover less than `min_coverage`.

    Warns
    -----
    FewCentersWarning
        If there are fewer than `k` distinct sites.

    Notes
    -----
    The search is a heuristic, so the quality of the centers is empirical. The labels and the cost
    are computed on all of `data`, so `min_coverage` always holds. Memory is linear in the input.

    Examples
    --------
    >>> import pithset as ps
    >>> ps.solve_covering([0, 1, 2, 9, 30], radius=1).centers.ravel().tolist()
    [1.0, 9.0, 30.0]
    >>> fit = ps.solve_covering([0, 1, 2, 9, 30], radius=1, k=1, weights=[1, 1, 1, 1, 4])
    >>> fit.centers.tolist(), fit.coverage
    ([[30.0]], 0.5)
    """
    options = FitOptions(k, candidates=candidates, fixed=fixed, effort=effort, seed=seed)
    data, metric = bind_metric(data, metric, uses_rows=candidates is None)
    with use_thread_pool(n_jobs):
        return cover_source(create_source(data, weights), metric, radius, min_coverage, options)


def cover_source(
    source: Source, metric: MetricLike, radius: float, min_coverage: float, options: FitOptions
) -> Covering:
    """Solve `solve_covering` for the items of `source`."""
    _check_options(radius, min_coverage, options.k)
    source.should_stream("solve_covering")  # Raises for Dask input.
    dataset = source.load_dataset(metric).promote_to_float64()
    fixed_sites = read_site_options(dataset, options.candidates, options.fixed)[1]
    k = options.k
    if k is None:
        k = len(fixed_sites.locations) if fixed_sites else 1
    if dataset.coreset is not None:
        dataset.coreset.check_problem(checks.check_center_count(k), COVERING_OBJECTIVE, 0.0)
    problem = build_problem(
        dataset, replace(options, k=k, medoids=dataset.metric.get_sites() is None)
    )
    sites = get_user_sites(dataset, problem)
    assert sites is not None
    items = dataset.items.merge_duplicates()
    fixed = sites[:0] if problem.fixed is None else problem.fixed
    goal = CoverGoal(problem.k, problem.k, 0.0)
    if options.k is None:
        max_uncovered = compute_max_uncovered(items, 1 - min_coverage)
        goal = CoverGoal(k, len(fixed) + len(sites), max_uncovered)
    rule = RadiusCoverage(problem.objective, float(radius))
    distinct_sites = Items.from_points(sites).merge_duplicates().locations
    cover = CoverProblem(rule, items, distinct_sites, fixed, goal, options.k is not None)
    if options.k is None:
        _check_coverable_weight(dataset, cover, min_coverage)
    coverage = solve_cover(cover, fixed, options.effort, checks.create_rng(options.seed))
    centers = coverage.centers
    if options.k is None and coverage.uncovered > goal.max_uncovered:
        fractions = replace(cover, items=dataset.items).evaluate_centers(centers).fractions
        indices = np.flatnonzero((fractions < 1) & (dataset.items.weights > 0))
        _raise_uncoverable(dataset, indices, coverage.uncovered, rule.radius, min_coverage)
    if len(centers) < k:
        centers = append_unused_sites(centers, sites, k)[:k]
    if len(centers) < k:
        warn_of_few_centers(len(centers), k, f"only {len(centers)} distinct sites exist")
    assigner = CoverageAssigner(
        dataset.metric, DISTANCE_OBJECTIVE, centers, columns=dataset.columns, radius=rule.radius
    )
    indices = find_site_indices(centers, sites)
    fit = build_clustering(
        dataset, COVERING_OBJECTIVE, centers, assigner.assign_items(dataset), center_indices=indices
    )
    names = find_center_names(dataset, options.candidates, options.fixed, fit.centers, indices)
    texts = describe_options(
        replace(options, objective=COVERING_OBJECTIVE), radius=radius, min_coverage=min_coverage
    )
    site_options = SiteOptions(options.candidates, options.fixed, None)
    named_sites = list_named_sites(dataset, options.candidates, options.fixed)
    fit = replace(fit, names=names, _ambiguous_names=named_sites.select_ambiguous_names(names))
    return cast(Covering, replace(fit, _options=texts, _site_options=site_options))


def _check_options(radius: Any, min_coverage: Any, k: int | None) -> None:
    if checks.check_number(radius, "radius") < 0:
        raise InputError(f"radius must not be negative; got radius={radius!r}")
    if not (isinstance(min_coverage, Real) and 0 < float(min_coverage) <= 1):
        raise InputError(f"min_coverage must be in (0, 1]; got min_coverage={min_coverage!r}")
    if k is not None and min_coverage != 1:
        raise InputError(
            f"k and min_coverage are mutually exclusive; got k={k!r} and "
            f"min_coverage={min_coverage!r}"
        )


def _check_coverable_weight(dataset: Dataset, problem: CoverProblem, min_coverage: float) -> None:
    """Raise before the search if even all sites leave too much of some items uncovered."""
    rule, items = problem.rule, dataset.items
    assert isinstance(rule, RadiusCoverage)
    if items.is_certain and rule.objective.sites_include_locations:
        return
    sites = np.concatenate([problem.fixed, problem.sites])
    work = len(items) * dataset.metric.estimate_work(items, len(sites))
    stride = 1 if items.is_certain else np.clip(work / COVERING.best_site_work, 1, len(items))
    indices = select_spaced_indices(len(items), stride)
    uncovered = items.weights[indices] * (1 - rule.assign_items(items.take(indices), sites)[2])
    if uncovered.sum() > problem.goal.max_uncovered:
        _raise_uncoverable(
            dataset, indices[uncovered > 0], uncovered.sum(), rule.radius, min_coverage
        )


def _raise_uncoverable(
    dataset: Dataset, indices: Array, uncovered: float, radius: float, min_coverage: float
) -> NoReturn:
    certainty = "" if dataset.items.is_certain else " with positive probability"
    raise UnreachableError(
        dataset.get_item_names(indices),
        f"any site{certainty}; all sites together leave at least "
        f"{uncovered / dataset.items.weights.sum():.4g} of the weight uncovered, for "
        f"min_coverage={min_coverage:g}",
        limit=f"radius={radius:g}",
    )
