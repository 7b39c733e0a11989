"""A k-d tree that always splits the cells of largest error. Any tree gives valid cells."""

from itertools import pairwise

import numpy as np

from pithset.data.items import compute_starts
from pithset.runtime.kernels import Array, inline_reduction, kernel
from pithset.runtime.threads import map_tasks, split_rows

# A round splits every cell whose error is at least this fraction of the largest. Halves have less.
_ROUND_FRACTION = 0.45
# The fraction of a cell's error that a split is assumed to remove, for each power of the distance.
_SPLIT_GAIN = 0.35
_ORDERED_CELL_SIZE = 4  # The mean number of points that `order_spatially` leaves unordered.
_POINT_WORK = 4  # Estimated nanoseconds per point of a cell that is split.
_SWAP_BLOCK_SIZE = 256  # Points that are scanned at a time, so that their indices stay in cache.


class CellTree:
    """The leaves of a k-d tree. Each is a range of columns of `table`, which splits reorder.

    A cell's error is its weight times the `power`-th power of its standard deviation.

    Attributes
    ----------
    table : ndarray of shape (d + 2, n)
        Each point's coordinates, its weight as a fraction of the largest, and its original index.
    """

    def __init__(self, coordinates: Array, weights: Array, power: int) -> None:
        self._power = power
        self._max_weight = float(weights[0] if weights.strides == (0,) else weights.max())
        self.table = np.empty((coordinates.shape[1] + 2, len(weights)))

        def fill_columns(rows: slice) -> None:
            self.table[:-2, rows] = coordinates[rows].T
            np.divide(weights[rows], self._max_weight, out=self.table[-2, rows])
            self.table[-1, rows] = np.arange(rows.start, rows.stop)

        map_tasks(fill_columns, split_rows(len(weights), _POINT_WORK))
        self._ranges = np.array([[0, len(weights)]])
        self._splits = np.empty((1, 3))  # The error, the axis and the coordinate of the next split.
        _choose_split(self.table, 0, len(weights), power, self._splits[0])

    def __len__(self) -> int:
        return len(self._ranges)

    @property
    def error(self) -> float:
        """The sum of the cells' errors, which is 0 if no cell can be split."""
        return float(self._splits[:, 0].sum()) * self._max_weight

    def get_starts(self) -> Array:
        """Return the first column of each cell in ascending order, followed by the column count."""
        return np.append(np.sort(self._ranges[:, 0]), self.table.shape[1])

    def split_cells(self, max_count: int, target_error: float = 0.0) -> None:
        """Split until there are `max_count` cells, or `error` is at most `target_error`."""
        while len(self) < max_count and (excess := self.error - target_error) > 0:
            errors = self._splits[:, 0]
            cells = np.flatnonzero(errors > _ROUND_FRACTION * errors.max())
            cells = cells[np.argsort(-errors[cells], kind="stable")]
            gains = _SPLIT_GAIN * self._power * np.cumsum(errors[cells])
            needed_count = 1 + int(np.searchsorted(gains, excess / self._max_weight))
            self._split_selected(np.sort(cells[: min(needed_count, max_count - len(self))]))

    def _split_selected(self, cells: Array) -> None:
        ranges = self._ranges[cells].repeat(2, axis=0)
        splits = self._splits[cells].repeat(2, axis=0)
        map_tasks(
            lambda chunk: _bisect_cells(
                self.table, self._power, ranges, splits, chunk.start, chunk.stop
            ),
            split_segments(compute_starts(np.diff(ranges[::2])[:, 0]), _POINT_WORK),
        )
        self._ranges[cells] = ranges[::2]
        self._splits[cells] = splits[::2]
        is_filled = ranges[1::2, 0] < ranges[1::2, 1]
        self._ranges = np.concatenate([self._ranges, ranges[1::2][is_filled]])
        self._splits = np.concatenate([self._splits, splits[1::2][is_filled]])


