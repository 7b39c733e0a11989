"""Nearest-center search in high dimension, pruned by lower bounds from 16-bit arithmetic.

Points and centers are shifted to a common origin, scaled to length L and rounded to int16, whose
dot products are faster than those of float32. Rounding moves a vector by at most sqrt(d) / 2, so
the error of a product is at most about L sqrt(d). This gives a lower bound on each squared
distance. Only the centers whose bound does not exceed a known distance are measured exactly.

With a `Projection`, the bounds are computed from the rows' sketches, which are much shorter.
"""

from typing import Any, NamedTuple

import numpy as np

from pithset.metrics.projection import Projection
from pithset.metrics.row_kernels import choose_origin, compute_squared_distance
from pithset.runtime import simd
from pithset.runtime.kernels import Array, get_readonly_view, inline_kernel, kernel

_QUANTIZED_LENGTH = 32_000  # L, slightly below the maximum of int16.
_LANE_COUNT = simd.LANE_BYTES // 4
_BLOCK_SIZE = 16  # Points per block. It must be a multiple of 4.
_MAX_SQUARE = 1e30  # Above it, or below its inverse, a squared norm is unreliable in float32.
_TINY_ROW_MARGIN = 1e-13  # Covers the omitted products of a row that is too short to quantize.


class QuantizedCenters(NamedTuple):
    """Centers in the form that `label_points` requires.

    Attributes
    ----------
    centers : ndarray of shape (k, d)
        The exact centers.
    origin : ndarray of shape (d,)
        It is subtracted from centers and points. Here and below, d is the length of a sketch.
    sketch_error : float
        The `distance_error` of the projection, or 0 if rows serve as their own sketches.
    scale : ndarray of shape (1,)
        The factor that makes the largest shifted coordinate of a center 1 in magnitude.
    panels : ndarray of shape (panel_count * ceil(d / 2), _LANE_COUNT)
        Pairs of int16 coordinates, viewed as int32. A panel holds `_LANE_COUNT` centers as columns.
    norms : ndarray of shape (2, panel_count * _LANE_COUNT)
        The squared norms, which are inf for padding, and -2 times the lengths of one int16 step.
    """

    centers: Array
    origin: Array
    sketch_error: float
    scale: Array
    panels: Array
    norms: Array


@kernel
def _quantize_rows(
    points: Array, origin: Array, sketch_error: float, scale: Array, quantized: Array, norms: Array
) -> None:
    """Write `points` (n, d) to the int16 rows of `quantized`.

    `norms[0]` receives lower bounds on the squared norms, and `norms[1]` the lengths of one int16
    step. A row that is out of range gets step 0 and a negative squared norm, which keeps its bounds
    valid.
    """
    shifted = np.empty(len(origin), np.float32)
    factor = scale[0]
    # Squared norms are reduced to cover their rounding error in float32.
    rounding_factor = 1 - (len(origin) + 32) * np.finfo(np.float32).eps / 4 - sketch_error
    for row in range(len(points)):
        square = np.float32(0)
        for axis in range(len(origin)):
            shifted[axis] = np.float32((points[row, axis] - origin[axis]) * factor)
            square += shifted[axis] * shifted[axis]
        if square > _MAX_SQUARE:
            norms[0, row] = -_MAX_SQUARE
            norms[1, row] = 0
        elif square < 1 / _MAX_SQUARE:
            norms[0, row] = -_TINY_ROW_MARGIN
            norms[1, row] = 0
        else:
            multiplier = np.float32(_QUANTIZED_LENGTH) / np.sqrt(square)
            norms[0, row] = rounding_factor * square
            norms[1, row] = np.float32(1) / multiplier
            for axis in range(len(origin)):
                quantized[row, axis] = np.int32(np.rint(shifted[axis] * multiplier))


