"""The uncapacitated solver: sample, summarize, search, refine, and assign all items.

A coreset algorithm usually reads the data twice, once to score the items and once to assign them.
Here a sample by weight replaces the first pass, and the assignment shows whether that sample missed
a cluster. Only then is a second sample drawn, by score.
"""

from dataclasses import replace

import numpy as np

from pithset.coresets.pivotal import draw_by_weight, subsample_items
from pithset.coresets.sample_sizes import SamplingParameters
from pithset.coresets.samplers import sample_stratified
from pithset.coresets.seeding import MIN_SUPPORT_COUNT, find_pilot_solution, seed_centers
from pithset.data import checks
from pithset.data.groups import sum_by_label
from pithset.data.items import Items
from pithset.objectives.problem import Problem
from pithset.objectives.solution import Solution
from pithset.runtime.kernels import Array
from pithset.runtime.threads import map_tasks
from pithset.search.covering.reachability import find_feasible_centers
from pithset.search.swaps.center_count import estimate_center_count
from pithset.search.swaps.local_search import LocalSearch
from pithset.search.swaps.parameters import ROUNDING, SIZING
from pithset.search.swaps.site_costs import open_cheapest_sites
from pithset.search.swaps.sizing import (
    SearchParameters,
    build_rounding_sizes,
    build_search_parameters,
    estimate_refit_work,
    get_enumerable_sites,
    should_search_divisively,
)
from pithset.search.uncapacitated.divisive import solve_divisively
from pithset.search.uncapacitated.minibatch import refine_on_minibatches
from pithset.search.uncapacitated.network_search import (
    estimate_network_center_count,
    should_summarize_network,
    solve_on_network,
)
from pithset.search.uncapacitated.parameters import MINIBATCH, REPAIR, UNCAPACITATED
from pithset.search.uncapacitated.repair import has_missed_clusters, repair_missed_clusters
from pithset.search.uncapacitated.site_screening import improve_with_screened_sites

# A relative gain below this is rounding error.
_CONVERGENCE_TOLERANCE = 1e-14
_SORT_KEY_COUNT = 16


def solve_uncapacitated(problem: Problem, items: Items, effort: int, seed: int | None) -> Solution:
    """Return the best solution found, evaluated on all of `items`. Capacities are ignored.

    A higher `effort` starts from the result of effort 1, so its cost is never higher.
    """
    if problem.has_closed_form_solution:
        return problem.assign_items(items, problem.objective.compute_single_center(items))
    if problem.opening_costs is not None and not (problem.is_k_free or problem.has_site_costs):
        # Every solution has the same opening cost.
        solution = solve_uncapacitated(replace(problem, opening_costs=None), items, effort, seed)
        return replace(solution, opening_cost=problem.compute_opening_cost(solution.centers))
    rng = checks.create_rng(seed, 0)
    original_problem = problem
    is_network = should_summarize_network(problem, items)
    if problem.is_k_free:
        estimate = estimate_network_center_count if is_network else estimate_center_count
        problem = replace(problem, k=estimate(problem, items, rng))
    start = None if problem.start is None else _complete_start(problem, items, problem.start, rng)

    def search(effort: int, rng: np.random.Generator, start: Solution | None) -> Solution:
        if is_network:
            centers = None if start is None else start.centers
            solution = solve_on_network(problem, items, effort, rng, centers)
            return problem.assign_items(items, _sort_used_centers(problem, solution))
        parameters = build_search_parameters(problem, items, effort)
        solution = _find_solution(problem, items, parameters, rng, start)
        return improve_with_screened_sites(problem, items, solution, effort, rng)

    def improve(start: Solution | None) -> Solution:
        solution = search(1, rng, start)
        return solution if start is None or solution.has_lower_cost(start) else start

    best = improve(start)
    if best.unreachable_count:
        centers, is_infeasible = find_feasible_centers(
            original_problem, items, best.centers, effort, seed
        )
        if centers is None:
            return replace(best, is_infeasible=is_infeasible)
        best = improve(_complete_start(problem, items, centers, rng))
    if effort > 1 and best.sort_key > (0, 0.0):
        trial = search(effort, checks.create_rng(seed, 1), best)
        best = trial if trial.has_lower_cost(best) else best
    return best


