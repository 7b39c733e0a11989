"""Convert OpenStreetMap files and NetworkX graphs to the arguments of a `Graph`."""

import os
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from pithset.data import checks
from pithset.data.osm import read_road_segments
from pithset.metrics.dijkstra import Arcs
from pithset.metrics.network import Network
from pithset.metrics.registry import ROAD_COST_UNITS
from pithset.metrics.roads import convert_to_kilometers, embed_degrees
from pithset.runtime.errors import InputError
from pithset.runtime.extras import import_optional

_MINUTES_PER_HOUR = 60
_SNAP_SPEED = 15.0  # In km/h, between a point and its vertex.
_DEGREE_CRS_NAMES = ("epsg:4326", "+init=epsg:4326", "wgs84", "ogc:crs84")


class GraphParts(NamedTuple):
    """A sparse adjacency array, which may have parallel edges, and a table of any coordinates."""

    adjacency: Any
    coordinates: Any
    snap_rate: float | None = None  # The cost of one kilometer between a point and its vertex.


def read_osm(path: str | os.PathLike[str], cost: str) -> GraphParts:
    """Return the largest strongly connected component of the roads in `path`."""
    from scipy.sparse import coo_array

    is_time = checks.check_choice(cost, "cost", ROAD_COST_UNITS) == "time"
    coordinates, tails, heads, speeds = read_road_segments(path)
    vectors = embed_degrees(coordinates)
    lengths = convert_to_kilometers(np.linalg.norm(vectors[tails] - vectors[heads], axis=1))
    costs = _MINUTES_PER_HOUR * lengths / speeds if is_time else lengths
    network = Network(Arcs.from_edges(tails, heads, costs, len(coordinates)), is_directed=True)
    component = network.find_largest_component()
    if len(component) < 2:
        raise InputError(f"{path} has no two nodes between which a car may drive both ways")
    indices = np.full(len(coordinates), -1)
    indices[component] = np.arange(len(component))
    tails, heads = indices[tails], indices[heads]
    is_kept = (tails >= 0) & (heads >= 0)
    adjacency = coo_array((costs[is_kept], (tails[is_kept], heads[is_kept])), (len(component),) * 2)
    snap_rate = _MINUTES_PER_HOUR / _SNAP_SPEED if is_time else 1.0
    return GraphParts(adjacency, coordinates[component], snap_rate)


def read_networkx(graph: Any, weight: str | None) -> GraphParts:
    """Return the edges of `graph`, with its nodes numbered in order."""
    from scipy.sparse import coo_array

    if not hasattr(graph, "is_multigraph"):
        raise InputError(f"graph must be a NetworkX graph; got {type(graph).__name__}")
    indices = {node: index for index, node in enumerate(graph)}
    tails, heads, lengths = [], [], []
    for tail, head, attributes in graph.edges(data=True):
        length = 1.0 if weight is None else attributes.get(weight)
        if not (isinstance(length, Real) and 0 <= float(length) <= checks.MAX_MAGNITUDE):
            raise InputError(
                f"the edge from {tail!r} to {head!r} has {length!r} for weight={weight!r}, which "
                "must be a finite, non-negative number; weight=None gives every edge length 1"
            )
        tails.append(indices[tail])
        heads.append(indices[head])
        lengths.append(float(length))
    ends = np.array([tails, heads], np.int64)
    adjacency = coo_array((np.array(lengths), (ends[0], ends[1])), (len(indices),) * 2)
    return GraphParts(adjacency, _read_node_coordinates(graph))


def _read_node_coordinates(graph: Any) -> Any:
    """Return a table of the coordinates that all nodes have, or None."""
    import pyarrow as pa

    nodes = [attributes for _, attributes in graph.nodes(data=True)]
    for keys in (("x", "y"), ("lat", "lon")):
        if nodes and all(key in node for node in nodes for key in keys):
            rows = checks.check_points([[node[key] for key in keys] for node in nodes], "nodes")
            names = ("lon", "lat") if keys[0] == "x" and _has_degrees(graph) else keys
            return pa.table(dict(zip(names, rows.T, strict=True)))
    return None


def _has_degrees(graph: Any) -> bool:
    """Return whether the attribute `crs`, which osmnx sets, has longitude and latitude."""
    if (crs := graph.graph.get("crs")) is None:
        return False
    if str(crs).lower() in _DEGREE_CRS_NAMES:
        return True
    return bool(import_optional("pyproj", "geo").CRS.from_user_input(crs).is_geographic)
