"""Euclidean distance matrices in high dimension, computed with BLAS.

The expansion |x - c|^2 = |x|^2 - 2 x.c + |c|^2 suffers from cancellation if x and c are much closer
to each other than to the origin. The origin is therefore moved among the centers, and any entry
that may still be inaccurate is recomputed by subtraction.
"""

import numpy as np

from pithset.metrics.rounding import EPSILON
from pithset.metrics.row_kernels import choose_origin, compute_squared_distance
from pithset.runtime.kernels import Array, kernel

_MIN_SQUARE_RATIO = 1e-4  # Below this fraction of |x|^2, a squared distance is recomputed.
_MIN_ERROR_MULTIPLE = 1e4  # So is one that is below this multiple of its rounding error.
_BLOCK_ENTRIES = 32_768  # A block of points and its distances should fit in the L2 cache.


def compute_relative_error(dimension: int) -> float:
    """The worst-case relative error of a float64 distance from `fill_distance_matrix`.

    The square is off by at most (dimension + 4) EPSILON / 2 times (|x| + |c|)^2, which is at
    most (2 |x| + distance)^2, or about 4 / _MIN_SQUARE_RATIO times the square.
    """
    return 2 * (dimension + 4) * EPSILON / _MIN_SQUARE_RATIO


@kernel
def _prepare_centers(centers: Array) -> tuple[Array, Array, Array, float]:
    """Precompute the terms that depend only on `centers`, of shape (k, d).

    Return the new origin o, repeated for a block of rows and flattened; -2 (c - o), of shape (k,
    d); |c - o|^2, of shape (k,); and the typical relative error of a dot product.
    """
    k, dimension = centers.shape
    block_size = min(max(_BLOCK_ENTRIES // (k + dimension), 64), 256)
    tiled_origin = np.empty((block_size, dimension), centers.dtype)
    scaled_centers = np.empty_like(centers)
    squared_norms = np.zeros(k, centers.dtype)
    origin = choose_origin(centers)
    for row in range(block_size):
        for axis in range(dimension):
            tiled_origin[row, axis] = origin[axis]
    for center in range(k):
        squared_norm = 0.0
        for axis in range(dimension):
            offset = centers[center, axis] - origin[axis]
            scaled_centers[center, axis] = -2 * offset
            squared_norm += offset * offset
        squared_norms[center] = squared_norm
    return (
        tiled_origin.reshape(-1),
        scaled_centers,
        squared_norms,
        np.finfo(centers.dtype).eps * (2 + dimension**0.5),
    )


@kernel
def _subtract_origin(points: Array, tiled_origin: Array, buffer: Array) -> Array:
    """Return `points` minus the origin, stored in `buffer`. One flat loop vectorizes best."""
    flat = points.reshape(-1)
    for index in range(len(flat)):
        buffer[index] = flat[index] - tiled_origin[index]
    return buffer[: len(flat)].reshape(points.shape)


@kernel
def fill_distance_matrix(points: Array, centers: Array, distances: Array) -> None:
    """Fill `distances`, of shape (n, k), for `points` (n, d) and `centers` (k, d).

    In practice the relative error is at most about 1e-4 in float32 and 1e-11 in float64. An entry
    of -1 temporarily marks a distance that must be recomputed.
    """
    tiled_origin, scaled_centers, squared_norms, product_error = _prepare_centers(centers)
    block_size = len(tiled_origin) // points.shape[1]
    buffer = np.empty_like(tiled_origin)
    for start in range(0, len(points), block_size):
        part = points[start : start + block_size]
        out = distances[start : start + block_size]
        centered = _subtract_origin(part, tiled_origin, buffer)
        np.dot(centered, scaled_centers.T, out)
        for row in range(len(part)):
            squared_norm = out.dtype.type(0)
            for axis in range(points.shape[1]):
                squared_norm += centered[row, axis] * centered[row, axis]
            threshold = out.dtype.type(
                squared_norm * max(_MIN_ERROR_MULTIPLE * product_error, _MIN_SQUARE_RATIO)
            )
            inexact_count = 0
            for center in range(len(centers)):
                square = out[row, center] + squared_norms[center] + squared_norm
                inexact_count += square <= threshold
                out[row, center] = np.sqrt(square) if square > threshold else out.dtype.type(-1)
            if inexact_count:
                for center in range(len(centers)):
                    if out[row, center] < 0:
                        exact_square = compute_squared_distance(part, row, centers, center)
                        out[row, center] = np.sqrt(exact_square)
