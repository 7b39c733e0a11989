"""Small kernels on rows of coordinates, which other kernels call."""

from typing import Any

import numpy as np

from pithset.data.groups import compute_median_of_three
from pithset.runtime.kernels import Array, inline_reduction, kernel


@inline_reduction
def compute_squared_distance(points: Array, row: int, others: Array, other: Any) -> float:
    """Return the squared distance from `points[row]` to `others[other]`, in the wider dtype."""
    total = points.dtype.type(0) * others.dtype.type(0)
    for axis in range(points.shape[1]):
        step = points[row, axis] - others[other, axis]
        total += step * step
    return total  # type: ignore[no-any-return]


@kernel
def choose_origin(centers: Array) -> Array:
    """Return the coordinate-wise median of three centers, which one outlier cannot displace."""
    origin = np.empty(centers.shape[1], centers.dtype)
    for axis in range(len(origin)):
        origin[axis] = compute_median_of_three(
            centers[0, axis], centers[len(centers) // 2, axis], centers[-1, axis]
        )
    return origin
