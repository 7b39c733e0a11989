"""Summarize a network and its demand by the cells around a few thousand seed vertices."""

from typing import NamedTuple

import numpy as np

from pithset.coresets.pivotal import draw_by_score
from pithset.data.groups import factorize_rows, sum_by_label
from pithset.data.items import Items
from pithset.metrics.dijkstra import Arcs, Sources, sum_subtrees
from pithset.metrics.network import Network
from pithset.metrics.network_metric import NetworkMetric
from pithset.runtime.kernels import Array, kernel
from pithset.runtime.threads import map_tasks
from pithset.search.uncapacitated.parameters import NETWORK


class Cells(NamedTuple):
    """Each vertex's nearest seed and its distance to it. Both are -1 and inf if there is none."""

    seeds: Array
    labels: Array
    distances: Array

    @classmethod
    def from_seeds(cls, network: Network, seeds: Array) -> Cells:
        nearest = network.find_nearest_sites(Sources.from_vertices(seeds))
        nearest.labels[np.isinf(nearest.distances)] = -1
        return cls(seeds, nearest.labels, nearest.distances)


class SummaryMetric(NetworkMetric):
    """The locations of `original`, in the network of its `cells`. Distances are approximate."""

    name = "network summary"
    has_triangle_inequality = False
    locations_are_sites = False

    def __init__(self, original: NetworkMetric, cells: Cells) -> None:
        self.network = _link_cells(original.network, cells)
        self._original = original
        self._cells = cells

    @property
    def _uses_all_pairs(self) -> bool:
        return False

    def locate(self, rows: Array) -> Sources:
        vertices, offsets = self._original.locate(rows)
        labels = np.maximum(self._cells.labels[vertices], 0).astype(np.int64)
        return Sources(labels, offsets + self._cells.distances[vertices])

    def get_vertex_locations(self, vertices: Array) -> Array:
        return self._original.get_vertex_locations(self._cells.seeds[vertices])

    def summarize_items(self, items: Items, vertices: Array) -> Items:
        """Merge the `items`, which lie at `vertices`, into one per cell and previous label."""
        rows = np.flatnonzero((items.weights > 0) & (self._cells.labels[vertices] >= 0))
        labels = self._cells.labels[vertices[rows]]
        if items.previous_labels is None:
            weights = sum_by_label(labels, items.weights[rows], len(self._cells.seeds))
            used = np.flatnonzero(weights)
            return Items(self.get_vertex_locations(used), weights[used])
        first_indices, groups = factorize_rows([labels, items.previous_labels[rows] + 1])
        weights = sum_by_label(groups, items.weights[rows], len(first_indices))
        locations = self.get_vertex_locations(labels[first_indices])
        return items.take(rows[first_indices], weights).replace_locations(locations)


def build_cells(
    network: Network, weights: Array, required: Array, count: int, rng: np.random.Generator
) -> Cells:
    """Return the cells of the vertices `required`, and of about `count` drawn by `weights`."""
    # Routes also cross regions without demand.
    scores = weights / weights.sum() + NETWORK.uniform_seed_ratio / len(weights)
    return Cells.from_seeds(network, np.union1d(draw_by_score(scores, count, rng)[0], required))


def add_missed_components(
    network: Network, weights: Array, cells: Cells, rng: np.random.Generator
) -> Cells:
    """Add seeds where demand has no route to one, since a small component may need a center."""
    unreached = np.flatnonzero((cells.labels < 0) & (weights > 0))
    if len(unreached) == 0:
        return cells
    added = rng.permutation(unreached)[: len(cells.seeds)]
    return Cells.from_seeds(network, np.append(cells.seeds, added))


def move_seeds(network: Network, cells: Cells, traffic: Array, required: Array) -> Cells:
    """Move each seed to its cell's busiest vertex, since a summary's routes pass through seeds."""
    reached = np.flatnonzero(cells.labels >= 0)
    seeds = reached[find_group_minima(-traffic[reached], cells.labels[reached], len(cells.seeds))]
    return Cells.from_seeds(network, np.union1d(seeds, required))


def find_group_minima(values: Array, labels: Array, group_count: int) -> Array:
    """Return the first row of minimum value in each group that is not empty."""
    minima = np.full(group_count, np.inf)
    np.minimum.at(minima, labels, values)
    rows = np.flatnonzero(values == minima[labels])
    return np.asarray(rows[np.unique(labels[rows], return_index=True)[1]])


def estimate_traffic(network: Network, weights: Array, rng: np.random.Generator) -> Array:
    """Score each vertex by the weight that passes through it on the way to random roots."""

    def score_forest(roots: Array) -> Array:
        forest = network.find_nearest_sites(Sources.from_vertices(roots))
        sums = weights.copy()
        sum_subtrees(forest.settled, forest.parents, sums, np.zeros(len(sums)))
        return np.sqrt(sums)

    roots = [rng.integers(network.vertex_count, size=count) for count in NETWORK.root_counts]
    return np.asarray(sum(map_tasks(score_forest, roots)))


def _link_cells(network: Network, cells: Cells) -> Network:
    """Return the network of the seeds, with the shortest path that joins two adjacent cells."""
    tails, heads, lengths = network.arcs.tails, network.arcs.get_heads(), network.arcs.lengths

    def find_links(origins: Cells, factor: float) -> tuple[Array, Array, Array]:
        starts, ends = origins.labels[tails], cells.labels[heads]
        arcs = np.flatnonzero((starts != ends) & (starts >= 0) & (ends >= 0))
        totals = origins.distances[tails[arcs]] + lengths[arcs] + cells.distances[heads[arcs]]
        return starts[arcs], ends[arcs], factor * totals

    if network.is_directed:
        # A link leaves a seed along the cells of the reversed network. Such links alone may
        # disconnect the summary, so each pair of adjacent cells also gets an overestimate.
        outward = Cells.from_seeds(network.reverse(), cells.seeds)
        parts = find_links(outward, 1.0), find_links(cells, NETWORK.fallback_link_factor)
        starts, ends, totals = map(np.concatenate, zip(*parts, strict=True))
    else:
        starts, ends, totals = find_links(cells, 1.0)
    return Network(Arcs.from_edges(starts, ends, totals, len(cells.seeds)), network.is_directed)


def find_junctions(network: Network) -> Array:
    """Return the vertices that have three or more neighbors after all dead ends are removed."""
    arcs = network.arcs
    if network.is_directed:
        ends = np.append(arcs.tails.astype(np.int32), arcs.get_heads())
        lengths = np.zeros(len(ends))
        arcs = Arcs.from_edges(ends, np.roll(ends, len(arcs.tails)), lengths, network.vertex_count)
        arcs = arcs.merge_parallel_arcs()
    degrees = np.diff(arcs.starts)
    _remove_dead_ends(arcs, degrees)
    return np.flatnonzero(degrees > 2)


@kernel
def _remove_dead_ends(arcs: Arcs, degrees: Array) -> None:
    """Remove vertices of degree 1 until there is none, by setting their `degrees` to 0."""
    for first in range(len(degrees)):
        vertex = first
        while degrees[vertex] == 1:
            degrees[vertex] = 0
            arc = arcs.starts[vertex]
            while degrees[arcs.tails[arc]] == 0:
                arc += 1
            vertex = arcs.tails[arc]
            degrees[vertex] -= 1
