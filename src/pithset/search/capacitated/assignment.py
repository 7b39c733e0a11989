"""Assignment of whole items to centers of limited capacity, from approximate prices.

At nearly optimal prices, only the items near a cluster boundary can be assigned wrongly. An item's
*regret*, the difference between its two lowest priced costs, measures how near it is. The prices
are corrected on representatives that are dense at the boundaries, and then the items of lowest
regret are packed.

Prices cannot divide items whose costs are tied, as those of duplicate rows are, so all of them
would be on a boundary. Large inputs therefore get a small pseudorandom perturbation of each cost.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from pithset.data.groups import select_spaced_indices, sort_by_label, sum_by_label
from pithset.objectives.capacities import CAPACITY_TOLERANCE, LoadLimits
from pithset.runtime.interrupts import apply_interruptibly
from pithset.runtime.kernels import Array
from pithset.search.capacitated.candidate_lists import AssignmentCosts
from pithset.search.capacitated.min_cost_flow import Flow, find_flow
from pithset.search.capacitated.packing import Packing, PackingModel, Schedule, pack_items
from pithset.search.capacitated.parameters import ASSIGNMENT, FLOW

# The tolerance of limits that are whole multiples, which must not make a flow split an item.
_WHOLE_LIMIT_TOLERANCE = CAPACITY_TOLERANCE / 1000
# A perturbation below this fraction of the largest price would be lost in rounding.
_PRICE_RESOLUTION = 1e-11
# An item is not split if one center has all of it except this fraction.
_SPLIT_TOLERANCE = 1e-9


def assign_from_flow(
    costs: AssignmentCosts,
    limits: LoadLimits,
    estimate: Flow,
    effort: int,
    rng: np.random.Generator,
) -> Array | None:
    """Return a column of `costs` for each item, within `limits`, or None if none was found.

    `estimate` is a flow on a summary of the items, and supplies the initial prices.
    """
    demands = costs.clients.demands
    if not demands.all():  # An item without demand takes its nearest center.
        labels = costs.select_candidates(1).centers[:, 0]
        if len(rows := np.flatnonzero(demands)):
            if (
                assigned := assign_from_flow(costs.take(rows), limits, estimate, effort, rng)
            ) is None:
                return None
            labels[rows] = assigned
        return labels
    limits = limits.round_to_demands(demands).add_tolerance(_WHOLE_LIMIT_TOLERANCE)
    if not limits.can_hold(demands.sum()):
        return None
    boundary_size = ASSIGNMENT.boundary_size.compute_size(len(costs.centers))
    prices = estimate.prices if estimate.cost < np.inf else np.zeros(costs.column_count)
    if len(demands) <= 2 * boundary_size:
        return _pack_whole_items(costs, limits, find_flow(costs, limits, prices), effort, rng)
    costs = replace(costs, amplitude=_choose_amplitude(costs, estimate.cost, prices))
    if len(demands) > ASSIGNMENT.sampling_threshold * boundary_size:
        # A sample corrects most of the error in a fraction of the time.
        rows = select_spaced_indices(len(demands), ASSIGNMENT.sampling_stride)
        sample = replace(costs.take(rows, demands.sum() / demands[rows].sum()), keys=None)
        prices = _correct_prices(sample, limits, prices, boundary_size).prices
    ranking = _correct_prices(costs, limits, prices, boundary_size)
    return _pack_boundary(costs, ranking, limits, boundary_size, effort, rng)


def _pack_boundary(
    costs: AssignmentCosts,
    ranking: _Ranking,
    limits: LoadLimits,
    boundary_size: int,
    effort: int,
    rng: np.random.Generator,
) -> Array | None:
    """Return the labels of `ranking` with the boundary repacked, which grows until it fits."""
    demands = costs.clients.demands
    size = boundary_size
    while size <= ASSIGNMENT.max_boundary_ratio * boundary_size:
        rows = ranking.select_boundary(limits, size)
        labels = ranking.labels.copy()
        labels[rows] = -1
        loads = sum_by_label(labels, demands, costs.column_count)
        residuals = LoadLimits(limits.min_loads - loads, limits.capacities - loads)
        boundary = costs.take(rows)
        flow = find_flow(boundary, residuals, ranking.prices)
        # If prices jump far beyond the regrets, tied items outside the boundary would move instead.
        has_jump = np.ptp(
            flow.prices - ranking.prices
        ) > ASSIGNMENT.max_price_jump * ranking.get_regret(size)
        packed = None
        if size > boundary_size or not has_jump:
            packed = _pack_whole_items(boundary, residuals, flow, effort, rng)
        if packed is not None:
            labels[rows] = packed
            return labels
        if len(rows) == len(demands) and not has_jump:
            break
        size *= ASSIGNMENT.boundary_growth
    return None


def _pack_whole_items(
    costs: AssignmentCosts, limits: LoadLimits, flow: Flow, effort: int, rng: np.random.Generator
) -> Array | None:
    """Round the optimal `flow` of all items of `costs`, and anneal unless it splits none."""
    if flow.cost == np.inf:
        return None
    demands, k = costs.clients.demands, costs.column_count
    is_whole = flow.fractions.max(axis=1).min() >= 1 - _SPLIT_TOLERANCE
    if is_whole and not limits.compute_violations(sum_by_label(flow.labels, demands, k)).any():
        return flow.labels
    # The regrets of the few items nearest to a boundary are the scale of the loss from rounding.
    priced_costs = np.sort(flow.candidates.compute_priced_costs(demands, flow.prices))
    regrets = np.diff(priced_costs[:, :2]).ravel()
    regrets = np.sort(regrets[np.isfinite(regrets) & (regrets > _SPLIT_TOLERANCE * flow.cost)])
    rank = min(ASSIGNMENT.regret_rank_per_center * k, len(regrets) // 2)
    cost_unit = regrets[rank] if len(regrets) else flow.cost / len(demands) or 1.0
    size = min(len(demands), ASSIGNMENT.annealed_size.compute_size(k))
    is_open = np.ones(k, np.bool_)
    packing, is_feasible = pack_items(
        PackingModel(costs.clients, flow.candidates, limits, np.zeros(k), is_open),
        Packing(flow.labels, is_open),
        flow.prices,
        Schedule(cost_unit, ASSIGNMENT.temperature, effort * size * ASSIGNMENT.work_per_item),
        rng,
    )
    return packing.labels if is_feasible else None


def _correct_prices(
    costs: AssignmentCosts, limits: LoadLimits, prices: Array, boundary_size: int
) -> _Ranking:
    """Return a ranking whose imbalance `boundary_size` items can remove, if one is found."""
    demands, k = costs.clients.demands, costs.column_count
    ranking = _Ranking(costs, prices)
    for _ in range(ASSIGNMENT.max_rounds):
        rows, group_demands = ranking.select_representatives(
            ASSIGNMENT.representatives_per_item * boundary_size
        )
        representatives = costs.take(rows, group_demands / demands[rows])
        flow = find_flow(representatives, limits, ranking.prices, is_estimate=True)
        if flow.cost == np.inf:  # The items may have routes that their representatives lack.
            break
        ranking = _Ranking(costs, flow.prices)
        amounts = flow.fractions * group_demands[:, None]
        expected_loads = sum_by_label(flow.candidates.centers.ravel(), amounts.ravel(), k)
        imbalance = np.maximum(sum_by_label(ranking.labels, demands, k) - expected_loads, 0).sum()
        boundary_demand = boundary_size * demands.mean()
        if imbalance < max(boundary_demand * ASSIGNMENT.max_imbalance_fraction, 2 * demands.max()):
            break
    return ranking


def _choose_amplitude(costs: AssignmentCosts, estimated_cost: float, prices: Array) -> float:
    """Return a perturbation that is small relative to most costs, but not lost in the prices."""
    demands = costs.clients.demands
    stride = max(1, len(demands) / ASSIGNMENT.amplitude_sample_size)
    rows = select_spaced_indices(len(demands), stride)
    unit_costs = costs.take(rows).select_candidates(FLOW.initial_width).costs / demands[rows, None]
    minima = unit_costs.min(axis=1, initial=np.inf, where=unit_costs > 0)
    minima = minima[minima < np.inf] if minima.min() < np.inf else np.ones(1)
    scale = min(estimated_cost / demands.sum() or minima.min(), np.median(minima))
    return float(max(ASSIGNMENT.perturbation * scale, _PRICE_RESOLUTION * np.abs(prices).max()))


class _Ranking:
    """Each item's best two centers at `prices`, and the order of the items by regret."""

    def __init__(self, costs: AssignmentCosts, prices: Array) -> None:
        self.prices = prices
        self._demands = demands = costs.clients.demands
        candidates = costs.select_candidates(2, prices)
        self.labels = candidates.centers[:, 0].copy()
        self._second_labels = candidates.centers[:, -1].copy()
        first, second = candidates.compute_priced_costs(demands, prices).T[[0, -1]]
        self._regrets = (second - np.where(first < np.inf, first, 0)) / demands
        self._regret_order = apply_interruptibly(np.argsort, self._regrets)

    def get_regret(self, rank: int) -> float:
        """Return the regret per unit of demand that `rank` items are below."""
        return float(self._regrets[self._regret_order[min(rank, len(self._regrets) - 1)]])

    def select_representatives(self, size: int) -> tuple[Array, Array]:
        """Group the items, and return the row of each group's median item and the group's demand.

        A group's items share their best two centers and have consecutive regrets. Groups grow
        geometrically with the distance from the boundary, and their number is of order `size`.
        """
        rows, starts, ranks = self._pair_order
        counts = np.diff(starts, append=len(rows))
        resolution = max(1.0, size / np.log1p(counts / ASSIGNMENT.resolution_scale).sum())
        groups = (resolution * np.log1p(ranks / resolution)).astype(np.int64)
        group_starts = np.flatnonzero((ranks == 0) | (np.diff(groups, prepend=0) != 0))
        medians = (group_starts + np.append(group_starts[1:], len(rows))) // 2
        return rows[medians], np.add.reduceat(self._demands[rows], group_starts)

    def select_boundary(self, limits: LoadLimits, size: int) -> Array:
        """Return the rows of lowest regret: overall, in each pair, and to cover violations."""
        loads = sum_by_label(self.labels, self._demands, len(self.prices))
        is_selected = np.zeros(len(self.labels), np.bool_)
        is_selected[self._regret_order[: size if 2 * size < len(self.labels) else None]] = True
        rows, starts, ranks = self._pair_order
        is_selected[rows[ranks <= size // (2 * len(starts))]] = True
        # The members of a center can relieve it, and the items that rank it second can fill it.
        for labels, violations in (
            (self.labels, loads - limits.capacities),
            (self._second_labels, limits.min_loads - loads),
        ):
            if violations.max() > 0:
                rows = self._sort_rows(self._regret_order, labels)
                ranks = _rank_in_runs(labels[rows])[1]
                offsets = np.cumsum(self._demands[rows]) - self._demands[rows]
                earlier_demands = offsets - offsets[np.arange(len(rows)) - ranks]
                is_needed = earlier_demands < ASSIGNMENT.excess_coverage * violations[labels[rows]]
                is_selected[rows[is_needed]] = True
        return np.flatnonzero(is_selected)

    @cached_property
    def _pair_order(self) -> tuple[Array, Array, Array]:
        """The rows by best two centers and then regret, each pair's start, and the ranks in it."""
        rows = self._sort_rows(self._regret_order, self._second_labels)
        rows = self._sort_rows(rows, self.labels)
        keys = self.labels[rows].astype(np.int64) * len(self.prices) + self._second_labels[rows]
        return rows, *_rank_in_runs(keys)

    def _sort_rows(self, rows: Array, labels: Array) -> Array:
        """Sort `rows` stably by their `labels`."""
        return np.asarray(rows[sort_by_label(labels[rows], len(self.prices))[0]])


def _rank_in_runs(keys: Array) -> tuple[Array, Array]:
    """Return the start of each run of equal `keys`, and the position of each key in its run."""
    starts = np.flatnonzero(np.diff(keys, prepend=-1))
    return starts, np.arange(len(keys)) - np.repeat(starts, np.diff(starts, append=len(keys)))
