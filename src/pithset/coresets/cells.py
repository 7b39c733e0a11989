"""Cells with moments: a summary of points in up to 3 dimensions that merges and bounds any cost.

Every cell satisfies one invariant, which includes all rounding errors. Its points can be moved by
at most `drift` each, and their weights changed by the fraction `weight_error`, so that they have
exactly the cell's weight and mean, at most its covariance, and lie within its radius of the mean.
Coordinates are those of `Metric.compute_embedding`.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pithset.coresets.cell_tree import CellTree, split_segments
from pithset.data.column_roles import Columns
from pithset.data.items import Items
from pithset.metrics.base import Metric
from pithset.metrics.coordinate import CoordinateMetric
from pithset.metrics.rounding import EPSILON, MIN_DISTANCE, ErrorBound
from pithset.objectives.base import Objective
from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array, strict_kernel
from pithset.runtime.threads import map_tasks

CELL_METHOD = "cells"
OBJECTIVE_NAMES = ("kmedian", "kmeans")
MAX_DIMENSION = 3
_EXTRA_ROUNDING_COUNT = 16  # The roundings in a moment, beyond two for each term of its sum.
_POINT_WORK = 8  # Estimated nanoseconds per point whose moments are summed.


class CellMoments(NamedTuple):
    """The `means` (m, d), `covariances` (m, d, d), `radii` (m,) and `drifts` (m,) of m cells.

    `is_float32` says that the original points were float32, in which their costs are computed.
    """

    means: Array
    covariances: Array
    radii: Array
    drifts: Array
    weight_error: float = 0.0
    is_float32: bool = False

    @classmethod
    def from_points(cls, metric: Metric, locations: Array) -> CellMoments:
        """Return one cell for each of `locations`. The constant arrays use no memory."""
        assert isinstance(metric, CoordinateMetric)
        means = metric.compute_embedding(np.asarray(locations, np.float64), locations[:0])
        count, dimension = means.shape
        return cls(
            means,
            np.broadcast_to(0.0, (count, dimension, dimension)),
            np.broadcast_to(0.0, count),
            np.broadcast_to(metric.embedding_error, count),
            is_float32=locations.dtype == np.float32,
        )

    @classmethod
    def concatenate(cls, parts: Sequence[CellMoments]) -> CellMoments:
        *arrays, weight_errors, float32_flags = zip(*parts, strict=True)
        means, covariances, radii, drifts = map(np.concatenate, arrays)
        return cls(means, covariances, radii, drifts, max(weight_errors), any(float32_flags))

    @property
    def variances(self) -> Array:
        """An upper bound on each cell's mean squared distance to its mean."""
        return np.asarray(np.einsum("ijj->i", self.covariances))

    def take(self, indices: Array | slice) -> CellMoments:
        means, covariances, radii, drifts = (array[indices] for array in self[:4])
        return CellMoments(means, covariances, radii, drifts, self.weight_error, self.is_float32)

    def select_axes(
        self, metric: Metric, columns: Columns | None, selected: Columns | None
    ) -> CellMoments:
        """Return the moments of the `selected` ones among `columns`, if both are known."""
        if metric.is_geographic or not (columns and selected):  # Latitude is always first.
            return self
        order = list(map(columns.index, selected))
        covariances = self.covariances.take(order, 1).take(order, 2)
        return self._replace(means=self.means.take(order, 1), covariances=covariances)

    def compute_shapes(self) -> Array:
        """Return the covariances in units of the radii, padded to the shape (m, 3, 3)."""
        dimension = self.means.shape[1]
        shapes = np.zeros((len(self.means), MAX_DIMENSION, MAX_DIMENSION))
        radii = np.maximum(self.radii, MIN_DISTANCE)[:, None, None]
        shapes[:, :dimension, :dimension] = self.covariances / radii / radii
        return shapes


class Cells(NamedTuple):
    """`points` has each cell's weight, at the location that is nearest to its mean."""

    points: Items
    moments: CellMoments


class CellBuilder:
    """Merges points of positive weight, or cells with these `moments`, into fewer cells."""

    def __init__(
        self, objective: Objective, points: Items, moments: CellMoments | None = None
    ) -> None:
        assert isinstance(objective.metric, CoordinateMetric)
        self._metric = objective.metric
        self._points = points
        self._has_spread = moments is not None
        self._moments = moments or CellMoments.from_points(objective.metric, points.locations)
        self.tree = CellTree(self._moments.means, points.weights, objective.power)

    def build_cells(self, max_count: int, target_error: float = 0.0) -> Cells:
        """Return the leaves of `tree`, after `CellTree.split_cells` with these arguments."""
        self.tree.split_cells(max_count, target_error)
        starts = self.tree.get_starts()
        parts = map_tasks(
            lambda cells: self._merge_columns(starts[cells.start : cells.stop + 1]),
            split_segments(starts, _POINT_WORK),
        )
        points, moments = zip(*parts, strict=True)
        return Cells(Items.concatenate(points), CellMoments.concatenate(moments))

    def _merge_columns(self, starts: Array) -> Cells:
        """Return the cells whose members are the columns `starts[i]:starts[i + 1]` of the tree."""
        table = self.tree.table
        members = table[-1, starts[0] : starts[-1]].astype(np.int64)
        firsts = starts[:-1] - starts[0]
        count, dimension = len(firsts), len(table) - 2
        fractions = self._points.weights[members]
        source = self._moments.take(members if self._has_spread else slice(0))
        sums = np.zeros((count, 5, MAX_DIMENSION))
        _sum_moments(table, starts, fractions, np.array(source.radii), sums)
        weights, radii, residuals = sums[:, 4].T.copy()
        means = sums[:, 3, :dimension]
        covariances = sums[:, :dimension, :dimension]
        drifts = self._moments.drifts[:1]
        if self._has_spread:
            covariances += np.add.reduceat(fractions[:, None, None] * source.covariances, firsts)
            drifts = np.maximum.reduceat(source.drifts, firsts)
        member_counts = np.diff(starts)
        errors = (member_counts + _EXTRA_ROUNDING_COUNT) * EPSILON
        # The members are translated by at most `shifts`, so that their mean is exactly `means`.
        shifts = (residuals + errors * radii) * (1 + errors) + MIN_DISTANCE * (radii > 0)
        radii = (radii + shifts) * (1 + errors)
        padding = errors * (np.einsum("ijj->i", covariances) + errors * radii**2) + shifts**2
        covariances = covariances + padding[:, None, None] * np.eye(dimension)
        weight_error = source.weight_error + (1 + source.weight_error) * float(errors.max())
        drifts = (drifts + shifts) * (1 + errors)
        moments = CellMoments(means, covariances, radii, drifts, weight_error, source.is_float32)
        locations = np.where(
            ((member_counts == 1) | (radii == 0))[:, None],
            self._points.locations[members[firsts]],
            self._metric.invert_embedding(means),
        )
        return Cells(Items(locations, weights), moments)


