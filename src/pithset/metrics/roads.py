"""Shortest-path distance between points, each snapped to the nearest vertex of a network."""

import hashlib
from copy import copy
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from pithset.data.items import Items
from pithset.metrics.base import Metric
from pithset.metrics.brute_force import EARTH_RADIUS_KM
from pithset.metrics.dijkstra import Sources
from pithset.metrics.network import Network
from pithset.metrics.network_metric import NetworkMetric
from pithset.metrics.range_search import Pairs
from pithset.metrics.registry import GEOGRAPHIC_METRIC, ROAD_METRIC, get_metric
from pithset.metrics.rounding import EPSILON
from pithset.runtime.errors import InputError, RowError
from pithset.runtime.kernels import Array
from pithset.runtime.threads import map_chunks

_MAX_SNAP_KILOMETERS = 5.0  # The default limit for latitude and longitude.
_MAX_SNAP_FRACTION = 0.1  # The default limit in the plane, of the diagonal of the network.
_QUERY_WORK = 1500  # Estimated nanoseconds to find one nearest vertex.
_RATE_SAMPLE_SIZE = 100_000  # Arcs from which the cost of a straight line is estimated.


class LocatedGraph(Protocol):
    """What a `RoadMetric` reads from a `Graph`."""

    network: Network
    coordinates: Array | None
    has_geographic_coordinates: bool
    max_snap_distance: float | None
    unit: str
    _snap_rate: float | None
    _node_names: Array | None

    @property
    def fingerprint(self) -> str: ...


class _SnappedPoints(NamedTuple):
    """Distinct points as ascending complex numbers, with their vertices and offsets."""

    keys: Array
    sources: Sources


