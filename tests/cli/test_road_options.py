"""The option --roads."""

import json
from pathlib import Path

import pandas as pd
import pytest
from road_networks import write_osm

NODES = {1: (60.0, 25.0), 2: (60.01, 25.0), 3: (60.02, 25.0)}
SEGMENT_KILOMETERS = 1.11195


@pytest.fixture(autouse=True)
def write_inputs(cli):
    write_osm(Path("town.osm"), NODES, [([1, 2, 3], {"highway": "primary", "maxspeed": "30"})])
    Path("shops.csv").write_text("name,lon,lat\nA,25,59.999\nB,25,60.01\nC,25,60.02\n")
    Path("depots.csv").write_text("name,lat,lon\nSouth,60,25\nMiddle,60.01,25\n")


def test_cluster_writes_results_that_assign_reads(cli):
    outputs = "--labels labels.csv --centers centers.geojson --plot map.png --save fit.pith"
    report = cli.run_json(f"cluster shops.csv -k 1 --roads town.osm {outputs}")
    assert (report["centers"], report["unit"]) == ([[60.01, 25.0]], "km")
    assert report["cost"] == pytest.approx(2.1 * SEGMENT_KILOMETERS, 1e-4)
    snap_distances = pd.read_csv("labels.csv")["snap_distance"].tolist()
    assert snap_distances == pytest.approx([SEGMENT_KILOMETERS / 10, 0, 0], 1e-4)
    (feature,) = json.loads(Path("centers.geojson").read_text())["features"]
    assert feature["geometry"]["coordinates"] == [25.0, 60.01]
    assert cli.run_json("assign fit.pith shops.csv --roads town.osm")["cost"] == report["cost"]
    assert "pass its --roads" in cli.capture_error("assign fit.pith shops.csv")


def test_cover_uses_minutes_and_candidates(cli):
    options = "--roads town.osm --road-cost time --candidates depots.csv"
    report = cli.run_json(f"cover shops.csv --radius 3 {options}")
    assert (report["names"], report["unit"]) == (["Middle"], "min")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--roads town.osm --max-snap-distance 0.1", "row 0 (name 'A') of data"),
        ("--roads town.osm --metric haversine", "mutually exclusive"),
        ("--roads town.osm --edges", "--roads requires tables of coordinates"),
        ("--roads town.osm --objective kmeans", "metric='roads'"),
        ("--roads absent.osm", "absent.osm"),
        ("--road-cost time", "require --roads"),
    ],
)
def test_cluster_reports_invalid_options(cli, options, message):
    assert message in cli.capture_error(f"cluster shops.csv -k 1 {options}")


def test_assign_names_road_cost_of_saved_fit(cli):
    cli.run_json("cluster shops.csv -k 1 --roads town.osm --road-cost time --save fit.pith")
    message = cli.capture_error("assign fit.pith shops.csv --roads town.osm")
    assert "road cost 'time', and this network has 'length'; pass --road-cost time" in message


def test_objective_error_does_not_call_roads_the_default(cli):
    message = cli.capture_error("cluster shops.csv -k 1 --roads town.osm --objective kmeans")
    assert message.rstrip().endswith("got metric='roads'")
