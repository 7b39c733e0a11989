"""An objective whose costs include the penalties of `max_distance` and `reassignment_cost`."""

from dataclasses import replace

import numpy as np

from pithset.data.groups import find_rows, find_smallest_columns, sum_by_label
from pithset.data.items import Items
from pithset.metrics.base import Metric, Region, find_row_minima, label_in_chunks
from pithset.metrics.coordinate import CoordinateMetric
from pithset.metrics.range_search import Pairs
from pithset.objectives.base import Objective
from pithset.objectives.discrete import DiscreteObjective
from pithset.objectives.penalties import Penalties, exceeds_distance
from pithset.objectives.projection import project_centers
from pithset.runtime.kernels import Array

_OUTER_FRACTION = 0.6  # Of `max_distance`. A refit rarely takes a nearer item beyond the limit.
_MAX_REACH_RATIO = 1.7  # Of `max_distance`, from a random center to the items that it moves to.


class PenalizedObjective(Objective):
    """`plain` with `penalties` added to its costs. Centers are points, and may be free."""

    penalties: Penalties

    def __init__(self, plain: Objective, penalties: Penalties) -> None:
        super().__init__(plain.metric)
        self.plain = plain
        self.penalties = penalties
        self.name = plain.name
        self.power = plain.power

    def compute_cost_matrix(self, items: Items, centers: Array) -> Array:
        penalties = self.penalties
        costs = self.plain.compute_cost_matrix(items, centers)
        if penalties.distance_penalty:
            distances = costs if self.power == 1 else self.compute_distance_matrix(items, centers)
            costs = penalties.add_distance_penalty(costs, distances)
        if penalties.reassignment_cost:
            assert items.previous_labels is not None
            is_reassigned = penalties.find_reassignments(items.previous_labels[:, None], centers)
            costs = costs + penalties.reassignment_cost * is_reassigned
        return costs

    def compute_assigned_costs(self, items: Items, labels: Array, centers: Array) -> Array:
        penalties = self.penalties
        costs = self.plain.compute_assigned_costs(items, labels, centers)
        costs = self._add_distance_penalty(items, labels, centers, costs)
        if penalties.reassignment_cost:
            assert items.previous_labels is not None
            is_reassigned = penalties.find_reassignments(items.previous_labels, centers, labels)
            costs = costs + penalties.reassignment_cost * is_reassigned
        return costs

    def find_nearest_centers(self, items: Items, centers: Array) -> tuple[Array, Array]:
        """Compare the nearest center with the previous one, since no other can cost less."""
        if not self._is_monotone(items):

            def label_chunk(part: Items, labels: Array, costs: Array) -> None:
                labels[:], costs[:] = find_row_minima(self.compute_cost_matrix(part, centers))

            chunks = self.metric.split_cost_matrix_rows(items, len(centers))
            return label_in_chunks(label_chunk, items, chunks)
        penalties = self.penalties
        labels, costs = self.plain.find_nearest_centers(items, centers)
        costs = self._add_distance_penalty(items, labels, centers, costs)
        if penalties.reassignment_cost:
            assert items.previous_labels is not None
            assert penalties.previous_centers is not None
            is_reassigned = penalties.find_reassignments(items.previous_labels, centers, labels)
            costs = costs + penalties.reassignment_cost * is_reassigned
            rows = np.flatnonzero(is_reassigned)
            slots = find_rows(penalties.previous_centers, centers)[items.previous_labels[rows]]
            rows, slots = rows[slots >= 0], slots[slots >= 0].astype(np.int32)
            if len(rows):
                kept_costs = self.compute_assigned_costs(items.take(rows), slots, centers)
                is_kept = kept_costs <= costs[rows]
                labels[rows[is_kept]], costs[rows[is_kept]] = slots[is_kept], kept_costs[is_kept]
        return labels, costs

    def find_near_costs(self, items: Items, sites: Array, k: int, depth: int) -> Pairs | None:
        """Extend the plain pairs by the previous center of each item."""
        if self.power != 1 or (pairs := self.plain.find_near_costs(items, sites, k, depth)) is None:
            return None
        penalties = self.penalties
        if penalties.distance_penalty:
            costs = penalties.add_distance_penalty(pairs.values, pairs.values)
            pairs = pairs._replace(values=costs)
        if not penalties.reassignment_cost:
            return pairs
        assert items.previous_labels is not None
        assert penalties.previous_centers is not None
        previous_labels, previous_centers = items.previous_labels, penalties.previous_centers
        labels = previous_labels[pairs.rows]
        is_reassigned = penalties.find_reassignments(labels, sites, pairs.columns)
        costs = pairs.values + penalties.reassignment_cost * is_reassigned
        parts = [pairs._replace(values=costs).take(is_reassigned | (labels < 0))]
        # A previous center may be both a current center and one of the other sites.
        for start, part in ((0, sites[:k]), (k, sites[k:])):
            slots = np.append(find_rows(previous_centers, part), -1).astype(np.int32)
            rows = np.flatnonzero(slots[previous_labels] >= 0).astype(np.int32)
            if len(rows):
                slots = slots[previous_labels[rows]]
                costs = self.compute_assigned_costs(items.take(rows), slots, part)
                parts.append(Pairs(rows, start + slots, costs))
        return Pairs.concatenate(parts)

    def find_regions(self, items: Items, sites: Array, k: int, depth: int) -> list[Region]:
        """Extend each region by the previous centers of its items."""
        if not self._is_monotone(items):
            return Metric.find_regions(self.metric, items, sites, k, depth)
        regions = self.plain.find_regions(items, sites, k, depth)
        if not self.penalties.reassignment_cost:
            return regions
        assert items.previous_labels is not None
        assert self.penalties.previous_centers is not None
        site_labels = find_rows(sites, self.penalties.previous_centers)
        previous_sites = np.flatnonzero(site_labels >= 0)
        extended = []
        for rows, columns in regions:
            is_needed = np.isin(site_labels[previous_sites], items.previous_labels[rows])
            extended.append(Region(rows, np.union1d(columns, previous_sites[is_needed])))
        return extended

    def initialize_centers(self, items: Items, indices: Array, rng: np.random.Generator) -> Array:
        return self.plain.initialize_centers(items, indices, rng)

    def draw_centers(self, items: Items, count: int, rng: np.random.Generator) -> Array | None:
        """Return random centers that have up to two items at exactly `max_distance`."""
        if not (self.penalties.distance_penalty and isinstance(self.metric, CoordinateMetric)):
            return None
        max_distance = self.penalties.max_distance
        centers = self.initialize_centers(items, rng.integers(len(items), size=count), rng)
        distances = self.compute_distance_matrix(items, centers)
        # The two items are drawn from those that a short move can reach.
        scores = rng.random(distances.shape) + (distances > _MAX_REACH_RATIO * max_distance)
        rows = find_smallest_columns(scores.T, 2)
        labels = np.repeat(np.arange(count, dtype=np.int32), rows.shape[1])
        return project_centers(self.metric, items.take(rows.ravel()), labels, centers, max_distance)

    def refine_proposals(
        self, items: Items, labels: Array, centers: Array, rng: np.random.Generator
    ) -> Array:
        return self.plain.refine_proposals(items, labels, centers, rng)

    def refit_centers(
        self, items: Items, labels: Array, centers: Array, rng: np.random.Generator
    ) -> Array:
        """Give each cluster the best of its center, its plain refit, and projections of that."""
        if not self.metric.has_free_centers:
            return centers.copy()
        labels = np.where(items.weights > 0, labels, np.int32(-1))
        trials = [centers, self.plain.refit_centers(items, labels, centers, rng)]
        if self.penalties.distance_penalty:
            trials += self._project_refit(items, labels, *trials)
        keys = np.empty((2, len(trials), len(centers)))
        for index, trial in enumerate(trials):
            costs = self.compute_assigned_costs(items, labels, trial)
            is_unreachable = np.isinf(costs)
            costs = items.weights * np.where(is_unreachable, 0.0, costs)
            keys[:, index] = [
                sum_by_label(labels, key, len(centers)) for key in (costs, is_unreachable)
            ]
        return np.asarray(np.array(trials)[np.lexsort(keys, axis=0)[0], np.arange(len(centers))])

    def _project_refit(
        self, items: Items, labels: Array, centers: Array, refitted: Array
    ) -> list[Array]:
        """Return centers near `refitted` that keep the near items, and some that reach more."""
        assert isinstance(self.metric, CoordinateMetric)
        max_distance = self.penalties.max_distance
        distances = self.metric.compute_item_distances(items, labels, centers)
        is_distant = exceeds_distance(distances, max_distance)
        is_outer = distances > _OUTER_FRACTION * max_distance
        required_masks = [is_outer & ~is_distant]
        if len(rows := np.flatnonzero(is_distant)):
            # Of each cluster, the item that is best by weight per distance to cover.
            scores = (distances[rows] - max_distance) / items.weights[rows]
            rows = rows[np.argsort(scores, kind="stable")]
            is_required = required_masks[0].copy()
            is_required[rows[np.unique(labels[rows], return_index=True)[1]]] = True
            required_masks.append(is_required)
        return [
            project_centers(self.metric, items.take(rows), labels[rows], refitted, max_distance)
            if len(rows)
            else centers
            for rows in map(np.flatnonzero, required_masks)
        ]

    def _is_monotone(self, items: Items) -> bool:
        """Return whether the distance penalty preserves the order of an item's plain costs."""
        return items.is_certain or self.power == 1 or not self.penalties.distance_penalty

    def _add_distance_penalty(
        self, items: Items, labels: Array, centers: Array, costs: Array
    ) -> Array:
        if not self.penalties.distance_penalty:
            return costs
        distances = self.plain.convert_to_distances(items, labels, centers, costs.copy())
        return self.penalties.add_distance_penalty(costs, distances)


