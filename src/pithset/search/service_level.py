"""Meet a service level with a penalty on the items beyond `max_distance`.

The penalty is the Lagrange multiplier of the constraint. It grows until a solution meets the level.
Each later step tries the penalty at which the nearest solutions on either side cost the same.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from pithset.coresets.pivotal import draw_by_weight, subsample_items
from pithset.data import checks
from pithset.data.groups import find_rows
from pithset.data.items import Items
from pithset.objectives.penalized import replace_distance_penalty
from pithset.objectives.problem import Problem
from pithset.objectives.solution import Solution
from pithset.runtime.kernels import Array
from pithset.search.constrained_swaps import assign_within_level, search_constrained_swaps
from pithset.search.covering.reachability import find_feasible_centers
from pithset.search.parameters import SERVICE_LEVEL

type Solver = Callable[[Problem], Solution | None]


class _Trial(NamedTuple):
    """A solution without the distance penalty, and its distant weight above the allowance."""

    solution: Solution
    excess: float


def solve_with_service_level(
    problem: Problem, items: Items, solve: Solver, effort: int, seed: int | None
) -> Solution | None:
    """Return the best solution that meets the level, or else the one that comes nearest.

    `solve` must ignore `problem.service_level`. If it finds no solution, None is returned.
    """
    if (solution := solve(problem)) is None:
        return None
    unconstrained = _evaluate_solution(problem, items, solution)
    if unconstrained.excess <= 0 or solution.unreachable_count:
        return solution
    search = _PenaltySearch(problem, items, solve, unconstrained)
    unit = (solution.total_cost or 1.0) / items.weights.sum()
    for ratio in SERVICE_LEVEL.penalty_ratios:
        if search.above is None:
            search.try_penalty(ratio * unit, search.below.solution.centers)
    if search.above is None:
        # What remains is a covering problem, on which a descent by cost stalls.
        centers = search.below.solution.centers
        feasibility = find_feasible_centers(
            _restrict_distances(problem), items, centers, effort, seed
        )
        if feasibility.is_infeasible:
            return replace(search.below.solution, is_infeasible=True)
        start = centers if feasibility.centers is None else feasibility.centers
        search.try_penalty(SERVICE_LEVEL.max_penalty_ratio * unit, start)
    search.lower_penalty()
    return _improve_solution(search, checks.create_rng(seed, 3))


@dataclass(eq=False)
class _PenaltySearch:
    """The nearest solutions on both sides of the level, and what has been tried."""

    problem: Problem
    items: Items
    solve: Solver
    below: _Trial
    above: _Trial | None = None
    penalty: float = 0.0  # The last one tried.
    visited_centers: list[Array] = field(default_factory=list)

    def try_penalty(self, penalty: float, start: Array) -> bool:
        """Solve under `penalty` from the centers `start`, and return whether that made progress."""
        self.penalty = penalty
        solution = self.solve(replace(_penalize_distances(self.problem, penalty), start=start))
        if solution is None:
            return False
        self.visited_centers.append(solution.centers)
        return self.add_solution(solution)

    def try_centers(self, centers: Array) -> None:
        """Keep `centers` as they are, and look for an assignment to them that meets the level."""
        problem = self.problem
        if problem.capacities is None:
            self.add_solution(assign_within_level(problem, self.items, centers))
            return
        problem = replace(problem, k=len(centers), fixed=centers, is_k_free=False, start=None)
        for ratio in SERVICE_LEVEL.assignment_penalty_ratios:
            solution = self.solve(_penalize_distances(problem, ratio * self.penalty))
            if solution is None:
                return
            self.add_solution(solution)
            if self.above is not None and not solution.has_lower_cost(self.above.solution):
                return

    def add_solution(self, solution: Solution) -> bool:
        """Keep `solution` if it is the best on its side of the level, and return whether it is."""
        trial = _evaluate_solution(self.problem, self.items, solution)
        if trial.solution.unreachable_count or trial.excess >= self.below.excess:
            return False
        if trial.excess > 0:
            self.below = trial
        elif self.above is None or trial.solution.has_lower_cost(self.above.solution):
            self.above = trial
        else:
            return False
        return True

    def lower_penalty(self) -> None:
        """Take secant steps between the two sides, while they yield new solutions."""
        for _ in range(SERVICE_LEVEL.max_secant_steps):
            if (above := self.above) is None:
                return
            difference = above.solution.total_cost - self.below.solution.total_cost
            if difference <= SERVICE_LEVEL.min_gain * above.solution.total_cost:
                return
            penalty = difference / (self.below.excess - above.excess)
            if not self.try_penalty(penalty, above.solution.centers):
                return


def _penalize_distances(problem: Problem, penalty: float) -> Problem:
    assert problem.service_level is not None
    max_distance = problem.service_level.max_distance
    objective = replace_distance_penalty(problem.objective, max_distance, penalty)
    return replace(problem, objective=objective)


def _restrict_distances(problem: Problem) -> Problem:
    """Return the problem in which the distant items have no route, but may be outliers."""
    assert problem.service_level is not None
    outliers = 1 - problem.service_level.fraction
    return replace(_penalize_distances(problem, np.inf), outliers=outliers)


def _improve_solution(search: _PenaltySearch, rng: np.random.Generator) -> Solution:
    """Look for solutions that no penalty leads to, and return the best one of all."""
    problem, items = search.problem, search.items
    centers = (search.above or search.below).solution.centers
    if (max_pool_size := SERVICE_LEVEL.max_table_size // len(items) - len(centers)) > 0:
        pool = _select_pool(search, centers, max_pool_size, rng)
        centers = search_constrained_swaps(problem, items, centers, pool, search.penalty, rng)
        search.visited_centers.append(centers)
    # An assignment under capacities is slow, so only the most promising centers get one.
    finalists = [centers, search.below.solution.centers]
    for visited in search.visited_centers if problem.capacities is None else finalists:
        search.try_centers(visited)
    if problem.objective.get_sites(items) is None and problem.capacities is None:
        penalized = _penalize_distances(problem, search.penalty)
        solution = penalized.assign_items(items, centers)
        solution = penalized.refine_solution(items, solution, rng, *SERVICE_LEVEL.refinement)
        search.try_centers(solution.centers)
    return (search.above or search.below).solution


def _select_pool(
    search: _PenaltySearch, centers: Array, max_size: int, rng: np.random.Generator
) -> Array:
    """Return all sites if there are at most `max_size`, or else visited and random ones."""
    problem, items = search.problem, search.items
    pool = problem.objective.get_sites(items)
    if pool is None or len(pool) > max_size:
        count = min(SERVICE_LEVEL.pool_size.compute_size(len(centers)), max_size)
        objective = _penalize_distances(problem, search.penalty).objective
        parts = [search.below.solution.centers, *search.visited_centers[::-1]]
        drawn = objective.draw_centers(subsample_items(items, count, rng), count, rng)
        indices = draw_by_weight(items, count if drawn is None else 1 + count // 2, rng)[0]
        parts.append(objective.initialize_centers(items, indices, rng))
        pool = np.concatenate(parts if drawn is None else [*parts, drawn])
        pool = pool[find_rows(pool, pool) == np.arange(len(pool))]
    if not problem.has_site_costs:  # Otherwise a location may have further sites.
        pool = pool[find_rows(pool, centers) < 0]
    return pool[:max_size]


def _evaluate_solution(problem: Problem, items: Items, solution: Solution) -> _Trial:
    level = problem.service_level
    assert level is not None
    labels, centers = solution.labels, solution.centers
    costs = problem.objective.compute_assigned_costs(items, labels, centers)
    is_distant = level.find_distant_items(problem.objective, items, labels, centers)
    return _Trial(
        replace(solution, costs=costs, cost=items.compute_weighted_sum(costs)),
        float(items.weights[is_distant].sum()) - level.compute_allowance(items),
    )
