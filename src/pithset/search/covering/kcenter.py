"""The k-center solver, which minimizes the (expected) maximum distance.

Certain points are covered with ever smaller radii (`radius_search`). For uncertain distances D_i,
if T = sum_i E (D_i - T)+, then T <= E max_i D_i <= 2 T. So the k-median search on the distance in
excess of a threshold T proposes good centers. Several thresholds are tried, and each proposal is
evaluated by its exact cost. Free centers for certain points get one such round too. Large inputs
are searched on an active set, to which each round adds the farthest items.
"""

import itertools
from dataclasses import replace

import numpy as np

from pithset.coresets.seeding import seed_centers
from pithset.data import checks
from pithset.data.groups import find_rows, select_largest_per_label
from pithset.data.items import Items
from pithset.metrics.coordinate import CoordinateMetric
from pithset.objectives.cost_transforms import ExcessDistance
from pithset.objectives.coverage import RouteCoverage
from pithset.objectives.discrete import DiscreteObjective
from pithset.objectives.kcenter import ExpectedMaximum
from pithset.objectives.kmedian import KMedianObjective
from pithset.objectives.problem import Problem
from pithset.objectives.solution import Solution
from pithset.runtime.kernels import Array
from pithset.search.covering.parameters import KCENTER
from pithset.search.covering.radius_search import select_radius_sites, shrink_radius
from pithset.search.covering.route_cover import cover_with_sites
from pithset.search.swaps.local_search import LocalSearch

# A relative difference in cost below this is rounding error.
_COST_TOLERANCE = 1e-12


def solve_kcenter(
    problem: Problem, maximum: ExpectedMaximum, effort: int, seed: int | None
) -> tuple[Solution, float]:
    """Return the best solution found, and a certified lower bound on the optimum."""
    items = maximum.items
    rng = checks.create_rng(seed)
    start = problem.fixed
    if maximum.metric.is_sparse:  # A traversal would read all routes once per center.
        start = seed_centers(problem, items, rng).centers
        start = start[find_rows(start, start) == np.arange(len(start))]
    centers, traversed, radius = _traverse_farthest_first(problem, maximum, start, rng)
    best = maximum.assign_items(centers)
    if best.unreachable_count:
        sites = problem.objective.get_sites(items)
        assert sites is not None
        rule = RouteCoverage(problem.objective)
        weighted = items.replace_weights(items.weights * maximum.masses)
        start, is_infeasible = cover_with_sites(
            problem, rule, weighted, sites, centers, effort, rng
        )
        if start is None:
            return replace(best, is_infeasible=is_infeasible), 0.0
        best = maximum.assign_items(_traverse_farthest_first(problem, maximum, start, rng)[0])
    if len(best.centers) > problem.fixed_count:
        best = _search_active_sets(problem, maximum, best, traversed, effort, rng)
        best = problem.merge_repeated_centers(best)
    error = maximum.metric.compute_error_bound(items)
    return best, min(
        best.cost, error.round_down(_compute_lower_bound(problem, maximum, traversed, radius))
    )


