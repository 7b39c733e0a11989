"""The storage of a `Matrix` as an array with one value per client and site."""

import numpy as np
from numpy.typing import ArrayLike

from pithset.data import checks
from pithset.data.items import Items
from pithset.metrics.base import Metric, find_row_minima
from pithset.metrics.cost_table import CostTable
from pithset.runtime.kernels import Array, get_readonly_view
from pithset.runtime.threads import map_chunks

_MAX_PROXY_CANDIDATES = 20_000  # Limits the clients that `assign_sites` examines.


class DenseTable(CostTable):
    """A view of the user's array, whose values are converted block by block."""

    def __init__(self, costs: ArrayLike) -> None:
        is_integer_array = (
            isinstance(costs, np.ndarray) and costs.dtype.kind in "iu" and not np.ma.isMA(costs)
        )
        table = np.asarray(costs) if is_integer_array else checks.check_float_array(costs, "costs")
        super().__init__(table.shape)
        self._costs = get_readonly_view(table)
        self._scan_costs(table, lambda index: divmod(index, self.shape[1]))

    def compute_distance_matrix(self, locations: Array, centers: Array) -> Array:
        rows = _convert_to_slice(locations[:, 0])
        columns = _convert_to_slice(centers[:, 0])
        if isinstance(columns, slice):
            block = self._costs[rows, columns]
        elif isinstance(rows, slice) and self._costs.flags.c_contiguous:
            block = self._costs[rows].take(columns, axis=1)
        else:
            block = self._costs[locations, columns]
        return self._convert_costs(block)

    def estimate_work(self, items: Items, center_count: int) -> float:
        # Gathering scattered columns misses the cache, up to the cost of reading the whole row.
        return items.mean_support_size * (8 + min(4 * center_count, self.shape[1]))

    def assign_sites(self, centers: Array, sites: Array) -> tuple[Array, Array]:
        return assign_sites_by_proxy(self, self.get_clients(), centers, sites)


def assign_sites_by_proxy(
    metric: Metric, clients: Array, centers: Array, sites: Array
) -> tuple[Array, Array]:
    """Assign sites without distances between them: each center's nearest client is its proxy."""
    clients = clients[:: 1 + len(clients) // _MAX_PROXY_CANDIDATES]
    proxies = clients[metric.compute_distance_matrix(clients, centers).argmin(axis=0)]
    parts = map_chunks(
        lambda chunk: find_row_minima(metric.compute_distance_matrix(proxies, sites[chunk]).T),
        len(sites),
        4 * len(proxies),
    )
    labels, distances = zip(*parts, strict=True)
    return np.concatenate(labels), np.concatenate(distances)


def _convert_to_slice(indices: Array) -> slice | Array:
    """Return consecutive `indices` as a slice, which avoids a copy, and others unchanged."""
    if (
        len(indices)
        and indices[-1] - indices[0] == len(indices) - 1
        and (np.diff(indices) == 1).all()
    ):
        return slice(indices[0], indices[-1] + 1)
    return indices
