"""Upper bounds on the gain of any center in a box, for points, cells and uncertain items.

Replace each cost by its tangent plane at the box's midpoint. The gain then only rises, and is a
convex function of the center, so it is largest at a corner.

The tables hold blocks of `_LANE_COUNT` nearby items. A row has the values of one field after
another, so that one pointer addresses all of them, and LLVM vectorizes the loops over the lanes.
"""

from typing import NamedTuple

import numpy as np

from pithset.coresets.cell_costs import get_plane_kind
from pithset.coresets.cell_tree import order_spatially
from pithset.coresets.cells import MAX_DIMENSION, CellMoments, pad_axes
from pithset.data.items import Items, compute_starts
from pithset.metrics.brute_force import EUCLIDEAN, HAVERSINE, MANHATTAN
from pithset.metrics.coordinate import CoordinateMetric
from pithset.metrics.rounding import EPSILON, MIN_DISTANCE
from pithset.metrics.tangent_planes import (
    PLANE_ERROR,
    SQUARED,
    bound_hinge,
    compute_deviation,
    compute_hinge_slopes,
    compute_plane,
)
from pithset.objectives.base import Objective
from pithset.runtime.kernels import Array, inline_kernel, strict_kernel
from pithset.runtime.threads import map_chunks
from pithset.search.bounds.parameters import PRICING

_LANE_COUNT = 64
_FIELDS = range(0, 16 * _LANE_COUNT, _LANE_COUNT)
# The fields of a row of locations, where `_LANE` is the lane of the location's item.
_X, _Y, _Z, _RADIUS, _DRIFT, _PROBABILITY, _LANE = _FIELDS[:7]
# The fields of a row of items. The last six are the covariance, in units of the radius.
_MULTIPLIER, _WEIGHT, _XX, _XY, _XZ, _YY, _YZ, _ZZ = _FIELDS[:8]
# The fields of a row of planes, which starts with the direction and the radius.
_HEIGHT, _SLOPE = _FIELDS[4:6]
# The fields of a row of hinges, which starts with the change along each axis and the radius.
_VALUE, _DEVIATION, _INNER, _OUTER = _FIELDS[4:8]
_REACH_MARGIN = 1 + 1e-9  # Covers the rounding errors of a test that skips items.
_BLOCK_WORK = 5  # Estimated nanoseconds to test whether a block is skipped.
_LOCATION_WORK = 1.0  # Estimated nanoseconds per location and box, if most blocks are skipped.


class _Tables(NamedTuple):
    """Block b has row b of `items`, and the rows `starts[b]:starts[b + 1]` of `locations`."""

    kind: int
    is_certain: bool
    relative_error: float
    items: Array
    starts: Array
    locations: Array
    item_boxes: Array  # Of shape (blocks, lanes, 2, 3). They contain the items' original points.
    block_boxes: Array
    item_reaches: Array  # The squared distance beyond which an item adds nothing to a gain.
    block_reaches: Array


