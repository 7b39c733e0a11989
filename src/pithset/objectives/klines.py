"""k-line median: a point's cost is its Euclidean distance to the nearest line.

A line is a row of 2 d numbers: a point on it, then a unit direction.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from pithset.data.groups import divide_or_zero, split_by_label, sum_by_label
from pithset.data.items import Items
from pithset.metrics import brute_force
from pithset.metrics.base import Region, build_full_regions, compute_row_norms, label_in_chunks
from pithset.objectives.base import Objective
from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array, inline_kernel, kernel
from pithset.runtime.threads import map_chunks, map_tasks, split_rows
from pithset.univariate.splitting import split_cells
from pithset.univariate.values import SortedValues

_BLOCK_SIZE = 256  # Points that the kernels transpose at a time, so that their loops vectorize.
_MAX_PARTNER_COUNT = 256  # Other anchors among which a new line's second point is drawn.
_LEVERAGE_KNOT_COUNT = 40  # The size of the univariate summary that estimates leverage.
# Lower limits on a distance in reweighting, as fractions of the cluster's mean distance. The high
# one lets a proposal move away from the two points that it was drawn through.
_REFIT_FLOOR = 1e-6
_PROPOSAL_FLOOR = 0.3


class KLinesObjective(Objective):
    """Minimize the weighted sum of distances from certain points to their nearest lines."""

    name = "klines"
    cost_description = "sum of {}distances to the lines"
    center_noun = "lines"
    supported_options = frozenset({"outliers"})
    supported_metrics = ("euclidean",)
    proposal_factor = 4  # A good proposal needs two points from the same line.
    full_refit_count = 2

    def check_items(self, items: Items) -> None:
        if not (items.is_certain and items.dimension > 1):
            kind = "points" if items.is_certain else "uncertain items"
            raise InputError(
                f"objective={self.name!r} requires certain points with at least 2 columns; "
                f"got {kind} with {items.dimension}"
            )

    def parse_centers(
        self, centers: Any, dimension: int, parse_rows: Callable[[Any, str], Array]
    ) -> Array:
        """Accept a pair (points, directions), or rows that hold both."""
        if isinstance(centers, np.ndarray) and centers.shape[1:] == (2 * dimension,):
            centers = np.hsplit(centers, 2)
        if not isinstance(centers, tuple | list | np.ndarray) or len(centers) != 2:
            raise InputError(
                "centers must be a pair (points, directions), each of shape (k, d); "
                f"got {centers!r:.80}"
            )
        points = parse_rows(centers[0], "points")
        directions = parse_rows(centers[1], "directions")
        direction_count = np.count_nonzero(directions.any(axis=1))
        if not len(points) == len(directions) == direction_count:
            raise InputError(
                f"each line needs one point and one non-zero direction; got {len(points)} points "
                f"and {len(directions)} directions, of which {direction_count} are non-zero"
            )
        return np.hstack([points, normalize_directions(directions.astype(np.float64))])

    def compute_distance_matrix(self, items: Items, centers: Array) -> Array:
        return self.compute_cost_matrix(items, centers)

    def compute_positions(self, items: Items, labels: Array, centers: Array) -> Array:
        return project_points(items, labels, centers)[0]

    def compute_cost_matrix(self, items: Items, centers: Array) -> Array:
        matrix = np.empty((len(items), len(centers)))
        map_chunks(
            lambda rows: _fill_distance_matrix(items.locations[rows], centers, matrix[rows]),
            len(items),
            2 * self.metric.estimate_work(items, len(centers)),
        )
        return matrix

    def find_nearest_centers(self, items: Items, centers: Array) -> tuple[Array, Array]:
        return label_in_chunks(
            lambda part, *out: _find_nearest_lines(part.locations, centers, *out),
            items,
            split_rows(len(items), self.metric.estimate_work(items, len(centers))),
        )

    def compute_assigned_costs(self, items: Items, labels: Array, centers: Array) -> Array:
        return project_points(items, labels, centers)[1]

    def find_regions(self, items: Items, sites: Array, k: int, depth: int) -> list[Region]:
        return build_full_regions(self.metric.split_cost_matrix_rows(items, len(sites)), len(sites))

    def initialize_centers(self, items: Items, indices: Array, rng: np.random.Generator) -> Array:
        """Join each point in `indices` to a partner whose rank by distance is log-uniform."""
        anchors = items.locations[indices].astype(np.float64)
        count = len(anchors)
        others = items.locations[rng.permutation(len(items))[: max(4, 32 - count)]]
        partners = np.concatenate([rng.permutation(anchors)[:_MAX_PARTNER_COUNT], others])
        distances = self.metric.compute_distance_matrix(anchors, partners)
        duplicate_counts = (distances == 0).sum(axis=1)
        ranks = ((len(partners) - duplicate_counts + 1) ** rng.random(count)).astype(int) - 1
        ranks = np.minimum(duplicate_counts + ranks, len(partners) - 1)
        ends = partners[np.argsort(distances)[np.arange(count), ranks]]
        return np.hstack([anchors, normalize_directions(ends - anchors)])

    def draw_centers(self, items: Items, count: int, rng: np.random.Generator) -> Array:
        """Return lines through random pairs of points. In the plane, an optimal line is one."""
        starts, ends = items.locations[rng.integers(len(items), size=(2, count))].astype(np.float64)
        return np.hstack([starts, normalize_directions(ends - starts)])

    def interpolate_proposals(
        self, centers: Array, targets: Array, rng: np.random.Generator
    ) -> Array:
        return targets

    def refit_centers(
        self, items: Items, labels: Array, centers: Array, rng: np.random.Generator
    ) -> Array:
        return _refit_lines(items, labels, centers, _REFIT_FLOOR)

    def refine_proposals(
        self, items: Items, labels: Array, centers: Array, rng: np.random.Generator
    ) -> Array:
        return _refit_lines(items, labels, centers, _PROPOSAL_FLOOR)

    def compute_leverage(self, items: Items, labels: Array, centers: Array) -> Array:
        """Estimate each point's sensitivity along its line from a small univariate summary."""
        all_positions = project_points(items, labels, centers)[0]
        leverage = np.zeros(len(items))

        def estimate_cluster(rows: Array) -> None:
            positions = all_positions[rows]
            weights = None if items.has_uniform_weights else items.weights[rows]
            if len(values := SortedValues.from_samples(positions, weights)) < 2:
                leverage[rows] = 1
                return
            # The negligible eps makes the number of knots the stopping criterion.
            cells = split_cells(values, 2, 1e-9, min(len(values), _LEVERAGE_KNOT_COUNT))
            knots = values.x[cells.knots]
            masses = cells.inner_weights.sum(axis=1)
            interior = np.append(0, np.minimum(cells.sigmas, 1) / np.where(masses > 0, masses, 1))
            cell = np.searchsorted(knots, positions)
            estimates = np.where(knots[cell] == positions, 1 / cells.weights[cell], interior[cell])
            leverage[rows] = estimates * values.total_weight

        labels = np.where(items.weights > 0, labels, -1)
        map_tasks(estimate_cluster, split_by_label(labels, len(centers)))
        return leverage


