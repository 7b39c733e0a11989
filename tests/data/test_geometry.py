"""Geometries and their coordinate reference systems, in Python and in files."""

import geopandas as gpd
import numpy as np
import pytest
from pyproj import Geod

import pithset as ps

LONGITUDES = [15.0, 15.2]
LATITUDES = [65.0, 65.1]
METERS = Geod(ellps="WGS84").line_length(LONGITUDES, LATITUDES)
# The sphere and the UTM zone differ from the ellipsoid by less than this.
TOLERANCE = 0.005
WRITERS = {
    "t.geojson": "to_file",
    "t.gpkg": "to_file",
    "t.shp": "to_file",
    "t.fgb": "to_file",
    "t.parquet": "to_parquet",
}


@pytest.fixture
def shops():
    points = gpd.points_from_xy(LONGITUDES, LATITUDES)
    return gpd.GeoDataFrame({"name": ["a", "b"], "sales": [1, 900]}, geometry=points, crs=4326)


@pytest.mark.parametrize(
    ("crs", "metric", "unit"),
    [(4326, "haversine", 1000), (3857, "haversine", 1000), (32633, "euclidean", 1)],
    ids=["degrees", "Web Mercator", "UTM"],
)
@pytest.mark.parametrize("is_series", [False, True], ids=["GeoDataFrame", "GeoSeries"])
def test_crs_selects_the_metric(shops, crs, metric, unit, is_series):
    data = shops.to_crs(crs)
    fit = ps.kmedian(data.geometry if is_series else data, 1)
    assert (fit.metric, fit.cost * unit) == (metric, pytest.approx(METERS, rel=TOLERANCE))


@pytest.mark.parametrize(("crs", "other_crs"), [(4326, 32633), (32633, 4326), (32633, 32634)])
def test_sites_are_projected_to_the_crs_of_the_data(shops, tmp_path, crs, other_crs):
    fit = ps.kmedian(shops.to_crs(crs), 2, candidates=shops.to_crs(other_crs))
    assert sorted(fit.center_names) == ["a", "b"]
    fit.save(tmp_path / "fit.pith")
    assert ps.load(tmp_path / "fit.pith").assign(shops.to_crs(other_crs)).cost < 0.01


def test_summaries_in_different_projections_do_not_merge(shops, tmp_path):
    ps.coreset(shops.to_crs(32633), 1).save(tmp_path / "summary.pith")
    other = ps.coreset(shops.to_crs(32634), 1)
    with pytest.raises(ps.InputError, match="CRS"):
        ps.merge(ps.load(tmp_path / "summary.pith"), other)
    with pytest.raises(ps.InputError, match="CRS"):
        ps.Stream(1).update(shops.to_crs(32633)).update(other)


def test_cli_reads_geoarrow_points(cli, shops):
    shops.to_parquet("t.parquet", geometry_encoding="geoarrow")
    cost = cli.run_json("cluster t.parquet -k 1")["cost"]
    assert cost * 1000 == pytest.approx(METERS, rel=TOLERANCE)


def test_polygons_are_rejected(shops):
    with pytest.raises(ps.InputError, match="Polygon"):
        ps.kmedian(shops.to_crs(32633).buffer(5), 1)


def test_geometry_locates_uncertain_items(shops):
    items = ps.Uncertain.from_rows(["a", "a"], shops.geometry)
    assert ps.kmedian(items, 1).cost == pytest.approx(METERS / 2000, rel=TOLERANCE)


@pytest.mark.parametrize("name", WRITERS)
def test_cli_reads_layer(cli, shops, name):
    getattr(shops.to_crs(3857), WRITERS[name])(name)
    report = cli.run_json(f"cluster {name} -k 1 --weight sales")
    assert report["cost"] * 1000 == pytest.approx(METERS, rel=TOLERANCE)
    assert np.allclose(report["centers"], [[LATITUDES[1], LONGITUDES[1]]])


def test_cli_selects_layer_by_name(cli, shops):
    shops.to_file("t.gpkg", layer="shops")
    shops[1:].to_file("t.gpkg", layer="depots")
    assert "FILE#LAYER" in cli.capture_error("cluster t.gpkg -k 1")
    assert cli.run_json("cluster t.gpkg#shops --candidates t.gpkg#depots -k 1")["names"] == ["b"]


def test_cli_skips_missing_geometry_only_on_request(cli, shops):
    shops.loc[0, "geometry"] = None
    shops.to_file("t.geojson")
    assert "row 1" in cli.capture_error("cluster t.geojson -k 1")
    assert cli.run_json("cluster t.geojson -k 1 --skip-missing")["items"] == 1


def test_geojson_centers_are_accepted_as_fixed_sites(cli, shops):
    shops.to_file("t.gpkg")
    first = cli.run_json("cluster t.gpkg -k 1 --weight sales --centers c.geojson")
    second = cli.run_json("cluster t.gpkg -k 1 --fixed c.geojson")
    assert np.allclose(second["centers"], first["centers"])
