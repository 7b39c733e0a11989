"""The commands `cluster`, `assign`, `lines` and `info`."""

import contextlib
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from reference import generate_points

import pithset as ps
from pithset.cli.main import main

POINTS = generate_points(3000)
DEMANDS = np.arange(3000) % 4


def write_customers(path):
    names = ["=1+1", "007", *(f"c{index}" for index in range(2, 3000))]
    columns = {"name": names, "Lng": POINTS[:, 1], "Latitude": POINTS[:, 0], "demand": DEMANDS}
    pd.DataFrame(columns).to_csv(path, index=False)


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    """Run `cluster` once with every output option, and return the directory of the outputs."""
    directory = tmp_path_factory.mktemp("cluster")
    outputs = "--centers centers.geojson --labels labels.csv --save fit.pith --plot map.png"
    with contextlib.chdir(directory), contextlib.redirect_stdout(io.StringIO()) as stdout:
        write_customers("customers.csv")
        status = main(f"cluster customers.csv -k 5 --weight demand --gap --json {outputs}".split())
    assert status == 0
    (directory / "report.json").write_text(stdout.getvalue())
    return directory


@pytest.fixture(scope="module")
def expected_fit():
    return ps.kmedian(POINTS, 5, weights=DEMANDS, metric="haversine")


def test_report_has_cost_in_kilometers(output_directory, expected_fit):
    report = json.loads((output_directory / "report.json").read_text())
    assert (report["cost"], report["unit"]) == (pytest.approx(expected_fit.cost), "km")


def test_gap_option_reports_small_gap(output_directory):
    assert 0 <= json.loads((output_directory / "report.json").read_text())["gap"] < 0.02


def test_geojson_centers_have_longitude_first(output_directory, expected_fit):
    features = json.loads((output_directory / "centers.geojson").read_text())["features"]
    coordinates = np.array([feature["geometry"]["coordinates"] for feature in features])
    assert coordinates[:, ::-1] == pytest.approx(expected_fit.centers)


def test_labels_file_matches_library_labels(output_directory, expected_fit):
    assert (pd.read_csv(output_directory / "labels.csv")["label"] == expected_fit.labels).all()


def test_labels_file_escapes_formulas_and_keeps_leading_zeros(output_directory):
    assert pd.read_csv(output_directory / "labels.csv")["name"][:2].tolist() == ["'=1+1", "007"]


def test_plot_option_writes_png(output_directory):
    assert (output_directory / "map.png").read_bytes()[1:4] == b"PNG"


def test_assign_labels_rows_with_other_column_names(cli, output_directory, expected_fit):
    shutil.copy(output_directory / "fit.pith", ".")
    pd.DataFrame(POINTS, columns=["lat", "lon"]).to_parquet("new.parquet")
    cli.run_json("assign fit.pith new.parquet --labels labels.parquet")
    assert (pd.read_parquet("labels.parquet")["label"] == expected_fit.labels).all()


def test_info_prints_center_table(cli, output_directory):
    shutil.copy(output_directory / "fit.pith", ".")
    assert cli.run_command("info fit.pith") == 0
    assert "mean_distance_km" in cli.stdout


def test_cluster_reads_names_and_capacities_of_candidates(cli):
    write_customers("c.csv")
    sites = pd.DataFrame(POINTS[:9], columns=["lat", "lon"])
    sites = sites.assign(name=list("abcdefghi"), max_load=[100] + [1100] * 8)
    sites.to_csv("s.csv", index=False)
    sites[:1].to_csv("f.csv", index=False)
    report = cli.run_json("cluster c.csv -k 4 --candidates s.csv --fixed f.csv --capacity max_load")
    capacities = sites.set_index("name")["max_load"]
    assert report["names"][0] == "a"
    assert all(row["load"] <= capacities[row["name"]] for row in report["table"])