def normalize_directions(vectors: Array) -> Array:
    """Return unit vectors whose largest entry is positive. A zero vector becomes axis 0."""
    largest = vectors[np.arange(len(vectors)), np.abs(vectors).argmax(axis=1)]
    scaled = vectors / np.where(largest == 0, 1, largest)[:, None]
    scaled[largest == 0, 0] = 1
    return np.asarray(scaled / compute_row_norms(scaled)[:, None] + 0.0)


def project_points(items: Items, labels: Array, lines: Array) -> tuple[Array, Array]:
    """Return each point's position along its line and distance from it; 0 for label -1."""
    result = np.zeros((2, len(items)))
    map_chunks(
        lambda rows: _project_rows(items.locations[rows], labels[rows], lines, *result[:, rows]),
        len(items),
        3 * items.dimension,
    )
    return result[0], result[1]


def _refit_lines(items: Items, labels: Array, lines: Array, floor: float) -> Array:
    """Take two least-squares steps with weights w / max(distance, `floor` * mean distance)."""
    k, d = len(lines), items.dimension
    weights = items.get_dense_weights()
    masses = sum_by_label(labels, weights, k)
    for _ in range(2):
        positions, distances = project_points(items, labels, lines)
        floors = floor * divide_or_zero(sum_by_label(labels, weights * distances, k), masses)
        lines = lines.copy()
        _regress_lines(items.locations, weights, labels, positions, distances, floors, lines)
        lines[:, d:] = normalize_directions(lines[:, d:])
    return lines


@inline_kernel
def _project_block(block: Array, count: int, line: Array, positions: Array, squares: Array) -> None:
    """Fill in the positions along `line`, and the squared distances from it, of `count` points.

    `block` has shape (d, _BLOCK_SIZE), with one point per column.
    """
    d = len(block)
    magnitude = 0.0
    for axis in range(d):
        magnitude = max(magnitude, abs(line[axis]))
        for index in range(count):
            term = (block[axis, index] - line[axis]) * line[d + axis]
            positions[index] = positions[index] + term if axis else term
    for axis in range(d):
        for index in range(count):
            term = (block[axis, index] - line[axis]) - positions[index] * line[d + axis]
            squares[index] = squares[index] + term * term if axis else term * term
    # A distance within a few roundoffs of the operands' magnitudes counts as 0.
    for index in range(count):
        rounding = 4e-16 * magnitude + 1e-15 * abs(positions[index])
        squares[index] = squares[index] if squares[index] > d * rounding * rounding else 0.0


