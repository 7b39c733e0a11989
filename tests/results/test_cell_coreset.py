"""Coresets of cells: accuracy, streams, merges, files and invalid input."""

import pickle
from functools import partial

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from reference import compute_distances, generate_points, generate_uncertain_items

import pithset as ps
from pithset.storage import container

POINTS = generate_points(20_000)
CENTERS = POINTS[:5]
COST = compute_distances(POINTS, CENTERS, "euclidean").min(axis=1).sum()


def build_cells(data, size=1000, **options):
    return ps.coreset(data, 5, method="cells", size=size, **options)


def assert_tight_interval(summary, max_width, centers=CENTERS, cost=COST):
    value, low, high = summary.estimate_cost(centers)
    assert low <= min(cost, value) <= max(cost, value) <= high <= low + max_width * cost


@pytest.mark.parametrize("offset", [0, 5e6])
def test_interval_is_tight(offset):
    summary = build_cells(POINTS + offset)
    assert len(summary) == 1000
    assert_tight_interval(summary, 0.005, CENTERS + offset)


@pytest.mark.parametrize(
    ("method", "objective", "size"),
    [
        *(("cells", name, size) for name in ("kmedian", "kmeans") for size in (30, 90)),
        ("stratified", "kmeans", 90),
        ("grid", "kmedian", 90),
    ],
)
def test_interval_of_float32_data_contains_reported_cost(method, objective, size, tmp_path):
    for seed in range(5):
        points = np.random.default_rng(seed).normal(size=(30, 2)).astype(np.float32).repeat(3, 0)
        summary = ps.coreset(points, 3, method=method, objective=objective, size=size)
        summary.save(tmp_path / "summary.pith")
        cost = ps.cost(points, points[:9:3], objective=objective)
        for restored in summary, ps.load(tmp_path / "summary.pith"):
            assert_tight_interval(restored, 1e-4, points[:9:3], cost)


def test_merged_interval_of_float32_data_contains_reported_cost():
    for seed in range(5):
        points = np.random.default_rng(seed).normal(size=(30, 2)).astype(np.float32).repeat(20, 0)
        stream = ps.Stream(5, size=30, method="cells").update(points[:300])
        merged = ps.merge(stream.coreset(), build_cells(points[300:], 30), size=30)
        assert_tight_interval(merged, 1e-4, points[:1], ps.cost(points, points[:1]))


def test_kmedoids_rejects_coresets_with_means(tmp_path):
    cells = build_cells(POINTS, 200)
    sampled = ps.coreset(POINTS, 5, size=200)
    dynamic_stream = ps.DynamicStream(5, extent=[POINTS.min(axis=0), POINTS.max(axis=0)])
    dynamic = dynamic_stream.insert_points(POINTS[:100], np.arange(100)).coreset()
    stream = ps.Stream(5, size=200).update(cells)
    stream.save(tmp_path / "stream.pith")
    summaries = [
        cells,
        dynamic,
        ps.coreset(cells, 5, size=100),
        ps.merge(sampled, dynamic),
        ps.merge(ps.merge(cells, build_cells(POINTS + 1, 200)), sampled),
        ps.load(tmp_path / "stream.pith").coreset(),
    ]
    for summary in summaries:
        summary.save(tmp_path / "summary.pith")
        for restored in summary, ps.load(tmp_path / "summary.pith"):
            with pytest.raises(ps.InputError, match="medoids must be rows of the data"):
                ps.kmedoids(restored, 3)


@pytest.mark.parametrize(("method", "row_count"), [("cells", 100), ("grid", 1000)])
def test_kmedoids_accepts_exact_cells_and_grid_coreset(method, row_count):
    summary = ps.coreset(POINTS[:row_count], 3, method=method, size=100)
    fit = ps.kmedoids(summary, 3)
    assert (fit.centers == summary.data[fit.center_indices]).all()


@pytest.mark.parametrize("method", ["cells", "grid"])
def test_relative_guarantee_excludes_outliers(method):
    summary = ps.coreset(POINTS[:3000], 2, method=method, eps=0.3)
    assert "2 centers and no outliers" in summary.guarantee


