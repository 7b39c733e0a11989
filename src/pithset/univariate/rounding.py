"""Sums without underflow or overflow, and directed rounding of exact results."""

import sys
from fractions import Fraction
from math import inf, nextafter

import numpy as np

from pithset.runtime.kernels import Array

_MAX_FLOAT = Fraction(sys.float_info.max)


def sum_products(weights: Array, values: Array) -> Fraction:
    """Return `weights @ values` at any scale, with at most one roundoff of error per term."""
    weight_mantissas, weight_exponents = np.frexp(weights)
    value_mantissas, value_exponents = np.frexp(values)
    mantissas = weight_mantissas * value_mantissas
    exponents = weight_exponents + value_exponents
    if not mantissas.any():
        return Fraction(0)
    max_exponent = int(exponents[mantissas != 0].max())
    total = float(np.ldexp(mantissas, exponents - max_exponent).sum())
    return Fraction(total) * Fraction(2) ** max_exponent


def round_nearest(value: Fraction) -> float:
    """Return the float nearest to `value`, or an infinity beyond the range of float64."""
    return float(value) if abs(value) <= _MAX_FLOAT else inf if value > 0 else -inf


def round_down(value: Fraction) -> float:
    """Return the largest float that is at most `value`."""
    nearest = round_nearest(value)
    return nearest if nearest <= value else nextafter(nearest, -inf)


def round_up(value: Fraction) -> float:
    """Return the smallest float that is at least `value`."""
    nearest = round_nearest(value)
    return nearest if nearest >= value else nextafter(nearest, inf)
