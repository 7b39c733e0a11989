"""Greedy scans that give summaries of nearly minimal size, for step and hinge functions."""

import numpy as np

from pithset.runtime.kernels import Array, strict_kernel
from pithset.runtime.threads import map_chunks
from pithset.univariate.certificate import ErrorEvaluator
from pithset.univariate.values import SortedValues


def select_step_points(evaluator: ErrorEvaluator, eps: float) -> tuple[Array, Array]:
    """Return the rows and weights of a summary for a monotone family.

    The summary's cumulative weight at each value must lie in a band of relative width `eps` around
    the data's, and each point covers as many consecutive bands as it can. Two-sided families are
    scanned from both ends to the median, so that a light tail is not lost to rounding. The
    remaining weight goes to the row where the scans stop.
    """
    below, above = evaluator.sums.get("below"), evaluator.sums.get("above")
    last = len(evaluator.values) - 1
    max_level = total = evaluator.values.total_weight
    pivot = 0 if below is None else last
    if below is not None and above is not None:
        max_level = total / 2
        pivot = min(int(np.searchsorted(below, max_level)), last)
    left, lower = _cover_bands(np.empty(0) if below is None else below[:pivot], eps, max_level)
    right, upper = _cover_bands(np.empty(0) if above is None else above[:pivot:-1], eps, max_level)
    rows = np.concatenate([left, [pivot], last - right[::-1]])
    weights = np.concatenate(
        [np.diff(lower), [total - lower[-1] - upper[-1]], np.diff(upper)[::-1]]
    )
    return rows[weights > 0], weights[weights > 0]


def _cover_bands(sums: Array, eps: float, max_level: float) -> tuple[Array, Array]:
    """Return where each run of overlapping bands starts, and 0 followed by a level in each run."""
    starts = np.empty(len(sums) + 1, np.int64)
    starts = starts[: _find_run_starts(sums, eps, starts)]
    lows, highs = sums[starts[1:] - 1] * max(1 - eps, 0), sums[starts[:-1]] * (1 + eps)
    levels = np.minimum((lows + highs) / 2, max_level)
    levels[-1:] = np.minimum(highs[-1:], max_level)
    return starts[:-1], np.append(0.0, levels)


@strict_kernel
def _find_run_starts(sums: Array, eps: float, starts: Array) -> int:
    """Split the ascending `sums` (n,) into maximal runs whose bands sums * (1 ± eps) intersect.

    Write the runs' starts, followed by n, to `starts` (n + 1,), and return the number written.
    """
    starts[0] = 0
    count = 1
    while starts[count - 1] < len(sums):
        low, high = starts[count - 1] + 1, len(sums)
        limit = sums[starts[count - 1]] * (1 + eps)
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if sums[middle] * (1 - eps) <= limit else (low, middle)
        starts[count] = low
        count += 1
    return count


def select_hinge_points(evaluator: ErrorEvaluator, eps: float) -> tuple[Array, Array]:
    """Return the rows and weights of a summary for a family of hinge functions.

    Each value's weight is split between the knots on either side, which preserves the total weight
    and the mean. The summary's hinge sum is then the chord of the data's, so each cell grows for as
    long as its chord stays within `eps`.
    """
    values = evaluator.values
    hinges = [sums for shape, sums in evaluator.sums.items() if shape not in ("constant", "ramp")]
    knots = np.array([0, len(values) - 1])
    if hinges:
        eps /= 2 if "distance" in evaluator.sums else 1  # A distance is the sum of two hinges.
        knots = np.empty(len(values), np.int64)
        knots = knots[: _find_knots(values.x, values.w, hinges[0], hinges[-1], eps, knots)].copy()
    return knots, compute_knot_weights(values, knots, compute_inner_weights(values, knots))


@strict_kernel
def _find_knots(
    x: Array, w: Array, first_sums: Array, second_sums: Array, eps: float, knots: Array
) -> int:
    """Write the rows of the knots to `knots`, and return their number. All shapes are (n,).

    The error at a row may be `eps` times the smaller of its two hinge sums. `mass` and `area` are
    the current cell's weight and hinge sum, and `max_slope` is the slope of the steepest chord from
    `start` that respects the error at every row so far.
    """
    knots[0] = 0
    count = 1
    start = previous = x[0]
    area = mass = 0.0
    max_slope = np.inf
    for row in range(1, len(x)):
        area += mass * (x[row] - previous)
        if area > max_slope * (x[row] - start):
            knots[count] = row - 1
            count += 1
            start = previous
            area = mass = 0.0
            max_slope = np.inf
        max_area = area + eps * min(first_sums[row], second_sums[row])
        max_slope = min(max_slope, max_area / (x[row] - start))
        mass += w[row]
        previous = x[row]
    knots[count] = len(x) - 1
    return count + 1


def compute_inner_weights(values: SortedValues, knots: Array) -> Array:
    """Return the weight that each cell's interior gives its two knots, of shape (cells, 2)."""
    weights = np.empty((len(knots) - 1, 2))
    map_chunks(
        lambda cells: _split_weights(values.x, values.w, knots[cells.start :], weights[cells]),
        len(weights),
        2 * len(values) / len(knots),
    )
    return weights


def compute_knot_weights(values: SortedValues, knots: Array, inner_weights: Array) -> Array:
    """Return each knot's own weight, plus the `inner_weights` from its two adjacent cells."""
    return np.asarray(
        values.w[knots] + np.append(inner_weights[:, 0], 0) + np.append(0, inner_weights[:, 1])
    )


@strict_kernel
def _split_weights(x: Array, w: Array, knots: Array, inner_weights: Array) -> None:
    """Fill `inner_weights` (cells, 2) so that each cell's interior keeps its weight and mean."""
    for cell in range(len(inner_weights)):
        interior = slice(knots[cell] + 1, knots[cell + 1])
        points, weights = x[interior], w[interior]
        low, high = x[knots[cell]], x[knots[cell + 1]]
        left = right = 0.0
        for index in range(len(points)):
            left += weights[index] * (high - points[index])
            right += weights[index] * (points[index] - low)
        inner_weights[cell, 0] = left / (high - low)
        inner_weights[cell, 1] = right / (high - low)
