"""Nearest-center search for many centers in low dimension, pruned by the triangle inequality.

A subset of the centers serve as pivots. Let D be the distance from a pivot to its j-th nearest
center. A point at distance r from that pivot has j centers within r + D, so only sites within 2 r +
D of the pivot can be as close. Points are grouped into *cells* by their nearest pivot and by a
*ring*, which is a range of r.
"""

from typing import NamedTuple

import numpy as np

from pithset.data.groups import select_spaced_indices, sort_by_label
from pithset.metrics import brute_force
from pithset.runtime.kernels import Array, kernel

_RING_BOUNDARIES = (0.9, 1.5, 3.0)  # In multiples of the mean distance to the pivot.
_RING_COUNT = len(_RING_BOUNDARIES) + 1
ROUNDING_MARGIN = 1.001  # Enlarges radii, so that rounding cannot exclude a nearest center.
_CELL_ASSIGNMENT_WORK = 100  # The time to sort a point into its cell, in distance computations.
_MAX_WORK_RATIO = 0.75  # Pruning is used if its estimated work is below this part of a full scan.


class PivotCells(NamedTuple):
    """The non-empty cells.

    Cell c has the points `order[starts[c]:starts[c + 1]]` and the pivot `pivots[c]`. `radii[c]` is
    2 r for its farthest point.
    """

    order: Array
    starts: Array
    pivots: Array
    radii: Array


def choose_pivot_count(k: int, dimension: int, pivot_work: float = 1.0) -> int:
    """Return the count that balances the work on pivots and in cells, or 0 to disable pruning."""
    # A cell examines the centers of about this many pivots.
    neighbor_count = 1.5 * 2.0 ** min(dimension, 30)
    count = int(np.sqrt(neighbor_count * k / pivot_work))
    work = 2 * neighbor_count * k / count + _CELL_ASSIGNMENT_WORK if count else np.inf
    return count if work < _MAX_WORK_RATIO * k else 0


def split_into_cells(labels: Array, distances: Array, pivot_count: int) -> PivotCells:
    """Build cells from each point's pivot and its distance to it. This overwrites `labels`."""
    radii = np.zeros(pivot_count * _RING_COUNT)
    _assign_cells(labels, distances, radii)
    order, starts = sort_by_label(labels, len(radii))
    used_cells = np.flatnonzero(np.diff(starts))
    return PivotCells(
        order,
        np.append(starts[used_cells], len(order)),
        used_cells // _RING_COUNT,
        2 * radii[used_cells],
    )


@kernel
def _assign_cells(labels: Array, distances: Array, radii: Array) -> None:
    """Replace the pivot indices in `labels` by cell indices, and fill `radii` with maxima of r."""
    inner, middle, outer = _RING_BOUNDARIES
    counts = np.zeros(len(radii) // _RING_COUNT)
    sums = np.zeros(len(radii) // _RING_COUNT)
    for row in range(len(labels)):
        counts[labels[row]] += 1
        sums[labels[row]] += distances[row]
    for row in range(len(labels)):
        distance = distances[row] * counts[labels[row]]
        total = sums[labels[row]]
        ring = (distance > inner * total) + (distance > middle * total) + (distance > outer * total)
        cell = labels[row] = labels[row] * _RING_COUNT + ring
        radii[cell] = max(radii[cell], distances[row] * ROUNDING_MARGIN)


def label_points(
    kind: int, points: Array, centers: Array, pivot_distances: Array, labels: Array, costs: Array
) -> None:
    """Like `brute_force.label_points`. `pivot_distances` has shape (pivots, k)."""
    pivots = select_pivots(centers.T, len(pivot_distances)).T.copy()
    brute_force.label_points(kind, points, pivots, labels, costs)
    cells = split_into_cells(labels, costs, len(pivot_distances))
    _label_cells(kind, points, centers, pivot_distances, cells, labels, costs)


def select_pivots(centers: Array, count: int) -> Array:
    """Return `count` rows of `centers`, chosen deterministically."""
    return np.asarray(centers[select_spaced_indices(len(centers), len(centers) / count)[:count]])


@kernel
def _label_cells(
    kind: int,
    points: Array,
    centers: Array,
    pivot_distances: Array,
    cells: PivotCells,
    labels: Array,
    costs: Array,
) -> None:
    """Label the points of each cell, scanning only the centers within its radius of its pivot.

    These centers keep their order, so ties are resolved as in a full scan.
    """
    nearby_centers = np.empty(centers.shape[1], np.int32)
    for cell in range(len(cells.pivots)):
        rows = cells.order[cells.starts[cell] : cells.starts[cell + 1]]
        count = 0
        pivot = cells.pivots[cell]
        radius = cells.radii[cell]
        for center in range(len(nearby_centers)):
            nearby_centers[count] = center
            count += pivot_distances[pivot, center] <= radius
        block = np.empty((len(centers), count), centers.dtype)
        for axis in range(len(centers)):
            for index in range(count):
                block[axis, index] = centers[axis, nearby_centers[index]]
        cell_points = np.empty((len(rows), points.shape[1]), points.dtype)
        for index in range(len(rows)):
            for axis in range(points.shape[1]):
                cell_points[index, axis] = points[rows[index], axis]
        cell_labels = np.empty(len(rows), np.int32)
        cell_costs = np.empty(len(rows))
        brute_force.label_points(kind, cell_points, block, cell_labels, cell_costs)
        for index in range(len(rows)):
            labels[rows[index]] = nearby_centers[cell_labels[index]]
            costs[rows[index]] = cell_costs[index]
