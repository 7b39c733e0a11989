"""Local search for covering, in which the items that stay uncovered get higher penalties.

Most swaps leave the covered weight unchanged, so a descent stalls. Each step here draws an
uncovered item, finds the best swap by penalty among the sites that cover it, and raises the penalty
of an uncovered item. As in `interchange`, one pass over a site's items evaluates all removals.

An item's *owner* is `_UNCOVERED`, `_SHARED`, or the slot of the only open site that covers it.
Weights and penalties are integers, so the running sums have no rounding error.
"""

from typing import NamedTuple

import numpy as np

from pithset.data.hashing import hash_to_unit_interval
from pithset.runtime.interrupts import check_cancellation
from pithset.runtime.kernels import Array, inline_kernel, kernel
from pithset.search.covering.parameters import WEIGHTING, Budget, WeightingStrategy
from pithset.search.covering.set_systems import SetSystem

_UNCOVERED = 0
_SHARED = 1
_FIRST_SLOT = 2
_MAX_CALL_WORK = 2e7  # Keeps each kernel call short, for Ctrl-C.
_INFINITE_LOSS = 2**62
_PENALTY_SHIFT = 13  # Penalties have fewer bits than weights, so that they can grow.

# Indices in `_State.counters`.
_SLOT_STOP, _UNCOVERED_COUNT, _UNCOVERED_WEIGHT, _BEST_COUNT, _BEST_WEIGHT, _STEP, _SEED = range(7)


class CoverGoal(NamedTuple):
    """Leave at most `max_uncovered` weight uncovered, and then open few sites.

    There is no gain from opening fewer than `min_count` sites, and more than `max_count` are not
    allowed. So equal counts and `max_uncovered=0` maximize the covered weight.
    """

    min_count: int
    max_count: int
    max_uncovered: float

    def rank_cover(self, site_count: int, uncovered: float) -> tuple[float, int, float]:
        """Return a key that orders solutions from best to worst."""
        return max(uncovered - self.max_uncovered, 0), max(site_count, self.min_count), uncovered

    def is_reached(self, site_count: int, uncovered: float) -> bool:
        """Return whether no solution can improve on this one."""
        return uncovered <= self.max_uncovered and site_count <= self.min_count


class Cover(NamedTuple):
    """Distinct open sites, and the integer weight that they leave uncovered."""

    sites: Array
    uncovered: int


class _State(NamedTuple):
    """The mutable arrays of a search. `losses[owner]` is the total penalty of its items."""

    open_sites: Array  # (slots,): valid from `_FIRST_SLOT` to the counter `_SLOT_STOP`.
    best_sites: Array  # (slots,): valid up to the counter `_BEST_COUNT`.
    losses: Array  # (slots,)
    recovered: Array  # (slots,): a buffer that is 0 between the evaluations of two sites.
    moved_steps: Array  # (sites,): the step in which each site last opened or closed.
    last_changes: Array  # (sites,): the change at the last evaluation, which decays.
    cover_counts: Array  # (items,): the number of open sites that cover each item.
    slot_hashes: Array  # (items,): the exclusive or of their slots.
    owners: Array  # (items,)
    penalties: Array  # (items,)
    increments: Array  # (items,): what one step adds to a penalty.
    uncovered: Array  # (items,): the uncovered items come first.
    positions: Array  # (items,): the index of an uncovered item in `uncovered`.
    raised_items: Array  # A ring buffer of the items whose increments have not expired, or -1.
    counters: Array


def search_cover(
    system: SetSystem,
    start: Array,
    goal: CoverGoal,
    strategy: WeightingStrategy,
    budget: Budget,
    rng: np.random.Generator,
) -> Cover:
    """Complete the distinct sites `start` greedily, and return the best cover found from there.

    `goal.max_uncovered` is in the integer units of `system.weights`.
    """
    max_uncovered = int(goal.max_uncovered)
    is_open = np.zeros(system.site_count, np.bool_)
    is_open[start] = True
    _open_greedily(system, is_open, goal.max_count - len(start), max_uncovered)
    state = _create_state(system, np.flatnonzero(is_open), strategy, rng)
    counters = state.counters
    losses = state.losses[_FIRST_SLOT:]
    unit = np.quantile(losses[losses > 0], WEIGHTING.temperature_quantile) if losses.any() else 1.0
    work, step_count = budget.compute_limits(len(system.weights), len(losses))
    stage_count = max(WEIGHTING.min_stage_count, int(work / _MAX_CALL_WORK)) if work else 0
    temperatures = unit * np.geomspace(*strategy.temperatures, stage_count)
    temperatures[-1:] = 0  # The last stage is a descent.
    for temperature in temperatures:
        check_cancellation()
        if goal.is_reached(counters[_BEST_COUNT], counters[_BEST_WEIGHT]):
            break
        _run_steps(
            system,
            state,
            (goal.min_count, max_uncovered, strategy.trial_count),
            temperature,
            int(work / stage_count),
            1 + int(step_count / stage_count),
        )
    return Cover(np.sort(state.best_sites[: counters[_BEST_COUNT]]), int(counters[_BEST_WEIGHT]))