def test_assign_respects_saved_capacities(cli):
    rng = np.random.default_rng(1)
    points = np.vstack([rng.normal(0, 1, (70, 2)), rng.normal(20, 1, (10, 2))])
    pd.DataFrame(points, columns=["x", "y"]).to_csv("p.csv", index=False)
    cli.run_json("cluster p.csv -k 2 --capacity 40 --save fit.pith")
    assert [row["load"] for row in cli.run_json("assign fit.pith p.csv")["table"]] == [40, 40]


def test_curve_without_clusters_suggests_no_k(cli):
    np.save("points.npy", np.random.default_rng(0).normal(size=(1000, 3)))
    assert cli.run_json("cluster points.npy -k 1:14 --plot curve.png")["suggested"] is None


@pytest.mark.parametrize("max_cells", [10, 10**9], ids=["streamed", "in memory"])
def test_lines_recovers_slopes(cli, monkeypatch, max_cells):
    monkeypatch.setattr("pithset.cli.file_source.MAX_IN_MEMORY_CELLS", max_cells)
    x = np.random.default_rng(0).lognormal(size=5000)
    pd.DataFrame({"x": x, "y": x * np.resize([1, -2], 5000)}).to_csv("points.csv")
    report = cli.run_json("lines points.csv -k 2 --plot lines.png")
    assert sorted(dy / dx for dx, dy in report["directions"]) == pytest.approx([-2, 1])


INVALID_COMMANDS = {
    "invalid latitude": ("lat,lon\n1,2\n120,3\n", "", "t.csv, line 3, column 'lat'"),
    "serial number column": ("n,a,b\n1,5,9\n2,3,4\n3,8,1\n", "", "'n' may not be a coordinate"),
    "unused weight column": ("a,b,demand\n1,5,9\n7,3,4\n", "", "--columns"),
    "no latitude column": ("a,b\n1,5\n7,3\n", "--metric haversine", "--columns LATITUDE,LONGITUDE"),
    "negative weight": ("x,y,w\n1,5,-1\n", "--weight w", "line 2, column 'w'"),
    "header only": ("x,y\n", "", "no rows"),
    "output is input": ("x,y\n1,2\n", "--labels t.csv", "overwrite"),
    "planar GeoJSON": ("x,y\n1,2\n", "--centers c.geojson", "latitude"),
    "missing directory": ("x,y\n1,2\n", "--centers no/c.csv", "directory"),
    "probabilities above 1": ("i,x,p\na,1,0.7\na,2,0.7\n", "--id i --prob p", "--normalize"),
}


@pytest.mark.parametrize(
    ("content", "options", "message"), INVALID_COMMANDS.values(), ids=INVALID_COMMANDS
)
def test_invalid_input_exits_with_status_2(cli, content, options, message):
    Path("t.csv").write_text(content)
    assert message in cli.capture_error(f"cluster t.csv -k 1 {options}")
    assert Path("t.csv").read_text() == content


def test_cluster_and_assign_limit_loads_of_demand_column(cli):
    pd.DataFrame({"x": [0, 1, 2, 9], "y": 0, "pallets": [3, 3, 1, 1]}).to_csv("c.csv", index=False)
    pd.DataFrame({"x": [0, 9], "y": 0, "low": [1, 5]}).to_csv("s.csv", index=False)
    options = "--candidates s.csv --demand pallets --capacity 6 --min-load low --save fit.pith"
    report = cli.run_json(f"cluster c.csv -k 2 {options}")
    assert (report["cost"], sorted(row["load"] for row in report["table"])) == (15, [3, 5])
    report = cli.run_json("assign fit.pith c.csv --demand pallets")
    assert (report["cost"], sorted(row["load"] for row in report["table"])) == (15, [3, 5])


def test_cluster_reads_demand_of_clients_file(cli):
    pd.DataFrame({"client": ["a", "b"], "P": [1, 2], "Q": [5, 5]}).to_csv("m.csv", index=False)
    pd.DataFrame({"client": ["b", "a"], "pallets": [2, 3]}).to_csv("c.csv", index=False)
    options = "m.csv --matrix -k 2 --demand pallets --capacity 4"
    assert cli.run_json(f"cluster {options} --clients c.csv")["cost"] == 6
    assert "--clients" in cli.capture_error(f"cluster {options}")
