"""Each item's few centers of lowest priced cost, in memory that is linear in the items.

A center's *price* is per unit of demand, and an item's *priced cost* there is its weighted cost
plus the price times its demand.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pithset.data.hashing import hash_to_unit_interval
from pithset.data.items import Items
from pithset.metrics.base import Region
from pithset.objectives.problem import Problem
from pithset.runtime.kernels import Array, get_readonly_view, scalar_kernel
from pithset.runtime.threads import map_tasks


class Clients(NamedTuple):
    """Items, and what each adds to the load of its center."""

    items: Items
    demands: Array

    def take(self, rows: Array, factors: Array | float = 1.0) -> Clients:
        """Return the clients at `rows`, with their weights and demands multiplied by `factors`."""
        items = self.items.take(rows, self.items.weights[rows] * factors)
        return Clients(items, self.demands[rows] * factors)

    def combine_weights(self) -> Items:
        """Return the items with weights for sampling, to which weight and demand add equally."""
        weights, demands = self.items.weights, self.demands
        return self.items.replace_weights(
            weights + demands * (weights.sum() / (demands.sum() or 1))
        )

    def append(self, other: Clients) -> Clients:
        items = Items.concatenate([self.items, other.items])
        return Clients(items, np.append(self.demands, other.demands))


class CandidateLists(NamedTuple):
    """One row per item, in ascending order of priced cost. Infinite costs pad a short row."""

    centers: Array  # (items, width): int32.
    costs: Array  # (items, width): weighted, without prices.

    def compute_priced_costs(self, demands: Array, prices: Array) -> Array:
        return np.asarray(self.costs + demands[:, None] * prices[self.centers])


@dataclass(frozen=True, eq=False)
class AssignmentCosts:
    """The weighted costs of `clients` at `centers`, which are computed in blocks and not stored.

    If `problem` has outliers, they are one more center, of cost 0. Each cost is raised by a fixed
    pseudorandom value below `amplitude` per unit of demand, which depends on the item's entry in
    `keys`, or else on its row.
    """

    problem: Problem
    clients: Clients
    centers: Array
    amplitude: float = 0.0
    keys: Array | None = None

    @property
    def column_count(self) -> int:
        return len(self.centers) + bool(self.problem.outliers)

    def take(self, rows: Array, factors: Array | float = 1.0) -> AssignmentCosts:
        """Return the costs of `clients.take(rows, factors)`, with the same perturbation."""
        keys = rows if self.keys is None else self.keys[rows]
        return replace(self, clients=self.clients.take(rows, factors), keys=keys)

    def select_candidates(self, width: int, prices: Array | None = None) -> CandidateLists:
        """Return the `width` columns of lowest priced cost for each item, or all if fewer exist."""
        items, demands = self.clients
        objective = self.problem.objective
        k = len(self.centers)
        shape = (len(items), min(width, self.column_count))
        lists = CandidateLists(np.zeros(shape, np.int32), np.full(shape, np.inf))
        all_prices = np.zeros(self.column_count) if prices is None else prices
        keys = np.arange(len(items)) if self.keys is None else self.keys

        def fill_block(block: slice | Region) -> None:
            if isinstance(block, slice):
                part = items.slice_rows(block)
                rows, columns = np.arange(block.start, block.stop), np.arange(k)
            else:
                part = items.take(block.items)
                rows, columns = block.items.astype(np.int64), block.sites.astype(np.int64)
            costs = objective.compute_cost_matrix(part, self.centers[columns])
            if self.problem.outliers:
                costs, columns = np.pad(costs, ((0, 0), (0, 1))), np.append(columns, k)
            _insert_candidates(
                get_readonly_view(np.ascontiguousarray(costs, np.float64)),
                (rows, keys[rows], columns),
                (part.weights.astype(np.float64), demands[rows], all_prices[columns]),
                self.amplitude,
                k,
                lists,
                np.empty(shape[1]),
            )

        if objective.metric.is_sparse or (prices is None and width < k):
            depth = width if prices is None else k
            map_tasks(fill_block, objective.find_regions(items, self.centers, k, min(depth, k)))
        else:
            map_tasks(fill_block, objective.metric.split_cost_matrix_rows(items, k))
        return lists


@scalar_kernel
def _insert_candidates(
    costs: Array,
    indices: tuple[Array, Array, Array],
    factors: tuple[Array, Array, Array],
    amplitude: float,
    k: int,
    lists: CandidateLists,
    priced_costs: Array,
) -> None:
    """Fill the rows of `lists` from one block of unweighted `costs`, by insertion sort.

    `priced_costs` is a buffer of shape (width,). The perturbation of the outliers' column, `k`, is
    the largest, so that an item of cost 0 prefers its center.
    """
    rows, keys, columns = indices
    weights, demands, prices = factors
    last = len(priced_costs) - 1
    for index in range(len(rows)):
        row, weight, demand = rows[index], weights[index], demands[index]
        count = 0
        threshold = np.inf
        for column in range(len(columns)):
            cost = weight * costs[index, column]
            if not cost + demand * prices[column] < threshold:
                continue
            center = columns[column]
            if amplitude:
                offset = hash_to_unit_interval((keys[index] << 24) + center) + (center == k)
                cost += amplitude * demand * offset
            priced_cost = cost + demand * prices[column]
            if priced_cost >= threshold:
                continue
            rank = min(count, last)
            while rank > 0 and priced_cost < priced_costs[rank - 1]:
                priced_costs[rank] = priced_costs[rank - 1]
                lists.centers[row, rank] = lists.centers[row, rank - 1]
                lists.costs[row, rank] = lists.costs[row, rank - 1]
                rank -= 1
            priced_costs[rank] = priced_cost
            lists.centers[row, rank] = center
            lists.costs[row, rank] = cost
            count += 1
            if count > last:
                threshold = priced_costs[last]
