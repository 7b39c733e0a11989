"""Minimum-cost assignment of divisible items to centers whose loads are limited.

This module chooses the candidate lists and converts units. `flow_network.py` has the algorithm.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from pithset.data.groups import select_spaced_indices
from pithset.objectives.capacities import CAPACITY_TOLERANCE, LoadLimits
from pithset.runtime.interrupts import check_cancellation
from pithset.runtime.kernels import Array
from pithset.search.capacitated.candidate_lists import AssignmentCosts, CandidateLists
from pithset.search.capacitated.flow_network import ROUNDING_ERROR, augment_flow, build_network
from pithset.search.capacitated.parameters import FLOW

# The largest rounding error of a reduced cost, relative to the mean cost.
_MAX_COST_ERROR = 1e-9
# The total capacity in integer units has this many bits, so sums cannot overflow int64.
_UNIT_BITS = 61


@dataclass(frozen=True, eq=False)
class Flow:
    """A fractional assignment, with the dual price of each center's load."""

    candidates: CandidateLists
    fractions: Array  # (items, width): the part of each item at each of its candidates.
    prices: Array  # (centers,): positive at a capacity, and negative at a minimum load.
    cost: float  # inf if no assignment to the candidates satisfies the limits.
    work: float  # Estimated nanoseconds.

    @property
    def labels(self) -> Array:
        """The center with the largest part of each item."""
        columns = self.fractions.argmax(axis=1)
        return np.asarray(self.candidates.centers[np.arange(len(columns)), columns])


def find_flow(
    costs: AssignmentCosts,
    limits: LoadLimits,
    prices: Array,
    is_estimate: bool = False,
    max_cost: float = np.inf,
) -> Flow:
    """Return an optimal flow, by doubling the candidate lists until no item prefers another center.

    If `is_estimate`, the first feasible flow is returned, so `prices` should be nearly optimal. The
    flow may be left infeasible once the dual bound reaches `max_cost`.
    """
    demands = costs.clients.demands
    width = FLOW.initial_width
    can_coarsen = len(demands) >= FLOW.min_coarsened_size.compute_size(costs.column_count)
    work = 0.0
    flow = None
    while True:
        candidates = costs.select_candidates(width, prices)
        work += FLOW.overhead + FLOW.work_per_cost * len(demands) * costs.column_count
        bound = _compute_dual_bound(candidates, demands, limits, prices)
        if flow is not None and bound >= min(max_cost, (1 - FLOW.max_gap) * flow.cost):
            break
        flow = solve_min_cost_flow(candidates, demands, limits, prices)
        work += flow.work
        prices = flow.prices
        if (
            width >= costs.column_count
            or 2 * candidates.costs.size > FLOW.max_entry_count
            or (is_estimate and flow.cost < np.inf)
            or not limits.can_hold(demands.sum())
            or np.isinf(candidates.costs[:, 0]).any()
            or np.isinf(candidates.costs[:, -1]).all()
        ):
            break
        if flow.cost == np.inf and can_coarsen:
            # Demand must move far, and a sample finds the prices for that with fewer paths.
            can_coarsen = False
            rows = select_spaced_indices(len(demands), FLOW.coarsening_stride)
            sample = costs.take(rows, demands.sum() / (demands[rows].sum() or 1.0))
            coarse = find_flow(sample, limits, prices, max_cost=max_cost)
            work += coarse.work
            prices = coarse.prices
        width *= 2
    return replace(flow, work=work)


def _compute_dual_bound(
    candidates: CandidateLists, demands: Array, limits: LoadLimits, prices: Array
) -> float:
    """Return a lower bound on the cost of any flow. `candidates` must be ordered by `prices`."""
    loads = np.where(prices > 0, limits.capacities, limits.min_loads).clip(0, demands.sum())
    priced_costs = candidates.costs[:, 0] + demands * prices[candidates.centers[:, 0]]
    return float(priced_costs.sum() - prices @ loads)


def solve_min_cost_flow(
    candidates: CandidateLists, demands: Array, limits: LoadLimits, prices: Array
) -> Flow:
    """Return the optimal flow along `candidates`, whose lists must be ordered by `prices`.

    The `prices` affect only the running time and the choice among optimal flows.
    """
    fractions = np.zeros(candidates.costs.shape)
    fractions[:, 0] = 1
    total = demands.sum()
    if not limits.can_hold(total) or np.isinf(candidates.costs[:, 0]).any():
        return Flow(candidates, fractions, prices, np.inf, 0.0)
    capacities = np.clip(limits.capacities, 0, 2 * total)
    exponent = _UNIT_BITS - math.frexp(capacities.sum())[1]
    supplies = np.maximum(np.ldexp(demands, exponent).astype(np.int64), demands > 0)
    upper = np.ceil(np.ldexp(capacities, exponent)).astype(np.int64)
    lower = np.ldexp(np.clip(limits.min_loads, 0, capacities), exponent).astype(np.int64)
    network = build_network(candidates, demands, supplies, lower, upper, prices)
    vertices = network.vertices
    tolerance = int(CAPACITY_TOLERANCE * supplies.sum() / len(vertices))
    work = FLOW.work_per_entry * candidates.costs.size
    source = 0
    while 0 <= source < len(vertices):
        check_cancellation()
        source, read_count = augment_flow(network, source, tolerance)
        work += FLOW.work_per_read * read_count
    np.divide(network.amounts, supplies[:, None], out=fractions, where=supplies[:, None] > 0)
    is_used = fractions > 0
    cost = float(fractions[is_used] @ candidates.costs[is_used])
    if vertices["excess"].max() > 2 * len(vertices) * tolerance:
        cost = np.inf
    if np.abs(prices).max() * total * ROUNDING_ERROR > _MAX_COST_ERROR * cost:
        # Initial prices of this magnitude absorb the differences between costs.
        order = np.argsort(candidates.costs, axis=1, kind="stable")
        ordered = CandidateLists(*(np.take_along_axis(array, order, 1) for array in candidates))
        return solve_min_cost_flow(ordered, demands, limits, np.zeros(len(prices)))
    return Flow(candidates, fractions, vertices["price"][:-1] - vertices["price"][-1], cost, work)
