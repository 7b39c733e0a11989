"""The default construction for each family of functions.

The guarantee is certified: each summary's error is computed after it is built. Har-Peled (2006)
partitions with worst-case constants (see `har_peled`). These constructions adapt each cell to the
data instead, and keep far fewer points.
"""

from dataclasses import dataclass

import numpy as np

from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array
from pithset.univariate import greedy
from pithset.univariate.certificate import ErrorEvaluator
from pithset.univariate.rays import RAYS, Interval
from pithset.univariate.scaling import (
    DynamicRangeError,
    find_weight_exponent,
    matches_total,
    round_weights,
    scale_weights,
)
from pithset.univariate.splitting import split_cells
from pithset.univariate.values import SortedValues

FAMILIES_WITH_K = ("centers", "lines")
EXACTLY_CHECKED_FAMILIES = tuple(family for family in RAYS if family != "one center")
FAMILIES = EXACTLY_CHECKED_FAMILIES + FAMILIES_WITH_K

_LOG_EPS_RANGE = (-40.0, 88.0)  # The base-2 logarithms of the errors that a search by size tries.
_LOG_EPS_TOLERANCE = 2e-3


@dataclass(frozen=True, eq=False)
class CertifiedSummary:
    """Weighted points, and a bound on their relative error over a family."""

    points: Array
    weights: Array
    error: float

    @classmethod
    def from_all_values(cls, values: SortedValues) -> CertifiedSummary:
        """Return the summary that keeps every value."""
        error = 0.0 if values.is_exact else values.add_rounding_error(0.0)
        return cls(values.x + 0.0, values.w.copy(), error)


def summarize_values(
    values: SortedValues,
    family: str,
    k: int | None,
    interval: Interval,
    eps: float,
    size: int | None,
) -> CertifiedSummary:
    """Return a summary with an error of at most `eps` or, if `size` is set, of that size."""
    # Rounding must fit inside eps twice: once in the scan, and once in the certificate.
    target_eps = (
        2 ** _LOG_EPS_RANGE[0] if size else eps - 3 * (values.add_rounding_error(eps) - eps)
    )
    if len(values) <= (size or 2) or target_eps <= 0 or (family == "unimodal" and size is None):
        return CertifiedSummary.from_all_values(values)
    if family == "unimodal":
        raise InputError(
            f"family='unimodal' must keep all {len(values):,} values (Lemma 3.4); got size={size}"
        )
    if size == 1:
        raise InputError(f"size must be at least 2; got size={size}")
    try:
        summary = _build_summary(values, family, k, interval, target_eps, size)
        # Rounding subnormal weights can exceed the margin, so retry with a larger one.
        if size is None and not summary.error <= eps:
            summary = _build_summary(values, family, k, interval, target_eps / 2, size)
    except DynamicRangeError:
        if size is not None:
            raise
        return CertifiedSummary.from_all_values(values)
    if len(summary.points) == len(values) or (size is None and not summary.error <= eps):
        return CertifiedSummary.from_all_values(values)
    return summary


def _build_summary(
    values: SortedValues,
    family: str,
    k: int | None,
    interval: Interval,
    eps: float,
    size: int | None,
) -> CertifiedSummary:
    """Build on scaled weights, and certify the weights as float64 will hold them unscaled."""
    exponent = find_weight_exponent(family, interval, values)
    scaled = scale_weights(values, exponent)
    total = scaled.total_weight
    if k is not None and k > 1:
        cells = split_cells(scaled, k, eps, size)
        if np.isinf(cells.error):
            raise InputError(f"no error can be proved for k={k} with size={size}; raise size")
        rows = cells.knots
        weights = round_weights(cells.weights, total, exponent)
        error = cells.error + (1 + cells.error) * float(np.abs(weights / cells.weights - 1).max())
    else:
        evaluator = ErrorEvaluator(scaled, "one center" if k else family, interval)
        rows, weights = (
            _select_points(evaluator, eps)
            if size is None
            else _select_points_for_size(evaluator, size)
        )
        weights = round_weights(weights, total, exponent)
        error = evaluator.find_worst_case(rows, weights).error
    if not matches_total(weights, total):
        raise DynamicRangeError(
            f"weights sum to {values.total_weight:g}, where float64 is too coarse to hold a "
            "summary's weights; multiply weights by 2.0**100"
        )
    weights = np.ldexp(weights, -exponent)
    return CertifiedSummary(
        values.x[rows[weights > 0]] + 0.0, weights[weights > 0], values.add_rounding_error(error)
    )


def _select_points(evaluator: ErrorEvaluator, eps: float) -> tuple[Array, Array]:
    """Return the rows and weights that the family's greedy scan selects."""
    if evaluator.sums.keys() & {"below", "above"}:
        return greedy.select_step_points(evaluator, eps)
    return greedy.select_hinge_points(evaluator, eps)


def _select_points_for_size(evaluator: ErrorEvaluator, size: int) -> tuple[Array, Array]:
    """Return the most accurate scan with at most `size` points, by bisection on log2(eps)."""
    low, high = _LOG_EPS_RANGE
    best = _select_points(evaluator, 2**high)
    if len(best[0]) > size:
        raise InputError(f"size={size} is too small; these values need at least {len(best[0])}")
    while high - low > _LOG_EPS_TOLERANCE:
        middle = (low + high) / 2
        trial = _select_points(evaluator, 2**middle)
        if len(trial[0]) <= size:
            best = trial
            high = middle
        else:
            low = middle
    return best
