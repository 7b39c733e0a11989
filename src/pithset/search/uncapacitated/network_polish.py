"""Move each center to a better site nearby, by searches that stay within about one cluster.

A center is removed, and each trial site is searched only as far as it is nearer than all the other
centers. That gives the exact gain of the swap, for about 1 / k of a search of the whole network.
"""

from typing import NamedTuple

import numpy as np

from pithset.data.groups import find_rows, sort_by_label, sum_by_label
from pithset.data.items import Items, expand_segments
from pithset.metrics.dijkstra import Buffers, Sources, sum_subtrees
from pithset.metrics.network import Network
from pithset.metrics.network_metric import NetworkMetric
from pithset.objectives.problem import Problem
from pithset.objectives.solution import Solution
from pithset.runtime.kernels import Array
from pithset.runtime.threads import map_chunks
from pithset.search.swaps.parameters import LOCAL_SEARCH
from pithset.search.uncapacitated.parameters import NETWORK


class _Cluster(NamedTuple):
    """The vertices that a site would serve, and its gain net of any opening cost."""

    gain: float
    vertices: Array
    distances: Array
    parents: Array


class NetworkLevel(NamedTuple):
    """A problem on a network, with the vertices of its items and sites, and vertex weights."""

    problem: Problem
    metric: NetworkMetric
    items: Items
    clients: Sources
    sites: Array
    site_sources: Sources
    weights: Array

    @classmethod
    def from_problem(cls, problem: Problem, items: Items) -> NetworkLevel:
        metric, sites = problem.objective.metric, problem.objective.get_sites(items)
        assert isinstance(metric, NetworkMetric)
        assert sites is not None
        clients = metric.locate(items.locations)
        weights = sum_by_label(clients.vertices, items.weights, metric.network.vertex_count)
        return cls(problem, metric, items, clients, sites, metric.locate(sites), weights)

    @property
    def network(self) -> Network:
        return self.metric.network

    @property
    def has_sparse_sites(self) -> bool:
        return len(self.sites) < NETWORK.dense_site_fraction * self.network.vertex_count