class RoadMetric(NetworkMetric):
    """A point travels in a straight line to the nearest vertex of the largest strong component.

    Locations and centers are coordinates. The sites are the vertices of that component. The
    distance between equal points is 0, since no travel is needed.
    """

    name = ROAD_METRIC
    locations_are_sites = False

    def __init__(self, graph: LocatedGraph) -> None:
        from scipy.spatial import KDTree

        assert graph.coordinates is not None
        self._graph = graph
        self.network = graph.network
        self.unit = graph.unit
        self.node_names = graph._node_names
        self.is_geographic = graph.has_geographic_coordinates
        self.has_triangle_inequality = not self.network.is_directed
        self._coordinates = graph.coordinates
        component = self.network.find_largest_component()
        # Of several vertices at one point, the first represents it.
        keys, indices = np.unique(_convert_to_keys(self._coordinates[component]), return_index=True)
        self._known = _SnappedPoints(keys, Sources.from_vertices(component[indices]))
        self._vertices = component[np.sort(indices)]
        self._sites = self._coordinates[self._vertices]
        self._sites.flags.writeable = False
        self._tree = KDTree(self._embed_coordinates(self._sites), balanced_tree=False)
        self._snap_rate = graph._snap_rate or self._estimate_snap_rate()
        self._max_snap_distance = graph.max_snap_distance or _MAX_SNAP_KILOMETERS
        if graph.max_snap_distance is None and not self.is_geographic:
            diagonal = float(np.linalg.norm(np.ptp(self._sites, axis=0)))
            self._max_snap_distance = _MAX_SNAP_FRACTION * diagonal

    def __repr__(self) -> str:
        return repr(self._graph)

    @cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256(f"{self._graph.fingerprint} {self.is_geographic}".encode())
        digest.update(np.ascontiguousarray(self._coordinates, "<f8").data)
        return digest.hexdigest()

    def get_sites(self) -> Array:
        return self._sites

    def get_vertex_locations(self, vertices: Array) -> Array:
        return np.asarray(self._coordinates[vertices])

    def check_locations(self, rows: Array, name: str) -> Array:
        order = "latitude, then longitude" if self.is_geographic else "x, then y"
        if rows.shape[1] != 2:
            raise InputError(f"{name} has {rows.shape[1]} columns; the network takes {order}")
        if self.is_geographic:
            get_metric(GEOGRAPHIC_METRIC).check_locations(rows, name)
        rows = rows.astype(np.float64, copy=False)
        distances = self.locate(rows).offsets / self._snap_rate
        if len(far_rows := np.flatnonzero(distances > self._max_snap_distance)):
            row = int(far_rows[0])
            unit = " km" * self.is_geographic
            others = f" ({len(far_rows):,} points exceed it)" * (len(far_rows) > 1)
            raise RowError(
                name,
                row,
                f"at ({rows[row, 0]:.8g}, {rows[row, 1]:.8g}) is {distances[row]:.4g}{unit} from "
                f"the network, and max_snap_distance is {self._max_snap_distance:.4g}{unit}"
                f"{others}; check that the network covers it, and that the order is {order}",
            )
        return rows

    def compute_snap_distances(self, items: Items) -> Array:
        return items.compute_expectation(self.locate(items.locations).offsets)

    def prepare(self, items: Items, sites: Array | None, needs_table: bool) -> Metric:
        rows = items.locations if sites is None else np.vstack([items.locations, sites])
        keys = np.unique(np.append(self._known.keys, _convert_to_keys(rows)))
        prepared = copy(self)
        prepared._known = _SnappedPoints(keys, self.locate(keys.view(np.float64).reshape(-1, 2)))
        return NetworkMetric.prepare(prepared, items, sites, needs_table)

    def locate(self, rows: Array) -> Sources:
        keys = _convert_to_keys(rows)
        known = self._known
        indices = np.minimum(np.searchsorted(known.keys, keys), len(known.keys) - 1)
        sources = known.sources.take(indices)
        new_rows = np.flatnonzero(known.keys[indices] != keys)

        def snap_chunk(chunk: slice) -> None:
            part = new_rows[chunk]
            chords, nearest = self._tree.query(self._embed_coordinates(rows[part]))
            sources.vertices[part] = self._vertices[nearest]
            sources.offsets[part] = self._snap_rate * self._convert_chords(chords)

        map_chunks(snap_chunk, len(new_rows), _QUERY_WORK)
        return sources

    def compute_distance_matrix(self, locations: Array, centers: Array) -> Array:
        distances = super().compute_distance_matrix(locations, centers)
        distances[_find_equal_points(locations, centers)] = 0
        return distances

    def find_nearest_centers(self, items: Items, centers: Array) -> tuple[Array, Array]:
        labels, distances = super().find_nearest_centers(items, centers)
        if items.is_certain:  # Otherwise the result is from `compute_distance_matrix`.
            rows, columns = _find_equal_points(items.locations, centers)
            rows, first_indices = np.unique(rows, return_index=True)
            is_nearer = distances[rows] > 0
            labels[rows[is_nearer]] = columns[first_indices[is_nearer]]
            distances[rows] = 0
        return labels, distances

    def find_near_pairs(self, items: Items, sites: Array, k: int, depth: int) -> Pairs | None:
        pairs = super().find_near_pairs(items, sites, k, depth)
        return None if pairs is None else self._add_equal_points(pairs, items.locations, sites)

    def find_pairs_within(self, locations: Array, sites: Array, radius: float) -> Pairs:
        pairs = super().find_pairs_within(locations, sites, radius)
        return self._add_equal_points(pairs, locations, sites)

    def _add_equal_points(self, pairs: Pairs, locations: Array, sites: Array) -> Pairs:
        """Return `pairs` with one entry of 0 for each location and site that are equal."""
        rows, columns = _find_equal_points(locations, sites)
        if not self.locate(sites[columns]).offsets.any():
            return pairs
        # Equal points share an id, which is the index of one of their sites.
        row_ids, site_ids = np.full(len(locations), -1, np.int32), np.full(len(sites), -2, np.int32)
        row_ids[rows] = columns
        site_ids[columns] = row_ids[rows]
        zeros = Pairs(rows.astype(np.int32), columns.astype(np.int32), np.zeros(len(rows)))
        others = pairs.take(row_ids[pairs.rows] != site_ids[pairs.columns])
        return Pairs.concatenate([others, zeros])

    def _embed_coordinates(self, rows: Array) -> Array:
        return embed_degrees(rows) if self.is_geographic else rows

    def _convert_chords(self, chords: Array) -> Array:
        return convert_to_kilometers(chords) if self.is_geographic else chords

    def _estimate_snap_rate(self) -> float:
        """Return the median length of an arc per unit of straight distance between its ends."""
        arcs = self.network.arcs
        sample = slice(None, None, 1 + len(arcs.lengths) // _RATE_SAMPLE_SIZE)
        tails, heads = (
            self._embed_coordinates(self._coordinates[ends[sample]])
            for ends in (arcs.tails, arcs.get_heads())
        )
        distances = self._convert_chords(np.linalg.norm(tails - heads, axis=1))
        is_valid = (distances > 0) & (arcs.lengths[sample] > 0)
        rates = arcs.lengths[sample][is_valid] / distances[is_valid]
        return float(np.median(rates)) if len(rates) else 1.0

    def _compute_relative_error(self, locations: Array) -> float:
        # The computed offsets define the metric, so only their addition rounds.
        return super()._compute_relative_error(locations) + 2 * EPSILON


def embed_degrees(rows: Array) -> Array:
    """Return the unit vector of each latitude and longitude."""
    latitudes, longitudes = np.radians(rows, dtype=np.float64).T
    radii = np.cos(latitudes)
    return np.column_stack(
        [radii * np.cos(longitudes), radii * np.sin(longitudes), np.sin(latitudes)]
    )


def convert_to_kilometers(chords: Array) -> Array:
    """Return the great-circle length of each chord between unit vectors."""
    return np.asarray(2 * EARTH_RADIUS_KM * np.arcsin(np.minimum(chords / 2, 1)))


def _find_equal_points(points: Array, others: Array) -> tuple[Array, Array]:
    """Return the indices of all equal pairs. Each point's indices in `others` are ascending."""
    if len(points) < len(others):  # Only the shorter list is sorted.
        return _find_equal_points(others, points)[::-1]
    keys, other_keys = _convert_to_keys(points), _convert_to_keys(others)
    order = np.argsort(other_keys, kind="stable")
    starts, stops = (np.searchsorted(other_keys[order], keys, side) for side in ("left", "right"))
    counts = stops - starts
    rows = np.repeat(np.arange(len(keys)), counts)
    return rows, order[np.arange(len(rows)) + (stops - np.cumsum(counts))[rows]]


def _convert_to_keys(rows: Any) -> Array:
    return np.ascontiguousarray(rows, np.float64).view(np.complex128)[:, 0]
