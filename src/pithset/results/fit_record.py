"""The `.pith` record of a `Clustering`."""

from typing import Any

import numpy as np

from pithset.data import checks
from pithset.data.labels import convert_labels
from pithset.inputs.dataset import MetricLike
from pithset.inputs.planning import check_unit_cost
from pithset.inputs.problem import check_outliers
from pithset.results import serialization
from pithset.results.serialization import Record
from pithset.results.statistics import ClusterStatistics
from pithset.runtime.kernels import Array


def encode_fit(fit: Any) -> Record:
    return {
        "kind": "fit",
        "centers": fit.centers,
        "labels": fit.labels,
        "distances": fit.distances,
        "snap_distances": fit.snap_distances,
        "cost": fit.cost,
        "service_cost": fit.service_cost,
        "opening_cost": fit.opening_cost,
        "reassignment_cost": fit.reassignment_cost,
        "unit_cost": fit._unit_cost,
        "max_distance": fit.max_distance,
        "service_level": fit.service_level,
        "objective": fit.objective,
        "center_indices": fit.center_indices,
        "ids": fit.ids,
        **serialization.encode_columns(fit.columns),
        "lower_bound": fit.lower_bound,
        "names": fit.names,
        "ambiguous_names": sorted(fit._ambiguous_names),
        "radius": fit.radius if fit.radius < np.inf else None,
        "capacities": fit.capacities,
        "min_loads": fit.min_loads,
        "demand_loads": fit._demand_loads,
        "outliers": fit._outliers,
        "min_outlier_cost": fit._min_outlier_cost if fit._min_outlier_cost < np.inf else None,
        "is_coreset_cost": fit.is_coreset_cost,
        "row_column": fit._row_column,
        "label_columns": [(name, convert_labels(cells)) for name, cells in fit._label_columns],
        "weights": fit._weights,
        "masses": fit._masses,
        "demands": fit._demands,
        "options": fit._options,
        "tally": _encode_statistics(fit._statistics),
        "spans": fit._spans and _encode_statistics(fit._spans),
        "metric": serialization.encode_metric(fit._metric),
    }


def parse_fit_fields(record: Record, metric: MetricLike, has_spans: bool) -> dict[str, Any]:
    """Validate `record`, and return the fields of its fit. Only a fit of lines `has_spans`."""
    objective = record["objective"]
    outliers = check_outliers(record.get("outliers", 0.0), objective)
    centers = record["centers"]
    k, width = checks.check_points(centers, "centers").shape
    has_indices = serialization.has_indices(record["metric"])
    serialization.parse_array(centers, (k,) if has_indices else (k, width))
    n = len(record["labels"])
    labels = serialization.parse_array(record["labels"], (n,), np.int32)
    if not ((labels >= -1) & (labels < k)).all() or (has_spans and width % 2):
        raise ValueError(f"labels or objective do not match centers of shape {centers.shape}")
    if (row_column := record.get("row_column")) is not None:
        row_column = (
            str(row_column[0]),
            serialization.parse_array(row_column[1], (n,), np.int64),
        )
    radius, min_outlier_cost = (
        np.inf if value is None else float(value)
        for value in (record["radius"], record.get("min_outlier_cost"))
    )
    return {
        "centers": centers,
        "labels": labels,
        "distances": serialization.parse_array(record["distances"], (n,), float),
        "snap_distances": serialization.parse_optional_array(
            record.get("snap_distances"), (n,), float
        ),
        "service_cost": float(record["service_cost" if "service_cost" in record else "cost"]),
        "opening_cost": float(record.get("opening_cost", 0.0)),
        "reassignment_cost": float(record.get("reassignment_cost", 0.0)),
        "_unit_cost": check_unit_cost(record.get("unit_cost", 1.0)),
        "max_distance": _parse_optional_float(record.get("max_distance")),
        "service_level": _parse_optional_float(record.get("service_level")),
        "objective": objective,
        "center_indices": serialization.parse_optional_array(
            record["center_indices"], (k,), np.int64
        ),
        "ids": serialization.parse_optional_array(record["ids"], (n,)),
        "columns": serialization.parse_columns(record, width // 2 if has_spans else width),
        "radius": radius,
        "lower_bound": _parse_optional_float(record["lower_bound"]),
        "names": serialization.parse_optional_array(record["names"], (k,), object),
        "_ambiguous_names": frozenset(map(str, record.get("ambiguous_names", ()))),
        "capacities": _parse_non_negative(record, "capacities", k, "center"),
        "min_loads": _parse_non_negative(record, "min_loads", k, "center"),
        "_demand_loads": _parse_non_negative(record, "demand_loads", k, "center"),
        "is_coreset_cost": bool(record.get("is_coreset_cost")),
        "_outliers": outliers,
        "_min_outlier_cost": min_outlier_cost,
        "_row_column": row_column,
        "_label_columns": tuple(
            (str(name), serialization.parse_array(cells, (n,)))
            for name, cells in record.get("label_columns", ())
        ),
        "_weights": _parse_non_negative(record, "weights", n, "item"),
        "_masses": _parse_non_negative(record, "masses", n, "item"),
        "_demands": _parse_non_negative(record, "demands", n, "item"),
        "_options": tuple((str(name), str(text)) for name, text in record.get("options", ())),
        "_metric": serialization.parse_metric(record["metric"], metric),
        "_statistics": _parse_statistics(record["tally"], k),
        "_spans": _parse_statistics(record["spans"], k) if has_spans else None,
    }


def _parse_non_negative(record: Record, name: str, count: int, noun: str) -> Array | None:
    if (values := record.get(name)) is None:
        return None
    return checks.check_non_negative_array(values, count, name, noun, allow_all_zero=True)


def _parse_optional_float(value: Any) -> float | None:
    return None if value is None else float(value)


def _encode_statistics(statistics: ClusterStatistics) -> Record:
    return {"sums": statistics.sums, "ranges": statistics.ranges}


def _parse_statistics(record: Record, k: int) -> ClusterStatistics:
    checks.check_non_negative_array(record["sums"][:, 0], k + 1, "counts")
    sums = serialization.parse_array(record["sums"], (k + 1, 3), float)
    return ClusterStatistics(sums, serialization.parse_array(record["ranges"], (k + 1, 2), float))
