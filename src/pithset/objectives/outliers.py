"""Select whole items as outliers, with the same result for any division into batches.

The rule: in descending order of cost, an item is an outlier if its weight fits in the remaining
budget. Among equal costs, heavier items come first, and among equal weights, later rows.

A *round* finds the next item that does not fit, in two passes over the costs. The first builds a
histogram, and the second lists the bucket in which the budget runs out. Further rounds look for
lighter items, which is necessary only when a few items have much of the weight.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from pithset.data.items import Items
from pithset.objectives.solution import Solution
from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array

_BUCKET_SHIFT = 40  # Keeps 12 bits of a cost's mantissa, so a bucket is at most 0.025% wide.
_ZERO_BUCKET = -1  # Holds the costs of 0, which would stretch the histogram's range.
_BUDGET_TOLERANCE = 1e-9  # Relative; absorbs the rounding of sums of weights.
_NEGLIGIBLE_BUDGET = 1e-3  # No round starts for less than this fraction of the budget.


class _Round(NamedTuple):
    """The outcome of a round, which covers costs below `max_cost` and weights up to `max_weight`.

    Such an item is an outlier if its cost exceeds `threshold`, or if its cost equals `threshold`
    and its weight is in `tied_weights`.
    """

    max_cost: float
    max_weight: float
    threshold: float
    tied_weights: Array


class Tie(NamedTuple):
    """Items of equal cost and weight, of which only the first `served_count` are served."""

    cost: float
    weight: float
    served_count: int
    batch_indices: Array
    batch_counts: Array  # How many of the items each of those batches has.

    def match_items(self, costs: Array, weights: Array) -> Array:
        """Return which items belong to this tie."""
        return np.asarray((costs == self.cost) & (weights == self.weight))


@dataclass(frozen=True, eq=False)
class OutlierSelection:
    """The state of a selection.

    Until `is_complete`, call `scan_batch` on every batch, combine the tables with `merge_tables`,
    and pass the result to `advance_state`.
    """

    fraction: float
    is_complete: bool = False
    ties: tuple[Tie, ...] = ()
    _rounds: tuple[_Round, ...] = ()
    _budget: float = np.inf
    _remaining_budget: float = np.inf
    _bucket: int | None = None  # Set between the two passes of a round.
    _weight_above_bucket: float = 0.0

    @property
    def radius(self) -> float:
        """The maximum cost of a served item."""
        return self._rounds[0].threshold

    def scan_batch(self, costs: Array, weights: Array, batch_index: int) -> Array:
        """Return rows of (bucket, weight) or, in a second pass, (batch, weight, cost, count)."""
        if self._rounds:
            eligible = (costs < self._rounds[-1].threshold) & (weights <= self._remaining_budget)
            costs = costs[eligible]
            weights = weights[eligible]
        buckets = costs.view(np.int64) >> _BUCKET_SHIFT
        is_positive = costs > 0
        if self._bucket is not None:
            rows = np.flatnonzero((buckets == self._bucket) & is_positive & (weights > 0))
            columns = np.full(len(rows), batch_index), weights[rows], costs[rows]
            return merge_tables(np.column_stack([*columns, np.ones(len(rows))]))
        offset = int(buckets.min(initial=np.iinfo(np.int64).max, where=is_positive)) - 1
        sums = np.bincount(np.where(is_positive, buckets - offset, 0), weights)
        bins = np.flatnonzero(sums)
        return np.column_stack([np.where(bins > 0, bins + offset, _ZERO_BUCKET), sums[bins]])

    def advance_state(self, table: Array) -> Self:
        """Return the state after a pass, given the merged tables of all batches."""
        if self._bucket is not None:
            return self._finish_round(table[::-1])
        state = self
        if not self._rounds:
            if len(table) == 0:
                raise InputError("the data have no rows of positive weight")
            budget = self.fraction * table[:, 1].sum() * (1 + _BUDGET_TOLERANCE)
            state = replace(self, _budget=budget, _remaining_budget=budget)
        buckets, weights = table[table[:, 0] != _ZERO_BUCKET][::-1].T
        weights_above = np.append(0.0, np.cumsum(weights))
        index = np.searchsorted(weights_above[1:], state._remaining_budget, "right")
        if index == len(buckets):
            return state._append_round(0.0, np.empty(0), (), 0.0)
        return replace(
            state, _bucket=int(buckets[index]), _weight_above_bucket=weights_above[index]
        )

    def get_untied_mask(self, costs: Array, weights: Array) -> Array:
        """Return which items are outliers, except for those in `ties`."""
        mask = costs > self.radius
        for max_cost, max_weight, threshold, tied_weights in self._rounds:
            if max_weight < np.inf:
                mask |= (costs < max_cost) & (costs > threshold) & (weights <= max_weight)
            if len(tied_weights):
                mask |= (costs == threshold) & np.isin(weights, tied_weights)
        return mask & ((weights > 0) | (costs > self.radius))

    def get_mask(self, costs: Array, weights: Array, batch_index: int) -> Array:
        """Return which items of a batch are outliers."""
        mask = self.get_untied_mask(costs, weights)
        for tie in self.ties:
            earlier_count = int(tie.batch_counts[tie.batch_indices < batch_index].sum())
            rows = np.flatnonzero(tie.match_items(costs, weights))
            mask[rows[max(tie.served_count - earlier_count, 0) :]] = True
        return mask

    def _finish_round(self, table: Array) -> Self:
        """Find the threshold in a bucket, which `table` lists by descending cost, then weight."""
        _, weights, costs, counts = table.T
        remaining = self._remaining_budget - self._weight_above_bucket
        fitting_count = np.searchsorted(np.cumsum(weights * counts), remaining, "right")
        threshold = float(costs[min(fitting_count, len(costs) - 1)])
        remaining -= (weights * counts)[costs > threshold].sum()
        batches, weights, _, counts = table[costs == threshold].T
        weight_groups = merge_tables(np.column_stack([weights, counts]))[::-1]
        tied_weights = [np.empty(0)]
        ties = []
        while len(weight_groups := weight_groups[weight_groups[:, 0] <= remaining]):
            totals = np.append(0.0, np.cumsum(weight_groups.prod(axis=1)))
            whole_count = np.searchsorted(totals[1:], remaining, "right")
            tied_weights.append(weight_groups[:whole_count, 0])
            remaining -= totals[whole_count]
            if whole_count < len(weight_groups) and weight_groups[whole_count, 0] <= remaining:
                weight, count = weight_groups[whole_count]
                outlier_count, remaining = divmod(remaining, weight)
                rows = weights == weight
                served_count = int(count - outlier_count)
                ties.append(Tie(threshold, weight, served_count, batches[rows], counts[rows]))
            weight_groups = weight_groups[whole_count + 1 :]
        return self._append_round(threshold, np.concatenate(tied_weights), tuple(ties), remaining)

    def _append_round(
        self, threshold: float, tied_weights: Array, ties: tuple[Tie, ...], remaining: float
    ) -> Self:
        limits = (np.inf, np.inf)
        if self._rounds:
            limits = (self._rounds[-1].threshold, self._remaining_budget)
        return replace(
            self,
            is_complete=remaining <= _NEGLIGIBLE_BUDGET * self._budget,
            ties=self.ties + ties,
            _rounds=(*self._rounds, _Round(*limits, threshold, tied_weights)),
            _remaining_budget=remaining,
            _bucket=None,
        )


def merge_tables(*tables: Array) -> Array:
    """Sum the last column over rows with equal keys, and sort with the last key as primary."""
    table = np.vstack(tables)
    if len(table) == 0:
        return table
    merged = Items(table[:, :-1].copy(), table[:, -1].copy()).merge_duplicates()
    return np.column_stack([merged.locations, merged.weights])


def select_outliers(costs: Array, weights: Array, fraction: float) -> Array | None:
    """Return the outlier mask of a single batch, or None if `fraction` is 0."""
    if fraction == 0:
        return None
    selection = OutlierSelection(fraction)
    while not selection.is_complete:
        selection = selection.advance_state(selection.scan_batch(costs, weights, 0))
    return selection.get_mask(costs, weights, 0)


def compute_served_cost(items: Items, solution: Solution, outlier_mask: Array | None) -> float:
    """Return the cost without the outliers; inf if a served item is unreachable."""
    if outlier_mask is None:
        return np.inf if solution.unreachable_count else solution.cost
    return items.compute_weighted_sum(np.where(outlier_mask, 0.0, solution.costs))
