"""The interface of all metrics, with defaults based on `compute_distance_matrix`."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pithset.data.checks import MAX_DIMENSION
from pithset.data.groups import sort_by_label
from pithset.data.items import Items
from pithset.metrics.range_search import Block, Pairs, collect_pairs, prune_blocks
from pithset.metrics.rounding import EPSILON, MIN_DISTANCE, ErrorBound
from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array, kernel
from pithset.runtime.threads import map_tasks, split_rows

_LANDMARK_COUNT = 16  # The maximum dimension of the default embedding.
_MIN_FLOAT32_DISTANCE = 1e-18  # The square of a smaller distance can underflow float32.
_MIN_MATRIX_CHUNK_ROWS = 256
_MAX_MATRIX_CHUNK_WORK = 1e8  # In estimated nanoseconds. A longer chunk would delay Ctrl-C.


class Region(NamedTuple):
    """A block of the cost matrix: item indices, and site indices in ascending order."""

    items: Array
    sites: Array


class Metric(ABC):
    """A distance from locations to centers.

    A *location* is a point at which an item can lie, and a *site* is a point at which a center can
    be opened. Locations and centers are passed as the rows of two-dimensional arrays. Below, n is
    the number of rows or items, k the number of centers, and d the number of columns.

    To add a metric:

    1. Subclass `Metric` in a new module of this package. Set `name`, and implement
       `compute_distance_matrix`. Every other member has a working default.
    2. Add the name and the class's import path to `registry.METRICS`. The constructor must take no
       arguments. The name is then valid as `metric=` and `--metric`, and in saved files.
    3. Review the attributes below, and override `_compute_relative_error` unless distances are
       exact. Certified bounds rely on both.

    Such a metric selects its centers among the data's locations or the user's candidates. For
    centers at arbitrary coordinates, see `coordinate.CoordinateMetric`.

    One instance is shared between calls and threads, and is pickled for Dask, so methods must
    modify neither the instance nor their arguments. Results must be deterministic.

    Attributes
    ----------
    name : str
        The key in `registry.METRICS`, which is also stored in saved files.
    unit : str
        The unit of distance in reports, such as "km". It is empty by default.
    is_geographic : bool
        Whether a location is a latitude and a longitude, in degrees.
    has_triangle_inequality : bool
        Whether distances are symmetric and satisfy the triangle inequality. It is True by default,
        and sampling guarantees and k-center lower bounds are invalid if that is wrong.
    distance_work : float
        The time of one distance in the plane, in estimated nanoseconds. Work budgets scale by it.
    max_distance : float
        An upper bound on all distances. The search need not store the pairs that attain it.
    locations_are_sites : bool
        Whether every location is a valid center. It is False for a `Matrix`.
    is_sparse : bool
        Whether only listed pairs have a route. `find_regions` then covers every route, and time
        is linear in the routes, however many centers or sites there are.
    is_convex : bool
        Whether distance is a convex function of a center that can move continuously.
    has_free_centers : bool
        Whether a center can have arbitrary coordinates. Only a `CoordinateMetric` may set it.

    Examples
    --------
    >>> class ChebyshevMetric(Metric):
    ...     name = "chebyshev"
    ...
    ...     def compute_distance_matrix(self, locations, centers):
    ...         offsets = np.subtract(locations[:, None], centers, dtype=np.float64)
    ...         return np.abs(offsets).max(axis=2)
    ...
    ...     def _compute_relative_error(self, locations):
    ...         return EPSILON  # Only the subtraction is rounded.
    >>> ChebyshevMetric().compute_distance_matrix(np.array([[0.0, 0.0]]), np.array([[3.0, 4.0]]))
    array([[4.]])
    """

    name: str
    unit = ""
    is_geographic = False
    has_triangle_inequality = True
    distance_work = 1.0
    max_distance = np.inf
    locations_are_sites = True
    is_sparse = False
    is_convex = False
    has_free_centers = False

    @cached_property
    def fingerprint(self) -> str | None:
        """A digest of the distances, or None if `name` alone determines them."""
        return None

    @property
    def supports_grids(self) -> bool:
        """Whether moving a location changes a distance by at most the length of the move."""
        return self.has_free_centers and self.has_triangle_inequality

    @property
    def identity(self) -> object:
        """A value that is equal for two metrics if their summaries can be merged."""
        return self.name if self.fingerprint is None else f"{self.name} {self.fingerprint[:16]}"

    @abstractmethod
    def compute_distance_matrix(self, locations: Array, centers: Array) -> Array:
        """Return the distance from each location to each center.

        Parameters
        ----------
        locations : ndarray of shape (n, d)
            Rows that passed `check_locations`. Coordinates are float32 or float64.
        centers : ndarray of shape (k, d)
            The centers, whose dtype can differ from that of `locations`.

        Returns
        -------
        ndarray of shape (n, k)
            Non-negative floats, with inf where there is no route, and never NaN. They must be
            float64 unless the input is float32.
        """

    def select_metric(self, data: Any) -> Metric:
        """Return the metric that this one stands for, if a user passes it with `data`."""
        return self

    def get_point_metric(self) -> Metric:
        """Return the metric that this one stands for if locations are coordinates."""
        return self

    def compute_snap_distances(self, items: Items) -> Array | None:
        """Return the part of each item's distance that lies off a network, if there is one."""
        return None

    def check_locations(self, rows: Array, name: str) -> Array:
        """Validate a user's finite `rows` as locations, and return them in internal form.

        Override this to restrict the domain. Raise an `InputError` that names the parameter `name`.
        """
        if rows.shape[1] > MAX_DIMENSION:
            raise InputError(
                f"{name} has {rows.shape[1]:,} columns, and the limit is {MAX_DIMENSION:,}; "
                "each point must be a row"
            )
        return rows

    def check_centers(self, rows: Array, name: str, dimension: int) -> Array:
        """Like `check_locations`, for centers of data that have `dimension` columns."""
        if rows.shape[1] != dimension:
            raise InputError(f"{name} has {rows.shape[1]} columns, and the data have {dimension}")
        return self.check_locations(rows, name)

    def get_axis_names(self, dimension: int) -> tuple[str, ...]:
        """Return column names for coordinates that have none."""
        if self.is_geographic:
            return ("lat", "lon")
        return tuple(f"x{axis}" for axis in range(dimension))

    def export_centers(self, centers: Array) -> Array:
        """Return a copy of `centers` in the form that results expose to users."""
        return centers.astype(np.float64)

    def compute_error_bound(self, items: Items) -> ErrorBound:
        """Bound the rounding error of an item's expected distance to any center.

        The bound covers `find_nearest_centers` and `compute_assigned_distances`. It also covers
        `compute_cost_matrix`, unless the locations are float32.
        """
        relative = self._compute_relative_error(items.slice_rows(slice(0, 1)).locations)
        if items.starts is not None:  # The probabilities are normalized, and then summed over.
            relative += 4 * (int(np.diff(items.starts).max()) + 4) * EPSILON
        is_float32 = items.dtype == np.float32
        return ErrorBound(relative, _MIN_FLOAT32_DISTANCE if is_float32 else MIN_DISTANCE)

    def _compute_relative_error(self, locations: Array) -> float:
        """Bound the relative rounding error of one distance, ignoring underflow.

        Only the dimension and dtype of `locations` may be used. The default of 0 declares that
        distances are exact. Otherwise, return `EPSILON` times the number of rounded operations that
        contribute to a distance.
        """
        return 0.0

    def estimate_work(self, items: Items, center_count: int) -> float:
        """Estimate the nanoseconds for one item's distances to `center_count` centers.

        The estimate sets chunk sizes and search budgets, so it must not be a measured time.
        """
        work = items.mean_support_size * (8 + center_count) * self.distance_work
        return work * (0.7 + items.dimension / 40)

    def split_cost_matrix_rows(self, items: Items, center_count: int) -> list[slice]:
        """Return the slices of `items` in which a large cost matrix should be computed."""
        row_work = 2 * self.estimate_work(items, center_count)
        return split_matrix_rows(len(items), row_work, items.dimension)

    def find_regions(self, items: Items, sites: Array, k: int, depth: int) -> list[Region]:
        """Return the blocks of the cost matrix from `items` to `sites` that a search needs.

        The first `k` sites are the current centers. Each item is in one region, which includes
        every site that is as close to it as its `depth`-th nearest center. The default includes all
        sites.
        """
        return build_full_regions(self.split_cost_matrix_rows(items, len(sites)), len(sites))

    def find_near_pairs(self, items: Items, sites: Array, k: int, depth: int) -> Pairs | None:
        """Return the distances that `find_regions` must cover, if listing them is faster."""
        return None

    def prepare(self, items: Items, sites: Array | None, needs_table: bool) -> Metric:
        """Return an equal metric for one fit, which may store the distances that it computes.

        `sites` are all the allowed centers, if the user listed them. `needs_table` says that the
        fit will read the distances of most pairs.
        """
        return self

    def find_pairs_within(self, locations: Array, sites: Array, radius: float) -> Pairs:
        """Return the distances of at most `radius`, with their indices in both arrays."""
        points = Items.from_points(locations)
        blocks: list[Block] = [(np.arange(len(locations)), np.arange(len(sites)))]
        if self.is_sparse:
            blocks = [*self.find_regions(points, sites, len(sites), len(sites))]
        elif self.has_triangle_inequality and self.locations_are_sites:
            blocks = [*prune_blocks(self.compute_distance_matrix, locations, sites, radius)]
        chunks = [
            (rows[chunk], columns)
            for rows, columns in blocks
            for chunk in split_matrix_rows(
                len(rows), 2 * self.estimate_work(points, len(columns)), points.dimension
            )
        ]
        return collect_pairs(
            lambda rows, columns: self.compute_distance_matrix(locations[rows], sites[columns]),
            chunks,
            radius,
        )

    def compute_cost_matrix(self, items: Items, centers: Array) -> Array:
        """Return the expected distance from each item to each center, of shape (n, k)."""
        if items.is_certain:
            return self.compute_distance_matrix(items.locations, centers)
        costs = np.zeros((len(items), len(centers)))

        def fill_chunk(rows: slice) -> None:
            part = items.slice_rows(rows)
            distances = self.compute_distance_matrix(part.locations, centers)
            accumulate_expectations(distances, *part.get_segments(), costs[rows])

        map_tasks(fill_chunk, self.split_cost_matrix_rows(items, len(centers)))
        return costs

    def find_nearest_centers(self, items: Items, centers: Array) -> tuple[Array, Array]:
        """Return each item's nearest center (int32) and its expected distance to it (float64).

        Ties go to the lowest index. Override this if the full cost matrix can be avoided.
        """

        def label_chunk(part: Items, labels: Array, costs: Array) -> None:
            labels[:], costs[:] = find_row_minima(self.compute_cost_matrix(part, centers))

        return label_in_chunks(label_chunk, items, self.split_cost_matrix_rows(items, len(centers)))

    def compute_assigned_distances(self, locations: Array, labels: Array, centers: Array) -> Array:
        """Return the distance from location i to center `labels[i]`, or 0 if that is negative."""
        distances = np.zeros(len(locations))
        order, starts = sort_by_label(labels, len(centers))
        for center in np.flatnonzero(np.diff(starts)):
            rows = order[starts[center] : starts[center + 1]]
            column = self.compute_distance_matrix(locations[rows], centers[center : center + 1])
            distances[rows] = column[:, 0]
        return distances

    def compute_item_distances(self, items: Items, labels: Array, centers: Array) -> Array:
        """Return each item's expected distance to its center, or 0 for a negative label."""
        location_labels = items.repeat_per_location(labels)
        return items.compute_expectation(
            self.compute_assigned_distances(items.locations, location_labels, centers)
        )

    def update_medians(self, points: Items, labels: Array, centers: Array) -> Array:
        """Return new centers whose k-median cost for `points` and `labels` is no higher.

        `points` are certain, and those with a negative label are ignored. Callers repeat the update
        until it converges. The default does not move the centers.
        """
        return centers.copy()

    def interpolate_proposals(
        self, centers: Array, targets: Array, rng: np.random.Generator
    ) -> Array:
        """Return a proposed center for each row of `targets`, whose center is that of `centers`.

        A proposal should attract the points around its target. The default is the target itself.
        """
        return targets

    def assign_sites(self, centers: Array, sites: Array) -> tuple[Array, Array]:
        """Return the index of each site's nearest center, and the distance to it."""
        return self.find_nearest_centers(Items.from_points(sites), centers)

    def get_sites(self) -> Array | None:
        """Return all valid centers, or None if the metric has no finite list of them."""
        return None

    def count_routes(self) -> Array | None:
        """Return the number of routes to each of `get_sites()`, or None unless `is_sparse`."""
        return None

    def compute_embedding(self, locations: Array, centers: Array) -> Array:
        """Return one vector per location, such that nearby locations have nearby vectors.

        The default vector holds the distances to the first few `centers`.
        """
        distances = self.compute_distance_matrix(locations, centers[:_LANDMARK_COUNT]).astype(
            np.float64
        )
        return np.where(np.isfinite(distances), distances, 0.0)