def quantize_centers(centers: Array, projection: Projection | None) -> QuantizedCenters:
    """Prepare `centers`, a C-order array of shape (k, d), for `label_points`."""
    sketches = _sketch_rows(centers, projection)
    k, dimension = sketches.shape
    origin = choose_origin(centers) if projection is None else np.zeros(dimension, centers.dtype)
    sketch_error = 0.0 if projection is None else projection.distance_error
    max_offset = max(float(np.abs(sketches - origin).max()), np.finfo(centers.dtype).tiny ** 0.5)
    scale = np.array([1 / max_offset], centers.dtype)
    panel_count = -(-k // _LANE_COUNT)
    quantized = np.zeros((panel_count * _LANE_COUNT, dimension + dimension % 2), np.int16)
    norms = np.zeros((2, len(quantized)), np.float32)
    _quantize_rows(sketches, origin, sketch_error, scale, quantized, norms)
    norms[0, k:] = np.inf
    norms[1] *= -2
    panels = quantized.view(np.int32).reshape(panel_count, _LANE_COUNT, -1).transpose(0, 2, 1)
    panel_rows = np.ascontiguousarray(panels).reshape(-1, _LANE_COUNT)
    return QuantizedCenters(centers, origin, sketch_error, scale, panel_rows, norms)


def _sketch_rows(rows: Array, projection: Projection | None) -> Array:
    return get_readonly_view(rows if projection is None else projection.sketch_rows(rows))


@inline_kernel
def _store_bounds(
    products: Any, row: int, first: int, point_norms: Array, norms: Array, bounds: Array
) -> None:
    """Convert one point's integer `products` with the panel at column `first` to `bounds`."""
    steps = simd.multiply(simd.load(norms, 1, first), simd.splat(point_norms, point_norms[1, row]))
    simd.store(bounds, row, first, simd.add_scaled(simd.load(norms, 0, first), products, steps))


@kernel
def _fill_lower_bounds(
    pairs: Array, point_norms: Array, table: QuantizedCenters, bounds: Array, next_points: Array
) -> None:
    """Fill `bounds`, of shape (_BLOCK_SIZE, padded k), with lower bounds on |c|^2 - 2 x.c.

    `pairs` holds the quantized points x, viewed as int32. Four points share each load of centers.
    `next_points` is prefetched, so that memory access overlaps with arithmetic.
    """
    panels = table.panels
    norms = table.norms
    width = pairs.shape[1]
    # Each sum starts at a bound on its quantization error, so it overestimates the product.
    error_margin = simd.splat(pairs, int(1.03 * _QUANTIZED_LENGTH * np.sqrt(2 * width) + width))
    panel_count = len(panels) // width
    prefetched = 0
    prefetch_bytes = next_points.size * next_points.itemsize // (panel_count * _BLOCK_SIZE // 4)
    for panel in range(panel_count):
        for row in range(0, _BLOCK_SIZE, 4):
            for byte in range(prefetched, prefetched + prefetch_bytes, simd.CACHE_LINE_BYTES):
                simd.prefetch(next_points, byte)
            prefetched += prefetch_bytes
            i = np.uint64(row)
            a = b = c = d = error_margin
            for pair in range(width):
                centers = simd.load(panels, panel * width + pair, 0)
                a = simd.add_pairs(a, centers, simd.splat(pairs, pairs[i, pair]))
                b = simd.add_pairs(b, centers, simd.splat(pairs, pairs[i + np.uint64(1), pair]))
                c = simd.add_pairs(c, centers, simd.splat(pairs, pairs[i + np.uint64(2), pair]))
                d = simd.add_pairs(d, centers, simd.splat(pairs, pairs[i + np.uint64(3), pair]))
            _store_bounds(a, row, panel * _LANE_COUNT, point_norms, norms, bounds)
            _store_bounds(b, row + 1, panel * _LANE_COUNT, point_norms, norms, bounds)
            _store_bounds(c, row + 2, panel * _LANE_COUNT, point_norms, norms, bounds)
            _store_bounds(d, row + 3, panel * _LANE_COUNT, point_norms, norms, bounds)


@inline_kernel
def _find_argmin(bounds: Array, row: int) -> int:
    """Return the index of a minimum of `bounds[row]`."""
    minimum = simd.splat(bounds, np.inf)
    for first in range(0, bounds.shape[1], _LANE_COUNT):
        values = simd.load(bounds, row, first)
        minimum = simd.select_if_less(values, minimum, values, minimum)
    minimum = simd.splat(bounds, simd.reduce_minimum(minimum))
    index = 0
    for first in range(0, bounds.shape[1], _LANE_COUNT):
        bits = simd.compare_less_equal(simd.load(bounds, row, first), minimum)
        index = first + simd.find_first_set_bit(bits) if bits else index
    return index


@inline_kernel
def _compute_limit(scaled_square: float, point_norms: Array, row: int) -> Any:
    """Return the largest bound of a center within the given distance, in every lane."""
    return simd.splat(point_norms, min(scaled_square - point_norms[0, row], _MAX_SQUARE))


def label_points(
    points: Array,
    projection: Projection | None,
    table: QuantizedCenters,
    labels: Array,
    costs: Array,
) -> None:
    """Fill `labels` and `costs`, of shape (n,), with each point's nearest center and distance.

    `table` must have been built with the same `projection`. Ties go to the lowest index.
    """
    _label_points(points, _sketch_rows(points, projection), table, labels, costs)


@kernel
def _label_points(
    points: Array, sketches: Array, table: QuantizedCenters, labels: Array, costs: Array
) -> None:
    """Measure the center of lowest bound, and then those whose bound is within that distance."""
    centers = table.centers
    scale = np.float64(table.scale[0])
    quantized = np.zeros((_BLOCK_SIZE, len(table.origin) + len(table.origin) % 2), np.int16)
    pairs = quantized.view(np.int32)
    point_norms = np.zeros((2, _BLOCK_SIZE), np.float32)
    bounds = np.empty((_BLOCK_SIZE, table.norms.shape[1]), np.float32)
    for start in range(0, len(points), _BLOCK_SIZE):
        rows = points[start : start + _BLOCK_SIZE]
        block = sketches[start : start + _BLOCK_SIZE]
        _quantize_rows(block, table.origin, table.sketch_error, table.scale, quantized, point_norms)
        _fill_lower_bounds(
            pairs, point_norms, table, bounds, points[start + _BLOCK_SIZE : start + 2 * _BLOCK_SIZE]
        )
        for row in range(len(rows)):
            labels[start + row] = _find_argmin(bounds, row)
        for row in range(len(rows)):
            costs[start + row] = compute_squared_distance(rows, row, centers, labels[start + row])
        for row in range(len(rows)):
            initial = labels[start + row]
            square = costs[start + row]
            best = initial
            limit = _compute_limit(square * scale * scale, point_norms, row)
            for first in range(0, bounds.shape[1], _LANE_COUNT):
                bits = simd.compare_less_equal(simd.load(bounds, row, first), limit)
                # Clear the bit of `initial`, whose distance is already known.
                bits &= ~(
                    np.int64(initial // _LANE_COUNT == first // _LANE_COUNT)
                    << (initial % _LANE_COUNT)
                )
                while bits:
                    center = first + simd.find_first_set_bit(bits)
                    bits = bits & (bits - 1)
                    candidate_square = compute_squared_distance(rows, row, centers, center)
                    if candidate_square < square or (candidate_square == square and center < best):
                        best = center
                        square = candidate_square
                        limit = _compute_limit(square * scale * scale, point_norms, row)
            labels[start + row] = best
            costs[start + row] = np.sqrt(square)