@pytest.mark.parametrize("build_summary", [ps.Stream, partial(ps.coreset, POINTS)])
def test_outliers_error_refers_to_fit(build_summary):
    with pytest.raises(ps.InputError, match="pass outliers to the fit"):
        build_summary(3, method="cells", outliers=0.02)


@pytest.mark.parametrize(
    ("method", "dimension", "options", "expects_cells"),
    [
        ("cells", 2, {"opening_cost": 10}, False),
        ("stratified", 2, {"medoids": True}, False),
        ("stratified", 4, {}, False),
        ("stratified", 2, {}, True),
        ("grid", 2, {"outliers": 0.1}, True),
    ],
)
def test_bound_error_suggests_cells_only_if_supported(method, dimension, options, expects_cells):
    summary = ps.coreset(generate_points(500, dimension), 3, method=method, size=100)
    with pytest.raises(ps.InputError, match="would not hold") as error:
        ps.lower_bound(summary, 3, **options)
    assert ('method="cells"' in str(error.value)) == expects_cells


def test_fit_as_centers_error_names_attribute():
    summary = build_cells(POINTS, 100)
    fit = ps.kmedian(summary, 3)
    for compute_cost in summary.estimate_cost, partial(ps.cost, POINTS):
        with pytest.raises(ps.InputError, match=r"centers is a Clustering: pass its \.centers"):
            compute_cost(fit)


@pytest.mark.parametrize("center_count", [1, 8])
def test_interval_is_tight_across_globe(center_count):
    points = np.random.default_rng(0).uniform((-90, -180), (90, 180), (10_000, 2))
    centers = points[:center_count]
    cost = compute_distances(points, centers, "haversine").min(axis=1).sum()
    assert_tight_interval(build_cells(points, 2000, metric="haversine"), 0.01, centers, cost)


@pytest.mark.parametrize("objective", ["kmedian", "kmeans"])
def test_eps_is_proved_and_exceeds_distortion(objective):
    summary = ps.coreset(POINTS, 5, method="cells", eps=0.2, objective=objective)
    assert 0.15 < summary.bound[0] <= 0.2
    assert summary.bound[1] == 0
    assert len(summary) < 2000
    assert ps.distortion(POINTS, summary, 5) < summary.bound[0]
    assert summary.guarantee.startswith("Certified")


@pytest.mark.parametrize("eps", [0.1, 1e-300])
def test_eps_is_met_when_optimum_is_zero(eps):
    summary = ps.coreset(np.tile(POINTS[:3], (500, 1)), 5, method="cells", eps=eps)
    assert summary.bound[0] <= eps
    assert len(summary) == (3 if eps == 0.1 else 1500)


def test_small_input_is_exact():
    summary = build_cells(POINTS[:50], weights=np.arange(50))
    assert (len(summary), summary.bound) == (49, (0, 0))


def test_stream_of_sorted_data_survives_saving(tmp_path):
    stream = ps.Stream(5, 200, method="cells")
    for batch in np.array_split(POINTS[POINTS[:, 0].argsort()], 7):
        stream.update(batch).save(tmp_path / "stream.pith")
        stream = ps.load(tmp_path / "stream.pith")
    assert len(stream.coreset()) == 200
    assert_tight_interval(stream.coreset(), 0.04)


def test_running_merge_keeps_certificate_and_column_order(tmp_path):
    total = build_cells(pd.DataFrame(POINTS[:100], columns=["a", "b"]), 200)
    for batch in np.array_split(POINTS[100:], 12):
        day = build_cells(pd.DataFrame(batch[:, ::-1], columns=["b", "a"]), 200)
        ps.merge(day, total).save(tmp_path / "total.pith")
        total = ps.merge(ps.Stream(5, method="cells"), ps.load(tmp_path / "total.pith"), size=200)
    assert_tight_interval(total, 0.1, pd.DataFrame(CENTERS, columns=["a", "b"]))


def test_merge_with_sample_is_empirical():
    cells = ps.merge(build_cells(POINTS[:5000], 200), build_cells(POINTS[5000:9000], 200))
    merged = ps.merge(cells, ps.coreset(POINTS[9000:], 5, size=200))
    assert merged.bound is None
    with pytest.raises(ps.InputError, match="no certified bound"):
        merged.estimate_cost(CENTERS)


