"""The metrics that users choose by name.

Classes are listed by import path, so the command line can list the names without loading Numba.
"""

from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pithset.metrics.base import Metric

DEFAULT_METRIC = "euclidean"
GEOGRAPHIC_METRIC = "haversine"  # The default for latitude and longitude.
ROAD_METRIC = "roads"  # Points that are snapped to a `Graph`. It is not in `METRICS`.
ROAD_COST_UNITS = {"length": "km", "time": "min"}  # By the `cost` of `Graph.from_osm`.
_SCIPY_NAMES = (
    "braycurtis canberra chebyshev correlation dice hamming jaccard jensenshannon rogerstanimoto "
    "russellrao sokalsneath sqeuclidean yule"
)
METRICS = {
    "euclidean": "pithset.metrics.coordinate:EuclideanMetric",
    "manhattan": "pithset.metrics.coordinate:ManhattanMetric",
    "haversine": "pithset.metrics.haversine:HaversineMetric",
    "cosine": "pithset.metrics.cosine:CosineMetric",
} | dict.fromkeys(_SCIPY_NAMES.split(), "pithset.metrics.scipy_metrics:ScipyMetric")
METRIC_ALIASES = {
    "cityblock": "manhattan",
    "l1": "manhattan",
    "l2": "euclidean",
    "minkowski": "euclidean",
}


@cache
def get_metric(name: str) -> Metric:
    """Return the shared instance of the metric `name`, which must be in `METRICS`."""
    metric: Metric = resolve_name(METRICS[name])()
    metric.name = name  # One class can serve several names.
    return metric


def get_name_or_metric(metric: Metric) -> str | Metric:
    """Return the name of a registered metric, and any other metric itself."""
    return metric.name if metric.name in METRICS else metric