def order_spatially(points: Array) -> Array:
    """Return a permutation of the rows of `points` in which consecutive ones are close."""
    tree = CellTree(points, np.ones(len(points)), 1)
    tree.split_cells(1 + len(points) // _ORDERED_CELL_SIZE)
    return np.asarray(tree.table[-1], np.int64)


def split_segments(starts: Array, row_work: float) -> list[slice]:
    """Like `split_rows`, for segments whose rows are `starts[i]:starts[i + 1]`."""
    stops = np.searchsorted(starts, [rows.stop for rows in split_rows(int(starts[-1]), row_work)])
    edges = sorted({0, *stops.tolist()})
    return [slice(*pair) for pair in pairwise(edges)]


@inline_reduction
def _count_at_most(values: Array, threshold: float) -> int:
    count = 0
    for index in range(len(values)):
        count += values[index] <= threshold
    return count


@kernel
def _choose_split(table: Array, start: int, stop: int, power: int, split: Array) -> None:
    """Write the cell's error, its axis of largest variance and its mean there to `split`."""
    weights = table[-2, start:stop]
    split[:] = 0.0
    total_variance = max_variance = weight = 0.0
    for axis in range(len(table) - 2 if start < stop else 0):
        values = table[axis, start:stop]
        origin = values[0]  # Offsets from a point are exactly 0 if all points are equal.
        weight = moment = variance = 0.0
        for index in range(len(values)):
            weight += weights[index]
            moment += weights[index] * (values[index] - origin)
        mean = origin + moment / weight if weight > 0 else origin
        for index in range(len(values)):
            variance += weights[index] * (values[index] - mean) ** 2
        total_variance += variance
        if variance > max_variance:
            max_variance = variance
            split[1] = axis
            split[2] = mean
    split[0] = total_variance if power == 2 else np.sqrt(weight) * np.sqrt(total_variance)


@kernel
def _bisect_cells(
    table: Array, power: int, ranges: Array, splits: Array, first: int, last: int
) -> None:
    """Split cells `first:last`. Rows 2 i and 2 i + 1 describe cell i before, and its halves after.

    If rounding leaves no valid cut, the first half is the whole cell, with error 0.
    """
    misplaced = np.empty((2, _SWAP_BLOCK_SIZE), np.uint32)
    for row in range(2 * first, 2 * last, 2):
        start = ranges[row, 0]
        stop = ranges[row, 1]
        axis = int(splits[row, 1])
        values = table[axis, start:stop]
        cut = splits[row, 2]
        count = _count_at_most(values, cut)
        if count == len(values):  # The mean was rounded to the maximum.
            cut = np.nextafter(cut, -np.inf)
            count = _count_at_most(values, cut)
        if count == 0 or count == len(values):
            splits[row, 0] = 0.0
            ranges[row + 1, 0] = stop
            continue
        _partition_columns(table, start, start + count, stop, axis, cut, misplaced)
        ranges[row, 1] = ranges[row + 1, 0] = start + count
        for half in range(row, row + 2):
            _choose_split(table, ranges[half, 0], ranges[half, 1], power, splits[half])


@inline_reduction
def _partition_columns(
    table: Array, start: int, middle: int, stop: int, axis: int, cut: float, misplaced: Array
) -> None:
    """Move the `middle - start` columns that are at most `cut` on `axis` before the others.

    As in BlockQuicksort, misplaced columns are listed without branches, and then swapped in pairs.
    """
    left = start
    right = middle
    left_count = right_count = np.uint64(0)
    while (left < middle or left_count) and (right < stop or right_count):
        values = table[axis, left : min(middle, left + _SWAP_BLOCK_SIZE - np.int64(left_count))]
        for index in range(len(values)):
            misplaced[0, left_count] = left + index
            left_count += np.uint64(values[index] > cut)
        left += len(values)
        values = table[axis, right : min(stop, right + _SWAP_BLOCK_SIZE - np.int64(right_count))]
        for index in range(len(values)):
            misplaced[1, right_count] = right + index
            right_count += np.uint64(values[index] <= cut)
        right += len(values)
        swap_count = min(left_count, right_count)
        left_count -= swap_count
        right_count -= swap_count
        for row in range(len(table)):
            for pair in range(swap_count):
                a = misplaced[0, left_count + np.uint64(pair)]
                b = misplaced[1, right_count + np.uint64(pair)]
                table[row, a], table[row, b] = table[row, b], table[row, a]
