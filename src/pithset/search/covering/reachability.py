"""Find centers at which every item that must be served has a finite cost.

Missing routes and `max_distance` make this a covering problem, on which a descent by cost stalls.
"""

from dataclasses import replace

import numpy as np

from pithset.data import checks
from pithset.data.items import Items
from pithset.objectives.coverage import CoverageRule, RadiusCoverage, RouteCoverage
from pithset.objectives.discrete import DiscreteObjective
from pithset.objectives.kcenter import ExpectedMaximum, KCenterObjective
from pithset.objectives.kmedian import KMedianObjective, compute_item_medians
from pithset.objectives.penalized import replace_penalties
from pithset.objectives.penalties import exceeds_distance
from pithset.objectives.problem import Problem
from pithset.runtime.kernels import Array
from pithset.search.covering.kcenter import solve_kcenter
from pithset.search.covering.parameters import COVERING
from pithset.search.covering.route_cover import Feasibility, cover_with_sites
from pithset.search.swaps.parameters import LOCAL_SEARCH


def find_feasible_centers(
    problem: Problem, items: Items, start: Array, effort: int, seed: int | None
) -> Feasibility:
    """Search from `start` for centers that leave at most `problem.outliers` at an infinite cost.

    `start` has at most k centers, of which the first are the fixed ones. Capacities are ignored.
    """
    objective = problem.objective
    metric = objective.metric
    rng = checks.create_rng(seed, 4)
    penalties = objective.penalties
    has_limit = penalties is not None and penalties.distance_penalty == np.inf
    max_distance = penalties.max_distance if penalties is not None and has_limit else np.inf
    if penalties is not None:  # Only the finiteness of a cost matters.
        objective = replace_penalties(objective, replace(penalties, reassignment_cost=0.0))
    sites = objective.get_sites(items)
    has_free_centers = sites is None
    if sites is None:
        sites = compute_item_medians(metric, items, COVERING.median_step_count)
        drawn = None
        if len(items) <= LOCAL_SEARCH.max_items_for_drawn_centers:
            count = min(len(items) ** 2, LOCAL_SEARCH.drawn_cost_count // len(items))
            drawn = objective.draw_centers(items, count, rng)
        sites = sites if drawn is None else np.concatenate([sites, drawn])
        objective = DiscreteObjective(objective, sites, items.is_certain and drawn is None)
    rule: CoverageRule = RouteCoverage(objective)
    if has_limit and items.is_certain:  # This is the same rule, with a faster search for pairs.
        plain = DiscreteObjective(
            KMedianObjective(metric), sites, objective.sites_include_locations
        )
        rule = RadiusCoverage(plain, max_distance)
    if has_free_centers and items.is_certain and not (problem.outliers or problem.is_k_free):
        minimax = Problem(KCenterObjective(metric), problem.k, problem.fixed)
        solution, lower_bound = solve_kcenter(
            minimax, ExpectedMaximum(metric, items, None), effort, seed
        )
        is_distant, is_infeasible = exceeds_distance(
            np.array([solution.cost, lower_bound]), max_distance
        )
        if is_infeasible or not is_distant:
            return Feasibility(None if is_distant else solution.centers, bool(is_infeasible))
        start = solution.centers
    # The sites are a heuristic choice for free centers, so they prove nothing.
    return cover_with_sites(problem, rule, items, sites, start, effort, rng, not has_free_centers)
