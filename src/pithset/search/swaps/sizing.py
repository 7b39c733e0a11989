"""The sizes and budgets of the search that depend on the input."""

import math
from typing import NamedTuple

import numpy as np

from pithset.data.items import Items
from pithset.metrics.pivot_pruning import choose_pivot_count
from pithset.objectives.problem import Problem
from pithset.runtime.kernels import Array
from pithset.search.swaps.parameters import (
    DIVISIVE,
    ENUMERATION,
    LOCAL_SEARCH,
    OPENING,
    ROUNDING,
    SIZING,
    WORK,
)


class SearchParameters(NamedTuple):
    """The sizes and budgets for one input. `SIZING` has their coefficients and provenance."""

    # Items up to which the local search runs on all of them, and on which it runs otherwise.
    direct_size: int
    summary_size: int
    # Items on which the results of the local search are refined.
    sample_size: int
    # Work that one local search may spend after it reaches a local optimum.
    work_budget: float
    # Work for the refinement of one result.
    refinement_budget: float
    # Independent local searches; this is the `effort` argument.
    effort: int


def build_search_parameters(problem: Problem, items: Items, effort: int) -> SearchParameters:
    """Return the sizes and budgets of the uncapacitated search on `items`."""
    objective = problem.objective
    scale = min(effort, SIZING.max_effort_scale)
    pass_work = len(items) * objective.metric.estimate_work(items, problem.k)
    if (sites := get_enumerable_sites(problem, items)) is not None:
        direct_size = summary_size = sample_size = len(items)
        work_budget = np.clip(SIZING.work_per_cost * len(items) * len(sites), *SIZING.site_budgets)
        if problem.opening_costs is not None:
            raised = min(OPENING.work_per_cost * len(items) * len(sites), OPENING.max_raised_budget)
            work_budget = max(work_budget, raised)
        work_budget *= scale**SIZING.site_budget_effort_exponent
    else:
        # The benchmarks of commit 563a265 led to the factor for k-lines (`bench_lines.py`).
        size_factor = scale**SIZING.summary_effort_exponent * math.sqrt(objective.proposal_factor)
        direct_size, summary_size = (
            int(size_factor * min(rule.compute_size(problem.k) for rule in rules))
            for rules in (SIZING.direct_sizes, SIZING.summary_sizes)
        )
        is_refined = objective.supports_minibatch and not problem.outliers
        if is_refined and items.is_certain and items.dimension <= SIZING.max_low_dimension:
            fraction, min_size = SIZING.low_dimension_summary
            summary_size = max(int(fraction * summary_size), min_size)
        sample_size = _compute_sample_size(problem.k, items, summary_size, scale, pass_work)
        work_budget = _compute_work_budget(
            problem, items, direct_size, sample_size, pass_work, effort
        )
        work_budget = work_budget * objective.proposal_factor * scale**SIZING.budget_effort_exponent
        if objective.sites_include_locations:
            sample_size = len(items)  # A sample would lack the best sites.
    return SearchParameters(
        direct_size,
        summary_size,
        sample_size,
        float(work_budget),
        SIZING.refinement_budget * effort,
        effort,
    )


def _compute_work_budget(
    problem: Problem,
    items: Items,
    direct_size: int,
    sample_size: int,
    pass_work: float,
    effort: int,
) -> float:
    """Return the work for escaping from local optima, which are frequent only in low dimension."""
    is_sampled = sample_size < len(items)
    factor = 1 if items.is_certain or is_sampled or effort > 1 else SIZING.uncertain_budget_factor
    max_budget = factor * SIZING.max_budget / max(2, items.dimension)
    budget = min(max(factor * SIZING.budget_passes * pass_work, SIZING.min_budget), max_budget)
    if is_sampled:
        return budget * problem.objective.metric.distance_work / SIZING.sampled_budget_divisor
    is_high_dimension = items.dimension > LOCAL_SEARCH.max_low_dimension
    if is_high_dimension and len(items) > direct_size and problem.objective.supports_minibatch:
        return budget / SIZING.summarized_budget_divisor
    return budget


