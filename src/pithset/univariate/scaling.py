"""Scale weights by a power of two, so that no sum in a certificate underflows or overflows.

Every sum is linear in the weights, so the scaling is exact and changes no relative error.
"""

from dataclasses import replace
from math import frexp

import numpy as np

from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array, get_readonly_view
from pithset.univariate.rays import RAYS, STEP_SHAPES, Interval
from pithset.univariate.values import SortedValues

# Leaves a margin below for 2**-55 (a tent's sum) and 2**-53 (roundoff), and above for eps = 2**88.
_MAX_EXPONENT = 900
_TOTAL_TOLERANCE = 2.0**-44  # Relative; what one reduction may change in the total weight.
MAX_TOTAL_ERROR = 1e-9  # Of a summary's total weight: covers 10,000 nested reductions.


class DynamicRangeError(InputError):
    """The weights and the gaps between values need more exponent range than float64 has."""


def find_weight_exponent(family: str, interval: Interval, *datasets: SortedValues) -> int:
    """Return the smallest shift that puts every weight, and weight times gap, within 2**±900."""
    min_weight = min(float(v.w[0] if v.w.strides == (0,) else v.w.min()) for v in datasets)
    total = max(values.total_weight for values in datasets)
    min_gap = width = 1.0
    if not STEP_SHAPES.issuperset(RAYS.get(family, ("distance",))):
        # Distinct floats differ by at least the spacing at the smallest nonzero magnitude.
        candidates = np.concatenate([interval, *(_get_values_near_zero(v.x) for v in datasets)])
        min_gap = float(np.spacing(np.abs(candidates[candidates != 0]).min(initial=1.0)))
        width = max(interval[1] - interval[0], 1.0)
    min_shift = 2 - _MAX_EXPONENT - frexp(min_weight)[1] - frexp(min_gap)[1]
    max_shift = _MAX_EXPONENT - frexp(total)[1] - frexp(width)[1]
    if min_shift > max_shift:
        raise DynamicRangeError(
            f"weights from {min_weight:g} to a total of {total:g}, with gaps between values from "
            f"{min_gap:g} to {width:g}, exceed the exponent range of float64; set the smallest "
            "weights to 0, or round the values nearest 0"
        )
    return min(max(min_shift, 0), max_shift)


def _get_values_near_zero(x: Array) -> Array:
    index = int(np.searchsorted(x, 0.0))
    return x[max(index - 1, 0) : index + 2]


def scale_weights(values: SortedValues, exponent: int) -> SortedValues:
    """Return `values` with the weights multiplied by 2**`exponent`."""
    return (
        replace(values, w=get_readonly_view(np.ldexp(values.w, exponent))) if exponent else values
    )


def round_weights(weights: Array, total: float, exponent: int) -> Array:
    """Return scaled `weights` that sum to `total` and stay exact when `exponent` is undone."""
    if not matches_total(weights, total):  # Long sequential sums drift.
        weights = weights * (total / weights.sum())
    return np.asarray(np.ldexp(np.ldexp(weights, -exponent), exponent)) if exponent else weights


def matches_total(weights: Array, total: float) -> bool:
    """Return whether `weights` sum to `total`, up to rounding."""
    return bool(abs(weights.sum() - total) <= _TOTAL_TOLERANCE * total)
