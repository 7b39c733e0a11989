"""Certified bounds on the cost of the points in cells. docs/guarantees.md has the proofs."""

import numpy as np

from pithset.coresets.cells import MAX_DIMENSION, Cells, compute_distance_error, pad_axes
from pithset.metrics.brute_force import EARTH_RADIUS_KM, HAVERSINE, MANHATTAN
from pithset.metrics.coordinate import CoordinateMetric
from pithset.metrics.rounding import MIN_DISTANCE, ErrorBound
from pithset.metrics.tangent_planes import (
    PLANE_ERROR,
    SQUARED,
    bound_hinge,
    compute_deviation,
    compute_hinge_slopes,
    compute_plane,
)
from pithset.objectives.base import Objective
from pithset.objectives.solution import build_solution
from pithset.runtime.kernels import Array, strict_kernel
from pithset.runtime.threads import map_chunks

_PAIR_WORK = 15  # Estimated nanoseconds per cell and center.
_QUARTER_CHORD = 1.414 * EARTH_RADIUS_KM  # Up to here, the arc is concave in the squared chord.
_OUTLIER_WEIGHT_TOLERANCE = 1e-11  # Exceeds the error of the served weight in `build_solution`.


def get_plane_kind(objective: Objective) -> int:
    """Return the `kind` of `compute_plane` for the cost of `objective`."""
    assert isinstance(objective.metric, CoordinateMetric)
    return SQUARED if objective.power == 2 else objective.metric.kernel_kind


def bound_cost_above(
    objective: Objective, cells: Cells, centers: Array, outliers: float = 0.0
) -> float:
    """Return an upper bound on the cost of the cells' points under `centers`."""
    labels = objective.find_nearest_centers(cells.points, centers)[0]
    costs = _bound_assigned_costs(objective, cells, centers[labels])
    error = _compute_sum_error(objective, cells)
    # Removing a fraction of every point in a cell is a valid choice of outliers.
    outliers = max(0.0, outliers - 4 * error.relative - _OUTLIER_WEIGHT_TOLERANCE)
    return error.round_up(build_solution(cells.points, centers, labels, costs, outliers).cost)


def bound_cost_below(objective: Objective, cells: Cells, centers: Array) -> float:
    """Return a lower bound on the cost of the cells' points under `centers`."""
    metric, moments = objective.metric, cells.moments
    assert isinstance(metric, CoordinateMetric)
    means = pad_axes(moments.means)
    shapes = moments.compute_shapes()
    radii = np.array(moments.radii)
    drifts = moments.drifts + metric.embedding_error
    anchors = pad_axes(metric.compute_embedding(centers, centers[:0]))
    kind = get_plane_kind(objective)
    costs = np.empty(len(means))
    map_chunks(
        lambda rows: _fill_minimum_costs(
            kind, means[rows], shapes[rows], radii[rows], drifts[rows], anchors, costs[rows]
        ),
        len(means),
        _PAIR_WORK * len(centers),
    )
    total = cells.points.compute_weighted_sum(costs)
    return _compute_sum_error(objective, cells).round_down(total) if total < np.inf else 0.0


def bound_displacement(objective: Objective, cells: Cells) -> float:
    """Return an upper bound on the cost of assigning every point to its cell's location."""
    costs = _bound_assigned_costs(objective, cells, cells.points.locations)
    if not costs.any():
        return 0.0
    return _compute_sum_error(objective, cells).round_up(cells.points.compute_weighted_sum(costs))


def _compute_sum_error(objective: Objective, cells: Cells) -> ErrorBound:
    """Return the error of a weighted sum over cells, and of a cost that `metric` computes."""
    relative, absolute = compute_distance_error(objective.metric, *cells)
    error = ErrorBound(
        objective.power * relative + PLANE_ERROR + 2 * cells.moments.weight_error,
        # The cells' own terms allow for underflow in float64.
        absolute**objective.power if cells.moments.is_float32 else 0.0,
    )
    return error.propagate_to_sum(cells.points.weights)