def _create_state(
    system: SetSystem, sites: Array, strategy: WeightingStrategy, rng: np.random.Generator
) -> _State:
    item_count = len(system.weights)
    slot_stop = _FIRST_SLOT + len(sites)
    penalties = np.ones(item_count, np.int64)
    if strategy.uses_weights:
        penalties += system.weights >> _PENALTY_SHIFT
    counters = np.zeros(_SEED + 1, np.int64)
    counters[[_SLOT_STOP, _UNCOVERED_COUNT, _BEST_COUNT]] = slot_stop, item_count, len(sites)
    counters[[_UNCOVERED_WEIGHT, _SEED]] = system.weights.sum(), rng.integers(2**62)
    memory = min(strategy.memory_per_center * slot_stop, WEIGHTING.max_memory)
    state = _State(
        open_sites=np.append(np.zeros(_FIRST_SLOT, np.int64), sites),
        best_sites=sites.copy(),
        losses=np.zeros(slot_stop, np.int64),
        recovered=np.zeros(slot_stop, np.int64),
        moved_steps=np.full(system.site_count, -WEIGHTING.max_tenure - 1),
        last_changes=np.zeros(system.site_count),
        cover_counts=np.zeros(item_count, np.int32),
        slot_hashes=np.zeros(item_count, np.uint32),
        owners=np.zeros(item_count, np.uint32),
        penalties=penalties,
        increments=(strategy.increment * penalties).astype(np.int64),
        uncovered=np.arange(item_count, dtype=np.uint32),
        positions=np.arange(item_count, dtype=np.uint32),
        raised_items=np.full(memory, -1, np.int32),
        counters=counters,
    )
    state.losses[_UNCOVERED] = penalties.sum()
    _open_all_slots(system, state)
    counters[_BEST_WEIGHT] = counters[_UNCOVERED_WEIGHT]
    return state


@kernel
def _open_greedily(system: SetSystem, is_open: Array, count: int, max_uncovered: int) -> None:
    """Open up to `count` more sites, each with nearly the highest gain, down to `max_uncovered`."""
    remaining = system.weights.copy()
    for site in range(len(is_open)):
        if is_open[site]:
            for entry in range(system.site_starts[site], system.site_starts[site + 1]):
                remaining[system.site_items[entry]] = 0
    uncovered = 0
    gains = np.zeros(len(is_open), np.int64)
    for item in range(len(remaining)):
        if remaining[item]:
            uncovered += remaining[item]
            for entry in range(system.item_starts[item], system.item_starts[item + 1]):
                gains[system.item_sites[entry]] += remaining[item]
    min_gain = float(_INFINITE_LOSS)
    while min_gain > 0:
        max_gain = 0
        for site in range(len(is_open)):
            if count <= 0 or uncovered <= max_uncovered:
                return
            if gains[site] >= min_gain:
                is_open[site] = True
                count -= 1
                uncovered -= gains[site]
                for entry in range(system.site_starts[site], system.site_starts[site + 1]):
                    item = system.site_items[entry]
                    if remaining[item]:
                        for other in range(system.item_starts[item], system.item_starts[item + 1]):
                            gains[system.item_sites[other]] -= remaining[item]
                        remaining[item] = 0
            max_gain = max(max_gain, gains[site])
        min_gain = WEIGHTING.greedy_gain_fraction * max_gain


@inline_kernel
def _draw_uniform(counters: Array) -> float:
    counters[_SEED] += 1
    return hash_to_unit_interval(counters[_SEED])


@inline_kernel
def _draw_index(counters: Array, count: int) -> int:
    return int(_draw_uniform(counters) * count)


