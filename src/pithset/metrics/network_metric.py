"""The base class of metrics whose distances are shortest paths."""

from abc import abstractmethod
from copy import copy

import numpy as np

from pithset.data.items import Items
from pithset.metrics.base import Metric
from pithset.metrics.dense_table import assign_sites_by_proxy
from pithset.metrics.dijkstra import Sources
from pithset.metrics.distance_cache import DistanceCache
from pithset.metrics.network import Network
from pithset.metrics.range_search import Pairs, collect_pairs
from pithset.metrics.rounding import compute_summation_error
from pithset.runtime.kernels import Array

_MAX_ALL_PAIRS_VERTICES = 2500  # The table of all distances then takes 50 MB.
_MAX_CHUNK_ENTRIES = 30_000_000  # 240 MB of distances.
# Estimated nanoseconds for a table, beyond which a summary or bounded searches are preferred.
_MAX_OPTIONAL_TABLE_WORK = 8e9


class NetworkMetric(Metric):
    """Each location is attached to a vertex of `network`, at an offset.

    A distance is the client's offset, plus the shortest path, plus the site's offset.
    """

    network: Network
    _cache: DistanceCache | None = None
    _client_locations: Array  # Those of the cache.

    @abstractmethod
    def locate(self, rows: Array) -> Sources:
        """Return the vertex and the offset of each of `rows`, which are locations or sites."""

    @abstractmethod
    def get_vertex_locations(self, vertices: Array) -> Array:
        """Return the location of each of `vertices`."""

    @property
    def has_table(self) -> bool:
        """Whether the distances from a fit's clients to its sites are read from a table."""
        return self._uses_all_pairs or (self._cache is not None and self._cache.is_complete)

    @property
    def _uses_all_pairs(self) -> bool:
        return self.network.vertex_count <= _MAX_ALL_PAIRS_VERTICES

    def prepare(self, items: Items, sites: Array | None, needs_table: bool) -> Metric:
        if self._uses_all_pairs or self.has_table:
            return self
        clients = self.locate(items.locations).vertices
        if sites is None and needs_table:
            sites = self.get_sites()
        cache = DistanceCache(
            self.network, clients, None if sites is None else self.locate(sites).vertices
        )
        if cache.fill_work > _MAX_OPTIONAL_TABLE_WORK and not needs_table:
            cache = DistanceCache(self.network, clients, None)
        prepared = copy(self)
        prepared._cache, prepared._client_locations = cache, items.locations
        return prepared

    def compute_distance_matrix(self, locations: Array, centers: Array) -> Array:
        return self._compute_distances(self.locate(locations), self.locate(centers))

    def _compute_distances(self, clients: Sources, sites: Sources) -> Array:
        if self._uses_all_pairs:
            distances = self.network.all_pairs[clients.vertices[:, None], sites.vertices]
        else:
            distances = (self._cache or self.network).compute_distances(
                clients.vertices, sites.vertices
            )
        if sites.offsets.any():
            distances += sites.offsets
        if clients.offsets.any():
            distances += clients.offsets[:, None]
        return np.asarray(distances)

    def _has_distances(self, clients: Sources, sites: Sources) -> bool:
        return self._uses_all_pairs or (
            self._cache is not None and self._cache.has_distances(clients.vertices, sites.vertices)
        )

    def find_nearest_centers(self, items: Items, centers: Array) -> tuple[Array, Array]:
        if self._uses_all_pairs or not items.is_certain:
            return super().find_nearest_centers(items, centers)
        clients, sites = self.locate(items.locations), self.locate(centers)
        if self._has_distances(clients, sites):
            self._compute_distances(clients.take(slice(0)), sites)  # Fills it on all threads.
            return super().find_nearest_centers(items, centers)
        nearest = self.network.find_nearest_sites(sites, clients.vertices)
        distances = nearest.distances[clients.vertices] + clients.offsets
        return nearest.labels[clients.vertices], distances

    def find_near_pairs(self, items: Items, sites: Array, k: int, depth: int) -> Pairs | None:
        if self.has_table or not items.is_certain:
            return None
        clients, sources = self.locate(items.locations), self.locate(sites)
        limits = self.network.compute_rank_limits(sources.take(slice(k)), depth)
        pairs = self.network.find_pairs_below(clients.vertices, sources, limits)
        if clients.offsets.any():
            return pairs._replace(values=pairs.values + clients.offsets[pairs.rows])
        return pairs

    def find_pairs_within(self, locations: Array, sites: Array, radius: float) -> Pairs:
        """Search from each of the locations or the sites, whichever are fewer, up to `radius`."""
        targets, sources = self.locate(locations), self.locate(sites)
        if not self._uses_all_pairs and self._has_distances(targets, sources):
            self._compute_distances(targets.take(slice(0)), sources)
            chunks = self.split_cost_matrix_rows(Items.from_points(locations), len(sites))
            return collect_pairs(
                lambda rows, _: self._compute_distances(targets.take(rows), sources),
                [(np.arange(chunk.start, chunk.stop), np.arange(len(sites))) for chunk in chunks],
                radius,
            )
        network = self.network
        if is_reversed := len(locations) < len(sites):
            network, sources, targets = network.reverse(), targets, sources
        limits = np.full(network.vertex_count, np.nextafter(radius, np.inf))
        pairs = network.find_pairs_below(targets.vertices, sources, limits)
        if targets.offsets.any():
            pairs = pairs._replace(values=pairs.values + targets.offsets[pairs.rows])
            pairs = pairs.take(pairs.values <= radius)
        return Pairs(pairs.columns, pairs.rows, pairs.values) if is_reversed else pairs

    def assign_sites(self, centers: Array, sites: Array) -> tuple[Array, Array]:
        if self._cache is None or not self._cache.is_complete:
            return super().assign_sites(centers, sites)
        # The table has no distances between sites.
        return assign_sites_by_proxy(self, self._client_locations, centers, sites)

    def estimate_work(self, items: Items, center_count: int) -> float:
        search_work = 0 if self.has_table else center_count * self.network.search_work / len(items)
        return items.mean_support_size * (8 + 2 * center_count) + search_work

    def split_cost_matrix_rows(self, items: Items, center_count: int) -> list[slice]:
        if self.has_table:
            return super().split_cost_matrix_rows(items, center_count)
        # Each chunk may repeat every search, so chunks are as large as memory allows.
        chunk_size = max(1, int(_MAX_CHUNK_ENTRIES / (items.mean_support_size * center_count)))
        starts = range(0, len(items), chunk_size)
        return [slice(start, min(start + chunk_size, len(items))) for start in starts]

    def _compute_relative_error(self, locations: Array) -> float:
        return compute_summation_error(self.network.arcs.lengths)
