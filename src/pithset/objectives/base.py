"""The interface through which samplers and solvers use an objective."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from pithset.data.items import Items
from pithset.metrics.base import Metric, Region, compute_row_norms
from pithset.metrics.coordinate import CoordinateMetric
from pithset.metrics.range_search import Pairs
from pithset.objectives.penalties import Penalties
from pithset.objectives.solution import Solution, build_solution
from pithset.runtime.kernels import Array


class Objective(ABC):
    """A representation of centers, and the cost of assigning an item to a center.

    To add an objective:

    1. Subclass this class in a new module, and set `name`.
    2. Implement `initialize_centers` and `refit_centers`.
    3. Unless the cost is the expected distance under `metric`, override `compute_cost_matrix`,
       `find_nearest_centers` and `compute_assigned_costs` so that they agree, and override
       `convert_to_distances`. `KMeansObjective` is a short example.
    4. If centers are not points, also override `parse_centers`, `compute_distance_matrix`,
       `find_regions` and `interpolate_proposals`, and remove the options that need sites from
       `supported_options`. `KLinesObjective` is an example.
    5. Add the class to `OBJECTIVES` in `pithset.objectives.registry`.

    The remaining methods are optional: they make the search faster or the coresets more accurate.

    In every method, `items` holds n items in d dimensions, and `centers` has one row for each of
    k centers. `labels` has shape (n,) and holds row indices into `centers`; a negative label
    excludes the item. Costs are per unit of weight, non-negative, and infinite if a center is
    unreachable. Methods may run in several threads at once, so they must not modify `self`, and
    must draw random numbers from `rng` only.

    Attributes
    ----------
    metric : Metric
        The distance between a location and a point.
    name : str
        The key in `OBJECTIVES`, which saved files also record.
    cost_description : str
        The cost, for reports. Its field is filled with "expected " for uncertain items.
    center_noun : str
        What reports call the centers.
    supported_options : frozenset of str
        The problem options that the objective accepts.
    supported_metrics : tuple of str or None
        The names of the metrics that it accepts, or None for all.
    is_additive : bool
        Whether the total cost is a weighted sum over items, which coresets and streams require.
    supports_lower_bound : bool
        Whether `search.lower_bound` is valid for this cost.
    is_convex : bool
        Whether repeated calls of `refit_centers` converge to the optimum for k = 1.
    supports_minibatch : bool
        Whether centers are vectors that any batch can refit, as `search.minibatch` requires.
    power : int
        The exponent that converts a distance to a cost.
    proposal_factor : int
        How many times more proposals than for k-median it takes to find a good center.
    full_refit_count : int
        The number of refits on all the data, after those on a sample.
    has_closed_form_center : bool
        Whether `compute_single_center` is implemented.
    sites_include_locations : bool
        Whether centers are restricted to sites that include every location.
    is_narrowed : bool
        Whether this is a result of `narrow_sites`, whose sites a search should enumerate.
    penalties : Penalties or None
        The terms that `PenalizedObjective` has added to the costs.
    """

    name: str
    cost_description = "sum of {}distances"
    center_noun = "centers"
    supported_options = frozenset(
        {
            "candidates",
            "capacity",
            "demand",
            "fixed",
            "max_distance",
            "medoids",
            "min_load",
            "opening_cost",
            "outliers",
            "previous",
            "unit_cost",
        }
    )
    supported_metrics: tuple[str, ...] | None = None
    is_additive = True
    supports_lower_bound = False
    is_convex = False
    supports_minibatch = False
    power = 1
    proposal_factor = 1
    full_refit_count = 0
    has_closed_form_center = False
    sites_include_locations = False
    is_narrowed = False
    penalties: Penalties | None = None

    def __init__(self, metric: Metric) -> None:
        self.metric = metric

    # Required methods.

    @abstractmethod
    def initialize_centers(self, items: Items, indices: Array, rng: np.random.Generator) -> Array:
        """Return a new array with one center of low cost for each item in `indices`."""

    @abstractmethod
    def refit_centers(
        self, items: Items, labels: Array, centers: Array, rng: np.random.Generator
    ) -> Array:
        """Return a new array of centers whose weighted cost under `labels` is no higher.

        One improving step is enough, because callers iterate. A center without items stays as is.
        """

    # Costs.

    def compute_cost_matrix(self, items: Items, centers: Array) -> Array:
        """Return the cost of each item at each center, of shape (n, k)."""
        return self.metric.compute_cost_matrix(items, centers)

    def find_nearest_centers(self, items: Items, centers: Array) -> tuple[Array, Array]:
        """Return the argmin (int32) and the minimum (float64) of each row of the cost matrix."""
        return self.metric.find_nearest_centers(items, centers)

    def compute_assigned_costs(self, items: Items, labels: Array, centers: Array) -> Array:
        """Return each item's cost at the center in `labels`, or 0 for a negative label."""
        distances = self.metric.compute_assigned_distances(
            items.locations, items.repeat_per_location(labels), centers
        )
        return items.compute_expectation(distances**self.power)

    def compute_neighbor_costs(
        self, items: Items, labels: Array, centers: Array, neighbors: Array
    ) -> Array:
        """Return the costs of each item i at the centers `neighbors[labels[i]]`.

        Only an objective that `supports_minibatch` needs this method.
        """
        assert isinstance(self.metric, CoordinateMetric)
        distances = self.metric.compute_neighbor_distances(
            items.locations, items.repeat_per_location(labels), centers, neighbors
        )
        return items.compute_expectation(np.power(distances, self.power, dtype=np.float64))

    def find_near_costs(self, items: Items, sites: Array, k: int, depth: int) -> Pairs | None:
        """Return the costs that `find_regions` must cover, if listing them is faster."""
        return None

    def find_regions(self, items: Items, sites: Array, k: int, depth: int) -> list[Region]:
        """Return the blocks of the cost matrix that a search needs; see `Metric.find_regions`."""
        return self.metric.find_regions(items, sites, k, depth)

    def evaluate_centers(self, items: Items, masses: Array | None, centers: Array) -> Solution:
        """Assign all `items` to `centers`. `masses` are the existence probabilities, if any.

        An objective that is not additive overrides this and the next two methods.
        """
        return build_solution(items, centers, *self.find_nearest_centers(items, centers))

    def evaluate_labels(
        self, items: Items, masses: Array | None, labels: Array, centers: Array
    ) -> Solution:
        """Like `evaluate_centers`, but with each item at its center in `labels`."""
        costs = self.compute_assigned_costs(items, labels, centers)
        return build_solution(items, centers, labels, costs)

    @staticmethod
    def combine_costs(first: Any, second: Any) -> Any:
        """Return the cost of the union of two disjoint batches, elementwise."""
        return first + second

    # Input and results.

    def check_items(self, items: Items) -> None:  # noqa: B027
        """Raise `InputError` if the objective is not defined for `items`."""

    def parse_centers(
        self, centers: Any, dimension: int, parse_rows: Callable[[Any, str], Array]
    ) -> Array:
        """Convert a user's `centers`. `parse_rows(values, name)` validates rows of coordinates."""
        return parse_rows(centers, "centers")

    def convert_to_distances(
        self, items: Items, labels: Array, centers: Array, costs: Array
    ) -> Array:
        """Return each item's expected distance to its center. May overwrite the items' `costs`."""
        return costs

    def compute_distance_matrix(self, items: Items, centers: Array) -> Array:
        """Return the expected distance from each item to each center, of shape (n, k)."""
        return self.metric.compute_cost_matrix(items, centers)

    def compute_positions(self, items: Items, labels: Array, centers: Array) -> Array | None:
        """Return each item's position along its center, or None if centers are points."""
        return None

    # Search.

    def solve_exactly(self, items: Items, k: int) -> Array | None:
        """Return at most `k` optimal centers, or None if no fast exact method applies."""
        return None

    def compute_single_center(self, items: Items) -> Array:
        """Return the optimal center for k = 1, of shape (1, d)."""
        raise NotImplementedError

    def draw_centers(self, items: Items, count: int, rng: np.random.Generator) -> Array | None:
        """Return `count` random centers that proposals and refits would rarely find, or None."""
        return None

    def interpolate_proposals(
        self, centers: Array, targets: Array, rng: np.random.Generator
    ) -> Array:
        """Return starting points for proposals, which are candidates for a new center.

        `targets[i]` comes from `initialize_centers`, for an item now assigned to `centers[i]`.
        A point between the two often attracts more of that item's true cluster.
        """
        return self.metric.interpolate_proposals(centers, targets, rng)

    def refine_proposals(
        self, items: Items, labels: Array, centers: Array, rng: np.random.Generator
    ) -> Array:
        """Refit proposals. Unlike `refit_centers`, this must be fast and may raise the cost."""
        return self.refit_centers(items, labels, centers, rng)

    # Sites: the finite set to which `DiscreteObjective` restricts the centers.

    @property
    def base(self) -> Objective:
        """This objective without any restriction of the centers to sites."""
        return self

    def get_sites(self, items: Items) -> Array | None:
        """Return every center that is allowed for `items`, or None if centers are unrestricted."""
        return None

    @property
    def max_cost(self) -> float:
        """An upper bound on the cost of an item at any center, per unit of weight."""
        return np.inf if self.penalties is not None else float(self.metric.max_distance**self.power)

    def get_site_items(self, items: Items) -> Items | None:
        """Return `get_sites` as points. Unlike that method, this converts no compact rows."""
        return None

    def get_relaxation(self) -> Objective | None:
        """Return the unrestricted objective if good sites lie near its solutions, or else None."""
        return None

    def narrow_sites(
        self, items: Items, centers: Array, site_count: int, rng: np.random.Generator
    ) -> Objective:
        """Return this objective with about `site_count` sites around the relaxation's `centers`."""
        return self

    # Coresets.

    def condense_items(self, items: Items) -> Items:
        """Return items with the same cost at every center, and fewer locations if possible."""
        return items

    def compute_embedding(self, items: Items, centers: Array) -> Array:
        """Return one vector per item, such that nearby vectors have similar costs at any center.

        The default is the mean of the embedded locations, followed by the mean deviation from it.
        """
        coordinates = self.metric.compute_embedding(items.locations, centers)
        if items.is_certain:
            return coordinates
        means = items.compute_expectation(coordinates)
        deviations = compute_row_norms(coordinates - items.repeat_per_location(means))
        return np.column_stack([means, items.compute_expectation(deviations)])

    def compute_leverage(self, items: Items, labels: Array, centers: Array) -> Array | None:
        """Return each item's relative influence on its center, or None if all are equal."""
        return None

    def compute_moments(self, items: Items, labels: Array, centers: Array) -> Array | None:
        """Return two weighted sums for each center, of shape (k, 2, d), or None if undefined.

        Entry 0 is the negative gradient of the cost, divided by `power`. Entry 1 is the sum of the
        offsets from the center to its items. Calibration matches a sample to both.
        """
        return None

    def move_centers(self, centers: Array, offsets: Array) -> Array:
        """Return `centers` displaced by `offsets`, in the coordinates of `compute_moments`."""
        assert isinstance(self.metric, CoordinateMetric)
        return self.metric.move_centers(centers, offsets)
