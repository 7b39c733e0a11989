"""The base class of metrics with free centers, and the Euclidean and Manhattan metrics."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial, reduce
from operator import iadd

import numpy as np

from pithset.data.checks import MAX_FLOAT32_MAGNITUDE
from pithset.data.groups import divide_or_zero, sort_by_label, sum_by_label
from pithset.data.items import Items
from pithset.metrics import (
    blas_distances,
    brute_force,
    center_updates,
    neighbor_distances,
    pivot_pruning,
    quantized_pruning,
)
from pithset.metrics.base import (
    Metric,
    Region,
    compute_row_norms,
    label_in_chunks,
    split_matrix_rows,
)
from pithset.metrics.projection import choose_projection
from pithset.metrics.weiszfeld import take_weiszfeld_step
from pithset.runtime.kernels import Array, get_readonly_view
from pithset.runtime.threads import map_chunks, map_tasks, split_rows

_MIN_BLAS_DIMENSION = 6  # From here on, BLAS computes a distance matrix faster than subtraction.
_MIN_POINTS_PER_PIVOT = 60  # With fewer, building the cells takes more time than pruning saves.
_REGION_WORK = 200_000  # The Python overhead of one pivot's regions, in distance computations.
_MIN_REGION_ENTRIES = 2_000_000  # A region is split only into parts of at least this size.
_MIN_INTERPOLATION_DIMENSION = 8  # Below it, a data point is a good proposal for a center.
# Quantization is faster from this row size on, and from half of it with many centers.
_MIN_QUANTIZED_ROW_BYTES = 256
_LARGE_CENTER_COUNT = 100


class CoordinateMetric(Metric):
    """A metric whose centers can have arbitrary coordinates.

    A subclass sets `kernel_kind` and implements `update_medians`. The other defaults are Euclidean;
    "Adding a metric" in docs/architecture.md lists those that another norm must override.
    """

    kernel_kind: int
    embedding_error = 0.0  # Bounds the rounding error of a row of `compute_embedding`.
    has_free_centers = True
    is_convex = True

    def __init_subclass__(cls) -> None:
        # The kernels would compute squared Euclidean distances for an unknown kind.
        if cls.kernel_kind not in brute_force.KINDS:
            raise TypeError(f"kernel_kind must be in brute_force.KINDS; got {cls.kernel_kind}")

    @abstractmethod
    def update_medians(self, points: Items, labels: Array, centers: Array) -> Array:
        """Move the centers toward the medians of their points. See `Metric.update_medians`."""

    def compute_moments(self, points: Items, labels: Array, centers: Array) -> Array:
        """Return the weighted sums of directions and offsets from each center to its points.

        The shape is (k, 2, d). The sum of directions is the negative gradient of the k-median cost.
        """
        sums = np.zeros((len(centers), 2, centers.shape[1]))
        center_updates.add_moments(
            points.locations,
            points.get_dense_weights(),
            labels,
            centers.astype(np.float64),
            self.kernel_kind == brute_force.MANHATTAN,
            sums,
        )
        return sums

    def sum_offsets(self, points: Items, labels: Array, centers: Array) -> Array:
        """Return the weighted sums of the offsets from centers to their points, of shape (k, d)."""
        origins = centers.astype(np.float64)
        weights = points.get_dense_weights()
        labels = get_readonly_view(labels)

        def sum_chunk(rows: slice) -> Array:
            sums = np.zeros(centers.shape)
            center_updates.add_offsets(
                points.locations[rows], weights[rows], labels[rows], origins, sums
            )
            return sums

        chunks = center_updates.split_accumulation(len(points), centers, 2 + points.dimension / 4)
        return reduce(iadd, map_tasks(sum_chunk, chunks), np.zeros(centers.shape))

    def move_centers(self, centers: Array, offsets: Array) -> Array:
        """Return `centers` displaced by `offsets`. This is the inverse of `compute_offsets`."""
        return np.asarray(centers + offsets)

    def compute_offsets(self, points: Items, labels: Array, centers: Array) -> Array:
        """Return the vector from each point's center to the point, of shape (n, d)."""
        return np.subtract(points.locations, centers.take(labels, axis=0), dtype=np.float64)

    def compute_norms(self, offsets: Array) -> Array:
        """Return the distance that each row of `offsets` represents."""
        return compute_row_norms(offsets)

    def update_minimax_centers(
        self,
        locations: Array,
        labels: Array,
        centers: Array,
        weights: Array | None,
        step_size: float,
    ) -> Array:
        """Move each center a fraction `step_size` of the way to a target, for k-center.

        The target is the mean of its locations under `weights`. If `weights` is None, it is the
        center of their minimum enclosing ball.
        """
        points = Items.from_points(locations)
        shifts = np.zeros(centers.shape)
        k = len(centers)
        if weights is None:
            center_updates.fill_enclosing_centers(
                self.compute_offsets(points, labels, centers), *sort_by_label(labels, k), shifts
            )
        else:
            moments = self.compute_moments(points.replace_weights(weights), labels, centers)
            shifts = divide_or_zero(moments[:, 1], sum_by_label(labels, weights, k)[:, None])
        return self.move_centers(centers, step_size * shifts)

    def invert_embedding(self, vectors: Array) -> Array:
        """Return the locations whose rows of `compute_embedding` are nearest to `vectors`."""
        return vectors

    def compute_bounding_box(self, low: Array, high: Array) -> Array:
        """Return the lower and upper corners of a box of locations that has an optimal center.

        The points lie between the corners `low` and `high`, in the space of `compute_embedding`.
        """
        return np.array([low, high])

    def enclose_boxes(self, boxes: Array, midpoints: Array) -> Array:
        """Return half-axes of shape (n, d, d), in the space of `compute_embedding`.

        Every location in `boxes[i]` is `midpoints[i]` plus a combination of the rows of result i,
        whose coefficients are between -1 and 1.
        """
        extents = np.maximum(boxes[:, 1] - midpoints, midpoints - boxes[:, 0])
        return np.asarray(extents[:, :, None] * np.eye(boxes.shape[2]))

    def interpolate_proposals(
        self, centers: Array, targets: Array, rng: np.random.Generator
    ) -> Array:
        # In high dimension, a point is farther from the rest of its cluster than a wrong center
        # is, so the proposal moves only part of the way from that center to the point.
        if targets.shape[1] < _MIN_INTERPOLATION_DIMENSION:
            return targets
        fractions = rng.uniform(1, 3, (len(targets), 1)) / np.sqrt(targets.shape[1])
        steps = fractions.astype(targets.dtype) * (targets - centers)
        return np.asarray(centers + steps, targets.dtype)

    def compute_embedding(self, locations: Array, centers: Array) -> Array:
        return locations

    def compute_distance_matrix(self, locations: Array, centers: Array) -> Array:
        return self._compute_by_subtraction(locations, centers)

    def _compute_by_subtraction(self, locations: Array, centers: Array) -> Array:
        block = self._load_block(centers, self._select_dtype(locations, centers))
        fill_distances = partial(brute_force.fill_distance_matrix, self.kernel_kind)
        return self._fill_in_chunks(fill_distances, locations, block, len(centers))

    def _fill_in_chunks(
        self, fill_distances: Callable[..., None], locations: Array, centers: Array, k: int
    ) -> Array:
        """Build a distance matrix by calling `fill_distances(points, centers, out)` per chunk."""
        points = get_readonly_view(locations)
        distances = np.empty((len(points), k), centers.dtype)
        row_work = self.estimate_work(Items.from_points(points), k)
        map_tasks(
            lambda rows: fill_distances(points[rows], centers, distances[rows]),
            split_matrix_rows(len(points), row_work, points.shape[1]),
        )
        return distances

    def find_nearest_centers(self, items: Items, centers: Array) -> tuple[Array, Array]:
        dtype = self._select_dtype(items, centers) if items.is_certain else np.float64
        block = self._load_block(centers, dtype)
        pivot_count = pivot_pruning.choose_pivot_count(len(centers), items.dimension)
        min_rows = _MIN_POINTS_PER_PIVOT * pivot_count
        if items.is_certain and 0 < min_rows < len(items):
            pivots = pivot_pruning.select_pivots(centers, pivot_count)
            pivot_distances = self._compute_by_subtraction(pivots, centers)
            # Each chunk builds its own cells, so chunks are large.
            chunk_size = max(min_rows, min(len(items) // 2 + 1, 40 * len(centers)))
            return label_in_chunks(
                lambda part, *out: pivot_pruning.label_points(
                    self.kernel_kind, part.locations, block, pivot_distances, *out
                ),
                items,
                split_rows(len(items), row_work=60, min_rows=chunk_size),
            )

        def label_chunk(part: Items, labels: Array, costs: Array) -> None:
            if part.is_certain:
                brute_force.label_points(self.kernel_kind, part.locations, block, labels, costs)
            else:
                brute_force.label_items(
                    self.kernel_kind, part.locations, *part.get_segments(), block, labels, costs
                )

        return label_in_chunks(label_chunk, items, self._split_labeling_rows(items, centers))

    def find_regions(self, items: Items, sites: Array, k: int, depth: int) -> list[Region]:
        pivot_count = pivot_pruning.choose_pivot_count(
            k, items.dimension, 1 + _REGION_WORK / len(items)
        )
        if pivot_count == 0 or not items.is_certain:
            return super().find_regions(items, sites, k, depth)
        pivots = pivot_pruning.select_pivots(sites[:k], pivot_count)
        cells = pivot_pruning.split_into_cells(
            *self.find_nearest_centers(items, pivots), pivot_count
        )
        pivot_distances = self._compute_by_subtraction(pivots, sites)
        depth_distances = np.partition(pivot_distances[:, :k], depth - 1)[:, depth - 1]
        margins = pivot_pruning.ROUNDING_MARGIN * depth_distances
        regions = []
        for rows, pivot, radius in zip(
            np.split(cells.order, cells.starts[1:-1]), cells.pivots, cells.radii, strict=True
        ):
            nearby_sites = np.flatnonzero(pivot_distances[pivot] <= radius + margins[pivot])
            chunks = split_rows(
                len(rows), len(nearby_sites), 1 + _MIN_REGION_ENTRIES // len(nearby_sites)
            )
            regions += [Region(rows[chunk], nearby_sites) for chunk in chunks]
        return regions

    def compute_assigned_distances(self, locations: Array, labels: Array, centers: Array) -> Array:
        def compute_chunk(rows: slice) -> Array:
            points = Items.from_points(locations[rows])
            offsets = self.compute_offsets(points, labels[rows], centers)
            return np.where(labels[rows] < 0, 0.0, self.compute_norms(offsets))

        return np.concatenate(map_chunks(compute_chunk, len(labels), 10 + 3 * locations.shape[1]))

    def compute_neighbor_distances(
        self, locations: Array, labels: Array, centers: Array, neighbors: Array
    ) -> Array:
        """Return the distances from each location i to the centers `neighbors[labels[i]]`."""
        assert self.kernel_kind != brute_force.HAVERSINE
        centers = np.ascontiguousarray(centers, self._select_dtype(locations, centers))
        distances = np.empty((len(locations), neighbors.shape[1]), centers.dtype)
        order = sort_by_label(labels, len(neighbors))[0]
        points = get_readonly_view(np.ascontiguousarray(locations, centers.dtype))
        labels, centers, neighbors = map(get_readonly_view, (labels, centers, neighbors))
        map_chunks(
            lambda rows: neighbor_distances.fill_distances(
                self.kernel_kind, points, order[rows], labels, centers, neighbors, distances
            ),
            len(order),
            neighbors.shape[1] * (4 + locations.shape[1] / 16),
        )
        return distances

    def _compute_relative_error(self, locations: Array) -> float:
        return float(locations.shape[1] + 4) * float(np.finfo(locations.dtype).eps)

    def _split_labeling_rows(self, items: Items, centers: Array) -> list[slice]:
        return split_rows(len(items), self.estimate_work(items, len(centers)) / 3)

    def _select_dtype(self, locations: Array | Items, centers: Array) -> type[np.floating]:
        """Return float32 if `locations` are float32 and it represents `centers` exactly."""
        if locations.dtype != np.float32:
            return np.float64
        is_exact = centers.dtype == np.float32 or (
            np.abs(centers).max() < MAX_FLOAT32_MAGNITUDE
            and (centers.astype(np.float32) == centers).all()
        )
        return np.float32 if is_exact else np.float64

    def _load_block(self, points: Array, dtype: type[np.floating]) -> Array:
        """Return `points` as a block for the kernels in `brute_force`."""
        return np.array(points.T, dtype, order="C")


class ManhattanMetric(CoordinateMetric):
    """The sum of the absolute differences of the coordinates."""

    name = "manhattan"
    kernel_kind = brute_force.MANHATTAN

    def compute_norms(self, offsets: Array) -> Array:
        return np.asarray(np.abs(offsets).sum(axis=1))

    def update_medians(self, points: Items, labels: Array, centers: Array) -> Array:
        order, starts = sort_by_label(labels, len(centers))
        moved = centers.astype(np.float64)
        weights = points.get_dense_weights()

        def update_chunk(chunk: slice) -> None:
            center_updates.fill_coordinate_medians(
                points.locations, weights, order, starts[chunk.start : chunk.stop + 1], moved[chunk]
            )

        map_chunks(update_chunk, len(centers), 20 * points.locations.size / len(centers))
        return moved.astype(centers.dtype)


class EuclideanMetric(CoordinateMetric):
    """The straight-line distance."""

    name = "euclidean"
    kernel_kind = brute_force.EUCLIDEAN

    def update_medians(self, points: Items, labels: Array, centers: Array) -> Array:
        if points.dimension == 1:  # The metrics coincide in 1-D, where selection is exact.
            return ManhattanMetric().update_medians(points, labels, centers)
        return take_weiszfeld_step(points, labels, centers)[0].astype(centers.dtype)

    def compute_distance_matrix(self, locations: Array, centers: Array) -> Array:
        if locations.shape[1] < _MIN_BLAS_DIMENSION:
            return super().compute_distance_matrix(locations, centers)
        centers = np.array(centers, self._select_dtype(locations, centers), order="C")
        return self._fill_in_chunks(
            blas_distances.fill_distance_matrix, locations, centers, len(centers)
        )

    def _compute_relative_error(self, locations: Array) -> float:
        error = super()._compute_relative_error(locations)
        if locations.shape[1] >= _MIN_BLAS_DIMENSION:
            error += blas_distances.compute_relative_error(locations.shape[1])
        return error

    def find_nearest_centers(self, items: Items, centers: Array) -> tuple[Array, Array]:
        dtype = self._select_dtype(items, centers)
        min_row_bytes = _MIN_QUANTIZED_ROW_BYTES // (1 if len(centers) < _LARGE_CENTER_COUNT else 2)
        if items.dimension * np.dtype(dtype).itemsize < min_row_bytes or not items.is_certain:
            return super().find_nearest_centers(items, centers)
        centers = np.array(centers, dtype, order="C")
        projection = choose_projection(items, centers)
        table = quantized_pruning.quantize_centers(centers, projection)
        return label_in_chunks(
            lambda part, *out: quantized_pruning.label_points(
                part.locations, projection, table, *out
            ),
            items,
            self._split_labeling_rows(items, centers),
        )
