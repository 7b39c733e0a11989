"""Summaries for k weighted centers or k lines: split cells until the certificate holds.

Split each value's weight between the knots on either side, and let sigma be a cell's inner weight
times the sensitivity of its mean, relative to the summary. The summary overestimates a cell's cost
only where a function bends, and underestimates it only where the nearest function changes. So with
alpha the sum of the k largest sigmas, and beta that of the 2k - 2 largest,

    1 / (1 + beta) <= f(summary) / f(data) <= 1 / (1 - alpha).

The error is certified, and the size is not. This replaces the recursive partition of Har-Peled's
Theorem 5.2, which keeps far more points. docs/guarantees.md has the proof.
"""

from dataclasses import dataclass

import numpy as np

from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array
from pithset.univariate.greedy import compute_inner_weights, compute_knot_weights
from pithset.univariate.sensitivity import compute_cell_sensitivities
from pithset.univariate.values import SortedValues

MAX_WORK = 20_000_000_000  # The limit on k times the squared number of knots.
_SMALL_SIGMA = 0.25  # Below it, the sensitivity is nearly constant within a cell.


@dataclass(frozen=True, eq=False)
class CertifiedCells:
    """The knots' rows and weights, each cell's inner weights and sigma, and the error bound."""

    knots: Array
    weights: Array
    inner_weights: Array
    sigmas: Array
    error: float


def split_cells(
    values: SortedValues, k: int, eps: float, max_knots: int | None = None
) -> CertifiedCells:
    """Split cells until the error is at most `eps`, or there are `max_knots` knots."""
    threshold = min(eps / ((1 + eps) * k), eps / ((1 - eps) * (2 * k - 2)) if k > 1 else np.inf)
    cumulative = np.cumsum(values.w)
    cells = _certify_knots(values, np.array([0, len(values) - 1]), k)
    while cells.error > eps and len(cells.knots) != max_knots:
        sigmas = cells.sigmas
        if max_knots is not None:  # Split few cells per round, so that the sigmas end up equal.
            rank = min(len(sigmas) // 3, (max_knots - len(sigmas) - 1) // 4)
            threshold = np.sort(sigmas)[-1 - rank]
        selected = np.flatnonzero((sigmas >= min(threshold, sigmas.max())) & (sigmas > 0))
        new_knots = [
            _choose_knots(
                values,
                cumulative,
                cells,
                cell,
                2 if max_knots else min(sigmas[cell] / threshold, 5),
            )
            for cell in selected[np.argsort(-sigmas[selected])]
        ]
        remaining_count = None if max_knots is None else max_knots - len(cells.knots)
        knots = np.union1d(cells.knots, np.concatenate(new_knots)[:remaining_count])
        final_count = max(len(knots), max_knots or _estimate_knot_count(cells, threshold))
        if k * final_count**2 > MAX_WORK:
            raise InputError(
                f"this summary for k={k} needs about {final_count:,} points or more, which is too "
                "many to certify; raise eps, or lower k or size"
            )
        cells = _certify_knots(values, knots, k)
    return cells


def _estimate_knot_count(cells: CertifiedCells, threshold: float) -> int:
    """Estimate from below the knots with which no sigma exceeds `threshold`.

    Splitting a cell of small sigma preserves the sum of the sigmas. Other cells count once.
    """
    part_counts = np.where(cells.sigmas < _SMALL_SIGMA, cells.sigmas / threshold, 1)
    # A cell without inner values has sigma 0, so a knot at every second value can be enough.
    return int(np.minimum(part_counts, np.diff(cells.knots) / 2).sum())


def _certify_knots(values: SortedValues, knots: Array, k: int) -> CertifiedCells:
    """Return the summary on the rows `knots`, with the error bound of the module docstring."""
    inner_weights = compute_inner_weights(values, knots)
    weights = compute_knot_weights(values, knots, inner_weights)
    sigmas = compute_cell_sensitivities(values.x[knots], weights, inner_weights, k)
    # The masses, the knots' weights and the means are rounded sums. The allowance goes in before
    # the division by 1 - alpha, which would amplify their error.
    largest = np.sort(sigmas)[::-1] * (1 + 2 * values.add_rounding_error(0.0))
    alpha = largest[:k].sum()
    beta = largest[: 2 * k - 2].sum()
    error = max(alpha / (1 - alpha), beta / (1 + beta)) if alpha < 1 else np.inf
    return CertifiedCells(knots, weights, inner_weights, sigmas, float(error))


def _choose_knots(
    values: SortedValues, cumulative: Array, cells: CertifiedCells, cell: int, excess: float
) -> Array:
    """Return new knots inside `cell`, whose sigma is `excess` times the target.

    A cell near the target is split into parts of equal weight. Any other is split at its mean, and
    also at its median if the mean lies in a tail. `cumulative` holds the cumulative weights.
    """
    x = values.x
    left, right = cells.knots[cell], cells.knots[cell + 1]
    preceding = cumulative[left]
    mass = cumulative[right - 1] - preceding
    if excess <= 4 and cells.sigmas[cell] < _SMALL_SIGMA:
        part_count = max(2, int(np.ceil(excess)))
        knots = np.searchsorted(
            cumulative, preceding + mass * np.arange(1, part_count) / part_count
        )
    else:
        mean = x[left] + (x[right] - x[left]) * (
            cells.inner_weights[cell, 1] / cells.inner_weights[cell].sum()
        )
        row = min(max(int(np.searchsorted(x, mean)), left + 1), right - 1)
        knots = np.array([row - (mean - x[row - 1] < x[row] - mean)])
        if not 0.1 * mass < cumulative[knots[0]] - preceding < 0.9 * mass:
            knots = np.append(knots, np.searchsorted(cumulative, preceding + mass / 2))
    if mass == 0:  # The cell's weight is lost in the rounding of the cumulative sum.
        knots = np.append(knots, (left + right) // 2)
    return np.unique(np.clip(knots, left + 1, right - 1))
