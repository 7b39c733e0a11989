"""The metric that wraps a user's distance function."""

import threading
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from pithset.data import checks
from pithset.metrics.base import Metric
from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array, get_readonly_view

_call_lock = threading.RLock()  # A user's function need not be thread-safe.


class CallableMetric(Metric):
    """A metric whose `function(A, B)` returns the distances from the rows of A to those of B."""

    name = "callable"
    has_triangle_inequality = False
    distance_work = 10.0

    def __init__(self, function: Callable[[Array, Array], ArrayLike]) -> None:
        self.function = function

    def compute_distance_matrix(self, locations: Array, centers: Array) -> Array:
        with _call_lock:
            result = self.function(get_readonly_view(locations), get_readonly_view(centers))
            distances = np.array(
                checks.check_float_array(result, "the metric's result"), np.float64, order="C"
            )
        if distances.shape != (len(locations), len(centers)):
            raise InputError(
                f"metric(A, B) must return shape (len(A), len(B)) = "
                f"{(len(locations), len(centers))}; got shape {distances.shape}"
            )
        if not distances.min() >= 0:
            row, column = np.argwhere(~(distances >= 0))[0]
            raise InputError(
                f"metric returned {distances[row, column]} from {locations[row]} to "
                f"{centers[column]}; a distance must be at least 0, or inf for no route"
            )
        return distances
