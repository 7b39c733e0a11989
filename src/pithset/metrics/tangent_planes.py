"""Planes below a cost, and the expected excess of a linear function over a cell.

Each cost is a convex function f of the offset from a point to a center, in the coordinates of
`Metric.compute_embedding`. A *plane* at an offset o is a height h, a slope s and a direction e of
length at most 1, such that f(o + z) >= h + s e.z for every z. docs/guarantees.md has the proofs.
"""

import numpy as np

from pithset.metrics.brute_force import (
    EARTH_RADIUS_KM,
    HAVERSINE,
    KINDS,
    MANHATTAN,
    compute_arc_length,
)
from pithset.metrics.rounding import EPSILON, MIN_DISTANCE
from pithset.runtime.kernels import inline_kernel

SQUARED = len(KINDS)  # The kind of the squared Euclidean distance.
# A computed plane is within PLANE_ERROR * (h + s |z|) of a valid one. This allows for the sphere,
# whose slopes are up to 7.1 with a relative error of 30 EPSILON.
PLANE_ERROR = 512 * EPSILON
# The slope of arcsin is infinite at 1, so the arc is continued by its tangent from this chord on.
_MAX_CHORD = 0.99 * 2 * EARTH_RADIUS_KM
_SHAPE_ERROR = 64 * EPSILON  # Bounds the rounding error of a variance in units of the radius.


@inline_kernel
def compute_plane(
    kind: int, x: float, y: float, z: float
) -> tuple[float, float, float, float, float]:
    """Return the height, the slope and the direction of a plane at the offset (x, y, z)."""
    if kind == MANHATTAN:
        sign_x = 1.0 * (x > 0) - 1.0 * (x < 0)
        sign_y = 1.0 * (y > 0) - 1.0 * (y < 0)
        sign_z = 1.0 * (z > 0) - 1.0 * (z < 0)
        slope = np.sqrt(max(abs(sign_x) + abs(sign_y) + abs(sign_z), 1.0))
        scale = 1 / slope
        return abs(x) + abs(y) + abs(z), slope, scale * sign_x, scale * sign_y, scale * sign_z
    height = np.sqrt(x * x + y * y + z * z)
    # A norm that underflows would give a direction longer than 1, so its plane is 0.
    scale = 1 / height if height > MIN_DISTANCE else 0.0
    height = height if height > MIN_DISTANCE else 0.0
    slope = 1.0
    if kind == SQUARED:
        slope = 2 * height
        height *= height
    elif kind == HAVERSINE:
        chord = min(height, _MAX_CHORD)
        square = (chord * (1 / EARTH_RADIUS_KM)) ** 2
        slope = 1 / np.sqrt(1 - 0.25 * square)
        height = compute_arc_length(square) + slope * (height - chord)
    return height, slope, scale * x, scale * y, scale * z


@inline_kernel
def compute_deviation(
    x: float, y: float, z: float, xx: float, xy: float, xz: float, yy: float, yz: float, zz: float
) -> float:
    """Bound a cell's standard deviation along (x, y, z), as a fraction of its radius.

    The other arguments are the entries of the covariance, in units of the radius.
    """
    variance = x * (xx * x + 2 * (xy * y + xz * z)) + y * (yy * y + 2 * yz * z) + zz * z * z
    return np.sqrt(min(max(variance, 0.0) + _SHAPE_ERROR, 1.0))  # type: ignore[no-any-return]


@inline_kernel
def compute_hinge_slopes(deviation: float) -> tuple[float, float]:
    """Return the slopes that `bound_hinge` takes, for a result of `compute_deviation`."""
    variance = deviation * deviation
    scale = 1 / ((1 + deviation) * (1 + variance))
    return deviation * (1 + variance) * scale, variance * (1 + deviation) * scale


@inline_kernel
def bound_hinge(
    value: float, radius: float, deviation: float, inner_slope: float, outer_slope: float
) -> float:
    """Bound E max(`value` + Z, 0) from above.

    Z has mean 0, is at most `radius` in magnitude, and has a standard deviation of at most
    `deviation` * `radius`.
    """
    distance = abs(value)
    inner = 0.5 * deviation * radius - inner_slope * distance
    return max(value, 0.0) + max(max(inner, outer_slope * (radius - distance)), 0.0)
