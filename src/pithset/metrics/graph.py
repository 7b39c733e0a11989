"""Shortest-path distance in a network."""

import os
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pithset.data import checks, frames
from pithset.data.labels import convert_labels
from pithset.data.point_tables import read_points
from pithset.data.uncertain import Uncertain, Weighted
from pithset.metrics.base import Metric
from pithset.metrics.dijkstra import Arcs, Sources
from pithset.metrics.graph_readers import read_networkx, read_osm
from pithset.metrics.indexed import IndexedMetric
from pithset.metrics.network import Network
from pithset.metrics.network_metric import NetworkMetric
from pithset.metrics.registry import GEOGRAPHIC_METRIC, ROAD_COST_UNITS, get_metric
from pithset.metrics.roads import RoadMetric
from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array


class Graph(IndexedMetric, NetworkMetric):
    """A network with shortest-path distances, in which every vertex is a client and a site.

    Pass it as `data` to cluster all vertices, or as `metric` with vertex indices as `data`. Centers
    are vertex indices. If it has `coordinates`, it is also a `metric` for points, and centers are
    then coordinates. Each point is snapped to the nearest vertex of the largest strongly connected
    component, and that straight line counts in its distance to any other point.

    Parameters
    ----------
    adjacency : SciPy sparse array or matrix of shape (n, n)
        The finite, non-negative edge lengths. An explicitly stored zero is an edge. Of parallel
        edges, the shortest is used.
    directed : bool, default False
        Whether entry (i, j) is an arc from i to j only. Distances are then measured from the
        client to the site.
    coordinates : array_like or table of shape (n, 2), optional
        The position of each vertex. A table's column names say whether they are geographic. An
        array is latitude, then longitude, unless a value is out of range for those; then it is x
        and y. A straight line costs as much per unit of distance as the median edge.
    max_snap_distance : float, optional
        A point that is farther from its vertex raises `InputError`. The default is 5 km or, for x
        and y, a tenth of the network's diagonal.

    Attributes
    ----------
    shape : tuple of int
        The numbers of clients and of sites, which both equal n.
    coordinates : ndarray of shape (n, 2) or None
        Latitude and longitude if `has_geographic_coordinates`, and otherwise x and y.
    site_names : ndarray of shape (n,) or None
        The names of the nodes of `from_networkx`. `fixed` and `candidates` accept them, also if the
        data are points.

    Raises
    ------
    InputError
        If `adjacency` is dense, empty or not square, or has a negative or non-finite length, or if
        `coordinates` does not have one point per vertex.

    Notes
    -----
    Distances come from Dijkstra's algorithm. The table of all pairs is stored only for graphs of
    up to 2,500 vertices. Otherwise, memory is linear in the network.

    Examples
    --------
    >>> import pithset as ps
    >>> from scipy.sparse import coo_array
    >>> path = ps.Graph(coo_array(([2.0, 3.0], ([0, 1], [1, 2])), shape=(3, 3)))
    >>> result = ps.kmedian(path, k=1)
    >>> result.centers.tolist(), result.cost
    ([1], 5.0)
    """

    name = "graph"
    location_noun = site_noun = "vertex"

    _snap_rate: float | None = None
    _node_names: Array | None = None  # Unlike `site_names`, also set if they are 0, 1, 2...

    def __init__(
        self,
        adjacency: Any,
        directed: bool = False,
        coordinates: ArrayLike | None = None,
        *,
        max_snap_distance: float | None = None,
    ) -> None:
        checks.reject_networkx_graph(adjacency, "adjacency")
        if not hasattr(adjacency, "tocoo"):
            raise InputError(
                "adjacency must be a SciPy sparse matrix (for dense costs, use Matrix); "
                f"got {type(adjacency).__name__}"
            )
        edges = adjacency.tocoo()
        if edges.ndim != 2 or edges.shape[0] != edges.shape[1] or edges.shape[0] == 0:
            raise InputError(f"adjacency must be square and not empty; got shape {edges.shape}")
        checks.check_integer(
            edges.shape[0], "the number of vertices", maximum=checks.MAX_INDEX_COUNT
        )
        tails = edges.row
        heads = edges.col
        lengths = checks.check_float_array(edges.data, "adjacency").astype(np.float64)
        invalid_edges = np.flatnonzero(~((lengths >= 0) & (lengths <= checks.MAX_MAGNITUDE)))
        if len(invalid_edges):
            raise InputError(
                f"the edge from {tails[invalid_edges[0]]} to {heads[invalid_edges[0]]} has length "
                f"{lengths[invalid_edges[0]]}; lengths must be finite and not negative"
            )
        if not directed:
            tails, heads = np.append(tails, heads), np.append(heads, tails)
            lengths = np.tile(lengths, 2)
        self.shape = (int(edges.shape[0]), int(edges.shape[0]))
        self.directed = bool(directed)
        # The sampling guarantee also requires symmetry.
        self.has_triangle_inequality = not directed
        self._arcs = Arcs.from_edges(tails, heads, lengths, self.shape[0])
        self.network = Network(self._arcs, self.directed)
        self.coordinates: Array | None = None
        self.has_geographic_coordinates = False
        if coordinates is not None:
            self.coordinates, self.has_geographic_coordinates = _read_coordinates(
                coordinates, self.shape[0]
            )
        self.max_snap_distance = _check_snap_distance(max_snap_distance)

    @classmethod
    def from_osm(
        cls,
        path: str | os.PathLike[str],
        cost: str = "length",
        *,
        max_snap_distance: float | None = None,
    ) -> Graph:
        """Read the roads on which a car may drive from an OpenStreetMap file.

        One-way streets, roundabouts and access tags apply. Turn restrictions, barriers, ferries and
        conditional tags are ignored.

        Parameters
        ----------
        path : str or path-like
            A local file, such as ``region.osm.pbf`` or ``region.osm``.
        cost : {"length", "time"}, default "length"
            Kilometers, or minutes at the speed of ``maxspeed`` or else of the road class. A point
            travels to its vertex at 15 km/h.
        max_snap_distance : float, default 5
            The maximum kilometers from a point to its vertex.

        Returns
        -------
        Graph
            The largest strongly connected component, with one vertex per node.

        Raises
        ------
        InputError
            If an argument or the file is invalid, or the file has no drivable way.
        OSError
            If the file cannot be opened.
        ImportError
            If pyosmium, the ``osm`` extra, is not installed.

        Examples
        --------
        >>> import pathlib
        >>> import pithset as ps
        >>> _ = pathlib.Path("street.osm").write_text(
        ...     '<osm version="0.6"><node id="1" lat="60" lon="25"/><node id="2" lat="60.01" '
        ...     'lon="25"/><way id="1"><nd ref="1"/><nd ref="2"/><tag k="highway" v="primary"/>'
        ...     "</way></osm>"
        ... )
        >>> roads = ps.Graph.from_osm("street.osm")
        >>> fit = ps.kmedian([[60.0, 25.0], [60.01, 25.0]], 1, weights=[2, 1], metric=roads)
        >>> fit.centers.tolist(), round(fit.cost, 3)
        ([[60.0, 25.0]], 1.112)
        """
        _check_snap_distance(max_snap_distance)
        parts = read_osm(path, cost)
        graph = cls(parts.adjacency, True, parts.coordinates, max_snap_distance=max_snap_distance)
        graph.unit = ROAD_COST_UNITS[cost]
        graph._snap_rate = parts.snap_rate
        return graph

    @classmethod
    def from_networkx(
        cls, graph: Any, weight: str | None = "length", *, max_snap_distance: float | None = None
    ) -> Graph:
        """Convert a NetworkX graph, such as a street network from osmnx.

        Parameters
        ----------
        graph : networkx.Graph, DiGraph, MultiGraph or MultiDiGraph
            Of parallel edges, the shortest is used. Node attributes ``x`` and ``y``, or ``lat`` and
            ``lon``, become `coordinates`. The former are degrees if the graph's attribute ``crs``
            is geographic.
        weight : str or None, default "length"
            The edge attribute that holds the length. None gives every edge length 1.
        max_snap_distance : float, optional
            As in `Graph`.

        Returns
        -------
        Graph
            One vertex per node, in order, with the node's name.

        Raises
        ------
        InputError
            If `graph` is empty, or an edge has no finite, non-negative `weight`.

        Examples
        --------
        >>> import networkx as nx
        >>> import pithset as ps
        >>> path = ps.Graph.from_networkx(nx.path_graph(["a", "b", "c"]), weight=None)
        >>> ps.kmedian(path, 1).center_names.tolist()
        ['b']
        """
        parts = read_networkx(graph, weight)
        result = cls(
            parts.adjacency,
            graph.is_directed(),
            parts.coordinates,
            max_snap_distance=max_snap_distance,
        )
        nodes = list(graph)
        result._node_names = np.array([str(node) for node in nodes], object)
        if nodes != list(range(len(nodes))):
            result.site_names = result._node_names
            has_integers = all(isinstance(node, int | np.integer) for node in nodes)
            result.client_names = convert_labels(nodes) if has_integers else result.site_names
            result.index = result.client_names
        return result

    @cached_property
    def _road_metric(self) -> RoadMetric:
        return RoadMetric(self)

    def get_point_metric(self) -> Metric:
        if self.coordinates is None:
            raise InputError(
                "the Graph has no coordinates, so locations must be one column of vertex indices; "
                "for points, pass Graph(coordinates=...)"
            )
        return self._road_metric

    def select_metric(self, data: Any) -> Metric:
        return self.get_point_metric() if _has_points(data) else self

    def __repr__(self) -> str:
        return f"Graph({self.shape[0]:,} vertices, directed={self.directed})"

    def locate(self, rows: Array) -> Sources:
        return Sources.from_vertices(rows[:, 0])

    def get_vertex_locations(self, vertices: Array) -> Array:
        return vertices.astype(np.int64)[:, None]

    def _iterate_contents(self) -> Iterator[Array]:
        starts, tails, lengths = arcs = self._arcs
        order = np.lexsort((lengths, tails, arcs.get_heads()))
        return iter((starts, tails[order], lengths[order]))


