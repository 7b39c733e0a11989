"""Short vectors whose distances are lower bounds on those of long rows.

A row's *sketch* holds its coordinates along the leading principal axes of the centers, and the norm
of the remainder. Sketching preserves norms and never increases a distance. On images and
embeddings, a sketch of a few dozen values excludes all but a few of a row's centers.
"""

from typing import NamedTuple

import numpy as np

from pithset.data.groups import select_spaced_indices
from pithset.data.items import Items
from pithset.runtime.kernels import Array

_WIDTHS = (16, 24, 32, 48, 64, 96, 128)  # The sketch lengths that are compared.
_BASIS_SAMPLE_SIZE = 384  # Centers from which the axes are estimated.
_PROBE_SIZE = 48  # Rows on which the pruning is measured.
# Estimated nanoseconds. The product of a row and a center takes `1 / _TERMS_PER_WORK` per term.
_TERMS_PER_WORK = 64
_SETUP_WORK = 2e7
_MAX_WORK_RATIO = 0.8  # Sketches are used if their work is below this part of that of full rows.


class Projection(NamedTuple):
    """An `origin` of shape (d,), and orthonormal `axes` of shape (d, width - 1)."""

    origin: Array
    axes: Array

    @classmethod
    def from_rows(cls, rows: Array, axis_count: int) -> Projection:
        """Estimate the leading principal axes of `rows`, by subspace iteration on a sample."""
        rows = rows[_select_spaced_rows(len(rows), _BASIS_SAMPLE_SIZE)]
        origin = np.median(rows, axis=0)
        offsets = np.subtract(rows, origin, dtype=np.float64)
        offsets /= np.abs(offsets).max() or 1.0
        axes = offsets[_select_spaced_rows(len(offsets), axis_count)].T
        for _ in range(2):
            axes = np.linalg.qr(offsets.T @ (offsets @ axes))[0]
        coordinates = offsets @ axes
        rotation = np.linalg.eigh(coordinates.T @ coordinates)[1][:, ::-1]
        return cls(origin, (axes @ rotation).astype(rows.dtype))

    @property
    def relative_error(self) -> float:
        """Bound the rounding error of |x|^2 - |projected x|^2, as a fraction of |x|^2."""
        dimension, axis_count = self.axes.shape
        return float((dimension + 4) * (axis_count**0.5 + 1) * np.finfo(self.axes.dtype).eps)

    @property
    def distance_error(self) -> float:
        """Bound the excess of a squared distance of sketches, over the sum of the squared norms."""
        return 3 * self.relative_error

    def sketch_rows(self, rows: Array) -> Array:
        """Return the sketches of `rows`. The norm of the remainder is rounded up."""
        offsets = rows - self.origin
        coordinates = offsets @ self.axes
        squares = (1 + self.relative_error) * np.vecdot(offsets, offsets)
        squares -= np.vecdot(coordinates, coordinates)
        return np.column_stack([coordinates, np.sqrt(np.maximum(squares, 0))])


def choose_projection(points: Items, centers: Array) -> Projection | None:
    """Return the projection that labels `points` fastest, or None if full rows are faster."""
    k, dimension = centers.shape
    max_work = _MAX_WORK_RATIO * k * dimension / _TERMS_PER_WORK - _SETUP_WORK / max(1, len(points))
    # The estimate with one candidate is optimistic, so it must leave room for more.
    widths = [
        width
        for width in _WIDTHS
        if width < min(k, dimension) and 1.5 * _estimate_work(centers, width, 1) < max_work
    ]
    if not widths:
        return None
    origin, axes = Projection.from_rows(centers, widths[-1])
    probes = points.take(_select_spaced_rows(len(points), _PROBE_SIZE)).locations
    min_squares = _compute_squared_distances(probes - origin, centers - origin).min(axis=1)
    best = None
    for width in widths:
        projection = Projection(origin, np.ascontiguousarray(axes[:, : width - 1]))
        if _estimate_work(centers, width, 1) >= max_work:
            break
        bounds = _compute_squared_distances(
            projection.sketch_rows(probes),
            projection.sketch_rows(centers),
            projection.distance_error,
        )
        candidate_count = np.count_nonzero(bounds <= min_squares[:, None]) / len(probes)
        if (work := _estimate_work(centers, width, candidate_count)) < max_work:
            best, max_work = projection, work
    return best


def _estimate_work(centers: Array, width: int, candidate_count: float) -> float:
    """Return the work to sketch a row, bound its distances, and measure its candidates."""
    k, dimension = centers.shape
    row_work = dimension * centers.itemsize / 4
    sketch_work = row_work * (0.4 + width / 40)
    return float(sketch_work + k * width / _TERMS_PER_WORK + candidate_count * (8 + row_work / 10))


def _select_spaced_rows(row_count: int, count: int) -> Array:
    return select_spaced_indices(row_count, max(1, row_count / count))


def _compute_squared_distances(rows: Array, others: Array, error: float = 0.0) -> Array:
    """Return approximate squared distances, less `error` times the sum of the squared norms."""
    squared_norms = np.vecdot(rows, rows)[:, None] + np.vecdot(others, others)
    return np.asarray((1 - error) * squared_norms - 2 * rows @ others.T)