def compute_distance_error(metric: Metric, items: Items, moments: CellMoments | None) -> ErrorBound:
    """Bound the rounding error of a distance from `items`, or from the points in those cells."""
    if moments is not None and moments.is_float32:
        items = Items.from_points(np.zeros((1, items.dimension), np.float32))
    return metric.compute_error_bound(items)


def supports_planes(metric: Metric, dimension: int) -> bool:
    """Return whether tangent planes bound the distances, as cells and boxes require."""
    return metric.supports_grids and dimension <= MAX_DIMENSION


def check_cell_support(objective: Objective, items: Items) -> None:
    """Raise unless cells can summarize `items` for `objective`."""
    if objective.name not in OBJECTIVE_NAMES:
        raise InputError(
            f"method='cells' requires objective='kmedian' or 'kmeans'; got {objective.name!r}"
        )
    if not (items.is_certain and supports_planes(objective.metric, items.dimension)):
        raise InputError(
            f"method='cells' requires certain points in up to {MAX_DIMENSION} dimensions, with "
            f"metric='euclidean', 'manhattan' or 'haversine'; got "
            f"{'points' if items.is_certain else 'uncertain items'} in {items.dimension} "
            f"dimensions, with metric={objective.metric.name!r}"
        )


def pad_axes(array: Array) -> Array:
    """Return a float64 copy of `array`, with zeros up to 3 entries on its last axis."""
    padded = np.zeros((*array.shape[:-1], MAX_DIMENSION))
    padded[..., : array.shape[-1]] = array
    return padded


@strict_kernel
def _sum_moments(
    table: Array, starts: Array, fractions: Array, member_radii: Array, sums: Array
) -> None:
    """Fill `sums`, of shape (cells, 5, 3), and divide the weights `fractions` by their cells'.

    Rows 0 to 2 of a cell are the second moments of its members' means about row 3, which is their
    rounded mean. Row 4 has the weight, the radius, and the norm of the first moment about row 3.
    `member_radii` is empty if the members are points.
    """
    dimension = len(table) - 2
    for cell in range(len(sums)):
        start = starts[cell]
        stop = starts[cell + 1]
        weights = fractions[start - starts[0] : stop - starts[0]]
        radii = member_radii[start - starts[0] : stop - starts[0]]
        weight = 0.0
        for index in range(len(weights)):
            weight += weights[index]
        for index in range(len(weights)):
            weights[index] /= weight
        means = sums[cell, 3]
        for axis in range(dimension):
            values = table[axis, start:stop]
            moment = 0.0
            for index in range(len(weights)):
                moment += weights[index] * (values[index] - values[0])
            means[axis] = values[0] + moment
        xs, ys, zs = table[0, start:stop], table[1, start:stop], table[2, start:stop]
        sum_x = sum_y = sum_z = xx = xy = xz = yy = yz = zz = max_square = radius = 0.0
        is_spread = False
        for index in range(len(weights)):
            x = xs[index] - means[0]
            y = ys[index] - means[1] if dimension > 1 else 0.0
            z = zs[index] - means[2] if dimension > 2 else 0.0
            fraction = weights[index]
            sum_x += fraction * x
            sum_y += fraction * y
            sum_z += fraction * z
            xx += fraction * (x * x)
            xy += fraction * (x * y)
            xz += fraction * (x * z)
            yy += fraction * (y * y)
            yz += fraction * (y * z)
            zz += fraction * (z * z)
            is_spread |= (x != 0) | (y != 0) | (z != 0)
            square = x * x + y * y + z * z
            max_square = max(max_square, square)
            if len(radii):
                radius = max(radius, math.sqrt(square) + radii[index])
        sums[cell, 0, 0], sums[cell, 0, 1], sums[cell, 0, 2] = xx, xy, xz
        sums[cell, 1, 0], sums[cell, 1, 1], sums[cell, 1, 2] = xy, yy, yz
        sums[cell, 2, 0], sums[cell, 2, 1], sums[cell, 2, 2] = xz, yz, zz
        sums[cell, 4, 0] = weight
        sums[cell, 4, 1] = max(radius, math.sqrt(max_square)) + MIN_DISTANCE * is_spread
        sums[cell, 4, 2] = math.sqrt(sum_x * sum_x + sum_y * sum_y + sum_z * sum_z)
