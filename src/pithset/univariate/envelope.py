"""The lower envelope of lines, which solves one layer of a dynamic program in linear time."""

import numpy as np

from pithset.runtime.kernels import Array, strict_kernel


@strict_kernel
def fill_lower_envelope(
    slopes: Array, intercepts: Array, queries: Array, hull: Array, minima: Array
) -> None:
    """Set `minima[i]` to the minimum of the lines 0 to i at `queries[i]`.

    `minima` has shape (m,), `slopes` descend and `queries` ascend. `hull` is scratch space of shape
    (3, m): from `head` to `size`, it holds the lines that can still be minimal, in order, with the
    query from which each one is.

    With m lines whose finite intercepts span R, the line chosen is within 3 m R roundoffs of the
    minimum. A crossing has three roundings, so its two lines differ there by at most 3 R roundoffs.
    At any query, each other line is on the losing side of its computed crossing with a line that
    stays on the hull longer, or is nearer to the head. That chain ends at the chosen line.
    """
    head = size = 0
    for line in range(len(minima)):
        head, size, minima[line] = extend_envelope(
            hull, head, size, slopes[line], intercepts[line], queries[line]
        )


@strict_kernel
def extend_envelope(
    hull: Array, head: int, size: int, slope: float, intercept: float, query: float
) -> tuple[int, int, float]:
    """Take one step of `fill_lower_envelope`, and return the new `head` and `size` and the minimum.

    The new line is in column `size - 1` of `hull`, and the minimal one in column `head`.
    """
    start = -np.inf
    while size > head:
        crossing = (intercept - hull[1, size - 1]) / (hull[0, size - 1] - slope)
        if crossing > hull[2, size - 1]:
            start = crossing
            break
        size -= 1
    hull[0, size], hull[1, size], hull[2, size] = slope, intercept, start
    while head < size and hull[2, head + 1] <= query:
        head += 1
    return head, size + 1, hull[1, head] + hull[0, head] * query
