"""The state of the annealing in `packing.py`, and the steps of which its moves consist.

A move is applied in place and recorded in two journals, from which a rejected move is undone. The
*energy* is the cost, plus a penalty for each load that is outside its limits, plus `count_price`
for each open site.
"""

from typing import Any, NamedTuple

import numpy as np

from pithset.data.hashing import hash_to_unit_interval
from pithset.runtime.kernels import Array, scalar_kernel
from pithset.search.capacitated.parameters import PACKING

ITEM = np.dtype(
    [
        ("demand", np.float64),
        ("cost", np.float64),
        ("saved_cost", np.float64),
        ("priority", np.float64),  # Removed items are reinserted in descending order.
        ("site", np.int32),  # -1 while the item is removed.
        ("saved_site", np.int32),  # -1 unless the item is in the journal.
        ("best_site", np.int32),
        ("candidate_count", np.int32),
    ]
)
SITE = np.dtype(
    [
        ("is_open", np.bool_),
        ("was_open", np.bool_),
        ("is_saved", np.bool_),  # Whether the site is in the journal.
        ("is_fixed", np.bool_),
        ("is_open_in_best", np.bool_),
        ("load", np.float64),
        ("capacity", np.float64),
        ("min_load", np.float64),
        ("penalty", np.float64),  # Per unit of violation.
        ("price", np.float64),  # Per unit of demand. It guides insertions, and is not a cost.
        ("opening_cost", np.float64),
        ("saved_load", np.float64),
        # Sums over the members of one cluster, in `_relocate_cluster`.
        ("member_cost", np.float64),
        ("member_count", np.int64),
    ],
    align=True,
)
# One finite cost. `index` is a site in an item's list, and an item in a site's list.
ENTRY = np.dtype([("cost", np.float64), ("index", np.int64)])
TOTALS = np.dtype(
    [
        ("cost", np.float64),
        ("best_cost", np.float64),
        ("count_price", np.float64),
        ("energy_change", np.float64),  # Of the current move.
        ("excess_count", np.int64),  # Open sites beyond the required number.
        ("violation_count", np.int64),
        ("saved_item_count", np.int64),
        ("saved_site_count", np.int64),
        ("draw_count", np.int64),  # The state of the random number generator.
        ("work", np.int64),  # Entries read.
        # Constant during a kernel call.
        ("temperature", np.float64),
        ("min_violation", np.float64),  # Added to any violation, so that small ones are not free.
        ("count_price_step", np.float64),
        ("max_excess_count", np.int64),
        ("sites_per_center", np.float64),
        ("relocation_probability", np.float64),
        ("relocation_margin", np.float64),
        ("has_min_loads", np.bool_),
        ("is_count_free", np.bool_),
        ("can_change_sites", np.bool_),
    ],
    align=True,
)


class State(NamedTuple):
    """The arrays of an annealing run."""

    items: Array
    sites: Array
    item_lists: Array  # (items, width): each item's sites, in ascending order of cost.
    site_lists: Array  # Each site's items, from the nearest on.
    starts: Array  # (sites + 1,): the start of each site's list.
    saved_items: Array  # (items,): a journal.
    saved_sites: Array  # (sites,): a journal.
    totals: Array  # (1,)


@scalar_kernel
def draw_uniform(totals: Any) -> float:
    totals.draw_count += 1
    return hash_to_unit_interval(totals.draw_count)


@scalar_kernel
def compute_penalty(site: Any, load: float, totals: Any) -> float:
    violation = max(load - site.capacity, site.min_load - load)
    return float(site.penalty * (violation + totals.min_violation)) if violation > 0 else 0.0


@scalar_kernel
def change_site(state: State, index: int, demand: float, is_open: bool) -> None:
    """Add `demand` to the load of a site, and set whether it is open."""
    site, totals = state.sites[index], state.totals[0]
    if not site.is_saved:
        site.is_saved, site.was_open, site.saved_load = True, site.is_open, site.load
        state.saved_sites[totals.saved_site_count] = index
        totals.saved_site_count += 1
    fixed_energy = site.opening_cost + totals.count_price
    if site.is_open:
        totals.energy_change -= fixed_energy + compute_penalty(site, site.load, totals)
    site.load += demand
    site.is_open = is_open
    if is_open:
        totals.energy_change += fixed_energy + compute_penalty(site, site.load, totals)


@scalar_kernel
def remove_item(state: State, index: int) -> None:
    item, totals = state.items[index], state.totals[0]
    if item.site < 0:
        return
    if item.saved_site < 0:
        item.saved_site, item.saved_cost = item.site, item.cost
        state.saved_items[totals.saved_item_count] = index
        totals.saved_item_count += 1
    change_site(state, item.site, -item.demand, state.sites[item.site].is_open)
    totals.energy_change -= item.cost
    totals.work += PACKING.reads_per_removal
    item.site = -1


@scalar_kernel
def insert_item(state: State, index: int, site: int, cost: float) -> None:
    item = state.items[index]
    item.site, item.cost = site, cost
    state.totals[0].energy_change += cost
    change_site(state, site, item.demand, state.sites[site].is_open)


@scalar_kernel
def finish_move(state: State, is_accepted: bool) -> None:
    """Empty the journals, and either update the totals or restore the saved values."""
    totals = state.totals[0]
    for position in range(totals.saved_item_count):
        item = state.items[state.saved_items[position]]
        if is_accepted:
            totals.cost += item.cost - item.saved_cost
        else:
            item.site, item.cost = item.saved_site, item.saved_cost
        item.saved_site = -1
    for position in range(totals.saved_site_count):
        site = state.sites[state.saved_sites[position]]
        if is_accepted:
            change = np.int64(site.is_open) - np.int64(site.was_open)
            site.load = site.load if site.is_open else 0.0
            totals.cost += change * site.opening_cost
            totals.excess_count += 0 if totals.is_count_free else change
            totals.violation_count += site.is_open and compute_penalty(site, site.load, totals) > 0
            totals.violation_count -= (
                site.was_open and compute_penalty(site, site.saved_load, totals) > 0
            )
        else:
            site.is_open, site.load = site.was_open, site.saved_load
        site.is_saved = False
    totals.saved_item_count = totals.saved_site_count = 0
    totals.energy_change = 0.0
