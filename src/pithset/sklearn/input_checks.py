"""Reject training data that are valid arrays, but were evidently meant for another metric."""

from typing import Any

import numpy as np

from pithset.data.frames import get_index
from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array

_MIN_DISTANCE_MATRIX_SIZE = 4  # Two or three points can be symmetric with a zero diagonal.
_DISTANCE_TOLERANCE = 1e-6  # Relative to the largest value; covers float32 rounding.


def check_degrees(X: Array) -> None:
    """Raise if all of `X` is in the range of radians. In degrees, that range is almost all sea."""
    if X.shape[1] != 2:
        return
    extents = np.sort([max(-column.min(), column.max()) for column in X.T])
    if (extents <= np.array([np.pi / 2, 2 * np.pi], X.dtype)).all():
        raise InputError(
            "metric='haversine' takes degrees, unlike scikit-learn's, but X appears to be in "
            f"radians: no value exceeds {extents[1]:.3g} in magnitude. Pass np.degrees(X) or, if X "
            "is in degrees, metric='haversine_degrees'"
        )


def check_matrix_labels(X: Any) -> None:
    """Raise if a data frame of distances lists its columns in another order than its rows."""
    index = get_index(X)
    is_square = index is not None and X.ndim == 2 and X.shape[0] == X.shape[1]
    if is_square and not index.equals(X.columns) and set(index) == set(X.columns):
        raise InputError("the columns of X are a permutation of its index; pass X[X.index]")


def check_features(X: Array, metric: object) -> None:
    """Raise if `X` is a matrix of pairwise distances. An adjacency matrix of 0 and 1 is not."""
    if not X.shape[0] == X.shape[1] >= _MIN_DISTANCE_MATRIX_SIZE or not np.isfinite(X.max()):
        return
    tolerance = _DISTANCE_TOLERANCE * X.max()
    if (
        np.abs(X.diagonal()).max() <= tolerance
        and X.min() >= -tolerance
        and np.abs(X - X.T).max() <= tolerance
        and ((X != 0) & (X != 1)).any()
    ):
        raise InputError(
            f"X of shape {X.shape} is symmetric with a zero diagonal, like a distance matrix, but "
            f"metric={metric!r} treats its rows as features. Pass metric='precomputed' or, to "
            "cluster these rows as features, call pithset.kmedoids"
        )
