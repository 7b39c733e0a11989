"""Series align by index, and ids and names reach the results."""

import uuid

import numpy as np
import pandas as pd
import polars as pl
import pytest

import pithset as ps
from pithset.sklearn import KMedian, KMedoids

TOWNS = pd.DataFrame({"x": [0.0, 10, 30], "y": 0.0}, pd.Index(list("abc"), name="town"))
# In this order, the largest weight is at position 0, and belongs to the town at x = 30.
WEIGHTS = pd.Series({"c": 9, "a": 1, "b": 1})
ITEMS = ps.Uncertain.from_rows(TOWNS.index, TOWNS)
TIMES = pd.DataFrame({"P": [1, 2, 9], "Q": [8, 8, 1], "R": [5, 5, 5]}, TOWNS.index)
WEIGHTED_CENTERS = {
    "frame": lambda: ps.kmedian(TOWNS, 1, weights=WEIGHTS).centers,
    "Polars": lambda: ps.kmedian(pl.from_pandas(TOWNS.reset_index()), 1, weights=WEIGHTS).centers,
    "Weighted": lambda: ps.kmedian(ps.Weighted(TOWNS, WEIGHTS), 1).centers,
    "uncertain": lambda: ps.kmedian(ITEMS, 1, weights=WEIGHTS).centers,
    "flatten": lambda: ps.kmedian(ITEMS.flatten(WEIGHTS), 1).centers,
    "stream": lambda: ps.kmedian(ps.Stream(1).update(TOWNS, WEIGHTS).coreset(), 1).centers,
    "estimator": lambda: KMedian(1).fit(TOWNS, sample_weight=WEIGHTS).cluster_centers_,
}


@pytest.mark.parametrize("compute_centers", WEIGHTED_CENTERS.values(), ids=WEIGHTED_CENTERS)
def test_weights_align_by_index(compute_centers):
    assert compute_centers()[0, 0] == pytest.approx(30)


def test_univariate_weights_align_by_index():
    assert ps.coreset1d(TOWNS["x"], "convex", weights=WEIGHTS).integrate(abs) == pytest.approx(280)


def test_probabilities_align_with_locations():
    items = ps.Uncertain.from_rows([1, 1, 1], TOWNS, WEIGHTS, normalize=True)
    assert items.probabilities == pytest.approx(np.array([1, 1, 9]) / 11)


def test_arrays_align_by_position():
    assert ps.kmedian(TOWNS, 1, weights=WEIGHTS.to_numpy()).centers[0, 0] == pytest.approx(0)


def test_column_of_a_frame_with_repeated_labels_is_accepted():
    frame = TOWNS.assign(demand=[1, 1, 9]).set_axis([0, 0, 1])
    assert ps.kmedian(frame[["x", "y"]], 1, weights=frame["demand"]).cost == pytest.approx(50)


@pytest.mark.parametrize(
    ("index", "message"), [("abd", "lacks 'c'"), ("abb", "repeats 'b'")], ids=["missing", "twice"]
)
def test_unalignable_series_is_rejected(index, message):
    with pytest.raises(ps.InputError, match=message):
        ps.kmedian(TOWNS, 1, weights=pd.Series(1, list(index)))


def test_capacities_align_with_candidates():
    fit = ps.kmedian([[0, 0]] * 3, 1, candidates=TOWNS, capacity=WEIGHTS)
    assert (fit.center_names.tolist(), fit.capacities.tolist()) == (["c"], [9])


def test_fixed_accepts_names_of_candidates():
    assert ps.kmedian(TOWNS, 1, candidates=TOWNS, fixed=["c"]).cost == 50


@pytest.mark.parametrize(
    "table", [TIMES, pl.from_pandas(TIMES.reset_index())], ids=["index", "Polars column"]
)
def test_matrix_keeps_names(table):
    fit = ps.kmedian(ps.Matrix(table), 1, weights=WEIGHTS)
    assert (fit.center_names.tolist(), fit.cost) == (["Q"], 25)
    assert fit.labels_table()["id"].to_pylist() == ["a", "b", "c"]


def test_matrix_takes_client_numbers_from_a_named_column():
    matrix = ps.Matrix(pl.DataFrame({"customer": [1, 2], "P": [5, 5]}))
    assert (matrix.client_names.tolist(), matrix.site_names.tolist()) == ([1, 2], ["P"])


def test_estimator_rejects_permuted_distance_columns():
    distances = pd.DataFrame([[1.0, 0], [0, 1]], list("ab"), list("ba"))
    with pytest.raises(ValueError, match="permutation"):
        KMedoids(1, metric="precomputed").fit(distances)


def test_matrix_accepts_site_names():
    capacity = pd.Series({"R": 3, "Q": 1, "P": 3})
    fit = ps.kmedian(ps.Matrix(TIMES), 1, candidates=["Q", "R"], capacity=capacity)
    assert fit.center_names.tolist() == ["R"]
    with pytest.raises(ps.InputError, match="'S'"):
        ps.kmedian(ps.Matrix(TIMES), 1, fixed=["S"])


def test_numbers_that_are_both_site_names_and_indices_are_rejected():
    matrix = ps.Matrix(TIMES.set_axis([1, 2, 3], axis=1))
    assert ps.kmedian(matrix, 1, fixed=["1"]).cost == ps.cost(matrix, ["1"]) == 12
    with pytest.raises(ps.InputError, match="site names or site indices"):
        ps.kmedian(matrix, 1, fixed=[1])


def test_assign_rejects_reordered_sites():
    with pytest.raises(ps.InputError, match="same order"):
        ps.kmedian(ps.Matrix(TIMES), 1).assign(ps.Matrix(TIMES[["R", "Q", "P"]]))


def test_labels_table_keeps_index_and_names_after_loading(tmp_path):
    ps.kmedian(TOWNS.assign(name=["007", "=B", "C"]), 1).save(tmp_path / "fit.pith")
    table = ps.load(tmp_path / "fit.pith").labels_table().to_pydict()
    assert (table["town"], table["name"]) == (["a", "b", "c"], ["007", "=B", "C"])


@pytest.mark.parametrize(
    "ids",
    [[uuid.UUID(int=5), uuid.UUID(int=3)], pd.period_range("2025Q4", periods=2, freq="Q")],
    ids=["UUID", "Period"],
)
def test_ids_of_other_types_become_text(ids):
    items = ps.Uncertain.from_rows(pd.Series(ids), [0, 10])
    assert items.ids.tolist() == list(map(str, ids))
    assert items.flatten(pd.Series([1, 4], ids[::-1])).weights.tolist() == [4, 1]


def test_two_spellings_of_one_id_are_rejected():
    assert len(ps.Uncertain.from_rows(["7", "007"], [0, 1])) == 2
    with pytest.raises(ps.InputError, match=r"both '7' and '7\.0'"):
        ps.Uncertain.from_rows(["7", "7.0"], [0, 1])