class NetworkPolisher:
    """The distances of all vertices to the centers of `solution`, as those centers move."""

    def __init__(self, level: NetworkLevel, solution: Solution) -> None:
        problem, metric, items, clients, sites, site_sources, self._weights = level
        self._problem = problem
        self._network = network = metric.network
        self._sites, self._site_sources = sites, site_sources
        self._site_order, self._site_starts = sort_by_label(
            site_sources.vertices, network.vertex_count
        )
        self._has_sparse_sites = level.has_sparse_sites
        self._site_costs = compute_site_costs(problem, sites)
        # As in the swap search, a finite limit replaces the cost of an item without a route.
        self._max_cost = LOCAL_SEARCH.cost_limit_ratio * solution.total_cost
        self._outlier_threshold = solution.outlier_threshold
        self._clients, self._item_weights = clients, items.weights
        labels = np.where(items.weights > 0, clients.vertices, -1)
        self._item_order, self._item_starts = sort_by_label(labels, network.vertex_count)
        self._is_linear = problem.objective.penalties is None and not problem.outliers
        self.centers = solution.centers.copy()
        self._center_sources = metric.locate(self.centers)
        self._center_costs = compute_site_costs(problem, self.centers)
        nearest = network.find_nearest_sites(self._center_sources)
        self._distances = nearest.distances
        self._labels = np.where(np.isinf(nearest.distances), np.int32(-1), nearest.labels)
        self._buffers = [Buffers.allocate(network.vertex_count) for _ in range(NETWORK.batch_size)]
        self._sums, self._max_child_sums = np.zeros((2, network.vertex_count))
        self._tried_sites: list[set[int]] = [set() for _ in self.centers]

    def move_centers(self, batch_count: int, rng: np.random.Generator) -> None:
        """Try `batch_count` batches of new sites for each center that may move."""
        is_movable = np.arange(len(self.centers)) >= self._problem.fixed_count
        penalties = self._problem.objective.penalties
        if penalties is not None and penalties.previous_centers is not None:
            is_movable &= find_rows(self.centers, penalties.previous_centers) < 0
        order, starts = sort_by_label(self._labels, len(self.centers))
        # The vertices that each cluster has had since this sorting.
        members = [[part] for part in np.split(order, starts[1:-1])]
        for slot in rng.permutation(np.flatnonzero(is_movable)).tolist():
            vertices = np.concatenate(members[slot])
            vertices = vertices[self._labels[vertices] == slot]
            self._remove_center(vertices)
            cluster = self._move_center(slot, batch_count)
            self._distances[cluster.vertices] = cluster.distances
            self._labels[cluster.vertices] = slot
            lost = vertices[(self._labels[vertices] != slot) & (self._labels[vertices] >= 0)]
            for label in np.unique(self._labels[lost]):
                members[label].append(lost[self._labels[lost] == label])

    def _remove_center(self, vertices: Array) -> None:
        """Assign the `vertices` of one cluster to the other centers, from its boundary inward."""
        self._distances[vertices] = np.inf
        self._labels[vertices] = -1
        outgoing = self._network.reverse().arcs
        arcs = expand_segments(outgoing.starts, vertices)
        tails = np.repeat(vertices, outgoing.starts[vertices + 1] - outgoing.starts[vertices])
        heads = outgoing.tails[arcs]
        exits = np.flatnonzero(self._labels[heads] >= 0)
        offsets = outgoing.lengths[arcs[exits]] + self._distances[heads[exits]]
        buffers = self._buffers[0]
        sources = Sources(tails[exits].astype(np.int64), offsets)
        reached, distances = self._network.search_below(sources, self._distances, buffers)
        self._labels[reached] = self._labels[heads[exits]][buffers.labels[reached]]
        self._distances[reached] = distances

    def _move_center(self, slot: int, batch_count: int) -> _Cluster:
        """Return the cluster of the best site found for the removed center in `slot`."""
        source = self._center_sources.take(slice(slot, slot + 1))
        best = self._evaluate_site(source, self._center_costs[slot], self._buffers[0])
        tried = self._tried_sites[slot]
        ranking = None
        for _ in range(batch_count):
            if ranking is None:
                ranking = self._rank_sites(best, len(tried) + batch_count * NETWORK.batch_size)
            batch = [site for site in ranking if site not in tried][: NETWORK.batch_size]
            if not batch:
                break
            tried.update(batch)
            for site, trial in zip(batch, self._evaluate_sites(batch), strict=True):
                if trial.gain > best.gain + NETWORK.min_gain * self._max_cost:
                    best, ranking = trial, None
                    self.centers[slot] = self._sites[site]
                    self._center_costs[slot] = self._site_costs[site]
                    source.vertices[:], source.offsets[:] = self._site_sources.take(
                        slice(site, site + 1)
                    )
        return best

    def _rank_sites(self, cluster: _Cluster, count: int) -> list[int]:
        """Return the `count` most promising sites in `cluster`, in order."""
        vertices = cluster.vertices
        if self._has_sparse_sites:
            sites = self._site_order[expand_segments(self._site_starts, vertices)]
            return list(sites[: count + 1].tolist())
        # A good site is a junction at which heavy branches of the shortest-path tree merge.
        sums, max_child_sums = self._sums, self._max_child_sums
        sums[vertices], max_child_sums[vertices] = self._weights[vertices], 0
        parents = self._buffers[0].parents
        parents[vertices] = cluster.parents
        sum_subtrees(vertices.astype(np.int32), parents, sums, max_child_sums)
        vertices = vertices[1:]
        scores = sums[vertices] * (sums[vertices] - max_child_sums[vertices])
        if count < len(vertices):
            selected = np.argpartition(-scores, count)[:count]
            vertices, scores = vertices[selected], scores[selected]
        vertices = vertices[np.argsort(-scores, kind="stable")]
        return list(self._site_order[expand_segments(self._site_starts, vertices)].tolist())

    def _evaluate_sites(self, sites: list[int]) -> list[_Cluster]:
        def evaluate_chunk(chunk: slice) -> list[_Cluster]:
            return [
                self._evaluate_site(
                    self._site_sources.take(slice(site, site + 1)), self._site_costs[site], buffers
                )
                for site, buffers in zip(sites[chunk], self._buffers[chunk], strict=False)
            ]

        site_work = self._network.search_work / len(self.centers)
        return [
            trial for part in map_chunks(evaluate_chunk, len(sites), site_work) for trial in part
        ]

    def _evaluate_site(self, source: Sources, opening_cost: float, buffers: Buffers) -> _Cluster:
        vertices, distances = self._network.search_below(source, self._distances, buffers)
        gain = self._sum_costs(vertices, self._distances[vertices]) - self._sum_costs(
            vertices, distances
        )
        return _Cluster(gain - opening_cost, vertices, distances, buffers.parents[vertices])

    def _sum_costs(self, vertices: Array, distances: Array) -> float:
        """Return the cost of the items at `vertices` for these `distances`, up to a constant."""
        if self._is_linear:
            weights, costs = self._weights[vertices], distances
        else:
            starts = self._item_starts
            rows = self._item_order[expand_segments(starts, vertices)]
            weights = self._item_weights[rows]
            costs = np.repeat(distances, starts[vertices + 1] - starts[vertices])
            costs += self._clients.offsets[rows]
            penalties = self._problem.objective.penalties
            if penalties is not None and penalties.distance_penalty:
                costs = penalties.add_distance_penalty(costs, costs)
            costs = np.minimum(costs, self._outlier_threshold)
        if np.isfinite(costs.max(initial=0)):
            return float(weights @ costs)
        is_finite = np.isfinite(costs)
        unreachable_count = np.count_nonzero(weights[~is_finite])
        return float(weights[is_finite] @ costs[is_finite] + self._max_cost * unreachable_count)


def compute_site_costs(problem: Problem, sites: Array) -> Array:
    """Return the opening cost of each of `sites`, or zeros unless it depends on the site."""
    if not problem.has_site_costs:
        return np.zeros(len(sites))
    costs = problem.opening_costs
    assert costs is not None
    assert costs.sites is not None
    order = costs.ascending_order
    indices = find_rows(sites, costs.sites[order])
    return np.where(indices < 0, 0.0, costs.values[order[indices]])
