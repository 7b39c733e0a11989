"""Great-circle distance. Medians and gradients are computed in each center's tangent plane."""

import numpy as np

from pithset.data.items import Items
from pithset.metrics import brute_force, short_arcs
from pithset.metrics.base import Metric
from pithset.metrics.brute_force import EARTH_RADIUS_KM
from pithset.metrics.coordinate import CoordinateMetric
from pithset.metrics.weiszfeld import take_weiszfeld_step
from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array, get_readonly_view
from pithset.runtime.threads import map_chunks

_COSINE_ERROR = 1e-15  # Bounds the absolute error of the cosine of a rounded latitude.


class HaversineMetric(CoordinateMetric):
    """Great-circle kilometers between (latitude, longitude) pairs in degrees."""

    name = "haversine"
    unit = "km"
    is_geographic = True
    kernel_kind = brute_force.HAVERSINE
    embedding_error = 5e-11  # In km.
    distance_work = 3.0
    is_convex = False

    def check_locations(self, rows: Array, name: str) -> Array:
        if rows.shape[1] != 2:
            raise InputError(
                f"{name} has {rows.shape[1]} columns; haversine takes latitude, then longitude"
            )
        for axis, (angle, limit) in enumerate([("latitude", 90), ("longitude", 360)]):
            if max(rows[:, axis].max(), -rows[:, axis].min()) > limit:
                row = int(np.argmax(np.abs(rows[:, axis]) > limit))
                raise InputError(
                    f"{name} has {angle} {rows[row, axis]:g} in row {row}, "
                    f"outside [-{limit}, {limit}]; "
                    "the order is latitude, then longitude, in degrees"
                )
        return rows

    def compute_embedding(self, locations: Array, centers: Array) -> Array:
        return np.ascontiguousarray(self._load_block(locations, np.float64).T * EARTH_RADIUS_KM)

    def find_nearest_centers(self, items: Items, centers: Array) -> tuple[Array, Array]:
        labels, costs = super().find_nearest_centers(items, centers)
        if not items.is_certain:
            if len(rows := np.flatnonzero(costs < short_arcs.MAX_LENGTH)):
                labels[rows], costs[rows] = Metric.find_nearest_centers(
                    self, items.take(rows), centers
                )
            return labels, costs
        center_degrees = _convert_to_float64(centers)
        if len(
            rows := short_arcs.find_inexact_rows(items.locations, labels, center_degrees, costs)
        ):
            map_chunks(
                lambda chunk: short_arcs.refine_labels(
                    items.locations, rows[chunk], center_degrees, labels, costs
                ),
                len(rows),
                row_work=50,
            )
        return labels, costs

    def _compute_by_subtraction(self, locations: Array, centers: Array) -> Array:
        distances = super()._compute_by_subtraction(locations, centers)
        short_arcs.refine_distances(
            get_readonly_view(locations), _convert_to_float64(centers), distances
        )
        return distances

    def _compute_relative_error(self, locations: Array) -> float:
        # A chord of unit vectors is off by at most 5e-15. That is 3e-8 of `short_arcs.MAX_LENGTH`,
        # and changes the arc between antipodes, where arcsin is ill-conditioned, by 5e-8 of it.
        return 1e-7

    def update_medians(self, points: Items, labels: Array, centers: Array) -> Array:
        # Distances in the tangent plane are exact from its origin and overestimates elsewhere,
        # so a step that lowers the cost in the plane also lowers it on the sphere.
        tangent_points = Items(self.compute_offsets(points, labels, centers), points.weights)
        offsets, landing_rows = take_weiszfeld_step(tangent_points, labels, np.zeros(centers.shape))
        moved = self.move_centers(centers, offsets)
        moved[landing_rows >= 0] = points.locations[landing_rows[landing_rows >= 0]]
        return moved

    def compute_moments(self, points: Items, labels: Array, centers: Array) -> Array:
        tangent_points = Items(self.compute_offsets(points, labels, centers), points.weights)
        return super().compute_moments(tangent_points, labels, np.zeros(centers.shape))

    def move_centers(self, centers: Array, offsets: Array) -> Array:
        frames = self._compute_frames(centers)
        radians = offsets / EARTH_RADIUS_KM
        angles = np.hypot(*radians.T)[:, None]
        steps = np.hstack([np.cos(angles), radians * np.sinc(angles / np.pi)])
        moved = self.invert_embedding(np.einsum("ci,cij->cj", steps, frames))
        return np.where(angles > 0, moved, centers)

    def invert_embedding(self, vectors: Array) -> Array:
        x, y, z = vectors.T
        return np.degrees(np.column_stack([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)]))

    def compute_bounding_box(self, low: Array, high: Array) -> Array:
        return np.array([[-90.0, -180.0], [90.0, 180.0]])

    def enclose_boxes(self, boxes: Array, midpoints: Array) -> Array:
        # The axes point north, east and up. Only the first two are of first order in a box's size.
        extents = np.maximum(boxes[:, 1] - midpoints, midpoints - boxes[:, 0])
        height, width = np.radians(np.minimum(extents.T, 180))
        latitude = np.radians(np.abs(midpoints[:, 0]))
        max_cosine = np.cos(np.maximum(latitude - height, 0)) + _COSINE_ERROR
        bend = max_cosine * 2 * np.sin(width / 2) ** 2
        lengths = [
            np.sin(height) + np.sin(latitude) * bend,
            max_cosine * np.sin(np.minimum(width, np.pi / 2)),
            2 * np.sin(height / 2) ** 2 + (np.cos(latitude) + _COSINE_ERROR) * bend,
        ]
        frames = self._compute_frames(midpoints)[:, ::-1]
        return np.asarray(EARTH_RADIUS_KM * np.transpose(lengths)[:, :, None] * frames)

    def compute_offsets(self, points: Items, labels: Array, centers: Array) -> Array:
        labels = np.asarray(labels, np.int32)
        frames = self._compute_frames(centers)
        offsets = np.empty(points.locations.shape)
        center_degrees = _convert_to_float64(centers)

        def fill_offsets(rows: slice) -> None:
            brute_force.fill_tangents(points.locations[rows], labels[rows], frames, offsets[rows])
            short_arcs.refine_offsets(
                points.locations[rows], labels[rows], center_degrees, offsets[rows]
            )

        map_chunks(fill_offsets, len(points), row_work=15)
        return offsets

    def _compute_frames(self, centers: Array) -> Array:
        """Return each center's unit vector and east and north directions, of shape (k, 3, 3)."""
        latitude, longitude = np.radians(centers.T, dtype=np.float64)
        radial = self._load_block(centers, np.float64)
        east = [-np.sin(longitude), np.cos(longitude), np.zeros(len(centers))]
        north = [-np.sin(latitude) * east[1], np.sin(latitude) * east[0], np.cos(latitude)]
        return np.array([radial, east, north]).transpose(2, 0, 1).copy()

    def _select_dtype(self, locations: Array | Items, centers: Array) -> type[np.floating]:
        return np.float64

    def _load_block(self, points: Array, dtype: type[np.floating]) -> Array:
        block = np.empty((3, len(points)))
        brute_force.load_block(self.kernel_kind, _convert_to_float64(points), block)
        return block


def _convert_to_float64(points: Array) -> Array:
    return get_readonly_view(np.ascontiguousarray(points, np.float64))
