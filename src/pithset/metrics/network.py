"""Shortest-path queries between the vertices of a network."""

from functools import cached_property

import numpy as np

from pithset.data.groups import sort_by_label
from pithset.data.items import expand_segments
from pithset.metrics.dijkstra import Arcs, Buffers, Sources, collect_targets, settle_vertices
from pithset.metrics.range_search import Pairs
from pithset.runtime.interrupts import check_cancellation
from pithset.runtime.kernels import Array
from pithset.runtime.threads import map_tasks

_CHUNK_COUNT = 16  # Each chunk of searches allocates its own buffers.
_RANGE_CALL_VERTICES = 100_000  # One kernel call settles about this many, or makes one search.
_LIMIT_SLACK = 1 + 1e-12  # Covers the rounding of a path's length.


class Network:
    """Vertices and arcs. A distance is that of a path from a client to a site."""

    def __init__(self, arcs: Arcs, is_directed: bool) -> None:
        self.arcs = arcs = arcs.merge_parallel_arcs()
        self.is_directed = is_directed
        self.vertex_count = len(arcs.starts) - 1
        # The estimated nanoseconds for one run of Dijkstra's algorithm.
        self.search_work = 60 * self.vertex_count + 5 * len(arcs.lengths)
        self._no_limits = np.full(self.vertex_count, np.inf)
        self._no_targets = np.zeros(self.vertex_count, np.bool_)

    @cached_property
    def _reversed_network(self) -> Network:
        arcs = self.arcs
        return Network(
            Arcs.from_edges(arcs.get_heads(), arcs.tails, arcs.lengths, self.vertex_count), True
        )

    def reverse(self) -> Network:
        """Return the network in which every arc has the opposite direction."""
        return self._reversed_network if self.is_directed else self

    @cached_property
    def all_pairs(self) -> Array:
        """The distances of shape (clients, sites) between all vertices."""
        vertices = np.arange(self.vertex_count)
        return np.ascontiguousarray(self.search_from_sites(vertices, vertices).T)

    def find_largest_component(self) -> Array:
        """Return the vertices of the largest strongly connected component, in ascending order."""
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        ends = self.arcs.tails.astype(np.int32), self.arcs.get_heads()
        adjacency = coo_array((np.ones(len(ends[0])), ends), (self.vertex_count,) * 2)
        labels = connected_components(adjacency.tocsr(), connection="strong")[1]
        return np.flatnonzero(labels == labels[np.bincount(labels)[labels].argmax()])

    def find_nearest_sites(self, sites: Sources, clients: Array | None = None) -> Buffers:
        """Return the `labels` and `distances` of at least `clients`, by default all vertices.

        An unreachable vertex has label 0 and distance inf.
        """
        is_target = self._no_targets if clients is None else self._build_mask(clients)
        target_count = 1 if clients is None else int(np.count_nonzero(is_target))
        buffers = Buffers.allocate(self.vertex_count)
        check_cancellation()
        count = settle_vertices(self.arcs, sites, self._no_limits, is_target, target_count, buffers)
        return buffers._replace(settled=buffers.settled[:count])

    def search_below(self, sites: Sources, limits: Array, buffers: Buffers) -> tuple[Array, Array]:
        """Return the vertices whose distance is below their value in `limits`, and the distances.

        Along an arc, `limits` must not fall by more than its length. `buffers` can be reused.
        """
        check_cancellation()
        count = settle_vertices(self.arcs, sites, limits, self._no_targets, 1, buffers)
        vertices = buffers.settled[:count].astype(np.intp)
        distances = buffers.distances[vertices]
        buffers.distances[vertices] = np.inf
        return vertices, distances

    def search_from_sites(self, sites: Array, clients: Array) -> Array:
        """Return the distances of shape (sites, clients), using one search per site."""
        table = np.empty((len(sites), len(clients)))
        is_target = self._build_mask(clients)
        target_count = int(np.count_nonzero(is_target))
        sources = Sources.from_vertices(sites)

        def fill_chunk(rows: Array) -> None:
            buffers = Buffers.allocate(self.vertex_count)
            for row in rows.tolist():
                check_cancellation()
                buffers.distances.fill(np.inf)
                source = sources.take(slice(row, row + 1))
                settle_vertices(
                    self.arcs, source, self._no_limits, is_target, target_count, buffers
                )
                table[row] = buffers.distances[clients]

        map_tasks(fill_chunk, _split_sources(len(sites)))
        return table

    def compute_distances(self, clients: Array, sites: Array) -> Array:
        """Return the distances of shape (clients, sites), searching from whichever are fewer."""
        if len(clients) < len(sites):
            return self.reverse().search_from_sites(clients, sites)
        return np.ascontiguousarray(self.search_from_sites(sites, clients).T)

    def find_pairs_below(self, clients: Array, sites: Sources, limits: Array) -> Pairs:
        """Return the distances below `limits`, as in `search_below`, with indices in both lists."""
        is_target = self._build_mask(clients)
        order, starts = sort_by_label(clients, self.vertex_count)
        has_duplicates = np.count_nonzero(is_target) < len(clients)

        def search_chunk(indices: Array) -> Pairs:
            buffers = Buffers.allocate(self.vertex_count)
            targets = np.empty(self.vertex_count + _RANGE_CALL_VERTICES, np.int32)
            distances = np.empty(len(targets))
            parts = []
            while len(indices):
                check_cancellation()
                counts = np.zeros(len(indices), np.int64)
                outputs = counts, targets, distances
                done_count = collect_targets(
                    self.arcs, sites.take(indices), limits, is_target, buffers, *outputs
                )
                columns = np.repeat(indices, counts)
                parts.append(
                    Pairs(targets[: len(columns)].copy(), columns, distances[: len(columns)].copy())
                )
                indices = indices[done_count:]
            pairs = Pairs.concatenate(parts)
            if not has_duplicates:
                return pairs._replace(rows=order[starts[pairs.rows]].astype(np.int32))
            rows = order[expand_segments(starts, pairs.rows)].astype(np.int32)
            counts = starts[pairs.rows + 1] - starts[pairs.rows]
            return Pairs(rows, np.repeat(pairs.columns, counts), np.repeat(pairs.values, counts))

        return Pairs.concatenate(map_tasks(search_chunk, _split_sources(len(sites.vertices))))

    def compute_rank_limits(self, sites: Sources, rank: int) -> Array:
        """Return `limits` that admit each vertex's distances to its `rank` nearest `sites`.

        Each search stops where `rank` earlier sites are nearer. In random order, all k searches
        together therefore settle each vertex about rank * (1 + ln(k / rank)) times.
        """
        nearest = np.full((rank, self.vertex_count), np.inf)
        buffers = Buffers.allocate(self.vertex_count)
        for index in np.random.default_rng(0).permutation(len(sites.vertices)):
            site = sites.take(slice(index, index + 1))
            vertices, distances = self.search_below(site, nearest[-1], buffers)
            for row in nearest:
                previous = row[vertices]
                row[vertices] = np.minimum(previous, distances)
                distances = np.maximum(previous, distances)
        return np.asarray(np.nextafter(nearest[-1] * _LIMIT_SLACK, np.inf))

    def _build_mask(self, vertices: Array) -> Array:
        mask = np.zeros(self.vertex_count, np.bool_)
        mask[vertices] = True
        return mask


def _split_sources(count: int) -> list[Array]:
    return np.array_split(np.arange(count, dtype=np.int32), np.clip(count, 1, _CHUNK_COUNT))
