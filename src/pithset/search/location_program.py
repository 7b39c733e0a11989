"""The standard integer program of facility location, for small problems and as the last resort.

It has a binary variable for each route from an item to a site, and one for each site. Outliers are
one more site, which is always open.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from pithset.data import checks
from pithset.data.groups import find_smallest_columns
from pithset.data.items import Items
from pithset.metrics.coordinate import CoordinateMetric
from pithset.objectives.capacities import LoadLimits
from pithset.objectives.penalties import exceeds_distance
from pithset.objectives.problem import Problem
from pithset.objectives.solution import Solution
from pithset.runtime.kernels import Array
from pithset.search.capacitated import sites
from pithset.search.capacitated.site_search import Plan
from pithset.search.capacitated.sites import Centers
from pithset.search.capacitated.solver import CapacitatedSolver, select_best_solution
from pithset.search.highs import Constraint, ProgramResult, solve_integer_program
from pithset.search.parameters import PROGRAM
from pithset.search.uncapacitated.solver import solve_uncapacitated
from pithset.search.verification import find_violations


class Infeasibility(NamedTuple):
    """Constraints, named as by `find_violations`, that HiGHS proved cannot all hold with k."""

    constraints: tuple[str, ...]


def improve_small_solution(problem: Problem, items: Items, best: Solution, effort: int) -> Solution:
    """Return a better solution if the problem is small and HiGHS finds one, and else `best`."""
    problem = _add_capacities(problem, items)
    listed = sites.get_sites(problem)
    if (
        listed is None
        or len(items) > PROGRAM.max_small_items
        or len(items) * len(listed) > PROGRAM.max_small_pairs
        or best.total_cost == 0
    ):
        return best
    pool = sites.list_all_sites(problem)
    program = _Program.from_pool(problem, items, pool)
    result = program.solve(
        effort,
        max_cost=best.total_cost * (1 - PROGRAM.min_gain),
        max_nodes=PROGRAM.max_nodes * effort,
        relative_gap=PROGRAM.min_gain,
    )
    if result.values is None:
        return best
    solver = CapacitatedSolver(problem, items, effort, checks.create_rng(0))
    solutions = solver.adopt_plan(program.read_plan(pool, result.values), should_anneal=False)
    return _select_valid_solution(problem, items, [best, *solutions]) or best


def find_feasible_solution(
    problem: Problem, items: Items, effort: int, seed: int | None
) -> Solution | Infeasibility | None:
    """Return any feasible solution, a proof that there is none, or None at a size or time limit."""
    problem = _add_capacities(problem, items)
    for pool, is_complete in _list_pools(problem, items, seed):
        program = _Program.from_pool(problem, items, pool)
        # Annealing lowers the cost faster than HiGHS does, but would not keep a service level.
        has_level = "service_level" in program.list_constraints()
        result = program.solve(effort, is_minimized=has_level, relative_gap=PROGRAM.max_gap)
        if result.values is not None:
            plan = program.read_plan(pool, result.values)
            solver = CapacitatedSolver(problem, items, effort, checks.create_rng(seed, 3))
            return _select_valid_solution(problem, items, solver.adopt_plan(plan, not has_level))
        depends_on_locations = {"routes", "service_level"} & {*program.list_constraints()}
        if result.is_infeasible and (is_complete or not depends_on_locations):
            return Infeasibility(program.find_conflict(effort))
    return None


def _select_valid_solution(
    problem: Problem, items: Items, solutions: list[Solution]
) -> Solution | None:
    """Return the best valid solution. HiGHS has wider tolerances than the verification."""
    return select_best_solution(
        [solution for solution in solutions if not find_violations(problem, items, solution)]
    )


def _add_capacities(problem: Problem, items: Items) -> Problem:
    """Return `problem` with unlimited capacities, unless it has capacities."""
    if problem.capacities is not None:
        return problem
    return replace(problem, capacities=sites.create_unlimited_capacities(problem, items))


def _list_pools(problem: Problem, items: Items, seed: int | None) -> list[tuple[Centers, bool]]:
    """Return the pools that are small enough, each with whether it holds every possible center.

    Any pool has a solution if the problem has one, provided that locations do not matter.
    """
    capacities = problem.capacities
    assert capacities is not None
    listed = capacities.sites
    pools = []
    k = problem.k
    if problem.is_k_free and (min_load := capacities.limits.min_loads.min()) > 0:
        max_count = capacities.get_demands(items).sum() / min_load + 1
        k = max(problem.fixed_count, int(min(k, max_count)))
    is_small = len(items) * k <= PROGRAM.max_pairs
    if is_small and (listed is None or capacities.is_uniform):
        resized = replace(problem, k=k, is_k_free=False, start=None)
        centers = sites.locate_centers(
            problem, solve_uncapacitated(resized, items, 1, seed).centers
        )
        pool = sites.append_random_centers(problem, items, centers, k, checks.create_rng(seed, 4))
        pools.append((pool, problem.fixed_count == problem.k))
        has_limit = problem.service_level is not None and problem.fixed_count < problem.k
        if listed is None and capacities.is_uniform and has_limit:
            pools += [(pool, False) for pool in _extend_free_pool(problem, items, pool, seed)]
    if listed is not None and len(items) * len(listed) <= PROGRAM.max_pairs:
        pools.append((sites.list_all_sites(problem), True))
    elif is_small and not pools and not capacities.limits.min_loads.any():
        pools.append((sites.select_largest_sites(problem, np.inf), False))
    return pools


def _extend_free_pool(
    problem: Problem, items: Items, pool: Centers, seed: int | None
) -> list[Centers]:
    """Add centers at the items and halfway to nearby ones, unless the pool would be too large."""
    count = PROGRAM.free_sites_per_item
    if count * len(items) ** 2 > PROGRAM.max_pairs:
        return []
    metric = problem.objective.metric
    assert isinstance(metric, CoordinateMetric)
    points = problem.objective.initialize_centers(
        items, np.arange(len(items)), checks.create_rng(seed, 5)
    )
    neighbors = find_smallest_columns(metric.compute_distance_matrix(points, points), count)
    sources = np.repeat(np.arange(len(points), dtype=np.int32), neighbors.shape[1])
    offsets = metric.compute_offsets(Items.from_points(points[neighbors.ravel()]), sources, points)
    return [
        sites.append_locations(problem, pool, metric.move_centers(points[sources], offsets / 2))
    ]


@dataclass(frozen=True, eq=False)
class _Program:
    """The data of a program, with a row per item and a column per site."""

    costs: Array  # Weighted, and inf without a route.
    demands: Array
    limits: LoadLimits
    opening_costs: Array
    is_fixed: Array
    open_counts: tuple[int, int]  # The minimum and the maximum.
    distant_weights: Array | None  # The weight of each pair beyond `max_distance`, and else 0.
    allowance: float

    @classmethod
    def from_pool(cls, problem: Problem, items: Items, pool: Centers) -> _Program:
        assert problem.capacities is not None
        demands = problem.capacities.get_demands(items)
        weights = items.weights[:, None]
        limits = sites.get_column_limits(problem, pool, demands.sum()).round_to_demands(demands)
        size, column_count = len(pool.indices), len(limits.capacities)
        padding = (0, 0), (0, column_count - size)
        costs = problem.objective.compute_cost_matrix(items, pool.locations)
        has_route = costs < np.inf
        costs = weights * np.where(has_route, costs, 0)
        costs[~has_route & ((items.weights > 0) | (demands > 0))[:, None]] = np.inf
        distant_weights, allowance = None, 0.0
        if (level := problem.service_level) is not None and level.fraction < 1:
            distances = problem.objective.metric.compute_cost_matrix(items, pool.locations)
            distant_weights = weights * exceeds_distance(distances, level.max_distance)
            allowance = level.compute_allowance(items)
        max_count = min(problem.k, size) + column_count - size
        columns = np.arange(column_count)
        return cls(
            np.pad(costs, padding),
            demands,
            limits,
            np.pad(sites.get_opening_costs(problem, pool), padding[1]),
            (columns < problem.fixed_count) | (columns >= size),
            (1 + column_count - size if problem.is_k_free else max_count, max_count),
            distant_weights,
            allowance,
        )

    def list_constraints(self) -> list[str]:
        """Return the names of the constraints that may matter, in the order of their removal."""
        is_used = {
            "service_level": self.distant_weights is not None,
            "routes": np.isinf(self.costs).any(),
            "min_load": self.limits.min_loads.any(),
            "capacity": self.limits.capacities.min() < self.demands.sum(),
        }
        return [name for name in is_used if is_used[name]]

    def find_conflict(self, effort: int) -> tuple[str, ...]:
        """Return the constraints of this infeasible program, except for the redundant ones."""
        program = self
        for name in self.list_constraints():
            relaxed = program._remove_constraint(name)
            if (
                relaxed.list_constraints()
                and relaxed.solve(effort, is_minimized=False).is_infeasible
            ):
                program = relaxed
        return tuple(reversed(program.list_constraints()))

    def _remove_constraint(self, name: str) -> _Program:
        min_loads, capacities = self.limits
        changes: dict[str, dict[str, Any]] = {
            "service_level": {"distant_weights": None},
            "routes": {"costs": np.zeros(self.costs.shape)},
            "min_load": {"limits": LoadLimits(np.zeros(len(min_loads)), capacities)},
            "capacity": {"limits": LoadLimits(min_loads, np.full(len(min_loads), np.inf))},
        }
        return replace(self, **changes[name])

    def solve(
        self,
        effort: int,
        is_minimized: bool = True,
        max_cost: float | None = None,
        **limits: Any,
    ) -> ProgramResult:
        """Find a solution of cost at most `max_cost`. `limits` go to `solve_integer_program`."""
        is_route = self.costs < np.inf
        costs = np.append(self.costs[is_route], self.opening_costs)
        cost_unit = (max_cost or 0) / len(self.demands) or costs.mean() or 1.0
        constraints = self._build_constraints()
        if max_cost is not None:
            constraints.append(Constraint(costs[None] / cost_unit, upper=max_cost / cost_unit))
        return solve_integer_program(
            costs / cost_unit * is_minimized,
            constraints,
            lower=np.append(np.zeros(is_route.sum()), self.is_fixed),
            timeout_seconds=PROGRAM.timeout_seconds * effort,
            **limits,
        )

    def _build_constraints(self) -> list[Constraint]:
        """Return the rows. The variables are the routes in row-major order, and then the sites."""
        from scipy import sparse

        item_count, site_count = self.costs.shape
        rows, columns = np.nonzero(self.costs < np.inf)
        variable_count = len(rows) + site_count
        routes = sparse.eye_array(len(rows), variable_count, format="csr")
        openings = sparse.eye_array(site_count, variable_count, k=len(rows), format="csr")

        def sum_routes(values: Array, groups: Array, count: int) -> Any:
            entries = values, (groups, np.arange(len(rows)))
            return sparse.csr_array(entries, shape=(count, variable_count))

        unit = self.demands.mean() or 1.0
        loads = sum_routes(self.demands[rows] / unit, columns, site_count)
        min_loads, capacities = (
            sparse.diags_array(np.minimum(values, 2 * self.demands.sum() + unit) / unit) @ openings
            for values in self.limits
        )
        constraints = [
            Constraint(sum_routes(np.ones(len(rows)), rows, item_count), 1, 1),
            Constraint(routes - openings[columns], upper=0),
            Constraint(loads - capacities, upper=0),
            Constraint(openings.sum(axis=0)[None], *self.open_counts),
        ]
        if self.limits.min_loads.any():
            constraints.append(Constraint(loads - min_loads, lower=0))
        if self.distant_weights is not None:
            unit = self.allowance / item_count
            distant = sum_routes(self.distant_weights[rows, columns] / unit, 0 * rows, 1)
            constraints.append(Constraint(distant, upper=item_count))
        return constraints

    def read_plan(self, pool: Centers, values: Array) -> Plan:
        """Convert the `values` of the variables."""
        rows, columns = np.nonzero(self.costs < np.inf)
        open_columns = np.flatnonzero(values[len(rows) :][: len(pool.indices)])
        return Plan.from_columns(pool, open_columns, columns[values[: len(rows)] > 0])
