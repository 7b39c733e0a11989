"""Solutions for several k from one summary, and the knee of their costs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from pithset.coresets.sample_sizes import SamplingParameters
from pithset.coresets.samplers import sample_if_large, sample_stratified
from pithset.coresets.seeding import seed_centers
from pithset.data import checks
from pithset.data.items import Items
from pithset.objectives.problem import Problem
from pithset.objectives.solution import Solution
from pithset.runtime.kernels import Array
from pithset.search.parameters import COST_CURVE
from pithset.search.swaps.local_search import LocalSearch
from pithset.search.uncapacitated.network_search import should_summarize_network
from pithset.search.uncapacitated.solver import solve_uncapacitated

# An extended solution replaces an independent one only for a relative gain above rounding error.
_GAIN_TOLERANCE = 1e-9


def solve_each_k(
    problem: Problem, items: Items, ks: Sequence[int], effort: int, seed: int | None
) -> Iterator[Solution]:
    """Yield a solution on all items for each of the ascending `ks`. The costs never increase."""
    rng = checks.create_rng(seed, 3)
    sampling = SamplingParameters(
        len(items)
        if problem.objective.metric.is_sparse
        else COST_CURVE.summary_size.compute_size(ks[-1]),
        oversampling_factor=COST_CURVE.oversampling_factor,
    )
    summary = sample_if_large(problem, items, sampling, sample_stratified, rng)[0].items
    previous = None
    searched_k = 0
    for k in ks:
        problem = replace(problem, k=k)
        best = None
        # In a large network, an extension takes more shortest-path searches than a new solution.
        if previous is not None and not should_summarize_network(problem, summary):
            best = _extend_centers(problem, summary, previous.centers, rng)
        if (
            best is None
            or best.unreachable_count
            or k <= COST_CURVE.max_searched_k
            or k >= COST_CURVE.search_ratio ** (1 / effort) * searched_k
        ):
            searched_k = k
            independent = solve_uncapacitated(problem, summary, effort, seed)
            if best is None or not best.has_lower_cost(independent, _GAIN_TOLERANCE):
                best = independent
        solution = problem.assign_items(items, best.centers)
        if previous is not None and previous.has_lower_cost(solution):
            solution = seed_centers(problem, items, rng, previous.centers)
        yield (previous := problem.merge_repeated_centers(solution))


def _extend_centers(
    problem: Problem, summary: Items, centers: Array, rng: np.random.Generator
) -> Solution:
    """Add to `centers` until there are k: with swaps if k is small, and otherwise greedily."""
    if problem.k <= COST_CURVE.max_searched_k:
        solution = LocalSearch(problem, summary).solve(rng, centers)
        return problem.refine_solution(summary, solution, rng, *COST_CURVE.refinement)
    solution = seed_centers(
        problem, summary, rng, centers, np.ones(len(summary)), COST_CURVE.draws_per_center
    )
    return problem.refine_solution(summary, solution, rng, *COST_CURVE.extension_refinement)


def find_knee(ks: Array, costs: Array) -> int | None:
    """Return the k at which the log-log slope drops by the largest factor, if that is a knee.

    Without clusters, cost follows a power law and the slope is constant. Slopes are taken over a
    window around each k, so the result does not depend on where `ks` ends.
    """
    ks, costs = ks[np.isfinite(costs)], costs[np.isfinite(costs)]
    if costs.min() == 0:
        return int(ks[costs.argmin()])
    if len(ks) <= 2:
        return None
    log_ks = np.log(ks)
    log_costs = np.log(costs)
    inner = np.arange(1, len(ks) - 1)

    def compute_slopes(starts: Array, stops: Array, noise: float = 0.0) -> Array:
        drops = log_costs[starts] - log_costs[stops] + noise
        return np.asarray(drops / (log_ks[stops] - log_ks[starts]))

    starts = np.clip(np.searchsorted(ks, ks[inner] / COST_CURVE.knee_window), 0, inner - 1)
    stops = np.minimum(np.searchsorted(ks, ks[inner] * COST_CURVE.knee_window), len(ks) - 1)
    before = np.minimum(compute_slopes(inner - 1, inner), compute_slopes(starts, inner))
    after = np.maximum(compute_slopes(inner, stops, COST_CURVE.cost_noise), COST_CURVE.cost_noise)
    ratios = before / after
    return int(ks[inner[ratios.argmax()]]) if ratios.max() >= COST_CURVE.min_knee_ratio else None
