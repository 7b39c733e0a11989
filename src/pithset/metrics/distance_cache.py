"""The distances that one fit has computed in a network, so that it repeats no search."""

import threading

import numpy as np

from pithset.metrics.network import Network
from pithset.runtime.kernels import Array

_BASE_ENTRY_COUNT = 16_000_000  # 128 MB of distances.
_ENTRIES_PER_VERTEX = 24
_MAX_SITES_PER_CLIENT = 16  # A request with more is searched from its clients, and is not stored.


class DistanceCache:
    """The distances from the vertices `clients` to each site that is requested, while they fit.

    If `sites` is passed and their distances fit, the cache `is_complete`: the first request
    computes them all. No result depends on the order of the requests.
    """

    def __init__(self, network: Network, clients: Array, sites: Array | None) -> None:
        self._network = network
        self._clients = np.flatnonzero(np.bincount(clients))
        self._sites = np.flatnonzero(np.bincount(clients[:0] if sites is None else sites))
        entry_count = _BASE_ENTRY_COUNT + _ENTRIES_PER_VERTEX * network.vertex_count
        self._capacity = min(entry_count // max(1, len(self._clients)), network.vertex_count)
        self.is_complete = 0 < len(self._sites) <= self._capacity
        # The estimated nanoseconds for the first request to a complete cache.
        self.fill_work = min(len(self._clients), len(self._sites)) * network.search_work
        self._client_indices, self._site_indices = np.full((2, network.vertex_count), -1, np.int32)
        self._client_indices[self._clients] = np.arange(len(self._clients))
        if self.is_complete:
            self._site_indices[self._sites] = np.arange(len(self._sites))
        self._table: Array | None = None
        self._stored_count = 0
        self._lock = threading.Lock()

    def has_distances(self, clients: Array, sites: Array) -> bool:
        """Return whether the cache is complete, and includes these vertices."""
        return bool(
            self.is_complete
            and self._client_indices[clients].min(initial=0) >= 0
            and self._site_indices[sites].min(initial=0) >= 0
        )

    def compute_distances(self, clients: Array, sites: Array) -> Array:
        """Return the distances of shape (clients, sites)."""
        rows = self._client_indices[clients]
        if self.has_distances(clients, sites):
            with self._lock:
                if self._table is None:
                    self._table = self._network.compute_distances(self._clients, self._sites)
            return np.asarray(self._table[rows[:, None], self._site_indices[sites]])
        is_wide = len(sites) > _MAX_SITES_PER_CLIENT * len(clients)
        if self.is_complete or is_wide or rows.min(initial=0) < 0:
            return self._network.compute_distances(clients, sites)
        table = self._store_sites(sites)
        indices = self._site_indices[sites]
        distances = table[indices, rows[:, None]]
        if (is_absent := indices < 0).any():
            distances[:, is_absent] = self._network.search_from_sites(sites[is_absent], clients).T
        return np.asarray(distances)

    def _store_sites(self, sites: Array) -> Array:
        """Add as many of `sites` as fit, and return the table of shape (capacity, clients)."""
        with self._lock:
            if self._table is None:  # Only the rows that are written take memory.
                self._table = np.empty((self._capacity, len(self._clients)))
            added = np.unique(sites[self._site_indices[sites] < 0])
            added = added[: self._capacity - self._stored_count]
            if len(added):
                indices = self._stored_count + np.arange(len(added))
                self._table[indices] = self._network.search_from_sites(added, self._clients)
                self._site_indices[added] = indices
                self._stored_count += len(added)
            return self._table
