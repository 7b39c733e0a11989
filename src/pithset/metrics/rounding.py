"""Bounds on the rounding error of computed distances, and of their weighted sums."""

from typing import NamedTuple

import numpy as np

from pithset.data.checks import MAX_EXACT_INTEGER
from pithset.runtime.kernels import Array

EPSILON = 2.0**-52  # Twice the relative error of one operation, which covers second-order terms.
MIN_NORMAL = 2.0**-1022  # Smaller results underflow, and have no relative error bound.
MIN_DISTANCE = 1e-150  # The square of a smaller distance can underflow.


class ErrorBound(NamedTuple):
    """A computed value is within `relative` * value + `absolute` of the exact value."""

    relative: float
    absolute: float

    def round_down(self, value: float) -> float:
        """Return a lower bound on the exact value, which must be non-negative."""
        return max(0.0, value * (1 - self.relative) - self.absolute)

    def round_up(self, value: float) -> float:
        """Return an upper bound on the exact value."""
        return value * (1 + self.relative) + self.absolute

    def propagate_to_sum(self, weights: Array) -> ErrorBound:
        """Return the error bound of a sum of non-negative values, multiplied by `weights`."""
        return ErrorBound(
            self.relative + (len(weights) + 4) * EPSILON,
            self.absolute * float(weights.sum()) + len(weights) * MIN_NORMAL,
        )


def compute_summation_error(values: Array) -> float:
    """Bound the relative error of any sum of non-negative `values`. Small integers are exact."""
    is_exact = values.sum() < MAX_EXACT_INTEGER and (values == np.rint(values)).all()
    return 0.0 if is_exact else (len(values) + 4) * EPSILON