def split_matrix_rows(row_count: int, row_work: float, dimension: int) -> list[slice]:
    """Like `split_rows`, with enough rows to amortize each chunk's preparation of the centers.

    At most `dimension` rows are required, whose distances take no more memory than the centers.
    """
    min_rows = min(_MIN_MATRIX_CHUNK_ROWS, dimension, 1 + int(_MAX_MATRIX_CHUNK_WORK / row_work))
    return split_rows(row_count, row_work, min_rows)


def build_full_regions(chunks: list[slice], site_count: int) -> list[Region]:
    """Return one region per slice in `chunks`, each with all the sites."""
    return [Region(np.arange(chunk.start, chunk.stop), np.arange(site_count)) for chunk in chunks]


def label_in_chunks(
    label_chunk: Callable[[Items, Array, Array], None], items: Items, chunks: list[slice]
) -> tuple[Array, Array]:
    """Return the labels and costs that `label_chunk(part, labels, costs)` fills in per chunk."""
    labels = np.empty(len(items), np.int32)
    costs = np.empty(len(items))
    map_tasks(lambda rows: label_chunk(items.slice_rows(rows), labels[rows], costs[rows]), chunks)
    return labels, costs


def compute_row_norms(vectors: Array) -> Array:
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)))


def find_row_minima(table: Array) -> tuple[Array, Array]:
    """Return the column index and the value of each row's minimum."""
    columns = table.argmin(axis=1)
    return columns.astype(np.int32), table[np.arange(len(table)), columns].astype(np.float64)


@kernel
def accumulate_expectations(
    distances: Array, starts: Array, probabilities: Array, costs: Array
) -> None:
    """Add each item's expected distances to its row of `costs`, of shape (items, k).

    `distances` has shape (locations, k). `starts` and `probabilities` are as in `Items`.
    """
    for item in range(len(costs)):
        for row in range(starts[item], starts[item + 1]):
            probability = probabilities[row]
            for center in range(costs.shape[1]):
                costs[item, center] += probability * distances[row, center]