def _complete_start(
    problem: Problem, items: Items, centers: Array, rng: np.random.Generator
) -> Solution:
    """Evaluate `centers`, with further ones if `problem` requires more."""
    if problem.is_k_free:
        return problem.assign_items(items, centers)
    solution = seed_centers(problem, items, rng, centers)
    if problem.has_site_costs:
        return problem.assign_items(items, open_cheapest_sites(problem, solution.centers))
    return problem.merge_repeated_centers(solution)


def _find_solution(
    problem: Problem,
    items: Items,
    parameters: SearchParameters,
    rng: np.random.Generator,
    best: Solution | None,
) -> Solution:
    """Select a strategy for the input, and start it from `best` if there is one."""
    start = None if best is None else best.centers
    if should_search_divisively(problem, items, parameters.direct_size):
        return _solve_by_division(problem, items, parameters, rng, best)
    relaxation = problem.objective.get_relaxation()
    if (
        relaxation is not None
        and not problem.has_site_costs
        and get_enumerable_sites(problem, items) is None
    ):
        relaxed_problem = replace(problem, objective=relaxation)
        relaxed_parameters = build_search_parameters(relaxed_problem, items, parameters.effort)
        relaxed = _find_solution(relaxed_problem, items, relaxed_parameters, rng, best)
        if len(relaxed.centers) == problem.k or problem.is_k_free:
            problem = replace(problem, k=len(relaxed.centers))
            return _round_to_sites(problem, items, relaxed, relaxed_parameters, rng)
    if len(items) <= parameters.direct_size:
        search = LocalSearch(problem, items.merge_duplicates(), parameters.work_budget)
        centers, _ = _search_and_refine(search, search.items, parameters, rng, start)
        return problem.assign_items(items, centers)
    if problem.is_convex:
        summary = subsample_items(items, parameters.summary_size, rng)
        start = LocalSearch(problem, summary).solve(rng).centers
        search = LocalSearch(problem, subsample_items(items, parameters.sample_size, rng))
        return problem.assign_items(items, search.solve(rng, start).centers)
    min_gain = UNCAPACITATED.min_gain * problem.objective.power**2
    if best is None:
        best, summary = _solve_on_sample(problem, items, parameters, rng, None, None)
        start = best.centers
        if not (problem.outliers or problem.is_k_free):
            start = repair_missed_clusters(problem, items, summary, best, parameters, rng, min_gain)
    # A sample by score finds the missed clusters that dominate the cost. Nearer ones appear in the
    # next iteration.
    for _ in range(UNCAPACITATED.max_sample_count):
        if problem.is_k_free:
            problem = replace(problem, k=len(best.centers))
            parameters = build_search_parameters(problem, items, parameters.effort)
        if start is None and not (
            best.unreachable_count or (len(best.centers) < problem.k and best.cost)
        ):
            break
        solution, summary = _solve_on_sample(problem, items, parameters, rng, best, start)
        if not solution.has_lower_cost(best):
            break
        start = None
        if solution.has_lower_cost(best, min_gain):
            start = repair_missed_clusters(
                problem, items, summary, solution, parameters, rng, REPAIR.min_repeated_gain
            )
        best = solution
    refit_count = problem.objective.full_refit_count if parameters.sample_size < len(items) else 0
    return problem.refine_solution(items, best, rng, refit_count)


def _solve_by_division(
    problem: Problem,
    items: Items,
    parameters: SearchParameters,
    rng: np.random.Generator,
    best: Solution | None,
) -> Solution:
    """Run the divisive search on a sample, and again on a new one while clusters are missed."""
    for _ in range(UNCAPACITATED.max_sample_count):
        sample = _draw_sample(problem, items, parameters.sample_size, best, rng)[0]
        start = None if best is None else best.centers
        solution = solve_divisively(problem, sample, parameters.effort, rng, start)
        solution = problem.assign_items(items, _finalize_centers(problem, solution, rng))
        if best is not None and not solution.has_lower_cost(best, REPAIR.min_repeated_gain):
            return solution if solution.has_lower_cost(best) else best
        best = solution
        is_complete = len(best.centers) == problem.k or best.cost == 0
        if is_complete and not has_missed_clusters(
            problem, items, best, REPAIR.min_repeated_gain, rng
        ):
            break
    return solution


