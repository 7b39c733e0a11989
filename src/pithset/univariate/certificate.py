"""The exact worst relative error of a summary over a family of functions."""

from dataclasses import dataclass

import numpy as np

from pithset.runtime.kernels import Array, get_readonly_view, strict_kernel
from pithset.runtime.threads import map_chunks, map_tasks
from pithset.univariate.rays import RAYS, Interval, Ray, compute_ray_sums, multiply_by_ratio
from pithset.univariate.scaling import find_weight_exponent, scale_weights
from pithset.univariate.values import SortedValues


@dataclass(frozen=True)
class WorstCase:
    """The largest relative error of a univariate summary over a family of functions.

    `worst_case` returns it.

    Attributes
    ----------
    error : float
        The maximum of ``abs(f(summary) / f(data) - 1)`` over the family, where ``f(data)`` is the
        weighted sum of f over the data.
    function : callable
        A function of the family that attains `error`. It maps an array of values to an array.

    Notes
    -----
    The error is exact up to rounding, not sampled. Every function of a family is a non-negative
    combination of a few shapes, such as steps or hinges, and all of those are evaluated.

    Examples
    --------
    >>> import pithset as ps
    >>> worst = ps.worst_case([0, 1, 2, 3], [0, 3], [2, 2], "increasing")
    >>> worst.error
    1.0
    >>> worst.function([0, 1, 2, 3])
    array([0., 0., 0., 1.])
    """

    error: float
    function: Ray


class ErrorEvaluator:
    """The data's ray sums, against which summaries are built and checked.

    The weights must be scaled as `find_weight_exponent` requires.
    """

    def __init__(self, values: SortedValues, family: str, interval: Interval) -> None:
        self.values = values
        self.interval = interval
        sums = map_tasks(
            lambda shape: compute_ray_sums(shape, values.x, values.w, interval), RAYS[family]
        )
        self.sums = dict(zip(RAYS[family], sums, strict=True))

    def find_worst_case(self, rows: Array, weights: Array) -> WorstCase:
        """Return the worst case of the summary with `weights` on the ascending `rows` of values."""
        knots = np.union1d(rows, [0, len(self.values) - 1])
        knot_weights = np.zeros(len(knots))
        knot_weights[np.searchsorted(knots, rows)] = weights
        cases = (self._find_worst_ray(shape, knots, knot_weights) for shape in self.sums)
        return max(cases, key=lambda case: case.error)

    def _find_worst_ray(self, shape: str, knots: Array, weights: Array) -> WorstCase:
        x = self.values.x
        exact = self.sums[shape]
        estimates = compute_ray_sums(
            shape, get_readonly_view(x[knots]), get_readonly_view(weights), self.interval
        )
        if shape in ("constant", "ramp"):
            errors = _compute_relative_errors(estimates, exact)
            end = self.interval[errors.argmax()]
            return WorstCase(float(errors.max()), Ray(shape, end, self.interval))
        if shape == "spike":
            rows = np.arange(len(x))
            estimates = np.bincount(knots, estimates, len(x))
        elif shape == "below":  # Constant between knots, so the worst is at either end of a cell.
            rows = np.append(knots, knots[1:] - 1)
            estimates = np.append(estimates, estimates[:-1])
        elif shape == "above":
            rows = np.append(knots, knots[:-1] + 1)
            estimates = np.append(estimates, estimates[1:])
        else:  # Linear between knots.
            rows = np.empty(len(knots) - 1, np.int64)
            chords = np.empty(len(knots) - 1)

            def scan_chunk(cells: slice) -> None:
                _find_worst_chords(
                    x,
                    exact,
                    knots[cells.start :],
                    estimates[cells.start :],
                    rows[cells],
                    chords[cells],
                )

            map_chunks(scan_chunk, len(rows), 2 * len(x) / len(knots))
            rows = np.append(knots, rows)
            estimates = np.append(estimates, chords)
        errors = _compute_relative_errors(estimates, exact[rows])
        threshold = float(x[rows[errors.argmax()]])
        if shape == "tent" and threshold in self.interval:
            # A tent is undefined at an end, which is selected only if all errors are 0.
            shape = "ramp"
        return WorstCase(float(errors.max()), Ray(shape, threshold, self.interval))


def compare_values(
    data: SortedValues, summary: SortedValues, family: str, interval: Interval
) -> WorstCase:
    """Return the worst case of a `summary` whose points need not be values of `data`."""
    exponent = find_weight_exponent(family, interval, data, summary)
    data = scale_weights(data, exponent)
    summary = scale_weights(summary, exponent)
    x = np.union1d(data.x, summary.x)
    w = np.bincount(np.searchsorted(x, data.x), data.w, len(x))
    union = SortedValues(get_readonly_view(x), get_readonly_view(w), len(x))
    return ErrorEvaluator(union, family, interval).find_worst_case(
        np.searchsorted(x, summary.x), summary.w
    )


def _compute_relative_errors(estimates: Array, exact: Array) -> Array:
    with np.errstate(all="ignore"):
        return np.where(estimates == exact, 0.0, np.abs(estimates - exact) / exact)


@strict_kernel
def _find_worst_chords(
    x: Array, exact: Array, knots: Array, estimates: Array, rows: Array, chords: Array
) -> None:
    """Find the row in each cell where the interpolated `estimates` have the largest relative error.

    `x` and `exact` have one entry per value, and `estimates` one per knot. The outputs have one per
    cell: `rows` receives that row, and `chords` the interpolated value there.
    """
    for cell in range(len(rows)):
        left, right = knots[cell], knots[cell + 1]
        max_error = 0.0
        rows[cell] = left
        chords[cell] = estimates[cell]
        points = x[left + 1 : right]
        sums = exact[left + 1 : right]
        low, high = x[left], x[right]
        low_estimate, high_estimate = estimates[cell], estimates[cell + 1]
        for index in range(len(points)):
            chord = multiply_by_ratio(low_estimate, high - points[index], high - low)
            chord += multiply_by_ratio(high_estimate, points[index] - low, high - low)
            if abs(chord - sums[index]) > max_error * sums[index]:
                max_error = abs(chord - sums[index]) / sums[index]
                rows[cell] = left + 1 + index
                chords[cell] = chord
