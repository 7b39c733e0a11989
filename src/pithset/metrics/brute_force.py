"""Distances by subtraction, with SIMD across points.

A *block* stores points as columns, with shape (d, count). In this module, `centers` is always a
block, and `kind` is `EUCLIDEAN`, `MANHATTAN` or `HAVERSINE`. A *reduced distance* has the same
order as the distance, but is faster to compute: it is a sum of squares or of absolute values. For
great-circle distance, a block holds 3-D unit vectors, to which the Euclidean kernel applies.
"""

import math
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from pithset.metrics.rounding import EPSILON
from pithset.runtime import simd
from pithset.runtime.kernels import Array, inline_kernel, kernel

KINDS = range(3)  # The distances that the kernels implement.
EUCLIDEAN, MANHATTAN, HAVERSINE = KINDS
EARTH_RADIUS_KM = 6371.0088
_BLOCK_SIZE = 256  # Points per block, so that a block stays in the L1 cache.

# The C library's sin and asin would prevent vectorization. These series are accurate to 1e-15.
_SINE_COEFFICIENTS = np.array([(-1) ** n / math.factorial(2 * n + 1) for n in range(10, -1, -1)])
_ARCSINE_COEFFICIENTS = (
    Chebyshev.interpolate(lambda s: np.arcsin(np.sqrt(s)) / np.sqrt(s), 11, (0, 0.25))
    .convert(kind=Polynomial)
    .coef[::-1]
    .copy()
)


@inline_kernel
def _compute_sine(degrees: float) -> float:
    """Return the sine of an angle from -180 to 180 degrees."""
    angle = min(abs(degrees), 180 - abs(degrees)) * (math.pi / 180)
    series = 0.0
    for term in range(len(_SINE_COEFFICIENTS)):
        series = series * (angle * angle) + _SINE_COEFFICIENTS[term]
    return math.copysign(angle * series, degrees)


@inline_kernel
def compute_arc_length(squared_chord: float) -> float:
    """Return the great-circle distance in km between unit vectors with this squared chord."""
    sine = min(0.5 * np.sqrt(squared_chord), 1.0)
    square = sine * sine if sine <= 0.5 else 0.5 * (1 - sine)
    series = 0.0
    for term in range(len(_ARCSINE_COEFFICIENTS)):
        series = series * square + _ARCSINE_COEFFICIENTS[term]
    angle = sine * series if sine <= 0.5 else math.pi / 2 - 2 * np.sqrt(square) * series
    return 2 * EARTH_RADIUS_KM * angle


@kernel
def load_block(kind: int, points: Array, block: Array) -> None:
    """Transpose `points`, of shape (n, d), into the first n columns of `block`.

    For `HAVERSINE`, also convert latitude and longitude to unit vectors, in three rows.
    """
    for axis in range(points.shape[1]):
        for index in range(len(points)):
            block[axis, index] = points[index, axis]
    if kind == HAVERSINE:
        x = block[0]
        y = block[1]
        z = block[2]
        for index in range(len(points)):
            latitude = x[index]
            longitude = y[index] - 360 * np.rint(y[index] / 360)
            latitude_cosine = _compute_sine(90 - abs(latitude))
            x[index] = latitude_cosine * _compute_sine(90 - abs(longitude))
            y[index] = latitude_cosine * _compute_sine(longitude)
            z[index] = _compute_sine(latitude)


@inline_kernel
def _fill_reduced_distances(
    kind: int, sources: Array, column: int, targets: Array, count: int, reduced: Array
) -> None:
    """Fill `reduced[:count]`, from `sources[:, column]` to the first columns of `targets`."""
    for axis in range(len(targets)):
        origin = sources[axis, column]
        if kind == MANHATTAN:
            for index in range(count):
                offset = abs(targets[axis, index] - origin)
                reduced[index] = reduced[index] + offset if axis else offset
        else:
            for index in range(count):
                offset = targets[axis, index] - origin
                reduced[index] = reduced[index] + offset * offset if axis else offset * offset


@inline_kernel
def _convert_to_distances(kind: int, reduced: Array, count: int) -> None:
    """Convert `reduced[:count]` from reduced distances to distances, in place."""
    if kind == EUCLIDEAN:
        for index in range(count):
            reduced[index] = np.sqrt(reduced[index])
    elif kind == HAVERSINE:
        for index in range(count):
            reduced[index] = compute_arc_length(reduced[index])


@kernel
def fill_distance_matrix(kind: int, points: Array, centers: Array, distances: Array) -> None:
    """Fill `distances`, of shape (n, k), for the n rows of `points` and the block `centers`."""
    block = np.empty((len(centers), _BLOCK_SIZE), centers.dtype)
    count = centers.shape[1]
    for start in range(0, len(points), _BLOCK_SIZE):
        rows = points[start : start + _BLOCK_SIZE]
        load_block(kind, rows, block)
        for index in range(len(rows)):
            row = distances[start + index]
            _fill_reduced_distances(kind, block, index, centers, count, row)
            _convert_to_distances(kind, row, count)