def _read_coordinates(coordinates: Any, vertex_count: int) -> tuple[Array, bool]:
    """Return a read-only copy of `coordinates`, and whether they are geographic."""
    points = read_points(coordinates, "coordinates", is_geographic=None)
    rows = points.rows.astype(np.float64, order="C")
    if rows.shape != (vertex_count, 2):
        raise InputError(f"coordinates must have shape ({vertex_count}, 2); got shape {rows.shape}")
    rows.flags.writeable = False
    if points.is_geographic:
        return get_metric(GEOGRAPHIC_METRIC).check_locations(rows, "coordinates"), True
    return rows, points.axes is None and bool((np.abs(rows) <= (90, 360)).all())


def _check_snap_distance(value: Any) -> float | None:
    if value is not None and checks.check_number(value, "max_snap_distance") <= 0:
        raise InputError(f"max_snap_distance must be positive; got max_snap_distance={value!r}")
    return None if value is None else float(value)


def _has_points(data: Any) -> bool:
    """Return whether `data` has coordinates, instead of one column of vertex indices."""
    data = data.data if isinstance(data, Weighted) else data
    data = data.locations if isinstance(data, Uncertain) else data
    if isinstance(data, IndexedMetric):
        return False
    if isinstance(data, list | tuple):
        return len(data) > 0 and np.size(data[0]) > 1
    if frames.is_lazy(data):
        return len(data.shape) == 2 and data.shape[1] > 1
    if (frame := frames.wrap_frame(data)) is not None:
        return frame.shape[1] > 1 or not frame.schema.dtypes()[0].is_numeric()
    return frames.is_table(data) and data.shape[1] > 1
