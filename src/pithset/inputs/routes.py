"""Costs listed pair by pair, and the pairs that such a list conventionally omits."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pithset.data.arrow_columns import find_ids
from pithset.metrics.matrix import Matrix
from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array

# With more cells per route, and beyond this size, a dense table wastes too much memory.
_MAX_CELLS_PER_ROUTE = 10
_MAX_SMALL_CELL_COUNT = 4_000_000
_MIN_TRIANGLE_SIZE = 3


@dataclass(frozen=True, eq=False)
class Routes:
    """Row i leads from `clients[i]` to `sites[i]`, which index Arrow arrays of distinct names.

    A cost of NaN or inf means that there is no route.
    """

    client_names: Any
    site_names: Any
    clients: Array
    sites: Array
    costs: Array

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.client_names), len(self.site_names)

    def check_duplicates(self, display_name: str) -> None:
        """Raise InputError if two rows have different costs for one pair."""
        keys = self.clients.astype(np.int64) * self.shape[1] + self.sites
        if (np.diff(np.sort(keys)) > 0).all():
            return
        order = np.argsort(keys)
        costs = np.nan_to_num(self.costs[order], nan=np.inf, posinf=np.inf)
        if len(rows := order[1:][(np.diff(keys[order]) == 0) & (costs[1:] != costs[:-1])]):
            client = self.client_names[self.clients[rows[0]]].as_py()
            site = self.site_names[self.sites[rows[0]]].as_py()
            raise InputError(
                f"{display_name} has two different costs from {client!r} to {site!r}; keep one"
            )

    def append_routes(self, clients: Array, sites: Array, costs: Array) -> Routes:
        return replace(
            self,
            clients=np.append(self.clients, clients),
            sites=np.append(self.sites, sites),
            costs=np.append(self.costs, costs),
        )

    def build_matrix(self) -> Matrix:
        """Return the costs as a `Matrix`, which is sparse if few pairs are listed."""
        cell_count = self.shape[0] * self.shape[1]
        if cell_count > max(_MAX_SMALL_CELL_COUNT, _MAX_CELLS_PER_ROUTE * len(self.costs)):
            from scipy.sparse import coo_array

            return Matrix(coo_array((self.costs, (self.clients, self.sites)), self.shape))
        table = np.full(self.shape, np.inf)
        table[self.clients, self.sites] = self.costs
        return Matrix(table)


def complete_routes(routes: Routes, is_directed: bool, add_note: Callable[[str], None]) -> Routes:
    """Add the other triangle and the diagonal, if clients and sites are the same locations."""
    if not is_directed and (mirrored := _mirror_triangle(routes)):
        add_note("each pair is listed one way, so its cost is used both ways; --directed avoids it")
        routes = mirrored
    own_clients = find_ids(routes.site_names, routes.client_names)
    sites = np.flatnonzero(own_clients >= 0)
    if not len(sites) or (own_clients[routes.sites] == routes.clients).any():
        return routes
    # Clients and sites may be numbered independently, so that equal numbers mean nothing.
    is_numbered = pc.all(pc.ascii_is_decimal(routes.site_names)).as_py()
    is_complete = len(routes.costs) + len(sites) >= routes.shape[0] * routes.shape[1]
    if is_numbered and not (is_complete and len(sites) > 1) and 2 * len(sites) <= max(routes.shape):
        return routes
    add_note("no location has a cost to itself, so that cost is 0")
    return routes.append_routes(own_clients[sites], sites, np.zeros(len(sites)))


def blank_zero_triangle(costs: Array) -> Array:
    """Return a square table with NaN in place of a triangle of zeros, as `numpy.triu` leaves it."""
    if len(costs) < _MIN_TRIANGLE_SIZE or (costs[0, 1] and costs[1, 0]):
        return costs
    is_lower = np.tri(len(costs), k=-1, dtype=np.bool_)
    for is_unused in is_lower, is_lower.T:
        if not costs[is_unused].any() and costs[is_unused.T].any():
            return np.where(is_unused, np.nan, costs)
    return costs


def _mirror_triangle(routes: Routes) -> Routes | None:
    """Return a symmetric table if `routes` lists every pair of its locations exactly once."""
    names = pa.concat_arrays([routes.client_names, routes.site_names]).unique()
    count = len(names)
    # The first location may be only a client, and the last one only a site.
    if count < _MIN_TRIANGLE_SIZE or count > min(routes.shape) + 1:
        return None
    site_indices = find_ids(routes.site_names, names)
    is_off_diagonal = site_indices[routes.sites] != routes.clients
    is_listed = is_off_diagonal & ~np.isnan(routes.costs)
    clients, sites = routes.clients[is_listed], site_indices[routes.sites[is_listed]]
    if len(clients) != count * (count - 1) // 2:
        return None
    keys = np.minimum(clients, sites) * count + np.maximum(clients, sites)
    if len(np.unique(keys)) < len(keys):
        return None
    if len(routes.site_names) == count:  # The sites keep their order.
        site_names, site_order = routes.site_names, np.argsort(site_indices)
    else:
        site_names, site_order = names, np.arange(count)
    rows = ~np.isnan(routes.costs)
    listed = Routes(
        names,
        site_names,
        routes.clients[rows],
        site_order[site_indices[routes.sites[rows]]],
        routes.costs[rows],
    )
    return listed.append_routes(sites, site_order[clients], routes.costs[is_listed])
