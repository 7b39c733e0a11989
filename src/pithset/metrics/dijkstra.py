"""Dijkstra's algorithm from many sources, with a limit on the distance at each vertex."""

from typing import NamedTuple

import numpy as np

from pithset.data.groups import sort_by_label
from pithset.runtime.kernels import Array, inline_kernel, kernel


class Arcs(NamedTuple):
    """The arcs that end at vertex v are `starts[v]:starts[v + 1]`. A search runs backward."""

    starts: Array
    tails: Array
    lengths: Array

    @classmethod
    def from_edges(cls, tails: Array, heads: Array, lengths: Array, vertex_count: int) -> Arcs:
        order, starts = sort_by_label(heads, vertex_count)
        return cls(starts, tails[order].astype(np.uint32), lengths[order])

    def get_heads(self) -> Array:
        return np.repeat(np.arange(len(self.starts) - 1, dtype=np.int32), np.diff(self.starts))

    def merge_parallel_arcs(self) -> Arcs:
        """Return the shortest of each set of parallel arcs, without loops."""
        merged = Arcs(*map(np.empty_like, self))
        count = _merge_parallel_arcs(self, merged, np.full(len(self.starts), -1))
        if count == len(self.tails):
            return self
        return Arcs(merged.starts, merged.tails[:count].copy(), merged.lengths[:count].copy())


class Sources(NamedTuple):
    """The vertices at which a search starts (int64), and its initial distance at each."""

    vertices: Array
    offsets: Array

    @classmethod
    def from_vertices(cls, vertices: Array) -> Sources:
        return cls(vertices.astype(np.int64), np.zeros(len(vertices)))

    def take(self, indices: Array | slice) -> Sources:
        return Sources(self.vertices[indices], self.offsets[indices])


class Buffers(NamedTuple):
    """The arrays of a search, with one entry per vertex. `distances` must start at inf.

    A search sets each reached vertex's distance, its source's index in `labels`, and the next
    vertex toward that source in `parents` (-1 at a source). `settled` lists the vertices by
    ascending distance.
    """

    labels: Array
    distances: Array
    keys: Array
    heap: Array
    positions: Array
    settled: Array
    parents: Array

    @classmethod
    def allocate(cls, vertex_count: int) -> Buffers:
        dtypes = float, np.uint32, np.int32, np.int32, np.int32
        return cls(
            np.zeros(vertex_count, np.int32),
            np.full(vertex_count, np.inf),
            *(np.empty(vertex_count, dtype) for dtype in dtypes),
        )


@kernel
def _merge_parallel_arcs(arcs: Arcs, merged: Arcs, positions: Array) -> int:
    """Fill `merged`, and count its arcs. `positions` holds each tail's last index in it."""
    count = 0
    for head in range(len(arcs.starts) - 1):
        merged.starts[head] = count
        for arc in range(arcs.starts[head], arcs.starts[head + 1]):
            tail = arcs.tails[arc]
            position = positions[tail]
            if position >= merged.starts[head]:
                merged.lengths[position] = min(merged.lengths[position], arcs.lengths[arc])
            elif tail != head:
                positions[tail] = count
                merged.tails[count] = tail
                merged.lengths[count] = arcs.lengths[arc]
                count += 1
    merged.starts[-1] = count
    return count


@inline_kernel
def _sift_up(
    keys: Array, heap: Array, positions: Array, position: int, key: float, vertex: int
) -> None:
    """Store `vertex` with `key` in the heap, moving it up from `position` to restore the order.

    `keys` and `heap` are parallel arrays of a binary min-heap, and `positions[heap[i]] == i`.
    """
    while position > 0 and key < keys[(position - 1) >> 1]:
        parent = (position - 1) >> 1
        keys[position] = keys[parent]
        heap[position] = heap[parent]
        positions[heap[position]] = position
        position = parent
    keys[position] = key
    heap[position] = vertex
    positions[vertex] = position


@kernel
def settle_vertices(
    arcs: Arcs,
    sources: Sources,
    limits: Array,
    is_target: Array,
    target_count: int,
    buffers: Buffers,
) -> int:
    """Search from all `sources` at once, and return the number of settled vertices.

    The search enters a vertex only at a distance below its value in `limits`. It stops when
    `target_count` vertices of the mask `is_target` are settled, if there are as many.
    """
    labels, distances, keys, heap, positions, settled, parents = buffers
    heap_size = settled_count = 0
    for index in range(len(sources.vertices)):
        source, offset = sources.vertices[index], sources.offsets[index]
        if offset < distances[source] and offset < limits[source]:
            if distances[source] == np.inf:
                positions[source] = heap_size
                heap_size += 1
            distances[source] = offset
            labels[source] = index
            parents[source] = -1
            _sift_up(keys, heap, positions, positions[source], offset, source)
    while heap_size and target_count:
        vertex = heap[0]
        vertex_distance = keys[0]
        settled[settled_count] = vertex
        settled_count += 1
        target_count -= is_target[vertex]
        heap_size -= 1
        # Move the vacancy at the root down to a leaf, without branching on keys, and then fill it
        # with the last entry.
        vacancy = 0
        while 2 * vacancy + 1 < heap_size:
            child = 2 * vacancy + 1 + (keys[2 * vacancy + 2] < keys[2 * vacancy + 1])
            keys[vacancy] = keys[child]
            heap[vacancy] = heap[child]
            positions[heap[vacancy]] = vacancy
            vacancy = child
        if vacancy < heap_size:
            _sift_up(keys, heap, positions, vacancy, keys[heap_size], heap[heap_size])
        for arc in range(arcs.starts[vertex], arcs.starts[vertex + 1]):
            tail = arcs.tails[arc]
            distance = vertex_distance + arcs.lengths[arc]
            if distance < distances[tail] and distance < limits[tail]:
                if distances[tail] == np.inf:
                    positions[tail] = heap_size
                    heap_size += 1
                distances[tail] = distance
                labels[tail] = labels[vertex]
                parents[tail] = vertex
                _sift_up(keys, heap, positions, positions[tail], distance, tail)
    return settled_count


@kernel
def collect_targets(
    arcs: Arcs,
    sources: Sources,
    limits: Array,
    is_target: Array,
    buffers: Buffers,
    counts: Array,
    targets: Array,
    distances: Array,
) -> int:
    """Search from each of `sources` in turn, and return for how many there was space.

    The `counts[i]` targets that source i reaches below `limits` are appended to `targets`, with
    their `distances`. Both arrays must be at least as long as the number of vertices.
    """
    target_count = work = 0
    for index in range(len(sources.vertices)):
        if work + len(limits) > len(targets):
            return index
        source = Sources(sources.vertices[index : index + 1], sources.offsets[index : index + 1])
        settled_count = settle_vertices(arcs, source, limits, is_target, len(limits) + 1, buffers)
        work += settled_count
        first = target_count
        for vertex in buffers.settled[:settled_count]:
            targets[target_count] = vertex
            distances[target_count] = buffers.distances[vertex]
            target_count += is_target[vertex]
            buffers.distances[vertex] = np.inf
        counts[index] = target_count - first
    return len(sources.vertices)


@kernel
def sum_subtrees(settled: Array, parents: Array, sums: Array, max_child_sums: Array) -> None:
    """Add to the value in `sums` of each `settled` vertex those of all its descendants.

    `max_child_sums` must start at 0, and receives the largest such sum of one child.
    """
    for index in range(len(settled) - 1, -1, -1):
        vertex = settled[index]
        parent = parents[vertex]
        if parent >= 0:
            sums[parent] += sums[vertex]
            max_child_sums[parent] = max(max_child_sums[parent], sums[vertex])
