"""Swap search over a finite list of sites: open one site, and close the one that loses least.

One pass over a site's entries evaluates all k removals (Whitaker's fast interchange). A cost that
is not stored counts as the item's limit, so k = 1, outliers and missing routes need no special
case, and the search's total never understates the cost with those limits.

The open sites occupy *slots* 0 to k - 1. Slot k stands for an item's limit. If the number of open
sites is free, then a vacant slot holds the *null site*, which has no entries and no opening cost.
So adding a site is a swap with the null site, and dropping one is the reverse.
"""

from typing import NamedTuple

import numpy as np

from pithset.runtime.interrupts import check_cancellation
from pithset.runtime.kernels import Array, inline_kernel, kernel
from pithset.search.swaps.parameters import INTERCHANGE, WORK
from pithset.search.swaps.sparse_costs import SparseCostMatrix

# The number of open sites that are tracked for each item.
_RANK_COUNT = 8
# A relative gain below this is rounding error in the running losses.
_GAIN_TOLERANCE = 1e-11
# These keep each kernel call short, for Ctrl-C, and each array of random thresholds small.
_ENTRIES_PER_CALL = 2_500_000
_THRESHOLDS_PER_DRAW = 500_000


class SiteCosts(NamedTuple):
    """The opening costs of the sites of a search."""

    values: Array  # (sites,)
    first_copies: Array  # (sites,): the first index of the same site, which may be listed again.
    spare_slot_count: int  # Vacant slots at the start. With any, sites are also added and dropped.


class _State(NamedTuple):
    """The mutable arrays of a search.

    Invariant: `losses[slot]` is the sum of `costs[1] - costs[0]` over the items whose first slot is
    `slot`, less the opening cost of its site, up to rounding.
    """

    open_sites: Array  # (k,): the site in each slot.
    best_sites: Array  # (k,): `open_sites` when the total cost was lowest.
    site_slots: Array  # (sites + 1,): the slot of each site, or -1. The last is the null site.
    opening_costs: Array  # (sites + 1,)
    costs: Array  # (ranks, items): the costs at open sites, ascending and padded with the limit.
    slots: Array  # (ranks, items): the slots of those sites.
    limits: Array  # (items,)
    losses: Array  # (k + 1,): the increase in cost from closing each slot.
    totals: Array  # (2,): the current total cost, and the lowest so far.


