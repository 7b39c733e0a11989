"""Merge and reduce for univariate data, with a certified error.

The error of a union is the maximum over its parts, and a reduction multiplies 1 + error by
1 + its own error. The error at level j is at most 0.6 eps (j + 1) / (j + 5), which leaves at least
0.4 eps for the final reduction at any depth.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pithset.runtime.kernels import Array
from pithset.univariate.construction import summarize_values
from pithset.univariate.rays import Interval
from pithset.univariate.values import SortedValues

LEAF_SIZE = 2**20  # Values that are buffered before the first reduction.
UNREDUCED_LEVELS = 4  # A union of up to 15 summaries is no larger than a reduced level.


@dataclass(frozen=True, eq=False)
class ValuePart:
    """Weighted points, their certified relative `error`, and the range of the original values."""

    points: Array
    weights: Array | None
    error: float
    interval: Interval


@dataclass(frozen=True)
class ValueReducer:
    """The `Reducer` for univariate data, with a total error of at most `eps` over `family`."""

    family: str
    eps: float
    k: int | None

    def compute_leaf_fraction(self, part: ValuePart) -> float:
        return len(part.points) / LEAF_SIZE

    def join_parts(self, parts: Sequence[ValuePart]) -> ValuePart:
        weights = None
        if any(part.weights is not None for part in parts):
            weights = np.concatenate(
                [np.ones(len(p.points)) if p.weights is None else p.weights for p in parts]
            )
        lows, highs = zip(*(part.interval for part in parts), strict=True)
        points = np.concatenate([part.points for part in parts])
        error = max(part.error for part in parts)
        return ValuePart(points, weights, error, (min(lows), max(highs)))

    def reduce_part(self, part: ValuePart, level: int) -> ValuePart:
        return self.shrink_part(part, 0.6 * self.eps * (level + 1) / (level + 5))

    def shrink_part(self, part: ValuePart, eps: float, size: int | None = None) -> ValuePart:
        """Reduce `part` to a total error of `eps` or, if `size` is set, to `size` points."""
        values = SortedValues.from_samples(part.points, part.weights)
        # The combined error is rounded up below, so this step aims slightly under its limit.
        step_eps = (eps - part.error) / (1 + part.error) * (1 - 1e-9)
        summary = summarize_values(values, self.family, self.k, values.value_range, step_eps, size)
        error = (part.error + summary.error + part.error * summary.error) * (1 + 1e-15)
        return ValuePart(summary.points, summary.weights, error, part.interval)


class SummaryReducer(ValueReducer):
    """The `Reducer` for finished summaries, which already have an error. Level j holds 2^j of them.

    The i-th reduced level uses 1 / (i + 6) of the margin between its error and eps. That leaves
    5 / (i + 6) of the initial margin for the final reduction, so sizes stay polylogarithmic.
    """

    def reduce_part(self, part: ValuePart, level: int) -> ValuePart:
        fraction = 0.0 if level < UNREDUCED_LEVELS else 1 / (level - UNREDUCED_LEVELS + 6)
        return self.shrink_part(part, part.error + fraction * (self.eps - part.error))
