"""The residual network of a minimum-cost flow, and its augmentation.

Successive shortest paths, on a graph whose vertices are the centers and a sink. The arc from center
a to center b moves the item of a whose cost increases least, among those that list b as a
candidate. Each center passes a flow between its two load limits to the sink. Each center has a
price, and every item is assigned where its priced cost is least. Good initial prices leave little
to move.

Termination. Demands and limits are converted to integer units, so flow is never rounded. The loop
has this invariant: all amounts are non-negative integers; a vertex's excess is its inflow minus its
outflow; and the item of each arc has a positive amount at the arc's tail. An augmenting path is
simple, starts at a positive excess and ends at a negative one. Its bottleneck is the minimum of
those two magnitudes and of the arcs' amounts, so it is at least 1, and it changes the sign of
neither end. The sum of the positive excesses, a non-negative integer, thus decreases with every
augmentation. Rounding in costs and prices affects only which path is chosen.

In practice an item is moved a few times at most, because each augmentation exhausts an end of
its path or removes an item from a center. That needs two rules. Consecutive arcs that move the
same item are contracted, or a small amount at the center between them would limit the path and
be restored by it. Among paths whose costs are equal up to rounding, one with the fewest arcs is
chosen, as in Edmonds-Karp, so that a small amount does not alternate between two centers.
"""

from typing import Any, NamedTuple

import numpy as np

from pithset.data.items import compute_starts
from pithset.runtime.kernels import Array, scalar_kernel
from pithset.search.capacitated.candidate_lists import CandidateLists

ROUNDING_ERROR = 1e-15  # Of a reduced cost, relative to its terms.
# Array entries that a kernel call reads, which keeps each call short for Ctrl-C.
_WORK_PER_CALL = 20_000_000
_UNLINKED = -2

_VERTEX = np.dtype(
    [
        ("excess", np.int64),
        ("price", np.float64),
        # The flow to the sink may rise by `headroom`, and fall by `surplus`.
        ("headroom", np.int64),
        ("surplus", np.int64),
        # The vertex's arcs begin at `arc_start`. A count of -1 marks them as outdated.
        ("arc_start", np.int64),
        ("arc_count", np.int64),
        ("first_entry", np.int64),  # The start of the linked list of its items, or -1.
        ("arc_index", np.int64),  # The arc to this vertex from the tail that is being rebuilt.
        # Dijkstra's algorithm. The position in the heap is -1 once the distance is final.
        ("distance", np.float64),
        ("depth", np.int64),
        ("parent", np.int64),
        ("parent_arc", np.int64),
        ("heap_position", np.int64),
    ]
)
# An arc moves `item` between two columns of its candidate list.
_ARC = np.dtype(
    [
        ("cost", np.float64),
        ("head", np.int32),
        ("item", np.int32),
        ("tail_column", np.int32),
        ("head_column", np.int32),
    ]
)


class Network(NamedTuple):
    centers: Array  # (items, width)
    unit_costs: Array  # (items, width): per unit of demand.
    amounts: Array  # (items, width): in integer units.
    links: Array  # (items * width,): the next entry of the same center, -1, or `_UNLINKED`.
    vertices: Array  # (centers + 1,): the sink is last.
    arcs: Array
    heap: Array  # (centers + 1,)
    visited: Array  # (centers + 1,): the vertices that the current search has reached.


def build_network(
    candidates: CandidateLists,
    demands: Array,
    supplies: Array,
    lower: Array,
    upper: Array,
    prices: Array,
) -> Network:
    """Assign each item to its first candidate, and pass to the sink what the `prices` require."""
    centers, costs = candidates
    k = len(prices)
    unit_costs = np.full(costs.shape, np.inf)
    np.divide(costs, demands[:, None], out=unit_costs, where=demands[:, None] > 0)
    entry_counts = np.bincount(centers[unit_costs < np.inf], minlength=k)
    amounts = np.zeros(costs.shape, np.int64)
    amounts[:, 0] = supplies
    loads = np.zeros(k, np.int64)
    np.add.at(loads, centers[:, 0], supplies)
    outflows = np.where(prices > 0, upper, np.where(prices < 0, lower, loads.clip(lower, upper)))
    arc_starts = compute_starts(np.minimum(entry_counts * costs.shape[1], k))
    vertices = np.zeros(k + 1, _VERTEX)
    vertices["excess"] = np.append(loads - outflows, outflows.sum() - supplies.sum())
    vertices["price"][:k] = prices
    vertices["headroom"][:k] = upper - outflows
    vertices["surplus"][:k] = outflows - lower
    vertices["arc_start"] = arc_starts
    vertices["arc_count"] = vertices["arc_index"] = vertices["first_entry"] = -1
    vertices["distance"] = np.inf
    arcs = np.empty(arc_starts[-1], _ARC)
    heap, visited = np.empty((2, k + 1), np.int64)
    links = np.full(costs.size, _UNLINKED)
    network = Network(centers, unit_costs, amounts, links, vertices, arcs, heap, visited)
    _add_first_entries(network)
    return network