def _search_active_sets(
    problem: Problem,
    maximum: ExpectedMaximum,
    best: Solution,
    traversed: Array,
    effort: int,
    rng: np.random.Generator,
) -> Solution:
    """Improve `best` in rounds on a set of items, to which each round adds the farthest."""
    items = maximum.items
    sites = problem.objective.get_sites(items)
    size = KCENTER.compute_sample_size(problem.k, items)
    # With few routes, a search on a sample would not reach every item.
    is_complete = maximum.metric.is_sparse or (
        maximum.is_certain
        and sites is not None
        and len(items) * len(sites) / problem.k <= KCENTER.max_pair_count
    )
    size = len(items) if is_complete else size
    active = np.union1d(traversed, rng.choice(len(items), min(len(items), 2 * size), replace=False))
    latest = best
    has_converged = False
    for round_index in range(KCENTER.round_count * effort):
        if best.cost == 0:
            break
        is_restart = round_index % KCENTER.round_count == 0
        if not is_restart and (is_complete or has_converged):
            continue
        active = np.union1d(active, _select_farthest_items(maximum, latest, size // 2))
        subset = maximum.take(active[items.weights[active] * maximum.masses[active] > 0])
        stage = round_index % KCENTER.round_count
        if maximum.is_certain and sites is None and stage == KCENTER.search_round_count:
            # Beyond the plane, drawn sites are too sparse to improve on refitted centers.
            fractions = KCENTER.threshold_fractions
            centers = _improve_centers(problem, subset, best.centers, fractions, rng)
        elif maximum.is_certain:
            start = best if is_restart or latest.unreachable_count else latest
            start = _refit_free_centers(problem, subset, subset.assign_items(start.centers))
            centers = start.centers
            if sites is not None or stage < KCENTER.search_round_count:
                factor = 1.0 if is_complete else KCENTER.round_budget_factor
                centers = _cover_points(problem, subset, start, sites, factor, rng)
        else:
            fractions = KCENTER.threshold_fractions[0 if is_restart else -2 :]
            centers = _improve_centers(problem, subset, best.centers, fractions, rng)
        latest = maximum.assign_items(centers)
        # An equal cost means that the farthest items were active, and no better centers were found.
        has_converged = not maximum.is_certain and (
            latest.sort_key == best.sort_key or len(active) == len(items)
        )
        best = latest if latest.has_lower_cost(best) else best
    return best


def _cover_points(
    problem: Problem,
    maximum: ExpectedMaximum,
    start: Solution,
    sites: Array | None,
    budget_factor: float,
    rng: np.random.Generator,
) -> Array:
    """Return centers that are no worse than `start` for the certain points of `maximum`."""
    pool = select_radius_sites(problem, sites, start, rng)
    centers = shrink_radius(problem, maximum.items, start, pool, budget_factor, rng)
    centers = _traverse_farthest_first(problem, maximum, centers, rng)[0]
    return _refit_free_centers(problem, maximum, maximum.assign_items(centers)).centers


def _traverse_farthest_first(
    problem: Problem, maximum: ExpectedMaximum, start: Array | None, rng: np.random.Generator
) -> tuple[Array, Array, float]:
    """Complete `start` to k centers by Gonzalez's traversal.

    Returns the centers, the rows of the traversed items, and the cost of the last of those, which
    gets no center.
    """
    objective = problem.objective
    items = maximum.items
    probabilities = np.minimum(items.weights * maximum.masses, 1)
    probabilities = (probabilities > 0) * 1.0 if maximum.is_certain else probabilities
    is_weighted = probabilities.min() < 1
    rows = [int(probabilities.argmax())]
    centers = added = (
        objective.initialize_centers(items, np.array(rows), rng) if start is None else start
    )
    min_costs = np.where(probabilities > 0, np.inf, 0.0)
    while True:
        costs = objective.find_nearest_centers(items, added)[1]
        if is_weighted:
            costs = np.multiply(
                costs, probabilities, out=np.zeros(len(items)), where=probabilities > 0
            )
        rows.append(int(np.minimum(min_costs, costs, out=min_costs).argmax()))
        if len(centers) >= problem.k or min_costs[rows[-1]] == 0:
            return centers, np.array(rows), float(min_costs[rows[-1]])
        added = objective.initialize_centers(items, np.array(rows[-1:]), rng)
        if (centers == added).all(axis=1).any():
            # The item already has its best center, so it is skipped from now on.
            min_costs[rows[-1]] = 0
            added = centers[:1]
        else:
            centers = np.concatenate([centers, added])


def _compute_lower_bound(
    problem: Problem, maximum: ExpectedMaximum, traversed: Array, radius: float
) -> float:
    """Return the bound that a farthest-first traversal certifies, before rounding errors."""
    objective = problem.objective
    sites = objective.get_sites(maximum.items)
    if sites is None or objective.sites_include_locations:
        # The k + 1 traversed items are at least `radius` apart, and two of them share a center.
        return (
            radius / 2 if maximum.is_certain and objective.metric.has_triangle_inequality else 0.0
        )
    # Otherwise, no item can cost less than it does at its nearest site.
    sites = sites if problem.fixed is None else np.concatenate([sites, problem.fixed])
    subset = maximum.take(traversed)
    weights = subset.items.weights
    probabilities = subset.masses * (weights > 0 if maximum.is_certain else np.minimum(weights, 1))
    can_exist = probabilities > 0
    costs = objective.find_nearest_centers(subset.items, sites)[1]
    return float((probabilities[can_exist] * costs[can_exist]).max(initial=0))


def _select_farthest_items(maximum: ExpectedMaximum, solution: Solution, count: int) -> Array:
    """Return about `count` rows, equally many per cluster, that most likely attain the maximum."""
    scores = np.where(maximum.items.weights > 0, solution.costs, 0)
    if not (maximum.is_certain or solution.unreachable_count):
        probabilities = maximum.compute_argmax_probabilities(
            maximum.compute_distances(solution.labels, solution.centers)
        )
        scores = np.add.reduceat(probabilities, maximum.items.get_segments()[0][:-1])
    quota = 1 + count // len(solution.centers)
    return select_largest_per_label(scores, solution.labels, len(solution.centers), quota)


def _improve_centers(
    problem: Problem,
    maximum: ExpectedMaximum,
    centers: Array,
    threshold_fractions: tuple[float, ...],
    rng: np.random.Generator,
) -> Array:
    """Run one k-median search per threshold, and return the best centers, or `centers` refitted."""
    items = maximum.items
    sites = problem.objective.get_sites(items)
    best = _refit_free_centers(
        problem, maximum, maximum.assign_items(centers, skips_single_moves=True)
    )
    weighted = items.replace_weights(
        np.ones(len(items)) if maximum.is_certain else items.weights * maximum.masses
    )
    for fraction in threshold_fractions:
        pool = sites
        if pool is None or (
            len(pool) > KCENTER.max_enumerated_sites and not maximum.metric.is_sparse
        ):
            rows = rng.integers(len(items), size=KCENTER.drawn_site_count)
            drawn = problem.objective.initialize_centers(items, rows, rng)
            pool = np.concatenate([best.centers[problem.fixed_count :], drawn])
        surrogate = DiscreteObjective(
            KMedianObjective(ExcessDistance(maximum.metric, fraction * best.cost)),
            Items.from_points(pool).merge_duplicates().locations,
            sites_include_locations=False,
        )
        search = LocalSearch(Problem(surrogate, problem.k, problem.fixed), weighted)
        is_warm_start = fraction > KCENTER.warm_start_fraction or maximum.metric.is_sparse
        start = best.centers if is_warm_start else None
        centers = _traverse_farthest_first(problem, maximum, search.solve(rng, start).centers, rng)[
            0
        ]
        trial = _refit_free_centers(
            problem, maximum, maximum.assign_items(centers, skips_single_moves=True)
        )
        best = trial if trial.has_lower_cost(best) else best
    if sites is not None and len(sites) * problem.k <= KCENTER.max_exact_swaps:
        for slot, site in itertools.product(range(problem.fixed_count, len(best.centers)), sites):
            swapped = best.centers.copy()
            swapped[slot] = site
            best = min(best, maximum.assign_items(swapped), key=lambda solution: solution.sort_key)
    return best.centers


def _refit_free_centers(problem: Problem, maximum: ExpectedMaximum, solution: Solution) -> Solution:
    """Refit the centers for as long as that lowers the cost, unless they are confined to sites."""
    items = maximum.items
    if problem.objective.get_sites(items) is not None:
        return solution
    assert isinstance(maximum.metric, CoordinateMetric)
    step_size = 1.0
    for _ in range(KCENTER.certain_refits if maximum.is_certain else KCENTER.uncertain_refits):
        centers = solution.centers.astype(np.float64)
        probabilities = None
        if not maximum.is_certain:
            distances = maximum.compute_distances(solution.labels, centers)
            probabilities = maximum.compute_argmax_probabilities(distances)
        moved = maximum.metric.update_minimax_centers(
            items.locations,
            items.repeat_per_location(solution.labels),
            centers,
            probabilities,
            step_size,
        )
        moved[: problem.fixed_count] = centers[: problem.fixed_count]
        trial = maximum.assign_items(moved, skips_single_moves=True)
        if trial.has_lower_cost(solution, _COST_TOLERANCE):
            solution = trial
        elif maximum.is_certain:
            return solution if solution.has_lower_cost(trial, _COST_TOLERANCE) else trial
        else:
            step_size /= KCENTER.step_divisor
    return solution
