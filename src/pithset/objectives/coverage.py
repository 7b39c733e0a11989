"""The rules by which a center covers an item."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from pithset.data.items import Items
from pithset.metrics.base import build_full_regions
from pithset.metrics.range_search import Pairs, collect_pairs
from pithset.objectives.base import Objective
from pithset.objectives.penalties import DISTANCE_TOLERANCE
from pithset.runtime.kernels import Array
from pithset.runtime.threads import map_tasks

_PROBABILITY_DECIMALS = 12  # Sums of probabilities that agree to these decimals are equal.
_MAX_FINITE = float(np.finfo(np.float64).max)


class CoverageRule(ABC):
    """The fraction of an item that a center covers. Each item counts only at its best center."""

    objective: Objective

    @abstractmethod
    def find_pairs(self, items: Items, sites: Array) -> Pairs:
        """Return each positive fraction, with the indices of its item and its site."""

    @abstractmethod
    def assign_items(self, items: Items, centers: Array) -> tuple[Array, Array, Array]:
        """Return each item's best center, its cost there, and the fraction that is covered."""

    def add_margin(self, margin: float) -> CoverageRule:
        """Return a rule whose pairs also cover the points near an item, if there is one."""
        return self


@dataclass(frozen=True, eq=False)
class RouteCoverage(CoverageRule):
    """A center covers an item if the cost under `objective` is finite."""

    objective: Objective

    def find_pairs(self, items: Items, sites: Array) -> Pairs:
        objective = self.objective
        if objective.metric.is_sparse:
            regions = objective.metric.find_regions(items, sites, len(sites), len(sites))
        else:
            chunks = objective.metric.split_cost_matrix_rows(items, len(sites))
            regions = build_full_regions(chunks, len(sites))
        pairs = collect_pairs(
            lambda rows, columns: objective.compute_cost_matrix(items.take(rows), sites[columns]),
            regions,
            _MAX_FINITE,
        )
        return pairs._replace(values=np.broadcast_to(1.0, len(pairs.rows)))

    def assign_items(self, items: Items, centers: Array) -> tuple[Array, Array, Array]:
        labels, costs = self.objective.find_nearest_centers(items, centers)
        return labels, costs, np.isfinite(costs).astype(np.float64)


@dataclass(frozen=True, eq=False)
class RadiusCoverage(CoverageRule):
    """A center covers the probability that the item lies within `radius` of it."""

    objective: Objective
    radius: float
    margin: float = 0.0  # The fraction of the radius that `find_pairs` omits for certain items.

    def add_margin(self, margin: float) -> CoverageRule:
        return replace(self, margin=margin)

    @property
    def _max_covered_distance(self) -> float:
        return self.radius * (1 + DISTANCE_TOLERANCE)

    def find_pairs(self, items: Items, sites: Array) -> Pairs:
        pairs = self.objective.metric.find_pairs_within(
            items.locations, sites, self._max_covered_distance
        )
        if items.probabilities is None:
            if self.margin:  # An item keeps its nearest site, even if that is in the margin.
                nearest = np.full(len(items), np.inf)
                np.minimum.at(nearest, pairs.rows, pairs.values)
                limits = np.maximum(nearest, (1 - self.margin) * self.radius)
                pairs = pairs.take(pairs.values <= limits[pairs.rows])
            return pairs._replace(values=np.broadcast_to(1.0, len(pairs.rows)))
        from scipy.sparse import coo_array

        rows = items.repeat_per_location(np.arange(len(items), dtype=np.int32))[pairs.rows]
        entries = items.probabilities[pairs.rows], (rows, pairs.columns)
        sums = coo_array(entries, (len(items), len(sites))).tocsr().tocoo()
        pairs = Pairs(sums.row, sums.col, sums.data.round(_PROBABILITY_DECIMALS))
        return pairs.take(pairs.values > 0)

    def assign_items(self, items: Items, centers: Array) -> tuple[Array, Array, Array]:
        """Of the centers that cover an item equally, the nearest in expectation is its best."""
        metric = self.objective.metric
        if items.is_certain:
            labels, distances = metric.find_nearest_centers(items, centers)
            return labels, distances, (distances <= self._max_covered_distance).astype(np.float64)
        labels = np.empty(len(items), np.int32)
        distances, fractions = np.empty((2, len(items)))

        def assign_chunk(rows: slice) -> None:
            part = items.slice_rows(rows)
            matrix = metric.compute_distance_matrix(part.locations, centers)
            covered = part.compute_expectation(matrix <= np.float64(self._max_covered_distance))
            covered = covered.round(_PROBABILITY_DECIMALS)
            fractions[rows] = covered.max(axis=1)
            expected = part.compute_expectation(matrix)
            if np.isinf(expected).any():  # Then the expectation is over the locations with a route.
                has_route = np.isfinite(matrix)
                sums = part.compute_expectation(np.where(has_route, matrix, 0))
                masses = part.compute_expectation(has_route)
                np.divide(sums, masses, out=expected, where=masses > 0)
            is_best = covered == fractions[rows, None]
            labels[rows] = np.where(is_best, np.minimum(expected, _MAX_FINITE), np.inf).argmin(
                axis=1
            )
            distances[rows] = expected[np.arange(len(part)), labels[rows]]

        map_tasks(assign_chunk, metric.split_cost_matrix_rows(items, len(centers)))
        return labels, distances, fractions