@kernel
def _fill_distance_matrix(points: Array, lines: Array, matrix: Array) -> None:
    """Fill `matrix` (n, k) with the distances from `points` (n, d) to `lines` (k, 2 d)."""
    block = np.empty((points.shape[1], _BLOCK_SIZE))
    scratch = np.empty((2, _BLOCK_SIZE))
    for start in range(0, len(points), _BLOCK_SIZE):
        rows = points[start : start + _BLOCK_SIZE]
        out = matrix[start : start + _BLOCK_SIZE]
        brute_force.load_block(brute_force.EUCLIDEAN, rows, block)
        for line in range(len(lines)):
            _project_block(block, len(rows), lines[line], scratch[0], scratch[1])
            for index in range(len(rows)):
                out[index, line] = np.sqrt(scratch[1, index])


@kernel
def _find_nearest_lines(points: Array, lines: Array, labels: Array, costs: Array) -> None:
    """Fill `labels` and `costs` (n,) with each point's nearest line and its distance."""
    block = np.empty((points.shape[1], _BLOCK_SIZE))
    positions = np.empty(_BLOCK_SIZE)
    squares = np.empty(_BLOCK_SIZE)
    for start in range(0, len(points), _BLOCK_SIZE):
        rows = points[start : start + _BLOCK_SIZE]
        nearest = labels[start : start + _BLOCK_SIZE]
        minima = costs[start : start + _BLOCK_SIZE]
        brute_force.load_block(brute_force.EUCLIDEAN, rows, block)
        for index in range(len(rows)):
            nearest[index] = 0
            minima[index] = np.inf
        for line in range(len(lines)):
            _project_block(block, len(rows), lines[line], positions, squares)
            # Line indices ascend, so `max` updates the label without a branch.
            for index in range(len(rows)):
                label = np.int32(line) if squares[index] < minima[index] else np.int32(0)
                nearest[index] = max(nearest[index], label)
                minima[index] = min(minima[index], squares[index])
        for index in range(len(rows)):
            minima[index] = np.sqrt(minima[index])


@inline_kernel
def _compute_residual(
    points: Array, row: int, lines: Array, line: int, position: float, axis: int
) -> float:
    """Return one coordinate of the vector from `position` on a line to a point."""
    offset = points[row, axis] - lines[line, axis]
    return float(offset - position * lines[line, points.shape[1] + axis])


@kernel
def _project_rows(
    points: Array, labels: Array, lines: Array, positions: Array, distances: Array
) -> None:
    """Fill `positions` and `distances` (n,) for the points whose label is not negative."""
    d = points.shape[1]
    for row in range(len(points)):
        line = labels[row]
        position = square = 0.0
        if line >= 0:
            for axis in range(d):
                offset = _compute_residual(points, row, lines, line, 0.0, axis)
                position += offset * lines[line, d + axis]
            for axis in range(d):
                square += _compute_residual(points, row, lines, line, position, axis) ** 2
            positions[row] = position
            distances[row] = np.sqrt(square)


@kernel
def _regress_lines(
    points: Array,
    weights: Array,
    labels: Array,
    positions: Array,
    distances: Array,
    floors: Array,
    lines: Array,
) -> None:
    """Regress each line's residuals on the positions along it, and add the fit to it in place.

    `points` has shape (n, d), `floors` (k,), `lines` (k, 2 d), and the others (n,). The intercept
    shifts a line's point, and the slope tilts its direction, which is no longer normalized.
    """
    k, d = len(lines), points.shape[1]
    masses = np.zeros(k)
    moments = np.zeros(k)
    variances = np.zeros(k)
    shifts = np.zeros((k, d))
    tilts = np.zeros((k, d))
    fit_weights = np.zeros(len(points))
    for row in range(len(points)):
        line = labels[row]
        if line >= 0 and floors[line] > 0:
            fit_weights[row] = weights[row] * (floors[line] / max(distances[row], floors[line]))
            masses[line] += fit_weights[row]
            moments[line] += fit_weights[row] * positions[row]
    for row in range(len(points)):
        if fit_weights[row] > 0:
            line = labels[row]
            fraction = fit_weights[row] / masses[line]
            deviation = positions[row] - moments[line] / masses[line]
            variances[line] += fraction * deviation * deviation
            for axis in range(d):
                residual = _compute_residual(points, row, lines, line, positions[row], axis)
                shifts[line, axis] += fraction * residual
                tilts[line, axis] += fraction * deviation * residual
    for line in range(k):
        for axis in range(d if masses[line] > 0 else 0):
            lines[line, axis] += moments[line] / masses[line] * lines[line, d + axis]
            lines[line, axis] += shifts[line, axis]
            lines[line, d + axis] += (
                tilts[line, axis] / variances[line] if variances[line] > 0 else 0.0
            )
