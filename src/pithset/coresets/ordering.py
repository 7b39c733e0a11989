"""Order items so that neighbors are similar, by recursive splits along principal directions."""

import numpy as np

from pithset.data.groups import select_weighted
from pithset.runtime.kernels import Array, get_readonly_view, kernel
from pithset.runtime.threads import map_chunks

_PROBE_COUNT = 32  # Points from which a principal direction is estimated.
_POWER_ITERATIONS = 3
_STACK_SIZE = 128  # Ample, because each split halves the probability.


def order_spatially(coordinates: Array, probabilities: Array, order: Array, starts: Array) -> None:
    """Reorder each cell `order[starts[c]:starts[c + 1]]` in place.

    Every split falls where the cumulative inclusion `probabilities` cross an integer, so that each
    leaf has one unit of probability and contributes one item to a pivotal sample.
    """
    points = get_readonly_view(np.ascontiguousarray(coordinates))
    probabilities = get_readonly_view(probabilities)
    cumulative = np.append(0.0, np.cumsum(probabilities[order]))[starts]

    def order_chunk(cells: slice) -> None:
        edges = slice(cells.start, cells.stop + 1)
        _order_cells(points, probabilities, order, starts[edges].copy(), cumulative[edges])

    cell_work = len(order) / max(1, len(starts) - 1) * (80 + 3 * points.shape[1])
    map_chunks(order_chunk, len(starts) - 1, max(1.0, cell_work))


@kernel
def _order_cells(
    points: Array, probabilities: Array, order: Array, starts: Array, cumulative: Array
) -> None:
    """Split each cell recursively, permuting its part of `order`.

    `points` has shape (n, d) and `probabilities` (n,). `cumulative` is the probability before each
    of `starts`. Each stack entry is a range of `rows` that is not yet ordered: `spans` holds its
    two ends, and `sums` the cumulative probability at them.
    """
    rows = order[starts[0] : starts[-1]]
    keys = np.empty(len(rows))
    probes = np.empty((_PROBE_COUNT, points.shape[1]))
    directions = np.empty((2, points.shape[1]))
    spans = np.empty((_STACK_SIZE, 2), np.int64)
    sums = np.empty((_STACK_SIZE, 2))
    for cell in range(len(starts) - 1):
        spans[0, 0], spans[0, 1] = starts[cell] - starts[0], starts[cell + 1] - starts[0]
        sums[0, 0], sums[0, 1] = cumulative[cell], cumulative[cell + 1]
        depth = 0
        while depth >= 0:
            low, high = spans[depth, 0], spans[depth, 1]
            low_sum, high_sum = sums[depth, 0], sums[depth, 1]
            target = np.rint((low_sum + high_sum) / 2)
            if high - low < 3 or high_sum - low_sum < 1.5 or depth == _STACK_SIZE - 1:
                depth -= 1
                continue
            _estimate_principal_direction(points, rows[low:high], probes, directions)
            for position in range(low, high):
                row = rows[position]
                key = 0.0
                for axis in range(points.shape[1]):
                    key += points[row, axis] * directions[0, axis]
                keys[position] = key
            crossing = select_weighted(keys, rows, probabilities, low, high, target - low_sum)
            middle = min(crossing + 1, high - 1)
            middle_sum = low_sum
            for position in range(low, middle):
                middle_sum += probabilities[rows[position]]
            spans[depth, 0] = middle
            sums[depth, 0] = middle_sum
            depth += 1
            spans[depth, 0], spans[depth, 1] = low, middle
            sums[depth, 0], sums[depth, 1] = low_sum, middle_sum


@kernel
def _estimate_principal_direction(
    points: Array, rows: Array, probes: Array, directions: Array
) -> None:
    """Set `directions[0]` to the approximate first principal direction of `points[rows]`.

    The power iteration runs on evenly spaced rows, starting from the one farthest from their mean.
    `probes` (_PROBE_COUNT, d) and `directions[1]` are scratch space.
    """
    count = min(len(rows), _PROBE_COUNT)
    dimension = points.shape[1]
    direction, scratch = directions[0], directions[1]
    for axis in range(dimension):
        scratch[axis] = 0.0
    for probe in range(count):
        row = rows[probe * len(rows) // count]
        for axis in range(dimension):
            probes[probe, axis] = points[row, axis]
            scratch[axis] += probes[probe, axis]
    farthest, max_square = 0, 0.0
    for probe in range(count):
        square = 0.0
        for axis in range(dimension):
            probes[probe, axis] -= scratch[axis] * (1 / count)
            square += probes[probe, axis] ** 2
        if square > max_square:
            farthest, max_square = probe, square
    for axis in range(dimension):
        direction[axis] = probes[farthest, axis]
    for _ in range(_POWER_ITERATIONS if max_square > 0 else 0):
        for axis in range(dimension):
            scratch[axis] = direction[axis]
            direction[axis] = 0.0
        for probe in range(count):
            projection = 0.0
            for axis in range(dimension):
                projection += probes[probe, axis] * scratch[axis]
            projection /= max_square  # Keeps the direction's norm near that of a probe.
            for axis in range(dimension):
                direction[axis] += projection * probes[probe, axis]
