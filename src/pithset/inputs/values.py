"""Validate univariate data and the options of their summaries."""

from typing import Any

import numpy as np

from pithset.data import checks
from pithset.data.frames import get_column_names, get_index
from pithset.data.labels import align_series
from pithset.data.uncertain import Weighted
from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array
from pithset.univariate import construction
from pithset.univariate.rays import Interval

MAX_K = 100


def get_column_name(values: Any) -> str | None:
    """Return the name of a Series or of a table's first column, or None."""
    name = (get_column_names(values) or (getattr(values, "name", None),))[0]
    return name if isinstance(name, str) and name else None


def read_values(
    values: Any,
    weights: Any,
    name: str = "values",
    weights_name: str = "weights",
    allow_all_zero: bool = False,
) -> tuple[Array, Array | None]:
    """Return the values and their weights, both of shape (n,); None stands for unit weights.

    Certificates are about float64 numbers, so any number that would be rounded raises. `name` and
    `weights_name` are the parameter names for error messages.
    """
    own_weights = values.weights if isinstance(values, Weighted) else None
    data = values if own_weights is None else values.data
    rows = checks.check_points(checks.check_exact_numbers(data, name), name)
    if rows.shape[1] != 1:
        raise InputError(f"{name} must have shape (n,); got {rows.shape}")
    if weights is not None:
        weights = align_series(weights, get_index(data), weights_name)
        weights = checks.check_exact_numbers(weights, weights_name)
        weights = checks.check_non_negative_array(
            weights, len(rows), weights_name, "value", allow_all_zero
        )
    # A stride of 0 marks a broadcast scalar, which is how unit weights are stored.
    if own_weights is not None and not (own_weights.strides == (0,) and own_weights[0] == 1):
        products = (
            own_weights
            if weights is None
            else _multiply_weights(own_weights, weights, weights_name)
        )
        weights = checks.check_non_negative_array(
            products, len(rows), weights_name, "value", allow_all_zero
        )
    return rows.reshape(-1), weights


def _multiply_weights(own_weights: Array, weights: Array, name: str) -> Array:
    """Return the product, or raise if it was rounded, which no certificate would account for."""
    product: Array = own_weights * weights
    # A product is exact if the odd parts of its significands multiply to that of the result.
    expected = _compute_odd_parts(own_weights) * _compute_odd_parts(weights)
    is_inexact = (expected >= checks.MAX_EXACT_INTEGER) | (expected != _compute_odd_parts(product))
    if is_inexact.any():
        index = is_inexact.argmax()
        raise InputError(
            f"{name} has {weights[index]} at index {index}, and float64 rounds its product with "
            f"the data's own weight, {own_weights[index]}; pass values.data, with "
            f"{name}=values.weights * {name}"
        )
    return product


def _compute_odd_parts(values: Array) -> Array:
    """Return each value's 53-bit integer significand without its trailing zero bits."""
    significands = np.ldexp(np.frexp(values)[0], 53).astype(np.int64)
    return np.asarray(significands / np.maximum(significands & -significands, 1))


def check_family(family: str, k: int | None) -> int | None:
    """Validate `family`, and return the validated `k`, which only some families take."""
    checks.check_choice(family, "family", construction.FAMILIES)
    if (family in construction.FAMILIES_WITH_K) != (k is not None):
        raise InputError(
            "k is required for the families 'centers' and 'lines', and invalid for others; "
            f"got family={family!r} and k={k!r}"
        )
    return None if k is None else checks.check_integer(k, "k", maximum=MAX_K)


def check_interval(interval: Any, value_range: Interval) -> Interval:
    """Return `interval`, which must contain `value_range` and defaults to it."""
    if interval is None:
        return value_range
    endpoints = checks.check_points(checks.check_exact_numbers(interval, "interval"), "interval")
    endpoints = endpoints.ravel().astype(np.float64)
    if len(endpoints) != 2 or not endpoints[0] <= value_range[0] <= value_range[1] <= endpoints[1]:
        raise InputError(f"interval must be a pair that contains {value_range}; got {interval!r}")
    return float(endpoints[0]), float(endpoints[1])