@inline_kernel
def add_reduced_terms(kind: int, total: Any, a: Any, b: Any) -> Any:
    """Add the term of the reduced distance between `a` and `b` to `total`, in each SIMD lane."""
    return simd.add_absolute(total, a, b) if kind == MANHATTAN else simd.add_square(total, a, b)


@inline_kernel
def _update_minimum(reduced: Any, center: Any, minimum: Any, argmin: Any) -> tuple[Any, Any]:
    """Return the new `minimum` and `argmin` in each lane. A tie keeps the earlier center."""
    label = simd.splat(reduced, np.int32(center))
    argmin = simd.select_if_less(reduced, minimum, label, argmin)
    return simd.select_if_less(reduced, minimum, reduced, minimum), argmin


@inline_kernel
def _scan_centers(
    kind: int, block: Array, count: int, centers: Array, nearest: Array, next_points: Array
) -> None:
    """Find the nearest center of the first `count` points of `block`.

    `nearest[0]` receives the reduced distances, and `nearest[1]` the labels as floats. Four centers
    share each load of points, and the last center is repeated to complete its group. The minima
    stay in memory, which leaves the registers to the sums. Each step prefetches a part of
    `next_points`, so that memory access overlaps with arithmetic.
    """
    zero = simd.splat(block, 0)
    last = np.uint64(centers.shape[1] - 1)
    lane_count = simd.LANE_BYTES // block.itemsize
    for start in range(0, count, lane_count):
        simd.store(nearest, 0, start, simd.splat(block, np.inf))
        simd.store(nearest, 1, start, zero)
    group_count = (centers.shape[1] + 3) // 4
    step_bytes = lane_count * next_points.shape[1] * next_points.itemsize // group_count + 1
    prefetched_bytes = due_bytes = 0
    for group in range(group_count):
        a = np.uint64(4 * group)
        b = min(a + np.uint64(1), last)
        c = min(a + np.uint64(2), last)
        d = min(a + np.uint64(3), last)
        for start in range(0, count, lane_count):
            due_bytes += step_bytes
            while prefetched_bytes < due_bytes:
                simd.prefetch(next_points, prefetched_bytes)
                prefetched_bytes += simd.CACHE_LINE_BYTES
            sum_a = sum_b = sum_c = sum_d = zero
            for axis in range(len(centers)):
                points = simd.load(block, axis, start)
                sum_a = add_reduced_terms(kind, sum_a, points, simd.splat(points, centers[axis, a]))
                sum_b = add_reduced_terms(kind, sum_b, points, simd.splat(points, centers[axis, b]))
                sum_c = add_reduced_terms(kind, sum_c, points, simd.splat(points, centers[axis, c]))
                sum_d = add_reduced_terms(kind, sum_d, points, simd.splat(points, centers[axis, d]))
            minimum, argmin = simd.load(nearest, 0, start), simd.load(nearest, 1, start)
            minimum, argmin = _update_minimum(sum_a, a, minimum, argmin)
            minimum, argmin = _update_minimum(sum_b, b, minimum, argmin)
            minimum, argmin = _update_minimum(sum_c, c, minimum, argmin)
            minimum, argmin = _update_minimum(sum_d, d, minimum, argmin)
            simd.store(nearest, 0, start, minimum)
            simd.store(nearest, 1, start, argmin)


@kernel
def label_points(kind: int, points: Array, centers: Array, labels: Array, costs: Array) -> None:
    """Fill `labels` and `costs`, of shape (n,), with each point's nearest center and distance."""
    # The padding keeps the rows of the block from mapping to the same cache sets.
    block = np.zeros((len(centers), _BLOCK_SIZE + 16), centers.dtype)
    nearest = np.empty((2, _BLOCK_SIZE), centers.dtype)
    for start in range(0, len(points), _BLOCK_SIZE):
        rows = points[start : start + _BLOCK_SIZE]
        block_labels = labels[start : start + _BLOCK_SIZE]
        block_costs = costs[start : start + _BLOCK_SIZE]
        load_block(kind, rows, block)
        next_points = points[start + _BLOCK_SIZE :]
        if kind == MANHATTAN:  # A constant `kind` removes the branch from the inner loop.
            _scan_centers(MANHATTAN, block, len(rows), centers, nearest, next_points)
        else:
            _scan_centers(EUCLIDEAN, block, len(rows), centers, nearest, next_points)
        for index in range(len(rows)):
            block_costs[index] = nearest[0, index]
            block_labels[index] = nearest[1, index]
        _convert_to_distances(kind, block_costs, len(rows))