def replace_penalties(objective: Objective, penalties: Penalties | None) -> Objective:
    """Return `objective`, with its restriction to any sites, under other `penalties` or none."""
    base = objective.base
    base = base.plain if isinstance(base, PenalizedObjective) else base
    base = base if penalties is None else PenalizedObjective(base, penalties)
    if not isinstance(objective, DiscreteObjective):
        return base
    return DiscreteObjective(base, objective.listed_sites, objective.sites_include_locations)


def replace_metric(objective: Objective, metric: Metric) -> Objective:
    """Return `objective`, with its sites and penalties, under `metric`."""
    if metric is objective.metric:
        return objective
    if isinstance(objective, DiscreteObjective):
        base = replace_metric(objective.base, metric)
        return DiscreteObjective(base, objective.listed_sites, objective.sites_include_locations)
    if isinstance(objective, PenalizedObjective):
        return PenalizedObjective(replace_metric(objective.plain, metric), objective.penalties)
    return type(objective)(metric)


def replace_distance_penalty(
    objective: Objective, max_distance: float, penalty: float
) -> Objective:
    """Return `objective` with `penalty` beyond `max_distance`, and its other penalties."""
    penalties = objective.penalties or Penalties()
    penalties = replace(penalties, max_distance=max_distance, distance_penalty=penalty)
    return replace_penalties(objective, penalties)
