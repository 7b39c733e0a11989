"""The metrics of `sklearn.metrics.pairwise_distances`, as distance functions of pithset."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.metrics import pairwise_distances

from pithset.metrics.scipy_metrics import derive_parameters
from pithset.runtime.kernels import Array

NAN_METRIC = "nan_euclidean"
# Coordinates must be finite, so this value represents NaN. float32 and float64 both hold it.
_ENCODED_NAN = np.finfo(np.float32).min


@dataclass(frozen=True, eq=False)
class PairwiseDistance:
    """A metric with its parameters. `pairwise_distances` would derive them from each block."""

    metric: Any
    parameters: dict[str, Any]

    @classmethod
    def from_training_data(cls, metric: Any, X: Array, parameters: dict[str, Any] | None) -> Self:
        """Unless they are passed, derive the parameters as `pairwise_distances(X)` does."""
        return cls(metric, parameters or derive_parameters(metric, X))

    def __call__(self, first: Array, second: Array) -> Array:
        if self.metric != NAN_METRIC:
            return np.asarray(pairwise_distances(first, second, self.metric, **self.parameters))
        distances = pairwise_distances(decode_nan(first), decode_nan(second), self.metric)
        # Two rows without a common feature have no distance, so neither can represent the other.
        return np.where(np.isnan(distances), np.inf, distances)


def encode_nan(X: Array) -> Array:
    """Return a copy of `X` in which a finite value represents NaN."""
    return np.where(np.isnan(X), _ENCODED_NAN, X)


def decode_nan(X: Array) -> Array:
    """Invert `encode_nan`."""
    return np.where(X == _ENCODED_NAN, np.nan, X)