@kernel
def label_items(
    kind: int,
    locations: Array,
    starts: Array,
    probabilities: Array,
    centers: Array,
    labels: Array,
    costs: Array,
) -> None:
    """Like `label_points`, for uncertain items in the layout of `Items`.

    The expected distance from an item X is computed only for the centers c that two lower bounds
    do not exclude. Here b is the center that is nearest to the item's mean.

    - Jensen's inequality: E d(X, c) >= d(E X, c).
    - The triangle inequality: E d(X, c) >= d(b, c) - E d(X, b).
    """
    dimension, k = centers.shape
    max_width = max(k, (starts[1:] - starts[:-1]).max())
    block = np.empty((dimension, max_width))
    mean = np.empty((dimension, 1))
    scratch = np.empty(max_width)
    lower_bounds = np.empty(k)
    for item in range(len(labels)):
        weights = probabilities[starts[item] : starts[item + 1]]
        load_block(kind, locations[starts[item] : starts[item + 1]], block)
        magnitude = 0.0
        for axis in range(dimension):
            shift = 0.0
            for index in range(len(weights)):
                shift += weights[index] * (block[axis, index] - block[axis, 0])
            mean[axis, 0] = block[axis, 0] + shift
            magnitude += abs(block[axis, 0]) + abs(shift)
        # The mean's rounding error grows with the coordinates, not with the distances.
        tolerance = (len(weights) + 4) * EPSILON * magnitude
        tolerance *= EARTH_RADIUS_KM if kind == HAVERSINE else 1.0
        _fill_distances(kind, mean, 0, centers, k, lower_bounds)
        best = 0
        for center in range(k):
            if lower_bounds[center] < lower_bounds[best]:
                best = center
        cost = _compute_expected_distance(kind, centers, best, block, weights, scratch)
        lower_bounds[best] = np.inf
        candidate_count = 0
        for center in range(k):
            candidate_count += lower_bounds[center] <= cost + tolerance
        if candidate_count:
            _fill_distances(kind, centers, best, centers, k, scratch)
            for center in range(k):
                lower_bounds[center] = max(lower_bounds[center], scratch[center] - cost)
            for center in range(k):
                if lower_bounds[center] <= cost + tolerance:
                    candidate_cost = _compute_expected_distance(
                        kind, centers, center, block, weights, scratch
                    )
                    if candidate_cost < cost or (candidate_cost == cost and center < best):
                        best = center
                        cost = candidate_cost
        labels[item] = best
        costs[item] = cost


@kernel
def _fill_distances(
    kind: int, sources: Array, column: int, targets: Array, count: int, out: Array
) -> None:
    _fill_reduced_distances(kind, sources, column, targets, count, out)
    _convert_to_distances(kind, out, count)


@kernel
def _compute_expected_distance(
    kind: int, centers: Array, center: int, block: Array, probabilities: Array, scratch: Array
) -> float:
    """Return the expected distance to `centers[:, center]` from the item loaded in `block`."""
    _fill_distances(kind, centers, center, block, len(probabilities), scratch)
    total = 0.0
    for index in range(len(probabilities)):
        total += probabilities[index] * scratch[index]
    return total


@kernel
def fill_tangents(points: Array, labels: Array, frames: Array, offsets: Array) -> None:
    """Apply the sphere's logarithm map, at the center of each point.

    `offsets`, of shape (n, 2), receives each point's position in km east and north of its center.
    `frames`, of shape (k, 3, 3), holds each center's unit vector and its east and north directions.
    """
    block = np.empty((3, _BLOCK_SIZE))
    reduced = np.empty(_BLOCK_SIZE)
    for start in range(0, len(points), _BLOCK_SIZE):
        rows = points[start : start + _BLOCK_SIZE]
        out = offsets[start : start + _BLOCK_SIZE]
        load_block(HAVERSINE, rows, block)
        for index in range(len(rows)):
            center = max(labels[start + index], 0)
            reduced_distance = east = north = 0.0
            for axis in range(3):
                difference = block[axis, index] - frames[center, 0, axis]
                reduced_distance += difference * difference
                east += difference * frames[center, 1, axis]
                north += difference * frames[center, 2, axis]
            reduced[index] = reduced_distance
            block[0, index] = east
            block[1, index] = north
        _convert_to_distances(HAVERSINE, reduced, len(rows))
        for index in range(len(rows)):
            east = block[0, index]
            north = block[1, index]
            length = np.sqrt(east * east + north * north)
            # At the antipode every direction is equivalent, so east is used.
            out[index, 0] = reduced[index] * (east / length if length > 0 else 1.0)
            out[index, 1] = reduced[index] * (north / length if length > 0 else 0.0)