class InterchangeSearch:
    """A search that starts with the first k sites open, and never closes the fixed ones."""

    def __init__(
        self,
        cost_matrix: SparseCostMatrix,
        limits: Array,
        k: int,
        fixed_count: int,
        site_costs: SiteCosts | None = None,
    ) -> None:
        self.cost_matrix = cost_matrix
        self.site_costs = site_costs
        self._site_count = len(cost_matrix.starts) - 1
        values, first_copies, spare_slot_count = site_costs or SiteCosts(
            np.zeros(self._site_count), np.arange(self._site_count), 0
        )
        self._matrix = cost_matrix._replace(
            starts=np.append(cost_matrix.starts, cost_matrix.starts[-1])
        )
        self._opening_costs = np.append(values, 0.0)
        self._first_copies = first_copies
        self._distinct_sites = np.flatnonzero(first_copies == np.arange(self._site_count))
        self._limits = limits
        self._k = k + spare_slot_count
        self._is_count_free = spare_slot_count > 0
        self._fixed_count = fixed_count
        assert fixed_count < self._k  # The kernel must always have a slot to close.
        self.reset_sites(np.arange(k))

    def reset_sites(self, sites: Array) -> None:
        """Restart from distinct `sites`, of which there are k unless their number is free."""
        open_sites = np.full(self._k, self._site_count)
        open_sites[: len(sites)] = self._first_copies[sites]
        self._state = _State(
            open_sites=open_sites,
            best_sites=open_sites.copy(),
            site_slots=np.full(self._site_count + 1, -1, np.int32),
            opening_costs=self._opening_costs,
            costs=np.tile(self._limits, (_RANK_COUNT, 1)),
            slots=np.full((_RANK_COUNT, len(self._limits)), self._k, np.uint32),
            limits=self._limits,
            losses=np.zeros(self._k + 1),
            totals=np.empty(2),
        )
        _open_all_slots(self._matrix, self._state)
        self._state.totals[:] = self._compute_cost()

    @property
    def slot_count(self) -> int:
        """The maximum number of open sites."""
        return self._k

    @property
    def open_sites(self) -> Array:
        """The site in each slot that is not vacant."""
        return np.asarray(self._state.open_sites[self._is_occupied])

    @property
    def best_sites(self) -> Array:
        """The open sites of lowest cost since the last reset."""
        return np.asarray(self._state.best_sites[self._state.best_sites < self._site_count])

    @property
    def cost(self) -> float:
        """The cost of `best_sites`, with their opening costs."""
        return float(self._state.totals[1])

    @property
    def labels(self) -> Array:
        """Each item's index in `open_sites`, or -1 if its cost is its limit."""
        indices = np.append(np.cumsum(self._is_occupied) - 1, -1).astype(np.int32)
        return np.asarray(indices[self._state.slots[0]])

    @property
    def removal_losses(self) -> Array:
        """The increase in the items' cost from closing each of `open_sites` alone."""
        losses = self._state.losses[: self._k] + self._opening_costs[self._state.open_sites]
        return np.asarray(losses[self._is_occupied])

    @property
    def _is_occupied(self) -> Array:
        return np.asarray(self._state.open_sites < self._site_count)

    def close_slot(self, slot: int) -> None:
        """Close a slot without a replacement, which updates `removal_losses`."""
        _close_slot(self._matrix, self._state, slot)

    def close_cheapest_slots(self, count: int) -> Array:
        """Close `count` slots in turn, each of least loss. Return the mask of `open_sites` left."""
        is_open = np.ones(self._k, np.bool_)
        is_closable = (np.arange(self._k) >= self._fixed_count) & self._is_occupied
        penalties = np.where(is_closable, 0.0, np.inf)
        for _ in range(count):
            slot = int((self._state.losses[: self._k] + penalties).argmin())
            self.close_slot(slot)
            is_open[slot] = False
            penalties[slot] = np.inf
        return np.asarray(is_open[self._is_occupied])

    def run_descent(self, rng: np.random.Generator) -> None:
        """Apply improving moves until none remains."""
        order = rng.permutation(self._distinct_sites)
        previous_cost = np.inf
        # Rounding errors accumulate in the losses, so termination depends on the recomputed cost.
        while (cost := self._compute_cost()) < previous_cost:
            previous_cost = cost
            self._visit_sites(order, np.full(len(order), -_GAIN_TOLERANCE * abs(self.cost)))

    def run_annealing(
        self, work: float, rng: np.random.Generator, temperature_scale: float = 1.0
    ) -> None:
        """Run simulated annealing for about `work` nanoseconds, followed by a descent."""
        site_count = len(self._distinct_sites)
        sweep_work = (
            WORK.sweep_per_entry * len(self.cost_matrix.items) + WORK.sweep_per_site * site_count
        )
        sweep_count = int(min(work / sweep_work, INTERCHANGE.max_sweeps_per_site * site_count))
        schedule = np.geomspace(*INTERCHANGE.temperatures, max(2, sweep_count))
        unit = self.cost / len(self.open_sites)
        if self.site_costs is not None:
            # Opening costs may dominate the cost, or be negligible beside a constant part of it.
            unit = min(unit, float(np.median(self.removal_losses)))
        temperatures = schedule * temperature_scale * unit
        order = rng.permutation(self._distinct_sites)
        for chunk in np.array_split(
            temperatures, 1 + sweep_count * site_count // _THRESHOLDS_PER_DRAW
        ):
            thresholds = rng.standard_exponential((len(chunk), site_count)) * chunk[:, None]
            self._visit_sites(np.tile(order, len(chunk)), thresholds.ravel())
        self.run_descent(rng)

    def _compute_cost(self) -> float:
        return float(self._state.costs[0].sum() + self._opening_costs[self._state.open_sites].sum())

    def _visit_sites(self, sites: Array, thresholds: Array) -> None:
        step = max(1, _ENTRIES_PER_CALL * self._site_count // (1 + len(self.cost_matrix.items)))
        for start in range(0, len(sites), step):
            check_cancellation()
            chunk = slice(start, start + step)
            _try_swaps(
                self._matrix,
                self._state,
                self._fixed_count,
                self._is_count_free,
                sites[chunk],
                thresholds[chunk],
            )


@inline_kernel
def _update_loss(state: _State, item: int, sign: float) -> None:
    """Add the item's term to the loss of its first slot, or subtract it if `sign` is -1."""
    state.losses[state.slots[0, item]] += sign * (state.costs[1, item] - state.costs[0, item])


@kernel
def _open_slot(matrix: SparseCostMatrix, state: _State, slot: int) -> None:
    """Insert the slot's site into the sorted costs of each item that has an entry for it."""
    site = state.open_sites[slot]
    costs, slots = state.costs, state.slots
    state.site_slots[site] = slot
    state.losses[slot] = -state.opening_costs[site]
    for entry in range(matrix.starts[site], matrix.starts[site + 1]):
        item = matrix.items[entry]
        cost = matrix.costs[entry]
        rank = _RANK_COUNT - 1
        if cost < costs[rank, item]:
            _update_loss(state, item, -1.0)
            while rank > 0 and cost < costs[rank - 1, item]:
                costs[rank, item], slots[rank, item] = costs[rank - 1, item], slots[rank - 1, item]
                rank -= 1
            costs[rank, item], slots[rank, item] = cost, slot
            _update_loss(state, item, 1.0)


@kernel
def _close_slot(matrix: SparseCostMatrix, state: _State, slot: int) -> None:
    """Remove the slot's site from the sorted costs of each item, and pad them with the limit."""
    site = state.open_sites[slot]
    costs, slots = state.costs, state.slots
    state.site_slots[site] = -1
    for entry in range(matrix.starts[site], matrix.starts[site + 1]):
        item = matrix.items[entry]
        is_removed = False
        _update_loss(state, item, -1.0)
        for rank in range(_RANK_COUNT - 1):
            is_removed |= slots[rank, item] == slot
            if is_removed:
                costs[rank, item], slots[rank, item] = costs[rank + 1, item], slots[rank + 1, item]
        if is_removed or slots[-1, item] == slot:
            costs[-1, item], slots[-1, item] = state.limits[item], len(state.open_sites)
        _update_loss(state, item, 1.0)
    state.losses[slot] = 0.0


@kernel
def _open_all_slots(matrix: SparseCostMatrix, state: _State) -> None:
    for slot in range(len(state.open_sites)):
        _open_slot(matrix, state, slot)


@kernel
def _try_swaps(
    matrix: SparseCostMatrix,
    state: _State,
    fixed_count: int,
    may_drop: bool,
    sites: Array,
    thresholds: Array,
) -> None:
    """Swap each of `sites` into its best slot, if the cost changes by less than its threshold.

    `sites` and `thresholds` have shape (visits,). The change for a slot is its loss, less the part
    that the new site recovers, less the new site's gain. `recovered` is 0 for each of the k slots
    between visits. If `may_drop`, a visit to an open site tries to swap it for the null site.
    """
    k = len(state.open_sites)
    losses = state.losses
    totals = state.totals
    first_costs = state.costs[0]
    second_costs = state.costs[1]
    first_slots = state.slots[0]
    recovered = np.zeros(k + 1)
    min_loss_slot = -1
    null_site = len(state.site_slots) - 1
    open_count = 0
    for slot in range(k):
        open_count += state.open_sites[slot] != null_site
    for visit in range(len(sites)):
        site = sites[visit]
        own_slot = state.site_slots[site]
        if own_slot >= 0:
            if not may_drop or own_slot < fixed_count or open_count == 1:
                continue
            site = null_site
        if min_loss_slot < 0:
            min_loss_slot = fixed_count
            for slot in range(fixed_count, k):
                if losses[slot] < losses[min_loss_slot]:
                    min_loss_slot = slot
        items = matrix.items[matrix.starts[site] : matrix.starts[site + 1]]
        costs = matrix.costs[matrix.starts[site] : matrix.starts[site + 1]]
        gain = -state.opening_costs[site]
        for entry in range(len(items)):
            item = items[entry]
            higher_cost = max(costs[entry], first_costs[item])
            gain += higher_cost - costs[entry]
            recovered[first_slots[item]] += max(second_costs[item] - higher_cost, 0.0)
        # Only a slot with a recovered loss can improve on `min_loss_slot`. Those are found by
        # scanning either the slots or the site's items, whichever are fewer.
        best_slot = min_loss_slot if own_slot < 0 else own_slot
        loss = losses[best_slot]
        for index in range(min(k, len(items))):
            slot = index if k <= len(items) else int(first_slots[items[index]] + np.int64(0))
            if losses[slot] - recovered[slot] < loss and fixed_count <= slot < k:
                best_slot = slot
                loss = losses[slot] - recovered[slot]
            recovered[slot] = 0.0
        if loss - gain < thresholds[visit]:
            open_count += (state.open_sites[best_slot] == null_site) - (site == null_site)
            _close_slot(matrix, state, best_slot)
            state.open_sites[best_slot] = site
            _open_slot(matrix, state, best_slot)
            totals[0] += loss - gain
            min_loss_slot = -1
            if totals[0] < totals[1]:
                totals[1] = totals[0]
                for slot in range(k):
                    state.best_sites[slot] = state.open_sites[slot]