class BoxGains:
    """Bounds the gains of `items`, which are cells if `moments` is not None.

    A box has shape (2, d), with the lower corner first, in the coordinates of the locations.

    Attributes
    ----------
    root : ndarray of shape (2, d)
        A box that contains a center of maximum gain.
    work : float
        The estimated nanoseconds that all calls have taken.
    """

    def __init__(self, objective: Objective, items: Items, moments: CellMoments | None) -> None:
        assert isinstance(objective.metric, CoordinateMetric)
        self._metric = objective.metric
        self._power = objective.power
        self.work = 0.0
        moments = moments or CellMoments.from_points(self._metric, items.locations)
        order = order_spatially(items.compute_expectation(moments.means))
        # Copies of the last item, of weight 0, complete the last block.
        self._order = np.pad(order, (0, -len(items) % _LANE_COUNT), "edge")
        self._is_item = np.arange(len(self._order)) < len(items)
        self._weights = items.weights[self._order]
        item_table = np.zeros((8, len(self._order)))
        item_table[1] = self._weights * self._is_item
        if items.is_certain:
            item_table[2:] = moments.take(self._order).compute_shapes().T[np.triu_indices(3)]
        item_boxes = _compute_item_boxes(items, moments)[self._order]
        item_boxes = item_boxes.reshape(-1, _LANE_COUNT, 2, MAX_DIMENSION)
        block_boxes = np.stack([item_boxes[:, :, 0].min(1), item_boxes[:, :, 1].max(1)], axis=1)
        self.root = self._metric.compute_bounding_box(
            block_boxes[:, 0, : items.dimension].min(0), block_boxes[:, 1, : items.dimension].max(0)
        )
        max_support_size = int(np.diff(items.get_segments()[0]).max())
        self._tables = _Tables(
            get_plane_kind(objective),
            items.is_certain,
            PLANE_ERROR + 8 * max_support_size * EPSILON,
            _arrange_rows(item_table),
            *self._build_location_table(items, moments),
            item_boxes,
            block_boxes,
            np.zeros(item_boxes.shape[:2]),
            np.zeros(len(item_boxes)),
        )

    def _build_location_table(self, items: Items, moments: CellMoments) -> tuple[Array, Array]:
        """Return the `starts` and `locations` of `_Tables`. Unused lanes have probability 0."""
        order = self._order[self._is_item]
        ordered = items.replace_locations(np.arange(items.location_count)[:, None]).take(order)
        item_starts, probabilities = ordered.get_segments()
        block_starts = np.append(item_starts[:-1:_LANE_COUNT], item_starts[-1])
        counts = np.diff(block_starts)
        starts = compute_starts(-(-counts // _LANE_COUNT))
        slots = np.arange(len(probabilities))
        slots += np.repeat(_LANE_COUNT * starts[:-1] - block_starts[:-1], counts)
        rows = ordered.locations[:, 0]
        table = np.zeros((7, _LANE_COUNT * starts[-1]))
        table[: moments.means.shape[1], slots] = moments.means[rows].T
        table[3, slots] = moments.radii[rows]
        table[4, slots] = moments.drifts[rows] + self._metric.embedding_error
        table[5, slots] = probabilities
        table[6, slots] = ordered.repeat_per_location(np.arange(len(items)) % _LANE_COUNT)
        return starts, _arrange_rows(table)

    def set_multipliers(self, multipliers: Array) -> None:
        """Set the non-negative multiplier of each item, which includes its weight."""
        tables = self._tables
        ordered = multipliers[self._order] * self._is_item
        tables.items[:, :_LANE_COUNT] = ordered.reshape(-1, _LANE_COUNT)
        with np.errstate(over="ignore"):
            reaches = (ordered / self._weights) ** (2 / self._power) * _REACH_MARGIN
        tables.item_reaches.flat = np.where(ordered > 0, reaches + MIN_DISTANCE**2, -1.0)
        tables.block_reaches[:] = tables.item_reaches.max(axis=1)

    def shrink_boxes(self, boxes: Array) -> Array:
        """Return the part of each box that contains its best center. A box without gain is dropped.

        Bisection alone would take hundreds of steps from a fill value to the other data.
        """
        if self._metric.is_geographic:
            return boxes
        padded = pad_axes(boxes)
        hulls = np.empty(padded.shape)
        map_chunks(
            lambda rows: _fill_hulls(self._tables, padded[rows], hulls[rows]),
            len(boxes),
            500 + _BLOCK_WORK * len(self._tables.items),
        )
        is_kept = hulls[:, 0, 0] <= hulls[:, 1, 0]
        boxes = boxes[is_kept]
        return np.asarray(np.clip(hulls[is_kept, :, : boxes.shape[2]], boxes[:, :1], boxes[:, 1:]))

    def bound_site_gains(self, sites: Array) -> Array:
        """Return a bound on the gain of each of `sites`."""
        return self.bound_gains(np.stack([sites, sites], axis=1, dtype=np.float64))[0]

    def bound_gains(self, boxes: Array) -> tuple[Array, Array, Array]:
        """Return a bound on the gain in each box, one at its midpoint, and its half-lengths.

        A length below the precision of the coordinates is 0.
        """
        midpoints = boxes.mean(axis=1)
        dimension = boxes.shape[2]
        axes = np.zeros((len(boxes), MAX_DIMENSION, MAX_DIMENSION))
        half_axes = self._metric.enclose_boxes(boxes, midpoints)
        axes[:, : half_axes.shape[1], : half_axes.shape[1]] = half_axes
        anchors = pad_axes(self._metric.compute_embedding(midpoints, midpoints[:0]))
        extents = _REACH_MARGIN * np.abs(axes).sum(axis=1) + 2 * self._metric.embedding_error
        hulls = np.stack([anchors - extents, anchors + extents], axis=1)
        hulls = hulls if self._metric.is_geographic else pad_axes(boxes)
        corner_axis_count = dimension if axes.any() else 0
        gains = np.empty((len(boxes), 2))
        row_counts = map_chunks(
            lambda rows: _fill_gains(
                self._tables, corner_axis_count, anchors[rows], axes[rows], hulls[rows], gains[rows]
            ),
            len(boxes),
            _LOCATION_WORK * _LANE_COUNT * (8 + len(self._tables.locations)),
        )
        self.work += PRICING.call_work + PRICING.location_work * _LANE_COUNT * sum(row_counts)
        self.work += len(boxes) * (PRICING.box_work + _BLOCK_WORK * len(self._tables.items))
        sides = np.hypot.reduce(axes[:, :dimension], axis=2)
        return gains[:, 0], gains[:, 1], np.where(sides > self._metric.embedding_error, sides, 0.0)


def _arrange_rows(fields: Array) -> Array:
    """Convert the shape (fields, blocks * lanes) to (blocks, fields * lanes)."""
    blocks = fields.reshape(len(fields), -1, _LANE_COUNT).transpose(1, 0, 2)
    return np.ascontiguousarray(blocks).reshape(len(blocks), -1)


def _compute_item_boxes(items: Items, moments: CellMoments) -> Array:
    """Return boxes of shape (items, 2, 3) that contain the items' original points."""
    extents = _REACH_MARGIN * (moments.radii + moments.drifts)[:, None]
    corners = []
    for sign, select in (-1, np.minimum), (1, np.maximum):
        corner = np.nextafter(moments.means + sign * extents, sign * np.inf)
        corner = np.where(extents > 0, corner, moments.means)
        corners.append(
            corner if items.starts is None else select.reduceat(corner, items.starts[:-1])
        )
    return pad_axes(np.stack(corners, axis=1))


@inline_kernel
def _compute_squared_gap(first: Array, second: Array) -> float:
    square = 0.0
    for axis in range(MAX_DIMENSION):
        gap = max(max(first[0, axis] - second[1, axis], second[0, axis] - first[1, axis]), 0.0)
        square += gap * gap
    return square


@inline_kernel
def _can_extend(hull: Array, added: Array, box: Array) -> bool:
    """Return whether `added` would enlarge the result of clipping `hull` to `box`."""
    can_extend = False
    for axis in range(MAX_DIMENSION):
        can_extend |= hull[0, axis] > max(added[0, axis], box[0, axis])
        can_extend |= hull[1, axis] < min(added[1, axis], box[1, axis])
    return can_extend


@strict_kernel
def _fill_hulls(tables: _Tables, boxes: Array, hulls: Array) -> None:
    """Bound the items that can add to a gain in each box, as far as that limits the box."""
    item_boxes, block_boxes = tables.item_boxes, tables.block_boxes
    item_reaches, block_reaches = tables.item_reaches, tables.block_reaches
    for index in range(len(boxes)):
        box = boxes[index]
        hull = hulls[index]
        for axis in range(MAX_DIMENSION):
            hull[0, axis] = np.inf
            hull[1, axis] = -np.inf
        for block in range(len(block_boxes)):
            if _compute_squared_gap(box, block_boxes[block]) > block_reaches[block]:
                continue
            if not _can_extend(hull, block_boxes[block], box):
                continue
            for lane in range(_LANE_COUNT):
                item_box = item_boxes[block, lane]
                if _compute_squared_gap(box, item_box) <= item_reaches[block, lane]:
                    for axis in range(MAX_DIMENSION):
                        hull[0, axis] = min(hull[0, axis], item_box[0, axis])
                        hull[1, axis] = max(hull[1, axis], item_box[1, axis])


@inline_kernel
def _fill_planes(
    kind: int, locations: Array, anchor: Array, extent: float, error: float, planes: Array
) -> None:
    """Fill `planes` for a row of `locations`, lowered by their rounding errors and drifts."""
    anchor_x, anchor_y, anchor_z = anchor[0], anchor[1], anchor[2]
    for lane in range(_LANE_COUNT):
        height, slope, x, y, z = compute_plane(
            kind,
            anchor_x - locations[_X + lane],
            anchor_y - locations[_Y + lane],
            anchor_z - locations[_Z + lane],
        )
        radius = locations[_RADIUS + lane]
        margin = error * height + slope * (error * (extent + radius) + locations[_DRIFT + lane])
        planes[_X + lane] = x
        planes[_Y + lane] = y
        planes[_Z + lane] = z
        planes[_RADIUS + lane] = radius
        planes[_HEIGHT + lane] = height - margin
        planes[_SLOPE + lane] = slope


@inline_kernel
def _add_expectations(locations: Array, planes: Array, expected: Array) -> None:
    """Add the `planes` of a row of `locations` to the `expected` planes of their items."""
    for lane in range(_LANE_COUNT):
        item = np.uint32(locations[_LANE + lane])
        probability = locations[_PROBABILITY + lane]
        slope = probability * planes[_SLOPE + lane]
        expected[_X + item] += slope * planes[_X + lane]
        expected[_Y + item] += slope * planes[_Y + lane]
        expected[_Z + item] += slope * planes[_Z + lane]
        expected[_HEIGHT + item] += probability * planes[_HEIGHT + lane]


@inline_kernel
def _fill_hinges(items: Array, planes: Array, axes: Array, hinges: Array) -> None:
    """Fill `hinges` with the arguments of `bound_hinge` for a row of `items`."""
    ax, ay, az = axes[0, 0], axes[0, 1], axes[0, 2]
    bx, by, bz = axes[1, 0], axes[1, 1], axes[1, 2]
    cx, cy, cz = axes[2, 0], axes[2, 1], axes[2, 2]
    for lane in range(_LANE_COUNT):
        x, y, z = planes[_X + lane], planes[_Y + lane], planes[_Z + lane]
        weight = items[_WEIGHT + lane]
        slope = weight * planes[_SLOPE + lane]
        deviation = compute_deviation(
            x,
            y,
            z,
            items[_XX + lane],
            items[_XY + lane],
            items[_XZ + lane],
            items[_YY + lane],
            items[_YZ + lane],
            items[_ZZ + lane],
        )
        hinges[_X + lane] = slope * (ax * x + ay * y + az * z)
        hinges[_Y + lane] = slope * (bx * x + by * y + bz * z)
        hinges[_Z + lane] = slope * (cx * x + cy * y + cz * z)
        hinges[_RADIUS + lane] = slope * planes[_RADIUS + lane]
        hinges[_VALUE + lane] = items[_MULTIPLIER + lane] - weight * planes[_HEIGHT + lane]
        hinges[_DEVIATION + lane] = deviation
        hinges[_INNER + lane], hinges[_OUTER + lane] = compute_hinge_slopes(deviation)


@inline_kernel
def _add_corner_gains(hinges: Array, a: float, b: float, c: float, d: float, sums: Array) -> None:
    """Add the gains at the offset (a, b, c), in units of the axes, to the lanes of `sums`.

    Each item also moves the center by up to `d` along the third axis, to its own advantage.
    """
    for lane in range(_LANE_COUNT):
        third = hinges[_Z + lane]
        change = a * hinges[_X + lane] + b * hinges[_Y + lane] + c * third + d * abs(third)
        sums[lane] += bound_hinge(
            hinges[_VALUE + lane] + change,
            hinges[_RADIUS + lane],
            hinges[_DEVIATION + lane],
            hinges[_INNER + lane],
            hinges[_OUTER + lane],
        )


@strict_kernel
def _fill_gains(
    tables: _Tables, corner_axis_count: int, anchors: Array, axes: Array, hulls: Array, gains: Array
) -> int:
    """Write each box's largest gain at a corner and that at its anchor, and count the rows read."""
    kind, error, starts = tables.kind, tables.relative_error, tables.starts
    items, locations = tables.items, tables.locations
    block_boxes, block_reaches = tables.block_boxes, tables.block_reaches
    corner_count = 1 << corner_axis_count
    sums = np.empty((corner_count + 1, _LANE_COUNT))
    planes = np.empty(_SLOPE + _LANE_COUNT)
    expected = np.ones(_SLOPE + _LANE_COUNT)
    hinges = np.empty(_OUTER + _LANE_COUNT)
    row_count = 0
    for box in range(len(gains)):
        sums[:] = 0.0
        anchor = anchors[box]
        extent = 0.0
        for entry in range(MAX_DIMENSION**2):
            extent += abs(axes[box, entry // MAX_DIMENSION, entry % MAX_DIMENSION])
        for block in range(len(items)):
            if _compute_squared_gap(hulls[box], block_boxes[block]) > block_reaches[block]:
                continue
            if not tables.is_certain:
                expected[:_SLOPE] = 0.0
            for row in range(starts[block], starts[block + 1]):
                row_count += 1
                # A constant `kind` lets each loop be vectorized without the other branches.
                if kind == EUCLIDEAN:
                    _fill_planes(EUCLIDEAN, locations[row], anchor, extent, error, planes)
                elif kind == HAVERSINE:
                    _fill_planes(HAVERSINE, locations[row], anchor, extent, error, planes)
                elif kind == MANHATTAN:
                    _fill_planes(MANHATTAN, locations[row], anchor, extent, error, planes)
                else:
                    _fill_planes(SQUARED, locations[row], anchor, extent, error, planes)
                if not tables.is_certain:
                    _add_expectations(locations[row], planes, expected)
            _fill_hinges(items[block], planes if tables.is_certain else expected, axes[box], hinges)
            for corner in range(corner_count + (corner_count > 1)):
                scale = 1.0 * (corner < corner_count)
                free = scale * (corner_axis_count < MAX_DIMENSION)
                a, b, c = 2 * (corner & 1) - 1, (corner & 2) - 1, (corner >> 1 & 2) - 1
                _add_corner_gains(
                    hinges, scale * a, scale * b, (scale - free) * c, free, sums[corner]
                )
        gains[box, 0] = 0.0
        for corner in range(corner_count + (corner_count > 1)):
            gain = 0.0
            for lane in range(_LANE_COUNT):
                gain += sums[corner, lane]
            gains[box, 0] = max(gains[box, 0], gain if corner < corner_count else 0.0)
            gains[box, 1] = gain
    return row_count
