"""Metrics that are defined by the data themselves."""

from typing import Any

import numpy as np

from pithset.data.frames import is_lazy, is_table
from pithset.data.point_tables import read_points
from pithset.data.uncertain import Uncertain, Weighted
from pithset.inputs.dataset import DatasetProvider, check_exact_coordinates
from pithset.metrics.base import Metric
from pithset.metrics.matrix import Matrix
from pithset.metrics.pairwise import ObjectMetric, PairwiseMetric
from pithset.metrics.registry import DEFAULT_METRIC
from pithset.metrics.scipy_metrics import SCALED_METRICS, ScipyMetric, derive_parameters
from pithset.metrics.sparse_rows import SPARSE_METRICS, SparseRowMetric


def bind_metric(data: Any, metric: Any, uses_rows: bool = False) -> tuple[Any, Any]:
    """Return the `data` and `metric` arguments in a form that depends on no other batch.

    `uses_rows` says that centers are rows of `data`, which lets sparse data stay sparse.
    """
    if isinstance(metric, Metric):
        return data, metric.select_metric(data)
    if is_lazy(data):
        return data, metric
    name = metric if isinstance(metric, str) else DEFAULT_METRIC if metric is None else None
    if name == "precomputed":
        return data if isinstance(data, Matrix) else build_distance_matrix(data), None
    if name in SCALED_METRICS:
        points = data.data if isinstance(data, Weighted) else data
        points = points.locations if isinstance(points, Uncertain) else points
        rows = read_points(points, "data", is_geographic=False).rows
        return data, ScipyMetric(metric, **derive_parameters(metric, rows))
    if isinstance(metric, PairwiseMetric):
        if not _has_numeric_rows(data):
            return ObjectMetric(metric, data), None
        check_exact_coordinates(data=data)  # The function receives floats.
    if uses_rows and hasattr(data, "tocsr") and name in SPARSE_METRICS:
        return SparseRowMetric(name, data), None
    return data, metric


def build_distance_matrix(distances: Any) -> Matrix:
    """Return precomputed distances as a `Matrix`. A sparse square array implies a zero diagonal."""
    if hasattr(distances, "tocoo") and distances.shape[0] == distances.shape[-1]:
        from scipy.sparse import coo_array

        entries = distances.tocoo()
        absent = np.setdiff1d(np.arange(entries.shape[0]), entries.row[entries.row == entries.col])
        indices = np.append(entries.row, absent), np.append(entries.col, absent)
        distances = coo_array((np.append(entries.data, 0 * absent), indices), entries.shape)
    return Matrix(distances)


def _has_numeric_rows(data: Any) -> bool:
    if isinstance(data, Uncertain | Weighted | DatasetProvider):
        return True
    return is_table(data) and getattr(getattr(data, "dtype", None), "kind", "f") in "biuf"