def _round_to_sites(
    problem: Problem,
    items: Items,
    relaxed: Solution,
    parameters: SearchParameters,
    rng: np.random.Generator,
) -> Solution:
    """Search among the sites near the free centers of `relaxed`."""
    sizes = build_rounding_sizes(problem.k, items, parameters)
    objective = problem.objective.narrow_sites(items, relaxed.centers, sizes.site_count, rng)
    restricted = replace(problem, objective=objective)
    start = objective.initialize_centers(
        Items.from_points(relaxed.centers), np.arange(problem.k), rng
    )
    start[: problem.fixed_count] = relaxed.centers[: problem.fixed_count]
    sample_size = max(parameters.sample_size, sizes.summary_size)
    summary = sample = _draw_sample(problem, items, sample_size, relaxed, rng)[0]
    if len(sample) > sizes.summary_size:
        initial = relaxed if sample is items else problem.assign_items(sample, relaxed.centers)
        sampling = _build_sampling_parameters(
            items, sizes.summary_size, ROUNDING.oversampling_factor
        )
        summary = sample_stratified(restricted, sample, sampling, rng, initial).items
    search = LocalSearch(restricted, summary, sizes.work_budget, site_depth=sizes.depth)
    centers, _ = _search_and_refine(search, sample, parameters, rng, start)
    return problem.assign_items(items, centers)


def _solve_on_sample(
    problem: Problem,
    items: Items,
    parameters: SearchParameters,
    rng: np.random.Generator,
    previous: Solution | None,
    start: Array | None,
) -> tuple[Solution, Items]:
    """Return a solution evaluated on all items, and the summary on which it was found."""
    summary_size = parameters.summary_size
    sample, rows = _draw_sample(problem, items, parameters.sample_size, previous, rng)
    original_problem = problem
    if previous is None:
        # A sample may have a larger fraction of outliers, and they must not attract centers.
        outliers = problem.outliers
        margin = UNCAPACITATED.outlier_margin * np.sqrt(outliers / len(sample)) + 2 / summary_size
        problem = replace(
            problem, outliers=outliers + min(margin, outliers / 2, (1 - outliers) / 2)
        )
        previous = find_pilot_solution(
            problem, sample, summary_size // UNCAPACITATED.pilot_divisor, rng
        )
    initial = problem.assign_items(sample, previous.centers if start is None else start)
    factor = UNCAPACITATED.oversampling_factors[items.dimension > SIZING.max_low_dimension]
    sampling = _build_sampling_parameters(items, summary_size, factor)
    summary = sample_stratified(problem, sample, sampling, rng, initial)
    original_weights = items.weights[summary.indices if rows is None else rows[summary.indices]]
    support = _compute_support(original_weights, summary.items)
    search = LocalSearch(problem, summary.items, parameters.work_budget, support)
    centers, refined = _search_and_refine(search, sample, parameters, rng, initial.centers, items)
    solution = original_problem.assign_items(items, centers)
    # A large gain from the last refit means that a center moved far, and has not converged.
    refinement = UNCAPACITATED.final_refinement
    if solution.has_lower_cost(refined, refinement.min_gain):
        solution = original_problem.refine_solution(items, solution, rng, *refinement)
    return solution, summary.items


def _build_sampling_parameters(
    items: Items, size: int, oversampling_factor: int
) -> SamplingParameters:
    return SamplingParameters(
        size,
        UNCAPACITATED.max_locations,
        oversampling_factor,
        uses_geometry=items.dimension <= SIZING.max_low_dimension,
    )


def _compute_support(original_weights: Array, sample: Items) -> Array:
    """Return the support of each item in `sample`. A new center needs a total support of 1.

    Support is proportional to the inclusion probability, so an item that represents only itself
    justifies a center.
    """
    support = UNCAPACITATED.support_scale * original_weights / sample.weights
    return np.asarray(np.clip(support, 1 / MIN_SUPPORT_COUNT, 1))


