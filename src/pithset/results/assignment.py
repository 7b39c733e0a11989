"""Assign the items of one dataset or batch to given centers."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from pithset.data.column_roles import Columns
from pithset.data.geometry import check_array_order
from pithset.data.groups import select_spaced_indices
from pithset.data.items import Items
from pithset.inputs.batches import Batch, BatchLabels
from pithset.inputs.dataset import Dataset, MetricLike
from pithset.inputs.problem import create_objective, restrict_to_sites
from pithset.metrics.base import Metric
from pithset.metrics.indexed import IndexedMetric
from pithset.objectives.capacities import Capacities, LoadLimits
from pithset.objectives.outliers import OutlierSelection, compute_served_cost, select_outliers
from pithset.objectives.problem import Problem
from pithset.objectives.solution import Solution
from pithset.results.statistics import ClusterStatistics
from pithset.runtime.errors import CapacityError, UnreachableError
from pithset.runtime.kernels import Array
from pithset.runtime.threads import use_thread_pool
from pithset.search.solver import assign_with_capacities

_PREVIEW_LOCATION_COUNT = 10_000
_PREVIEW_DIMENSION = 8  # Above it, a preview has proportionally fewer locations.
_COST_TOLERANCE = 1e-9  # Relative; covers the rounding of a cost or a sum of weights.


class Preview(NamedTuple):
    """An evenly spaced sample of the items with their labels, for plotting."""

    items: Items
    labels: Array

    def merge_with(self, other: Preview, item_count: float, other_item_count: float) -> Preview:
        """Return both samples at one density, given how many items each was drawn from."""
        density = len(self.labels) / item_count
        other_density = len(other.labels) / other_item_count
        first = self._take_spaced(density / other_density)
        second = other._take_spaced(other_density / density)
        items = Items.concatenate([first.items, second.items])
        return Preview(items, np.append(first.labels, second.labels)).limit_size()

    def limit_size(self) -> Preview:
        """Return an evenly spaced subsample that is small enough to plot and to send."""
        width = max(1, self.items.dimension / _PREVIEW_DIMENSION)
        stride = self.items.location_count * width / _PREVIEW_LOCATION_COUNT
        return self._take_spaced(min(stride, len(self.labels)))

    def _take_spaced(self, stride: float) -> Preview:
        indices = select_spaced_indices(len(self.labels), max(stride, 1))
        return Preview(self.items.take(indices), self.labels[indices])


class Totals(NamedTuple):
    """The aggregate statistics of an assignment. Totals of disjoint batches merge."""

    cost: float
    statistics: ClusterStatistics
    spans: ClusterStatistics | None  # For lines, the statistics of the positions along them.
    preview: Preview
    min_outlier_cost: float  # inf if there is no outlier.


class Assignment(NamedTuple):
    """The label and distance of each item, and their totals."""

    labels: Array
    distances: Array
    radius: float  # The maximum cost of a served item if outliers are allowed, and otherwise inf.
    totals: Totals


def build_assignment(
    dataset: Dataset, objective_name: str, solution: Solution, outlier_mask: Array | None
) -> Assignment:
    """Label the outliers -1, and raise if another item has no route. Overwrites `solution`."""
    objective = create_objective(dataset, objective_name)
    items = dataset.items
    centers, labels, costs = solution.centers, solution.labels, solution.costs
    cost = solution.cost
    radius = np.inf
    min_outlier_cost = np.inf
    if outlier_mask is not None:
        # Under capacities an outlier has no label yet, and its distance is to its nearest center.
        if len(indices := np.flatnonzero(labels < 0)):
            nearest = objective.find_nearest_centers(items.take(indices), centers)
            labels[indices], costs[indices] = nearest
        served_costs = np.where(outlier_mask, 0.0, costs)
        cost = items.compute_weighted_sum(served_costs)
        radius = float(served_costs.max(initial=0.0, where=np.isfinite(served_costs)))
        min_outlier_cost = float(costs[outlier_mask].min(initial=np.inf))
    distances = objective.convert_to_distances(items, labels, centers, costs)
    if not dataset.metric.has_free_centers:
        outlier_mask = _add_unreachable_items(dataset, distances, outlier_mask, len(centers))
    served_distances = distances
    if outlier_mask is not None:
        labels[outlier_mask] = -1
        served_distances = np.where(outlier_mask, 0.0, distances)
    if dataset.masses is not None:
        distances = np.where(dataset.masses > 0, distances, 0.0) * dataset.masses
    statistics = ClusterStatistics.from_labels(items, labels, served_distances, len(centers))
    spans = None
    if (positions := objective.compute_positions(items, labels, centers)) is not None:
        spans = ClusterStatistics.from_labels(items, labels, positions, len(centers))
    totals = Totals(cost, statistics, spans, Preview(items, labels).limit_size(), min_outlier_cost)
    return Assignment(labels, distances, radius, totals)


def _add_unreachable_items(
    dataset: Dataset, distances: Array, outlier_mask: Array | None, center_count: int
) -> Array:
    """Add the items of weight 0 that have no route to the mask. Raise for any other such item."""
    is_unreachable = np.isinf(distances)
    if outlier_mask is None:
        outlier_mask = np.zeros(len(distances), np.bool_)
    indices = np.flatnonzero(is_unreachable & ~outlier_mask & (dataset.items.weights > 0))
    if len(indices):
        names = dataset.get_item_names(indices)
        raise UnreachableError(names, f"the {center_count} centers", is_infeasible=False)
    return np.asarray(is_unreachable | outlier_mask)


@dataclass(frozen=True, eq=False)
class Assigner:
    """Given centers, and the rule that selects outliers under them.

    An item is an outlier if its cost exceeds `radius`, or if it is among the costliest `outliers`
    fraction of the weight and costs at least `min_outlier_cost`. Over several batches that
    fraction needs a `selection`, which `source_passes.select_source_outliers` supplies.
    """

    metric: MetricLike
    objective: str
    centers: Any
    outliers: float = 0.0
    columns: Columns | None = None
    radius: float = np.inf
    min_outlier_cost: float = 0.0
    selection: OutlierSelection | None = None

    def read_batch(self, batch: Batch) -> Dataset:
        """Validate `batch`. A `Matrix` or `Graph` of new clients replaces the stored one."""
        metric, data = self.metric, batch.data
        if (
            isinstance(metric, Metric)
            and isinstance(data, IndexedMetric)
            and data.name == metric.name
        ):
            if isinstance(metric, IndexedMetric):
                metric.check_same_sites(data)
            metric = data
        dataset = batch.read_dataset(metric, self.columns, allow_all_zero=True)
        if dataset.columns is None and dataset.metric.is_geographic:
            check_array_order(dataset.items.locations, self.centers, self.columns)
        return dataset

    def evaluate_centers(self, dataset: Dataset) -> Solution:
        """Assign every item, outliers included."""
        objective = create_objective(dataset, self.objective)
        return objective.evaluate_centers(
            dataset.items, dataset.masses, self.parse_centers(dataset)
        )

    def parse_centers(self, dataset: Dataset) -> Array:
        """Return `centers`, validated against `dataset` and in its column order."""
        objective = create_objective(dataset, self.objective)
        if self.columns is not None:  # The centers are a fit's own, so their order is known.
            dataset = replace(dataset, columns=None)
        return objective.parse_centers(self.centers, dataset.items.dimension, dataset.parse_sites)

    def get_selectable_costs(self, solution: Solution) -> Array:
        """Return the costs by which outliers are selected. An item of cost 0 is never selected."""
        if self.min_outlier_cost == 0:
            return solution.costs
        is_selectable = solution.costs >= self.min_outlier_cost * (1 - _COST_TOLERANCE)
        return np.where(is_selectable, solution.costs, 0.0)

    def compute_cost(self, dataset: Dataset, batch_index: int = 0) -> float:
        """Return the cost without the outliers, or inf if a served item has no route."""
        solution = self.evaluate_centers(dataset)
        mask = self._find_outliers(dataset, solution, batch_index)
        return compute_served_cost(dataset.items, solution, mask)

    def assign_items(self, dataset: Dataset, batch_index: int = 0) -> Assignment:
        """Assign the items. `batch_index` is the `index_in_source` of their batch."""
        solution = self.evaluate_centers(dataset)
        mask = self._find_outliers(dataset, solution, batch_index)
        return build_assignment(dataset, self.objective, solution, mask)

    def assign_to_labels(self, dataset: Dataset, labels: Array) -> Assignment:
        """Assign each item to its center in `labels`, or to its nearest one if that is -1."""
        solution = self._evaluate_labels(dataset, labels)
        mask = self._find_outliers(dataset, solution, 0)
        return build_assignment(dataset, self.objective, solution, mask)

    def complete_labels(self, dataset: Dataset, labels: Array) -> Array:
        """Return a copy of `labels` in which each -1 is replaced by the item's nearest center."""
        labels = labels.astype(np.int32)
        if len(indices := np.flatnonzero(labels < 0)):
            labels[indices] = create_objective(dataset, self.objective).find_nearest_centers(
                dataset.items.take(indices), self.parse_centers(dataset)
            )[0]
        return labels

    def _evaluate_labels(self, dataset: Dataset, labels: Array) -> Solution:
        labels = self.complete_labels(dataset, labels)
        return create_objective(dataset, self.objective).evaluate_labels(
            dataset.items, dataset.masses, labels, self.parse_centers(dataset)
        )

    def compute_label_distances(self, dataset: Dataset, labels: Array) -> Array:
        """Return each item's distance to its center in `labels`; for -1, to its nearest one."""
        solution = self._evaluate_labels(dataset, labels)
        return create_objective(dataset, self.objective).convert_to_distances(
            dataset.items, solution.labels, solution.centers, solution.costs
        )

    def assign_within_limits(
        self, dataset: Dataset, limits: LoadLimits, demands: Array | None
    ) -> Assignment:
        """Assign the items with load limits per center. The solver chooses the outliers."""
        items = dataset.items
        centers = self.parse_centers(dataset)
        objective = restrict_to_sites(create_objective(dataset, self.objective), items)
        capacities = Capacities(limits, None, demands)
        problem = Problem(objective, len(centers), centers, self.outliers, capacities)
        total = capacities.get_demands(items).sum()
        demand = total * (1 - self.outliers)
        min_total, max_total = limits.min_loads.sum(), limits.capacities.sum()
        is_infeasible = bool(
            demand > max_total * (1 + _COST_TOLERANCE) or total < min_total * (1 - _COST_TOLERANCE)
        )
        solution = None if is_infeasible else assign_with_capacities(problem, items)
        if not isinstance(solution, Solution):
            totals = [f"capacities, which total {max_total:g}"] * bool(max_total < np.inf)
            totals += [f"min_loads, which total {min_total:g}"] * bool(min_total)
            raise CapacityError(
                f"found no assignment of the demand {demand:g} within the fit's "
                f"{', and '.join(totals)}; predict gives the nearest centers without load limits",
                is_infeasible or solution is not None,
            )
        mask = solution.labels < 0 if self.outliers else None
        return build_assignment(dataset, self.objective, solution, mask)

    def label_batch(self, batch: Batch) -> BatchLabels:
        """Label a batch whose position is unknown, leaving its tied outliers to the caller."""
        with use_thread_pool(1):
            dataset = self.read_batch(batch)
            solution = self.evaluate_centers(dataset)
            mask = self._find_items_beyond_radius(solution)
            ties = np.full(len(dataset.items), -1, np.int32)
            if self.selection is not None:
                costs = self.get_selectable_costs(solution)
                weights = dataset.items.weights
                mask |= self.selection.get_untied_mask(costs, weights) | np.isinf(costs)
                for index, tie in enumerate(self.selection.ties):
                    ties[tie.match_items(costs, weights)] = index
            assignment = build_assignment(dataset, self.objective, solution, mask)
        return BatchLabels(assignment.labels, assignment.distances, ties, dataset.ids)

    def _find_outliers(
        self, dataset: Dataset, solution: Solution, batch_index: int
    ) -> Array | None:
        """Return the outlier mask, or None if no outliers are allowed."""
        costs = self.get_selectable_costs(solution) if self.outliers else solution.costs
        if self.selection is None:
            mask = select_outliers(costs, dataset.items.weights, self.outliers)
        else:
            mask = self.selection.get_mask(costs, dataset.items.weights, batch_index)
        if self.radius == np.inf:
            return mask
        is_beyond_radius = self._find_items_beyond_radius(solution)
        return is_beyond_radius if mask is None else mask | is_beyond_radius

    def _find_items_beyond_radius(self, solution: Solution) -> Array:
        return np.asarray(solution.costs > self.radius * (1 + _COST_TOLERANCE))
