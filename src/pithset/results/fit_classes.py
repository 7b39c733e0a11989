"""Create the result class that an objective has."""

from typing import Any

from pithset.inputs.dataset import Dataset
from pithset.results.assignment import Assignment
from pithset.results.clustering import Clustering
from pithset.results.covering import COVERING_OBJECTIVE, Covering
from pithset.results.fit_updates import compute_service_level, get_item_fields, get_total_fields
from pithset.results.line_fit import LineFit
from pithset.runtime.kernels import Array

_RESULT_CLASSES: dict[str, type[Clustering]] = {"klines": LineFit, COVERING_OBJECTIVE: Covering}


def get_result_class(objective: str) -> type[Clustering]:
    """Return the class of the fits of `objective`."""
    return _RESULT_CLASSES.get(objective, Clustering)


def build_clustering(
    dataset: Dataset, objective: str, centers: Array, assignment: Assignment, **fields: Any
) -> Clustering:
    """Return the result of a fit on `dataset`, with any further `fields`."""
    totals = get_total_fields(assignment.totals, fields.get("_unit_cost", 1.0))
    totals["service_level"] = compute_service_level(dataset, assignment, fields.get("max_distance"))
    return get_result_class(objective)(
        centers=dataset.metric.export_centers(centers),
        objective=objective,
        columns=dataset.columns,
        radius=assignment.radius,
        _metric=dataset.metric,
        _min_outlier_cost=assignment.totals.min_outlier_cost,
        **(get_item_fields(dataset, assignment) | totals | fields),
    )