def _bound_assigned_costs(objective: Objective, cells: Cells, centers: Array) -> Array:
    """Bound the mean cost of the points in cell i at `centers[i]`, by Jensen's inequality."""
    metric, moments = objective.metric, cells.moments
    assert isinstance(metric, CoordinateMetric)
    anchors = metric.compute_embedding(centers, centers[:0])
    offsets = moments.means - anchors
    drifts = moments.drifts + metric.embedding_error
    if metric.kernel_kind == MANHATTAN:
        deviations = np.sqrt(np.einsum("ijj->ij", moments.covariances))
        return np.asarray(np.hypot(offsets, deviations).sum(axis=1) + MAX_DIMENSION * drifts)
    distances = np.hypot.reduce(np.abs(offsets), axis=1)
    chords = np.hypot(distances, np.sqrt(moments.variances)) + drifts
    if metric.kernel_kind != HAVERSINE:
        # The square of a small distance could underflow.
        return np.asarray(np.where(chords > 0, chords + MIN_DISTANCE, 0.0) ** objective.power)
    max_chords = distances + moments.radii + drifts
    arcs = _convert_to_arcs(
        (1 + PLANE_ERROR) * np.where(max_chords < _QUARTER_CHORD, chords, max_chords)
    )
    # The arc to the antipode is convex in the position, so its mean is at least that of the mean.
    antipodal_chords = (1 - PLANE_ERROR) * np.hypot.reduce(moments.means + anchors, axis=1) - drifts
    half_circle = (1 + PLANE_ERROR) * np.pi * EARTH_RADIUS_KM
    return np.asarray(np.minimum(arcs, half_circle - _convert_to_arcs(antipodal_chords)))


def _convert_to_arcs(chords: Array) -> Array:
    diameter = 2 * EARTH_RADIUS_KM
    return np.asarray(diameter * np.arcsin(np.clip(chords / diameter, 0, 1)))


@strict_kernel
def _fill_minimum_costs(
    kind: int, means: Array, shapes: Array, radii: Array, drifts: Array, centers: Array, out: Array
) -> None:
    """Bound each cell's mean cost from below, by the minimum of one tangent plane per center."""
    planes = np.empty((len(centers), 1 + MAX_DIMENSION))
    for cell in range(len(means)):
        radius = radii[cell]
        best = 0
        for center in range(len(centers)):
            height, slope, x, y, z = compute_plane(
                kind,
                centers[center, 0] - means[cell, 0],
                centers[center, 1] - means[cell, 1],
                centers[center, 2] - means[cell, 2],
            )
            margin = PLANE_ERROR * height + slope * (PLANE_ERROR * radius + drifts[cell])
            planes[center, 0] = height - margin
            planes[center, 1], planes[center, 2], planes[center, 3] = (
                slope * x,
                slope * y,
                slope * z,
            )
            best = center if planes[center, 0] < planes[best, 0] else best
        xx, xy, xz = shapes[cell, 0, 0], shapes[cell, 0, 1], shapes[cell, 0, 2]
        yy, yz, zz = shapes[cell, 1, 1], shapes[cell, 1, 2], shapes[cell, 2, 2]
        total_excess = max_range = 0.0
        for center in range(len(centers)):
            x = planes[center, 1] - planes[best, 1]
            y = planes[center, 2] - planes[best, 2]
            z = planes[center, 3] - planes[best, 3]
            norm = np.sqrt(x * x + y * y + z * z) + MIN_DISTANCE
            lead = planes[center, 0] - planes[best, 0]
            if center != best and lead < norm * radius:
                deviation = compute_deviation(x / norm, y / norm, z / norm, xx, xy, xz, yy, yz, zz)
                inner, outer = compute_hinge_slopes(deviation)
                total_excess += bound_hinge(-lead, norm * radius, deviation, inner, outer)
                max_range = max(max_range, norm * radius)
        # If many planes are low, the steepest difference gives a better bound than their sum.
        excess = min(total_excess, max_range * np.sqrt(xx + yy + zz))
        out[cell] = max(planes[best, 0] - (1 + len(centers) * PLANE_ERROR) * excess, 0.0)
