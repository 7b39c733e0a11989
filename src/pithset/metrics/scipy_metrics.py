"""The metrics of `scipy.spatial.distance`."""

from typing import Any

import numpy as np

from pithset.data import checks
from pithset.metrics.function import CallableMetric
from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array

SCALED_METRICS = ("seuclidean", "mahalanobis")  # Their parameters depend on the data.


class ScipyMetric(CallableMetric):
    """The metric that `cdist` knows by the registered `name`, with any `parameters`."""

    distance_work = 4.0

    def __init__(self, scipy_name: str | None = None, **parameters: Any) -> None:
        super().__init__(self._compute_distances)
        self._scipy_name = scipy_name
        self._parameters = parameters

    def _compute_distances(self, first: Array, second: Array) -> Array:
        from scipy.spatial.distance import cdist

        distances = cdist(first, second, self._scipy_name or self.name, **self._parameters)
        return np.asarray(np.maximum(distances, 0))  # One minus a correlation can round below 0.


def derive_parameters(metric: Any, rows: Array) -> dict[str, Array]:
    """Return the parameters that `pdist(rows, metric)` derives from its data, if there are any."""
    if metric not in SCALED_METRICS:
        return {}
    rows = checks.check_points(rows, "data")
    if (is_constant := np.ptp(rows, axis=0) == 0).any():
        raise InputError(
            f"metric={metric!r} divides by the variance of each column, but column "
            f"{is_constant.argmax()} is constant (n_samples={len(rows)}); remove that column"
        )
    variances = rows.var(axis=0, ddof=1, dtype=np.float64)
    if metric == "seuclidean":
        return {"V": variances}
    covariance = np.atleast_2d(np.cov(rows.T))
    # The rank of the correlation matrix does not depend on the units of the columns.
    rank = np.linalg.matrix_rank(
        covariance / np.sqrt(np.outer(variances, variances)), hermitian=True
    )
    if rank < rows.shape[1]:
        raise InputError(
            f"metric='mahalanobis' inverts the covariance matrix, but its rank is {rank} for "
            f"{rows.shape[1]} columns; remove the linearly dependent columns"
        )
    return {"VI": np.linalg.inv(covariance).T}
