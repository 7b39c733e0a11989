"""Great-circle distances below `MAX_LENGTH`, recomputed from differences of the degrees.

A distance between unit vectors has an absolute error of up to 3e-11 km, however short it is.
"""

import math

import numpy as np

from pithset.metrics.brute_force import EARTH_RADIUS_KM
from pithset.metrics.pivot_pruning import ROUNDING_MARGIN
from pithset.runtime.kernels import Array, kernel, strict_kernel

MAX_LENGTH = 1e-3  # In km. Below it, an arc equals its chord and its sine to 5e-15 of itself.
_BLOCK_SIZE = 256  # A vectorized count skips each block that has no short distance.


@strict_kernel
def _subtract_longitudes(first: float, second: float) -> float:
    """Return `first - second` in radians, from -pi to pi, with a small relative error."""
    # Shifting the larger longitude by whole turns is exact, unlike shifting the difference.
    shift = 360 * np.rint((first - second) / 360)
    if abs(first) > abs(second):
        return math.radians((first - shift) - second)
    return math.radians(first - (second + shift))


@strict_kernel
def _compute_cosine(latitude: float) -> float:
    """Return the cosine of `latitude` in degrees, with a small relative error even near a pole."""
    return math.sin(math.radians(90 - abs(latitude)))


@strict_kernel
def _compute_chord(points: Array, row: int, centers: Array, center: int) -> float:
    """Return the straight-line distance in km from `points[row]` to `centers[center]`."""
    latitude = np.float64(points[row, 0])
    difference = _subtract_longitudes(np.float64(points[row, 1]), centers[center, 1])
    cosines = _compute_cosine(latitude) * _compute_cosine(centers[center, 0])
    north = math.sin(math.radians(latitude - centers[center, 0]) / 2)
    return 2 * EARTH_RADIUS_KM * math.sqrt(north**2 + cosines * math.sin(difference / 2) ** 2)


@kernel
def refine_distances(points: Array, centers: Array, distances: Array) -> None:
    """Recompute the short entries of `distances`, of shape (points, centers), in place."""
    flat = distances.reshape(-1)
    for start in range(0, len(flat), _BLOCK_SIZE):
        block = flat[start : start + _BLOCK_SIZE]
        short_count = 0
        for index in range(len(block)):
            short_count += block[index] < MAX_LENGTH
        for index in range(len(block) if short_count else 0):
            if block[index] < MAX_LENGTH:
                row, center = divmod(start + index, len(centers))
                block[index] = _compute_chord(points, row, centers, center)


@strict_kernel
def refine_offsets(points: Array, labels: Array, centers: Array, offsets: Array) -> None:
    """Recompute the short rows of `offsets`, from `brute_force.fill_tangents`, in place."""
    for row in range(len(points)):
        if offsets[row, 0] ** 2 + offsets[row, 1] ** 2 >= MAX_LENGTH**2:
            continue
        center = max(labels[row], 0)
        if points[row, 0] == centers[center, 0] and points[row, 1] == centers[center, 1]:
            offsets[row] = 0.0
            continue
        latitude = np.float64(points[row, 0])
        difference = _subtract_longitudes(np.float64(points[row, 1]), centers[center, 1])
        cosine = _compute_cosine(latitude)
        curvature = 2 * math.sin(math.radians(centers[center, 0])) * math.sin(difference / 2) ** 2
        north = math.radians(latitude - centers[center, 0]) + cosine * curvature
        offsets[row, 0] = EARTH_RADIUS_KM * cosine * math.sin(difference)
        offsets[row, 1] = EARTH_RADIUS_KM * north


@kernel
def refine_labels(
    points: Array, rows: Array, centers: Array, labels: Array, distances: Array
) -> None:
    """Recompute `labels` and `distances` at the `rows` from `find_inexact_rows`, in place."""
    order = np.argsort(centers[:, 0])
    ranks = np.argsort(order)
    for row in rows:
        start = ranks[labels[row]]
        distances[row] = _compute_chord(points, row, centers, labels[row])
        # No center is closer than its difference in latitude, which ends the scan on each side.
        radius = ROUNDING_MARGIN * math.degrees(distances[row] / EARTH_RADIUS_KM)
        for step in (-1, 1):
            for rank in range(start + step, len(order) if step > 0 else -1, step):
                center = order[rank]
                if step * (centers[center, 0] - points[row, 0]) > radius:
                    break
                distance = _compute_chord(points, row, centers, center)
                if (distance, center) < (distances[row], labels[row]):
                    distances[row] = distance
                    labels[row] = center


@kernel
def find_inexact_rows(points: Array, labels: Array, centers: Array, distances: Array) -> Array:
    """Return the indices of the points within `MAX_LENGTH` of their center, but not on it."""
    rows = np.empty(len(points), np.int64)
    row_count = 0
    for row in range(len(points)):
        if distances[row] < MAX_LENGTH:
            rows[row_count] = row
            row_count += (
                points[row, 0] != centers[labels[row], 0]
                or points[row, 1] != centers[labels[row], 1]
            )
    return rows[:row_count]
