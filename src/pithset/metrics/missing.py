"""The metric of a loaded result whose matrix, graph or function was not passed to `load`."""

from pithset.metrics.base import Metric
from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array


class MissingMetric(Metric):
    """A placeholder that keeps the metric's identity, and raises if a distance is needed."""

    def __init__(self, name: str, fingerprint: str | None, unit: str, is_geographic: bool) -> None:
        self.name = name
        self.fingerprint = fingerprint
        self.unit = unit
        self.is_geographic = is_geographic

    def check_locations(self, rows: Array, name: str) -> Array:
        raise InputError(
            f"this result was computed with a {self.name} metric, which is not saved; "
            "pass it again: pithset.load(path, metric=...)"
        )

    def compute_distance_matrix(self, locations: Array, centers: Array) -> Array:
        return self.check_locations(locations, "data")
