"""The header, and the role of each column, in files of coordinates."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

# In each table, the two points are 13 apart.
PLANAR_TABLES = {
    "qualified axes": ("t.csv", "floor,POINT_X,POINT_Y\n1,0,0\n9,5,12\n"),
    "easting and northing": ("t.csv", "Northing,Easting,age\n0,0,3\n12,5,80\n"),
    "unnamed index": ("t.csv", ",a,b\n40,0.5,0\n7,5.5,12\n"),
    "number sign as a name": ("t.csv", "#,a,b\n40,0.5,0\n7,5.5,12\n"),
    "R row names": ("t.txt", '"a" "b"\n"1" 0.5 0\n"2" 5.5 12\n'),
    "default header": ("t.csv", "0,1,2\n0.5,0,0\n5.5,12,0\n"),
    "years": ("t.csv", "country,1990,2005\nA,0.5,0\nB,5.5,12\n"),
    "months": ("t.csv", "shop,2025-01,2025-02\nA,0.5,0\nB,5.5,12\n"),
    "title with a comma": ("t.csv", "Shops, north\nx,y\n0,0\n5,12\n"),
    "only WKT": ("t.csv", "geometry\nPOINT (1000 0)\nPOINT (1005 12)\n"),
    "point cloud": ("t.pts", "2\n0.5 0 1 -900 255 0 0\n5.5 12 1 70 0 0 255\n"),
    "WKT in meters": ("t.csv", "v,wkt\n1,POINT (1000 0)\n9,POINT (1005 12)\n"),
}
# In each table, the two points are two degrees apart on the meridian 20 W.
GEOGRAPHIC_TABLES = {
    "camel case": "decimalLongitude,decimalLatitude\n-20,-1\n-20,1\n",
    "similar name": "long_name,lat,long\nA,-1,-20\nB,1,-20\n",
    "hemispheres": "lat,lon\n1 S,20 W\n1N,20W\n",
    "sexagesimal": "id;lat;lon\na;0°30'00\"S;20°W\nb;1°30'N;20°00'00\"W\n",
    "pair": 'sales,lng_lat\n4,"(-20.0, -1.0)"\n9,"(-20.0, 1.0)"\n',
    "PostGIS": "sales,geom\n4,SRID=4326;POINT(-20 -1)\n9,SRID=4326;POINT(-20 1)\n",
}
AMBIGUOUS_TABLES = {
    "header or data": ("0,1\n0.5,4\n7,2\n", "--header or --no-header"),
    "WKT without CRS": ("v,wkt\n1,POINT (3 4)\n9,POINT (5 6)\n", "--metric haversine"),
    "pair without order": ('v,location\n1,"48.1, 11.5"\n9,"48.2, 11.6"\n', "'lat_lon'"),
    "polygons": ('v,wkt\n1,"POLYGON ((0 0, 1 0, 1 1, 0 0))"\n', "centroid"),
    "colors": ("".join(f"{i}.5 0 1 {i * 80} 7 9\n" for i in range(4)), "column1,column2,column3"),
    "padded code": ("area,a\n0150,1.5\n7010,2\n0560,3\n", "'area' may not be a coordinate"),
    "late values": ("a,b,c\n" + "0.5,1.5,\n" * 1200 + "2,3,4\n", "line 2, column 'c'"),
    "hemisphere column": ("lat,ns,lon,ew\n33,S,70,W\n", "'ns', 'ew' may indicate"),
    "degrees west": ("lat,lon W\n33,70\n", "'lon W' may indicate"),
    "mark of an unused column": ("month;x;y\n01.2024;1,250;2\n", "--decimal"),
    "short header": ("lat,lon\n48,11,520\n49,12,300\n", "has 3 cells, not 2"),
}
TWO_DEGREES_KM = 222.39


@pytest.mark.parametrize(("name", "content"), PLANAR_TABLES.values(), ids=PLANAR_TABLES)
def test_planar_columns_are_inferred(cli, name, content):
    Path(name).write_text(content)
    report = cli.run_json(f"cluster {name} -k 1")
    assert (report["items"], report["cost"]) == (2, pytest.approx(13))


@pytest.mark.parametrize("content", GEOGRAPHIC_TABLES.values(), ids=GEOGRAPHIC_TABLES)
def test_geographic_columns_are_inferred(cli, content):
    Path("t.csv").write_text(content, encoding="utf-8")
    report = cli.run_json("cluster t.csv -k 1")
    assert report["cost"] == pytest.approx(TWO_DEGREES_KM, abs=0.01)
    assert report["centers"][0][1] == pytest.approx(-20)


@pytest.mark.parametrize(("content", "message"), AMBIGUOUS_TABLES.values(), ids=AMBIGUOUS_TABLES)
def test_ambiguous_table_is_rejected(cli, content, message):
    Path("t.csv").write_text(content)
    assert message in cli.capture_error("cluster t.csv -k 1")


@pytest.mark.parametrize(("option", "item_count"), [("--header", 2), ("--no-header", 3)])
def test_header_options_resolve_the_first_row(cli, option, item_count):
    Path("t.csv").write_text(AMBIGUOUS_TABLES["header or data"][0])
    assert cli.run_json(f"cluster t.csv -k 1 {option}")["items"] == item_count


def test_x_is_the_longitude_under_haversine(cli):
    Path("t.csv").write_text("x,y\n120,-1\n120,1\n")
    report = cli.run_json("cluster t.csv -k 1 --metric haversine")
    assert report["cost"] == pytest.approx(TWO_DEGREES_KM, abs=0.01)


@pytest.mark.parametrize("max_cells", [1, 10**9], ids=["streamed", "in memory"])
def test_skipped_rows_are_listed_and_keep_their_indices(cli, monkeypatch, max_cells):
    monkeypatch.setattr("pithset.cli.file_source.MAX_IN_MEMORY_CELLS", max_cells)
    Path("a.csv").write_text("id,name,x,y\n01,p,0,0\n02,q,n/a,1\n03,r,1,1\n04,s,,\n")
    Path("b.csv").write_text("id,name,x,y\n05,t,2,2\n")
    assert "--skip-missing" in cli.capture_error("cluster a.csv b.csv -k 1")
    report = cli.run_json("cluster a.csv b.csv -k 1 --skip-missing --labels l.csv")
    assert report["notes"] == ["a.csv: skipped 2 rows without coordinates, at line 3, 5"]
    labels = pd.read_csv("l.csv", dtype=str)[["row", "id", "name"]].to_numpy().tolist()
    assert labels == [["0", "01", "p"], ["2", "03", "r"], ["4", "05", "t"]]


def test_blank_line_in_a_single_column_keeps_its_row_index(cli):
    Path("t.csv").write_text("value\n7\n\n\n3\n\n")
    report = cli.run_json("cluster t.csv -k 1 --labels l.csv")
    assert report["notes"] == ["t.csv: skipped 2 rows without a value, at line 3, 4"]
    assert pd.read_csv("l.csv")["row"].tolist() == [0, 3]


def test_parquet_index_labels_the_rows(cli):
    frame = pd.DataFrame({"a": [0.5, 5.5], "b": [0, 12]}, pd.Index([900, 40], name="plot"))
    frame.to_parquet("t.parquet")
    assert cli.run_json("cluster t.parquet -k 1 --labels l.csv")["cost"] == pytest.approx(13)
    assert pd.read_csv("l.csv")["plot"].tolist() == [900, 40]


def test_parquet_list_column_holds_the_coordinates(cli):
    pq.write_table(pa.table({"id": [5, 9], "vector": [[0.0, 0, 1], [5, 12, 1]]}), "t.parquet")
    assert cli.run_json("cluster t.parquet -k 1 --save f.pith")["cost"] == pytest.approx(13)
    assert cli.run_json("assign f.pith t.parquet")["cost"] == pytest.approx(13)


def test_parquet_struct_holds_the_coordinates(cli):
    locations = [{"lng": -20, "lat": -1}, {"lng": -20, "lat": 1}]
    pq.write_table(pa.table({"sales": [5, 900], "location": locations}), "t.parquet")
    assert cli.run_json("cluster t.parquet -k 1")["cost"] == pytest.approx(TWO_DEGREES_KM, abs=0.01)


def test_partition_key_is_an_id(cli):
    frame = pd.DataFrame({"truck": ["a b", "a b", "c"], "x": [0.0, 4, 2], "y": 0.0})
    frame.to_parquet("fixes", partition_cols=["truck"])
    cli.run_json("cluster fixes/*/*.parquet -k 1 --id truck --labels l.csv")
    assert pd.read_csv("l.csv")["id"].tolist() == ["a b", "c"]


def test_ids_match_by_value_but_keep_leading_zeros(cli):
    Path("a.csv").write_text("v,x,y\n12,0,0\n012,0,0\n")
    pd.DataFrame({"v": [12.0], "x": 4, "y": 0}).to_parquet("b.parquet")
    Path("c.csv").write_text("v,x,y\n12.00,8,0\n")
    cli.run_json("cluster a.csv b.parquet c.csv -k 1 --id v --labels l.csv")
    assert pd.read_csv("l.csv", dtype=str)["id"].tolist() == ["12", "012"]


def test_labels_have_one_type_across_files(cli):
    for name, ids in ("a", pa.array([1], pa.int8())), ("b", [300]), ("c", ["04"]):
        pq.write_table(pa.table({"id": ids, "x": [0.0], "y": [1.0]}), f"{name}.parquet")
    cli.run_json("cluster a.parquet -k 1 --save f.pith")
    cli.run_json("assign f.pith a.parquet b.parquet c.parquet --labels l.parquet")
    assert pd.read_parquet("l.parquet")["id"].tolist() == ["1", "300", "04"]


def test_centers_file_keeps_the_ids_and_names_of_candidates(cli):
    Path("t.csv").write_text("x,y\n0,0\n")
    Path("s.csv").write_text("site_id,name,x,y\n007,Dock,1,0\n008,Yard,9,0\n")
    cli.run_json("cluster t.csv -k 1 --candidates s.csv --centers c.csv")
    assert pd.read_csv("c.csv", dtype=str).loc[0, ["name", "site_id"]].tolist() == ["Dock", "007"]


@pytest.mark.parametrize("suffix", ["csv", "npy", "parquet"])
def test_wide_table_is_read(cli, suffix):
    points = np.random.default_rng(0).random((3, 3000))
    frame = pd.DataFrame(points).add_prefix("f")
    writers = {"csv": frame.to_csv, "parquet": frame.to_parquet}
    writers.get(suffix, lambda name: np.save(name, points))(f"t.{suffix}")
    report = cli.run_json(f"cluster t.{suffix} -k 1 --objective kmeans")
    assert report["centers"][0] == pytest.approx(points.mean(axis=0))


def test_selector_picks_a_sheet_for_each_input(cli):
    with pd.ExcelWriter("w.xlsx") as workbook:
        for name, x in ("Shops", [0, 2, 4]), ("Depots", [7, 30, 50]):
            pd.DataFrame({"x": x, "y": 0}).to_excel(workbook, sheet_name=name, index=False)
    assert cli.run_json("cluster w.xlsx#shops --candidates w.xlsx#depots -k 1")["cost"] == 15
    assert "twice" in cli.capture_error("cluster w.xlsx --sheet shops --fixed w.xlsx -k 3")


def test_selector_is_rejected_for_text(cli):
    Path("t.csv").write_text("x,y\n0,0\n")
    assert "no sheets or layers" in cli.capture_error("cluster t.csv#Data -k 1")


@pytest.mark.parametrize("source", ["link", "standard input"])
def test_output_cannot_replace_an_input_under_another_name(tmp_path, source):
    path = tmp_path / "t.csv"
    path.write_text("x,y\n0,0\n")
    os.link(path, tmp_path / "link.csv")
    name = "link.csv" if source == "link" else "-"
    command = [sys.executable, "-m", "pithset", "cluster", name, "-k", "1", "--labels", "t.csv"]
    with path.open() as stdin:
        process = subprocess.run(
            command, stdin=stdin, cwd=tmp_path, capture_output=True, check=False
        )
    assert b"would overwrite" in process.stderr
