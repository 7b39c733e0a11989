"""A lower bound for listed sites, from a cost matrix that is stored whole.

It is for the computed distances, whose rounding error the caller subtracts.
"""

from pithset.data.items import Items
from pithset.objectives.problem import Problem
from pithset.objectives.solution import Solution
from pithset.runtime.kernels import Array
from pithset.search.bounds.parameters import BOUNDS
from pithset.search.swaps.lagrangian import LagrangianDual
from pithset.search.swaps.sparse_costs import build_sparse_costs


def compute_site_bound(problem: Problem, items: Items, solution: Solution, sites: Array) -> float:
    """Return a lower bound for centers among `sites`. `solution` initializes the multipliers."""
    dual = LagrangianDual(problem, items, solution, BOUNDS.depth, sites)
    matrix = build_sparse_costs(
        problem.objective, items, solution.centers, sites, BOUNDS.depth, dual.max_multipliers
    )
    dual.maximize_bound(matrix.skip_sites(len(solution.centers)), BOUNDS.site_ascent)
    return dual.lower_bound
