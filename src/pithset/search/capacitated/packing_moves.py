"""The moves of the annealing in `packing.py`: remove some items, change sites, and reinsert."""

from typing import Any

import numpy as np

from pithset.runtime.kernels import scalar_kernel
from pithset.search.capacitated.packing_state import (
    State,
    change_site,
    compute_penalty,
    draw_uniform,
    finish_move,
    insert_item,
    remove_item,
)
from pithset.search.capacitated.parameters import PACKING

# Numba would compile a kernel again for each literal `True` or `False` that it receives.
_FALSE: Any = np.False_
_TRUE: Any = np.True_
# The numbers of sites that a move closes and opens, repeated in proportion to their frequency.
_SITE_CHANGES = (
    *[(0, 0)] * 3, *[(1, 1)] * 6, *[(1, 0)] * 2, *[(0, 1)] * 2, (2, 1), (1, 2), (2, 2),
)  # fmt: skip


@scalar_kernel
def _rank_open_sites(
    state: State, index: int, price_factor: float, needs_regret: bool
) -> tuple[int, float]:
    """Return the column of the best open site for a removed item, and the loss at the second."""
    item, totals = state.items[index], state.totals[0]
    best_column = 0
    best = second = np.inf
    for column in range(item.candidate_count):
        entry = state.item_lists[index, column]
        # Only a minimum load can make a score lower than the cost.
        if entry.cost >= (second if needs_regret else best) and not totals.has_min_loads:
            break
        totals.work += 1
        site = state.sites[entry.index]
        if site.is_open:
            penalty = compute_penalty(site, site.load + item.demand, totals)
            penalty -= compute_penalty(site, site.load, totals)
            score = entry.cost + penalty + price_factor * site.price * item.demand
            second = min(second, max(score, best))
            if score < best:
                best, best_column = score, column
    return best_column, second - best


