"""A clustering problem: an objective, the number of centers, and constraints."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pithset.data.groups import find_rows, sum_by_label
from pithset.data.items import Items
from pithset.objectives.base import Objective
from pithset.objectives.capacities import Capacities
from pithset.objectives.penalties import exceeds_distance
from pithset.objectives.sites import find_site_indices
from pithset.objectives.solution import Solution, build_solution
from pithset.runtime.kernels import Array

_COST_ROUNDING = 1e-14  # A smaller relative increase of the cost is rounding error.
_WEIGHT_ROUNDING = 1e-9  # Relative; covers the rounding of a fraction and of a sum of weights.


@dataclass(frozen=True, eq=False)
class OpeningCosts:
    """The cost of an open center: one value for all, or one for each of `sites`."""

    values: Array
    sites: Array | None

    @property
    def is_uniform(self) -> bool:
        return self.values.ndim == 0

    @cached_property
    def ascending_order(self) -> Array:
        """The indices of `sites`, from the cheapest on."""
        return np.argsort(self.values, kind="stable")

    def find_sites(self, centers: Array) -> Array:
        """Return the site of each of `centers`. Those at one location take its cheapest sites."""
        assert self.sites is not None
        return find_site_indices(centers, self.sites, -self.values)

    def get_center_costs(self, centers: Array) -> Array:
        """Return the cost of each of `centers`."""
        if self.is_uniform:
            return np.full(len(centers), self.values)
        return np.asarray(self.values[self.find_sites(centers)])


@dataclass(frozen=True, eq=False)
class ServiceLevel:
    """At least `fraction` of the weight must be within `max_distance` of its center."""

    max_distance: float
    fraction: float

    def compute_allowance(self, items: Items) -> float:
        """Return the weight that may be beyond `max_distance`."""
        allowed_fraction = (1 - self.fraction) * (1 + _WEIGHT_ROUNDING)
        return float(allowed_fraction * items.weights.sum())

    def find_distant_items(
        self, objective: Objective, items: Items, labels: Array, centers: Array
    ) -> Array:
        """Return the mask of the items beyond `max_distance`. It excludes negative `labels`."""
        distances = objective.metric.compute_item_distances(items, labels, centers)
        return exceeds_distance(distances, self.max_distance)


@dataclass(frozen=True, eq=False)
class Problem:
    """Choose `k` centers, of which the first are `fixed`, to minimize `objective`.

    The fraction `outliers` of the weight, that of highest cost, is excluded from the cost. If
    `is_k_free`, then `opening_costs` decide the number of centers, and `k` is only its maximum.
    A search begins at the centers `start`, if there are any.
    """

    objective: Objective
    k: int
    fixed: Array | None = None
    outliers: float = 0.0
    capacities: Capacities | None = None
    opening_costs: OpeningCosts | None = None
    is_k_free: bool = False
    service_level: ServiceLevel | None = None
    start: Array | None = None

    @property
    def fixed_count(self) -> int:
        return 0 if self.fixed is None else len(self.fixed)

    @property
    def has_site_costs(self) -> bool:
        """Whether the opening cost depends on the site."""
        return self.opening_costs is not None and not self.opening_costs.is_uniform

    @property
    def is_convex(self) -> bool:
        """Whether refits alone find the optimum."""
        return self.k == 1 and self.objective.is_convex and not (self.outliers or self.is_k_free)

    @property
    def has_closed_form_solution(self) -> bool:
        """Whether `objective.compute_single_center` is the optimum."""
        return self.is_convex and self.objective.has_closed_form_center and not self.fixed_count

    def compute_opening_cost(self, centers: Array) -> float:
        """Return the sum of the opening costs of `centers`."""
        if self.opening_costs is None:
            return 0.0
        return float(self.opening_costs.get_center_costs(centers).sum())

    def assign_items(self, items: Items, centers: Array) -> Solution:
        """Assign each item to its nearest center, ignoring `capacities`."""
        labels, costs = self.objective.find_nearest_centers(items, centers)
        opening_cost = self.compute_opening_cost(centers)
        return build_solution(items, centers, labels, costs, self.outliers, opening_cost)

    def add_centers(self, items: Items, solution: Solution, added: Array) -> Solution:
        """Return `solution` with the centers `added`, computing only their costs."""
        labels, costs = self.objective.find_nearest_centers(items, added)
        labels = np.where(costs < solution.costs, labels + len(solution.centers), solution.labels)
        centers = np.concatenate([solution.centers, added])
        costs = np.minimum(costs, solution.costs)
        opening_cost = self.compute_opening_cost(centers)
        return build_solution(items, centers, labels, costs, self.outliers, opening_cost)

    def merge_repeated_centers(self, solution: Solution) -> Solution:
        """Return `solution` with one center per location, except for the fixed centers.

        Seeding opens a site again if that is the nearest one to the item that it draws.
        """
        slots = find_rows(solution.centers, solution.centers)
        slots[: self.fixed_count] = np.arange(self.fixed_count)
        kept_slots, new_labels = np.unique(slots, return_inverse=True)
        if len(kept_slots) == len(slots):
            return solution
        centers = solution.centers[kept_slots]
        labels = np.append(new_labels, -1).astype(np.int32)[solution.labels]
        opening_cost = self.compute_opening_cost(centers)
        return replace(solution, centers=centers, labels=labels, opening_cost=opening_cost)

    def refit_centers(
        self, items: Items, labels: Array, centers: Array, rng: np.random.Generator
    ) -> Array:
        """Refit the centers under `labels`, except for the fixed ones."""
        refitted = self.objective.refit_centers(items, labels, centers, rng)
        refitted[: self.fixed_count] = centers[: self.fixed_count]
        if self.has_site_costs:
            # The objective ignores opening costs, so a move may cost more than it saves.
            is_worse = self._compute_cluster_costs(
                items, labels, refitted
            ) > self._compute_cluster_costs(items, labels, centers)
            refitted[is_worse] = centers[is_worse]
        return refitted

    def refine_solution(
        self,
        items: Items,
        solution: Solution,
        rng: np.random.Generator,
        max_iterations: int,
        tolerance: float = 0.0,
    ) -> Solution:
        """Refit and relabel in turn, until a step gains less than `tolerance` of the cost."""
        for _ in range(max_iterations):
            centers = self.refit_centers(
                solution.served_items, solution.labels, solution.centers, rng
            )
            if np.array_equal(centers, solution.centers):
                break
            previous, solution = solution, self.assign_items(items, centers)
            if not solution.has_lower_cost(previous, tolerance):
                return previous if previous.has_lower_cost(solution, _COST_ROUNDING) else solution
        return solution

    def _compute_cluster_costs(self, items: Items, labels: Array, centers: Array) -> Array:
        """Return the opening cost of each center, plus the weighted cost of its items."""
        assert self.opening_costs is not None
        labels = np.where(items.weights > 0, labels, np.int32(-1))
        costs = items.weights * self.objective.compute_assigned_costs(items, labels, centers)
        totals = sum_by_label(labels, costs, len(centers))
        return np.asarray(totals + self.opening_costs.get_center_costs(centers))
