"""Distances from each point to a short list of centers, with SIMD along the rows."""

from typing import Any

import numpy as np

from pithset.metrics.brute_force import EUCLIDEAN, MANHATTAN, add_reduced_terms
from pithset.runtime import simd
from pithset.runtime.kernels import Array, inline_kernel, kernel


@inline_kernel
def _compute_four_distances(
    kind: int, points: Array, row: int, centers: Array, indices: Any
) -> tuple[float, float, float, float]:
    """Return the reduced distances to the four centers at `indices`, which share each load."""
    a = b = c = d = simd.splat(points, 0)
    for start in range(0, points.shape[1], simd.LANE_BYTES // points.itemsize):
        point = simd.load_padded(points, row, start, 0)
        a = add_reduced_terms(kind, a, point, simd.load_padded(centers, indices[0], start, 0))
        b = add_reduced_terms(kind, b, point, simd.load_padded(centers, indices[1], start, 0))
        c = add_reduced_terms(kind, c, point, simd.load_padded(centers, indices[2], start, 0))
        d = add_reduced_terms(kind, d, point, simd.load_padded(centers, indices[3], start, 0))
    return simd.reduce_sum(a), simd.reduce_sum(b), simd.reduce_sum(c), simd.reduce_sum(d)


@kernel
def fill_distances(
    kind: int,
    points: Array,
    rows: Array,
    labels: Array,
    centers: Array,
    neighbors: Array,
    distances: Array,
) -> None:
    """Set `distances[i, j]` to the distance from point i to center `neighbors[labels[i], j]`.

    Only `rows` are filled. They should be sorted by label, so that the centers stay in the cache.
    `kind` is `EUCLIDEAN` or `MANHATTAN`, and `points` and `centers` have the same dtype.
    """
    row_bytes = points.shape[1] * points.itemsize
    last = neighbors.shape[1] - 1
    for position in range(len(rows)):
        row = rows[position]
        label = labels[row]
        next_start = rows[min(position + 2, len(rows) - 1)] * row_bytes
        for byte in range(next_start, next_start + row_bytes, simd.CACHE_LINE_BYTES):
            simd.prefetch(points, byte)
        for first in range(0, last + 1, 4):
            indices = (
                neighbors[label, first],
                neighbors[label, min(first + 1, last)],
                neighbors[label, min(first + 2, last)],
                neighbors[label, min(first + 3, last)],
            )
            if kind == MANHATTAN:  # A constant `kind` removes the branch from the inner loop.
                sums = _compute_four_distances(MANHATTAN, points, row, centers, indices)
            else:
                sums = _compute_four_distances(EUCLIDEAN, points, row, centers, indices)
            for column in range(first, min(first + 4, last + 1)):
                total = sums[column - first]
                distances[row, column] = total if kind == MANHATTAN else np.sqrt(total)