@scalar_kernel
def _add_first_entries(network: Network) -> None:
    for item in range(len(network.amounts)):
        if network.amounts[item, 0] > 0:
            _add_entry(network, item * network.amounts.shape[1])


@scalar_kernel
def _add_entry(network: Network, entry: int) -> None:
    """Add a flat index of `amounts` that has become positive to its center's list and arcs."""
    vertex = network.vertices[network.centers.flat[entry]]
    if network.links[entry] == _UNLINKED:
        network.links[entry], vertex.first_entry = vertex.first_entry, entry
    if vertex.arc_count >= 0:
        for index in range(vertex.arc_start, vertex.arc_start + vertex.arc_count):
            network.vertices[network.arcs[index].head].arc_index = index
        _offer_arcs(network, vertex, entry)
        _clear_arc_indices(network, vertex)


@scalar_kernel
def _offer_arcs(network: Network, tail: Any, entry: int) -> None:
    """Let the item of `entry` replace each arc from `tail` that it can traverse at a lower cost."""
    item, tail_column = divmod(entry, network.centers.shape[1])
    for column in range(network.centers.shape[1]):
        cost = network.unit_costs[item, column] - network.unit_costs[item, tail_column]
        head = network.vertices[network.centers[item, column]]
        if cost < (np.inf if head.arc_index < 0 else network.arcs[head.arc_index].cost):
            if head.arc_index < 0:
                head.arc_index = tail.arc_start + tail.arc_count
                tail.arc_count += 1
            arc = network.arcs[head.arc_index]
            arc.cost, arc.head, arc.item = cost, network.centers[item, column], item
            arc.tail_column, arc.head_column = tail_column, column


@scalar_kernel
def _clear_arc_indices(network: Network, tail: Any) -> None:
    for index in range(tail.arc_start, tail.arc_start + tail.arc_count):
        network.vertices[network.arcs[index].head].arc_index = -1


@scalar_kernel
def _rebuild_arcs(network: Network, tail: Any) -> int:
    """Find the cheapest arcs from `tail`, and unlink empty entries. Returns the entries read."""
    entry = tail.first_entry
    tail.first_entry, tail.arc_count = -1, 0
    read_count = 0
    while entry >= 0:
        next_entry, network.links[entry] = network.links[entry], _UNLINKED
        if network.amounts.flat[entry] > 0:
            network.links[entry], tail.first_entry = tail.first_entry, entry
            _offer_arcs(network, tail, entry)
            read_count += network.centers.shape[1]
        entry = next_entry
    _clear_arc_indices(network, tail)
    return read_count


@scalar_kernel
def _is_shorter(distance: float, depth: int, other: Any) -> bool:
    """Compare a path with that to the vertex `other`, by distance and then by number of arcs."""
    return bool(distance < other.distance or (distance == other.distance and depth < other.depth))


@scalar_kernel
def _sift_up(vertices: Array, heap: Array, position: int, index: int) -> None:
    """Store the vertex `index` in the heap, moving it up from `position` to restore the order."""
    vertex = vertices[index]
    while position and _is_shorter(
        vertex.distance, vertex.depth, vertices[heap[position - 1 >> 1]]
    ):
        heap[position] = heap[position - 1 >> 1]
        vertices[heap[position]].heap_position = position
        position = position - 1 >> 1
    heap[position] = index
    vertex.heap_position = position


@scalar_kernel
def _pop_nearest(vertices: Array, heap: Array, size: int) -> int:
    """Remove and return the root of a heap, which then has `size` vertices."""
    nearest = heap[0]
    vacancy = 0
    while 2 * vacancy + 1 < size:
        child = 2 * vacancy + 1
        right = vertices[heap[child + 1]]
        child += child + 1 < size and _is_shorter(
            right.distance, right.depth, vertices[heap[child]]
        )
        heap[vacancy] = heap[child]
        vertices[heap[vacancy]].heap_position = vacancy
        vacancy = child
    _sift_up(vertices, heap, vacancy, heap[size])
    vertices[nearest].heap_position = -1
    return int(nearest)


