"""The selection of outliers, which is the same for arrays, files and Dask."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import assert_solution, compute_distances, generate_blobs

import pithset as ps
from pithset.cli import file_source

VALUES_WITH_OUTLIER = [0, 1, 2, 10, 11, 12, 1000]


def compute_expected_cost(distances, weights, fraction):
    """Drop items from the farthest down, and among equals the heaviest first, as they fit."""
    budget = fraction * sum(weights) * (1 + 1e-9)
    cost = 0.0
    for distance, weight in sorted(zip(distances, weights, strict=True), reverse=True):
        if weight <= budget:
            budget -= weight
        else:
            cost += distance * weight
    return cost


def generate_grid_points(row_count):
    return np.random.default_rng(0).integers(0, 4, (row_count, 2)).astype(float)


def test_distant_item_gets_a_center_by_default():
    fit = ps.kmedian(VALUES_WITH_OUTLIER, 2)
    assert (fit.cost, fit.centers[1, 0]) == (30, 1000)


def test_distant_item_is_labeled_as_outlier():
    fit = ps.kmedian(VALUES_WITH_OUTLIER, 2, outliers=1 / 7)
    assert_solution(fit, [1, 11], 4)
    assert fit.labels.tolist() == [0, 0, 0, 1, 1, 1, -1]


def test_outlier_count_tolerates_rounding_of_fraction():
    # In float64, 0.29 * 100 is below 29.
    assert (ps.kmedian(np.arange(100) ** 2, 1, outliers=0.29).labels < 0).sum() == 29


def test_weighted_item_is_never_partially_an_outlier():
    values = [21, 27, 20, 5]
    options = {"weights": [1, 3, 2, 2], "outliers": 0.2}
    assert ps.kmedoids(values, 2, **options).cost == ps.cost(values, [27, 5], **options) == 14


def test_kmedian_excludes_outliers_from_center_selection():
    points, planted_centers = generate_blobs(200_000, k=10, seed=3)
    points[::100] = np.random.default_rng(0).standard_cauchy((2000, 2)) * 1e4
    fit = ps.kmedian(points, 10, outliers=0.01)
    assert compute_distances(planted_centers, fit.centers).min(axis=1).max() < 0.2
    assert (fit.labels < 0).sum() == 2000
    assert fit.cost == pytest.approx(ps.cost(points, fit.centers, outliers=0.01))


@given(
    st.lists(st.tuples(st.integers(0, 6), st.integers(1, 9)), min_size=1, max_size=30),
    st.integers(1, 19),
    st.integers(1, 30),
)
def test_cost_with_outliers_matches_greedy_rule(rows, twentieths, chunk_size):
    distances, weights = np.array(rows, float).T
    options = {"weights": weights, "outliers": twentieths / 20}
    expected = compute_expected_cost(distances, weights, twentieths / 20)
    assert ps.cost(distances, [0.0], **options) == pytest.approx(expected)
    dask_array = da.from_array(distances, chunks=chunk_size)
    assert ps.cost(dask_array, [0.0], **options) == pytest.approx(expected)


@pytest.mark.parametrize("container", ["array", "frame"])
def test_dask_fit_labels_exact_number_of_tied_outliers(container):
    points = generate_grid_points(3000)
    dask_array = da.from_array(points, chunks=(700, 2))
    if container == "frame":
        dask_array = dd.from_pandas(pd.DataFrame(points, columns=["x", "y"]), npartitions=5)
    fit = ps.kmedian(dask_array, 2, outliers=0.11)
    labels = np.asarray(fit.labels.compute())
    distances = np.asarray(fit.distances.compute())
    assert (labels < 0).sum() == fit.unserved_weight == 330
    assert fit.cost == pytest.approx(distances[labels >= 0].sum())
    assert fit.cost == pytest.approx(ps.cost(points, fit.centers, outliers=0.11))


def test_partition_fusion_preserves_count_of_tied_outliers(tmp_path):
    table = pd.DataFrame(np.tile(generate_grid_points(600), 4), columns=list("xyabcdef"))
    dd.from_pandas(table, npartitions=12).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)
    fit = ps.kmedian(frame[["x", "y"]], 2, outliers=0.11)
    assert (frame.assign(label=fit.labels).compute()["label"] < 0).sum() == 66


def test_streamed_files_select_tied_outliers_like_arrays(cli, monkeypatch):
    monkeypatch.setattr(file_source, "MAX_IN_MEMORY_CELLS", 100)
    points = generate_grid_points(3000)
    for index, part in enumerate(np.split(points, 3)):
        pd.DataFrame(part, columns=["x", "y"]).to_csv(f"part{index}.csv", index=False)
    result = cli.run_json("cluster part*.csv -k 2 --outliers 0.11 --labels labels.csv")
    assert result["cost"] == pytest.approx(ps.cost(points, result["centers"], outliers=0.11))
    assert (pd.read_csv("labels.csv")["label"] < 0).sum() == 330


@pytest.mark.parametrize(
    "options", [{}, {"capacity": 5}], ids=["without capacity", "with capacity"]
)
@pytest.mark.parametrize("solve", [ps.kmedian, ps.kmeans])
def test_outlier_has_distance_to_nearest_center(solve, options):
    fit = solve([-1.0, 0, 0, 1, 700], 1, outliers=0.2, **options)
    assert fit.labels.tolist() == [0, 0, 0, 0, -1]
    assert fit.distances == pytest.approx([1, 0, 0, 1, 700], abs=1e-6)


def test_fit_reports_unserved_weight():
    fit = ps.kmedian([0.0, 1, 2, 900], 1, weights=[4, 4, 4, 2.5], outliers=0.2)
    assert fit.unserved_weight == 2.5
    assert "unserved_weight=2.5" in repr(fit)


@pytest.mark.parametrize("uses_dask", [False, True], ids=["array", "dask"])
def test_assign_of_training_data_reproduces_tied_outliers(uses_dask, tmp_path):
    points = generate_grid_points(3000)
    data = da.from_array(points, chunks=(700, 2)) if uses_dask else points
    fit = ps.kmedian(data, 2, outliers=0.11)
    fit.save(tmp_path / "fit.pith")
    assigned = ps.load(tmp_path / "fit.pith").assign(data)
    assert assigned.cost == pytest.approx(fit.cost)
    assert (np.asarray(assigned.labels) == np.asarray(fit.labels)).all()


def test_assign_keeps_items_nearer_than_any_outlier_of_the_fit():
    fit = ps.kmedian([0, 0, 0, 0, 0, 0, 2, 2, 2, 2], 1, outliers=0.2)
    assert fit.assign([1] * 10).unserved_count == 0
