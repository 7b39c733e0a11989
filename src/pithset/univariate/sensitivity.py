"""Upper bounds on the sensitivity of a point under k weighted centers, or k lines.

The sensitivity of z is the supremum of f(z) / f(data). The distance to a weighted center is a cone;
scale each cone to 1 at z. A cone whose apex is at distance c from z then costs |1 - t / c| at
distance t on the same side, and at least 1 on the other side. So 1 / sensitivity is at least the
minimum cost of dividing k cones between the two sides, where no point costs more than 1. On each
side that is a univariate k-median problem, solved by dynamic programming. The bound also holds for
lines, since the distance to a line lies above the cone that touches it at z.

The limit of k cones is replaced by a price for each cone. For any price, the optimum less k times
the price is a lower bound, and it is exact if that optimum has k cones. So the time of one pass
does not depend on k.
"""

import numpy as np

from pithset.runtime.kernels import Array, strict_kernel
from pithset.runtime.threads import map_tasks, split_rows
from pithset.univariate.envelope import extend_envelope
from pithset.univariate.values import ROUNDOFF

_MIN_SAFE_MAGNITUDE = 2.0**-960  # At this scale, an underflow is far below one roundoff.
_MIN_CHUNK_CELLS = 64  # Each cell starts from the previous one's price, and so needs few others.
_MAX_PRICE_COUNT = 32
_MIN_PRICE_FACTOR = 1e-3


def compute_cell_sensitivities(x: Array, w: Array, inner_weights: Array, k: int) -> Array:
    """Return, for each cell, its inner weight times the sensitivity of its interior's mean.

    `x` and `w` are the knots and their weights, and `inner_weights` has shape (cells, 2).
    """
    masses = inner_weights.sum(axis=1)
    costs = np.zeros(len(inner_weights))
    map_tasks(
        lambda cells: _minimize_costs(x, w, inner_weights, k, cells.start, costs[cells]),
        split_rows(len(inner_weights), 60 * len(x), _MIN_CHUNK_CELLS),
    )
    # Follow the exact optimum, with m = len(x), in roundoffs of the total weight W. It uses a
    # cone only within twice its apex's distance, so no slope times moment exceeds 2 W. For each
    # cone, the prefix masses add 4 m, slopes times moments 5 (m + 7), the two envelopes 15 m
    # (with a price of at most W, their intercepts span 2 W and 3 W), and single operations 60. The
    # unserved tails and the subtraction of the prices add 2 m + 8 k.
    total = w.sum()
    costs -= 96 * k * len(x) * ROUNDOFF * total
    with np.errstate(all="ignore"):
        ratios = (smaller := inner_weights.min(axis=1)) / masses
        gaps = np.diff(x) * ratios
        # Where the mean's distance to a knot may have underflowed, no bound is claimed.
        is_normal = np.min([smaller, ratios, gaps, gaps * total], axis=0) >= _MIN_SAFE_MAGNITUDE
        return np.where(is_normal & (costs > 0), masses / costs, np.where(masses > 0, np.inf, 0))


@strict_kernel
def _minimize_costs(
    x: Array, w: Array, inner_weights: Array, k: int, first_cell: int, costs: Array
) -> None:
    """Bound 1 / sensitivity from below, at the means of the cells from `first_cell` on.

    `x` and `w` have shape (m,), and `inner_weights` (m - 1, 2). A cost is 0 if a sum overflowed.
    """
    sums = np.zeros((2, 3, len(x) + 1))
    hulls = np.empty((2, 4, len(x)))
    total = w.sum()
    price = total / k**2
    for cell in range(first_cell, first_cell + len(costs)):
        mass = inner_weights[cell, 0] + inner_weights[cell, 1]
        if mass == 0:
            continue
        counts = cell + 1, len(x) - 1 - cell
        for side in range(2):
            gap = (x[cell + 1] - x[cell]) * (inner_weights[cell, 1 - side] / mass)
            for step in range(counts[side]):
                knot = cell + 1 + step if side else cell - step
                distance = abs(x[knot] - x[cell + side]) + gap
                sums[side, 0, step + 1] = sums[side, 0, step] + w[knot]
                sums[side, 1, step + 1] = sums[side, 1, step] + w[knot] * distance
                sums[side, 2, step] = 1 / distance
        costs[cell - first_cell], price = _maximize_dual(sums, counts, k, price, total, hulls)


