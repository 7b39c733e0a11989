"""Graphs from OpenStreetMap files and from NetworkX."""

from pathlib import Path

import networkx as nx
import numpy as np
import osmium
import pandas as pd
import pytest
from road_networks import compute_kilometers, write_osm

import pithset as ps
from pithset.data.osm_tags import compute_way_speeds

NODES = {1: (60.0, 25.0), 2: (60.01, 25.0), 3: (60.01, 25.03), 4: (60.02, 25.03)}
POINTS = np.array([*NODES.values()])
KILOMETERS = compute_kilometers(POINTS, POINTS)


@pytest.mark.parametrize(
    ("tags", "expected_speeds"),
    [
        ("", (30, 30)),
        ("highway=footway", (0, 0)),
        ("highway=construction", (0, 0)),
        ("highway=service area=yes", (0, 0)),
        ("highway=service service=emergency_access", (0, 0)),
        ("oneway=yes", (30, 0)),
        ("oneway=-1", (0, 30)),
        ("oneway=reversible", (0, 0)),
        ("oneway=alternating", (30, 30)),
        ("oneway=yes oneway:bicycle=no", (30, 0)),
        ("oneway=no oneway:motor_vehicle=yes", (30, 0)),
        ("junction=roundabout", (30, 0)),
        ("junction=circular oneway=no", (30, 30)),
        ("highway=motorway", (110, 0)),
        ("highway=motorway oneway=no", (110, 110)),
        ("highway=motorway_link", (60, 60)),
        ("access=private", (0, 0)),
        ("access=destination", (30, 30)),
        ("access=no motorcar=yes", (30, 30)),
        ("access=no bus=yes", (0, 0)),
        ("access=yes vehicle=no", (0, 0)),
        ("vehicle=no motor_vehicle=delivery", (30, 30)),
        ("motor_vehicle=agricultural;forestry", (0, 0)),
        ("motor_vehicle:backward=no", (30, 0)),
        ("maxspeed=50", (50, 50)),
        ("maxspeed=50 maxspeed:backward=40", (50, 40)),
        ("maxspeed=25_mph", (40.2336, 40.2336)),
        ("maxspeed=10_knots", (18.52, 18.52)),
        ("maxspeed=60;40", (40, 40)),
        ("maxspeed=RO:urban", (50, 50)),
        ("maxspeed=DE:zone:20", (20, 20)),
        ("maxspeed=none", (130, 130)),
        ("maxspeed=walk", (5, 5)),
        ("maxspeed=signals", (30, 30)),
        ("maxspeed=0", (30, 30)),
    ],
)
def test_tags_determine_directions_and_speeds(tags, expected_speeds):
    parsed = dict(tag.split("=") for tag in f"highway=residential {tags}".split())
    if "maxspeed" in parsed:
        parsed["maxspeed"] = parsed["maxspeed"].replace("_", " ")
    assert compute_way_speeds(parsed) == pytest.approx(expected_speeds)


@pytest.fixture
def osm_path(tmp_path):
    """Write a roundabout through nodes 1, 2 and 3, with ways that a car cannot use or leave."""
    ways = [
        ([1, 2, 3, 1], {"highway": "primary", "junction": "roundabout", "maxspeed": "40"}),
        ([2, 1], {"highway": "footway"}),
        ([3, 4], {"highway": "primary", "oneway": "yes"}),
        ([1, 99, 3], {"highway": "primary"}),  # Node 99 is outside the extract.
    ]
    return write_osm(tmp_path / "town.osm", NODES, ways)


@pytest.mark.parametrize(("cost", "unit", "factor"), [("length", "km", 1), ("time", "min", 1.5)])
def test_from_osm_follows_one_way_streets(osm_path, cost, unit, factor):
    roads = ps.Graph.from_osm(osm_path, cost)
    assert roads.coordinates.tolist() == POINTS[:3].tolist()
    fit = ps.kmedian(POINTS[1:], 1, metric=roads, candidates=POINTS[:1])
    last = factor * KILOMETERS[2, 0]
    snap_distance = KILOMETERS[3, 2] * (4 if cost == "time" else 1)
    assert fit.distances == pytest.approx(
        [factor * KILOMETERS[1, 2] + last, last, snap_distance + last]
    )
    assert f"mean_distance_{unit}" in fit.to_dict()


def test_from_osm_reads_pbf_like_xml(osm_path):
    pbf_path = osm_path.with_suffix(".osm.pbf")
    with osmium.SimpleWriter(pbf_path) as writer:
        for element in osmium.FileProcessor(osm_path):
            writer.add(element)
    assert ps.Graph.from_osm(pbf_path).fingerprint == ps.Graph.from_osm(osm_path).fingerprint


def test_from_osm_reports_invalid_input(osm_path, tmp_path):
    with pytest.raises(ps.InputError, match=r"cost.*'fuel'"):
        ps.Graph.from_osm(osm_path, "fuel")
    with pytest.raises(FileNotFoundError):
        ps.Graph.from_osm(tmp_path / "absent.osm")
    with pytest.raises(ps.InputError, match="no drivable way"):
        ps.Graph.from_osm(write_osm(tmp_path / "a.osm", NODES, [([1, 2], {"highway": "path"})]))
    for name in ("invalid.osm", "invalid.osm.pbf", "invalid.csv"):
        (tmp_path / name).write_text("lat,lon\n")
        with pytest.raises(ps.InputError, match=f"{name} is not a valid OpenStreetMap file"):
            ps.Graph.from_osm(tmp_path / name)


