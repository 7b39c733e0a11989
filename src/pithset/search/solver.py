"""Select the solver for a problem, and decide which whole items are outliers."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from pithset.data import checks
from pithset.data.items import Items
from pithset.objectives.kcenter import build_expected_maximum
from pithset.objectives.outliers import compute_served_cost, select_outliers
from pithset.objectives.problem import Problem
from pithset.objectives.solution import Solution
from pithset.runtime.kernels import Array
from pithset.search.capacitated.sites import create_unlimited_capacities
from pithset.search.capacitated.solver import (
    CapacitatedSolver,
    select_best_solution,
    solve_capacitated,
)
from pithset.search.covering.kcenter import solve_kcenter
from pithset.search.location_program import (
    Infeasibility,
    find_feasible_solution,
    improve_small_solution,
)
from pithset.search.network_sites import solve_on_selected_sites
from pithset.search.parameters import OUTLIERS, PROGRAM
from pithset.search.service_level import solve_with_service_level
from pithset.search.swaps.local_search import LocalSearch
from pithset.search.uncapacitated.solver import solve_uncapacitated
from pithset.search.verification import find_violations


class SolverResult(NamedTuple):
    """A solution, its whole outliers if any are allowed, and a certified bound if there is one."""

    solution: Solution
    outlier_mask: Array | None
    lower_bound: float | None = None


class SolverFailure(NamedTuple):
    """No solution was found that meets the load limits and the service level."""

    nearest: Solution | None  # It meets the load limits.
    conflict: tuple[str, ...]  # Constraints that provably cannot all hold, if any are known.


def solve_problem(
    problem: Problem, items: Items, masses: Array | None, effort: int, seed: int | None
) -> SolverResult | SolverFailure:
    """Return the best result found. `masses` are the existence probabilities of uncertain items."""
    if not problem.objective.base.is_additive:
        maximum = build_expected_maximum(problem.objective.metric, items, masses)
        solution, lower_bound = solve_kcenter(problem, maximum, effort, seed)
        return SolverResult(solution, None, lower_bound)
    if problem.start is not None and len(problem.start) > problem.k:
        problem = replace(problem, start=_trim_start(problem, items, problem.start))
    solve = partial(solve_at_fixed_penalty, items=items, effort=effort, seed=seed)
    has_level = problem.service_level is not None and problem.service_level.fraction < 1
    best = (
        solve_with_service_level(problem, items, solve, effort, seed)
        if has_level
        else solve(problem)
    )
    if best is not None and best.is_infeasible and not best.unreachable_count:
        return SolverFailure(best, ("service_level",))
    if best is None or has_level or problem.capacities is not None:
        if best is None or find_violations(problem, items, best):
            outcome = find_feasible_solution(problem, items, effort, seed)
            if outcome is None or isinstance(outcome, Infeasibility):
                return SolverFailure(best, outcome.constraints if outcome else ())
            best = outcome
        best = improve_small_solution(problem, items, best, effort)
    elif not best.unreachable_count and _is_small_with_missing_routes(problem, items):
        # Missing routes can leave no feasible swap on the way to the optimum.
        improved = improve_small_solution(problem, items, best, effort)
        best = best if improved is best else problem.assign_items(items, improved.centers)
    if problem.capacities is None:
        return SolverResult(best, select_outliers(best.costs, items.weights, problem.outliers))
    return SolverResult(best, best.labels < 0 if problem.outliers else None)


def solve_at_fixed_penalty(
    problem: Problem, items: Items, effort: int, seed: int | None
) -> Solution | None:
    """Solve for an additive objective, ignoring `problem.service_level`."""
    if problem.capacities is None:
        return _solve_with_whole_outliers(problem, items, effort, seed)
    solution = solve_on_selected_sites(problem, items, effort, seed)
    return solution or solve_capacitated(problem, items, effort, seed)


def assign_with_capacities(problem: Problem, items: Items) -> Solution | Infeasibility | None:
    """Assign whole items to the centers of `problem`, which must all be fixed."""
    assert problem.fixed is not None
    solver = CapacitatedSolver(problem, items, 1, checks.create_rng(0))
    best = select_best_solution(solver.assign_items(problem.fixed))
    if best is None or find_violations(problem, items, best):
        return find_feasible_solution(problem, items, 1, 0)
    return best


def _is_small_with_missing_routes(problem: Problem, items: Items) -> bool:
    if problem.outliers or len(items) > PROGRAM.max_small_items:
        return False
    sites = problem.objective.get_sites(items)
    return (
        sites is not None
        and len(items) * len(sites) <= PROGRAM.max_small_pairs
        and bool(np.isinf(problem.objective.compute_cost_matrix(items, sites)).any())
    )


def _trim_start(problem: Problem, items: Items, centers: Array) -> Array:
    """Return the `problem.k` of `centers` that remain after removing the least useful ones."""
    solution = problem.assign_items(items, centers)
    return LocalSearch(problem, items).remove_centers(solution, len(centers) - problem.k).centers


def _solve_with_whole_outliers(
    problem: Problem, items: Items, effort: int, seed: int | None
) -> Solution:
    """Return the solution of lowest cost when only whole items can be outliers.

    The search may exclude part of an item. If that understates the cost, packing is tried too.
    """

    def compute_cost(solution: Solution) -> float:
        outlier_mask = select_outliers(solution.costs, items.weights, problem.outliers)
        return compute_served_cost(items, solution, outlier_mask) + solution.opening_cost

    solution = solve_uncapacitated(problem, items, effort, seed)
    if not problem.outliers:
        return solution
    solutions = [solution]
    if effort > 1:
        solutions.append(_solve_with_whole_outliers(problem, items, 1, seed))
    if (
        len(items) <= OUTLIERS.max_item_count
        and not items.has_uniform_weights
        and "capacity" in problem.objective.base.supported_options
        and compute_cost(solution) > OUTLIERS.search_cost_ratio * solution.total_cost
    ):
        unlimited = create_unlimited_capacities(problem, items)
        packed = solve_capacitated(replace(problem, capacities=unlimited), items, effort, seed)
        if packed and (problem.is_k_free or len(np.unique(packed.centers, axis=0)) == problem.k):
            solutions.append(problem.assign_items(items, packed.centers))
    return solution if len(solutions) == 1 else min(solutions, key=compute_cost)
