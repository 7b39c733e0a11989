"""The result of `solve_covering`."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pithset.inputs.batches import Batch, BatchLabels
from pithset.inputs.dataset import Dataset, MetricLike
from pithset.inputs.problem import create_objective
from pithset.objectives.coverage import RadiusCoverage
from pithset.objectives.penalties import exceeds_distance
from pithset.objectives.solution import Solution
from pithset.results.assignment import Assigner, Assignment, build_assignment
from pithset.results.clustering import Clustering
from pithset.results.fit_record import parse_fit_fields
from pithset.results.serialization import Record
from pithset.runtime.kernels import Array
from pithset.runtime.threads import use_thread_pool

COVERING_OBJECTIVE = "covering"
# The objective whose centers and distances a covering has.
DISTANCE_OBJECTIVE = "kmedian"


class Covering(Clustering):
    """The centers of `solve_covering`, and the items within `radius` of them.

    `predict` and `assign` apply the same radius to other data.

    Attributes
    ----------
    labels : ndarray of shape (n,)
        Each item's nearest center, or -1 if that is beyond `radius`. An uncertain item has the
        center that most probably covers it, or -1 if none can.
    distances : ndarray of shape (n,)
        Each item's distance to that center, also for label -1. For an uncertain item, the
        expectation omits any location that has no route.
    radius : float
        The distance within which a center covers an item, inclusive.
    service_cost : float
        The uncovered weight, which is also `cost`. For uncertain items, it is an expectation.
    objective : str
        "covering".
    centers, center_indices, ids, columns, names, snap_distances
        As in `Clustering`.
    lower_bound, capacities, min_loads, is_coreset_cost, opening_cost, reassignment_cost
        These are None, False or 0.
    max_distance, service_level
        These are None.

    Examples
    --------
    >>> import pithset as ps
    >>> fit = ps.solve_covering([0, 1, 2, 9], radius=1, k=1)
    >>> fit.labels.tolist(), fit.cost, fit.coverage
    ([0, 0, 0, -1], 1.0, 0.75)
    """

    @property
    def covered_weight(self) -> float:
        """The total weight, less the uncovered weight."""
        return max(0.0, float(self._statistics.loads.sum()) - self.cost)

    @property
    def coverage(self) -> float:
        """The fraction of the weight that is covered, or 1 if there is no weight."""
        total = self.covered_weight + self.cost
        return self.covered_weight / total if total else 1.0

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}(radius={self.radius:.6g}, k={len(self.centers)}, "
            f"{self._statistics.counts.sum():,} items, metric={self.metric}, "
            f"coverage={self.coverage:.6g}, cost={self.cost:.6g})"
        )

    def _create_assigner(self, outliers: float) -> Assigner:
        centers = self.centers.reshape(len(self.centers), -1)
        return CoverageAssigner(
            self._metric, DISTANCE_OBJECTIVE, centers, columns=self.columns, radius=self.radius
        )

    @classmethod
    def _parse_record(cls, record: Record, metric: MetricLike) -> Self:
        fields = parse_fit_fields(record | {"objective": DISTANCE_OBJECTIVE}, metric, False)
        if not 0 <= fields["radius"] < np.inf:
            raise ValueError(f"radius={record['radius']} is not a distance")
        fields["objective"] = COVERING_OBJECTIVE
        return cls(**fields)


@dataclass(frozen=True, eq=False)
class CoverageAssigner(Assigner):
    """Given centers, under which an item's cost is the fraction of it beyond `radius`."""

    def assign_items(self, dataset: Dataset, batch_index: int = 0) -> Assignment:
        dataset = dataset.promote_to_float64()
        items = dataset.items
        centers = self.parse_centers(dataset)
        rule = RadiusCoverage(create_objective(dataset, self.objective), self.radius)
        labels, distances, fractions = rule.assign_items(items, centers)
        solution = Solution(centers, labels, distances, items, 0.0)
        return self._build_assignment(dataset, solution, fractions)

    def assign_to_labels(self, dataset: Dataset, labels: Array) -> Assignment:
        dataset = dataset.promote_to_float64()
        items = dataset.items
        solution = self._evaluate_labels(dataset, labels)
        distances = dataset.metric.compute_assigned_distances(
            items.locations, items.repeat_per_location(solution.labels), solution.centers
        )
        is_covered = ~exceeds_distance(distances, self.radius)
        fractions = items.compute_expectation(is_covered.astype(np.float64))
        return self._build_assignment(dataset, solution, fractions)

    def _build_assignment(
        self, dataset: Dataset, solution: Solution, fractions: Array
    ) -> Assignment:
        """Return the assignment under which these `fractions` of the items are covered."""
        assignment = build_assignment(dataset, self.objective, solution, fractions == 0)
        totals = assignment.totals._replace(cost=dataset.items.compute_weighted_sum(1 - fractions))
        return assignment._replace(radius=self.radius, totals=totals)

    def label_batch(self, batch: Batch) -> BatchLabels:
        with use_thread_pool(1):
            dataset = self.read_batch(batch)
            labels, distances, *_ = self.assign_items(dataset)
        return BatchLabels(labels, distances, np.full(len(labels), -1, np.int32), dataset.ids)