@kernel
def _toggle_slot(system: SetSystem, state: _State, slot: int, change: int) -> int:
    """Open the site in `slot` if `change` is 1, or close it if -1. Returns its item count."""
    site = state.open_sites[slot]
    counters = state.counters
    for entry in range(system.site_starts[site], system.site_starts[site + 1]):
        item = system.site_items[entry]
        state.cover_counts[item] += change
        state.slot_hashes[item] ^= slot
        count = state.cover_counts[item]
        old_owner = state.owners[item]
        owner = state.slot_hashes[item] if count <= 1 else np.uint32(_SHARED)
        state.owners[item] = owner
        state.losses[old_owner] -= state.penalties[item]
        state.losses[owner] += state.penalties[item]
        if owner == _UNCOVERED:
            state.positions[item] = counters[_UNCOVERED_COUNT]
            state.uncovered[counters[_UNCOVERED_COUNT]] = item
            counters[_UNCOVERED_COUNT] += 1
            counters[_UNCOVERED_WEIGHT] += system.weights[item]
        elif old_owner == _UNCOVERED:
            counters[_UNCOVERED_COUNT] -= 1
            counters[_UNCOVERED_WEIGHT] -= system.weights[item]
            last_item = state.uncovered[counters[_UNCOVERED_COUNT]]
            state.uncovered[state.positions[item]] = last_item
            state.positions[last_item] = state.positions[item]
    return system.site_starts[site + 1] - system.site_starts[site]  # type: ignore[no-any-return]


@kernel
def _open_all_slots(system: SetSystem, state: _State) -> None:
    for slot in range(_FIRST_SLOT, len(state.open_sites)):
        _toggle_slot(system, state, slot, np.int64(1))  # type: ignore[arg-type]


@inline_kernel
def _find_min_loss_slot(state: _State, tabu_step: int) -> int:
    """Return the slot of least loss that has not moved since `tabu_step`, if there is one.

    With many slots, only a random range of them is searched.
    """
    count = state.counters[_SLOT_STOP] - _FIRST_SLOT
    width = min(count, WEIGHTING.max_scanned_slots)
    first_slot = _FIRST_SLOT + _draw_index(state.counters, count + width) - width
    first_slot = min(max(first_slot, _FIRST_SLOT), _FIRST_SLOT + count - width)
    best_slot = first_slot + _draw_index(state.counters, width)
    min_loss = _INFINITE_LOSS
    for slot in range(first_slot, first_slot + width):
        if state.losses[slot] < min_loss and state.moved_steps[state.open_sites[slot]] < tabu_step:
            best_slot = slot
            min_loss = state.losses[slot]
    return best_slot


@inline_kernel
def _evaluate_site(
    state: _State, items: Array, min_loss_slot: int, tabu_step: int
) -> tuple[int, int]:
    """Return the best slot for the site of `items`, and the change in uncovered penalty."""
    recovered = state.recovered
    for index in range(len(items)):
        recovered[state.owners[items[index]]] += state.penalties[items[index]]
    gain = recovered[_UNCOVERED]
    best_slot = min_loss_slot
    min_loss = state.losses[best_slot] - recovered[best_slot]
    # Only a slot with a recovered loss can be better. Those are found by scanning either the slots
    # or the site's items, whichever are fewer.
    slot_stop = state.counters[_SLOT_STOP]
    for index in range(min(slot_stop, len(items))):
        slot = index if slot_stop <= len(items) else int(state.owners[items[index]] + np.int64(0))
        loss = state.losses[slot] - recovered[slot]
        recovered[slot] = 0
        if (
            loss < min_loss
            and slot >= _FIRST_SLOT
            and state.moved_steps[state.open_sites[slot]] < tabu_step
        ):
            best_slot = slot
            min_loss = loss
    return best_slot, min_loss - gain


@inline_kernel
def _raise_penalty(state: _State) -> None:
    """Raise the penalty of a random uncovered item, and let the oldest increment expire."""
    counters = state.counters
    position = counters[_STEP] % len(state.raised_items)
    expired = state.raised_items[position]
    if expired >= 0:
        state.penalties[expired] -= state.increments[expired]
        state.losses[state.owners[expired]] -= state.increments[expired]
    item = state.uncovered[_draw_index(counters, counters[_UNCOVERED_COUNT])]
    state.raised_items[position] = item
    state.penalties[item] += state.increments[item]
    state.losses[_UNCOVERED] += state.increments[item]