@strict_kernel
def _maximize_dual(
    sums: Array, counts: tuple[int, int], k: int, initial_price: float, total: float, hulls: Array
) -> tuple[float, float]:
    """Return the best bound found from `initial_price`, and the price that gave it.

    The price changes by growing factors until one optimum has fewer than k cones and one has more.
    Each next price then makes those two equally good.
    """
    best_bound = 0.0
    best_price = price = initial_price
    few_count = many_count = -1.0
    few_cost = many_cost = 0.0
    exponent = 2.0
    for _ in range(_MAX_PRICE_COUNT):
        left, left_count = _minimize_side_cost(sums[0], counts[0], price, hulls[0], hulls[1])
        right, right_count = _minimize_side_cost(sums[1], counts[1], price, hulls[0], hulls[1])
        if not np.isfinite(left + right):
            return 0.0, best_price
        bound = left + right - price * k
        if bound > best_bound:
            best_bound, best_price = bound, price
        count = left_count + right_count
        is_bracketed = min(few_count, many_count) >= 0
        if count == k or (is_bracketed and not few_count < count < many_count):
            break
        if count < k:
            few_count, few_cost = count, left + right - price * count
        else:
            many_count, many_cost = count, left + right - price * count
        if min(few_count, many_count) >= 0:
            price = (few_cost - many_cost) / (many_count - few_count)
        else:
            price *= max(((count + 0.5) / (k + 0.5)) ** exponent, _MIN_PRICE_FACTOR)
            exponent *= 2
        price = min(max(price, ROUNDOFF * total), total)
    return best_bound, best_price


@strict_kernel
def _minimize_side_cost(
    sums: Array, count: int, price: float, starts: Array, apexes: Array
) -> tuple[float, float]:
    """Return the minimum cost of one side, with `price` for each cone, and its number of cones.

    For the side's `count` points by ascending distance, the rows of `sums` hold the prefix sums of
    the weights and of the weighted distances, and the inverse distances. `starts` and `apexes` are
    hulls, whose fourth rows count the cones behind each line.
    """
    start_head = start_size = apex_head = apex_size = 0
    prefix_cost = cone_count = 0.0  # The optimum that serves exactly the first j points.
    best_cost = sums[0, count] if np.isfinite(sums[2, 0]) else np.nan
    best_count = 0.0
    for j in range(count):
        mass, moment, slope = sums[0, j], sums[1, j], sums[2, j]
        # The apex j serves the points from some i up to j.
        start_head, start_size, minimum = extend_envelope(
            starts, start_head, start_size, -moment, prefix_cost - mass, -slope
        )
        starts[3, start_size - 1] = cone_count
        # An apex also serves the points beyond it, up to the end of the new prefix.
        intercept = minimum + 2 * (mass - slope * moment) + price
        apex_head, apex_size, minimum = extend_envelope(
            apexes, apex_head, apex_size, slope, intercept, sums[1, j + 1]
        )
        apexes[3, apex_size - 1] = starts[3, start_head] + 1
        prefix_cost, cone_count = minimum - sums[0, j + 1], apexes[3, apex_head]
        cost = prefix_cost + (sums[0, count] - sums[0, j + 1])
        # The negated comparison lets a NaN through, which marks the bound as unavailable.
        if not cost >= best_cost and np.isfinite(best_cost):
            best_cost, best_count = cost, cone_count
    return best_cost, best_count