def test_coreset_of_cells_keeps_certificate():
    assert_tight_interval(build_cells(build_cells(POINTS), 200), 0.04)


def test_dask_input_has_certificate_and_lower_bound():
    data = da.from_array(POINTS[:3000], chunks=(1000, 2))
    cost = ps.cost(POINTS[:3000], CENTERS)
    assert_tight_interval(build_cells(data, 200), 0.04, CENTERS, cost)
    assert 0.99 <= ps.lower_bound(data, 2) / ps.kmedian(POINTS[:3000], 2).cost <= 1


def test_dask_input_meets_eps():
    summary = ps.coreset(da.from_array(POINTS, chunks=(7000, 2)), 5, method="cells", eps=0.1)
    assert 0.07 < summary.bound[0] <= 0.1
    assert_tight_interval(summary, 0.005)


def test_saved_and_pickled_summaries_are_equal(tmp_path):
    summary = ps.coreset(POINTS, 5, method="cells", eps=0.3)
    summary.save(tmp_path / "cells.pith")
    for clone in ps.load(tmp_path / "cells.pith"), pickle.loads(pickle.dumps(summary)):
        assert clone.estimate_cost(CENTERS) == summary.estimate_cost(CENTERS)
        assert repr(clone) == repr(summary)
        assert clone.to_table() == summary.to_table()
        with pytest.raises(ValueError, match="read-only"):
            clone.weights[0] = 2


@pytest.mark.parametrize("name", ["means", "covariances", "radii", "drifts"])
@pytest.mark.parametrize("corrupt", [lambda array: array[1:], lambda array: array * np.nan])
def test_load_rejects_invalid_moments(tmp_path, name, corrupt):
    record = build_cells(POINTS[:100], 10)._build_record()
    record["moments"][name] = corrupt(record["moments"][name])
    container.write_record(tmp_path / "cells.pith", record)
    with pytest.raises(ps.InputError, match=r"cells\.pith"):
        ps.load(tmp_path / "cells.pith")


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (np.eye(4), {}, "up to 3 dimensions"),
        (generate_uncertain_items(5), {}, "uncertain items"),
        (POINTS, {"objective": "klines"}, "klines"),
        (POINTS, {"metric": "cosine"}, "cosine"),
        (POINTS, {"outliers": 0.1}, "outliers"),
        (2**60 + np.arange(9), {}, "float64 rounds"),
    ],
)
def test_unsupported_input_is_rejected(data, options, message):
    with pytest.raises(ps.InputError, match=message):
        build_cells(data, **options)
    with pytest.raises(ps.InputError, match=message):
        ps.Stream(5, method="cells", **options).update(data)


def test_stream_rejects_coreset_without_moments():
    stream = ps.Stream(5, method="cells").update(POINTS[:10])
    with pytest.raises(ps.InputError, match="original data"):
        stream.update(ps.coreset(POINTS, 5, size=100))
    with pytest.raises(ps.InputError, match="original data"):
        stream.update(build_cells(POINTS), weights=np.full(1000, 2))
    assert stream.count == 10


@pytest.mark.parametrize("size", [1000, len(POINTS)])
def test_grid_and_exact_coresets_estimate_cost(size):
    method = "grid" if size == 1000 else "stratified"
    assert_tight_interval(
        ps.coreset(POINTS, 5, method=method, size=size), 0.2 / (size // 1000) ** 6
    )


def test_command_line_proves_gap_from_saved_cells_and_streamed_file(cli, monkeypatch):
    points = POINTS[:4000]
    pd.DataFrame(points, columns=["x", "y"]).to_csv("points.csv", index=False)
    monkeypatch.setattr("pithset.cli.file_source.MAX_IN_MEMORY_CELLS", 10)
    report = cli.run_json("coreset points.csv -k 2 --method cells --size 500 -o cells.pith")
    assert report["guarantee"].startswith("Certified")
    for name in "cells.pith", "points.csv":
        report = cli.run_json(f"cluster {name} -k 2 --gap")
        true_gap = ps.cost(points, report["centers"]) / report["lower_bound"] - 1
        assert 0 <= true_gap <= report["gap"] + 1e-12 <= 0.01