def test_from_networkx_reads_osmnx_graph():
    graph = nx.MultiDiGraph(crs="epsg:4326")
    graph.add_nodes_from((100 + key, {"y": lat, "x": lon}) for key, (lat, lon) in NODES.items())
    for tail, head in ((0, 1), (1, 2), (2, 3), (3, 0)):
        for factor in (3000, 1000, 2000):
            graph.add_edge(101 + tail, 101 + head, length=factor * KILOMETERS[tail, head])
    roads = ps.Graph.from_networkx(graph)
    assert roads.coordinates.tolist() == POINTS.tolist()
    weights = pd.Series([9.0, 0, 0, 1], index=[104, 101, 102, 103])
    fit = ps.kmedian(roads, 1, weights=weights, candidates=["101", "102"])
    assert fit.center_names.tolist() == ["101"]
    assert fit.cost == pytest.approx(1000 * (10 * KILOMETERS[3, 0] + KILOMETERS[2, 3]))
    point = [[60.001, 25.0]]
    meters = 1000 * compute_kilometers(point, POINTS[:1])[0]
    assert ps.kmedian(point, 1, metric=roads).snap_distances == pytest.approx(meters)


def test_from_networkx_keeps_projected_coordinates():
    graph = nx.grid_2d_graph(3, 3)
    graph.graph["crs"] = "EPSG:32635"
    for node, attributes in graph.nodes(data=True):
        attributes.update(x=node[0], y=node[1])
    grid = ps.Graph.from_networkx(graph, None)
    assert ps.kmedian(grid, 1).center_names.tolist() == ["(1, 1)"]
    assert ps.cost([[0, 0.2]], [[2, 1]], metric=grid) == pytest.approx(3.2)


def test_from_networkx_names_edge_without_length():
    with pytest.raises(ps.InputError, match="from 'a' to 'b' has None for weight='length'"):
        ps.Graph.from_networkx(nx.path_graph("ab"))


@pytest.mark.parametrize("are_ways_first", [False, True])
def test_from_osm_reads_negative_ids_in_any_order(tmp_path, are_ways_first):
    nodes = {2: NODES[2], -2: NODES[3], 1: NODES[1]}  # The nodes -9 and 9 are absent.
    ways = [(ids, {"highway": "primary"}) for ids in ([9, 1, 2], [1, -2, 2, -9])]
    path = write_osm(tmp_path / "edited.osm", nodes, ways)
    if are_ways_first:
        lines = path.read_text().splitlines()
        path.write_text("".join([lines[0], *lines[4:6], *lines[1:4], lines[6]]))
    roads = ps.Graph.from_osm(path)
    assert roads.shape == (3, 3)
    assert roads.coordinates.tolist() == POINTS[[2, 0, 1]].tolist()
    assert ps.cost(POINTS[:2], POINTS[2:3], metric=roads) == pytest.approx(KILOMETERS[:2, 2].sum())


@pytest.mark.parametrize(
    "call",
    [
        lambda graph: ps.kmedian(graph, 1),
        lambda graph: ps.kmedoids(graph, 1),
        lambda graph: ps.coreset(graph, 1),
        lambda graph: ps.kmedian(POINTS, 1, metric=graph),
        ps.Graph,
        ps.Matrix,
    ],
)
def test_unconverted_networkx_graph_raises(call):
    with pytest.raises(ps.InputError, match=r"Graph\.from_networkx"):
        call(nx.path_graph([10, 20, 30]))


@pytest.mark.parametrize("path", ["helsinki.osm.pbf", Path("maps/town.osm")])
def test_file_name_as_metric_suggests_from_osm(path):
    with pytest.raises(ps.InputError, match=r"metric=Graph\.from_osm\("):
        ps.kmedian(POINTS, 1, metric=path)


def build_named_path(names):
    graph = nx.path_graph(names)
    for name, (lat, lon) in zip(names, POINTS, strict=True):
        graph.nodes[name].update(lat=lat, lon=lon)
    return ps.Graph.from_networkx(graph, None)


@pytest.mark.parametrize("names", [[305, 306, 307, 308], [0, 1, 2, 3], [*"abcd"]])
def test_points_accept_node_names_as_sites(names):
    roads = build_named_path(names)
    for fixed in ([names[3]], [str(names[3])]):
        fit = ps.kmedian(POINTS, 2, metric=roads, fixed=fixed, candidates=names[:2])
        assert fit.centers[0].tolist() == POINTS[3].tolist()
        assert (fit.center_names[0], fit.cost) == (str(names[3]), 2)
    assert ps.kmedian(POINTS, 1, metric=roads, fixed=names[:1]).cost == 6
    assert ps.cost(POINTS, names[1:2], metric=roads) == 4
    with pytest.raises(ps.InputError, match=r"fixed lists .*999.* no site has such a name"):
        ps.kmedian(POINTS, 1, metric=roads, fixed=[999])


def test_two_integers_are_a_point_unless_both_are_node_names():
    assert ps.cost(POINTS, [60, 25], metric=build_named_path([60, 1, 2, 3])) == 6
    with pytest.raises(ps.InputError, match="two node names or one point"):
        ps.cost(POINTS, [60, 25], metric=build_named_path([60, 25, 2, 3]))
