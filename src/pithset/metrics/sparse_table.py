"""The storage of a `Matrix` as a list of routes. Memory is linear in their number."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pithset.data import checks
from pithset.data.groups import sort_by_label
from pithset.data.items import Items, compute_starts, expand_segments
from pithset.metrics.base import Region, label_in_chunks
from pithset.metrics.cost_table import CostTable
from pithset.runtime.errors import InputError
from pithset.runtime.interrupts import apply_interruptibly
from pithset.runtime.kernels import Array, inline_kernel, kernel
from pithset.runtime.threads import split_rows

_ROUTE_WORK = 3  # Estimated nanoseconds to read one route.
# A region of this many cells takes about as long to process as to dispatch.
_REGION_CELL_COUNT = 50_000
# Up to this many cells, or this many per route, the fingerprint is that of the dense table.
_MAX_HASHED_CELLS = 25_000_000
_MAX_HASHED_CELLS_PER_ROUTE = 10


class _Routes(NamedTuple):
    """The routes of client c are `starts[c]:starts[c + 1]`, in ascending order of site."""

    starts: Array
    sites: Array
    costs: Array


class SparseTable(CostTable):
    """A copy of the finite entries of a SciPy sparse array, in compressed sparse row form."""

    is_sparse = True

    def __init__(self, costs: Any) -> None:
        super().__init__(costs.shape)
        clients, sites, values = _list_entries(costs)
        self._scan_costs(values[:, None], lambda index: (clients[index], sites[index]))
        order = apply_interruptibly(np.argsort, clients.astype(np.int64) * self.shape[1] + sites)
        clients, sites, values = clients[order], sites[order], self._convert_costs(values[order])
        is_route = np.isfinite(values) & ~_find_duplicates(clients, sites, values)
        self._routes = _Routes(
            compute_starts(np.bincount(clients[is_route], minlength=self.shape[0])),
            sites[is_route].astype(np.int32),
            values[is_route].astype(np.float64),
        )
        self._mean_route_count = len(self._routes.sites) / self.shape[0]

    def compute_distance_matrix(self, locations: Array, centers: Array) -> Array:
        distances = np.full((len(locations), len(centers)), np.inf)
        columns = np.argsort(centers[:, 0])
        _fill_distances(
            self._routes,
            _get_indices(locations),
            _get_indices(centers[columns]),
            columns,
            distances,
        )
        return distances

    def find_nearest_centers(self, items: Items, centers: Array) -> tuple[Array, Array]:
        if not items.is_certain:
            return super().find_nearest_centers(items, centers)
        site_labels = np.full(self.shape[1], len(centers), np.int32)
        np.minimum.at(site_labels, centers[:, 0], np.arange(len(centers), dtype=np.int32))

        def label_chunk(part: Items, labels: Array, costs: Array) -> None:
            clients = _get_indices(part.locations)
            _label_clients(self._routes, clients, site_labels, len(centers), labels, costs)

        chunks = split_rows(len(items), self.estimate_work(items, len(centers)))
        return label_in_chunks(label_chunk, items, chunks)

    def compute_assigned_distances(self, locations: Array, labels: Array, centers: Array) -> Array:
        costs = _look_up_costs(self._routes, _get_indices(locations), _get_indices(centers[labels]))
        return np.where(labels < 0, 0.0, costs)

    def estimate_work(self, items: Items, center_count: int) -> float:
        if not items.is_certain:
            return super().estimate_work(items, center_count)
        return 8 + _ROUTE_WORK * self._mean_route_count

    def split_cost_matrix_rows(self, items: Items, center_count: int) -> list[slice]:
        # A block of the cost matrix is dense, so its work exceeds that of reading the routes.
        row_work = items.mean_support_size * (8 + center_count + self._mean_route_count)
        return split_rows(len(items), 2 * row_work)

    def find_regions(self, items: Items, sites: Array, k: int, depth: int) -> list[Region]:
        """Return groups of consecutive items, each with every site to which it has a route."""
        columns, column_starts = sort_by_label(sites[:, 0], self.shape[1])
        routes_per_item = 1 + items.mean_support_size * self._mean_route_count
        max_size = max(
            _REGION_CELL_COUNT / len(sites), np.sqrt(_REGION_CELL_COUNT / routes_per_item)
        )
        size = max(1, int(max_size))
        regions = []
        for start in range(0, len(items), size):
            rows = slice(start, min(start + size, len(items)))
            clients = items.slice_rows(rows).locations[:, 0]
            reached = np.unique(self._routes.sites[expand_segments(self._routes.starts, clients)])
            # The first site keeps the block of the centers from being empty.
            region_sites = np.union1d(columns[expand_segments(column_starts, reached)], [0])
            regions.append(Region(np.arange(rows.start, rows.stop), region_sites))
        return regions

    def assign_sites(self, centers: Array, sites: Array) -> tuple[Array, Array]:
        # There are no distances between sites, so each site's nearest client is its proxy.
        proxies = self._nearest_clients[sites[:, 0], None]
        labels, distances = self.find_nearest_centers(Items.from_points(proxies), centers)
        return labels, distances + _look_up_costs(
            self._routes, _get_indices(proxies), _get_indices(sites)
        )

    def count_routes(self) -> Array:
        return np.bincount(self._routes.sites, minlength=self.shape[1])

    @cached_property
    def _nearest_clients(self) -> Array:
        """The nearest client of each site, or 0 if the site has no route."""
        starts, sites, costs = self._routes
        min_costs = np.full(self.shape[1], np.inf)
        np.minimum.at(min_costs, sites, costs)
        routes = np.flatnonzero(costs == min_costs[sites])
        clients = np.zeros(self.shape[1], np.int64)
        np.maximum.at(clients, sites[routes], np.searchsorted(starts, routes, "right") - 1)
        return clients

    def _iterate_contents(self) -> Iterator[Array]:
        max_cells = max(_MAX_HASHED_CELLS, _MAX_HASHED_CELLS_PER_ROUTE * len(self._routes.sites))
        if self.shape[0] * self.shape[1] <= max_cells:
            return super()._iterate_contents()
        return iter(self._routes)


def _list_entries(costs: Any) -> tuple[Array, Array, Array]:
    """Return the row, the column and the value of every stored entry, duplicates included."""
    if costs.format == "dia":
        # SciPy drops the zeros of this format, so the conversion is given their positions instead.
        positions = np.arange(1, costs.data.size + 1).reshape(costs.data.shape)
        entries = type(costs)((positions, costs.offsets), shape=costs.shape).tocoo()
        values = costs.data.ravel()[entries.data - 1]
    else:
        entries = costs.tocoo()
        values = entries.data
    return entries.row, entries.col, checks.check_float_array(values, "costs")


def _find_duplicates(clients: Array, sites: Array, costs: Array) -> Array:
    """Mark the sorted entries that repeat the previous one, or raise if their costs differ."""
    is_duplicate = np.zeros(len(costs), np.bool_)
    is_duplicate[1:] = (clients[1:] == clients[:-1]) & (sites[1:] == sites[:-1])
    if (is_conflicting := is_duplicate[1:] & (costs[1:] != costs[:-1])).any():
        index = is_conflicting.argmax()
        low, high = sorted(costs[index : index + 2])
        raise InputError(
            f"costs has both {low} and {high} in row {clients[index]}, column {sites[index]}; "
            "duplicate entries must be equal, because they are not summed"
        )
    return is_duplicate


def _get_indices(rows: Array) -> Array:
    """Return the indices in `rows` of shape (n, 1), in the one array type that the kernels take."""
    return rows[:, 0].astype(np.int64)


@inline_kernel
def _find_lower_bound(values: Array, low: int, high: int, target: int) -> int:
    """Return the first index of the sorted `values[low:high]` at or above `target`, or `high`."""
    while low < high:
        middle = (low + high) >> 1
        if values[middle] < target:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def _fill_distances(
    routes: _Routes, clients: Array, sorted_sites: Array, columns: Array, distances: Array
) -> None:
    """Write the routes of `clients` to `distances`. `columns[i]` belongs to `sorted_sites[i]`."""
    for row in range(len(clients)):
        for route in range(routes.starts[clients[row]], routes.starts[clients[row] + 1]):
            site = routes.sites[route]
            index = _find_lower_bound(sorted_sites, 0, len(sorted_sites), site)
            while index < len(sorted_sites) and sorted_sites[index] == site:
                distances[row, columns[index]] = routes.costs[route]
                index += 1


@kernel
def _label_clients(
    routes: _Routes, clients: Array, site_labels: Array, k: int, labels: Array, costs: Array
) -> None:
    """Write each client's nearest center and its cost, which are 0 and inf if it has no route.

    `site_labels` has the index of the first center at each site, or `k` if there is none.
    """
    for row in range(len(clients)):
        best_label = 0
        min_cost = np.inf
        for route in range(routes.starts[clients[row]], routes.starts[clients[row] + 1]):
            label = site_labels[routes.sites[route]]
            cost = routes.costs[route]
            if label < k and (cost < min_cost or (cost == min_cost and label < best_label)):
                best_label = label
                min_cost = cost
        labels[row] = best_label
        costs[row] = min_cost


@kernel
def _look_up_costs(routes: _Routes, clients: Array, sites: Array) -> Array:
    """Return the cost from each of `clients` to the site at the same index, or inf."""
    costs = np.full(len(clients), np.inf)
    for row in range(len(clients)):
        stop = routes.starts[clients[row] + 1]
        route = _find_lower_bound(routes.sites, routes.starts[clients[row]], stop, sites[row])
        if route < stop and routes.sites[route] == sites[row]:
            costs[row] = routes.costs[route]
    return costs
