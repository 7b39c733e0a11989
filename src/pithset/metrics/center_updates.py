"""Kernels that compute cluster centers from `points` (n, d) and their assignment.

The assignment is either `labels`, of which negative ones are skipped, or the `order` and `starts`
from `sort_by_label`.
"""

import numpy as np

from pithset.data.groups import select_weighted
from pithset.metrics.row_kernels import compute_squared_distance
from pithset.runtime.kernels import Array, kernel
from pithset.runtime.threads import split_rows

# For smaller chunks, merging their sums takes more time than threads save.
_MIN_CHUNK_WORK = 600_000
_MIN_ROWS_PER_CENTER = 16
_MAX_BALL_ITERATIONS = 300
_BALL_TOLERANCE = 1e-13  # Relative to the squared radius, and slightly above rounding error.


@kernel
def fill_coordinate_medians(
    points: Array, weights: Array, order: Array, starts: Array, centers: Array
) -> None:
    """Set each row of `centers` to its cluster's weighted median along each axis.

    A cluster of weight 0 keeps its center. `order` is permuted within each cluster.
    """
    for center in range(len(centers)):
        rows = order[starts[center] : starts[center + 1]]
        keys = np.empty(len(rows))
        half_weight = 0.0
        for row in rows:
            half_weight += weights[row] / 2
        for axis in range(centers.shape[1] if half_weight > 0 else 0):
            for position in range(len(rows)):
                keys[position] = points[rows[position], axis]
            centers[center, axis] = keys[
                select_weighted(keys, rows, weights, 0, len(rows), half_weight)
            ]


def split_accumulation(row_count: int, centers: Array, row_work: float) -> list[slice]:
    """Split the rows of a pass in which each chunk has its own sums for all `centers`."""
    min_rows = max(_MIN_ROWS_PER_CENTER * len(centers), int(_MIN_CHUNK_WORK / row_work))
    return split_rows(row_count, row_work, min_rows)


@kernel
def add_offsets(points: Array, weights: Array, labels: Array, centers: Array, sums: Array) -> None:
    """Add the weighted offsets from centers to their points to `sums`, of shape (k, d)."""
    for row in range(len(points)):
        if labels[row] >= 0:
            center = np.uint64(labels[row])
            weight = weights[row]
            for axis in range(points.shape[1]):
                sums[center, axis] += weight * (points[row, axis] - centers[center, axis])


@kernel
def add_moments(
    points: Array, weights: Array, labels: Array, centers: Array, use_signs: bool, sums: Array
) -> None:
    """Add the weighted directions and offsets from centers to their points to `sums` (k, 2, d).

    `sums[c, 0]` receives the directions and `sums[c, 1]` the offsets. A direction is a unit vector,
    or with `use_signs` a vector of signs, as Manhattan distance requires.
    """
    for row in range(len(points)):
        center = labels[row]
        weight = weights[row]
        if center < 0:
            continue
        distance = np.sqrt(compute_squared_distance(points, row, centers, center))
        scale = 1 / distance if distance > 0 else 0.0
        for axis in range(points.shape[1]):
            offset = points[row, axis] - centers[center, axis]
            sums[center, 0, axis] += weight * (np.sign(offset) if use_signs else offset * scale)
            sums[center, 1, axis] += weight * offset


@kernel
def fill_enclosing_centers(points: Array, order: Array, starts: Array, centers: Array) -> None:
    """Set each row of `centers` to the center of its cluster's minimum enclosing Euclidean ball.

    The center is always a convex combination of the cluster's points. Each iteration moves weight
    from the nearest point with a positive coefficient to the farthest point. At the optimum, these
    two are equally distant. An empty cluster keeps its center.
    """
    for cluster in range(len(centers)):
        rows = order[starts[cluster] : starts[cluster + 1]]
        center = centers[cluster]
        coefficients = np.zeros(len(rows))
        for axis in range(len(center) if len(rows) else 0):
            coefficients[0] = 1.0
            center[axis] = points[rows[0], axis]
        for _ in range(_MAX_BALL_ITERATIONS if len(rows) else 0):
            farthest = 0
            nearest = 0
            max_square = 0.0
            min_square = np.inf
            for index in range(len(rows)):
                square = compute_squared_distance(points, rows[index], centers, cluster)
                if square > max_square:
                    farthest = index
                    max_square = square
                if square < min_square and coefficients[index] > 0:
                    nearest = index
                    min_square = square
            if max_square - min_square <= _BALL_TOLERANCE * max_square:
                break
            pair_square = compute_squared_distance(points, rows[farthest], points, rows[nearest])
            step = min(coefficients[nearest], (max_square - min_square) / (2 * pair_square))
            coefficients[farthest] += step
            coefficients[nearest] -= step
            for axis in range(len(center)):
                center[axis] += step * (points[rows[farthest], axis] - points[rows[nearest], axis])