@scalar_kernel
def _reinsert_items(state: State, max_change: float) -> bool:
    """Insert the removed items greedily. Returns False as soon as `max_change` is out of reach."""
    items, order, totals = state.items, state.saved_items, state.totals[0]
    count = totals.saved_item_count
    price_factor = 1.0 if draw_uniform(totals) < PACKING.priced_probability else 0.0
    is_by_regret = count > 2 and draw_uniform(totals) < PACKING.regret_probability
    for position in range(count):
        item = items[order[position]]
        item.priority = item.demand
        if is_by_regret and item.site < 0:
            item.priority = _rank_open_sites(state, order[position], price_factor, is_by_regret)[1]
        item.priority *= PACKING.min_priority_factor + draw_uniform(totals)
    gap = count
    while gap > 1:  # Shell sort.
        gap = max(1, gap // 3)
        for start in range(gap, count):
            index, position = order[start], start
            while position >= gap and items[order[position - gap]].priority < items[index].priority:
                order[position] = order[position - gap]
                position -= gap
            order[position] = index
        totals.work += count
    for position in range(count):
        index = order[position]
        if items[index].site < 0:
            column = _rank_open_sites(state, index, price_factor, _FALSE)[0]
            entry = state.item_lists[index, column]
            insert_item(state, index, entry.index, entry.cost)
            if totals.energy_change > max_change and not totals.has_min_loads:
                return False
    return True


@scalar_kernel
def _relocate_cluster(state: State, source: int) -> None:
    """Move all members of the open site `source` to the closed site of lowest energy, if any."""
    items, sites, totals = state.items, state.sites, state.totals[0]
    member_count = 0
    cost = 0.0
    first = -1
    for position in range(state.starts[source], state.starts[source + 1]):
        index = state.site_lists[position].index
        if items[index].site != source:
            continue
        first = index if first < 0 else first
        for column in range(items[index].candidate_count):
            entry = state.item_lists[index, column]
            site = sites[entry.index]
            if site.member_count == member_count:  # Every earlier member lists the site.
                site.member_cost = site.member_cost + entry.cost if member_count else entry.cost
                site.member_count += 1
        member_count += 1
        cost += items[index].cost
        totals.work += items[index].candidate_count
    if first < 0:
        return
    load = sites[source].load
    min_energy = cost + sites[source].opening_cost + compute_penalty(sites[source], load, totals)
    target = source
    for column in range(items[first].candidate_count):
        index = state.item_lists[first, column].index
        site = sites[index]
        if site.member_count == member_count and not site.is_open:
            site.penalty = max(site.penalty, sites[source].penalty)  # It must not be evaded.
            energy = site.member_cost + site.opening_cost + compute_penalty(site, load, totals)
            if energy < min_energy:
                min_energy, target = energy, index
        site.member_count = 0
    if target == source:
        return
    change_site(state, source, 0.0, _FALSE)
    change_site(state, target, 0.0, _TRUE)
    for position in range(state.starts[target], state.starts[target + 1]):
        entry = state.site_lists[position]
        if items[entry.index].site == source:
            remove_item(state, entry.index)
            insert_item(state, entry.index, target, entry.cost)


@scalar_kernel
def _draw_site(state: State, index: int, is_open: bool, mean_rank: float) -> int:
    """Return the column of a site near an item that is open or closed as requested, or -1.

    The site is not the item's own, and the current move has not changed it.
    """
    item, totals = state.items[index], state.totals[0]
    rank = int(-mean_rank * np.log(1 - draw_uniform(totals)))
    selected = -1
    for column in range(item.candidate_count):
        site_index = state.item_lists[index, column].index
        site = state.sites[site_index]
        totals.work += 1
        if site.is_open == is_open and site_index != item.site and not site.is_saved:
            selected = column
            rank -= 1
            if rank < 0:
                break
    return selected


@scalar_kernel
def _shift_item(state: State, index: int, max_change: float) -> bool:
    """Move an item to another open site, and remove members of that site while it is overloaded."""
    totals = state.totals[0]
    column = _draw_site(state, index, _TRUE, PACKING.mean_shift_rank)
    if column < 0:
        return False
    entry = state.item_lists[index, column]
    target = state.sites[entry.index]
    source = state.items[index].site
    remove_item(state, index)
    insert_item(state, index, entry.index, entry.cost)
    start, stop = state.starts[entry.index], state.starts[entry.index + 1]
    is_exchange = state.sites[source].load < state.sites[source].min_load
    for _ in range(PACKING.max_ejection_draws):
        if target.load <= target.capacity and not is_exchange:
            break
        totals.work += 2
        other = state.site_lists[start + int(draw_uniform(totals) * (stop - start))].index
        if state.items[other].site == entry.index and other != index:
            remove_item(state, other)
            is_exchange = False
            if draw_uniform(totals) < PACKING.single_ejection_probability:
                break
    return totals.saved_item_count == 1 or _reinsert_items(state, max_change)


@scalar_kernel
def _remove_nearby_items(state: State, center: int, count: int) -> None:
    """Remove about `count` items from the start of the list of site `center`, with random gaps."""
    totals = state.totals[0]
    start, stop = state.starts[center], state.starts[center + 1]
    cluster_size = len(state.items) * totals.sites_per_center / len(state.sites)
    stride = 1 + draw_uniform(totals) * max(1.0, PACKING.removal_span * cluster_size / count)
    position = start + draw_uniform(totals) * stride
    while count and position < stop:
        remove_item(state, state.site_lists[int(position)].index)
        position += 1 + 2 * (stride - 1) * draw_uniform(totals)
        count -= 1


@scalar_kernel
def _toggle_site(state: State, index: int) -> None:
    """Close a site and remove its members, or open it and remove the items that it attracts."""
    site, totals = state.sites[index], state.totals[0]
    change_site(state, index, 0.0, not site.is_open)
    attracted_demand = 0.0
    for position in range(state.starts[index], state.starts[index + 1]):
        entry = state.site_lists[position]
        item = state.items[entry.index]
        if site.is_open and (entry.cost < item.cost or attracted_demand < site.min_load):
            attracted_demand += item.demand
            remove_item(state, entry.index)
        elif item.site == index:
            remove_item(state, entry.index)
    totals.work += state.starts[index + 1] - state.starts[index]


@scalar_kernel
def _rebuild_region(state: State, index: int, max_change: float) -> bool:
    """Close and open sites near an item, and reinsert the items around them."""
    sites, totals = state.sites, state.totals[0]
    close_count = open_count = 0
    if totals.can_change_sites:
        close_count, open_count = _SITE_CHANGES[int(draw_uniform(totals) * len(_SITE_CHANGES))]
    if abs(totals.excess_count + open_count - close_count) > totals.max_excess_count:
        open_count = close_count = max(open_count, close_count)
    center = state.items[index].site
    penalty = sites[center].penalty
    for step in range(close_count + open_count):
        if step and draw_uniform(totals) < PACKING.distant_probability:
            index = int(draw_uniform(totals) * len(state.items))
        if step or not close_count:
            is_open = step < close_count
            mean_rank = PACKING.mean_site_rank * (1.0 if is_open else totals.sites_per_center)
            column = _draw_site(state, index, is_open, mean_rank)
            if column < 0:
                return False
            center = state.item_lists[index, column].index
        if sites[center].is_fixed:
            return False
        if not sites[center].is_open:
            sites[center].penalty = max(sites[center].penalty, penalty)
        _toggle_site(state, center)
    if close_count + open_count == 0 or draw_uniform(totals) < PACKING.extra_removal_probability:
        _remove_nearby_items(state, center, 2 + int(draw_uniform(totals) * PACKING.max_removals))
    return _reinsert_items(state, max_change)


@scalar_kernel
def try_moves(state: State, work: int) -> None:
    """Try moves until `work` entries are read, and keep the best feasible assignment."""
    items, sites, totals = state.items, state.sites, state.totals[0]
    totals.work = 0
    copy_work = shift_work = 0
    # Relocating the clusters that a move has changed rarely makes up for a greater loss.
    margin = totals.relocation_margin
    while True:
        # Copies are rationed, so that they take a fraction of the time.
        if (
            totals.cost < totals.best_cost
            and totals.violation_count == totals.excess_count == 0
            and (copy_work <= totals.work or totals.work >= work)
        ):
            totals.best_cost = totals.cost
            for item in items:
                item.best_site = item.site
            for site in sites:
                site.is_open_in_best = site.is_open
            copy_work += len(items) + len(sites)
        if totals.work >= work:
            return
        # The two kinds of move share the work, whatever the size of the clusters.
        is_shift = shift_work < PACKING.shift_fraction * totals.work
        previous_work = totals.work
        totals.work += PACKING.reads_per_move
        max_change = -totals.temperature * np.log(1 - draw_uniform(totals))
        index = int(draw_uniform(totals) * len(items))
        if is_shift:
            is_complete = _shift_item(state, index, max_change + margin)
        else:
            is_complete = _rebuild_region(state, index, max_change + margin)
        if is_complete and margin and totals.energy_change < max_change + margin:
            for position in range(totals.saved_site_count):
                source = state.saved_sites[position]
                site = sites[source]
                is_due = not site.was_open or draw_uniform(totals) < totals.relocation_probability
                if site.is_open and not site.is_fixed and is_due:
                    _relocate_cluster(state, source)
        finish_move(state, is_complete and totals.energy_change < max_change)
        shift_work += is_shift * (totals.work - previous_work)
        totals.count_price += totals.count_price_step * totals.excess_count * (not is_shift)
