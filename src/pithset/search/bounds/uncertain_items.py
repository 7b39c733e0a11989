"""Quick certified lower bounds on the k-median cost of uncertain items, for free centers."""

import numpy as np

from pithset.coresets.cells import MAX_DIMENSION
from pithset.coresets.transport_thinning import compute_probability_error
from pithset.data.items import Items
from pithset.metrics.registry import DEFAULT_METRIC, get_metric
from pithset.objectives.kmedian import KMedianObjective
from pithset.objectives.problem import Problem
from pithset.search.bounds.lower_bound import bound_original_cost, compute_quick_bound


def supports_mean_bound(problem: Problem, items: Items) -> bool:
    return problem.objective.metric.supports_grids and items.dimension <= MAX_DIMENSION


def bound_uncertain_optimum(problem: Problem, items: Items) -> float:
    """Return the better of two bounds, or 0 for a metric without coordinates.

    The first is tight for narrow items, and the second is within a factor of about 1.4 for items
    that are as wide as their clusters.
    """
    if not problem.objective.metric.supports_grids:
        return 0.0
    items = items.replace_locations(items.locations.astype(np.float64, copy=False))
    mean_bound = _bound_by_means(problem, items) if supports_mean_bound(problem, items) else 0.0
    return max(mean_bound, _bound_by_pairs(problem, items))


def _bound_by_means(problem: Problem, items: Items) -> float:
    """By Jensen's inequality, no item costs less than its mean. An arc exceeds its chord."""
    metric = problem.objective.metric
    coordinates = metric.compute_embedding(items.locations, items.locations[:0])
    means = Items(items.compute_expectation(coordinates), items.weights)
    if metric.is_geographic:
        problem = Problem(KMedianObjective(get_metric(DEFAULT_METRIC)), problem.k)
    error = compute_probability_error(items)
    magnitude = items.compute_weighted_sum(items.compute_expectation(np.abs(coordinates)).sum(1))
    return bound_original_cost(compute_quick_bound(problem, means, None), error, error * magnitude)


def _bound_by_pairs(problem: Problem, items: Items) -> float:
    """Pair each item's locations. Any center is at a total distance of at least the pair's own."""
    metric = problem.objective.metric
    starts, probabilities = items.get_segments()
    half_counts = items.repeat_per_location(np.diff(starts) // 2)
    rows = np.arange(items.location_count)
    is_first = rows - items.repeat_per_location(starts[:-1]) < half_counts
    partners = np.where(is_first, rows + half_counts, rows)
    distances = metric.compute_assigned_distances(items.locations, partners, items.locations)
    pair_costs = np.minimum(probabilities, probabilities[partners]) * distances
    cost = items.compute_weighted_sum(np.add.reduceat(pair_costs, starts[:-1]))
    return metric.compute_error_bound(items).propagate_to_sum(items.weights).round_down(cost)