def _draw_sample(
    problem: Problem, items: Items, size: int, solution: Solution | None, rng: np.random.Generator
) -> tuple[Items, Array | None]:
    """Draw by score under `solution`, or by weight without one.

    Returns the sample and its rows in `items`, which are None if the sample is all of `items`.
    """
    if size >= len(items):
        return items, None
    if solution is None:
        rows, weights = draw_by_weight(items, size, rng)
        return items.take(rows, weights), rows
    sampling = SamplingParameters(
        size, items.location_count, oversampling_factor=1, calibrate=False, uses_geometry=False
    )
    sample = sample_stratified(problem, items, sampling, rng, solution)
    return sample.items, sample.indices


def _run_searches(
    search: LocalSearch, effort: int, rng: np.random.Generator, start: Array | None
) -> list[Solution]:
    """Run `effort` searches, recombine them after each generation, and return the best few."""
    generation_size = UNCAPACITATED.generation_size
    population = [search.solve(rng, start)]
    for completed in range(1, effort, generation_size):
        population += map_tasks(search.solve, rng.spawn(min(generation_size, effort - completed)))
        population.append(search.recombine_solutions(population, rng))
        population = sorted(population, key=lambda solution: solution.sort_key)[
            : 2 * generation_size
        ]
    return population[: 1 + effort // UNCAPACITATED.searches_per_finalist]


def _search_and_refine(
    search: LocalSearch,
    sample: Items,
    parameters: SearchParameters,
    rng: np.random.Generator,
    start: Array | None,
    all_items: Items | None = None,
) -> tuple[Array, Solution]:
    """Run `search`, refine its best results on `sample`, and return the best centers.

    Also returns their solution on `sample`, as it was before the last refit.

    If `all_items` is not None, minibatches are drawn from it before the refinement.
    """
    problem = search.problem
    finalists = _run_searches(search, parameters.effort, rng, start)
    max_refits = parameters.refinement_budget / estimate_refit_work(problem, sample)
    refit_count = int(np.clip(max_refits, *UNCAPACITATED.refit_counts))
    starts = [solution.centers for solution in finalists]
    if all_items is not None and problem.objective.supports_minibatch and not problem.outliers:
        batch_size = max(len(search.items), int(len(sample) * MINIBATCH.batch_fraction))
        starts = [
            refine_on_minibatches(problem, all_items, solution, batch_size, rng)
            for solution in finalists
        ]
        # Further refits on one sample gain little, so only a higher effort makes them.
        if parameters.effort == 1 or sample.dimension > SIZING.max_low_dimension:
            refit_count = 1
    min_gain = (
        _CONVERGENCE_TOLERANCE
        if search.items is sample
        else UNCAPACITATED.min_refit_gain
        / parameters.effort**UNCAPACITATED.refit_gain_effort_exponent
    )
    refined = [
        problem.refine_solution(
            sample, problem.assign_items(sample, centers), rng, refit_count - 1, min_gain
        )
        for centers in starts
    ]
    best = min(refined, key=lambda solution: solution.sort_key)
    if search.items is sample:
        return _sort_used_centers(problem, best), best
    return _finalize_centers(problem, best, rng), best


def _finalize_centers(problem: Problem, solution: Solution, rng: np.random.Generator) -> Array:
    """Refit and sort the centers. No assignment is needed, because all items are assigned next."""
    centers = problem.refit_centers(solution.served_items, solution.labels, solution.centers, rng)
    return _sort_used_centers(problem, replace(solution, centers=centers))


def _sort_used_centers(problem: Problem, solution: Solution) -> Array:
    """Return the fixed centers, then the others that have a load, in lexicographic order."""
    centers = solution.centers
    loads = sum_by_label(solution.labels, solution.served_items.weights, len(centers))
    fixed_count = problem.fixed_count
    # With opening costs by site, a site without a load may be the cheapest way to have k centers.
    is_used = (loads > 0) | (problem.has_site_costs and not problem.is_k_free)
    used = centers[fixed_count:][is_used[fixed_count:]]
    return np.concatenate([centers[:fixed_count], used[_order_lexicographically(used)]])


def _order_lexicographically(rows: Array) -> Array:
    # `np.lexsort` makes one pass per column, and the first few usually decide.
    keys = rows[:, :_SORT_KEY_COUNT]
    order = np.lexsort(keys.T[::-1])
    return order if np.diff(keys[order], axis=0).any(axis=1).all() else np.lexsort(rows.T[::-1])