@kernel
def _run_steps(
    system: SetSystem,
    state: _State,
    limits: tuple[int, int, int],
    temperature: float,
    max_work: int,
    step_count: int,
) -> None:
    """Take steps until the goal is reached, or `max_work` or `step_count` is used.

    `limits` are the goal's `min_count` and `max_uncovered`, and the sites to evaluate per step.
    Whenever at most `max_uncovered` is uncovered, the slot of least loss is removed.
    """
    min_count, max_uncovered, max_trial_count = limits
    counters = state.counters
    opening, closing = np.int64(1), np.int64(-1)  # A literal would compile its own overload.
    work = 0.0
    min_loss_slot = -1
    for _ in range(step_count):
        counters[_STEP] += 1
        step = counters[_STEP]
        tabu_step = step - 1 - _draw_index(counters, WEIGHTING.max_tenure)
        count = counters[_SLOT_STOP] - _FIRST_SLOT
        if work > max_work or count == 0:
            return
        if min_loss_slot < 0:
            min_loss_slot = _find_min_loss_slot(state, tabu_step)
            work += min(count, WEIGHTING.max_scanned_slots)
        if counters[_UNCOVERED_WEIGHT] <= max_uncovered:
            if count <= min_count:
                return
            last_slot = counters[_SLOT_STOP] = counters[_SLOT_STOP] - 1
            work += WEIGHTING.toggle_work * _toggle_slot(system, state, min_loss_slot, closing)  # type: ignore[arg-type]
            if min_loss_slot != last_slot:
                _toggle_slot(system, state, last_slot, closing)  # type: ignore[arg-type]
                state.open_sites[min_loss_slot] = state.open_sites[last_slot]
                _toggle_slot(system, state, min_loss_slot, opening)  # type: ignore[arg-type]
            count -= 1
            min_loss_slot = -1
        else:
            item = state.uncovered[_draw_index(counters, counters[_UNCOVERED_COUNT])]
            first_entry = system.item_starts[item]
            site_count = system.item_starts[item + 1] - first_entry
            trial_count = min(site_count, max_trial_count)
            spacing = site_count / trial_count
            offset = _draw_index(counters, site_count) / trial_count + 0.5 / trial_count
            best_site = best_slot = -1
            min_change = _INFINITE_LOSS
            threshold = -temperature * np.log(_draw_uniform(counters))
            work += WEIGHTING.step_work + WEIGHTING.trial_work * trial_count
            for trial in range(trial_count):
                site = int(
                    system.item_sites[first_entry + int(offset + trial * spacing)] + np.int64(0)
                )
                # A site that was far from acceptable is evaluated less often.
                state.last_changes[site] *= WEIGHTING.change_decay
                if state.last_changes[site] > threshold or state.moved_steps[site] >= tabu_step:
                    continue
                items = system.site_items[system.site_starts[site] : system.site_starts[site + 1]]
                slot, change = _evaluate_site(state, items, min_loss_slot, tabu_step)
                state.last_changes[site] = change
                work += WEIGHTING.site_work + WEIGHTING.entry_work * (
                    len(items) + min(count, len(items))
                )
                if change < min_change or (
                    change == min_change and state.moved_steps[site] < state.moved_steps[best_site]
                ):
                    best_site, best_slot, min_change = site, slot, change
            if best_site >= 0 and min_change < threshold:
                state.moved_steps[state.open_sites[best_slot]] = state.moved_steps[best_site] = step
                work += WEIGHTING.toggle_work * _toggle_slot(system, state, best_slot, closing)  # type: ignore[arg-type]
                state.open_sites[best_slot] = best_site
                work += WEIGHTING.toggle_work * _toggle_slot(system, state, best_slot, opening)  # type: ignore[arg-type]
                min_loss_slot = -1
            if counters[_UNCOVERED_COUNT]:
                _raise_penalty(state)
        weight = counters[_UNCOVERED_WEIGHT]
        if (max(weight, max_uncovered), count, weight) < (
            max(counters[_BEST_WEIGHT], max_uncovered),
            counters[_BEST_COUNT],
            counters[_BEST_WEIGHT],
        ):
            counters[_BEST_COUNT], counters[_BEST_WEIGHT] = count, weight
            for index in range(count):
                state.best_sites[index] = state.open_sites[_FIRST_SLOT + index]
            work += count / 4
