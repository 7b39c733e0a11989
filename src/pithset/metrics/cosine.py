"""One minus the cosine. For unit vectors, that is half the squared Euclidean distance."""

import numpy as np

from pithset.data.groups import divide_or_zero
from pithset.data.items import Items
from pithset.metrics import brute_force
from pithset.metrics.base import Metric, Region
from pithset.metrics.coordinate import CoordinateMetric, EuclideanMetric
from pithset.metrics.rounding import ErrorBound
from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array
from pithset.runtime.threads import map_chunks

_CHORD = EuclideanMetric()
_ZERO_TOLERANCE = 1e-4  # Covers the rounding of a unit norm in float32.


class CosineMetric(CoordinateMetric):
    """Locations and centers are scaled to unit length. A zero vector is at distance 1 from all."""

    name = "cosine"
    kernel_kind = brute_force.EUCLIDEAN
    has_triangle_inequality = False
    is_convex = False

    def check_locations(self, rows: Array, name: str) -> Array:
        if rows.shape[1] < 2:
            raise InputError(f"{name} has 1 feature(s), and the cosine metric requires at least 2")
        return _normalize_rows(super().check_locations(rows, name))

    def compute_distance_matrix(self, locations: Array, centers: Array) -> Array:
        distances = _CHORD.compute_distance_matrix(locations, centers)
        distances *= 0.5 * distances
        distances[_find_zero_rows(locations)] = 1
        distances[:, _find_zero_rows(centers)] = 1
        return distances

    def find_nearest_centers(self, items: Items, centers: Array) -> tuple[Array, Array]:
        if not items.is_certain or len(_find_zero_rows(centers)):
            return Metric.find_nearest_centers(self, items, centers)
        labels, costs = _CHORD.find_nearest_centers(items, centers)
        costs *= 0.5 * costs
        # A zero vector is at the chord 1 from every unit center.
        rows = np.flatnonzero(np.abs(costs - 0.5) < _ZERO_TOLERANCE)
        rows = rows[_find_zero_rows(items.take(rows).locations)]
        labels[rows] = 0
        costs[rows] = 1
        return labels, costs

    def compute_assigned_distances(self, locations: Array, labels: Array, centers: Array) -> Array:
        distances = super().compute_assigned_distances(locations, labels, centers)
        distances[_find_zero_rows(locations)] = 1
        distances[np.isin(labels, _find_zero_rows(centers))] = 1
        return np.where(labels < 0, 0.0, distances)

    def compute_norms(self, offsets: Array) -> Array:
        return np.asarray(0.5 * super().compute_norms(offsets) ** 2)

    def find_regions(self, items: Items, sites: Array, k: int, depth: int) -> list[Region]:
        return _CHORD.find_regions(items, sites, k, depth)

    def compute_moments(self, points: Items, labels: Array, centers: Array) -> Array:
        sums = super().compute_moments(points, labels, centers)
        sums[:, 0] = sums[:, 1]  # The gradient of half a squared distance is the offset.
        return sums

    def update_medians(self, points: Items, labels: Array, centers: Array) -> Array:
        # The direction of the sum of a cluster's points is its optimal center.
        sums = self.compute_moments(points, labels, np.zeros(centers.shape))[:, 1]
        is_defined = sums.any(axis=1, keepdims=True)
        return np.where(is_defined, _normalize_rows(sums), centers).astype(centers.dtype)

    def move_centers(self, centers: Array, offsets: Array) -> Array:
        return _normalize_rows(centers + offsets)

    def interpolate_proposals(
        self, centers: Array, targets: Array, rng: np.random.Generator
    ) -> Array:
        return _normalize_rows(super().interpolate_proposals(centers, targets, rng))

    def compute_error_bound(self, items: Items) -> ErrorBound:
        # Scaling, perhaps in float32, moves a vector by a few roundings per coordinate.
        scaling_error = 4 * (items.dimension + 4) * float(np.finfo(np.float32).eps)
        return ErrorBound(3 * _CHORD.compute_error_bound(items).relative, scaling_error)


def _normalize_rows(rows: Array) -> Array:
    unit_rows = np.empty_like(rows)

    def scale_chunk(chunk: slice) -> None:
        norms = np.sqrt(np.einsum("ij,ij->i", rows[chunk], rows[chunk], dtype=np.float64))
        factors = divide_or_zero(np.ones(len(norms)), norms)
        np.multiply(rows[chunk], factors[:, None], unit_rows[chunk], casting="same_kind")

    map_chunks(scale_chunk, len(rows), 5 + 2 * rows.shape[1])
    return unit_rows


def _find_zero_rows(rows: Array) -> Array:
    indices = np.flatnonzero(rows[:, 0] == 0)
    return np.asarray(indices[~rows[indices].any(axis=1)])
