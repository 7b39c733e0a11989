"""The summaries of Har-Peled (2006): partition, and keep one value of each cell.

The guarantee is certified. Unlike in the paper, equal values are merged, counts become weights, and
a single value may always be a cell. A cell is represented by its middle value. docs/har-peled.md
lists the other differences.
"""

from dataclasses import replace

import numpy as np

from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array
from pithset.univariate.certificate import compare_values
from pithset.univariate.construction import CertifiedSummary
from pithset.univariate.partitions import build_exponential_partition, build_secure_partition
from pithset.univariate.rays import Interval
from pithset.univariate.scaling import find_weight_exponent, scale_weights
from pithset.univariate.sensitivity import compute_cell_sensitivities
from pithset.univariate.splitting import split_cells
from pithset.univariate.values import SortedValues

_SECURITY_FACTOR = 16  # The unnamed c of Theorem 5.2, which needs 4 eps / c + eps / 4 <= eps / 2.


def summarize_values(
    values: SortedValues, family: str, k: int | None, interval: Interval, eps: float
) -> CertifiedSummary:
    """Return the paper's summary or, if its error cannot be certified within `eps`, all values."""
    try:
        summary = _build_summary(values, family, k, interval, eps)
    except InputError:  # No certificate is available at this dynamic range or this k.
        return CertifiedSummary.from_all_values(values)
    if not summary.error <= eps:
        return CertifiedSummary.from_all_values(values)
    if k is None or len(summary.points) == len(values):
        return summary
    return replace(summary, error=eps)


def _build_summary(
    values: SortedValues, family: str, k: int | None, interval: Interval, eps: float
) -> CertifiedSummary:
    exponent = find_weight_exponent(family, interval, values)
    scaled = scale_weights(values, exponent)
    x, w = scaled.x, scaled.w
    if family == "linear":  # Lemma 3.1
        points = np.array([min(x[0] + w @ (x - x[0]) / scaled.total_weight, x[-1])])
        weights = np.array([values.total_weight])
    else:
        starts = _build_partition(x, w, family, k, interval, eps)
        points = x[(starts + np.append(starts[1:], len(x)) - 1) // 2]
        weights = np.add.reduceat(values.w, starts)
    if len(points) == len(values):
        return CertifiedSummary.from_all_values(values)
    if k is not None and k > 1:
        error = _bound_partition_error(scaled, starts, k)
    else:
        summary = SortedValues.from_samples(points, weights)
        error = compare_values(values, summary, "one center" if k else family, interval).error
    return CertifiedSummary(points, weights, values.add_rounding_error(error))


def _bound_partition_error(values: SortedValues, starts: Array, k: int) -> float:
    """Bound the error of moving each cell's weight to one of its values, for k centers or lines.

    The set f > y has at most 2 k boundary points. Each miscounts at most the weight of its cell,
    and lies where f can reach y. The error is at most the integral of that weight over y.
    """
    coarse = split_cells(values, k, 0.5)
    # Between two knots, f is below a concave function, and so below twice its midpoint value.
    halves = np.full((len(coarse.knots) - 1, 2), 0.5)
    sensitivities = compute_cell_sensitivities(values.x[coarse.knots], coarse.weights, halves, k)
    max_values = 2 * (1 + coarse.error) * sensitivities
    gap_weights = np.repeat(np.add.reduceat(values.w, starts), np.diff(starts, append=len(values)))
    gap_weights[starts - 1] = 0  # No weight crosses the gap after a cell's last value.
    moved_weights = np.maximum.reduceat(gap_weights, coarse.knots[:-1])
    order = np.argsort(-max_values)
    increments = np.diff(np.maximum.accumulate(moved_weights[order]), prepend=0)
    with np.errstate(over="ignore"):
        return 2 * k * float(increments[increments > 0] @ max_values[order][increments > 0])


def _build_partition(
    x: Array, w: Array, family: str, k: int | None, interval: Interval, eps: float
) -> Array:
    """Return the starts of the cells that the paper prescribes for `family`."""
    if k is not None:
        margin = eps / 400 if family == "centers" else min(eps / 400, (eps / 4) ** 2)
        return _build_center_partition(x, w, k, eps, margin)
    if family == "concave":
        return _build_oblivious_partition(x, w, eps, interval, eps / 100)
    if family == "unimodal":  # Lemma 3.4
        return np.arange(len(x))
    return build_exponential_partition(w, eps)  # Lemma 3.2 and Theorem 3.3


def _build_oblivious_partition(
    x: Array, w: Array, eps: float, interval: Interval, margin: float
) -> Array:
    """Return the cells' starts for Theorem 3.8 and Lemma 6.3.

    The interior has oblivious intervals, whose widths depend only on their distance from the ends.
    Within the fraction `margin` of either end, Lemma 3.2 applies with eps / 30.
    """
    low, high = interval
    depths = np.minimum(x - low, high - x) / (high - low or 1.0)
    cells = np.floor(np.log(2 * np.maximum(depths, margin)) / np.log1p(-eps / 40))
    cells = np.copysign(np.where(depths < margin, np.inf, cells + 1), (x - low) - (high - x))
    starts = [np.flatnonzero(np.append(True, cells[1:] != cells[:-1]))]
    for rows in (np.flatnonzero(cells == -np.inf), np.flatnonzero(cells == np.inf)):
        if len(rows) > 1:
            starts.append(rows[0] + build_exponential_partition(w[rows], eps / 30))
    return np.unique(np.concatenate(starts))


def _build_center_partition(x: Array, w: Array, k: int, eps: float, margin: float) -> Array:
    """Build a secure partition, and recurse in each cell with k - 1 (Theorems 5.2 and 6.4)."""
    if len(x) <= 2:
        return np.arange(len(x))
    if k == 0:
        return _build_oblivious_partition(x, w, eps / 4, (x[0], x[-1]), margin)
    edges = np.append(build_secure_partition(x, w, eps / _SECURITY_FACTOR, (x[0], x[-1])), len(x))
    sizes = np.diff(edges)
    starts = [edges[:-1], edges[:-1][sizes == 2] + 1]
    for low, high in zip(edges[:-1][sizes > 2], edges[1:][sizes > 2], strict=True):
        starts.append(low + _build_center_partition(x[low:high], w[low:high], k - 1, eps, margin))
    return np.unique(np.concatenate(starts))
