"""Read the network of --roads."""

from pithset.cli.settings import Settings
from pithset.metrics.base import Metric
from pithset.metrics.graph import Graph
from pithset.runtime.errors import InputError


def check_road_options(settings: Settings) -> None:
    """Raise for options that conflict with --roads, or that require it."""
    if settings.roads and settings.metric:
        raise InputError(f"--roads and --metric are mutually exclusive; got {settings.metric}")
    if not settings.roads and (settings.road_cost or settings.max_snap_distance is not None):
        raise InputError("--road-cost and --max-snap-distance require --roads")


def read_roads(settings: Settings) -> Metric | None:
    """Return the metric of points on the network of --roads, or None without that option."""
    if not settings.roads:
        return None
    graph = Graph.from_osm(
        settings.roads, settings.road_cost or "length", max_snap_distance=settings.max_snap_distance
    )
    return graph.get_point_metric()
