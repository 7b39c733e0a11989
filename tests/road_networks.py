"""Small road networks, and reference distances on them."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra
from sklearn.metrics.pairwise import haversine_distances

from pithset.metrics.brute_force import EARTH_RADIUS_KM


def compute_kilometers(points, others):
    return EARTH_RADIUS_KM * haversine_distances(np.radians(points), np.radians(others))


def generate_streets(side, subdivisions=1, is_directed=False, seed=0):
    """Return the adjacency, in km, and the coordinates of a strongly connected, distorted grid."""
    rng = np.random.default_rng(seed)
    grid = np.arange(side**2).reshape(side, side)
    positions = np.column_stack(np.divmod(grid.ravel(), side)) + rng.random((side**2, 2)) / 2
    tails = np.append(grid[:, :-1], grid[:-1])
    heads = np.append(grid[:, 1:], grid[1:])
    # The first row and all columns are two-way, which keeps the grid connected.
    is_one_way = (
        is_directed & (heads == tails + 1) & (tails >= side) & (rng.random(len(tails)) < 0.4)
    )
    paths = [tails]
    for step in range(1, subdivisions):
        added = positions[tails] + (positions[heads] - positions[tails]) * step / subdivisions
        paths.append(len(positions) + np.arange(len(added)))
        positions = np.vstack([positions, added])
    paths = np.array([*paths, heads])
    tails = np.append(paths[:-1], paths[1:, ~is_one_way])
    heads = np.append(paths[1:], paths[:-1, ~is_one_way])
    coordinates = [48.0, 11.0] + 0.002 * positions
    offsets = np.radians(coordinates[heads] - coordinates[tails])
    latitudes = np.radians(coordinates[heads, 0] + coordinates[tails, 0]) / 2
    lengths = EARTH_RADIUS_KM * np.hypot(offsets[:, 0], offsets[:, 1] * np.cos(latitudes))
    return coo_array((lengths, (tails, heads)), (len(positions),) * 2).tocsr(), coordinates


def compute_vertex_distances(adjacency, sites):
    """Return the distances of shape (vertices, sites), from each vertex to each site."""
    return dijkstra(adjacency.T, indices=sites).T


def compute_road_distances(adjacency, coordinates, points, sites):
    """Return the distances of shape (points, sites), and each point's distance to its vertex."""
    point_offsets, site_offsets = (compute_kilometers(x, coordinates) for x in (points, sites))
    paths = compute_vertex_distances(adjacency, site_offsets.argmin(axis=1))
    snap_distances = point_offsets.min(axis=1)
    distances = paths[point_offsets.argmin(axis=1)] + site_offsets.min(axis=1)
    is_equal = (points[:, None] == sites).all(axis=2)
    return np.where(is_equal, 0, snap_distances[:, None] + distances), snap_distances


def write_osm(path, nodes, ways):
    """Write `nodes`, a dict of id to latitude and longitude, and `ways` of node ids and tags."""
    lines = [f'<node id="{key}" lat="{lat}" lon="{lon}"/>' for key, (lat, lon) in nodes.items()]
    for key, (node_ids, tags) in enumerate(ways, 1):
        children = [f'<nd ref="{node_id}"/>' for node_id in node_ids]
        children += [f'<tag k="{name}" v="{value}"/>' for name, value in tags.items()]
        lines.append(f'<way id="{key}">{"".join(children)}</way>')
    path.write_text('<osm version="0.6">\n' + "\n".join(lines) + "\n</osm>\n")
    return path