def _compute_sample_size(
    k: int, items: Items, summary_size: int, scale: int, pass_work: float
) -> int:
    """Return the size of the refinement sample, or `len(items)` if a sample would save little."""
    per_center = (
        SIZING.sample_size_per_center
        / max(2, items.dimension) ** SIZING.dimension_exponent
        / items.mean_support_size**SIZING.support_size_exponent
        / math.sqrt(max(1, k / SIZING.large_k))
    )
    per_center = max(SIZING.min_sample_size_per_center, per_center) / (
        1 if items.dimension > 1 else SIZING.univariate_sample_divisor
    )
    size = max(
        int(max(k, SIZING.small_k) * per_center * scale),
        SIZING.min_sample_to_summary_ratio * summary_size,
        min(int(len(items) * SIZING.min_sample_fraction), SIZING.max_fractional_sample_size),
    )
    min_reduction = SIZING.min_reductions[int(pass_work >= SIZING.slow_pass_work)]
    return len(items) if len(items) < min_reduction * size else size


class RoundingSizes(NamedTuple):
    """The items, sites, sparse costs' `depth` and budget of the search around free centers."""

    summary_size: int
    site_count: int
    depth: int
    work_budget: float


def build_rounding_sizes(k: int, items: Items, parameters: SearchParameters) -> RoundingSizes:
    """Return the sizes for `k` free centers that were found with `parameters`."""
    dimension = min(items.dimension, ROUNDING.max_dimension)
    summary_size = max(parameters.direct_size, ROUNDING.items_per_dimension * dimension)
    coverage = summary_size / len(items)
    sites_per_center = float(np.interp(coverage, ROUNDING.coverages, ROUNDING.sites_per_center))
    depth = round(np.interp(coverage, ROUNDING.coverages, ROUNDING.depths))
    work_budget = 0.0
    if dimension <= LOCAL_SEARCH.max_low_dimension:
        sites_per_center = min(sites_per_center, ROUNDING.low_dimension_sites_per_center)
        depth = ROUNDING.depths[0]
        work_per_center = np.interp(coverage, ROUNDING.coverages, (0, ROUNDING.work_per_center))
        work_budget = min(work_per_center * k, SIZING.site_budgets[1])
    site_count = max(int(sites_per_center * k), ROUNDING.sites_per_dimension * dimension)
    return RoundingSizes(summary_size, site_count, depth, work_budget)


def should_search_divisively(problem: Problem, items: Items, direct_size: int) -> bool:
    """Return whether the swap search, which passes many times over its summary, is too slow."""
    objective = problem.objective
    if not objective.supports_minibatch or problem.k - problem.fixed_count < DIVISIVE.min_k:
        return False
    # A split cannot reach a cluster whose items all count as outliers.
    if problem.outliers or problem.is_k_free or _has_pivots(problem, items):
        return False
    item_work = objective.metric.estimate_work(items, problem.k)
    return min(len(items), direct_size // 2) * item_work >= DIVISIVE.min_pass_work


def _has_pivots(problem: Problem, items: Items) -> bool:
    """Return whether the triangle inequality lets a pass skip most of the centers."""
    is_low_dimension = items.dimension <= LOCAL_SEARCH.max_low_dimension
    return (
        is_low_dimension and items.is_certain and choose_pivot_count(problem.k, items.dimension) > 0
    )


def estimate_refit_work(problem: Problem, items: Items) -> float:
    """Return the work of one refit on `items`."""
    item_work = problem.objective.metric.estimate_work(items, problem.k + WORK.update_centers)
    return WORK.refit_overhead + len(items) * item_work


def get_enumerable_sites(problem: Problem, items: Items) -> Array | None:
    """Return every allowed center, if searching among all of them is faster than sampling."""
    if (sites := problem.objective.get_site_items(items)) is None:
        return None
    if problem.objective.is_narrowed:
        return sites.locations
    if problem.objective.metric.is_sparse:  # A sample would omit clients that need their own site.
        return sites.locations
    if len(sites) <= ENUMERATION.always_enumerated.compute_size(problem.k):
        return sites.locations
    work = len(items) * problem.objective.metric.estimate_work(items, len(sites))
    # With few sites per center, proposals gain little. Rounding a relaxation is faster still.
    can_round = problem.objective.get_relaxation() is not None
    has_few_sites = len(sites) < ENUMERATION.sites_per_center * problem.k
    is_fast = work < ENUMERATION.max_work or (has_few_sites and not can_round)
    entry_count = len(items) * len(sites) * min(1, LOCAL_SEARCH.depth / problem.k)
    return sites.locations if is_fast and entry_count < ENUMERATION.max_entry_count else None
