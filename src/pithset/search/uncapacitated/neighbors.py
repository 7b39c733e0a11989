"""The graph that links each center to its nearest centers.

An item that is compared only with the neighbors of its own center is assigned in a time that does
not depend on k. The result is approximate, but its cost never exceeds that at its own center.
"""

from dataclasses import dataclass

import numpy as np

from pithset.data.groups import find_smallest_columns
from pithset.data.items import Items
from pithset.metrics.base import find_row_minima
from pithset.objectives.base import Objective
from pithset.runtime.kernels import Array
from pithset.runtime.threads import map_tasks


@dataclass(frozen=True, eq=False)
class NeighborGraph:
    """The neighbors of k centers.

    Attributes
    ----------
    objective : Objective
        It must support `compute_neighbor_costs`.
    degree : int
        The maximum number of neighbors of a center.
    indices : ndarray of shape (k, at most degree)
        Each row is sorted and includes the center itself. It may repeat an index.
    """

    objective: Objective
    degree: int
    indices: Array

    @classmethod
    def from_centers(cls, objective: Objective, centers: Array, degree: int) -> NeighborGraph:
        """Build the exact graph, by comparing all pairs of centers."""
        metric = objective.metric

        def search_chunk(rows: slice) -> Array:
            distances = metric.compute_distance_matrix(centers[rows], centers)
            np.fill_diagonal(distances[:, rows], -1)
            return np.sort(find_smallest_columns(distances, degree)).astype(np.int32)

        chunks = metric.split_cost_matrix_rows(Items.from_points(centers), len(centers))
        return cls(objective, degree, np.concatenate(map_tasks(search_chunk, chunks)))

    def compute_costs(self, items: Items, labels: Array, centers: Array) -> Array:
        """Return the costs of item i at the centers `indices[labels[i]]`, or inf for a repeat."""
        costs = self.objective.compute_neighbor_costs(items, labels, centers, self.indices)
        if (is_repeat := np.diff(self.indices, prepend=-1) == 0).any():
            costs[is_repeat[labels]] = np.inf
        return costs

    def find_nearest_centers(
        self, items: Items, labels: Array, centers: Array
    ) -> tuple[Array, Array]:
        """Return each item's best center among the neighbors of its label, and its cost there."""
        costs = self.objective.compute_neighbor_costs(items, labels, centers, self.indices)
        columns, min_costs = find_row_minima(costs)
        return self.indices[labels, columns], min_costs

    def add_centers(self, centers: Array, parents: Array) -> NeighborGraph:
        """Return the graph of `centers`, whose last rows were split from the centers `parents`."""
        children = np.arange(len(self.indices), dtype=np.int32)
        children[parents] = np.arange(len(self.indices), len(centers))
        inherited = np.concatenate([self.indices, self.indices[parents]])
        return self._select_neighbors(centers, np.hstack([inherited, children[inherited]]))

    def remove_centers(self, centers: Array, new_indices: Array) -> NeighborGraph:
        """Return the graph of the remaining `centers`. A removed center has the new index -1."""
        kept = self.indices[new_indices >= 0]
        # One neighbor of each neighbor is a candidate to fill the gaps.
        second_hop = self.indices[kept, np.arange(kept.shape[1])[::-1]]
        candidates = new_indices[np.hstack([kept, second_hop])]
        own = np.arange(len(centers), dtype=np.int32)[:, None]
        return self._select_neighbors(centers, np.where(candidates < 0, own, candidates))

    def _select_neighbors(self, centers: Array, candidates: Array) -> NeighborGraph:
        """Keep the nearest in each row of `candidates`, which must include the center itself."""
        own = np.arange(len(centers), dtype=np.int32)
        candidates = np.sort(candidates)
        graph = NeighborGraph(self.objective, candidates.shape[1], candidates)
        costs = graph.compute_costs(Items.from_points(centers), own, centers)
        costs[own, (candidates == own[:, None]).argmax(axis=1)] = -1
        selected = np.take_along_axis(candidates, find_smallest_columns(costs, self.degree), 1)
        return NeighborGraph(self.objective, self.degree, np.sort(selected))
