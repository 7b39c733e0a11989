"""Simulated annealing over whole items and the sites that serve them.

A load may leave its limits, at a penalty that grows for as long as it stays outside. Likewise, one
site too many or too few may be open, at a price that changes until the count is right. That moves
a center between distant regions in two independent steps. `packing_moves.py` has the moves.
"""

from typing import NamedTuple

import numpy as np

from pithset.data.groups import sort_by_label, sum_by_label
from pithset.objectives.capacities import LoadLimits
from pithset.runtime.interrupts import apply_interruptibly, check_cancellation
from pithset.runtime.kernels import Array
from pithset.search.capacitated.candidate_lists import CandidateLists, Clients
from pithset.search.capacitated.packing_moves import try_moves
from pithset.search.capacitated.packing_state import ENTRY, ITEM, SITE, TOTALS, State
from pithset.search.capacitated.parameters import PACKING

_READS_PER_CALL = 20_000_000  # Keeps a kernel call short for Ctrl-C.
_MAX_GROWTH = 1e9  # A larger multiple of a penalty would absorb the costs in rounding.
_LOAD_ROUNDING = 1e-14  # The error of a running load, as a fraction of the total demand.


class PackingModel(NamedTuple):
    """Clients, and the sites to which they may be assigned."""

    clients: Clients
    candidates: CandidateLists  # In any order. A site may be listed twice.
    limits: LoadLimits
    opening_costs: Array
    is_fixed: Array  # Whether each site must stay open.
    is_count_free: bool = False


class Packing(NamedTuple):
    """The site of each item, and the mask of the open sites."""

    labels: Array
    is_open: Array


class Schedule(NamedTuple):
    """`cost_unit` is a typical cost of reassigning an item, and the unit of `temperature`."""

    cost_unit: float
    temperature: float
    work: float


def pack_items(
    model: PackingModel, start: Packing, prices: Array, schedule: Schedule, rng: np.random.Generator
) -> tuple[Packing, bool]:
    """Return the best feasible packing found and True, or else the last packing and False.

    `start` need not be feasible. An item whose label is not among its candidates is unassigned, and
    an unassigned item has label -1 in the result. `prices` are estimates for the open sites.
    """
    state = _build_state(model, start)
    items, sites, totals = state.items, state.sites, state.totals
    _initialize_totals(state, model, schedule, rng)
    nearest_items = state.site_lists["index"][np.minimum(state.starts[:-1], state.starts[-1] - 1)]

    def extend_to_closed_sites(values: Array) -> Array:
        """Give each closed site the value of its region, which opening it must not evade."""
        return np.where(sites["is_open"], values, values[items["site"][nearest_items]])

    sites["price"] = extend_to_closed_sites(np.append(prices, 0.0))
    penalty_unit = schedule.cost_unit / (model.clients.demands.mean() or 1.0)
    min_penalties = np.abs(sites["price"]) + PACKING.min_penalty * penalty_unit
    sites["penalty"] = np.abs(sites["price"]) + PACKING.initial_penalty * penalty_unit
    read_count = 1 + int(schedule.work / PACKING.work_per_read / PACKING.stage_count)
    _refresh_totals(state)
    # The last stages cool to 0 and restore feasibility. They repeat until they succeed.
    closing_stages = range(PACKING.stage_count - PACKING.closing_stage_count, PACKING.stage_count)
    for stage in [*range(closing_stages.start), *list(closing_stages) * PACKING.max_closings]:
        totals["temperature"] = schedule.cost_unit * schedule.temperature * _get_cooling(stage)
        totals["sites_per_center"] = len(sites) / sites["is_open"].sum()
        is_closing = stage in closing_stages
        if is_closing and not model.is_count_free:
            totals["max_excess_count"] = abs(totals["excess_count"])
            totals["count_price"] *= totals["max_excess_count"]
            totals["count_price_step"] *= PACKING.penalty_growth
        for offset in range(0, read_count, _READS_PER_CALL):
            check_cancellation()
            try_moves(state, min(_READS_PER_CALL, read_count - offset))
        is_violated = _refresh_totals(state)
        if stage == closing_stages[-1] and totals["best_cost"][0] < np.inf:
            break
        factors = np.where(is_violated, PACKING.penalty_growth, PACKING.penalty_decay)
        if is_closing and is_violated.any():  # Otherwise a violation moves from site to site.
            factors *= PACKING.closing_penalty_growth
        penalties = np.clip(factors * sites["penalty"], min_penalties, _MAX_GROWTH * min_penalties)
        sites["penalty"] = extend_to_closed_sites(penalties)
    is_feasible = bool(totals["best_cost"][0] < np.inf)
    labels = items["best_site" if is_feasible else "site"]
    is_open = sites["is_open_in_best" if is_feasible else "is_open"][:-1].copy()
    is_assigned = labels < len(is_open)
    packing = Packing(np.where(is_assigned, labels, -1), is_open)
    return packing, is_feasible and bool(is_assigned.all())


