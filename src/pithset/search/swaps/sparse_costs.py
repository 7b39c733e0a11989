"""The sparse cost matrix that the swap search and the Lagrangian dual read.

An item is assigned to its nearest open site, or to one of the next few after a swap. So it has
entries only for the sites that cost no more than its `depth`-th nearest center does now. That is
about depth / k of the dense matrix.
"""

from typing import NamedTuple

import numpy as np

from pithset.data.groups import sort_by_label
from pithset.data.items import Items
from pithset.metrics.base import Region
from pithset.objectives.base import Objective
from pithset.runtime import simd
from pithset.runtime.kernels import Array, get_readonly_view, inline_kernel, kernel
from pithset.runtime.threads import map_tasks


class SparseCostMatrix(NamedTuple):
    """Weighted costs of shape (items, sites), in compressed sparse column form.

    The entries of site s are `starts[s]:starts[s + 1]` in both `items` and `costs`.
    """

    starts: Array
    items: Array
    costs: Array

    def skip_sites(self, count: int) -> SparseCostMatrix:
        """Return a view without the first `count` sites."""
        return self._replace(starts=self.starts[count:])


def build_sparse_costs(
    objective: Objective, items: Items, centers: Array, pool: Array, depth: int, limits: Array
) -> SparseCostMatrix:
    """Return the matrix whose sites are `centers`, followed by `pool`.

    An item has no entry whose weighted cost reaches its value in `limits`.
    """
    sites = np.concatenate([centers, pool])
    if (pairs := objective.find_near_costs(items, sites, len(centers), depth)) is not None:
        with np.errstate(invalid="ignore"):  # Weight 0 times an infinite penalty has no entry.
            pairs = pairs._replace(values=items.weights[pairs.rows] * pairs.values)
        return compress_costs(*pairs.take(pairs.values < limits[pairs.rows]), len(sites))

    def compute_entries(region: Region) -> tuple[Array, Array, Array]:
        rows, columns = region
        subset = items.take(rows)
        center_count = np.searchsorted(columns, len(centers))
        center_costs = np.ascontiguousarray(
            objective.compute_cost_matrix(subset, sites[columns[:center_count]])
        )
        pool_costs = center_costs[:, :0].copy()
        if center_count < len(columns):
            pool_costs = np.ascontiguousarray(
                objective.compute_cost_matrix(subset, sites[columns[center_count:]]),
                center_costs.dtype,
            )
        dense = get_readonly_view(center_costs), get_readonly_view(pool_costs)
        indices = np.empty((2, len(rows) * len(columns)), np.int32)
        costs = np.empty(indices.shape[1])
        count = _select_entries(region, *dense, depth, subset.weights, limits[rows], indices, costs)
        return indices[0, :count].copy(), indices[1, :count].copy(), costs[:count].copy()

    entries = map_tasks(compute_entries, objective.find_regions(items, sites, len(centers), depth))
    rows, columns, costs = (np.concatenate(arrays) for arrays in zip(*entries, strict=True))
    return compress_costs(rows, columns, costs, len(sites))


def compress_costs(items: Array, sites: Array, costs: Array, site_count: int) -> SparseCostMatrix:
    """Return the matrix that has the entries `costs` at the indices `items` and `sites`."""
    order, starts = sort_by_label(sites, site_count)
    item_indices = items.astype(np.int32, copy=False).take(order).view(np.uint32)
    return SparseCostMatrix(starts, item_indices, costs.take(order))


@inline_kernel
def _find_nth_smallest(costs: Array, item: int, smallest: Array) -> float:
    """Return the n-th smallest value in row `item` of `costs`, or infinity if there are fewer.

    `smallest` is a buffer of shape (n,), which stays sorted. The n-th smallest distinct minimum of
    the SIMD lanes bounds the result from above, so few values need to be inserted.
    """
    lane_count = simd.LANE_BYTES // costs.itemsize
    minima = bound = infinity = simd.splat(costs, np.inf)
    for start in range(0, costs.shape[1], lane_count):
        values = simd.load_padded(costs, item, start, np.nan)
        minima = simd.select_if_less(values, minima, values, minima)
    for rank in range(len(smallest)):
        smallest[rank] = np.inf
        bound = simd.splat(costs, simd.reduce_minimum(minima))
        minima = simd.select_if_less(bound, minima, minima, infinity)
    for start in range(0, costs.shape[1], lane_count):
        bits = simd.compare_less_equal(simd.load_padded(costs, item, start, np.nan), bound)
        while bits:
            cost = costs[item, start + simd.find_first_set_bit(bits)]
            bits &= bits - 1
            for rank in range(len(smallest)):
                smallest[rank], cost = min(smallest[rank], cost), max(smallest[rank], cost)
    return smallest[-1]  # type: ignore[no-any-return]


@kernel
def _select_entries(
    region: Region,
    center_costs: Array,
    pool_costs: Array,
    depth: int,
    weights: Array,
    limits: Array,
    indices: Array,
    costs: Array,
) -> int:
    """Write the entries of one region in coordinate form, and return their number.

    The inputs `center_costs` and `pool_costs` have a row for each item of the region, and their
    columns together are its sites. The outputs are `indices`, of shape (2, items * sites), for the
    item and the site of each entry, and the weighted `costs`.
    """
    count = 0
    smallest = np.empty(depth, center_costs.dtype)
    for item in range(len(center_costs)):
        bound = simd.splat(center_costs, _find_nth_smallest(center_costs, item, smallest))
        for offset, matrix in ((0, center_costs), (center_costs.shape[1], pool_costs)):
            for start in range(0, matrix.shape[1], simd.LANE_BYTES // matrix.itemsize):
                bits = simd.compare_less_equal(simd.load_padded(matrix, item, start, np.nan), bound)
                while bits:
                    site = start + simd.find_first_set_bit(bits)
                    bits &= bits - 1
                    indices[0, count] = region.items[item]
                    indices[1, count] = region.sites[offset + site]
                    costs[count] = weights[item] * matrix[item, site]
                    count += costs[count] < limits[item]
    return count
