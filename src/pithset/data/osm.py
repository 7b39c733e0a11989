"""Read the drivable ways of an OpenStreetMap file."""

import os
from array import array
from typing import Any, NamedTuple

import numpy as np

from pithset.data.osm_tags import CLASS_SPEEDS, compute_way_speeds
from pithset.runtime.errors import InputError
from pithset.runtime.extras import import_optional
from pithset.runtime.kernels import Array

_UNITS_PER_DEGREE = 10**7  # OpenStreetMap stores coordinates as integers.


class RoadSegments(NamedTuple):
    """The latitude and longitude of each vertex, and arcs between them with speeds in km/h."""

    coordinates: Array
    tails: Array
    heads: Array
    speeds: Array


def read_road_segments(path: str | os.PathLike[str]) -> RoadSegments:
    """Return an arc for each direction in which a car may drive between consecutive nodes."""
    osmium = import_optional("osmium", "osm")
    # libosmium would download a name that looks like a URL, and read "-" from the standard input.
    absolute_path = os.path.abspath(path)
    with open(absolute_path, "rb"):  # Raises the usual OSError.
        pass
    try:
        nodes, way_sizes, way_speeds = _read_ways(osmium, absolute_path)
        _locate_negative_nodes(osmium, absolute_path, nodes)
    except (RuntimeError, ValueError, osmium.InvalidLocationError) as error:
        raise InputError(f"{path} is not a valid OpenStreetMap file: {error}") from None
    # An extract may lack some nodes of a way that crosses its boundary.
    has_location = np.abs(nodes[:, 1]) <= 90 * _UNITS_PER_DEGREE
    ways = np.repeat(np.arange(len(way_sizes)), way_sizes)
    rows = np.flatnonzero((ways[:-1] == ways[1:]) & has_location[:-1] & has_location[1:])
    if len(rows) == 0:
        raise InputError(f"{path} has no drivable way whose nodes are in the file")
    _, first_rows, vertices = np.unique(nodes[:, 0], return_index=True, return_inverse=True)
    speeds = way_speeds[ways[rows]].T.ravel()
    tails, heads = vertices[np.append(rows, rows + 1)], vertices[np.append(rows + 1, rows)]
    is_open = speeds > 0
    coordinates = nodes[first_rows, 1:] / _UNITS_PER_DEGREE
    return RoadSegments(coordinates, tails[is_open], heads[is_open], speeds[is_open])


def _read_ways(osmium: Any, path: str) -> tuple[Array, Array, Array]:
    """Return the id, y and x of each node of each way, and each way's node count and speeds."""
    nodes, sizes, speeds = array("q"), array("q"), array("d")
    # Nodes have their own pass, since Overpass may write them after their ways.
    locations = osmium.NodeLocationsForWays(osmium.index.create_map("flex_mem"))
    locations.ignore_errors()
    with osmium.io.Reader(path, osmium.osm.NODE) as reader:
        osmium.apply(reader, locations)
    processor = (
        osmium.FileProcessor(path, osmium.osm.WAY)
        .with_filter(osmium.filter.TagFilter(*(("highway", name) for name in CLASS_SPEEDS)))
        .with_filter(locations)
    )
    for way in processor:
        if any(way_speeds := compute_way_speeds(dict(way.tags))):
            for node in way.nodes:
                nodes.extend((node.ref, node.y, node.x))
            sizes.append(len(way.nodes))
            speeds.extend(way_speeds)
    return np.array(nodes).reshape(-1, 3), np.array(sizes), np.array(speeds).reshape(-1, 2)


def _locate_negative_nodes(osmium: Any, path: str, nodes: Array) -> None:
    """Set the y and x of `nodes` with negative ids, as from JOSM, which pyosmium's index omits."""
    if len(rows := np.flatnonzero(nodes[:, 0] < 0)) == 0:
        return
    locations = {
        node.id: (node.location.y, node.location.x)
        for node in osmium.FileProcessor(path, osmium.osm.NODE)
        if node.id < 0
    }
    for row in rows:
        nodes[row, 1:] = locations.get(nodes[row, 0], nodes[row, 1:])