def _get_cooling(stage: int) -> float:
    """Return the temperature of `stage` relative to the first. That of the last two is 0."""
    remaining_fraction = (PACKING.stage_count - 2 - stage) / PACKING.closing_stage_count
    decay: float = PACKING.cooling_factor ** (stage / PACKING.stage_count)
    return decay * min(max(remaining_fraction, 0), 1)


def _initialize_totals(
    state: State, model: PackingModel, schedule: Schedule, rng: np.random.Generator
) -> None:
    totals = state.totals
    totals["draw_count"] = rng.integers(2**62)
    totals["best_cost"] = np.inf
    totals["min_violation"] = PACKING.min_violation * model.clients.demands.mean()
    totals["has_min_loads"] = (model.limits.min_loads > 0).any()
    totals["is_count_free"] = model.is_count_free
    totals["max_excess_count"] = 1
    if not model.is_fixed.all():
        cluster_size = len(state.items) / (state.sites["is_open"].sum() - 1)
        totals["can_change_sites"] = True
        totals["relocation_margin"] = PACKING.relocation_margin * schedule.cost_unit
        totals["relocation_probability"] = PACKING.relocated_cluster_size / cluster_size
        totals["count_price_step"] = PACKING.count_price_step * schedule.cost_unit


def _build_state(model: PackingModel, start: Packing) -> State:
    """Sort the lists, and add a last site without capacity that holds the unassigned items."""
    demands = model.clients.demands
    site_count = len(model.is_fixed)
    item_lists = _build_item_lists(model)
    is_listed = item_lists["cost"] < np.inf
    rows = np.nonzero(is_listed)[0]
    entries = item_lists[is_listed]
    by_distance = apply_interruptibly(
        np.argsort, entries["cost"] / model.clients.items.weights[rows]
    )
    order, starts = sort_by_label(entries["index"][by_distance], site_count + 1)
    order = by_distance[order]
    site_lists = np.empty(len(order), ENTRY)
    site_lists["cost"], site_lists["index"] = entries["cost"][order], rows[order]

    items = np.zeros(len(demands), ITEM)
    items["demand"] = demands
    items["saved_site"] = -1
    items["candidate_count"] = is_listed.sum(axis=1)
    is_current = is_listed & (item_lists["index"] == start.labels[:, None])
    columns = np.where(
        is_current.any(axis=1), is_current.argmax(axis=1), items["candidate_count"] - 1
    )
    current = item_lists[np.arange(len(items)), columns]
    items["site"], items["cost"] = current["index"], current["cost"]

    sites = np.zeros(site_count + 1, SITE)
    limits = model.limits.append_capacity(0.0)
    sites["capacity"] = limits.capacities + _LOAD_ROUNDING * demands.sum()
    sites["min_load"] = np.where(limits.min_loads > 0, limits.min_loads, -np.inf)
    sites["opening_cost"][:-1] = model.opening_costs
    sites["is_open"] = np.append(start.is_open, True)
    sites["is_fixed"] = np.append(model.is_fixed, True)
    journals = np.empty(len(items), np.int64), np.empty(len(sites), np.int64)
    return State(items, sites, item_lists, site_lists, starts, *journals, np.zeros(1, TOTALS))


def _build_item_lists(model: PackingModel) -> Array:
    """Return each item's distinct sites by cost, of which the last finite one is "unassigned"."""
    centers, costs = model.candidates
    order = np.argsort(np.where(costs < np.inf, centers, -1), axis=1)
    centers, costs = np.take_along_axis(centers, order, 1), np.take_along_axis(costs, order, 1)
    costs[:, 1:][(centers[:, 1:] == centers[:, :-1]) & (costs[:, :-1] < np.inf)] = np.inf
    max_cost = costs.max(initial=0.0, where=costs < np.inf) + model.opening_costs.max()
    centers = np.pad(centers, ((0, 0), (0, 1)), constant_values=len(model.is_fixed))
    costs = np.pad(costs, ((0, 0), (0, 1)), constant_values=2 * max_cost or 1.0)
    order = np.argsort(costs, axis=1)[:, : (costs < np.inf).sum(axis=1).max()]
    lists = np.empty(order.shape, ENTRY)
    lists["cost"] = np.take_along_axis(costs, order, 1)
    lists["index"] = np.take_along_axis(centers, order, 1)
    return lists


def _refresh_totals(state: State) -> Array:
    """Recompute the running sums, which rounding changes. Returns the mask of violated sites."""
    items, sites, totals = state.items, state.sites, state.totals
    sites["load"] = sum_by_label(items["site"], items["demand"], len(sites))
    limits = LoadLimits(sites["min_load"], sites["capacity"])
    is_violated = sites["is_open"] & (limits.compute_violations(sites["load"]) > 0)
    totals["violation_count"] = is_violated.sum()
    totals["cost"] = items["cost"].sum() + sites["opening_cost"] @ sites["is_open"]
    return np.asarray(is_violated)