@scalar_kernel
def _find_path(network: Network, source: int) -> tuple[int, int]:
    """Run Dijkstra from `source`, and raise the prices so that no reduced cost is negative.

    Returns the nearest vertex with a negative excess, or -1, and the number of entries read.
    """
    vertices, heap, visited = network.vertices, network.heap, network.visited
    sink = len(vertices) - 1
    vertices[source].distance, vertices[source].depth, vertices[source].parent = 0.0, 0, -1
    heap[0] = visited[0] = source
    heap_size = visited_count = 1
    target = -1
    read_count = 0
    radius = 0.0
    while heap_size:
        heap_size -= 1
        nearest = _pop_nearest(vertices, heap, heap_size)
        tail = vertices[nearest]
        radius = tail.distance
        if tail.excess < 0:
            target = nearest
            break
        if nearest != sink and tail.arc_count < 0:
            read_count += _rebuild_arcs(network, tail)
        # A center's last arc leads to the sink, and the sink has an arc to every center.
        degree = sink if nearest == sink else tail.arc_count + (tail.headroom > 0)
        read_count += 2 * degree
        for offset in range(degree):
            arc, cost, index = -1, 0.0, sink
            if nearest == sink:
                index = offset
                if vertices[index].surplus == 0:
                    continue
            elif offset < tail.arc_count:
                arc = tail.arc_start + offset
                cost, index = network.arcs[arc].cost, network.arcs[arc].head
            head = vertices[index]
            reduced = cost + head.price - tail.price
            is_zero = reduced <= ROUNDING_ERROR * (abs(head.price) + abs(tail.price))
            distance = radius if is_zero else radius + reduced
            if head.distance == np.inf:
                visited[visited_count] = index
                head.heap_position = heap_size
                visited_count += 1
                heap_size += 1
            elif head.heap_position < 0 or not _is_shorter(distance, tail.depth + 1, head):
                continue
            head.distance, head.depth = distance, tail.depth + 1
            head.parent, head.parent_arc = nearest, arc
            _sift_up(vertices, heap, head.heap_position, index)
    for position in range(visited_count):
        vertex = vertices[visited[position]]
        vertex.price += max(radius - vertex.distance, 0.0)
        vertex.distance = np.inf
    return target, read_count


@scalar_kernel
def _push_along_path(network: Network, target: int, amount: int) -> int:
    """Move `amount` along the path to `target`. With an `amount` of 0, return the bottleneck."""
    vertices, amounts = network.vertices, network.amounts
    bottleneck = -vertices[target].excess
    head = vertices[target]
    head.excess += amount
    while head.parent >= 0:
        tail = vertices[head.parent]
        if head.parent_arc < 0:
            is_from_sink = head.parent == len(vertices) - 1
            center = head if is_from_sink else tail
            bottleneck = min(bottleneck, center.surplus if is_from_sink else center.headroom)
            center.surplus += -amount if is_from_sink else amount
            center.headroom += amount if is_from_sink else -amount
        else:
            first = last = network.arcs[head.parent_arc]
            while (
                tail.parent >= 0
                and tail.parent_arc >= 0
                and network.arcs[tail.parent_arc].item == last.item
            ):
                first = network.arcs[tail.parent_arc]
                tail = vertices[tail.parent]
            bottleneck = min(bottleneck, amounts[last.item, first.tail_column])
            if amount and amounts[last.item, last.head_column] == 0:
                _add_entry(network, last.item * amounts.shape[1] + last.head_column)
            amounts[last.item, last.head_column] += amount
            amounts[last.item, first.tail_column] -= amount
            if amounts[last.item, first.tail_column] == 0:
                tail.arc_count = -1
        head = tail
    bottleneck = min(bottleneck, head.excess)
    head.excess -= amount
    return int(bottleneck)


@scalar_kernel
def augment_flow(network: Network, source: int, tolerance: int) -> tuple[int, int]:
    """Remove the excesses above `tolerance`, from vertex `source` on, for about `_WORK_PER_CALL`.

    Returns the next source, or -1 if a large excess has no path, and the number of entries read.
    """
    vertices = network.vertices
    work = 0
    while source < len(vertices) and work < _WORK_PER_CALL:
        target = -1
        if vertices[source].excess > tolerance:
            target, read_count = _find_path(network, source)
            work += read_count
        if target >= 0:
            amount = 0
            for _ in range(2):  # The first pass only finds the bottleneck.
                amount = _push_along_path(network, target, amount)
        elif vertices[source].excess > 2 * len(vertices) * tolerance:
            return -1, work
        else:
            source += 1
    return source, work
