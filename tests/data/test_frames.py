"""The columns of pandas, Polars and Arrow tables are matched by name."""

from datetime import date, timedelta

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from reference import generate_points

import pithset as ps
from pithset.sklearn import KMedian, KMedoids

POINTS = generate_points(200)


@pytest.fixture(
    scope="module", params=[pd.DataFrame, pl.DataFrame, pa.table], ids=["pandas", "Polars", "Arrow"]
)
def create_frame(request):
    return request.param


@pytest.fixture(scope="module")
def fit(create_frame):
    return ps.kmedian(
        create_frame({"lon": POINTS[:, 1], "lat": POINTS[:, 0]}), 5, metric="haversine"
    )


def test_fit_finds_latitude_and_longitude_by_name(fit):
    assert fit.cost == ps.kmedian(POINTS, 5, metric="haversine").cost


def test_center_table_keeps_column_names(fit):
    assert fit.to_table().column_names[:4] == ["center", "lat", "lon", "load"]


def test_predict_matches_columns_by_name(fit, create_frame):
    frame = create_frame({"note": ["a"] * 200, "lat": POINTS[:, 0], "lon": POINTS[:, 1]})
    assert (fit.predict(frame) == fit.labels).all()


def test_predict_rejects_missing_column(fit, create_frame):
    with pytest.raises(ps.InputError, match="lacks the columns"):
        fit.predict(create_frame({"lat": [1.0], "x": [2.0]}))


# The two points are one degree apart, along the equator.
EQUATOR = {"Longitude": [100.0, 101], "Latitude": [0.0, 0]}
ONE_DEGREE_KM = pytest.approx(111.195, abs=0.001)
GEOGRAPHIC_COSTS = {
    "function": lambda frame: ps.kmedian(frame, 1).cost,
    "Weighted": lambda frame: ps.kmedian(ps.Weighted(frame, [1, 1]), 1).cost,
    "uncertain": lambda frame: ps.kmedian(ps.Uncertain.from_rows([1, 2], frame), 1).cost,
    "stream": lambda frame: (
        ps.kmedian(ps.Stream(1).merge(ps.Stream(1).update(frame)).coreset(), 1).cost
    ),
    "cost": lambda frame: ps.cost(frame, [[0, 100]]),
    "sites": lambda frame: (
        ps.kmedian([[0, 100], [0, 101]], 1, metric="haversine", candidates=frame).cost
    ),
    "estimator": lambda frame: KMedoids(1).fit(frame).inertia_,
}


@pytest.mark.parametrize("compute_cost", GEOGRAPHIC_COSTS.values(), ids=GEOGRAPHIC_COSTS)
def test_latitude_and_longitude_select_haversine(create_frame, compute_cost):
    assert compute_cost(create_frame(EQUATOR | {"name": ["a", "b"]})) == ONE_DEGREE_KM


def test_estimator_keeps_the_column_order_of_its_input():
    model = KMedian(2).fit(pd.DataFrame(EQUATOR))
    assert sorted(model.cluster_centers_.tolist()) == [[100, 0], [101, 0]]
    with pytest.warns(UserWarning, match="feature names"):
        assert model.predict(model.cluster_centers_).tolist() == [0, 1]


def test_array_in_the_order_of_a_longitude_first_table_is_rejected():
    frame = pd.DataFrame({"lon": [10.0, 11], "lat": [50.0, 50]})
    fit = ps.kmedian(frame, 2)
    assert ps.cost(frame, fit.centers) == 0
    assert fit.predict(pd.DataFrame({"lon": [50.0], "lat": [10.0]})).shape == (1,)
    with pytest.raises(ps.InputError, match="latitude first"):
        fit.predict(frame.to_numpy())
    with pytest.raises(ps.InputError, match="latitude first"):
        ps.kmedian(frame, 1, candidates=frame.to_numpy())


def test_row_of_a_frame_is_a_site():
    frame = pd.DataFrame(EQUATOR | {"name": ["a", "b"]})
    assert ps.kmedian(frame, 1, fixed=frame.iloc[1]).centers.tolist() == [[0, 101]]


@pytest.mark.parametrize(
    "columns",
    [
        EQUATOR | {"sales": [0, 0]},
        {"x": [0, 1], "y": [0, 0], "demand": [0, 0]},
        {"id": [0, 0], "a": [0, 1]},
    ],
    ids=["beside degrees", "weight", "id"],
)
def test_further_numeric_column_requires_a_choice(create_frame, columns):
    with pytest.raises(ps.InputError, match=r"data\[\[.*metric='euclidean'"):
        ps.kmedian(create_frame(columns), 1)
    assert ps.kmedian(create_frame(columns), 1, metric="euclidean").cost == pytest.approx(1)


def test_list_column_holds_the_coordinates(create_frame):
    frame = create_frame({"text": ["a", "b"], "embedding": [[0.0, 0], [5.0, 12]]})
    assert ps.kmedian(frame, 1).cost == pytest.approx(13)
    assert ps.kmedian(frame["embedding"], 1).cost == pytest.approx(13)


def test_durations_are_seconds(create_frame):
    frame = create_frame({"site": [timedelta(minutes=2), timedelta(seconds=1.5)]})
    assert ps.kmedian(ps.Matrix(frame), 1).cost == 121.5


@pytest.mark.parametrize(
    "column", [[date(2026, 1, 1)] * 2, ["1", "two"], [1, None]], ids=["date", "text", "null"]
)
def test_column_without_numbers_is_rejected(create_frame, column):
    with pytest.raises(ps.InputError, match=r"column (1|'b')"):
        ps.kmedian(create_frame({"a": [0.5, 1], "b": column}), 1)


@pytest.mark.parametrize("dtype", ["Int64", "category", "double[pyarrow]", object])
def test_null_is_missing_in_every_dtype(dtype):
    column = pd.Series([1, None]).astype(dtype)
    assert ps.kmedian(ps.Matrix(pd.DataFrame({"P": column, "Q": [4, 4]})), 1).cost == 8
    with pytest.raises(ps.InputError, match="nan in row 1"):
        ps.kmedian([0, 1], 1, weights=column.array)


def test_stored_pandas_index_is_not_a_coordinate():
    table = pa.Table.from_pandas(pd.DataFrame({"a": [0, 5], "b": [0, 12]}, [900, 4]))
    assert ps.kmedian(table, 1).cost == pytest.approx(13)
