"""Read the names of NetworkX nodes as sites, where locations are points on a network."""

from numbers import Integral
from typing import Any

import numpy as np

from pithset.data.labels import convert_labels, find_labels, find_site_names, is_text
from pithset.data.point_tables import Points
from pithset.metrics.base import Metric
from pithset.metrics.roads import RoadMetric
from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array


def has_node_names(metric: Metric) -> bool:
    """Return whether `metric` is for points on a graph from NetworkX."""
    return isinstance(metric, RoadMetric) and metric.node_names is not None


def read_node_names(metric: Metric, values: Any, name: str) -> Points | None:
    """Return the coordinates of the nodes that `values` names, or None unless it lists names."""
    if not isinstance(metric, RoadMetric) or metric.node_names is None or np.ndim(values) > 1:
        return None
    labels = np.atleast_1d(np.asarray(values, object))
    has_integers = all(isinstance(label, Integral) for label in labels)
    if len(labels) == 0 or not (has_integers or is_text(labels)):
        return None
    if has_integers and _is_valid_point(metric, labels):
        if (find_labels(labels, metric.node_names) < 0).any():
            return None
        point = convert_labels(labels).tolist()
        raise InputError(
            f"{name}={point} may be two node names or one point; pass {[*map(str, point)]} for "
            f"the former, or {[point]} for the latter"
        )
    vertices = find_site_names(labels, metric.node_names, name)
    names = metric.node_names[vertices]
    rows = metric.get_vertex_locations(vertices)
    return Points(rows, index=names, label_columns=(("name", names),))


def _is_valid_point(metric: Metric, values: Array) -> bool:
    try:
        metric.check_locations(values.astype(np.float64)[None], "point")
    except InputError:
        return False
    return True
